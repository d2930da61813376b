"""The doors from the engine into users' code: behind them, an interrupt may safely raise."""

import inspect
import os
from collections.abc import Awaitable, Callable
from types import FrameType
from typing import Any

from nbsaga._engine.callables import Passing
from nbsaga._engine.eager import Driver, start_eagerly
from nbsaga._engine.scope import SCOPE, Scope

_ENGINE = os.path.dirname(__file__) + os.sep


def call_user(scope: Scope, passing: Passing, function: Callable[..., Any], ctx: Callable[[], object]) -> Any:
    SCOPE.set(scope)
    return passing(function, ctx)


async def await_user(awaitable: Awaitable[Any]) -> Any:
    return await awaitable


_AWAIT_DOORS = (await_user.__code__, start_eagerly.__code__, Driver.resume.__code__)


def is_user_code(frame: FrameType | None) -> bool:
    """Whether an exception raised in `frame` would reach the engine as a callable's or a workflow's own."""
    while frame is not None and frame.f_back is not None:
        code, caller = frame.f_code, frame.f_back.f_code
        if caller is call_user.__code__:
            return True
        if code.co_filename.startswith(_ENGINE):
            return False
        if caller in _AWAIT_DOORS:
            return bool(code.co_flags & inspect.CO_COROUTINE)
        frame = frame.f_back
    return False
