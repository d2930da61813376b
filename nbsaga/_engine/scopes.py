"""A scope that fails undoes its own steps and raises. A scope that succeeds hands its undos to the run."""

import asyncio
from asyncio import CancelledError, current_task
from collections.abc import Coroutine
from typing import Any, TypeVar

from nbsaga._engine.admission import check_in_workflow, follow_branch, follow_error_of_branch, is_failing
from nbsaga._engine.asyncio_internals import EngineFuture
from nbsaga._engine.definition import Definition
from nbsaga._engine.execution import Execution
from nbsaga._engine.forgotten import take_forgotten_error
from nbsaga._engine.gate import Gate
from nbsaga._engine.resources import Leaving, leave
from nbsaga._engine.settling import give_grace, wait_for_the_rest
from nbsaga._engine.state import Entered, Scope
from nbsaga._engine.walk import may_begin, note_what_is_owed, steps_to_walk, walk_back

T = TypeVar("T")


def open_scope(run: Execution, parent: Scope, name: str | None, called: Definition | None) -> Scope:
    what = "a scope cannot begin" if name is None else f"the scope {name!r} cannot begin"
    check_in_workflow(run, parent, what, during_grace=True)
    if is_failing(run, parent):
        raise CancelledError
    scope = Scope(called or parent.definition, name, parent)
    scope.task, scope.began_in_cleanup = current_task(), run.interruption is not None
    if called is not None and called.max_concurrency is not None:
        scope.gates = (Gate(called.max_concurrency), *scope.gates)
    follow_branch(run, parent, scope.task)
    return scope


async def close_scope(run: Execution, scope: Scope, error: BaseException | None) -> BaseException | None:
    """Gives the error that the scope is to raise."""
    if error is None and (run.live or scope.branches or scope.may_have_work_left or run.journal.is_replaying):
        try:
            error = await beside_the_workflow(run, wait_for_the_rest(run, scope))
            if error is None and run.storage is not None and run.storage.had_failed(scope):
                # A replay is quicker than the run was. What cancelled the scope then is yet to come.
                await EngineFuture(loop=run.loop)
        except CancelledError as cancel:
            error = cancel
    if is_overtaken(run, scope):
        # Only a cleanup may go on.
        return CancelledError() if error is None and not scope.began_in_cleanup else error
    if error is None:
        scope.has_ended = True
        return None

    cancellation = await _see_the_walk_through(run, scope, error)
    await _leave_what_it_entered(run, scope)
    follow_error_of_branch(run, scope.task)
    if run.walk.has_halted_the_run:
        await asyncio.sleep(0)  # which takes the run's cancellation, if that has yet to arrive
        return CancelledError()
    if cancellation is not None:
        return cancellation
    return error if scope.error is None else scope.error


def is_overtaken(run: Execution, scope: Scope) -> bool:
    """Whether more than this scope is failing, so that another walk takes in its steps."""
    return scope.error is not None or run.interruption is not None or not run.goes_forward


async def undo_cell(run: Execution, scope: Scope, error: BaseException) -> bool:
    """True if nothing of it is left owed."""
    fail_scope(run, scope, error)
    try:
        await walk_scope(run, scope, error, leave)
    finally:
        _end_walk(run, scope)
    await _leave_what_it_entered(run, scope)
    return scope.is_undone


async def _undo_or_halt(run: Execution, scope: Scope, error: BaseException, leaving: Leaving) -> None:
    if run.storage is not None and await run.storage.replays_walk(scope, error):
        return
    if scope not in run.walking:  # else its walk began in a process that died
        fail_scope(run, scope, error)
    try:
        await walk_scope(run, scope, error, leaving)
        if run.storage is not None:
            await run.storage.wait_for_rest()
    finally:
        end_or_halt(run, scope)


def fail_scope(run: Execution, scope: Scope, error: BaseException) -> None:
    """From now on, no step starts in it."""
    for each in scope.family():
        each.error = error if each.error is None else each.error
    run.walking[scope] = error
    _note(run, scope, "scope_failed", run.step_that_raised(error), (run.describer.error(error), scope.name))


async def walk_scope(run: Execution, scope: Scope, error: BaseException, leaving: Leaving) -> None:
    """The run's own rollback, for these steps alone."""
    await give_grace(run, scope, cancel=isinstance(error, CancelledError))
    steps = steps_to_walk(run, scope.all_steps())
    note_what_is_owed(run, steps)
    if may_begin(run, error, steps):
        await walk_back(run, steps, scope, leaving)


def end_or_halt(run: Execution, scope: Scope) -> None:
    """End a scope's walk. If that has left an undo owed, stop the run, which no `except` can hide."""
    error = _end_walk(run, scope)
    _note(run, scope, "scope_undone" if scope.is_undone else "scope_stuck", 0, scope.name)
    if scope.is_undone:
        if not any(step.still_running for step in scope.all_steps()):
            scope.ancestors[-1].children.pop(scope, None)
        return
    run.walk.has_halted_the_run = True
    if run.error is None:
        run.interrupt(
            RuntimeError(f"{scope.title} was cancelled") if isinstance(error, CancelledError) else error
        )


def _end_walk(run: Execution, scope: Scope) -> BaseException:
    scope.is_undone = not any(step.owed or step.is_blocked for step in scope.all_steps())
    for each in scope.family():
        for branch in each.branches:
            branch.cancel()
        take_forgotten_error([each.error_holders])
    run.wake(scope)
    return run.walking.pop(scope)


def _note(run: Execution, scope: Scope, name: str, step: int, detail: object) -> None:
    if run.storage is not None:
        run.storage.attach(scope)
    run.note(name, step, detail=detail)


async def _leave_what_it_entered(run: Execution, scope: Scope) -> None:
    """In the task that entered it, as task groups and timeouts require."""
    if scope.is_undone and (entered := [each for each in run.resources or () if scope.holds(each.scope)]):
        await leave(run, entered, scope.error)


def beside_the_workflow(run: Execution, coroutine: Coroutine[Any, Any, T]) -> asyncio.Future[T]:
    """The engine's part goes on when the task that awaits it is cancelled."""
    future: EngineFuture[T] = EngineFuture(loop=run.loop)

    async def resolve() -> None:
        try:
            result = await coroutine
        except Exception as crash:
            if not future.done():
                future.set_exception(crash)
            raise
        if not future.done():
            future.set_result(result)

    run.drive(resolve())
    return future


async def _see_the_walk_through(run: Execution, scope: Scope, error: BaseException) -> CancelledError | None:
    """No cancellation stops a walk. Gives the first one, to be raised after it."""
    to_leave: EngineFuture[list[Entered]] = EngineFuture(loop=run.loop)

    # The walk has no task, and a task group or a timeout has to be left in the one that entered it.
    async def leave_in_this_task(run: Execution, entered: list[Entered], _: object) -> None:
        to_leave.set_result(entered)
        await run.until(lambda: not to_leave.done(), key=to_leave)

    walk, first = beside_the_workflow(run, _undo_or_halt(run, scope, error, leave_in_this_task)), None
    while not walk.done():
        try:
            if to_leave.done():
                try:
                    await leave(run, to_leave.result(), scope.error)
                finally:
                    run.wake(to_leave)
                    to_leave = EngineFuture(loop=run.loop)
            either: list[asyncio.Future[Any]] = [walk, to_leave]
            await asyncio.wait(either, return_when=asyncio.FIRST_COMPLETED)
        except CancelledError as cancel:
            first = first or cancel
    walk.result()
    return first
