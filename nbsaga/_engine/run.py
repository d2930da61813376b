"""A run from start to end: the workflow, the wait for what still runs, the walk, and closing."""

import weakref
from asyncio import AbstractEventLoop, current_task
from collections.abc import Callable, Coroutine
from contextvars import Token, copy_context
from functools import partial
from typing import Any

from nbsaga._engine.asyncio_internals import has_unseen_error, report_new_work, start_task
from nbsaga._engine.clock import CLOCK, clock_after
from nbsaga._engine.closures import Freezer
from nbsaga._engine.errors import EXITS, TerminatedError
from nbsaga._engine.execution import ATTEMPT, RUN, SCOPE, Execution, Stage, work_listener
from nbsaga._engine.gate import Gate
from nbsaga._engine.injection import make_late_calls
from nbsaga._engine.journal import Status
from nbsaga._engine.leftovers import CLEANUP_TIME, LAST_CLEANUP_TIME, wait_for_leftovers
from nbsaga._engine.listening import connect, listeners
from nbsaga._engine.looks import keep_for_the_walk, let_go_with_the_run
from nbsaga._engine.reporting import inner_run_is_stuck, report_end
from nbsaga._engine.resources import close_resources, leave
from nbsaga._engine.results import failure_of_workflow
from nbsaga._engine.settling import give_grace, wait_for_the_rest
from nbsaga._engine.state import StepState
from nbsaga._engine.user_code import outcome_of
from nbsaga._engine.walk import (
    begin_walk,
    holds_back,
    may_go_on,
    note_what_is_owed,
    skip_undo,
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
    is_wanted = steps and run.walk_is_wanted and not (run.abandoned or run.is_held_back)
    if is_wanted and not (run.error is not None and holds_back(run, run.error, steps)):
        begin_walk(run)
        await walk_back(run, steps)
    await close(run)


async def close(run: Execution, outcome: Status | None = None) -> None:
    """End what is left of the workflow. What it entered stays open for as long as an undo is owed."""
    await end_branches(run)
    # The run has failed already, so asyncio need not report other errors as never retrieved.
    holders = [holder for scope in run.scope.family() for holder in scope.error_holders]
    for future in filter(has_unseen_error, [*(step.future for step in run.failures), *holders]):
        future.exception()
    await make_late_calls(run)
    outcome = outcome or _outcome_of_failure(run)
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


def _outcome_of_failure(run: Execution) -> Status:
    if run.stuck_inside() or any(step.owed for step in run.steps):
        return "stuck"
    has_undone = run.inner_runs or any(step.settled for step in run.steps) or run.cells is not None
    return "rolled_back" if has_undone and not run.commits else "failed"


def walk_again(
    run: Execution, loop: AbstractEventLoop, skipped: list[StepState], to: str | None = None
) -> None:
    """Take up the walk of a run in which nothing runs, without faults, on the loop's next turn.

    With `to`, it goes back only to where that cell of an open run began.
    """
    if run.storage is not None:
        run.storage.before_walk(skipped)
    if run.outcome == "open":
        # What it entered has to get an error, or a transaction would commit.
        run.error = TerminatedError("the run was rolled back" + ("" if to is None else f" to {to!r}"))
    reopen(run, loop, "walk", "rolling_back")
    run.faults, run.walk_was_asked_for, run.going_back_to = None, True, to
    if run.finalizer is not None:
        keep_for_the_walk(run, run.finalizer)
    first = 0 if to is None or run.cells is None else run.cells[to].first_step
    if to is None:
        run.cells = run.cells and {}
        begin_walk(run)
    else:
        run.note("cell_rollback_started", detail=to)
        note_what_is_owed(run, reversed(run.steps[first:]))
    for step in skipped:
        skip_undo(run, step)
    start_run_task(run, _walk_on(run, run.steps[first:], to))


def reopen(run: Execution, loop: AbstractEventLoop, stage: Stage, outcome: Status) -> None:
    run.loop, run.clock = loop, clock_after(run.clock, loop, run.clock.virtual)
    run.gate, run.thread_gate = Gate(run.definition.max_concurrency), None
    run.stage, run.outcome, run.ended = stage, outcome, False
    run.interruption, run.presses, run.refused_steps = None, 0, 0
    run.abandoned = run.is_halted = run.is_held_back = run.undo_has_failed = run.walk_was_asked_for = False
    run.walks, run.walk_is_wanted, run.will_walk_again = run.walks + 1, True, False
    connect(run)


async def _walk_on(run: Execution, steps: list[StepState], to: str | None) -> None:
    await run.next_turn()
    for step in steps:
        step.context.run(CLOCK.set, run.clock)
        for gate in step.scope.gates:
            gate.reset()
    await wait_for_leftovers(run, steps_to_walk(run, steps), run.definition.grace)
    for inner in sorted(run.stuck_inside(), key=lambda inner: run.inner_runs[inner].order)[::-1]:
        newer = [step for step in steps if step.order > run.inner_runs[inner].order]
        await walk_back(run, steps_to_walk(run, newer))
        if may_go_on(run):
            await _finish_inner_run(run, inner)
    await walk_back(run, steps_to_walk(run, steps))
    if to is None:
        await close(run)
    elif any(step.owed for step in steps) or run.stuck_inside():
        run.outcome = "stuck"
    else:
        await _forget_cells(run, to)


async def _forget_cells(run: Execution, first: str) -> None:
    assert run.cells is not None
    await leave(run, (run.resources or [])[run.cells[first].first_entered :], run.error)
    while first in run.cells:
        run.note("cell_undone", detail=run.cells.popitem()[0])
    run.outcome, run.error = "open", None


async def _finish_inner_run(run: Execution, inner: Execution) -> None:
    if inner.outcome == "stuck":
        walk_again(inner, run.loop, [])
    inner.on_end.append(partial(run.wake, inner))
    if not await run.until(lambda: inner.ended or run.abandoned, key=inner) or not inner.ended:
        inner.abandon()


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
    report_new_work(run.loop, work_listener)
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
        run.outcome = _outcome_of_failure(run)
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
