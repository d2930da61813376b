"""A step from its start to its end."""

import asyncio
from functools import partial
from typing import Any

from nbsaga._engine.admission import admit, follow_error_of_branch
from nbsaga._engine.assigned import action_has_ended
from nbsaga._engine.execution import Execution
from nbsaga._engine.forgotten import hand_over_error
from nbsaga._engine.looks import let_go, look_after
from nbsaga._engine.retries import with_retries
from nbsaga._engine.state import StepState


def start_step(run: Execution, step: StepState) -> asyncio.Future[Any]:
    if not admit(run, step):
        run.loop.call_soon(step.future.cancel)
        return step.future
    step.scope.steps.append(step)
    if run.storage is None or not run.storage.replays(step):
        run.drive(run_step(run, step))
    step.is_left_to_itself = True
    return step.future


async def run_step(run: Execution, step: StepState, wait: int | None = None) -> None:
    """`wait` is what is left until the next retry of a step that was recovered."""
    action = step.action
    try:
        if not step.order:
            enrol(run, step)
        if step.kind != "do":
            end_with_its_awaiter(run, step)
        await with_retries(run, step, action, wait)
        if step.watched:
            action_has_ended(step)
        if step.looks is not None:
            await look_after(run, step, step.looks)
        if action.cancelled:
            # The workflow has to wait here, or its own cancellation would strike its `finally` block.
            await run.next_turn()
        if run.storage is not None:
            await run.storage.wait_for_rest()
        end_step(run, step, action.outcome)
    finally:
        if run.live.pop(action, None) is not None:
            run.wake(step)
            if step.watched:
                action_has_ended(step)


def enrol(run: Execution, step: StepState) -> None:
    """Give the step its place in the order of start."""
    run.steps.append(step)
    step.order = len(run.steps)
    step.occurrence = run.occurrences[step.name] = run.occurrences.get(step.name, 0) + 1
    run.live[step.action] = step
    run.note("step_started", step.order, "do", 0, step.info)


def end_with_its_awaiter(run: Execution, step: StepState) -> None:
    step.future.on_cancel = partial(run.stop, step.action, cancel=True)
    if step.future.cancelled():
        step.future.on_cancel()


def end_step(run: Execution, step: StepState, outcome: str) -> None:
    """Write the step's end, and hand its outcome to the workflow."""
    future, error = step.future, step.action.error
    step.ended_after, future.on_cancel = len(run.steps), None
    if outcome == "failed" and error is not None:
        run.note("step_failed", step.order, "do", 0, run.describer.error(error, step.sensitive))
        run.failures.append(step)
        run.raised_by[id(error)] = step.order
    elif outcome == "complete":
        run.note("step_complete", step.order, "do", 0, step.result_text)
    else:
        run.note("step_cancelled", step.order, "do")
    del run.live[step.action]
    if not run.quiet:
        # These hold what they read, which may be large. Only the checker looks at them again.
        del step.action.function
        if step.looks is not None:
            del step.looks.first.function
    if not step.action.attempts:
        let_go(run, step)
    if outcome == "cancelled" or step.action.cancelled or future.done():
        future.cancel()
    elif error is None:
        future.set_result(step.result)
    else:
        hand_over_error(future, error, step.scope.error_holders)
        follow_error_of_branch(run, step.starter)
    run.wake(step)
