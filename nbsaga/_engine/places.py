"""Where in a workflow a step stands, in terms that are the same in every replay.

Parallel branches may use the same names, and interleave anew each time, so a name and an occurrence are not
enough. A step's place is its predecessor in the same task, or the step after which its task was started.
"""

from __future__ import annotations

import dis
import hashlib
import sys
from asyncio import Task
from contextlib import suppress
from contextvars import ContextVar
from functools import lru_cache, partial
from pathlib import PurePath
from types import CodeType, FrameType, FunctionType
from typing import TYPE_CHECKING, Any, TypeAlias
from uuid import UUID

if TYPE_CHECKING:
    from nbsaga._engine.action import Action

# (the predecessor's start order or 0, whether the step is its task's first, a digest of the task's arguments)
Place: TypeAlias = tuple[int, bool, str]

_TARGET_TYPES = (str, bytes, int, UUID, PurePath)
_latest: ContextVar[tuple[str, int, int]] = ContextVar("nbsaga_latest_step", default=("", 0, 0))


def place_of_next_step(token: str, task: Task[Any] | None) -> Place:
    run, order, task_id = _latest.get()
    if run == token and task_id == id(task):
        return order, False, ""
    return order if run == token else 0, True, _digest_arguments(task)


def mark_latest_step(token: str, order: int, task: Task[Any] | None) -> None:
    _latest.set((token, order, id(task)))


def _digest_arguments(task: Task[Any] | None) -> str:
    """Tells `branch("east")` from `branch("west")` where a real wait lets either reach its first step first."""
    top = getattr(task.get_coro(), "cr_frame", None) if task else None
    arguments: list[object] = []
    frame: FrameType | None = sys._getframe(1) if top else None
    while frame is not None:
        code = frame.f_code
        if not frame.f_globals.get("__name__", "").startswith("nbsaga."):
            values = map(frame.f_locals.get, code.co_varnames[: code.co_argcount + code.co_kwonlyargcount])
            arguments += [code.co_name, *map(_plain, values)]
        frame = None if frame is top else frame.f_back
    return _digest(arguments) if arguments else ""


def targets_of(step: Action) -> dict[str, str]:
    """Digests of the workflow's plain values that a step's action and its handler share, by name.

    If one differs in a replay (a random id, a loop over a set), the handler would undo something else.
    """
    if step.handler is None:
        return {}
    handlers = _held_by(step.handler)
    # Under another name, an equal number is more often chance than the same variable.
    shared = {id(value) for value in handlers.values() if not isinstance(value, int)}
    outside = getattr(getattr(step.execution.definition.workflow, "__code__", None), "co_freevars", ())
    return {
        name: _digest(value)
        for name, value in _held_by(step.function).items()
        if (handlers.get(name) is value or id(value) in shared) and name not in outside
    }


def held_digests(step: Action) -> dict[str, str]:
    return {name: _digest(value) for name, value in _held_by(step.function).items()}


def _held_by(function: Any) -> dict[str, object]:
    held: dict[str, object] = {}
    if isinstance(function, partial):
        held = {**{f"argument {n}": value for n, value in enumerate(function.args, 1)}, **function.keywords}
    elif isinstance(function, FunctionType):
        code, defaults = function.__code__, function.__defaults__ or ()
        held.update(zip(code.co_varnames[code.co_argcount - len(defaults) :], defaults, strict=False))
        for name, cell in zip(code.co_freevars, function.__closure__ or (), strict=True):
            with suppress(ValueError):  # not assigned yet
                held[name] = cell.cell_contents
        for name in _assigned_by(code) if held else ():
            held.pop(name, None)
    return {
        name: value
        for name, value in held.items()
        if isinstance(value, _TARGET_TYPES) and type(value) is not bool
    }


@lru_cache(maxsize=1024)
def _assigned_by(code: CodeType) -> tuple[str, ...]:
    return tuple(each.argval for each in dis.get_instructions(code) if each.opname == "STORE_DEREF")


def _digest(value: object) -> str:
    return hashlib.blake2b(ascii(value).encode(), digest_size=6).hexdigest()


def _plain(value: Any) -> object:
    if type(value) in (list, tuple, dict):
        items = value.values() if type(value) is dict else value
        return [item for _, item in zip(range(20), items, strict=False) if type(item) in (str, int)]
    return value if type(value) in (str, int) else None
