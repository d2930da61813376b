"""A real SIGINT, in a process of its own."""

import signal
import subprocess
import sys
import time

import pytest

import nbsaga

SCRIPT = """
import asyncio, sys, time, nbsaga

def say(text):
    print(text, flush=True)

def block(text):
    say(text)
    time.sleep(100)

async def wait(text):
    say(text)
    await asyncio.sleep(100)

def fail():
    say("busy")
    raise ValueError

def undo_a(ctx):
    if sys.argv[3] == "twice" and ctx.rollback_attempt == 1:
        block("undoing")
    say("undo a")

@nbsaga.saga
async def work(step):
    await step.do("a", lambda: 1, rollback=undo_a)
    action = {"await": lambda: wait("busy"), "block": lambda: block("busy"), "retry": fail}[sys.argv[2]]
    await step.do("b", action, config={"retries": {"limit": 1, "delay": 100}}, rollback=lambda: say("undo b"))

try:
    if sys.argv[1] == "run":
        work.run()
    elif sys.argv[1] == "asyncio.run":
        asyncio.run(work())
    else:
        asyncio.new_event_loop().run_until_complete(work())
except KeyboardInterrupt:
    say("interrupted")
for run in nbsaga.history:
    say(run.status)
    say(run.rollback().status)
"""


@pytest.mark.parametrize("presses", ["once", "twice"])
@pytest.mark.parametrize("busy_with", ["await", "block", "retry"])
@pytest.mark.parametrize("entry", ["run", "asyncio.run", "run_until_complete"])
def test_ctrl_c_rolls_back_and_a_second_stops_the_walk(entry, busy_with, presses):
    command = [sys.executable, "-c", SCRIPT, entry, busy_with, presses]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        lines = []
        for line in process.stdout:
            lines.append(line.strip())
            if lines[-1] in ("busy", "undoing"):
                time.sleep(0.1)  # Python 3.14 overlooks a signal that comes just before a blocking call
                process.send_signal(signal.SIGINT)
    ending = {
        "once": ["undo a", "interrupted"],
        "twice": ["undoing", "interrupted", "stuck", "undo a", "rolled_back"],
    }
    assert (lines, process.returncode) == (["busy", "undo b", *ending[presses]], 0)


def test_a_programs_own_handler_is_left_alone():
    seen = []

    @nbsaga.saga
    async def workflow(step):
        await step.do("a", lambda: signal.raise_signal(signal.SIGINT))

    stock = signal.signal(signal.SIGINT, lambda *_: seen.append("ours"))
    try:
        assert (workflow.run().status, seen) == ("complete", ["ours"])
        signal.signal(signal.SIGINT, signal.default_int_handler)
        with pytest.raises(KeyboardInterrupt):
            workflow.run()
        assert signal.getsignal(signal.SIGINT) is signal.default_int_handler
    finally:
        signal.signal(signal.SIGINT, stock)


def test_a_first_ctrl_c_lets_a_saga_that_is_an_undo_finish(world):
    @nbsaga.saga
    async def refund(step):
        await step.do("interrupt", lambda: signal.raise_signal(signal.SIGINT))
        await world.do(step, "refund", takes=0.01)

    @nbsaga.saga
    async def workflow(step):
        await world.do(step, "a")
        await step.do("charge", lambda: 1, rollback=refund)
        raise ValueError

    stock = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        with pytest.raises(KeyboardInterrupt):
            workflow.run()
    finally:
        signal.signal(signal.SIGINT, stock)
    assert world.present == {"refund"}


NESTED = """
import asyncio, nbsaga

@nbsaga.saga
async def work(step, takes):
    await step.do("a", lambda: asyncio.sleep(takes), rollback=lambda: print("undone"))

async def block():
    print(work.run({"takes": 0}).status, asyncio.run(asyncio.sleep(0, "nested")))

async def leave():
    work.start({"takes": 100})
    await asyncio.sleep(0.01)

asyncio.run(block())
asyncio.run(leave())
"""


def test_a_closing_loop_still_rolls_back_after_a_blocking_run_in_a_loop():
    assert subprocess.check_output([sys.executable, "-c", NESTED], text=True).split() == [
        "complete",
        "nested",
        "undone",
    ]


IN_A_SCOPES_WALK = """
import asyncio, os, signal, sys, time, nbsaga

def press():
    for _ in range(int(sys.argv[3])):
        os.kill(os.getpid(), getattr(signal, sys.argv[1]))
        time.sleep(0.01)
    print("undo c", flush=True)

async def press_and_wait():
    await asyncio.to_thread(press)

@nbsaga.saga
async def child(step):
    await step.do("b", int, rollback=lambda: print("undo b", flush=True))
    await step.do("c", lambda: 1 / 0, rollback=press if sys.argv[2] == "blocks" else press_and_wait)

@nbsaga.saga
async def work(step):
    await step.do("a", int, rollback=lambda: print("undo a", flush=True))
    try:
        await child()
    except ZeroDivisionError:
        await step.do("fallback", lambda: print("fallback"))

work.run()
"""


@pytest.mark.parametrize("handler", ["blocks", "waits"])
@pytest.mark.parametrize(("name", "presses"), [("SIGINT", 1), ("SIGTERM", 1), ("SIGINT", 2)])
def test_a_signal_lets_a_scopes_walk_finish_and_then_rolls_back_the_rest(name, presses, handler):
    command = [sys.executable, "-c", IN_A_SCOPES_WALK, name, handler, str(presses)]
    ended = subprocess.run(command, capture_output=True, text=True, timeout=60)
    assert ended.returncode == -getattr(signal, name)
    if presses == 1:
        assert ended.stdout.splitlines() == ["undo c", "undo b", "undo a"]
    else:
        assert ended.stdout in ("", "undo c\n") and "Undos owed: 'child/c', 'child/b', 'a'" in ended.stderr
