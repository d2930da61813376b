"""Showing how far a long check or sample has got."""

import html
import sys
from collections.abc import Callable
from time import monotonic
from typing import Any, Self, TypeAlias

OnProgress: TypeAlias = Callable[[int, int], object]

_QUIET_START = 1.0
_INTERVAL = 0.1


class Progress:
    """Tells `callback` of (done, total) now and then. Without one, shows a bar once the work proves long."""

    def __init__(self, title: str, callback: OnProgress | None = None, total: int = 0) -> None:
        self.total = total
        self._done = 0
        self._title = title
        self._callback = callback
        self._bar: _CellBar | _TerminalBar | None = None
        self._due = monotonic() + (0 if callback else _QUIET_START)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        if self._bar is not None:
            self._bar.close()
        elif self._callback is not None:
            self._callback(self._done, self.total)

    def advance(self) -> None:
        self._done += 1
        if monotonic() >= self._due:
            (self._callback or self._draw)(self._done, self.total)
            self._due = monotonic() + _INTERVAL

    def _draw(self, done: int, total: int) -> None:
        if self._bar is None:
            ipython = sys.modules.get("IPython")
            is_in_a_kernel = ipython is not None and hasattr(ipython.get_ipython(), "kernel")
            self._bar = _CellBar(self._title) if is_in_a_kernel else _TerminalBar(self._title)
        self._bar.draw(done, total)


class _CellBar:
    """A display that is emptied at the end. A widget would stay in the saved notebook."""

    def __init__(self, title: str) -> None:
        from IPython.display import DisplayHandle

        self._title = title
        self._handle: Any = DisplayHandle()
        self._handle.display({"text/plain": ""}, raw=True)

    def draw(self, done: int, total: int) -> None:
        text = f"{self._title}: {done:,} of {total:,}"
        bar = f'<progress value="{done}" max="{total}"></progress> {html.escape(text)}'
        self._handle.update({"text/plain": text, "text/html": bar}, raw=True)

    def close(self) -> None:
        self._handle.update({}, raw=True)


class _TerminalBar:
    def __init__(self, title: str) -> None:
        from tqdm import tqdm

        self._bar = tqdm(desc=title, unit="", leave=False)

    def draw(self, done: int, total: int) -> None:
        self._bar.total, self._bar.n = total, done
        self._bar.refresh()

    def close(self) -> None:
        self._bar.close()
