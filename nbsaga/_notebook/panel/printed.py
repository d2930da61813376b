"""What a run prints. After a click it belongs to no cell, so a notebook would show it nowhere."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any, TextIO

from nbsaga._notebook.host import asking_before_clear_output, request

_KEPT = 8000
_listener: ContextVar["Printed | None"] = ContextVar("nbsaga_printed", default=None)


class Printed:
    """Only the end of a long text is kept."""

    text = ""

    @contextmanager
    def listening(self) -> Iterator[None]:
        """Take a copy of what this task prints, and the tasks and threads that inherit its context."""
        _listener.set(self)
        sys.stdout = tee = _Tee(sys.stdout, self)
        # A run that a cell began would clear that cell, and the panel with it.
        is_in_a_cell = request().get("msg_type") == "execute_request"
        try:
            with asking_before_clear_output(lambda: not (is_in_a_cell and _listener.get() is self)):
                yield
        finally:
            # Panels end their runs in any order, and a cell may have redirected the stream in the meantime.
            tee.printed = None
            while isinstance(sys.stdout, _Tee) and sys.stdout.printed is None:
                sys.stdout = sys.stdout.stream

    def add(self, text: str) -> None:
        text = self.text + text
        self.text = text if len(text) <= _KEPT else "…" + text[-_KEPT // 2 :]


class _Tee:
    def __init__(self, stream: "TextIO | Any", printed: Printed) -> None:
        self.stream = stream
        self.printed: Printed | None = printed

    def write(self, text: str) -> int:
        written = self.stream.write(text)
        if self.printed is not None and _listener.get() is self.printed:
            self.printed.add(text)
        return written

    def __getattr__(self, name: str) -> Any:
        return getattr(self.stream, name)
