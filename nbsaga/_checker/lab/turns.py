"""Two runs that take turns: at each attempt, and wherever their code has waited inside one."""

import asyncio
from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from functools import partial
from itertools import pairwise
from typing import Any, Literal, NamedTuple, TypeAlias

from nbsaga._checker.lab.awaits import pausing_tasks, with_pauses
from nbsaga._checker.lab.trial import Trial
from nbsaga._checker.lab.witnesses import Eye, will_be_called
from nbsaga._checker.states import same
from nbsaga._engine import Call, Occasion, Phase, StepState, TerminatedError

Role: TypeAlias = Phase | Literal["look"]

# Two runs that have waited for each other for so many turns will do so for ever.
_MOST_WAITS = 2000


class Usual(NamedTuple):
    """What a run needs when it is alone: its turns in each step name and role, and real time to spare."""

    turns: Counter[tuple[str, Role]]
    seconds: float


class Turn(NamedTuple):
    letter: str
    # None for the turn in which the workflow begins, and runs up to its first step.
    step: StepState | None = None
    role: Role = "do"
    # It goes on with an attempt, after a wait.
    is_resumed: bool = False
    # The other run could have had this turn, by a preemption.
    is_contested: bool = False
    # How many events its run's journal had when it began.
    place: int = 0


class Lane:
    """One of the two runs. It keeps the turn until it asks for its next."""

    # A timeout of the user's own, on real time, has struck an undo that was waiting for its turn.
    was_held_too_long = False

    def __init__(self, letter: str, trial: Trial, meeting: "Meeting") -> None:
        self.letter, self.trial, self.execution = letter, trial, trial.execution
        self.counts: Counter[tuple[str, Role]] = Counter()
        self.parked: list[asyncio.Future[None]] = []
        self._take = partial(meeting.take, self)
        self._paused: set[Call] = set()
        trial.plan.witness = self

    async def before(self, step: StepState, phase: Phase, occasion: Occasion) -> None:
        is_a_look = occasion == "look"
        if is_a_look or will_be_called(self.execution, step, phase, occasion):
            role: Role = "look" if is_a_look else phase
            for call in (
                [step.looks.first, step.looks.again] if step.looks and is_a_look else [step.call(phase)]
            ):
                if call is not None and call not in self._paused:
                    self._paused.add(call)
                    call.passing = partial(with_pauses, partial(self._take, step, role, True), call.passing)
            await self._take(step, role, False)

    async def after(self, step: StepState, phase: Phase, occasion: Occasion) -> None:
        pass

    def wake(self) -> None:
        parked, self.parked = self.parked, []
        for woken in parked:
            if not woken.done():
                woken.set_result(None)


class Meeting:
    """Two runs in one world, by their letters, or one of them alone.

    They follow a schedule, a letter for each turn. After that, a run goes on until it ends or has to wait. It has
    to if it polls, which is to take more turns in a step than it does alone; if it waits for a lock; or if real
    work holds it up for longer than is usual. Without `usual`, only a lock makes it wait.
    """

    # They look at the world before each turn of their run, if the state is to be followed.
    eyes: Mapping[str, Eye] | None = None
    # What the runs left, and how the invariant then failed.
    state: Any = None
    violation: AssertionError | None = None
    # Its place in the report's `scenarios`.
    number = 0

    def __init__(self, trials: Mapping[str, Trial], schedule: str, usual: Usual | None) -> None:
        self.trials = trials
        self.lanes = [Lane(letter, trial, self) for letter, trial in trials.items()]
        self.turns: list[Turn] = []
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
        return "".join(turn.letter for turn in self.turns)

    @property
    def statuses(self) -> list[str]:
        return [trial.status for _, trial in sorted(self.trials.items())]

    @property
    def hangs(self) -> bool:
        return self._waits > _MOST_WAITS or any(trial.hang for trial in self.trials.values())

    @property
    def changes(self) -> dict[int, tuple[object, object]]:
        """The state before and after each turn that changed it, if the state was followed."""
        pairs = zip(self.states, pairwise([*self.states.values(), self.state]), strict=True)
        return {number: pair for number, pair in pairs if not same(*pair)}

    def other(self, lane: Lane) -> Lane:
        return self.lanes[-1 if lane is self.lanes[0] else 0]

    @contextmanager
    def begun(self, on_switch: Callable[[Trial], None]) -> Iterator[None]:
        self._on_switch = on_switch
        self._mind_real_waits(-1)
        try:
            with pausing_tasks(self._loop):
                self.hand_to(self._holder)
                yield
        finally:
            if self._alarm is not None:
                self._alarm.cancel()
            for lane in self.lanes:
                lane.execution.clock.call_at_standstill(None)
                lane.wake()

    async def take(self, lane: Lane, step: StepState, role: Role, is_resumed: bool) -> None:
        other, where = self.other(lane), (step.name, role)
        while not lane.execution.ended and self._waits <= _MOST_WAITS and self._gives_way(lane, where):
            woken: asyncio.Future[None] = self._loop.create_future()
            # As for real work, its clock does not jump meanwhile: the other run's sleeps time nothing out.
            lane.execution.clock.watch(woken, True)
            lane.parked.append(woken)
            if self._holder is lane:
                self.hand_to(other)
            else:
                other.execution.clock.call_at_standstill(self._take_from_the_holder)
            try:
                await woken
            finally:
                lane.was_held_too_long |= role == "undo" and woken.cancelled()
        if lane.execution.ended:  # a task has outlived its run
            return
        polls = self._polls(lane, where) and not other.execution.ended
        is_contested = not (self._is_owed_a_turn or other.execution.ended or polls)
        self.turns.append(
            Turn(lane.letter, step, role, is_resumed, is_contested, len(lane.execution.journal.events))
        )
        self._is_owed_a_turn = False
        self._waits += polls
        lane.counts[where] += 1
        if polls and self._waits == _MOST_WAITS + 1:
            for each in self.lanes:
                each.execution.interrupt(
                    TerminatedError("the runs waited for each other, so the check ended them")
                )
                each.wake()
        if self.eyes is not None:
            number = len(self.turns) - 1
            self.states[number] = await self.eyes[lane.letter].look()

    def hand_to(self, lane: Lane) -> None:
        other = self.other(lane)
        self._holder, self._is_owed_a_turn = lane, lane.trial.has_begun
        if not lane.trial.has_begun:
            self.turns.append(Turn(lane.letter))
        is_held_back = other.parked or not other.trial.has_begun
        other.execution.clock.call_at_standstill(None)
        lane.execution.clock.call_at_standstill(self._take_from_the_holder if is_held_back else None)
        lane.execution.clock.catch_up_with(other.execution.clock)
        lane.wake()
        self._on_switch(lane.trial)

    def _gives_way(self, lane: Lane, where: tuple[str, Role]) -> bool:
        if self._holder is not lane or self._is_owed_a_turn or self.other(lane).execution.ended:
            return self._holder is not lane
        if len(self.turns) < len(self._schedule):
            return self._schedule[len(self.turns)] != lane.letter
        return self._polls(lane, where)

    def _polls(self, lane: Lane, where: tuple[str, Role]) -> bool:
        return self._usual is not None and lane.counts[where] >= self._usual.turns.get(where, 1)

    def _take_from_the_holder(self) -> None:
        self.hand_to(self.other(self._holder))

    def _mind_real_waits(self, turns_then: int) -> None:
        if self._usual is not None:
            self._alarm = self._loop.call_later(self._usual.seconds, self._mind_real_waits, len(self.turns))
        if turns_then == len(self.turns) and self._holder.execution.clock.on_standstill is not None:
            self._take_from_the_holder()
