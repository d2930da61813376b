"""A world that outlives a process, and a look into the database behind nbsaga's back."""

import json
import os
import re
import signal
import time
from pathlib import Path

import sqlalchemy


class Effects:
    """An append-only file, which several processes may share."""

    def __init__(self, path):
        self.path = Path(path)

    def add(self, *effect):
        with self.path.open("a") as file:
            file.write(json.dumps(effect) + "\n")

    def all(self):
        # Another process may be in the middle of the last line.
        *lines, _ = (self.path.read_text() if self.path.exists() else "").split("\n")
        return [tuple(json.loads(line)) for line in lines]

    def names(self):
        return [effect[0] for effect in self.all()]


def die():
    os.kill(os.getpid(), signal.SIGKILL)


def wait_until(condition, patience=60):
    deadline = time.monotonic() + patience
    while not condition():
        assert time.monotonic() < deadline, "waited in vain"
        time.sleep(0.02)


def engine_of(url):
    return sqlalchemy.create_engine(
        url.replace("postgresql:", "postgresql+psycopg:"), poolclass=sqlalchemy.NullPool
    )


def sql(url, statement, **parameters):
    """The schema before a table's name is dropped for SQLite."""
    if url.startswith("sqlite"):
        statement = re.sub(r"\b(dbos|nbsaga)\.", "", statement)
    with engine_of(url).begin() as connection:
        result = connection.execute(sqlalchemy.text(statement), parameters)
        return [tuple(row) for row in result] if result.returns_rows else None


def wait_until_dead(url, but=0):
    """Postgres frees a killed process's lock a moment after the process is gone."""
    locks = (
        "SELECT 1 FROM pg_locks JOIN pg_database ON oid = database "
        "WHERE locktype = 'advisory' AND datname = current_database()"
    )
    if url.startswith("postgres"):
        wait_until(lambda: len(sql(url, locks)) <= but)


def statuses(db, **filters):
    return {run.id: run.status for run in db.history(**filters)}


def events(run):
    return list(run.journal["event"])
