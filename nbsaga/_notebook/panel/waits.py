"""Event waits in a panel's runs. On virtual time they would time out before anyone could send the event."""

from nbsaga._engine import Execution, StepState

# An idle run jumps within a few turns of the loop. One that does real work does not jump at all.
_TURNS_TO_JUMP = 100


def open_waits(execution: Execution) -> list[StepState]:
    """The steps that wait for an event. Any thread may ask."""
    return [
        step for call, step in list(execution.live.items()) if step.kind == "wait" and call is step.action
    ]


def hold_waits(execution: Execution) -> None:
    """Keep virtual time from jumping to the timeout of an event wait."""
    execution.clock.hold_event_waits(True)


def time_out_a_wait(execution: Execution) -> None:
    """Let virtual time jump until one of the waits has ended."""
    waits = open_waits(execution)

    def hold_again(turns_left: int) -> None:
        if turns_left and all(wait.action in execution.live for wait in waits):
            execution.loop.call_soon(hold_again, turns_left - 1)
        else:
            hold_waits(execution)

    execution.clock.hold_event_waits(False)
    hold_again(_TURNS_TO_JUMP)


def time_out_struck_waits(execution: Execution) -> None:
    """A wait with a `timeout` fault takes no event, so there is nothing to hold it for."""
    if _has_struck_wait(execution):
        time_out_a_wait(execution)


def wants_the_user(execution: Execution) -> bool:
    """Whether the run is paused between attempts, or only waits for events."""
    waits = open_waits(execution)
    if execution.status == "paused":
        return not any(
            call.is_running and step.does_real_work(call) for call, step in list(execution.live.items())
        )
    if execution.clock.virtual and _has_struck_wait(execution):
        return False
    return bool(waits) and len(waits) == len(execution.live)


def _has_struck_wait(execution: Execution) -> bool:
    plan, waits = execution.faults, open_waits(execution)
    return plan is not None and any(wait.action.is_running and plan.choose(wait, "do", 1) for wait in waits)
