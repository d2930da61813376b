"""Scopes, called sagas and commits."""

import asyncio
import sqlite3
from contextlib import AsyncExitStack, asynccontextmanager, closing, nullcontext, suppress

import pytest
from effects import boom, in_a_loop, run, until

import nbsaga


def test_a_scope_that_fails_undoes_its_own_steps_and_raises(world):
    async def workflow(step):
        await world.do(step, "hotel")
        try:
            async with step.scope("train"):
                await world.do(step, "seat")
                await world.do(step, "ticket", fails=True)
        except ValueError:
            assert world.present == {"hotel"}
            await world.do(step, "bus")

    ran = run(workflow)
    assert (ran.status, ran.owed, world.present) == ("complete", [], {"hotel", "bus"})
    assert ran.steps.step.tolist() == ["hotel", "train/seat", "train/ticket", "bus"]
    assert str(world.contexts["seat"].error) == "ticket failed"
    assert ran.rollback().status == "rolled_back" and world.undone == ["ticket", "seat", "bus", "hotel"]


def test_a_scope_that_succeeds_hands_its_undos_to_the_run(world):
    async def workflow(step):
        async with step.scope():
            await world.do(step, "a")
            async with step.scope("inner") as inner:
                await world.do(inner, "b")
        await world.do(step, "c", fails=True)

    ran = run(workflow)
    assert (ran.status, world.undone) == ("rolled_back", ["c", "b", "a"])
    assert ran.steps.step.tolist() == ["a", "inner/b", "c"]


def test_a_called_saga_is_a_scope_with_its_own_config(world):
    most = []

    @nbsaga.saga(config={"retries": 2}, max_concurrency=2)
    async def child(step, count):
        async def work():
            most.append(len(world.log))
            world.log.append("at work")
            await nbsaga.sleep(1)
            world.log.pop()

        await asyncio.gather(*(step.do("work", work) for _ in range(count)))
        return await world.do(step, "b")

    async def workflow(step):
        assert await child(5) == "B"
        await world.do(step, "c", fails=True)

    ran = run(workflow, faults="child/b:error:2")
    assert (ran.status, world.present, max(most)) == ("rolled_back", set(), 1)
    assert ran.steps.set_index("step").attempts[["child/b", "c"]].tolist() == [3, 1]


def test_a_saga_that_is_started_or_that_an_action_calls_is_a_run_of_its_own(world):
    @nbsaga.saga
    async def child(step, name):
        await world.do(step, name)

    async def workflow(step):
        await child.start({"name": "started"})
        await step.do("call", lambda: child("called"))
        boom()

    assert (run(workflow).status, world.present) == ("failed", {"started", "called"})


def test_one_rollback_finishes_the_stuck_sagas_of_actions_in_whatever_order_they_got_stuck(world):
    broken = [True]

    @nbsaga.saga
    async def child(step, name, takes):
        await world.do(step, name, takes=takes, fails=True, undo_fails=lambda: broken)

    async def workflow(step):
        await asyncio.gather(
            step.do("a", lambda: child("a", 2), rollback=int),
            step.do("b", lambda: child("b", 1), rollback=int),
        )

    ran = run(workflow)
    assert ran.status == "stuck"
    broken.clear()
    assert (ran.rollback().status, world.present) == ("rolled_back", set())


def test_a_scopes_walk_waits_for_its_own_steps_and_leaves_others_running(world):
    async def workflow(step):
        outside = world.do(step, "outside", takes=100)
        with suppress(ValueError):
            async with step.scope("s"):
                await asyncio.gather(world.do(step, "slow", takes=5), world.do(step, "bad", fails=True))
        assert not outside.done()
        await outside

    assert run(workflow).status == "complete"
    assert world.log[3:] == ["did slow", "undo bad", "undo slow", "did outside"]


def test_a_failure_that_nothing_awaited_fails_its_scope(world):
    async def workflow(step):
        with pytest.raises(ValueError, match="a failed"):
            async with step.scope("s"):
                world.do(step, "a", takes=1, fails=True)

    assert (run(workflow).status, world.present) == ("complete", set())


@pytest.mark.parametrize("catching", [Exception, BaseException])
@pytest.mark.parametrize(("mode", "undone"), [("stop", ["b"]), ("continue", ["b", "a"])])
def test_no_except_hides_an_undo_that_has_failed(world, catching, mode, undone):
    async def workflow(step):
        await world.do(step, "a")
        try:
            async with step.scope("s"):
                await world.do(step, "b", fails=True)
        except catching:
            await world.do(step, "fallback")

    ran = run(workflow, faults="undo:s/b", on_rollback_error=mode)
    assert (ran.status, str(ran.error), list(ran.rollback_errors)) == ("stuck", "b failed", [("s/b", 1)])
    assert "do fallback" not in world.log and world.undone == undone[1:]
    assert ran.rollback().status == "rolled_back" and world.present == set()


def test_the_runs_walk_waits_for_that_of_a_scope(world):
    async def branch(step):
        async with step.scope("s"):
            await world.do(step, "b", fails=True, undo_takes=10)

    async def later(step):
        await world.do(step, "c", takes=1, fails=True)

    async def workflow(step):
        await world.do(step, "a")
        await asyncio.gather(branch(step), later(step))

    assert run(workflow, grace=1).status == "rolled_back"
    assert world.log[-3:] == ["undid b", "undo c", "undo a"]


@in_a_loop
async def test_a_scope_that_times_out_is_undone_however_often_it_is_cancelled(world):
    @nbsaga.saga
    async def workflow(step):
        with pytest.raises(TimeoutError):
            async with asyncio.timeout(0.03), asyncio.timeout(0.01), step.scope("s"):
                await world.do(step, "a", takes=100, undo_takes=0.05)
        assert world.log == ["do a", "undo a", "undid a"]

    await workflow()


@in_a_loop
async def test_terminating_lets_a_scopes_walk_finish(world):
    @nbsaga.saga
    async def workflow(step):
        await world.do(step, "a")
        with suppress(ValueError):
            async with step.scope("s"):
                await world.do(step, "b", fails=True, undo_takes=0.02)
        await world.do(step, "c")

    ran = workflow.start()
    await until(lambda: "undo b" in world.log)
    ran.terminate()
    assert ((await ran).status, world.log[2:]) == ("rolled_back", ["undo b", "undid b", "undo a"])


@pytest.fixture
def db():
    with closing(sqlite3.connect(":memory:")) as db:
        db.execute("create table rows (name)")
        yield db


def test_what_a_failed_scope_entered_gets_its_error(db):
    async def workflow(step):
        with suppress(ValueError):
            async with step.scope():
                await step.enter(db)
                await step.do("insert", lambda: db.execute("insert into rows values (1)").close())
                boom()

    assert run(workflow).status == "complete"
    assert (db.in_transaction, db.execute("select * from rows").fetchall()) == (False, [])


def test_a_failed_scope_closes_what_it_entered_in_its_own_task(world):
    tasks = []

    @asynccontextmanager
    async def client():
        tasks.append(asyncio.current_task())
        try:
            yield
        finally:
            async with asyncio.timeout(20):
                await asyncio.sleep(0)
            tasks.append(asyncio.current_task())

    @nbsaga.saga
    async def child(step):
        await step.enter(client())
        await world.do(step, "a", fails=True)

    async def workflow(step):
        await asyncio.gather(child(), return_exceptions=True)

    assert run(workflow).status == "complete" and tasks == [tasks[0]] * 2


def test_a_timeout_while_a_scope_closes_what_it_entered_does_not_stop_the_run(world):
    @asynccontextmanager
    async def hangs(timeout):
        try:
            yield
        finally:
            timeout.reschedule(0)
            await asyncio.sleep(100)

    async def workflow(step):
        with pytest.raises(TimeoutError):
            async with asyncio.timeout(None) as timeout, step.scope():
                await step.enter(hangs(timeout))
                await world.do(step, "a", fails=True)
        await world.do(step, "b")

    assert (run(workflow).status, world.present) == ("complete", {"b"})


def test_a_saga_that_a_branch_calls_after_the_walk_does_not_run(world):
    @nbsaga.saga
    async def child(step):
        await world.do(step, "late")

    async def branch(step):
        try:
            await world.do(step, "a")
            await asyncio.Event().wait()
        finally:
            await child()

    async def workflow(step):
        await asyncio.gather(branch(step), world.do(step, "b", takes=1, fails=True))

    assert (run(workflow).status, world.present) == ("rolled_back", set())


@pytest.mark.parametrize("fails", [False, True])
def test_a_saga_that_is_called_to_close_something_is_a_run_of_its_own(world, fails):
    @nbsaga.saga
    async def release(step):
        await world.do(step, "released")

    async def workflow(step):
        (await step.enter(AsyncExitStack())).push_async_callback(release)
        await world.do(step, "a", fails=fails)

    assert run(workflow).steps.step.tolist() == ["a"] and "released" in world.present


def test_a_forgotten_gather_of_sagas_that_fail_fails_the_run(world):
    @nbsaga.saga
    async def child(step, name):
        await world.do(step, name, takes=1)
        boom()

    async def workflow(step):
        await world.do(step, "a")
        asyncio.gather(child("b"), child("c"))

    assert (run(workflow).status, world.present) == ("rolled_back", set())


@pytest.mark.parametrize("how", ["left open", "closed", "driven by other tasks"])
def test_a_scope_in_a_generator_loses_no_step(world, how):
    async def pages(step):
        async with step.scope("pages"):
            yield await world.do(step, "a")

    async def workflow(step):
        generator = pages(step)
        if how == "driven by other tasks":
            for _ in range(2):
                await asyncio.ensure_future(anext(generator, None))
        else:
            await anext(generator)
        if how == "closed":
            await generator.aclose()
        world.do(step, "b", takes=1, fails=True)

    ran = run(workflow)
    assert (ran.status, str(ran.error), world.undone) == ("rolled_back", "b failed", ["b", "a"])
    assert how == "left open" or ran.steps.step.tolist() == ["pages/a", "b"]


def test_a_saga_that_calls_itself_for_ever_is_rolled_back():
    present = set()

    @nbsaga.saga
    async def deeper(step, n):
        await step.do("add", lambda: present.add(n), rollback=lambda: present.discard(n))
        await deeper(n + 1)

    ran = deeper.run({"n": 0})
    assert (ran.status, type(ran.error), present) == ("rolled_back", RecursionError, set())


def test_a_called_saga_that_is_run_twice_leaves_the_first_runs_work(world, tmp_path, monkeypatch):
    monkeypatch.setattr(nbsaga.history, "_keeps_ended", True)

    @nbsaga.saga
    async def child(step):
        await world.do(step, "a")
        await step.do("folder", (tmp_path / "new").mkdir, rollback=(tmp_path / "new").rmdir)

    @nbsaga.saga
    async def parent(step):
        await child()

    assert [parent.run().status for _ in range(2)] == ["complete", "stuck"]
    assert world.present == {"a"} and (tmp_path / "new").exists()


def test_a_called_sagas_secrets_stay_out_of_its_callers_views():
    @nbsaga.saga
    async def child(step):
        token = await step.do("token", lambda: "s3cr3t-token", sensitive=True)
        raise ValueError(f"{token} was turned down")

    async def workflow(step):
        await child()

    ran = run(workflow)
    shown = ran.journal.to_string() + ran._repr_html_()
    assert "was turned down" in shown and "s3cr3t" not in shown


def test_no_step_before_a_commit_is_undone(world):
    async def workflow(step):
        await world.do(step, "a")
        world.do(step, "slow", takes=5)
        async with step.scope("s"):
            await step.commit()
            assert "did slow" in world.log
            await world.do(step, "b", fails=True)

    ran = run(workflow)
    assert (ran.status, ran.owed, world.present) == ("failed", [], {"a", "slow"})
    assert ran.steps.rollback_status.tolist() == ["committed", "committed", "undone"]
    with pytest.raises(ValueError) as raised:
        ran.result()
    assert "after a commit" in raised.value.__notes__[0]


def test_undoing_a_complete_run_stops_at_its_commit(world):
    async def workflow(step):
        await world.do(step, "a")
        await step.commit()
        await world.do(step, "b")

    assert (run(workflow).rollback().status, world.present) == ("failed", {"a"})


@pytest.mark.parametrize("awaited", [False, True])
def test_nothing_is_committed_past_a_failure(world, awaited):
    async def workflow(step):
        await world.do(step, "a")
        failing = world.do(step, "b", takes=1, fails=True)
        await (asyncio.gather(failing, step.commit()) if awaited else step.commit())

    ran = run(workflow)
    assert (ran.status, str(ran.error), world.present) == ("rolled_back", "b failed", set())


def test_a_commit_that_nothing_awaits_hides_no_failure(world):
    async def workflow(step):
        world.do(step, "a", takes=1, fails=True)
        step.commit()

    ran = run(workflow)
    assert (ran.status, str(ran.error), world.present) == ("rolled_back", "a failed", set())


def test_a_commit_that_is_still_waiting_when_the_run_fails_keeps_nothing(world):
    async def workflow(step):
        await world.do(step, "a")
        await world.do(step, "b", undo_takes=5)
        await asyncio.gather(world.do(step, "c", takes=1, fails=True), step.commit())

    ran = run(workflow)
    assert (ran.status, world.present) == ("rolled_back", set())


def test_a_transaction_that_was_entered_before_a_commit_is_not_rolled_back(db):
    async def workflow(step):
        await step.enter(db)
        await step.do("insert", lambda: db.execute("insert into rows values (1)").close())
        await step.commit()
        boom()

    assert run(workflow).status == "failed"
    assert (db.in_transaction, db.execute("select * from rows").fetchall()) == (False, [(1,)])


@nbsaga.saga
async def child(step):
    raise AssertionError("it ran")


async def passes_its_step(step):
    await child(step)


async def uses_an_ended_scope(step):
    async with step.scope("s") as inner:
        pass
    await inner.do("late", boom)


async def uses_the_step_of_a_saga_that_has_returned(step):
    async def leaks(step):
        return step

    await (await nbsaga.saga(leaks)()).do("late", boom)


async def calls_a_saga_in_a_task_that_has_outlived_its_scope(step):
    async def later():
        await nbsaga.sleep(1)
        await child()

    async with step.scope("s"):
        task = asyncio.create_task(later())
    await task


async def enters_a_scope_twice(step):
    scope = step.scope("s")
    for _ in range(2):
        async with scope:
            pass


async def forgets_async(step):
    with step.scope("s"):
        pass


async def commits_in_an_action(step):
    await step.do("a", step.commit)


@pytest.mark.parametrize(
    ("workflow", "message"),
    [
        (passes_its_step, "Leave it out: await child(...)"),
        (uses_an_ended_scope, "the scope 's' has ended"),
        (uses_the_step_of_a_saga_that_has_returned, "the scope 'leaks' has ended"),
        (calls_a_saga_in_a_task_that_has_outlived_its_scope, "the scope 's' has ended"),
        (enters_a_scope_twice, "Call step.scope(...) for each block"),
        (forgets_async, "Write: async with"),
        (commits_in_an_action, "Move it into the workflow"),
    ],
)
def test_a_mistake_is_named_with_its_fix(workflow, message):
    assert message in str(run(workflow).error)


class Problems(Exception):
    """False, as an error that is a collection may be."""

    def __len__(self):
        return 0


@pytest.mark.parametrize("in_a_scope", [False, True])
def test_an_error_that_is_false_is_still_an_error(world, in_a_scope):
    async def workflow(step):
        async with step.scope() if in_a_scope else nullcontext():
            await world.do(step, "a")
            raise Problems

    assert run(workflow).status == "rolled_back" and isinstance(world.contexts["a"].error, Problems)
