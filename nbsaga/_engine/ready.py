"""What the engine asks of a ready undo, such as those of `nbsaga.undo`."""

import asyncio
import inspect
from collections.abc import Callable
from typing import Any, TypeVar

from nbsaga._engine.context import RollbackContext, StepContext

T = TypeVar("T")

# What a ready undo returns when the action has changed nothing. The timeline says so.
NOTHING_TO_UNDO = "nothing to undo"


class ReadyUndo:
    """A handler that brings its own `before`. Each step works on a copy of it. Its methods may be async."""

    # The user's callables. In a step's copy they see variables as they were at `step.do`.
    functions: tuple[Callable[..., Any], ...] = ()
    # What it acts on, if its callables do not say. A replay has to give the same.
    target: str | None = None
    # Whether the step has `thread=True`.
    thread = False
    # If so, `look_again` is called when the action has ended, and the handler has `ctx._after`.
    looks_again = False

    def look(self, ctx: StepContext) -> Any:
        """Gives `ctx.before`."""
        raise NotImplementedError

    def look_again(self, ctx: StepContext) -> Any:
        return self.look(ctx)

    def __call__(self, ctx: RollbackContext[T]) -> object:
        raise NotImplementedError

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
