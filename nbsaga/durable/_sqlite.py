"""SQLite: one file, its owner's alone. A process shows that it lives by holding a lock on a file beside it."""

import glob
import os
import re
import sqlite3
import time
from contextlib import closing, suppress
from pathlib import Path

from dbos import DBOS
from sqlalchemy import URL, Connection, NullPool, create_engine

_PATIENCE = 30  # seconds
_OWNER_ONLY = 0o600
_PROCESS = re.compile("[0-9a-f]{16}")


class SQLite:
    schema = ""
    begin = "BEGIN IMMEDIATE"
    skip_locked = ""
    advice = "Name a new file or one that nbsaga made, in a folder that exists and that you may write to."

    def __init__(self, url: URL, process: str) -> None:
        self.process = process
        self._url = url
        self._path = str(url.database)
        self._lock: sqlite3.Connection | None = None
        self.engine = create_engine(
            url, creator=self._connect, poolclass=NullPool, isolation_level="AUTOCOMMIT"
        )

    def open(self) -> Connection:
        with suppress(FileExistsError):
            _create_private(self._path)
        with closing(self._connect()) as setup:
            setup.execute("SELECT 1 FROM sqlite_master")  # a file that is no database is left as it is
            # SQLite gives a new side file the mode of the database.
            for path in (self._path, f"{self._path}-wal", f"{self._path}-shm"):
                with suppress(FileNotFoundError):
                    os.chmod(path, _OWNER_ONLY)
            _switch_to_wal(setup)
            DBOS.migrate(self._url.render_as_string())
            # Under the write lock, so that no process sweeps a file away before its maker has locked it.
            setup.execute(self.begin)
            self._sweep()
            _create_private(self._lock_file(self.process))
            self._lock = sqlite3.connect(self._lock_file(self.process), check_same_thread=False)
            self._lock.executescript("PRAGMA journal_mode=OFF; BEGIN EXCLUSIVE")
            setup.rollback()
            return self.engine.connect()

    def is_alive(self, connection: Connection | None, process: str) -> bool:
        if not _PROCESS.fullmatch(process):
            return False
        path = Path(self._lock_file(process))
        try:
            with closing(sqlite3.connect(f"{path.as_uri()}?mode=ro", uri=True, timeout=0)) as probe:
                probe.execute("SELECT 1 FROM sqlite_master")
        except sqlite3.OperationalError:
            return path.exists()
        return False

    def close(self) -> None:
        if self._lock is not None:
            self._lock.close()
            Path(self._lock_file(self.process)).unlink(missing_ok=True)

    def disown(self) -> None:
        """A child inherits none of SQLite's locks."""

    def _connect(self) -> sqlite3.Connection:
        connection = sqlite3.connect(self._path, timeout=_PATIENCE, check_same_thread=False)
        try:
            connection.executescript("PRAGMA synchronous=FULL; PRAGMA foreign_keys=ON")
        except BaseException:
            connection.close()
            raise
        return connection

    def _lock_file(self, process: str) -> str:
        return f"{self._path}-process-{process}"

    def _sweep(self) -> None:
        for path in glob.glob(glob.escape(self._lock_file("")) + "[0-9a-f]" * 16):
            if not self.is_alive(None, path[-16:]):
                with suppress(OSError):
                    os.unlink(path)


def _create_private(path: str) -> None:
    os.close(os.open(path, os.O_CREAT | os.O_EXCL | os.O_WRONLY, _OWNER_ONLY))


def _switch_to_wal(connection: sqlite3.Connection) -> None:
    """SQLite does not wait for a lock here, as it does elsewhere, when two processes open a new file."""
    deadline = time.monotonic() + _PATIENCE
    while True:
        try:
            connection.execute("PRAGMA journal_mode=WAL")
            return
        except sqlite3.OperationalError as error:
            if error.sqlite_errorcode & 0xFF != sqlite3.SQLITE_BUSY or time.monotonic() > deadline:
                raise
            time.sleep(0.01)
