"""Running a coroutine from plain code: in a script, or in a notebook, whose loop is already running."""

import asyncio
import os
import threading
import weakref
from asyncio import AbstractEventLoop
from collections.abc import Callable, Coroutine
from typing import Any, TypeVar

T = TypeVar("T")


class _OwnLoop:
    """A thread's loop lasts as long as the thread, so that a later `rollback()` finds its clients alive."""

    def __init__(self) -> None:
        self.loop = asyncio.new_event_loop()
        self.process = os.getpid()
        weakref.finalize(self, _close, self.loop, self.process)


def _close(loop: AbstractEventLoop, process: int) -> None:
    if process == os.getpid() and not loop.is_running():
        loop.close()


_thread = threading.local()


def blocking_loop(preferred: AbstractEventLoop | None = None) -> AbstractEventLoop:
    """The loop on which a blocking call from this thread runs."""
    running = asyncio._get_running_loop()
    if running is not None:
        import nest_asyncio2

        nest_asyncio2.apply(running)
        return running
    if preferred is not None and not preferred.is_closed() and not preferred.is_running():
        return preferred
    own = getattr(_thread, "own", None)
    if own is None or own.process != os.getpid():
        own = _thread.own = _OwnLoop()
    return own.loop


def run_blocking(
    loop: AbstractEventLoop, coroutine: Coroutine[Any, Any, T], on_interrupt: Callable[[BaseException], None]
) -> T:
    """A KeyboardInterrupt or SystemExit that escapes another task goes to `on_interrupt`, and the loop goes on."""
    task = loop.create_task(coroutine)
    while not task.done():
        try:
            loop.run_until_complete(task)
        except (KeyboardInterrupt, SystemExit) as interrupt:
            if not task.done():
                loop.call_soon(on_interrupt, interrupt)
    return task.result()


def end_tasks(loop: AbstractEventLoop, tasks: set[asyncio.Task[Any]]) -> None:
    """Cancel tasks that would otherwise wake up in the middle of a later blocking call."""
    for task in tasks:
        task.cancel()
    if tasks:
        loop.run_until_complete(asyncio.gather(*tasks, return_exceptions=True))
