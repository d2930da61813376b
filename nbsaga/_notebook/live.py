"""Following a live run: throttled calls to whatever draws it."""

from __future__ import annotations

import asyncio
import threading
from collections.abc import Callable
from contextvars import copy_context
from time import monotonic
from typing import Any

from nbsaga._engine import Journal
from nbsaga._run import Run

_TICK = 0.15
_LONGEST_STILL = 1.0
# Drawing takes time in proportion to the steps so far, so only a pause in proportion keeps a long run linear.
_PAUSE_PER_DRAWING = 10
# Each drawing replaces the last, so the element around them hands the open rows on.
_KEEP_OPEN = """const host = this.parentNode;
host.nbsaga ??= new MutationObserver(changes => {
  const gone = changes.flatMap(change => [...change.removedNodes]);
  for (const row of gone.flatMap(old => [...old.querySelectorAll?.('[data-row][open]') ?? []]))
    host.querySelector(`[data-row='${row.dataset.row}']`)?.setAttribute('open', '');
});
host.nbsaga.observe(host, {childList: true});"""
# A click is lost if a drawing comes between its press and its release, so the press opens the row.
_OPEN = "if (!event.button) event.target.closest('summary')?.parentNode.toggleAttribute('open')"


def keeping_rows_open(html: str, journal: Journal) -> str:
    """Only the drawings of a live run have this script, so a notebook saves none."""
    handlers = f'onkeydown="{_KEEP_OPEN}" onmousedown="{_KEEP_OPEN}{_OPEN}" onclick="return !event.detail"'
    return html if journal.ended else f'<div style="width:100%" {handlers}>{html}</div>'


class Follower:
    """Calls `redraw` now and then while the run is live, and a last time when it ends, or at once if it has.

    Make it on the run's loop, where the last call comes from. The others come from another thread, and so go on
    while a plain callable blocks the loop. Calls never overlap.
    A run that ends within a tick is drawn once. For a later rollback of the same run, make a new one.
    """

    def __init__(self, run: Run[Any], redraw: Callable[[], object], *, only_at_end: bool = False) -> None:
        self._journal = run._journal
        self._redraw: Callable[[], object] | None = redraw
        self._lock = threading.RLock()
        self._timer: threading.Timer | None = None
        self._events_seen = 0
        self._changed_at = self._drawn_at = monotonic()
        execution = run._execution
        if execution is None or execution.ended:
            self._finish()
        else:
            execution.on_end.append(self._finish)
            if not only_at_end:
                self._tick_after(_TICK)

    def stop(self) -> None:
        """Draw no more, not even at the end."""
        with self._lock:
            self._redraw = None
            if self._timer is not None:
                self._timer.cancel()

    def _tick_after(self, pause: float) -> None:
        # The context tells a kernel to which cell the output belongs.
        self._timer = threading.Timer(pause, copy_context().run, [self._tick])
        self._timer.daemon = True
        self._timer.start()

    def _tick(self) -> None:
        with self._lock:
            began = monotonic()
            if len(self._journal.events) != self._events_seen:
                self._events_seen, self._changed_at = len(self._journal.events), began
            # While nothing happens only the clocks move, and a long wait needs fewer frames than a short one.
            is_due = began - self._drawn_at >= min((began - self._changed_at) / 20, _LONGEST_STILL)
            if self._redraw is not None and is_due:
                self._drawn_at = began
                self._redraw()
            if self._redraw is not None:
                self._tick_after(max(_TICK, (monotonic() - began) * _PAUSE_PER_DRAWING))

    def _finish(self) -> None:
        redraw = self._redraw
        self.stop()
        try:
            if redraw is not None:
                redraw()
        except Exception as error:  # the run's other callbacks, which wake its callers, must still be called
            context = {"message": "nbsaga could not draw a run", "exception": error}
            asyncio.get_running_loop().call_exception_handler(context)
