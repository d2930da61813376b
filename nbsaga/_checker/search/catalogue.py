"""The faults that are worth trying on a target."""

from dataclasses import dataclass, replace
from typing import Any

from nbsaga._checker.lab.aiming import ExactFault, struck_by
from nbsaga._checker.lab.trial import Trial
from nbsaga._checker.lab.witnesses import Spot
from nbsaga._checker.options import Options
from nbsaga._checker.search.clauses import classes_caught
from nbsaga._checker.search.targets import STEP_ENDS, Target
from nbsaga._engine import (
    SECOND,
    ConfigError,
    Execution,
    Fault,
    Kind,
    Phase,
    StepState,
    make_error,
    says_already_exists,
)


@dataclass(frozen=True, slots=True, eq=False)
class Choice:
    """A fault that can be added to a set, and what is to be expected of it."""

    fault: Fault
    spot: Spot
    # It strikes beside the set's last fault, so the same set may come up in another order.
    overlaps: bool = False
    # Only for a fault that should leave no trace, since a retry or an operator gets over it: its form in a pack.
    packed: Fault | None = None
    # Such a fault that only holds the call up, and repeats nothing.
    only_delays: bool = False
    takes_time: bool = True


class Catalogue:
    """Makes each choice once, and remembers for the report what there was to strike."""

    def __init__(self, options: Options) -> None:
        self._options = options
        self._by_target: dict[tuple[Any, ...], list[Choice]] = {}
        # By (name, phase): the kinds that apply to it, and whether each was worth a run.
        self.kinds_by_target: dict[tuple[str, Phase], dict[Kind, bool]] = {}
        self.waits: set[str] = set()
        self.undos_without_retries: dict[str, None] = {}
        # The names of the classes that `except` clauses name, and whether an error of each could be made.
        self.classes: dict[str, bool] = {}

    def choices_on(self, target: Target, is_alone: bool) -> list[Choice]:
        """`is_alone` says that nothing runs beside the target, however slow it is."""
        step, policy = target.step, target.policy
        key = (
            *(step.label, step.kind, step.undo is None, target.phase, is_alone),
            *(policy.retries.limit, callable(policy.retries.written["delay"]), policy.timeout),
            *(len(target.starts), target.has_succeeded, target.ends_the_run),
            *(target.faults, target.points, target.overlaps),
        )
        if key not in self._by_target:
            self._by_target[key] = self._work_out(target, is_alone)
        return self._by_target[key]

    def _work_out(self, target: Target, is_alone: bool) -> list[Choice]:
        limit = target.policy.retries.limit
        if target.phase == "undo" and not limit:
            self.undos_without_retries[target.step.name] = None
        # An attempt that fails by itself has no reply to lose, so a fault must last until the one that succeeds.
        first_attempts = sorted(times for times in {target.taken + 1, len(target.starts)} if times <= limit)
        earlier = {(fault.kind, fault.point, fault.error) for fault in target.faults}
        noted = self.kinds_by_target.setdefault((target.step.name, target.phase), {})
        choices = []
        for kind in self._kinds(target):
            noted.setdefault(kind, False)
            counts: list[int | None] = [*first_attempts, None]
            counts = [None] if kind == "interrupt" else counts[:-1] or counts if kind == "slow" else counts
            for point in target.points if kind == "partial" else [None]:
                for times in counts:
                    if times is None and earlier == {(kind, point, None)}:
                        continue  # the same as that fault on all attempts
                    if not self._adds_nothing(target, kind, times, is_alone):
                        noted[kind] = True
                        choices.append(self._choice(target, kind, times, point, is_alone))
        return choices

    def _kinds(self, target: Target) -> list[Kind]:
        kinds, step = self._options.kinds, target.step
        if step.kind == "wait" and target.phase == "do":
            # All that can befall a wait is that its event comes later, or not at all.
            self.waits.add(step.name)
            wanted: dict[Kind, bool] = {
                "timeout": "timeout" in kinds or "error" in kinds,
                "slow": "slow" in kinds,
                "interrupt": "interrupt" in kinds and step.undo is not None,
            }
            return [kind for kind in wanted if wanted[kind]]
        left_out = {
            "late": self._options.late_needs_timeout and target.policy.timeout is None,
            "partial": not target.points,
            "interrupt": target.phase == "undo" or not target.has_succeeded,
        }
        return [kind for kind in kinds if not left_out.get(kind)]

    def _adds_nothing(self, target: Target, kind: Kind, times: int | None, is_alone: bool) -> bool:
        """Whether no code could tell the fault from none, or from an "error" that is tried."""
        policy = target.policy
        if kind not in ("slow", "timeout") or not is_alone or policy.timeout is not None:
            return False
        if kind == "slow":
            return True
        # Only the workflow, a handler and a delay function ever see an attempt's error.
        is_seen = (target.phase == "do" and times is None) or callable(policy.retries.written["delay"])
        return not is_seen and "error" in self._options.kinds

    def _choice(
        self, target: Target, kind: Kind, times: int | None, point: str | None, is_alone: bool
    ) -> Choice:
        name, occurrence = target.step.label
        retries, timeout = target.policy.retries, target.policy.timeout
        make = ExactFault if "*" in name else Fault
        fault = make(name, kind, phase=target.phase, times=times, occurrence=occurrence, point=point)
        choice = Choice(fault, (name, occurrence, target.phase), target.overlaps)
        is_plain = is_alone and target.has_succeeded and len(target.starts) == target.taken + 1
        if (
            not is_plain
            or kind in ("partial", "interrupt")
            or (target.step.kind, target.phase) == ("wait", "do")
        ):
            return choice
        if kind == "slow":
            packed = fault if timeout is None or timeout > SECOND else None
        elif times is not None:
            packed = fault
        elif target.phase == "undo" and target.ends_the_run and self._options.saga._definition.stop_on_error:
            packed = replace(fault, times=retries.limit + 1)
        else:
            packed = None
        only_delays = kind in ("error", "timeout", "slow") and not callable(retries.written["delay"])
        takes_time = retries.limit > 0 or kind not in ("error", "lost-reply")
        return replace(choice, packed=packed, only_delays=bool(packed) and only_delays, takes_time=takes_time)

    def other_errors(self, choice: Choice, trial: Trial) -> list[Choice]:
        """The fault with each error of `errors`, and each that an `except` clause on its way names."""
        fault, kinds = choice.fault, [kind for kind in self._options.kinds if kind in ("error", "lost-reply")]
        is_first = [fault.kind] == kinds[:1] and (fault.phase, fault.times, fault.error) == ("do", None, None)
        step = struck_by(fault, trial.execution) if is_first and fault.occurrence else None
        if step is None or step.kind != "do":
            return []
        errors = [*filter(self._is_to_be_made, classes_caught(step, trial.run.error)), *self._options.errors]
        return [
            Choice(replace(fault, kind=kind, error=error), choice.spot, choice.overlaps)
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
        except ConfigError:
            self.classes[kind.__name__] = False
            return False
        self.classes[kind.__name__] = True
        return True


def harsher_forms(choice: Choice, execution: Execution) -> list[Choice]:
    """What to try in place of a fault that this run has got over."""
    fault = choice.fault
    step = struck_by(fault, execution) if fault.phase == "do" and fault.kind != "interrupt" else None
    if step is None:
        return []
    harsher = _outlasting(fault, step, execution) if fault.kind == "slow" else _on_every_use(fault, execution)
    return [] if harsher is None else [Choice(harsher, (fault.step, harsher.occurrence, "do"))]


def _outlasting(fault: Fault, slow: StepState, execution: Execution) -> Fault | None:
    """So slow that the step ends after all that was still running beside it, such as the sleep of a deadline."""
    if fault.delay is not None:
        return None
    began: dict[int, int] = {}
    ends: dict[int, int] = {}
    for time, event, order, _, _, _ in execution.journal.events:
        if event == "step_started" and slow.order not in ends:
            began[order] = time
        elif event in STEP_ENDS and order in began:
            about = execution.steps[order - 1].about
            ends[order] = began[order] + about if isinstance(about, int) else time
    if slow.order not in ends or max(ends.values()) <= ends[slow.order]:
        return None
    seconds = round((max(ends.values()) - began[slow.order]) / SECOND) + 1
    timeout = slow.action.policy.timeout
    return None if timeout is not None and seconds * SECOND >= timeout else replace(fault, delay=seconds)


def _on_every_use(fault: Fault, execution: Execution) -> Fault | None:
    """The fault on all uses of its name, if the run went on to use the name again: a service that stays down."""
    if fault.occurrence == 1 and fault.times is None and execution.occurrences[fault.step] > 1:
        again = (step for step in execution.steps if step.occurrence == 2 and step.name == fault.step)
        if any(step.kind == "do" for step in again):
            return replace(fault, occurrence=None)
    return None
