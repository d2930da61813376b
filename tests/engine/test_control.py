"""Terminating, cancelling, pausing and sending events."""

import asyncio
import threading
from contextlib import suppress
from datetime import UTC, datetime, timedelta

import pytest
from effects import boom, in_a_loop, run, turns, until

import nbsaga


def hanging(world, **options):
    @nbsaga.saga
    async def workflow(step):
        await world.do(step, "a", **options)
        try:
            with suppress(Exception):
                await world.do(step, "b", takes="1 hour")
            await world.do(step, "never")
        finally:
            await world.do(step, "finally 1", takes=0.001)
            await world.do(step, "finally 2")

    return workflow


@in_a_loop
async def test_terminate_cancels_at_once_runs_finally_and_rolls_back(world):
    ran = hanging(world).start()
    await turns()
    ran.terminate()
    ran.terminate()
    assert (await ran).status == "rolled_back"
    assert isinstance(ran.error, nbsaga.TerminatedError)
    assert (world.undone, world.present) == (["finally 2", "finally 1", "b", "a"], set())


@in_a_loop
async def test_terminate_without_rollback_leaves_the_undos_owed(world):
    ran = hanging(world).start()
    await turns()
    await asyncio.to_thread(ran.terminate, rollback=False)
    assert ((await ran).status, world.undone, len(ran.owed)) == ("stuck", [], 4)
    assert ((await ran.rollback_async()).status, world.present) == ("rolled_back", set())


@in_a_loop
async def test_a_run_terminated_before_its_first_turn_runs_nothing(world):
    ran = hanging(world).start()
    ran.terminate()
    assert ((await ran).status, world.log) == ("failed", [])


@in_a_loop
async def test_cancelling_the_caller_rolls_back_and_raises_the_cancellation(world):
    with pytest.raises(TimeoutError):
        async with asyncio.timeout(0.01):
            await hanging(world)()
    assert (world.undone, world.present) == (["finally 2", "finally 1", "b", "a"], set())


@in_a_loop
async def test_a_caller_cancelled_just_as_the_run_ends_is_rolled_back(world):
    @nbsaga.saga
    async def workflow(step):
        await world.do(step, "a", takes=0.001)
        caller.cancel()

    caller = asyncio.create_task(workflow())
    await asyncio.wait([caller])
    assert (caller.cancelled(), world.present) == (True, set())


@pytest.mark.parametrize("message", [None, "one cancel scope, repeated"])
@in_a_loop
async def test_a_second_cancellation_does_not_stop_the_walk(world, message):
    caller = asyncio.create_task(hanging(world, undo_takes=0.1)())
    await turns()
    caller.cancel(message)
    await until(lambda: "undo a" in world.log)
    [ran] = [each for each in nbsaga.history if each.status == "rolling_back"]
    caller.cancel(message)
    await asyncio.wait([caller])
    assert (caller.cancelled(), world.present, ran.owed) == (True, set(), [])
    assert (ran.status, world.undone) == ("rolled_back", ["finally 2", "finally 1", "b", "a"])


@in_a_loop
async def test_cancelling_an_onlooker_leaves_the_run_alone(world):
    ran = hanging(world).start()
    with pytest.raises(TimeoutError):
        await asyncio.wait_for(ran, 0.01)
    assert ran.status == "running"
    ran.terminate()
    await ran


@pytest.mark.parametrize("how", ["start", "task", "task, already cancelled"])
def test_a_closing_loop_rolls_back_the_runs_that_it_leaves(world, how):
    async def main():
        saga = hanging(world, undo_takes=0.05)
        started = saga.start() if how == "start" else asyncio.create_task(saga())
        await turns()
        if how == "task, already cancelled":
            started.cancel()
            await until(lambda: "undo a" in world.log)

    asyncio.run(main())
    assert (list(dict.fromkeys(world.undone))[-2:], world.present) == (["b", "a"], set())


@pytest.mark.parametrize("interrupt", [KeyboardInterrupt, SystemExit])
@pytest.mark.parametrize("place", ["action", "async action", "thread", "workflow", "branch"])
def test_an_interrupt_rolls_back_and_is_raised_again(world, interrupt, place):
    def stop():
        raise interrupt

    async def stop_later():
        await asyncio.sleep(0)
        stop()

    async def workflow(step):
        await world.do(step, "a")
        try:
            if place == "workflow":
                stop()
            elif place == "branch":
                await asyncio.gather(stop_later())
            action = stop_later if place == "async action" else stop
            await step.do("b", action, thread=place == "thread", config={"retries": 3})
            await world.do(step, "never")
        finally:
            await world.do(step, "finally 1", takes=1)
            await world.do(step, "finally 2")

    with pytest.raises(interrupt):
        run(workflow)
    assert (world.undone, world.present) == (["finally 2", "finally 1", "a"], set())


def test_a_step_after_an_interrupted_one_in_a_gather_never_starts(world):
    def stop():
        raise KeyboardInterrupt

    async def workflow(step):
        await asyncio.gather(step.do("a", stop), world.do(step, "b"))

    with pytest.raises(KeyboardInterrupt):
        run(workflow)
    assert world.log == []


@in_a_loop
async def test_a_workflow_that_swallows_its_cancellation_is_still_rolled_back(world):
    @nbsaga.saga
    async def workflow(step):
        with suppress(BaseException):
            await world.do(step, "a", takes=100)
        return "fine"

    ran = workflow.start()
    await turns()
    ran.terminate()
    assert ((await ran).status, ran.output, world.undone) == ("rolled_back", None, ["a"])


@in_a_loop
async def test_advance_lets_one_attempt_through_forward_and_back(world):
    @nbsaga.saga
    async def workflow(step):
        await world.do(step, "a")
        await world.do(step, "b", fails=True, config={"retries": 1})

    ran = workflow.start(virtual_time=True)
    ran.pause()
    for count, expected in enumerate(["do a", "do b", "do b", "undo b"]):
        await turns(50)
        assert (ran.status, len(world.log)) == ("paused", count)
        ran.advance()
        await turns(2)
        assert world.log[-1] == expected
    await turns()
    assert ran.owed == [("a", 1)]
    ran.resume()
    assert (await ran).status == "rolled_back"


@in_a_loop
async def test_terminating_a_paused_run_undoes_only_what_ran(world):
    @nbsaga.saga
    async def workflow(step):
        await world.do(step, "a")
        await world.do(step, "b")

    ran = workflow.start()
    ran.advance()
    await turns()
    ran.terminate()
    assert ((await ran).status, world.log) == ("rolled_back", ["do a", "undo a"])


@in_a_loop
async def test_stopping_a_paused_walk_runs_no_further_undo(world):
    @nbsaga.saga
    async def workflow(step):
        await world.do(step, "a", fails=True)

    ran = workflow.start()
    ran.advance()
    await turns()
    ran.terminate(rollback=False)
    assert ((await ran).status, world.log) == ("stuck", ["do a"])


@in_a_loop
async def test_events_are_kept_in_order_and_a_wait_has_its_own_undo():
    undone = []

    @nbsaga.saga
    async def workflow(step):
        for _ in range(3):
            await step.wait_for_event("vote", type="vote", rollback=lambda ctx: undone.append(ctx.output))
        await step.wait_for_event("never", type="other", timeout="10 ms")

    ran = workflow.start()
    early = {"n": 1}
    ran.send_event("vote", early)
    early["n"] = "changed"
    ran.send_event("vote", 2)
    await turns()
    sender = threading.Thread(target=ran.send_event, args=("vote", 3))
    sender.start()
    await ran
    sender.join()
    assert isinstance(ran.error, nbsaga.StepTimeoutError) and "'other'" in str(ran.error)
    assert undone == [3, 2, {"n": 1}]
    with pytest.raises(RuntimeError, match="has ended"):
        ran.send_event("vote")


@in_a_loop
async def test_a_paused_run_on_virtual_time_keeps_waiting_for_its_event():
    @nbsaga.saga
    async def workflow(step):
        return await step.wait_for_event("approval", type="approve")

    ran = workflow.start(virtual_time=True)
    ran.pause()
    await turns(100)
    ran.send_event("approve", "yes")
    assert (await ran).result() == "yes"


def test_sleep_until_takes_a_datetime_or_a_unix_time():
    now = datetime.now(UTC)

    async def workflow(step):
        await step.sleep_until("aware", now + timedelta(hours=1))
        await step.sleep_until("naive", datetime.fromtimestamp(now.timestamp() + 3 * 3600))
        await step.sleep_until("number", now.timestamp() + 6 * 3600)
        await step.sleep_until("past", now)

    assert (run(workflow).steps.duration.dt.total_seconds() / 3600).round().tolist() == [1, 2, 3, 0]


@pytest.mark.parametrize("caller", ["child", "parent"])
@in_a_loop
async def test_a_timeout_and_a_task_group_together_are_not_a_second_interrupt(world, caller):
    deadlines = []

    async def call():
        async with asyncio.timeout(None) as deadline:
            deadlines.append(deadline)
            await hanging(world, undo_takes=0.1)()

    async def fail():
        await until(lambda: "do b" in world.log)
        boom()

    async def expire():
        await until(lambda: "undo a" in world.log)
        deadlines[0].reschedule(0)

    expiring = asyncio.create_task(expire())
    with pytest.raises(ExceptionGroup):
        async with asyncio.TaskGroup() as group:
            group.create_task(fail())
            if caller == "parent":
                await call()
            else:
                group.create_task(call())
    await expiring
    assert (deadlines[0].expired(), world.present) == (True, set())


@in_a_loop
async def test_terminating_a_run_lets_a_saga_that_timed_out_in_it_finish_its_rollback(world):
    @nbsaga.saga
    async def outer(step):
        await step.do("inner", hanging(world, undo_takes=0.1), config={"timeout": "20 ms"})

    ran = outer.start()
    await until(lambda: "undo a" in world.log)
    ran.terminate()
    await ran
    assert world.present == set()


def test_two_actions_that_exit_are_one_interrupt(world):
    together = threading.Barrier(2)

    def main():
        together.wait()
        raise SystemExit(1)

    async def workflow(step):
        await world.do(step, "a")
        await asyncio.gather(step.do("x", main, thread=True), step.do("y", main, thread=True))

    with pytest.raises(SystemExit):
        run(workflow)
    assert world.present == set()
