"""All that nbsaga needs of asyncio and that asyncio keeps private. Look here first when a new Python comes out.

tests/engine/test_asyncio_internals.py has a test for each private name.
"""

import asyncio
import sys
from asyncio import AbstractEventLoop, CancelledError, Future, Task
from collections.abc import Callable, Coroutine, Generator, Iterator
from concurrent.futures import Future as ThreadFuture
from contextvars import Context
from types import FrameType, FunctionType
from typing import Any, Literal, TypeAlias, TypeVar

T = TypeVar("T")
AnyFuture: TypeAlias = Future[Any]
# Something that goes on by itself: a task, a process, or a call in a thread.
Work: TypeAlias = Future[Any] | ThreadFuture[Any]
Wait: TypeAlias = Literal["engine", "lock", "signal", "outside"]

_COMBINING_MODULES = ("asyncio.tasks", "asyncio.taskgroups", "anyio._backends._asyncio")

# Unlike `get_running_loop`, it gives None where there is none.
running_loop = asyncio._get_running_loop


# Starting a coroutine at once


def drive(coroutine: Coroutine[Any, Any, None], on_crash: Callable[[BaseException], None]) -> None:
    """Run one of the engine's own coroutines from now on. It has no task, so nothing can cancel it."""
    try:
        waits_for = coroutine.send(None)
        if waits_for is None:
            asyncio.get_running_loop().call_soon(drive, coroutine, on_crash)
        else:
            waits_for._asyncio_future_blocking = False
            waits_for.add_done_callback(lambda _: drive(coroutine, on_crash))
    except StopIteration:
        pass
    except BaseException as crash:
        coroutine.close()
        on_crash(crash)


class HandlerTask(Task[T]):
    """`asyncio.run` ends by cancelling every task while its loop stands still. A handler is left to finish."""

    def cancel(self, msg: Any = None) -> bool:
        return self.get_loop().is_running() and super().cancel(msg)


if sys.version_info >= (3, 12):

    def start_task(
        loop: AbstractEventLoop,
        coroutine: Coroutine[Any, Any, T],
        context: Context,
        kind: type[Task[T]] = Task,
    ) -> Future[T]:
        """Run a coroutine up to its first wait now, as a task of its own."""
        return kind(coroutine, loop=loop, context=context, eager_start=True)

else:

    def start_task(
        loop: AbstractEventLoop,
        coroutine: Coroutine[Any, Any, T],
        context: Context,
        kind: type[Task[T]] = Task,
    ) -> Future[T]:
        """As `eager_start` does. Under its caller's task, an `asyncio.timeout` in it would cancel the caller."""
        rest = _RestOf(coroutine, context)
        # A copy, since a blocking call in the coroutine runs the loop while `context` is entered.
        task = kind(rest, loop=loop, context=context.copy())
        current = asyncio.tasks._current_tasks  # type: ignore[attr-defined]
        caller, current[loop] = current.get(loop), task
        waits_for = _ENDED
        try:
            waits_for = context.run(coroutine.send, None)
            return task
        except StopIteration as stop:
            asyncio._unregister_task(task)
            task._log_destroy_pending = False  # type: ignore[attr-defined]
            ended: Future[T] = loop.create_future()
            ended.set_result(stop.value)
            return ended
        finally:
            if caller is None:
                del current[loop]
            else:
                current[loop] = caller
            rest.go_on_from(waits_for)

    _STARTING: Any = object()
    _ENDED: Any = object()
    _TAKEN_OVER: Any = object()

    class _RestOf(Coroutine[Any, Any, Any]):
        """What the task runs: it takes over the coroutine's first wait, and then passes everything on."""

        _first_wait = _STARTING
        _started: Future[None] | None = None
        _thrown: BaseException | None = None

        def __init__(self, coroutine: Coroutine[Any, Any, Any], context: Context) -> None:
            self.cr_await, self._context = coroutine, context

        def __getattr__(self, name: str) -> Any:
            return getattr(self.cr_await, name)  # its name and its frame, for debuggers

        def go_on_from(self, first_wait: Any) -> None:
            self._first_wait = first_wait
            if first_wait is _ENDED:
                del self._context
            elif first_wait is not None:
                first_wait._asyncio_future_blocking = False  # others may await it meanwhile
            if self._started is not None and not self._started.done():
                self._started.set_result(None)

        def send(self, value: object) -> Any:
            wait, error = self._first_wait, self._thrown
            if wait is _ENDED:
                raise StopIteration
            if wait is _STARTING:
                self._started = asyncio.get_running_loop().create_future()
                return next(self._started.__await__())
            self._first_wait, self._thrown = _TAKEN_OVER, None
            if wait is None and error is None:
                return None
            is_pending = wait is not _TAKEN_OVER and wait is not None and not wait.done()
            if is_pending and (
                error is None or (isinstance(error, CancelledError) and wait.cancel(*error.args))
            ):
                wait._asyncio_future_blocking = True
                return wait
            if error is None:
                return self._context.run(self.cr_await.send, None)
            return self._context.run(self.cr_await.throw, error)

        def throw(self, error: Any, *_: object) -> Any:
            self._thrown = error
            return self.send(None)

        def close(self) -> None:
            self.cr_await.close()

        def __await__(self) -> Generator[Any, None, Any]:
            raise TypeError("only its task runs this")


def has_unseen_cancel(task: Task[Any]) -> bool:
    """Whether the task has been cancelled, and has yet to get its `CancelledError`."""
    waiter = task._fut_waiter  # type: ignore[attr-defined]
    return bool(task._must_cancel or (waiter is not None and waiter.cancelled()))  # type: ignore[attr-defined]


def is_callback_of_the_loop(frame: FrameType) -> bool:
    return frame.f_code.co_qualname == "Handle._run"


def main_task_of(sigint_handler: object) -> Task[Any] | None:
    """The task that `asyncio.run` cancels on Ctrl-C, if this is its handler."""
    runner = getattr(getattr(sigint_handler, "func", None), "__self__", None)
    return sigint_handler.keywords["main_task"] if isinstance(runner, asyncio.Runner) else None  # type: ignore[attr-defined]


def survive_nested_runs(loop: Any) -> None:
    """The turn in which a loop is made reentrant has counted its callbacks, and dies if a nested run takes them.

    So after each nested run, keep a callback in its queue until its next turn.
    """

    def fill(next_turn: Future[None]) -> None:
        if not next_turn.done():
            loop.call_soon(fill, next_turn, context=Context())

    def run_until_complete(future: Any) -> Any:
        try:
            return type(loop).run_until_complete(loop, future)
        finally:
            if loop.is_running():
                next_turn = loop.create_future()
                loop.call_later(0, next_turn.set_result, None, context=Context())
                fill(next_turn)

    loop.run_until_complete = run_until_complete


# The threads and tasks that some code begins


def stands_for_a_thread(awaitable: object) -> bool:
    """Whether it came from `asyncio.to_thread` or `run_in_executor`, so that its result is the thread's."""
    if asyncio.isfuture(awaitable):
        return any(_callbacks_from(awaitable, "_chain_future."))
    return getattr(awaitable, "cr_code", None) is asyncio.to_thread.__code__


def is_left_by_a_gather(task: AnyFuture) -> bool:
    """Whether it is in a `gather` that has ended, as one does at its first error, or that nothing awaits."""
    for callback in _callbacks_from(task, "gather."):
        outer = callback.__closure__[callback.__code__.co_freevars.index("outer")].cell_contents
        if outer.done() or not outer._callbacks:
            return True
    return False


# Errors that nobody has looked at


def has_unseen_error(future: AnyFuture) -> bool:
    return bool(future._log_traceback)


def waiter_behind(callback: object) -> Literal["wait", "as_completed"] | None:
    """The function of asyncio's, of these two, that has added this callback to a future."""
    owner = getattr(callback, "__qualname__", "").partition(".")[0]
    if owner == "_wait":
        return "wait"
    return "as_completed" if owner in ("as_completed", "_AsCompletedIterator") else None


def follow_error(future: Any, holders: dict[AnyFuture, None]) -> None:
    """Add to `holders` each `gather` or `shield` that takes this future's error, and those that take theirs."""

    def exception() -> Any:
        caller = sys._getframe(1)
        if caller.f_code.co_qualname.startswith(("gather.", "shield.")):
            holder = caller.f_locals.get("outer")
            if asyncio.isfuture(holder):
                holders[holder] = None
                follow_error(holder, holders)
        return type(future).exception(future)

    if not isinstance(future.exception, FunctionType):
        future.exception = exception


# Whether anything is really working


class EngineFuture(Future[T]):
    """A future that the engine or its clock resolves: to wait for it is not real work."""


def due_callbacks(loop: AbstractEventLoop) -> Iterator[Context] | None:
    """The contexts of the callbacks that the loop is about to run. None if it does not tell, as uvloop."""
    ready = getattr(loop, "_ready", None)
    return None if ready is None else (handle._context for handle in list(ready) if not handle.cancelled())


def timer_contexts(loop: AbstractEventLoop) -> Iterator[Context]:
    """The contexts in which the loop's pending timers were set."""
    return (timer._context for timer in getattr(loop, "_scheduled", ()) if not timer.cancelled())


def is_task(future: object) -> bool:
    """nest-asyncio2 makes tasks that are no `asyncio.Task`."""
    return hasattr(future, "_fut_waiter")


def waiter_of(task: Task[Any]) -> AnyFuture | None:
    """The future on which the task sleeps, or None if it is about to run."""
    waiter: AnyFuture | None = task._fut_waiter  # type: ignore[attr-defined]
    return None if waiter is None or waiter.done() else waiter


def leaves_under(task: Task[Any], waiter: AnyFuture) -> tuple[Wait, list[AnyFuture]]:
    """The tasks and plain futures behind a task's wait, through `gather`, `wait`, `shield` and task groups.

    Where there are none to find, the first item says what kind of wait it is.
    """
    parts = [waiter]
    if not (isinstance(waiter, EngineFuture) or is_task(waiter) or hasattr(waiter, "_children")):
        frame = _innermost_frame(task)
        module = frame.f_globals.get("__name__") if frame else None
        if frame and module in ("asyncio.locks", "asyncio.queues"):
            return "lock" if frame.f_code.co_name == "acquire" else "signal", []
        if frame and module in _COMBINING_MODULES and frame.f_code.co_name != "sleep":
            names = frame.f_locals
            group = getattr(names.get("self"), "_tasks", ()) if "aexit" in frame.f_code.co_name else ()
            parts = [*names.get("fs", ()), *group, *([names["fut"]] if "fut" in names else [])] or parts
    leaves = []
    for part in parts:
        if part.done() or isinstance(part, EngineFuture):
            continue
        inner = [] if is_task(part) else _inner_futures(part)
        parts.extend(inner)
        if not inner:
            leaves.append(part)
    return "engine" if all(map(is_task, leaves)) else "outside", leaves


def _inner_futures(future: AnyFuture) -> list[AnyFuture]:
    cells = (
        cell
        for callback in _callbacks_from(future, "shield.<locals>._outer")
        for cell in callback.__closure__ or ()
    )
    shielded = [cell.cell_contents for cell in cells if asyncio.isfuture(cell.cell_contents)]
    return [*getattr(future, "_children", ()), *shielded]


def _callbacks_from(future: AnyFuture, function: str) -> Iterator[Any]:
    callbacks = (callback for callback, _ in future._callbacks or ())
    return (callback for callback in callbacks if getattr(callback, "__qualname__", "").startswith(function))


def _innermost_frame(task: Task[Any]) -> FrameType | None:
    frame = None
    coroutine: object = task.get_coro()
    while coroutine is not None:
        frame = getattr(coroutine, "cr_frame", frame)
        coroutine = getattr(coroutine, "cr_await", None)
    return frame
