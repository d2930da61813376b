"""Steps that still run when the workflow fails, returns or times them out."""

import asyncio
import contextvars
import sqlite3
import threading
import time
from contextlib import closing, suppress

import pytest
from effects import boom, in_a_loop, run, turns, until

import nbsaga
from nbsaga._engine import admission, attempt


def test_a_step_runs_to_its_first_wait_before_do_returns(world):
    async def workflow(step):
        pending = world.do(step, "a", takes=1)
        world.log.append("returned")
        done, _ = await asyncio.wait([pending])
        return await asyncio.wait_for(done.pop(), 10)

    assert run(workflow).result() == "A"
    assert world.log == ["do a", "returned", "did a"]


def test_an_action_has_a_task_and_a_context_of_its_own():
    tenant, seen = contextvars.ContextVar("tenant"), []

    async def action():
        seen.append(tenant.get())
        tenant.set("changed")
        with suppress(TimeoutError):
            async with asyncio.timeout(0.01):
                await asyncio.sleep(10)
        return tenant.get()

    async def workflow(step):
        tenant.set("ours")
        seen.extend([await step.do("a", action, rollback=lambda: seen.append(tenant.get())), tenant.get()])
        boom()

    assert str(run(workflow).error) == "boom"
    assert seen == ["ours", "changed", "ours", "ours"]


def test_each_undo_sees_the_context_variables_of_its_own_step():
    tenant, seen = contextvars.ContextVar("tenant"), []

    async def workflow(step):
        for value in (1, True, 1.0):
            tenant.set(value)
            for _ in range(2):
                await step.do("a", lambda: tenant.set("changed"), rollback=lambda: seen.append(tenant.get()))
        boom()

    run(workflow)
    assert list(map(repr, seen)) == ["1.0", "1.0", "True", "True", "1", "1"]


def test_a_first_sleep_of_zero_lets_earlier_tasks_run():
    async def spawn_and_yield():
        task = asyncio.create_task(nbsaga.sleep(0))
        started = []
        asyncio.get_running_loop().call_soon(started.append, True)
        await asyncio.sleep(0)
        seen = list(started)
        await task
        return seen

    async def workflow(step):
        return await spawn_and_yield(), await step.do("a", spawn_and_yield)

    assert run(workflow).result() == ([True], [True])


def test_a_task_that_an_instant_action_kept_is_never_another_steps(world):
    kept = []

    async def keep():
        kept.append(asyncio.current_task())

    async def workflow(step):
        await step.do("keep", keep)
        pending = world.do(step, "a", takes=1)
        kept[0].cancel()
        await pending

    assert run(workflow).status == "complete"


def test_steps_may_await_one_future():
    async def workflow(step):
        shared = asyncio.get_running_loop().create_future()
        steps = [step.do("a", lambda: shared) for _ in range(3)]
        asyncio.get_running_loop().call_soon(shared.set_result, 7)
        return [await shared, *await asyncio.gather(*steps)]

    assert run(workflow).result() == [7] * 4


@in_a_loop
async def test_a_run_of_instant_steps_lets_the_loop_turn():
    done, seen = [], []

    @nbsaga.saga
    async def workflow(step):
        asyncio.get_running_loop().call_soon(lambda: seen.append(len(done)))
        for _ in range(1000):
            await step.do("a", lambda: done.append(1), rollback=done.pop)
        asyncio.get_running_loop().call_soon(lambda: seen.append(len(done)))
        boom()

    with pytest.raises(ValueError, match="boom"):
        await workflow()
    assert seen[0] < 100 and seen[1] > 900


@pytest.mark.parametrize("together", ["gather", "group"])
def test_a_running_sibling_ends_before_it_is_undone(world, together):
    async def branch(step, name, **options):
        await world.do(step, name, **options)
        await world.do(step, "never")

    async def workflow(step):
        branches = [branch(step, "slow", takes=5), branch(step, "bad", takes=1, fails=True)]
        if together == "gather":
            await asyncio.gather(*branches)
        async with asyncio.TaskGroup() as group:
            for each in branches:
                group.create_task(each)

    assert run(workflow).status == "rolled_back"
    assert world.log == ["do slow", "do bad", "did bad", "did slow", "undo bad", "undo slow"]
    assert world.contexts["slow"].output == "SLOW"


def test_a_failure_ends_retries_and_waits_at_once_and_actions_after_the_grace(world):
    async def workflow(step):
        await asyncio.gather(
            world.do(step, "retrying", fails=True, config={"retries": {"limit": 5, "delay": 10}}),
            step.sleep("nap", "1 day"),
            step.wait_for_event("wait", type="go"),
            world.do(step, "hung", takes="1 day"),
            world.do(step, "bad", takes=1, fails=True),
        )

    steps = run(workflow, grace=20).steps
    assert steps.status.tolist() == ["failed", "cancelled", "cancelled", "cancelled", "failed"]
    assert steps.duration.dt.total_seconds().round().tolist() == [1, 1, 1, 21, 1]
    assert (steps.attempts[0], world.undone) == (1, ["bad", "hung", "retrying"])


def test_cancelling_an_awaiter_ends_a_sleep_but_never_an_action(world):
    async def workflow(step):
        for pending in (step.sleep("nap", 100), world.do(step, "a", takes=0.05)):
            with pytest.raises(TimeoutError):
                await asyncio.wait_for(pending, 0)

    ran = run(workflow, virtual_time=False)
    assert (ran.status, ran.steps.status.tolist(), world.present) == (
        "complete",
        ["cancelled", "complete"],
        {"a"},
    )


def test_a_return_cancels_a_races_losers_and_waits_for_actions_and_branches(world):
    async def branch(step):
        await step.sleep("branch's nap", 50)
        await world.do(step, "later")

    async def workflow(step):
        asyncio.create_task(branch(step))
        racers = [
            step.sleep("nap", "1 day"),
            world.do(step, "slow", takes=9),
            world.do(step, "quick", takes=1),
        ]
        await asyncio.wait(racers, return_when=asyncio.FIRST_COMPLETED)

    ran = run(workflow)
    assert (ran.status, world.present) == ("complete", {"slow", "quick", "later"})
    assert ran.steps.status[0] == "cancelled"


@pytest.mark.parametrize("takes", [0, 1])
@pytest.mark.parametrize("gathered", [False, True])
def test_a_forgotten_await_fails_the_run(world, takes, gathered):
    async def workflow(step):
        await world.do(step, "a")
        pending = world.do(step, "b", takes=takes, fails=True)
        if gathered:
            asyncio.gather(pending)

    ran = run(workflow)
    assert (ran.status, str(ran.error), world.present) == ("rolled_back", "b failed", set())


@pytest.mark.parametrize("takes", [0, 1])
def test_a_failure_that_something_awaited_is_not_the_runs(world, takes):
    async def workflow(step):
        await asyncio.gather(world.do(step, "a", takes=takes, fails=True), return_exceptions=True)
        with suppress(ValueError):
            await asyncio.gather(
                *(world.do(step, n, takes=takes * t, fails=True) for n, t in [("b", 1), ("c", 2)])
            )

    assert run(workflow).status == "complete"


@pytest.mark.parametrize("takes", [0, 1])
@pytest.mark.parametrize(("looks", "status"), [(True, "complete"), (False, "rolled_back")])
def test_a_failure_that_wait_gives_back_must_be_looked_at(world, takes, looks, status):
    async def workflow(step):
        done, _ = await asyncio.wait([world.do(step, "a", takes=takes, fails=True)])
        return looks and done.pop().exception()

    assert run(workflow).status == status


def test_a_races_loser_may_fail(world):
    async def workflow(step):
        racers = [world.do(step, "a", takes=1), world.do(step, "b", takes=2, fails=True)]
        await asyncio.wait(racers, return_when=asyncio.FIRST_COMPLETED)

    assert run(workflow).status == "complete"


@pytest.mark.parametrize(("takes", "ending"), [(5, "put"), ("1 day", "cancelled")])
@pytest.mark.parametrize("phase", ["action", "handler"])
def test_the_rest_of_a_gather_that_failed_inside_a_callable_ends_before_the_next_undo(
    world, phase, takes, ending
):
    async def put():
        try:
            await nbsaga.sleep(takes)
            world.log.append("put")
        except asyncio.CancelledError:
            await nbsaga.sleep(1)
            world.log.append("cancelled")

    async def fail():
        boom()

    async def both():
        try:
            await asyncio.gather(asyncio.gather(put()), fail())
        finally:
            await asyncio.sleep(0)

    async def workflow(step):
        await world.do(step, "a")
        await step.do("b", both if phase == "action" else fail, rollback=both if phase == "handler" else None)

    run(workflow, on_rollback_error="continue")
    assert world.log == ["do a", ending, "undo a"]


def test_a_timeout_cancels_an_async_attempt_before_its_retry():
    log = []

    async def action():
        log.append("start")
        try:
            await nbsaga.sleep(100)
        finally:
            await nbsaga.sleep(3)
            log.append("cleaned up")

    async def workflow(step):
        await step.do("a", action, config={"timeout": 5, "retries": {"limit": 1, "delay": 0}})

    ran = run(workflow)
    assert log == ["start", "cleaned up"] * 2
    assert isinstance(ran.error, nbsaga.StepTimeoutError) and isinstance(ran.error, TimeoutError)
    assert ran.attempts.outcome.tolist() == ["timeout"] * 2


def test_a_plain_callable_runs_on_the_loops_thread_and_times_out_if_it_returns_late():
    undone = []
    with closing(sqlite3.connect(":memory:")) as db:

        def action():
            time.sleep(0.03)
            return db.execute("select 7").fetchone()

        async def workflow(step):
            await step.do(
                "a", action, config={"timeout": "10 ms"}, rollback=lambda ctx: undone.append(ctx.output)
            )

        ran = run(workflow)
    assert isinstance(ran.error, nbsaga.StepTimeoutError) and "thread=True" in str(ran.error)
    assert undone == [(7,)]


@pytest.mark.parametrize("how", ["thread=True", "to_thread"])
@in_a_loop
async def test_a_retry_and_an_undo_wait_for_a_thread_that_timed_out(how):
    log, releases = [], threading.Semaphore(0)

    def action():
        log.append("start")
        releases.acquire()
        log.append("end")
        return "late"

    @nbsaga.saga(config={"timeout": "20 ms", "retries": {"limit": 1, "delay": 0}})
    async def workflow(step):
        ours = how == "thread=True"
        callable_ = action if ours else lambda: asyncio.to_thread(action)
        await step.do("a", callable_, thread=ours, rollback=lambda ctx: log.append(f"undo {ctx.output}"))

    ran = workflow.start()
    for timeouts in (1, 2):
        await until(
            lambda: (ran.attempts.outcome == "timeout").sum() == timeouts and log.count("start") == timeouts
        )
        await asyncio.sleep(0.02)
        releases.release()
    assert (await ran).status == "rolled_back"
    assert log == ["start", "end", "start", "end", "undo late"]


@pytest.mark.parametrize("has_undo", [True, False])
def test_a_thread_that_outlasts_the_grace_leaves_the_run_stuck(world, has_undo):
    release, started = threading.Event(), threading.Event()

    def action():
        started.set()
        release.wait()
        world.log.append("did slow")
        return "late"

    async def workflow(step):
        await world.do(step, "a")
        undo = (lambda ctx: world.log.append(f"undo {ctx.output}")) if has_undo else None
        step.do("slow", action, thread=True, rollback=undo)
        started.wait()
        await world.do(step, "b", fails=True)

    ran = run(workflow, grace="50 ms")
    assert (ran.status, world.undone) == ("stuck", ["b"])
    assert ran.rollback().status == "stuck"
    release.set()
    for _ in range(200):
        if ran.rollback().status != "stuck":
            break
    assert world.log[3:] == ["did slow", *["undo late"] * has_undo, "undo a"]


def test_a_coroutine_that_ignores_its_cancellation_is_never_overtaken(world, monkeypatch):
    monkeypatch.setattr(attempt, "CLEANUP_TIME", 1)
    release = asyncio.Event()

    async def stubborn():
        while not release.is_set():
            with suppress(asyncio.CancelledError):
                await release.wait()
        world.log.append("did stubborn")

    async def workflow(step):
        await world.do(step, "a")
        step.do("stubborn", stubborn, rollback=lambda: world.log.append("undo stubborn"))
        boom()

    ran = run(workflow, grace="20 ms")
    assert (ran.status, world.undone) == ("stuck", [])
    release.set()
    ran.rollback()
    assert world.log == ["do a", "did stubborn", "undo stubborn", "undo a"]


def test_the_next_undo_waits_for_a_handler_that_timed_out_in_a_thread(world):
    def slow_undo():
        time.sleep(0.1)
        world.log.append("undid b")

    async def workflow(step):
        await world.do(step, "a")
        await step.do("b", lambda: boom(), rollback=slow_undo, rollback_config={"timeout": 0.01}, thread=True)

    run(workflow, on_rollback_error="continue")
    assert world.log == ["do a", "undid b", "undo a"]


def test_threads_run_in_parallel_within_a_bound_and_are_gone_afterwards():
    before, barrier, running, most = threading.active_count(), threading.Barrier(32, timeout=30), [], []

    def action():
        running.append(1)
        barrier.wait()
        most.append(len(running))
        running.pop()

    async def workflow(step):
        await asyncio.gather(*(step.do("a", action, thread=True) for _ in range(96)))

    assert run(workflow).status == "complete"
    assert max(most) == 32
    for thread in threading.enumerate():
        if thread.name == "nbsaga":
            thread.join(1)
    assert threading.active_count() <= before


def test_attempts_queue_past_max_concurrency_and_time_out_from_admission(world):
    async def workflow(step):
        await asyncio.gather(*(world.do(step, name, takes=2, config={"timeout": 3}) for name in "abcde"))

    ran = run(workflow, max_concurrency=2)
    assert ran.status == "complete"
    starts = ran.attempts.started_at
    assert (starts - starts[0]).dt.total_seconds().round().tolist() == [0, 0, 2, 2, 4]
    assert ran.attempts.step.tolist() == list("abcde")


def test_a_step_that_was_never_admitted_is_not_undone(world):
    async def workflow(step):
        await asyncio.gather(world.do(step, "a", takes=1, fails=True), world.do(step, "b"))

    ran = run(workflow, max_concurrency=1)
    assert (ran.status, world.log) == ("rolled_back", ["do a", "did a", "undo a"])
    assert ran.steps.rollback_status.isna().tolist() == [False, True]


def test_parallel_undos_keep_within_max_concurrency(world):
    async def workflow(step):
        await asyncio.gather(*(world.do(step, name, takes=1, undo_takes=1) for name in "abc"))
        world.log.clear()
        boom()

    run(workflow, max_concurrency=2, rollback_mode="parallel")
    assert world.log[:4] == ["undo c", "undo b", "undid c", "undo a"]


@pytest.mark.parametrize("thread", [False, True])
def test_a_step_cannot_start_inside_an_action_or_a_handler(world, thread):
    async def workflow(step):
        await step.do(
            "outer", lambda: world.do(step, "x"), rollback=lambda: world.do(step, "y"), thread=thread
        )

    ran = run(workflow)
    for error in (ran.error, ran.rollback_errors["outer", 1]):
        assert isinstance(error, RuntimeError) and "inside an action or a handler" in str(error)
    assert world.log == []


@in_a_loop
async def test_a_step_cannot_start_once_the_walk_has_begun_or_the_run_has_ended(world):
    kept = []

    @nbsaga.saga
    async def workflow(step):
        kept.append(step)
        await world.do(step, "a", fails=True, undo_takes=0.05)

    ran = workflow.start()
    await turns()
    with pytest.raises(RuntimeError, match="has begun its rollback"):
        world.do(kept[0], "b")
    await ran
    with pytest.raises(RuntimeError, match="has ended"):
        world.do(kept[0], "b")
    assert "do b" not in world.log


@pytest.mark.parametrize("awaits", [True, False])
def test_a_runaway_loop_of_steps_rolls_back_even_if_it_catches_errors(monkeypatch, awaits):
    monkeypatch.setattr(admission, "MAX_STEPS", 200)
    made = []

    async def workflow(step):
        while True:
            with suppress(Exception):
                pending = step.do("a", lambda: made.append(1), rollback=made.pop)
                if awaits:
                    await pending

    ran = run(workflow)
    assert (ran.status, made, len(ran.steps)) == ("rolled_back", [], 200)
    assert "200 steps, the limit" in str(ran.error)


@pytest.mark.parametrize("error", [asyncio.CancelledError, StopIteration, GeneratorExit])
def test_an_error_that_would_end_a_task_in_silence_fails_the_step(world, error):
    def action():
        raise error

    async def branch(step):
        await step.do("b", action)

    async def workflow(step):
        await world.do(step, "a")
        async with asyncio.TaskGroup() as group:
            group.create_task(branch(step))

    assert (run(workflow).status, world.present) == ("rolled_back", set())


@in_a_loop
async def test_a_saga_inside_an_action_rolls_back_first_and_shares_virtual_time(world):
    @nbsaga.saga
    async def inner(step):
        await world.do(step, "inner", takes="1 day", fails=True)

    @nbsaga.saga
    async def outer(step):
        await world.do(step, "a")
        await step.do("nested", inner)

    assert (await outer.start(virtual_time=True)).status == "rolled_back"
    assert world.undone == ["inner", "a"]
