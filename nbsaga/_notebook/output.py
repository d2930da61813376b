"""What a cell shows of its run: one timeline, kept up to date, and an output that the timeline cannot hold."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any
from weakref import WeakKeyDictionary

from IPython.core.displaypub import CapturingDisplayPublisher
from IPython.core.getipython import get_ipython
from IPython.core.interactiveshell import InteractiveShell

from nbsaga._notebook.host import asking_before_clear_output, is_kernel
from nbsaga._notebook.live import follow, keeping_rows_open
from nbsaga._run import Run
from nbsaga._views.timeline import Timeline
from nbsaga._views.trace import Trace

_LONGEST_IN_VERDICT = 200
_timelines: WeakKeyDictionary[Run[Any], "CellTimeline"] = WeakKeyDictionary()
_traces: WeakKeyDictionary[Run[Any], Trace] = WeakKeyDictionary()


class CellTimeline:
    """A run's timeline as one output of the running cell. It does not hold the run.

    It names a stuck run by its id, not by the variable of `-o`, which a later cell may bind to another run.
    """

    def __init__(self, shell: InteractiveShell, run: Run[Any]) -> None:
        # Held, so that a %%capture in a later cell does not take the updates of a run in the background.
        self._publisher: Any = shell.display_pub
        self._id: str | None = None
        self.can_redraw = is_kernel(shell) and not isinstance(self._publisher, CapturingDisplayPublisher)
        if self.can_redraw:
            _timelines[run] = self

    def follow(self, run: Run[Any]) -> None:
        follow(run._whole("cannot be followed"), partial(self.show, run), only_at_end=not self.can_redraw)

    def show(self, run: Run[Any]) -> None:
        # An open run's journal is read once, and not again for each of its cells.
        trace = _traces.pop(run).catch_up() if run in _traces else Trace(run._journal)
        timeline = Timeline(trace, run._handle)
        bundle = {
            "text/plain": timeline.text(),
            "text/html": keeping_rows_open(timeline.html(), run._journal),
        }
        if trace.live or trace.status == "open":
            _traces[run] = trace
        self._publish(bundle)

    @contextmanager
    def outliving_clear_output(self, run: Run[Any]) -> Iterator[None]:
        """A display that a step has cleared takes no update, so the last timeline is shown anew."""
        was_cleared = False

        def note() -> bool:
            nonlocal was_cleared
            was_cleared |= self._id is not None
            return True

        try:
            with asking_before_clear_output(note):
                yield
        finally:
            if was_cleared and run in _timelines:
                # It is still there if only an Output widget was cleared.
                self._publish({"text/plain": "", "text/html": ""})
                self._id = None
                self.show(run)

    def _publish(self, bundle: dict[str, str]) -> None:
        is_update, self._id = self._id is not None, self._id or os.urandom(16).hex()
        self._publisher.publish(bundle, metadata={}, transient={"display_id": self._id}, update=is_update)


def follow_again(run: Run[Any]) -> None:
    """The timeline in the run's latest cell moves again, and what the undos print goes to the cell that asked."""
    if run in _timelines:
        _timelines[run].follow(run)
    shell: Any = get_ipython()
    if is_kernel(shell) and run.status == "rolling_back":
        execution = run._whole("has no steps")
        cell = (execution.cells or {}).get(execution.walk.back_to or "")
        # A handler has the context variables of its step, by which a kernel tells whose output it is.
        for step in execution.steps[0 if cell is None else cell.first_step :]:
            step.context.run(shell.set_parent, shell.get_parent())


def show_output(shell: InteractiveShell, output: object, *, is_in_the_timeline: bool = True) -> None:
    """Display a rich or long output as a last expression would be, but without keeping it in `Out`."""
    assert shell.display_formatter is not None
    bundle, metadata = shell.display_formatter.format(output)
    text = bundle.get("text/plain", "")
    is_short = bundle.keys() <= {"text/plain"} and "\n" not in text and len(text) <= _LONGEST_IN_VERDICT
    if not (is_short and is_in_the_timeline):
        shell.display_pub.publish(bundle, metadata=metadata)
