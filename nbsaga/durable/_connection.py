"""The process's one connection: any thread may use it, it comes back if it is lost, and its errors hold no secret."""

import logging
import os
import sqlite3
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import TypeVar

import dbos
from sqlalchemy import Connection
from sqlalchemy.exc import DBAPIError, SQLAlchemyError

from nbsaga.durable._address import Address
from nbsaga.durable._errors import DurableError
from nbsaga.durable._postgres import Postgres
from nbsaga.durable._server import Server
from nbsaga.durable._sqlite import SQLite

T = TypeVar("T")

_FAILURES = (SQLAlchemyError, sqlite3.Error, dbos.error.DBOSException, OSError, UnicodeError)


class Link:
    def __init__(self, address: Address) -> None:
        self.address = address
        self._lock = threading.RLock()
        self._why_unusable: str | None = None
        self.server: Server = (SQLite if address.is_sqlite else Postgres)(address.url, os.urandom(8).hex())
        try:
            with dbos_silenced():
                self._connection = self.server.open()
            return
        except BaseException as failure:
            self.server.close()
            if not isinstance(failure, _FAILURES):
                raise
            reason = self._reason(failure)
        # Out here the error has no context, in which a traceback would show the driver's own words.
        raise DurableError(f"cannot open {address}: {reason}. {self.server.advice}")

    def use(self, work: Callable[[Connection], T]) -> T:
        """`work` runs a second time if the connection was lost, whether or not its first run had committed."""
        self.check_usable()  # a forked child may have inherited the lock as taken
        with self._lock:
            self.check_usable()
            for _ in range(2):
                try:
                    return work(self._connection)
                except _FAILURES as failure:
                    reason = self._reason(failure)
                finally:
                    if was_lost := self._connection.invalidated:
                        self._connection.rollback()
                if not was_lost:
                    break
        raise DurableError(f"{self.address} failed: {reason}.")

    def check_usable(self) -> None:
        if self._why_unusable is not None:
            raise DurableError(self._why_unusable)

    @contextmanager
    def transaction(self) -> Iterator[None]:
        """For use inside `work`, where each statement otherwise commits by itself."""
        try:
            self._connection.exec_driver_sql(self.server.begin)
            yield
            self._connection.exec_driver_sql("COMMIT")
        except BaseException:
            with suppress(SQLAlchemyError):
                self._connection.exec_driver_sql("ROLLBACK")
            raise

    def close(self) -> None:
        with self._lock:
            self._why_unusable = f"{self.address} is closed. Open it again with durable.connect(url)."
            self._connection.close()
            self.server.close()

    def disown(self) -> None:
        self._why_unusable = (
            f"{self.address} was opened before this process forked. "
            "Connect after the fork, or start processes with multiprocessing's 'spawn'."
        )
        self.server.disown()

    def _reason(self, failure: BaseException) -> str:
        # SQLAlchemy's own text quotes the statement's parameters, and with them a step's output.
        cause = failure.orig if isinstance(failure, DBAPIError) else failure
        return self.address.scrub(str(cause)).strip().partition("\n")[0].rstrip(".")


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
