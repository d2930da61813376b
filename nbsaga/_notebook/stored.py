"""The stored runs that an earlier kernel left, of which a `--db` cell warns, and which `--recover` finishes."""

import sys
from typing import Any

from IPython.display import display

from nbsaga import durable
from nbsaga._history import History
from nbsaga._notebook.unfinished import unfinished_runs
from nbsaga._saga import Saga
from nbsaga._views.markup import count

_MOST_SHOWN = 3


def warn_of_left_runs(db: durable.Database, saga: Saga[..., Any]) -> None:
    # The cell has warned of this kernel's own already.
    own = {run.id for run in unfinished_runs()}
    if left := [run_id for run_id in db._left_behind(saga) if run_id not in own]:
        named = ", ".join(map(repr, left[-_MOST_SHOWN:])) + (", ..." if len(left) > _MOST_SHOWN else "")
        print(
            f"Warning: an earlier process left {count(len(left), 'unfinished run')} of this saga: {named}. "
            "This cell starts another. To finish what was left, run the cell with --recover.",
            file=sys.stderr,
        )


def recover(db: durable.Database, saga: Saga[..., Any]) -> History:
    runs = db.recover(saga)
    if not runs:
        print(f"No run of saga {saga.name!r} was left to recover.")
    for shown in runs if len(runs) <= _MOST_SHOWN else [runs]:
        display(shown)
    return runs
