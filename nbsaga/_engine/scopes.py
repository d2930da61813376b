"""A scope that fails undoes its own steps and raises. A scope that succeeds hands its undos to the run."""

import asyncio
from asyncio import CancelledError, current_task
from collections.abc import Coroutine
from contextvars import Token
from typing import Any, TypeVar

from nbsaga._engine.asyncio_internals import EngineFuture
from nbsaga._engine.definition import Definition
from nbsaga._engine.execution import SCOPE, Execution
from nbsaga._engine.gate import Gate
from nbsaga._engine.resources import leave
from nbsaga._engine.settling import give_grace, running, take_forgotten_error, wait_for_the_rest
from nbsaga._engine.starting import check_in_workflow, follow_branch, is_failing
from nbsaga._engine.state import Scope
from nbsaga._engine.walk import holds_back, steps_to_walk, walk_back

T = TypeVar("T")


def open_scope(
    run: Execution, parent: Scope, name: str | None, called: Definition | None
) -> tuple[Scope, Token[Any]]:
    what = "a scope cannot begin" if name is None else f"the scope {name!r} cannot begin"
    check_in_workflow(run, parent, what, during_grace=True)
    if is_failing(run, parent):
        raise CancelledError
    scope = Scope(called or parent.definition, name, parent)
    scope.task, scope.began_in_cleanup = current_task(), run.interruption is not None
    if called is not None and called.max_concurrency is not None:
        scope.gates = (Gate(called.max_concurrency), *scope.gates)
    follow_branch(run, parent, scope.task)
    return scope, SCOPE.set(scope)


async def close_scope(run: Execution, scope: Scope, error: BaseException | None) -> BaseException | None:
    """Gives the error that the scope is to raise."""
    if error is None and (run.live or scope.branches or scope.may_have_work_left or run.journal.is_replaying):
        try:
            error = await beside_the_workflow(run, wait_for_the_rest(run, scope))
        except CancelledError as cancel:
            error = cancel
    if scope.error is not None or run.interruption is not None or run.stage not in ("workflow", "returned"):
        # More than this scope is failing, and that walk takes in its steps. Only a cleanup may go on.
        return CancelledError() if error is None and not scope.began_in_cleanup else error
    if error is None:
        scope.has_ended = True
        return None

    is_clean, cancellation = await _see_through(beside_the_workflow(run, undo_scope(run, scope, error)))
    if is_clean:
        return cancellation or error
    run.is_halted = True
    if run.error is None:
        # No `except` may hide an undo that has failed.
        run.interrupt(error if isinstance(error, Exception) else RuntimeError(f"{scope.title} was cancelled"))
    await asyncio.sleep(0)
    return CancelledError()


async def undo_scope(run: Execution, scope: Scope, error: BaseException) -> bool:
    """The run's own rollback, for these steps alone. True if nothing of the scope is left owed."""
    for each in scope.family():
        each.error = error if each.error is None else each.error
    run.walking[scope] = None
    try:
        text = run.describer.error(error)
        run.note("scope_failed", run.step_that_raised(error), detail=(text, scope.name))
        if run.journal.is_replaying:
            await run.until(lambda: _is_replayed(run, scope), key="replay")
        if not run.journal.is_replaying:
            await give_grace(run, scope, cancel=isinstance(error, CancelledError))
            steps = steps_to_walk(run, scope.all_steps())
            for step in steps:
                if step.owed:
                    run.note("undo_owed", step.order, "undo")
            if run.walk_is_wanted and not (run.is_held_back or holds_back(run, error, steps)):
                await walk_back(run, steps)
        family, all_steps = scope.family(), scope.all_steps()
        for each in family:
            for branch in each.branches:
                branch.cancel()
            take_forgotten_error(each.steps, each.error_holders)
        if any(step.owed or step.is_blocked for step in all_steps):
            return False
        if entered := [each for each in run.resources or () if scope.holds(each.scope)]:
            await leave(run, entered, error)
        if scope.ancestors and not any(step.still_running for step in all_steps):
            del scope.ancestors[-1].children[scope]
        return True
    finally:
        del run.walking[scope]
        run.wake(scope)


def _is_replayed(run: Execution, scope: Scope) -> bool:
    """Whether the record has shown all that it holds of the scope's walk."""
    if (
        not run.journal.is_replaying
        or run.interruption is not None
        or run.abandoned
        or run.stage == "closing"
    ):
        return True
    steps = scope.all_steps()
    return not (running(run, steps) or any(step.owed for step in steps))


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


async def _see_through(future: asyncio.Future[T]) -> tuple[T, CancelledError | None]:
    """No cancellation stops a walk. Gives the first one, to be raised after it."""
    first = None
    while not future.done():
        try:
            await asyncio.wait([future])
        except CancelledError as cancel:
            first = first or cancel
    return future.result(), first
