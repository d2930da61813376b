"""The seam for faults: an attempt that one strikes."""

from collections.abc import Callable
from functools import partial

from nbsaga._engine.attempt import Attempt
from nbsaga._engine.durations import SECOND, nanoseconds
from nbsaga._engine.errors import EXITS, InjectedError, TerminatedError, is_injected
from nbsaga._engine.execution import Execution
from nbsaga._engine.faults import Fault, FaultPlan, make_error
from nbsaga._engine.leftovers import CLEANUP_TIME
from nbsaga._engine.state import Call


async def strike(attempt: Attempt, began: int, fault: Fault, plan: FaultPlan) -> BaseException | None:
    """In place of `attempt.make`."""
    run, step, call, kind = attempt.run, attempt.step, attempt.call, fault.kind
    struck: list[Exception] = []

    def note() -> None:
        plan.fire(fault)
        text = ("undo:" if call.phase == "undo" else "") + step.name + ("" if kind == "error" else f":{kind}")
        run.note("fault_injected", step.order, call.phase, attempt.number, (text, kind))

    def injected(what_happened: str) -> Exception:
        message = f"{step.title(call.phase)} {what_happened}"
        error = make_error(
            InjectedError if fault.error is None else fault.error, "the fault's error", message
        )
        vars(error)["injected"] = True  # which suits a frozen class too
        struck.append(error)
        return error

    def on_fault_point(label: str) -> None:
        if fault.point in (None, label) and not struck:
            raise injected(f"failed at the fault point {label!r}")

    if kind == "interrupt":
        error = await attempt.make(began)
        if error is None:
            note()
            stop = TerminatedError(f"the run was terminated just after {step.title()} had returned")
            vars(stop)["injected"] = True
            run.interrupt(stop)
        return error

    if kind in ("lost-reply", "partial"):
        if kind == "partial":
            attempt.on_fault_point = on_fault_point
        else:
            attempt.in_place_of_reply = partial(injected, "took effect, but its reply was lost")
        error = await attempt.make(began)
        if struck:  # these strike only if the callable gets far enough
            note()
        return error

    note()
    if kind == "error":
        return injected("failed before it was called")
    if kind == "late":
        run.late_calls.append(partial(_call_late, attempt, call.function))
    if kind == "slow":
        delay = SECOND if fault.delay is None else nanoseconds(fault.delay, "the fault's delay")
        error = await _hold_back(attempt, delay) or await attempt.make(began)
    else:
        error = attempt.time_out() if call.policy.timeout is None else await _hold_back(attempt, None)
    if attempt.timed_out is not None:
        attempt.timed_out.injected = True
    return error


async def _hold_back(attempt: Attempt, delay: int | None) -> BaseException | None:
    """Wait out the delay. Gives the error if the attempt times out or is cancelled first."""
    call, left = attempt.call, attempt.time_left()
    times_out = left is not None and (delay is None or left <= delay)
    for_event = times_out and not attempt.step.does_real_work(call)
    attempt.has_waited = True
    await attempt.run.until(lambda: call.cancelled, left if times_out else delay, call, for_event)
    return attempt.why_it_was_stopped() if times_out or call.cancelled else None


async def _call_late(struck: Attempt, function: Callable[..., object]) -> None:
    """Make the call that a `late` fault held back. Nobody takes its result."""
    run, step, call = struck.run, struck.step, struck.call
    limit = max(run.definition.grace, call.policy.timeout or 0, CLEANUP_TIME)
    attempt = Attempt(run, step, Call(call.phase, function, call.passing, call.policy), struck.number, limit)
    witness = run.faults and run.faults.witness
    if witness:
        await witness.before(step, call.phase, "late")
    _, error = await attempt.make_aside()
    text = None if error is None else run.describer.error(error, step.sensitive)
    run.note("late_call", step.order, call.phase, struck.number, text)
    if isinstance(error, EXITS):
        run.interrupt(error)
    if witness:
        await witness.after(step, call.phase, "late")


async def make_late_calls(run: Execution) -> None:
    while run.late_calls and not run.abandoned:
        await run.late_calls.pop(0)()


async def is_resumed(run: Execution, undo: Call) -> bool:
    """Whether a failed undo is to be tried again at once. Late calls are made first, as when a run ends stuck."""
    if (
        run.faults is None
        or not run.faults.resumes_undos
        or undo.error is None
        or not is_injected(undo.error)
    ):
        return False
    await make_late_calls(run)
    return not run.abandoned
