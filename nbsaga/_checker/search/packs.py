"""Fewer runs for the same sets: leaving out those that repeat another's calls, and packing the rest."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field

from nbsaga._checker.lab.aiming import FaultSet
from nbsaga._checker.lab.reads import Reads
from nbsaga._checker.lab.witnesses import NOT_CALLED, Spot
from nbsaga._checker.search.catalogue import Choice
from nbsaga._checker.search.sets import Candidate, Tried


@dataclass
class Pack:
    """Sets that are all one `core` with faults that should leave no trace, at most one such list on each call."""

    core: Tried
    members: list[Candidate] = field(default_factory=list)
    extras: dict[Spot, FaultSet] = field(default_factory=dict)

    @property
    def faults(self) -> FaultSet:
        return (*self.core.faults, *(fault for faults in self.extras.values() for fault in faults))


class Packer:
    def __init__(self, tried: Mapping[FaultSet, Tried], reads: Reads) -> None:
        self._tried = tried
        self._reads = reads

    def core_of(self, choices: tuple[Choice, ...]) -> Tried | None:
        """The set without its faults that should leave no trace, if it has any, and if a pack can stand for it."""
        core = [choice for choice in choices if choice.packed is None]
        extras = [choice for choice in choices if choice.packed is not None]
        if not extras or (self._reads.knows_the_time and any(choice.takes_time for choice in extras)):
            return None
        for choice in core:
            if choice.spot[2] == "undo" or any(_meet(choice, extra) for extra in extras):
                return None
        # A fault that changed the run by itself, if only in what a step returned, has left a trace.
        for size in range(1, len(choices)):
            if choices[size - 1].packed is not None:
                alone, without = self._find(choices[:size]), self._find(choices[: size - 1])
                if alone is None or without is None or alone.groups or alone.course != without.course:
                    return None
        return self._find(core)

    def repeats_another(self, choices: tuple[Choice, ...]) -> bool:
        """Whether a set that is tried makes the same calls, and no code has looked at what else differs."""
        for place, choice in enumerate(choices):
            others = choices[:place] + choices[place + 1 :]
            if choice.only_delays:
                if self._is_unfelt(choice, others) and self._find(others) is not None:
                    return True
            elif choice.packed is None and choice.spot[2] == "do":
                tried = self._find([other for other in choices[:place] if other.packed is None] + [choice])
                if tried and self.has_a_twin(tried) and not any(_meet(choice, other) for other in others):
                    return True
        return False

    def has_a_twin(self, tried: Tried) -> bool:
        reads, fault = self._reads, tried.faults[-1]
        if tried.twin is None or reads.knows_the_time or reads.has_anywhere("error"):
            return False
        fields = ["step_error", *(["output", "completed", "attempt"] if fault.kind == "interrupt" else [])]
        return not reads.has(fault.step, "undo", *fields)

    def _is_unfelt(self, delay: Choice, others: Iterable[Choice]) -> bool:
        name, _, phase = delay.spot
        reads, counter = self._reads, "attempt" if phase == "do" else "rollback_attempt"
        if reads.feels_time or reads.has(name, "undo", counter) or reads.has(name, phase, counter):
            return False
        # A late call lands when a walk is stuck; and an attempt that is used up is one call less for a later fault.
        return not any(
            other.fault.kind == "late"
            or (_meet(delay, other) and other.fault.kind not in (*NOT_CALLED, "interrupt"))
            for other in others
        )

    def _find(self, choices: Iterable[Choice]) -> Tried | None:
        return self._tried.get(tuple([choice.fault for choice in choices]))


def pack(core: Tried, members: Iterable[Candidate]) -> list[Pack]:
    """Put each set into the first pack that has no other faults on its calls."""
    packs: list[Pack] = []
    for member in members:
        extras: dict[Spot, FaultSet] = {}
        for choice in member.choices:
            if choice.packed is not None:
                extras[choice.spot] = (*extras.get(choice.spot, ()), choice.packed)
        for into in packs:
            if all(into.extras.get(spot, faults) == faults for spot, faults in extras.items()):
                break
        else:
            packs.append(into := Pack(core))
        into.members.append(member)
        into.extras |= extras
    return packs


def _meet(one: Choice, other: Choice) -> bool:
    """Whether two faults may strike the same call."""
    (name, use, phase), (other_name, other_use, other_phase) = one.spot, other.spot
    return name == other_name and phase == other_phase and (use == other_use or None in (use, other_use))
