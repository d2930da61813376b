"""Noticing a run that hangs, from a thread, since the run may be blocking the loop."""

import asyncio
import os
import signal
import sys
import threading
from collections.abc import Callable
from types import FrameType
from typing import Any, Self

from nbsaga._checker.lab.trial import Hang, Trial
from nbsaga._checker.source import NBSAGA
from nbsaga._engine import TerminatedError, current_run, is_user_code

_TICK = 0.05
# The alarm signal is often taken, by pytest-timeout for one. This one is ignored where nobody handles it.
_SIGNAL = getattr(signal, "SIGURG", None)
_NOT_TO_BE_BROKEN = (NBSAGA, os.path.dirname(asyncio.__file__) + os.sep)


class Hung(BaseException):
    """Raised in code that blocks or spins. `except Exception` does not swallow it."""


class Watchdog:
    """While it is open, it ends the `trial` that it is given if that hangs, and sets its `hang`."""

    def __init__(
        self, loop: asyncio.AbstractEventLoop, hang_after: float, on_tick: Callable[[], None]
    ) -> None:
        self.trial: Trial | None = None
        self.most_steps = sys.maxsize
        self.give_up: Callable[[], None] = lambda: None
        self._loop = loop
        self._hang_after = hang_after
        self._on_tick = on_tick
        self._closed = threading.Event()
        self._thread = threading.Thread(target=self._watch, name="nbsaga-watchdog", daemon=True)
        self._watched = threading.current_thread()
        self._signal = _SIGNAL if self._watched is threading.main_thread() else None
        # How far the run had got when it was told to stop, until the loop has passed that on.
        self._unheard: tuple[Trial, int] | None = None

    def __enter__(self) -> Self:
        if self._signal is not None:
            self._previous = signal.signal(self._signal, self._on_signal)
        self._thread.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._closed.set()
        self._thread.join()
        if self._signal is not None:
            signal.signal(self._signal, self._previous or signal.SIG_DFL)

    def _progress(self) -> tuple[Trial, int] | None:
        """The run, and the length of its journal; or -1 if it has started too many steps."""
        if (trial := self.trial) is None:
            return None
        return trial, -1 if len(trial.execution.steps) > self.most_steps else len(
            trial.execution.journal.events
        )

    def _watch(self) -> None:
        """It counts its own ticks, so that a machine which stands still does not make a run seem to hang."""
        seen, idle, strikes = None, 0.0, 0
        while not self._closed.wait(tick := min(_TICK, self._hang_after / 4)):
            idle += tick
            self._on_tick()
            progress = self._progress()
            if progress != seen:
                strikes = strikes if progress and seen and progress[0] is seen[0] else 0
                seen, idle = progress, 0.0
            if progress is None:
                continue
            if progress == self._unheard and self._signal is not None:
                signal.pthread_kill(self._watched.ident or 0, self._signal)
            if idle >= self._hang_after or (progress[1] < 0 and not strikes):
                strikes, idle = strikes + 1, 0.0
                self._strike(progress, strikes)

    def _strike(self, progress: tuple[Trial, int], strikes: int) -> None:
        trial, is_endless = progress[0], progress[1] < 0
        calls = [*trial.execution.live.items()]
        running = [(call, step) for call, step in calls if step.does_real_work(call) and call.is_running]
        trial.hang = trial.hang or Hang(is_endless, *next(reversed(running or calls), (None, None)))
        self._unheard = None if is_endless and strikes == 1 else progress
        can_roll_back = strikes == 1 and trial.execution.stage in ("workflow", "returned", "grace")
        self._loop.call_soon_threadsafe(self._stop, trial, can_roll_back, strikes > 2)

    def _stop(self, trial: Trial, can_roll_back: bool, is_hopeless: bool) -> None:
        self._unheard = None
        trial.execution.interrupt(TerminatedError("the run hung, so the check ended it"))
        if not can_roll_back:
            trial.execution.abandon()
        if is_hopeless and trial is self.trial:
            self.give_up()

    def _on_signal(self, _: Any, frame: FrameType | None) -> None:
        if frame is None or self._unheard is None or self._unheard != self._progress():
            return
        in_a_branch = current_run() is not None and not frame.f_code.co_filename.startswith(_NOT_TO_BE_BROKEN)
        if in_a_branch or is_user_code(frame):
            raise Hung("it made no progress, so the check ended it")
