"""Making a panel's widgets, and closing them all again."""

from collections.abc import Callable
from typing import Any

import ipywidgets as widgets

_HIDDEN = "nbp-hidden"


class Parts:
    """Every widget, layout and style is a message to the browser, so the widgets share theirs.

    They get their looks from classes instead.
    """

    def __init__(self) -> None:
        self._layout = widgets.Layout()
        self._styles: dict[type, Any] = {}
        self._made: list[widgets.Widget] = []

    def make(self, kind: Any, *classes: str, **traits: Any) -> Any:
        if kind in self._styles:
            traits["style"] = self._styles[kind]
        widget = kind(layout=self._layout, _dom_classes=classes, **traits)
        if widget.has_trait("style"):
            self._styles[kind] = widget.style
        self._made.append(widget)
        return widget

    def button(self, label: str, action: Callable[[], None], tooltip: str = "", **traits: Any) -> Any:
        button = self.make(widgets.Button, description=label, tooltip=tooltip or None, **traits)
        button.on_click(lambda _: action())
        return button

    def label(self, text: str, *classes: str) -> Any:
        """Only for nbsaga's own words: a label typesets what looks like LaTeX."""
        return self.make(widgets.Label, *classes, value=text)

    def bar(self, *children: widgets.Widget) -> Any:
        return self.make(widgets.HBox, "nbp-bar", children=children)

    def send_again(self) -> None:
        """Send the state of the widgets that the user cannot have changed in the meantime."""
        for widget in self._made:
            if isinstance(widget, widgets.HTML | widgets.Button):
                widget.send_state()

    def close(self) -> None:
        for widget in (*reversed(self._made), *self._styles.values(), self._layout):
            widget.close()


def show(widget: widgets.DOMWidget, is_shown: bool) -> None:
    if is_shown:
        widget.remove_class(_HIDDEN)
    else:
        widget.add_class(_HIDDEN)
