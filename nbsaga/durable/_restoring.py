"""Bringing a step to the state that its record shows, and going on from there."""

from asyncio import CancelledError
from functools import partial
from typing import Any

from nbsaga._engine import (
    Attempt,
    Call,
    Event,
    Execution,
    StepState,
    UnknownOutcomeError,
    end_attempt,
    end_undo,
    end_with_its_awaiter,
    keep_result,
    open_undo,
    run_step,
    run_undo,
)

_UNDO_ENDS = {"undo_done": "complete", "undo_failed": "failed", "undo_cancelled": "cancelled"}


def restore(run: Execution, step: StepState, event: Event, payload: Any) -> Call:
    """Apply one recorded event of a step, without calling anything. Give the action or undo that it is about."""
    name = event.name
    call = step.call(event.phase or "do")
    if call is step.undo and name == "attempt_started" and step.walk < run.walk.number:
        open_undo(run, step, call)

    if name == "attempt_started":
        call.attempts, call.error, call.stopped, call.cancelled = event.attempt, None, False, False
        if step.looks is not None and call is step.action:
            step.looks.after = ()
    elif name == "fault_injected" and run.faults is not None:
        if fault := run.faults.choose(step, call.phase, event.attempt):
            run.faults.fire(fault)
    elif name in ("attempt_ok", "late_result"):
        call.error = None if name == "attempt_ok" else call.error
        call.stopped |= name == "attempt_ok" or call is step.undo
        keep_result(run, step, call, None if payload is None else payload[0])
    elif name == "looked" and step.looks is not None:
        step.looks.before, step.looks.first.returned = payload[0], True
        run.describer.output(payload[0], step.sensitive)
    elif name == "looked_again" and step.looks is not None:
        step.looks.after, step.looks.again_after_attempt = payload, step.action.attempts
    elif name == "already_exists":
        step.found_it_there = True
    elif name in ("attempt_error", "attempt_timeout", "look_failed"):
        call.error, run.has_had_errors, step.scope.may_have_work_left = payload, True, True
        call.stopped |= name == "look_failed"
        run.describer.error(payload, step.sensitive)  # so that a sensitive step's error is known as one
    elif name == "attempt_cancelled":
        call.error, call.stopped, call.cancelled = CancelledError(), True, True
    elif name in _UNDO_ENDS and call is step.undo and call in run.live:
        call.error = payload if name == "undo_failed" else call.error
        call.cancelled = name == "undo_cancelled"
        end_undo(run, step, call, _UNDO_ENDS[name])
    elif name in ("undo_done", "undo_skipped"):
        step.settled, step.skipped = True, name == "undo_skipped"
    return call


async def resume(run: Execution, step: StepState, call: Call, last: Event | None, now: int) -> None:
    """Go on with an action or an undo whose last recorded event is `last`. `now` is in UTC, as its time is."""
    wait = None
    if last is not None and last.name == "retry_scheduled":
        wait = max(last.time + last.detail - now, 0)
    elif last is not None and last.name == "attempt_started" and step.does_real_work(call):
        lost = f"the process died during {step.title(call.phase)}, which may or may not have taken effect"
        end_attempt(run, step, call, UnknownOutcomeError(lost))
    elif last is not None and last.name == "attempt_started":
        end_attempt(run, step, call, await _wait_out(run, step, now - last.time))
    await (run_undo(run, step, call, wait) if call is step.undo else run_step(run, step, wait))


async def _wait_out(run: Execution, step: StepState, waited: int) -> BaseException | None:
    """A sleep or an event wait keeps its attempt and its deadline."""
    call, timeout = step.action, step.action.policy.timeout
    end_with_its_awaiter(run, step)
    if call.stopped:
        call.cancelled = True
        return CancelledError()
    if isinstance(step.about, int):
        call.function = partial(run.clock.sleep, max(step.about - waited, 0))
    attempt = Attempt(run, step, call, call.attempts, None if timeout is None else max(timeout - waited, 0))
    call.is_running = True
    error = await attempt.make(run.clock.now())
    attempt.end()
    return error
