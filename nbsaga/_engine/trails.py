"""A variable that a handler reads and assigns cannot be copied. It may follow what steps make of it, and no more."""

from collections.abc import Iterable
from weakref import WeakValueDictionary

from nbsaga._engine.reach import Trail, Variable
from nbsaga._engine.rebound import is_equal

# These two are of all runs, since those share their globals. A trail lasts while a step has it.
_CURRENT: WeakValueDictionary[tuple[int, str], Trail] = WeakValueDictionary()
_UPDATING: set[Variable] = set()


def follow(variable: Variable, *, anew: bool = False) -> Trail:
    """The trail that the variable is on now. With `anew` its value is the step's own, though it equal another's."""
    key, value = (id(variable.home), variable.name), variable.now()
    current = _CURRENT.get(key)
    if current and any((id(each.home), each.name) == key for each in list(_UPDATING)):
        current.value = value
    if variable.trail and value is None:  # cleared, so the handler opens it anew
        variable.trail.value = None
    # Its own comes first, since the value may have been restored.
    trails = (each for each in (variable.trail, current) if each and is_equal(each.value, value))
    _CURRENT[key] = trail = Trail(value) if anew else next(trails, Trail(value))
    return trail


def note_updating(variables: Iterable[Variable], is_updating: bool) -> None:
    """A step's code that reads and assigns these variables begins, or has ended."""
    for each in variables:
        follow(each)
        (_UPDATING.add if is_updating else _UPDATING.discard)(each)
