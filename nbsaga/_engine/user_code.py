"""The doors from the engine into users' code: behind them, an interrupt may safely raise."""

import asyncio
import inspect
import os
from collections.abc import Awaitable
from types import FrameType
from typing import Any

from nbsaga._engine.callables import by_keyword, by_position, without_ctx
from nbsaga._engine.eager import Driver, start_eagerly
from nbsaga._engine.waits import threads_behind

_ENGINE = os.path.dirname(__file__) + os.sep


async def await_user(awaitable: Awaitable[Any]) -> Any:
    return await awaitable


_CALL_DOORS = (without_ctx.__code__, by_position.__code__, by_keyword.__code__)
_AWAIT_DOORS = (await_user.__code__, start_eagerly.__code__, Driver.resume.__code__)


def gives_a_threads_result(task: asyncio.Task[None]) -> bool:
    """Whether an attempt's task only passes on what a thread returns, as for `lambda: asyncio.to_thread(f)`."""
    driver: Any = task.get_coro()
    code = getattr(driver.cr_await, "cr_code", None)
    return code in (asyncio.to_thread.__code__, await_user.__code__) and bool(
        threads_behind(driver.last_wait)
    )


def is_user_code(frame: FrameType | None) -> bool:
    """Whether an exception raised in `frame` would reach the engine as a callable's or a workflow's own."""
    while frame is not None and frame.f_back is not None:
        code = frame.f_code
        if code in _CALL_DOORS:
            return True
        if code.co_filename.startswith(_ENGINE):
            return False
        if frame.f_back.f_code in _AWAIT_DOORS:
            return bool(code.co_flags & inspect.CO_COROUTINE)
        frame = frame.f_back
    return False
