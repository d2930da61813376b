"""The callables that a ready undo is given: checking them, calling them, and reading "it is not there"."""

import inspect
import re
from collections.abc import Callable
from types import SimpleNamespace
from typing import Any

from nbsaga._engine import (
    ConfigError,
    ReadyUndo,
    StepContext,
    discard_coroutines,
    failure_of_handler,
    how_to_pass_ctx,
    status_of_error,
)

# A function that takes nothing or `ctx`.
Asked = Callable[[], object] | Callable[[Any], object]

GONE = (404, 410)
# AWS answers with status 400 and a name such as `ResourceNotFoundException` or `QueueDoesNotExist`.
_NOT_THERE = re.compile(r"NotFound|DoesNotExist|NonExistent|NoSuch")


def check_callables(usage: str, **functions: object) -> None:
    """The one named `set` takes a value. Each other takes nothing or `ctx`."""
    for name, function in functions.items():
        if not callable(function):
            discard_coroutines(*functions.values())
            problem = f"is of type {type(function).__name__}: pass a function, not the result of calling it"
        elif name == "set" and not _takes_a_value(function):
            problem = "has to take one argument, the earlier value"
        elif name != "set" and not _takes_nothing_or_ctx(function):
            problem = "has to take nothing or 'ctx'"
        else:
            continue
        raise ConfigError(f"the `{name}` of {usage.partition('(')[0]} {problem}.\nWrite: {usage}")


def _takes_a_value(function: Callable[..., object]) -> bool:
    try:
        inspect.signature(function).bind(None)
    except (TypeError, ValueError) as error:
        return isinstance(error, ValueError)  # some builtins have no signature
    return True


def _takes_nothing_or_ctx(function: object) -> bool:
    try:
        how_to_pass_ctx(function, "rollback", "")
    except ConfigError:
        return False
    return True


async def ask(undo: ReadyUndo, function: Callable[..., Any], ctx: StepContext) -> Any:
    passing = how_to_pass_ctx(function, "rollback", ctx.name)
    return await undo.call(passing, function, SimpleNamespace(make_ctx=lambda: ctx))


def unless_uncalled(title: str, function: object, result: object) -> object:
    """The engine judges what a handler returns, but cannot see that `lambda: vm.delete` has called nothing."""
    if callable(result) and (failure := failure_of_handler(title, function, result)):
        raise failure
    return result


def says_not_there(error: Exception) -> bool:
    status = status_of_error(error)
    if isinstance(error, FileNotFoundError) or status in GONE:
        return True
    return status == 400 and bool(_NOT_THERE.search(f"{type(error).__name__} {error}"))
