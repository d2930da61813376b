"""A failure that nothing took fails the run: a step that nobody awaited, or such a `gather` of steps."""

from collections.abc import Callable, Iterable
from typing import Any, TypeVar

from nbsaga._engine.asyncio_internals import AnyFuture, EngineFuture, has_unseen_error, is_callback_of_wait

T = TypeVar("T")


class StepFuture(EngineFuture[T]):
    """What a step gives the workflow to await. Cancelling it ends a sleep or a wait, never an action."""

    on_cancel: Callable[[], None] | None = None
    is_awaited = False

    def add_done_callback(self, fn: Callable[[Any], object], /, **options: Any) -> None:
        # `asyncio.wait` raises no error, so it is up to its caller to look at the steps that it gives back.
        self.is_awaited |= not is_callback_of_wait(fn)
        super().add_done_callback(fn, **options)

    def remove_done_callback(self, fn: Callable[[Any], object], /) -> int:
        self.is_awaited |= not self.done()  # it has lost a race
        return super().remove_done_callback(fn)

    def cancel(self, msg: Any = None) -> bool:
        cancelled = super().cancel(msg)
        if cancelled and self.on_cancel is not None:
            self.on_cancel()
        return cancelled


def take_forgotten_error(error_holders: Iterable[dict[AnyFuture, None]]) -> BaseException | None:
    """The first error that nobody has looked at, unless its step was awaited and given up, as a race's loser is.

    Each scope keeps its failed steps' futures, and the gathers and shields to which those have passed the error.
    Afterwards all their errors count as seen, so asyncio does not report them as never retrieved.
    """
    forgotten = []
    for holders in error_holders:
        for future in [future for future in holders if future.done()]:
            del holders[future]
            if has_unseen_error(future):
                error = future.exception()
                if not (isinstance(future, StepFuture) and future.is_awaited):
                    forgotten.append(error)
    return next(iter(forgotten), None)
