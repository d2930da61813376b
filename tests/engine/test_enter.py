"""`step.enter` closes as `with` does: a run that fails passes its error on, whether or not undos ran."""

import asyncio
import sqlite3
import subprocess
from contextlib import asynccontextmanager, closing, contextmanager, suppress

import pytest
import sqlalchemy
from effects import boom, in_a_loop, run, until
from sqlalchemy.orm import sessionmaker

import nbsaga


class Orders:
    """A table of two rows in a file, and the ways to open a transaction on it."""

    def __init__(self, path):
        self.path = path
        self.engine = sqlalchemy.create_engine(f"sqlite:///{path}", poolclass=sqlalchemy.NullPool)
        with closing(sqlite3.connect(path)) as db:
            db.executescript("create table orders (id); insert into orders values (1), (2)")

    async def enter(self, step, how):
        """Give a function that runs a statement in the transaction."""
        if how == "sqlite3":
            db = await step.enter(closing(sqlite3.connect(self.path)))
            return (await step.enter(db)).execute
        begin = {
            "engine": self.engine.begin,
            "session": sessionmaker(self.engine).begin,
            "async": self.begin_async,
        }[how]
        connection = await step.enter(begin())
        return lambda statement: connection.execute(sqlalchemy.text(statement))

    @asynccontextmanager
    async def begin_async(self):
        with self.engine.begin() as connection:
            yield connection
            await asyncio.sleep(0)

    def committed(self):
        with closing(sqlite3.connect(self.path)) as db:
            return [id for (id,) in db.execute("select id from orders order by id")]


@pytest.fixture
def orders(tmp_path):
    return Orders(tmp_path / "orders.sqlite")


each_transaction = pytest.mark.parametrize("how", ["engine", "session", "sqlite3", "async"])


def deletes(orders, how, then):
    async def workflow(step):
        execute = await orders.enter(step, how)
        await step.do("delete", lambda: execute("delete from orders").rowcount)
        await then(step)

    return workflow


@each_transaction
def test_a_complete_run_commits(orders, world, how):
    ran = run(deletes(orders, how, lambda step: world.do(step, "unrelated")))
    assert (ran.status, orders.committed()) == ("complete", [])


@each_transaction
def test_a_failure_rolls_a_transaction_back_when_no_step_has_an_undo(orders, how):
    ran = run(deletes(orders, how, lambda step: step.do("check", lambda: boom())))
    assert (ran.status, orders.committed()) == ("failed", [1, 2])


@each_transaction
def test_an_unrelated_undo_does_not_turn_a_rollback_into_a_commit(orders, world, how):
    ran = run(deletes(orders, how, lambda step: world.do(step, "unrelated", fails=True)))
    assert (ran.status, world.present, orders.committed()) == ("rolled_back", set(), [1, 2])


@pytest.mark.parametrize("mend", [{}, {"skip": "unrelated"}], ids=["undone", "skipped"])
@each_transaction
def test_a_stuck_run_that_is_finished_later_does_not_commit(orders, world, how, mend):
    workflow = deletes(orders, how, lambda step: world.do(step, "unrelated", fails=True))
    ran = run(workflow, faults="undo:unrelated")
    assert (ran.status, orders.committed()) == ("stuck", [1, 2])
    assert (ran.rollback(**mend).status, orders.committed()) == ("rolled_back", [1, 2])


@pytest.mark.parametrize("stop", ["terminate", "cancel"])
@each_transaction
@in_a_loop
async def test_a_run_that_is_stopped_does_not_commit(orders, world, how, stop):
    saga = nbsaga.saga(deletes(orders, how, lambda step: world.do(step, "unrelated", takes="1 hour")))
    started = saga.start() if stop == "terminate" else asyncio.create_task(saga())
    await until(lambda: world.log)
    getattr(started, stop)()
    with suppress(asyncio.CancelledError):
        await started
    assert (world.undone, orders.committed()) == (["unrelated"], [1, 2])


@pytest.mark.parametrize("interrupt", [KeyboardInterrupt, SystemExit])
def test_a_run_that_is_interrupted_does_not_commit(orders, world, interrupt):
    async def then(step):
        await world.do(step, "unrelated")
        raise interrupt

    with pytest.raises(interrupt):
        run(deletes(orders, "engine", then))
    assert (world.undone, orders.committed()) == (["unrelated"], [1, 2])


@pytest.mark.parametrize(("commits", "left"), [(True, [1, 2]), (False, [1, 2, 3])])
def test_an_undo_that_writes_through_what_was_entered_commits_for_itself(orders, commits, left):
    async def workflow(step):
        db = await step.enter(closing(sqlite3.connect(orders.path)))
        await step.enter(db)

        def insert():
            db.execute("insert into orders values (3)")
            db.commit()

        def delete():
            db.execute("delete from orders where id = 3")
            if commits:
                db.commit()

        await step.do("insert", insert, rollback=delete)
        boom()

    run(workflow)
    assert orders.committed() == left


@contextmanager
def watched(log, name, *, swallows=False):
    try:
        yield
    except BaseException as error:
        log.append((name, error))
        if not swallows:
            raise
    else:
        log.append((name, None))


async def as_a_run(step, body):
    await body(step)


async def as_a_scope(step, body):
    with suppress(ValueError):
        async with step.scope():
            await body(step)


@pytest.mark.parametrize("around", [as_a_run, as_a_scope])
@each_transaction
def test_a_transaction_does_not_lock_out_the_undo_of_an_earlier_step(orders, how, around):
    def commit(statement):
        with closing(sqlite3.connect(orders.path, timeout=0)) as db:
            db.executescript(statement)

    async def body(step):
        await step.do(
            "add",
            lambda: commit("insert into orders values (3)"),
            rollback=lambda: commit("delete from orders where id = 3"),
        )
        await deletes(orders, how, lambda step: step.do("check", lambda: int("x")))(step)

    ran = nbsaga.saga(around).run({"body": body})
    assert (ran.owed, orders.committed()) == ([], [1, 2])


def in_turns(log):
    @asynccontextmanager
    async def opened(name):
        task = asyncio.current_task()
        try:
            yield
        finally:
            await nbsaga.sleep("1 ms")
            log.append(name if asyncio.current_task() is task else f"{name} in another task")

    async def body(step):
        for name in "abc":
            await step.do(name, lambda: None, rollback=lambda: nbsaga.sleep(log.append(name) or 0))
            await step.enter(opened(name.upper()))
        raise ValueError

    return body


@pytest.mark.parametrize("virtual_time", [False, True])
@pytest.mark.parametrize("mode", ["sequential", "parallel"])
@pytest.mark.parametrize("around", [as_a_run, as_a_scope])
def test_what_was_entered_is_left_at_its_place_in_the_walk(around, mode, virtual_time):
    log = []
    nbsaga.saga(around, rollback_mode=mode).run({"body": in_turns(log)}, virtual_time=virtual_time)
    assert log == [*"CcBbAa"]


@in_a_loop
async def test_a_cell_leaves_what_it_entered_at_its_place_in_the_walk():
    log, opened = [], nbsaga.begin("cells")
    with pytest.raises(ValueError):
        async with opened.scope("one") as step:
            await in_turns(log)(step)
    assert (log, opened.finish().status) == ([*"CcBbAa"], "complete")


@pytest.mark.parametrize(("on_error", "at_first"), [("stop", "CcB"), ("continue", "CcBa")])
def test_what_an_owed_undo_may_need_stays_open(on_error, at_first):
    log = []
    ran = nbsaga.saga(in_turns(log), on_rollback_error=on_error).run(faults="undo:b")
    assert (ran.status, log) == ("stuck", [*at_first])
    assert ran.rollback().status == "rolled_back"
    assert log[len(at_first) :][:2] == ["b", "A in another task"]


def test_a_scope_leaves_only_what_it_has_entered_itself(world):
    async def workflow(step):
        async def fails():
            with suppress(ValueError):
                async with step.scope():
                    await step.do("a", lambda: nbsaga.sleep(1), rollback=lambda: world.log.append("undo"))
                    raise ValueError

        await asyncio.gather(fails(), step.enter(watched(world.log, "beside")))

    assert (run(workflow, virtual_time=True).status, world.log) == ("complete", ["undo", ("beside", None)])


@pytest.mark.parametrize("has_undo", [False, True])
def test_what_was_entered_gets_the_runs_own_error_after_the_undos_and_newest_first(world, has_undo):
    async def workflow(step):
        await step.enter(watched(world.log, "outer"))
        await step.enter(watched(world.log, "inner"))
        await step.do("a", lambda: boom(), rollback=(lambda: world.log.append("undo")) if has_undo else None)

    ran = run(workflow)
    assert world.log == [*["undo"] * has_undo, ("inner", ran.error), ("outer", ran.error)]
    assert "close_failed" not in ran.journal.event.tolist()


def test_what_swallows_the_error_does_not_make_the_run_complete(world):
    async def workflow(step):
        await step.enter(watched(world.log, "lenient", swallows=True))
        await world.do(step, "a", fails=True)

    ran = run(workflow)
    assert (ran.status, str(ran.error), world.present) == ("rolled_back", "a failed", set())
    assert world.log[-1] == ("lenient", ran.error)


@pytest.mark.parametrize("ending", ["failed", "rolled_back", "stuck at first"])
def test_a_failure_to_close_is_told_in_the_error_the_journal_and_the_timeline(world, ending):
    @contextmanager
    def breaks():
        try:
            yield
        finally:
            raise ConnectionError("the server has gone")

    async def workflow(step):
        await step.enter(watched(world.log, "outer"))
        await step.enter(breaks())
        await step.do("a", lambda: boom(), rollback=None if ending == "failed" else lambda: None)

    ran = run(workflow, faults="undo:a").rollback() if ending == "stuck at first" else run(workflow)
    assert (ran.status, str(ran.error)) == ("failed" if ending == "failed" else "rolled_back", "boom")
    [(name, error)] = world.log
    assert name == "outer" and error is not None
    journal = ran.journal
    assert journal.detail[journal.event == "close_failed"].tolist() == [
        "ConnectionError: the server has gone"
    ]
    assert any("the server has gone" in note for note in ran.error.__notes__)
    assert "the server has gone" in ran._repr_html_()


def test_a_commit_that_the_database_refuses_fails_the_run_and_its_steps_are_undone(orders, world):
    async def workflow(step):
        db = await step.enter(closing(sqlite3.connect(orders.path)))
        db.executescript(
            "pragma foreign_keys = on; create table parents (id primary key);"
            "create table children (parent references parents deferrable initially deferred)"
        )
        await step.enter(db)
        await step.do("write", lambda: db.execute("insert into children values (7)").rowcount)
        await step.do("delete", lambda: db.execute("delete from orders").rowcount)
        await world.do(step, "unrelated")

    ran = run(workflow)
    assert isinstance(ran.error, sqlite3.IntegrityError)
    assert (ran.status, world.present, orders.committed()) == ("rolled_back", set(), [1, 2])
    assert "FOREIGN KEY" in ran._repr_html_()


def test_a_client_that_was_used_before_it_was_entered_stays_open_for_that_undo(orders):
    db = sqlite3.connect(orders.path, isolation_level=None)

    async def workflow(step):
        await step.do(
            "add",
            lambda: db.execute("insert into orders values (3)"),
            rollback=lambda: db.execute("delete from orders where id = 3"),
        )
        await step.do("between", lambda: None, rollback=lambda: None)
        await step.enter(closing(db))
        boom()

    assert (run(workflow).status, orders.committed()) == ("rolled_back", [1, 2])


@each_transaction
def test_a_walk_that_goes_past_failures_stops_at_a_transaction_that_has_to_stay_open(orders, world, how):
    async def workflow(step):
        await world.do(step, "earlier")
        await deletes(orders, how, lambda step: world.do(step, "later", fails=True))(step)

    ran = run(workflow, faults="undo:later", on_rollback_error="continue")
    assert (ran.status, world.undone) == ("stuck", [])
    assert (ran.rollback().status, world.present, orders.committed()) == ("rolled_back", set(), [1, 2])


def test_a_task_group_that_gives_the_runs_error_back_has_closed():
    async def workflow(step):
        await step.enter(asyncio.TaskGroup())
        boom()

    assert "close_failed" not in run(workflow).journal.event.tolist()


def test_what_a_step_returned_stays_open_for_its_undo():
    async def workflow(step):
        process = await step.do(
            "serve", lambda: subprocess.Popen(["sleep", "20"]), rollback=lambda ctx: ctx.output.kill()
        )
        await step.enter(process)
        boom()

    assert run(workflow).outputs["serve"].returncode == -9


def test_an_earlier_undo_does_not_commit_the_transaction_of_its_connection(orders):
    async def workflow(step):
        await step.do("earlier", lambda: None, rollback=lambda: db.commit())
        await step.enter(db)
        await step.do("delete", lambda: db.execute("delete from orders").rowcount)
        boom()

    with closing(sqlite3.connect(orders.path)) as db:
        assert (run(workflow).status, orders.committed()) == ("rolled_back", [1, 2])


async def with_a_timeout(step):
    await step.enter(asyncio.timeout(0.01))


async def with_a_task_that_fails(step):
    async def heartbeat():
        await asyncio.sleep(0.01)
        boom()

    (await step.enter(asyncio.TaskGroup())).create_task(heartbeat())


CANCELLING = [(with_a_timeout, TimeoutError), (with_a_task_that_fails, ExceptionGroup)]


@pytest.mark.parametrize(("enter", "kind"), CANCELLING)
@in_a_loop
async def test_what_was_entered_and_has_cancelled_the_workflow_gives_the_runs_error(world, enter, kind):
    @nbsaga.saga
    async def workflow(step):
        await world.do(step, "earlier")
        await enter(step)
        await world.do(step, "later")
        await step.sleep("wait", 60)

    with pytest.raises(kind) as raised:
        await workflow()
    assert (nbsaga.run_of(raised.value).status, world.undone) == ("rolled_back", ["later", "earlier"])


@pytest.mark.parametrize(("enter", "kind"), CANCELLING)
def test_what_a_scope_entered_and_has_cancelled_it_gives_its_error(world, enter, kind):
    async def workflow(step):
        await world.do(step, "earlier")
        with suppress(kind):
            async with step.scope():
                await enter(step)
                await world.do(step, "later")
                await step.sleep("wait", 60)
        await world.do(step, "fallback")

    assert (run(workflow, virtual_time=False).status, world.present) == ("complete", {"earlier", "fallback"})


@pytest.mark.parametrize(("enter", "kind"), CANCELLING)
def test_what_has_cancelled_the_workflow_after_a_commit_gives_the_runs_error(enter, kind):
    async def workflow(step):
        await enter(step)
        await step.commit()
        await step.sleep("wait", 60)

    assert type(run(workflow, virtual_time=False).error) is kind
