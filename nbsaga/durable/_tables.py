"""Reading and writing runs, alike on SQLite and Postgres.

A page is written at the position that its writer expects to be the next. The table's primary key lets only one
writer have it, and that is the whole fence: a process claims a run by writing its next page, after which the
earlier owner's write fails. A run's status and owner are kept in its row too, only to say where to look for work.
"""

from collections import defaultdict
from collections.abc import Callable, Collection, Iterator
from functools import partial
from typing import Any

from sqlalchemy import ColumnElement, Connection, Executable, Table, bindparam, func, select
from sqlalchemy.exc import IntegrityError

from nbsaga.durable._address import Address
from nbsaga.durable._connection import Link
from nbsaga.durable._format import (
    QUEUED,
    UNFINISHED,
    VERSION,
    Header,
    Message,
    Record,
    read_message,
    read_record,
    write_header,
    write_message,
    write_page,
)
from nbsaga.durable._format_1 import Move
from nbsaga.durable._queue import Queue
from nbsaga.durable._schema import inbox, metadata, pages, runs

_AT_ONCE = 500
# What every run needs is built once: building a statement costs more than running it.
_INSERT = {table: table.insert() for table in (pages, inbox)}
_CREATE = runs.insert().returning(runs.c.number)
_MARK = runs.update().where(runs.c.number == bindparam("run"))
_RUN = select(runs).where(runs.c.id == bindparam("id"))
_PAGES = select(pages).where(pages.c.run.in_(bindparam("runs", expanding=True))).order_by(*pages.primary_key)
_INBOX = (
    select(inbox.c.json)
    .where(inbox.c.run == bindparam("run"), inbox.c.position >= bindparam("start"))
    .order_by(inbox.c.position)
)


class Tables:
    """A run is named by its `id` where users name it, and otherwise by its `number`."""

    def __init__(self, address: Address) -> None:
        self.link = link = Link(address)
        self.process = link.server.process
        link.open(self._make_tables)
        self.queue = Queue(link)

    def create(self, run_id: str, header: Header, *, claim: bool) -> int | None:
        """Put a new run on the queue, or with `claim` make it this process's at once. None if the id is taken."""
        row = {"id": run_id, "format": VERSION, "saga": header.saga, "header": write_header(header)}

        def create(connection: Connection) -> int | None:
            try:
                with self.link.transaction(connection):
                    if claim:
                        state = {"status": "running", "owner": self.process}
                    else:
                        state = {"status": QUEUED, "turn": self.queue.add(connection, run_id, header.saga)}
                    number: int = connection.execute(_CREATE, row | state).scalar_one()
                    if claim:
                        _insert(connection, pages, number, 0, write_page(self.process, 0))
                return number
            except IntegrityError:
                return None

        return self.link.use(create)

    def append(self, run: int, position: int, page: str) -> bool:
        """False if another process has written that page."""
        return self._write_once(pages, run, position, page, _insert)

    def append_and_mark(self, run: int, position: int, page: str, owner: str | None, status: str) -> bool:
        """As `append`, for a page with which the run changes hands or ends."""

        def write(connection: Connection, *where: Any) -> None:
            with self.link.transaction(connection):
                _insert(connection, *where)
                connection.execute(_MARK, {"run": run, "status": status, "owner": owner, "turn": None})

        return self._write_once(pages, run, position, page, write)

    def read(self, run_id: str) -> Record | None:
        return next(self._with_pages(self._rows(_RUN, id=run_id)), None)

    def newest_first(self, statuses: Collection[str], saga: str | None) -> Iterator[Record]:
        wanted = (
            select(runs).where(runs.c.status.in_(statuses)).order_by(runs.c.number.desc()).limit(_AT_ONCE)
        )
        if saga is not None:
            wanted = wanted.where(runs.c.saga == saga)
        rows = self._rows(wanted)
        while rows:
            yield from self._with_pages(rows)
            rows = self._rows(wanted.where(runs.c.number < rows[-1].number))

    def count_pages(self, run: int) -> int:
        return self._count(pages, run)

    def count_messages(self, run: int) -> int:
        return self._count(inbox, run)

    def send(self, run: int, message: Message) -> bool:
        """False if the run has been deleted."""
        text, position = write_message(message), -1
        while position < (position := self._count(inbox, run)):
            if self._write_once(inbox, run, position, text, _insert):
                return True
        return False

    def read_inbox(self, run_id: str, run: int, start: int) -> list[Message]:
        return [read_message(run_id, row.json) for row in self._rows(_INBOX, run=run, start=start)]

    def inbox_sizes(self) -> dict[str, int]:
        """Of this process's runs."""
        ours = runs.c.status == "running", runs.c.owner == self.process
        sizes = select(runs.c.id, func.count()).join_from(runs, inbox).where(*ours).group_by(runs.c.id)
        return dict(map(tuple, self._rows(sizes)))

    def owners(self, sagas: Collection[str]) -> list[str]:
        """The processes that have a run of these sagas, or had when they died."""
        found = select(runs.c.owner).where(*_of(sagas, "running", "stuck"), runs.c.owner.is_not(None))
        return [row.owner for row in self._rows(found.distinct())]

    def left_by(self, owners: Collection[str], sagas: Collection[str]) -> list[str]:
        found = select(runs.c.id).where(*_of(sagas, "running"), runs.c.owner.in_(owners))
        return [row.id for row in self._rows(found)]

    def to_recover(self, dead: Collection[str], sagas: Collection[str]) -> list[Any]:
        """Each run's id, and whether it is stuck."""
        is_stuck = runs.c.status == "stuck"
        is_left = is_stuck | runs.c.owner.is_(None) | runs.c.owner.in_(dead)
        found = select(runs.c.id, is_stuck).where(*_of(sagas, "running", "stuck"), is_left)
        return self._rows(found.order_by(runs.c.number))

    def without_owner(self, sagas: Collection[str], most: int) -> list[Any]:
        """The runs that wait for a worker: first those that have no turn, then the oldest."""
        found = select(runs.c.number, runs.c.id, runs.c.saga, runs.c.turn)
        found = found.where(*_of(sagas, *UNFINISHED), runs.c.owner.is_(None))
        return self._rows(found.order_by(runs.c.turn.is_not(None), runs.c.number).limit(most))

    def enqueue_again(self, found: list[Any]) -> None:
        """Of the workers that find a run without a turn, one gives it a new one."""

        def enqueue(connection: Connection) -> None:
            with self.link.transaction(connection):
                for run in sorted(found, key=lambda run: run.number):  # in one order, against deadlocks
                    as_found = runs.update().filter_by(number=run.number, turn=run.turn, owner=None)
                    if connection.execute(as_found.values(turn=None)).rowcount:
                        turn = self.queue.add(connection, run.id, run.saga, first=True)
                        connection.execute(_MARK, {"run": run.number, "turn": turn})

        if found:
            self.link.use(enqueue)

    def is_alive(self, process: str) -> bool | None:
        """None while a process that shows no life may yet connect again."""
        return self.link.use(partial(self.link.server.is_alive, process=process))

    def close(self) -> None:
        self.queue.close()
        self.link.close()

    def _make_tables(self, connection: Connection) -> None:
        metadata.create_all(connection)
        Move(connection, self.link.server.dbos_schema).move_all()

    def _rows(self, statement: Executable, **parameters: object) -> list[Any]:
        return self.link.use(lambda connection: list(connection.execute(statement, parameters)))

    def _count(self, table: Table, run: int) -> int:
        last = self._rows(select(func.max(table.c.position)).where(table.c.run == run))[0][0]
        return 0 if last is None else int(last) + 1

    def _with_pages(self, rows: list[Any]) -> Iterator[Record]:
        texts = defaultdict(list)
        begun = [row.number for row in rows if row.status != QUEUED]
        for page in self._rows(_PAGES, runs=begun) if begun else ():
            texts[page.run].append(page.json)
        return (read_record(row.number, row.id, row.format, row.header, texts[row.number]) for row in rows)

    def _write_once(
        self, table: Table, run: int, position: int, text: str, write: Callable[..., None]
    ) -> bool:
        def write_once(connection: Connection) -> bool:
            try:
                write(connection, table, run, position, text)
                return True
            except IntegrityError:
                # What is there may be this writer's own, committed just before its connection was lost.
                there = connection.scalar(select(table.c.json).filter_by(run=run, position=position))
                if there is None and connection.scalar(select(runs.c.id).filter_by(number=run)) is not None:
                    raise
                return bool(there == text)

        return self.link.use(write_once)


def _insert(connection: Connection, table: Table, run: int, position: int, text: str) -> None:
    connection.execute(_INSERT[table], {"run": run, "position": position, "json": text})


def _of(sagas: Collection[str], *statuses: str) -> tuple[ColumnElement[bool], ...]:
    return runs.c.status.in_(statuses), runs.c.saga.in_(list(sagas))
