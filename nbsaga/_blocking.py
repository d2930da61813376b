"""Running a coroutine from plain code: in a script, or in a notebook, whose loop is already running."""

import asyncio
import os
import threading
import weakref
from asyncio import AbstractEventLoop
from collections.abc import Callable, Coroutine
from functools import wraps
from typing import Any, TypeVar

from nbsaga._engine import EXITS, running_loop, survive_nested_runs

T = TypeVar("T")


class _OwnLoop:
    """A thread's loop lasts as long as the thread, so that a later `rollback()` finds its clients alive."""

    def __init__(self) -> None:
        self.loop = asyncio.new_event_loop()
        self.process = os.getpid()
        _own_loops.add(self.loop)
        weakref.finalize(self, _close, self.loop, self.process)


def _close(loop: AbstractEventLoop, process: int) -> None:
    if process == os.getpid() and not loop.is_running():
        loop.close()


_thread = threading.local()
_own_loops: weakref.WeakSet[AbstractEventLoop] = weakref.WeakSet()


def blocking_loop(preferred: AbstractEventLoop | None = None) -> AbstractEventLoop:
    """The loop on which a blocking call from this thread runs."""
    running = running_loop()
    if running is not None:
        _make_reentrant(running)
        return running
    own = getattr(_thread, "own", None)
    if own is None or own.process != os.getpid():
        own = _thread.own = _OwnLoop()
    # Only the main thread borrows a loop, so that two threads never start one at once.
    if (
        preferred is None
        or preferred in _own_loops
        or threading.current_thread() is not threading.main_thread()
    ):
        return own.loop
    return own.loop if preferred.is_closed() or preferred.is_running() else preferred


def _make_reentrant(loop: AbstractEventLoop) -> None:
    import nest_asyncio2

    stock_run = asyncio.run
    try:
        nest_asyncio2.apply(loop)
    except ValueError:
        raise RuntimeError(
            f"a blocking call cannot run inside a {type(loop).__module__} loop. "
            "Await its async form: saga.start(...), run.rollback_async() or nbsaga.check_async(...)."
        ) from None
    survive_nested_runs(loop)
    nested_run = asyncio.run
    if nested_run is not stock_run:
        # The replacement does not cancel the tasks left at its end, so their runs would never roll back.
        @wraps(stock_run)
        def run(*args: Any, **options: Any) -> Any:
            return (nested_run if running_loop() else stock_run)(*args, **options)

        asyncio.run = run


def run_blocking(
    loop: AbstractEventLoop, coroutine: Coroutine[Any, Any, T], on_interrupt: Callable[[BaseException], None]
) -> T:
    """A KeyboardInterrupt or SystemExit that escapes another task goes to `on_interrupt`, and the loop goes on."""
    task = loop.create_task(coroutine)
    while not task.done():
        try:
            loop.run_until_complete(task)
        except EXITS as interrupt:
            if not task.done():
                loop.call_soon(on_interrupt, interrupt)
    return task.result()


def tasks_to_spare(loop: AbstractEventLoop) -> set[asyncio.Task[Any]] | None:
    """Take this before a blocking call. None, for all, if the loop is running and so goes on after the call."""
    return None if loop.is_running() else asyncio.all_tasks(loop)


def end_other_tasks(loop: AbstractEventLoop, spared: set[asyncio.Task[Any]] | None) -> None:
    """Cancel tasks that would otherwise wake up in the middle of a later blocking call."""
    tasks = set() if spared is None else asyncio.all_tasks(loop) - spared
    for task in tasks:
        task.cancel()
    if tasks:
        loop.run_until_complete(asyncio.gather(*tasks, return_exceptions=True))
