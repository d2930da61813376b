import pytest
from kernels import IS_IPYTHON_7, ROOT, Kernel

pytestmark = pytest.mark.kernel


def run_all(kernel, name):
    cells = kernel.run_notebook(ROOT / "notebooks" / name)
    for cell in cells:
        assert cell.status == "ok" and not cell.stderr, cell.text
    return [bundle for cell in cells for bundle in cell.displays]


def findings(kernel, report):
    return kernel.value(f"[(finding.kind, finding.step) for finding in {report}.findings]")


def test_the_transfer_is_mended_until_it_passes(tmp_path):
    with Kernel(tmp_path) as kernel:
        shown = run_all(kernel, "find_rollback_bugs.ipynb")
        assert findings(kernel, "natural") == [("stuck", "debit"), ("stuck", "credit")]
        assert findings(kernel, "guarded") == [("leftover", "debit")]
        assert kernel.value("run.status, observe(world)") == ("rolled_back", {"alice": 400, "bob": 0})
        assert {kind for kind, _ in findings(kernel, "blind")} == {"leftover"}
        location = kernel.value("natural.findings[0].location")
        assert location.endswith(".py, line 6") if IS_IPYTHON_7 else location == "Cell In[3], line 6"
        assert kernel.value("bool(outcomes.complete.iloc[0] > 0.95 > 0.8 > outcomes.complete.iloc[-1])")
    assert sum("✓ passed" in bundle.get("text/html", "") for bundle in shown) == 1
    assert any("image/png" in bundle for bundle in shown)
    assert list(tmp_path.iterdir()) == []


def test_the_dataset_is_published_and_no_file_is_left(tmp_path):
    with Kernel(tmp_path, env={"TMPDIR": str(tmp_path)}) as kernel:
        run_all(kernel, "publish_dataset.ipynb")
        assert set(findings(kernel, "first_report")) == {
            ("stuck", "write"),
            ("diverged", "load"),
            ("leftover", "swap"),
            ("leftover", "notify"),
        }
        assert kernel.value("report.ok, failed.status, published.status") == (True, "rolled_back", "complete")
        assert kernel.value("after_failure['files'], after_failure['pointers'].release[0]") == ([], "first")
        assert (
            kernel.value("after_release['sales'].merge(after_release['pointers']).amount.sum().item()") == 960
        )
        assert list(tmp_path.iterdir()) == []


def test_two_buyers_oversell_until_the_saga_is_mended(tmp_path):
    with Kernel(tmp_path) as kernel:
        shown = run_all(kernel, "two_at_once.ipynb")
        assert findings(kernel, "together") == [("race", None), ("race", "take")]
        assert kernel.value("alone.ok, mended.ok") == (True, True)
        assert "both complete, though" in kernel.value("together.findings[0].sentence")
        assert kernel.value("len(eval(together.findings[1].reproduce).findings)") == 1
    assert sum(bundle.get("text/html", "").count("nbsaga-lanes") for bundle in shown) == 2


UNNAMED = """
%%saga --check --setup setup --observe observe -o checked --no-raise
try:
    await step.do("a", lambda: made.add(1), rollback=made.clear)
except Refused:
    await step.do("b", lambda: made.add(2), rollback=made.clear)
"""


def test_a_reproduce_line_runs_as_printed_whatever_has_no_name():
    with Kernel() as kernel:
        kernel.ok("%load_ext nbsaga\nmade = set()\nclass Refused(Exception): pass")
        kernel.ok("setup, observe = lambda: made.clear(), lambda world: made")
        kernel.ok(UNNAMED.strip())
        kernel.ok(kernel.value("checked.findings[0].reproduce"))
        assert kernel.value("run.status, made") == ("complete", {1, 2})

        kernel.ok("async def put(step, box, when): await step.do('put', lambda: box.append(when))")
        kernel.ok(
            "import datetime\nr = nbsaga.check(nbsaga.saga(put), setup=lambda: {'box': []}, "
            "observe=lambda world: world, concurrent=[{'when': datetime.date(2020, 1, 1)}, {'when': None}])"
        )
        kernel.ok(kernel.value("r.findings[0].reproduce"))
        assert kernel.value("run.status, run.unfired") == ("failed", [])


def test_the_progress_bar_leaves_nothing_in_a_saved_notebook():
    from nbclient import NotebookClient
    from nbformat.v4 import new_code_cell, new_notebook

    code = """
import time, nbsaga

@nbsaga.saga
async def slow(step, made):
    await step.do("a", lambda ctx: made.add(ctx.key), rollback=lambda ctx: made.discard(ctx.key))

report = nbsaga.check(slow, setup=lambda: time.sleep(0.2) or {"made": set()}, observe=lambda world: world)
"""
    notebook = NotebookClient(
        new_notebook(cells=[new_code_cell(code)]), resources={"metadata": {"path": ROOT}}
    ).execute()
    assert [output.data for output in notebook.cells[0].outputs] == [{"text/plain": ""}]
    assert "widgets" not in notebook.metadata
