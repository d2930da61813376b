"""A run that stays open, without the magic."""

import asyncio
import sqlite3
from contextlib import closing, nullcontext

import pytest
from effects import boom, in_a_loop, until

import nbsaga
from nbsaga import undo


async def cells(run, world, *names):
    for name in names:
        async with run.scope(name) as step:
            await world.do(step, name.upper())


@in_a_loop
async def test_a_run_grows_cell_by_cell_and_goes_back(world):
    run = nbsaga.begin("migration")
    await cells(run, world, "a", "b", "c")
    assert (run.status, run.owed, nbsaga.history[run.id]) == ("open", [], run)
    assert run.steps.step.tolist() == ["a/A", "b/B", "c/C"]
    await run.rollback_async(to="b")
    assert (run.status, run.error, world.undone) == ("open", None, ["C", "B"])
    await cells(run, world, "b")
    assert (run.finish().status, world.present) == ("complete", {"A", "B"})
    assert (await run.rollback_async()).status == "rolled_back" and world.undone == ["C", "B", "B", "A"]


@pytest.mark.parametrize("end", ["finish", "rollback"])
def test_each_cell_may_have_a_loop_of_its_own(world, end):
    run = nbsaga.begin("migration")
    for name in "ab":
        asyncio.run(cells(run, world, name))
    getattr(run, end)()
    assert (run.status, world.present) == {
        "finish": ("complete", {"A", "B"}),
        "rollback": ("rolled_back", set()),
    }[end]


@in_a_loop
async def test_a_cell_that_fails_undoes_only_its_own_steps(world):
    run = nbsaga.begin("migration")
    await cells(run, world, "a")
    with pytest.raises(nbsaga.InjectedError):
        async with run.scope("b", faults="bad:lost-reply") as step:
            await world.do(step, "good")
            await world.do(step, "bad")
    assert (run.status, run.owed, world.present) == ("open", [], {"A"})
    await cells(run, world, "b")
    assert world.present == {"A", "B"}


@in_a_loop
async def test_the_latest_cell_is_undone_before_it_runs_again_and_an_earlier_one_is_refused(world):
    run = nbsaga.begin("migration")
    await cells(run, world, "a", "b", "b")
    assert world.log == ["do A", "do B", "undo B", "do B"]
    with pytest.raises(nbsaga.ConfigError, match=rf"history\['{run.id}'\].rollback\(to='a'\)"):
        await cells(run, world, "a")
    assert len(world.log) == 4


@in_a_loop
async def test_a_cancelled_cell_is_undone_and_a_second_one_is_refused_meanwhile(world):
    run = nbsaga.begin("migration")
    await cells(run, world, "a")

    async def slow():
        async with run.scope("b") as step:
            await world.do(step, "B", takes=100)

    task = asyncio.create_task(slow())
    await until(lambda: "do B" in world.log)
    with pytest.raises(RuntimeError, match="the scope 'b' is still running"):
        await cells(run, world, "c")
    task.cancel()
    await asyncio.wait([task])
    assert (task.cancelled(), run.status, world.undone) == (True, "open", ["B"])


@in_a_loop
async def test_terminating_a_cell_rolls_the_whole_run_back(world):
    run = nbsaga.begin("migration")
    await cells(run, world, "a")
    asyncio.get_running_loop().call_later(0.01, run.terminate)
    with pytest.raises(nbsaga.TerminatedError):
        async with run.scope("b") as step:
            await world.do(step, "B", takes=100)
    assert (run.status, world.undone, asyncio.current_task().cancelling()) == ("rolled_back", ["B", "A"], 0)


@in_a_loop
async def test_a_cell_whose_undo_fails_leaves_the_run_stuck_until_it_has_gone_back(world):
    run = nbsaga.begin("migration")
    await cells(run, world, "a")
    with pytest.raises(ValueError):
        async with run.scope("b", faults="undo:B") as step:
            await world.do(step, "B", fails=True)
    assert (run.status, run.owed) == ("stuck", [("b/B", 1)])
    with pytest.raises(RuntimeError, match=r"rollback\(to='b'\)"):
        await cells(run, world, "c")
    assert ((await run.rollback_async(to="b")).status, world.present) == ("open", {"A"})


@in_a_loop
async def test_there_is_no_going_back_to_an_unknown_cell_or_past_a_commit(world):
    run = nbsaga.begin("migration")
    await cells(run, world, "load")
    async with run.scope("keep") as step:
        await step.commit()
    await cells(run, world, "later")
    with pytest.raises(nbsaga.ConfigError, match="Did you mean 'load'"):
        await run.rollback_async(to="laod")
    with pytest.raises(nbsaga.ConfigError, match="a commit has come since.*to='keep'"):
        await run.rollback_async(to="load")
    assert ((await run.rollback_async()).status, world.present) == ("failed", {"LOAD"})


@pytest.mark.parametrize(("end", "rows"), [("finish", [(1,)]), ("rollback", []), ("back", [])])
@in_a_loop
async def test_what_a_cell_entered_commits_only_when_the_run_is_finished(end, rows):
    with closing(sqlite3.connect(":memory:")) as db:
        db.execute("create table rows (name)")
        run = nbsaga.begin("migration")
        async with run.scope("a") as step:
            await step.enter(db)
            await step.do("insert", lambda: db.execute("insert into rows values (1)").close())
        assert db.in_transaction
        await (
            run.finish_async() if end == "finish" else run.rollback_async(to="a" if end == "back" else None)
        )
        assert (db.in_transaction, db.execute("select * from rows").fetchall()) == (False, rows)


@in_a_loop
async def test_time_never_runs_backwards_after_a_cell_on_virtual_time(world):
    run = nbsaga.begin("migration")
    async with run.scope("a", virtual_time=True) as step:
        await step.sleep("nap", "1 day")
    await cells(run, world, "b")
    assert run.finish().journal.time.is_monotonic_increasing


@in_a_loop
async def test_a_step_of_an_earlier_cell_starts_nothing():
    run = nbsaga.begin("migration")
    async with run.scope("a") as step:
        pass
    with pytest.raises(RuntimeError, match="the scope 'a' has ended"):
        step.do("late", boom)


@pytest.mark.parametrize("in_a_scope", [False, True])
@pytest.mark.parametrize("ready", ["value", "path"])
@in_a_loop
async def test_the_advice_of_a_stuck_undo_spares_earlier_cells(
    world, tmp_path, monkeypatch, ready, in_a_scope
):
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path / "state"))
    (file := tmp_path / "config").write_text("old")
    restore = undo.path(file) if ready == "path" else undo.value(file.read_text, file.write_text)
    run = nbsaga.begin("migration")
    await cells(run, world, "a")
    with pytest.raises(ValueError) as raised:
        async with run.scope("b") as step, step.scope() if in_a_scope else nullcontext():
            await step.do("write", lambda: file.write_text("new"), rollback=restore)
            file.write_text("by hand")
            boom()
    assert nbsaga.run_of(raised.value) is run
    assert "run.rollback(to='b', skip='b/write')" in str(run.rollback_errors["b/write", 1])
    await run.rollback_async(to="b", skip="b/write")
    assert (run.finish().status, world.present, file.read_text()) == ("complete", {"A"}, "by hand")
