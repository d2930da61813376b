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
    __slots__ = ("earlier_attempts", "has_returned_late", "step", "walk")

    def __init__(self, step: Action) -> None:
        execution, handler = step.execution, step.handler
        assert handler is not None
        passing, policy = step.handler_passing, step.handler_policy
        Call.__init__(
            self, execution, "undo", step.name, handler, passing, policy, step.thread, step.sensitive
        )
        self.step = step
        self.has_returned_late = False
        self.walk = execution.walks
        self.order = step.order
        self.occurrence = step.occurrence
        self.context = step.context
        self.attempts = self.earlier_attempts = 0 if step.undo is None else step.undo.attempts
        step.undo = self

    @property
    def title(self) -> str:
        return f"the rollback of step {self.name!r}"

    def ctx_for(self, attempt: int, error: BaseException | None) -> RollbackContext[Any]:
        step = self.step
        error = self.execution.error if error is None else error
        ctx: RollbackContext[Any] = RollbackContext(step.identity, step.attempts, error)
        ctx.output = copy_plain(step.output)
        ctx.completed = step.returned
        ctx.step_error = step.error
        ctx.rollback_attempt = attempt
        return ctx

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
