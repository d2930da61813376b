"""What the engine asks of a ready undo, such as those of `nbsaga.undo`."""

from collections.abc import Callable
from typing import Any

from nbsaga._engine.context import RollbackContext, StepContext


class ReadyUndo:
    """A handler that brings its own `before`. Each step works on a copy of it. Its methods may be async."""

    # The user's callables. In a step's copy they see variables as they were at `step.do`.
    functions: tuple[Callable[..., Any], ...] = ()
    # Whether the step has `thread=True`.
    thread = False
    # If so, `look_again` is called when the action has ended, and the handler has `ctx._after`.
    looks_again = False

    def look(self, ctx: StepContext) -> Any:
        """Gives `ctx.before`."""
        raise NotImplementedError

    def look_again(self, ctx: StepContext) -> Any:
        return self.look(ctx)

    def __call__(self, ctx: RollbackContext[Any]) -> object:
        raise NotImplementedError

    @staticmethod
    def release(before: Any) -> None:
        """The undo will not be needed again. This may be called more than once."""
