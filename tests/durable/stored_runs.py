"""All that the replay tests know of docs/stored-format.md: reading a run's entries, and editing them in SQLite."""

import itertools
import json
import sqlite3
from typing import NamedTuple

from nbsaga import durable

PAGES = "FROM nbsaga_pages JOIN nbsaga_runs ON run = number WHERE id = ?"


class Entry(NamedTuple):
    event: str
    # The step's start order, or 0 for the run.
    step: int
    phase: str | None


class StoredRuns:
    """A database file, and a connection to it beside nbsaga's."""

    def __init__(self, path):
        self.url = f"sqlite:///{path}"
        durable.connect(self.url).close()
        self.connection = sqlite3.connect(path, timeout=30)
        self.connection.execute("PRAGMA journal_mode=TRUNCATE")
        self._numbers = itertools.count(1)

    def new(self):
        return StoredRun(self, f"run-{next(self._numbers)}")

    def delete_all(self):
        with self.connection:
            for table in ("nbsaga_pages", "nbsaga_runs"):
                self.connection.execute(f"DELETE FROM {table}")

    def close(self):
        self.connection.close()


class StoredRun:
    def __init__(self, runs, id):
        self.url, self.id = runs.url, id
        self._runs, self._connection = runs, runs.connection

    def entries(self):
        return [Entry(*row[1:4]) for row in self._rows()]

    def count(self):
        query = f"SELECT total(json_array_length(json, '$.entries')) {PAGES}"
        return int(self._connection.execute(query, [self.id]).fetchone()[0])

    def cut(self, length, seconds_earlier=0):
        """A copy under another id, as if its process had died after so many entries."""
        rows = [[time - seconds_earlier * 10**9, *rest] for time, *rest in self._rows()[:length]]
        status = rows[-1][5] if rows and rows[-1][1] == "run_ended" else "running"
        page = json.dumps({"owner": None, "inbox": 0, "entries": rows})
        copy = self._runs.new()
        with self._connection:
            number = self._connection.execute(
                "INSERT INTO nbsaga_runs (id, status, format, saga, header) "
                "SELECT ?, ?, format, saga, header FROM nbsaga_runs WHERE id = ?",
                [copy.id, status, self.id],
            ).lastrowid
            self._connection.execute("INSERT INTO nbsaga_pages VALUES (?, 0, ?)", [number, page])
        return copy

    def cut_after(self, event, step=None):
        entries = enumerate(self.entries(), 1)
        return self.cut(
            next(n for n, entry in entries if entry.event == event and step in (None, entry.step))
        )

    def fail_to_write(self, event, step):
        """Make the commit that holds this entry fail with "disk full"."""
        self._connection.execute(
            f"""
            CREATE TRIGGER "{self.id}" BEFORE INSERT ON nbsaga_pages
            WHEN new.run = (SELECT number FROM nbsaga_runs WHERE id = '{self.id}') AND EXISTS (
                SELECT 1 FROM json_each(new.json, '$.entries') AS entry
                WHERE json_extract(entry.value, '$[1]') = '{event}' AND json_extract(entry.value, '$[2]') = {step}
            )
            BEGIN SELECT RAISE(ABORT, 'disk full'); END
            """
        )

    def _rows(self):
        pages = self._connection.execute(f"SELECT json {PAGES} ORDER BY position", [self.id])
        return [row for (page,) in pages for row in json.loads(page)["entries"]]
