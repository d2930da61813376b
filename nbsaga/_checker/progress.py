"""Showing how far a long check or sample has got."""

import warnings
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
        self._bar: Any = None
        self._due = monotonic() + (0 if callback else _QUIET_START)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        if self._bar is not None:
            # In a notebook, tqdm keeps a bar that did not reach its end.
            self._bar.total = self._bar.n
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
            with warnings.catch_warnings(action="ignore"):
                from tqdm.auto import tqdm

            self._bar = tqdm(desc=self._title, total=total, initial=done, unit=" runs", leave=False)
        if self._bar.total != total:
            self._bar.reset(total)
        self._bar.update(done - self._bar.n)
