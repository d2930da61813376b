"""The attempts of one callable until it succeeds or gives up, for actions and handlers alike."""

from asyncio import CancelledError

from nbsaga._engine.already_exists import says_already_exists
from nbsaga._engine.assigned import attempt_begins, attempt_has_ended
from nbsaga._engine.attempt import Attempt
from nbsaga._engine.durations import SECOND
from nbsaga._engine.errors import EXITS, INTERRUPTIONS, NonRetryableError, StepTimeoutError, replace_note
from nbsaga._engine.execution import Execution
from nbsaga._engine.injection import strike
from nbsaga._engine.leftovers import wait_for_leftovers
from nbsaga._engine.looks import look_after, look_before
from nbsaga._engine.queueing import enter_gates, leave_gates
from nbsaga._engine.reporting import global_was_rebound, inner_run_is_stuck, undo_is_in_doubt
from nbsaga._engine.state import Call, Looks, StepState
from nbsaga._engine.text import NO_OUTPUT_NOTE

# Steps that never wait would keep the event loop from all other work.
_STEPS_PER_TURN = 64
_LONG_BLOCK = SECOND // 50


async def with_retries(run: Execution, step: StepState, call: Call, wait: int | None = None) -> None:
    """Leaves the outcome in `call`. A recovered call may have failed before, and have `wait` left to its retry."""
    for _ in range(call.policy.retries.limit + 1 - (call.attempts - call.earlier_attempts)):
        if call.error is not None and not await wait_to_retry(run, step, call, wait):
            return
        is_free = run.gate.is_wide_open and not (step.thread or step.scope.gates)
        gates = () if is_free else await enter_gates(run, step, call)
        has_held_the_loop = await make_attempt(run, step, call)
        if gates:
            run.drive(leave_gates(run, step, call, gates))
        if has_held_the_loop:
            await run.next_turn()
        if call.error is None:
            return
        wait = None


async def make_attempt(run: Execution, step: StepState, call: Call) -> bool:
    """One attempt, between its looks, unless the call has been stopped. True if other tasks are due a turn."""
    looks, plan = step.looks if call is step.action else None, run.faults
    if looks is not None and not (looks.first.returned or call.stopped):
        await _look_first(run, step, looks)
    if plan is not None and plan.witness is not None and not call.stopped:
        await plan.witness.before(step, call.phase, "attempt")
    if call.stopped:
        return False

    began = run.note("attempt_started", step.order, call.phase, call.attempts + 1)
    call.attempts += 1
    call.error, call.is_running = None, True
    if run.gate.held:  # a signal has come while the start was written
        await run.next_turn()
    attempt, error = Attempt(run, step, call, call.attempts, call.policy.timeout), None
    if step.watched:
        attempt_begins(step, call)
    try:
        if (error := _why_not_to_call(run, step, call)) is not None:
            call.stopped = True
        elif plan is not None and (fault := plan.choose(step, call.phase, call.attempts)) is not None:
            error = await strike(attempt, began, fault, plan)
        else:
            error = await attempt.make(began)
    except (RecursionError, MemoryError) as crash:
        error, call.stopped = crash, True
        await run.next_turn()  # which has a stack of its own
    finally:
        attempt.end()
        if step.watched:
            attempt_has_ended(step, call, has_failed=error is not None)
    has_blocked = end_attempt(run, step, call, error) - began > _LONG_BLOCK and not run.clock.virtual

    if plan is not None and plan.witness is not None:
        await plan.witness.after(step, call.phase, "attempt")
    if looks is not None:
        await look_after(run, step, looks)
    return not attempt.has_waited and (has_blocked or step.order % _STEPS_PER_TURN == 0)


def _why_not_to_call(run: Execution, step: StepState, call: Call) -> BaseException | None:
    """It has been cancelled while its start was written, or it is a handler that might undo the wrong thing."""
    if call.cancelled:
        return CancelledError()
    if call is step.undo and step.doubt:
        return undo_is_in_doubt(run, step)
    if call is step.undo and step.watched and (names := step.watched.rebound()):
        return global_was_rebound(run, step, names)
    return None


def end_attempt(run: Execution, step: StepState, call: Call, error: BaseException | None) -> int:
    """Write how the latest attempt has ended, and give the time."""
    call.is_running = False
    if run.inner_runs and (stuck := run.stuck_inside(step)):
        call.stopped, call.returned = True, call.returned and call.phase == "do"
        error = inner_run_is_stuck(step.title(call.phase), stuck[0]) if error is None else error
    if error is None:
        return run.note("attempt_ok", step.order, call.phase, call.attempts)

    error = _keep_error(run, step, call, error)
    if isinstance(error, INTERRUPTIONS):
        return run.note("attempt_cancelled", step.order, call.phase, call.attempts)
    may_lack_output = call.phase == "undo" and not step.action.returned and step.looks is None
    if may_lack_output and not getattr(error, "injected", False):
        replace_note(error, NO_OUTPUT_NOTE, NO_OUTPUT_NOTE)
    event = "attempt_timeout" if isinstance(error, StepTimeoutError) else "attempt_error"
    now = run.note(event, step.order, call.phase, call.attempts, run.describer.error(error, step.sensitive))
    if call is step.action and call.attempts == 1 and says_already_exists(error):
        step.found_it_there = True
        now = run.note("already_exists", step.order, "do", 1)
    return now


def _keep_error(run: Execution, step: StepState, call: Call, error: BaseException) -> BaseException:
    is_meant = call.cancelled or (isinstance(error, CancelledError) and run.loop_is_closing)
    if isinstance(error, CancelledError | StopIteration | GeneratorExit) and not is_meant:
        # As a step's error, each would end the task that awaits it in silence.
        error, cause = RuntimeError(f"{step.title(call.phase)} raised {type(error).__name__}"), error
        error.__cause__ = cause
    call.error, run.has_had_errors, step.scope.may_have_work_left = error, True, True
    if isinstance(error, EXITS):
        _interrupted(run, call, error)
    return error


async def _look_first(run: Execution, step: StepState, looks: Looks) -> None:
    if (error := await look_before(run, step, looks)) is not None:
        step.action.stopped = True
        if not isinstance(error := _keep_error(run, step, step.action, error), INTERRUPTIONS):
            run.note("look_failed", step.order, "do", 0, run.describer.error(error, step.sensitive))


async def wait_to_retry(run: Execution, step: StepState, call: Call, wait: int | None) -> bool:
    """False if there is to be no retry."""
    if call.stopped or not isinstance(call.error, Exception) or isinstance(call.error, NonRetryableError):
        return False
    if wait is None:
        failed = Attempt(run, step, call, call.attempts, None)
        failed.error = call.error
        try:
            if not call.policy.retries.are_for(call.error):
                return False
            wait = call.policy.retries.wait_after(call.attempts - call.earlier_attempts, failed)
        except EXITS as interrupt:
            _interrupted(run, call, interrupt)
            return False
        except Exception as broken_delay:
            broken_delay.__context__, broken_delay.__suppress_context__ = call.error, False
            call.error = broken_delay
            return False
        run.note("retry_scheduled", step.order, call.phase, call.attempts, wait)
    if not await run.until(lambda: call.stopped, wait, call):
        await wait_for_leftovers(run, [step], run.definition.grace, lambda: call.stopped, call)
    return not call.stopped and not step.still_running


def _interrupted(run: Execution, call: Call, interrupt: BaseException) -> None:
    """A handler that calls `sys.exit()` has failed, and the program exits after the walk."""
    run.interrupt(interrupt)
    run.stop(call, cancel=True)
    if call.phase == "undo" and not isinstance(interrupt, SystemExit):
        run.abandon()
