"""Whether a trial went wrong, and why."""

from dataclasses import dataclass, replace
from itertools import product
from typing import Any, Literal, TypeAlias

from nbsaga._checker.judge.blame import Culprit, Detective
from nbsaga._checker.judge.slips import may_lack_details, slip_in
from nbsaga._checker.lab.aiming import FaultSet, aims_at, struck_by
from nbsaga._checker.lab.lab import Lab
from nbsaga._checker.lab.trial import Trial
from nbsaga._checker.lab.witnesses import Recorder
from nbsaga._checker.options import Options
from nbsaga._checker.states import differing_parts, same
from nbsaga._engine import Fault, StepState

FindingKind: TypeAlias = Literal[
    "stuck", "leftover", "diverged", "clobbered", "broken", "race", "invariant", "hang"
]

# After these the callable was not called, and the saga was told so: whatever it then completes with, it chose.
_PLAIN = ("error", "timeout")
_MOST_REFERENCES = 32


@dataclass(frozen=True)
class Verdict:
    """`cause` is a key of `causes.CAUSES`."""

    kind: FindingKind
    cause: str
    step: StepState | None = None
    # The state that the run should have left, and the run that shows it, if that is another.
    expected: Any = None
    reference: Trial | None = None
    other_step: StepState | None = None
    slip: BaseException | None = None


class Judge:
    def __init__(self, options: Options, lab: Lab) -> None:
        # The classes of which a bare instance was not enough for the workflow's `except` block.
        self.too_bare: dict[str, None] = {}
        self._lab = lab
        self._detective = Detective(options, lab)
        self._references: dict[FaultSet, Trial] = {}
        self._passages: dict[tuple[FaultSet, bool], dict[int, list[Any]]] = {}

    async def verdicts(self, trial: Trial, accepted: frozenset[Fault] = frozenset()) -> list[Verdict]:
        """One for each cause. `accepted` are those of its faults that are known to do harm without the others."""
        if trial.hang is not None:
            call = trial.hang.call
            who = "workflow" if call is None else call.phase
            return [Verdict("hang", "endless" if trial.hang.is_endless else f"{who}-hangs", trial.hang.step)]
        verdicts = self._slips(trial)
        if trial.status == "stuck":
            failed = trial.execution.failed_undos().items()
            is_excused = any(self._is_too_bare(error, step.action.error, trial) for step, error in failed)
            return verdicts if is_excused else verdicts + _why_stuck(trial)
        if trial.status != "complete":
            verdicts += await self._leftovers(trial, accepted)
        elif trial.faults and trial.first is None:
            verdicts += await self._divergence(trial, accepted)
        if trial.violation is not None and not verdicts:
            return [Verdict("invariant", "invariant", _last_struck(trial))]
        return verdicts

    def _slips(self, trial: Trial) -> list[Verdict]:
        slip = slip_in(trial)
        if slip is None or self._is_too_bare(slip, slip.__context__, trial):
            return []
        return [Verdict("broken", "broken", _last_struck(trial), slip=slip)]

    def _is_too_bare(self, slip: BaseException, caught: BaseException | None, trial: Trial) -> bool:
        if is_bare := may_lack_details(slip, caught, trial):
            self.too_bare[type(caught).__name__] = None
        return is_bare

    async def _leftovers(self, trial: Trial, accepted: frozenset[Fault]) -> list[Verdict]:
        allowed = [trial.before] if trial.committed_at is None else await self._after_the_commit(trial)
        if not allowed or any(same(state, trial.state) for state in allowed):
            return []
        expected = allowed[0]
        if len(allowed) > 1:
            expected = min(allowed, key=lambda state: len(differing_parts(state, trial.state)))
        last = trial.faults[-1] if trial.faults else None
        if last is not None and last.phase == "undo" and not accepted:
            # Without this fault the rollback was clean.
            culprits = [Culprit(struck_by(last, trial.execution), "late" if last.kind == "late" else "undo")]
        else:
            culprits = await self._detective.culprits(trial, expected)
        return [
            Verdict(
                "leftover" if trial.first is None else "clobbered",
                _leftover_cause(trial, culprit),
                culprit.step or _last_struck(trial),
                expected,
                other_step=culprit.aliased,
            )
            for culprit in culprits
        ]

    async def _after_the_commit(self, trial: Trial) -> list[Any]:
        """The states that the run passes through from its last commit on, when it has fewer of its faults.

        Beside a step that fails, others may go on: so it is also run with that step slow.
        """
        faults = trial.faults
        allowed: list[Any] = []
        commits = sum(event.name == "committed" for event in trial.execution.journal.events)
        forms = [faults[:size] for size in range(len(faults))]
        slow = [
            replace(fault, kind="slow", delay="1 day", point=None, error=None)
            if fault.phase == "do"
            else fault
            for fault in faults
        ]
        forms += [(*faults[:size], *slow[size:]) for size in range(len(faults))]
        for form in [*forms, faults]:
            if form is faults and allowed:  # it stands for itself only where no other run gets to its commit
                break
            allowed += (await self._passage(form, trial.first is not None)).get(commits, [])
            if any(same(state, trial.state) for state in allowed):
                break
        return allowed

    async def _passage(self, faults: FaultSet, twice: bool) -> dict[int, list[Any]]:
        """For each commit of a run, by its number, the states from there until the workflow's end."""
        if (faults, twice) not in self._passages:
            recorder = Recorder()
            reference = await self._lab.trial(faults, judged=False, twice=twice, witness=recorder)
            self._lab.log("reference", reference)
            events, stretches = reference.execution.journal.events, recorder.stretches
            end = next(
                (at for at, event in enumerate(events) if event.name == "workflow_failed"), len(events)
            )
            commits = [at for at, event in enumerate(events) if event.name == "committed"]
            states = [stretch.state for stretch in stretches if stretch.place <= end]
            if len(self._passages) > _MOST_REFERENCES:
                self._passages.popitem()
            self._passages[faults, twice] = {
                number: states[sum(stretch.place <= at for stretch in stretches) - 1 :]
                for number, at in enumerate(commits, 1)
            }
        return self._passages[faults, twice]

    async def _divergence(self, trial: Trial, accepted: frozenset[Fault]) -> list[Verdict]:
        baseline = self._lab.baseline
        assert baseline is not None
        if same(baseline.state, trial.state):
            return []
        # A long delay has passed by itself, and the path that it opens is what a later fault is measured by.
        accepted |= {fault for fault in trial.faults[:-1] if fault.delay is not None}
        suspects = [
            f for f in trial.faults if f.kind not in _PLAIN and f not in accepted and trial.plan.has_fired(f)
        ]
        if not suspects:
            return []
        expected = baseline
        # A workflow that takes another path when a step misses its deadline has chosen what it completes with.
        has_chosen = any(fault.delay is not None for fault in suspects)
        for choice in product(*(_harmless_forms(fault, fault in accepted) for fault in trial.faults)):
            reference = await self._reference(tuple(fault for fault in choice if fault is not None))
            if reference.status == "complete":
                if same(reference.state, trial.state):
                    return []
                if _outcomes(reference) == _outcomes(trial):
                    has_chosen = False
                    expected = expected if _outcomes(expected) == _outcomes(trial) else reference
        if has_chosen:
            return []
        step = struck_by(suspects[-1], trial.execution)
        return [
            Verdict("diverged", _divergence_cause(trial, suspects[-1], step), step, expected.state, expected)
        ]

    async def _reference(self, faults: FaultSet) -> Trial:
        if not faults and self._lab.baseline is not None:
            return self._lab.baseline
        reference = self._references.pop(faults, None)
        if reference is None:
            reference = await self._lab.trial(faults, judged=False)
            self._lab.log("reference", reference)
        self._references[faults] = reference
        if len(self._references) > _MOST_REFERENCES:
            del self._references[next(iter(self._references))]
        return reference


def _harmless_forms(fault: Fault, is_accepted: bool) -> list[Fault | None]:
    forms: list[Fault | None] = [fault] if is_accepted or fault.kind == "timeout" else []
    forms += [None, replace(fault, kind="error", point=None, delay=None)]
    return [*forms, replace(fault, kind="timeout", delay=None)] if fault.kind in ("late", "slow") else forms


def _outcomes(trial: Trial) -> set[Any]:
    return {(step.label, step.action.returned) for step in trial.execution.steps}


def _last_struck(trial: Trial) -> StepState | None:
    return struck_by(trial.faults[-1], trial.execution) if trial.faults else None


def _kinds_on(trial: Trial, step: StepState, phase: str) -> set[str]:
    return {fault.kind for fault in trial.plan.fired if fault.phase == phase and aims_at(fault, step)}


def _why_stuck(trial: Trial) -> list[Verdict]:
    verdicts = []
    for step, error in trial.execution.failed_undos().items():
        if isinstance(error, NotImplementedError):
            cause = "stub"
        elif isinstance(error, NameError) and "is not defined" in str(error):
            cause = "raises"
        elif _kinds_on(trial, step, "undo") & {"lost-reply", "partial", "late"}:
            cause = "raises-again"
        else:
            cause = "raises" if step.action.returned else "raises-without-output"
        verdicts.append(Verdict("stuck", cause, step, trial.before))
    running = next((step for step in reversed(trial.execution.steps) if step.still_running), None)
    return verdicts or [Verdict("stuck", "still-running", running, trial.before)]


def _divergence_cause(trial: Trial, fault: Fault, step: StepState | None) -> str:
    if fault.kind == "slow":
        return "race"
    if step is not None and fault.phase == "undo":
        return "undo-halfway" if fault.kind == "partial" else "undo-repeats"
    if step is not None and step.settled:  # a scope has undone it
        return "late" if fault.kind == "late" else "depends"
    if step is None or not step.action.returned:
        return "caught"
    return "late-retry" if fault.kind == "late" else "retry"


def _leftover_cause(trial: Trial, culprit: Culprit) -> str:
    step, by = culprit[:2]
    if step is None:
        return "outside-steps" if by == "workflow" else "unknown"
    if step.undo is None:
        return "no-undo"
    on_action, on_undo = _kinds_on(trial, step, "do"), _kinds_on(trial, step, "undo")
    if on_undo and (by != "late" or "late" in on_undo):
        if on_undo & {"lost-reply", "late"}:
            return "undo-repeats"
        return "undo-halfway" if "partial" in on_undo else "undo-order"
    if by == "late":
        return "late"
    if culprit.aliased is not None:
        return "alias"
    if trial.first is not None:
        return "clobbers" if by == "undo" else "second-leftover"
    if culprit.overreaches:
        return "removes-others"
    if step.action.returned:
        return "retry-leftover" if on_action & {"lost-reply", "partial"} else "incomplete"
    if "lost-reply" in on_action:
        return "no-output"
    # An action that fails by itself may have got part of the way, too.
    return "halfway" if "partial" in on_action or by == "do" else "never-happened"
