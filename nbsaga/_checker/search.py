"""Trying every set of faults, smaller sets first."""

from dataclasses import dataclass, field
from itertools import combinations
from time import monotonic
from typing import Any, NamedTuple

from nbsaga._checker import baseline
from nbsaga._checker.grouping import Group, Groups
from nbsaga._checker.judge import Judge
from nbsaga._checker.options import Options
from nbsaga._checker.progress import Progress
from nbsaga._checker.runner import Runner
from nbsaga._checker.scenarios import Purpose, Scenarios
from nbsaga._checker.states import same
from nbsaga._checker.targets import Catalogue, FaultSet, find_targets, harsher_form, has_overlaps, simplified
from nbsaga._checker.trial import Lab, Trial
from nbsaga._engine import ConfigError, Fault

# A run that starts this many steps more than ten fault-free ones never stops.
_SPARE_STEPS = 10_000
_ALL_SLOW = Fault("*", "slow")
_SLIPS = (ConfigError, NameError, AttributeError, TypeError)


class _Parent(NamedTuple):
    """A set of faults that has been tried, and the faults to add to it, one at a time."""

    faults: FaultSet
    further: list[Fault]
    # Those of them that strike beside the set's last fault, so that the same set may come up in another order.
    overlapping: frozenset[Fault]


class _Failure(NamedTuple):
    groups: list[Group]
    # Kept only if it may turn out to be accepted.
    outcome: tuple[Any, ...] | None = None
    parent: _Parent | None = None


@dataclass
class Level:
    """The sets of one size."""

    planned: int
    tried: int = 0
    skipped: int = 0


@dataclass
class Coverage:
    """How far the search got."""

    levels: list[Level] = field(default_factory=list)
    is_complete: bool = False
    second_run: str | None = None
    # Sets that were not extended, because they show a finding.
    dead_ends: int = 0
    # The set that was next, or in progress, when the search stopped.
    next_up: FaultSet = ()
    # Names of steps that one run had, and that its repeat with a further fault did not reach.
    unreached: dict[str, None] = field(default_factory=dict)
    # The first mistake in the workflow's own code that ended a run, and the faults that led to it.
    slip: tuple[str, FaultSet] | None = None
    seconds: float = 0.0


class Search:
    def __init__(self, options: Options, runner: Runner, progress: Progress) -> None:
        self.options = options
        self.runner = runner
        self.lab = Lab(options, runner)
        self.catalogue = Catalogue(options)
        self.scenarios = Scenarios()
        self.groups = Groups(options)
        self.coverage = Coverage()
        self._judge = Judge(options, self.lab, self._log)
        self._progress = progress
        self._failures: dict[frozenset[Fault], _Failure] = {}
        self._accepted: dict[frozenset[Fault], _Failure] = {}

    async def run(self) -> None:
        began = monotonic()
        try:
            with self._progress:
                parents = await self._start()
                while parents:
                    parents = await self._try_one_more(parents)
            self.coverage.is_complete = True
        finally:
            self.coverage.seconds = monotonic() - began

    async def _start(self) -> list[_Parent]:
        options, lab = self.options, self.lab
        first = await lab.trial(())
        baseline.require_completion(options, first)
        baseline.require_an_effect(options, first)
        lab.baseline = first
        self.runner.watchdog.most_steps = 10 * len(first.execution.steps) + _SPARE_STEPS
        is_broken = bool(await self._record("fault-free", first))
        second = await lab.trial((), judged=False, twice=options.observe is not None)
        baseline.require_a_repeat(options, lab, first, second.first or second)
        self._log("fault-free", second.first or second)
        if second.first is not None:
            await self._record("second run", second)
            self.coverage.second_run = second.status
        if is_broken:
            self.coverage.dead_ends += 1
            return []
        root = await self._parent(first)
        if not root.further:
            raise ConfigError(
                f"check could prove nothing: no fault of the kinds {', '.join(options.kinds)} can change this "
                "saga's run. Leave kinds out, or add 'error'."
            )
        return [root]

    async def _try_one_more(self, parents: list[_Parent]) -> list[_Parent]:
        level = Level(sum(len(parent.further) for parent in parents))
        self.coverage.levels.append(level)
        self._progress.total += level.planned
        by_faults = {frozenset(parent.faults): parent for parent in parents}
        children: list[_Parent] = []
        for parent in parents:
            for fault in parent.further:
                faults = (*parent.faults, fault)
                if parent.overlapping and fault in parent.overlapping and _comes_up_again(faults, by_faults):
                    level.skipped += 1
                else:
                    await self._try(faults, level, children)
                self._progress.advance()
        # An accepted finding must not hide what goes wrong beyond it.
        for faults_set, failure in list(self._failures.items()):
            if all(map(self.groups.is_accepted, failure.groups)):
                self._accepted[faults_set] = self._failures.pop(faults_set)
                children += [failure.parent] if failure.parent else []
        if len(self.coverage.levels) < self.options.max_faults:
            self.coverage.dead_ends = len(self._failures)
        return [child for child in children if child.further]

    async def _try(self, faults: FaultSet, level: Level, children: list[_Parent]) -> None:
        if self._failures and not self._failures.keys().isdisjoint(_subsets(faults)):
            level.skipped += 1
            return
        self.coverage.next_up = faults
        trial = await self.lab.trial(faults)
        groups = await self._record("faults", trial)
        level.tried += 1
        if isinstance(trial.execution.error, _SLIPS):
            self._note_slip(trial.execution.error, trial)
        last, may_grow = faults[-1], len(faults) < self.options.max_faults
        if groups:
            failure = _Failure(groups)
            if self.options.accept and may_grow and trial.hang is None:
                failure = _Failure(groups, _outcome(trial), await self._parent(trial))
            if may_grow:
                self._failures[frozenset(faults)] = failure
        elif not trial.plan.has_fired(last):
            if not any(last.step == step.name for step in trial.execution.steps):
                self.coverage.unreached[last.step] = None
        else:
            if may_grow:
                children.append(await self._parent(trial))
            if (harsher := harsher_form(last, trial.execution)) is not None:
                level.planned += 1
                self._progress.total += 1
                await self._try((*faults[:-1], self.catalogue.shared(harsher)), level, children)
                self._progress.advance()

    def _note_slip(self, error: Exception, trial: Trial) -> None:
        """The rollback may be right, but the rest of that path goes unchecked."""
        execution = trial.execution
        if self.coverage.slip is None and not any(step.action.error is error for step in execution.failures):
            self.coverage.slip = execution.describer.error(error), simplified(trial.faults, execution)

    async def _record(self, purpose: Purpose, trial: Trial) -> list[Group]:
        """Judge and log a trial. Give the causes that it shows."""
        accepted: frozenset[Fault] = frozenset()
        for subset in _subsets(trial.faults) if self._accepted else ():
            if (known := self._accepted.get(subset)) is not None:
                accepted |= subset
                if trial.status != "stuck" and trial.hang is None and same(known.outcome, _outcome(trial)):
                    self._log(purpose, trial, known.groups[0].verdict.kind)
                    return known.groups
        verdicts = await self._judge.verdicts(trial, accepted)
        self._log(purpose, trial, verdicts[0].kind if verdicts else None)
        return [self.groups.add(trial, verdict) for verdict in verdicts]

    def _log(self, purpose: Purpose, trial: Trial, finding: str | None = None) -> None:
        self.scenarios.add(purpose, trial.faults, trial.status, trial.execution.walk_was_asked_for, finding)

    async def _parent(self, trial: Trial) -> _Parent:
        targets = find_targets(trial.execution, trial.plan)
        self.scenarios.repeated_names.update([s.name for s in trial.execution.steps if s.occurrence > 1])
        is_sequential = "do" in [target.phase for target in targets] and await self._is_sequential(trial)
        further: list[Fault] = []
        overlapping: list[Fault] = []
        for target in targets:
            faults = self.catalogue.faults_on(target, is_sequential)
            further += faults
            overlapping += faults if target.overlaps else ()
        return _Parent(trial.faults, further, frozenset(overlapping))

    async def _is_sequential(self, trial: Trial) -> bool:
        """Instant steps never overlap, even in a `gather`. So the run is repeated with every step slow."""
        if {"slow", "timeout"}.isdisjoint(self.options.kinds) or has_overlaps(trial.execution):
            return False
        probe = await self.lab.trial((*trial.faults, _ALL_SLOW))
        self._log("probe", probe)
        is_the_same = probe.hang is None and same(_outcome(probe), _outcome(trial))
        return is_the_same and not has_overlaps(probe.execution)

    def next_up(self) -> FaultSet:
        first = self.lab.baseline
        return simplified(self.coverage.next_up, first.execution) if first else ()


def _outcome(trial: Trial) -> tuple[Any, ...]:
    return trial.status, trial.state, trial.violation is None


def _subsets(faults: FaultSet) -> list[frozenset[Fault]]:
    return [frozenset(some) for size in range(1, len(faults)) for some in combinations(faults, size)]


def _comes_up_again(faults: FaultSet, parents: dict[frozenset[Fault], _Parent]) -> bool:
    """Whether the set is also tried with its faults in the order in which they strike."""
    others = ((fault, parents.get(frozenset(faults) - {fault})) for fault in faults[:-1])
    return any(other and fault in other.further and fault not in other.overlapping for fault, other in others)
