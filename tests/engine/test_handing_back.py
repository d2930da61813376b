"""What an action or a handler hands back too late, or leaves running."""

import asyncio
import itertools
import threading
import time
from collections.abc import Coroutine
from concurrent.futures import ThreadPoolExecutor
from unittest import mock

import pytest
from effects import boom, in_a_loop, run, turns, until

import nbsaga


class Request(Coroutine):
    """A coroutine that is not Python's own, as an HTTP client gives."""

    def __init__(self, log):
        async def send():
            log.append("sent")

        self.inner = send()

    def send(self, value):
        return self.inner.send(value)

    def throw(self, *error):
        return self.inner.throw(*error)

    def close(self):
        self.inner.close()

    def __await__(self):
        return self.inner.__await__()


def undone_by(handler, **options):
    async def workflow(step):
        await step.do("a", lambda: 1, rollback=handler, **options)
        boom()

    return run(workflow, virtual_time=False)


def test_a_clients_request_is_awaited_or_fails_the_handler():
    log = []

    async def hands_it_back():
        return Request(log)

    assert (undone_by(hands_it_back).status, log) == ("rolled_back", ["sent"])
    assert undone_by(lambda: [Request(log)]).status == "stuck"


@pytest.mark.parametrize(
    ("handler", "status"),
    [
        (lambda: itertools.starmap(print, [(1,)]), "stuck"),
        (lambda: asyncio.wait([asyncio.create_task(asyncio.to_thread(boom))]), "stuck"),
        (lambda: asyncio.wait([asyncio.create_task(asyncio.sleep(0))]), "rolled_back"),
        (mock.AsyncMock(), "rolled_back"),
        (mock.MagicMock(), "rolled_back"),
    ],
)
def test_a_handler_is_done_only_if_what_it_gives_back_is(handler, status):
    assert undone_by(handler).status == status


@pytest.mark.parametrize("how", ["plain", "thread=True", "to_thread"])
def test_a_handler_that_returns_late_is_not_retried(how):
    refunds = []

    def refund():
        time.sleep(0.05)
        refunds.append(100)

    handler = (lambda: asyncio.to_thread(refund)) if how == "to_thread" else refund
    config = {"timeout": "10 ms", "retries": {"limit": 2, "delay": "1 hour"}}
    ran = undone_by(handler, rollback_config=config, thread=how == "thread=True")
    assert (ran.status, refunds) == ("rolled_back", [100])
    assert (ran.attempts.outcome.tolist(), ran.steps.rollback_status[0]) == (["ok", "timeout"], "undone")
    assert ran.steps.output[0] == "1"


@in_a_loop
async def test_a_handler_that_ends_after_its_walk_was_stopped_does_not_run_again():
    refunds, started, release = [], threading.Event(), threading.Event()

    def refund():
        started.set()
        release.wait()
        refunds.append(100)

    @nbsaga.saga
    async def workflow(step):
        await step.do("a", lambda: boom(), rollback=refund, thread=True)

    ran = workflow.start()
    await until(started.is_set)
    ran.terminate(rollback=False)
    assert (await ran).status == "stuck"
    release.set()
    assert ((await ran.rollback_async()).status, ran.owed, refunds) == ("rolled_back", [], [100])


def test_an_undo_waits_for_work_that_its_action_submitted(world):
    def slow():
        time.sleep(0.05)
        world.log.append("effect")

    with ThreadPoolExecutor() as pool:

        async def workflow(step):
            await step.do("a", lambda: pool.submit(slow), rollback=lambda: world.log.append("undo"))
            boom()

        run(workflow)
    assert world.log == ["effect", "undo"]


@in_a_loop
async def test_an_event_that_comes_just_before_a_terminate_reaches_its_handler():
    undone = []

    @nbsaga.saga
    async def workflow(step):
        await step.wait_for_event("payment", type="paid", rollback=lambda ctx: undone.append(ctx.output))

    ran = workflow.start()
    await turns()
    ran.send_event("paid", 100)
    ran.terminate()
    await ran
    assert undone == [100]


def test_what_an_async_action_returns_is_its_output_even_if_it_could_be_awaited():
    class Pool:
        def __await__(self):
            raise AssertionError("the pool was awaited")

    pool = Pool()

    async def connect():
        return pool

    async def workflow(step):
        return await step.do("connect", connect) is pool

    assert run(workflow).result() is True
