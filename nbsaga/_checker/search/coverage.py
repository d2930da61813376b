"""How far a search has got."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from nbsaga._checker.lab.trial import FaultSet
from nbsaga._checker.progress import Progress
from nbsaga._engine import Fault


@dataclass
class Level:
    """A part of the search, such as the sets of one size."""

    planned: int = 0
    tried: int = 0
    runs: int = 0


@dataclass
class Coverage:
    progress: Progress
    # By the size of its sets, or "second run" or "two runs". The last is the one in progress.
    levels: dict[int | str, Level] = field(default_factory=dict)
    level: Level = field(default_factory=Level)
    is_complete: bool = False
    # The steps on which faults were tried, by the faults' (kind, phase).
    struck: dict[tuple[str, str], dict[str, None]] = field(default_factory=dict)
    # The set that was next, or in progress, when the search stopped.
    next_up: FaultSet = ()
    # Names of steps that one run had, and that its repeat with a further fault did not reach.
    unreached: dict[str, None] = field(default_factory=dict)

    def begin(self, name: int | str) -> None:
        self.level = self.levels[name] = Level()

    def plan(self, number: int) -> None:
        self.level.planned += number
        self.progress.total += number

    def count(self, last_faults: Sequence[Fault]) -> None:
        """Sets have been tried, each of which ends in one of these."""
        for fault in last_faults:
            self.struck.setdefault((fault.kind, fault.phase), {})[fault.step] = None
        self.advance(len(last_faults))

    def advance(self, number: int) -> None:
        self.level.tried += number
        self.progress.advance(number)
