"""Work that may outlast the attempt that began it: a thread, or the rest of a `gather` that has failed."""

from __future__ import annotations

import asyncio
from collections.abc import Callable
from concurrent.futures import Future as ThreadFuture
from contextlib import suppress
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from nbsaga._engine.execution import Execution


class Leftover:
    """Calls `on_done` on the run's loop, once. It outlives that loop, since a stuck run may move to another."""

    def __init__(
        self,
        execution: Execution,
        future: ThreadFuture[Any] | asyncio.Future[Any],
        on_done: Callable[[Leftover], None],
    ) -> None:
        self.future = future
        self._execution = execution
        self._on_done: Callable[[Leftover], None] | None = on_done
        self._real_work: asyncio.Future[None] | None = None
        self.hold_clock()
        future.add_done_callback(self._tell_loop)

    def poll(self) -> None:
        if self.future.done() and self._on_done is not None:
            on_done, self._on_done = self._on_done, None
            self.release_clock()
            on_done(self)

    def hold_clock(self) -> None:
        if not isinstance(self.future, ThreadFuture):
            self._execution.clock.watch(self.future, True)
        elif self._real_work is None:
            self._real_work = self._execution.loop.create_future()
            self._execution.clock.watch(self._real_work, True)

    def release_clock(self) -> None:
        if self._real_work is not None:
            self._real_work.cancel()
            self._real_work = None

    def _tell_loop(self, _: object) -> None:
        with suppress(RuntimeError):  # the loop has closed; a later walk polls
            self._execution.loop.call_soon_threadsafe(self.poll)
