import multiprocessing
import signal

import pytest
from postgres_server import PostgresServer, find_binaries

pytest.importorskip("dbos", reason="the dbos extra is not installed")

from durable_support import Effects, wait_until_dead

from nbsaga import durable
from nbsaga.durable import _postgres


@pytest.fixture(scope="session")
def postgres():
    if find_binaries() is None:
        pytest.skip("Postgres is not installed")
    # The tests kill processes, not the machine.
    with PostgresServer(fsync=False) as server:
        yield server


@pytest.fixture(params=["sqlite", pytest.param("postgres", marks=pytest.mark.postgres)])
def url(request, tmp_path):
    if request.param == "sqlite":
        return f"sqlite:///{tmp_path}/runs.sqlite"
    return request.getfixturevalue("postgres").new_url()


@pytest.fixture
def db(url):
    with durable.connect(url) as database:
        yield database


@pytest.fixture(autouse=True)
def nothing_left_open():
    yield
    if durable._database._open is not None:
        durable._database._open.close()


@pytest.fixture(autouse=True)
def no_time_to_reconnect(request, monkeypatch):
    """Most tests know that a process is dead, and need not wait to see."""
    if "time_to_reconnect" not in request.fixturenames:
        monkeypatch.setattr(_postgres, "TIME_TO_RECONNECT", 0)


@pytest.fixture
def time_to_reconnect():
    return _postgres.TIME_TO_RECONNECT


@pytest.fixture
def effects(tmp_path):
    return Effects(tmp_path / "effects")


class Processes:
    """Real processes, forked from one that has imported DBOS already."""

    def __init__(self):
        self.context = multiprocessing.get_context("forkserver")
        self.context.set_forkserver_preload(["pytest", "psycopg", "nbsaga.durable._worker"])
        self.started = []

    def start(self, function, *args):
        process = self.context.Process(target=function, args=args)
        process.start()
        self.started.append(process)
        return process

    def join(self, process):
        process.join(60)
        assert process.exitcode is not None, "the process did not end"
        return process.exitcode

    def call(self, function, *args):
        return self.join(self.start(function, *args))

    def crash(self, function, url, *args):
        """Run a function that kills its process."""
        is_open = durable._database._open is not None and "closed" not in repr(durable._database._open)
        assert self.call(function, url, *args) == -signal.SIGKILL
        wait_until_dead(url, but=is_open)


@pytest.fixture
def processes():
    processes = Processes()
    yield processes
    for process in processes.started:
        process.kill()
        process.join()
        process.close()
