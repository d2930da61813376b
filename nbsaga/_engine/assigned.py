"""A variable that an action assigns, through `nonlocal` or `global`: its undo has what that action left there."""

import threading

from nbsaga._engine.reach import UNBOUND, Variable
from nbsaga._engine.state import Call, StepState
from nbsaga._engine.trails import follow, note_updating

# The variables of the actions that are at work, in all runs, since those share their globals. True of one that
# another action may have assigned meanwhile.
_AT_WORK: dict[Variable, bool] = {}
_ending = threading.RLock()


def attempt_begins(step: StepState, call: Call) -> None:
    """An action is at work from its first attempt to the end of its last, and a handler during each."""
    if call is step.undo and step.watched:
        action_has_ended(step)
        note_updating(step.watched.shared, True)
    elif step.assigned:
        _action_begins(step)


def attempt_has_ended(step: StepState, call: Call, has_failed: bool) -> None:
    if call is step.undo and step.watched:
        note_updating(step.watched.shared, False)
        return
    if step.is_left_to_itself and step.watched and (names := step.watched.changed_under(call.function)):
        step.doubt = f"{names[0]!r} was rebound while its action ran, so it is unclear which value to undo"
    if not has_failed:
        action_has_ended(step)  # before the next action has its turn


def _action_begins(step: StepState) -> None:
    for each in set(step.assigned).difference(_AT_WORK):
        each.keep()
        each.before = each.value
        rivals = [other for other in list(_AT_WORK) if other.home is each.home and other.name == each.name]
        _AT_WORK.update(dict.fromkeys([each, *rivals], bool(rivals)))
        note_updating([each] if each.is_updated else [], True)


def action_has_ended(step: StepState) -> None:
    """Told again by the thread that ends last, and before the undo, which may come first."""
    if not step.assigned:
        return
    if running := step.still_running:
        running[0].add_done_callback(lambda _: action_has_ended(step))
        return
    with _ending:
        for each in _AT_WORK.keys() & step.assigned:
            each.keep()
            value, had_a_rival = each.value, _AT_WORK.pop(each)
            if value is each.before:
                # An action that failed before it came to the assignment has left an earlier one's value.
                is_empty = (
                    value is UNBOUND or value is None or (type(value) in (bool, int, str) and not value)
                )
                each.is_known = step.action.returned or is_empty or each.may_be_reused
            else:
                each.is_known = not had_a_rival
            each.before = UNBOUND
            note_updating([each], False)
            each.trail = each.trail and follow(each, anew=not each.is_updated)
