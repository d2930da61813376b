"""The list of a check's runs."""

from __future__ import annotations

from dataclasses import replace
from functools import cache
from typing import TYPE_CHECKING, Literal, NamedTuple, TypeAlias

from nbsaga._checker.lab.aiming import FaultSet
from nbsaga._engine import Fault

if TYPE_CHECKING:
    from pandas import DataFrame

Purpose: TypeAlias = Literal[
    "fault-free", "faults", "pack", "second run", "two runs", "reference", "probe", "diagnosis"
]


class _Row(NamedTuple):
    purpose: Purpose
    # For two runs, the faults of each, by its letter.
    faults: FaultSet | dict[str, FaultSet]
    status: str
    resumed: bool
    finding: str | None


class Scenarios:
    def __init__(self) -> None:
        self.repeated_names: set[str] = set()
        self._rows: list[_Row] = []

    @property
    def count(self) -> int:
        return len(self._rows)

    def add(
        self,
        purpose: Purpose,
        faults: FaultSet | dict[str, FaultSet],
        status: str,
        resumed: bool = False,
        finding: str | None = None,
    ) -> None:
        self._rows.append(_Row(purpose, faults, status, resumed, finding))

    def frame(self) -> DataFrame:
        import pandas as pd

        @cache
        def text(fault: Fault) -> str:
            return str(fault if fault.step in self.repeated_names else replace(fault, occurrence=None))

        rows = []
        for purpose, faults, *rest in self._rows:
            if isinstance(faults, dict):
                texts = [f"{letter}: {text(fault)}" for letter, own in faults.items() for fault in own]
            else:
                texts = list(map(text, faults))
            rows.append((purpose, ", ".join(texts), len(texts), *rest))
        dtypes = {"purpose": "string", "faults": "string", "size": "Int64", "status": "string"}
        dtypes |= {"resumed": "boolean", "finding": "string"}
        return pd.DataFrame(rows, columns=list(dtypes)).astype(dtypes)
