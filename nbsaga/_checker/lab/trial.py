"""What one scenario left behind."""

from dataclasses import dataclass
from itertools import pairwise
from typing import Any

from nbsaga._checker.lab.aiming import FaultSet
from nbsaga._checker.lab.runner import Prepared
from nbsaga._checker.lab.turns import Turns
from nbsaga._checker.lab.watchdog import Hang
from nbsaga._checker.states import same
from nbsaga._engine import FaultPlan


class Trial:
    """One run. `first` is the earlier run in the same world, if this is a second one."""

    first: "Trial | None" = None
    state: Any = None
    violation: AssertionError | None = None

    def __init__(self, prepared: Prepared, plan: FaultPlan, before: Any, hang: Hang | None) -> None:
        self.run, self.execution = prepared.run, prepared.execution
        self.status: str = self.execution.outcome
        self.resumed = self.execution.walk.was_asked_for
        self.plan = plan
        self.faults: FaultSet = plan.faults
        self.before = before
        self.hang = hang

    @property
    def outcome(self) -> tuple[Any, ...]:
        return self.status, self.state, self.violation is None

    @property
    def committed_at(self) -> int | None:
        """The place in the journal of the run's last commit."""
        if self.status == "complete":
            return None
        events = self.execution.journal.events
        return max((place for place, event in enumerate(events) if event.name == "committed"), default=None)


@dataclass
class Meeting:
    """Two runs at once, by their letters, or one of them alone. The state is the one that they left."""

    trials: dict[str, Trial]
    turns: Turns
    state: Any
    hangs: bool
    violation: AssertionError | None = None

    @property
    def statuses(self) -> dict[str, str]:
        return {letter: trial.status for letter, trial in self.trials.items()}

    @property
    def changes(self) -> dict[int, tuple[object, object]]:
        """The state before and after each turn that changed it, if the state was followed."""
        states = self.turns.states
        pairs = zip(states, pairwise([*states.values(), self.state]), strict=True)
        return {number: pair for number, pair in pairs if not same(*pair)}
