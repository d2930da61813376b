"""Work that was not done is not called done: results that are failures, or that only promise work."""

import asyncio
import concurrent.futures
import dis
import inspect
from collections.abc import Coroutine
from functools import partial
from itertools import islice
from types import AsyncGeneratorType, CodeType, GeneratorType
from typing import Any, cast

from nbsaga._engine.callables import discard_coroutines
from nbsaga._engine.limits import MAX_VALUES_SEARCHED
from nbsaga._engine.outputs import SCALARS
from nbsaga._engine.ready import AS_THE_ROLLBACK, ReadyUndo

_LAZY = (GeneratorType, AsyncGeneratorType, map, filter)
# What the undo was to remove is not there.
_GONE_ALREADY = (404, 410)
# The request has not been carried out, and httpx does not follow these by itself.
_SEND_IT_ELSEWHERE = (307, 308)
# A batch has status 200 whatever became of its items.
_LEFT_BY_AWS = ("Errors", "Failed", "UnprocessedItems", "Unsuccessful")


def failure_of_action(title: str, result: object) -> TypeError | None:
    found = _members(result)
    if any(map(_is_a_batch_of_tasks, found)):
        return TypeError(
            f"{title} returned a {type(result).__name__} of tasks that nothing awaited, so their work is not done. "
            "Return asyncio.gather(*them), or await each."
        )
    if not any(map(_is_unawaited, found)) and not _would_make_coroutines(result):
        return None
    discard_coroutines(*found)
    return TypeError(
        f"{title} returned a {type(result).__name__} of coroutines that nothing awaited, so their work was "
        "not done. Return asyncio.gather(*them), or await each."
    )


def failure_of_workflow(output: object) -> TypeError | None:
    found = [] if type(output) in SCALARS else _members(output)
    if not any(map(_is_pending, found)):
        return None
    discard_coroutines(*found)
    return TypeError(
        "the workflow returned a future or a coroutine that is still pending. Write: return await ..."
    )


def failure_of_handler(title: str, handler: object, result: object) -> BaseException | None:
    """A `TypeError` says that the handler is written wrongly. After any other error a retry may help."""
    if isinstance(result, _LAZY) or type(result).__module__ == "itertools":
        kind = "generator" if isinstance(result, GeneratorType | AsyncGeneratorType) else "lazy iterator"
        return TypeError(
            f"{title} returned a {kind}, which does nothing until it is consumed. Do the work in a loop or a list."
        )
    if type(result) is int and result and _gives_an_exit_code(handler):
        return _error_for(f"{title} returned the exit status {result} of a process")
    if _attribute(result, "supports_execution") is True:
        return TypeError(
            f"{title} returned a SQL statement, and did not execute it. Give it to a connection."
        )
    if isinstance(result, ReadyUndo):
        return TypeError(f"{title} returned a ready undo, and undid nothing. {AS_THE_ROLLBACK}")
    if callable(result) and _only_names_its_result(handler, result):
        return TypeError(
            f"{title} returned a function, and did not call it. "
            "Add the parentheses, or pass that function as the rollback."
        )
    found = _members(result)
    if any(map(_is_pending, found)):
        discard_coroutines(*found)
        return TypeError(
            f"{title} returned a {type(result).__name__} of coroutines or futures that nothing awaited. "
            "Return asyncio.gather(*them), or await each."
        )
    for value in found:
        if _is_future(value) and not value.cancelled() and value.exception() is not None:
            return cast(BaseException, value.exception())
        # `gather(return_exceptions=True)` gives a list. In a dict, an error is more often a part of some record.
        if isinstance(value, list | tuple) and (errors := [e for e in value if isinstance(e, BaseException)]):
            return errors[0]
        if failure := _reported_failure(value):
            return _error_for(f"{title} returned {failure}")
    return None


def _error_for(returned_failure: str) -> RuntimeError:
    error = RuntimeError(returned_failure)
    vars(error)["stands_for_a_result"] = True
    return error


def _reported_failure(value: object) -> str | None:
    """Libraries that report a failure by a value, and raise nothing, agree on a few names."""
    status = http_status(value)
    if status is not None and (
        status in _SEND_IT_ELSEWHERE or (status >= 400 and status not in _GONE_ALREADY)
    ):
        return f"an HTTP response with status {status}"
    code = _attribute(value, "returncode")
    if type(code) is int and code != 0:
        return f"a process that ended with code {code}"
    if (
        type(value) is dict
        and "ResponseMetadata" in value
        and (left := list(filter(value.get, _LEFT_BY_AWS)))
    ):
        return f"a reply of AWS in which {left[0]!r} is not empty"
    if type(value).__module__.startswith("nbsaga.") and _attribute(value, "status") == "stuck":
        return f"{value!r}"
    return None


def http_status(value: object) -> int | None:
    """The status of a response of httpx, requests, aiohttp, urllib or urllib3."""
    status = _attribute(value, "status_code") or _attribute(value, "status")
    is_status = isinstance(status, int) and 100 <= status < 600
    return int(status) if is_status and _attribute(value, "headers") is not None else None


def _attribute(value: object, name: str) -> Any:
    """Only one that it really has: a proxy's `__getattr__` may answer to any name, or go over the network."""
    try:
        return object.__getattribute__(value, name)
    except Exception:
        return None


def _members(result: object) -> list[Any]:
    """The result, and the objects in it, down through lists, tuples, sets and dicts."""
    found, room = [result], MAX_VALUES_SEARCHED
    for value in found:
        if room > 0 and isinstance(value, list | tuple | set | dict):
            items = list(islice(value.values() if isinstance(value, dict) else value, room))
            room -= len(items)
            if not SCALARS.issuperset(map(type, items)):
                found.extend(item for item in items if type(item) not in SCALARS)
    return found


def _is_future(value: object) -> bool:
    return asyncio.isfuture(value) or isinstance(value, concurrent.futures.Future)


def _gives_an_exit_code(handler: object) -> bool:
    """True of `lambda: os.system(...)` and `lambda: subprocess.call(...)`. Any other number may be a count of rows."""
    code = getattr(handler, "__code__", None)
    if type(code) is not CodeType or code.co_name != "<lambda>":
        return False
    ops = list(dis.get_instructions(code))
    names = [op.argval for op in ops if op.opname.startswith("LOAD_")]
    has_a_choice = any(op.is_jump_target for op in ops)
    return names[:2] in (["os", "system"], ["subprocess", "call"]) and not has_a_choice


def _only_names_its_result(handler: object, result: object) -> bool:
    """True of `lambda: vm.delete`, but not of `lambda: hooks.pop(name)`, which may give a function too."""
    code = getattr(handler, "__code__", None)
    if type(code) is not CodeType:
        return False
    calls = sum(op.opname in ("CALL", "CALL_KW", "CALL_FUNCTION_EX") for op in dis.get_instructions(code))
    made_by_it = isinstance(result, partial) and "partial" in code.co_names
    return code.co_name == "<lambda>" and calls == made_by_it


def _is_pending(value: Any) -> bool:
    return not value.done() if _is_future(value) else _is_unawaited(value)


def _is_a_batch_of_tasks(value: Any) -> bool:
    """One task in a dict, as in `{"server": task}`, is meant to go on."""
    tasks = (
        value.values()
        if type(value) is dict and len(value) > 1
        else value
        if type(value) in (list, tuple, set)
        else ()
    )
    return bool(tasks) and all(asyncio.isfuture(task) and not task.done() for task in tasks)


def _would_make_coroutines(result: Any) -> bool:
    """True of `map(put, xs)` and `(client.put(x) for x in xs)`, where `put` is async."""
    if type(result) is map:
        return inspect.iscoroutinefunction(result.__reduce__()[1][0])
    if type(result) is not GeneratorType or result.__name__ != "<genexpr>" or result.gi_frame is None:
        return False
    frame, used = result.gi_frame, None
    for op in dis.get_instructions(result.gi_code):
        if op.opname in ("LOAD_ATTR", "LOAD_METHOD"):
            used = inspect.getattr_static(used, op.argval, None)
        else:
            variables = {"LOAD_GLOBAL": frame.f_globals, "LOAD_DEREF": frame.f_locals}.get(op.opname)
            used = None if variables is None else variables.get(op.argval)
        if inspect.iscoroutinefunction(used):
            return True
    return False


def _is_unawaited(value: object) -> bool:
    if inspect.iscoroutine(value):
        return inspect.getcoroutinestate(value) == inspect.CORO_CREATED
    return isinstance(value, Coroutine)
