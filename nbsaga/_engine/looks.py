"""Looking at the world before an action, and for a ready undo after it too. A look is no attempt."""

import weakref
from concurrent.futures import Future as ThreadFuture
from functools import partial
from typing import Any

from nbsaga._engine.attempt import Attempt
from nbsaga._engine.execution import Execution
from nbsaga._engine.leftovers import CLEANUP_TIME
from nbsaga._engine.outputs import copy_plain
from nbsaga._engine.ready import ReadyUndo
from nbsaga._engine.reporting import log
from nbsaga._engine.results import failure_of_action
from nbsaga._engine.state import Call, Looks, StepState
from nbsaga._engine.user_code import Outcome


async def look_before(run: Execution, step: StepState, looks: Looks) -> BaseException | None:
    """Gives the error that fails the step."""
    seen, error = await _look(run, step, looks.first)
    if error is None:
        looks.before, looks.first.returned = seen, True
        run.note("looked", step.order, "do", 0, _as_text(run, step, seen))
    for work in list(looks.first.work):
        if isinstance(work, ThreadFuture) and error is not None:
            work.add_done_callback(partial(_release_late, looks.keeper))
    return error


def _as_text(run: Execution, step: StepState, seen: object) -> str | None:
    """A ready undo reads what the step never returned, such as a whole dict of settings with its password."""
    text = run.describer.output(seen, step.sensitive)
    is_shown = step.sensitive or type(seen) is bool or not isinstance(step.call("undo").function, ReadyUndo)
    return text if is_shown else f"<{type(seen).__name__}>"


def _release_late(keeper: type[ReadyUndo], thread: ThreadFuture[Any]) -> None:
    """A look that was given up has returned after all, and no undo will use what it has kept."""
    if not thread.cancelled() and thread.exception() is None:
        _release([(keeper, thread.result())])


async def look_after(run: Execution, step: StepState, looks: Looks) -> None:
    """After each attempt, before another step has its turn; else at the step's end, as after a crash.

    Where this cannot see what the action left, the undo has to take whatever it finds for the action's.
    """
    if looks.again is None or looks.again_after_attempt == step.action.attempts:
        return
    looks.after = ()
    if step.still_running or run.abandoned:
        return
    looks.again_after_attempt = step.action.attempts
    for variable in step.assigned:
        variable.keep()
    seen, error = await _look(run, step, looks.again)
    if error is None:
        looks.after = (seen,)
        run.note("looked_again", step.order, "do", 0, _as_text(run, step, seen))
    elif isinstance(error, KeyboardInterrupt | SystemExit):
        run.interrupt(error)


async def _look(run: Execution, step: StepState, call: Call) -> Outcome:
    if run.faults is not None and run.faults.witness is not None:
        await run.faults.witness.before(step, "do", "look")
    # Nothing is left to cancel a look that begins after the grace, and what hung the action may hang it too.
    limit = max(run.definition.grace, CLEANUP_TIME) if step.action.cancelled else call.policy.timeout
    attempt, title = Attempt(run, step, call, 1, limit), f"the `before` of {step.title()}"
    seen, error = await attempt.make_aside()
    if error is None:
        error = failure_of_action(title, seen)
    if error is None and run.storage is not None:
        try:
            run.storage.check(seen)
        except TypeError as problem:
            error = TypeError(f"the result of {title} cannot be stored: {problem}")
    return copy_plain(seen), error


def let_go(run: Execution, step: StepState) -> None:
    """The step's undo will never run again, so what was kept for it can go, unless the record says otherwise."""
    if step.looks is not None and step.looks.first.returned and run.store_error is None:
        _release([(step.looks.keeper, step.looks.before)])


def let_go_with_the_run(run: Execution) -> None:
    """A complete run can be rolled back for as long as something holds it."""
    # One whose end could not be stored will be recovered, and may yet fail.
    kept = _kept_for(run) if run.store_error is None else []
    run.finalizer = weakref.finalize(run, _release, kept)
    for keeper, before in kept:
        keeper.mark(before, is_owed=False)


def keep_for_the_walk(run: Execution, finalizer: "weakref.finalize[Any, Any]") -> None:
    finalizer.detach()
    for keeper, before in _kept_for(run):
        keeper.mark(before, is_owed=True)


def _kept_for(run: Execution) -> list[tuple[type[ReadyUndo], Any]]:
    return [(step.looks.keeper, step.looks.before) for step in run.steps if step.looks and step.owed]


def _release(kept: list[tuple[type[ReadyUndo], Any]]) -> None:
    for keeper, before in kept:
        try:
            keeper.release(before)
        except Exception as error:
            log.warning("what was kept for an undo could not be removed: %s", error)
