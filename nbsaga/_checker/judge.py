"""Whether a trial went wrong, and why."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from itertools import product
from typing import Any, Literal, TypeAlias

from nbsaga._checker.blame import Culprit, Detective
from nbsaga._checker.options import Options
from nbsaga._checker.scenarios import Purpose
from nbsaga._checker.states import same
from nbsaga._checker.targets import FaultSet, aims_at, struck_by
from nbsaga._checker.trial import Lab, Trial
from nbsaga._engine import Fault, StepState

FindingKind: TypeAlias = Literal["stuck", "leftover", "diverged", "clobbered", "invariant", "hang"]

# After these the callable was not called, and the saga was told so: whatever it then completes with, it chose.
_PLAIN = ("error", "timeout")
_MOST_REFERENCES = 32


@dataclass(frozen=True)
class Verdict:
    """`cause` is a key of `causes.CAUSES`. `expected` is the run whose state a diverged one should have."""

    kind: FindingKind
    cause: str
    step: StepState | None = None
    expected: Trial | None = None


class Judge:
    def __init__(self, options: Options, lab: Lab, log: Callable[[Purpose, Trial], None]) -> None:
        self._options = options
        self._lab = lab
        self._log = log
        self._detective = Detective(options, lab)
        self._references: dict[FaultSet, Trial] = {}

    async def verdicts(self, trial: Trial, accepted: frozenset[Fault] = frozenset()) -> list[Verdict]:
        """One for each cause. `accepted` are those of its faults that are known to do harm without the others."""
        if trial.hang is not None:
            call = trial.hang.call
            cause = (
                "endless" if trial.hang.is_endless else f"{'workflow' if call is None else call.phase}-hangs"
            )
            return [Verdict("hang", cause, trial.hang.step)]
        if trial.status == "stuck":
            return _why_stuck(trial)
        if trial.status != "complete":
            if not same(trial.before, trial.state):
                return await self._why_leftover(trial, accepted)
        elif trial.faults and (verdict := await self._divergence(trial, accepted)) is not None:
            return [verdict]
        if trial.violation is not None:
            return [Verdict("invariant", "invariant", _last_struck(trial))]
        return []

    async def _why_leftover(self, trial: Trial, accepted: frozenset[Fault]) -> list[Verdict]:
        last = trial.faults[-1] if trial.faults else None
        if last is not None and last.phase == "undo" and not accepted:
            # Without this fault the rollback was clean.
            culprits = [Culprit(struck_by(last, trial.execution), "late" if last.kind == "late" else "undo")]
        else:
            culprits, again = await self._detective.culprits(trial)
            if again.first is not None:
                self._log("diagnosis", again.first)
            self._log("diagnosis", again)
        return [
            Verdict("clobbered", "clobbers", step)
            if trial.first is not None and by == "undo"
            else Verdict("leftover", _leftover_cause(trial, step, by), step or _last_struck(trial))
            for step, by in culprits
        ]

    async def _divergence(self, trial: Trial, accepted: frozenset[Fault]) -> Verdict | None:
        baseline = self._lab.baseline
        assert baseline is not None
        if same(baseline.state, trial.state):
            return None
        # A long delay has passed by itself, and the path that it opens is what a later fault is measured by.
        accepted |= {fault for fault in trial.faults[:-1] if fault.delay is not None}
        suspects = [
            f for f in trial.faults if f.kind not in _PLAIN and f not in accepted and trial.plan.has_fired(f)
        ]
        if not suspects:
            return None
        expected = baseline
        # A workflow that takes another path when a step misses its deadline has chosen what it completes with.
        has_chosen = any(fault.delay is not None for fault in suspects)
        for choice in product(*(_harmless_forms(fault, fault in accepted) for fault in trial.faults)):
            reference = await self._reference(tuple(fault for fault in choice if fault is not None))
            if reference.status == "complete":
                if same(reference.state, trial.state):
                    return None
                if _outcomes(reference) == _outcomes(trial):
                    has_chosen = False
                    expected = expected if _outcomes(expected) == _outcomes(trial) else reference
        if has_chosen:
            return None
        fault = suspects[-1]
        step = struck_by(fault, trial.execution)
        if fault.kind == "slow":
            cause = "race"
        elif step is None or not step.action.returned:
            cause = "caught"
        else:
            cause = "late-retry" if fault.kind == "late" else "retry"
        return Verdict("diverged", cause, step, expected)

    async def _reference(self, faults: FaultSet) -> Trial:
        if not faults and self._lab.baseline is not None:
            return self._lab.baseline
        reference = self._references.pop(faults, None)
        if reference is None:
            reference = await self._lab.trial(faults, judged=False)
            self._log("reference", reference)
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
    failed = trial.run.rollback_errors
    verdicts = []
    for step in reversed(trial.execution.steps):
        if step.label in failed:
            error = failed[step.label]
            if isinstance(error, NotImplementedError):
                cause = "stub"
            elif isinstance(error, NameError) and "is not defined" in str(error):
                cause = "raises"
            elif _kinds_on(trial, step, "undo") & {"lost-reply", "partial", "late"}:
                cause = "raises-again"
            else:
                cause = "raises" if step.action.returned else "raises-without-output"
            verdicts.append(Verdict("stuck", cause, step))
    running = next((step for step in reversed(trial.execution.steps) if step.still_running), None)
    return verdicts or [Verdict("stuck", "still-running", running)]


def _leftover_cause(trial: Trial, step: StepState | None, by: str) -> str:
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
    if step.action.returned:
        return "retry-leftover" if on_action & {"lost-reply", "partial"} else "incomplete"
    if "lost-reply" in on_action:
        return "no-output"
    # An action that fails by itself may have got part of the way, too.
    return "halfway" if "partial" in on_action or by == "do" else "never-happened"
