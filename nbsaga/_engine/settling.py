"""Waiting for what a scope has left running: after it has returned, or after it has failed."""

from collections.abc import Iterable
from functools import partial

from nbsaga._engine.execution import Execution
from nbsaga._engine.forgotten import take_forgotten_error
from nbsaga._engine.leftovers import wait_before_undoing, wait_for_leftovers
from nbsaga._engine.state import Scope, StepState


async def wait_for_the_rest(run: Execution, scope: Scope) -> BaseException | None:
    """After a scope has returned. Gives a failure that nothing took."""

    def gives_up() -> bool:
        return run.interruption is not None or scope.error is not None

    for step in scope.steps:
        if step.kind != "do" and is_running(run, step) and (step.starter or run.task) is scope.task:
            run.stop(step.action, cancel=True)
    while not gives_up():
        for step in running(run, scope.steps):
            await run.until(lambda: not is_running(run, step) or gives_up(), key=step)  # noqa: B023
        while scope.branches and not gives_up():
            branch = next(reversed(scope.branches))
            await run.until(lambda: branch not in scope.branches or gives_up(), key=branch)  # noqa: B023
        if scope.may_have_work_left:
            given_up = [
                step for step in scope.steps if step.action.take_late_result or step.action.error is not None
            ]
            await wait_for_leftovers(run, given_up, run.definition.grace, gives_up)
            await run.come_to_rest()
        if not (scope.branches or running(run, scope.steps)):
            error = take_forgotten_error([scope.error_holders])
            for inner in _left_open(scope):
                error = await wait_for_the_rest(run, inner) if error is None else error
            return error
    return None


def _left_open(scope: Scope) -> list[Scope]:
    """The scopes in it whose block will not end, as when a loop has broken out of their generator."""
    return [
        inner
        for inner in scope.children
        if not inner.has_ended and inner.task is not None and (inner.task is scope.task or inner.task.done())
    ]


async def give_grace(run: Execution, scope: Scope, *, cancel: bool = False) -> None:
    """Start no retry, and end sleeps and event waits. Running attempts get the grace, and are then cancelled.

    An undo that overtook its own action would leave the effect behind.
    """
    grace, steps = run.definition.grace, scope.all_steps()
    deadline = run.clock.timer_time() + grace
    live = running(run, steps)
    for step in live:
        run.stop_step(step, cancel=cancel or step.kind != "do")
    if live or run.interruption is not None:
        await run.next_turn()
    for step in live:
        await run.until(partial(has_ended, run, step), max(deadline - run.clock.timer_time(), 0), step)
    for step in running(run, live):
        run.stop_step(step, cancel=True)
    for step in live:
        await run.until(partial(has_ended, run, step), key=step)
    for inner in scope.family()[1:] if run.walking else ():
        await wait_for_walk(run, inner)
    await wait_before_undoing(run, steps, max(deadline - run.clock.timer_time(), 0))


async def wait_for_walk(run: Execution, scope: Scope) -> None:
    await run.until(lambda: scope not in run.walking, key=scope)


def is_running(run: Execution, step: StepState) -> bool:
    """In a replay, a step has no order until the record has come to it."""
    return step.action in run.live or not (step.order or step.future.done() or run.abandoned)


def running(run: Execution, steps: Iterable[StepState]) -> list[StepState]:
    return [step for step in steps if not step.ended_after and is_running(run, step)]


def has_ended(run: Execution, step: StepState) -> bool:
    return not is_running(run, step)
