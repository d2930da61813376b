"""The process's one connection: any thread may use it, it comes back if it is lost, and its errors hold no secret."""

import logging
import os
import sqlite3
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import TypeVar

import dbos
from sqlalchemy import Connection, event
from sqlalchemy.exc import DBAPIError, SQLAlchemyError

from nbsaga.durable._address import Address
from nbsaga.durable._errors import DurableError
from nbsaga.durable._postgres import Postgres
from nbsaga.durable._sqlite import SQLite

T = TypeVar("T")

# In seconds. An outage that is over within this time, such as a restart, stops no run.
LONGEST_OUTAGE = 5.0
_FAILURES = (SQLAlchemyError, sqlite3.Error, dbos.error.DBOSException, OSError, UnicodeError)


class Link:
    def __init__(self, address: Address) -> None:
        self.address = address
        self._lock = threading.RLock()
        self._why_unusable: str | None = None
        self._lost_at: float | None = None
        self._connection: Connection | None = None
        # This process's name in the database, new each time that it is opened.
        process = os.urandom(8).hex()
        self.server = SQLite(address.url, process) if address.is_sqlite else Postgres(address.url, process)
        # A thread of DBOS's would otherwise wait out an outage after the close, and keep the process from ending.
        event.listen(self.server.dbos_engine, "do_connect", lambda *_: self.check_usable())

    def open(self, make_tables: Callable[[Connection], None]) -> None:
        def open() -> None:
            with dbos_silenced():
                self.server.open()
            with self.server.engine.connect() as connection, self.transaction(connection):
                self.server.prepare(connection)
                make_tables(connection)

        try:
            self.explain(open, f"cannot open {self.address}", f" {self.server.advice}")
        except BaseException:
            self.close()
            raise

    def use(self, work: Callable[[Connection], T]) -> T:
        """`work` runs again if the connection was lost, whether or not it had committed."""
        self.check_usable()  # a forked child may have inherited the lock as taken
        with self._lock:
            self.check_usable()
            return self.explain(lambda: self._outlast_outage(work))

    def explain(self, work: Callable[[], T], problem: str = "", advice: str = "") -> T:
        """Run `work`, and raise trouble with the database as a `DurableError`."""
        try:
            return work()
        except _FAILURES as failure:
            # SQLAlchemy's own text quotes the statement's parameters, and with them a step's output.
            cause = str(getattr(failure, "orig", failure))
        reason = self.address.scrub(cause).strip().partition("\n")[0].rstrip(".")
        # Out here the error has no context, in which a traceback would show the driver's own words.
        raise DurableError(f"{problem or f'{self.address} failed'}: {reason}.{advice}")

    def check_usable(self) -> None:
        if self._why_unusable is not None:
            raise DurableError(self._why_unusable)

    @contextmanager
    def transaction(self, connection: Connection) -> Iterator[None]:
        """For use inside `work`, where each statement otherwise commits by itself."""
        try:
            connection.exec_driver_sql(self.server.begin)
            yield
            connection.exec_driver_sql("COMMIT")
        except BaseException:
            with suppress(SQLAlchemyError):
                connection.exec_driver_sql("ROLLBACK")
            raise

    def close(self) -> None:
        with self._lock:
            self._why_unusable = f"{self.address} is closed. Open it again with durable.connect(url)."
            if self._connection is not None:
                self._connection.close()
            self.server.engine.dispose()
            self.server.dbos_engine.dispose()
            self.server.close()

    def disown(self) -> None:
        self._why_unusable = (
            f"{self.address} was opened before this process forked. "
            "Connect after the fork, or start processes with multiprocessing's 'spawn'."
        )
        self.server.disown()

    def _outlast_outage(self, work: Callable[[Connection], T]) -> T:
        while True:
            try:
                result, self._lost_at = self._with_a_connection(work), None
                return result
            except DBAPIError as failure:
                if not self.server.is_lost(failure):
                    raise
                # From the outage's start, or each of a worker's runs would wait for as long in its turn.
                self._lost_at = self._lost_at or time.monotonic()
                if time.monotonic() > self._lost_at + LONGEST_OUTAGE:
                    raise
                time.sleep(0.05)

    def _with_a_connection(self, work: Callable[[Connection], T]) -> T:
        """To take one costs as much as a write, so it is kept. On SQLite that would keep all others out."""
        connection, self._connection = self._connection or self.server.engine.connect(), None
        try:
            result = work(connection)
            # Never after a failure, which may have left a transaction open.
            self._connection = None if self.address.is_sqlite else connection
            return result
        finally:
            if self._connection is None:
                connection.close()


@contextmanager
def dbos_silenced() -> Iterator[None]:
    """Only on this thread, since the program may have a DBOS application of its own."""
    logger, thread = logging.getLogger("dbos"), threading.get_ident()

    def is_anothers(record: logging.LogRecord) -> bool:
        return threading.get_ident() != thread

    logger.addFilter(is_anothers)
    try:
        yield
    finally:
        logger.removeFilter(is_anothers)
