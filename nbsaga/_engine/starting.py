"""A step from its start to its end, and when it may not start."""

import asyncio
from asyncio import CancelledError, Task, current_task
from functools import partial
from typing import Any

from nbsaga._engine.assigned import Assigned, action_begins, action_has_ended
from nbsaga._engine.asyncio_internals import follow_error, has_unseen_cancel, running_loop
from nbsaga._engine.errors import TerminatedError
from nbsaga._engine.execution import ATTEMPT, RUN, Execution
from nbsaga._engine.limits import MAX_STEPS
from nbsaga._engine.looks import let_go, look_after
from nbsaga._engine.retries import with_retries
from nbsaga._engine.state import Scope, StepState

# A loop that ignores refusals would never let the walk run.
_MOST_REFUSALS = 10_000


def start_step(run: Execution, step: StepState) -> asyncio.Future[Any]:
    if not _admit(run, step):
        _count_refusal(run)
        run.loop.call_soon(step.future.cancel)
        return step.future
    step.scope.steps.append(step)
    if run.storage is None or not run.storage.replays(step):
        run.drive(run_step(run, step))
    return step.future


async def run_step(run: Execution, step: StepState, wait: int | None = None) -> None:
    """`wait` is what is left until the next retry of a step that was recovered."""
    action = step.action
    assigned = step.watched and step.assigned
    if assigned:
        action_begins(assigned)
    try:
        if not step.order:
            enrol(run, step)
        if step.kind != "do":
            end_with_its_awaiter(run, step)
        await with_retries(run, step, action, wait)
        if assigned:
            _note_what_it_left(step, assigned)
        if step.looks is not None:
            await look_after(run, step, step.looks)
        if action.cancelled:
            # The workflow has to wait here, or its own cancellation would strike its `finally` block.
            await run.next_turn()
        if run.storage is not None:
            await run.storage.wait_for_rest()
        end_step(run, step, action.outcome)
    finally:
        if run.live.pop(action, None) is not None:
            run.wake(step)
            if assigned:
                _note_what_it_left(step, assigned)


def _note_what_it_left(step: StepState, assigned: list[Assigned]) -> None:
    if running := step.still_running:
        running[0].add_done_callback(lambda _: _note_what_it_left(step, assigned))
    else:
        action_has_ended(assigned, step.action.returned)


def enrol(run: Execution, step: StepState) -> None:
    """Give the step its place in the order of start."""
    run.steps.append(step)
    step.order = len(run.steps)
    step.occurrence = run.occurrences[step.name] = run.occurrences.get(step.name, 0) + 1
    run.live[step.action] = step
    run.note("step_started", step.order, "do", 0, step.info)


def end_with_its_awaiter(run: Execution, step: StepState) -> None:
    step.future.on_cancel = partial(run.stop, step.action, cancel=True)
    if step.future.cancelled():
        step.future.on_cancel()


def end_step(run: Execution, step: StepState, outcome: str) -> None:
    """Write the step's end, and hand its outcome to the workflow."""
    future, error = step.future, step.action.error
    step.ended_after, future.on_cancel = len(run.steps), None
    if outcome == "failed" and error is not None:
        run.note("step_failed", step.order, "do", 0, run.describer.error(error, step.sensitive))
        run.failures.append(step)
        run.raised_by[id(error)] = step.order
    elif outcome == "complete":
        run.note("step_complete", step.order, "do", 0, step.result_text)
    else:
        run.note("step_cancelled", step.order, "do")
    del run.live[step.action]
    if not run.quiet:
        # These hold what they read, which may be large. Only the checker looks at them again.
        del step.action.function
        if step.looks is not None:
            del step.looks.first.function
    if not step.action.attempts:
        let_go(run, step)
    if outcome == "cancelled" or step.action.cancelled or future.done():
        future.cancel()
    elif error is None:
        future.set_result(step.result)
    else:
        step.scope.hand_over_error(future, error)
        if step.starter in run.branches:
            follow_error(step.starter, run.branches[step.starter].error_holders)
    run.wake(step)


def _admit(run: Execution, step: StepState) -> bool:
    """Raises if the call is a mistake. False if the run is failing, so that the caller is to be cancelled."""
    task, scope = current_task(run.loop), step.scope
    is_in_workflow = task is scope.task and run.stage == "workflow" and ATTEMPT.get() is None
    if not (is_in_workflow and running_loop() is run.loop) or scope.has_ended:
        check_in_workflow(run, scope, f"step {step.name!r} cannot start", during_grace=True)
    if len(run.steps) >= MAX_STEPS:
        too_many = f"the run has started {MAX_STEPS:,} steps, the limit. Do more in each, or split the run."
        run.interrupt(TerminatedError(too_many))
        return False
    # A task that has yet to see its cancellation is not unwinding: it would carry on with the work.
    is_cancelling = run.interruption is not None and task is not None and has_unseen_cancel(task)
    if is_cancelling or is_failing(run, scope):
        return False
    if task is not run.task:
        step.starter = task
        follow_branch(run, scope, task)
    return True


def is_failing(run: Execution, scope: Scope) -> bool:
    return scope.error is not None or run.stage == "grace" or run.abandoned or run.walk.has_halted_the_run


def follow_branch(run: Execution, scope: Scope, task: Task[Any] | None) -> None:
    """The scope has to wait for a task that works in it, and to cancel that task if it fails."""
    if task is not None and task is not run.task and task not in run.branches and RUN.get() is not None:
        run.branches[task], scope.branches[task], scope.may_have_work_left = scope, None, True
        task.add_done_callback(partial(_branch_ended, run))
        run.clock.watch(task, False)


def check_in_workflow(run: Execution, scope: Scope, what: str, *, during_grace: bool = False) -> None:
    if run.is_calling():
        raise RuntimeError(
            f"{what} inside an action or a handler, where it could not be retried or undone in order. "
            "Move it into the workflow."
        )
    if scope.has_ended and (run.cells is not None or not run.ended):
        _count_refusal(run)
        raise RuntimeError(f"{what}: {scope.title} has ended. Await it inside the scope's block.")
    if run.stage in ("walk", "closing", "ended") or (run.stage == "grace" and not during_grace):
        _count_refusal(run)
        why = "has begun its rollback" if run.status in ("rolling_back", "paused") else "has ended"
        raise RuntimeError(f"{what}: run {run.journal.run_id!r} {why}. Await it in the workflow.")
    if running_loop() is not run.loop:
        raise RuntimeError(f"{what} on another thread than its run's. Use step.do(..., thread=True).")


def _count_refusal(run: Execution) -> None:
    run.refused_steps += 1
    if run.refused_steps > _MOST_REFUSALS:
        raise CancelledError


def _branch_ended(run: Execution, task: Task[Any]) -> None:
    scope = run.branches.pop(task)
    del scope.branches[task]
    if (run.error is not None or scope.error is not None) and not task.cancelled():
        task.exception()  # it has failed already, so asyncio need not report this as unretrieved
    run.wake(task)
