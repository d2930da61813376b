"""Stop, SIGTERM and a script's exit, each in a process of its own."""

import asyncio
import os
import signal
import subprocess
import sys
import threading
import time
from typing import NamedTuple

import pytest
from effects import in_a_loop, until

import nbsaga

PRELUDE = """
import asyncio, multiprocessing, signal, sys, threading, time, nbsaga

def say(text):
    print(text, flush=True)

def blocks():
    say("signal me")
    time.sleep(100)

async def awaits():
    say("signal me")
    await asyncio.sleep(100)

def fails():
    say("signal me")
    raise ValueError

def ends_soon():
    say("signal me")
    time.sleep(1)
    say("ended")

def undo_debit():
    say("undo debit")

def undo_credit():
    say("undo credit")

options = {"config": {"retries": {"limit": 1, "delay": 100}}}

async def workflow(step):
    await step.do("debit", lambda: None, rollback=undo_debit)
    await step.do("credit", action, rollback=undo_credit, **options)

work = nbsaga.saga(workflow)
"""
UNDOS = ["undo credit", "undo debit"]
PATIENCE = 15


class Ending(NamedTuple):
    said: list
    code: int
    log: str


@pytest.fixture
def script(tmp_path):
    def run_script(code, *signals):
        """Send the next of `signals` each time that the script says "signal me"."""
        signals, said, hung = list(signals), [], threading.Event()
        with (
            (tmp_path / "stderr").open("w") as log,
            subprocess.Popen(
                [sys.executable, "-c", PRELUDE + code],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=log,
                text=True,
            ) as process,
        ):
            watchdog = threading.Timer(PATIENCE, lambda: (hung.set(), process.kill()))
            watchdog.start()
            for line in process.stdout:
                if line.strip() != "signal me":
                    said.append(line.strip())
                elif signals:
                    time.sleep(0.1)  # Python 3.14 overlooks a signal that comes just before a blocking call
                    process.send_signal(signals.pop(0))
            process.wait()
            watchdog.cancel()
        assert not hung.is_set(), f"the script hung after saying {said}"
        return Ending(said, process.returncode, (tmp_path / "stderr").read_text())

    return run_script


ANSWERS = {
    "sys.exit": "sys.exit(1)",
    "a new KeyboardInterrupt": "raise KeyboardInterrupt('Interrupted by user') from None",
    "the same KeyboardInterrupt": "raise",
}
ANSWERING = """
def action():
    try:
        {wait}
    except KeyboardInterrupt:
        {answer}

try:
    {entry}
except (KeyboardInterrupt, SystemExit):
    say("stopped")
for run in nbsaga.history:
    say(run.status)
"""


@pytest.mark.parametrize("answer", ANSWERS.values(), ids=ANSWERS)
@pytest.mark.parametrize("wait", ["blocks()", "say('signal me'); input()"], ids=["sleep", "input"])
@pytest.mark.parametrize("entry", ["work.run()", "asyncio.run(work())"])
def test_one_stop_is_one_interrupt_however_the_action_answers_it(script, entry, wait, answer):
    ending = script(ANSWERING.format(entry=entry, wait=wait, answer=answer), signal.SIGINT)
    assert (ending.said, ending.code) == ([*UNDOS, "stopped"], 0)


@pytest.mark.parametrize("answer", ["sys.exit(1)", "raise KeyboardInterrupt"])
@pytest.mark.parametrize("place", ["action", "workflow"])
def test_one_stop_is_one_interrupt_when_async_code_answers_its_cancellation(script, place, answer):
    code = f"""
async def answering(waiting):
    try:
        await waiting
    except asyncio.CancelledError:
        {answer}

if {place == "action"}:
    action = lambda: answering(awaits())
else:
    action = awaits

    @nbsaga.saga
    async def work(step):
        await answering(workflow(step))

try:
    work.run()
except (KeyboardInterrupt, SystemExit):
    say("stopped")
"""
    assert script(code, signal.SIGINT).said == [*UNDOS, "stopped"]


def test_a_second_stop_still_stops_the_walk_after_an_action_answered_the_first(script):
    code = "undo_credit = lambda: (say('undoing'), blocks())"
    code += ANSWERING.format(entry="work.run()", wait="blocks()", answer="sys.exit(1)")
    assert script(code, signal.SIGINT, signal.SIGINT).said == ["undoing", "stopped", "stuck"]


@pytest.mark.parametrize("action", ["blocks", "awaits", "fails"])
@pytest.mark.parametrize("entry", ["work.run()", "asyncio.run(work())"])
def test_sigterm_rolls_back_and_then_the_process_dies_of_it(script, action, entry):
    ending = script(f"action = {action}\n{entry}\nsay('went on')", signal.SIGTERM)
    assert (ending.said, ending.code) == (UNDOS, -signal.SIGTERM)


@pytest.mark.parametrize("entry", ["asyncio.run", "asyncio.new_event_loop().run_until_complete"])
def test_sigterm_rolls_back_all_the_runs_that_are_awaited_and_begins_no_other(script, entry):
    code = f"""
is_undoing = asyncio.Event()

@nbsaga.saga
async def job(step, number):
    async def undo():
        is_undoing.set()
        await asyncio.sleep(number / 10)
        say(f"undo {{number}}")

    await step.do("a", awaits if number == 3 else lambda: asyncio.sleep(100), rollback=undo)

async def latecomer():
    await is_undoing.wait()
    await job(2)

async def main():
    await asyncio.gather(*map(job, [0, 1, 3]), latecomer())

{entry}(main())
"""
    ending = script(code, signal.SIGTERM)
    assert (ending.said, ending.code) == (["undo 0", "undo 1", "undo 3"], -signal.SIGTERM)


def test_after_sigterm_a_caller_frees_the_lock_that_an_undo_waits_for(script):
    code = """
lock = asyncio.Lock()

async def undo():
    async with lock:
        say("undone")

@nbsaga.saga(grace=0.2)
async def job(step, action, handler=None):
    await step.do("a", action, rollback=handler)

async def holder():
    async with lock:
        await job(lambda: asyncio.sleep(100))

async def main():
    await asyncio.gather(holder(), job(awaits, undo), return_exceptions=True)

asyncio.run(main())
"""
    assert script(code, signal.SIGTERM)[:2] == (["undone"], -signal.SIGTERM)


def test_sigterm_kills_where_an_awaited_runs_loop_has_stopped(script):
    code = """
action, loop = lambda: asyncio.sleep(100), asyncio.new_event_loop()
left = loop.create_task(work())
loop.run_until_complete(asyncio.sleep(0.05))
blocks()
"""
    assert script(code, signal.SIGTERM)[:2] == ([], -signal.SIGTERM)


def test_sigterm_leaves_a_durable_run_for_recovery_though_its_action_awaits_a_saga(script, tmp_path):
    code = f"""
from nbsaga import durable
action = awaits

@nbsaga.saga
async def outer(step):
    await step.do("inner", lambda: work(), rollback=lambda: say("undo outer"))

durable.connect("sqlite:///{tmp_path}/runs").run(outer)
"""
    assert script(code, signal.SIGTERM)[:2] == ([], -signal.SIGTERM)


def test_sigterm_kills_where_other_code_has_put_nbsagas_handler_back(script):
    code = """
action = lambda: signal.getsignal(signal.SIGTERM)
signal.signal(signal.SIGTERM, work.run().outputs["credit"])
blocks()
"""
    assert script(code, signal.SIGTERM)[:2] == ([], -signal.SIGTERM)


def test_sigterm_cannot_be_caught_around_the_run(script):
    code = "action = blocks\ntry:\n    work.run()\nexcept BaseException:\n    pass\nsay('went on')"
    ending = script(code, signal.SIGTERM)
    assert (ending.said, ending.code) == (UNDOS, -signal.SIGTERM)


def test_after_sigterm_an_undo_still_waits_for_its_actions_thread(script):
    ending = script("action, options = ends_soon, {'thread': True}\nwork.run()", signal.SIGTERM)
    assert (ending.said, ending.code) == (["ended", *UNDOS], -signal.SIGTERM)


def test_sigterm_rolls_back_a_saga_that_an_action_runs_and_then_the_outer_one(script):
    code = """
@nbsaga.saga
async def inner(step):
    await step.do("inner", blocks, rollback=lambda: say("undo inner"))

action = lambda: inner.run().result()
work.run()
"""
    ending = script(code, signal.SIGTERM)
    assert (ending.said, ending.code) == (["undo inner", *UNDOS], -signal.SIGTERM)


def test_sigterm_during_a_walk_lets_it_finish(script):
    code = "action, options, undo_credit = lambda: 1 / 0, {}, ends_soon\nwork.run()\nsay('went on')"
    ending = script(code, signal.SIGTERM)
    assert (ending.said, ending.code) == (["ended", "undo debit"], -signal.SIGTERM)


def test_a_second_sigterm_does_not_stop_the_walk(script):
    ending = script("action, undo_credit = blocks, ends_soon\nwork.run()", signal.SIGTERM, signal.SIGTERM)
    assert (ending.said, ending.code) == (["ended", "undo debit"], -signal.SIGTERM)


def test_a_run_that_sigterm_leaves_stuck_logs_what_is_owed_before_the_process_dies(script):
    ending = script("action, undo_credit = blocks, lambda: 1 / 0\nwork.run()", signal.SIGTERM)
    assert ending.code == -signal.SIGTERM
    assert "owed" in ending.log and "'credit'" in ending.log and "'debit'" in ending.log


@pytest.mark.parametrize(
    ("handler", "said"),
    [("lambda *_: say('ours')", ["ours"]), ("signal.SIG_IGN", [])],
    ids=["own", "ignored"],
)
def test_a_programs_own_sigterm_handler_is_left_in_place(script, handler, said):
    code = f"""
handler = {handler}
signal.signal(signal.SIGTERM, handler)
action = lambda: signal.raise_signal(signal.SIGTERM)
say(work.run().status)
say(signal.getsignal(signal.SIGTERM) is handler)
"""
    ending = script(code)
    assert (ending.said, ending.code) == ([*said, "complete", "True"], 0)


def test_a_sigterm_handler_that_an_action_installs_outlasts_the_run(script):
    code = """
handler = lambda *_: None
action = lambda: signal.signal(signal.SIGTERM, handler) and None
work.run()
say(signal.getsignal(signal.SIGTERM) is handler)
"""
    assert script(code).said == ["True"]


def test_sigterm_after_a_run_kills_at_once_and_undoes_nothing(script):
    code = "action = lambda: None\nrun = work.run()\nsay(signal.getsignal(signal.SIGTERM).name)\nblocks()"
    ending = script(code, signal.SIGTERM)
    assert (ending.said, ending.code) == (["SIG_DFL"], -signal.SIGTERM)


@pytest.mark.skipif(not hasattr(os, "fork"), reason="there is no fork here")
def test_a_child_that_an_action_forks_dies_of_sigterm_and_undoes_nothing(script):
    code = """
def child(ready):
    ready.set()
    time.sleep(10)

def action():
    forking = multiprocessing.get_context("fork")
    ready = forking.Event()
    process = forking.Process(target=child, args=[ready])
    process.start()
    ready.wait()
    process.terminate()
    process.join()
    say(process.exitcode)

say(work.run().status)
"""
    ending = script(code)
    assert (ending.said, ending.code) == ([str(-signal.SIGTERM), "complete"], 0)


HANGS_IN_A_THREAD = """
action, options = blocks, {"thread": True}
work = nbsaga.saga(workflow, grace="50 ms")
"""
LEAVES_A_LOOP = """
async def main():
    work.start()
    await asyncio.sleep(0.2)
"""
EXITS = {
    "after a timeout": ("options['config'] = {'timeout': '50 ms'}\nwork.run()", [], 0),
    "on Ctrl-C": ("work.run()", [signal.SIGINT], -signal.SIGINT),
    "on SIGTERM": ("work.run()", [signal.SIGTERM], -signal.SIGTERM),
    "as asyncio.run ends": (LEAVES_A_LOOP + "asyncio.run(main())", [], 0),
    "with its loop stopped": (LEAVES_A_LOOP + "asyncio.new_event_loop().run_until_complete(main())", [], 0),
}


@pytest.mark.parametrize(("code", "signals", "exit_code"), EXITS.values(), ids=EXITS)
def test_a_script_exits_while_a_thread_hangs_and_logs_what_is_owed(script, code, signals, exit_code):
    ending = script(HANGS_IN_A_THREAD + code, *signals)
    assert (ending.said, ending.code) == ([], exit_code)
    assert "owed" in ending.log and "'credit'" in ending.log and "'debit'" in ending.log


LIVE_AT_EXIT = {
    "on a loop that has stopped": LEAVES_A_LOOP + "asyncio.new_event_loop().run_until_complete(main())",
    "in a daemon thread": """
began = threading.Event()
action = lambda: began.set() or awaits()
threading.Thread(target=work.run, daemon=True).start()
began.wait()
""",
}


@pytest.mark.parametrize("code", LIVE_AT_EXIT.values(), ids=LIVE_AT_EXIT)
def test_a_script_that_exits_while_a_run_is_live_logs_what_is_owed(script, code):
    ending = script("action = awaits\n" + code)
    assert (ending.said, ending.code) == ([], 0)
    assert "owed" in ending.log and "'credit'" in ending.log and "'debit'" in ending.log


@pytest.mark.parametrize("action", ["lambda: None", "lambda: 1 / 0"], ids=["complete", "rolled_back"])
def test_a_script_that_owes_nothing_exits_in_silence(script, action):
    ending = script(f"action, options = {action}, {{}}\nrun = work.run()")
    assert (ending.code, ending.log) == (0, "")


@in_a_loop
async def test_no_number_of_cancellations_stops_a_walk(world):
    @nbsaga.saga
    async def workflow(step):
        await world.do(step, "a", undo_takes=0.02)
        await world.do(step, "b", takes="1 hour", undo_takes=0.02)

    caller = asyncio.create_task(workflow())
    await until(lambda: "do b" in world.log)
    await until(lambda: not caller.cancel())
    assert caller.cancelled()
    assert (world.log[2:], world.present) == (["undo b", "undid b", "undo a", "undid a"], set())


FIRST_BLOCKING_CALLS = {
    "a run": "work.run()",
    "two runs": "work.run(), work.run()",
    "a run that fails": "work.run(faults='debit')",
    "a run, and then asyncio.run": "work.run(), asyncio.run(asyncio.sleep(0.01))",
    "a run, and then the loop": "work.run(), asyncio.get_running_loop().run_until_complete(asyncio.sleep(0.01))",
    "a check": "nbsaga.check(work, setup=dict, invariant=lambda world, run: True)",
}


@pytest.mark.parametrize("call", FIRST_BLOCKING_CALLS.values(), ids=FIRST_BLOCKING_CALLS)
def test_a_loop_survives_its_first_blocking_call_while_other_callbacks_are_due(script, call):
    ending = script(f"""
@nbsaga.saga
async def work(step):
    await step.do("debit", lambda: asyncio.sleep(0.001))

async def blocks():
    {call}

async def main():
    task = asyncio.create_task(blocks())
    for _ in range(50):
        task.get_loop().call_soon(int)
    await task
    say("alive")

asyncio.run(main())
""")
    assert (ending.said, ending.code) == (["alive"], 0)


def test_a_stop_that_comes_while_an_attempts_start_is_written_keeps_its_action_from_being_called(script):
    ending = script("""
action = lambda: say("called")
is_the_moment = lambda event: (event.event, event.step, event.phase) == ("attempt_started", "credit", "do")
nbsaga.subscribe(lambda event: is_the_moment(event) and signal.raise_signal(signal.SIGINT))
work.run()
""")
    assert (ending.said, ending.code) == (UNDOS, -signal.SIGINT)
