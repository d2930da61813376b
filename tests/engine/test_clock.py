import asyncio
import time

import anyio
import pytest
from effects import World, boom, run

import nbsaga


def seconds(ran):
    journal = ran.journal
    return round((journal.time.iloc[-1] - journal.time.iloc[0]).total_seconds())


@pytest.mark.parametrize(
    ("retries", "waits"),
    [
        (3, [1, 2, 4]),
        ({"limit": 3, "delay": "1m", "backoff": "Constant"}, [60, 60, 60]),
        ({"limit": 3, "delay": 10, "backoff": "linear"}, [10, 20, 30]),
        ({"limit": 4, "delay": 10, "max_delay": 35}, [10, 20, 35, 35]),
        (
            {"limit": 3, "delay": lambda ctx: f"{ctx.attempt * len(str(ctx.error))} s", "max_delay": 40},
            [4, 16, 40],
        ),
    ],
)
def test_retry_waits(retries, waits):
    async def workflow(step):
        await step.do("a", lambda: boom(), config={"retries": retries})

    assert run(workflow).attempts.started_at.diff().dt.total_seconds().round().tolist()[1:] == waits


def test_a_non_retryable_error_skips_the_retries_left():
    def action(ctx):
        raise (nbsaga.NonRetryableError if ctx.attempt == 2 else ValueError)("no")

    async def workflow(step):
        await step.do("a", action, config={"retries": 5})

    assert run(workflow).steps.attempts.tolist() == [2]


def test_a_broken_delay_function_fails_the_step_and_loses_no_undo(world):
    async def workflow(step):
        await world.do(step, "a", fails=True, config={"retries": {"limit": 1, "delay": lambda: "soon"}})

    ran = run(workflow)
    assert (ran.status, world.present) == ("rolled_back", set())
    assert isinstance(ran.error, nbsaga.ConfigError) and str(ran.error.__context__) == "a failed"


def test_timers_survive_decades():
    async def workflow(step):
        await step.sleep("long", "50 years")
        await step.do("a", lambda: nbsaga.sleep("1 ms"), config={"timeout": "2 ms"})

    ran = run(workflow)
    assert ran.status == "complete" and seconds(ran) // 86400 == 50 * 365


async def on_event():
    event = asyncio.Event()
    asyncio.get_running_loop().call_later(0.02, event.set)
    await event.wait()


async def in_a_group():
    async with asyncio.TaskGroup() as group:
        group.create_task(asyncio.sleep(0.02))
        group.create_task(nbsaga.sleep(0.001))


async def polling():
    end = time.monotonic() + 0.02
    while time.monotonic() < end:
        await asyncio.sleep(0)


REAL_WORK = {
    "sleep": lambda: asyncio.sleep(0.02),
    "thread": lambda: asyncio.to_thread(time.sleep, 0.02),
    "event": on_event,
    "gather": lambda: asyncio.gather(asyncio.sleep(0.02), nbsaga.sleep(0.001)),
    "wait_for": lambda: asyncio.wait_for(asyncio.sleep(0.02), 30),
    "shield": lambda: asyncio.shield(asyncio.sleep(0.02)),
    "group": in_a_group,
    "polling": polling,
}


@pytest.mark.parametrize("work", REAL_WORK)
def test_real_work_is_never_timed_out_falsely(work):
    async def workflow(step):
        await asyncio.gather(
            step.sleep("nap", "1 day"), step.do("a", REAL_WORK[work], config={"timeout": 60})
        )

    assert run(workflow).status == "complete"


def test_real_work_in_the_workflow_holds_the_clock():
    async def workflow(step):
        nap = step.sleep("nap", "1 day")
        await asyncio.sleep(0.02)
        return nap.done()

    assert run(workflow).result() is False


def test_real_work_that_hangs_times_out_in_real_time():
    async def workflow(step):
        await step.do("a", lambda: asyncio.sleep(1000), config={"timeout": "20 ms"})

    assert isinstance(run(workflow).error, nbsaga.StepTimeoutError)


async def waits(pending):
    await pending


async def group_of(*awaitables):
    async with asyncio.TaskGroup() as group:
        for each in awaitables:
            group.create_task(waits(each))


async def one_by_one(*awaitables):
    for each in asyncio.as_completed(awaitables):
        await each


async def behind_a_lock(start):
    lock = asyncio.Lock()

    async def hold():
        async with lock:
            await start(1800)

    await asyncio.gather(hold(), hold())


WAYS_TO_WAIT = {
    "await": lambda start: waits(start(3600)),
    "gather": lambda start: asyncio.gather(asyncio.gather(asyncio.gather(start(3600))), start(5)),
    "wait": lambda start: asyncio.wait([asyncio.ensure_future(start(3600))]),
    "wait_for": lambda start: asyncio.wait_for(start(3600), 100),
    "shield": lambda start: asyncio.shield(start(3600)),
    "group": lambda start: group_of(start(3600), start(5)),
    "as_completed": lambda start: one_by_one(start(3600), start(5)),
    "lock": behind_a_lock,
}


@pytest.mark.parametrize(
    ("way", "where"),
    # In an action, the queue behind `as_completed` could be a client's, and so counts as real work.
    [(way, "workflow") for way in WAYS_TO_WAIT]
    + [(way, "action") for way in WAYS_TO_WAIT if way != "as_completed"],
)
def test_time_jumps_however_the_clock_is_awaited(way, where):
    async def workflow(step):
        if where == "workflow":
            await WAYS_TO_WAIT[way](lambda length: step.sleep("nap", length))
        else:
            await step.do("a", lambda: WAYS_TO_WAIT[way](nbsaga.sleep), config={"timeout": "2 hours"})

    ran = run(workflow)
    assert (ran.status, seconds(ran) // 60) == ("complete", 60)


def test_the_order_of_events_does_not_depend_on_the_machines_speed():
    def order(stall):
        world = World()

        async def chain(step):
            await world.do(step, "a1", takes=0.001)
            time.sleep(stall)
            await world.do(step, "a2", takes=0.001)

        async def workflow(step):
            await asyncio.gather(chain(step), world.do(step, "b", takes=0.0025))

        run(workflow)
        return world.log

    assert order(0) == order(0.02) == ["do b", "do a1", "did a1", "do a2", "did a2", "did b"]


def test_sleep_outside_a_run_is_a_real_sleep():
    began = time.monotonic()
    asyncio.run(nbsaga.sleep("20 ms"))
    assert time.monotonic() - began >= 0.019


def test_a_lock_that_real_work_holds_is_not_timed_out_falsely():
    async def workflow(step):
        lock = asyncio.Lock()
        await lock.acquire()
        asyncio.get_running_loop().call_later(0.02, lock.release)
        await asyncio.gather(step.sleep("nap", 100), step.do("a", lock.acquire, config={"timeout": 10}))

    assert run(workflow).status == "complete"


def test_time_jumps_under_an_anyio_task_group():
    async def workflow(step):
        async with anyio.create_task_group() as group:
            group.start_soon(waits, step.sleep("nap", 3600))

    assert seconds(run(workflow)) // 60 == 60
