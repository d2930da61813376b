"""Trying every set of faults, smaller sets first, in as few runs as will show the same."""

from collections.abc import Iterable
from itertools import count
from typing import NamedTuple, TypeAlias

from nbsaga._checker.judge.judge import Judge, subsets_of
from nbsaga._checker.lab.lab import Lab
from nbsaga._checker.lab.trial import FaultSet
from nbsaga._checker.lab.witnesses import RepeatWatcher, Spot
from nbsaga._checker.search.baseline import START
from nbsaga._checker.search.catalogue import Catalogue, Choice, harsher_forms
from nbsaga._checker.search.coverage import Coverage
from nbsaga._checker.search.sets import Sets, Tried
from nbsaga._checker.states import same
from nbsaga._engine import ConfigError, Fault

# The faults of a pack that should leave no trace, by the call that they strike.
Extras: TypeAlias = dict[Spot, FaultSet]


class Candidate(NamedTuple):
    """A set to try. `number` is its place in the order in which sets come up."""

    choices: tuple[Choice, ...]
    faults: FaultSet
    number: int


class Levels:
    def __init__(self, lab: Lab, judge: Judge, catalogue: Catalogue, sets: Sets, coverage: Coverage) -> None:
        self._lab, self._options, self._judge = lab, lab.options, judge
        self._catalogue, self._sets, self._coverage = catalogue, sets, coverage
        self._numbers = count(1)
        # The sets that show a finding, on which nothing is built.
        self._dead_ends: set[frozenset[Fault]] = set()
        # Of the size that is being tried: the sets that have come up, and those to build on.
        self._seen: set[frozenset[Fault]] = set()
        self._parents: list[Tried] = []

    async def try_all(self, root: Tried) -> None:
        root.further = await self._catalogue.further(self._lab.baseline, root.course)
        if not root.further:
            raise ConfigError(
                f"{START} no fault of the kinds {', '.join(self._options.kinds)} can change this saga's run. "
                "Leave kinds out, or add 'error'."
            )
        self._parents = [root]
        while pairs := [(parent.choices, choice) for parent in self._parents for choice in parent.further]:
            self._coverage.begin(len(pairs[0][0]) + 1)
            self._seen, self._parents = set(), []
            # A set that comes up in two orders is tried in the one in which its faults strike.
            waiting = self._plan(sorted(pairs, key=lambda pair: pair[1].overlaps))
            # A run may show that code looks at what a set was left out for, so those are then looked at again.
            reads = -1
            while reads < (reads := len(self._lab.reads)):
                waiting = await self._try(waiting)
            self._count(waiting)

    def _plan(self, pairs: Iterable[tuple[tuple[Choice, ...], Choice]]) -> list[Candidate]:
        new = []
        for earlier, last in pairs:
            faults = (*[choice.fault for choice in earlier], last.fault)
            if (key := frozenset(faults)) not in self._seen:
                self._seen.add(key)
                if not self._dead_ends or self._dead_ends.isdisjoint(subsets_of(faults)):
                    new.append(Candidate((*earlier, last), faults, next(self._numbers)))
        self._coverage.plan(len(new))
        return new

    async def _try(self, candidates: list[Candidate]) -> list[Candidate]:
        """Each set, and those that it brings up, alone or in a pack. Gives the ones that were left out."""
        sets, left_out, waiting = self._sets, [], candidates[::-1]
        by_core: dict[Tried, list[Candidate]] = {}
        while waiting:
            choices = (candidate := waiting.pop()).choices
            may_save = self._options.pack and len(choices) > 1
            may_pack = may_save and len(choices) == self._options.max_faults and self._options.observe
            if may_save and sets.repeats_another(choices):
                left_out.append(candidate)
                variants = self._known_variants(choices)
            elif may_pack and (core := sets.core_of(choices)) is not None:
                by_core.setdefault(core, []).append(candidate)
                variants = self._known_variants(choices)
            else:
                variants = await self._try_alone(candidate)
            if variants:
                waiting += reversed(self._plan((choices[:-1], variant) for variant in variants))
        for core, members in by_core.items():
            await self._try_packed(core, members)
        return left_out

    def _known_variants(self, choices: tuple[Choice, ...]) -> list[Choice]:
        core = (
            None if choices[-1].packed else self._sets.find(each for each in choices if each.packed is None)
        )
        return [] if core is None else core.variants

    async def _try_alone(self, candidate: Candidate) -> list[Choice]:
        """Gives the faults to try in place of its last."""
        choices, faults, number = candidate
        self._coverage.next_up = faults
        trial = await self._lab.trial("faults", faults)
        groups = await self._judge.causes_in(trial, number)
        self._coverage.level.runs += 1
        self._count([candidate])
        has_fired = trial.plan.has_fired(faults[-1])
        if not has_fired and not groups and faults[-1].step not in trial.execution.occurrences:
            self._coverage.unreached[faults[-1].step] = None
        variants = self._catalogue.other_errors(choices[-1], trial) if has_fired and not trial.hang else []
        variants += harsher_forms(choices[-1], trial) if has_fired and not groups else []
        may_grow = len(faults) < self._options.max_faults
        if may_grow or len(faults) == 1:
            tried = self._sets.keep(choices, trial, groups)
            tried.variants = variants
            # An accepted finding must not hide what goes wrong beyond it.
            if not all(group.is_accepted for group in groups):
                self._dead_ends.add(frozenset(faults))
            elif may_grow and (has_fired or groups) and not trial.hang:
                tried.further = await self._catalogue.further(trial, tried.course)
                self._parents.append(tried)
        return variants

    async def _try_packed(self, core: Tried, members: list[Candidate]) -> None:
        for extras, packed in _packs(members):
            if len(packed) > 1 and await self._shows_nothing(core, extras, packed[0]):
                self._count(packed)
            elif len(packed) > 2:
                await self._try_packed(core, packed[: len(packed) // 2])
                await self._try_packed(core, packed[len(packed) // 2 :])
            else:
                for member in packed:
                    await self._try_alone(member)

    async def _shows_nothing(self, core: Tried, extras: Extras, first: Candidate) -> bool:
        """Whether the run went as its core's did, and no call that was repeated changed the state again."""
        self._coverage.next_up = first.faults
        added, watcher = [fault for faults in extras.values() for fault in faults], RepeatWatcher(extras)
        trial = await self._lab.trial("pack", (*core.faults, *added), witness=watcher)
        self._coverage.level.runs += 1
        return (
            not (trial.hang or trial.resumed or watcher.has_seen_a_change)
            and all(map(trial.plan.has_fired, added))
            and self._sets.course_of(trial) == core.course
            and same(trial.outcome, core.outcome)
        )

    def _count(self, candidates: list[Candidate]) -> None:
        self._coverage.count([candidate.faults[-1] for candidate in candidates])


def _packs(members: list[Candidate]) -> list[tuple[Extras, list[Candidate]]]:
    """Put each set into the first pack that has no other faults on its calls."""
    packs: list[tuple[Extras, list[Candidate]]] = []
    for member in members:
        own: Extras = {}
        for choice in member.choices:
            if choice.packed is not None:
                own[choice.spot] = (*own.get(choice.spot, ()), choice.packed)
        for extras, packed in packs:
            if all(extras.get(spot, faults) == faults for spot, faults in own.items()):
                extras |= own
                packed.append(member)
                break
        else:
            packs.append((own, [member]))
    return packs
