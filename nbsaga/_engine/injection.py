"""An attempt that a fault strikes."""

from __future__ import annotations

import asyncio
from typing import TYPE_CHECKING, Any

from nbsaga._engine.attempt import Attempt
from nbsaga._engine.durations import SECOND, nanoseconds
from nbsaga._engine.eager import start_eagerly
from nbsaga._engine.errors import EXITS, InjectedError, StepTimeoutError
from nbsaga._engine.flight import CLEANUP_TIME
from nbsaga._engine.user_code import await_user

if TYPE_CHECKING:
    from nbsaga._engine.call import Call
    from nbsaga._engine.clock import Timer
    from nbsaga._engine.execution import Execution
    from nbsaga._engine.faults import Fault, FaultPlan


class FaultyAttempt(Attempt):
    # "lost-reply" and "partial" strike only if the callable gets far enough.
    _struck_inside = False
    _delay: Timer | None = None

    def __init__(self, call: Call, gated: bool, fault: Fault, plan: FaultPlan) -> None:
        Attempt.__init__(self, call, gated)
        self._fault = fault
        self._plan = plan

    def begin(self) -> None:
        fault = self._fault
        kind = fault.kind
        if kind in ("lost-reply", "partial"):
            Attempt.begin(self)
            return
        self._note_strike(self.began)
        if kind == "error":
            self._end(self._injected("failed before it was called"), self.began)
        elif kind == "slow":
            self._start_timeout()
            delay = SECOND if fault.delay is None else nanoseconds(fault.delay, "the fault's delay")
            self._delay = self.clock.call_later(delay, super().begin)
        else:
            if kind == "late":
                self._keep_ctx()
                self.call.execution.late_attempts.append(self)
            if self.call.policy.timeout is None:
                self._end(self._timeout_error(), self.began)
            else:
                self._start_timeout()

    def reach(self, label: str) -> None:
        if self._fault.kind == "partial" and self._fault.point in (None, label) and not self._struck_inside:
            self._struck_inside = True
            raise self._injected(f"failed at the fault point {label!r}")

    async def call_late(self) -> None:
        """The delayed call of a "late" fault."""
        call = self.call
        if call.thread:
            result = await asyncio.wrap_future(self._submit(call.context.copy()))
        else:
            result = call.passing(call.function, self)
        if (work := self._work_promised_by(result)) is not None:
            await await_user(work)

    def _accept(self, result: Any) -> BaseException | None:
        if self._fault.kind != "lost-reply":
            return super()._accept(result)
        self._struck_inside = True
        return self._injected("took effect, but its reply was lost")

    def _end(self, error: BaseException | None, now: int) -> None:
        if self._delay is not None:
            self._delay.cancel()
        if self._struck_inside:
            self._note_strike(now)
        Attempt._end(self, error, now)

    def _timeout_error(self, advice: str = "") -> StepTimeoutError:
        error = super()._timeout_error(advice)
        error.injected = self._fault.kind in ("timeout", "late", "slow")
        return error

    def _note_strike(self, now: int) -> None:
        self._plan.fire(self._fault)
        call, kind = self.call, self._fault.kind
        text = ("undo:" if call.phase == "undo" else "") + call.name + ("" if kind == "error" else f":{kind}")
        call.execution.record((now, "fault_injected", call.order, call.phase, self.number, (text, kind)))

    def _injected(self, what_happened: str) -> InjectedError:
        return InjectedError(f"{self.call.title} {what_happened}")


async def land_late_calls(execution: Execution) -> None:
    """Make the calls that "late" faults held back, now that all else in the run is over."""
    while execution.late_attempts and not execution.abandoned:
        await _land_late_call(execution, execution.late_attempts.pop(0))


async def _land_late_call(execution: Execution, attempt: FaultyAttempt) -> None:
    errors: list[BaseException | None] = []

    def landed(_: None, error: BaseException | None) -> None:
        errors.append(error)
        attempt.call.note(
            "late_call", attempt.number, None if error is None else attempt.call.describe(error)
        )
        if isinstance(error, EXITS):
            execution.interrupt(error)
        execution.wake()

    task = start_eagerly(execution.loop, attempt.call_late(), attempt.call.context.copy(), landed)
    if task is not None:
        execution.clock.watch(task, True)
        limit = max(execution.definition.grace, attempt.call.policy.timeout or 0, CLEANUP_TIME)
        await execution.until(lambda: bool(errors) or execution.abandoned, limit)
        task.cancel()
        await execution.until(lambda: bool(errors), SECOND)
