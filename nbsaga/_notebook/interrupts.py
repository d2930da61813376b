"""Kernel interrupts in the parts of a cell that no run watches over: its header, and its setup."""

import asyncio
import functools
import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def interruptible() -> Iterator[None]:
    """ipykernel's own handler for a cell that awaits neither stops a blocking call nor wakes the loop."""
    task, kernels = asyncio.current_task(), signal.getsignal(signal.SIGINT)
    is_kernels = getattr(kernels, "__module__", "") == "ipykernel.ipkernel"
    if (
        task is None
        or not (is_kernels and callable(kernels))
        or threading.current_thread() != threading.main_thread()
    ):
        yield
        return

    # Passing for ipykernel's lets a saga that the setup runs take the interrupt over.
    @functools.wraps(kernels)
    def interrupt(*_: object) -> None:
        if asyncio.current_task() is task:
            raise KeyboardInterrupt
        task.get_loop().call_soon_threadsafe(task.cancel)

    signal.signal(signal.SIGINT, interrupt)
    try:
        yield
    finally:
        signal.signal(signal.SIGINT, kernels)
