"""The databases that earlier versions wrote, and the move from format 1."""

import json
import sqlite3
from contextlib import ExitStack, closing
from datetime import date
from itertools import count, product
from pathlib import Path

import pytest
import sqlalchemy
from dbos import DBOS, DBOSClient, WorkflowSerializationFormat
from durable_support import die, engine_of, sql, statuses
from format_fixture import CARGO, LABELS, define, define_race, define_release

import nbsaga
from nbsaga import durable

TABLES = {
    1: ["workflow_status", "workflow_input", "streams"],
    2: ["nbsaga_runs", "nbsaga_pages", "nbsaga_inbox"],
}
KEYS = {
    1: ("933e93ff995f9b8b3af836af66aab6f9", "7ddb83f6e155598c7b9751666988c979"),
    2: ("883f1706f095c14e1246c6ca7a38a318", "d5ab9d57716eea07b4e872eb45bada33"),
}
STATUSES = {
    "complete": "complete",
    "rolled-back": "rolled_back",
    "stuck": "stuck",
    "queued": "running",
    "waiting": "running",
    "died-forward": "running",
    "died-in-the-walk": "rolling_back",
}


def load(url, version):
    """A fixture is SQLite's. Postgres gets its rows."""
    is_sqlite = url.startswith("sqlite")
    with closing(sqlite3.connect(url.removeprefix("sqlite:///") if is_sqlite else ":memory:")) as fixture:
        fixture.executescript(Path(__file__).with_name(f"format_{version}.sql").read_text("utf-8"))
        if is_sqlite:
            fixture.execute("PRAGMA journal_mode=WAL" if version == 1 else "")
            return
        DBOS.migrate(url) if version == 1 else durable.connect(url).close()
        fixture.row_factory = sqlite3.Row
        with engine_of(url).begin() as connection:
            for name in TABLES[version]:
                schema = "dbos" if version == 1 else "nbsaga"
                table = sqlalchemy.Table(name, sqlalchemy.MetaData(), schema=schema, autoload_with=connection)
                connection.execute(table.insert(), list(map(dict, fixture.execute(f"SELECT * FROM {name}"))))


@pytest.fixture(params=TABLES)
def version(request):
    return request.param


@pytest.fixture
def db(url, version):
    load(url, version)
    with durable.connect(url) as database:
        yield database


def test_its_history_reads_without_any_code(db):
    assert list(statuses(db, saga="ship").items()) == list(STATUSES.items())
    steps = db.history()["stuck"].steps
    assert steps["step"].tolist() == ["weigh", "book", "book", "quote", "settle", "load"]
    assert steps["rollback_status"].dropna().tolist() == ["failed", "skipped"]
    assert steps["output"].dropna().tolist() == ["<redacted>", "'book north'", "'book south'"]


def test_its_unfinished_runs_are_finished(db):
    effects = []
    runs = db.recover(define(effects))
    assert {run.id: run.status for run in runs} == {
        "stuck": "stuck",
        "waiting": "complete",
        "died-forward": "complete",
        "died-in-the-walk": "stuck",
    }
    assert [effect[0] for effect in effects] == ["load", "load"]
    assert repr(runs["waiting"].output) == repr((CARGO, "rates.csv", [("first", 1), ("second", 2)]))
    assert (type(runs["stuck"].error), runs["stuck"].error.injected) == (nbsaga.StepTimeoutError, True)
    for run_id in ("stuck", "died-in-the-walk"):
        effects.clear()
        assert runs[run_id].rollback().status == "rolled_back"
        assert [effect[::2] for effect in effects] == [("undo book north", "book north")]


def test_its_queued_run_is_served(db):
    saga = define([])
    db.work(saga, until_idle=True)
    assert repr(db.run(saga, id="queued").output) == repr((CARGO, "rates.csv", []))


def test_its_complete_run_is_undone_with_the_keys_that_it_had(db, version):
    effects = []
    db.run(define(effects), id="complete").rollback()
    assert effects == [
        ("undo book south", KEYS[version][0], "book south"),
        ("undo book north", KEYS[version][1], "book north"),
    ]


@pytest.mark.parametrize("version", [2])
def test_its_terminated_run_is_undone_back_to_its_commit_with_what_its_steps_saw(db):
    day = date(2024, 1, 1)
    world = {"built": True, "alias": "v2", day: True}
    (run,) = db.recover(define_release(world))
    assert (run.status, type(run.error)) == ("failed", nbsaga.TerminatedError)
    assert repr(world) == repr({"built": True, "alias": "v1", day: LABELS})


def test_its_close_races_are_seen_as_version_0_1_0_saw_them(tmp_path):
    load(url := f"sqlite:///{tmp_path}/runs.sqlite", 1)
    with closing(sqlite3.connect(tmp_path / "runs.sqlite")) as connection:
        connection.executescript(Path(__file__).with_name("format_1_races.sql").read_text("utf-8"))
    db = durable.connect(url)
    for kind, turns in product(["fallback", "cancel", "queue"], [2, 3]):
        run = db.get(define_race(kind, turns, seen := []), f"{kind}-{turns}")
        assert seen == run.output
        assert run.rollback().status == "rolled_back"


def format_1_texts(url):
    streams = sql(url, 'SELECT value FROM dbos.streams ORDER BY workflow_uuid, key, "offset"')
    return [text for (text,) in streams + sql(url, "SELECT inputs FROM dbos.workflow_input ORDER BY 1")]


def test_the_move_copies_every_page_and_leaves_nothing_that_0_1_0_could_run(url):
    load(url, 1)
    before = sql(url, "SELECT value FROM dbos.streams")
    pages = sql(url, "SELECT workflow_uuid, count(*) FROM dbos.streams WHERE key = 'journal' GROUP BY 1")
    for _ in range(2):
        durable.connect(url).close()

    moved = sql(url, "SELECT json FROM nbsaga.nbsaga_pages UNION ALL SELECT json FROM nbsaga.nbsaga_inbox")
    assert sorted(moved) == sorted(before)
    for left in map(json.loads, format_1_texts(url)):
        assert left.get("positionalArgs", [left]) == [{"format": 2}]
    taken = sql(url, """SELECT workflow_uuid, "offset" FROM dbos.streams WHERE key = 'journal'""")
    assert {*pages, ("nbsaga:queued", 0)} <= set(taken)


def connect_until_killed(url, moment):
    moments = count(1)

    @sqlalchemy.event.listens_for(sqlalchemy.Engine, "before_cursor_execute")
    def tick(connection, cursor, statement, *_):
        if (
            statement.lstrip().startswith(("CREATE", "INSERT", "UPDATE", "COMMIT"))
            and next(moments) == moment
        ):
            die()

    durable.connect(url).close()


def test_a_kill_at_any_write_of_the_move_loses_nothing(url, processes):
    load(url, 1)
    before = format_1_texts(url)
    for moment in count(1):
        if processes.call(connect_until_killed, url, moment) == 0:
            break
        assert format_1_texts(url) == before
    assert moment > 20
    assert statuses(durable.connect(url)) == STATUSES


def connect_at_once(url, barrier):
    barrier.wait()
    assert statuses(durable.connect(url)) == STATUSES


def test_processes_may_move_one_database_at_once(url, processes):
    load(url, 1)
    barrier = processes.context.Barrier(3)
    started = [processes.start(connect_at_once, url, barrier) for _ in range(3)]
    assert list(map(processes.join, started)) == [0, 0, 0]


def test_a_run_of_a_live_process_of_0_1_0_moves_and_is_left_alone_until_that_ends(url):
    load(url, 1)
    ((process,),) = sql(
        url, "SELECT executor_id FROM dbos.workflow_status WHERE workflow_uuid LIKE '%-forward'"
    )
    with ExitStack() as old_process:
        connection = old_process.enter_context(engine_of(url).connect())
        if url.startswith("sqlite"):
            connection.exec_driver_sql("SELECT count(*) FROM streams")
            lock = sqlite3.connect(f"{url.removeprefix('sqlite:///')}-process-{process}")
            old_process.enter_context(closing(lock)).execute("BEGIN EXCLUSIVE")
        else:
            connection.exec_driver_sql(f"SELECT pg_advisory_lock_shared(x'{process}'::bigint)")
        db = durable.connect(url)
        assert statuses(db) == STATUSES
        assert "died-forward" not in db.recover(define([]))
    assert db.run(define([]), id="died-forward").status == "complete"


def test_runs_that_were_damaged_cancelled_or_stored_after_the_move_are_moved_too(url):
    load(url, 1)
    client = DBOSClient(system_database_url=url)
    client.cancel_workflow("nbsaga:stuck")
    client.resume_workflow("nbsaga:waiting")
    sql(url, "UPDATE dbos.streams SET value = '{' WHERE workflow_uuid = 'nbsaga:complete'")
    ((header,),) = sql(url, "SELECT inputs FROM dbos.workflow_input WHERE workflow_uuid = 'nbsaga:queued'")
    with durable.connect(url) as db:
        db.submit(define([]), {"cargo": 1}, id="late")
    options = {"workflow_id": "nbsaga:late", "workflow_name": "ship", "queue_name": "nbsaga"}
    client.enqueue(
        options | {"serialization_type": WorkflowSerializationFormat.PORTABLE},
        *json.loads(header)["positionalArgs"],
    )
    client.destroy()

    with durable.connect(url) as db, pytest.raises(durable.DurableError, match="'complete' cannot be read"):
        db.history()
    assert sql(url, "SELECT id, status FROM nbsaga.nbsaga_runs ORDER BY number")[2:] == [
        ("stuck", "stuck"),
        ("queued", "queued"),
        ("waiting", "running"),
        ("died-forward", "running"),
        ("died-in-the-walk", "running"),
        ("late", "queued"),
        ("late (format 1)", "queued"),
    ]
