"""Leaving what `step.enter` has entered."""

from asyncio import CancelledError, Timeout
from collections import defaultdict
from collections.abc import Awaitable, Callable
from contextlib import AsyncExitStack
from itertools import takewhile
from typing import TypeAlias

from nbsaga._engine.errors import replace_note
from nbsaga._engine.execution import SCOPE, Execution
from nbsaga._engine.reach import objects_reached
from nbsaga._engine.reporting import log
from nbsaga._engine.state import Entered, Scope, StepState
from nbsaga._engine.user_code import outcome_of

Leaving: TypeAlias = Callable[[Execution, list[Entered], BaseException | None], Awaitable[object]]


async def close_resources(run: Execution) -> BaseException | None:
    """Leave all that the run entered. Gives the error of closing."""
    if not run.resources:
        return None
    run.resources_closed = True
    return await leave(run, run.resources, run.error)


def entered_since(run: Execution, step: StepState, scope: Scope | None) -> list[Entered]:
    """What was entered after the step began. It may hold a lock for which that step's undo would wait for ever."""
    newest_first = takewhile(lambda each: each.after >= step.order, reversed(run.resources or ()))
    return [each for each in newest_first if scope is None or scope.holds(each.scope)][::-1]


def keep_open_for_their_users(run: Execution, steps: list[StepState]) -> None:
    """A client may have been made or used before it was entered, and then those steps' undos need it too."""
    later: defaultdict[int, list[Entered]] = defaultdict(list)
    for each in run.resources or ():
        # To leave a connection of sqlite3's only ends its transaction.
        if each.after and type(each.manager).__module__ != "sqlite3":
            for held in filter(lambda held: held is not None, (each.value, each.manager)):
                later[id(held)].append(each)
    for step in steps if later else ():
        needed = {id(step.result), *objects_reached(step.undo and step.undo.function)}
        for reached in needed & later.keys():
            for each in later[reached]:
                each.after = min(each.after, step.order - 1)


async def leave(run: Execution, entered: list[Entered], error: BaseException | None) -> BaseException | None:
    """As `with` would, newest first. What was entered before a commit gets no error, so that its work stays."""
    stack = AsyncExitStack()
    for each in entered:
        if each.is_committed and not isinstance(each.manager, Timeout):
            stack.push_async_callback(each.stack.aclose)
        else:
            stack.push_async_exit(each.stack)
    _forget(run, set(entered))
    kind, traceback = (None, None) if error is None else (type(error), error.__traceback__)
    token = SCOPE.set(None)  # so that a saga that closing calls is a run of its own
    _, failure = await outcome_of(stack.__aexit__(kind, error, traceback))
    SCOPE.reset(token)
    # A task group gives the error back in a group of its own.
    if failure is None or failure is error or getattr(failure, "exceptions", None) == (error,):
        return None
    if isinstance(error, CancelledError) and isinstance(failure, TimeoutError | ExceptionGroup):
        # A timeout or a task group has cancelled the workflow, and now says why.
        for scope in {scope for each in entered for scope in (each.scope, *each.scope.ancestors)}:
            if scope.error is error:
                scope.error = failure
        if run.error is error:
            run.error = failure
        error = None
    if isinstance(failure, CancelledError) and run.goes_forward:
        raise failure  # a scope's timeout, say, which need not stop the run
    if not isinstance(failure, Exception):
        run.interrupt(failure)
    text = run.describer.error(failure)
    if not run.ended:
        run.note("close_failed", detail=text)
    if error is not None:
        log.error("run %r could not close what it entered: %s", run.journal.run_id, text)
        note = f"nbsaga could not close what the run entered: {text}"
        replace_note(error, note, note)
    return failure


def _forget(run: Execution, left: set[Entered]) -> None:
    """From the newest down, so that a walk does not look at all the rest each time."""
    still_open, newer = run.resources or [], []
    while left and still_open:
        if (each := still_open.pop()) in left:
            left.remove(each)
        else:
            newer.append(each)
    still_open += reversed(newer)
    run.resources = still_open or None
