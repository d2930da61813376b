import asyncio
import gc
import logging
import weakref

import pandas as pd
import pytest
from production_sagas import SECRET, fail, migrate, order, runs_of_every_kind, secretive, trip

import nbsaga
import nbsaga.durable


def test_a_subscriber_gets_the_rows_of_the_journal(heard):
    journal = nbsaga.History(runs_of_every_kind()).journal
    assert list(nbsaga.JournalEvent._fields) == list(journal.columns)
    rows = [tuple(None if pd.isna(cell) else cell for cell in row) for row in journal.itertuples(index=False)]
    assert heard == rows
    assert SECRET not in str(heard)


def test_it_hears_runs_that_began_before_it_and_nothing_once_stopped():
    events = []

    async def main():
        complete, live = await order.start(), order.start()
        stop = nbsaga.subscribe(events.append)
        await live
        await complete.rollback_async()
        stop()
        stop()
        await live.rollback_async()
        await order()

    asyncio.run(main())
    assert (events[0].event, events[0].seq) == ("step_started", 2)
    assert [each.detail for each in events if each.event == "run_ended"] == ["complete", "rolled_back"]


@pytest.mark.parametrize("error", [ValueError, SystemExit, asyncio.CancelledError])
def test_one_that_raises_is_logged_and_changes_no_run(error, caplog):
    def broken(event):
        raise error("no")

    events = []
    stops = [nbsaga.subscribe(broken), nbsaga.subscribe(events.append)]
    run = order.run(faults="charge")
    for stop in stops:
        stop()
    assert run.journal.event.tolist() == order.run(faults="charge").journal.event.tolist()
    assert len(caplog.records) == len(events) == len(run.journal)
    assert "broken failed at run_started" in caplog.text


def test_one_may_steer_a_run_and_still_hears_it_in_order():
    events = []

    def steer(event):
        run = nbsaga.history[event.run_id]
        if (event.event, event.step) == ("step_complete", "reserve") or event.event == "run_ended":
            run.terminate()
        events.append(event.event)

    stop = nbsaga.subscribe(steer)
    run = order.run()
    stop()
    assert (run.status, run.steps.rollback_status.tolist()) == ("rolled_back", ["undone"])
    assert events == run.journal.event.tolist() and events[-1] == "run_ended"


def test_checks_samples_and_the_sagas_that_they_run_are_silent(heard, caplog):
    @nbsaga.saga
    async def outer(step, world):
        await step.do("inner", lambda: order(), rollback=lambda: None)
        await step.do("mark", lambda: world.update(a=1), rollback=world.clear)

    caplog.set_level(logging.DEBUG, "nbsaga")
    nbsaga.check(outer, setup=lambda: {"world": {}}, observe=lambda world: dict(world["world"]))
    assert len(nbsaga.sample(outer, setup=lambda: {"world": {}}, faults="inner:lost-reply", runs=3)) == 3
    assert (heard, caplog.messages) == ([], [])


def test_a_replay_is_silent_and_what_follows_it_is_not(tmp_path, heard):
    with nbsaga.durable.connect(f"sqlite:///{tmp_path}/runs.db") as db:
        first = db.run(order, {"item": "pen"}, id="o", faults=["charge", "undo:reserve"])
    assert [each.event for each in heard] == first.journal.event.tolist()
    told = len(heard)
    with nbsaga.durable.connect(f"sqlite:///{tmp_path}/runs.db") as db:
        again = db.run(order, id="o")
        assert (again.status, len(heard)) == ("stuck", told)
        assert again.params == {"item": "pen"} and again.steps.key.equals(first.steps.key)
        again.rollback()
        stored = db.history()[0]
        assert stored.params == first.params and stored.steps.key.equals(first.steps.key)
    assert [(each.seq, each.event) for each in heard] == list(enumerate(again.journal.event, 1))


def test_a_journal_that_was_heard_keeps_neither_params_nor_outputs(heard):
    class Item:
        pass

    run = order.run({"item": (item := Item())})
    journal, alive = run._journal, weakref.ref(item)
    del run, item
    gc.collect()
    assert alive() is None and len(journal.events) == len(heard)


@pytest.mark.parametrize("callback", [None, asyncio.sleep])
def test_only_a_plain_function_can_subscribe(callback):
    with pytest.raises(TypeError, match="plain function"):
        nbsaga.subscribe(callback)


def test_the_log_gives_each_undo_and_the_end_at_info(caplog):
    caplog.set_level(logging.INFO, "nbsaga")
    order.run(id="a")
    order.run(id="b", faults="charge")
    assert caplog.messages == [
        "run 'a' of saga 'order' is complete.",
        "run 'b' of saga 'order': the rollback of step 'charge' is done",
        "run 'b' of saga 'order': the rollback of step 'reserve' is done",
        "run 'b' of saga 'order' was rolled back. Its error: InjectedError: step 'charge' failed before it was called",
    ]


def test_the_log_gives_attempts_at_debug_and_no_secret(caplog):
    caplog.set_level(logging.DEBUG, "nbsaga")
    run = secretive.run()
    assert "attempt 1 of step 'use' failed: ValueError: bad token <redacted>" in caplog.text
    assert [each.levelname for each in caplog.records if "is stuck" in each.message] == ["ERROR"]
    assert sum(each.levelname == "DEBUG" for each in caplog.records) == 1 + 2 * len(run.attempts)
    assert SECRET not in caplog.text


def test_the_log_tells_of_scopes_commits_and_cells(caplog):
    caplog.set_level(logging.INFO, "nbsaga")
    trip.run(virtual_time=True)
    migrate()
    for words in [
        "scope 'train' failed: ValueError",
        "are committed",
        "after a commit",
        "cell 'load' is undone",
    ]:
        assert words in caplog.text
    assert {each.levelname for each in caplog.records} == {"INFO"}


def test_a_broken_subscribers_traceback_shows_no_secret(caplog):
    stop = nbsaga.subscribe(lambda event: fail())
    secretive.run()
    stop()
    assert "failed at undo_failed" in caplog.text and SECRET not in caplog.text


@pytest.mark.parametrize("seq", range(1, 18))
def test_terminating_at_any_event_loses_no_undo(seq):
    made = set()

    @nbsaga.saga
    async def both(step):
        await step.do("a", lambda: made.add("a"), rollback=lambda: made.discard("a"))
        await step.do("b", lambda: made.add("b") or fail(), rollback=lambda: made.discard("b"))

    stop = nbsaga.subscribe(lambda event: event.seq == seq and nbsaga.history[event.run_id].terminate())
    run = both.run()
    stop()
    assert (made, run.owed, run.journal.event.iloc[-1]) == (set(), [], "run_ended")


def test_one_may_take_up_the_walk_of_a_run_that_has_ended_stuck():
    endings = []

    def mend(event):
        if event.event == "run_ended":
            endings.append(event.detail)
            if event.detail == "stuck":
                nbsaga.history[event.run_id].rollback()

    stop = nbsaga.subscribe(mend)
    run = order.run(faults=["charge", "undo:reserve"])
    stop()
    assert (run.status, endings, list(nbsaga.history)) == ("rolled_back", ["stuck", "rolled_back"], [])
