"""A real Jupyter kernel on the running interpreter, for tests.

with Kernel(cwd=tmp_path) as kernel:
    kernel.ok("%load_ext nbsaga")
    cell = kernel.run("1 / 0")
    assert cell.error["ename"] == "ZeroDivisionError"
    assert kernel.value("1 + 1") == 2
"""

import ast
import os
import re
import sys
import tempfile
import time
from dataclasses import dataclass, field
from pathlib import Path

import IPython
import nbformat
from jupyter_client import KernelManager
from jupyter_client.kernelspec import KernelSpec

ROOT = Path(__file__).parent.parent
TIMEOUT = 120
# Colab's. It calls a cell by a file's name, and its %%time shows an error without raising it.
IS_IPYTHON_7 = IPython.version_info < (8,)


def without_colour(text):
    return re.sub(r"\x1b\[[0-9;]*m", "", text)


@dataclass
class Cell:
    """What one execution sent. `outputs` is what a notebook would save, with later updates applied."""

    id: str
    status: str | None = None
    outputs: list = field(default_factory=list)
    messages: list = field(default_factory=list)
    is_idle: bool = False

    def of_type(self, *kinds):
        return [output for output in self.outputs if output["output_type"] in kinds]

    def stream(self, name):
        return "".join(output["text"] for output in self.of_type("stream") if output["name"] == name)

    @property
    def stdout(self):
        return self.stream("stdout")

    @property
    def stderr(self):
        return self.stream("stderr")

    @property
    def displays(self):
        """The MIME bundles of the displays and of the result."""
        return [output["data"] for output in self.of_type("display_data", "execute_result")]

    @property
    def frames(self):
        """The MIME bundles of every display and update, as they were sent."""
        kinds = ("display_data", "update_display_data")
        return [message["content"]["data"] for message in self.messages if message["msg_type"] in kinds]

    @property
    def error(self):
        return next(iter(self.of_type("error")), None)

    @property
    def traceback(self):
        return without_colour("\n".join(line for e in self.of_type("error") for line in e["traceback"]))

    @property
    def text(self):
        """All that the cell shows, as plain text."""
        shown = [bundle.get("text/plain", "") for bundle in self.displays]
        return "\n".join(filter(None, [self.stdout, *shown, self.stderr, self.traceback]))


class Kernel:
    """Sees the checkout's nbsaga, unless another `python` is given."""

    def __init__(self, cwd=None, *, python=None, env=None):
        self._home = tempfile.TemporaryDirectory(prefix="nbsaga-kernel-")
        self._cells = {}
        self._displays = {}
        command = [str(python or sys.executable), "-m", "ipykernel_launcher", "-f", "{connection_file}"]
        self.manager = KernelManager(transport="ipc", connection_file=f"{self._home.name}/k.json")
        self.manager._kernel_spec = KernelSpec(argv=command, language="python")
        variables = {**os.environ, "IPYTHONDIR": self._home.name, "PYTHONPATH": "" if python else str(ROOT)}
        variables.pop("PYTEST_CURRENT_TEST", None)  # ipykernel behaves differently under it
        self.manager.start_kernel(cwd=str(cwd or self._home.name), env=variables | (env or {}))
        self.client = self.manager.client()
        self.client.start_channels()
        self.client.wait_for_ready(TIMEOUT)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.close()

    def close(self):
        self.client.stop_channels()
        self.manager.shutdown_kernel(now=True)
        self._home.cleanup()

    def send(self, code, cell_id=None):
        """Queue a cell, and do not wait. JupyterLab gives each cell an id."""
        content = {"code": code, "silent": False, "allow_stdin": False}
        request = self.client.session.msg("execute_request", content, metadata={"cellId": cell_id})
        self.client.shell_channel.send(request)
        cell = Cell(request["msg_id"])
        self._cells[cell.id] = cell
        return cell

    def tell_widget(self, widget, data, date=None):
        """Send a message as the widget's view in a browser does, by that browser's clock."""
        request = self.client.session.msg("comm_msg", {"comm_id": widget, "data": data})
        request["header"]["date"] = date or request["header"]["date"]
        self.client.shell_channel.send(request)
        cell = self._cells[request["msg_id"]] = Cell(request["msg_id"])
        return cell

    def wait(self, cell):
        self.until(lambda: cell.is_idle)
        while cell.status is None:
            reply = self.client.get_shell_msg(timeout=TIMEOUT)
            if (replied := self._cells.get(reply["parent_header"]["msg_id"])) is not None:
                replied.status = reply["content"]["status"]
        return cell

    def run(self, code, cell_id=None):
        """Run a cell to its end. Its `status` is "ok", "error" or "aborted"."""
        cell = self.wait(self.send(code, cell_id))
        # After an error, a kernel aborts what it is sent until it has seen its queue empty.
        return self.run(code, cell_id) if cell.status == "aborted" else cell

    def ok(self, code, cell_id=None):
        cell = self.run(code, cell_id)
        assert cell.status == "ok", cell.text
        return cell

    def value(self, expression):
        """The value of an expression whose repr is a literal."""
        return ast.literal_eval(self.ok(f"print(repr(({expression})))").stdout)

    def run_all(self, codes):
        """Queue the cells all at once, as Run All does: those after an error are aborted."""
        return [self.wait(cell) for cell in [self.send(code) for code in codes]]

    def run_notebook(self, path):
        cells = nbformat.read(path, as_version=4).cells
        return self.run_all([cell.source for cell in cells if cell.cell_type == "code"])

    def interrupt(self):
        self.manager.interrupt_kernel()

    def until(self, condition):
        """Take in outputs until the condition holds."""
        deadline = time.monotonic() + TIMEOUT
        while not condition():
            assert self.manager.is_alive(), "the kernel died"
            assert time.monotonic() < deadline, "the kernel took too long"
            if self.client.iopub_channel.socket.poll(50):
                self._take(self.client.get_iopub_msg())

    def _take(self, message):
        kind, content = message["msg_type"], message["content"]
        cell = self._cells.get(message["parent_header"].get("msg_id"), Cell(""))
        cell.messages.append(message)
        display_id = (content.get("transient") or {}).get("display_id")
        if kind == "status" and content["execution_state"] == "idle":
            cell.is_idle = True
        elif kind == "clear_output":
            cell.outputs.clear()
        elif kind == "update_display_data":
            for output in self._displays.get(display_id, ()):
                output["data"] = content["data"]
        elif kind in ("stream", "display_data", "execute_result", "error"):
            cell.outputs.append({"output_type": kind, **content})
            self._displays.setdefault(display_id, []).append(cell.outputs[-1])
