"""Following a live run: throttled calls to whatever draws it."""

import asyncio
import threading
from collections.abc import Callable
from contextvars import copy_context
from time import monotonic

from nbsaga._engine import Execution, Journal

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


def follow(execution: Execution, redraw: Callable[[], object], *, only_at_end: bool = False) -> None:
    """Call `redraw` now and then while the run is live, and a last time when it ends, or at once if it has.

    Call this on the run's loop, where the last call comes from. The others come from another thread, and so go on
    while a plain callable blocks the loop. Calls never overlap, and a run that ends within a tick is drawn once.
    """
    events, drawing, has_ended = execution.journal.events, threading.RLock(), threading.Event()

    def tick() -> None:
        seen, pause = 0, _TICK
        changed_at = drawn_at = monotonic()
        while not has_ended.wait(pause):
            began = monotonic()
            if len(events) != seen:
                seen, changed_at = len(events), began
            # While nothing happens only the clocks move, and a long wait needs fewer frames than a short one.
            is_due = began - drawn_at >= min((began - changed_at) / 20, _LONGEST_STILL)
            with drawing:
                if is_due and not has_ended.is_set():
                    drawn_at = began
                    redraw()
            pause = max(_TICK, (monotonic() - began) * _PAUSE_PER_DRAWING)

    def finish() -> None:
        has_ended.set()
        try:
            with drawing:
                redraw()
        except Exception as error:  # the run's other callbacks, which wake its callers, must still be called
            context = {"message": "nbsaga could not draw a run", "exception": error}
            asyncio.get_running_loop().call_exception_handler(context)

    if execution.ended:
        return finish()
    execution.on_end.append(finish)
    if not only_at_end:
        # One thread, and not a timer for each tick: a thread that starts can take a pending SIGINT from the main
        # thread, whose blocking call then goes on. The context tells a kernel to which cell the output belongs.
        threading.Thread(target=copy_context().run, args=[tick], name="nbsaga-drawing", daemon=True).start()
