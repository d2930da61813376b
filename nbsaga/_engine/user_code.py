"""The doors from the engine into users' code. Whatever is raised behind them comes back as a value."""

import inspect
import os
from collections.abc import Awaitable
from types import FrameType
from typing import Any, TypeAlias

from nbsaga._engine.callables import by_keyword, by_position, without_ctx
from nbsaga._engine.errors import without_catcher

# What was returned, or else what was raised.
Outcome: TypeAlias = tuple[Any, BaseException | None]

_ENGINE = os.path.dirname(__file__) + os.sep
_STANDARD = (os.path.dirname(os.__file__) + os.sep, "<frozen ")
_CALL_DOORS = (without_ctx.__code__, by_position.__code__, by_keyword.__code__)


async def outcome_of(awaitable: Awaitable[Any]) -> Outcome:
    """A KeyboardInterrupt is caught too: one that escapes a task kills a kernel."""
    try:
        return await awaitable, None
    except BaseException as error:
        return None, without_catcher(error)


def is_library_file(path: str) -> bool:
    return path.startswith(_STANDARD) or "site-packages" in path or "dist-packages" in path


def is_door(frame: FrameType) -> bool:
    return frame.f_code is outcome_of.__code__ or frame.f_code in _CALL_DOORS


def is_user_code(frame: FrameType | None, door: FrameType | None = None) -> bool:
    """Whether an exception raised in `frame` would reach the engine as a callable's or a workflow's own."""
    while frame is not None and frame.f_back is not None:
        code = frame.f_code
        if code in _CALL_DOORS or frame is door:
            return True
        if code.co_filename.startswith(_ENGINE):
            return False
        if frame.f_back.f_code is outcome_of.__code__:
            return bool(code.co_flags & inspect.CO_COROUTINE)
        frame = frame.f_back
    return False
