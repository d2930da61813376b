"""The one event loop on which a panel acts, whichever thread a click arrives on."""

import asyncio
import threading
from collections.abc import Callable, Coroutine

from nbsaga._blocking import blocking_loop, run_blocking
from nbsaga._engine import running_loop


class HomeLoop:
    """In a kernel it is the cells' loop, so that their connections and clients work in the panel's runs.

    Where no loop runs, as in a script, a command turns the loop itself until `at_rest` returns.
    """

    def __init__(
        self,
        at_rest: Callable[[], Coroutine[None, None, None]],
        on_interrupt: Callable[[BaseException], None],
    ) -> None:
        self._loop = running_loop()
        self._at_rest = at_rest
        self._on_interrupt = on_interrupt
        self._turning = threading.Lock()

    def call(self, command: Callable[[], None]) -> None:
        """Have the command called on the loop: at once, if this is the loop's own thread."""
        running = running_loop()
        if self._loop is None or self._loop.is_closed() or (running and not self._loop.is_running()):
            self._loop = running or blocking_loop()
        if running is self._loop:
            command()
            return
        taken = threading.Event()

        def take() -> None:
            taken.set()
            command()

        self._loop.call_soon_threadsafe(take)
        # A thread that turns the loop may be just about to leave it.
        while running is None and not taken.is_set() and self._turning.locked():
            taken.wait(0.005)
        if running is None and not taken.is_set():
            self._turn(self._loop)

    def _turn(self, loop: asyncio.AbstractEventLoop) -> None:
        interrupts: list[BaseException] = []

        def interrupted(interrupt: BaseException) -> None:
            interrupts.append(interrupt)
            self._on_interrupt(interrupt)

        with self._turning:
            if not loop.is_running():
                run_blocking(loop, self._at_rest(), interrupted)
        if interrupts:
            raise interrupts[0]
