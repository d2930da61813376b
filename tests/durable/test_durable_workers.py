"""The queue, its workers, and events from other processes."""

import asyncio
import collections
import contextlib
import os
import signal
import subprocess
import sys
import threading
import time

import pytest
from durable_support import Effects, die, events, sql, statuses, wait_until
from postgres_server import PASSWORD

import nbsaga
from nbsaga import durable
from nbsaga.durable import _connection, _postgres, _worker

sqlite_only = pytest.mark.parametrize("url", ["sqlite"], indirect=True)


def transfer(effects, after_debit=lambda number: None):
    async def post(ctx, what, number):
        await asyncio.sleep(0.002)
        if what == "credit" and number % 10 == 0:
            raise nbsaga.NonRetryableError("account closed")
        effects.add(what, number, ctx.key, os.getpid())
        if what == "debit":
            after_debit(number)

    config = {"retries": {"limit": 1, "delay": 0}}

    @nbsaga.saga(config=config, rollback_config=config)
    async def transfer(step, number):
        await step.do(
            "debit", lambda ctx: post(ctx, "debit", number), rollback=lambda ctx: post(ctx, "refund", number)
        )
        await step.do("credit", lambda ctx: post(ctx, "credit", number))

    return transfer


def serve_transfers(url, path, barrier):
    def after_debit(number):
        # Whichever worker gets this run: SQLite's lock is not fair, so a given one may get few.
        if number == 57 and [effect[1] for effect in Effects(path).all()].count(number) == 1:
            die()

    # On a crowded machine, a restart takes its time.
    _connection.LONGEST_OUTAGE, _postgres.TIME_TO_RECONNECT = 60, 4
    with durable.connect(url) as db:
        barrier.wait()
        db.work(transfer(Effects(path), after_debit))


def unfinished(url):
    return sql(url, "SELECT count(*) FROM nbsaga.nbsaga_runs WHERE status IN ('queued', 'running')")[0][0]


def test_three_workers_serve_the_queue_while_one_is_killed_and_the_server_restarts(
    url, db, processes, effects, request
):
    saga = transfer(effects)
    total = 1000 if url.startswith("postgres") else 200
    ids = [db.submit(saga, {"number": number}) for number in range(total)]
    barrier = processes.context.Barrier(3)
    workers = [processes.start(serve_transfers, url, effects.path, barrier) for _ in range(3)]
    if url.startswith("postgres"):
        wait_until(lambda: len(effects.all()) > total / 2, 240)
        request.getfixturevalue("postgres").stop()
        request.getfixturevalue("postgres").start()
    wait_until(lambda: time.sleep(0.2) or unfinished(url) == 0, 240)
    for worker in workers:
        worker.terminate()
    killed, *_ = sorted(workers, key=processes.join)
    assert sorted(worker.exitcode for worker in workers) == [-signal.SIGKILL, 0, 0]

    assert sql(url, "SELECT 1 FROM dbos.workflow_status WHERE status = 'ERROR'") == []
    history = db.history()
    assert [(run.id, run.status) for run in history] == [
        (run_id, "complete" if number % 10 else "rolled_back") for number, run_id in enumerate(ids)
    ]
    journal = history.journal
    assert sorted(journal.loc[journal["event"] == "run_ended", "run_id"]) == sorted(ids)
    assert (journal["event"] == "recovered").any()
    posts = collections.defaultdict(list)
    for what, number, key, pid in effects.all():
        posts[what, number].append((key, pid))
    assert set(posts) == {(w, n) for n in range(total) for w in ("debit", "credit" if n % 10 else "refund")}
    # Only an attempt that the kill cut short is made again, and with the same key.
    repeated = [each for each in posts.values() if len(each) > 1]
    assert repeated
    for (key, pid), (again, _) in repeated:
        assert (again, pid) == (key, killed.pid)


@sqlite_only
def test_a_worker_keeps_to_its_concurrency_and_sleepers_hold_no_place(db):
    at_work, most, order = set(), [], []

    async def work(number):
        at_work.add(number)
        most.append(len(at_work))
        await asyncio.sleep(0.02)
        at_work.remove(number)

    @nbsaga.saga
    async def job(step, number):
        if number < 3:
            await step.wait_for_event("last", type="done")
            return
        await step.do("work", lambda: order.append(number) or work(number))
        if number == 9:
            await step.do("tell", lambda: [db.send_event(str(waiter), "done") for waiter in range(3)])

    for number in range(10):
        db.submit(job, {"number": number}, id=str(number))
    db.work(job, concurrency=2, until_idle=True)
    assert (max(most), sorted(order)) == (2, list(range(3, 10)))
    assert set(statuses(db).values()) == {"complete"}


def die_in_an_old_version(url):
    @nbsaga.saga(name="transfer")
    async def old(step, number):
        await step.do("withdraw", die)

    durable.connect(url).run(old, {"number": 1}, id="old")


def test_runs_that_cannot_be_served_block_nothing_and_are_not_retried_in_a_hot_loop(
    url, db, processes, effects, caplog
):
    processes.crash(die_in_an_old_version, url)
    saga = transfer(effects)
    db.submit(saga, {"number": 1}, id="damaged")
    sql(url, "UPDATE nbsaga.nbsaga_runs SET header = '' WHERE id = 'damaged'")
    db.submit(saga, {"number": 2}, id="good")
    threading.Timer(1.8, db.close).start()

    db.work(saga, concurrency=1)

    assert [effect[:2] for effect in effects.all()] == [("debit", 2), ("credit", 2)]
    assert sorted(record.args[0] for record in caplog.records) == ["damaged", "old"]
    assert sql(url, "SELECT owner FROM nbsaga.nbsaga_runs") == [(None,)] * 3


def with_a_service(connect, act):
    @nbsaga.saga(config={"retries": {"limit": 1, "delay": 0}})
    async def with_a_service(step):
        await step.enter(connect())
        await step.do("act", act)

    return with_a_service


def die_with_a_service(url):
    durable.connect(url).run(with_a_service(contextlib.nullcontext, die))


@sqlite_only
def test_a_worker_comes_back_to_a_run_whose_service_was_down(url, db, processes, caplog, monkeypatch):
    processes.crash(die_with_a_service, url)
    monkeypatch.setattr(_worker, "_FIRST_SET_ASIDE", 0)
    tries = []

    def connect():
        tries.append(None)
        if len(tries) < 3:
            raise ConnectionError("down")
        return contextlib.nullcontext()

    db.work(with_a_service(connect, lambda: None), until_idle=True)
    assert list(statuses(db).values()) == ["complete"]
    assert caplog.text.count("ConnectionError: down") == 1


@pytest.mark.postgres
@pytest.mark.parametrize("url", ["postgres"], indirect=True)
def test_a_worker_outlives_an_outage_and_finishes_the_run_that_it_cut_short(
    postgres, db, effects, caplog, monkeypatch
):
    monkeypatch.setattr(_connection, "LONGEST_OUTAGE", 0)
    restart = threading.Timer(1.5, postgres.start)

    def after_debit(number):
        if len(effects.all()) == 1:
            postgres.stop()
            restart.start()

    saga = transfer(effects, after_debit)
    db.submit(saga, {"number": 1})
    worker = threading.Thread(target=db.work, args=[saga])
    worker.start()
    wait_until(lambda: "credit" in effects.names())
    db.close()
    worker.join()
    assert effects.names() == ["debit", "debit", "credit"]
    assert caplog.text.count("keep trying") == 1
    assert PASSWORD not in caplog.text


def approvals():
    @nbsaga.saga
    async def approvals(step):
        return [await step.wait_for_event("approval", type="approved") for _ in range(3)]

    return approvals


def serve_approvals(url):
    durable.connect(url).work(approvals())


def received(db):
    return events(db.history()[0]).count("event_received")


def test_events_reach_a_run_once_whether_it_is_queued_served_or_dead(url, db, processes):
    run_id = db.submit(approvals())
    db.send_event(run_id, "approved", ("early", b"1"))
    worker = processes.start(serve_approvals, url)
    wait_until(lambda: received(db) == 1)

    async def send():
        db.start(approvals(), id=run_id).send_event("approved", "live")

    asyncio.run(send())
    wait_until(lambda: len(db.history()[0].steps) == 3)
    worker.kill()
    db.send_event(run_id, "approved", "live")
    with pytest.raises(TypeError, match="payload of event 'approved' cannot be stored"):
        db.send_event(run_id, "approved", object())

    assert db.run(approvals(), id=run_id).result() == [("early", b"1"), "live", "live"]
    assert received(db) == 3
    with pytest.raises(RuntimeError, match="has ended"):
        db.send_event(run_id, "approved")


MODULE = """
import asyncio, time
from pathlib import Path
import nbsaga

def note(text):
    with open("effects", "a") as file:
        file.write(f'["{text}"]\\n')

async def pack(blocks):
    note("packing")
    while not Path("go").exists():
        time.sleep(0.01) if blocks else await asyncio.sleep(0.01)
    note("packed")

@nbsaga.saga
async def parcel(step, blocks=False):
    await step.do("pack", lambda: pack(blocks), rollback=lambda: note("unpacked"))
    await step.do("send", lambda: note("sent"))

@nbsaga.saga
async def sleeper(step):
    await step.sleep("nap", "1 hour")
"""


@pytest.fixture
def shop(tmp_path, monkeypatch):
    (tmp_path / "shop.py").write_text(MODULE)
    monkeypatch.chdir(tmp_path)
    namespace = {"__name__": "shop"}
    exec(MODULE, namespace)
    return namespace


@pytest.fixture
def command(shop):
    started = []

    def start(*arguments):
        line = [sys.executable, "-m", "nbsaga.durable", *arguments]
        started.append(subprocess.Popen(line, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True))
        return started[-1]

    yield start
    for process in started:
        with process:
            process.kill()


def test_sigterm_lets_the_running_attempt_end_and_leaves_the_rest_to_others(
    url, db, shop, command, effects, tmp_path
):
    db.submit(shop["sleeper"], id="asleep")
    db.submit(shop["parcel"], id="packing")
    worker = command("shop", "--db", url)
    wait_until(lambda: effects.names() == ["packing"])
    worker.terminate()
    time.sleep(0.2)
    db.submit(shop["parcel"], id="queued")
    (tmp_path / "go").touch()
    log, _ = worker.communicate()

    assert (worker.returncode, effects.names()) == (0, ["packing", "packed"])
    serving, *runs, stopped = (line.split(maxsplit=2)[2] for line in log.splitlines())
    assert serving.startswith("INFO nbsaga: serving") and stopped == "INFO nbsaga: stopped"
    assert all(line.startswith("INFO") and line.endswith("left for a recovery.") for line in runs)
    assert any("'packing'" in line for line in runs)
    assert PASSWORD not in log
    db.work(shop["parcel"], until_idle=True)
    assert statuses(db) == {"asleep": "running", "packing": "complete", "queued": "complete"}
    assert sorted(effects.names()) == ["packed", "packed", "packing", "packing", "sent", "sent"]


@sqlite_only
@pytest.mark.parametrize("blocks", [False, True])
def test_a_second_signal_stops_at_once_and_the_attempt_is_undone_later(
    url, db, shop, command, effects, blocks
):
    db.submit(shop["parcel"], {"blocks": blocks})
    worker = command("shop.py", "--db", url)
    wait_until(lambda: effects.names() == ["packing"])
    for _ in range(2):
        worker.send_signal(signal.SIGINT)
        time.sleep(0.2)
    log, _ = worker.communicate(timeout=20)

    assert (worker.returncode, len(log.splitlines()), effects.names()) == (130, 2, ["packing"])
    assert log.endswith("its record is left for a recovery.\n")
    (run,) = db.recover(shop["parcel"])
    assert (type(run.error), effects.names()) == (nbsaga.UnknownOutcomeError, ["packing", "unpacked"])


@pytest.mark.parametrize(
    ("arguments", "says"),
    [
        ("shpo --db sqlite:///a.sqlite", "no module 'shpo'"),
        ("json --db sqlite:///a.sqlite", "has no saga"),
        ("shop --db sqlite:///shop.py", "not a database"),
        (f"postgresql://saga:{PASSWORD}@127.0.0.1/runs --db shop", "after --db"),
        (f"shop postgresql://saga:{PASSWORD}@127.0.0.1/runs --db x", "after --db"),
    ],
)
def test_the_command_explains_a_mistake(command, arguments, says):
    process = command(*arguments.split())
    log, _ = process.communicate()
    assert process.returncode in (1, 2)
    assert says in log
    assert "Traceback" not in log and PASSWORD not in log
