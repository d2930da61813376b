"""The walk: undo the started steps in reverse order of start."""

from __future__ import annotations

from functools import partial
from typing import TYPE_CHECKING

from nbsaga._engine.action import STEPS_PER_TURN, Action
from nbsaga._engine.undo import Undo

if TYPE_CHECKING:
    from nbsaga._engine.execution import Execution


async def walk(execution: Execution, steps: list[Action]) -> None:
    """Undo `steps`, which are newest first: each only once all newer ones are undone, or together with them."""
    together = _by_end(steps) if execution.definition.parallel else None
    for count, newest in enumerate(steps, 1):
        if execution.abandoned or (execution.undo_has_failed and execution.definition.stop_on_error):
            break
        if together is None:
            _start_undo(execution, newest)
        else:
            for step in _take_those_that_overlap(together, newest):
                _start_undo(execution, step)
        if execution.live:
            await execution.until(partial(_is_past, execution, newest))
        if execution.loop_is_starved or not count % STEPS_PER_TURN:
            await execution.breathe()
    if execution.live:
        await execution.until(lambda: not execution.live or execution.abandoned)


def steps_to_walk(execution: Execution) -> list[Action]:
    """The steps that are owed an undo, and those still running that an undo must not overtake, newest first."""
    steps: list[Action] = []
    for step in execution.steps:
        if not step.settled and (step.owed or (steps and step.stray is not None and step.strays)):
            steps.append(step)
    steps.reverse()
    return steps


def _by_end(steps: list[Action]) -> list[Action]:
    return sorted(steps, key=lambda step: step.ended_after)


def _take_those_that_overlap(by_end: list[Action], newest: Action) -> list[Action]:
    """The steps that had not ended when `newest` started, so that their undos need not wait for its undo."""
    taken = []
    while by_end and by_end[-1].ended_after >= newest.order:
        taken.append(by_end.pop())
    return sorted(taken, key=lambda step: -step.order)


def _start_undo(execution: Execution, step: Action) -> None:
    if step.undo is not None and step.undo.walk == execution.walks:
        return  # a process that died had started it
    if execution.has_had_strays and step.strays:
        # An undo that overtakes its own action leaves the effect behind.
        execution.note("undo_blocked", step.order, phase="undo")
        execution.undo_has_failed = True
    elif step.undo is not None and step.undo.has_returned_late:
        step.settled = True
        execution.note("undo_done", step.order, phase="undo")
    elif step.handler is not None and not execution.abandoned:
        Undo(step).begin()


def _is_past(execution: Execution, step: Action) -> bool:
    return step.undo is None or step.undo.done or execution.abandoned
