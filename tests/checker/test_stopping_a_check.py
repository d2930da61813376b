"""Runs that hang, and checks that are cut short."""

import asyncio
import signal
import subprocess
import sys
import threading
import time

import pytest
from kernels import Kernel

import nbsaga


async def wait_for_ever():
    await asyncio.Event().wait()


async def poll_for_ever():
    while True:
        await nbsaga.sleep(1)


def spin():
    while True:
        try:  # noqa: SIM105
            sum(range(10))
        except Exception:
            pass


async def spin_in_a_task():
    async def inner():
        spin()

    await asyncio.create_task(inner())


def check_hang(hang, where):
    @nbsaga.saga
    async def workflow(step, made):
        def undo(ctx):
            made.clear()
            return hang() if where == "undo" and not ctx.completed else None

        await step.do("a", lambda: made.add(1), rollback=undo)
        try:
            await step.do("b", lambda: None)
        except nbsaga.InjectedError:
            if where == "action":
                await step.do("c", hang)
            elif where == "workflow":
                await hang()
            raise

    return nbsaga.check(
        workflow,
        setup=lambda: {"made": set()},
        observe=lambda world: world["made"],
        kinds="error",
        max_faults=1,
        hang_after=0.4,
    )


@pytest.mark.parametrize(
    ("hang", "where", "title"),
    [
        (wait_for_ever, "action", "'c' never ends"),
        (wait_for_ever, "undo", "The undo of 'a' never ends"),
        (wait_for_ever, "workflow", "The workflow hangs between steps"),
        (poll_for_ever, "action", "'c' never ends"),
        (lambda: time.sleep(600), "action", "'c' never ends"),
        (lambda: threading.Event().wait(), "undo", "The undo of 'a' never ends"),
        (spin, "action", "'c' never ends"),
        (spin, "workflow", "The workflow hangs between steps"),
        (spin_in_a_task, "action", "'c' never ends"),
    ],
)
def test_a_hang_is_a_finding_and_the_check_goes_on(hang, where, title):
    handler = signal.getsignal(signal.SIGURG)
    report = check_hang(hang, where)
    assert [(finding.kind, finding.title) for finding in report.findings] == [("hang", title)]
    assert report.exhaustive and "makes no progress for 400 ms" in str(report)
    assert signal.getsignal(signal.SIGURG) == handler
    assert "nbsaga-watchdog" not in [thread.name for thread in threading.enumerate()]


def test_a_process_that_stands_still_is_no_hang():
    code = """
import asyncio, os, subprocess, nbsaga

async def freeze():
    if not frozen:
        frozen.append(1)
        await asyncio.sleep(0.15)
        subprocess.run(["sh", "-c", f"kill -STOP {os.getpid()}; sleep 2; kill -CONT {os.getpid()}"])
        await asyncio.sleep(0.15)

async def workflow(step):
    await step.do("a", freeze)

frozen = []
assert nbsaga.check(nbsaga.saga(workflow), setup=dict, invariant=lambda world, run: True, hang_after=2).ok
"""
    subprocess.run([sys.executable, "-c", code], check=True)


def test_a_loop_that_tries_for_ever_is_a_hang():
    @nbsaga.saga
    async def workflow(step, made):
        while True:
            try:
                return await step.do("put", lambda: made.add(1))
            except Exception:
                continue

    report = nbsaga.check(workflow, setup=lambda: {"made": set()}, observe=lambda w: w["made"], kinds="error")
    (finding,) = report.findings
    assert (finding.kind, finding.faults) == ("hang", (nbsaga.Fault("put"),))
    assert len(report._repr_html_()) < 300_000


class Stall:
    """A saga whose second step stalls in one scenario, where an undo is also made to fail."""

    def __init__(self, stall):
        self.worlds = []
        self.is_stalled = False

        @nbsaga.saga
        async def workflow(step, made):
            def second(ctx):
                made.add("b")
                if len(self.worlds) == 12:
                    self.is_stalled = True
                    return stall()

            await step.do("a", lambda: made.add("a"), rollback=lambda: made.discard("a"))
            await step.do("b", second, rollback=lambda: made.discard("b"))

        self.saga = workflow
        self.options = {"setup": self.setup, "observe": lambda world: world["made"], "kinds": "lost-reply"}
        self.options["pack"] = False

    async def setup(self):
        made = set()
        # Only the scenario with faults on "b" and on the undo of "a" is the twelfth.
        self.worlds += [None] * 4 if not self.worlds else []
        self.worlds.append("open")
        yield {"made": made}
        await asyncio.sleep(0)
        self.worlds[-1] = made

    def assert_rolled_back_and_cleaned_up(self):
        assert self.is_stalled and self.worlds[11:] == [set()]


def test_at_max_time_the_check_returns_what_it_has():
    stall = Stall(wait_for_ever)
    report = nbsaga.check(stall.saga, max_time=2, **stall.options)
    stall.assert_rolled_back_and_cleaned_up()
    assert not report.ok and not report.exhaustive and not report.findings
    assert "It reached `max_time` (2 s), and did not try 1 of the 3 pairs of failures" in str(report)
    with pytest.raises(AssertionError, match="incomplete"):
        report.raise_if_failed()


@pytest.mark.parametrize("under_asyncio_run", [False, True])
def test_ctrl_c_returns_what_it_has(under_asyncio_run):
    stall = Stall(lambda: signal.raise_signal(signal.SIGINT))
    if under_asyncio_run:
        report = asyncio.run(nbsaga.check_async(stall.saga, **stall.options))
    else:
        report = nbsaga.check(stall.saga, **stall.options)
    stall.assert_rolled_back_and_cleaned_up()
    assert not report.exhaustive and "It was interrupted" in str(report)
    assert signal.getsignal(signal.SIGINT) is signal.default_int_handler


def test_a_cancelled_check_cleans_up_first():
    stall = Stall(wait_for_ever)
    progress = []

    async def cancel():
        task = asyncio.create_task(
            nbsaga.check_async(stall.saga, progress=lambda *both: progress.append(both), **stall.options)
        )
        while not stall.is_stalled:
            await asyncio.sleep(0)
        task.cancel()
        with pytest.raises(asyncio.CancelledError):
            await task

    asyncio.run(cancel())
    stall.assert_rolled_back_and_cleaned_up()
    assert progress[0] == (1, 2) and progress[-1] == (4, 5)


IN_A_KERNEL = """
import asyncio, time, nbsaga
worlds = []

def setup():
    made = set()
    worlds.append("open")
    yield {"made": made}
    worlds[-1] = sorted(made)

@nbsaga.saga
async def workflow(step, made):
    def second():
        made.add("b")
        if len(worlds) > 5:
            print("stalled", flush=True)
            return stall()

    await step.do("a", lambda: made.add("a"), rollback=lambda: made.discard("a"))
    await step.do("b", second, rollback=lambda: made.discard("b"))

options = {"setup": setup, "observe": lambda world: world["made"]}
"""


@pytest.mark.kernel
def test_a_kernel_interrupt_rolls_back_cleans_up_and_returns_the_report():
    with Kernel() as kernel:
        kernel.ok(IN_A_KERNEL)
        for call in ("await nbsaga.check_async", "nbsaga.check"):
            for stall in ("time.sleep(600)", "asyncio.sleep(600)"):
                cell = kernel.send(
                    f"worlds.clear(); stall = lambda: {stall}\nreport = {call}(workflow, **options)\nreport"
                )
                kernel.until(lambda: "stalled" in cell.stdout or cell.is_idle)
                kernel.interrupt()
                assert kernel.wait(cell).status == "ok", cell.text
                assert "It was interrupted" in cell.displays[-1]["text/html"]
                assert kernel.value("worlds[-1], report.exhaustive, len(nbsaga.history)") == ([], False, 0)


def test_a_walk_in_which_an_undo_hung_is_not_resumed():
    @nbsaga.saga(on_rollback_error="continue")
    async def workflow(step, made):
        await step.do("a", lambda: None, rollback=lambda: owed and time.sleep(600))
        await step.do("b", lambda: owed.add("b"), rollback=owed.clear)
        await step.do("c", lambda: made.add("c"))

    def setup():
        owed.clear()
        return {"made": set()}

    owed = set()
    options = {"observe": lambda world: world["made"], "kinds": "error", "hang_after": 0.3}
    report = nbsaga.check(workflow, setup=setup, **options)
    assert [finding.kind for finding in report.findings] == ["hang"]
    assert not report.scenarios.query("finding == 'hang'").resumed.any()
