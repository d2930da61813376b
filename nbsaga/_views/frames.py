"""Journals as DataFrames, with the same columns and dtypes whatever the runs did."""

from collections.abc import Callable, Sequence
from functools import partial
from itertools import chain
from typing import Any

import numpy as np
import pandas as pd

from nbsaga._engine import Journal, key_of
from nbsaga._views.columns import MISSING, durations, integers, objects, text, times, words
from nbsaga._views.details import detail_text
from nbsaga._views.markup import clip
from nbsaga._views.trace import Trace

_Columns = dict[str, Callable[..., Any]]
_orders = partial(integers, missing=0)
_FAULTS_LENGTH = 1000

_STEPS: _Columns = {
    "step": text,
    "occurrence": integers,
    "kind": words,
    "start_order": integers,
    "finish_order": _orders,
    "rollback_order": _orders,
    "status": words,
    "attempts": integers,
    "started_at": times,
    "duration": durations,
    "output": text,
    "error": words,
    "rollback_status": words,
    "rollback_attempts": integers,
    "rollback_started_at": times,
    "rollback_duration": durations,
    "rollback_error": words,
    "key": text,
}
_ATTEMPTS: _Columns = {
    "step": text,
    "occurrence": integers,
    "phase": words,
    "attempt": integers,
    "outcome": words,
    "started_at": times,
    "duration": durations,
    "error": words,
    "fault": words,
}
_RUNS: _Columns = {
    "status": words,
    "started_at": times,
    "duration": durations,
    "rollback_duration": durations,
    "steps": integers,
    "undone": integers,
    "failed_step": text,
    "error": text,
    "faults": text,
    "seed": integers,
}


def steps_frame(journals: Sequence[Journal]) -> pd.DataFrame:
    """One row per step, in start order."""
    return _folded(journals, _STEPS, _step_cells)


def attempts_frame(journals: Sequence[Journal]) -> pd.DataFrame:
    """One row per attempt of an action or a handler, in start order."""
    return _folded(journals, _ATTEMPTS, _attempt_cells)


def runs_frame(journals: Sequence[Journal]) -> pd.DataFrame:
    """One row per run."""
    return _folded(journals, _RUNS, _run_cells)


def journal_frame(journals: Sequence[Journal]) -> pd.DataFrame:
    """One row per event."""
    logs = [journal.events[:] for journal in journals]
    sizes = np.array([len(log) for log in logs], dtype=np.int64)
    cells: list[Any] = list(chain.from_iterable(chain.from_iterable(logs)))
    event, detail = objects(cells[1::6]), cells[5::6]

    # Only a step's first event names it; the others point to it by its start order within the run.
    is_start = event == "step_started"
    infos = [detail[row] for row in np.flatnonzero(is_start).tolist()]
    first_row = np.repeat(sizes.cumsum() - sizes, sizes)
    order = np.fromiter(cells[2::6], np.int64)
    step = np.where(order > 0, (is_start.cumsum() - is_start)[first_row] + order - 1, -1)

    return _frame(
        journals,
        sizes,
        {
            "seq": integers(np.arange(len(order)) - first_row + 1),
            "time": times(cells[0::6], _epochs(journals, sizes)),
            "event": words(event),
            "step": text([info[0] for info in infos]).take(step, allow_fill=True),
            "occurrence": integers([info[1] for info in infos]).take(step, allow_fill=True),
            "phase": words(cells[3::6]),
            "attempt": _orders(cells[4::6]),
            "detail": words(
                [item if item is None or type(item) is str else detail_text(item) for item in detail]
            ),
        },
    )


def _step_cells(trace: Trace, cells: list[Any]) -> None:
    events, token = trace.events, trace.journal.token
    for step in trace.steps:
        undos, started = step.undos, events[step.start][0]
        cells += (
            step.name,
            step.occurrence,
            step.kind,
            step.order,
            step.finish_order,
            step.undo_order,
            step.status,
            len(step.attempts),
            started,
            events[step.end][0] - started if step.end else MISSING,
            step.output,
            step.error,
            step.undo_status,
            len(undos),
            events[undos[0].start][0] if undos else MISSING,
            MISSING if step.undo_time is None or step.undo_since is not None else step.undo_time,
            step.undo_error,
            key_of(token, step.name, step.occurrence) if token else None,
        )


def _attempt_cells(trace: Trace, cells: list[Any]) -> None:
    events = trace.events
    for attempt in trace.attempts:
        started = events[attempt.start][0]
        cells += (
            attempt.name,
            attempt.occurrence,
            attempt.phase,
            attempt.number,
            attempt.outcome,
            started,
            events[attempt.end][0] - started if attempt.end else MISSING,
            attempt.error,
            attempt.fault,
        )


def _run_cells(trace: Trace, cells: list[Any]) -> None:
    journal = trace.journal
    faults = dict.fromkeys(fault for _, fault in sorted(trace.faults, key=lambda fired: fired[0]))
    cells += (
        trace.status,
        trace.events[0][0] if trace.events else MISSING,
        _or_missing(trace.duration),
        _or_missing(trace.rollback_duration),
        len(trace.steps),
        trace.undone,
        trace.failed_step and trace.failed_step.name,
        trace.error,
        clip(", ".join(faults), _FAULTS_LENGTH),
        _or_missing(journal.seed),
    )


def _or_missing(value: int | None) -> int:
    return MISSING if value is None else value


def _folded(
    journals: Sequence[Journal], columns: _Columns, add_rows: Callable[[Trace, list[Any]], None]
) -> pd.DataFrame:
    cells: list[Any] = []  # flat, row after row
    ends, width = [0], len(columns)
    for journal in journals:
        add_rows(Trace(journal), cells)
        ends.append(len(cells) // width)
    sizes = np.diff(ends)
    epochs = _epochs(journals, sizes)
    built = {
        name: times(cells[place::width], epochs) if build is times else build(cells[place::width])
        for place, (name, build) in enumerate(columns.items())
    }
    return _frame(journals, sizes, built)


def _epochs(journals: Sequence[Journal], sizes: Any) -> Any:
    return np.repeat(np.array([journal.epoch // 1000 for journal in journals], dtype=np.int64), sizes)


def _frame(journals: Sequence[Journal], sizes: Any, columns: dict[str, Any]) -> pd.DataFrame:
    run = np.repeat(np.arange(len(journals)), sizes)
    run_ids = text([journal.run_id for journal in journals]).take(run)
    sagas = text([journal.saga for journal in journals]).take(run)
    return pd.DataFrame({"run_id": run_ids, "saga": sagas, **columns}, copy=False)
