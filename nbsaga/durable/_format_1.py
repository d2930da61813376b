"""Moving the runs of format 1, which were DBOS workflows with streams. Nothing else touches DBOS's tables.

Headers, pages and events are copied as they are. What stays behind says "format 2" in every part, so that nbsaga
0.1.0 can neither go on with a run that has moved, nor run its id again.
"""

import json
import sqlite3
from collections import defaultdict
from collections.abc import Sequence
from contextlib import closing, suppress
from pathlib import Path
from typing import Any

from sqlalchemy import Connection, column, func, inspect, select, table, text

from nbsaga.durable._errors import DurableError
from nbsaga.durable._format import QUEUED, VERSION, read_record
from nbsaga.durable._schema import inbox, pages, runs

_PREFIX = "nbsaga:"
_MOVED = "moved to nbsaga_runs"
_NEWER_PAGE = '{"format":2}'
_NEWER_HEADER = '{"positionalArgs":[{"format":2}],"namedArgs":{}}'
_AT_ONCE = 500


class Move:
    def __init__(self, connection: Connection, schema: str | None) -> None:
        def dbos_table(name: str, columns: str) -> Any:
            return table(name, *map(column, f"workflow_uuid {columns}".split()), schema=schema)

        self._connection = connection
        self._schema = schema
        self._workflows = dbos_table("workflow_status", "name status created_at")
        self._inputs = dbos_table("workflow_input", "inputs")
        self._streams = dbos_table("streams", "key offset value serialization")

    def move_all(self) -> None:
        """Call this in a transaction. A process of 0.1.0 may have stored more runs since the last time."""
        workflows = self._workflows.c
        left = select(workflows.workflow_uuid, workflows.name, workflows.created_at).where(
            func.substr(workflows.workflow_uuid, 1, len(_PREFIX)) == _PREFIX, workflows.name != _MOVED
        )
        if not inspect(self._connection).has_table(self._streams.name, self._schema):
            return
        if not self._connection.execute(left.limit(1)).first():
            return
        if self._schema is not None:
            # No live run writes a page meanwhile. On SQLite the transaction sees to that.
            self._connection.execute(text(f"LOCK TABLE {self._schema}.streams IN EXCLUSIVE MODE"))
        found = self._connection.execute(left.order_by(workflows.created_at)).all()
        for start in range(0, len(found), _AT_ONCE):
            self._move(found[start : start + _AT_ONCE])

    def _move(self, workflows: Sequence[Any]) -> None:
        execute, streams, inputs = self._connection.execute, self._streams, self._inputs
        keys = [workflow.workflow_uuid for workflow in workflows]
        in_streams, in_inputs = streams.c.workflow_uuid.in_(keys), inputs.c.workflow_uuid.in_(keys)
        headers = {key: _header(stored) for key, stored in execute(select(inputs).where(in_inputs))}
        texts, ends = defaultdict(list), {}
        for row in execute(select(streams).where(in_streams).order_by(streams.c.offset)):
            texts[row.workflow_uuid, row.key].append(row.value)
            ends[row.workflow_uuid, row.key] = row.offset + 1
        for key, saga, _ in sorted(workflows, key=lambda row: _created(row, headers)):
            self._store(key, saga, headers.get(key, ""), texts[key, "journal"], texts[key, "inbox"])

        execute(inputs.update().where(in_inputs).values(inputs=_NEWER_HEADER))
        execute(streams.update().where(in_streams).values(value=_NEWER_PAGE))
        # The page that a live process of 0.1.0 would write next is taken, so it stops.
        last = {"key": "journal", "value": _NEWER_PAGE, "serialization": "portable_json"}
        fences = [last | {"workflow_uuid": key, "offset": ends.get((key, "journal"), 0)} for key in keys]
        execute(streams.insert(), fences)
        moved = self._workflows.update().where(self._workflows.c.workflow_uuid.in_(keys))
        execute(moved.values(name=_MOVED, status="CANCELLED"))

    def _store(self, key: str, saga: str, header: str, journal: list[str], events: list[str]) -> None:
        execute, run_id = self._connection.execute, key.removeprefix(_PREFIX)
        while execute(select(runs.c.id).where(runs.c.id == run_id)).first():
            run_id += " (format 1)"
        row = {"id": run_id, "format": VERSION, "saga": saga, "header": header, "status": "running"}
        with suppress(DurableError):  # a damaged run moves as it is, and keeps no other back
            record = read_record(0, run_id, VERSION, header, journal)
            row |= {"status": record.status if journal else QUEUED, "owner": record.owner}
        number = execute(runs.insert().returning(runs.c.number), row).scalar_one()
        for into, items in ((pages, journal), (inbox, events)):
            if items:
                rows = [{"run": number, "position": at, "json": item} for at, item in enumerate(items)]
                execute(into.insert(), rows)


def holds_its_lock(database: str, process: str) -> bool:
    """Whether a process of 0.1.0, whose action may still be running, has this SQLite file open."""
    path = Path(f"{database}-process-{process}")
    try:
        with closing(sqlite3.connect(f"{path.as_uri()}?mode=ro", uri=True, timeout=0)) as probe:
            probe.execute("SELECT 1 FROM sqlite_master")
    except sqlite3.OperationalError:
        return path.exists()
    return False


def _header(inputs: str | None) -> str:
    with suppress(ValueError, LookupError, TypeError):
        return json.dumps(json.loads(inputs or "")["positionalArgs"][0])
    return inputs or ""


def _created(workflow: Any, headers: dict[str, str]) -> int:
    """DBOS's own time is coarser."""
    with suppress(ValueError, LookupError, TypeError):
        return int(json.loads(headers[workflow.workflow_uuid])["created"])
    return int(workflow.created_at) * 1_000_000
