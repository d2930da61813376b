"""Journals in one Parquet file. docs/frames.md describes it."""

import json
from collections.abc import Sequence
from functools import partial
from io import BytesIO
from pathlib import Path
from shutil import copymode
from tempfile import TemporaryDirectory
from typing import Any

import pandas as pd

from nbsaga._engine import SECOND, Event, Journal, StepInfo

VERSION = 1
_MARK = "nbsaga_history"
# Each journal begins with a row of this name, since a queued run has no event yet.
_HEADER = "journal"
# Virtual time can pass the 292 years that 64 bits of nanoseconds hold.
_COLUMNS = {
    "run_id": "category",
    "seconds": "int64",
    "nanoseconds": "int32",
    "event": "category",
    "step": "int32",
    "phase": "category",
    "attempt": "int64",
    "detail": "category",
}
_to_json = json.JSONEncoder(separators=(",", ":")).encode


def save(journals: Sequence[Journal], path: Path) -> None:
    cells: list[Any] = []  # flat, row after row
    for journal in journals:
        facts = (journal.run_id, journal.saga, journal.epoch, journal.seed, journal.virtual, journal.token)
        for time, name, step, phase, attempt, detail in [Event(0, _HEADER, detail=facts), *journal.events]:
            text = None if detail is None else _to_json(detail)
            cells += (journal.run_id, time // SECOND, time % SECOND, name, step, phase, attempt, text)
    columns = enumerate(_COLUMNS.items())
    table = pd.DataFrame(
        {name: pd.Series(cells[at :: len(_COLUMNS)], dtype=kind) for at, (name, kind) in columns}
    )
    table.attrs[_MARK] = VERSION
    _replace(path.resolve(), table.to_parquet(index=False))


def _replace(path: Path, content: bytes) -> None:
    """An earlier file goes only once the new one is whole."""
    with path.open("ab"):  # so that an error names this path, and a new file has the usual mode
        pass
    with TemporaryDirectory(dir=path.parent, prefix=".nbsaga-") as folder:
        (new := Path(folder, path.name)).write_bytes(content)
        copymode(path, new)
        new.replace(path)


def load(path: Path) -> list[Journal]:
    content = BytesIO(path.read_bytes())
    fix = "Load a file that history.save(path) wrote."
    try:
        table = pd.read_parquet(content)
    except (ValueError, OSError) as error:
        raise ValueError(
            f"{path} is not a saved history: it is no Parquet file, or is damaged. {fix}"
        ) from error
    version = table.attrs.get(_MARK)
    if not isinstance(version, int):
        raise ValueError(f"{path} is not a saved history, but another table, for pandas.read_parquet. {fix}")
    if version > VERSION:
        raise ValueError(
            f"{path} is a history in format {version}, and this nbsaga reads up to format {VERSION}. Upgrade nbsaga."
        )
    try:
        return _journals(table)
    except (ValueError, LookupError, TypeError) as error:
        raise ValueError(f"{path} is a saved history that has been changed. {fix}") from error


def _journals(table: pd.DataFrame) -> list[Journal]:
    seconds, nanoseconds = table["seconds"].tolist(), table["nanoseconds"].tolist()
    times = [whole * SECOND + rest for whole, rest in zip(seconds, nanoseconds, strict=True)]
    is_start, is_header = table["event"] == "step_started", table["event"] == _HEADER
    details = _values(table["detail"].mask(is_start), _detail)
    infos = _values(table["detail"][is_start], lambda text: StepInfo(*json.loads(text)))
    for row, info in zip(table.index[is_start].tolist(), infos, strict=True):
        details[row] = info
    names, phases = _values(table["event"], str), _values(table["phase"], str)
    rows = zip(times, names, table["step"].tolist(), phases, table["attempt"].tolist(), details, strict=True)
    events = list(map(partial(tuple.__new__, Event), rows))

    journals = []
    bounds = [*table.index[is_header].tolist(), len(events)]
    for header, end in zip(bounds, bounds[1:], strict=False):
        journals.append(Journal(*events[header].detail))
        journals[-1].events.extend(events[header + 1 : end])
    return journals


def _values(column: "pd.Series[Any]", read: Any) -> list[Any]:
    """Each distinct text is read once. A missing one has the code -1."""
    codes, texts = column.factorize()
    return list(map([*map(read, texts.tolist()), None].__getitem__, codes.tolist()))


def _detail(text: str) -> Any:
    return _with_tuples(json.loads(text))


def _with_tuples(value: Any) -> Any:
    return tuple(map(_with_tuples, value)) if type(value) is list else value
