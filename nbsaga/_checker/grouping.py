"""Many failing scenarios, few causes."""

from collections.abc import Hashable
from dataclasses import dataclass, field

from nbsaga._checker.causes import CAUSES
from nbsaga._checker.finding import Finding, make_finding, place_to_mend
from nbsaga._checker.judge import Verdict
from nbsaga._checker.options import Options
from nbsaga._checker.targets import aims_at
from nbsaga._checker.trial import Lab, Trial
from nbsaga._engine import Fault

_RANKS = {cause: rank for rank, cause in enumerate(CAUSES)}


@dataclass
class Group:
    """The scenarios of one cause, of which only the one that shows it best is kept."""

    trial: Trial
    verdict: Verdict
    steps: dict[str, None] = field(default_factory=dict)
    # An accepted fault has shown it on the very step that is to blame.
    is_owned_up_to: bool = False


class Groups:
    def __init__(self, options: Options) -> None:
        self._options = options
        self._groups: dict[Hashable, Group] = {}
        self._raised: set[object] = set()

    def add(self, trial: Trial, verdict: Verdict) -> Group:
        cause, step = CAUSES[verdict.cause], verdict.step
        key = self._key(trial, verdict)
        # Accepting a fault must not excuse another step that shares the code, or a cause that is not known.
        if step is not None and cause.code in ("undo", "action") and cause.family != "race":
            is_excused = any(aims_at(fault, step) and self._accepts(fault) for fault in trial.faults)
            apart: Hashable = any(fault.matches(step.name) for fault in self._options.accept) and step.name
        else:
            step = None
            apart = is_excused = any(map(self._accepts, trial.faults))
        group = self._groups.setdefault((key, apart), Group(trial, verdict))
        if _clarity(trial, verdict) < _clarity(group.trial, group.verdict):
            group.trial, group.verdict = trial, verdict
        if step is not None:
            group.steps[step.name] = None
        group.is_owned_up_to |= is_excused
        return group

    def is_accepted(self, group: Group) -> bool:
        """A fault that only sets off the rollback does not excuse every wrong undo in it."""
        faults = group.trial.faults
        return group.is_owned_up_to or (bool(faults) and all(map(self._accepts, faults)))

    def findings(self, lab: Lab, *, accepted: bool) -> list[Finding]:
        groups = [group for group in self._groups.values() if self.is_accepted(group) == accepted]
        groups.sort(key=lambda group: _clarity(group.trial, group.verdict)[:2])
        findings = []
        for number, group in enumerate(groups):
            step = group.verdict.step
            others = [name for name in group.steps if step is None or name != step.name]
            findings.append(make_finding(self._options, lab, group.trial, group.verdict, number, others))
        return findings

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

    def _accepts(self, fault: Fault) -> bool:
        return any(
            accepted.matches(fault.step)
            and (accepted.phase, accepted.kind) == (fault.phase, fault.kind)
            and accepted.times in (None, fault.times)
            and accepted.occurrence in (None, fault.occurrence)
            and accepted.point in (None, fault.point)
            for accepted in self._options.accept
        )


def _clarity(trial: Trial, verdict: Verdict) -> tuple[int, ...]:
    # A plain error is the easiest way to see how the rollback was set off.
    subtle = sum(fault.kind != "error" for fault in trial.faults[:-1])
    return (
        trial.first is not None,
        len(trial.faults),
        trial.execution.walk_was_asked_for,
        _RANKS[verdict.cause],
        subtle,
    )
