"""Event waits in a panel's runs. On virtual time they would time out before anyone could send the event."""

from nbsaga._engine.action import Action
from nbsaga._engine.execution import Execution
from nbsaga._engine.injection import FaultyAttempt

# An idle run jumps within a few turns of the loop. One that does real work does not jump at all.
_TURNS_TO_JUMP = 100


def open_waits(execution: Execution) -> list[Action]:
    """The steps that wait for an event. Any thread may ask."""
    return [call for call in list(execution.live) if isinstance(call, Action) and call.kind == "wait"]


def hold_waits(execution: Execution) -> None:
    """Keep virtual time from jumping to the timeout of an event wait."""
    execution.clock.hold_event_waits(True)


def time_out_a_wait(execution: Execution) -> None:
    """Let virtual time jump until one of the waits has ended."""
    waits = open_waits(execution)

    def hold_again(turns_left: int) -> None:
        if turns_left and not any(wait.done for wait in waits):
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
        return not any(call.is_running and call.does_real_work for call in list(execution.live))
    if execution.clock.virtual and _has_struck_wait(execution):
        return False
    return bool(waits) and len(waits) == len(execution.live)


def _has_struck_wait(execution: Execution) -> bool:
    return any(wait.is_running and isinstance(wait.attempt, FaultyAttempt) for wait in open_waits(execution))
