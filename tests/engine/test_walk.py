import asyncio
import functools
import logging
import sqlite3
from concurrent.futures import ThreadPoolExecutor
from contextlib import asynccontextmanager, closing

import pytest
from effects import World, boom, in_a_loop, run, turns

import nbsaga


def test_failed_step_is_undone_first_and_gets_no_output(world):
    async def workflow(step):
        await world.do(step, "a")
        await world.do(step, "b", fails=True)
        await world.do(step, "c")

    ran = run(workflow)
    assert (ran.status, world.undone, world.present) == ("rolled_back", ["b", "a"], set())
    a, b = world.contexts["a"], world.contexts["b"]
    assert (a.output, a.completed, a.step_error) == ("A", True, None)
    assert (b.output, b.completed) == (None, False)
    assert a.error is b.error is b.step_error is ran.error


def test_undos_follow_start_order_not_finish_order(world):
    async def workflow(step):
        await asyncio.gather(*(world.do(step, name, takes=t) for name, t in [("a", 3), ("b", 1), ("c", 2)]))
        boom()

    steps = run(workflow).steps
    assert world.undone == ["c", "b", "a"]
    assert steps.finish_order.tolist() == [3, 1, 2]
    assert steps.rollback_order.tolist() == [3, 2, 1]


@pytest.mark.parametrize(("fails_later", "undone"), [(False, []), (True, ["b", "a"])])
def test_a_caught_failure_is_undone_only_if_the_run_fails(world, fails_later, undone):
    async def workflow(step):
        with pytest.raises(ValueError, match="a failed"):
            await world.do(step, "a", fails=True)
        await world.do(step, "b", fails=fails_later)

    run(workflow)
    assert world.undone == undone


def test_a_run_with_no_undo_has_failed():
    async def workflow(step):
        await step.do("a", lambda: boom())

    assert run(workflow).status == "failed"


def test_a_charge_whose_reply_is_lost_is_refunded():
    charges, seen = {}, []

    def refund(ctx):
        seen.append(ctx.output)
        del charges[ctx.key]

    async def workflow(step):
        await step.do("charge", lambda ctx: charges.setdefault(ctx.key, 100), rollback=refund)

    assert run(workflow, faults="charge:lost-reply").status == "rolled_back"
    assert (charges, seen) == ({}, [None])


def test_each_use_of_a_name_is_undone_with_its_own_output():
    released = []

    async def workflow(step):
        for item in "XY":
            await step.do(
                "reserve", lambda: item, rollback=lambda ctx: released.append((ctx.occurrence, ctx.output))
            )
        boom()

    run(workflow)
    assert released == [(2, "Y"), (1, "X")]


def test_a_slow_undo_ends_before_the_next_starts(world):
    async def workflow(step):
        await world.do(step, "1")
        await world.do(step, "2", undo_takes=3)
        boom()

    run(workflow)
    assert world.log[2:] == ["undo 2", "undid 2", "undo 1"]


def test_an_action_and_its_undo_have_their_own_retries(world):
    failures = iter([True, True, False])

    async def workflow(step):
        retries = {"retries": 3}
        await world.do(
            step, "a", fails=True, undo_fails=lambda: next(failures), config=retries, rollback_config=retries
        )

    assert run(workflow).status == "rolled_back"
    assert world.log == ["do a"] * 4 + ["undo a"] * 3


def test_a_handler_never_inherits_its_actions_config(world):
    async def workflow(step):
        await world.do(step, "a", fails=True, undo_fails=True)

    assert run(workflow, config={"retries": 2}).status == "stuck"
    assert world.log == ["do a"] * 3 + ["undo a"]


@pytest.mark.parametrize("form", ["lambda", "returned", "task", "gather", "thread"])
def test_work_that_a_handler_hands_back_is_awaited(world, form):
    async def delete():
        await asyncio.sleep(0.01)
        world.log.append("deleted")

    async def returns_it():
        return delete()

    async def returns_gather():
        return asyncio.gather(delete())

    with ThreadPoolExecutor() as pool:
        handler = {
            "lambda": lambda: delete(),
            "returned": returns_it,
            "task": lambda: asyncio.create_task(delete()),
            "gather": returns_gather,
            "thread": lambda: pool.submit(asyncio.run, delete()),
        }[form]

        async def workflow(step):
            await world.do(step, "a")
            await step.do("b", lambda: boom(), rollback=handler)

        assert run(workflow).status == "rolled_back"
    assert world.log == ["do a", "deleted", "undo a"]


def test_a_handler_can_tell_already_exists_from_outcome_unknown():
    buckets = {"logs": "older"}

    def create():
        if "logs" in buckets:
            raise FileExistsError("logs")
        buckets["logs"] = "new"

    def delete(ctx):
        if not isinstance(ctx.step_error, FileExistsError):
            buckets.pop("logs", None)

    async def workflow(step):
        await step.do("create", create, rollback=delete)

    run(workflow)
    assert buckets == {"logs": "older"}
    buckets.clear()
    run(workflow, faults="create:lost-reply")
    assert buckets == {}


def generator():
    yield


async def async_generator():
    yield


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(
    "handler",
    [
        generator,
        async_generator,
        lambda: (print(n) for n in [1]),
        lambda: map(print, [1]),
        lambda: print,
        lambda: functools.partial(print, 1),
        lambda: [asyncio.sleep(0)],
        lambda: {"x": (asyncio.sleep(0),)},
    ],
)
def test_a_handler_that_returns_work_not_done_has_failed(handler):
    async def workflow(step):
        await step.do("a", lambda: 1, rollback=handler)
        boom()

    ran = run(workflow)
    assert ran.owed == [("a", 1)]
    assert "the rollback of step 'a' returned" in str(ran.rollback_errors["a", 1])


def test_a_handler_may_return_a_function_that_it_removed():
    hooks = {}

    async def workflow(step):
        await step.do("a", lambda: hooks.update(a=print), rollback=lambda: hooks.pop("a"))
        boom()

    assert (run(workflow).status, hooks) == ("rolled_back", {})


def stuck_run(world, broken=lambda: True, **options):
    async def workflow(step):
        await world.do(step, "a")
        await world.do(step, "b", undo_fails=broken)
        await world.do(step, "c", fails=True)

    return run(workflow, **options)


@pytest.mark.parametrize(("policy", "owed"), [("stop", ["b", "a"]), (" Continue", ["b"])])
def test_a_failed_undo_leaves_the_run_stuck_with_its_own_error(world, caplog, policy, owed):
    ran = stuck_run(world, on_rollback_error=policy)
    assert (ran.status, ran.owed, world.present) == ("stuck", [(name, 1) for name in owed], set(owed))
    assert (str(ran.error), str(ran.rollback_errors["b", 1])) == ("c failed", "undo of b failed")
    [record] = caplog.records
    assert (record.name, record.levelno) == ("nbsaga", logging.ERROR)
    assert "undo of b failed" in record.getMessage()
    assert nbsaga.history[ran.id] is ran
    for _ in range(2):
        with pytest.raises(ValueError, match="c failed") as raised:
            ran.result()
    [note] = raised.value.__notes__
    assert "stuck" in note


def test_a_handler_that_breaks_on_a_missing_output_is_told_why():
    async def workflow(step):
        await step.do("a", lambda: {"id": 1}, rollback=lambda ctx: ctx.output["id"])

    ran = run(workflow, faults="a")
    assert (
        "also runs when its action failed, and ctx.output was None"
        in ran.rollback_errors["a", 1].__notes__[0]
    )
    assert "ctx.output was None" in ran.steps.rollback_error[0]


def test_a_stuck_walk_goes_on_and_no_undo_runs_twice(world):
    failures = iter([True, True, False])
    ran = stuck_run(world, lambda: next(failures))
    assert ran.rollback().status == "stuck"
    assert ran.rollback().rollback().status == "rolled_back"
    assert (world.undone, world.present, ran.owed) == (["c", "b", "b", "b", "a"], set(), [])
    assert ran.steps.rollback_order.tolist() == [3, 2, 1]
    assert ran not in nbsaga.history or nbsaga.history._keeps_ended


@pytest.mark.parametrize("ref", ["b", ("b", 1)])
def test_a_handler_can_be_replaced_or_given_up(ref):
    world = World()
    ran = stuck_run(world).rollback(replace={ref: lambda ctx: world.present.remove(ctx.output.lower())})
    assert (ran.status, world.present) == ("rolled_back", set())
    for skip in (ref, [ref]):
        world = World()
        ran = stuck_run(world).rollback(skip=skip)
        assert (ran.status, world.present) == ("rolled_back", {"b"})
        assert ran.steps.rollback_status.tolist() == ["undone", "skipped", "undone"]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"skip": ["a", "B"]}, "Did you mean 'b'"),
        ({"skip": "a", "replace": {"b": lambda output: None}}, "ctx.output"),
        ({"replace": {("b", 2): print}}, "no such step"),
        ({"replace": print}, "not a dict"),
    ],
)
def test_a_bad_mend_changes_nothing(world, options, message):
    ran = stuck_run(world)
    with pytest.raises(nbsaga.ConfigError, match=message):
        ran.rollback(**options)
    assert (ran.owed, world.undone) == ([("b", 1), ("a", 1)], ["c", "b"])


def test_a_complete_run_can_be_undone_without_its_faults(world):
    async def workflow(step):
        await world.do(step, "a")
        await world.do(step, "b")

    ran = run(workflow, faults="undo:a")
    assert (ran.status, ran.owed) == ("complete", [])
    assert (ran.rollback().status, world.undone, world.present) == ("rolled_back", ["b", "a"], set())


def test_a_run_goes_on_after_its_loop_has_closed(world):
    async def workflow(step):
        await world.do(step, "a", undo_takes=60)

    async def main():
        return await nbsaga.saga(workflow).start(faults=["a:lost-reply", "undo:a"], virtual_time=True)

    assert asyncio.run(main()).rollback().status == "rolled_back"
    assert world.present == set()


@in_a_loop
async def test_a_second_caller_joins_the_walk(world):
    async def workflow(step):
        await world.do(step, "a", undo_takes=0.01)
        await world.do(step, "b", undo_takes=0.01)

    ran = nbsaga.saga(workflow).start()
    with pytest.raises(RuntimeError, match="terminate"):
        await ran.rollback_async()
    await ran
    await asyncio.gather(ran.rollback_async(), ran.rollback_async())
    assert (ran.status, world.undone) == ("rolled_back", ["b", "a"])


def test_threads_that_roll_back_at_once_share_one_walk(world):
    async def workflow(step):
        await world.do(step, "a", undo_takes=0.05)

    ran = run(workflow, virtual_time=False)
    with ThreadPoolExecutor(4) as pool:
        assert set(pool.map(lambda _: ran.rollback().status, range(4))) == {"rolled_back"}
    assert world.undone == ["a"]


@in_a_loop
async def test_cancelling_the_caller_of_rollback_leaves_the_walk_going(world):
    async def workflow(step):
        await world.do(step, "a", undo_takes=0.02)

    ran = await nbsaga.saga(workflow).start()
    caller = asyncio.create_task(ran.rollback_async())
    await turns()
    caller.cancel()
    assert ((await ran).status, world.present) == ("rolled_back", set())


def test_parallel_mode_undoes_together_what_ran_together(world):
    async def branch(step):
        await world.do(step, "b1", takes=1, undo_takes=1)
        await world.do(step, "b2", takes=1, undo_takes=1)

    async def workflow(step):
        await world.do(step, "first", undo_takes=1)
        await asyncio.gather(world.do(step, "long", takes=5, undo_takes=9), branch(step))
        await world.do(step, "last", undo_takes=1)
        world.log.clear()
        boom()

    assert run(workflow, rollback_mode="parallel").status == "rolled_back"
    assert ", ".join(world.log) == (
        "undo last, undid last, undo b2, undo long, undid b2, undo b1, undid b1, undid long, undo first, undid first"
    )


def test_a_parallel_walk_that_stops_lets_running_undos_end(world):
    async def workflow(step):
        await world.do(step, "a")
        await asyncio.gather(
            world.do(step, "b", takes=1, undo_takes=5), world.do(step, "c", takes=1, undo_fails=True)
        )
        boom()

    assert run(workflow, rollback_mode="parallel").owed == [("c", 1), ("a", 1)]
    assert world.present == {"a", "c"}


def test_what_was_entered_stays_open_until_nothing_is_owed(tmp_path):
    path = tmp_path / "db"

    async def workflow(step):
        db = await step.enter(closing(sqlite3.connect(path)))
        await step.enter(db)
        db.execute("create table t (n)")

        def insert():
            db.execute("insert into t values (1)")
            db.commit()

        def delete():
            db.execute("delete from t")
            db.commit()

        await step.do("insert", insert, rollback=delete)
        boom()

    ran = run(workflow, faults="undo:insert")
    assert (ran.status, ran.rollback().status) == ("stuck", "rolled_back")
    with closing(sqlite3.connect(path)) as db:
        assert db.execute("select count(*) from t").fetchone() == (0,)


@asynccontextmanager
async def session(log, fails_to_close=False):
    yield "session"
    log.append("closed")
    if fails_to_close:
        boom()


def test_a_complete_run_whose_resources_are_closed_is_undone_only_by_force(world):
    async def workflow(step):
        assert await step.enter(session(world.log)) == "session"
        await world.do(step, "a")

    ran = run(workflow)
    with pytest.raises(RuntimeError, match="closed"):
        ran.rollback()
    assert (ran.status, world.log) == ("complete", ["do a", "closed"])
    assert (ran.rollback(force=True).status, world.present) == ("rolled_back", set())


def test_a_failure_to_close_fails_the_run(world):
    async def workflow(step):
        await step.enter(session(world.log, fails_to_close=True))
        await world.do(step, "a")

    assert (run(workflow).status, world.present) == ("rolled_back", set())


def test_a_transaction_of_a_run_with_no_undo_rolls_back():
    async def workflow(step):
        await step.enter(db)
        await step.do("insert", lambda: db.execute("insert into t values (1)"))
        boom()

    with closing(sqlite3.connect(":memory:")) as db:
        db.execute("create table t (n)")
        assert run(workflow).status == "failed"
        assert db.execute("select count(*) from t").fetchone() == (0,)
