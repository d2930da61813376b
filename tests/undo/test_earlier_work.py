"""What an earlier run has kept survives, however that run came about."""

import asyncio
import sqlite3
from contextlib import closing, suppress

import pandas as pd
import pytest
from effects import boom, run

import nbsaga
from nbsaga import undo


@pytest.fixture
def topics(monkeypatch):
    monkeypatch.setattr(nbsaga.history, "_keeps_ended", True)
    nbsaga.history.clear()
    yield set()
    for each in nbsaga.history:
        if each.status in ("stuck", "open"):
            each.rollback(skip="*")
    nbsaga.history.clear()


@pytest.fixture
def provision(topics, tmp_path):
    @nbsaga.saga
    async def provision(step, commits=False):
        await step.do("topic", lambda: topics.add("orders"), rollback=topics.clear)
        await step.do("folder", (tmp_path / "out").mkdir)
        if commits:
            await step.commit()
            boom()

    return provision


def test_a_run_that_failed_after_its_commit_counts_as_an_earlier_one(provision, topics):
    statuses = [provision.run({"commits": True}).status for _ in range(2)]
    assert (statuses, topics) == (["failed", "stuck"], {"orders"})


@pytest.mark.parametrize("order", [("alone", "called"), ("called", "alone")], ids=" then ".join)
def test_a_saga_counts_whether_it_ran_alone_or_was_called(provision, topics, order):
    @nbsaga.saga
    async def caller(step):
        await provision()

    statuses = [{"alone": provision, "called": caller}[way].run().status for way in order]
    assert (statuses, topics) == (["complete", "stuck"], {"orders"})


def test_an_open_run_stops_as_a_whole_when_earlier_cells_may_have_met_a_finished_one(topics, tmp_path):
    async def run_all():
        migration = nbsaga.begin("migration")
        async with migration.scope("topic") as step:
            await step.do("add", lambda: topics.add("orders"), rollback=topics.clear)
        with suppress(FileExistsError):
            async with migration.scope("folder") as step:
                await step.do("make", (tmp_path / "out").mkdir)
        return migration

    asyncio.run(run_all()).finish()
    second = asyncio.run(run_all())
    assert (second.status, second.owed) == ("stuck", [("topic/add", 1)])
    assert (second.rollback(skip="*").status, topics) == ("rolled_back", {"orders"})


def test_beginning_a_run_again_names_the_one_that_is_still_open(topics, caplog):
    first = nbsaga.begin("migration")
    nbsaga.begin("migration")
    assert f"nbsaga.history[{first.id!r}].rollback()" in caplog.text


def test_a_duplicate_among_its_own_rows_does_not_save_a_new_table():
    with closing(sqlite3.connect(":memory:")) as db:

        def tables():
            return db.execute("select name from sqlite_master where type = 'table'").fetchall()

        async def workflow(step):
            await step.do(
                "load",
                lambda: pd.DataFrame({"id": [1, 1]}).to_sql("new", db, dtype={"id": "integer primary key"}),
                rollback=undo.if_new(tables, lambda: db.execute("drop table new").close()),
            )

        assert (run(workflow).status, tables()) == ("rolled_back", [])


def test_what_a_ready_undo_reads_stays_out_of_the_journal():
    settings = {"region": "eu", "password": "hunter2"}

    async def workflow(step):
        restore = undo.value(lambda: settings, settings.update)
        await step.do("move", lambda: settings.update(region="us"), rollback=restore)
        boom()

    ran = run(workflow)
    assert settings["region"] == "eu" and "hunter2" not in ran.journal.to_csv()


@pytest.mark.parametrize("mode", ["delete", "wal"])
def test_the_file_of_a_database_that_is_open_is_not_put_back(tmp_path, mode):
    file, connections = tmp_path / "app.db", []

    def connect():
        connections.append(sqlite3.connect(file, isolation_level=None))
        return connections[-1]

    async def workflow(step):
        await step.do(
            "insert", lambda: connect().execute("insert into t values (1)").close(), rollback=undo.path(file)
        )
        boom()

    connect().executescript(f"pragma journal_mode = {mode}; create table t (x)")
    refused = run(workflow)
    assert "is open" in str(refused.error) and len(connections) == 1

    connections.pop().close()
    stuck = run(workflow)
    assert stuck.status == "stuck" and "Close its connections" in str(stuck.rollback_errors["insert", 1])
    connections.pop().close()
    assert stuck.rollback().status == "rolled_back"
    with closing(connect()) as db:
        assert db.execute("select * from t").fetchall() == []
