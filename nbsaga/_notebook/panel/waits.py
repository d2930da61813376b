"""Event waits in a panel's runs. On virtual time they would time out before anyone could send the event."""

from collections.abc import Iterable

from nbsaga._engine import Execution, StepState


def open_waits(execution: Execution) -> list[StepState]:
    """The steps that wait for an event. Any thread may ask."""
    return [
        step for call, step in list(execution.live.items()) if step.kind == "wait" and call is step.action
    ]


def time_out(execution: Execution, waits: Iterable[StepState]) -> None:
    for wait in waits:
        if expire := execution.event_timeouts.get(wait.action):
            expire()


def struck_waits(execution: Execution) -> list[StepState]:
    """A wait with a `timeout` fault takes no event, so on virtual time there is nothing to hold it for."""
    plan, waits = execution.faults, open_waits(execution) if execution.clock.virtual else []
    return [wait for wait in waits if plan and wait.action.is_running and plan.choose(wait, "do", 1)]


def only_waits(execution: Execution) -> bool:
    return 0 < len(open_waits(execution)) == len(execution.live)


def wants_the_user(execution: Execution) -> bool:
    """Whether the run is paused between attempts, or only waits for events."""
    if execution.status == "paused":
        return not any(
            call.is_running and step.does_real_work(call) for call, step in list(execution.live.items())
        )
    return only_waits(execution) and not struck_waits(execution)
