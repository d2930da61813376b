"""Stopping without loss: on a signal or `close`, runs go back to the database for another process to finish."""

import asyncio
import signal
import threading
from asyncio import AbstractEventLoop
from collections.abc import Collection, Coroutine
from types import FrameType
from typing import Any, TypeVar

from nbsaga._blocking import run_blocking
from nbsaga._engine import Execution, is_user_code
from nbsaga.durable._keeper import Ready
from nbsaga.durable._store import RunStore

T = TypeVar("T")

_POLL = 0.01


class Stop:
    """One blocking call's runs. A first signal lets their running attempts end; a second does not wait."""

    def __init__(self, loop: AbstractEventLoop) -> None:
        self.loop = loop
        self.stores: set[RunStore] = set()
        self.requests = 0
        self._interrupt: BaseException | None = None
        self._woken = asyncio.Event()

    def block(self, work: Coroutine[Any, Any, T], *, on_sigterm: bool = False) -> T:
        """Run `work`, hand over the runs that it leaves live, and raise the interrupt if there was one."""

        async def work_then_hand_over() -> T:
            try:
                return await work
            finally:
                await self.hand_over(list(self.stores))

        numbers = [signal.SIGINT, signal.SIGTERM] if on_sigterm else [signal.SIGINT]
        is_main = threading.current_thread() is threading.main_thread()
        previous = {number: signal.signal(number, self._on_signal) for number in numbers if is_main}
        try:
            result = run_blocking(self.loop, work_then_hand_over(), self._on_interrupt)
        finally:
            for number, handler in previous.items():
                signal.signal(number, signal.SIG_DFL if handler is None else handler)
        if self._interrupt is not None:
            raise self._interrupt
        return result

    def launch(self, ready: Ready) -> None:
        """Unless this process had the run already."""

        def ended() -> None:
            self.stores.discard(ready.store)
            self._woken.set()

        if ready.workflow is not None:
            self.stores.add(ready.store)
            ready.execution.on_end.append(ended)
            ready.launch()

    def wake(self) -> None:
        """End a nap, from any thread."""
        self.loop.call_soon_threadsafe(self._woken.set)

    async def nap(self, seconds: float) -> None:
        """Sleep, unless a run ends or a signal comes."""
        timer = self.loop.call_later(seconds, self._woken.set)
        await self._woken.wait()
        self._woken.clear()
        timer.cancel()

    async def hand_over(self, stores: Collection[RunStore]) -> None:
        """An attempt that is cut short has an unknown outcome, so each gets its saga's `grace` to end."""
        stores = list(stores)
        executions = [store.execution for store in stores]
        began = [execution.clock.now() for execution in executions]
        for execution in executions:
            execution.gate.held = True
        while not all(execution.ended for execution in executions):
            for store, since in zip(stores, began, strict=True):
                execution = store.execution
                is_late = self.requests > 1 or execution.clock.now() - since > execution.definition.grace
                if is_late or not is_at_work(execution):
                    store.durable.detach()
            await asyncio.sleep(_POLL)

    def _on_interrupt(self, interrupt: BaseException) -> None:
        self._interrupt = interrupt
        self.requests += 1
        self._woken.set()

    def _on_signal(self, number: int, frame: FrameType | None) -> None:
        self.requests += 1
        if number == signal.SIGINT:
            self._interrupt = KeyboardInterrupt()
        for store in list(self.stores):
            store.execution.gate.held = True
            store.sealed = self.requests > 1
        self.wake()
        if self.requests > 1 and is_user_code(frame):
            raise KeyboardInterrupt


def is_at_work(execution: Execution) -> bool:
    """Whether an action or a handler is running, or the run is closing what it entered."""
    if execution.stage == "closing" or (
        execution.has_had_errors and any(s.still_running for s in execution.steps)
    ):
        return True
    return any(step.does_real_work(call) and call.is_running for call, step in list(execution.live.items()))
