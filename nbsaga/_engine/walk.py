"""The walk: undo the started steps in reverse order of start."""

from __future__ import annotations

from collections.abc import Iterator
from typing import TYPE_CHECKING

from nbsaga._engine.action import STEPS_PER_TURN, Action
from nbsaga._engine.undo import Undo

if TYPE_CHECKING:
    from nbsaga._engine.execution import Execution


async def walk(execution: Execution, steps: list[Action]) -> None:
    """`steps` is what `steps_to_walk` gave. An undo starts only once the undos that it depends on have ended."""
    for count, (newest, ready) in enumerate(_waves(steps, execution.definition.parallel), 1):
        if _must_stop(execution):
            break
        for step in ready:
            _start_undo(execution, step)
        undo = newest.undo
        if undo is not None and not undo.done:
            await execution.until(lambda: undo.done or _must_stop(execution))  # noqa: B023
        elif execution.loop_is_starved or not count % STEPS_PER_TURN:
            await execution.breathe()
    if execution.live:
        await execution.until(lambda: not execution.live or execution.abandoned)


def steps_to_walk(execution: Execution) -> list[Action]:
    """The steps that are owed an undo, and those still running that an undo must not overtake, newest first."""
    steps: list[Action] = []
    for step in execution.steps:
        if step.owed or (steps and step.stray is not None and step.strays and not step.settled):
            steps.append(step)
    steps.reverse()
    return steps


def _waves(steps: list[Action], parallel: bool) -> Iterator[tuple[Action, list[Action]]]:
    """Each step in turn, with the steps whose undos may start once all newer ones than it are undone."""
    if not parallel:
        yield from ((step, [step]) for step in steps)
        return
    by_end = sorted(steps, key=lambda step: step.ended_after)
    for newest in steps:
        ready = []
        while by_end and by_end[-1].ended_after >= newest.order:
            ready.append(by_end.pop())
        yield newest, sorted(ready, key=lambda step: -step.order)


def _start_undo(execution: Execution, step: Action) -> None:
    if step.undo is not None and step.undo.walk == execution.walks:
        return  # a process that died had started it
    if (step.stray is not None or step.undo is not None) and step.strays:
        # An undo that overtakes its own action leaves the effect behind.
        execution.note("undo_blocked", step.order, phase="undo")
        execution.undo_has_failed = True
    elif step.handler is not None and not execution.abandoned:
        undo = Undo(step)
        execution.live[undo] = None
        undo.begin()


def _must_stop(execution: Execution) -> bool:
    return execution.abandoned or (execution.undo_has_failed and execution.definition.stop_on_error)
