"""Bringing a step to the state that its record shows, and going on from there."""

from __future__ import annotations

from asyncio import CancelledError
from functools import partial
from typing import TYPE_CHECKING, Any

from nbsaga._engine.config import Policy
from nbsaga._engine.errors import UnknownOutcomeError
from nbsaga._engine.undo import Undo

if TYPE_CHECKING:
    from nbsaga._engine.action import Action
    from nbsaga._engine.call import Call
    from nbsaga._engine.journal import Event


def restore(step: Action, event: Event, payload: Any) -> Call:
    """Apply one recorded event of a step, without calling anything. Give the action or undo that it is about."""
    _, name, _, phase, attempt, _ = event
    execution = step.execution
    call: Call = step
    if name == "undo_skipped":
        step.settled = step.skipped = True
    elif (
        phase == "undo"
        and name == "attempt_started"
        and (step.undo is None or step.undo.walk < execution.walks)
    ):
        call = Undo(step)
    elif phase == "undo" and step.undo is not None:
        call = step.undo

    if name == "attempt_started":
        call.attempts, call.error = attempt, None
    elif name == "fault_injected" and (plan := execution.faults) is not None:
        if fault := plan.choose(call, attempt):
            plan.fire(fault)
    elif name == "late_result" and isinstance(call, Undo):
        call.has_returned_late = call.stopped = True
    elif name in ("attempt_ok", "late_result"):
        call.error = None if name == "attempt_ok" else call.error
        if payload is not None:
            step.accept(payload[0])
    elif name in ("attempt_error", "attempt_timeout"):
        call.error = payload
        call.describe(payload)  # so that a sensitive step's error is known as one
    elif name == "attempt_cancelled":
        call.error, call.cancelled = CancelledError(), True
    elif (
        name in ("undo_done", "undo_failed", "undo_cancelled") and call in execution.live and call is not step
    ):
        call.error = payload if name == "undo_failed" else call.error
        call.cancelled = name == "undo_cancelled"
        call.finish(0)
    elif name == "undo_done":
        step.settled = True
    return call


def resume(call: Call, last: Event | None, now: int) -> None:
    """Go on with an action or an undo whose last recorded event is `last`. `now` is in UTC, as its time is."""
    if last is None:
        if call.stopped:
            call.stop(cancel=False)
        else:
            call.begin()
    elif last[1] == "attempt_started" and call.does_real_work:
        lost = UnknownOutcomeError(
            f"the process died during {call.title}, which may or may not have taken effect"
        )
        call.attempt_ended(lost, call.execution.clock.now())
    elif last[1] == "attempt_started":
        _wait_out(call.execution.steps[call.order - 1], now - last[0])
    elif call.error is None or call.cancelled:
        call.finish(call.execution.clock.now())
    elif last[1] == "retry_scheduled" and not call.stopped:
        call.retry_after(max(last[0] + last[5] - now, 0))
    else:
        call.retry_or_give_up(call.error)


def _wait_out(step: Action, waited: int) -> None:
    """A sleep or an event wait keeps its attempt and its deadline."""
    clock, policy = step.execution.clock, step.policy
    if step.stopped or step.future.cancelled():
        step.attempt_ended(CancelledError(), clock.now())
        return
    if isinstance(step.about, int):
        step.function = partial(clock.sleep, max(step.about - waited, 0))
    elif policy.timeout is not None:
        step.policy = Policy(policy.retries, max(policy.timeout - waited, 0), policy.written_timeout)
    step.began, step.attempt_context, step.attempt = clock.now(), step.context.copy(), None
    step.invoke()
