"""Many failing scenarios, few causes."""

from collections.abc import Hashable
from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple, TypeAlias

from nbsaga._checker.judge.causes import CAUSES
from nbsaga._checker.lab.trial import Trial, aims_at
from nbsaga._checker.options import Options
from nbsaga._checker.source import Place, place_of, place_raised
from nbsaga._engine import StepState

FindingKind: TypeAlias = Literal[
    "stuck", "leftover", "diverged", "clobbered", "broken", "race", "invariant", "hang"
]


class Verdict(NamedTuple):
    """`cause` is a key of `CAUSES`."""

    kind: FindingKind
    cause: str
    step: StepState | None = None
    # The state that the run should have left, and the run that shows it, if that is another.
    expected: Any = None
    reference: Trial | None = None
    other_step: StepState | None = None
    slip: BaseException | None = None


@dataclass
class Group:
    """The scenarios of one cause, of which only the one that shows it best is kept."""

    trial: Trial
    verdict: Verdict
    is_accepted: bool
    # Less is clearer.
    clarity: tuple[int, ...]
    # The number of the first set that shows it, in all and in each step that has it.
    first: int
    steps: dict[str, int] = field(default_factory=dict)


class Groups:
    def __init__(self, options: Options) -> None:
        self._options = options
        self._groups: dict[Hashable, Group] = {}
        self._raised: set[object] = set()

    def add(self, trial: Trial, verdict: Verdict, number: int) -> Group:
        """`number` orders the sets, so that what is reported does not depend on the order of the runs."""
        step = (
            verdict.step
            if CAUSES[verdict.cause].code in ("undo", "action") and verdict.cause != "race"
            else None
        )
        hits = [fault for fault in trial.faults if self._options.accepts(fault)]
        # A fault that only sets off the rollback does not excuse every wrong undo in it.
        is_accepted = any(
            step is None or len(hits) == len(trial.faults) or aims_at(hit, step) for hit in hits
        )
        # A plain error is the easiest way to see how the rollback was set off.
        subtle = sum(fault.kind != "error" for fault in trial.faults[:-1])
        subtle += sum(fault.kind == "interrupt" or fault.error is not None for fault in trial.faults)
        clarity = (
            bool(trial.first),
            len(trial.faults),
            trial.resumed,
            [*CAUSES].index(verdict.cause),
            subtle,
            number,
        )
        key = self._key(trial, verdict), is_accepted
        group = self._groups.setdefault(key, Group(trial, verdict, is_accepted, clarity, number))
        if clarity < group.clarity:
            group.trial, group.verdict, group.clarity = trial, verdict, clarity
        group.first = min(group.first, number)
        if step is not None:
            group.steps[step.name] = min(number, group.steps.get(step.name, number))
        return group

    def in_order(self, *, accepted: bool) -> list[Group]:
        groups = [group for group in self._groups.values() if group.is_accepted == accepted]
        return sorted(groups, key=lambda group: (*group.clarity[:2], group.first))

    def _key(self, trial: Trial, verdict: Verdict) -> Hashable:
        family = CAUSES[verdict.cause].family or verdict.cause
        if family == "race":
            return family
        place = place_to_mend(self._options, trial, verdict)
        if family == "invariant":
            # Without a state to follow, all that tells causes apart is the way in which the run ended.
            return place, trial.status == "complete", any(fault.phase == "undo" for fault in trial.faults)
        code = place or (verdict.step and verdict.step.name)
        if verdict.kind == "stuck" and verdict.step is not None and verdict.step.undo is not None:
            # "Not found" when there was nothing to undo, and again once it is undone, has one mend.
            raised = code, type(verdict.step.undo.error)
            if family == "raises":
                self._raised.add(raised)
            elif verdict.cause == "raises-again" and raised in self._raised:
                family = "raises"
        return family, code


def place_to_mend(options: Options, trial: Trial, verdict: Verdict) -> Place | None:
    code, step = CAUSES[verdict.cause].code, verdict.step
    if code == "invariant":
        return (trial.violation and place_raised(trial.violation)) or place_of(options.invariant)
    if code == "workflow" or step is None:
        return (verdict.slip and place_raised(verdict.slip)) or place_of(options.saga._definition.workflow)
    if code == "action":
        return place_of(step.action.function) if step.kind == "do" else None
    return place_of(step.undo and step.undo.function)
