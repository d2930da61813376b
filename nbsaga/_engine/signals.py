"""Ctrl-C and kernel interrupts, for as long as a caller waits on a run.

Python's handler would raise anywhere, the engine's own code included. ipykernel's does not wake the loop, and
acts once. Neither asyncio's nor ipykernel's stops a blocking call. A program's own handler is left alone.
"""

from __future__ import annotations

import _signal  # type: ignore[import-not-found]  # `signal` turns its results into enums, at ten times the cost
import asyncio
import sys
from contextlib import suppress
from functools import partial
from types import FrameType
from typing import Any

from nbsaga._engine.controls import Controls
from nbsaga._engine.eager import Driver, start_eagerly
from nbsaga._engine.errors import EXITS
from nbsaga._engine.reporting import log
from nbsaga._engine.scope import SCOPE
from nbsaga._engine.user_code import is_user_code

_watches: dict[Watch, None] = {}
_previous: Any = None
_CATCHERS = (start_eagerly.__code__, Driver.resume.__code__)


class Watch:
    """While it is open, SIGINT interrupts the run."""

    __slots__ = ("blocking", "execution", "may_raise", "presses")

    def __init__(self, execution: Controls, blocking: bool = False) -> None:
        global _previous
        self.blocking = blocking
        self.execution = execution
        self.presses = 0
        # A KeyboardInterrupt that escapes a task kills a kernel.
        self.may_raise = not _in_kernel() or _cell_or_engine_is_caller(sys._getframe(1))
        handler = _signal.getsignal(_signal.SIGINT)
        if handler is not _on_sigint and not _is_stock(handler):
            return
        try:
            _signal.signal(_signal.SIGINT, _on_sigint)
        except ValueError:  # not the main thread
            return
        if handler is not _on_sigint:
            _previous = handler
            _watches.clear()
        _watches[self] = None

    def close(self) -> None:
        if self in _watches:
            del _watches[self]
            if not _watches and _signal.getsignal(_signal.SIGINT) is _on_sigint:
                _signal.signal(_signal.SIGINT, _handler_underneath())

    def raise_again(self) -> None:
        """Pass on the KeyboardInterrupt or SystemExit, if any, that interrupted the run."""
        interruption = self.execution.interruption
        if self.presses and not isinstance(interruption, EXITS):
            interruption = KeyboardInterrupt()
        if isinstance(interruption, EXITS):
            if self.may_raise:
                raise interruption
            raise asyncio.CancelledError from interruption


def _is_stock(handler: Any) -> bool:
    if type(handler) is partial:
        return isinstance(getattr(handler.func, "__self__", None), asyncio.Runner)
    return (
        handler is _signal.default_int_handler or getattr(handler, "__module__", "") == "ipykernel.ipkernel"
    )


def _handler_underneath() -> Any:
    """`asyncio.run` does not put back Python's handler if ours was in place when its main task ended."""
    if type(_previous) is partial and _previous.keywords["main_task"].done():
        return _signal.default_int_handler
    return _previous


def _in_kernel() -> bool:
    module = sys.modules.get("ipykernel.kernelapp")
    return module is not None and bool(module.IPKernelApp.initialized())


def _cell_or_engine_is_caller(frame: FrameType | None) -> bool:
    while frame is not None and frame.f_code.co_qualname != "Handle._run":
        if frame.f_code.co_qualname == "InteractiveShell.run_code" or frame.f_code in _CATCHERS:
            return True
        frame = frame.f_back
    return False


def _on_sigint(number: int, frame: FrameType | None) -> None:
    error = KeyboardInterrupt()
    watches = [watch for watch in _watches if not _is_part_of_an_undo(watch)]
    is_first = not any(watch.presses for watch in watches)
    for watch in watches:
        watch.presses += 1
        watch.execution.hold_attempts()
        with suppress(RuntimeError):  # its loop has closed
            watch.execution.loop.call_soon_threadsafe(_press, watch.execution, error)
    underneath = _handler_underneath()
    cell_is_waiting = _in_kernel() and any(watch.may_raise for watch in watches)
    if underneath is not _signal.default_int_handler and not cell_is_waiting:
        # The program's main task, or the cell's, may not be among those that wait: it is to be cancelled too.
        for watch in watches:
            watch.may_raise &= watch.blocking
        if is_first:
            underneath(number, frame)
    if any(watch.presses > 2 for watch in watches) or not _watches:
        raise error
    if is_user_code(frame) and any(map(_is_to_be_stopped, watches)):
        raise error


def _is_part_of_an_undo(watch: Watch) -> bool:
    """A saga that a handler runs goes on for as long as that handler's walk does."""
    scope = watch.execution.outer
    while scope is not None:
        if isinstance(scope, Controls) and scope.stage == "walking" and not scope.stops_at_once:
            return not any(other.execution is scope and other.presses for other in _watches)
        scope = scope.outer
    return False


def _is_to_be_stopped(watch: Watch) -> bool:
    """Whether the running code is this run's, and not an undo that a first interrupt lets finish."""
    execution, scope = watch.execution, SCOPE.get()
    if scope is None or (scope is not execution and scope.outer is not execution):
        return False
    return execution.stage not in ("walking", "closing") or watch.presses > 1 or execution.stops_at_once


def _press(execution: Controls, error: KeyboardInterrupt) -> None:
    execution.press_interrupt(error)
    if execution.stage == "walking" and not execution.abandoned and execution.error is not error:
        log.warning("run %r is rolling back. Interrupt again to stop it.", execution.journal.run_id)
    execution.release_attempts()
