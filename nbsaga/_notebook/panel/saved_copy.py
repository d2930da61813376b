"""The timeline as a plain output too, since a reopened notebook has lost its widgets.

While the panel lives it hides the copy. The copy cannot serve as the only timeline: once the page is reloaded,
widgets find their kernel again, but an output is never updated again.
"""

from collections.abc import Callable
from uuid import uuid4

from IPython.core.getipython import get_ipython
from IPython.display import display, update_display

from nbsaga._notebook.host import is_kernel
from nbsaga._views.markup import MUTED, div

# Just above the copy, JupyterLab reports the lost widget as an error.
_HIDE_LOST_WIDGET = (
    "<style>.jp-OutputArea-child:has(> .jp-OutputArea-output.jupyter-widgets):not(:has(.nbsaga-panel))"
    ":has(+ .jp-OutputArea-child .nbsaga-copy) { display: none }</style>"
)
# After a restart the controls are dead, and the copy takes their place.
_AFTER_DEAD = ":has(.nbsaga-panel.jupyter-widgets-disconnected) + .jp-OutputArea-child"
_NOTE = div(f"{MUTED};font-size:12px", "As this panel was last saved. Run the cell for its controls.")


class SavedCopy:
    def __init__(self) -> None:
        self._id = f"nbsaga-copy-{uuid4().hex}"
        self._bundle = {"text/html": "", "text/plain": ""}
        self._is_displayed = False
        copy = f":is(.{self._id}, .jp-OutputArea-child:has(.{self._id}))"
        self.hiding_rule = f"{copy}:not({_AFTER_DEAD}, {_AFTER_DEAD} *) {{ display: none }}"

    def display(self) -> None:
        self._is_displayed = is_kernel(get_ipython())  # a terminal would print each update
        display(self._bundle, raw=True, display_id=self._id)

    def update(self, html: str, text: str) -> None:
        html = f'<div class="nbsaga-copy {self._id}">{_HIDE_LOST_WIDGET}{_NOTE}{html}</div>'
        bundle = {"text/html": html, "text/plain": text}
        if bundle != self._bundle:
            self._bundle = bundle
            self.send()

    def send(self) -> None:
        if self._is_displayed:
            update_display(self._bundle, raw=True, display_id=self._id)


def after_a_later_cell(is_ready: Callable[[], bool], action: Callable[[], None]) -> None:
    """nbconvert takes in only what a kernel sends during a cell, and a panel's first run ends after its own."""
    shell = get_ipython()

    def cell_ended(_: object) -> None:
        if shell is not None and is_ready():
            shell.events.unregister("post_run_cell", cell_ended)
            action()

    if shell is not None:
        shell.events.register("post_run_cell", cell_ended)
