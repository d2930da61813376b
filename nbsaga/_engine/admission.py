"""When a step may start, and the tasks other than the workflow's own that start one: its branches."""

from asyncio import CancelledError, Task, current_task
from functools import partial
from typing import Any

from nbsaga._engine.asyncio_internals import follow_error, has_unseen_cancel, running_loop
from nbsaga._engine.errors import TerminatedError
from nbsaga._engine.execution import RUN, Execution
from nbsaga._engine.limits import MAX_STEPS
from nbsaga._engine.state import Scope, StepState

# A loop that ignores refusals would never let the walk run.
_MOST_REFUSALS = 10_000


def admit(run: Execution, step: StepState) -> bool:
    """Raises if the call is a mistake. False if the run is failing, so that the caller is to be cancelled."""
    task, scope = current_task(run.loop), step.scope
    check_in_workflow(run, scope, f"step {step.name!r} cannot start", during_grace=True)
    is_too_many = len(run.steps) >= MAX_STEPS
    if is_too_many:
        too_many = f"the run has started {MAX_STEPS:,} steps, the limit. Do more in each, or split the run."
        run.interrupt(TerminatedError(too_many))
    # A task that has yet to see its cancellation is not unwinding: it would carry on with the work.
    is_cancelling = run.interruption is not None and task is not None and has_unseen_cancel(task)
    if is_too_many or is_cancelling or is_failing(run, scope):
        _count_refusal(run)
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


def follow_error_of_branch(run: Execution, task: Task[Any] | None) -> None:
    """The task is about to get an error, which it may pass to a `gather` that nothing awaits."""
    if task in run.branches:
        follow_error(task, run.branches[task].error_holders)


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
