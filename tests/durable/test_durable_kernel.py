"""Durable runs in a real kernel."""

import os
import signal
from pathlib import Path

import pytest
from durable_support import sql, wait_until, wait_until_dead
from kernels import Kernel
from postgres_server import PASSWORD

pytestmark = pytest.mark.kernel
sqlite_only = pytest.mark.parametrize("url", ["sqlite"], indirect=True)

SETUP = """
%load_ext nbsaga
import asyncio, json, os, threading
import nbsaga
from nbsaga import durable

def note(*effect):
    with open("effects", "a") as file:
        print(json.dumps(effect), file=file)
    return effect[0]

async def hang(what):
    note(what)
    while not os.path.exists("go"):
        await asyncio.sleep(0.01)
"""
BODY = """
for host in ["a", "b"]:
    await step.do("create", lambda: note(f"create {host}"), rollback=lambda ctx: note(f"delete {host}", ctx.output))
await step.do("route", lambda: hang("route"), rollback=lambda: note("unroute"))
"routed"
"""


@pytest.fixture
def start_kernel(url, tmp_path):
    kernels = []

    def start():
        kernels.append(kernel := Kernel(cwd=tmp_path))
        kernel.ok(f"{SETUP}\nurl = {url!r}")
        return kernel

    yield start
    for kernel in kernels:
        kernel.close()


def kill(kernel, pid, url):
    os.kill(pid, signal.SIGKILL)
    wait_until(lambda: not kernel.manager.is_alive())
    wait_until_dead(url)


def test_after_a_kernel_is_killed_the_defining_cell_and_recover_finish_the_rollback(
    url, start_kernel, effects
):
    kernel = start_kernel()
    pid = kernel.value("os.getpid()")
    kernel.send("%%saga deploy --db $url" + BODY)
    wait_until(lambda: "route" in effects.names())
    kill(kernel, pid, url)

    kernel = start_kernel()
    cells = kernel.run_all(
        [
            "%%saga deploy --no-run" + BODY,
            "db = durable.connect(url)\ndb",
            "runs = db.recover(deploy)\nruns[0]",
        ]
    )

    assert [(cell.status, cell.stdout, cell.stderr) for cell in cells] == [("ok", "", "")] * 3
    assert effects.all()[3:] == [("unroute",), ("delete b", "create b"), ("delete a", "create a")]
    assert "nbsaga-timeline" in cells[-1].displays[0]["text/html"]
    assert PASSWORD not in "".join(cell.text for cell in cells)
    assert kernel.value("[run.status for run in db.history()]") == ["rolled_back"]


def test_a_cell_that_is_run_again_names_the_dead_kernels_run_first_and_recover_finishes_it(
    url, start_kernel, effects, tmp_path
):
    kernel = start_kernel()
    pid = kernel.value("os.getpid()")
    kernel.send("%%saga deploy --db $url" + BODY)
    wait_until(lambda: "route" in effects.names())
    kill(kernel, pid, url)
    (tmp_path / "go").touch()
    ((dead,),) = sql(url, "SELECT id FROM nbsaga.nbsaga_runs")

    kernel = start_kernel()
    again = kernel.ok("%%saga deploy --db $url" + BODY)
    assert dead in again.stderr and "--recover" in again.stderr
    recovery = kernel.ok("%%saga deploy --db $url --recover -o runs" + BODY)

    assert effects.names()[6:] == ["unroute", "delete b", "delete a"]
    assert "rolled back" in recovery.displays[0]["text/html"]
    assert kernel.value("[run.id for run in runs]") == [dead]
    assert "No run" in kernel.ok("%%saga deploy --db $url --recover" + BODY).stdout
    assert kernel.ok("%%saga deploy --db $url" + BODY).stderr == ""
    for line, says in [
        ("--recover", "--db URL --recover"),
        ("--db $url --recover --fail route", "cannot go"),
    ]:
        assert says in kernel.run(f"%%saga deploy {line}" + BODY).stderr


@sqlite_only
def test_cells_share_the_open_database_and_a_stored_run_can_be_undone(start_kernel, effects, tmp_path):
    (tmp_path / "go").touch()
    kernel = start_kernel()
    first = kernel.ok("%%saga deploy --db $url -o run" + BODY)
    kernel.ok("%%saga deploy --db {url} --fail route" + BODY)
    assert (first.stderr, "'routed'" in first.text) == ("", True)
    other = kernel.run("%%saga deploy --db sqlite:///other.sqlite" + BODY)
    assert "one database at a time" in other.text + other.stderr
    unstorable = kernel.run("%%saga deploy(client=object()) --db $url" + BODY)
    assert "param 'client'" in unstorable.text

    kernel.ok("run.rollback()")
    assert effects.names()[-3:] == ["unroute", "delete b", "delete a"]
    assert kernel.value("[run.status for run in durable.connect(url).history()]") == ["rolled_back"] * 2


@sqlite_only
def test_a_cell_raises_if_its_journal_cannot_be_written(start_kernel, effects):
    kernel = start_kernel()
    kernel.ok(
        "import sqlite3\ndef spoil(): sqlite3.connect('runs.sqlite').execute('ALTER TABLE nbsaga_pages RENAME TO gone')"
    )
    cell = kernel.run("%%saga deploy --db $url\nawait step.do('spoil', spoil)" + BODY)
    assert (cell.status, cell.error["ename"], effects.all()) == ("error", "DurableError", [])


@sqlite_only
def test_closing_or_interrupting_a_recovery_leaves_a_run_for_later(start_kernel, effects, tmp_path):
    (tmp_path / "go").touch()
    kernel = start_kernel()
    body = "\nawait step.do('first', lambda: note('first'), rollback=lambda: note('undo'))"
    body += "\nawait step.wait_for_event('approval', type='go')"
    kernel.ok("%%saga deploy --db $url --background -o run" + body)
    wait_until(lambda: effects.names() == ["first"])
    assert kernel.ok("durable.connect(url).close()").text == ""

    recovery = kernel.send("db = durable.connect(url)\nprint('recovering', flush=True)\ndb.recover(deploy)")
    kernel.until(lambda: recovery.stdout)
    kernel.interrupt()
    assert kernel.wait(recovery).error["ename"] == "KeyboardInterrupt"
    assert kernel.value("db.history()[0].status") == "running"

    kernel.ok("again = db.start(deploy, id=run.id)\nagain.send_event('go', 7)\nawait again")
    assert (kernel.value("again.output"), effects.names()) == (7, ["first"])


def test_the_notebook_runs_once_its_extra_is_there_and_leaves_no_file_behind(tmp_path):
    (folder := tmp_path / "notebooks").mkdir()
    (temporary := tmp_path / "tmp").mkdir()
    with Kernel(cwd=folder, env={"TMPDIR": str(temporary)}) as kernel:
        notebook = Path(__file__).parents[2] / "notebooks" / "durable.ipynb"
        kernel.ok("import sys; sys.modules['dbos'] = None")
        assert 'pip install ".[dbos]"' in kernel.run_notebook(notebook)[0].error["evalue"]
        kernel.ok("del sys.modules['dbos']")
        cells = kernel.run_notebook(notebook)
        assert [cell.text for cell in cells if cell.status != "ok"] == []
        assert "UnknownOutcomeError" in "".join(cell.text for cell in cells)
        assert [*folder.iterdir(), *temporary.iterdir()] == []
