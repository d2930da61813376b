"""A run from start to end: the workflow, the wait for what still runs, the walk, and closing."""

import weakref
from asyncio import current_task
from collections.abc import Callable, Coroutine
from contextvars import Token, copy_context
from typing import Any

from nbsaga._engine.asyncio_internals import start_task
from nbsaga._engine.clock import CLOCK
from nbsaga._engine.closures import Freezer
from nbsaga._engine.errors import EXITS
from nbsaga._engine.execution import ATTEMPT, RUN, SCOPE, Execution
from nbsaga._engine.forgotten import take_forgotten_error
from nbsaga._engine.injection import make_late_calls
from nbsaga._engine.journal import Status
from nbsaga._engine.leftovers import CLEANUP_TIME, LAST_CLEANUP_TIME
from nbsaga._engine.listening import connect, listeners
from nbsaga._engine.looks import let_go_with_the_run
from nbsaga._engine.new_work import report_new_work
from nbsaga._engine.reporting import inner_run_is_stuck, report_end
from nbsaga._engine.resources import close_resources
from nbsaga._engine.results import failure_of_workflow
from nbsaga._engine.settling import give_grace, wait_for_the_rest
from nbsaga._engine.user_code import outcome_of
from nbsaga._engine.walk import (
    begin_walk,
    may_begin,
    steps_to_walk,
    walk_back,
)


def begin(run: Execution, workflow: Coroutine[Any, Any, Any], *, at_once: bool) -> None:
    """Without `at_once`, nothing runs until the loop's next turn, so the caller can still pause the run."""
    connect(run)
    run.note("run_started")
    start_run_task(run, _run(run, workflow, at_once))


async def _run(run: Execution, workflow: Coroutine[Any, Any, Any], at_once: bool) -> None:
    if not at_once or run.journal.is_replaying:
        await run.next_turn()
    if run.storage is not None:
        run.storage.begins()
    error = run.interruption
    if error is None:
        run.output, error = await outcome_of(workflow)
    workflow.close()
    run.stage = "returned"
    if error is None:
        error = failure_of_workflow(run.output)
    elif run.is_interrupted_by(error):
        run.interrupt(error)
    if run.storage is not None and await run.storage.ends_the_run(error):
        return

    await conclude(run, await what_is_left(run) if error is None else error)


async def what_is_left(run: Execution) -> BaseException | None:
    """Once the workflow has returned, wait for what it left running. Gives a failure that nothing took."""
    error = await wait_for_the_rest(run, run.scope) if run.live or run.scope.may_have_work_left else None
    if error is None and run.inner_runs and (stuck := run.stuck_inside()):
        return inner_run_is_stuck(run.inner_runs[stuck[0]].title(), stuck[0])
    return error


async def conclude(run: Execution, error: BaseException | None) -> None:
    if error is None and run.interruption is None and (run.late_calls or run.resources):
        run.stage = "closing"
        await make_late_calls(run)
        error = await close_resources(run) if run.interruption is None else None
    if run.interruption is not None and not run.resources_closed:
        error = run.interruption
    if error is None:
        run.outcome = "complete"
        run.note("workflow_returned", detail=run.describer.output(run.output, run.has_secrets))
    else:
        fail(run, error)
        await roll_back(run)


def fail(run: Execution, error: BaseException) -> None:
    run.stage, run.outcome, run.error, run.output = "grace", "rolling_back", error, None
    run.note("workflow_failed", run.step_that_raised(error), detail=run.describer.error(error))


async def roll_back(run: Execution) -> None:
    await give_grace(run, run.scope)
    run.stage = "walk"
    steps = steps_to_walk(run)
    if steps and may_begin(run, run.error, steps):
        begin_walk(run)
        await walk_back(run, steps)
    await close(run)


async def close(run: Execution, outcome: Status | None = None) -> None:
    """End what is left of the workflow. What it entered stays open for as long as an undo is owed."""
    await end_branches(run)
    take_forgotten_error(scope.error_holders for scope in run.scope.family())  # the run has failed already
    await make_late_calls(run)
    outcome = outcome or outcome_of_failure(run)
    if outcome != "stuck":
        await close_resources(run)
    run.outcome = outcome


async def end_branches(run: Execution) -> None:
    run.stage = "closing"
    run.wake("replay")
    deadline = run.clock.timer_time() + (LAST_CLEANUP_TIME if run.abandoned else CLEANUP_TIME)
    for branch in run.branches:
        branch.cancel()
    for branch in list(run.branches):
        await run.until(branch.done, max(deadline - run.clock.timer_time(), 0), branch)


def outcome_of_failure(run: Execution) -> Status:
    if run.stuck_inside() or any(step.owed for step in run.steps):
        return "stuck"
    has_undone = run.inner_runs or any(step.settled for step in run.steps) or run.cells is not None
    return "rolled_back" if has_undone and not run.commits else "failed"


def start_run_task(run: Execution, coroutine: Coroutine[Any, Any, None]) -> None:
    async def in_its_task() -> None:
        take_this_task(run)
        await see_to_the_end(run, coroutine)

    # On Python 3.11 the task wakes in a copy of this context, by which the clock has to know it.
    context = copy_context()
    context.run(CLOCK.set, run.clock)
    start_task(run.loop, in_its_task(), context)


def take_this_task(run: Execution) -> Callable[[], None]:
    """Make the running task the run's. Gives the function that makes it its caller's again."""
    task = run.task = run.scope.task = current_task()
    assert task is not None
    run.cancellations = earlier = task.cancelling()
    run.journal.now, run.journal.at_work = run.clock.now, run.steps_at_work
    run.clock.watch(task, False)
    report_new_work(run.loop)
    tokens: list[Token[Any]] = [RUN.set(weakref.ref(run)), ATTEMPT.set(None)]
    tokens += [CLOCK.set(run.clock), SCOPE.set(run.scope)]
    exits = [listener.enter(run) for listener in listeners] if listeners else ()

    def give_back() -> None:
        for exit_listener in filter(None, exits):
            exit_listener()
        for _ in range(run.cancellations - earlier):
            task.uncancel()
        for token in tokens:
            token.var.reset(token)

    return give_back


async def see_to_the_end(run: Execution, coroutine: Coroutine[Any, Any, None]) -> None:
    try:
        await coroutine
    except (Exception, *EXITS) as crash:
        # Whatever broke the engine, the run must not seem live for ever, nor forget what it owes.
        run.loop.call_exception_handler({"message": "nbsaga could not finish a run", "exception": crash})
        run.abandon()
        if run.error is None:
            run.error, run.output = crash, None
            run.note("workflow_failed", detail=type(crash).__name__)
        run.outcome = outcome_of_failure(run)
    run.stage, run.task, run.freezer = "ended", None, Freezer()
    run.scope.release()
    if run.outcome == "open":
        run.note("run_left_open")
    else:
        run.note("run_ended", detail=run.outcome)
    run.ended, run.journal.now, run.journal.at_work = True, None, list
    if run.outcome == "complete" and run.has_looks:
        let_go_with_the_run(run)
    if run.outcome == "stuck" and run.outer is not None and run.outer_step is not None:
        run.outer.inner_runs[run] = run.outer_step
    callbacks, run.on_end = run.on_end, []
    for callback in callbacks:
        callback()
    report_end(run)
