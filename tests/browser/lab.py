"""Real JupyterLab, or Notebook 7, in Chromium, with none of the user's settings.

with Lab(folder) as lab:
    notebook = lab.new("print(1)")
    notebook.run_all()
"""

import json
import os
import re
import secrets
import shutil
import subprocess
import sys
import time
from contextlib import ExitStack
from pathlib import Path

import nbformat
from playwright.sync_api import expect, sync_playwright

ROOT = Path(__file__).parents[2]
SECONDS = 90

_OPTIONS = (
    "--no-browser",
    "--allow-root",
    "--ip=127.0.0.1",
    "--log-level=ERROR",
    "--LabApp.expose_app_in_browser=True",
    "--JupyterNotebookApp.expose_app_in_browser=True",
    "--LabApp.news_url=",
    "--LabApp.extension_manager=readonly",
    "--LabApp.check_for_updates_class=jupyterlab.NeverCheckForUpdate",
)
_SETTINGS = {
    "@jupyterlab/apputils-extension/notification": {"fetchNews": "false"},
    # Otherwise cells that are out of sight are not in the page.
    "@jupyterlab/notebook-extension/tracker": {"windowingMode": "none"},
}


class Lab:
    host = "jupyterlab"

    def __init__(self, folder):
        self.folder = Path(folder)
        self._home = self.folder / ".jupyter"
        self._token = secrets.token_hex()
        self._contexts = {}

    def __enter__(self):
        for plugin, values in _SETTINGS.items():
            self.configure(plugin, values)
        homes = {f"JUPYTER_{kind}_DIR": str(self._home / kind) for kind in ("CONFIG", "DATA", "RUNTIME")}
        environment = {**os.environ, **homes, "IPYTHONDIR": str(self._home), "JUPYTER_TOKEN": self._token}
        environment["PYTHONPATH"] = os.pathsep.join([str(ROOT), str(ROOT / "tests" / "panel")])
        environment.pop("PYTEST_CURRENT_TEST", None)  # ipykernel behaves differently under it
        with ExitStack() as stack:
            command = [sys.executable, "-m", "jupyterlab", *_OPTIONS]
            server = stack.enter_context(subprocess.Popen(command, cwd=self.folder, env=environment))
            stack.callback(server.terminate)
            chromium = stack.enter_context(sync_playwright()).chromium
            self._browser = chromium.launch(executable_path=shutil.which("chromium"))
            stack.callback(self._browser.close)
            deadline = time.monotonic() + SECONDS
            while not list(self._home.glob("RUNTIME/jpserver-*-open.html")):
                assert server.poll() is None and time.monotonic() < deadline, "JupyterLab did not start"
                time.sleep(0.1)
            self._url = json.loads(next(self._home.glob("RUNTIME/jpserver-*.json")).read_text())["url"]
            expect.set_options(timeout=SECONDS * 1000 / 3)
            self._stack = stack.pop_all()
        return self

    def __exit__(self, *_):
        self._stack.close()

    def configure(self, plugin, values):
        """Set a plugin's settings, for the pages that are opened from now on."""
        path = self._home / "CONFIG/lab/user-settings" / f"{plugin}.jupyterlab-settings"
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(json.dumps(values))

    def new(self, *cells, **page_options):
        name = f"{secrets.token_hex(4)}.ipynb"
        notebook = nbformat.v4.new_notebook(
            cells=[nbformat.v4.new_code_cell(source) for source in cells],
            metadata={"kernelspec": {"name": "python3", "display_name": "Python 3"}},
        )
        nbformat.write(notebook, self.folder / name)
        return self.open(name, **page_options)

    def open(self, name, *, width=1200, height=1400, scale=1):
        # Pages of one context share its cache of JupyterLab's scripts.
        if scale not in self._contexts:
            self._contexts[scale] = self._browser.new_context(device_scale_factor=scale)
        page = self._contexts[scale].new_page()
        page.set_viewport_size({"width": width, "height": height})
        page.set_default_timeout(SECONDS * 1000)
        # A workspace of its own keeps the page from reopening earlier notebooks.
        route = f"lab/workspaces/{secrets.token_hex(4)}/tree" if self.host == "jupyterlab" else "notebooks"
        url = f"{self._url}{route}/{name}?token={self._token}"
        page.goto(url)
        notebook = Notebook(page, self.folder / name, url)
        notebook.wait_until_idle()
        page.evaluate("jupyterapp.shell.collapseLeft()")
        return notebook


class Notebook:
    def __init__(self, page, path, url):
        self.page = page
        self.url = url
        self.path = path

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.page.evaluate("jupyterapp.shell.currentWidget.sessionContext.shutdown()")
        self.page.close()

    def wait_until_idle(self):
        self.page.wait_for_function(
            "window.jupyterapp?.shell.currentWidget?.sessionContext?.session?.kernel?.status === 'idle'"
        )

    def command(self, name, **arguments):
        self.page.evaluate(
            "async ([name, args]) => { await jupyterapp.commands.execute(name, args) }", [name, arguments]
        )

    def run_all(self):
        self.command("notebook:run-all-cells")

    def run_cell(self, index):
        self.page.evaluate(
            "index => { jupyterapp.shell.currentWidget.content.activeCellIndex = index }", index
        )
        self.command("notebook:run-cell")

    def save(self):
        """Save, and give the file's text."""
        self.page.evaluate("jupyterapp.shell.currentWidget.context.save()")
        return self.path.read_text(encoding="utf-8")

    def panel(self, index=0):
        return PanelOnPage(self.page.locator(".nbsaga-panel").nth(index))


class PanelOnPage:
    def __init__(self, root):
        self.root = root
        self.status = root.locator(".nbsaga-timeline .nbsaga-status").first
        self.verdict = root.locator(".nbsaga-timeline .nbsaga-verdict").first

    def button(self, label):
        return self.root.locator("button").get_by_text(label, exact=True)

    def click(self, label):
        self.button(label).click()

    def run(self, label):
        """Click a button that starts a run, and wait for the new run's timeline."""
        earlier = re.findall(r"run [0-9a-f]{12}", self.root.text_content())
        self.click(label)
        expect(self.status).to_be_visible()
        if earlier:
            expect(self.root.locator(".nbsaga-timeline").first).not_to_contain_text(earlier[0])

    def toggle(self, label):
        return self.root.get_by_label(label, exact=True).and_(self.root.locator("input"))

    def open_tab(self, title):
        self.root.get_by_role("tab", name=title).click()

    def expect_status(self, status):
        expect(self.status).to_contain_text(status)

    def undo_order(self):
        """The steps' names, in the order of the undo numbers that stand beside them."""
        rows = self.root.locator(".nbsaga-row")
        numbers = rows.locator(".nbsaga-undo").all_inner_texts()
        names = rows.locator(".nbsaga-name").all_inner_texts()
        return [
            name for _, name in sorted((int(n), name) for n, name in zip(numbers, names, strict=True) if n)
        ]
