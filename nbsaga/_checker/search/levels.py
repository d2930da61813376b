"""Trying every set of faults, smaller sets first."""

from collections.abc import Container, Iterable
from itertools import combinations, count

from nbsaga._checker.judge.grouping import Group, Groups
from nbsaga._checker.judge.judge import Judge
from nbsaga._checker.lab.aiming import FaultSet, struck_by
from nbsaga._checker.lab.lab import Lab
from nbsaga._checker.lab.scenarios import Purpose
from nbsaga._checker.lab.trial import Trial
from nbsaga._checker.lab.witnesses import RepeatWatcher
from nbsaga._checker.options import Options
from nbsaga._checker.progress import Progress
from nbsaga._checker.search.catalogue import Catalogue, Choice, harsher_forms
from nbsaga._checker.search.course import calls_of, course_of
from nbsaga._checker.search.packs import Pack, Packer, pack
from nbsaga._checker.search.sets import Candidate, Coverage, Level, Tried
from nbsaga._checker.search.targets import find_targets, lone_steps
from nbsaga._checker.states import same
from nbsaga._engine import ConfigError, Fault

_ALL_SLOW = Fault("*", "slow")


class Levels:
    # The steps whose outputs are the same in every run without faults.
    steady: set[tuple[str, int]]

    def __init__(
        self,
        options: Options,
        lab: Lab,
        judge: Judge,
        catalogue: Catalogue,
        groups: Groups,
        coverage: Coverage,
        progress: Progress,
    ) -> None:
        self._options = options
        self._lab = lab
        self._judge = judge
        self._catalogue = catalogue
        self._groups = groups
        self._coverage = coverage
        self._progress = progress
        self._numbers = count(1)
        # The sets that others may be built on.
        self._tried: dict[FaultSet, Tried] = {}
        self._packer = Packer(self._tried, lab.reads)
        self._twins: dict[object, Tried] = {}
        self._lone_steps: dict[int, Container[tuple[str, int]]] = {}
        self._failures: set[frozenset[Fault]] = set()
        self._accepted: dict[frozenset[Fault], Tried] = {}
        # The single faults that show a finding in a first or a second run.
        self._harmful: set[Fault] = set()
        # Of the size that is being tried: the sets that have come up in place of others, and those to build on.
        self._level = Level()
        self._variants: set[FaultSet] = set()
        self._children: list[Tried] = []

    async def begin(self, first: Trial) -> Tried:
        """The empty set."""
        groups = await self.record("fault-free", first)
        root = self._keep((), first, groups)
        if groups:
            self._coverage.dead_ends += 1
            return root
        root.further = await self._further(first, root.course)
        if not root.further:
            raise ConfigError(
                f"check could prove nothing: no fault of the kinds {', '.join(self._options.kinds)} can change "
                "this saga's run. Leave kinds out, or add 'error'."
            )
        return root

    async def try_all(self, root: Tried) -> None:
        parents = [root]
        while parents := [parent for parent in parents if parent.further]:
            self._level, self._variants, self._children = Level(), set(), []
            self._coverage.levels.append(self._level)
            await self._try_one_more(parents)
            parents = self._children

    async def _try_one_more(self, parents: list[Tried]) -> None:
        by_faults = {frozenset(parent.faults): parent for parent in parents}
        waiting = [
            candidate
            for parent in parents
            for candidate in self._plan(parent, parent.further)
            if not (candidate.choice.overlaps and _comes_up_again(candidate, by_faults) and self._skip())
        ]
        may_leave_out = self._options.pack and len(self._coverage.levels) > 1
        # A run may show that code looks at what a set was left out for, so those are looked at again.
        while waiting:
            left_out: list[Candidate] = []
            by_core: dict[Tried, list[Candidate]] = {}
            runs = self._level.runs
            for candidate in waiting:
                await self._sort(candidate, left_out if may_leave_out else None, by_core)
            for core, members in by_core.items():
                await self._try_packed(core, members)
            waiting = left_out if self._level.runs > runs else []
        self._count(left_out if may_leave_out else [])

    async def _sort(
        self, candidate: Candidate, left_out: list[Candidate] | None, by_core: dict[Tried, list[Candidate]]
    ) -> None:
        """Try the set now, leave it out, or keep it for a pack. The same goes for those that it brings up."""
        choices = candidate.choices
        if self._failures and not self._failures.isdisjoint(_subsets(candidate.faults)):
            self._skip()
            return
        may_pack = len(choices) == self._options.max_faults and self._options.observe is not None
        if left_out is not None and self._packer.repeats_another(choices):
            left_out.append(candidate)
            variants = self._known_variants(choices)
        elif left_out is not None and may_pack and (core := self._packer.core_of(choices)) is not None:
            by_core.setdefault(core, []).append(candidate)
            variants = self._known_variants(choices)
        else:
            variants = await self._try_alone(candidate)
        for variant in self._plan_variants(candidate.parent, variants) if variants else ():
            await self._sort(variant, left_out, by_core)

    def _known_variants(self, choices: tuple[Choice, ...]) -> list[Choice]:
        if choices[-1].packed is not None:
            return []
        core = self._tried.get(tuple([choice.fault for choice in choices if choice.packed is None]))
        return [] if core is None else core.variants

    async def _try_packed(self, core: Tried, members: list[Candidate]) -> None:
        for each in pack(core, members):
            if len(each.members) > 1 and await self._shows_nothing(each):
                self._count(each.members)
            elif len(each.members) > 2:
                half = len(each.members) // 2
                await self._try_packed(core, each.members[:half])
                await self._try_packed(core, each.members[half:])
            else:
                for member in each.members:
                    await self._try_alone(member)

    async def _shows_nothing(self, packed: Pack) -> bool:
        """Whether the run went as its core's did, and no call that was repeated changed the state again."""
        self._coverage.next_up = packed.members[0].faults
        watcher = RepeatWatcher(packed.extras)
        trial = await self._lab.trial(packed.faults, witness=watcher)
        self._lab.log("pack", trial)
        self._level.runs += 1
        return (
            not (trial.hang or trial.resumed or watcher.has_seen_a_change)
            and all(trial.plan.has_fired(fault) for faults in packed.extras.values() for fault in faults)
            and course_of(trial, self.steady) == packed.core.course
            and same(trial.outcome, packed.core.outcome)
        )

    async def _try_alone(self, candidate: Candidate) -> list[Choice]:
        """Gives the faults to try in place of its last."""
        faults, last = candidate.faults, candidate.choice
        self._coverage.next_up = faults
        trial = await self._lab.trial(faults)
        groups = await self.record("faults", trial, candidate.number)
        self._level.runs += 1
        self._count([candidate])
        if groups and len(faults) == 1:
            self._harmful.add(last.fault)
        has_fired = trial.plan.has_fired(last.fault)
        if not has_fired and not groups and last.fault.step not in trial.execution.occurrences:
            self._coverage.unreached[last.fault.step] = None
        variants = self._catalogue.other_errors(last, trial) if has_fired and trial.hang is None else []
        variants += harsher_forms(last, trial.execution) if has_fired and not groups else []
        if len(faults) == 1 or len(faults) < self._options.max_faults:
            tried = self._keep(candidate.choices, trial, groups)
            tried.variants = variants
            if len(faults) < self._options.max_faults and (has_fired or groups):
                await self._build_on(tried, trial)
        return variants

    async def _build_on(self, tried: Tried, trial: Trial) -> None:
        """An accepted finding must not hide what goes wrong beyond it."""
        if not all(group.is_accepted for group in tried.groups):
            self._failures.add(frozenset(tried.faults))
            self._coverage.dead_ends += 1
        elif trial.hang is None:
            if tried.groups:
                self._accepted[frozenset(tried.faults)] = tried
            tried.further = await self._further(trial, tried.course)
            self._children.append(tried)

    def _keep(self, choices: tuple[Choice, ...], trial: Trial, groups: list[Group]) -> Tried:
        baseline, (status, state, holds) = self._lab.baseline or trial, trial.outcome
        # Most runs end in one of two states, which are kept once.
        state = next((known for known in (baseline.before, baseline.state) if same(known, state)), state)
        outcome = status, state, holds
        tried = Tried(choices, trial.faults, outcome, course_of(trial, self.steady), calls_of(trial), groups)
        self._tried[trial.faults] = tried
        step = struck_by(trial.faults[-1], trial.execution) if choices and not groups else None
        if step is not None and step is trial.execution.steps[-1] and status != "complete":
            twin = self._twins.setdefault((trial.faults[:-1], choices[-1].spot, tried.calls), tried)
            tried.twin = twin if twin is not tried and same(twin.outcome, outcome) else None
        return tried

    async def _further(self, trial: Trial, course: int) -> list[Choice]:
        targets, in_parallel = find_targets(trial), self._options.saga._definition.parallel
        self._lab.scenarios.repeated_names.update(
            name for name, uses in trial.execution.occurrences.items() if uses > 1
        )
        may_overlap = [target.phase == "do" or in_parallel for target in targets]
        lone = await self._probe(trial, course) if any(may_overlap) else ()
        return [
            choice
            for target, may in zip(targets, may_overlap, strict=True)
            for choice in self._catalogue.choices_on(target, not may or target.step.label in lone)
        ]

    async def _probe(self, trial: Trial, course: int) -> Container[tuple[str, int]]:
        """Instant steps never overlap, even in a `gather`. So the run is repeated with every step slow."""
        if course not in self._lone_steps:
            probe = await self._lab.trial((*trial.faults, _ALL_SLOW), twice=trial.first is not None)
            self._lab.log("probe", probe)
            is_the_same = probe.hang is None and same(probe.outcome, trial.outcome)
            alone, also = lone_steps(trial.execution), lone_steps(probe.execution) if is_the_same else ()
            labels = (step.label for step in trial.execution.steps)
            self._lone_steps[course] = {label for label in labels if label in alone and label in also}
        return self._lone_steps[course]

    async def try_in_a_second_run(self, root: Tried, second: Trial) -> None:
        """Each single fault, in a run that follows a complete one in the same world."""
        self._level = self._coverage.second_faults = Level()
        course = course_of(second, set())
        assert second.first is not None
        is_alike = self._options.pack and course == course_of(second.first, set())
        choices = root.further if is_alike else await self._further(second, course)
        known = [self._tried.get((choice.fault,)) for choice in choices]
        choices = [*choices, *(variant for tried in known if tried for variant in tried.variants)]
        waiting = self._plan(root, [choice for choice in choices if choice.fault not in self._harmful])
        while waiting:
            needless = [is_alike and self._adds_nothing_to_a_second_run(each, root) for each in waiting]
            if all(needless):
                break
            wanted = [each for each, left_out in zip(waiting, needless, strict=True) if not left_out]
            waiting = [each for each, left_out in zip(waiting, needless, strict=True) if left_out]
            for candidate in await self._try_in_one_world(wanted) if is_alike else wanted:
                self._coverage.next_up = candidate.faults
                trial = await self._lab.trial(candidate.faults, twice=True)
                if await self.record("second run", trial, candidate.number):
                    self._harmful.add(candidate.choice.fault)
                self._count([candidate])
        self._count(waiting)

    def _adds_nothing_to_a_second_run(self, candidate: Candidate, root: Tried) -> bool:
        tried = self._tried.get(candidate.faults)
        if tried is None:
            return False
        return self._packer.has_a_twin(tried) or (
            candidate.choice.packed is not None and tried.course == root.course
        )

    async def _try_in_one_world(self, candidates: list[Candidate]) -> list[Candidate]:
        """Second runs that roll back can share a world, unless one shows something. Gives those still to try."""
        assert self._lab.baseline is not None
        known = {each.faults: self._tried[each.faults] for each in candidates if each.faults in self._tried}
        before, knows_the_time = self._lab.baseline.before, self._lab.reads.knows_the_time
        # The longest come first, while nothing that an undo notes in passing can have tamed a later one.
        sets = [
            faults for faults in reversed(known) if known[faults].outcome[1] is before and not knows_the_time
        ]

        def is_clean(trial: Trial) -> bool:
            self._coverage.next_up, tried = trial.faults, known[trial.faults]
            return not trial.hang and trial.status == tried.outcome[0] and calls_of(trial) == tried.calls

        if not sets or not await self._lab.in_a_row(sets, is_clean):
            return candidates
        shared = set(sets)
        self._count(each for each in candidates if each.faults in shared)
        return [each for each in candidates if each.faults not in shared]

    def is_harmless(self, fault: Fault) -> bool:
        return fault not in self._harmful

    async def record(self, purpose: Purpose, trial: Trial, number: int = 0) -> list[Group]:
        """Judge and log a trial. Give the causes that it shows."""
        accepted: frozenset[Fault] = frozenset()
        for subset in _subsets(trial.faults) if self._accepted else ():
            if (known := self._accepted.get(subset)) is not None:
                accepted |= subset
                if trial.status != "stuck" and trial.hang is None and same(known.outcome, trial.outcome):
                    self._lab.log(purpose, trial, known.groups[0].verdict.kind)
                    return known.groups
        verdicts = await self._judge.verdicts(trial, accepted)
        self._lab.log(purpose, trial, verdicts[0].kind if verdicts else None)
        return [self._groups.add(trial, verdict, number) for verdict in verdicts]

    def _plan(self, parent: Tried, choices: list[Choice]) -> list[Candidate]:
        self._level.planned += len(choices)
        self._progress.total += len(choices)
        return [Candidate(parent, choice, next(self._numbers)) for choice in choices]

    def _plan_variants(self, parent: Tried, variants: list[Choice]) -> list[Candidate]:
        new = [choice for choice in variants if (*parent.faults, choice.fault) not in self._variants]
        self._variants.update((*parent.faults, choice.fault) for choice in new)
        return self._plan(parent, new)

    def _skip(self) -> bool:
        self._level.skipped += 1
        self._progress.advance()
        return True

    def _count(self, candidates: Iterable[Candidate]) -> None:
        for candidate in candidates:
            fault = candidate.choice.fault
            self._coverage.struck.setdefault((fault.kind, fault.phase), {})[fault.step] = None
            self._coverage.has_retries |= fault.times is not None
            self._level.tried += 1
            self._progress.advance()


def _subsets(faults: FaultSet) -> list[frozenset[Fault]]:
    return [frozenset(some) for size in range(1, len(faults)) for some in combinations(faults, size)]


def _comes_up_again(candidate: Candidate, parents: dict[frozenset[Fault], Tried]) -> bool:
    """Whether the set is also tried with its faults in the order in which they strike."""
    faults = candidate.faults
    for fault in faults[:-1]:
        other = parents.get(frozenset(faults) - {fault})
        if other and any(choice.fault == fault and not choice.overlaps for choice in other.further):
            return True
    return False
