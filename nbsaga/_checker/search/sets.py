"""The sets of faults that have had a run, and what they tell of sets that have not."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any

from nbsaga._checker.judge.grouping import Group
from nbsaga._checker.lab.lab import Lab
from nbsaga._checker.lab.trial import FaultSet, Trial
from nbsaga._checker.lab.witnesses import NOT_CALLED
from nbsaga._checker.search.catalogue import Choice
from nbsaga._checker.search.targets import STEP_ENDS
from nbsaga._checker.states import same

_MILESTONES = STEP_ENDS | {"step_started", "workflow_failed"}


@dataclass(eq=False, slots=True)
class Tried:
    """A set that has had a run of its own. It holds nothing of that run but its state."""

    choices: tuple[Choice, ...]
    faults: FaultSet
    outcome: tuple[Any, ...]
    course: int
    calls: int
    # The causes that it shows.
    groups: list[Group]
    # The faults to add to it, one at a time; and to try in place of its last.
    further: list[Choice] = field(default_factory=list)
    variants: list[Choice] = field(default_factory=list)
    # An earlier set, with another fault in place of the last, made the same calls and ended the same.
    has_a_twin: bool = False
    # No step started after the one that its last fault struck, and the run failed.
    ends_there: bool = False


class Sets:
    def __init__(self, lab: Lab, again: Trial) -> None:
        """`again` is a repeat of the lab's baseline."""
        self.tried: dict[FaultSet, Tried] = {}
        self._baseline, self._reads = lab.baseline, lab.reads
        self._twins: dict[object, Tried] = {}
        # The steps that return the same in each run without faults. An address in memory may do so by chance.
        alike = _outputs(lab.baseline).items() & _outputs(again).items()
        self._steady = {label for label, text in alike if " at 0x" not in str(text)}

    def keep(self, choices: tuple[Choice, ...], trial: Trial, groups: list[Group]) -> Tried:
        status, state, holds = trial.outcome
        # Most runs end in one of two states, which are kept once.
        state = next(
            (known for known in (self._baseline.before, self._baseline.state) if same(known, state)), state
        )
        tried = Tried(
            choices, trial.faults, (status, state, holds), self.course_of(trial), calls_of(trial), groups
        )
        self.tried[trial.faults] = tried
        if choices and not groups:
            twin = self._twins.setdefault((trial.faults[:-1], choices[-1].spot, tried.calls), tried)
            tried.has_a_twin = twin is not tried and same(twin.outcome, tried.outcome)
            last_steps = trial.execution.steps[-1:]
            tried.ends_there = status != "complete" and last_steps == [trial.struck_by(trial.faults[-1])]
        return tried

    def course_of(self, trial: Trial) -> int:
        """A hash of how its steps started and ended, and of what the steady ones returned."""
        return hash(
            (path_of(trial), *(output for output in _outputs(trial).items() if output[0] in self._steady))
        )

    def find(self, choices: Iterable[Choice]) -> Tried | None:
        return self.tried.get(tuple([choice.fault for choice in choices]))

    def core_of(self, choices: tuple[Choice, ...]) -> Tried | None:
        """The set without its faults that should leave no trace, if it has any, and if a pack can stand for it."""
        core = [choice for choice in choices if choice.packed is None]
        extras = [choice for choice in choices if choice.packed is not None]
        if not extras or ("now" in self._reads and any(choice.takes_time for choice in extras)):
            return None
        if any(choice.fault.phase == "undo" or any(map(choice.meets, extras)) for choice in core):
            return None
        # A fault that changed the run by itself, if only in what a step returned, has left a trace.
        for size in range(1, len(choices)):
            if choices[size - 1].packed is not None:
                alone, without = self.find(choices[:size]), self.find(choices[: size - 1])
                if alone is None or without is None or alone.groups or alone.course != without.course:
                    return None
        return self.find(core)

    def repeats_another(self, choices: tuple[Choice, ...]) -> bool:
        """Whether a set that is tried makes the same calls, and no code has looked at what else differs."""
        for place, choice in enumerate(choices):
            others = choices[:place] + choices[place + 1 :]
            if choice.only_delays:
                if self._is_unfelt(choice, others) and self.find(others) is not None:
                    return True
            elif choice.packed is None and choice.fault.phase == "do":
                tried = self.find([other for other in choices[:place] if other.packed is None] + [choice])
                if tried and self.is_like_its_twin(tried) and not any(map(choice.meets, others)):
                    return True
        return False

    def is_like_its_twin(self, tried: Tried) -> bool:
        """Whether it would be, with any faults on undos added to both."""
        if not (tried.ends_there and tried.has_a_twin):
            return False
        fault = tried.faults[-1]
        fields = ["step_error", *(["output", "completed", "attempt"] if fault.kind == "interrupt" else [])]
        return self._reads.isdisjoint(["now", "error", *((fault.step, "undo", name) for name in fields)])

    def _is_unfelt(self, delay: Choice, others: Iterable[Choice]) -> bool:
        name, _, phase = delay.spot
        counter = "attempt" if phase == "do" else "rollback_attempt"
        # A late call lands when a walk is stuck; and an attempt that is used up is one call less for a later fault.
        return self._reads.isdisjoint(["time", (name, "undo", counter), (name, phase, counter)]) and not any(
            other.fault.kind == "late"
            or (delay.meets(other) and other.fault.kind not in (*NOT_CALLED, "interrupt"))
            for other in others
        )


def _outputs(trial: Trial) -> dict[tuple[str, int], str | None]:
    steps, events = trial.execution.steps, trial.execution.journal.events
    return {steps[event.step - 1].label: event.detail for event in events if event.name == "step_complete"}


def path_of(trial: Trial) -> int:
    """A hash of the order in which its steps started and ended."""
    milestones = [event[1:3] for event in trial.execution.journal.events if event.name in _MILESTONES]
    return hash((*[step.name for step in trial.execution.steps], *milestones))


def calls_of(trial: Trial) -> int:
    """A hash of the calls that reached the user's actions and handlers, in order."""
    calls: dict[object, bool] = {}
    for _, name, order, phase, attempt, detail in trial.execution.journal.events:
        if name == "attempt_started":
            calls[order, phase, attempt] = True
        elif name == "fault_injected" and detail[1] in NOT_CALLED:
            del calls[order, phase, attempt]
        elif name == "late_call":
            calls[order, phase, name] = True
    return hash((*[step.name for step in trial.execution.steps], *calls))
