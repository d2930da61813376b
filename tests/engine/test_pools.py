"""An undo waits for the calls that its action gave to a pool."""

import asyncio
import multiprocessing
import subprocess
import sys
import threading
import time
from concurrent.futures import Future, ProcessPoolExecutor, ThreadPoolExecutor, as_completed
from functools import partial

import pytest
from effects import boom, run

SPAWN = multiprocessing.get_context("spawn")
WAYS = {
    "returns its map": lambda pool, put: pool.map(put, "xy"),
    "reads its map": lambda pool, put: list(pool.map(put, ["bad", "x"])),
    "reads each result": lambda pool, put: [f.result() for f in [pool.submit(put, x) for x in ["bad", "x"]]],
    "as_completed": lambda pool, put: [
        f.result() for f in as_completed([pool.submit(put, x) for x in ["bad", "x"]])
    ],
    "gives up": lambda pool, put: (pool.submit(put, "x"), put("bad")),
    "forgets it": lambda pool, put: pool.submit(put, "x") and None,
}


@pytest.mark.parametrize("way", WAYS)
@pytest.mark.parametrize("thread", [False, True])
@pytest.mark.parametrize("virtual_time", [False, True])
def test_an_undo_waits_for_what_its_action_left_in_a_pool(world, way, thread, virtual_time):
    began = threading.Event()

    def put(item):
        if item == "bad":
            began.wait(5)
            boom()
        began.set()
        time.sleep(0.05)
        world.present.add(item)

    async def workflow(step):
        await step.do("upload", lambda: WAYS[way](pool, put), rollback=world.present.clear, thread=thread)
        boom()

    with ThreadPoolExecutor(2) as pool:
        status = run(workflow, virtual_time=virtual_time).status
    assert (status, began.is_set(), world.present) == ("rolled_back", True, set())


def test_an_undo_waits_for_a_pool_of_processes(tmp_path):
    file = tmp_path / "made"
    command = [sys.executable, "-c", f"open({str(file)!r}, 'w')"]

    async def workflow(step):
        await step.do("make", lambda: pool.submit(subprocess.call, command), rollback=file.unlink)
        boom()

    with ProcessPoolExecutor(1, SPAWN) as pool:
        status = run(workflow).status
    assert (status, file.exists()) == ("rolled_back", False)


def test_a_retry_waits_for_what_the_attempt_before_it_left_in_a_pool():
    log = []

    def upload(ctx):
        log.append(f"attempt {ctx.attempt}")
        if ctx.attempt == 1:
            pool.submit(lambda: time.sleep(0.05) or log.append("landed"))
            boom()

    async def workflow(step):
        await step.do("upload", upload, config={"retries": {"limit": 1, "delay": 0}})

    with ThreadPoolExecutor() as pool:
        assert run(workflow).status == "complete"
    assert log == ["attempt 1", "landed", "attempt 2"]


def test_the_next_undo_waits_for_what_a_handler_left_in_a_pool():
    log = []

    def empty():
        pool.submit(lambda: time.sleep(0.05) or log.append("emptied"))

    async def workflow(step):
        await step.do("bucket", lambda: None, rollback=lambda: log.append("deleted"))
        await step.do("fill", boom, rollback=empty)

    with ThreadPoolExecutor() as pool:
        assert run(workflow).status == "rolled_back"
    assert log == ["emptied", "deleted"]


def test_a_late_output_is_that_of_the_thread_and_not_of_a_call_that_it_began():
    outputs = []

    def create():
        pool.submit(lambda: "a part").result()
        time.sleep(0.2)
        return "vm-7"

    async def workflow(step):
        await step.do(
            "vm",
            lambda: asyncio.to_thread(create),
            config={"timeout": 0.1},
            rollback=lambda ctx: outputs.append(ctx.output),
        )

    with ThreadPoolExecutor() as pool:
        assert (run(workflow).status, outputs) == ("rolled_back", ["vm-7"])


def test_a_future_that_is_only_a_promise_holds_up_no_undo(world):
    async def workflow(step):
        await step.do("subscribe", Future, rollback=lambda: world.log.append("undo"))
        boom()

    assert (run(workflow).status, world.log) == ("rolled_back", ["undo"])


@pytest.mark.parametrize("kind", [ThreadPoolExecutor, partial(ProcessPoolExecutor, mp_context=SPAWN)])
def test_a_map_that_is_returned_gives_its_results_or_its_error(kind):
    async def workflow(step):
        numbers = await step.do("a", lambda: pool.map(int, "12"), rollback=lambda: pool.map(int, "1y"))
        assert numbers == [1, 2]
        await step.do("b", lambda: pool.map(int, "1x"))

    with kind(1) as pool:
        ran = run(workflow)
    assert ran.status == "stuck" and "'x'" in str(ran.error) and "'y'" in str(ran.rollback_errors["a", 1])


def test_the_queued_calls_of_an_action_that_failed_never_start(world):
    futures, began = [], threading.Event()

    def put(item):
        began.set()
        time.sleep(0.2)
        world.present.add(item)

    def upload():
        futures.extend(pool.submit(put, item) for item in range(100))
        began.wait(5)
        boom()

    async def workflow(step):
        await step.do("upload", upload, rollback=world.present.clear)

    with ThreadPoolExecutor(1) as pool:
        assert run(workflow, grace=5).status == "rolled_back"
    assert (world.present, futures[0].cancelled(), futures[-1].cancelled()) == (set(), False, True)


def test_an_undo_whose_calls_outlast_the_grace_is_owed_until_they_end(world):
    may_end = threading.Event()

    def empty():
        world.log.append("empty")
        pool.submit(may_end.wait, 20)

    async def workflow(step):
        await world.do(step, "bucket")
        await step.do("fill", boom, rollback=empty)

    with ThreadPoolExecutor() as pool:
        ran = run(workflow, grace=0.01)
        assert (ran.status, ran.owed) == ("stuck", [("fill", 1), ("bucket", 1)])
        may_end.set()
    assert (ran.rollback().status, world.log) == ("rolled_back", ["do bucket", "empty", "undo bucket"])
