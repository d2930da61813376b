"""`step.commit`: no step that started before it is ever undone."""

from asyncio import Future
from functools import partial

from nbsaga._engine.admission import check_in_workflow, is_failing
from nbsaga._engine.asyncio_internals import EngineFuture
from nbsaga._engine.execution import Execution
from nbsaga._engine.forgotten import hand_over_error, take_forgotten_error
from nbsaga._engine.looks import let_go
from nbsaga._engine.settling import has_ended, running, wait_for_walk
from nbsaga._engine.state import Scope


def start_commit(run: Execution, scope: Scope) -> Future[None]:
    check_in_workflow(run, scope, "step.commit cannot be used", during_grace=True)
    done: EngineFuture[None] = EngineFuture(loop=run.loop)
    run.drive(_commit(run, scope, done))
    return done


async def _commit(run: Execution, scope: Scope, done: Future[None]) -> None:
    if run.storage is None or not await run.storage.replays_commit():
        count = await _wait_for_steps(run, scope, done)
        if count is not None:
            run.note("committed", count)
        if count is None or run.store_error is not None:
            if not done.done():  # to cancel it would mark its error as seen
                done.cancel()
            return
        keep_steps(run, count)
    for entered in run.resources or ():
        entered.is_committed = True
    if not done.done():
        done.set_result(None)


async def _wait_for_steps(run: Execution, scope: Scope, done: Future[None]) -> int | None:
    """Gives how many steps are to be kept, or None if the commit is off. A forgotten error goes to `done`."""

    def is_off() -> bool:
        is_stopping = run.interruption is not None or run.gate.held or not run.goes_forward
        return done.done() or is_stopping or is_failing(run, scope)

    def has_moved() -> bool:
        return len(run.steps) > count or not run.journal.is_replaying or is_off()

    while True:
        is_live, count, steps = not run.journal.is_replaying, len(run.steps), run.steps[run.committed :]
        for step in running(run, steps):
            if step.kind == "do":
                await run.until(partial(has_ended, run, step), key=step)
        if any(step.action.error is not None for step in steps):
            await run.come_to_rest()  # so that a failure can end its scope first
        while run.walking:
            await wait_for_walk(run, next(iter(run.walking)))
        if is_off():
            return None
        scopes = dict.fromkeys([*(step.scope for step in steps), scope])
        if (forgotten := take_forgotten_error(each.error_holders for each in scopes)) is not None:
            # In case nothing awaits the commit either.
            scope.may_have_work_left = True
            hand_over_error(done, forgotten, scope.error_holders)
            return None
        if is_live:
            return count
        # The record lacks this commit, and steps that came before it may have yet to get their order.
        await run.until(has_moved, key="replay")


def keep_steps(run: Execution, count: int) -> None:
    """Give up the undos of the run's first `count` steps."""
    for step in run.steps[run.committed : count]:
        if not step.settled:
            step.settled = True
            let_go(run, step)
    run.committed, run.commits = max(run.committed, count), run.commits + 1
