"""Waiting for work that outlasts the attempt that began it: a thread, or the rest of a `gather` that failed."""

from asyncio import Task
from collections.abc import Callable, Iterable
from concurrent.futures import Future as ThreadFuture
from contextlib import suppress
from functools import partial
from typing import Any, cast

from nbsaga._engine.asyncio_internals import Work, is_task
from nbsaga._engine.durations import SECOND
from nbsaga._engine.execution import Execution
from nbsaga._engine.state import StepState

# Even with no grace, a cancelled coroutine gets this long to clean up.
CLEANUP_TIME = 5 * SECOND
# And this long, once its run has been stopped for good.
LAST_CLEANUP_TIME = SECOND // 2


async def wait_before_undoing(run: Execution, steps: list[StepState], grace: int) -> None:
    """An undo waits for its action. In one walk, each thread and each task gets the grace once."""
    outlasted = run.walk.outlasted
    steps = [step for step in steps if step.has_leftovers and outlasted.isdisjoint(step.still_running)]
    await wait_for_leftovers(run, steps, grace)
    outlasted.update(work for step in steps for work in step.still_running)


async def wait_for_leftovers(
    run: Execution,
    steps: Iterable[StepState],
    grace: int,
    gives_up: Callable[[], bool] = lambda: False,
    key: object = None,
) -> None:
    """Give what still runs of these steps `grace` to end. Then cancel the tasks; a thread cannot be.

    A process is left running, since it may be a server that the undo is to stop.
    `gives_up` is asked after each `run.wake(key)`.
    """
    steps = [step for step in steps if step.has_leftovers]
    if not steps:
        return
    deadline = run.clock.timer_time() + grace
    # What is waited for may begin more work.
    while (running := _running(steps)) and await _all_end(run, running, deadline, gives_up, key):
        pass
    if running and not gives_up():
        # Also a task that has outlasted a success, since it may be what keeps beginning threads.
        calls = [call for step in steps if step.still_running for call in step.calls]
        survivors = [work for call in calls for work, origin in list(call.work.items()) if origin == "user"]
        tasks = [work for work in running if not isinstance(work, ThreadFuture)]
        # Of the calls in a pool, only one that is still queued can be.
        if cancelled := [work for work in [*tasks, *survivors] if not _is_cancelling(work) and work.cancel()]:
            threads = [work for work in _running(steps) if isinstance(work, ThreadFuture)]
            await _all_end(run, [*threads, *cancelled], run.clock.timer_time() + CLEANUP_TIME, gives_up, key)
    for step in steps:
        for call in step.calls:
            if call.take_late_result is not None:
                call.take_late_result()


async def wait_for_thread(
    run: Execution, thread: Work, condition: Callable[[], object], limit: int | None, key: object
) -> None:
    """As `run.until`, which is also woken by the thread's end. Virtual time does not jump meanwhile."""
    call_when_done(run, thread, partial(run.wake, key))
    real_work = run.loop.create_future()
    run.clock.watch(real_work, True)
    await run.until(condition, limit, key)
    real_work.cancel()


def call_when_done(run: Execution, work: Work, callback: Callable[[], None]) -> None:
    def tell_the_loop(_: object) -> None:
        with suppress(RuntimeError):  # the loop has closed; a later walk looks for itself
            run.loop.call_soon_threadsafe(callback)

    work.add_done_callback(tell_the_loop)


def _is_cancelling(work: Work) -> bool:
    return is_task(work) and bool(cast(Task[Any], work).cancelling())


def _running(steps: list[StepState]) -> list[Work]:
    """Threads come first: while the run waits for a task that only sleeps, virtual time jumps."""
    running = (work for step in steps for work in step.still_running)
    return sorted(running, key=lambda work: not isinstance(work, ThreadFuture))


async def _all_end(
    run: Execution, running: list[Work], deadline: int, gives_up: Callable[[], bool], key: object
) -> bool:
    def is_over(work: Work) -> bool:
        return work.done() or run.abandoned or gives_up()

    for work in running:
        if not isinstance(work, ThreadFuture):
            run.clock.watch(work, True)
    for work in running:
        left = max(deadline - run.clock.timer_time(), 0)
        if isinstance(work, ThreadFuture):
            await wait_for_thread(run, work, partial(is_over, work), left, key)
        elif not work.done() and work.get_loop() is run.loop:
            work.add_done_callback(lambda _: run.wake(key))
            await run.until(partial(is_over, work), left, key)
        if not work.done():
            return False
    return True
