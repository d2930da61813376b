"""Admits attempts in order, within a limit, unless the run is paused."""

from collections import OrderedDict
from collections.abc import Callable
from math import inf


class Gate:
    """Whoever is refused is in the queue, and is told through `wake` when to try again."""

    def __init__(self, limit: int | None) -> None:
        self.is_limited = limit is not None
        self.paused = False
        # Shut for a moment, as from a signal until the run has heard of it. Any thread may set it.
        self.held = False
        self._free = self._limit = inf if limit is None else limit
        self.passes = 0
        self._queue: OrderedDict[object, Callable[[], None]] = OrderedDict()

    @property
    def is_wide_open(self) -> bool:
        return not (self.is_limited or self.paused or self.held or self._queue)

    def join(self, ticket: object, wake: Callable[[], None]) -> None:
        self._queue[ticket] = wake

    def is_turn_of(self, ticket: object) -> bool:
        is_open = self._free > 0 and not self.held and (self.passes > 0 or not self.paused)
        return is_open and next(iter(self._queue)) is ticket

    def enter(self, ticket: object) -> None:
        self._free -= 1
        self.passes -= self.paused
        self.give_up(ticket)

    def give_up(self, ticket: object) -> None:
        del self._queue[ticket]
        self._wake_the_first()

    def leave(self) -> None:
        self._free += 1
        self._wake_the_first()

    def pause(self, paused: bool) -> None:
        self.paused, self.passes = paused, 0
        self._wake_the_first()

    def let_one_pass(self) -> None:
        self.passes += 1
        self._wake_the_first()

    def reset(self) -> None:
        """For a later walk. A loop that has closed may have taken places with it."""
        self._free = self._limit

    def release(self) -> None:
        self.held = False
        self._wake_the_first()

    def _wake_the_first(self) -> None:
        if self._queue:
            next(iter(self._queue.values()))()
