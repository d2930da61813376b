"""A failure that nothing took fails the run: a step that nobody awaited, or such a `gather` of steps."""

from collections.abc import Callable, Iterable
from typing import Any, TypeVar

from nbsaga._engine.asyncio_internals import (
    AnyFuture,
    EngineFuture,
    follow_error,
    has_unseen_error,
    waiter_behind,
)

T = TypeVar("T")


class StepFuture(EngineFuture[T]):
    """What a step gives the workflow to await. Cancelling it ends a sleep or a wait, never an action."""

    on_cancel: Callable[[], None] | None = None
    # The latest to wait for it gave up before its end, as after a race or in `wait_for`.
    was_given_up = False

    def add_done_callback(self, fn: Callable[[Any], object], /, **options: Any) -> None:
        # `asyncio.wait` raises no error, so its caller has to look at the steps. `as_completed` may be a race.
        if (waiter := waiter_behind(fn)) is not None:
            self.was_given_up = waiter == "as_completed"
        super().add_done_callback(fn, **options)

    def remove_done_callback(self, fn: Callable[[Any], object], /) -> int:
        self.was_given_up = not self.done()
        return super().remove_done_callback(fn)

    def cancel(self, msg: Any = None) -> bool:
        cancelled = super().cancel(msg)
        if cancelled and self.on_cancel is not None:
            self.on_cancel()
        return cancelled


def hand_over_error(future: AnyFuture, error: BaseException, error_holders: dict[AnyFuture, None]) -> None:
    """Fail a future that the workflow holds, and follow the error in case nothing takes it."""
    error_holders[future] = None
    follow_error(future, error_holders)
    future.set_exception(error)


def take_forgotten_error(error_holders: Iterable[dict[AnyFuture, None]]) -> BaseException | None:
    """The first error that nobody has looked at, unless its step was given up.

    Each scope keeps its failed steps' futures, and the gathers and shields to which those have passed the error.
    Afterwards all their errors count as seen, so asyncio does not report them as never retrieved.
    """
    forgotten = []
    for holders in error_holders:
        for future in [future for future in holders if future.done()]:
            del holders[future]
            if has_unseen_error(future):
                error = future.exception()
                if not (isinstance(future, StepFuture) and future.was_given_up):
                    forgotten.append(error)
    return next(iter(forgotten), None)
