"""A real kernel's interrupt rolls a run back, however the cell waits for it, and the kernel lives."""

import pytest
from kernels import IS_IPYTHON_7, TIMEOUT

pytestmark = pytest.mark.kernel

# Each wait lasts far longer than the harness does, so a test passes only if the interrupt cuts it short.
SERVICES = """
import contextvars, threading

def announce():
    threading.Timer(0.05, contextvars.copy_context().run, [lambda: print("waiting", flush=True)]).start()

def blocks():
    announce()
    # In slices, since Python does not wake for a signal that comes just as a sleep begins.
    while True:
        time.sleep(1)

async def awaits():
    announce()
    await asyncio.sleep(3600)

def fails():
    announce()
    boom()

def hangs_once(wait):
    def undo():
        log.append("undo wait")
        return wait() if log.count("undo wait") == 1 else None
    return undo

undo = does("undo wait")
"""
BODY = """
await step.do("debit", does("debit"), rollback=does("undo debit"))
await step.do("wait", action, config={"retries": {"limit": 1, "delay": "1 hour"}}, rollback=undo)
await step.do("credit", does("credit"))
"""
WAYS = {
    "magic": f"%%saga t{BODY}",
    "magic, no-raise": f"%%saga t --no-raise{BODY}",
    "timed magic": f"%%time\n%%saga t{BODY}",
    "run": "t.run()",
    "timed run": "%%time\nt.run()",
    "await saga": "await t()",
    "await run": "await t.start()",
}


def define(kernel, settings):
    kernel.ok(SERVICES + settings)
    kernel.ok(f"%%saga t --no-run{BODY}")


def raises(code):
    return not (IS_IPYTHON_7 and "%%time" in code)


def interrupt_when_waiting(kernel, cell, waits):
    kernel.until(lambda: cell.stdout.count("waiting") >= waits)
    kernel.interrupt()


@pytest.mark.parametrize("action", ["awaits", "blocks", "fails"])
@pytest.mark.parametrize("code", WAYS.values(), ids=WAYS)
def test_interrupt_rolls_back_and_stops_run_all(kernel, code, action):
    define(kernel, f"action = {action}")
    cell, following = kernel.send(code), kernel.send("pass")
    interrupt_when_waiting(kernel, cell, 1)
    assert kernel.wait(cell).error["ename"] == "KeyboardInterrupt"
    assert kernel.wait(following).status == ("aborted" if raises(code) else "ok")
    assert kernel.value("log, nbsaga.history[-1].status") == (
        ["debit", "undo wait", "undo debit"],
        "rolled_back",
    )
    assert "nbsaga/_" not in cell.text and "base_events" not in cell.text
    if "%%saga" in code:
        assert cell.displays[0]["text/plain"].startswith("↺ rolled back")


@pytest.mark.parametrize(
    "asks", ["input('Go on? ')", "__import__('getpass').getpass()"], ids=["input", "getpass"]
)
@pytest.mark.parametrize("code", WAYS.values(), ids=WAYS)
def test_one_interrupt_at_a_prompt_rolls_back(kernel, code, asks):
    define(kernel, f"action = lambda: {asks}")
    request = kernel.client.execute(code, allow_stdin=True)
    assert kernel.client.get_stdin_msg(timeout=TIMEOUT)["msg_type"] == "input_request"
    kernel.interrupt()
    reply = kernel.client.get_shell_msg(timeout=TIMEOUT)
    assert (reply["parent_header"]["msg_id"], reply["content"]["status"] == "error") == (
        request,
        raises(code),
    )
    assert kernel.value("log, (await nbsaga.history[-1]).status") == (
        ["debit", "undo wait", "undo debit"],
        "rolled_back",
    )


@pytest.mark.parametrize("action", ["awaits", "blocks", "fails"])
def test_interrupt_rolls_back_every_saga_of_a_gather(kernel, action):
    define(kernel, "action = awaits")
    kernel.ok(f"%%saga other(action={action}) --no-run{BODY}")
    cell = kernel.send("await asyncio.gather(t(), other())")
    interrupt_when_waiting(kernel, cell, 2)
    assert kernel.wait(cell).status == "error"
    assert kernel.value("[(await run).status for run in nbsaga.history]") == ["rolled_back"] * 2
    assert kernel.value("sorted(log)") == ["debit"] * 2 + ["undo debit"] * 2 + ["undo wait"] * 2
    assert "nbsaga/_" not in cell.text


@pytest.mark.parametrize("wait", ["awaits", "blocks"])
@pytest.mark.parametrize("code", [*WAYS.values(), "await asyncio.gather(t())"], ids=[*WAYS, "gather"])
def test_second_interrupt_leaves_a_stuck_run_that_rollback_finishes(kernel, code, wait):
    define(kernel, f"action, undo = awaits, hangs_once({wait})")
    cell = kernel.send(code)
    interrupt_when_waiting(kernel, cell, 1)
    interrupt_when_waiting(kernel, cell, 2)
    assert kernel.wait(cell).error
    kernel.ok("run = await nbsaga.history[-1]")
    assert kernel.value("run.status, run.owed") == ("stuck", [("wait", 1), ("debit", 1)])
    assert kernel.value("run.rollback().status") == "rolled_back"
    assert kernel.value("log") == ["debit", "undo wait", "undo wait", "undo debit"]


@pytest.mark.parametrize("top", ["", "%%time\n"])
@pytest.mark.parametrize("setup", ["awaits", "blocks"])
def test_interrupt_during_setup_runs_nothing(kernel, top, setup):
    define(kernel, "action = awaits")
    cell = kernel.send(f"{top}%%saga t --setup {setup}{BODY}")
    interrupt_when_waiting(kernel, cell, 1)
    assert kernel.wait(cell).error
    assert kernel.value("log, len(nbsaga.history)") == ([], 0)


def test_interrupt_of_another_cell_leaves_a_background_run_alone(kernel):
    kernel.ok(SERVICES)
    kernel.ok("%%saga --background -o run\nawait step.wait_for_event('approval', type='yes')")
    cell = kernel.send("blocks()")
    interrupt_when_waiting(kernel, cell, 1)
    assert kernel.wait(cell).error["ename"] == "KeyboardInterrupt"
    assert kernel.value("run.send_event('yes') or (await run).status") == "complete"


@pytest.mark.parametrize("line", ["t", "a --in migration"])
@pytest.mark.parametrize("moment", ["SagaMagics.run", "Execution.__init__", "Watch.__init__"])
def test_an_interrupt_just_before_the_first_action_starts_none(kernel, line, moment):
    kernel.ok(
        "import signal, sys\n"
        "def press(frame, *_):\n"
        f"    if frame.f_code.co_qualname == {moment!r}:\n"
        "        sys.setprofile(None)\n"
        "        signal.raise_signal(signal.SIGINT)\n"
        "sys.setprofile(press)"
    )
    cell = kernel.run(f"%%saga {line}\nawait step.do('debit', does('debit'))")
    assert cell.error["ename"] in ("KeyboardInterrupt", "CancelledError") and kernel.value("log") == []


def test_an_interrupt_while_a_failed_run_is_freed_starts_no_action(kernel):
    kernel.ok("%%saga t --no-raise\nboom()")
    kernel.ok(
        "import signal\ngc.disable()\n"
        "gc.callbacks.append(lambda phase, _: phase == 'start' and signal.raise_signal(signal.SIGINT))"
    )
    cell = kernel.run("%%saga t\nawait step.do('debit', does('debit'))")
    kernel.ok("gc.callbacks.pop()\ngc.enable()")
    assert cell.status == "error" and kernel.value("log") == []


def test_one_thread_draws_a_run_since_a_thread_that_starts_can_take_an_interrupt_from_a_blocking_call(kernel):
    kernel.ok(
        SERVICES + "publisher, threads = get_ipython().display_pub, []\n"
        "def block():\n"
        "    publisher.publish = lambda *_, **__: threads.append(threading.current_thread())\n"
        "    while len(threads) < 3:\n"
        "        time.sleep(0.01)\n"
        "    del publisher.publish"
    )
    kernel.ok("%%saga\nawait step.do('upload', block)")
    assert kernel.value("len(set(threads))") == 1
