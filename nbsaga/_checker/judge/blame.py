"""Which step is to blame for what a run left behind. The run is repeated, with a look after every attempt."""

from math import fsum, isclose
from types import FunctionType
from typing import Any, Literal, NamedTuple

from nbsaga._checker.lab.lab import Lab
from nbsaga._checker.lab.trial import Trial, aims_at
from nbsaga._checker.lab.witnesses import Recorder, Stretch
from nbsaga._checker.source import innermost
from nbsaga._checker.states import ABSENT, Path, Unreadable, differing_parts, parts_of, same, snapshot
from nbsaga._engine import StepState, variables_of

_MOST_FOLLOWED = 30


class Culprit(NamedTuple):
    """`by` says what last changed the state. Without a `step`, code outside the steps did, or it is unknown."""

    step: StepState | None
    by: Literal["do", "undo", "late", "workflow", "unknown"]
    # The undo changed a part that was there before, and that the action had left alone.
    overreaches: bool = False
    # An earlier step whose output the undo uses, and that has changed since it was returned.
    aliased: StepState | None = None


class Detective:
    def __init__(self, lab: Lab) -> None:
        self._lab = lab
        # The steps that are known to spoil a part, for runs in which parallel steps leave it open.
        self._known: set[tuple[Path, tuple[str, int]]] = set()
        self._followed: set[Path] = set()

    async def culprits(self, trial: Trial, expected: Any) -> list[Culprit]:
        """The steps of `trial` that are to blame for its not leaving the state `expected`."""
        paths = differing_parts(expected, trial.state)
        if not self._lab.options.accept:  # or an accepted cause could hide another
            paths = sorted(paths, key=self._followed.__contains__)[:_MOST_FOLLOWED]
            self._followed.update(paths)

        def watched(state: Any) -> Any:
            if isinstance(state, Unreadable) and not isinstance(trial.state, Unreadable):
                return ABSENT
            parts = parts_of(state)
            return {path: parts.get(path, ABSENT) for path in paths}

        recorder = Recorder(watched)
        again = await self._lab.trial("diagnosis", trial.faults, twice=bool(trial.first), witness=recorder)
        stretches = recorder.since(again.places_of("committed")[-1] if again.has_committed else 0)
        steps = {step.label: step for step in trial.execution.steps}
        found: dict[object, Culprit] = {}
        for path in paths if stretches else ():
            culprit = self._culprit(path, stretches, again)
            if culprit.step is not None:
                aliased = _alias_used_by(culprit.step, again, recorder.outputs)
                culprit = culprit._replace(step=steps.get(culprit.step.label), aliased=aliased)
            if culprit[:2] not in found or culprit.overreaches:
                found[culprit[:2]] = culprit
        named = [
            culprit for culprit in found.values() if culprit.step is not None or culprit.by == "workflow"
        ]
        return named or [Culprit(None, "unknown")]

    def _culprit(self, path: Path, stretches: list[Stretch], trial: Trial) -> Culprit:
        steps = trial.execution.steps
        values = [stretch.state[path] for stretch in stretches]
        moves = moves_in(values)
        if trial.lacks_a_commit and moves and (actors := stretches[moves[-1]].actors):
            return Culprit(steps[min(actors)[0] - 1], "undo")
        if same(values[0], values[-1]):
            return Culprit(None, "unknown")
        for order, role in stretches[moves[-1]].actors:
            if role == "late":
                return Culprit(steps[order - 1], "late")
        moves_of: dict[int, list[int]] = {}
        for move in moves:
            for order, _ in stretches[move].actors:
                moves_of.setdefault(order, []).append(move)
        orders = sorted(moves_of, reverse=True)
        guilty = [order for order in orders if net_change(values, moves_of[order])] or [
            order for order in orders if not same(values[moves_of[order][0] - 1], values[moves_of[order][-1]])
        ]
        if not guilty:
            return Culprit(None, "unknown" if trial.execution.resources_closed else "workflow")
        step = steps[guilty[0] - 1]
        company = {order for move in moves_of[step.order] for order, _ in stretches[move].actors}
        suspects = [steps[order - 1] for order in guilty if order in company]
        if len(suspects) == 1:
            self._known.add((path, step.label))
        else:
            step = max(suspects, key=lambda each: self._suspicion(each, path, trial))
        undoings = [(step.order, "undo") in stretches[move].actors for move in moves_of[step.order]]
        overreaches = all(undoings) and step.action.returned and values[0] is not ABSENT
        return Culprit(step, "undo" if any(undoings) else "do", overreaches)

    def _suspicion(self, step: StepState, path: Path, trial: Trial) -> tuple[bool, ...]:
        is_struck = any(aims_at(fault, step) and fault.kind != "slow" for fault in trial.faults)
        return (path, step.label) in self._known, is_struck, step.undo is None


def moves_in(values: list[Any]) -> list[int]:
    """The places at which a part of the state has another value than just before."""
    return [i for i in range(1, len(values)) if not same(values[i - 1], values[i])]


def net_change(values: list[Any], moves: list[int]) -> bool | None:
    """Whether these changes to a number add up to something, in whatever order. None if it is no number."""
    numbers = [0 if value is ABSENT else value for value in values]
    if not all(type(number) in (int, float) for number in numbers):
        return None
    return not isclose(fsum(numbers[i] for i in moves), fsum(numbers[i - 1] for i in moves))


def _alias_used_by(step: StepState, trial: Trial, copies: dict[int, Any]) -> StepState | None:
    handler = step.undo and innermost(step.undo.function)
    if not isinstance(handler, FunctionType):
        return None
    used = {id(value) for variables in variables_of(handler)[:2] for value in variables.values()}
    for earlier in trial.execution.steps[: step.order - 1]:
        copy = copies.get(earlier.order)
        if copy is not None and id(earlier.result) in used and not same(copy, snapshot(earlier.result)):
            return earlier
    return None
