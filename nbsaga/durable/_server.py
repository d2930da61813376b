"""What differs between SQLite and Postgres."""

from typing import Protocol

from sqlalchemy import Connection, Engine
from sqlalchemy.exc import DBAPIError


class Server(Protocol):
    # For nbsaga's tables. Each statement commits by itself.
    engine: Engine
    dbos_engine: Engine
    dbos_schema: str | None
    # This process's name in the database, new each time that it is opened.
    process: str
    begin: str
    # What to check when the database cannot be opened.
    advice: str

    def open(self) -> None:
        """Make the database and DBOS's tables if they are missing, and show from now on that this process lives."""

    def prepare(self, connection: Connection) -> None:
        """In a transaction: make ready for new tables, while other processes wait to do so."""

    def is_alive(self, connection: Connection, process: str) -> bool | None:
        """None while a process that shows no life may yet connect again."""

    def is_lost(self, failure: DBAPIError) -> bool:
        """Whether a new connection may do better."""

    def close(self) -> None:
        """Stop showing that this process lives."""

    def disown(self) -> None:
        """In a forked child: leave the parent's connection alone, and do not make the parent seem alive."""
