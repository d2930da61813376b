"""Looking at the world in the middle of a run."""

import asyncio
from collections.abc import Awaitable, Callable, Collection
from contextlib import suppress
from contextvars import Context, copy_context
from typing import Any, NamedTuple, TypeAlias

from nbsaga._checker.states import ABSENT, same, snapshot
from nbsaga._engine import Execution, Occasion, Phase, StepState

# A step's start order, and "do", "undo" or "late".
Actor: TypeAlias = tuple[int, str]
# An action or a handler: the step's name and occurrence, and the phase.
Spot: TypeAlias = tuple[str, int | None, Phase]

NOT_CALLED = ("error", "timeout", "late")


class Eye:
    """Looks at one world while a run waits. An async `observe` gets a task, and one look follows another."""

    def __init__(self, execution: Execution, look: Callable[[], Awaitable[Any]], is_async: bool) -> None:
        self.execution = execution
        self.is_async = is_async
        self._look = look
        self._context = copy_context()
        self._looking: asyncio.Task[Any] | None = None

    async def look(self) -> Any:
        if not self.is_async:
            return await self._look()
        self._looking = task = self.execution.loop.create_task(
            self._after(self._looking), context=self._context
        )
        self.execution.clock.watch(task, True)
        return await task

    async def rest(self) -> None:
        while self._looking is not None and not self._looking.done():
            await self._looking

    async def _after(self, earlier: asyncio.Task[Any] | None) -> Any:
        if earlier is not None and not earlier.done():
            await asyncio.wait([earlier])
        return await self._look()


def will_be_called(execution: Execution, step: StepState, phase: Phase, occasion: Occasion) -> bool:
    """Whether what is about to start gets as far as the user's action or handler."""
    if occasion != "attempt":
        return occasion == "late"
    call = step.call(phase)
    fault = execution.faults and execution.faults.choose(step, phase, call.attempts + 1)
    return step.does_real_work(call) and not (fault and fault.kind in NOT_CALLED)


class Stretch(NamedTuple):
    """A stretch of a run that changed the state: who was at work in it, and the state at its end."""

    actors: frozenset[Actor]
    state: Any
    # How many events the journal had by then.
    place: int


class Recorder:
    """Follows the state through a run, with a look around every attempt.

    `keep` gives what to keep of a state; or ABSENT, and those who were at work then count for the next stretch.
    """

    eye: Eye

    def __init__(self, keep: Callable[[Any], Any] = lambda state: state) -> None:
        self.stretches: list[Stretch] = []
        # Copies of what the steps without an undo returned, by their start order.
        self.outputs: dict[int, Any] = {}
        self._keep = keep
        self._state: Any = object()
        self._running: set[Actor] = set()
        self._unseen: set[Actor] = set()
        # The call that began last, until the loop turns: whatever changes meanwhile is its doing.
        self._alone: set[Actor] = set()

    async def before(self, step: StepState, phase: Phase, occasion: Occasion) -> None:
        # A wait for an async look would let a step beside this one end the run before this one has started.
        if self.eye.is_async:
            await self.eye.rest()
        else:
            self.note(await self.eye.look())
        if will_be_called(self.eye.execution, step, phase, occasion):
            self._running.add(actor := (step.order, "late" if occasion == "late" else phase))
            self._unseen |= self._running
            self._alone = set() if self.eye.is_async else {actor}
            self.eye.execution.loop.call_soon(self._alone.clear, context=Context())

    async def after(self, step: StepState, phase: Phase, occasion: Occasion) -> None:
        self._running.discard(actor := (step.order, "late" if occasion == "late" else phase))
        if actor in self._alone:
            self._unseen = {actor}
        # Only a container is copied: to copy a cursor would be to read it.
        if step.undo is None and (
            isinstance(step.result, dict | list | set) or hasattr(step.result, "dtypes")
        ):
            with suppress(Exception):
                self.outputs[step.order] = snapshot(step.result)
        self.note(await self.eye.look())

    def note(self, state: Any) -> None:
        if not same(state, self._state):
            if (kept := self._keep(state)) is ABSENT:
                return
            self.stretches.append(
                Stretch(frozenset(self._unseen), kept, len(self.eye.execution.journal.events))
            )
        self._state, self._unseen = state, set(self._running)

    def since(self, place: int) -> list[Stretch]:
        """From the state that there was at this place in the journal."""
        return self.stretches[max(sum(stretch.place <= place for stretch in self.stretches) - 1, 0) :]


class RepeatWatcher:
    """Sees whether a call that a fault has repeated changes the state again."""

    eye: Eye
    has_seen_a_change = False

    def __init__(self, spots: Collection[Spot]) -> None:
        self._spots = spots
        self._called: set[Spot] = set()
        self._repeats: set[Spot] = set()
        # The latest look, for as long as nothing has been called since.
        self._seen: list[Any] = []

    async def before(self, step: StepState, phase: Phase, occasion: Occasion) -> None:
        if not will_be_called(self.eye.execution, step, phase, occasion):
            return
        spot = step.name, step.occurrence, phase
        if spot in self._called:
            self._seen = self._seen or [await self.eye.look()]
            self._repeats.add(spot)
        else:
            self._seen = []
            if spot in self._spots:
                self._called.add(spot)

    async def after(self, step: StepState, phase: Phase, occasion: Occasion) -> None:
        if self._repeats and (spot := (step.name, step.occurrence, phase)) in self._repeats:
            self._repeats.remove(spot)
            state = await self.eye.look()
            self.has_seen_a_change |= not (self._seen and same(self._seen[0], state))
            self._seen = [state]
