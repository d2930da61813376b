"""Run All of the quickstart, in a real kernel."""

import nbformat
import pytest
from kernels import ROOT, Kernel

pytestmark = pytest.mark.kernel
QUICKSTART = ROOT / "notebooks" / "quickstart.ipynb"


@pytest.fixture(scope="module")
def ran(tmp_path_factory):
    folder = tmp_path_factory.mktemp("quickstart")
    with Kernel(folder) as kernel:
        yield kernel, kernel.run_notebook(QUICKSTART), folder


def test_it_is_saved_without_outputs():
    notebook = nbformat.read(QUICKSTART, as_version=4)
    nbformat.validate(notebook)
    assert not any(cell.get("outputs") or cell.get("execution_count") for cell in notebook.cells)


def test_run_all_passes_quietly_and_leaves_no_files(ran):
    _, cells, folder = ran
    assert [cell.text for cell in cells if cell.status != "ok" or cell.stderr] == []
    assert list(folder.iterdir()) == []


def test_only_the_first_transfer_moves_money(ran):
    kernel, cells, _ = ran
    assert [cell.text for cell in cells].count("(400, 100)") == 2
    assert kernel.value("north.balance(), south.balance()") == (400, 100)
    assert kernel.value("[run.status for run in nbsaga.history][:3]") == [
        "complete",
        "rolled_back",
        "rolled_back",
    ]


def test_frames_show_no_run_that_is_still_live(ran):
    runs, steps = ran[1][-2:]
    assert "pay_bills" in runs.text and "running" not in runs.text + steps.text


def test_undos_follow_start_order_not_finish_order(ran):
    columns = "['step', 'start_order', 'finish_order', 'rollback_order']"
    assert ran[0].value(f"run.steps[{columns}].to_dict('list')") == {
        "step": ["rent", "power", "phone", "receipt"],
        "start_order": [1, 2, 3, 4],
        "finish_order": [3, 1, 2, 4],
        "rollback_order": [3, 2, 1, None],
    }


def test_its_undos_are_right_under_every_fault(ran):
    kinds = "['error', 'lost-reply', 'partial', 'timeout', 'late', 'slow']"
    ran[0].ok(f"nbsaga.check(transfer, setup=fresh_banks, observe=balances, kinds={kinds}).raise_if_failed()")
