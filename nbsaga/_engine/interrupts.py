"""Ctrl-C, kernel interrupts and SIGTERM, for as long as a caller waits on a run.

Python's handler for SIGINT would raise anywhere, the engine's own code included. ipykernel's does not wake the
loop, and acts once. Neither asyncio's nor ipykernel's stops a blocking call. A program's own handler is left alone.
"""

import asyncio
import os
import signal
import sys
import threading
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from signal import SIG_DFL, SIGINT, SIGTERM
from types import FrameType
from typing import Any

from nbsaga._engine.asyncio_internals import is_callback_of_the_loop, main_task_of
from nbsaga._engine.durations import SECOND
from nbsaga._engine.errors import EXITS
from nbsaga._engine.execution import ATTEMPT, Execution, current_run
from nbsaga._engine.reporting import log
from nbsaga._engine.user_code import is_door, is_user_code

# The open watches of the main thread, the only one that gets signals.
_watches: dict["Watch", None] = {}
# Those of them whose run is to be rolled back before the process dies of SIGTERM.
_owners: set["Watch"] = set()
# By signal, the handler that one of ours stands in for.
_replaced: dict[int, Any] = {}
_must_die = False


class Watch:
    """While it is open, SIGINT interrupts the run. So does SIGTERM, if its caller blocks or `owns` the run."""

    presses = 0

    def __init__(
        self, execution: Execution, blocking: bool = False, body: FrameType | None = None, owns: bool = False
    ) -> None:
        # The frame with the `async with` of an open run's cell, which takes an exception as a workflow does.
        self.body = body
        self.blocking = blocking
        self.execution = execution
        # A KeyboardInterrupt that escapes a task kills a kernel.
        self.may_raise = not _in_kernel() or _cell_or_engine_is_caller(sys._getframe(1))
        if threading.current_thread() is not threading.main_thread():
            return
        _watches[self] = None
        if _is_stock(signal.getsignal(SIGINT)):
            _replaced[SIGINT] = signal.signal(SIGINT, _on_sigint)
        is_outermost = owns and execution.outer is None and not _in_kernel()
        # A durable run is left for another process to finish.
        if (blocking or is_outermost) and execution.storage is None:
            _owners.add(self)
            if signal.getsignal(SIGTERM) is SIG_DFL:
                _replaced[SIGTERM] = signal.signal(SIGTERM, _on_sigterm)

    def __enter__(self) -> "Watch":
        return self

    def __exit__(self, kind: object, *_: object) -> None:
        self.close()
        if kind is None:
            self.raise_again()

    def close(self) -> None:
        if _watches.pop(self, False) is False:
            return
        if not _watches:
            _put_back(SIGINT)
        _owners.discard(self)
        if not _owners:
            _put_back(SIGTERM)
        _die_once_undone()

    def escaped(self, interrupt: BaseException) -> None:
        """Some task has raised a KeyboardInterrupt or a SystemExit. Our handler has counted its own."""
        if self in _watches and SIGINT in _replaced:
            self.execution.interrupt(interrupt)
        else:
            self.execution.press_interrupt(interrupt)

    def raise_again(self) -> None:
        """Pass on the KeyboardInterrupt or SystemExit, if any, that interrupted the run."""
        interruption = self.execution.interruption
        if self.presses and not isinstance(interruption, EXITS):
            interruption = KeyboardInterrupt()
        if isinstance(interruption, EXITS):
            if self.may_raise:
                raise interruption
            raise asyncio.CancelledError from interruption


def _on_sigint(number: int, frame: FrameType | None) -> None:
    error = KeyboardInterrupt()
    watches = [watch for watch in _watches if not _is_part_of_an_undo(watch, passes_on_a_second=True)]
    is_first = not any(watch.presses for watch in watches)
    for watch in watches:
        watch.presses += 1
        _tell(watch.execution, partial(_press, watch.execution, error))
    underneath = _handler_underneath(SIGINT)
    cell_is_waiting = _in_kernel() and any(watch.may_raise for watch in watches)
    if underneath is not signal.default_int_handler and not cell_is_waiting:
        # The program's main task, or the cell's, may not be among those that wait: it is to be cancelled too.
        for watch in watches:
            watch.may_raise &= watch.blocking
        if is_first:
            underneath(number, frame)
    if any(watch.presses > 2 for watch in watches) or not _watches:
        raise error
    if any(
        _runs_now(watch)
        and is_user_code(frame, watch.body)
        and (not _is_undoing(watch) or watch.presses > 1 or watch.execution.walk.was_asked_for)
        for watch in watches
    ):
        raise error


def _on_sigterm(number: int, frame: FrameType | None) -> None:
    global _must_die
    error, is_first, _must_die = SystemExit(128 + number), not _must_die, True
    _die_once_undone()
    watches = [
        watch
        for watch in _watches
        if (watch.blocking or watch.execution.storage is None)
        and not _is_part_of_an_undo(watch, passes_on_a_second=False)
    ]
    for watch in watches:
        _tell(watch.execution, partial(watch.execution.interrupt, error))
    if (
        is_first
        and is_user_code(frame)
        and any(_runs_now(watch) and not _is_undoing(watch) for watch in watches)
    ):
        raise error


async def stay_if_dying(grace: int) -> None:
    """After SIGTERM no run begins, and no caller goes on: its exit would stop the loop under the others' walks."""
    if _must_die and _owners and current_run() is None:
        await asyncio.sleep(grace / SECOND)
        raise asyncio.CancelledError  # it may hold a lock for which an undo waits


def _die_once_undone() -> None:
    """A run whose loop has stopped would be waited for in vain."""
    if _must_die and not any(each.blocking or each.execution.loop.is_running() for each in _owners):
        with suppress(Exception):
            sys.stdout.flush()
        signal.signal(SIGTERM, SIG_DFL)
        signal.raise_signal(SIGTERM)


def _tell(run: Execution, change: Callable[[], None]) -> None:
    """A signal comes between any two statements, so the change is made on the loop. No attempt starts before."""
    run.gate.held = True
    with suppress(RuntimeError):  # its loop has closed
        run.loop.call_soon_threadsafe(change)
        run.loop.call_soon_threadsafe(run.gate.release)


def _press(run: Execution, error: KeyboardInterrupt) -> None:
    run.press_interrupt(error)
    if (run.stage == "walk" or run.walking) and not run.abandoned and not isinstance(run.error, EXITS):
        log.warning("run %r is rolling back. Interrupt again to stop it.", run.journal.run_id)


def _is_part_of_an_undo(watch: Watch, passes_on_a_second: bool) -> bool:
    """A saga that a handler runs goes on for as long as that handler's walk does."""
    inner = watch.execution
    while inner.outer is not None and not inner.is_run_by_an_undo:
        inner = inner.outer
    outer = inner.outer
    if outer is None or not passes_on_a_second:
        return outer is not None
    is_pressed = any(other.execution is outer and other.presses for other in _watches)
    return not (is_pressed or outer.next_press_stops_the_walk)


def _runs_now(watch: Watch) -> bool:
    return current_run() is watch.execution


def _is_undoing(watch: Watch) -> bool:
    attempt, stage = ATTEMPT.get(), watch.execution.stage
    return stage == "closing" or (stage == "walk" if attempt is None else attempt.call.phase == "undo")


def _is_stock(handler: Any) -> bool:
    is_the_kernels = getattr(handler, "__module__", "") == "ipykernel.ipkernel"
    return handler is signal.default_int_handler or is_the_kernels or main_task_of(handler) is not None


def _handler_underneath(number: int) -> Any:
    """`asyncio.run` does not put back Python's handler if ours was in place when its main task ended."""
    handler = _replaced[number]
    main_task = main_task_of(handler)
    return signal.default_int_handler if main_task is not None and main_task.done() else handler


def _put_back(number: int) -> None:
    if number in _replaced:
        if signal.getsignal(number) in (_on_sigint, _on_sigterm):
            signal.signal(number, _handler_underneath(number))
        del _replaced[number]


def _forget_the_parents_runs() -> None:
    global _must_die
    _must_die = False
    _watches.clear()
    _owners.clear()
    _put_back(SIGINT)
    _put_back(SIGTERM)


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_forget_the_parents_runs)


def _in_kernel() -> bool:
    module = sys.modules.get("ipykernel.kernelapp")
    return module is not None and bool(module.IPKernelApp.initialized())


def _cell_or_engine_is_caller(frame: FrameType | None) -> bool:
    while frame is not None and not is_callback_of_the_loop(frame):
        if frame.f_code.co_qualname == "InteractiveShell.run_code" or is_door(frame):
            return True
        frame = frame.f_back
    return False
