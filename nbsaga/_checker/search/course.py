"""What a run did, in short, so that two runs can be compared without keeping either."""

from nbsaga._checker.lab.trial import Trial
from nbsaga._checker.lab.witnesses import NOT_CALLED
from nbsaga._checker.search.targets import STEP_ENDS

_MILESTONES = STEP_ENDS | {"step_started", "workflow_failed"}


def steady_outputs(one: Trial, other: Trial) -> set[tuple[str, int]]:
    """The steps that return the same in two runs without faults. An address in memory may do so by chance."""
    return {
        label for label, text in _outputs(one).items() & _outputs(other).items() if " at 0x" not in str(text)
    }


def _outputs(trial: Trial) -> dict[tuple[str, int], str | None]:
    steps, events = trial.execution.steps, trial.execution.journal.events
    return {steps[event.step - 1].label: event.detail for event in events if event.name == "step_complete"}


def course_of(trial: Trial, steady: set[tuple[str, int]]) -> int:
    """The order in which its steps started and ended, and what the `steady` ones returned."""
    events = trial.execution.journal.events
    milestones = [(event.name, event.step) for event in events if event.name in _MILESTONES]
    outputs = [output for output in _outputs(trial).items() if output[0] in steady]
    return hash((*(step.name for step in trial.execution.steps), *milestones, *outputs))


def calls_of(trial: Trial) -> int:
    """The calls that reached the user's actions and handlers, in order."""
    calls: dict[object, bool] = {}
    for _, name, order, phase, attempt, detail in trial.execution.journal.events:
        if name == "attempt_started":
            calls[order, phase, attempt] = True
        elif name == "fault_injected" and detail[1] in NOT_CALLED:
            del calls[order, phase, attempt]
        elif name == "late_call":
            calls[order, phase, name] = True
    return hash((*(step.name for step in trial.execution.steps), *calls))
