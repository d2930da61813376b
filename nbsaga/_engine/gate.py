"""Admits attempts in order, within `max_concurrency` and the pool of threads, unless the run is paused."""

from collections import deque
from typing import Protocol

from nbsaga._engine.limits import MAX_THREADS


class Waiter(Protocol):
    thread: bool
    done: bool

    def begin(self, admitted: bool) -> None: ...


class Gate:
    __slots__ = (
        "_free",
        "_free_threads",
        "_opening",
        "_passes",
        "_queue",
        "_thread_queue",
        "blocked",
        "paused",
    )

    def __init__(self, max_concurrency: int | None) -> None:
        self._free = float("inf") if max_concurrency is None else max_concurrency
        self._free_threads = MAX_THREADS
        self._queue: deque[Waiter] = deque()
        self._thread_queue: deque[Waiter] = deque()
        self._passes = 0
        self._opening = False
        self.paused = False
        self.blocked = False

    def admit(self, waiter: Waiter) -> None:
        self._queue.append(waiter)
        self.open()

    def release(self, thread: bool) -> None:
        self._free += 1
        self._free_threads += bool(thread)

    def pause(self, paused: bool) -> None:
        self.paused = paused
        self._passes = 0

    def let_one_pass(self) -> None:
        self._passes += 1
        self.open()

    def open(self) -> None:
        """Launch as many of the waiting attempts as may run now."""
        if self._opening:
            return
        self._opening = True
        try:
            while self._free > 0 and not self.blocked and (self._passes or not self.paused):
                queue = self._thread_queue if self._thread_queue and self._free_threads else self._queue
                if not queue:
                    return
                waiter = queue.popleft()
                if waiter.done:
                    continue
                if waiter.thread and not self._free_threads:
                    self._thread_queue.append(waiter)
                    continue
                self._free -= 1
                self._free_threads -= bool(waiter.thread)
                self._passes -= self.paused
                waiter.begin(True)
        finally:
            self._opening = False
