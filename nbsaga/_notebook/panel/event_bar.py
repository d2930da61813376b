"""Sending the event that a run waits for."""

import ast
import json
import threading
from contextlib import suppress
from contextvars import copy_context
from typing import Any

import ipywidgets as widgets

from nbsaga._notebook.panel.parts import Parts, show
from nbsaga._notebook.panel.runner import Runner


class EventBar:
    def __init__(self, parts: Parts, runner: Runner) -> None:
        self._runner = runner
        self._type = parts.make(widgets.Dropdown, "nbp-param", description="Waiting for")
        hint = "Payload: JSON, a Python literal or text"
        self._payload = parts.make(widgets.Text, "nbp-payload", placeholder=hint, continuous_update=False)
        self._payload.on_msg(self._enter_pressed)
        self._time_out = parts.button("Time out", lambda: runner.command(runner.time_out, self._type.value))
        self._button = parts.button("Send event", self._send_payload, button_style="primary")
        self.box = parts.bar(self._type, self._payload, self._button, self._time_out).add_class("nbp-event")

    def draw(self) -> None:
        live = self._runner.live
        types = [] if live is None else [str(wait.about) for wait in live.waits]
        chosen, self._type.options = self._type.value, tuple(dict.fromkeys(types))
        self._type.value = chosen if chosen in types else next(iter(types), None)
        show(self._time_out, live is not None and live.execution.clock.virtual)
        show(self.box, bool(types))

    def _enter_pressed(self, *_: object) -> None:
        # The browser tells of the key first, and of the text just after.
        threading.Timer(0.25, copy_context().run, [self._button.click]).start()

    def _send_payload(self) -> None:
        if self._type.value is not None:
            payload = _parse(self._payload.value)
            # It may be a secret, and a notebook can save its widgets' state.
            self._payload.value = ""
            self._runner.command(self._runner.send_event, self._type.value, payload)


def _parse(text: str) -> Any:
    text = text.strip()
    for parse in (json.loads, ast.literal_eval):
        with suppress(ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
            return parse(text)
    return text or None
