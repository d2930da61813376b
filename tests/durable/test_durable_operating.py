"""Looking after stored runs from another process: `get`, `terminate` and `history`."""

import asyncio
import time

import pytest
from durable_support import Effects, die, statuses, wait_until
from IPython.lib.pretty import pretty

import nbsaga
from nbsaga import durable

sqlite_only = pytest.mark.parametrize("url", ["sqlite"], indirect=True)


def order(effects, name="order"):
    async def hold(how):
        effects.add("holding")
        die() if how == "dies" else await asyncio.sleep(60)

    async def undo(what):
        await asyncio.sleep(0.3 if "slow undos" in effects.names() else 0)
        effects.add(what)

    @nbsaga.saga(name=name)
    async def order(step, how=None):
        await step.do("reserve", lambda: effects.add("reserve"), rollback=lambda: undo("release"))
        await step.do("charge", lambda: effects.add("charge"), rollback=lambda: undo("refund"))
        if how == "waits":
            await step.wait_for_event("approval", type="approved")
        elif how == "blocks":
            for _ in range(6000):
                await step.do("block", lambda: time.sleep(0.01))
        elif how is not None:
            await step.do("hold", lambda: hold(how), config={"retries": {"limit": 1, "delay": 0}})
        await step.do("ship", lambda: effects.add("ship"))

    return order


def run_order(url, path, how, run_id="a"):
    with durable.connect(url) as db:
        db.run(order(Effects(path)), {"how": how}, id=run_id)


def wait_for_steps(db, steps):
    wait_until(lambda: "a" in (stored := db.history()) and len(stored["a"].steps) >= steps)


def test_get_gives_one_stuck_run_ready_and_takes_up_no_other(url, db, processes, effects):
    processes.crash(run_order, url, effects.path, "dies", "crashed")
    db.run(order(effects), id="a", faults=["ship", "undo:charge"])
    before = len(effects.all())

    run = db.get(order(effects), "a")

    assert (run.status, run.owed, len(effects.all())) == ("stuck", [("charge", 1), ("reserve", 1)], before)
    assert run.rollback().status == "rolled_back"
    assert effects.names()[before:] == ["refund", "release"]
    assert statuses(db) == {"crashed": "running", "a": "rolled_back"}
    with pytest.raises(nbsaga.ConfigError, match="saga 'order', not 'other'"):
        db.get(order(effects, "other"), "a")


@sqlite_only
@pytest.mark.parametrize("is_async", [False, True])
@pytest.mark.parametrize(("how", "undos"), [({}, ["refund", "release"]), ({"skip": "charge"}, ["release"])])
def test_a_dead_processes_run_is_got_as_it_is_and_rolls_back_without_going_forward(
    url, db, processes, effects, how, undos, is_async
):
    processes.crash(run_order, url, effects.path, "dies")
    run = db.get(order(effects), "a")
    assert (run.status, len(effects.all())) == ("running", 3)
    with pytest.raises(TypeError, match="skipp"):
        run.rollback(skipp="charge")
    assert statuses(db) == {"a": "running"}

    assert (asyncio.run(run.rollback_async(**how)) if is_async else run.rollback(**how)) is run

    assert (run.status, type(run.error)) == ("rolled_back", nbsaga.TerminatedError)
    assert (effects.names()[3:], statuses(db)) == (undos, {"a": "rolled_back"})


@sqlite_only
def test_get_does_not_wait_for_a_live_run_and_await_does(url, db, processes, effects):
    processes.start(run_order, url, effects.path, "waits")
    wait_for_steps(db, 3)
    run = db.get(order(effects), "a")
    assert "waiting for approved" in pretty(run)
    assert "Run a waits for approved" in pretty(db.history())
    with pytest.raises(RuntimeError, match=r"still running.*terminate"):
        run.rollback()
    run.send_event("approved")

    async def main():
        assert (await run).status == "complete"
        own = db.start(order(effects), {"how": "waits"}, id="own")
        assert db.get(order(effects), "own") is own
        db.terminate("own")
        assert type((await own).error) is nbsaga.TerminatedError

    asyncio.run(main())


@pytest.mark.parametrize("how", ["waits", "works", "blocks"])
def test_terminate_reaches_a_live_run_and_rolls_it_back_however_often_it_is_sent(
    url, db, processes, effects, how
):
    effects.add("slow undos")
    process = processes.start(run_order, url, effects.path, how)
    wait_for_steps(db, 3)
    while process.is_alive():
        db.terminate("a")
        time.sleep(0.1)
    assert effects.names()[-2:] == ["refund", "release"]
    run = db.get(order(effects), "a")
    assert (run.status, type(run.error)) == ("rolled_back", nbsaga.TerminatedError)


@sqlite_only
def test_terminate_without_a_rollback_leaves_the_undos_owed_and_stops_no_later_walk(
    url, db, processes, effects
):
    effects.add("slow undos")
    process = processes.start(run_order, url, effects.path, "waits")
    wait_for_steps(db, 3)
    for _ in range(20):
        db.terminate("a", rollback=False)
    processes.join(process)
    assert (statuses(db), effects.names()[1:]) == ({"a": "stuck"}, ["reserve", "charge"])
    assert db.get(order(effects), "a").rollback().status == "rolled_back"


def test_a_terminated_run_of_a_dead_process_is_not_retried_by_the_worker_that_takes_it_up(
    url, db, processes, effects
):
    processes.crash(run_order, url, effects.path, "dies")
    db.terminate("a")
    db.work(order(effects), until_idle=True)
    assert (effects.names()[3:], statuses(db)) == (["refund", "release"], {"a": "rolled_back"})


def test_terminate_ends_a_queued_run_at_once_and_leaves_an_ended_one_alone(db, effects):
    saga = order(effects)
    db.run(saga, id="ended")
    db.submit(saga, id="queued")
    for run_id in ("ended", "queued"):
        db.terminate(run_id)
    assert statuses(db) == {"ended": "complete", "queued": "failed"}
    db.submit(saga, id="next")
    db.work(saga, until_idle=True)
    assert type(db.run(saga, id="queued").error) is nbsaga.TerminatedError
    assert effects.names() == ["reserve", "charge", "ship"] * 2


def test_history_filters_by_status_and_saga_and_keeps_the_newest(db, effects, monkeypatch):
    monkeypatch.setattr("nbsaga.durable._tables._AT_ONCE", 2)
    saga, other = order(effects), order(effects, "other")
    db.run(saga, id="1")
    db.run(other, id="2")
    db.run(saga, id="3", faults=["ship", "undo:*"])
    db.submit(saga, id="4")
    db.run(saga, id="5")

    async def main():
        paused = db.start(saga, id="6")
        paused.pause()
        await asyncio.sleep(0.01)
        for filters, ids in [
            ({}, "123456"),
            ({"status": "complete"}, "125"),
            ({"status": ["stuck", "running"]}, "34"),
            ({"status": "paused"}, "6"),
            ({"status": "running", "limit": 1}, "4"),
            ({"saga": other}, "2"),
            ({"saga": "order", "status": "complete"}, "15"),
            ({"limit": 3}, "456"),
            ({"limit": 0}, ""),
        ]:
            assert "".join(run.id for run in db.history(**filters)) == ids, filters

    asyncio.run(main())


@sqlite_only
def test_a_stored_stuck_run_gives_its_rollback_errors_and_says_how_to_finish_it(db, effects):
    saga = nbsaga.saga(order(effects).__wrapped__, on_rollback_error="continue")
    live = db.run(saga, id="a", faults=["ship", "undo:*"])
    assert len(live.rollback_errors) == 2
    assert repr(db.history()["a"].rollback_errors) == repr(live.rollback_errors)
    live.rollback(skip="reserve", replace={"charge": lambda: 1 / 0})

    stored = db.history()["a"]

    assert {step: type(error) for step, error in stored.rollback_errors.items()} == {
        ("charge", 1): ZeroDivisionError
    }
    assert "db.get(order, 'a').rollback()" in pretty(stored)
    with pytest.raises(RuntimeError, match=r"db\.get\(order, 'a'\)"):
        stored.rollback()
