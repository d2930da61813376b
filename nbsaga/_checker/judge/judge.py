"""Whether a trial went wrong, and why."""

from dataclasses import replace
from itertools import combinations, pairwise, product
from math import inf
from typing import Any

from nbsaga._checker.judge.blame import Culprit, Detective
from nbsaga._checker.judge.grouping import Group, Groups, Verdict
from nbsaga._checker.judge.slips import may_lack_details, slip_in
from nbsaga._checker.lab.imitation import may_differ_by_speed
from nbsaga._checker.lab.lab import Lab
from nbsaga._checker.lab.trial import UNSEEN_EFFECTS, FaultSet, Trial
from nbsaga._checker.lab.witnesses import Recorder
from nbsaga._checker.states import differing_parts, nearest, same
from nbsaga._engine import Fault, StepState

# After these the callable was not called, and the saga was told so: whatever it then completes with, it chose.
_PLAIN = ("error", "timeout")
_MOST_REFERENCES = 64


class Judge:
    def __init__(self, lab: Lab) -> None:
        self.groups = Groups(lab.options)
        # The single faults that show a finding, in a first or a second run.
        self.harmful: set[Fault] = set()
        # The classes of which a bare instance was not enough for the workflow's `except` block.
        self.too_bare: dict[str, None] = {}
        # The failed steps whose work stayed while the workflow answered otherwise. Only its words tell a false
        # "declined" from a true "pending", so this is no finding.
        self.unjudged_answers: dict[str, None] = {}
        self._lab = lab
        self._detective = Detective(lab)
        # The sets that show only accepted findings: how their runs ended, and those findings.
        self._accepted: dict[frozenset[Fault], tuple[object, list[Group]]] = {}
        # The steps whose undo has failed although no newer step had left anything.
        self._failing: set[str] = set()
        self._references: dict[tuple[FaultSet, bool, bool], tuple[Trial, Recorder]] = {}

    async def causes_in(self, trial: Trial, number: int = 0) -> list[Group]:
        """Judge a trial, and add it to the groups of the causes that it shows. `number` is that of its set."""
        accepted = [subset for subset in subsets_of(trial.faults) if subset in self._accepted]
        groups = next(
            (
                known
                for outcome, known in map(self._accepted.__getitem__, accepted)
                if same(outcome, trial.outcome)
            ),
            [],
        )
        if not groups or trial.status == "stuck" or trial.hang:
            verdicts = await self._verdicts(trial, frozenset().union(*accepted))
            groups = [self.groups.add(trial, verdict, number) for verdict in verdicts]
        if groups:
            self._lab.findings[trial.number] = groups[0].verdict.kind
            self.harmful.update(trial.faults if len(trial.faults) == 1 else ())
            may_grow = len(trial.faults) < self._lab.options.max_faults and not (trial.hang or trial.first)
            if may_grow and all(group.is_accepted for group in groups):
                self._accepted[frozenset(trial.faults)] = trial.outcome, groups
        return groups

    async def _verdicts(self, trial: Trial, accepted: frozenset[Fault]) -> list[Verdict]:
        """One for each cause. `accepted` are those of its faults that are known to do harm without the others."""
        if trial.hang is not None:
            is_endless, call, step = trial.hang
            return [
                Verdict(
                    "hang", "endless" if is_endless else f"{call.phase if call else 'workflow'}-hangs", step
                )
            ]
        verdicts = []
        if (slip := slip_in(trial)) is not None and not self._is_too_bare(slip, slip.__context__, trial):
            verdicts.append(Verdict("broken", "broken", _last_struck(trial), slip=slip))
        if trial.status == "stuck":
            failed = trial.execution.failed_undos().items()
            is_excused = any(self._is_too_bare(error, step.action.error, trial) for step, error in failed)
            return verdicts if is_excused else verdicts + await self._why_stuck(trial)
        if trial.status != "complete":
            verdicts += await self._leftovers(trial, accepted)
        elif trial.first is None:
            verdicts += await self._divergence(trial, accepted)
        if trial.violation is not None and not verdicts:
            return [Verdict("invariant", "invariant", _last_struck(trial))]
        return verdicts

    def _is_too_bare(self, slip: BaseException, caught: BaseException | None, trial: Trial) -> bool:
        if is_bare := may_lack_details(slip, caught, trial):
            self.too_bare[type(caught).__name__] = None
        return is_bare

    async def _why_stuck(self, trial: Trial) -> list[Verdict]:
        """An undo may fail on what a newer step has left, as a row's does on a row that refers to it."""
        failures = _failures_of_the_walk(trial)
        failed = next(iter(trial.execution.failed_undos()), None)
        if (
            failed is None
            or failed.name in self._failing
            or trial.has_committed
            or not self._lab.options.observe
        ):
            return failures
        is_newest = failed is trial.execution.steps[-1]
        culprits = [] if is_newest else await self._detective.culprits(trial, trial.before)
        newer = [each for each in culprits if each.step is not None and each.step.order > failed.order]
        if not newer and failed.action.returned and not trial.kinds_on(failed, "undo"):
            self._failing.add(failed.name)
        passed = [_leftover(trial, culprit, trial.before, is_left_anyway=False) for culprit in newer]
        # What is accepted must not hide the failure.
        return passed + failures if self._lab.options.accept else passed or failures

    async def _leftovers(self, trial: Trial, accepted: frozenset[Fault]) -> list[Verdict]:
        allowed = await self._after_the_commit(trial) if trial.has_committed else [trial.before]
        if not allowed or any(same(state, trial.state) for state in allowed):
            return []
        expected = nearest(allowed, trial.state)
        is_left_anyway = await self._is_left_anyway(trial)
        if trial.faults and trial.faults[-1].phase == "undo" and not (accepted or is_left_anyway):
            # Without this fault the rollback was clean.
            culprits = [Culprit(_last_struck(trial), "late" if trial.faults[-1].kind == "late" else "undo")]
        else:
            culprits = await self._detective.culprits(trial, expected)
        return [_leftover(trial, culprit, expected, is_left_anyway) for culprit in culprits]

    async def _is_left_anyway(self, trial: Trial) -> bool:
        """A fault on a scope's undo fails a run that would have gone on, and so shows what that walk leaves anyway."""
        if not trial.places_of("scope_stuck") or not self._lab.options.saga._definition.stop_on_error:
            return False
        plain = tuple(_as_an_error(each) if each.phase == "undo" else each for each in trial.faults)
        reference, _ = await self._reference(plain, twice=bool(trial.first))
        return same(reference.state, trial.state)

    async def _after_the_commit(self, trial: Trial) -> list[Any]:
        """The states that the run passes through from its last commit on, when it has fewer of its faults.

        Parallel steps may end in any order, so it is also run in the order that suits this one.
        """
        faults, twice, allowed = trial.faults, bool(trial.first), []
        forms = [faults[:size] for size in range(len(faults))]
        for form in forms:
            allowed += _passed_through(*await self._reference(form, twice=twice, followed=True), trial)
            if any(same(state, trial.state) for state in allowed):
                return allowed
        # It stands for itself only where no other run gets to its commit.
        for form in forms if allowed else [faults]:
            reference = await self._lab.trial(
                "reference", form, twice=twice, witness=(recorder := Recorder()), like=trial
            )
            allowed += _passed_through(reference, recorder, trial)
        return allowed

    async def _divergence(self, trial: Trial, accepted: frozenset[Fault]) -> list[Verdict]:
        """A run that completes must end as one does in which each fault did not happen, or was a plain failure."""
        # A long delay has passed by itself, and the path that it opens is what a later fault is measured by.
        accepted |= {fault for fault in trial.faults[:-1] if fault.delay is not None}
        suspects = [
            f for f in trial.faults if f.kind not in _PLAIN and f not in accepted and trial.plan.has_fired(f)
        ]
        if not suspects:
            return []
        step = trial.struck_by(suspects[-1])
        references = []
        choices = product(*(_harmless_forms(fault, fault in accepted) for fault in trial.faults))
        forms = [tuple(filter(None, choice)) for choice in choices]
        for faults in forms:
            reference = (await self._reference(faults))[0] if faults else self._lab.baseline
            if reference.status == "complete":
                if same(reference.state, trial.state):
                    if step and step.undo and not step.action.returned and reference.answer != trial.answer:
                        self.unjudged_answers[step.name] = None
                    return []
                references.append(reference)
        for faults in forms if may_differ_by_speed(trial) else ():
            reference = await self._lab.trial("reference", faults, like=trial)
            if reference.status == "complete" and same(reference.state, trial.state):
                return []
        alike = [reference for reference in references if _returns(reference) == _returns(trial)]
        if not alike and any(fault.delay is not None for fault in suspects):
            return []  # a workflow that takes another path when a step misses its deadline has chosen its end
        expected = alike[0] if alike else self._lab.baseline
        return [Verdict("diverged", _divergence_cause(suspects[-1], step), step, expected.state, expected)]

    async def _reference(
        self, faults: FaultSet, *, twice: bool = False, followed: bool = False
    ) -> tuple[Trial, Recorder]:
        if (key := (faults, twice, followed)) not in self._references:
            if len(self._references) > _MOST_REFERENCES:
                self._references.clear()
            recorder = Recorder()
            trial = await self._lab.trial(
                "reference", faults, twice=twice, witness=recorder if followed else None
            )
            self._references[key] = trial, recorder
        return self._references[key]


def subsets_of(faults: FaultSet) -> list[frozenset[Fault]]:
    return [frozenset(some) for size in range(1, len(faults)) for some in combinations(faults, size)]


def _as_an_error(fault: Fault) -> Fault:
    return replace(fault, kind="error", point=None, delay=None)


def _harmless_forms(fault: Fault, is_accepted: bool) -> list[Fault | None]:
    forms: list[Fault | None] = [None, *([fault] if is_accepted or fault.kind == "timeout" else [])]
    forms.append(_as_an_error(fault))
    return [*forms, replace(fault, kind="timeout", delay=None)] if fault.kind in ("late", "slow") else forms


def _returns(trial: Trial) -> set[Any]:
    return {(step.label, step.action.returned) for step in trial.execution.steps}


def _last_struck(trial: Trial) -> StepState | None:
    return trial.struck_by(trial.faults[-1]) if trial.faults else None


def _passed_through(reference: Trial, recorder: Recorder, trial: Trial) -> list[Any]:
    """From the trial's last commit on. Those that show the work of a step with an undo do not count."""
    places = reference.places_of("committed")[trial.execution.commits - 1 :]
    if not places:
        return []
    end = min(reference.places_of("workflow_failed"), default=inf)
    makers = {(step.order, "do") for step in reference.execution.steps if step.undo is not None}
    stretches = recorder.since(places[0])
    states = [at_the_commit := stretches[0].state]
    for earlier, (actors, state, place) in pairwise(stretches):
        made = differing_parts(earlier.state, state) if makers & actors else []
        if place <= end and not (made and set(made).intersection(differing_parts(at_the_commit, state))):
            states.append(state)
    return states


def _failures_of_the_walk(trial: Trial) -> list[Verdict]:
    verdicts = []
    for step, error in trial.execution.failed_undos().items():
        if isinstance(error, NotImplementedError):
            cause = "stub"
        elif isinstance(error, NameError) and "is not defined" in str(error):
            cause = "raises"
        elif trial.kinds_on(step, "undo") & UNSEEN_EFFECTS:
            cause = "raises-again"
        else:
            cause = "raises" if step.action.returned else "raises-without-output"
        verdicts.append(Verdict("stuck", cause, step, trial.before))
    running = next((step for step in reversed(trial.execution.steps) if step.still_running), None)
    return verdicts or [Verdict("stuck", "still-running", running, trial.before)]


def _divergence_cause(fault: Fault, step: StepState | None) -> str:
    if fault.kind == "slow":
        return "race"
    if step is not None and fault.phase == "undo":
        return "undo-halfway" if fault.kind == "partial" else "undo-repeats"
    if step is not None and step.undo is not None and step.undo.attempts:  # a scope has undone it
        return "late" if fault.kind == "late" else "depends"
    if step is None or not step.action.returned:
        return "caught"
    return "late-retry" if fault.kind == "late" else "retry"


def _leftover(trial: Trial, culprit: Culprit, expected: Any, is_left_anyway: bool) -> Verdict:
    return Verdict(
        "leftover" if trial.first is None else "clobbered",
        _leftover_cause(trial, culprit, is_left_anyway),
        culprit.step or _last_struck(trial),
        expected,
        other_step=culprit.aliased,
    )


def _leftover_cause(trial: Trial, culprit: Culprit, is_left_anyway: bool) -> str:
    step, by = culprit[:2]
    if step is None:
        return "outside-steps" if by == "workflow" else "unknown"
    if trial.lacks_a_commit:
        return "uncommitted"
    on_action, on_undo = trial.kinds_on(step, "do"), trial.kinds_on(step, "undo")
    if step.undo is None:
        since = trial.execution.steps[trial.execution.committed : step.order]
        if not trial.has_committed or any(each.undo for each in since):
            return "no-undo"
        return "retry" if step.action.attempts > 1 and "partial" not in on_action else "half-after-commit"
    if on_undo and not is_left_anyway and (by != "late" or "late" in on_undo):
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
