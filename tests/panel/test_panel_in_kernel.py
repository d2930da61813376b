"""A panel in a real kernel."""

from datetime import UTC, datetime, timedelta

import nbclient
import nbformat
import pytest
from kernels import ROOT, Kernel

pytestmark = pytest.mark.kernel

IMPORTS = (
    f"import sys; sys.path[:0] = {[str(ROOT), str(ROOT / 'tests' / 'panel')]}\nfrom panel_driver import *"
)


def test_a_notebook_that_nbconvert_ran_shows_the_first_run():
    sources = [IMPORTS, "nbsaga.Panel(transfer, setup=Worlds().setup, faults='credit')", "pass", "pass"]
    notebook = nbformat.v4.new_notebook(cells=list(map(nbformat.v4.new_code_cell, sources)))
    nbclient.NotebookClient(notebook).execute()
    assert "rolled back" in notebook.cells[1].outputs[-1].data["text/plain"]
    assert "nothing is owed" in str(notebook.metadata.widgets)


def test_interrupting_a_cell_leaves_the_panels_run_alone():
    with Kernel() as kernel:
        kernel.ok(IMPORTS)
        kernel.ok("panel = nbsaga.Panel(transfer, {'bank': (bank := Bank())}); click(panel, 'Step')")
        kernel.ok("await panel.settled();")
        cell = kernel.send("import time; print('asleep', flush=True); time.sleep(60)")
        kernel.until(lambda: cell.stdout)
        kernel.interrupt()
        assert kernel.wait(cell).error["ename"] == "KeyboardInterrupt"
        kernel.ok("click(panel, 'Resume'); await panel.settled();")
        assert kernel.value("panel.run.status, bank.calls") == ("complete", ["post alice", "post bob"])


def test_an_interrupt_inside_a_blocking_action_rolls_back_and_spares_the_kernel():
    source = """
import time
log = []

@nbsaga.saga
async def slow(step):
    await step.do("nap", lambda: print("asleep", flush=True) or time.sleep(60), rollback=lambda: log.append("undo"))

panel = nbsaga.Panel(slow)
click(panel, "Run")
"""
    with Kernel() as kernel:
        kernel.ok(IMPORTS)
        cell = kernel.send(source + "await panel.settled();")
        kernel.until(lambda: cell.stdout)
        kernel.interrupt()
        kernel.wait(cell)
        kernel.ok("pass")
        assert kernel.value("panel.run.status, log") == ("rolled_back", ["undo"])


def test_running_a_cell_again_closes_the_panel_that_only_it_showed():
    code = "panel = nbsaga.Panel(transfer, setup=worlds.setup)\ndisplay(await panel.settled())"
    with Kernel() as kernel:
        kernel.ok(f"{IMPORTS}\nimport gc, weakref\nworlds = Worlds()")
        kernel.ok(code, "one")
        kernel.ok("first = weakref.ref(panel.run)")
        kernel.ok(code, "one")
        kernel.ok("gc.collect();")
        assert kernel.value("worlds.open, first()") == ([False, True], None)

        kernel.ok("display(panel)", "two")
        kernel.ok(code, "one")
        assert kernel.value("worlds.open") == [False, True, True]

        real = "panel = nbsaga.Panel(transfer, {'bank': Bank()})\ndisplay(panel)"
        kernel.ok(real, "three")
        kernel.ok("click(panel, 'Step'); paused = (await panel.settled()).run")
        kernel.ok(real, "three")
        assert kernel.value("paused.status") == "paused"


@pytest.mark.parametrize("faults", ["", "--fail undo:hold", "--fail hold --fail undo:hold"])
def test_runs_in_fresh_worlds_end_with_their_panel_before_the_next_world_is_built(faults):
    code = (
        f"%%saga approve --panel --setup fresh -o panel {faults}\n"
        "await step.do('hold', lambda: 1, rollback=lambda: asyncio.sleep(0.02))\n"
        "await step.wait_for_event('approval', type='approved')"
    )
    with Kernel() as kernel:
        kernel.ok(f"{IMPORTS}\n%load_ext nbsaga\nimport asyncio\nlog = []")
        kernel.ok("def fresh():\n    log.append('open')\n    yield None\n    log.append('close')")
        for _ in range(3):
            cells = kernel.ok(code, "one"), kernel.ok("await panel.settled();")
            assert [cell.stderr for cell in cells] == ["", ""]
        assert kernel.value("[run.status for run in nbsaga.history][:-1]") == ["rolled_back"] * 2
        assert kernel.value("log") == ["open", "close", "open", "close", "open"]
        assert "before this panel" not in kernel.value("text_of(panel)")


def test_a_step_that_clears_the_output_leaves_the_panel_and_other_cells_can_still_clear():
    with Kernel() as kernel:
        kernel.ok("%load_ext nbsaga\nfrom IPython.display import clear_output")
        cell = kernel.ok(
            "%%saga --panel --setup dict -o panel\nawait step.sleep('train', 1)\n"
            "await step.do('plot', lambda: clear_output())\nawait step.wait_for_event('hold', type='go')"
        )
        other = kernel.ok("print('old', flush=True)\nawait panel.settled()\nclear_output()")
        assert (len(cell.displays), other.stdout) == (2, "")
        assert kernel.value("list(panel.run.steps.status)") == ["complete", "complete", "running"]


def test_a_double_click_counts_once_by_the_browsers_clock():
    source = """
@nbsaga.saga
async def pay(step):
    await step.do("pay", lambda: log.append("paid"))

log = []
panel = nbsaga.Panel(pay)
"""
    with Kernel() as kernel:
        kernel.ok(IMPORTS + source)
        button, start = kernel.value("control(panel, 'Run').model_id"), datetime.now(UTC)
        for seconds, runs in ((0, 1), (0.2, 1), (0.45, 1), (0.6, 2)):
            click = {"method": "custom", "content": {"event": "click"}}
            told = kernel.tell_widget(button, click, start + timedelta(seconds=seconds))
            kernel.until(lambda: told.is_idle)
            kernel.ok("await panel.settled();")
            assert kernel.value("len(log)") == runs


def test_opening_a_panel_sends_each_control_once():
    source = """
@nbsaga.saga
async def load(step):
    for number in range(20):
        await step.do(f"write {number}", lambda: None, rollback=lambda: None)

await nbsaga.Panel(load, setup=dict).settled();
"""
    with Kernel() as kernel:
        kernel.ok(IMPORTS)
        kinds = [message["msg_type"] for message in kernel.ok(source).messages]
    assert kinds.count("comm_msg") < kinds.count("comm_open") / 3
