"""A variable that an action assigns, through `nonlocal` or `global`: its undo has what that action left there."""

import threading
from collections.abc import Iterable

from nbsaga._engine.reach import UNBOUND, Variable

# The variables of the actions that are at work, in all runs, since those share their globals. True of one that
# another action may have assigned meanwhile.
_AT_WORK: dict[Variable, bool] = {}
_ending = threading.RLock()


def action_begins(variables: list[Variable]) -> None:
    for each in variables:
        each.keep()
        each.before = each.value
        rivals = [other for other in list(_AT_WORK) if other.home is each.home and other.name == each.name]
        _AT_WORK.update(dict.fromkeys([each, *rivals], bool(rivals)))


def action_has_ended(variables: Iterable[Variable], has_returned: bool) -> None:
    """Told by the thread that ends last, and again before the undo, which may come first."""
    with _ending:
        for each in _AT_WORK.keys() & variables:
            each.keep()
            value, had_a_rival = each.value, _AT_WORK.pop(each)
            if value is each.before:
                # An action that failed before it came to the assignment has left an earlier one's value.
                is_empty = (
                    value is UNBOUND or value is None or (type(value) in (bool, int, str) and not value)
                )
                each.is_known = has_returned or is_empty or not each.is_renewed
            else:
                each.is_known = not had_a_rival
            each.before = UNBOUND
