"""The actions and handlers that a further fault can strike, learnt from a run."""

from typing import NamedTuple

from nbsaga._checker.lab.trial import FaultSet, Trial, aims_at
from nbsaga._engine import Execution, Phase, StepKind

_ATTEMPT_ENDS = frozenset({"attempt_ok", "attempt_error", "attempt_timeout", "attempt_cancelled"})
STEP_ENDS = frozenset({"step_complete", "step_failed", "step_cancelled"})


class Target(NamedTuple):
    """All that matters of an action or a handler that a run called."""

    name: str
    occurrence: int
    phase: Phase
    # "do" for any handler.
    kind: StepKind
    has_undo: bool
    retries: int
    has_a_delay_function: bool
    timeout: int | None
    attempts: int
    has_succeeded: bool
    # The workflow goes no further after it, so a walk that it stops ends the same once it is resumed.
    ends_the_run: bool
    # The run's faults on it, and how many of its first attempts they take.
    faults: FaultSet
    taken: int
    points: tuple[str, ...]
    # Its next attempt began before the run's last fault, and ran on after it.
    overlaps: bool


def find_targets(trial: Trial) -> list[Target]:
    """What ran after the run's faults had struck. A fault on anything earlier is tried as the first of its set."""
    steps, events = trial.execution.steps, trial.execution.journal.events
    # By a step's start order and a phase: the places in the journal at which its attempts began, and the last ended.
    starts: dict[tuple[int, Phase], list[int]] = {}
    ends: dict[tuple[int, Phase], int] = {}
    went_on_at = 0
    for place, (_, name, order, phase, _, _) in enumerate(events):
        if name == "attempt_started" and phase:
            starts.setdefault((order, phase), []).append(place)
        elif name in _ATTEMPT_ENDS and phase:
            ends[order, phase] = place
        elif name in ("step_started", "committed", "workflow_returned"):
            went_on_at = place
        elif name == "run_ended":  # a walk that is taken up again has no faults
            break

    faults: dict[tuple[int, Phase], FaultSet] = {}
    taken: dict[tuple[int, Phase], int] = {}
    last_strike = -1
    for fault in trial.faults:
        struck = [call for call in starts if call[1] == fault.phase and aims_at(fault, steps[call[0] - 1])]
        for call in struck[:1]:
            last_strike = max(last_strike, starts[call][min(taken.get(call, 0), len(starts[call]) - 1)])
        for call in struck:
            faults[call], taken[call] = (*faults.get(call, ()), fault), fault.times or len(starts[call])

    found = []
    for call, began in starts.items():
        step, phase, end, used = steps[call[0] - 1], call[1], ends.get(call, 0), taken.get(call, 0)
        if end > last_strike and used < len(began) and step.kind != "sleep":
            policy = step.call(phase).policy
            target = Target(
                step.name,
                step.occurrence,
                phase,
                kind=step.kind if phase == "do" else "do",
                has_undo=step.undo is not None,
                retries=policy.retries.limit,
                has_a_delay_function=callable(policy.retries.written["delay"]),
                timeout=policy.timeout,
                attempts=len(began),
                has_succeeded=events[end].name == "attempt_ok",
                ends_the_run=began[0] > went_on_at,
                faults=faults.get(call, ()),
                taken=used,
                points=tuple(trial.plan.points.get(call, ())),
                overlaps=began[used] < last_strike,
            )
            found.append(target)
    return found


def lone_steps(execution: Execution) -> set[tuple[str, int]]:
    """The steps beside which nothing happened in the workflow. In a run with branches, none can be sure of that."""
    if len({step.starter for step in execution.steps}) > 1:
        return set()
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
