"""The list of a check's runs, at a few bytes each."""

from __future__ import annotations

from dataclasses import replace
from functools import cache
from itertools import islice
from typing import TYPE_CHECKING, Any, Literal, TypeAlias

if TYPE_CHECKING:
    from pandas import DataFrame

    from nbsaga._checker.targets import FaultSet
    from nbsaga._engine import Fault

Purpose: TypeAlias = Literal["fault-free", "second run", "faults", "reference", "probe", "diagnosis"]


class Scenarios:
    def __init__(self) -> None:
        # For each run its outcome, then its faults. Equal ones are one object, so a run costs a few pointers.
        self._cells: list[Any] = []
        self._shared: dict[Any, Any] = {}
        self._tried: dict[int, Fault] = {}
        self.count = 0
        self.repeated_names: set[str] = set()

    def add(
        self, purpose: Purpose, faults: FaultSet, status: str, resumed: bool, finding: str | None
    ) -> None:
        outcome = purpose, len(faults), status, resumed, finding
        self._cells.append(self._shared.setdefault(outcome, outcome))
        if purpose == "faults":  # the catalogue has made each of these once
            self._cells += faults
            self._tried[id(faults[-1])] = faults[-1]
        else:
            self._cells += [self._shared.setdefault(fault, fault) for fault in faults]
        self.count += 1

    def struck(self) -> dict[tuple[str, str], dict[str, None]]:
        """The steps on which faults were tried, by the faults' (kind, phase)."""
        struck: dict[tuple[str, str], dict[str, None]] = {}
        for fault in self._tried.values():
            struck.setdefault((fault.kind, fault.phase), {})[fault.step] = None
        return struck

    def has_retries(self) -> bool:
        return any(fault.times for fault in self._tried.values())

    def frame(self) -> DataFrame:
        import pandas as pd

        @cache
        def text(fault: Fault) -> str:
            return str(fault if fault.step in self.repeated_names else replace(fault, occurrence=None))

        cells, rows = iter(self._cells), []
        for purpose, size, *rest in cells:
            rows.append((purpose, ", ".join(map(text, islice(cells, size))), size, *rest))
        dtypes = {"purpose": "string", "faults": "string", "size": "Int64", "status": "string"}
        dtypes |= {"resumed": "boolean", "finding": "string"}
        return pd.DataFrame(rows, columns=list(dtypes)).astype(dtypes)
