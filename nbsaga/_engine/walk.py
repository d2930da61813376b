"""The walk: undo the started steps in reverse order of start."""

from collections.abc import Iterable
from functools import partial

from nbsaga._engine.already_exists import NOT_ITS_OWN, has_run_twice, is_not_its_own
from nbsaga._engine.execution import Execution
from nbsaga._engine.injection import is_resumed
from nbsaga._engine.leftovers import wait_before_undoing, wait_for_leftovers
from nbsaga._engine.looks import let_go
from nbsaga._engine.reporting import log
from nbsaga._engine.resources import Leaving, entered_since, keep_open_for_their_users, leave
from nbsaga._engine.retries import with_retries
from nbsaga._engine.state import Call, Scope, StepState
from nbsaga._engine.transactions import is_in_a_transaction


async def walk_back(
    run: Execution, steps: list[StepState], scope: Scope | None = None, leaving: Leaving = leave
) -> None:
    """Undo `steps`, which are newest first: each only once all newer ones are undone, or together with them.

    What `scope`, or else the run, has entered is left at its place in that order.
    """
    if run.resources:
        keep_open_for_their_users(run, steps)
    by_end = sorted(steps, key=lambda step: step.ended_after) if run.definition.parallel else None
    for newest in steps:
        if not may_go_on(run):
            break
        if run.resources and (entered := entered_since(run, newest, scope)):
            if not run.walk.has_failed:
                await leaving(run, entered, run.error if scope is None else scope.error)
            elif any(map(is_in_a_transaction, entered)):
                break  # it stays open for the undo that is owed, and would lock this one out
        for step in [newest] if by_end is None else _take_those_that_overlap(by_end, newest):
            if step.has_leftovers:  # such as a heartbeat's thread, begun since the grace
                await wait_before_undoing(run, [step], run.definition.grace)
            _start_undo(run, step)
        if newest.undo in run.live:
            await run.until(partial(_is_past, run, newest), key=newest)
    for step in steps if run.live else ():
        await run.until(partial(_is_past, run, step), key=step)


def may_go_on(run: Execution) -> bool:
    return not run.abandoned and not (run.walk.has_failed and run.definition.stop_on_error)


def steps_to_walk(run: Execution, among: list[StepState] | None = None) -> list[StepState]:
    """The steps that are owed an undo, and those that an undo must not overtake, newest first."""
    steps: list[StepState] = []
    with_stuck_runs = {run.inner_runs[inner] for inner in run.stuck_inside()}
    for step in run.steps if among is None else among:
        if step.owed or step in with_stuck_runs or (steps and not step.settled and step.still_running):
            steps.append(step)
    steps.reverse()
    return steps


def begin_walk(run: Execution) -> None:
    run.has_begun_its_walk = True
    run.note("rollback_started")


def note_what_is_owed(run: Execution, steps: Iterable[StepState]) -> None:
    """For a walk of only some of the run's steps."""
    for step in steps:
        if step.owed:
            run.note("undo_owed", step.order, "undo")


def _take_those_that_overlap(by_end: list[StepState], newest: StepState) -> list[StepState]:
    """The steps that had not ended when `newest` started, so that their undos need not wait for its undo."""
    taken = []
    while by_end and by_end[-1].ended_after >= newest.order:
        taken.append(by_end.pop())
    return sorted(taken, key=lambda step: -step.order)


def _is_past(run: Execution, step: StepState) -> bool:
    return step.undo not in run.live


def _start_undo(run: Execution, step: StepState) -> None:
    if step.walk == run.walk.number or step.settled or run.abandoned:
        return
    step.is_blocked = False
    stuck = run.stuck_inside(step) if run.inner_runs else []
    if step.still_running or stuck:
        # An undo that overtakes its own action leaves the effect behind.
        why = f"the saga {stuck[0].definition.name!r} that it ran is stuck" if stuck else None
        step.walk, step.is_blocked, run.walk.has_failed = run.walk.number, True, True
        run.note("undo_blocked", step.order, "undo", 0, why)
    elif is_not_its_own(step):
        skip_what_was_there(run, step)
    elif step.undo is not None:
        open_undo(run, step, step.undo)
        run.drive(run_undo(run, step, step.undo))


def skip_what_was_there(run: Execution, step: StepState) -> None:
    skip_undo(run, step, NOT_ITS_OWN)
    if not run.quiet:
        log.warning("run %r skipped %s: %s.", run.journal.run_id, step.title("undo"), NOT_ITS_OWN)


def skip_undo(run: Execution, step: StepState, reason: str | None = None) -> None:
    step.settled, step.skipped, step.is_blocked = True, True, False
    run.note("undo_skipped", step.order, "undo", 0, reason)
    let_go(run, step)


def may_begin(run: Execution, error: BaseException | None, steps: list[StepState]) -> bool:
    """Whether a failure is followed by a walk. If the saga seems to have run twice, that waits for the user."""
    if not run.walk.is_wanted or run.walk.is_held_back or run.abandoned:
        return False
    if error is None or not has_run_twice(run, error, steps):
        return True
    for step in steps:
        if step.owed and is_not_its_own(step):
            skip_what_was_there(run, step)
    run.walk.is_held_back = True
    run.note("walk_held_back")
    return False


def open_undo(run: Execution, step: StepState, undo: Call) -> None:
    """Each walk gives a handler fresh retries."""
    step.walk = run.walk.number
    undo.earlier_attempts, undo.error = undo.attempts, None
    # One that returned after its timeout has done its work, and is not called again.
    undo.stopped, undo.cancelled = undo.returned, False
    run.live[undo] = step


async def run_undo(run: Execution, step: StepState, undo: Call, wait: int | None = None) -> None:
    try:
        await with_retries(run, step, undo, wait)
        if undo.error is not None and await _is_to_begin_again(run, step, undo):
            open_undo(run, step, undo)
            await with_retries(run, step, undo)
        if undo.error is not None:
            # The next undo must not overlap a handler that timed out and still runs.
            await wait_for_leftovers(run, [step], run.definition.grace)
        end_undo(run, step, undo, undo.outcome)
    finally:
        run.walk.has_failed |= run.live.pop(undo, None) is not None
        run.wake(step)


async def _is_to_begin_again(run: Execution, step: StepState, undo: Call) -> bool:
    if undo.outcome != "cancelled" or undo.stopped:
        return await is_resumed(run, undo)
    # A closing loop has cancelled a task that the handler began. The run is still to be rolled back.
    await wait_for_leftovers(run, [step], run.definition.grace)
    return not (undo.stopped or step.still_running)


def end_undo(run: Execution, step: StepState, undo: Call, outcome: str) -> None:
    del run.live[undo]
    run.walk.has_failed |= outcome != "complete"
    if outcome == "complete":
        step.settled, undo.error = True, None
        run.note("undo_done", step.order, "undo", 0, step.result_text)
        let_go(run, step)
    elif outcome == "failed" and undo.error is not None:
        run.note("undo_failed", step.order, "undo", 0, run.describer.error(undo.error, step.sensitive))
    else:
        run.note("undo_cancelled", step.order, "undo")
