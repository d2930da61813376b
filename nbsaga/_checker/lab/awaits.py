"""Holding a coroutine up wherever the user's code has waited, so that another run can get in there."""

import asyncio
from collections.abc import Callable, Coroutine, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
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
    earlier: Any = loop.get_task_factory()

    def make_task(loop: asyncio.AbstractEventLoop, coroutine: Any, **options: Any) -> Any:
        context = options.get("context")
        coroutine = _paused(coroutine, _PAUSE.get() if context is None else context.get(_PAUSE))
        return (
            earlier(loop, coroutine, **options) if earlier else asyncio.Task(coroutine, loop=loop, **options)
        )

    loop.set_task_factory(make_task)
    try:
        yield
    finally:
        loop.set_task_factory(earlier)


def _paused(result: Any, pause: Pause | None) -> Any:
    return _Paused(result, pause) if pause is not None and hasattr(result, "cr_await") else result


class _Paused(Coroutine[Any, Any, Any]):
    """Stands for a coroutine. A library's call gets one pause, however often it waits inside."""

    _awaited: object = None
    _pausing: Coroutine[Any, Any, None] | None = None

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
        return self._coroutine.send(value)

    __next__ = send

    def throw(self, *error: Any) -> Any:
        if self._pausing is not None:
            self._pausing.close()
            self._pausing = None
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
