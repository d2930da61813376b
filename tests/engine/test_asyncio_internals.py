"""Each private name of asyncio that nbsaga relies on, so that a new Python fails here first."""

import asyncio
import contextvars
import signal
import sys
import time
import traceback
from contextlib import suppress

import pytest
from effects import boom, in_a_loop, turns

from nbsaga._engine import asyncio_internals as internals

MARK = contextvars.ContextVar("mark", default=None)


def new_future():
    return asyncio.get_running_loop().create_future()


async def wait_for(awaitable):
    return await awaitable


@in_a_loop
async def test_a_driven_coroutine_goes_on_after_a_future_and_after_a_bare_yield():
    """`_asyncio_future_blocking`"""
    future, log = new_future(), []

    async def driven():
        log.append(await future)
        await asyncio.sleep(0)
        boom()

    internals.drive(driven(), log.append)
    other_waiter = asyncio.ensure_future(wait_for(future))
    await turns()
    future.set_result("value")
    await turns()
    assert (log[0], str(log[1]), await other_waiter) == ("value", "boom", "value")


@pytest.mark.parametrize("waits", [False, True])
@in_a_loop
async def test_a_started_task_is_current_from_its_first_line_and_listed_while_it_lives(waits):
    """`_current_tasks`, `_unregister_task` and `_log_destroy_pending`, on Python 3.11"""
    caller, seen = asyncio.current_task(), []

    async def work():
        seen.append(asyncio.current_task())
        if waits:
            await asyncio.sleep(0.001)
        seen.append(asyncio.current_task())

    started = internals.start_task(asyncio.get_running_loop(), work(), contextvars.copy_context())
    assert seen[0] not in (caller, None) and asyncio.current_task() is caller
    assert (seen[0] in asyncio.all_tasks()) == waits
    await started
    assert seen[0] is seen[1]


@pytest.mark.parametrize("is_asleep", [False, True])
@in_a_loop
async def test_a_cancellation_is_unseen_until_the_task_gets_it(is_asleep):
    """`_must_cancel` and `_fut_waiter`"""
    future = new_future()

    async def stubborn():
        with suppress(asyncio.CancelledError):
            await (new_future() if is_asleep else turns(5))
        await future

    task = asyncio.ensure_future(stubborn())
    await asyncio.sleep(0)
    assert internals.is_task(task) and not internals.is_task(future) and not internals.has_unseen_cancel(task)
    task.cancel()
    assert internals.has_unseen_cancel(task)
    await turns()
    assert not internals.has_unseen_cancel(task) and internals.waiter_of(task) is future
    future.set_result(None)
    await task


@in_a_loop
async def test_a_future_that_stands_for_a_thread_is_told_from_a_task():
    """`_chain_future`"""
    in_thread = asyncio.get_running_loop().run_in_executor(None, time.sleep, 0.02)
    task = asyncio.ensure_future(asyncio.sleep(0.02))
    assert internals.stands_for_a_thread(in_thread) and not internals.stands_for_a_thread(task)
    await asyncio.gather(in_thread, task)


@in_a_loop
async def test_an_error_is_followed_through_gather_and_shield_until_it_is_seen():
    """`_log_traceback`, `_callbacks`, and the callbacks of `gather` and `shield` with their `outer`"""
    future, holders = new_future(), {}
    internals.follow_error(future, holders)
    assert not internals.is_left_by_a_gather(future)
    gathered = asyncio.gather(future)
    assert internals.is_left_by_a_gather(future)
    shielded = asyncio.shield(gathered)
    assert not internals.is_left_by_a_gather(future)
    future.set_exception(ValueError())
    await turns()
    assert list(holders) == [gathered, shielded]
    assert list(map(internals.has_unseen_error, [future, gathered, shielded])) == [False, False, True]
    shielded.exception()


@in_a_loop
async def test_the_callbacks_of_wait_and_as_completed_are_told_from_others():
    """`_wait`, and `as_completed` or its `_AsCompletedIterator`"""
    callbacks = []

    class Spy(asyncio.Future):
        def add_done_callback(self, fn, **options):
            callbacks.append(fn)

    await asyncio.wait([Spy()], timeout=0.001)
    next(asyncio.as_completed([Spy()])).close()
    asyncio.gather(Spy())
    assert list(map(internals.waiter_behind, callbacks)) == ["wait", "as_completed", None]


@in_a_loop
async def test_the_frame_in_which_the_loop_runs_a_callback_is_known():
    """`Handle._run`"""
    frames = [frame for frame, _ in traceback.walk_stack(None)]
    assert any(map(internals.is_callback_of_the_loop, frames))
    assert not internals.is_callback_of_the_loop(sys._getframe())


def test_the_sigint_handler_of_asyncio_run_gives_its_main_task():
    """`Runner._on_sigint` and its `main_task`"""

    async def main():
        return internals.main_task_of(signal.getsignal(signal.SIGINT)) is asyncio.current_task()

    earlier = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        assert asyncio.run(main())
    finally:
        signal.signal(signal.SIGINT, earlier)
    assert internals.main_task_of(signal.default_int_handler) is None


@in_a_loop
async def test_the_loop_tells_the_contexts_of_its_callbacks_and_timers():
    """`_ready`, `_scheduled` and `_context`"""
    loop, context = asyncio.get_running_loop(), contextvars.Context()
    context.run(MARK.set, "ours")
    handles = [loop.call_soon(int, context=context), loop.call_later(100, int, context=context)]
    assert "ours" in [each.get(MARK) for each in internals.due_callbacks(loop)]
    assert [each.get(MARK) for each in internals.timer_contexts(loop)] == ["ours"]
    for handle in handles:
        handle.cancel()
    assert list(internals.timer_contexts(loop)) == []


async def in_a_group(task):
    async with asyncio.TaskGroup() as group:
        group.create_task(wait_for(task))


COMBINERS = {
    "gather": lambda task: asyncio.gather(task),
    "shield": lambda task: asyncio.shield(asyncio.gather(task)),
    "wait": lambda task: asyncio.wait([task]),
    "wait_for": lambda task: asyncio.wait_for(task, 100),
    "TaskGroup": in_a_group,
}


@pytest.mark.parametrize("combine", COMBINERS.values(), ids=COMBINERS)
@in_a_loop
async def test_the_tasks_behind_a_wait_are_found(combine):
    """`_children`, `_tasks`, and the variables `fs`, `fut` and `inner`"""
    future = new_future()
    inner = asyncio.ensure_future(wait_for(future))
    task = asyncio.ensure_future(wait_for(combine(inner)))
    await turns()
    kind, [leaf] = internals.leaves_under(task, internals.waiter_of(task))
    assert kind == "engine" and (leaf is inner or internals.waiter_of(leaf) is inner)
    future.set_result(None)
    await task


@in_a_loop
async def test_a_lock_a_signal_and_real_work_are_told_apart():
    lock = asyncio.Lock()
    await lock.acquire()
    tasks = [
        asyncio.ensure_future(wait) for wait in (lock.acquire(), asyncio.Queue().get(), asyncio.sleep(100))
    ]
    await turns()
    kinds = [internals.leaves_under(task, internals.waiter_of(task))[0] for task in tasks]
    assert kinds == ["lock", "signal", "outside"]
    for task in tasks:
        task.cancel()
    await turns()
