"""Where in a workflow a step stands, and what it acts on, in terms that are the same in every replay.

Parallel branches may use the same names, and interleave anew each time, so a name and an occurrence are not
enough. A step's place is its predecessor in the same task, or the step after which its task was started.
"""

from __future__ import annotations

import dis
import hashlib
import re
import sys
import zlib
from collections.abc import Mapping
from contextvars import ContextVar
from dataclasses import is_dataclass
from datetime import date, time, timedelta
from enum import Enum
from functools import lru_cache, partial
from itertools import islice, takewhile
from numbers import Number
from pathlib import PurePath
from types import BuiltinMethodType, CodeType, FrameType, FunctionType, MethodType
from typing import Any, NamedTuple
from uuid import UUID

from nbsaga._engine import Execution, ReadyUndo, StepState, literals_of, variables_of
from nbsaga.durable._lost import outside_variables, parts_read
from nbsaga.durable._made_anew import made_anew

# Of a collection, so that a step costs no more for holding a large one.
_MOST_ITEMS = 20
_TIMES_AND_NUMBERS = (date, time, timedelta, Number)
# Begins the name of a global among a step's targets.
GLOBAL = "global "
# And that of a value which only its handler holds.
UNDO = "undo "
# A longer text, such as a backup, goes by its checksum, which is quicker than a digest of its repr.
_MOST_CHARACTERS = 4096
# A credential may be renewed and names no target, and a weak password could be guessed from its digest.
_NO_TARGET = re.compile(
    r"passw|pwd|authoriz|(auth|secret|token|credentials?|(api|access|secret|private)_?key(_id)?|^__name__)$",
    re.I,
)
_LOGIN_IN_A_URL = re.compile(r"(?<=://)[^/\s]*@")
_latest: ContextVar[tuple[str, int, int]] = ContextVar("nbsaga_latest_step", default=("", 0, 0))
_commits: ContextVar[tuple[str, int]] = ContextVar("nbsaga_commits", default=("", 0))


class Place(NamedTuple):
    """Values are kept as digests, by their variables' names."""

    # The predecessor's start order, or 0.
    after: int
    # For a task's first step: the task's arguments, which tell `branch("east")` from `branch("west")`.
    arguments: dict[str, str] | None
    # One digest of all else that may tell it from its siblings, and that an edit may change.
    hint: str
    # If one of these differs in a replay (a random id, a loop over a set), the step is not the recorded one.
    targets: dict[str, str]


def place_of(run: Execution, step: StepState) -> Place:
    """Call this during the workflow's call that starts the step."""
    after, task_id = latest_step(run), _latest.get()[2]
    frames, handler = _workflow_frames(), step.undo and step.undo.function
    acting, undoing = _with_helpers(step.action.function, frames), _with_helpers(handler, frames)
    handlers, outside = _held_by_all(undoing), outside_variables(step)
    shared, kept = _shared(_held_by_all(acting), handlers), _for_the_undo(acting, undoing, handlers)
    targets = _digests(
        _loop_items(frames)
        | {name: value for name, value in shared.items() if _variable_of(name) not in outside}
        | {
            UNDO + name: kept[name]
            for name in kept
            if name not in shared and _variable_of(name) not in outside
        }
        | _looked_at(handler)
        | _shared_globals(step.action.function, handler, frames)
    )
    if after and task_id == id(step.starter):
        return Place(after, None, "", targets)
    if step.starter is None:
        return Place(after, {}, "", targets)
    calls = [(frame.f_code.co_name, _arguments_of(frame)) for frame in frames]
    arguments = {name: value for _, values in calls for name, value in values.items() if _is_a_name(value)}
    outlines = [(function, *map(_outline, values.values())) for function, values in calls]
    names = {
        name: value for name, value in _held_by(step.action.function).items() if _is_a_name_or_path(value)
    }
    return Place(after, _digests(arguments), _digest((outlines, names)), targets)


def latest_step(run: Execution) -> int:
    """The start order of the running task's latest step, or of the last before the task began, or 0."""
    token, order, _ = _latest.get()
    return order if token == run.token else 0


def mark_latest_step(run: Execution, step: StepState, order: int) -> None:
    _latest.set((run.token, order, id(step.starter)))


def place_of_commit(run: Execution) -> tuple[int, int]:
    """The step before it in its task, and how many commits that task and its parents have asked for."""
    counted_for, count = _commits.get()
    return latest_step(run), count if counted_for == run.token else 0


def mark_commit(run: Execution) -> None:
    _commits.set((run.token, place_of_commit(run)[1] + 1))


def goes_by_ctx_alone(handler: object) -> bool:
    """Whether the handler, if there is one, can hold nothing that the workflow has worked out anew."""
    if not isinstance(handler, FunctionType):
        return handler is None or (isinstance(handler, ReadyUndo) and not handler.functions)
    return not (handler.__closure__ or handler.__defaults__ or handler.__kwdefaults__ or _held_by(handler))


def _workflow_frames() -> list[FrameType]:
    """From the caller of `step.do` outwards, as far as its task goes."""
    frames = []
    frame: FrameType | None = sys._getframe(1)
    while frame is not None:
        if not frame.f_globals.get("__name__", "").startswith(("nbsaga.", "asyncio.")):
            frames.append(frame)
        elif frames and frame.f_globals["__name__"] != "nbsaga._saga":  # a called saga is part of its caller
            break
        frame = frame.f_back
    return frames


def _arguments_of(frame: FrameType) -> dict[str, object]:
    code, variables = frame.f_code, frame.f_locals
    return {
        name: variables.get(name) for name in code.co_varnames[: code.co_argcount + code.co_kwonlyargcount]
    }


def _loop_items(frames: list[FrameType]) -> dict[str, object]:
    """The variables of the `for` loops around the call."""
    items = {}
    for frame in reversed(frames):
        if names := [name for body, name in _for_variables(frame.f_code) if frame.f_lasti in body]:
            variables = frame.f_locals
            items.update({name: value for name in names if _is_a_target(value := variables.get(name))})
    return items


@lru_cache(maxsize=1024)
def _for_variables(code: CodeType) -> tuple[tuple[range, str], ...]:
    ops = [op for op in dis.get_instructions(code) if op.opname != "EXTENDED_ARG"]
    return tuple(
        (range(head.offset, head.argval), name)
        for at, head in enumerate(ops)
        if head.opname == "FOR_ITER"
        for op in takewhile(lambda op: op.opname.startswith(("STORE_", "UNPACK_")), ops[at + 1 :])
        for name in _stored_by(op)
    )


def _stored_by(op: dis.Instruction) -> tuple[str, ...]:
    """From Python 3.13, one instruction may do the work of two."""
    names = op.argval if isinstance(op.argval, tuple) else (op.argval,)
    return names[: op.opname.count("STORE_")]


def _shared(held: dict[str, object], handlers: dict[str, object]) -> dict[str, object]:
    """What both an action and its handler hold."""
    # Under another name, an equal number is more often chance than the same variable.
    shared = {id(value) for value in handlers.values() if not isinstance(value, int)}
    return {name: value for name, value in held.items() if handlers.get(name) is value or id(value) in shared}


def _for_the_undo(
    acting: list[object], undoing: list[object], handlers: dict[str, object]
) -> dict[str, object]:
    """All that a handler holds but credentials, such as an old value to put back, or whether a file was there."""
    acted_on = {name for _, own in _locals_of(acting) for name in own}
    found = {name: value for name, value in handlers.items() if "[" not in name}
    for code, own in _locals_of(undoing):
        for name, value in own.items():
            parts = parts_read(code, name, value)
            if is_dataclass(value):
                fields = {
                    each: getattr(value, each, None) for each in parts if each in value.__dataclass_fields__
                }
                found |= {f"{name}.{each}": field for each, field in fields.items() if _is_a_target(field)}
            elif name not in acted_on and (parts or type(value) not in (list, dict)):
                items = _items(name, value, code).items()
                found |= {
                    key: item for key, item in items if isinstance(item, bool | None) or _is_a_target(item)
                }
    return {
        name: _abridged(value) for name, value in found.items() if not _NO_TARGET.search(name.rstrip("']"))
    }


def _abridged(value: object) -> object:
    if isinstance(value, str | bytes) and len(value) > _MOST_CHARACTERS:
        return len(value), zlib.crc32(
            value.encode(errors="surrogatepass") if isinstance(value, str) else value
        )
    return value


def _variable_of(target: str) -> str:
    return re.split(r"[\[.]", target)[0]


def _locals_of(functions: list[object]) -> list[tuple[CodeType, dict[str, object]]]:
    return [(each.__code__, variables_of(each)[0]) for each in functions if isinstance(each, FunctionType)]


def _shared_globals(action: object, handler: object, frames: list[FrameType]) -> dict[str, object]:
    """The settings that both an action and its handler read. Another process may have other values."""
    handlers = _globals_of(handler, frames)
    return {
        GLOBAL + name: _LOGIN_IN_A_URL.sub("", value) if isinstance(value, str) else value
        for name, value in (_globals_of(action, frames) if handlers else {}).items()
        if name in handlers and not _NO_TARGET.search(name)
    }


def _globals_of(function: object, frames: list[FrameType]) -> dict[str, object]:
    function = function.func if isinstance(function, partial) else function
    function = function.__func__ if isinstance(function, MethodType) else function
    return {
        name: value
        for each in _with_helpers(function, frames)
        for name, value in (variables_of(each)[1] if isinstance(each, FunctionType) else {}).items()
        if _is_a_target(value)
    }


def _held_by_all(functions: list[object]) -> dict[str, object]:
    return {name: value for each in reversed(functions) for name, value in _held_by(each).items()}


def _with_helpers(function: object, frames: list[FrameType]) -> list[object]:
    """A local helper's variables count as its caller's, as in `def path(): return folder / name`."""
    found = [function]
    for each in found:
        found += reversed(each.functions) if isinstance(each, ReadyUndo) else ()
        for value in variables_of(each)[0].values() if isinstance(each, FunctionType) else ():
            is_local = isinstance(value, FunctionType) and any(
                value.__code__ in f.f_code.co_consts for f in frames
            )
            if is_local and value not in found:
                found.append(value)
    return found


def _looked_at(handler: object) -> dict[str, object]:
    """The path of `undo.path(out)` or of `undo.if_new(out.exists, ...)`, for which alone its recorded look holds."""
    if not isinstance(handler, ReadyUndo):
        return {}
    target = getattr(handler.functions[0], "__self__", None) if handler.functions else handler.target
    return {"the undo's path": target} if _is_a_target(target) else {}


def _held_by(function: Any) -> dict[str, object]:
    held: dict[str, object] = {}
    if isinstance(function, partial):
        held = {**{f"argument {n}": value for n, value in enumerate(function.args, 1)}, **function.keywords}
        held |= {} if isinstance(function.func, FunctionType) else _held_by(function.func)
    elif isinstance(function, MethodType | BuiltinMethodType):
        held = {"the method's object": function.__self__}
    elif isinstance(function, FunctionType):
        own, read, namespace = variables_of(function)
        # A notebook's globals are data, as locals are, unless they are written as constants.
        if "get_ipython" in namespace:
            held = {name: value for name, value in read.items() if not name.isupper()}
        held.update(own)
        code = function.__code__
        for name in made_anew(code, code.co_filename).intersection(read | own):
            value = own[name] if name in own else read[name]
            if name in held or "get_ipython" not in namespace:
                held |= _items(name, value, code)
    return {name: value for name, value in held.items() if _is_a_target(value)}


def _items(name: str, value: Any, code: CodeType) -> dict[str, object]:
    """A variable, or the items of a small list or dict. If the code names some of a dict's keys, only theirs."""
    if type(value) not in (list, dict) or len(value) > _MOST_ITEMS:
        return {name: value}
    items = dict(value if type(value) is dict else enumerate(value))
    keys = [key for key in items if type(key) in (str, int)]
    named = [key for key in keys if type(key) is str and key in literals_of(code)]
    return {f"{name}[{key!r}]": items[key] for key in named or keys}


def _is_a_name(value: object) -> bool:
    if isinstance(value, tuple):
        return len(value) <= _MOST_ITEMS and all(map(_is_a_name, value))
    return isinstance(value, str | bytes | int | UUID | Enum) and type(value) is not bool


def _is_a_name_or_path(value: object) -> bool:
    return _is_a_name(value) or isinstance(value, PurePath)


def _is_a_target(value: object) -> bool:
    """Times and numbers too, since a name is often made from one. They tell no branches apart."""
    if isinstance(value, tuple):
        return len(value) <= _MOST_ITEMS and all(map(_is_a_target, value))
    return _is_a_name_or_path(value) or (type(value) is not bool and isinstance(value, _TIMES_AND_NUMBERS))


def _outline(value: Any) -> object:
    if type(value) in (list, tuple, dict):
        items = value.values() if type(value) is dict else value
        return [item for item in islice(items, _MOST_ITEMS) if type(item) in (str, int)]
    return value if _is_a_name_or_path(value) else None


def _digests(values: Mapping[str, object]) -> dict[str, str]:
    return {name: _digest(_comparable(value)) for name, value in values.items()}


def _comparable(value: object) -> object:
    """A time's repr may hold an address, and a number's may depend on its library's version."""
    if _is_a_name_or_path(value):
        return value
    return tuple(map(_comparable, value)) if isinstance(value, tuple) else str(value)


def _digest(value: object) -> str:
    return hashlib.blake2b(ascii(value).encode(), digest_size=6).hexdigest()
