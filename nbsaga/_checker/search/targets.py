"""The actions and handlers that a further fault can strike, learnt from a run."""

from collections.abc import Collection, Container
from dataclasses import dataclass, field
from typing import Any

from nbsaga._checker.lab.aiming import FaultSet, aims_at
from nbsaga._checker.lab.trial import Trial
from nbsaga._engine import Execution, Phase, Policy, StepState

_ATTEMPT_ENDS = frozenset({"attempt_ok", "attempt_error", "attempt_timeout", "attempt_cancelled"})
STEP_ENDS = frozenset({"step_complete", "step_failed", "step_cancelled"})


@dataclass(slots=True)
class Target:
    """An action or a handler that a run called."""

    step: StepState
    phase: Phase
    policy: Policy
    # The places in the journal at which its attempts began, and at which the last one ended.
    starts: list[int] = field(default_factory=list)
    end: int = 0
    has_succeeded: bool = False
    # The workflow goes no further after it, so a walk that it stops ends the same once it is resumed.
    ends_the_run: bool = False
    # The run's faults on it, and how many of its first attempts they take.
    faults: FaultSet = ()
    taken: int = 0
    points: tuple[str, ...] = ()
    # Its next attempt began before the run's last fault, and ran on after it.
    overlaps: bool = False


def find_targets(trial: Trial) -> list[Target]:
    """What ran after the run's faults had struck. A fault on anything earlier is tried as the first of its set."""
    targets = _calls_in(trial.execution)
    last_strike = -1
    for fault in trial.faults:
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
            target.points = tuple(trial.plan.points.get((target.step.order, target.phase), ()))
            found.append(target)
    return found


def _calls_in(execution: Execution) -> Collection[Target]:
    targets: dict[tuple[int, Any], Target] = {}
    went_on_at = 0
    for place, (_, name, order, phase, _, _) in enumerate(execution.journal.events):
        if name == "attempt_started":
            if (order, phase) not in targets:
                step = execution.steps[order - 1]
                call = step.undo if phase == "undo" and step.undo is not None else step.action
                targets[order, phase] = Target(step, call.phase, call.policy)
            targets[order, phase].starts.append(place)
        elif name in _ATTEMPT_ENDS:
            target = targets[order, phase]
            target.end, target.has_succeeded = place, name == "attempt_ok"
        elif name in ("step_started", "committed", "workflow_returned"):
            went_on_at = place
        elif name == "run_ended":  # a walk that is taken up again has no faults
            break
    for target in targets.values():
        target.ends_the_run = target.starts[0] > went_on_at
    return targets.values()


def lone_steps(execution: Execution) -> Container[tuple[str, int]]:
    """The steps beside which nothing happened in the workflow. In a run with branches, none can be sure of that."""
    if len({step.starter for step in execution.steps}) > 1:
        return ()
    running: set[int] = set()
    crowded: set[int] = set()
    for event in execution.journal.events:
        if event.name in ("step_started", "workflow_failed") and running:
            crowded |= running | {event.step}
        if event.name == "step_started":
            running.add(event.step)
        elif event.name in STEP_ENDS:
            running.discard(event.step)
    return {step.label for step in execution.steps if step.order not in crowded}
