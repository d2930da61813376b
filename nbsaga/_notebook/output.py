"""What a cell shows of its run: one timeline, kept up to date, and an output that the timeline cannot hold."""

from __future__ import annotations

import os
from typing import TYPE_CHECKING, Any

from IPython.core.displaypub import CapturingDisplayPublisher

from nbsaga._notebook.live import Follower
from nbsaga._run import Run
from nbsaga._views.timeline import timeline_html, timeline_text

if TYPE_CHECKING:
    from IPython.core.interactiveshell import InteractiveShell

_LONGEST_IN_VERDICT = 200


def is_kernel(shell: InteractiveShell) -> bool:
    return hasattr(shell, "kernel")


class CellTimeline:
    """A run's timeline as one output of the running cell.

    It names a stuck run by its id, not by the variable of `-o`, which a later cell may bind to another run.
    """

    def __init__(self, shell: InteractiveShell, run: Run[Any]) -> None:
        self._run = run
        # Held, so that a %%capture in a later cell does not take the updates of a run in the background.
        self._publisher = shell.display_pub
        assert shell.display_formatter is not None
        self._takes_html = "text/html" in shell.display_formatter.active_types
        can_redraw = is_kernel(shell) and not isinstance(self._publisher, CapturingDisplayPublisher)
        self._id = os.urandom(16).hex()
        self._is_shown = False
        Follower(run, self.show, only_at_end=not can_redraw)

    def show(self) -> None:
        journal, handle = self._run._journal, self._run._handle
        bundle = {"text/plain": timeline_text(journal, handle=handle)}
        if self._takes_html:
            bundle["text/html"] = timeline_html(journal, handle=handle)
        is_update, self._is_shown = self._is_shown, True
        self._publisher.publish(bundle, metadata={}, transient={"display_id": self._id}, update=is_update)


def show_output(shell: InteractiveShell, output: object) -> None:
    """Display a rich or long output as a last expression would be, but without keeping it in `Out`."""
    assert shell.display_formatter is not None
    bundle, metadata = shell.display_formatter.format(output)
    text = bundle.get("text/plain", "")
    if bundle.keys() - {"text/plain"} or "\n" in text or len(text) > _LONGEST_IN_VERDICT:
        shell.display_pub.publish(bundle, metadata=metadata)
