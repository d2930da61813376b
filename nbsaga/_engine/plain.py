"""Telling cheaply that a step has nothing to pin."""

from types import CoroutineType, FrameType, FunctionType
from typing import Any

from nbsaga._engine.callables import Passing, evident_passing
from nbsaga._engine.lexical import FOLLOWED, SCOPES, scope_of


def plain_passing(function: Any) -> Passing | None:
    """How a function takes its `ctx`, if it is known to have nothing to pin but globals. Most steps' are."""
    if type(function) is not FunctionType:
        return None
    try:
        known: tuple[Passing | None, int] = SCOPES[id(function.__code__)].plain_passing
        passing, count = known
        defaults = function.__defaults__ or ()
        if (defaults or count) and (len(defaults) != count or not FOLLOWED.isdisjoint(map(type, defaults))):
            return None
        for cell in passing and function.__closure__ or ():
            if type(cell.cell_contents) in FOLLOWED:
                return None
    except ValueError:  # an empty cell
        return None
    except (KeyError, AttributeError):
        _learn_passing(function)
        return None
    return passing


def _learn_passing(function: FunctionType) -> None:
    scope = scope_of(function.__code__)
    if not scope.free or scope.captures is not None:  # else `pin` has yet to find its variables
        passing = None if scope.free and scope.captures.variables else evident_passing(function)
        scope.plain_passing = passing, len(function.__defaults__ or ())


def plain_frame(workflow: Any) -> FrameType | None:
    """The frame of a workflow's coroutine, if `pin` has nothing of that frame to mind for the steps that it starts."""
    if type(workflow) is not CoroutineType:
        return None
    scope = SCOPES.get(id(workflow.cr_code)) or scope_of(workflow.cr_code)
    return None if scope.assigns_globals or scope.loop_readers else workflow.cr_frame
