"""A run that has ended, or stands open, is live again: for a later walk, or for its next cell."""

from asyncio import AbstractEventLoop
from functools import partial

from nbsaga._engine.clock import CLOCK, clock_after
from nbsaga._engine.errors import TerminatedError
from nbsaga._engine.execution import Execution, Stage
from nbsaga._engine.gate import Gate
from nbsaga._engine.journal import Status
from nbsaga._engine.leftovers import wait_before_undoing
from nbsaga._engine.listening import connect
from nbsaga._engine.looks import keep_for_the_walk
from nbsaga._engine.resources import leave
from nbsaga._engine.run import close, start_run_task
from nbsaga._engine.state import StepState, Walk
from nbsaga._engine.walk import (
    begin_walk,
    may_go_on,
    note_what_is_owed,
    skip_undo,
    steps_to_walk,
    walk_back,
)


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
    run.faults, run.walk.was_asked_for, run.walk.back_to = None, True, to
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
    run.abandoned, run.walk = False, Walk(run.walk.number + 1)
    connect(run)


async def _walk_on(run: Execution, steps: list[StepState], to: str | None) -> None:
    await run.next_turn()
    for step in steps:
        step.context.run(CLOCK.set, run.clock)
        for gate in step.scope.gates:
            gate.reset()
    await wait_before_undoing(run, steps_to_walk(run, steps), run.definition.grace)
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
