"""The faults that can be added to a run's, learnt from that run."""

from collections.abc import Collection
from dataclasses import replace
from typing import Any

from nbsaga._checker.options import Options
from nbsaga._engine import SECOND, Execution, Fault, FaultPlan, Kind, Phase, Policy, StepState

FaultSet = tuple[Fault, ...]

ATTEMPT_ENDS = frozenset({"attempt_ok", "attempt_error", "attempt_timeout", "attempt_cancelled"})
_STEP_ENDS = frozenset({"step_complete", "step_failed", "step_cancelled"})


class ExactFault(Fault):
    """A fault on a step that has `*` in its name, which strikes no other step."""

    def matches(self, name: str) -> bool:
        return name == self.step


class Target:
    """An action or a handler that a run called, and that a further fault can strike."""

    __slots__ = ("end", "faults", "overlaps", "phase", "points", "starts", "step", "taken")
    points: tuple[str, ...]
    # Its next attempt began before the run's last fault, and ran on after it.
    overlaps: bool

    def __init__(self, step: StepState, phase: Phase, start: int) -> None:
        self.step = step
        self.phase = phase
        # The places in the journal at which its attempts began, and at which the last one ended.
        self.starts = [start]
        self.end = 0
        # The run's faults on it, and how many of its first attempts they take.
        self.faults: FaultSet = ()
        self.taken = 0

    @property
    def policy(self) -> Policy:
        return self.step.call(self.phase).policy


def aims_at(fault: Fault, step: StepState) -> bool:
    return fault.step == step.name and fault.occurrence in (None, step.occurrence)


def struck_by(fault: Fault, execution: Execution) -> StepState | None:
    return next((step for step in execution.steps if aims_at(fault, step)), None)


def find_targets(execution: Execution, plan: FaultPlan) -> list[Target]:
    """What ran after the run's faults had struck. A fault on anything earlier is tried as the first of its set."""
    targets = _calls_in(execution)
    last_strike = -1
    for fault in plan.faults:
        struck = [each for each in targets if each.phase == fault.phase and aims_at(fault, each.step)]
        if struck:
            first = struck[0]
            last_strike = max(last_strike, first.starts[min(first.taken, len(first.starts) - 1)])
        for target in struck:
            target.faults += (fault,)
            target.taken = fault.times or len(target.starts)
    found = []
    for target in targets:
        if target.end > last_strike and target.taken < len(target.starts) and target.step.kind != "sleep":
            target.overlaps = target.starts[target.taken] < last_strike
            target.points = (
                tuple(plan.points.get((target.step.order, target.phase), ())) if plan.points else ()
            )
            found.append(target)
    return found


def _calls_in(execution: Execution) -> Collection[Target]:
    targets: dict[tuple[int, Any], Target] = {}
    for place, event in enumerate(execution.journal.events):
        name = event[1]
        if name == "attempt_started":
            call: tuple[int, Any] = event[2:4]
            if call in targets:
                targets[call].starts.append(place)
            else:
                targets[call] = Target(execution.steps[call[0] - 1], call[1], place)
        elif name in ATTEMPT_ENDS:
            targets[event[2:4]].end = place
        elif name == "run_ended":  # a walk that is taken up again has no faults
            break
    return targets.values()


class Catalogue:
    """Makes each fault once, and remembers for the report what there was to strike."""

    def __init__(self, options: Options) -> None:
        self._options = options
        self._faults: dict[tuple[Any, ...], Fault] = {}
        self._by_target: dict[tuple[Any, ...], list[Fault]] = {}
        # By (name, phase): the kinds that apply to it, and whether each was worth a run.
        self.kinds_by_target: dict[tuple[str, Phase], dict[Kind, bool]] = {}
        self.waits: set[str] = set()

    def faults_on(self, target: Target, is_sequential: bool) -> list[Fault]:
        """`is_sequential` says that no two actions of the run overlap, however slow they are."""
        step, policy = target.step, target.policy
        retries = policy.retries
        rules = retries.limit, callable(retries.written["delay"]), policy.timeout is None, is_sequential
        key = (
            step.name,
            step.occurrence,
            step.kind,
            target.phase,
            len(target.starts),
            target.faults,
            target.points,
        )
        faults = self._by_target.get((key, rules))
        if faults is None:
            faults = self._by_target[key, rules] = self._work_out(target, is_sequential)
        return faults

    def shared(self, fault: Fault) -> Fault:
        """One object for all equal faults, since the report keeps those of every run."""
        return self._faults.setdefault((fault,), fault)

    def _work_out(self, target: Target, is_sequential: bool) -> list[Fault]:
        policy, next_attempt = target.policy, target.taken + 1
        # An attempt that fails by itself has no reply to lose, so a fault must last until the one that succeeds.
        lengths = {next_attempt, len(target.starts)}
        counts = [*sorted(times for times in lengths if times <= policy.retries.limit), None]
        earlier = {(fault.kind, fault.point) for fault in target.faults}
        noted = self.kinds_by_target.setdefault((target.step.name, target.phase), {})
        faults = []
        for kind in self._kinds(target):
            noted.setdefault(kind, False)
            for point in target.points if kind == "partial" else [None]:
                for times in counts[:-1] or counts if kind == "slow" else counts:
                    if times is None and earlier == {(kind, point)}:
                        continue  # the same as that fault on all attempts
                    if not self._adds_nothing(target, kind, times, is_sequential):
                        noted[kind] = True
                        faults.append(self._fault(target, kind, times, point))
        return faults

    def _kinds(self, target: Target) -> list[Kind]:
        kinds = self._options.kinds
        if target.step.kind == "wait" and target.phase == "do":
            # All that can befall a wait is that its event comes later, or not at all.
            self.waits.add(target.step.name)
            failure: Kind = "timeout" if "timeout" in kinds else "error"
            return [kind for kind in kinds if kind in (failure, "slow")]
        skips_late = self._options.late_needs_timeout and target.policy.timeout is None
        return [
            k
            for k in kinds
            if not (k == "late" and skips_late) and not (k == "partial" and not target.points)
        ]

    def _adds_nothing(self, target: Target, kind: Kind, times: int | None, is_sequential: bool) -> bool:
        """Whether no code could tell the fault from none, or from an "error" that is tried."""
        policy = target.policy
        is_alone = is_sequential if target.phase == "do" else not self._options.saga._definition.parallel
        if kind not in ("slow", "timeout") or not is_alone or policy.timeout is not None:
            return False
        if kind == "slow":
            return True
        # Only the workflow, a handler and a delay function ever see an attempt's error.
        is_seen = (target.phase == "do" and times is None) or callable(policy.retries.written["delay"])
        return not is_seen and "error" in self._options.kinds

    def _fault(self, target: Target, kind: Kind, times: int | None, point: str | None) -> Fault:
        name, occurrence = target.step.label
        key = name, occurrence, target.phase, kind, times, point
        if key not in self._faults:
            make = ExactFault if "*" in name else Fault
            self._faults[key] = make(
                name, kind, phase=target.phase, times=times, occurrence=occurrence, point=point
            )
        return self._faults[key]


def harsher_form(fault: Fault, execution: Execution) -> Fault | None:
    """What to try in place of a fault that this run has got over."""
    if fault.phase != "do":
        return None
    return _outlasting(fault, execution) if fault.kind == "slow" else _on_every_use(fault, execution)


def _outlasting(fault: Fault, execution: Execution) -> Fault | None:
    """So slow that the step ends after all that was still running beside it, such as the sleep of a deadline."""
    slow = struck_by(fault, execution)
    if slow is None or fault.delay is not None:
        return None
    began: dict[int, int] = {}
    ends: dict[int, int] = {}
    for time, event, order, _, _, _ in execution.journal.events:
        if event == "step_started" and slow.order not in ends:
            began[order] = time
        elif event in _STEP_ENDS and order in began:
            about = execution.steps[order - 1].about
            ends[order] = began[order] + about if isinstance(about, int) else time
    if slow.order not in ends or max(ends.values()) <= ends[slow.order]:
        return None
    seconds = round((max(ends.values()) - began[slow.order]) / SECOND) + 1
    timeout = slow.action.policy.timeout
    would_time_out = timeout is not None and seconds * SECOND >= timeout
    return None if would_time_out else replace(fault, delay=seconds)


def _on_every_use(fault: Fault, execution: Execution) -> Fault | None:
    """The fault on all uses of its name, if the run went on to use the name again: a service that stays down."""
    if fault.occurrence == 1 and fault.times is None:
        again = (step for step in execution.steps if step.occurrence == 2 and step.name == fault.step)
        if any(step.kind == "do" for step in again):
            return replace(fault, occurrence=None)
    return None


def has_overlaps(execution: Execution) -> bool:
    """Whether anything happened in the workflow while one of its steps was running."""
    running = 0
    for event in execution.journal.events:
        if event[1] in ("step_started", "workflow_failed") and running:
            return True
        running += (event[1] == "step_started") - (event[1] in _STEP_ENDS)
    return len({step.starter for step in execution.steps}) > 1


def simplified(faults: FaultSet, execution: Execution) -> FaultSet:
    """The same faults for this run, without what they need not say."""
    repeated = {step.name for step in execution.steps if step.occurrence > 1}
    names = {step.name for step in execution.steps}
    simple = []
    for fault in faults:
        plain = Fault(**{**vars(fault), "occurrence": fault.occurrence if fault.step in repeated else None})
        is_exact = "*" not in fault.step or sum(map(plain.matches, names)) <= 1
        simple.append(plain if is_exact else ExactFault(**vars(plain)))
    return tuple(simple)
