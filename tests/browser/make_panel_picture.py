"""Make docs/images/panel.png from the quickstart. Run: python tests/browser/make_panel_picture.py"""

import shutil
import tempfile

from lab import ROOT, Lab


def main():
    with tempfile.TemporaryDirectory() as folder, Lab(folder) as lab:
        shutil.copy(ROOT / "notebooks" / "quickstart.ipynb", folder)
        with lab.open("quickstart.ipynb", width=1140, scale=1.5) as notebook:
            notebook.run_all()
            panel = notebook.panel()
            panel.root.locator(".nbp-kind select").nth(2).select_option(label="lost-reply")
            panel.expect_status("rolled back")
            panel.toggle("undo debit").check()
            panel.expect_status("stuck")
            panel.root.evaluate("panel => { panel.style.padding = '12px'; document.activeElement.blur() }")
            notebook.page.mouse.move(0, 0)
            panel.root.screenshot(path=ROOT / "docs" / "images" / "panel.png")


if __name__ == "__main__":
    main()
