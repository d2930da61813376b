"""Kernel interrupts in the parts of a cell that no run watches over, such as its header and its setup."""

import asyncio
import functools
import signal
import threading
from collections.abc import Awaitable, Callable


async def interruptibly(work: Callable[[], Awaitable[None]]) -> None:
    """ipykernel's own handler for a cell that awaits neither stops a blocking call nor wakes the loop."""
    task, kernels = asyncio.current_task(), signal.getsignal(signal.SIGINT)
    is_kernels = getattr(kernels, "__module__", "") == "ipykernel.ipkernel"
    is_kernels &= threading.current_thread() is threading.main_thread()
    if task is None or not (is_kernels and callable(kernels)):
        return await work()

    # Passing for ipykernel's lets a run take the interrupt over.
    @functools.wraps(kernels)
    def interrupt(*_: object) -> None:
        if asyncio.current_task() is task:
            raise KeyboardInterrupt
        task.get_loop().call_soon_threadsafe(task.cancel)

    signal.signal(signal.SIGINT, interrupt)
    try:
        # An interrupt that ipykernel's has taken already waits on the loop, and must come before any action.
        await asyncio.sleep(1e-6)
        await work()
    finally:
        signal.signal(signal.SIGINT, kernels)
