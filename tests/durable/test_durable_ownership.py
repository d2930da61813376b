"""One process at a time has a run."""

import asyncio
import os
import signal
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import pytest
from durable_support import Effects, die, events, sql, statuses, wait_until, wait_until_dead

import nbsaga
from nbsaga import durable

sqlite_only = pytest.mark.parametrize("url", ["sqlite"], indirect=True)


def order(effects, hold=lambda: None, **options):
    @nbsaga.saga(**options)
    async def order(step, thread=False):
        await step.do(
            "reserve",
            lambda ctx: effects.add("reserve", ctx.run_id),
            rollback=lambda ctx: effects.add("release", ctx.run_id),
        )
        await step.do("hold", hold, thread=thread)
        await step.do("ship", lambda ctx: effects.add("ship", ctx.run_id))
        return "shipped"

    return order


def held_until_told(effects):
    def hold():
        effects.add("holding")
        wait_until(lambda: "go" in effects.names())

    return order(effects, hold)


def run_held(url, path):
    effects = Effects(path)
    try:
        durable.connect(url).run(held_until_told(effects), id="a")
    except durable.DurableError as error:
        effects.add("error", str(error))


@pytest.fixture
def holder(url, db, processes, effects):
    """A live process, in the middle of run "a"."""
    process = processes.start(run_held, url, effects.path)
    wait_until(lambda: "holding" in effects.names())
    return process


def test_a_run_is_left_alone_while_its_process_lives_even_if_that_is_frozen(db, holder, effects):
    os.kill(holder.pid, signal.SIGSTOP)
    assert len(db.recover(order(effects))) == 0
    db.work(order(effects), until_idle=True)
    os.kill(holder.pid, signal.SIGCONT)
    threading.Timer(0.3, effects.add, ["go"]).start()

    run = db.run(order(effects), id="a")

    assert run.output == "shipped"
    assert effects.names() == ["reserve", "holding", "go", "ship"]


@pytest.mark.parametrize("dies", [False, True])
def test_starting_another_processes_run_follows_it_and_takes_over_if_it_dies(db, holder, effects, dies):
    async def main():
        run = db.start(order(effects), id="a")
        await asyncio.sleep(0.2)
        assert (run.status, run.steps["status"].tolist()) == ("running", ["complete", "running"])
        with pytest.raises(RuntimeError, match="only its record"):
            run.pause()
        holder.kill() if dies else effects.add("go")
        assert await run is run
        assert (run.status, run.output) == (("rolled_back", None) if dies else ("complete", "shipped"))
        await run.rollback_async()

    asyncio.run(main())
    assert effects.names() == ["reserve", "holding", *([] if dies else ["go", "ship"]), "release"]
    assert statuses(db) == {"a": "rolled_back"}


def test_a_process_that_only_seemed_dead_starts_nothing_more(url, db, holder, processes, effects, tmp_path):
    if url.startswith("sqlite"):
        (path,) = (p for p in tmp_path.glob("*-owner-*") if db._keeper.tables.process not in p.name)
        path.unlink()
    else:
        sql(url, "SELECT pg_terminate_backend(pid) FROM pg_locks WHERE locktype = 'advisory'")
        wait_until_dead(url)
    assert db.recover(order(effects))["a"].status == "rolled_back"
    journal = events(db.history()["a"])
    effects.add("go")

    assert processes.join(holder) == 0
    assert effects.names() == ["reserve", "holding", "release", "go", "error"]
    assert "another has taken the run over" in effects.all()[-1][1]
    assert events(db.history()["a"]) == journal


def test_this_processes_own_live_run_is_left_alone(db, effects):
    with ThreadPoolExecutor(2) as pool:
        saga = held_until_told(effects)
        first = pool.submit(db.run, saga, id="a")
        wait_until(lambda: "holding" in effects.names())
        second = pool.submit(db.run, saga, id="a")
        assert len(db.recover(saga)) == 0
        db.work(saga, until_idle=True)
        effects.add("go")
        assert first.result() is second.result()
    assert effects.names() == ["reserve", "holding", "go", "ship"]


@sqlite_only
def test_starting_one_id_twice_gives_one_run(db, effects):
    async def main():
        first, second = (db.start(order(effects), id="a") for _ in range(2))
        assert first is second
        await first

    asyncio.run(main())
    assert effects.names() == ["reserve", "ship"]


IDS = [f"run-{number}" for number in range(25)]


def leave_many(url, path):
    async def main():
        db = durable.connect(url)
        runs = [db.start(order(Effects(path), lambda: asyncio.sleep(60)), id=run_id) for run_id in IDS]
        while any(events(run).count("attempt_started") < 2 for run in runs):
            await asyncio.sleep(0.01)
        die()

    asyncio.run(main())


def race(url, path, barrier, how):
    effects = Effects(path)
    saga = order(effects)
    with durable.connect(url) as db:
        if how == "rollback":
            runs = [db.run(saga, id=run_id) for run_id in IDS]
        barrier.wait()
        if how == "recover":
            for run in db.recover(saga):
                effects.add("won", run.id)
        elif how == "rollback":
            for run in runs:
                try:
                    run.rollback()
                except durable.DurableError as error:
                    effects.add("lost", str(error))
        else:
            for run_id in IDS:
                db.submit(saga, id=run_id) if how == "submit" else db.run(saga, id=run_id).result()


def run_race(processes, url, effects, *hows):
    barrier = processes.context.Barrier(len(hows))
    racers = [processes.start(race, url, effects.path, barrier, how) for how in hows]
    assert list(map(processes.join, racers)) == [0] * len(hows)


def once_each(effects, *names):
    found = [effect for effect in effects.all() if effect[0] in names]
    return sorted(found) == sorted((name, run_id) for name in names for run_id in IDS)


def test_two_processes_that_recover_at_once_give_one_winner(url, db, processes, effects):
    processes.crash(leave_many, url, effects.path)
    run_race(processes, url, effects, "recover", "recover")
    assert once_each(effects, "reserve", "release", "won")
    assert statuses(db) == dict.fromkeys(IDS, "rolled_back")


def test_one_id_run_and_submitted_by_several_processes_at_once_runs_once(url, db, processes, effects):
    run_race(processes, url, effects, "run", "run", "submit")
    db.work(order(effects), until_idle=True)
    assert once_each(effects, "reserve", "ship")
    assert statuses(db) == dict.fromkeys(IDS, "complete")


def test_two_processes_that_roll_back_at_once_undo_once(url, db, processes, effects):
    run_race(processes, url, effects, "rollback", "rollback")
    assert once_each(effects, "reserve", "release")
    losses = [effect[1] for effect in effects.all() if effect[0] == "lost"]
    assert len(losses) == len(IDS)
    assert all("taken up elsewhere" in loss for loss in losses)


def leave_a_thread_running(url, path):
    effects = Effects(path)

    @nbsaga.saga(name="order", grace=0)
    async def slow(step):
        await step.do(
            "reserve",
            lambda: wait_until(lambda: "go" in effects.names()) or effects.add("reserve"),
            config={"timeout": 0.01},
            rollback=print,
            thread=True,
        )

    with durable.connect(url) as db:
        effects.add(db.run(slow, id="a").status)
    effects.add("closed")
    time.sleep(120)


def test_an_action_that_still_runs_in_a_thread_is_not_undone_from_elsewhere(url, db, processes, effects):
    processes.start(leave_a_thread_running, url, effects.path)
    wait_until(lambda: "closed" in effects.names())
    saga = order(effects)
    with pytest.raises(durable.DurableError, match="still runs elsewhere"):
        db.recover(saga)["a"].rollback()
    effects.add("go")
    wait_until(lambda: db._keeper.read("a").owner is None)

    assert db.recover(saga)["a"].rollback().status == "rolled_back"
    assert effects.names() == ["stuck", "closed", "go", "reserve", "release"]


@pytest.mark.parametrize("thread", [False, True])
def test_closing_lets_a_running_attempt_end_and_loses_nothing(url, effects, thread, caplog):
    def hold():
        effects.add("holding")
        return time.sleep(0.2) if thread else asyncio.sleep(0.2)

    def main():
        db = durable.connect(url)

        async def start():
            run = db.start(order(effects, hold), {"thread": thread}, id="a")
            db.start(order(effects), id="not begun").pause()
            while "holding" not in effects.names():
                await asyncio.sleep(0.01)
            return run

        loop = asyncio.new_event_loop()
        run = loop.run_until_complete(start())
        db.close()
        loop.close()
        with pytest.raises(nbsaga.TerminatedError, match=r"db\.recover"):
            run.result()

    threads = set(threading.enumerate())
    main()
    assert set(threading.enumerate()) <= threads
    assert (effects.names(), caplog.text) == (["reserve", "holding"], "")
    with durable.connect(url) as db:
        assert [run.status for run in db.recover(order(effects, hold))] == ["complete"] * 2
    assert sorted(effects.names()) == sorted(["reserve", "holding", "ship"] * 2)
    assert len(nbsaga.history) == 0


@sqlite_only
def test_closing_gives_up_on_an_attempt_after_the_grace_and_stops_a_worker_on_another_thread(
    url, db, effects
):
    saga = order(effects, lambda: effects.add("holding") or asyncio.sleep(60), grace=0.1)
    db.submit(saga, id="a")
    with ThreadPoolExecutor(1) as pool:
        worker = pool.submit(db.work, saga)
        wait_until(lambda: "holding" in effects.names())
        db.close()
        worker.result()
    assert effects.names() == ["reserve", "holding"]
    (run,) = durable.connect(url).recover(saga)
    assert (type(run.error), effects.names()[2:]) == (nbsaga.UnknownOutcomeError, ["release"])


@sqlite_only
def test_a_run_cannot_close_its_own_database(db, effects):
    run = db.run(order(effects, db.close))
    assert "cannot close its own database" in str(run.error)
    assert statuses(db) == {run.id: "rolled_back"}
