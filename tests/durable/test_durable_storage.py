"""Ordinary acts on the database, and on its server, lose nothing."""

import shutil
import sqlite3
import threading
import time
from contextlib import closing
from pathlib import Path

import pytest
from durable_support import Effects, die, sql, statuses, wait_until

import nbsaga
from nbsaga import durable

sqlite_only = pytest.mark.parametrize("url", ["sqlite"], indirect=True)
postgres_only = pytest.mark.parametrize(
    "url", [pytest.param("postgres", marks=pytest.mark.postgres)], indirect=True
)


def payment(effects, meanwhile=lambda: None):
    @nbsaga.saga
    async def payment(step):
        await step.do(
            "debit",
            lambda ctx: effects.add("debit", ctx.run_id),
            rollback=lambda ctx: effects.add("refund", ctx.run_id),
        )
        await step.do("credit", meanwhile)

    return payment


def wait_for_go(effects):
    effects.add("waiting")
    wait_until(lambda: "go" in effects.names())


def copy_then_run_and_die(url, path, in_wal_mode):
    effects, file = Effects(path), url.removeprefix("sqlite:///")
    with closing(sqlite3.connect(file)) as another:
        if in_wal_mode:
            another.executescript("PRAGMA journal_mode=WAL; CREATE TABLE orders (id)")
        db = durable.connect(url)
        db.run(payment(effects), id="first")
    shutil.copy(file, f"{file}.backup")
    wait_for_go(effects)
    db.run(payment(effects), id="second")
    db.run(payment(effects, die), id="third")


@sqlite_only
@pytest.mark.parametrize("in_wal_mode", [False, True])
def test_a_process_that_copies_its_file_loses_no_later_run(url, processes, effects, in_wal_mode):
    process = processes.start(copy_then_run_and_die, url, effects.path, in_wal_mode)
    wait_until(lambda: "waiting" in effects.names())
    durable.connect(url).close()
    effects.add("go")
    processes.join(process)

    with durable.connect(url) as db:
        db.run(payment(effects), id="second")
        db.recover(payment(effects))
    assert effects.all()[3:] == [("debit", "second"), ("debit", "third"), ("refund", "third")]
    assert statuses(durable.connect(f"{url}.backup")) == {"first": "complete"}


def zip_the_folder(url, path):
    def zip_and_wait():
        shutil.make_archive(f"{path.parent}-archive", "zip", path.parent)
        wait_for_go(Effects(path))

    durable.connect(url).run(payment(Effects(path), zip_and_wait), id="a")


@sqlite_only
def test_a_run_whose_step_zips_the_folder_is_left_alone(url, processes, effects):
    process = processes.start(zip_the_folder, url, effects.path)
    wait_until(lambda: "waiting" in effects.names())
    db = durable.connect(url)
    assert len(db.recover(payment(effects))) == 0
    effects.add("go")
    assert (processes.join(process), statuses(db)) == (0, {"a": "complete"})


def run_while_a_thread_reads_the_file(url, path, barrier):
    def read():
        while True:
            Path(url.removeprefix("sqlite:///")).open("rb").close()
            time.sleep(0.0001)

    with durable.connect(url) as db:
        threading.Thread(target=read, daemon=True).start()
        barrier.wait()
        for _ in range(40):
            db.run(payment(Effects(path))).result()


@sqlite_only
def test_a_thread_that_opens_the_file_during_commits_damages_nothing(url, processes, effects):
    barrier = processes.context.Barrier(2)
    started = [
        processes.start(run_while_a_thread_reads_the_file, url, effects.path, barrier) for _ in range(2)
    ]
    assert list(map(processes.join, started)) == [0, 0]
    assert sql(url, "PRAGMA integrity_check") == [("ok",)]
    assert list(statuses(durable.connect(url)).values()) == ["complete"] * 80


def test_a_deleted_runs_id_is_free_and_its_old_copy_undoes_nothing(url, db, effects):
    first = db.run(payment(effects), id="a")
    sql(url, "DELETE FROM nbsaga.nbsaga_runs")  # in SQLite this leaves the pages
    db.submit(payment(effects), id="a")
    assert db.run(payment(effects), id="a").status == "complete"
    with pytest.raises(durable.DurableError, match="not rolled back"):
        first.rollback()
    assert (effects.names(), statuses(db)) == (["debit", "debit"], {"a": "complete"})


@postgres_only
@pytest.mark.parametrize(("setting", "used"), [("off", "on"), ("remote_apply", "remote_apply")])
def test_commits_wait_for_the_disk_whatever_the_database_sets(url, setting, used):
    durable.connect(url).close()
    sql(url, f"ALTER DATABASE {url.rpartition('/')[2]} SET synchronous_commit = {setting}")
    sql(url, "ALTER TABLE nbsaga.nbsaga_pages ADD setting text DEFAULT current_setting('synchronous_commit')")
    durable.connect(url).run(payment(Effects("/dev/null")))
    assert sql(url, "SELECT DISTINCT setting FROM nbsaga.nbsaga_pages") == [(used,)]


def serve_one_at_a_time(url, path):
    effects = Effects(path)
    with durable.connect(url) as db:
        db.work(payment(effects, lambda: wait_for_go(effects)), concurrency=1, until_idle=True)


@postgres_only
@pytest.mark.parametrize("restarts", [False, True])
def test_a_full_worker_whose_action_blocks_connects_again_and_keeps_its_run(
    url, postgres, db, processes, effects, restarts, time_to_reconnect
):
    db.submit(payment(effects), id="a")
    worker = processes.start(serve_one_at_a_time, url, effects.path)
    wait_until(lambda: "waiting" in effects.names())
    if restarts:
        postgres.stop()
        postgres.start()
    else:
        others = "datname = current_database() AND pid != pg_backend_pid()"
        sql(url, f"SELECT pg_terminate_backend(pid) FROM pg_stat_activity WHERE {others}")

    assert len(db.recover(payment(effects))) == 0
    effects.add("go")
    assert (processes.join(worker), statuses(db)) == (0, {"a": "complete"})


@postgres_only
def test_a_short_outage_stops_no_run(postgres, db, effects):
    restart = threading.Timer(0.5, postgres.start)
    run = db.run(payment(effects, lambda: postgres.stop() or restart.start()))
    restart.join()
    assert statuses(db) == {run.id: "complete"}


def test_a_urls_options_reach_the_driver(url, effects):
    if url.startswith("sqlite"):
        with durable.connect(f"{url}?timeout=0") as db, closing(sqlite3.connect(url[10:])) as another:
            another.execute("BEGIN EXCLUSIVE")
            with pytest.raises(durable.DurableError, match="locked"):
                db.run(payment(effects))
    else:
        with durable.connect(f"{url}?application_name=ops@shop"):
            assert ("ops@shop",) in sql(url, "SELECT application_name FROM pg_stat_activity")
