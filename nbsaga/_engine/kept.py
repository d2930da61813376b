"""Refusing a handler that keeps a closure over a loop variable where pinning cannot follow, as in a list.

Such a holder cannot be copied, since the handler may need to change it. Other objects are not searched: a client
or a mock often keeps a callback that no undo calls.
"""

from __future__ import annotations

from collections import deque
from collections.abc import Iterable, Iterator
from contextlib import AsyncExitStack, ExitStack
from functools import cache, partial
from itertools import islice
from types import CellType, FrameType, FunctionType, MethodType, SimpleNamespace
from typing import TYPE_CHECKING, Any

from nbsaga._engine.callables import without_ctx
from nbsaga._engine.errors import ConfigError
from nbsaga._engine.lexical import FOLLOWED, UNBOUND, arguments, contents, scope_of, wrapped

if TYPE_CHECKING:
    from nbsaga._engine.action import Action

# So that a step costs no more for holding a large world. What a loop has just stored is a collection's newest.
_MOST_OBJECTS = 60
_NEWEST_ITEMS = 20
_CACHED: type = type(cache(len))
_HOLDERS = (list, tuple, deque, set, frozenset, dict, SimpleNamespace, ExitStack, AsyncExitStack, _CACHED)


def refuse_kept_readers(step: Action, handler: object, loops: list[FrameType]) -> None:
    """`loops` are the callers of `step.do` whose loops assign a variable that some closure reads."""
    problem = _problem_with(step.name, handler, loops)
    if problem is None:
        return
    # The loop may have stored the closure after an earlier turn's step, whose undo would now act on this turn.
    for earlier in step.execution.steps:
        if same_problem := _problem_with(earlier.name, earlier.handler, loops):
            advice = (
                f"This undo stays owed. Give it a handler: run.rollback(replace={{{earlier.label}: ...}})"
            )
            earlier.handler, earlier.handler_passing = partial(_refuse, same_problem[0], advice), without_ctx
    name = problem[1]
    _refuse(problem[0], f"Bind the value where that function is made: lambda {name}={name}: ...{name}...")


def rule_out_as_kept(call: FrameType, *passed: object) -> None:
    """A lambda that is written in the call, and given to the step itself, is kept nowhere else."""
    codes = [function.__code__ for function in passed if type(function) is FunctionType]
    written = {
        id(code) for code in codes if code.co_name == "<lambda>" and code.co_firstlineno >= call.f_lineno
    }
    scope_of(call.f_code).loop_readers -= written


def _refuse(problem: str, advice: str) -> None:
    raise ConfigError(f"{problem}\n{advice}")


def _problem_with(step: str, handler: object, loops: list[FrameType]) -> tuple[str, str] | None:
    """What is wrong with the handler, if anything, and the variable's name."""
    for function, holder in _kept_functions(handler, loops[0].f_globals):
        code = function.__code__
        for name, cell in zip(code.co_freevars, function.__closure__ or (), strict=True):
            if any(_is_loop_variable(name, cell, frame) for frame in loops):
                return (
                    f"the rollback of step {step!r} reaches {code.co_name} (line {code.co_firstlineno}) through "
                    f"{holder}, where the loop's {name!r} cannot be kept for this step: it would get a later value."
                ), name
    return None


def _is_loop_variable(name: str, cell: CellType, frame: FrameType) -> bool:
    """Whether the cell is this very call's, and not a pinned one or an earlier run's."""
    scope = scope_of(frame.f_code)
    if scope.loops is None or name not in scope.loops.around(frame.f_lasti):
        return False
    value = contents(cell)
    if frame.f_locals.get(name, UNBOUND) is not value or any(
        name in s.nonlocals for s in scope.sharers(name)
    ):
        return False
    # A frame shows its variables' values and not their cells, so only a change in the cell can tell.
    cell.cell_contents = marker = object()
    is_the_same = frame.f_locals.get(name) is marker
    if value is UNBOUND:
        del cell.cell_contents
    else:
        cell.cell_contents = value
    # Before Python 3.13 `f_locals` is a copy, which holds the marker until it is read again.
    return is_the_same and frame.f_locals.get(name, UNBOUND) is value


def _kept_functions(handler: object, namespace: dict[str, Any]) -> Iterator[tuple[FunctionType, str]]:
    """The functions near a handler that pinning does not reach, each with the first holder that hides it."""
    found: list[tuple[Any, str]] = [(handler, "")]
    seen = set()
    for value, holder in islice(found, _MOST_OBJECTS):
        kind = type(value)
        if (id(value), not holder) in seen:
            continue
        seen.add((id(value), not holder))
        if kind is FunctionType and holder:
            yield value, holder
        if kind not in FOLLOWED:
            holder = holder or f"a {kind.__name__}"
        found += [(part, holder) for part in _parts(value) if _may_lead_on(part)]
        if kind is FunctionType and value.__globals__ is namespace:
            named = map(namespace.get, scope_of(value.__code__).globals.read)
            found += [(part, holder or "a global") for part in named if _may_lead_on(part)]
        elif kind is MethodType:
            owner = type(value.__self__)
            found += [
                (m, holder or f"a {owner.__name__}") for m in _methods(owner) if m is not value.__func__
            ]


def _may_lead_on(value: object) -> bool:
    kind = type(value)
    return kind in FOLLOWED or issubclass(kind, _HOLDERS) or "<locals>" in kind.__qualname__


def _methods(kind: type) -> list[object]:
    """Only a class that a function has made can read its variables."""
    return list(vars(kind).values()) if "<locals>" in kind.__qualname__ else []


def _parts(value: Any) -> Iterable[object]:
    """Runs no code of the user's."""
    kind = type(value)
    if kind is FunctionType:
        return (*map(contents, value.__closure__ or ()), *arguments(value))
    if kind is partial:
        return (value.func, *arguments(value))
    if kind is MethodType:
        return (
            (value.__func__, value.__self__)
            if issubclass(type(value.__self__), _HOLDERS)
            else (value.__func__,)
        )
    if kind is _CACHED:
        return (wrapped(value),)
    if kind in (SimpleNamespace, ExitStack, AsyncExitStack):
        return _newest(vars(value))
    return _newest(value) if issubclass(kind, _HOLDERS) else _methods(kind)


def _newest(collection: Any) -> list[object]:
    kind = type(collection)
    try:
        if issubclass(kind, dict):
            return list(islice(reversed(dict.values(collection)), _NEWEST_ITEMS))
        if kind in (list, tuple, deque):
            return list(islice(reversed(collection), _NEWEST_ITEMS))
        return list(islice(collection, _NEWEST_ITEMS)) if kind in (set, frozenset) else []
    except RuntimeError:  # a thread is changing it
        return []
