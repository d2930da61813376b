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

import nbsaga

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


def test_an_undo_may_start_a_worker_again():
    async def poll():
        while True:
            await asyncio.to_thread(time.sleep, 0.01)

    async def workflow(step):
        await step.do("pause", boom, rollback=lambda: workers.append(asyncio.create_task(poll())))

    async def main():
        ran = await nbsaga.saga(workflow, grace=0.2).start()
        return ran.status, workers[0].cancelling()

    workers = []
    assert asyncio.run(main()) == ("rolled_back", 0)


def test_an_undo_waits_for_any_executor_that_asyncio_was_given():
    class Scheduler:
        def submit(self, function):
            return self.schedule(function)

        def schedule(self, function):
            (future := Future()).set_running_or_notify_cancel()
            threading.Timer(0.1, lambda: future.set_result(function())).start()
            return future

    def upload():
        call = asyncio.get_running_loop().run_in_executor(Scheduler(), lambda: log.append("put"))
        return asyncio.wait_for(call, 0.001)

    async def workflow(step):
        await step.do("upload", upload, rollback=lambda: log.append("undo"))

    log = []
    assert (run(workflow).status, log) == ("rolled_back", ["put", "undo"])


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
    def submit():
        return Future()

    async def workflow(step):
        await step.do("subscribe", submit, rollback=lambda: world.log.append("undo"))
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


def test_the_calls_that_are_still_queued_after_the_grace_never_start(world):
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
        assert run(workflow, grace=0.05).status == "rolled_back"
    assert (world.present, futures[0].cancelled(), futures[-1].cancelled()) == (set(), False, True)
