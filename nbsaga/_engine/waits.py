"""What a task waits for. asyncio has no public way to ask, so all that reads its insides is here."""

import asyncio
import concurrent.futures
import gc
import sys
from asyncio import Future, Task
from collections.abc import Callable, Iterator
from contextvars import Context
from types import FrameType
from typing import Any, Literal, TypeAlias, TypeVar

T = TypeVar("T")
AnyFuture: TypeAlias = Future[Any]
Wait: TypeAlias = Literal["engine", "lock", "signal", "outside"]

_COMBINING_MODULES = ("asyncio.tasks", "asyncio.taskgroups", "anyio._backends._asyncio")

current_task: Callable[[asyncio.AbstractEventLoop], Task[Any] | None]
swap_current_task: Callable[[asyncio.AbstractEventLoop, Task[Any] | None], Task[Any] | None]
if sys.version_info >= (3, 12):
    current_task, swap_current_task = asyncio.current_task, asyncio.tasks._swap_current_task  # type: ignore[attr-defined]
else:
    _current_tasks = asyncio.tasks._current_tasks  # type: ignore[attr-defined]
    current_task = _current_tasks.get

    def swap_current_task(loop: asyncio.AbstractEventLoop, task: Task[Any] | None) -> Task[Any] | None:
        earlier: Task[Any] | None = _current_tasks.pop(loop, None)
        if task is not None:
            _current_tasks[loop] = task
        return earlier


class EngineFuture(Future[T]):
    """A future that the engine or its clock resolves: to wait for it is not real work."""


def is_task(future: object) -> bool:
    return hasattr(future, "_fut_waiter")


def waiter_of(task: Task[Any]) -> AnyFuture | None:
    """The future on which the task sleeps, or None if it is about to run."""
    waiter: AnyFuture | None = task._fut_waiter  # type: ignore[attr-defined]
    return None if waiter is None or waiter.done() else waiter


def has_unseen_cancel(task: Task[Any]) -> bool:
    waiter = task._fut_waiter  # type: ignore[attr-defined]
    return bool(task._must_cancel or (waiter is not None and waiter.cancelled()))  # type: ignore[attr-defined]


def error_was_taken(future: AnyFuture) -> bool:
    return not future._log_traceback


def gather_calling(frame: FrameType) -> AnyFuture | None:
    """The future of `asyncio.gather`, if `frame` is its callback."""
    if frame.f_code.co_qualname == "gather.<locals>._done_callback":
        outer: AnyFuture | None = frame.f_locals.get("outer")
        return outer
    return None


def is_callback_of_wait(callback: object) -> bool:
    return getattr(callback, "__qualname__", "") == "_wait.<locals>._on_completion"


def loop_has_work(loop: asyncio.AbstractEventLoop) -> bool:
    return bool(getattr(loop, "_ready", True))


def timer_contexts(loop: asyncio.AbstractEventLoop) -> Iterator[Context]:
    """The contexts in which the loop's pending timers were set."""
    return (timer._context for timer in getattr(loop, "_scheduled", ()) if not timer.cancelled())


def leaves_under(task: Task[Any], waiter: AnyFuture) -> tuple[Wait, list[AnyFuture]]:
    """The tasks and plain futures behind a task's wait, through `gather`, `wait`, `shield` and task groups.

    Where there are none to find, the first item says what kind of wait it is.
    """
    parts = [waiter]
    if not _is_known(waiter):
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


def unfinished_in(wait: object) -> list[AnyFuture]:
    """What still runs of a `gather`, which ends at its first error and leaves the rest running."""
    found = list(getattr(wait, "_children", ()))
    for child in found:
        found.extend(getattr(child, "_children", ()))
    return [child for child in found if not child.done() and not hasattr(child, "_children")]


def threads_under(task: AnyFuture) -> list[concurrent.futures.Future[Any]]:
    """The work in threads that the task awaits (`asyncio.to_thread`), which a cancellation does not stop."""
    threads: list[concurrent.futures.Future[Any]] = []
    found: list[AnyFuture] = [task]
    seen = {task}
    for future in found:
        if isinstance(future, Task) or is_task(future):
            waiter = waiter_of(future)  # type: ignore[arg-type]
            leaves = leaves_under(future, waiter)[1] if waiter else []  # type: ignore[arg-type]
            found.extend(leaf for leaf in leaves if leaf not in seen)
            seen.update(leaves)
        else:
            threads.extend(threads_behind(future))
    return threads


def threads_behind(future: object) -> list[concurrent.futures.Future[Any]]:
    linked = _closed_over(future, "_chain_future.") if asyncio.isfuture(future) else ()
    return [each for each in linked if isinstance(each, concurrent.futures.Future)]


def automatic_cancellations(task: Task[Any]) -> int:
    """How many of a task's cancellations come from an `asyncio.timeout` or a task group, not from a person."""
    owners = [getattr(callback, "__self__", None) for callback, _ in task._callbacks or ()]
    count = sum(isinstance(owner, asyncio.TaskGroup) and owner._aborting for owner in owners)  # type: ignore[attr-defined]
    # Only they know their task, so the heap is searched. That happens on a second cancellation alone.
    for holder in gc.get_referrers(task):
        if isinstance(holder, asyncio.Timeout):
            count += holder._state.name == "EXPIRING"  # type: ignore[attr-defined]
        elif isinstance(holder, asyncio.TaskGroup):
            count += holder._parent_cancel_requested  # type: ignore[attr-defined]
    return count


def _is_known(future: AnyFuture) -> bool:
    return isinstance(future, EngineFuture) or is_task(future) or hasattr(future, "_children")


def _inner_futures(future: AnyFuture) -> list[AnyFuture]:
    shielded = [each for each in _closed_over(future, "shield.") if asyncio.isfuture(each)]
    return [*getattr(future, "_children", ()), *(each for each in shielded if each is not future)]


def _closed_over(future: AnyFuture, owner: str) -> Iterator[object]:
    for callback, _ in future._callbacks or ():
        if getattr(callback, "__qualname__", "").startswith(owner):
            yield from (cell.cell_contents for cell in callback.__closure__ or ())


def _innermost_frame(task: Task[Any]) -> FrameType | None:
    frame = None
    coroutine: object = task.get_coro()
    while coroutine is not None:
        frame = getattr(coroutine, "cr_frame", frame)
        coroutine = getattr(coroutine, "cr_await", None)
    return frame
