"""A run's clock, real or virtual. Times and delays are whole nanoseconds."""

import asyncio
import heapq
from asyncio import AbstractEventLoop, Handle, current_task
from collections.abc import Callable
from contextvars import Context, ContextVar
from dataclasses import dataclass
from datetime import UTC, datetime
from itertools import count
from time import perf_counter_ns, time_ns
from typing import Protocol, TypeAlias

from nbsaga._engine.activity import Activity
from nbsaga._engine.asyncio_internals import AnyFuture, EngineFuture, due_callbacks
from nbsaga._engine.durations import SECOND, Duration, nanoseconds

# Code that polls with `sleep(0)` never comes to rest. After so many turns of the loop it counts as real work.
_POLLING_TURNS = 1000
_sequence = count()
_Filter: TypeAlias = Callable[[Context], bool]


class Timer(Protocol):
    def cancel(self) -> None: ...


class Clock:
    virtual = False
    # The time that the journal shows, and the time by which timers run out.
    now: Callable[[], int] = perf_counter_ns
    timer_time: Callable[[], int] = perf_counter_ns
    # Whether users' code has called `now` or `sleep`, so that a wait may change what it does.
    was_read = was_slept_on = False
    on_standstill: Callable[[], None] | None = None

    def __init__(self, loop: AbstractEventLoop, jumped: int = 0) -> None:
        self.loop = loop
        if jumped:
            self.now = lambda: perf_counter_ns() + jumped

    def call_later(self, delay: int, callback: Callable[[], None], *, for_event: bool = False) -> Timer:
        return self.loop.call_later(delay / SECOND, callback)

    def call_at_rest(
        self, callback: Callable[[], None], only: _Filter, turns_left: int = _POLLING_TURNS
    ) -> None:
        """Call back once that part of the run's code has done all that it can without waiting."""
        if turns_left and self.has_callbacks_due(only, turns_left):
            # In a context of its own, so that it is not taken for the run's code.
            self.loop.call_soon(self.call_at_rest, callback, only, turns_left - 1, context=Context())
        else:
            callback()

    def has_callbacks_due(self, only: _Filter = lambda _: True, turns_left: int = 0) -> bool:
        """A result passes through callbacks on its way to a task, as through nested gathers."""
        contexts = due_callbacks(self.loop)
        if contexts is None:
            return turns_left > _POLLING_TURNS - 100
        return any(context.get(CLOCK) is self and only(context) for context in contexts)

    def watch(self, work: AnyFuture, in_action: bool) -> None:
        """Tell the clock of a task of the run, or of a future that stands for real work."""

    def call_at_standstill(self, callback: Callable[[], None] | None) -> None:
        """Call back whenever all that runs on a virtual clock waits for a lock, or for what no timer will bring."""

    def catch_up_with(self, other: "Clock") -> None:
        """Show no earlier time than a clock of the same world does. No timer runs out by that."""

    def hold_event_waits(self, hold: bool) -> None:
        """While a run is paused, its user may be about to send the event."""

    async def sleep(self, delay: int, may_hold_a_lock: bool = False) -> None:
        await asyncio.sleep(delay / SECOND)


@dataclass(slots=True)
class _VirtualTimer:
    callback: Callable[[], None] | None
    for_event: bool

    def cancel(self) -> None:
        self.callback = None


class VirtualClock(Clock):
    """Jumps to its next timer when the run only waits for it, and keeps real time while real work goes on.

    Timers are ordered on a logical time that stands still while code runs, so their order never depends on the
    machine's speed. `now`, which stamps the journal, is real time plus the jumps.
    """

    virtual = True

    def __init__(self, loop: AbstractEventLoop, jumped: int = 0) -> None:
        self.loop = loop
        self._jumped = jumped
        self._logical = self._sleepers = 0
        self._turns_left = _POLLING_TURNS
        self._flowing_since: int | None = None
        self._timers: list[tuple[int, int, _VirtualTimer]] = []
        self._activity = Activity(self._look_soon)
        self._next_look: Handle | None = None
        self._alarm: Handle | None = None
        self._holds_event_waits = False

    def now(self) -> int:
        return perf_counter_ns() + self._jumped

    def timer_time(self) -> int:
        if self._flowing_since is not None:
            self._logical += perf_counter_ns() - self._flowing_since
            self._flowing_since = None
            self._look_soon()
        return self._logical

    def call_later(self, delay: int, callback: Callable[[], None], *, for_event: bool = False) -> Timer:
        timer = _VirtualTimer(callback, for_event)
        heapq.heappush(self._timers, (self.timer_time() + delay, next(_sequence), timer))
        self._look_soon()
        return timer

    def call_at_rest(self, callback: Callable[[], None], only: _Filter, turns_left: int = 0) -> None:
        self.call_later(0, callback)

    def watch(self, work: AnyFuture, in_action: bool) -> None:
        if not work.done():
            self._activity.watch(work, in_action)

    def call_at_standstill(self, callback: Callable[[], None] | None) -> None:
        self.on_standstill = callback
        self._look_soon()

    def catch_up_with(self, other: Clock) -> None:
        self._jumped += max(other.now() - self.now(), 0)

    def hold_event_waits(self, hold: bool) -> None:
        self._holds_event_waits = hold
        self._look_soon()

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

    def _look_soon(self) -> None:
        if (self._timers or self.on_standstill) and self._next_look is None:
            self._next_look = self.loop.call_soon(self._look)

    def _look(self) -> None:
        now = self.timer_time()
        self._next_look = None
        if self._alarm is not None:
            self._alarm.cancel()
            self._alarm = None
        while self._timers and self._timers[0][2].callback is None:
            heapq.heappop(self._timers)
        if not self._timers and self.on_standstill is None:
            return
        state = self._activity.survey(lock_holder_may_sleep=self._sleepers > 0 or bool(self.on_standstill))
        is_moving = state == "moving" or self.has_callbacks_due(turns_left=self._turns_left)
        self._turns_left = max(self._turns_left - 1, 0) if is_moving else _POLLING_TURNS
        is_locked_out = self._activity.waits_for_a_lock and not self._sleepers
        if self.on_standstill and state == "idle" and not is_moving and (is_locked_out or not self._timers):
            self.on_standstill()
            return self._look_soon()
        if not self._timers:
            return self._look_soon() if is_moving and self._turns_left else None
        deadline, _, timer = self._timers[0]
        may_jump = state == "idle" and not is_moving and not (timer.for_event and self._holds_event_waits)
        if is_moving and self._turns_left:
            self._look_soon()
        elif deadline <= now or may_jump:
            self._fire_next()
        else:
            self._flowing_since = perf_counter_ns()
            self._alarm = self.loop.call_later(0 if is_moving else (deadline - now) / SECOND, self._look_soon)

    def _fire_next(self) -> None:
        deadline, _, timer = heapq.heappop(self._timers)
        if deadline > self._logical:
            self._jumped += deadline - self._logical
            self._logical = deadline
        if timer.callback is not None:
            timer.callback()
        self._look_soon()


def clock_after(earlier: Clock, loop: AbstractEventLoop, virtual: bool) -> Clock:
    """For a run that goes on later. Its time never runs backwards, however far it has jumped."""
    jumped = max(earlier.now() - perf_counter_ns(), 0)
    return VirtualClock(loop, jumped) if virtual else Clock(loop, jumped)


# The clock of the run that the running code belongs to.
CLOCK: ContextVar[Clock | None] = ContextVar("nbsaga_clock", default=None)


async def sleep(duration: Duration) -> None:
    """Sleep on the current run's clock, so that a fake service takes no real time under `virtual_time`.

    Outside a run this is `asyncio.sleep`. `duration` is seconds, a timedelta, or text such as "2 minutes".
    """
    delay = nanoseconds(duration, "the duration given to nbsaga.sleep")
    clock, loop = CLOCK.get(), asyncio.get_running_loop()
    if clock is None or clock.loop is not loop:
        clock = Clock(loop)
    clock.was_slept_on = True
    await clock.sleep(delay, may_hold_a_lock=True)


def now() -> datetime:
    """The time on the current run's clock, in UTC. Under `virtual_time` it includes the waits that were skipped.

    With it, a fake service can model an outage, a lag or an expiry. Outside a run it is the real time.
    """
    clock, skipped = CLOCK.get(), 0
    if clock is not None:
        clock.was_read, skipped = True, clock.now() - perf_counter_ns()
    return datetime.fromtimestamp((time_ns() + skipped) / SECOND, UTC)
