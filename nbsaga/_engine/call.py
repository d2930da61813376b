"""The attempts of one callable until it succeeds or gives up: the retries that actions and handlers share."""

from __future__ import annotations

from asyncio import CancelledError
from collections.abc import Callable
from contextvars import Context
from typing import TYPE_CHECKING, Any

from nbsaga._engine.attempt import Attempt
from nbsaga._engine.errors import EXITS, NonRetryableError, StepTimeoutError
from nbsaga._engine.injection import FaultyAttempt

if TYPE_CHECKING:
    from nbsaga._engine.callables import Passing
    from nbsaga._engine.clock import Timer
    from nbsaga._engine.config import Policy
    from nbsaga._engine.execution import Execution
    from nbsaga._engine.journal import Phase

INTERRUPTIONS = (CancelledError, *EXITS)


class Call:
    """Driven by callbacks, not by a coroutine, so that only users' code ever runs in an attempt's task."""

    __slots__ = (
        "_after_stray",
        "_retry_timer",
        "attempt",
        "attempts",
        "cancelled",
        "context",
        "does_real_work",
        "done",
        "error",
        "execution",
        "function",
        "name",
        "occurrence",
        "order",
        "passing",
        "phase",
        "policy",
        "sensitive",
        "stopped",
        "stray",
        "thread",
    )
    order: int
    occurrence: int
    context: Context
    # Attempts from before this call, which do not use up its retries.
    earlier_attempts = 0

    def __init__(
        self,
        execution: Execution,
        phase: Phase,
        name: str,
        function: Callable[..., Any],
        passing: Passing,
        policy: Policy,
        thread: bool,
        sensitive: bool,
    ) -> None:
        self.execution = execution
        self.phase = phase
        self.name = name
        self.function = function
        self.passing = passing
        self.policy = policy
        self.thread = thread
        self.sensitive = sensitive
        # False for a sleep or an event wait, which the gate does not hold and a failure ends at once.
        self.does_real_work = True
        self.attempts = 0
        self.attempt: Attempt | None = None
        self.stray: Attempt | None = None
        self.error: BaseException | None = None
        self.done = self.stopped = self.cancelled = False
        self._retry_timer: Timer | None = None
        self._after_stray: Callable[[], None] | None = None

    @property
    def title(self) -> str:
        raise NotImplementedError

    def ctx_for(self, attempt: int, error: BaseException | None) -> object:
        raise NotImplementedError

    def make_ctx(self) -> object:
        """The `ctx` of a delay function."""
        return self.ctx_for(self.attempts, self.error)

    def accept(self, result: Any) -> BaseException | None:
        """Take what the callable returned, in time or not. Give an error if that fails the attempt."""
        raise NotImplementedError

    def finish(self, now: int) -> None:
        raise NotImplementedError

    def interrupted_by(self, error: BaseException) -> None:
        self.execution.interrupt(error)

    def returned_late(self, attempt: int) -> None:
        self.note("late_result", attempt)

    def describe(self, error: BaseException) -> str:
        return self.execution.describer.error(error, self.sensitive)

    def note(self, event: str, attempt: int = 0, detail: object = None) -> None:
        execution = self.execution
        if not execution.ended:
            execution.record((execution.clock.now(), event, self.order, self.phase, attempt, detail))

    def begin(self, admitted: bool = False) -> None:
        """Start the next attempt, once the gate admits it."""
        execution = self.execution
        if (self.thread or not execution.ungated) and self.does_real_work and not admitted:
            execution.gate.admit(self)
            return
        self.attempts = number = self.attempts + 1
        began = execution.clock.now()
        plan = execution.faults
        if plan is None or not (
            fault := plan.choose(self.name, self.occurrence, self.phase, number, not self.does_real_work)
        ):
            attempt = self.attempt = Attempt(self, number, began, admitted)
        else:
            attempt = self.attempt = FaultyAttempt(self, number, began, admitted, fault, plan)
        execution.record((began, "attempt_started", self.order, self.phase, number, None))
        if not attempt.ended:  # a journal that cannot be stored stops the run
            attempt.begin()

    def attempt_ended(self, error: BaseException | None, now: int) -> None:
        self.attempt = None
        self.error = error
        record = self.execution.record
        if error is None:
            record((now, "attempt_ok", self.order, self.phase, self.attempts, None))
            self.finish(now)
        elif isinstance(error, INTERRUPTIONS):
            record((now, "attempt_cancelled", self.order, self.phase, self.attempts, None))
            self.cancelled = True
            self.finish(now)
        else:
            self.attempt_failed(error, now)

    def attempt_failed(self, error: BaseException, now: int) -> None:
        event = "attempt_timeout" if isinstance(error, StepTimeoutError) else "attempt_error"
        self.execution.record((now, event, self.order, self.phase, self.attempts, self.describe(error)))
        self.retry_or_give_up(error)

    def retry_or_give_up(self, error: BaseException) -> None:
        failures = self.attempts - self.earlier_attempts
        retries = self.policy.retries
        if failures > retries.limit or self.stopped or not _is_retryable(error):
            self.give_up()
            return
        try:
            wait = retries.wait_after(failures, self)
        except EXITS as interrupt:
            self.interrupted_by(interrupt)
            self.stop(cancel=True)
        except BaseException as broken_delay:
            broken_delay.__context__, broken_delay.__suppress_context__ = error, False
            self.error = broken_delay
            self.give_up()
        else:
            self.retry_after(wait)
            self.note("retry_scheduled", self.attempts, wait)

    def retry_after(self, wait: int) -> None:
        self._retry_timer = self.execution.clock.call_later(wait, self._retry_when_landed)

    def give_up(self) -> None:
        self.finish(self.execution.clock.now())

    def stop(self, *, cancel: bool, patience: int | None = None) -> None:
        """Start no further attempt, and with `cancel` stop the one that runs."""
        if self.done:
            return
        self.stopped = True
        if self.attempt is not None:
            if cancel:
                self.attempt.cancel(patience)
            return
        if self._retry_timer is not None:
            self._retry_timer.cancel()
        self._after_stray = None
        self.cancelled = cancel or self.error is None
        self.finish(self.execution.clock.now())

    def when_stray_settles(self, then: Callable[[], None]) -> None:
        if self.stray in self.execution.strays:
            self._after_stray = then
        else:
            then()

    def stray_settled(self) -> None:
        then, self._after_stray = self._after_stray, None
        if then is not None:
            then()

    def _retry_when_landed(self) -> None:
        self._retry_timer = None
        self.when_stray_settles(self._retry)

    def _retry(self) -> None:
        if self.stray is not None and self.stray.in_flight:
            self.give_up()
        else:
            self.begin()


def _is_retryable(error: BaseException) -> bool:
    return isinstance(error, Exception) and not isinstance(error, NonRetryableError)
