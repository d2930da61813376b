"""Run a coroutine up to its first wait at once, as a task of its own, on every supported Python.

The first slice has to run as its own task, or an `asyncio.timeout` in it would cancel its caller. A task costs
more than the rest of a step, so the slice borrows a spare one, and keeps it only if it waits. A spare that
nobody keeps ends on the loop's next turn.
"""

import asyncio
from asyncio import AbstractEventLoop, CancelledError, Future, Task, current_task
from asyncio.tasks import _enter_task, _leave_task, _register_task, _unregister_task
from collections.abc import Callable, Coroutine, Generator
from contextvars import Context
from typing import Any, TypeAlias

OnEnd: TypeAlias = Callable[[Any, BaseException | None], None]

_spares: dict[AbstractEventLoop, list["Driver"]] = {}
_NOTHING: Any = object()


def start_eagerly(
    loop: AbstractEventLoop, coroutine: Coroutine[Any, Any, Any], context: Context, on_end: OnEnd
) -> Task[None] | None:
    """Give the coroutine's task if it waits. `on_end` gets its result or its error, whatever that is."""
    spares = _spares.get(loop)
    driver = spares.pop() if spares else Driver(loop)
    task = driver.task
    caller = current_task(loop)
    if caller is not None:
        _leave_task(loop, caller)
    _enter_task(loop, task)
    driver.busy = True
    result = error = None
    try:
        waiting_for = context.run(coroutine.send, None)
    except StopIteration as stop:
        result = stop.value
    except BaseException as raised:
        error = raised
    else:
        driver.adopt(coroutine, context, on_end, waiting_for)
        return task
    finally:
        driver.busy = False
        _leave_task(loop, task)
        if caller is not None:
            _enter_task(loop, caller)
        if driver.parked is not None and not driver.parked.done():
            driver.parked.set_result(None)
    if driver.parked is None and not task.cancelling():
        _spares.setdefault(loop, []).append(driver)
    on_end(result, error)
    return None


def enlist(task: Task[None]) -> None:
    """List a task in `asyncio.all_tasks`, so that a closing loop cancels it and waits for it.

    Only a run's own task is listed. It stops its attempts itself, and lets its undos finish.
    """
    _register_task(task)


class Driver(Coroutine[Any, Any, None]):
    """Stands in as a spare task's coroutine, and passes its turns on to the coroutine that it adopts."""

    __slots__ = ("_context", "_first_wait", "_on_end", "_thrown", "busy", "cr_await", "parked", "task")

    def __init__(self, loop: AbstractEventLoop) -> None:
        self.busy = False
        self.parked: Future[None] | None = None
        self.cr_await: Coroutine[Any, Any, Any] | None = None
        self._thrown: BaseException | None = None
        self.task: Task[None] = Task(self, loop=loop, context=Context())
        _unregister_task(self.task)

    def adopt(self, coroutine: Coroutine[Any, Any, Any], context: Context, on_end: OnEnd, wait: Any) -> None:
        self.cr_await, self._context, self._on_end, self._first_wait = coroutine, context, on_end, wait
        if getattr(wait, "_asyncio_future_blocking", False):
            # Until the task takes the future over, others must be able to await it.
            wait._asyncio_future_blocking = False

    def send(self, value: object) -> Any:
        return self.resume(None)

    def throw(self, error: Any, *_: object) -> Any:
        return self.resume(error() if isinstance(error, type) else error)

    def close(self) -> None:
        if self.cr_await is not None:
            self.cr_await.close()

    def __await__(self) -> Generator[Any, None, None]:
        raise TypeError("only its task runs a driver")

    def resume(self, error: BaseException | None) -> Any:
        coroutine = self.cr_await
        if coroutine is None:
            return self._idle(error)
        wait, self._first_wait = self._first_wait, _NOTHING
        if wait is not _NOTHING:
            error, self._thrown = error or self._thrown, None
            if not asyncio.isfuture(wait):
                # This turn was queued before the slice ran, so a `sleep(0)` has yet to let others go first.
                if error is None:
                    return wait
            elif error is None or (isinstance(error, CancelledError) and wait.cancel(*error.args)):
                wait._asyncio_future_blocking = True
                return wait
        result = None
        try:
            if error is None:
                return self._context.run(coroutine.send, None)
            return self._context.run(coroutine.throw, error)
        except StopIteration as stop:
            result, error = stop.value, None
        except BaseException as raised:
            error = raised
        on_end = self._on_end
        self.cr_await = None
        del self.task, self._on_end, self._context
        on_end(result, error)
        raise StopIteration

    def _idle(self, error: BaseException | None) -> Future[None]:
        loop = self.task.get_loop()
        if self.busy:
            # The first slice made a blocking call that runs the loop, so the task's turn came too early.
            self._thrown = error or self._thrown
            self.parked = loop.create_future()
            self.parked._asyncio_future_blocking = True
            return self.parked
        spares = _spares.get(loop, [])
        if self in spares:
            spares.remove(self)
        if not spares:
            _spares.pop(loop, None)
        del self.task
        raise StopIteration
