"""A run from start to end: the workflow, the wait for what still runs, the walk, and closing."""

import weakref
from asyncio import AbstractEventLoop, CancelledError, current_task
from collections.abc import Coroutine
from contextvars import copy_context
from functools import partial
from typing import Any

from nbsaga._engine.asyncio_internals import has_unseen_error, report_new_work, start_task
from nbsaga._engine.clock import CLOCK
from nbsaga._engine.closures import Freezer
from nbsaga._engine.errors import EXITS, causes, replace_note
from nbsaga._engine.execution import ATTEMPT, RUN, Execution, work_listener
from nbsaga._engine.gate import Gate
from nbsaga._engine.injection import make_late_calls
from nbsaga._engine.journal import Status
from nbsaga._engine.leftovers import CLEANUP_TIME, LAST_CLEANUP_TIME, wait_for_leftovers
from nbsaga._engine.looks import let_go_with_the_run
from nbsaga._engine.reporting import inner_run_is_stuck, log, report_end
from nbsaga._engine.results import failure_of_workflow
from nbsaga._engine.state import StepState
from nbsaga._engine.user_code import outcome_of
from nbsaga._engine.walk import begin_walk, holds_back, may_go_on, skip_undo, steps_to_walk, walk_back


def begin(run: Execution, workflow: Coroutine[Any, Any, Any], *, at_once: bool) -> None:
    """Without `at_once`, nothing runs until the loop's next turn, so the caller can still pause the run."""
    run.note("run_started")
    _start_task(run, _run(run, workflow, at_once))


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
    elif isinstance(error, EXITS) or (isinstance(error, CancelledError) and run.loop_is_closing):
        run.interrupt(error)
    if run.storage is not None and await run.storage.ends_the_run(error):
        return

    if error is None and (
        run.live or run.branches or run.has_begun_tasks or run.has_had_errors or run.inner_runs
    ):
        error = await _wait_for_the_rest(run)
    if error is None and run.interruption is None and (run.late_calls or run.resources is not None):
        run.stage = "closing"
        await make_late_calls(run)
        error = await close_resources(run) if run.interruption is None else None
    else:
        error = error if run.interruption is None else run.interruption
    if error is None and not run.resources_closed:
        error = run.interruption

    if error is None:
        run.outcome = "complete"
        run.note("workflow_returned", detail=run.describer.output(run.output, run.has_secrets))
    else:
        _fail(run, error)
        await roll_back(run)


async def _wait_for_the_rest(run: Execution) -> BaseException | None:
    """Once the workflow has returned, wait for what it left running. Gives a failure that nothing took."""
    for call, step in list(run.live.items()):
        if not step.does_real_work(call) and step.starter is None:
            run.stop(call, cancel=True)
    while run.interruption is None:
        await run.until(lambda: not (run.live or run.branches) or run.interruption is not None)
        given_up = [step for step in run.steps if step.action.take_late_result or step.action.error]
        await wait_for_leftovers(run, given_up, run.definition.grace, lambda: run.interruption is not None)
        await run.come_to_rest()
        if not (run.live or run.branches):
            break
    forgotten = [step.future for step in run.failures if step.future.has_a_forgotten_error]
    errors = [future.exception() for future in [*forgotten, *filter(has_unseen_error, run.error_holders)]]
    errors += [inner_run_is_stuck(run.inner_runs[inner].title(), inner) for inner in run.stuck_inside()]
    return next(iter(errors), None)


def _fail(run: Execution, error: BaseException) -> None:
    run.stage, run.outcome, run.error, run.output = "grace", "rolling_back", error, None
    raised_by = {id(step.action.error): step.order for step in run.failures}
    step = next((raised_by[id(cause)] for cause in causes(error) if id(cause) in raised_by), 0)
    run.note("workflow_failed", step, detail=run.describer.error(error))


async def roll_back(run: Execution) -> None:
    # Wait before walking: an undo that overtakes its own action leaves the effect behind.
    await _give_grace(run)
    run.stage = "walk"
    steps = steps_to_walk(run)
    is_wanted = steps and run.walk_is_wanted and not (run.abandoned or run.is_held_back)
    if is_wanted and not (run.error is not None and holds_back(run, run.error, steps)):
        begin_walk(run)
        await walk_back(run, steps)
    await close(run)


async def _give_grace(run: Execution) -> None:
    """Start no retry, and end sleeps and event waits. Running attempts get the grace, and are then cancelled."""
    deadline = run.clock.timer_time() + run.definition.grace
    if run.live or run.interruption is not None:
        for call, step in list(run.live.items()):
            run.stop(call, cancel=not step.does_real_work(call))
        await run.next_turn()
        if not await run.until(lambda: not run.live, run.definition.grace):
            for call in list(run.live):
                run.stop(call, cancel=True)
            await run.until(lambda: not run.live)
    await wait_for_leftovers(run, run.steps, max(deadline - run.clock.timer_time(), 0))


async def close(run: Execution, outcome: Status | None = None) -> None:
    """End what is left of the workflow. What it entered stays open for as long as an undo is owed."""
    run.stage = "closing"
    if run.branches:
        for branch in run.branches:
            branch.cancel()
        await run.until(lambda: not run.branches, LAST_CLEANUP_TIME if run.abandoned else CLEANUP_TIME)
    # The run has failed already, so asyncio need not report other errors as never retrieved.
    for future in [*(step.future for step in run.failures), *run.error_holders]:
        if has_unseen_error(future):
            future.exception()
    if run.late_calls:
        await make_late_calls(run)
    outcome = outcome or _outcome_of_failure(run)
    if outcome != "stuck" and (failure := await close_resources(run)) is not None:
        text = f"nbsaga could not close what the run entered: {run.describer.error(failure)}"
        log.error("run %r: %s", run.journal.run_id, text)
        if run.error is not None:
            replace_note(run.error, text, text)
    run.outcome = outcome


def _outcome_of_failure(run: Execution) -> Status:
    if run.stuck_inside() or any(step.owed for step in run.steps):
        return "stuck"
    return "rolled_back" if run.inner_runs or any(step.settled for step in run.steps) else "failed"


async def close_resources(run: Execution) -> BaseException | None:
    """Leave what the run entered as `with` would, passing it the run's error. Gives the error of closing."""
    resources, error = run.resources, run.error
    if resources is None:
        return None
    run.resources, run.resources_closed = None, True
    kind, traceback = (None, None) if error is None else (type(error), error.__traceback__)
    _, failure = await outcome_of(resources.__aexit__(kind, error, traceback))
    if failure is None or failure is error:
        return None
    if not isinstance(failure, Exception):
        run.interrupt(failure)
    if not run.ended:
        run.note("close_failed", detail=run.describer.error(failure))
    return failure


def walk_again(run: Execution, loop: AbstractEventLoop, skipped: list[StepState]) -> None:
    """Take up the walk of a stuck or complete run, without faults, on the loop's next turn."""
    if run.storage is not None:
        run.storage.before_walk(skipped)
    run.loop, run.clock = loop, run.clock.moved_to(loop)
    run.gate, run.thread_gate = Gate(run.definition.max_concurrency), None
    run.stage, run.outcome, run.ended, run.faults = "walk", "rolling_back", False, None
    run.interruption, run.presses, run.abandoned = None, 0, False
    run.walk_is_wanted = run.walk_was_asked_for = True
    run.is_held_back = False
    if run.finalizer is not None:
        run.finalizer.detach()
    begin_walk(run)
    for step in skipped:
        skip_undo(run, step)
    _start_task(run, _walk_on(run))


async def _walk_on(run: Execution) -> None:
    await run.next_turn()
    for step in run.steps:
        step.context.run(CLOCK.set, run.clock)
    await wait_for_leftovers(run, steps_to_walk(run), run.definition.grace)
    for inner in reversed(run.stuck_inside()):
        await walk_back(
            run, [step for step in steps_to_walk(run) if step.order > run.inner_runs[inner].order]
        )
        if may_go_on(run):
            await _finish_inner_run(run, inner)
    await walk_back(run, steps_to_walk(run))
    await close(run)


async def _finish_inner_run(run: Execution, inner: Execution) -> None:
    if inner.outcome == "stuck":
        walk_again(inner, run.loop, [])
    inner.on_end.append(partial(run.wake, inner))
    if not await run.until(lambda: inner.ended or run.abandoned, key=inner) or not inner.ended:
        inner.abandon()


def _start_task(run: Execution, coroutine: Coroutine[Any, Any, None]) -> None:
    report_new_work(run.loop, work_listener)
    run.journal.now = run.clock.now
    run.clock.watch(start_task(run.loop, _then_end(run, coroutine), copy_context()), False)


async def _then_end(run: Execution, coroutine: Coroutine[Any, Any, None]) -> None:
    run.task, run.cancellations = current_task(), 0
    RUN.set(weakref.ref(run))
    ATTEMPT.set(None)
    CLOCK.set(run.clock)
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
    run.note("run_ended", detail=run.outcome)
    run.ended, run.journal.now = True, None
    if run.has_looks:
        let_go_with_the_run(run)
    if run.outcome == "stuck" and run.outer is not None and run.outer_step is not None:
        run.outer.inner_runs[run] = run.outer_step
    callbacks, run.on_end = run.on_end, []
    for callback in callbacks:
        callback()
    report_end(run)
