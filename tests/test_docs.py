"""Every example in the docs runs and shows what its page says, and every link leads somewhere."""

import re

import pytest
from kernels import ROOT, Kernel

import nbsaga

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
EXAMPLE = re.compile(r"^```python\n(.*?)^```$(?:\n\n```output\n(.*?)^```$)?", re.DOTALL | re.MULTILINE)


def examples(page):
    """Each block of code, with the `output` block that follows it, if there is one."""
    return EXAMPLE.findall(page.read_text())


def without_times_and_ids(text):
    return " ".join(re.sub(r"<?[\d.]+ [µm]?s\b|\b[0-9a-f]{12}\b", "", text).split())


@pytest.mark.kernel
@pytest.mark.parametrize("page", list(filter(examples, PAGES)), ids=lambda page: page.name)
def test_the_examples_of_a_page_run_in_order(page, tmp_path):
    with Kernel(cwd=tmp_path, env={"XDG_STATE_HOME": str(tmp_path / "state")}) as kernel:
        for code, output in examples(page):
            cell = kernel.run(code)
            if raises := re.search(r"# Raises (\w+)", code):
                assert cell.status == "error" and raises[1] in cell.text, cell.text
            else:
                assert cell.status == "ok", cell.text
            assert without_times_and_ids(output) in without_times_and_ids(cell.text)


@pytest.mark.kernel
def test_the_analysis_notebook_runs_and_leaves_no_files(tmp_path):
    with Kernel(cwd=tmp_path) as kernel:
        cells = kernel.run_notebook(ROOT / "notebooks" / "journal_analysis.ipynb")
    assert [cell.text for cell in cells if cell.status != "ok"] == []
    assert sum("image/png" in shown for cell in cells for shown in cell.displays) >= 3
    assert list(tmp_path.iterdir()) == []


def anchors(page):
    headings = re.findall(r"^#+ (.*)$", page.read_text(), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / path if path else page
        assert target.exists()
        assert not anchor or anchor in anchors(target)


def test_the_readme_lists_every_page():
    readme = PAGES[0].read_text()
    assert [page.name for page in PAGES[1:] if f"](docs/{page.name})" not in readme] == []


def test_every_public_name_is_in_the_docs():
    docs = "".join(page.read_text() for page in PAGES)
    assert [name for name in nbsaga.__all__ if not re.search(rf"`(await )?(nbsaga\.)?{name}\b", docs)] == []
