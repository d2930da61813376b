"""The list of a check's runs, at a few bytes each."""

from __future__ import annotations

from array import array
from dataclasses import replace
from typing import TYPE_CHECKING, Literal, TypeAlias

if TYPE_CHECKING:
    from pandas import DataFrame

    from nbsaga._checker.targets import FaultSet
    from nbsaga._engine.faults import Fault

Purpose: TypeAlias = Literal["fault-free", "second run", "faults", "reference", "probe", "diagnosis"]


class Scenarios:
    def __init__(self) -> None:
        self._faults: dict[Fault, int] = {}
        self._outcomes: dict[tuple[Purpose, int, str, bool, str | None], int] = {}
        # For each run, the number of its outcome, then the numbers of its faults.
        self._numbers = array("I")
        self._tried: dict[int, Fault] = {}
        self.count = 0
        self.repeated_names: set[str] = set()

    def add(
        self, purpose: Purpose, faults: FaultSet, status: str, resumed: bool, finding: str | None
    ) -> None:
        outcome = purpose, len(faults), status, resumed, finding
        self._numbers.append(self._outcomes.setdefault(outcome, len(self._outcomes)))
        for fault in faults:
            self._numbers.append(self._faults.setdefault(fault, len(self._faults)))
        if purpose == "faults":
            self._tried[self._numbers[-1]] = faults[-1]
        self.count += 1

    def struck(self) -> list[tuple[str, str, str]]:
        """The (step, phase, kind) of the faults that were tried."""
        return list(dict.fromkeys((fault.step, fault.phase, fault.kind) for fault in self._tried.values()))

    def has_retries(self) -> bool:
        return any(fault.times for fault in self._tried.values())

    def frame(self) -> DataFrame:
        import pandas as pd

        texts = [
            str(f if f.step in self.repeated_names else replace(f, occurrence=None)) for f in self._faults
        ]
        outcomes, numbers, rows = list(self._outcomes), iter(self._numbers), []
        for number in numbers:
            purpose, size, *rest = outcomes[number]
            rows.append((purpose, ", ".join([texts[next(numbers)] for _ in range(size)]), size, *rest))
        dtypes = {"purpose": "string", "faults": "string", "size": "Int64", "status": "string"}
        dtypes |= {"resumed": "boolean", "finding": "string"}
        return pd.DataFrame(rows, columns=list(dtypes)).astype(dtypes)
