"""What the engine asks of a ready undo, such as those of `nbsaga.undo`."""

import asyncio
import inspect
from collections.abc import Callable
from types import FunctionType
from typing import Any, TypeVar

from nbsaga._engine.context import RollbackContext, StepContext
from nbsaga._engine.errors import ConfigError, NonRetryableError

T = TypeVar("T")

# What a ready undo returns when the action has changed nothing. The timeline says so.
NOTHING_TO_UNDO = "nothing to undo"
AS_THE_ROLLBACK = (
    "It has to look before the action, so it must be the rollback itself. Write: rollback=undo.path(p)"
)


class ReadyUndo:
    """A handler that brings its own `before`. Each step works on a copy of it. Its methods may be async."""

    # The user's callables. In a step's copy they see variables as they were at `step.do`.
    functions: tuple[Callable[..., Any], ...] = ()
    # What it acts on, if its callables do not say. A replay has to give the same.
    target: str | None = None
    # True of a step's copy. Any other has not looked, and would take everything for new.
    has_a_step = False
    # Whether the step has `thread=True`.
    thread = False
    # If so, `look_again` is called when the action has ended, and the handler has `ctx._after`.
    looks_again = False

    def look(self, ctx: StepContext) -> Any:
        """Gives `ctx.before`."""
        raise NotImplementedError

    def look_again(self, ctx: StepContext) -> Any:
        return self.look(ctx)

    def undo(self, ctx: RollbackContext[Any]) -> object:
        raise NotImplementedError

    def __call__(self, ctx: RollbackContext[T]) -> object:
        if not self.has_a_step:
            raise NonRetryableError(f"a ready undo was called by other code. {AS_THE_ROLLBACK}")
        return self.undo(ctx)

    def is_misled(self, before: Any) -> bool:
        """Whether "already exists", from the first attempt, shows that its look was wrong or has been overtaken."""
        return False

    @staticmethod
    def mark(before: Any, *, is_owed: bool) -> None:
        """The run has completed, so the undo is not owed; or its rollback has been asked for after that."""

    @staticmethod
    def release(before: Any) -> None:
        """The undo will not be needed again. This may be called more than once."""

    async def call(self, function: Callable[..., Any], *args: object, **keywords: object) -> Any:
        """Call one of `functions` as the step calls its action."""
        if self.thread:
            result = await asyncio.to_thread(function, *args, **keywords)
        else:
            result = function(*args, **keywords)
        return await result if inspect.isawaitable(result) else result


def refuse_misplaced(step: str, action: object, before: object, handler: object) -> None:
    if isinstance(action, ReadyUndo) or isinstance(before, ReadyUndo):
        raise ConfigError(f"step {step!r} has a ready undo as its action or its `before`. {AS_THE_ROLLBACK}")
    if type(handler) is FunctionType and "undo" in handler.__code__.co_names and _only_makes_one(handler):
        raise ConfigError(
            f"the rollback of step {step!r} has a ready undo inside a lambda. {AS_THE_ROLLBACK}"
        )
    if before is not None and isinstance(handler, ReadyUndo):
        raise ConfigError(
            f"step {step!r} has a `before` and a ready undo, which brings its own. Drop before=..."
        )


def _only_makes_one(handler: FunctionType) -> bool:
    """True of `lambda: undo.path(p)`, which would undo nothing."""
    names = handler.__code__.co_names
    modules = {
        getattr(handler.__globals__.get(name), "__name__", None)
        for name in ("undo", "nbsaga")
        if name in names
    }
    is_named = not modules.isdisjoint(("nbsaga.undo", "nbsaga")) and not {
        "if_new",
        "value",
        "path",
    }.isdisjoint(names)
    return is_named and handler.__name__ == "<lambda>"
