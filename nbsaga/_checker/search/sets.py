"""Sets of faults: those that are yet to be tried, and what is kept of those that were."""

from dataclasses import dataclass, field
from typing import Any, NamedTuple

from nbsaga._checker.judge.grouping import Group
from nbsaga._checker.lab.aiming import FaultSet
from nbsaga._checker.search.catalogue import Choice


@dataclass(eq=False, slots=True)
class Tried:
    """A set that has had a run of its own. It holds nothing of that run but its state."""

    choices: tuple[Choice, ...]
    faults: FaultSet
    outcome: tuple[Any, ...]
    # Hashes of how its steps started and ended, and of the calls that reached the user's code.
    course: int
    calls: int
    # The causes that it shows.
    groups: list[Group]
    # The faults to add to it, one at a time; and to try in place of its last.
    further: list[Choice] = field(default_factory=list)
    variants: list[Choice] = field(default_factory=list)
    # An earlier set that made the same calls, with another fault in place of the last, which ended the workflow.
    twin: "Tried | None" = None


class Candidate(NamedTuple):
    """A tried set with one fault more. `number` is its place in the order in which sets come up."""

    parent: Tried
    choice: Choice
    number: int

    @property
    def choices(self) -> tuple[Choice, ...]:
        return (*self.parent.choices, self.choice)

    @property
    def faults(self) -> FaultSet:
        return (*self.parent.faults, self.choice.fault)


@dataclass
class Level:
    """The sets of one size."""

    planned: int = 0
    tried: int = 0
    skipped: int = 0
    runs: int = 0


@dataclass
class Coverage:
    """How far the search got."""

    levels: list[Level] = field(default_factory=list)
    is_complete: bool = False
    # The steps on which faults were tried, by the faults' (kind, phase).
    struck: dict[tuple[str, str], dict[str, None]] = field(default_factory=dict)
    has_retries: bool = False
    # How the second run ends without faults, and the single faults that it met.
    second_run: str | None = None
    second_faults: Level | None = None
    # The schedules of two runs at once, and in how many of the right ones a run was stuck.
    schedules: Level | None = None
    stuck_schedules: int = 0
    # Sets that were not extended, because they show a finding.
    dead_ends: int = 0
    # The set that was next, or in progress, when the search stopped.
    next_up: FaultSet = ()
    # Names of steps that one run had, and that its repeat with a further fault did not reach.
    unreached: dict[str, None] = field(default_factory=dict)
    seconds: float = 0.0
