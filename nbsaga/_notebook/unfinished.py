"""The earlier runs that are live or stuck, in this kernel or in a database: warning of them, and recovering them."""

import sys
from collections.abc import Sequence
from typing import Any

from IPython.display import display

from nbsaga import durable
from nbsaga._history import History, history
from nbsaga._run import Run
from nbsaga._saga import Saga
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
    is_held_back = run._execution is not None and run._execution.walk.is_held_back
    command = f"{handle}.{Trace(run._journal).way_to_finish(skip=is_held_back)}"
    if is_held_back:
        return "stuck, since its undos could remove a complete run's work. To leave all as it is", command
    return "stuck, and still owes undos. To finish it", command


def warn_of(runs: Sequence[Run[Any]]) -> None:
    for run in runs[-_MOST_NAMED:]:
        print(f"Warning: this saga's earlier run {run.id!r} is {': '.join(advice(run))}", file=sys.stderr)
    if older := runs[:-_MOST_NAMED]:
        print(f"Warning: nbsaga.history has {count(len(older), 'more such run')}.", file=sys.stderr)


def warn_of_left_runs(db: durable.Database, saga: Saga[..., Any]) -> None:
    # The cell has warned of this kernel's own already.
    own = {run.id for run in unfinished_runs()}
    if left := [run_id for run_id in db._left_behind(saga) if run_id not in own]:
        named = ", ".join(map(repr, left[-_MOST_NAMED:])) + (", ..." if len(left) > _MOST_NAMED else "")
        print(
            f"Warning: an earlier process left {count(len(left), 'unfinished run')} of this saga: {named}. "
            "This cell starts another. To finish what was left, run the cell with --recover.",
            file=sys.stderr,
        )


def recover(db: durable.Database, saga: Saga[..., Any]) -> History:
    runs = db.recover(saga)
    if not runs:
        print(f"No run of saga {saga.name!r} was left to recover.")
    for shown in runs if len(runs) <= _MOST_NAMED else [runs]:
        display(shown)
    return runs
