"""Runs in DBOS's tables: each is a workflow on the queue "nbsaga", and its pages are that workflow's stream.

A page is written at the offset that its writer expects to be the next. The stream's primary key lets only one
writer have it, and that is the whole fence: a process claims a run by writing its next page, after which the
earlier owner's write fails. The workflow's status only says where to look for work.
"""

import time
from collections import defaultdict
from collections.abc import Collection
from functools import partial
from typing import Any

from dbos import DBOSClient, DBOSPortableJSONSerializer, EnqueueOptions, WorkflowSerializationFormat, error
from sqlalchemy import Connection, Executable, String, bindparam, text

from nbsaga._engine import Status
from nbsaga.durable._address import Address
from nbsaga.durable._connection import Link, dbos_silenced
from nbsaga.durable._format import (
    STUCK,
    Header,
    Record,
    read_event,
    read_record,
    write_event,
    write_header,
    write_page,
)

_PREFIX = "nbsaga:"
_DBOS_STATUS = {"complete": "SUCCESS", "rolled_back": "ERROR", "failed": "ERROR"}


class Tables:
    def __init__(self, address: Address) -> None:
        self.link = link = Link(address)
        self.process = link.server.process
        with dbos_silenced():
            self._client = DBOSClient(
                system_database_engine=link.server.engine,
                dbos_system_schema=link.server.schema.rstrip(".") or None,
                serializer=DBOSPortableJSONSerializer(),
                application_name="nbsaga",
                lazy=True,
            )
        self._sql = _Statements(link.server.schema, link.server.skip_locked)

    def create(self, run_id: str, header: Header, *, claim: bool) -> bool:
        """Put a new run on the queue, or with `claim` make it this process's at once. False if the id is taken."""
        options: EnqueueOptions = {
            "workflow_id": _PREFIX + run_id,
            "workflow_name": header.saga,
            "queue_name": "nbsaga",
            "workflow_id_reuse_policy": "reject",
            "serialization_type": WorkflowSerializationFormat.PORTABLE,
        }

        def create(connection: Connection) -> bool:
            try:
                with self.link.transaction():
                    self._client.enqueue_in_transaction(connection, options, write_header(header))
                    if claim:
                        self._insert(connection, run_id, 0, write_page(self.process, 0))
                        self._mark(connection, run_id, self.process, "running")
            except error.DBOSWorkflowIDInUseError:
                return False
            return True

        return self.link.use(create)

    def append(self, run_id: str, offset: int, page: str) -> bool:
        """False if another process has written that page."""
        return self.link.use(partial(self._insert, run_id=run_id, offset=offset, page=page))

    def append_and_mark(self, run_id: str, offset: int, page: str, owner: str | None, status: Status) -> bool:
        """As `append`, for a page with which the run changes hands or ends."""

        def append(connection: Connection) -> bool:
            with self.link.transaction():
                if written := self._insert(connection, run_id, offset, page):
                    self._mark(connection, run_id, owner, status)
            return written

        return self.link.use(append)

    def read(self, run_id: str) -> Record | None:
        found = self._rows(self._sql.header, id=_PREFIX + run_id)
        if not found:
            return None
        pages = self._rows(self._sql.pages, id=_PREFIX + run_id, key="journal", offset=0)
        return read_record(run_id, found[0].inputs, [page.value for page in pages])

    def read_all(self) -> list[Record]:
        headers = self._rows(self._sql.all_headers)
        pages = defaultdict(list)
        for workflow, page in self._rows(self._sql.all_pages):
            pages[workflow].append(page)
        records = [read_record(_run_id(workflow), inputs, pages[workflow]) for workflow, inputs in headers]
        return sorted(records, key=lambda record: record.header.created)

    def count_pages(self, run_id: str) -> int:
        return self._count(run_id, "journal")

    def send_event(self, run_id: str, event_type: str, payload: object) -> None:
        event = write_event(event_type, payload)
        offset = self._count(run_id, "inbox")
        while not self.link.use(partial(self._insert, run_id=run_id, offset=offset, page=event, key="inbox")):
            offset += 1

    def read_inbox(self, run_id: str, offset: int) -> list[tuple[str, object]]:
        rows = self._rows(self._sql.pages, id=_PREFIX + run_id, key="inbox", offset=offset)
        return [read_event(run_id, row.value) for row in rows]

    def inbox_sizes(self) -> dict[str, int]:
        """Of this process's runs."""
        rows = self._rows(self._sql.inbox_sizes, process=self.process)
        return {_run_id(workflow): size for workflow, size in rows}

    def reserve(self, sagas: Collection[str], most: int) -> list[str]:
        """Take the oldest runs off the queue, so that workers do not all try to claim the same ones."""
        if not self._rows(self._sql.any_queued, sagas=list(sagas)):
            return []  # an idle worker never takes SQLite's write lock
        rows = self._rows(self._sql.reserve, sagas=list(sagas), most=most, process=self.process)
        return [_run_id(row.workflow_uuid) for row in sorted(rows, key=lambda row: row.created_at)]

    def unreserve(self, run_id: str) -> None:
        parameters = {"id": _PREFIX + run_id, "process": self.process}
        self.link.use(lambda connection: connection.execute(self._sql.unreserve, parameters))

    def unfinished(self, sagas: Collection[str]) -> dict[str, str | None]:
        """The runs that are off the queue and not over, oldest first, each with its process or `STUCK`."""
        rows = self._rows(self._sql.unfinished, sagas=list(sagas))
        return {_run_id(workflow): process for workflow, process in rows}

    def is_alive(self, process: str) -> bool:
        return self.link.use(partial(self.link.server.is_alive, process=process))

    def close(self) -> None:
        self.link.close()
        self._client.destroy()

    def _rows(self, statement: Executable, **parameters: object) -> list[Any]:
        return self.link.use(lambda connection: list(connection.execute(statement, parameters)))

    def _count(self, run_id: str, key: str) -> int:
        return int(self._rows(self._sql.count_pages, id=_PREFIX + run_id, key=key)[0].pages)

    def _insert(
        self, connection: Connection, run_id: str, offset: int, page: str, key: str = "journal"
    ) -> bool:
        parameters = {"id": _PREFIX + run_id, "key": key, "offset": offset, "page": page}
        if connection.execute(self._sql.append, parameters).rowcount:
            return True
        # The page may be this writer's own, committed just before its connection was lost.
        return bool(connection.execute(self._sql.page, parameters).scalar() == page)

    def _mark(self, connection: Connection, run_id: str, owner: str | None, status: Status) -> None:
        now = time.time_ns() // 1_000_000
        parameters = {
            "id": _PREFIX + run_id,
            "status": _DBOS_STATUS.get(status, "PENDING"),
            "process": STUCK if status == "stuck" else owner,
            "now": now,
            "completed": now if status in _DBOS_STATUS else None,
        }
        connection.execute(self._sql.mark, parameters)


class _Statements:
    def __init__(self, schema: str, skip_locked: str) -> None:
        runs, streams = f"{schema}workflow_status", f"{schema}streams"
        ours = f"queue_name = 'nbsaga' AND substr(workflow_uuid, 1, {len(_PREFIX)}) = '{_PREFIX}'"
        headers = f"SELECT workflow_uuid, i.inputs FROM {runs} LEFT JOIN {schema}workflow_input i USING (workflow_uuid)"
        stream = f"FROM {streams} WHERE workflow_uuid = :id AND key = :key"
        # The second condition repeats the one of DBOS's partial index, or SQLite would not use it.
        in_flight = f"FROM {runs} WHERE {ours} AND status IN ('ENQUEUED', 'PENDING')"
        of_sagas = f"{in_flight} AND name IN :sagas"
        queued = f"SELECT workflow_uuid {of_sagas} AND status = 'ENQUEUED' ORDER BY priority, created_at"
        sagas = bindparam("sagas", expanding=True, type_=String)

        self.header = text(f"{headers} WHERE workflow_uuid = :id")
        self.all_headers = text(f"{headers} WHERE {ours}")
        self.page = text(f'SELECT value {stream} AND "offset" = :offset')
        self.pages = text(f'SELECT value {stream} AND "offset" >= :offset ORDER BY "offset"')
        self.count_pages = text(f'SELECT coalesce(max("offset") + 1, 0) AS pages {stream}')
        self.all_pages = text(
            f"SELECT workflow_uuid, value FROM {streams} JOIN {runs} USING (workflow_uuid) "
            f"WHERE {ours} AND key = 'journal' ORDER BY workflow_uuid, \"offset\""
        )
        self.inbox_sizes = text(
            f"SELECT workflow_uuid, count(*) FROM {streams} WHERE key = 'inbox' AND workflow_uuid IN "
            f"(SELECT workflow_uuid {in_flight} AND status = 'PENDING' AND executor_id = :process) "
            "GROUP BY workflow_uuid"
        )
        self.append = text(
            f'INSERT INTO {streams} (workflow_uuid, key, "offset", value, serialization) '
            "VALUES (:id, :key, :offset, :page, 'portable_json') ON CONFLICT DO NOTHING"
        )
        self.mark = text(
            f"UPDATE {runs} SET status = :status, executor_id = :process, updated_at = :now, "
            "completed_at = :completed WHERE workflow_uuid = :id"
        )
        self.any_queued = text(f"{queued} LIMIT 1").bindparams(sagas)
        self.reserve = text(
            f"WITH next AS ({queued} LIMIT :most {skip_locked}) "
            f"UPDATE {runs} SET status = 'PENDING', executor_id = :process "
            "WHERE workflow_uuid IN (SELECT workflow_uuid FROM next) RETURNING workflow_uuid, created_at"
        ).bindparams(sagas)
        self.unreserve = text(
            f"UPDATE {runs} SET executor_id = NULL WHERE workflow_uuid = :id AND executor_id = :process"
        )
        self.unfinished = text(
            f"SELECT workflow_uuid, executor_id {of_sagas} AND status = 'PENDING' ORDER BY created_at"
        ).bindparams(sagas)


def _run_id(workflow: str) -> str:
    return workflow.removeprefix(_PREFIX)
