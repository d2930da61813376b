"""The faults that are worth adding to those of a run."""

from dataclasses import dataclass, replace

from nbsaga._checker.lab.lab import Lab
from nbsaga._checker.lab.trial import ExactFault, Trial
from nbsaga._checker.lab.witnesses import Spot
from nbsaga._checker.search.clauses import classes_caught
from nbsaga._checker.search.targets import STEP_ENDS, Target, find_targets, lone_steps
from nbsaga._checker.states import same
from nbsaga._engine import SECOND, ConfigError, Fault, Kind, StepState, make_error, says_already_exists

_ALL_SLOW = Fault("*", "slow")


@dataclass(frozen=True, slots=True, eq=False)
class Choice:
    """A fault that can be added to a set, and what is to be expected of it."""

    fault: Fault
    # It strikes beside the set's last fault, so the same set may come up in another order.
    overlaps: bool = False
    # Only for a fault that should leave no trace, since a retry or an operator gets over it: its form in a pack.
    packed: Fault | None = None
    # Such a fault that only holds the call up, and repeats nothing.
    only_delays: bool = False
    takes_time: bool = True

    @property
    def spot(self) -> Spot:
        return self.fault.step, self.fault.occurrence, self.fault.phase

    def meets(self, other: "Choice") -> bool:
        """Whether the two may strike the same call."""
        ours, theirs = self.fault, other.fault
        uses = {ours.occurrence, theirs.occurrence}
        return ours.step == theirs.step and ours.phase == theirs.phase and (len(uses) == 1 or None in uses)


class Catalogue:
    def __init__(self, lab: Lab) -> None:
        self._lab, self._options = lab, lab.options
        # By each target, and whether nothing runs beside it, however slow it is.
        self.choices: dict[tuple[Target, bool], list[Choice]] = {}
        # The names of the classes that `except` clauses name, and whether an error of each could be made.
        self.classes: dict[str, bool] = {}
        self._lone_steps: dict[int, set[tuple[str, int]]] = {}

    async def further(self, trial: Trial, course: int) -> list[Choice]:
        """Each fault on what ran after this run's faults. Runs of one `course` have the same steps overlap."""
        found = []
        for target in find_targets(trial):
            is_alone = target.phase == "undo" and not self._options.saga._definition.parallel
            if not is_alone:
                if course not in self._lone_steps:
                    self._lone_steps[course] = await self._probe(trial)
                is_alone = (target.name, target.occurrence) in self._lone_steps[course]
            if (choices := self.choices.get((target, is_alone))) is None:
                choices = self.choices[target, is_alone] = self._choices_on(target, is_alone)
            found += choices
        return found

    async def _probe(self, trial: Trial) -> set[tuple[str, int]]:
        """Instant steps never overlap, even in a `gather`. So the run is repeated with every step slow."""
        if not (alone := lone_steps(trial.execution)):
            return alone
        probe = await self._lab.trial("probe", (*trial.faults, _ALL_SLOW), twice=trial.first is not None)
        return (
            alone & lone_steps(probe.execution)
            if not probe.hang and same(probe.outcome, trial.outcome)
            else set()
        )

    def _choices_on(self, target: Target, is_alone: bool) -> list[Choice]:
        # An attempt that fails by itself has no reply to lose, so a fault must last until the one that succeeds.
        some: list[int | None] = [
            n for n in sorted({target.taken + 1, target.attempts}) if n <= target.retries
        ]
        counts: dict[Kind, list[int | None]] = {"interrupt": [None], "slow": some or [None]}
        earlier = {(fault.kind, fault.point, fault.error) for fault in target.faults}
        return [
            self._choice(target, kind, times, point, is_alone)
            for kind in self._kinds(target)
            for point in (target.points if kind == "partial" else [None])
            for times in counts.get(kind, [*some, None])
            if not (times is None and earlier == {(kind, point, None)})  # which is that fault on all attempts
            if not (is_alone and self._adds_nothing(target, kind, times))
        ]

    def _kinds(self, target: Target) -> list[Kind]:
        kinds = self._options.kinds
        if target.kind == "wait":  # all that can befall it is that its event comes later, or not at all
            wanted: dict[Kind, bool] = {
                "timeout": "timeout" in kinds or "error" in kinds,
                "slow": "slow" in kinds,
                "interrupt": "interrupt" in kinds and target.has_undo,
            }
            return [kind for kind in wanted if wanted[kind]]
        left_out = {
            "late": self._options.late_needs_timeout and target.timeout is None,
            "interrupt": target.phase == "undo" or not target.has_succeeded,
        }
        return [kind for kind in kinds if not left_out.get(kind)]

    def _adds_nothing(self, target: Target, kind: Kind, times: int | None) -> bool:
        """Whether no code could tell the fault from none, or from an "error" that is tried."""
        # Only the workflow, a handler and a delay function ever see an attempt's error.
        is_seen = (target.phase == "do" and times is None) or target.has_a_delay_function
        is_like_an_error = kind == "timeout" and not is_seen and "error" in self._options.kinds
        return target.timeout is None and (kind == "slow" or is_like_an_error)

    def _choice(
        self, target: Target, kind: Kind, times: int | None, point: str | None, is_alone: bool
    ) -> Choice:
        make = ExactFault if "*" in target.name else Fault
        fault = make(
            target.name, kind, phase=target.phase, times=times, occurrence=target.occurrence, point=point
        )
        is_plain = is_alone and target.has_succeeded and target.attempts == target.taken + 1
        if not is_plain or kind in ("partial", "interrupt") or target.kind == "wait":
            packed = None
        elif kind == "slow":
            packed = fault if target.timeout is None or target.timeout > SECOND else None
        elif times is not None:
            packed = fault
        elif target.phase == "undo" and target.ends_the_run and self._options.saga._definition.stop_on_error:
            packed = replace(fault, times=target.retries + 1)
        else:
            packed = None
        only_delays = (
            bool(packed) and kind in ("error", "timeout", "slow") and not target.has_a_delay_function
        )
        takes_time = target.retries > 0 or kind not in ("error", "lost-reply")
        return Choice(fault, target.overlaps, packed, only_delays, takes_time)

    def other_errors(self, choice: Choice, trial: Trial) -> list[Choice]:
        """The fault with each error of `errors`, and each that an `except` clause on its way names."""
        fault, kinds = choice.fault, [kind for kind in self._options.kinds if kind in ("error", "lost-reply")]
        is_first = [fault.kind] == kinds[:1] and (fault.phase, fault.times, fault.error) == ("do", None, None)
        step = trial.struck_by(fault) if is_first and fault.occurrence else None
        if step is None or step.kind != "do":
            return []
        errors = [*filter(self._is_to_be_made, classes_caught(step, trial.run.error)), *self._options.errors]
        return [
            Choice(replace(fault, kind=kind, error=error), choice.overlaps)
            for error in errors
            for kind in kinds
            # A service that says "already exists" has made nothing.
            if kind == "error" or not says_already_exists(make_error(error, "an error"))
        ]

    def _is_to_be_made(self, kind: type[Exception]) -> bool:
        if any(given is kind or isinstance(given, kind) for given in self._options.errors):
            return False
        try:
            make_error(kind, "a class")
            self.classes[kind.__name__] = True
        except ConfigError:
            self.classes[kind.__name__] = False
        return self.classes[kind.__name__]


def harsher_forms(choice: Choice, trial: Trial) -> list[Choice]:
    """What to try in place of a fault that this run has got over."""
    fault = choice.fault
    step = trial.struck_by(fault) if fault.phase == "do" and fault.kind != "interrupt" else None
    if step is not None and fault.kind == "slow":
        delay = None if fault.delay else _delay_that_outlasts(step, trial)
        return [] if delay is None else [Choice(replace(fault, delay=delay))]
    # A service may stay down, if the run goes on to use the name again.
    is_first = step is not None and (fault.occurrence, fault.times) == (1, None)
    if is_first and any(
        each.label == (fault.step, 2) and each.kind == "do" for each in trial.execution.steps
    ):
        return [Choice(replace(fault, occurrence=None))]
    return []


def _delay_that_outlasts(slow: StepState, trial: Trial) -> int | None:
    """The seconds after which the step ends later than all that ran beside it, such as the sleep of a deadline."""
    began: dict[int, int] = {}
    ends: dict[int, int] = {}
    for time, event, order, _, _, _ in trial.execution.journal.events:
        if event == "step_started" and slow.order not in ends:
            began[order] = time
        elif event in STEP_ENDS and order in began:
            about = trial.execution.steps[order - 1].about
            ends[order] = began[order] + about if isinstance(about, int) else time
    if slow.order not in ends or max(ends.values()) <= ends[slow.order]:
        return None
    seconds = round((max(ends.values()) - began[slow.order]) / SECOND) + 1
    timeout = slow.action.policy.timeout
    return None if timeout is not None and seconds * SECOND >= timeout else seconds
