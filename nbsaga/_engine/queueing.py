"""An attempt's wait for its turn: while the run is paused, or past a limit on how many run at once."""

from functools import partial

from nbsaga._engine.execution import Execution
from nbsaga._engine.gate import Gate
from nbsaga._engine.leftovers import wait_for_leftovers
from nbsaga._engine.limits import MAX_THREADS
from nbsaga._engine.state import Call, StepState


async def enter_gates(run: Execution, step: StepState, call: Call) -> tuple[Gate, ...]:
    """Queue until the attempt may start or the call is stopped. Gives the gates in which it holds a place."""
    if not step.does_real_work(call):
        return ()
    if step.thread and run.thread_gate is None:
        run.thread_gate = Gate(MAX_THREADS)
    entered = []
    for gate in [
        *step.scope.gates,
        *([run.thread_gate] if step.thread and run.thread_gate else []),
        run.gate,
    ]:
        gate.join(call, partial(run.wake, call))
        await run.until(partial(_may_go_on, gate, call), key=call)
        if call.stopped:
            gate.give_up(call)
            break
        gate.enter(call)
        entered.append(gate)
    return tuple(entered)


def _may_go_on(gate: Gate, call: Call) -> bool:
    return call.stopped or gate.is_turn_of(call)


async def leave_gates(run: Execution, step: StepState, call: Call, gates: tuple[Gate, ...]) -> None:
    if call.error is not None:
        # Its thread may still run. And its failure may end the workflow, after which no other step is to start.
        await wait_for_leftovers(run, [step], run.definition.grace, lambda: run.ended)
        if run.storage is not None:
            await run.next_turn()  # by which the failure waits to be handed over
            await run.storage.wait_for_rest()
        await run.come_to_rest()
    for gate in gates:
        gate.leave()
