import asyncio
import gc
import weakref
from contextlib import suppress

import pytest
from effects import World, boom, in_a_loop, run, turns

import nbsaga


class Big:
    pass


@pytest.fixture
def extension_loaded(monkeypatch):
    monkeypatch.setattr(nbsaga.history, "_keeps_ended", True)


@pytest.fixture
def no_collector():
    gc.disable()
    yield
    gc.enable()


async def one_step(step):
    return await World().do(step, "a")


@in_a_loop
async def test_without_the_extension_only_live_and_stuck_runs_are_held(monkeypatch):
    monkeypatch.setattr(nbsaga.history, "_keeps_ended", False)
    saga = nbsaga.saga(one_step)
    saga.start(id="done")
    saga.start(id="stuck", faults=["a", "undo:a"])
    saga.start(id="live").pause()
    await turns()
    gc.collect()
    nbsaga.history.clear()
    assert [(each.id, each.status) for each in nbsaga.history] == [("stuck", "stuck"), ("live", "paused")]
    await nbsaga.history["stuck"].rollback_async()
    nbsaga.history["live"].resume()
    await turns()
    assert len(nbsaga.history) == 0


def test_a_complete_run_that_gets_stuck_is_held_again(monkeypatch):
    monkeypatch.setattr(nbsaga.history, "_keeps_ended", False)
    run_id = run(one_step).rollback(replace={"a": lambda: boom()}).id
    assert nbsaga.history[run_id].owed == [("a", 1)]


@pytest.mark.parametrize("fails", ["never", "at once", "in a plain call", "after a wait", "by a fault"])
@pytest.mark.parametrize("how", ["run", "start", "call"])
def test_of_earlier_runs_only_the_journal_stays(extension_loaded, no_collector, how, fails):
    made, faults = weakref.WeakSet(), "last:lost-reply" if fails == "by a fault" else ()

    def make():
        made.add(big := Big())
        return big

    async def last():
        if fails == "after a wait":
            await asyncio.sleep(0)
        if fails not in ("never", "by a fault"):
            boom()

    @nbsaga.saga
    async def workflow(step):
        big = await step.do("make", make, rollback=lambda: None)
        await step.do(
            "last", (lambda: boom(big)) if fails == "in a plain call" else last, rollback=lambda: repr(big)
        )
        return big

    async def main():
        with suppress(ValueError):
            await (workflow.start(faults=faults) if how == "start" else workflow())

    for _ in range(10):
        workflow.run(faults=faults) if how == "run" else asyncio.run(main())
    if fails != "never":
        gc.collect()  # a traceback forms a cycle
    assert len(made) <= 2
    oldest, latest = nbsaga.history[0], nbsaga.history[-1]
    assert (len(nbsaga.history), oldest.status, len(oldest.steps)) == (10, latest.status, 2)
    assert isinstance(latest.outputs["make"], Big)
    with pytest.raises(RuntimeError, match="only its journal was kept"):
        oldest.rollback()


def test_a_run_that_its_user_holds_stays_whole(extension_loaded):
    held = run(one_step)
    run(one_step)
    assert nbsaga.history[held.id] is held
    assert held.rollback().status == "rolled_back"


def test_a_history_is_a_sequence_that_is_also_indexed_by_id():
    runs = [
        nbsaga.saga(one_step).run(id=name, faults=faults) for name, faults in [("first", ()), ("second", "a")]
    ]
    history = nbsaga.History(runs)
    assert (list(history), history["second"], history[-1], list(history[:1])) == (
        runs,
        runs[1],
        runs[1],
        runs[:1],
    )
    assert "first" in history and runs[0] in history
    assert history.runs.status.tolist() == ["complete", "rolled_back"]
    assert history.steps.run_id.tolist() == ["first", "second"]
    with pytest.raises(KeyError, match="Did you mean 'second'"):
        history["secnod"]


def test_a_frame_is_built_once_and_changing_it_changes_nothing_else(monkeypatch):
    from nbsaga._views import frames

    ran, built, build = run(one_step), [], frames.steps_frame
    monkeypatch.setattr(frames, "steps_frame", lambda journals: built.append(1) or build(journals))
    steps = ran.steps
    steps.loc[0, "start_order"] = 99
    steps["extra"] = 1
    assert (ran.steps.start_order.tolist(), "extra" in ran.steps, len(built)) == ([1], False, 1)
    assert ran.rollback().steps.rollback_status.tolist() == ["undone"]
