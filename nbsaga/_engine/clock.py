"""A run's clock, real or virtual. Times and delays are whole nanoseconds."""

import asyncio
import heapq
from asyncio import AbstractEventLoop, Handle, current_task
from collections.abc import Callable
from itertools import count
from time import perf_counter_ns
from typing import Protocol

from nbsaga._engine.activity import Activity
from nbsaga._engine.durations import SECOND
from nbsaga._engine.waits import AnyFuture, EngineFuture

# A task that polls with `sleep(0)` for this many turns of the loop is doing real work.
_BUSY_TURNS = 1000
_sequence = count()


class Timer(Protocol):
    def cancel(self) -> None: ...


class Clock:
    __slots__ = ("loop", "now")
    virtual = False

    def __init__(self, loop: AbstractEventLoop) -> None:
        self.loop = loop
        self.now: Callable[[], int] = perf_counter_ns

    def read(self) -> int:
        """`now` is replaced when virtual time jumps, so this is the one to keep hold of."""
        return self.now()

    def call_later(self, delay: int, callback: Callable[[], None], *, for_event: bool = False) -> Timer:
        return self.loop.call_later(delay / SECOND, callback)

    def time_left(self, timeout: int, began: int) -> int:
        return timeout - (self.now() - began)

    def moved_to(self, loop: AbstractEventLoop) -> "Clock":
        return Clock(loop)

    def watch(self, work: AnyFuture, in_action: bool) -> None:
        """Tell the clock of a task of the run, or of a future that stands for real work."""

    def hold_event_waits(self, hold: bool) -> None:
        """While a run is paused, its user may be about to send the event."""

    async def sleep(self, delay: int, may_hold_a_lock: bool = False) -> None:
        await asyncio.sleep(delay / SECOND)


class _VirtualTimer:
    __slots__ = ("callback", "for_event")

    def __init__(self, callback: Callable[[], None], for_event: bool) -> None:
        self.callback: Callable[[], None] | None = callback
        self.for_event = for_event

    def cancel(self) -> None:
        self.callback = None


class VirtualClock(Clock):
    """Jumps to its next timer when the run only waits for it, and keeps real time while real work goes on.

    Timers are ordered on a logical time that stands still while code runs, so their order never depends on the
    machine's speed. `now`, which stamps the journal, is real time plus the jumps.
    """

    virtual = True
    # Most runs never set a timer, and never change any of these.
    _jumped = _logical = _busy_turns = _sleepers = 0
    _flowing_since: int | None = None
    _activity: Activity | None = None
    _next_turn: Handle | None = None
    _alarm: Handle | None = None
    _holding_event_waits = False

    def __init__(self, loop: AbstractEventLoop) -> None:
        self.loop = loop
        self.now = perf_counter_ns
        self._timers: list[tuple[int, int, _VirtualTimer]] = []
        self._unsurveyed: list[tuple[AnyFuture, bool]] = []

    def call_later(self, delay: int, callback: Callable[[], None], *, for_event: bool = False) -> Timer:
        if self._activity is None:  # most runs never set a timer, and need not be surveyed
            self._activity = Activity(self.loop, self._wake)
            while self._unsurveyed:
                self.watch(*self._unsurveyed.pop())
        self._catch_up()
        timer = _VirtualTimer(callback, for_event)
        heapq.heappush(self._timers, (self._logical + delay, next(_sequence), timer))
        self._wake()
        return timer

    def time_left(self, timeout: int, began: int) -> int:
        return timeout

    def moved_to(self, loop: AbstractEventLoop) -> Clock:
        moved = VirtualClock(loop)
        moved._jump(self._jumped)
        return moved

    def watch(self, work: AnyFuture, in_action: bool) -> None:
        if self._activity is None:
            self._unsurveyed.append((work, in_action))
        elif not work.done():
            self._activity.watch(work, in_action)

    def hold_event_waits(self, hold: bool) -> None:
        self._holding_event_waits = hold
        self._wake()

    async def sleep(self, delay: int, may_hold_a_lock: bool = False) -> None:
        woken: EngineFuture[None] = EngineFuture(loop=self.loop)
        timer = self.call_later(delay, lambda: None if woken.done() else woken.set_result(None))
        self.watch(current_task() or woken, in_action=True)
        self._sleepers += may_hold_a_lock
        try:
            await woken
        finally:
            self._sleepers -= may_hold_a_lock
            timer.cancel()

    def _jump(self, length: int) -> None:
        self._jumped = jumped = self._jumped + length
        self.now = lambda: perf_counter_ns() + jumped

    def _wake(self) -> None:
        if self._timers and self._next_turn is None:
            self._next_turn = self.loop.call_soon(self._turn)

    def _catch_up(self) -> None:
        if self._flowing_since is not None:
            self._logical += perf_counter_ns() - self._flowing_since
            self._flowing_since = None

    def _turn(self) -> None:
        self._next_turn = None
        self._catch_up()
        if self._alarm is not None:
            self._alarm.cancel()
            self._alarm = None
        while self._timers and self._timers[0][2].callback is None:
            heapq.heappop(self._timers)
        if not self._timers or self._activity is None:
            return
        state = self._activity.survey(lock_holder_may_sleep=self._sleepers > 0)
        self._busy_turns = self._busy_turns + 1 if state == "moving" else 0
        deadline, _, timer = self._timers[0]
        if 0 < self._busy_turns < _BUSY_TURNS:
            self._wake()
        elif deadline <= self._logical or (
            state == "idle" and not (timer.for_event and self._holding_event_waits)
        ):
            self._fire_next()
        else:
            self._flowing_since = perf_counter_ns()
            wait = 0 if state == "moving" else (deadline - self._logical) / SECOND
            self._alarm = self.loop.call_later(wait, self._wake)

    def _fire_next(self) -> None:
        deadline, _, timer = heapq.heappop(self._timers)
        if deadline > self._logical:
            self._jump(deadline - self._logical)
            self._logical = deadline
        if timer.callback is not None:
            timer.callback()
        self._wake()
