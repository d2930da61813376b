"""Hearing of the tasks, processes and calls in a pool that an attempt begins. For other code, nothing changes."""

import sys
from collections.abc import Callable
from concurrent.futures import Future as ThreadFuture
from functools import cache, partial, wraps
from itertools import islice
from traceback import walk_stack
from types import FrameType
from typing import Any

from nbsaga._engine.asyncio_internals import Work
from nbsaga._engine.execution import ATTEMPT, SCOPE


def report_new_work(loop: Any) -> None:
    """From now on, tell the running attempt of each as it begins."""
    if "subprocess_exec" not in vars(loop):
        _report_tasks_and_processes(loop)
        _report_calls_in_pools()


def _report(work: Work) -> None:
    if (attempt := ATTEMPT.get()) is not None:
        attempt.began(work)
    elif (scope := SCOPE.get()) is not None:
        # A task may have yet to start its first step when the scope returns.
        scope.may_have_work_left = True


def _report_tasks_and_processes(loop: Any) -> None:
    create_task = loop.create_task

    def create_and_report(coroutine: Any, **options: Any) -> Any:
        task = create_task(coroutine, **options)
        _report(task)
        return task

    async def start_and_report(start: Callable[..., Any], *args: Any, **options: Any) -> Any:
        transport, protocol = await start(*args, **options)
        if ATTEMPT.get() is not None and transport.get_returncode() is None and hasattr(protocol, "__dict__"):
            ended, process_exited = loop.create_future(), protocol.process_exited
            protocol.process_exited = lambda: (ended.cancel(), process_exited())
            _report(ended)
        return transport, protocol

    loop.create_task = create_and_report
    loop.subprocess_exec = partial(start_and_report, loop.subprocess_exec)
    loop.subprocess_shell = partial(start_and_report, loop.subprocess_shell)


@cache
def _report_calls_in_pools() -> None:
    """An executor makes a future for each call, also for `map`, `to_thread` and `run_in_executor`.

    That future ends with the call. The one that asyncio gives for it ends when it is cancelled.
    """
    make = ThreadFuture.__init__

    @wraps(make)
    def make_and_report(future: ThreadFuture[Any]) -> None:
        make(future)
        if (ATTEMPT.get() or SCOPE.get()) and _is_for_a_pool(sys._getframe(1)):
            _report(future)

    ThreadFuture.__init__ = make_and_report  # type: ignore[assignment, method-assign]


def _is_for_a_pool(maker: FrameType) -> bool:
    """Any other future is a promise, which only the undo may be meant to end."""
    callers = (frame.f_code.co_name for frame, _ in islice(walk_stack(maker), 5))
    return (
        maker.f_globals.get("__name__", "").startswith("concurrent.futures.") or "run_in_executor" in callers
    )


def creators_frame() -> FrameType | None:
    """While work is being reported: the code that asked asyncio, or a pool, for it."""
    frame: FrameType | None = sys._getframe(1)
    while frame is not None and frame.f_globals.get("__name__", "").startswith(
        ("asyncio.", "concurrent.", "nbsaga._engine.")
    ):
        frame = frame.f_back
    return frame
