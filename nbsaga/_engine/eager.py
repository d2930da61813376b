"""Run a coroutine up to its first wait at once, as a task of its own, on every supported Python.

The first slice has to run as its own task, or an `asyncio.timeout` in it would cancel its caller. A task costs
more than the rest of a step, so the slice borrows a spare one, and keeps it only if it waits. A spare sleeps
unlisted, so it keeps no loop from ending.
"""

import asyncio
import threading
from asyncio import AbstractEventLoop, CancelledError, Future, Task
from asyncio.tasks import _register_task, _unregister_task
from collections.abc import Callable, Coroutine, Generator
from contextvars import Context
from sys import getrefcount
from typing import Any, TypeAlias

from nbsaga._engine.errors import without_catcher
from nbsaga._engine.waits import AnyFuture, swap_current_task, unfinished_in

OnEnd: TypeAlias = Callable[[Any, BaseException | None], None]

_NOTHING: Any = object()


class _Spares(threading.local):
    of_loop: tuple[AbstractEventLoop | None, list["Driver"]] = (None, [])


_spares = _Spares()


def start_eagerly(
    loop: AbstractEventLoop, coroutine: Coroutine[Any, Any, Any], context: Context, on_end: OnEnd
) -> Task[None] | None:
    """Give the coroutine's task if it waits. `on_end` gets its result or its error, whatever that is."""
    their_loop, spares = _spares.of_loop
    if their_loop is not loop:
        _, spares = _spares.of_loop = loop, []
    driver = spares.pop() if spares else Driver(loop)
    task = driver.task
    holders = getrefcount(task)
    caller = swap_current_task(loop, task)
    result = error = None
    try:
        waiting_for = context.run(coroutine.send, None)
    except StopIteration as stop:
        result = stop.value
    except BaseException as raised:
        error = without_catcher(raised)
    else:
        driver.adopt(coroutine, context, on_end, waiting_for)
        return task
    finally:
        swap_current_task(loop, caller)
    # A task that the slice kept hold of could be cancelled later, when it belongs to another.
    if getrefcount(task) <= holders and not task.cancelling() and not task._callbacks:
        spares.append(driver)
    else:
        driver.retire()
    on_end(result, error)
    del error, caller  # an error's traceback keeps this frame
    return None


def enlist(task: Task[None]) -> None:
    """List a task in `asyncio.all_tasks`, so that a closing loop cancels it and waits for it.

    Only a run's own task is listed. It stops its attempts itself, and lets its undos finish.
    """
    _register_task(task)


def left_running_by(task: Task[None]) -> list[AnyFuture]:
    """What still runs of the gathers that failed under an eagerly started task."""
    driver: Any = task.get_coro()
    return [future for future in driver.left_running if not future.done()]


class Driver(Coroutine[Any, Any, None]):
    """Stands in as a spare task's coroutine, and passes its turns on to the coroutine that it adopts."""

    def __init__(self, loop: AbstractEventLoop) -> None:
        self.cr_await: Coroutine[Any, Any, Any] | None = None
        self._parked: Future[None] | None = None
        self._retired = False
        self.last_wait: object = None
        self.left_running: list[AnyFuture] = []
        self._thrown: BaseException | None = None
        self.task: Task[None] = Task(self, loop=loop, context=Context())
        self.task._log_destroy_pending = False  # type: ignore[attr-defined]
        _unregister_task(self.task)

    def adopt(self, coroutine: Coroutine[Any, Any, Any], context: Context, on_end: OnEnd, wait: Any) -> None:
        self.cr_await, self._context, self._on_end, self._first_wait = coroutine, context, on_end, wait
        self.last_wait = wait
        if getattr(wait, "_asyncio_future_blocking", False):
            # Until the task takes the future over, others must be able to await it.
            wait._asyncio_future_blocking = False
        self._unpark()

    def retire(self) -> None:
        self._retired = True
        self._unpark()

    def send(self, value: object) -> Any:
        return self.resume(None)

    def throw(self, error: Any, *_: object) -> Any:
        try:
            return self.resume(error() if isinstance(error, type) else error)
        finally:
            del error

    def close(self) -> None:
        if self.cr_await is not None:
            self.cr_await.close()

    def __await__(self) -> Generator[Any, None, None]:
        raise TypeError("only its task runs a driver")

    def resume(self, error: BaseException | None) -> Any:
        coroutine = self.cr_await
        if coroutine is None:
            return self._park(error)
        wait = self._first_wait
        if wait is not _NOTHING:
            self._first_wait = _NOTHING
            error, self._thrown = error or self._thrown, None
            if not asyncio.isfuture(wait):
                # If this turn was queued before the slice ran, a `sleep(0)` has yet to let others go first.
                if error is None and (wait is not None or self._parked is None):
                    return wait
            elif error is None or (isinstance(error, CancelledError) and wait.cancel(*error.args)):
                wait._asyncio_future_blocking = True
                return wait
        result = None
        try:
            if error is None:
                self.last_wait = self._context.run(coroutine.send, None)
            else:
                self.left_running += unfinished_in(self.last_wait)
                self.last_wait = self._context.run(coroutine.throw, error)
            return self.last_wait
        except StopIteration as stop:
            result, error = stop.value, None
        except BaseException as raised:
            error = without_catcher(raised)
        on_end = self._on_end
        self.cr_await = self.last_wait = None
        del self.task, self._on_end, self._context
        on_end(result, error)
        del error, on_end
        raise StopIteration

    def _park(self, error: BaseException | None) -> Future[None]:
        if self._retired:
            del self.task
            raise StopIteration
        # A slice that makes a blocking call, which runs the loop, may be cancelled before it has waited.
        self._thrown = error or self._thrown
        self._parked = self.task.get_loop().create_future()
        self._parked._asyncio_future_blocking = True
        return self._parked

    def _unpark(self) -> None:
        if self._parked is not None and not self._parked.done():
            self._parked.set_result(None)
