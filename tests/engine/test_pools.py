"""An undo waits for the calls that its action gave to a pool."""

import asyncio
import multiprocessing
import subprocess
import sys
import threading
import time
from concurrent.futures import Future, ProcessPoolExecutor, ThreadPoolExecutor, as_completed

import pytest
from effects import boom, run

WAYS = {
    "returns its map": lambda pool, put: pool.map(put, "xy"),
    "reads its map": lambda pool, put: list(pool.map(put, ["bad", "x"])),
    "reads each result": lambda pool, put: [f.result() for f in [pool.submit(put, x) for x in ["bad", "x"]]],
    "as_completed": lambda pool, put: [
        f.result() for f in as_completed([pool.submit(put, x) for x in ["bad", "x"]])
    ],
    "gives up": lambda pool, put: pool.submit(put, "x").result(timeout=0.001),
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
        await step.do("make", lambda: pool.submit(subprocess.call, command).result(0), rollback=file.unlink)

    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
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
