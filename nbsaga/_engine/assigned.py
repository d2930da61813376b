"""A variable that an action assigns, through `nonlocal` or `global`: its undo has what that action left there."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass
from types import CellType
from typing import Any, TypeAlias

Holder: TypeAlias = CellType | dict[str, Any]

UNBOUND: Any = object()
# Of all runs, since they share their globals.
_AT_WORK: set[Assigned] = set()


def contents(cell: CellType) -> Any:
    try:
        return cell.cell_contents
    except ValueError:
        return UNBOUND


def cell_of(value: object) -> CellType:
    return CellType() if value is UNBOUND else CellType(value)


@dataclass(slots=True, eq=False)
class Assigned:
    name: str
    real: Holder
    # Whether the code that assigns it always does, unlike code that opens a connection on first use.
    is_renewed: bool
    # Where the handler finds it. None if the handler does not read it, or shares it.
    kept: Holder | None = None
    before: Any = UNBOUND
    is_contested: bool = False
    # Whether `kept` is known to have this action's value, and no other's.
    is_known: bool = False

    def value(self) -> Any:
        return self.real.get(self.name, UNBOUND) if isinstance(self.real, dict) else contents(self.real)

    def keep(self) -> None:
        """Give the handler the present value."""
        value = self.value()
        if isinstance(self.kept, dict):
            self.kept[self.name] = value
        elif self.kept is not None and value is not UNBOUND:
            self.kept.cell_contents = value
        elif self.kept is not None:
            del self.kept.cell_contents


def action_begins(variables: list[Assigned]) -> None:
    others = _AT_WORK.copy()
    for each in variables:
        each.before = UNBOUND if each.kept is None else each.value()
        for other in others:
            if other.real is each.real and other.name == each.name:
                each.is_contested = other.is_contested = True
    _AT_WORK.update(variables)


def action_has_ended(variables: Iterable[Assigned], has_returned: bool) -> None:
    for each in _AT_WORK.intersection(variables):
        _AT_WORK.discard(each)
        value = each.value()
        if value is each.before:
            # An action that failed before it came to the assignment has left an earlier one's value.
            is_empty = value is UNBOUND or value is None or (type(value) in (bool, int, str) and not value)
            each.is_known = has_returned or is_empty or not each.is_renewed
        else:
            each.is_known = not each.is_contested
        each.before = UNBOUND
        each.keep()
