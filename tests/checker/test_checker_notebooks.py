import pytest
from kernels import ROOT, Kernel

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
        assert kernel.value("natural.findings[0].location") == "Cell In[3], line 6"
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
