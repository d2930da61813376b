"""notebooks/step_by_step.ipynb in JupyterLab, with Stop pressed in a cell."""

import nbformat
import pytest
from lab import ROOT
from playwright.sync_api import expect

pytestmark = [pytest.mark.browser, pytest.mark.kernel]
CELLS = [
    cell.source
    for cell in nbformat.read(ROOT / "notebooks" / "step_by_step.ipynb", as_version=4).cells
    if cell.cell_type == "code"
]


def test_stop_undoes_one_cell_and_the_migration_goes_on_to_its_end(server):
    server.host = "jupyterlab"
    slow, quick, look = range(len(CELLS), len(CELLS) + 3)
    extra = "seconds_to_copy = 600", "seconds_to_copy = 0", "new.exists(), migration.status"
    with server.new(*CELLS, *extra) as notebook:
        page, outputs = notebook.page, notebook.page.locator(".jp-Cell-outputArea")
        for index in (0, 1, slow):
            notebook.run_cell(index)
        page.locator(".jp-Cell .cm-content").nth(2).click()
        page.keyboard.press("Control+Enter")
        expect(outputs.nth(2)).to_contain_text("copy/kettle: running")
        page.locator("[data-command='notebook:interrupt-kernel']").first.click()
        expect(outputs.nth(2)).to_contain_text("1 undo ran; nothing is owed. The work of 1 cell stands")
        expect(outputs.nth(2).locator("[data-mime-type$='stderr']")).to_contain_text("KeyboardInterrupt")
        notebook.wait_until_idle()
        notebook.run_cell(look)
        expect(outputs.nth(look)).to_contain_text("(False, 'open')")

        for index in (quick, *range(2, len(CELLS))):
            notebook.run_cell(index)
        expect(page.locator("[data-mime-type$='stderr']")).to_have_count(0)
        expect(outputs.nth(4)).to_contain_text("rows/voucher failed with TypeError")
        expect(outputs.nth(8)).to_contain_text("""(1, "photos = 'uploads'", 0)""")
        expect(outputs.nth(9)).to_contain_text("photos/mug.jpg")
        expect(outputs.nth(11).locator(".nbsaga-verdict")).to_contain_text("complete")
        expect(outputs.nth(12)).to_contain_text("""(2, "photos = 'table'",""")

        earlier = outputs.nth(5).locator(".nbsaga-scope").nth(1)
        expect(earlier).to_contain_text('migration.rollback(to="copy")')
        expect(earlier.locator(".nbsaga-row").first).to_be_hidden()
        earlier.locator(".nbsaga-scope-name").click()
        expect(earlier.locator(".nbsaga-row").first).to_be_visible()
