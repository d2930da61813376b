"""Sending the event that a run waits for."""

import ast
import json
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import Any

import ipywidgets as widgets

from nbsaga._notebook.panel.parts import Parts, show


class EventBar:
    def __init__(self, parts: Parts, send: Callable[[str, Any], None], time_out: Callable[[], None]) -> None:
        self._send = send
        self._type = parts.make(widgets.Dropdown, "nbp-param", description="Waiting for")
        self._payload = parts.make(
            widgets.Text, "nbp-payload", placeholder="Payload: JSON, a Python literal or text"
        )
        self._time_out = parts.button("Time out", time_out, "Let virtual time jump to the wait's timeout")
        button = parts.button("Send event", self._send_payload, button_style="primary")
        self.box = parts.bar(self._type, self._payload, button, self._time_out).add_class("nbp-event")
        self.draw([], False)

    def draw(self, types: Sequence[str], virtual_time: bool) -> None:
        self._type.options = tuple(dict.fromkeys(types))
        if types and self._type.value is None:
            self._type.index = 0
        show(self._time_out, virtual_time)
        show(self.box, bool(types))

    def _send_payload(self) -> None:
        if self._type.value is not None:
            payload = _parse(self._payload.value)
            # It may be a secret, and a notebook can save its widgets' state.
            self._payload.value = ""
            self._send(self._type.value, payload)


def _parse(text: str) -> Any:
    text = text.strip()
    for parse in (json.loads, ast.literal_eval):
        with suppress(ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
            return parse(text)
    return text or None
