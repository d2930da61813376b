"""Two runs that take turns, at each attempt and at each `nbsaga.sleep`."""

import asyncio
from collections import Counter
from collections.abc import Awaitable, Callable, Iterator, Mapping
from contextlib import contextmanager
from functools import partial
from typing import Any, Literal, NamedTuple, TypeAlias

from nbsaga._checker.lab.witnesses import will_be_called
from nbsaga._engine import Execution, Occasion, Phase, StepState, TerminatedError

Role: TypeAlias = Phase | Literal["look"]

# Two runs that have waited for each other for so many turns will do so for ever.
_MOST_WAITS = 2000


class Usual(NamedTuple):
    """What a run needs when it is alone: its turns in each step name and role, and real time to spare."""

    turns: Mapping[tuple[str, Role], int]
    seconds: float


class Turn(NamedTuple):
    letter: str
    # None for the turn in which the workflow begins, and runs up to its first step.
    step: StepState | None
    role: Role
    # It goes on with an attempt, after a sleep.
    is_resumed: bool
    # The other run could have had this turn, by a preemption.
    is_contested: bool
    # How many events its run's journal had when it began.
    place: int


class Lane:
    """One of the two runs."""

    def __init__(self, letter: str, execution: Execution, turns: "Turns") -> None:
        self.letter = letter
        self.execution = execution
        self.counts: Counter[tuple[str, Role]] = Counter()
        self.parked: list[asyncio.Future[None]] = []
        self.latest: tuple[StepState, Role] | None = None
        # The steps whose action or undo was still going when the event loop next came round.
        self.waited: dict[str, None] = {}
        self._signs: dict[StepState, asyncio.Handle] = {}
        self._turns = turns

    async def before(self, step: StepState, phase: Phase, occasion: Occasion) -> None:
        if occasion == "look":
            await self._turns.take(self, step, "look", is_resumed=False)
        elif will_be_called(self.execution, step, phase, occasion):
            await self._turns.take(self, step, phase, is_resumed=False)
            self._signs[step] = self.execution.loop.call_soon(self.waited.setdefault, step.name)

    async def after(self, step: StepState, phase: Phase, occasion: Occasion) -> None:
        """A run keeps the turn until it asks for its next."""
        if (sign := self._signs.pop(step, None)) is not None:
            sign.cancel()


class Turns:
    """Follows `schedule`, a letter for each turn. After that, a run goes on until it ends or has to wait.

    It has to wait if it polls, which is to take more turns in a step than it does alone; if it waits for a lock;
    or if real work holds it up for longer than is usual. Without `usual`, only a lock makes it wait.
    """

    is_endless = False
    # Looks at the world before each turn, if the state is to be followed.
    look: Callable[[Lane], Awaitable[Any]] | None = None

    def __init__(self, executions: Mapping[str, Execution], schedule: str, usual: Usual | None) -> None:
        self.lanes = [Lane(letter, execution, self) for letter, execution in executions.items()]
        self.taken: list[Turn] = []
        self.states: dict[int, Any] = {}
        self._schedule = schedule
        self._usual = usual
        self._holder = next(lane for lane in self.lanes if lane.letter == schedule[0])
        self._loop = self._holder.execution.loop
        # The holder has just been handed the turn, and takes it whatever the schedule says.
        self._is_owed_a_turn = False
        self._waits = 0
        self._alarm: asyncio.TimerHandle | None = None

    @property
    def schedule(self) -> str:
        return "".join(turn.letter for turn in self.taken)

    def other(self, lane: Lane) -> Lane:
        return self.lanes[-1 if lane is self.lanes[0] else 0]

    @contextmanager
    def begun(self, on_switch: Callable[[Lane], None]) -> Iterator[None]:
        self._on_switch = on_switch
        for lane in self.lanes:
            lane.execution.clock.after_sleep = partial(self._after_sleep, lane)
        self._mind_real_waits(-1)
        try:
            self.hand_to(self._holder)
            yield
        finally:
            if self._alarm is not None:
                self._alarm.cancel()
            for lane in self.lanes:
                lane.execution.clock.after_sleep = None
                lane.execution.clock.call_at_standstill(None)

    async def take(self, lane: Lane, step: StepState, role: Role, *, is_resumed: bool) -> None:
        other, where = self.other(lane), (step.name, role)
        while not self.is_endless and (self._holder is not lane or self._gives_way(lane, where)):
            woken: asyncio.Future[None] = self._loop.create_future()
            # As for real work, its clock does not jump meanwhile: the other run's sleeps time nothing out.
            lane.execution.clock.watch(woken, True)
            lane.parked.append(woken)
            if self._holder is lane:
                self.hand_to(other)
            else:
                other.execution.clock.call_at_standstill(self._take_from_the_holder)
            await woken
        is_contested = not (self._is_owed_a_turn or other.execution.ended or self._polls(lane, where))
        place = len(lane.execution.journal.events)
        self.taken.append(Turn(lane.letter, step, role, is_resumed, is_contested, place))
        self._is_owed_a_turn, lane.latest = False, (step, role)
        self._waits += self._polls(lane, where)
        lane.counts[where] += 1
        if self._waits > _MOST_WAITS and not other.execution.ended and not self.is_endless:
            self._end_both()
        if self.look is not None:
            number = len(self.taken) - 1
            self.states[number] = await self.look(lane)

    def hand_to(self, lane: Lane) -> None:
        other = self.other(lane)
        has_begun = bool(lane.execution.journal.events)
        self._holder, self._is_owed_a_turn = lane, has_begun
        if not has_begun:
            self.taken.append(Turn(lane.letter, None, "do", False, False, 0))
        is_held_back = other.parked or not other.execution.journal.events
        other.execution.clock.call_at_standstill(None)
        lane.execution.clock.call_at_standstill(self._take_from_the_holder if is_held_back else None)
        lane.execution.clock.catch_up_with(other.execution.clock)
        _wake(lane)
        self._on_switch(lane)

    def _gives_way(self, lane: Lane, where: tuple[str, Role]) -> bool:
        if self._is_owed_a_turn or self.other(lane).execution.ended:
            return False
        if len(self.taken) < len(self._schedule):
            return self._schedule[len(self.taken)] != lane.letter
        return self._polls(lane, where)

    def _polls(self, lane: Lane, where: tuple[str, Role]) -> bool:
        return self._usual is not None and lane.counts[where] >= self._usual.turns.get(where, 1)

    def _take_from_the_holder(self) -> None:
        self.hand_to(self.other(self._holder))

    def _mind_real_waits(self, turns_then: int) -> None:
        if self._usual is not None:
            self._alarm = self._loop.call_later(self._usual.seconds, self._mind_real_waits, len(self.taken))
        if turns_then == len(self.taken) and self._holder.execution.clock.on_standstill is not None:
            self._take_from_the_holder()

    async def _after_sleep(self, lane: Lane) -> None:
        if lane.latest is not None and not lane.execution.ended:
            await self.take(lane, *lane.latest, is_resumed=True)

    def _end_both(self) -> None:
        self.is_endless = True
        for lane in self.lanes:
            lane.execution.interrupt(
                TerminatedError("the runs waited for each other, so the check ended them")
            )
            _wake(lane)


def _wake(lane: Lane) -> None:
    parked, lane.parked = lane.parked, []
    for woken in parked:
        if not woken.done():
            woken.set_result(None)
