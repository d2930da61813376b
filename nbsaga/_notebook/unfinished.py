"""The earlier runs that are live or stuck, of which a cell and a panel warn."""

from __future__ import annotations

import sys
from collections.abc import Sequence
from typing import Any

from nbsaga._history import history
from nbsaga._run import Run
from nbsaga._views.markup import count
from nbsaga._views.trace import Trace

_MOST_NAMED = 3


def is_unfinished(run: Run[Any]) -> bool:
    return not run._journal.ended or run.status == "stuck"


def unfinished_runs() -> list[Run[Any]]:
    return list(filter(is_unfinished, history._held()))


def is_held_back(run: Run[Any]) -> bool:
    """Its undos could remove an earlier run's work, so nothing is to run them, or advise that, unasked."""
    return run._execution is not None and run._execution.walk.is_held_back


def undo_command(run: Run[Any]) -> str:
    handle = run._handle or f"nbsaga.history[{run.id!r}]"
    if run.status != "stuck":
        return f"{handle}.terminate()"
    return f"{handle}.{Trace(run._journal).way_to_finish(skip=is_held_back(run))}"


def warn_of(runs: Sequence[Run[Any]]) -> None:
    for run in runs[-_MOST_NAMED:]:
        advice = (
            "stuck, and still owes undos. To finish it"
            if run.status == "stuck"
            else f"still {run.status.replace('_', ' ')}. To end and undo it"
        )
        if is_held_back(run):
            advice = "stuck, since its undos could remove a complete run's work. To leave all as it is"
        print(
            f"Warning: this saga's earlier run {run.id!r} is {advice}: {undo_command(run)}", file=sys.stderr
        )
    if older := runs[:-_MOST_NAMED]:
        print(f"Warning: nbsaga.history has {count(len(older), 'more such run')}.", file=sys.stderr)
