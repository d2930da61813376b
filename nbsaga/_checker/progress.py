"""Showing how far a long check or sample has got."""

import html
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from time import monotonic
from typing import Any, TypeAlias

from nbsaga._checker.source import ipython_shell

OnProgress: TypeAlias = Callable[[int, int], object]

_QUIET_START = 1.0
_INTERVAL = 0.1


class Progress(ExitStack):
    """Tells `show` of (done, total) now and then, and at the end. Without it, opens a bar once the work is long."""

    def __init__(self, title: str, show: OnProgress | None = None, total: int = 0) -> None:
        super().__init__()
        self.total, self._done, self._title, self._show = total, 0, title, show
        self._due = monotonic() + (0 if show else _QUIET_START)
        if show is not None:
            self.callback(lambda: show(self._done, self.total))

    def advance(self, by: int = 1) -> None:
        self._done += by
        if monotonic() >= self._due:
            if self._show is None:
                bar = _bar_in_a_cell if hasattr(ipython_shell(), "kernel") else _bar_in_a_terminal
                self._show = self.enter_context(bar(self._title))
            self._show(self._done, self.total)
            self._due = monotonic() + _INTERVAL


@contextmanager
def _bar_in_a_cell(title: str) -> Iterator[OnProgress]:
    """A display that is emptied at the end. A widget would stay in the saved notebook."""
    from IPython.display import display

    def draw(done: int, total: int) -> None:
        text = f"{title}: {done:,} of {total:,}"
        bar = f'<progress value="{done}" max="{total}"></progress> {html.escape(text)}'
        handle.update({"text/plain": text, "text/html": bar}, raw=True)

    nothing = {"text/plain": ""}  # nbconvert warns of an output that has no type
    handle: Any = display(nothing, raw=True, display_id=True)
    try:
        yield draw
    finally:
        handle.update(nothing, raw=True)


@contextmanager
def _bar_in_a_terminal(title: str) -> Iterator[OnProgress]:
    from tqdm import tqdm

    def draw(done: int, total: int) -> None:
        bar.total, bar.n = total, done
        bar.refresh()

    with tqdm(desc=title, total=1, bar_format="{l_bar}{bar}| {n:,} of {total:,}", leave=False) as bar:
        yield draw
