"""What a step gives the workflow to await."""

import sys
from collections.abc import Callable
from typing import Any, TypeVar

from nbsaga._engine.waits import AnyFuture, EngineFuture, error_was_taken, gather_calling, is_callback_of_wait

T = TypeVar("T")


class StepFuture(EngineFuture[T]):
    """A future that knows whether anything awaited it. Cancelling it ends a sleep or a wait, never an action."""

    on_cancel: Callable[[], None] | None = None
    _watched = False
    _gather: AnyFuture | None = None

    def add_done_callback(self, fn: Callable[[Any], object], /, **options: Any) -> None:
        # `asyncio.wait` raises no error, so it is up to its caller to look at the steps that it gives back.
        self._watched |= not is_callback_of_wait(fn)
        super().add_done_callback(fn, **options)

    def remove_done_callback(self, fn: Callable[[Any], object], /) -> int:
        self._watched |= not self.done()  # it has lost a race
        return super().remove_done_callback(fn)

    def exception(self) -> BaseException | None:
        self._gather = gather_calling(sys._getframe(1)) or self._gather
        return super().exception()

    def cancel(self, msg: Any = None) -> bool:
        cancelled = super().cancel(msg)
        if cancelled and self.on_cancel is not None:
            self.on_cancel()
        return cancelled

    @property
    def error_is_in_transit(self) -> bool:
        """A `gather` takes the error of a step that has already failed on the loop's next turn."""
        return self._watched and not self.cancelled() and not error_was_taken(self)

    def take_forgotten_error(self) -> BaseException | None:
        """The step's error, if nothing took it from the step or from the `gather` that it was given to."""
        gather = self._gather
        if (gather is None and error_was_taken(self)) or self.cancelled():
            return None
        if gather is not None:
            forgotten = gather.done() and not error_was_taken(gather) and not gather.cancelled()
            return gather.exception() if forgotten else None
        error = super().exception()
        return None if self._watched else error
