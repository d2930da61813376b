"""SQLite: one file, its owner's alone. A process shows that it lives by holding a lock on a file beside it.

SQLite's own locks cannot be relied on here: a process loses them when it closes any descriptor of the file, as a
step does that copies or zips the folder. So there is no write-ahead log, which needs them between transactions too,
and each use of the database holds a lock of the kind that `filelock` takes, which has no such flaw.
"""

import glob
import os
import re
import sqlite3
import threading
import time
from contextlib import ExitStack, closing, suppress
from io import FileIO
from pathlib import Path
from typing import Any

from dbos import DBOS
from filelock import FileLock, Timeout, lock_descriptor, unlock_descriptor
from sqlalchemy import URL, Connection, Engine, create_engine, event
from sqlalchemy.exc import DBAPIError
from sqlalchemy.pool import ConnectionPoolEntry

from nbsaga.durable._format_1 import holds_its_lock

_BUSY_TIMEOUT = 30  # seconds
_OWNER_ONLY = 0o600
_PROCESS = re.compile("[0-9a-f]{16}")
_SETTINGS = (
    "PRAGMA synchronous=FULL; PRAGMA fullfsync=ON; PRAGMA foreign_keys=ON; PRAGMA journal_size_limit=1048576"
)


class SQLite:
    dbos_schema: str | None = None
    begin = "BEGIN IMMEDIATE"
    advice = "Name a new file or one that nbsaga made, in a folder that exists and that you may write to."

    def __init__(self, url: URL, process: str) -> None:
        self.process = process
        self._url = url.set(query={"timeout": str(_BUSY_TIMEOUT), **url.query})
        self._path = str(url.database)
        self._life = _lock(self._life_file(process))
        self._gate = _Gate(f"{self._path}-lock")
        self.engine = self._make_engine(isolation_level="AUTOCOMMIT")
        self.dbos_engine = self._make_engine()

    def open(self) -> None:
        with suppress(FileExistsError):
            os.close(os.open(self._path, os.O_CREAT | os.O_EXCL | os.O_WRONLY, _OWNER_ONLY))
        if not os.path.exists(self._gate.path):  # a file that is no database is left with nothing beside it
            self._check_file()
        with self._gate:
            self._check_file()
            # SQLite gives a new side file the mode of the database.
            for suffix in ("", "-journal", "-wal", "-shm"):
                with suppress(FileNotFoundError):
                    os.chmod(self._path + suffix, _OWNER_ONLY)
            DBOS.migrate(self._url.render_as_string())
            for path in glob.glob(glob.escape(self._life_file("")) + "[0-9a-f]" * 16):
                _remove_unless_locked(path)
            self._life.acquire()

    def prepare(self, connection: Connection) -> None:
        """SQLite has no schemas, and one writer at a time."""

    def is_alive(self, connection: Connection, process: str) -> bool | None:
        if not _PROCESS.fullmatch(process):
            return False
        return not _remove_unless_locked(self._life_file(process)) or holds_its_lock(self._path, process)

    def is_lost(self, failure: DBAPIError) -> bool:
        return False

    def close(self) -> None:
        self._gate.close()
        if self._life.is_locked:
            self._life.release()
            Path(self._life.lock_file).unlink(missing_ok=True)

    def disown(self) -> None:
        """`filelock` closes the child's copy of the lock that shows life."""
        self._gate.close()

    def _check_file(self) -> None:
        with closing(sqlite3.connect(self._path, timeout=_BUSY_TIMEOUT)) as probe:
            probe.execute("SELECT 1 FROM sqlite_master")

    def _life_file(self, process: str) -> str:
        return f"{self._path}-owner-{process}"

    def _make_engine(self, **options: Any) -> Engine:
        engine = create_engine(self._url, max_overflow=-1, **options)
        event.listen(engine, "checkout", self._begin_use)
        event.listen(engine, "checkin", self._end_use)
        return engine

    def _begin_use(self, driver: sqlite3.Connection, entry: ConnectionPoolEntry, _: object) -> None:
        assert entry.record_info is not None
        entry.record_info["use"] = use = ExitStack()
        use.enter_context(self._gate)
        if "settings" not in entry.info:
            driver.executescript(_SETTINGS)
            try:
                entry.info["settings"] = driver.execute("PRAGMA journal_mode=PERSIST").fetchall()
            except sqlite3.OperationalError:
                # Another program keeps the file in WAL mode, where only a connection that is closed is safe.
                use.callback(entry.close)

    def _end_use(self, _: object, entry: ConnectionPoolEntry) -> None:
        assert entry.record_info is not None
        entry.record_info.pop("use", ExitStack()).close()


class _Gate:
    """Lets one thread of one process in. Its file stays open, since a `FileLock` would cost a third of each commit."""

    def __init__(self, path: str) -> None:
        self.path = path
        self._file: FileIO | None = None
        self._among_threads = threading.RLock()
        self._depth = 0

    def __enter__(self) -> None:
        with ExitStack() as on_failure:
            on_failure.enter_context(self._among_threads)
            self._file = self._file or FileIO(os.open(self.path, os.O_CREAT | os.O_RDWR, _OWNER_ONLY))
            deadline = time.monotonic() + _BUSY_TIMEOUT
            while not self._depth and not lock_descriptor(self._file.fileno(), blocking=False):
                if time.monotonic() > deadline:
                    raise TimeoutError(f"another process has held {self.path} for {_BUSY_TIMEOUT} seconds")
                time.sleep(0.001)
            self._depth += 1
            on_failure.pop_all()

    def __exit__(self, *_: object) -> None:
        self._depth -= 1
        if not self._depth and self._file is not None and not self._file.closed:
            unlock_descriptor(self._file.fileno())
        self._among_threads.release()

    def close(self) -> None:
        if self._file is not None:
            self._file.close()


def _lock(path: str) -> FileLock:
    return FileLock(path, mode=_OWNER_ONLY, thread_local=False)


def _remove_unless_locked(path: str) -> bool:
    try:
        with _lock(path).acquire(blocking=False):
            pass
    except Timeout:
        return False
    Path(path).unlink(missing_ok=True)
    return True
