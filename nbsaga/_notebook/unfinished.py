"""The earlier runs that are live or stuck, of which a cell and a panel warn."""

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


def advice(run: Run[Any]) -> tuple[str, str]:
    """How the run stands, and the command that ends it."""
    handle = run._handle or f"nbsaga.history[{run.id!r}]"
    if run.status != "stuck":
        return f"still {run.status.replace('_', ' ')}. To end and undo it", f"{handle}.terminate()"
    trace = Trace(run._journal)
    command = f"{handle}.{trace.way_to_finish(skip=trace.is_held_back)}"
    if trace.is_held_back:
        return "stuck, since its undos could remove a complete run's work. To leave all as it is", command
    return "stuck, and still owes undos. To finish it", command


def warn_of(runs: Sequence[Run[Any]]) -> None:
    for run in runs[-_MOST_NAMED:]:
        print(f"Warning: this saga's earlier run {run.id!r} is {': '.join(advice(run))}", file=sys.stderr)
    if older := runs[:-_MOST_NAMED]:
        print(f"Warning: nbsaga.history has {count(len(older), 'more such run')}.", file=sys.stderr)
