"""What a record brings back, and what it refuses."""

import asyncio
import time

import pandas as pd
import pytest
from durable_support import Effects, die, events, sql, statuses

import nbsaga
from nbsaga import durable
from nbsaga.durable import _connection
from nbsaga.durable._tables import Tables

sqlite_only = pytest.mark.parametrize("url", ["sqlite"], indirect=True)


def trip(effects, last=lambda: None, first="flight", undo="undo"):
    @nbsaga.saga
    async def trip(step, city="Oslo"):
        for name in (first, "hotel"):
            await step.do(
                name,
                lambda ctx: effects.add(name, ctx.key) or city,
                rollback=lambda ctx: effects.add(f"{undo} {name}", ctx.key, ctx.output),
            )
        return await step.do("pay", last)

    return trip


def die_in_trip(url, path, run_id="a", first="flight"):
    durable.connect(url).run(trip(Effects(path), die, first), {"city": "Rome"}, id=run_id)


def test_connecting_runs_nothing_and_recovering_undoes_with_the_edited_handlers(url, processes, effects):
    processes.crash(die_in_trip, url, effects.path)
    db = durable.connect(url)
    assert statuses(db) == {"a": "running"}
    (_, flight), (_, hotel) = effects.all()

    (run,) = db.recover(trip(effects, undo="cancel"))

    assert (run.id, run.status, type(run.error)) == ("a", "rolled_back", nbsaga.UnknownOutcomeError)
    assert effects.all()[2:] == [("cancel hotel", hotel, "Rome"), ("cancel flight", flight, "Rome")]
    for frame in ("steps", "attempts", "journal"):
        stored, live = (getattr(each, frame) for each in (db.history(), run))
        times = live.select_dtypes(["datetimetz", "timedelta"]).columns
        pd.testing.assert_frame_equal(stored.drop(columns=times), live.drop(columns=times))
        assert all((stored[time] - live[time]).abs().dropna().le("2us").all() for time in times)
    assert "hotel" in db.history()["a"]._repr_html_()
    assert len(db.recover(trip(effects))) == 0


@sqlite_only
def test_other_sagas_runs_are_left_alone(url, db, processes, effects):
    processes.crash(die_in_trip, url, effects.path)
    other = nbsaga.saga(trip(effects).__wrapped__, name="other")
    assert len(db.recover(other)) == 0
    db.work(other, until_idle=True)
    assert (statuses(db), effects.names()) == ({"a": "running"}, ["flight", "hotel"])


def test_changed_steps_run_nothing_and_keep_no_other_run_waiting(url, db, processes, effects):
    processes.crash(die_in_trip, url, effects.path, "old", "train")
    processes.crash(die_in_trip, url, effects.path, "new")
    journal = db.history()["old"].journal

    with pytest.raises(nbsaga.ConfigError, match="'old' was not recovered.*'train'") as raised:
        db.recover(trip(effects))

    assert "Runs recovered: 1; not recovered: 1" in raised.value.__notes__[0]
    assert effects.names()[4:] == ["undo hotel", "undo flight"]
    pd.testing.assert_frame_equal(db.history()["old"].journal, journal)
    # This process lives on, and yet the run is free for one with the right code.
    assert processes.call(recover_trip, url, effects.path, "train") == 0
    assert effects.names()[6:] == ["undo hotel", "undo train"]


def recover_trip(url, path, first):
    with durable.connect(url) as db:
        db.recover(trip(Effects(path), first=first))


@sqlite_only
@pytest.mark.parametrize("status", ["complete", "stuck", "running"])
def test_a_run_whose_steps_have_changed_raises_and_stays_as_it_was(
    url, db, processes, effects, caplog, status
):
    if status == "running":
        processes.crash(die_in_trip, url, effects.path)
    else:
        db.run(trip(effects), id="a", faults=["pay", "undo:*"] if status == "stuck" else ())
    before = db.history()["a"]

    @nbsaga.saga(name="trip")
    async def changed(step, city=None):
        await step.do("flight", print, rollback=lambda: effects.add("wrong"))
        await step.do("boat", print)

    async def main():
        run = db.start(changed, id="a")
        with pytest.raises(nbsaga.ConfigError, match="differ"):
            await run
        with pytest.raises(nbsaga.ConfigError, match="differ"):
            await run.rollback_async()
        return run

    run = asyncio.run(main())
    assert "'a' did not finish here" in caplog.text
    with pytest.raises(nbsaga.ConfigError, match="differ"):
        db.get(changed, "a").rollback()
    for after in (run, db.history()["a"]):
        assert (after.status, after.owed, events(after)) == (status, before.owed, events(before))
    assert effects.names() == ["flight", "hotel"]
    if status == "running":
        assert db.run(trip(effects), id="a").status == "rolled_back"


@sqlite_only
def test_params_that_no_longer_fit_run_nothing(url, db, processes, effects):
    processes.crash(die_in_trip, url, effects.path)

    @nbsaga.saga(name="trip")
    async def renamed(step, town):
        effects.add("ran")

    with pytest.raises(nbsaga.ConfigError, match="no longer fit.*'city'"):
        db.recover(renamed)
    assert effects.names() == ["flight", "hotel"]


@pytest.mark.parametrize(
    ("change", "says"),
    [
        ("nbsaga_runs SET format = 3", "format 3.*Upgrade"),
        ("nbsaga_pages SET json = '{' WHERE position = 3", "record of run 'a' cannot be read"),
    ],
)
def test_a_newer_or_damaged_record_gives_a_clear_error_and_runs_nothing(
    url, db, processes, effects, change, says
):
    processes.crash(die_in_trip, url, effects.path)
    sql(url, f"UPDATE nbsaga.{change}")
    saga = trip(effects)
    for call in (lambda: db.recover(saga), lambda: db.run(saga, id="a"), db.history):
        with pytest.raises(durable.DurableError, match=says):
            call()
    assert effects.names() == ["flight", "hotel"]


def test_a_known_id_gives_that_run_and_repeats_nothing(url, effects):
    saga = trip(effects, lambda: "paid")
    with durable.connect(url) as db:
        run = db.run(saga, {"city": "Oslo"}, id="a")
        assert db.run(saga, {}, id="a") is run
    with durable.connect(url) as db:
        again = db.run(saga, id="a")
        assert (again.status, again.output, again.outputs["hotel"]) == ("complete", "paid", "Oslo")
        assert db.submit(saga, id="a") == "a"
        db.work(saga, until_idle=True)
        for method in (db.run, db.submit):
            with pytest.raises(nbsaga.ConfigError, match="another value of 'city'"):
                method(saga, {"city": "Rome"}, id="a")
            with pytest.raises(nbsaga.ConfigError, match="saga 'trip', not 'other'"):
                method(nbsaga.saga(saga.__wrapped__, name="other"), id="a")
        assert (statuses(db), effects.names()) == ({"a": "complete"}, ["flight", "hotel"])


def test_a_known_id_finishes_a_queued_run_and_a_dead_processes(url, db, processes, effects):
    processes.crash(die_in_trip, url, effects.path)
    saga = trip(effects)
    db.submit(saga, {"city": "Bern"}, id="b")
    assert db.run(saga, id="a").status == "rolled_back"
    assert db.run(saga, id="b").outputs["hotel"] == "Bern"
    db.work(saga, until_idle=True)
    assert effects.names() == ["flight", "hotel", "undo hotel", "undo flight", "flight", "hotel"]


def test_ids_are_taken_as_they_are(db, effects):
    ids = ["a", "A", "a ", "a#1", "nbsaga:a", "'; DROP TABLE nbsaga_runs --", "заказ%_:id"]
    for run_id in ids:
        db.run(trip(effects), id=run_id)
    assert list(statuses(db)) == ids
    assert len(set(effects.all())) == 2 * len(ids)


@sqlite_only
def test_mistakes_raise_before_anything_is_stored(db, effects):
    saga = trip(effects)
    for call, kind, says in [
        (lambda: db.run(saga, {"citi": 1}), TypeError, "Did you mean 'city'"),
        (lambda: db.submit(saga, {"citi": 1}), TypeError, "Did you mean 'city'"),
        (lambda: db.submit(saga, ["Rome"], id="a"), TypeError, "not a dict"),
        (lambda: db.run(saga, id=7), nbsaga.ConfigError, "not text"),
        (lambda: db.run(saga, id="a\0"), nbsaga.ConfigError, "NUL"),
        (lambda: db.run(saga.__wrapped__), TypeError, "@nbsaga.saga"),
        (lambda: db.start(saga), RuntimeError, r"use db\.run"),
        (db.recover, TypeError, r"db\.recover\(transfer"),
        (lambda: db.work([saga]), TypeError, "not a list"),
        (lambda: db.work(saga, trip(effects)), nbsaga.ConfigError, "two sagas are named 'trip'"),
        (lambda: db.work(saga, concurrency=0), nbsaga.ConfigError, "concurrency"),
        (lambda: db.send_event("a", "go"), KeyError, "no run has the id"),
        (lambda: db.terminate("a"), KeyError, "no run has the id"),
        (lambda: db.terminate(saga, "a"), TypeError, r"db\.terminate\(id\)"),
        (lambda: db.get(saga, "a"), KeyError, "no run has the id"),
        (lambda: db.get("a", saga), TypeError, "takes a saga"),
        (lambda: db.history("stuk"), nbsaga.ConfigError, "'stuk'.*stuck"),
        (lambda: db.history(saga=7), nbsaga.ConfigError, "not text"),
        (lambda: db.history(limit=-1), nbsaga.ConfigError, "limit"),
    ]:
        with pytest.raises(kind, match=says):
            call()
    assert (len(db.history()), effects.all()) == (0, [])


def test_a_stuck_run_comes_back_ready_and_a_skip_survives(url, effects):
    with durable.connect(url) as db:
        first = db.run(trip(effects), id="a", faults=["pay", "undo:*"])
        assert first.owed == [("hotel", 1), ("flight", 1)]
        first.rollback(skip="hotel", replace={"flight": lambda: 1 / 0})
    with pytest.raises(durable.DurableError, match="database is closed"):
        first.rollback()
    with durable.connect(url) as db:
        (run,) = db.recover(trip(effects))
        assert (run.status, run.owed) == ("stuck", [("flight", 1)])
        assert [type(error) for error in (run.error, *run.rollback_errors.values())] == [
            nbsaga.InjectedError,
            ZeroDivisionError,
        ]
        assert list(nbsaga.history) == [run]
        assert run.rollback().status == "rolled_back"
        assert db.history().steps["rollback_status"].dropna().tolist() == ["undone", "skipped"]
    assert effects.names() == ["flight", "hotel", "undo flight"]
    assert len(nbsaga.history) == 0


def die_before_the_fault(url, path):
    faults = [nbsaga.Fault("hotel", "slow", delay="1 ms"), "undo:flight"]
    durable.connect(url).run(trip(Effects(path), die), id="a", faults=faults)


@sqlite_only
def test_faults_survive(url, db, processes, effects):
    processes.crash(die_before_the_fault, url, effects.path)
    (run,) = db.recover(trip(effects))
    assert (run.status, run.owed, run.unfired) == ("stuck", [("flight", 1)], [])


def patient(effects):
    def flaky(ctx):
        effects.add("try", ctx.attempt, ctx.key, time.time())
        if ctx.attempt == 1:
            raise ConnectionError

    @nbsaga.saga
    async def patient(step):
        retried = step.do("flaky", flaky, config={"retries": {"limit": 1, "delay": 1.5}})
        await step.sleep("nap", 1.5)
        await retried
        return await step.wait_for_event("approval", type="approved", timeout=1)

    return patient


def die_while_waiting(url, path):
    async def main():
        run = durable.connect(url).start(patient(Effects(path)), id="a")
        await asyncio.sleep(0.5)
        run.send_event("approved", ("by", {"ops"}))
        die()

    asyncio.run(main())


@sqlite_only
def test_sleeps_retry_delays_events_and_keys_survive(url, db, processes, effects):
    processes.crash(die_while_waiting, url, effects.path)
    (run,) = db.recover(patient(effects))
    assert run.output == ("by", {"ops"})
    first, second = effects.all()
    assert (first[1], second[1], first[2]) == (1, 2, second[2])
    assert second[3] - first[3] >= 1.49
    nap = run.steps.set_index("step").loc["nap"]
    assert (nap["attempts"], nap["duration"].total_seconds() >= 1.49) == (1, True)
    assert events(run).count("event_received") == 1


@nbsaga.saga
async def approval(step):
    return await step.wait_for_event("approval", type="approved", timeout=0.3)


def die_as_the_event_comes(url, by_the_database):
    async def main():
        db = durable.connect(url)
        run = db.start(approval, id="a")
        await asyncio.sleep(0.01)
        db.send_event("a", "approved", "yes") if by_the_database else run.send_event("approved", "yes")
        die()

    asyncio.run(main())


@sqlite_only
@pytest.mark.parametrize("by_the_database", [False, True])
def test_an_event_that_came_in_time_counts_however_late_the_recovery(url, db, processes, by_the_database):
    processes.crash(die_as_the_event_comes, url, by_the_database)
    time.sleep(0.3)
    assert db.recover(approval)["a"].result() == "yes"


@sqlite_only
def test_a_late_result_that_cannot_be_stored_is_still_undone(db):
    undone = []

    @nbsaga.saga
    async def late(step):
        await step.do(
            "open",
            lambda: time.sleep(0.05) or object(),
            config={"timeout": 0.01},
            rollback=lambda ctx: undone.append(type(ctx.output)),
            thread=True,
        )

    assert db.run(late).status == "rolled_back"
    assert undone == [object]


@sqlite_only
def test_a_sensitive_output_is_replayed_and_never_shown(url, db):
    def define(seen):
        @nbsaga.saga
        async def login(step):
            await step.do(
                "token", lambda: "hunter2", sensitive=True, rollback=lambda ctx: seen.append(ctx.output)
            )

        return login

    seen = []
    db.run(define([]), id="a")
    run = db.run(define(seen), id="a").rollback()
    assert seen == ["hunter2"]
    for shown in (run, db.history(), db.history()["a"]):
        assert "hunter2" not in shown.journal.to_csv() + shown._repr_html_()


def test_once_the_journal_cannot_be_written_no_further_action_starts(url, db, effects, caplog):
    @nbsaga.saga
    async def trip(step):
        try:
            await step.do(
                "flight", lambda: effects.add("flight"), rollback=lambda: effects.add("undo flight")
            )
            await step.do(
                "break", lambda: sql(url, "ALTER TABLE nbsaga.nbsaga_pages RENAME TO hidden") or "hunter2"
            )
            await step.do("hotel", lambda: effects.add("hotel"))
        finally:
            await step.do("tidy", lambda: effects.add("tidy"))

    with pytest.raises(durable.DurableError, match="failed: .*nbsaga_pages") as raised:
        db.run(trip, id="a")
    assert effects.names() == ["flight"]
    assert "hunter2" not in str(raised.value) + caplog.text

    sql(url, "ALTER TABLE nbsaga.hidden RENAME TO nbsaga_pages")
    assert db.recover(trip)["a"].status == "rolled_back"
    assert effects.names() == ["flight", "tidy", "undo flight"]


@pytest.mark.postgres
@pytest.mark.parametrize("url", ["postgres"], indirect=True)
def test_a_run_goes_on_after_a_restart_of_the_server(postgres, db, effects):
    run = db.run(trip(effects, lambda: postgres.stop() or postgres.start()))
    assert statuses(db) == {run.id: "complete"}
    assert db._keeper.tables.is_alive(db._keeper.tables.process)


@pytest.mark.postgres
@pytest.mark.parametrize("url", ["postgres"], indirect=True)
def test_a_run_stops_while_the_server_is_down(postgres, db, effects, monkeypatch):
    monkeypatch.setattr(_connection, "LONGEST_OUTAGE", 0.2)
    try:
        with pytest.raises(durable.DurableError, match="failed.*refused"):
            db.run(trip(effects, postgres.stop))
    finally:
        postgres.start()
    assert effects.names() == ["flight", "hotel"]
    assert db.get(trip(effects), db.history()[0].id).rollback().status == "rolled_back"


def test_a_page_that_was_committed_before_its_reply_was_lost_counts_once(db, effects, monkeypatch):
    append = Tables.append
    monkeypatch.setattr(Tables, "append", lambda *args: append(*args) and append(*args))
    run = db.run(trip(effects))
    assert (run.status, events(db.history()[0])) == ("complete", events(run))
