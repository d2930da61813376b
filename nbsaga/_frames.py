"""The DataFrames that a run and a history have in common."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from pandas import DataFrame

    from nbsaga._engine import Journal


class Frames:
    _built: dict[str, tuple[object, DataFrame]] | None = None

    def _journals(self) -> Sequence[Journal]:
        raise NotImplementedError

    @property
    def steps(self) -> DataFrame:
        """One row per step, in start order: its orders of start, finish and undo, its times and its outcome."""
        return self._frame("steps", self._journals())

    @property
    def attempts(self) -> DataFrame:
        """One row per attempt of an action or a handler, in start order."""
        return self._frame("attempts", self._journals())

    @property
    def journal(self) -> DataFrame:
        """One row per event."""
        return self._frame("journal", self._journals())

    def _frame(self, name: str, journals: Sequence[Journal]) -> DataFrame:
        from nbsaga._views import frames

        version = [(journal, len(journal.events)) for journal in journals]
        if self._built is None:
            self._built = {}
        built = self._built.get(name)
        if built is None or built[0] != version or not all(journal.ended for journal in journals):
            built = self._built[name] = version, getattr(frames, f"{name}_frame")(journals)
        return built[1].copy()
