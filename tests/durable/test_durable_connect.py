import logging
import os
import sqlite3
import stat
import subprocess
import sys
import threading
import traceback
from contextlib import closing

import pytest
from durable_support import die, sql, statuses, wait_until
from postgres_server import PASSWORD, free_port

import nbsaga
from nbsaga import durable


@nbsaga.saga
async def token(step):
    await step.do("token", lambda: "hunter2-token", sensitive=True)


def all_that_shows(error):
    chain = []
    while error is not None:
        chain.append(repr(error) + "".join(traceback.format_exception(error)))
        error = error.__cause__ or error.__context__
    return "".join(chain)


def python(code):
    return subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=False)


def test_importing_loads_no_dbos():
    result = python("import sys, nbsaga.durable; print({'dbos', 'sqlalchemy', 'pandas'} & set(sys.modules))")
    assert result.stdout == "set()\n"


def test_a_missing_extra_says_how_to_install_it(tmp_path):
    result = python(
        "import sys; sys.modules['dbos'] = sys.modules['sqlalchemy'] = None\n"
        f"from nbsaga import durable; durable.connect('sqlite:///{tmp_path}/a.sqlite')"
    )
    assert result.stderr.endswith(
        'ImportError: durable runs need DBOS. In a clone of nbsaga, run: pip install ".[dbos]"\n'
    )
    assert list(tmp_path.iterdir()) == []


def test_the_open_url_gives_the_open_database_and_another_is_refused(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with durable.connect("sqlite:///a.sqlite") as db:
        assert durable.connect(f" SQLite:///{tmp_path}/a.sqlite\r\n") is db
        with pytest.raises(durable.DurableError, match=r"b\.sqlite.*a\.sqlite is open.*Close it first"):
            durable.connect("sqlite:///b.sqlite")
        assert not (tmp_path / "b.sqlite").exists()
        monkeypatch.chdir("/")
        db.run(token, id="a")
    with durable.connect(f"sqlite:///{tmp_path}/a.sqlite") as again:
        assert statuses(again) == {"a": "complete"}


def test_a_file_name_may_hold_spaces_and_other_scripts(tmp_path):
    with durable.connect(f"sqlite:///{tmp_path}/мои заказы [1] #2 100%.sqlite") as db:
        assert db.run(token).status == "complete"
    assert min(os.listdir(tmp_path)) == "мои заказы [1] #2 100%.sqlite"


def test_a_closed_database_says_so(db):
    db.close()
    db.close()
    for call in (lambda: db.run(token), lambda: db.submit(token), lambda: db.recover(token), db.history):
        with pytest.raises(durable.DurableError, match="is closed"):
            call()
    assert repr(db).endswith(", closed>")


def test_connecting_and_closing_are_silent_and_leave_no_thread(url, caplog, capfd):
    caplog.set_level(logging.INFO)
    threads = set(threading.enumerate())
    with durable.connect(url) as db:
        db.run(token)
        db.submit(token)
        db.work(token, until_idle=True)
        assert PASSWORD not in repr(db)
    assert set(threading.enumerate()) <= threads
    assert [line for line in caplog.messages if not line.endswith("is complete.")] == []
    assert capfd.readouterr() == ("", "")


@pytest.mark.parametrize("exists", [False, True])
def test_a_sqlite_file_and_its_side_files_are_the_owners_alone(tmp_path, exists):
    path = tmp_path / "runs.sqlite"
    umask = os.umask(0)
    try:
        if exists:
            path.touch(0o666)
        with durable.connect(f"sqlite:///{path}") as db:
            db.run(token)
            modes = [stat.S_IMODE(file.stat().st_mode) for file in tmp_path.iterdir()]
    finally:
        os.umask(umask)
    assert modes == [0o600] * 4


def connect_and_die(url):
    durable.connect(url)
    die()


def test_a_dead_processes_side_file_is_swept_away(tmp_path, processes):
    url = f"sqlite:///{tmp_path}/runs.sqlite"
    processes.crash(connect_and_die, url)
    assert len(list(tmp_path.glob("*-owner-*"))) == 1
    durable.connect(url).close()
    assert list(tmp_path.glob("*-owner-*")) == []


def connect_at_once(url, barrier):
    barrier.wait()
    with durable.connect(url) as db:
        db.run(token)


def test_processes_may_make_one_database_at_once(url, processes):
    barrier = processes.context.Barrier(3)
    started = [processes.start(connect_at_once, url, barrier) for _ in range(3)]
    assert list(map(processes.join, started)) == [0, 0, 0]
    assert list(statuses(durable.connect(url)).values()) == ["complete"] * 3


def test_a_file_that_is_no_database_is_left_as_it_is(tmp_path):
    path = tmp_path / "orders.csv"
    path.write_text("id,amount\n" * 100)
    path.chmod(0o644)
    with pytest.raises(durable.DurableError, match=r"cannot open .*orders\.csv: file is not a database"):
        durable.connect(f"sqlite:///{path}")
    assert (path.read_text(), stat.S_IMODE(path.stat().st_mode)) == ("id,amount\n" * 100, 0o644)
    assert list(tmp_path.iterdir()) == [path]


@pytest.mark.parametrize("name", ["missing/runs.sqlite", "."])
def test_a_path_that_cannot_be_a_file_is_named(tmp_path, name):
    mode = tmp_path.stat().st_mode
    with pytest.raises(durable.DurableError, match=f"cannot open .*{tmp_path.name}.*folder that exists"):
        durable.connect(f"sqlite:///{tmp_path}/{name}")
    assert tmp_path.stat().st_mode == mode


def test_a_database_with_other_tables_keeps_them(tmp_path):
    with closing(sqlite3.connect(tmp_path / "shop.sqlite")) as shop:
        shop.executescript("CREATE TABLE orders (id); INSERT INTO orders VALUES (7)")
    with durable.connect(url := f"sqlite:///{tmp_path}/shop.sqlite") as db:
        db.run(token)
    assert sql(url, "SELECT id FROM orders") == [(7,)]


@pytest.mark.parametrize(
    ("template", "says"),
    [
        ("postgresql://saga:{}@127.0.0.1:{}/runs", "cannot open.*refused.*server is up"),
        ("postgres://saga@127.0.0.1:{1}/runs?password={0}", "cannot open.*refused"),
        ("postgresql://saga:{}@127.0.0.1:{}/runs?colour=red", "cannot open.*colour"),
        ("postgresql://saga:x@{}@127.0.0.1:{}/runs", "%40"),
        ("postgresql://saga:{}/runs", "malformed"),
        ("postgresql:/saga:{}@127.0.0.1:{}/runs", "malformed"),
        ("host=127.0.0.1 password={} port={}", "malformed"),
        ("postgresql://saga:{}@127.0.0.1:{}", "names no database"),
        ("mysql://saga:{}@127.0.0.1:{}/runs", "SQLite or Postgres"),
        ("sqlite://saga:{}@/runs", "names a file"),
        ("sqlite://", "names a file"),
        ("sqlite:///:memory:", "names a file"),
        ("runs.sqlite", "sqlite:///"),
    ],
)
def test_a_url_that_leads_nowhere_gives_a_clear_error_without_its_password(template, says, caplog, capfd):
    caplog.set_level(logging.DEBUG)
    url = template.format(PASSWORD, free_port())
    with pytest.raises((durable.DurableError, nbsaga.ConfigError), match=says) as raised:
        durable.connect(url)
    assert PASSWORD not in all_that_shows(raised.value) + caplog.text + "".join(capfd.readouterr())


@pytest.mark.postgres
def test_a_wrong_password_is_named_but_not_shown(postgres, caplog):
    caplog.set_level(logging.DEBUG)
    url = postgres.new_url().replace(PASSWORD, PASSWORD * 2)
    with pytest.raises(durable.DurableError, match="password authentication failed") as raised:
        durable.connect(url)
    assert PASSWORD not in all_that_shows(raised.value) + caplog.text


def fork_a_child_and_die(url, path):
    db = durable.connect(url)

    def fork():
        if os.fork() == 0:
            try:
                db.history()
            except durable.DurableError as error:
                path.write_text(str(error))
            wait_until(lambda: not path.exists(), 30)
            os._exit(0)
        wait_until(path.exists)
        assert len(db.history()) == 1
        die()

    @nbsaga.saga(name="token")
    async def forks(step):
        await step.do("token", fork)

    db.run(forks)


def test_a_forked_child_neither_uses_the_database_nor_keeps_its_dead_parents_runs(
    url, db, processes, tmp_path
):
    path = tmp_path / "child"
    processes.start(fork_a_child_and_die, url, path)
    try:
        wait_until(lambda: len(db.recover(token)) == 1, 20)
        assert "before this process forked" in path.read_text()
    finally:
        path.unlink(missing_ok=True)
