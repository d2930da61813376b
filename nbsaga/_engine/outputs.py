"""Outputs as they were returned, and results that only promise work."""

import asyncio
import concurrent.futures
import dis
import inspect
from collections.abc import Coroutine
from functools import partial
from types import AsyncGeneratorType, CodeType, GeneratorType
from typing import Any

from nbsaga._engine.callables import discard_coroutines

CONTAINERS = frozenset({list, dict, set, tuple})
_LAZY = (GeneratorType, AsyncGeneratorType, map, filter)


def copy_plain(value: Any) -> Any:
    """Copy plain lists, dicts, sets and tuples, at any depth. Every other object is kept by reference."""
    if type(value) not in CONTAINERS:
        return value
    try:
        return _copy(value, {})
    except Exception:  # nested too deeply, a thread is changing it, or a key can no longer be hashed
        return type(value)(value)


def _copy(value: Any, copies: dict[int, Any]) -> Any:
    kind = type(value)
    if kind not in CONTAINERS:
        return value
    if id(value) in copies:
        return copies[id(value)]
    if kind is set or CONTAINERS.isdisjoint(map(type, value.values() if kind is dict else value)):
        copy = copies[id(value)] = kind(value)
    elif kind is tuple:
        copy = copies.setdefault(id(value), tuple([_copy(item, copies) for item in value]))
    elif kind is list:
        copy = copies[id(value)] = []
        copy.extend([_copy(item, copies) for item in value])
    else:
        copy = copies[id(value)] = {}
        copy.update({key: _copy(item, copies) for key, item in value.items()})
    return copy


def work_not_done(handler: object, result: object) -> str | None:
    """If a handler's result is work that it has not done, say what it is and how to mend the handler."""
    if isinstance(result, _LAZY) or type(result).__module__ == "itertools":
        kind = "generator" if isinstance(result, GeneratorType | AsyncGeneratorType) else "lazy iterator"
        return f"a {kind}, which does nothing until it is consumed. Do the work in a loop or a list"
    if callable(result) and _only_names_its_result(handler, result):
        return "a function, and did not call it. Add the parentheses, or pass that function as the rollback"
    found = _members(result)
    if any(map(_is_pending, found)):
        discard_coroutines(*found)
        return (
            f"a {type(result).__name__} of coroutines or futures that nothing awaited. "
            "Return asyncio.gather(*them), or await each"
        )
    return None


def error_among(result: object) -> BaseException | None:
    """The error of a failed future in a handler's result, as `asyncio.wait` gives them."""
    ended = (each for each in _members(result) if _is_future(each) and not each.cancelled())
    return next((error for each in ended if (error := each.exception()) is not None), None)


def _members(result: object) -> list[Any]:
    found, seen = [result], set()
    for value in found:
        if isinstance(value, list | tuple | set | dict) and id(value) not in seen:
            seen.add(id(value))
            found.extend(value.values() if isinstance(value, dict) else value)
    return found


def _is_future(value: object) -> bool:
    return asyncio.isfuture(value) or isinstance(value, concurrent.futures.Future)


def _only_names_its_result(handler: object, result: object) -> bool:
    """True of `lambda: vm.delete`, but not of `lambda: hooks.pop(name)`, which may give a function too."""
    code = getattr(handler, "__code__", None)
    if type(code) is not CodeType:
        return False
    calls = sum(op.opname in ("CALL", "CALL_KW", "CALL_FUNCTION_EX") for op in dis.get_instructions(code))
    made_by_it = isinstance(result, partial) and "partial" in code.co_names
    return code.co_name == "<lambda>" and calls == made_by_it


def _is_pending(value: Any) -> bool:
    if _is_future(value):
        return not value.done()
    if inspect.iscoroutine(value):
        return inspect.getcoroutinestate(value) != inspect.CORO_CLOSED
    return isinstance(value, Coroutine)
