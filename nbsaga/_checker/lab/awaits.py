"""Holding a coroutine up wherever the user's code has waited, so that another run can get in there."""

import asyncio
from collections.abc import Callable, Coroutine, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from typing import Any, TypeAlias

from nbsaga._checker.source import is_the_users
from nbsaga._engine import sleep

Pause: TypeAlias = Callable[[], Coroutine[Any, Any, None]]

# Of the action or handler that the running code belongs to.
_PAUSE: ContextVar[Pause | None] = ContextVar("nbsaga_pause", default=None)


def with_pauses(pause: Pause, call: Callable[..., Any], *arguments: Any) -> Any:
    """Make the call, in a context of its own. The coroutine that it gives gets pauses, and so do its tasks."""
    _PAUSE.set(pause)
    return _paused(call(*arguments), pause)


@contextmanager
def pausing_tasks(loop: asyncio.AbstractEventLoop) -> Iterator[None]:
    """Checks that share a loop share the factory, since they may end in any order."""
    current = loop.get_task_factory()
    factory = current if isinstance(current, _TaskFactory) else _TaskFactory(current)
    factory.users += 1
    loop.set_task_factory(factory)
    try:
        yield
    finally:
        factory.users -= 1
        if not factory.users and loop.get_task_factory() is factory:
            loop.set_task_factory(factory.earlier)


@dataclass
class _TaskFactory:
    earlier: Any
    users: int = 0

    def __call__(self, loop: asyncio.AbstractEventLoop, coroutine: Any, **options: Any) -> Any:
        context = options.get("context")
        coroutine = _paused(coroutine, _PAUSE.get() if context is None else context.get(_PAUSE))
        if self.earlier is None:
            return asyncio.Task(coroutine, loop=loop, **options)
        return self.earlier(loop, coroutine, **options)


def _paused(result: Any, pause: Pause | None) -> Any:
    return _Paused(result, pause) if pause is not None and hasattr(result, "cr_await") else result


class _Paused(Coroutine[Any, Any, Any]):
    """Stands for a coroutine. A library's call gets one pause, however often it waits inside."""

    _awaited: object = None
    _pausing: Coroutine[Any, Any, None] | None = None
    # What the wait ended with, which is raised after the pause.
    _error: Exception | None = None

    def __init__(self, coroutine: Any, pause: Pause) -> None:
        self._coroutine, self._pause = coroutine, pause

    def __getattr__(self, name: str) -> Any:
        return getattr(self._coroutine, name)

    def __await__(self) -> Any:
        return self

    def send(self, value: Any = None) -> Any:
        if (awaited := _awaited_by_the_user(self._coroutine)) not in (None, self._awaited):
            self._awaited, self._pausing = awaited, self._pause()
        if self._pausing is not None:
            try:
                return self._pausing.send(None)
            except StopIteration:
                self._pausing = None
        error, self._error = self._error, None
        return self._coroutine.send(value) if error is None else self._coroutine.throw(error)

    __next__ = send

    def throw(self, *error: Any) -> Any:
        if self._pausing is None and isinstance(error[0], Exception):
            self._error = error[0]
            return self.send()
        if self._pausing is not None:
            self._pausing.close()
            self._pausing = self._error = None
        return self._coroutine.throw(*error)

    def close(self) -> None:
        self._coroutine.close()


def _awaited_by_the_user(coroutine: Any) -> object:
    """What the innermost of the user's functions waits for. `nbsaga.sleep` counts as one, whoever calls it."""
    awaited = None
    while (code := getattr(coroutine, "cr_code", None)) is not None:
        coroutine = coroutine.cr_await
        if code is sleep.__code__ or is_the_users(code.co_filename):
            awaited = coroutine
    return awaited
