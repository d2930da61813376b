"""One go at a step's handler, with retries of its own."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from nbsaga._engine.call import Call
from nbsaga._engine.context import RollbackContext
from nbsaga._engine.errors import replace_note
from nbsaga._engine.outputs import copy_plain, work_not_done
from nbsaga._engine.text import NO_OUTPUT_NOTE

if TYPE_CHECKING:
    from nbsaga._engine.action import Action


class Undo(Call):
    phase = "undo"

    def __init__(self, step: Action) -> None:
        assert step.handler is not None
        self.step = step
        self.execution = step.execution
        self.walk = step.execution.walks
        self.order = step.order
        self.name = step.name
        self.occurrence = step.occurrence
        self.function = step.handler
        self.passing = step.handler_passing
        self.policy = step.handler_policy
        self.context = step.context
        self.thread = step.thread
        self.sensitive = step.sensitive
        if step.undo is not None:
            self.attempts = self.earlier_attempts = step.undo.attempts
        step.undo = self

    @property
    def title(self) -> str:
        return f"the rollback of step {self.name!r}"

    def make_ctx(self, attempt: int, error: BaseException | None = None) -> RollbackContext[Any]:
        step = self.step
        error = self.execution.error if error is None else error
        ctx: RollbackContext[Any] = RollbackContext(step.identity, step.attempts, error)
        ctx.output = copy_plain(step.output)
        ctx.completed = step.returned
        ctx.step_error = step.error
        ctx.rollback_attempt = attempt
        return ctx

    def accept(self, result: Any) -> BaseException | None:
        if result is not None and (problem := work_not_done(result)):
            self.stopped = True
            return TypeError(f"{self.title} returned {problem}.")
        return None

    def interrupted_by(self, error: BaseException) -> None:
        self.execution.interrupt(error)
        self.execution.abandon()

    def attempt_ended(self, error: BaseException | None, now: int) -> None:
        if isinstance(error, Exception) and not self.step.returned and not getattr(error, "injected", False):
            replace_note(error, NO_OUTPUT_NOTE, NO_OUTPUT_NOTE)
        Call.attempt_ended(self, error, now)

    def give_up(self) -> None:
        # The next undo must not overlap a handler that timed out and still runs.
        self.when_stray_settles(super().give_up)

    def finish(self, now: int) -> None:
        execution = self.execution
        self.done = True
        del execution.live[self]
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
