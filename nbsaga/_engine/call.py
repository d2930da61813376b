"""The attempts of one callable until it succeeds or gives up: the retries that actions and handlers share."""

from __future__ import annotations

from asyncio import CancelledError
from collections.abc import Callable
from contextvars import Context
from types import CoroutineType, FunctionType
from typing import TYPE_CHECKING, Any

from nbsaga._engine.attempt import PLAIN_VALUES, Attempt
from nbsaga._engine.eager import start_eagerly
from nbsaga._engine.errors import EXITS, NonRetryableError, StepTimeoutError, without_catcher
from nbsaga._engine.injection import FaultyAttempt

if TYPE_CHECKING:
    from nbsaga._engine.callables import Passing
    from nbsaga._engine.clock import Timer
    from nbsaga._engine.config import Policy
    from nbsaga._engine.execution import Execution
    from nbsaga._engine.journal import Phase

INTERRUPTIONS = (CancelledError, *EXITS)


class Call:
    """Driven by callbacks, not by a coroutine, so that only users' code ever runs in an attempt's task.

    Most attempts return at once. Only one that does not, or that something befalls, gets an `Attempt`.
    """

    # What few calls change is a default of the class, and costs the others nothing.
    __slots__ = (
        "__dict__", "attempt", "attempt_context", "attempts", "began", "cancelled", "context", "done", "error",
        "execution", "function", "name", "order", "passing", "phase", "policy", "stray", "thread",
    )  # fmt: skip
    execution: Execution
    phase: Phase
    name: str
    order: int
    occurrence: int
    function: Callable[..., Any]
    passing: Passing
    policy: Policy
    thread: bool
    context: Context
    attempts: int
    done: bool
    cancelled: bool
    error: BaseException | None
    # Of the latest attempt. It has a context for as long as it has not ended.
    began: int
    attempt_context: Context | None
    attempt: Attempt | None
    stray: Attempt | None
    stopped = False
    # False for a sleep or an event wait, which the gate does not hold and a failure ends at once.
    does_real_work = True
    # Attempts from before this call, which do not use up its retries.
    earlier_attempts = 0
    _retry_timer: Timer | None = None
    _after_stray: Callable[[], None] | None = None

    def __init_subclass__(cls) -> None:
        # CPython tunes each code object to one type of `self`, so actions and undos get a copy each.
        for name, method in vars(Call).items():
            if type(method) is FunctionType and getattr(cls, name) is method:
                copy = FunctionType(method.__code__.replace(), globals(), name, method.__defaults__)
                copy.__kwdefaults__ = method.__kwdefaults__
                setattr(cls, name, copy)

    @property
    def title(self) -> str:
        raise NotImplementedError

    @property
    def is_running(self) -> bool:
        """Whether an attempt has begun, and not ended."""
        return self.attempt_context is not None

    def make_ctx(self) -> object:
        raise NotImplementedError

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
        raise NotImplementedError

    def note(self, event: str, attempt: int = 0, detail: object = None) -> None:
        execution = self.execution
        if not execution.ended:
            execution.record((execution.clock.now(), event, self.order, self.phase, attempt, detail))

    def begin(self, admitted: bool = False, now: int = 0) -> None:
        """Start the next attempt, once the gate admits it."""
        execution = self.execution
        if (self.thread or not execution.ungated) and self.does_real_work and not admitted:
            execution.gate.admit(self)
            return
        self.attempts = number = self.attempts + 1
        self.began = now = now or execution.clock.now()
        self.attempt_context = self.context.copy()
        self.error = None
        plan = execution.faults
        attempt: Attempt | None
        if plan is not None and self.name in plan.aimed and (fault := plan.choose(self, number)):
            attempt = self.attempt = FaultyAttempt(self, admitted, fault, plan)
        elif admitted or execution.store is not None:
            attempt = self.attempt = Attempt(self, admitted)
        else:
            attempt = self.attempt = None
        execution.record((now, "attempt_started", self.order, self.phase, number, None))
        if attempt is None:
            self.invoke()
        elif not attempt.ended:  # a journal that cannot be stored stops the run
            attempt.begin()

    def invoke(self) -> None:
        """Call the callable on the loop's thread, up to its first wait."""
        context: Context = self.attempt_context  # type: ignore[assignment]
        try:
            result = context.run(self.passing, self.function, self)
        except BaseException as error:
            self._landed(None, without_catcher(without_catcher(error)), False)
        else:
            if type(result) is not CoroutineType or self.attempt is not None:
                self._landed(result, None, False)
            elif task := start_eagerly(self.execution.loop, result, context, self._landed):
                self.latest_attempt().waits_in(task)

    def _landed(self, result: Any, error: BaseException | None, was_awaited: bool = True) -> None:
        if error is None and self.attempt is None and (result is None or type(result) in PLAIN_VALUES):
            now = self.execution.clock.now()
            if now - self.began <= self.policy.longest_block:
                self.attempt_ended(self.accept(result), now)
                return
        attempt = self.latest_attempt()
        attempt.was_awaited |= was_awaited
        attempt.land(result, error)

    def latest_attempt(self) -> Attempt:
        """The one that runs. If it has no `Attempt` yet, its callable is on the stack."""
        if self.attempt is None:
            self.attempt = Attempt(self)
            self.attempt.is_calling = True
        return self.attempt

    def attempt_ended(self, error: BaseException | None, now: int) -> None:
        self.attempt_context = None
        record = self.execution.record
        if error is None:
            record((now, "attempt_ok", self.order, self.phase, self.attempts, None))
            self.finish(now)
        elif isinstance(error, INTERRUPTIONS):
            self.error, self.cancelled = error, True
            record((now, "attempt_cancelled", self.order, self.phase, self.attempts, None))
            self.finish(now)
        else:
            self.error = error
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
        if self.is_running:
            if cancel:
                self.latest_attempt().cancel(patience)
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
