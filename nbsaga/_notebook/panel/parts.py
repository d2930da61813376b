"""Making a panel's widgets, and closing them all again."""

from collections.abc import Callable
from math import inf
from typing import Any

import ipywidgets as widgets

from nbsaga._notebook.host import request

_HIDDEN = "nbp-hidden"
_DOUBLE_CLICK = 0.5


class Parts:
    """Every widget, layout and style is a message to the browser, so the widgets share theirs.

    They get their looks from classes instead.
    """

    def __init__(self) -> None:
        self._layout = widgets.Layout()
        self._styles: dict[type, Any] = {}
        self._made: list[widgets.Widget] = []

    def make(self, kind: Any, *classes: str, **traits: Any) -> Any:
        # ipywidgets 7 has tooltips only on buttons.
        traits = {name: value for name, value in traits.items() if hasattr(kind, name)}
        if kind in self._styles:
            traits["style"] = self._styles[kind]
        widget = kind(layout=self._layout, _dom_classes=classes, **traits)
        if widget.has_trait("style"):
            self._styles[kind] = widget.style
        self._made.append(widget)
        return widget

    def button(self, label: str, action: Callable[[], None], *, repeats: bool = False, **traits: Any) -> Any:
        """Unless it `repeats`, a double click counts once."""
        last = -inf

        def clicked(_: object) -> None:
            nonlocal last
            message = request()
            if message.get("msg_type") == "comm_msg" and not repeats:
                # By the browser's clock: a blocking action can keep the second click waiting.
                now = message["header"]["date"].timestamp()
                if abs(now - last) < _DOUBLE_CLICK:
                    return
                last = now
            action()

        button = self.make(widgets.Button, description=label, **traits)
        button.on_click(clicked)
        return button

    def html(self, *classes: str) -> Any:
        return self.make(widgets.HTML, *classes)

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
