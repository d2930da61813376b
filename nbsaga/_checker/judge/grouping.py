"""Many failing scenarios, few causes."""

from collections.abc import Hashable
from dataclasses import dataclass, field

from nbsaga._checker.judge.causes import CAUSES
from nbsaga._checker.judge.judge import Verdict
from nbsaga._checker.lab.aiming import aims_at
from nbsaga._checker.lab.trial import Trial
from nbsaga._checker.options import Options
from nbsaga._checker.source import Place, place_of, place_raised

_RANKS = {cause: rank for rank, cause in enumerate(CAUSES)}


@dataclass
class Group:
    """The scenarios of one cause, of which only the one that shows it best is kept."""

    trial: Trial
    verdict: Verdict
    is_accepted: bool
    # Less is clearer.
    clarity: tuple[int, ...]
    # The steps that have the cause, each with the number of the first set that shows it there.
    steps: dict[str, int] = field(default_factory=dict)
    first: int = 0


class Groups:
    def __init__(self, options: Options) -> None:
        self._options = options
        self._groups: dict[Hashable, Group] = {}
        self._raised: set[object] = set()

    def add(self, trial: Trial, verdict: Verdict, number: int) -> Group:
        """`number` orders the sets, so that what is reported does not depend on the order of the runs."""
        cause = CAUSES[verdict.cause]
        step = verdict.step if cause.code in ("undo", "action") and cause.family != "race" else None
        hits = [fault for fault in trial.faults if self._options.accepts(fault)]
        # A fault that only sets off the rollback does not excuse every wrong undo in it.
        is_accepted = any(
            step is None or len(hits) == len(trial.faults) or aims_at(hit, step) for hit in hits
        )
        clarity = _clarity(trial, verdict, number)
        key = self._key(trial, verdict), is_accepted
        group = self._groups.setdefault(key, Group(trial, verdict, is_accepted, clarity, first=number))
        if clarity < group.clarity:
            group.trial, group.verdict, group.clarity = trial, verdict, clarity
        group.first = min(group.first, number)
        if step is not None:
            group.steps[step.name] = min(number, group.steps.get(step.name, number))
        return group

    @property
    def has_findings(self) -> bool:
        return not all(group.is_accepted for group in self._groups.values())

    def in_order(self, *, accepted: bool) -> list[Group]:
        groups = [group for group in self._groups.values() if group.is_accepted == accepted]
        return sorted(groups, key=lambda group: (*group.clarity[:2], group.first))

    def _key(self, trial: Trial, verdict: Verdict) -> Hashable:
        family = CAUSES[verdict.cause].family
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


def _clarity(trial: Trial, verdict: Verdict, number: int) -> tuple[int, ...]:
    # A plain error is the easiest way to see how the rollback was set off.
    subtle = sum(fault.kind != "error" for fault in trial.faults[:-1])
    subtle += sum(fault.kind == "interrupt" or fault.error is not None for fault in trial.faults)
    return trial.first is not None, len(trial.faults), trial.resumed, _RANKS[verdict.cause], subtle, number
