"""One thing at a time: a durable workflow gets the next outcome once it has done all that it can with the last.

That holds in the run and in its replays alike, so the order of the journal decides what the workflow does.
"""

from asyncio import Future, Handle, Task, TimerHandle, current_task
from collections import deque
from collections.abc import Callable
from contextvars import Context
from functools import partial
from typing import Any
from weakref import WeakMethod

from nbsaga._engine import CLOCK, SECOND, Activity, Execution, is_the_workflows, timer_contexts

_POLL = 0.01
# A timer of the workflow's own may be random, and take longer than it did.
_TIMER_SLACK = 30 * SECOND
# Format 1 counted no further.
_MOST_TURNS = 8


class Pace:
    def __init__(self, run: Execution) -> None:
        self._run = run
        # None of the run's code is about to run, though some may wait for real work.
        self.is_at_rest = False
        self.on_rest: Callable[[], None] | None = None
        self._is_watching = False
        self._waiting: deque[Future[None]] = deque()

    def moved(self) -> None:
        """The workflow has something new to act on."""
        self.is_at_rest = False
        self.watch()

    def watch(self) -> None:
        run = self._run
        if not self._is_watching and not run.ended:
            self._is_watching = True
            # Weak, since the loop may stop first. In a context of its own, so as not to count as the run's code.
            rested = partial(_call, WeakMethod(self._rested))
            run.loop.call_soon(run.clock.call_at_rest, rested, is_the_workflows, context=Context())

    async def wait_for_rest(self) -> None:
        """What ends within the workflow's own call, as a plain action does, has nothing to wait for."""
        run = self._run
        if not run.goes_forward or current_task() is not None:
            return
        if self._is_watching:
            self._waiting.append(turn := run.loop.create_future())
            await turn
        # A timeout that is due comes first. Otherwise it would strike before the workflow had the outcome.
        if run.clock.has_callbacks_due(is_the_workflows):
            self.watch()
            self._waiting.appendleft(turn := run.loop.create_future())
            await turn

    def _rested(self) -> None:
        self._is_watching = False
        if self._run.coming_to_rest:  # the end of a scope, or a commit, is about to move the workflow
            return self.watch()
        self.is_at_rest = True
        if self._waiting:
            self._waiting.popleft().set_result(None)
            self.watch()
        if self.on_rest is not None:
            self.on_rest()


def _call(reference: WeakMethod[Callable[[], None]]) -> None:
    if (method := reference()) is not None:
        method()


class Stall:
    """Tells a replay when its workflow waits for nothing but steps, so that what it has not done will not come."""

    def __init__(self, run: Execution, pace: Pace) -> None:
        self._run, self._pace = run, pace
        self._activity = Activity(lambda: None)
        self._next_look: TimerHandle | None = None
        self._idle_since: int | None = None
        self._timer_seen_at = 0

    def watch(self, task: Task[Any] | None) -> None:
        if task is not None:
            self._activity.watch(task, False)

    def restart(self) -> None:
        self._idle_since = None
        self._pace.moved()

    def look_again(self) -> None:
        if self._next_look is not None:
            self._next_look.cancel()
        self._next_look = self._run.loop.call_later(_POLL, self._pace.watch, context=Context())

    def is_time(self, was_at_rest: int) -> bool:
        """What did not wait for the workflow, as the end of a plain action, follows the entry before it at once."""
        return self._pace.is_at_rest or not was_at_rest

    def has_lasted(self, idle_time: int, longest_timer: int) -> bool:
        """A timer that outlasts `longest_timer`, such as a timeout around the whole workflow, is not waited for."""
        state = self._activity.survey() if self._pace.is_at_rest else "moving"
        if state != "idle":
            self._idle_since = None if state == "working" else self._idle_since
            return False
        now = self._run.clock.now()
        self._idle_since = self._idle_since or now
        if now - self._idle_since > longest_timer + _TIMER_SLACK:
            return True
        if any(context.get(CLOCK) is self._run.clock for context in timer_contexts(self._run.loop)):
            self._timer_seen_at = now
            return False
        return now - max(self._idle_since, self._timer_seen_at) >= idle_time


class TurnsOfFormat1(Stall):
    """Version 0.1.0 did not wait for rest, and stored how many turns of the loop had passed since the workflow moved.

    A replay of its entries counts them again, so that other tasks get as far between two outcomes as they did.
    """

    _turns = 0
    _next_turn: Handle | None = None

    def restart(self) -> None:
        if self._pace.is_at_rest and self._next_turn is not None:
            self._next_turn.cancel()
            self._next_turn = None
        self._turns = 0
        super().restart()

    def look_again(self) -> None:
        super().look_again()
        if self._next_turn is None and self._turns < _MOST_TURNS:
            self._next_turn = self._run.loop.call_soon(self._turn, context=Context())

    def is_time(self, was_at_rest: int) -> bool:
        if isinstance(was_at_rest, bool):  # written since the move to format 2
            return super().is_time(was_at_rest)
        return self._pace.is_at_rest or was_at_rest <= min(self._turns, _MOST_TURNS - 1)

    def _turn(self) -> None:
        self._turns, self._next_turn = self._turns + 1, None
        if self._pace.on_rest is not None:
            self._pace.on_rest()
