"""The live timeline, the run's output, and what a cell leaves in memory."""

import pytest
from magic_cells import TWO_STEPS

pytestmark = pytest.mark.kernel
FAILS_IN_A_GATHER = """
async def fail():
    await asyncio.sleep(0)
    boom(frame)
await asyncio.gather(step.do("a", fail), step.do("b", fail))
"""


def shows(cell, text):
    return lambda: any(text in bundle["text/plain"] for bundle in cell.displays)


def test_timeline_is_one_output_that_counts_down_to_a_retry(kernel):
    cell = kernel.send(
        "%%saga --fail a\nawait step.do('a', lambda: 1, config={'retries': {'limit': 1, 'delay': '1 hour'}})"
    )

    def countdown():
        verdicts = (frame["text/plain"].partition("\n")[0] for frame in cell.frames)
        return {verdict for verdict in verdicts if "retry in" in verdict}

    kernel.until(lambda: len(countdown()) >= 2)
    kernel.interrupt()
    (shown,) = kernel.wait(cell).displays
    assert shown["text/plain"].startswith("✗ failed")


def test_timeline_shows_while_a_plain_callable_blocks_the_loop(kernel, tmp_path):
    flag = tmp_path / "go"
    kernel.ok(f"def block():\n    while not pathlib.Path({str(flag)!r}).exists():\n        time.sleep(0.01)")
    cell = kernel.send("%%saga\nawait step.do('upload', block)")
    kernel.until(shows(cell, "upload: running"))
    flag.touch()
    assert kernel.wait(cell).displays[0]["text/plain"].startswith("✓ complete")


def test_background_run_updates_its_own_cell_also_during_a_capture(kernel):
    cell = kernel.ok("%%saga --background -o run\nawait step.wait_for_event('approval', type='yes')")
    kernel.until(shows(cell, "waiting for yes"))
    other = kernel.ok(
        "run.send_event('yes')\nwith __import__('IPython').utils.capture.capture_output():\n    await run"
    )
    kernel.until(shows(cell, "✓ complete"))
    assert len(cell.outputs) == 1 and other.outputs == []


def test_capture_holds_only_the_last_frame(kernel):
    cell = kernel.ok("%%capture captured\n%%saga\nawait step.sleep('wait', 0.5)")
    assert cell.outputs == []
    assert kernel.value("[output.data['text/plain'][:10] for output in captured.outputs]") == ["✓ complete"]


def test_frames_are_throttled(kernel):
    cell = kernel.ok("%%saga\nfor n in range(300):\n    await step.do('write', lambda: time.sleep(0.001))")
    took = kernel.value("nbsaga.history.runs.duration[0].total_seconds()")
    assert len(cell.frames) <= 2 + took / 0.1


def test_short_output_is_in_the_timeline_and_a_rich_one_below_it(kernel):
    assert len(kernel.ok(f"%%saga{TWO_STEPS}{{'total': 7}}").displays) == 1
    code = f"%%saga{TWO_STEPS}import pandas\npandas.DataFrame({{'total': [7]}})"
    cell = kernel.ok(code)
    assert "<th>total</th>" in cell.displays[1]["text/html"] and not cell.of_type("execute_result")
    assert len(kernel.ok(code + ";").displays) == 1


@pytest.mark.parametrize("ending", ["frame", "boom()", FAILS_IN_A_GATHER])
@pytest.mark.parametrize("top", ["%%saga", "%%saga load -o run", "%%time\n%%saga load -o run"])
def test_cell_run_again_and_again_holds_at_most_two_outputs(kernel, top, ending):
    kernel.ok(
        "import pandas\nmade = []\n"
        "def make():\n"
        "    log.append(sum(frame() is not None for frame in made) + 1)\n"
        "    frame = pandas.DataFrame({'a': [1]})\n    made.append(weakref.ref(frame))\n    return frame\n"
        "gc.disable()"
    )
    for _ in range(6):
        kernel.run(f"{top}\nframe = await step.do('make', make, rollback=lambda: len(frame))\n{ending}")
    kernel.ok("gc.enable()")
    assert kernel.value("len(log), max(log), len(nbsaga.history)") == (6, 2, 6)


@pytest.mark.parametrize("clear", ["clear_output()", "clear_output(wait=True)"])
def test_the_last_timeline_is_shown_after_a_step_has_cleared_the_output(kernel, tmp_path, clear):
    flag = tmp_path / "go"
    kernel.ok("from IPython.display import clear_output")
    kernel.ok(f"def block():\n    while not pathlib.Path({str(flag)!r}).exists():\n        time.sleep(0.01)")
    cell = kernel.send(f"%%saga\nawait step.do('train', block)\nawait step.do('plot', lambda: {clear})")
    kernel.until(shows(cell, "train: running"))
    flag.touch()
    (shown,) = kernel.wait(cell).displays
    assert shown["text/plain"].startswith("✓ complete") and "onmousedown" not in shown["text/html"]
    assert kernel.value("get_ipython().display_pub.clear_output.__qualname__").startswith("ZMQ")


@pytest.mark.parametrize("rollback", ["run.rollback();", "await run.rollback_async();"])
def test_a_later_rollback_updates_the_first_cell_and_prints_in_its_own(kernel, rollback):
    first = kernel.ok(
        "%%saga --fail credit --fail undo:debit -o run\n"
        "await step.do('debit', lambda: 1, rollback=lambda: print('refunded'))\n"
        "await step.do('credit', lambda: 1)"
    )
    assert first.displays[0]["text/plain"].startswith("▲ stuck")
    later = kernel.ok(rollback)
    assert (later.stdout, later.displays, first.stdout) == ("refunded\n", [], "")
    assert first.displays[0]["text/plain"].startswith("↺ rolled back")


def test_a_rollback_of_a_run_from_an_ordinary_cell_prints_in_its_own_too(kernel):
    kernel.ok("%%saga t --no-run\nawait step.do('debit', lambda: 1, rollback=lambda: print('refunded'))")
    kernel.ok("run = t.run()")
    assert kernel.ok("run.rollback();").stdout == "refunded\n"
