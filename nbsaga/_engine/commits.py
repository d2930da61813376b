"""`step.commit`: no step that started before it is ever undone."""

from asyncio import Future
from functools import partial

from nbsaga._engine.asyncio_internals import EngineFuture
from nbsaga._engine.execution import Execution
from nbsaga._engine.looks import let_go
from nbsaga._engine.settling import has_ended, running, take_forgotten_error, wait_for_walk
from nbsaga._engine.starting import check_in_workflow, is_failing
from nbsaga._engine.state import Scope


def start_commit(run: Execution, scope: Scope) -> Future[None]:
    check_in_workflow(run, scope, "step.commit cannot be used", during_grace=True)
    done: EngineFuture[None] = EngineFuture(loop=run.loop)
    run.drive(_commit(run, scope, done))
    return done


async def _commit(run: Execution, scope: Scope, done: Future[None]) -> None:
    run.commits_asked_for = number = run.commits_asked_for + 1
    if run.journal.is_replaying:
        await run.until(lambda: run.commits >= number or not run.journal.is_replaying, key="replay")
        if run.commits >= number:
            _commit_what_was_entered(run)
            return None if done.done() else done.set_result(None)

    count, steps = len(run.steps), run.steps[run.committed :]
    for step in running(run, steps):
        if step.kind == "do":
            await run.until(partial(has_ended, run, step), key=step)
    if any(step.action.error is not None for step in steps):
        await run.come_to_rest()  # so that a failure can end its scope first
    while run.walking:
        await wait_for_walk(run, next(iter(run.walking)))

    if done.done() or is_failing(run, scope) or run.interruption is not None or run.gate.held:
        done.cancel()
        return
    holders = [holder for each in {scope, *(step.scope for step in steps)} for holder in each.error_holders]
    if (forgotten := take_forgotten_error(steps, holders)) is not None:
        done.set_exception(forgotten)
        return
    run.note("committed", count)
    if run.store_error is not None:
        done.cancel()
        return
    keep_steps(run, count)
    _commit_what_was_entered(run)
    done.set_result(None)


def keep_steps(run: Execution, count: int) -> None:
    """Give up the undos of the run's first `count` steps."""
    for step in run.steps[run.committed : count]:
        if not step.settled:
            step.settled = True
            let_go(run, step)
    run.committed, run.commits = max(run.committed, count), run.commits + 1


def _commit_what_was_entered(run: Execution) -> None:
    for entered in run.resources or ():
        entered.is_committed = True
