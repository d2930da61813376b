"""Work that was not done is not called done."""

import asyncio
import gc
import http.client
import inspect
import os
import subprocess
import sys
import threading
import time
import tracemalloc
from collections import namedtuple
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress
from functools import partial
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import httpx
import pytest
import requests
import sqlalchemy
from effects import World, boom, in_a_loop, run, turns, until

import nbsaga


def undone_by(world, handler, **options):
    async def workflow(step):
        await world.do(step, "earlier")
        await step.do("create", lambda: None, rollback=handler, **options)
        boom()

    return run(workflow)


def assert_the_undo_failed(ran, world, saying):
    assert (ran.status, ran.owed) == ("stuck", [("create", 1), ("earlier", 1)])
    assert (world.present, ran.steps.rollback_status.tolist()) == ({"earlier"}, ["owed", "failed"])
    assert saying in ran.steps.rollback_error[1]


# A run's result


@pytest.mark.parametrize("faults", [[], ["a"], ["a", "undo:a"]], ids=["complete", "rolled_back", "stuck"])
@pytest.mark.parametrize("way", ["run", "start"])
def test_result_gives_the_output_or_raises_whoever_holds_the_run(world, way, faults):
    @nbsaga.saga
    async def workflow(step):
        output = await world.do(step, "a", takes=0.001)
        gc.collect()
        return output

    async def started():
        return (await workflow.start(faults=faults)).result()

    # Not inside an `assert`, where pytest would hold the run.
    try:
        outcome = workflow.run(faults=faults).result() if way == "run" else asyncio.run(started())
    except nbsaga.InjectedError:
        outcome = "raised"
    assert outcome == ("raised" if faults else "A")


# A handler that returns a failure


class Service(BaseHTTPRequestHandler):
    """Answers each DELETE with the next of its server's `statuses`."""

    def do_DELETE(self):
        self.send_response(self.server.statuses.pop(0))
        self.send_header("Content-Length", "0")
        self.end_headers()

    def log_message(self, *_):
        pass


@pytest.fixture(scope="module")
def server():
    with ThreadingHTTPServer(("127.0.0.1", 0), Service) as server:
        server.url = f"http://127.0.0.1:{server.server_port}/bucket"
        serving = threading.Thread(target=server.serve_forever, args=[0.01])
        serving.start()
        yield server
        server.shutdown()
        serving.join()


def with_httpx(server):
    return httpx.delete(server.url, trust_env=False)


async def with_async_httpx(server):
    async with httpx.AsyncClient(trust_env=False) as client:
        return await client.delete(server.url)


def with_requests(server):
    with requests.Session() as session:
        session.trust_env = False
        return session.delete(server.url)


def with_http_client(server):
    with closing(http.client.HTTPConnection(*server.server_address)) as connection:
        connection.request("DELETE", "/bucket")
        return connection.getresponse()


each_client = pytest.mark.parametrize(
    "delete", [with_httpx, with_async_httpx, with_requests, with_http_client]
)


@pytest.mark.parametrize("status", [400, 403, 409, 429, 503])
@each_client
def test_an_undo_that_gets_an_http_error_has_failed(world, server, delete, status):
    server.statuses = [status, 204]
    ran = undone_by(world, lambda: delete(server))
    assert_the_undo_failed(ran, world, str(status))
    assert (ran.rollback().status, server.statuses, world.present) == ("rolled_back", [], set())


@pytest.mark.parametrize("status", [200, 204, 304, 404, 410])
@each_client
def test_an_undo_whose_request_succeeds_or_finds_nothing_is_done(world, server, delete, status):
    server.statuses = [status]
    ran = undone_by(world, lambda: delete(server))
    assert (ran.status, server.statuses, world.present) == ("rolled_back", [], set())


@pytest.mark.parametrize("thread", [False, True])
def test_a_returned_failure_is_retried_as_a_raised_one_is(world, server, thread):
    server.statuses = [503, 500, 204]
    ran = undone_by(world, lambda: with_requests(server), rollback_config={"retries": 2}, thread=thread)
    assert (ran.status, server.statuses) == ("rolled_back", [])
    assert ran.attempts.query("step == 'create' and phase == 'undo'").outcome.tolist() == [
        "error",
        "error",
        "ok",
    ]


def test_an_undo_that_returns_an_http_error_late_has_failed(world, server):
    server.statuses = [503]
    ran = undone_by(
        world, lambda: time.sleep(0.05) or with_requests(server), rollback_config={"timeout": 0.01}
    )
    assert (ran.status, world.present) == ("stuck", {"earlier"})


def test_an_undo_has_failed_if_one_of_its_requests_has(world, server):
    server.statuses = [204, 503, 204]
    assert_the_undo_failed(undone_by(world, lambda: [with_requests(server) for _ in range(3)]), world, "503")


def test_an_action_may_return_an_http_error_for_the_workflow_to_look_at(server):
    async def workflow(step):
        return (await step.do("probe", lambda: with_httpx(server))).status_code

    server.statuses = [503]
    assert run(workflow).result() == 503


def exiting(code):
    return [sys.executable, "-S", "-c", f"raise SystemExit({code})"]


def with_run(code):
    return subprocess.run(exiting(code))


def with_popen(code):
    with subprocess.Popen(exiting(code)) as process:
        return process


async def with_asyncio(code):
    process = await asyncio.create_subprocess_exec(*exiting(code))
    await process.wait()
    return process


@pytest.mark.parametrize("command", [with_run, with_popen, with_asyncio])
def test_an_undo_whose_process_exits_with_an_error_has_failed(world, command):
    codes = [37, 0]
    ran = undone_by(world, lambda: command(codes.pop(0)))
    assert_the_undo_failed(ran, world, "37")
    assert (ran.rollback().status, codes, world.present) == ("rolled_back", [], set())


BY_EXIT_CODE = {
    "os.system": lambda code: lambda: os.system(f"exit {code}"),
    "subprocess.call": lambda code: lambda: subprocess.call(exiting(code)),
}


@pytest.mark.parametrize(("code", "status"), [(0, "rolled_back"), (3, "stuck")])
@pytest.mark.parametrize("handler", BY_EXIT_CODE.values(), ids=BY_EXIT_CODE)
def test_an_undo_that_returns_an_exit_code_other_than_0_has_failed(handler, code, status):
    def refund():
        os.system("exit 0")
        return 1

    async def workflow(step):
        await step.do("count", lambda: None, rollback=lambda: os.system("exit 0") or 3)
        await step.do("refund", lambda: None, rollback=refund)
        await step.do("mount", lambda: 1 / 0, rollback=handler(code))

    assert run(workflow).status == status


def test_an_undo_whose_process_was_killed_has_failed(world):
    command = [sys.executable, "-S", "-c", "import os; os.kill(os.getpid(), 9)"]
    assert_the_undo_failed(undone_by(world, lambda: subprocess.run(command)), world, "")


async def drop(name):
    if name == "locked":
        raise PermissionError("it is locked")


@pytest.mark.parametrize("is_async", [False, True])
def test_an_undo_that_gathers_exceptions_has_failed(world, is_async):
    def drop_all():
        return asyncio.gather(drop("free"), drop("locked"), return_exceptions=True)

    async def awaits_it():
        return await drop_all()

    assert_the_undo_failed(undone_by(world, awaits_it if is_async else drop_all), world, "it is locked")


@pytest.mark.parametrize("way", ["rollback", "rollback_async"])
def test_an_undo_that_gives_a_stuck_run_has_failed(world, way):
    inner_world, broken = World(), [True]

    async def inner(step):
        await inner_world.do(step, "inner", undo_fails=lambda: broken)

    inner_run = run(inner)
    ran = undone_by(world, lambda: getattr(inner_run, way)())
    assert_the_undo_failed(ran, world, "stuck")
    broken.clear()
    assert (ran.rollback().status, inner_world.present, world.present) == ("rolled_back", set(), set())


@pytest.mark.parametrize(
    "value", [None, False, 0, 1, 503, "error", [], [None, None], {"status": 500}], ids=repr
)
def test_any_other_value_from_a_handler_is_no_failure(world, value):
    assert (undone_by(world, lambda: value).status, world.present) == ("rolled_back", set())


def undo_details(ran):
    return ran.journal.query("event == 'undo_done' and step == 'create'").detail.tolist()


def test_what_a_handler_returns_is_in_the_journal(world, server):
    assert undo_details(undone_by(world, lambda: {"deleted": 3})) == ["{'deleted': 3}"]
    server.statuses = [404]
    assert "404" in undo_details(undone_by(world, lambda: with_httpx(server)))[0]


def test_what_a_sensitive_steps_handler_returns_is_in_no_frame_or_view(world):
    ran = undone_by(world, lambda: "hunter2-revoked", sensitive=True)
    assert "hunter2" not in ran.journal.to_csv() + ran._repr_html_()


# Coroutines and futures that nothing awaited

UNAWAITED = {
    "list": lambda put: [put(x) for x in "xy"],
    "tuple": lambda put: (put("x"), put("y")),
    "set": lambda put: {put(x) for x in "xy"},
    "dict": lambda put: {x: put(x) for x in "xy"},
    "nested": lambda put: {"count": 1, "results": [put("x")]},
    "after other values": lambda put: [*range(1000), put("x")],
}


@pytest.mark.parametrize("kind", ["plain", "async", "thread"])
@pytest.mark.parametrize("make", UNAWAITED.values(), ids=UNAWAITED)
def test_an_action_that_returns_coroutines_has_failed_and_says_why(world, make, kind):
    async def put(item):
        world.present.add(item)

    async def async_action():
        return make(put)

    async def workflow(step):
        await world.do(step, "earlier")
        await step.do(
            "upload", async_action if kind == "async" else lambda: make(put), thread=kind == "thread"
        )
        await world.do(step, "never")

    ran = run(workflow)
    assert (ran.status, world.log, world.present) == ("rolled_back", ["do earlier", "undo earlier"], set())
    assert all(word in str(ran.error) for word in ("'upload'", "coroutine", "await"))


def test_an_action_that_gathers_its_coroutines_is_complete(world):
    async def put(item):
        world.present.add(item)

    async def workflow(step):
        await step.do("upload", lambda: asyncio.gather(*map(put, "xy")))

    assert (run(workflow).status, world.present) == ("complete", {"x", "y"})


PENDING = {
    "a step": lambda start: start(),
    "a gather": lambda start: asyncio.gather(start()),
    "a task": lambda start: asyncio.create_task(awaiting(start)),
    "a bare future": lambda start: asyncio.get_running_loop().create_future(),
}


async def awaiting(start):
    return await start()


@pytest.mark.parametrize("pending", PENDING.values(), ids=PENDING)
def test_a_workflow_that_returns_a_pending_future_has_failed(world, pending):
    async def workflow(step):
        await world.do(step, "a")
        return pending(partial(world.do, step, "b", takes=1))

    ran = run(workflow)
    assert (ran.status, world.present) == ("rolled_back", set())
    assert "await" in str(ran.error)


GATHERS = {
    "of steps": lambda good, bad: asyncio.gather(good(), bad()),
    "nested": lambda good, bad: asyncio.gather(good(), asyncio.gather(bad())),
    "shielded": lambda good, bad: asyncio.shield(asyncio.gather(good(), bad())),
    "of a shielded step": lambda good, bad: asyncio.gather(good(), asyncio.shield(bad())),
    "a shield alone": lambda good, bad: asyncio.shield(bad()),
    "of coroutines": lambda good, bad: asyncio.gather(awaiting(good), awaiting(bad)),
    "nested, of coroutines": lambda good, bad: asyncio.gather(good(), asyncio.gather(awaiting(bad))),
}


@pytest.mark.parametrize("goes_on", [False, True], ids=["returns at once", "goes on"])
@pytest.mark.parametrize("takes", [0, 1])
@pytest.mark.parametrize("gather", GATHERS.values(), ids=GATHERS)
def test_a_forgotten_gather_in_which_a_step_failed_fails_the_run(world, gather, takes, goes_on):
    async def workflow(step):
        await world.do(step, "a")
        gather(partial(world.do, step, "good"), partial(world.do, step, "bad", takes=takes, fails=True))
        if goes_on:
            await step.sleep("nap", 5)

    ran = run(workflow)
    assert (ran.status, str(ran.error), world.present) == ("rolled_back", "bad failed", set())


@pytest.mark.parametrize("takes", [0, 1])
@pytest.mark.parametrize("gather", GATHERS.values(), ids=GATHERS)
def test_a_gather_whose_failure_was_caught_does_not_fail_the_run(world, gather, takes):
    async def workflow(step):
        with suppress(ValueError):
            await gather(
                partial(world.do, step, "good"), partial(world.do, step, "bad", takes=takes, fails=True)
            )

    assert (run(workflow).status, world.undone) == ("complete", [])


# Threads that an action stopped waiting for


async def by_wait_for(work):
    await asyncio.wait_for(work(), 0.01)


async def by_timeout(work):
    async with asyncio.timeout(0.01):
        await work()


async def by_going_on(work):
    with suppress(TimeoutError):
        await by_wait_for(work)


async def by_wait(work):
    await asyncio.wait([asyncio.ensure_future(work())], timeout=0.01)


async def in_a_task_group(work):
    async with asyncio.TaskGroup() as group:
        group.create_task(awaiting(work))
        await asyncio.sleep(0.01)
        boom()


@pytest.mark.parametrize("begin", ["to_thread", "run_in_executor", "a pool of its own"])
@pytest.mark.parametrize("give_up", [by_wait_for, by_timeout, by_going_on, by_wait, in_a_task_group])
@pytest.mark.parametrize("virtual_time", [False, True], ids=["real", "virtual"])
def test_an_undo_waits_for_a_thread_that_its_action_gave_up_on(virtual_time, give_up, begin):
    log, began = [], threading.Event()

    def upload():
        began.set()
        time.sleep(0.1)
        log.append("uploaded")

    def in_a_thread():
        if begin == "to_thread":
            return asyncio.to_thread(upload)
        return asyncio.get_running_loop().run_in_executor(
            None if begin == "run_in_executor" else pool, upload
        )

    async def workflow(step):
        await step.do("upload", lambda: give_up(in_a_thread), rollback=lambda: log.append("undo"))
        boom()

    with ThreadPoolExecutor() as pool:
        ran = run(workflow, virtual_time=virtual_time)
    # On a busy machine, the action may give up before its thread has begun.
    assert (ran.status, log) == ("rolled_back", ["uploaded"] * began.is_set() + ["undo"])


class Upload:
    """An action that leaves a thread behind, which ends only when `may_end` is set."""

    def __init__(self):
        self.log, self.began, self.may_end = [], threading.Event(), threading.Event()

    def work(self):
        self.began.set()
        self.may_end.wait(20)
        self.log.append("uploaded")

    async def action(self):
        uploading = asyncio.ensure_future(asyncio.to_thread(self.work))
        await until(self.began.is_set)
        uploading.cancel()

    def do(self, step):
        return step.do("upload", self.action, rollback=lambda: self.log.append("undo"))


@pytest.fixture
def upload():
    upload = Upload()
    yield upload
    upload.may_end.set()


def test_an_abandoned_thread_that_outlasts_the_grace_leaves_the_run_stuck(upload):
    async def workflow(step):
        await upload.do(step)
        boom()

    ran = run(workflow, grace="50 ms")
    assert (ran.status, ran.owed, upload.log) == ("stuck", [("upload", 1)], [])
    upload.may_end.set()
    assert any(ran.rollback().status == "rolled_back" for _ in range(200))
    assert upload.log == ["uploaded", "undo"]


def test_undoing_a_complete_run_waits_for_an_abandoned_thread_too(upload):
    async def workflow(step):
        await upload.do(step)
        threading.Timer(0.2, upload.may_end.set).start()

    assert (run(workflow).rollback().status, upload.log) == ("rolled_back", ["uploaded", "undo"])


@in_a_loop
async def test_an_undo_does_not_wait_for_a_thread_that_its_action_did_not_begin(world, upload):
    @nbsaga.saga
    async def workflow(step):
        await step.do("wait", lambda: until(upload.began.is_set), rollback=lambda: None)
        await world.do(step, "a", fails=True)

    ran = workflow.start()
    await upload.action()
    assert ((await ran).status, upload.log) == ("rolled_back", [])
    upload.may_end.set()
    await turns()


# Errors inside the engine


async def with_room_for(frames, call):
    """Await `call()` so deep in the stack that about so many frames are left."""

    async def descend(levels):
        return await (descend(levels - 1) if levels > 0 else call())

    depth, frame = 0, inspect.currentframe()
    while frame is not None:
        depth, frame = depth + 1, frame.f_back
    return await descend(sys.getrecursionlimit() - depth - frames)


def what_goes_wrong(world, call):
    """Nothing, if the call succeeds, or leaves nothing behind once its stuck runs have been finished."""

    async def main():
        caller = asyncio.ensure_future(call())
        await asyncio.wait([caller], timeout=5)
        if not caller.done():
            return "it hangs"
        for each in list(nbsaga.history):
            if not (await asyncio.wait([asyncio.ensure_future(each)], timeout=5))[0]:
                return f"a run stays {each.status}"
        for each in list(nbsaga.history):
            if each.status == "stuck" and (await each.rollback_async()).status == "stuck":
                return "a run stays stuck"
        if (caller.cancelled() or caller.exception() is not None) and world.present:
            return f"it left {sorted(world.present)}"
        return None

    # Not `asyncio.run`, which would wait for a run that hangs.
    with closing(asyncio.new_event_loop()) as loop:
        return loop.run_until_complete(main())


@pytest.mark.parametrize("fails", [False, True])
@pytest.mark.parametrize("takes", [0, 0.001])
@pytest.mark.parametrize("deep", ["the saga", "a step"])
@pytest.mark.filterwarnings("ignore:coroutine .* was never awaited")
def test_running_out_of_stack_anywhere_rolls_back_or_ends_stuck(monkeypatch, deep, takes, fails):
    monkeypatch.setattr(sys, "unraisablehook", id)  # there is no stack left for a warning either
    for frames in range(70):
        world = World()

        @nbsaga.saga
        async def workflow(step):
            await world.do(step, "a")
            second = partial(world.do, step, "b", takes=takes, undo_takes=takes, fails=fails)
            await (with_room_for(frames, second) if deep == "a step" else second())

        call = partial(with_room_for, frames, workflow) if deep == "the saga" else workflow
        assert what_goes_wrong(world, call) is None, f"with room for {frames} frames"


def test_a_saga_that_recurses_through_its_actions_without_end_rolls_back_or_ends_stuck():
    for frames in range(200, 240):
        world = World()

        @nbsaga.saga
        async def recurse(step, level):
            await world.do(step, f"level {level}")
            if level == 300:  # an engine that starts an action on a fresh stack never runs out
                boom()
            await step.do("deeper", lambda: recurse(level + 1))

        call = partial(with_room_for, frames, partial(recurse, 0))
        assert what_goes_wrong(world, call) is None, f"with room for {frames} frames"


@pytest.mark.parametrize("error", [MemoryError, RecursionError])
@pytest.mark.parametrize("shown", ["an output", "an error", "a handler's result"])
def test_an_error_while_the_engine_describes_a_value_loses_no_undo(world, shown, error):
    class Huge(Exception):
        def __repr__(self):
            raise error

        __str__ = __repr__

    class HugeValue:
        __repr__ = Huge.__repr__

    def action():
        if shown == "an error":
            raise Huge
        return HugeValue() if shown == "an output" else None

    @nbsaga.saga
    async def workflow(step):
        await world.do(step, "a")
        await step.do("b", action, rollback=lambda: HugeValue() if shown == "a handler's result" else None)
        boom()

    assert what_goes_wrong(world, workflow) is None
    assert world.undone == ["a"]


# A saga that an action ran


async def swallowing(inner):
    with suppress(ValueError):
        await inner()


async def through_another(inner):
    async def middle(step):
        await step.do("middle", inner)

    await nbsaga.saga(middle)()


NESTINGS = {
    "as the action": lambda step, inner, **options: step.do("nested", inner, **options),
    "called": lambda step, inner, **options: step.do("nested", lambda: inner(), **options),
    "run": lambda step, inner, **options: step.do("nested", lambda: inner.run().result(), **options),
    "run in a thread": lambda step, inner, **options: step.do(
        "nested", lambda: inner.run().result(), thread=True, **options
    ),
    "started": lambda step, inner, **options: step.do("nested", lambda: awaiting(inner.start), **options),
    "its error caught": lambda step, inner, **options: step.do(
        "nested", lambda: swallowing(inner), **options
    ),
    "two deep": lambda step, inner, **options: step.do("nested", lambda: through_another(inner), **options),
}


def failing_saga(world, broken):
    @nbsaga.saga
    async def inner(step):
        await world.do(step, "inner", fails=True, undo_fails=lambda: broken)

    return inner


@pytest.mark.parametrize("has_undos", [False, True])
@pytest.mark.parametrize("nest", NESTINGS.values(), ids=NESTINGS)
def test_a_stuck_inner_saga_leaves_the_outer_run_stuck_until_its_rollback_finishes_both(
    world, nest, has_undos
):
    broken = [True]

    async def outer(step):
        if has_undos:
            await world.do(step, "outer")
        await nest(step, failing_saga(world, broken), rollback=(lambda: None) if has_undos else None)
        boom()

    ran = run(outer)
    assert "inner" in world.present
    assert ran.status == "stuck"
    assert ran.rollback().status == "stuck"
    broken.clear()
    assert (ran.rollback().status, world.present) == ("rolled_back", set())
    assert [each for each in nbsaga.history if each.status == "stuck"] == []


@pytest.mark.parametrize("hidden_by", ["except", "a retry"])
def test_a_run_is_not_complete_while_a_saga_that_its_action_ran_is_stuck(world, hidden_by):
    broken = [True]
    inner = failing_saga(world, broken)

    async def outer(step):
        retries = {"retries": int(hidden_by == "a retry")}
        with suppress(ValueError):
            await step.do("nested", lambda ctx: inner() if ctx.attempt == 1 else None, config=retries)

    ran = run(outer)
    assert (ran.status, world.present) == ("stuck", {"inner"})
    broken.clear()
    assert ran.rollback().status != "stuck"
    assert world.present == set()


@pytest.mark.parametrize("nest", NESTINGS.values(), ids=NESTINGS)
def test_an_inner_saga_that_rolled_back_leaves_nothing_owed(world, nest):
    async def outer(step):
        await world.do(step, "outer")
        await nest(step, failing_saga(world, broken=False))
        boom()

    assert (run(outer).status, world.undone, world.present) == ("rolled_back", ["inner", "outer"], set())


# What a step costs, and where it runs


def test_outputs_that_no_handler_can_read_are_not_copied():
    seen = {}

    def add(number):
        seen[number] = number
        return seen

    async def workflow(step):
        for number in range(2000):
            await step.do("add", lambda: add(number))

    tracemalloc.start()
    try:
        ran = run(workflow)
        _, peak = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert peak < 15_000_000
    assert ran.outputs["add", 1] == seen
    assert ran.steps.output[:2].tolist() == ["{0: 0}", "{0: 0, 1: 1}"]


@in_a_loop
async def test_an_async_action_or_handler_runs_in_a_task_of_its_own_that_asyncio_lists():
    tasks, listed = [], []

    async def look():
        tasks.append(asyncio.current_task())
        listed.append(tasks[-1] in asyncio.all_tasks())
        await asyncio.sleep(0)
        listed.append(tasks[-1] in asyncio.all_tasks())

    @nbsaga.saga
    async def workflow(step):
        for _ in range(2):
            await step.do("look", look, rollback=look)
        boom()

    assert (await workflow.start()).status == "rolled_back"
    assert (len(set(tasks)), listed) == (4, [True] * 8)


async def two_tasks(put):
    first, second = asyncio.create_task(put(0)), asyncio.create_task(put(0.05))
    await first
    await second


async def as_they_complete(put):
    for each in asyncio.as_completed([put(0), put(0.05)]):
        await each


def never_awaited(put):
    return [asyncio.create_task(put(0.05))]


@pytest.mark.parametrize("action", [two_tasks, as_they_complete, never_awaited])
def test_an_undo_waits_for_the_tasks_that_its_failed_action_began(world, action):
    async def put(takes):
        await asyncio.sleep(takes or boom())
        world.log.append("put")

    async def workflow(step):
        await step.do("put", lambda: action(put), rollback=lambda: world.log.append("undo"))

    assert (run(workflow, virtual_time=False).status, world.log) == ("rolled_back", ["put", "undo"])


def test_an_undo_may_stop_a_task_that_its_action_began_and_left_running(world):
    async def workflow(step):
        await step.do(
            "serve",
            lambda: {"server": asyncio.create_task(asyncio.sleep(100))},
            rollback=lambda ctx: world.log.append(ctx.output["server"].cancel()),
        )
        boom()

    assert (run(workflow).status, world.log) == ("rolled_back", [True])


@pytest.mark.parametrize(
    "wait", [asyncio.sleep, partial(asyncio.to_thread, time.sleep)], ids=["sleep", "thread"]
)
def test_the_end_of_asyncio_run_does_not_repeat_an_undo(world, wait):
    async def refund():
        world.log.append("refund")
        await wait(0.05)

    @nbsaga.saga
    async def workflow(step):
        await step.do("charge", boom, rollback=refund)

    async def main():
        ran = workflow.start()
        await until(lambda: world.log)
        return ran

    assert (asyncio.run(main()).status, world.log) == ("rolled_back", ["refund"])


def test_an_undo_waits_for_the_thread_that_a_heartbeat_has_begun_since_the_grace():
    beats, log = threading.Event(), []

    def renew():
        beats.set()
        time.sleep(0.05)
        log.append("renewed")

    async def workflow(step):
        due = asyncio.Event()

        async def heartbeat():
            await due.wait()
            await asyncio.to_thread(renew)

        async def until_it_renews():
            due.set()
            await until(beats.is_set)

        await step.do(
            "lease",
            lambda: {"task": asyncio.create_task(heartbeat())},
            rollback=lambda: log.append("released"),
        )
        await step.do("use", lambda: 1 / 0, rollback=until_it_renews)

    assert (run(workflow).status, log) == ("rolled_back", ["renewed", "released"])


def test_a_server_that_gathers_its_workers_is_stopped_by_its_undo():
    log = []

    async def serve():
        try:
            await asyncio.gather(asyncio.sleep(100), asyncio.sleep(100))
        finally:
            log.append("ended")

    async def start():
        server = asyncio.create_task(serve())
        await asyncio.sleep(0.01)
        return {"server": server}

    async def stop(ctx):
        log.append("undo")
        ctx.output["server"].cancel()
        await asyncio.wait([ctx.output["server"]])

    async def workflow(step):
        await step.do("serve", start, rollback=stop)
        raise OSError

    assert (run(workflow).status, log) == ("rolled_back", ["undo", "ended"])


INSTALLED = """
import asyncio

async def workflow(step, log):
    async def put():
        await asyncio.sleep(0.05)
        log.append("put")

    async def action():
        await asyncio.wait_for(asyncio.shield(asyncio.create_task(put())), 0.001)

    await step.do("put", action, rollback=lambda: log.append("deleted"))
"""


@pytest.mark.parametrize("folder", ["src", "site-packages"])
def test_an_undo_waits_for_the_tasks_of_the_workflows_package_wherever_that_is_installed(folder):
    module, log = {"__name__": "shop.orders"}, []
    exec(compile(INSTALLED, f"/{folder}/shop/orders.py", "exec"), module)
    assert (nbsaga.saga(module["workflow"]).run({"log": log}).status, log) == (
        "rolled_back",
        ["put", "deleted"],
    )


@pytest.mark.parametrize("shape", [lambda tasks: dict(enumerate(tasks)), lambda tasks: ("ok", tasks)])
def test_an_action_that_returns_a_batch_of_tasks_in_any_shape_has_failed_and_its_undo_waits(shape):
    log = []

    async def put():
        await asyncio.sleep(0.01)
        log.append("put")

    async def workflow(step):
        await step.do(
            "put",
            lambda: shape([asyncio.create_task(put()) for _ in range(2)]),
            rollback=lambda: log.append("deleted"),
        )

    assert (type(run(workflow).error), log) == (TypeError, ["put", "put", "deleted"])


async def waits_in_rounds(steps):
    while steps:
        _, steps = await asyncio.wait(steps, return_when=asyncio.FIRST_COMPLETED)


async def waits_with_a_timeout(steps):
    while steps:
        _, steps = await asyncio.wait(steps, timeout=0.001)


async def only_adds_a_callback(steps):
    for each in steps:
        each.add_done_callback(lambda _: None)


@pytest.mark.parametrize("use", [waits_in_rounds, waits_with_a_timeout, only_adds_a_callback])
def test_a_failure_that_was_waited_for_and_never_looked_at_fails_the_run(use):
    async def fails():
        await asyncio.sleep(0.02)
        raise OSError

    async def workflow(step):
        await use([step.do("quick", lambda: asyncio.sleep(0)), step.do("slow", fails)])

    assert isinstance(run(workflow).error, OSError)


@pytest.mark.parametrize(("on_error", "undone"), [("stop", []), ("continue", ["a"])])
def test_a_handler_that_exits_has_failed_and_the_exit_is_raised_after_the_walk(on_error, undone):
    log = []

    @nbsaga.saga(on_rollback_error=on_error)
    async def workflow(step):
        await step.do("a", lambda: None, rollback=lambda: log.append("a"))
        await step.do("b", lambda: 1 / 0, rollback=lambda: sys.exit(0))

    with pytest.raises(SystemExit):
        workflow.run(id="exits")
    ran = nbsaga.history["exits"]
    assert (ran.status, ran.owed[0], log) == ("stuck", ("b", 1), undone)
    ran.rollback(skip="*")


async def first_as_completed(steps):
    waits = list(asyncio.as_completed(steps))
    first = await waits.pop(0)
    for wait in waits:
        wait.close()
    return first


async def first_by_wait_with_the_rest_drained(steps):
    done, rest = await asyncio.wait(steps, return_when=asyncio.FIRST_COMPLETED)
    for loser in rest:
        loser.add_done_callback(lambda _: None)
    return done.pop().result()


@pytest.mark.parametrize("first_of", [first_as_completed, first_by_wait_with_the_rest_drained])
def test_a_step_that_fails_after_losing_any_kind_of_race_does_not_fail_the_run(first_of):
    async def fails():
        await nbsaga.sleep(2)
        raise OSError

    async def workflow(step):
        return await first_of([step.do("near", lambda: nbsaga.sleep(1)), step.do("far", fails)])

    assert nbsaga.saga(workflow).run(virtual_time=True).status == "complete"


def test_a_task_that_begins_threads_for_ever_is_cancelled_after_the_grace_and_then_undone():
    log = []

    async def consume():
        while True:
            await asyncio.to_thread(lambda: (time.sleep(0.01), log.append("polled")))

    @nbsaga.saga(grace="50 ms")
    async def workflow(step):
        await step.do(
            "consume", lambda: {"task": asyncio.create_task(consume())}, rollback=lambda: log.append("undone")
        )
        await until(lambda: log)
        raise OSError

    assert workflow.run().status == "rolled_back"
    time.sleep(0.03)
    assert log[-1] == "undone"


def test_a_step_whose_saga_is_stuck_is_among_the_rollback_errors(world):
    @nbsaga.saga
    async def inner(step):
        await world.do(step, "a", fails=True, undo_fails=True)

    async def outer(step):
        await step.do("inner", lambda: inner())

    ran = run(outer)
    assert ran.status == "stuck" and "Undos owed: 'a'" in str(ran.rollback_errors["inner", 1])
    assert ran.rollback(skip="inner").rollback_errors == {}


Shelf = namedtuple("Shelf", "put")


class Client:
    async def put(self, item):
        raise AssertionError("never awaited")


@pytest.mark.parametrize(
    ("make", "status"),
    [
        (lambda client: (client.put(x) for x in "xy"), "failed"),
        (lambda client: (asyncio.sleep(x) for x in (0, 0)), "failed"),
        (lambda client: map(client.put, "xy"), "failed"),
        (lambda client: (x.upper() for x in "xy" if client), "complete"),
        (lambda client: (x.put for x in map(Shelf, "XY") if client), "complete"),
        (lambda client: map(str.upper, "xy"), "complete"),
    ],
)
def test_an_action_that_returns_coroutines_lazily_has_failed_too(make, status):
    async def workflow(step):
        return list(await step.do("upload", lambda: make(Client())))

    ran = run(workflow)
    assert (ran.status, ran.output) == (status, ["X", "Y"] if status == "complete" else None)
    assert status == "complete" or "nothing awaited" in str(ran.error)


@pytest.mark.parametrize("virtual_time", [False, True])
def test_an_undo_waits_for_a_process_that_its_action_gave_up_on(tmp_path, virtual_time):
    file, processes, seen = tmp_path / "dump", [], []

    async def dump():
        processes.append(await asyncio.create_subprocess_shell(f"sleep 0.3; touch '{file}'"))
        await asyncio.wait_for(processes[0].wait(), 0.01)

    async def workflow(step):
        await step.do("dump", dump, rollback=lambda: seen.append(file.exists()))

    assert (run(workflow, virtual_time=virtual_time).status, seen) == ("rolled_back", [True])


@pytest.mark.parametrize(("error", "grace"), [(None, "1 hour"), (OSError, "1 hour"), (TimeoutError, 0.05)])
def test_an_undo_can_stop_a_process_that_its_action_began(error, grace):
    processes = []

    async def serve():
        processes.append(await asyncio.create_subprocess_exec("sleep", "1000"))
        if error:
            raise error

    async def stop():
        processes[0].kill()
        await processes[0].wait()

    async def workflow(step):
        await step.do("serve", serve, rollback=stop)
        boom()

    assert (run(workflow, grace=grace).status, processes[0].returncode) == ("rolled_back", -9)


@pytest.mark.parametrize(
    ("result", "says"),
    [(httpx.Response(307), "status 307"), (sqlalchemy.table("orders").delete(), "did not execute it")],
    ids=["redirect", "statement"],
)
def test_a_request_that_was_not_carried_out_undoes_nothing(result, says):
    async def workflow(step):
        await step.do("create", boom, rollback=lambda: result)

    ran = run(workflow)
    assert ran.status == "stuck" and says in str(ran.rollback_errors["create", 1])
    ran.rollback(skip="*")
