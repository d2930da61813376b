"""Telling a replay when its workflow has done all that it will with the outcomes so far."""

from __future__ import annotations

from asyncio import Handle, Task, TimerHandle
from collections.abc import Callable
from contextvars import Context
from typing import Any

from nbsaga._engine import CLOCK, SECOND, Activity, Execution, timer_contexts

_POLL = 0.01
# A workflow that spins on the loop never comes to rest.
_MOST_TURNS = 1000
# A timer of the workflow's own may be random, and take longer than it did.
_TIMER_SLACK = 30 * SECOND


class Pace:
    """Looks on each turn of the loop while the workflow moves, and now and then while it waits."""

    def __init__(self, run: Execution, after_look: Callable[[], None]) -> None:
        self._run = run
        self._after_look = after_look
        self._activity = Activity(lambda: None)
        self._next_look: Handle | None = None
        self._is_idle = False
        self._idle_since: int | None = None
        self._timer_seen_at = 0
        # Of the loop, since the workflow last moved.
        self.turns = 0
        # No task of the workflow's is about to run, though one may wait for real work.
        self.is_calm = False

    def watch(self, task: Task[Any] | None) -> None:
        if task is not None:
            self._activity.watch(task, False)

    def restart(self) -> None:
        """The workflow has something new to act on."""
        self.turns, self.is_calm, self._is_idle, self._idle_since = 0, False, False, None
        if isinstance(self._next_look, TimerHandle):
            self._next_look.cancel()
            self._next_look = None

    def look_again(self) -> None:
        if self._next_look is not None:
            return
        # In a context of its own, so that it is not taken for one of the workflow's timers.
        if self.is_calm:
            self._next_look = self._run.loop.call_later(_POLL, self._look, context=Context())
        else:
            self._next_look = self._run.loop.call_soon(self._look, context=Context())

    def has_stalled(self, longest_timer: int, idle_time: int = 0) -> bool:
        """Whether it has waited only for steps for `idle_time`, with no timer of its own that could free it.

        A timer that outlasts `longest_timer`, such as a timeout around the whole workflow, is not waited for.
        """
        if not self._is_idle or self._idle_since is None:
            return False
        now = self._run.clock.now()
        if now - self._idle_since > longest_timer + _TIMER_SLACK:
            return True
        if any(context.get(CLOCK) is self._run.clock for context in timer_contexts(self._run.loop)):
            self._timer_seen_at = now
            return False
        return now - max(self._idle_since, self._timer_seen_at) >= idle_time

    def _look(self) -> None:
        self._next_look = None
        # The engine's part of a scope's end or a commit has no task.
        is_due = self._run.coming_to_rest or self._run.clock.has_callbacks_due(_MOST_TURNS - self.turns)
        state = "moving" if is_due else self._activity.survey()
        self.turns += 1
        self.is_calm = state != "moving" or self.turns > _MOST_TURNS
        self._is_idle = state == "idle"
        if state == "working":
            self._idle_since = None
        elif self._is_idle and self._idle_since is None:
            self._idle_since = self._run.clock.now()
        self._after_look()
