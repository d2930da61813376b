"""What differs between SQLite and Postgres."""

from typing import Protocol

from sqlalchemy import Connection, Engine


class Server(Protocol):
    engine: Engine
    # This process's name in the database, new each time that it is opened.
    process: str
    # What goes before the name of a table of DBOS's.
    schema: str
    begin: str
    skip_locked: str
    # What to check when the database cannot be opened.
    advice: str

    def open(self) -> Connection:
        """Make DBOS's tables if they are missing, connect, and show from now on that this process lives."""

    def is_alive(self, connection: Connection, process: str) -> bool: ...

    def close(self) -> None:
        """Stop showing that this process lives."""

    def disown(self) -> None:
        """In a forked child: leave the parent's connection alone, and do not make the parent seem alive."""
