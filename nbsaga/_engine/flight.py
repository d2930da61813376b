"""What still runs of an attempt, and waiting for it once the attempt has ended."""

from __future__ import annotations

import asyncio
from collections.abc import Callable, Iterable
from concurrent.futures import Future as ThreadFuture
from typing import TYPE_CHECKING, Any

from nbsaga._engine.durations import SECOND
from nbsaga._engine.leftovers import Leftover
from nbsaga._engine.waits import threads_under

if TYPE_CHECKING:
    from nbsaga._engine.call import Call
    from nbsaga._engine.clock import Clock, Timer

# Even with no grace, a cancelled coroutine gets this long to clean up.
CLEANUP_TIME = 5 * SECOND


class Flight:
    """The part of an `Attempt` that outlasts it. An attempt that has ended in flight is a stray until it lands."""

    call: Call
    gated: bool
    _leftovers: dict[Leftover, None]
    _task: asyncio.Task[None] | None = None
    # How long to wait for it as a stray, where that is not the run's grace.
    _patience: int | None = None
    _patience_timer: Timer | None = None

    @property
    def clock(self) -> Clock:
        return self.call.execution.clock

    @property
    def in_flight(self) -> bool:
        return self._task is not None or bool(self._leftovers)

    @property
    def unfinished(self) -> list[ThreadFuture[Any] | asyncio.Future[Any]]:
        work = [*(leftover.future for leftover in self._leftovers), *([self._task] if self._task else [])]
        return [future for future in work if not future.done()]

    def await_landing(self) -> None:
        """Hold back the retry and the undos until the callable lands, or patience runs out."""
        execution = self.call.execution
        for leftover in list(self._leftovers):
            leftover.poll()
        if self.in_flight and self not in execution.strays:
            for leftover in self._leftovers:
                leftover.hold_clock()
            execution.strays[self] = None
            patience = execution.definition.grace if self._patience is None else self._patience
            self._patience, self._patience_timer = (
                None,
                self.clock.call_later(patience, self._run_out_of_patience),
            )

    def stop_waiting(self) -> None:
        execution = self.call.execution
        if self._patience_timer is not None:
            self._patience_timer.cancel()
            self._patience_timer = None
            for leftover in self._leftovers:
                leftover.release_clock()
            del execution.strays[self]
            if self.gated:
                self.gated = False
                execution.gate.release(self.call.thread)
            self.call.stray_settled()
            execution.open_gate_soon()
            execution.wake()

    def _follow(
        self,
        futures: Iterable[ThreadFuture[Any] | asyncio.Future[Any]],
        on_done: Callable[[Leftover], None] | None = None,
    ) -> None:
        more = [Leftover(self.call.execution, future, on_done or self._leftover_done) for future in futures]
        self._leftovers = {**self._leftovers, **dict.fromkeys(more)}

    def _run_out_of_patience(self) -> None:
        """Cancel what can be, and wait for it to clean up. Give up on the rest."""
        futures = [each.future for each in self._leftovers if not isinstance(each.future, ThreadFuture)]
        if not futures:
            self.stop_waiting()
            return
        self._follow([thread for future in futures for thread in threads_under(future)])
        for future in futures:
            future.cancel()
        self._patience_timer = self.clock.call_later(CLEANUP_TIME, self.stop_waiting)

    def _leftover_done(self, leftover: Leftover) -> None:
        del self._leftovers[leftover]
        if not self.in_flight:
            self.stop_waiting()
