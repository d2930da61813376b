"""One go at a step's handler, with retries of its own."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from nbsaga._engine.call import Call
from nbsaga._engine.context import RollbackContext
from nbsaga._engine.errors import replace_note
from nbsaga._engine.outputs import copy_plain, error_among, work_not_done
from nbsaga._engine.text import NO_OUTPUT_NOTE

if TYPE_CHECKING:
    from nbsaga._engine.action import Action


class Undo(Call):
    __slots__ = ("earlier_attempts", "step", "walk")
    has_returned_late = False

    def __init__(self, step: Action) -> None:
        self.step = step
        self.execution = execution = step.execution
        self.walk = execution.walks
        self.phase = "undo"
        self.name = step.name
        self.order = step.order
        self.function = step.handler  # type: ignore[assignment]
        self.passing = step.handler_passing
        self.policy = step.handler_policy
        self.thread = step.thread
        self.context = step.context
        self.attempts = self.earlier_attempts = 0 if step.undo is None else step.undo.attempts
        self.attempt_context = self.stray = self.error = None
        self.done = self.cancelled = False
        step.undo = self
        execution.live[self] = None

    @property
    def occurrence(self) -> int:  # type: ignore[override]
        return self.step.occurrence

    @property
    def title(self) -> str:
        return f"the rollback of step {self.name!r}"

    def make_ctx(self) -> RollbackContext[Any]:
        step = self.step
        ctx: RollbackContext[Any] = step.make_ctx(RollbackContext)
        ctx.error = self.execution.error if self.error is None else self.error
        ctx.output = None if step.output is None else copy_plain(step.output)
        ctx.completed = step.returned
        ctx.step_error = step.error
        ctx.rollback_attempt = self.attempts
        return ctx

    def describe(self, error: BaseException) -> str:
        return self.step.describe(error)

    def accept(self, result: Any) -> BaseException | None:
        if result is None:
            return None
        if problem := work_not_done(self.function, result):
            self.stopped = True
            return TypeError(f"{self.title} returned {problem}.")
        return error_among(result)

    def returned_late(self, attempt: int) -> None:
        """It has done its work after all, and must not be retried."""
        super().returned_late(attempt)
        self.has_returned_late = True
        self.stop(cancel=False)

    def interrupted_by(self, error: BaseException) -> None:
        self.execution.interrupt(error)
        self.execution.abandon()

    def attempt_failed(self, error: BaseException, now: int) -> None:
        if not self.step.returned and not getattr(error, "injected", False):
            replace_note(error, NO_OUTPUT_NOTE, NO_OUTPUT_NOTE)
        super().attempt_failed(error, now)

    def give_up(self) -> None:
        # The next undo must not overlap a handler that timed out and still runs.
        self.when_stray_settles(super().give_up)

    def finish(self, now: int) -> None:
        execution = self.execution
        self.done = True
        del execution.live[self]
        if self.has_returned_late:
            self.error, self.cancelled = None, False
        if self.cancelled:
            execution.record((now, "undo_cancelled", self.order, "undo", 0, None))
        elif self.error is None:
            self.step.settled = True
            execution.record((now, "undo_done", self.order, "undo", 0, None))
        else:
            execution.record((now, "undo_failed", self.order, "undo", 0, self.describe(self.error)))
            execution.undo_has_failed = True
        if execution.waiting is not None:
            execution.wake()
