"""`--panel`, `--check` and `--db`."""

import pytest
from magic_cells import REAL_FAILURE, TWO_STEPS, assert_only_users_frames

from nbsaga._notebook.namespace import expand_url

pytestmark = pytest.mark.kernel
WORLD = """
def fresh():
    log.append("setup")
    return {"shelf": set(), "first": "a"}

def look(world):
    return world["shelf"]
"""
HEADER = "%%saga stock(shelf, first='unused', second='b') --setup fresh --observe look"
RIGHT = """
await step.do("first", lambda: shelf.add(first), rollback=lambda: shelf.discard("a"))
await step.do("second", lambda: shelf.add(second), rollback=lambda: shelf.discard("b"))
"""
WRONG = RIGHT.replace('discard("a")', 'discard("c")')


def test_panel_has_the_faults_and_runs_nothing(kernel):
    cell = kernel.ok(f"%%saga t --panel --fail credit:lost-reply -o panel{TWO_STEPS}")
    assert "application/vnd.jupyter.widget-view+json" in cell.displays[0]
    kernel.ok("await panel.settled()")
    assert kernel.value("list(map(str, panel.faults)), panel.run, log") == (["credit:lost-reply"], None, [])


def test_panel_with_setup_runs_once_with_the_faults(kernel):
    kernel.ok(WORLD)
    kernel.ok(f"{HEADER} --panel --fail second -o panel{RIGHT}")
    kernel.ok("await panel.settled()")
    assert kernel.value("[run.status for run in panel.history], log") == (["rolled_back"], ["setup"])


def test_panel_without_setup_gives_observe_the_headers_params(kernel):
    kernel.ok("ledger = []\ndef total(world):\n    return {name: sum(book) for name, book in world.items()}")
    kernel.ok(
        "%%saga pay(book=ledger) --panel --observe total -o panel\nawait step.do('a', lambda: book.append(5))"
    )
    kernel.ok("panel._runner.run()\nawait panel.settled();")
    assert kernel.value("panel.states") == ({"book": 0}, {"book": 5})


@pytest.mark.parametrize("top", ["", "%%time\n"])
def test_check_passes_with_setups_params_over_the_headers(kernel, top):
    kernel.ok(WORLD)
    cell = kernel.ok(f"{top}{HEADER} --check --no-rerun -o report{RIGHT}")
    assert "nbsaga-report" in cell.displays[-1]["text/html"]
    assert kernel.value("report.ok, len(nbsaga.history)") == (True, 0)


def test_finding_raises_briefly_after_the_report_unless_no_raise(kernel):
    kernel.ok(WORLD)
    cell = kernel.run(f"{HEADER} --check -o report{WRONG}")
    assert cell.error["evalue"].startswith("the check of saga 'stock' found")
    assert len(cell.traceback.splitlines()) <= 4 and "leftover" in cell.displays[-1]["text/plain"]
    assert kernel.value("report.findings[0].kind") == "leftover"
    kernel.ok(f"{HEADER} --check --no-raise{WRONG}")


def test_check_can_try_two_runs_at_once(kernel):
    kernel.ok(WORLD)
    kernel.ok(f"{HEADER} --check --concurrent --no-rerun --no-raise -o report{RIGHT}")
    assert kernel.value("{finding.kind for finding in report.findings}") == {"race"}
    assert "Add --check" in kernel.run(f"%%saga stock --concurrent{RIGHT}").text


def test_check_says_that_setups_params_belong_in_the_header(kernel):
    kernel.ok(WORLD)
    cell = kernel.run(f"%%saga stock --check --setup fresh --observe look{RIGHT}")
    assert "'shelf'" in cell.text and "in the header" in cell.text


@pytest.fixture
def database(kernel, tmp_path):
    pytest.importorskip("dbos")
    kernel.ok(f"from nbsaga import durable\nurl = {f'sqlite:///{tmp_path}/runs.sqlite'!r}")
    yield
    kernel.ok("durable.connect(url).close()")


def test_db_stores_each_run(kernel, database):
    kernel.ok(f"%%saga t(n=2) --db $url --fail credit{TWO_STEPS}")
    kernel.ok(f"%%time\n%%saga t(n=2) --db {{url}} -o run{TWO_STEPS}n")
    failed = kernel.run(f"%%saga t --db $url{REAL_FAILURE}")
    assert (failed.error["ename"], failed.stderr) == ("ValueError", "")
    assert_only_users_frames(failed)
    assert kernel.value("log[:3], run.output") == (["debit", "undo credit", "undo debit"], 2)
    statuses = kernel.value("list(durable.connect(url).history().runs.status)")
    assert statuses == ["rolled_back", "complete", "rolled_back"]


def test_db_refuses_a_param_that_it_cannot_store(kernel, database):
    assert "cannot be stored" in kernel.run(f"%%saga t(n=object()) --db $url{TWO_STEPS}").text
    assert kernel.value("log") == []


def test_interrupt_rolls_a_stored_run_back(kernel, database):
    cell = kernel.send(f"%%saga t --db $url{TWO_STEPS}await step.sleep('wait', '1 hour')")
    kernel.until(lambda: any("wakes in" in bundle["text/plain"] for bundle in cell.displays))
    kernel.interrupt()
    assert kernel.wait(cell).error["ename"] == "KeyboardInterrupt"
    assert kernel.value("durable.connect(url).history()[0].status, log[-1]") == ("rolled_back", "undo debit")


def test_run_that_cannot_be_stored_raises_once_even_with_no_raise(kernel, database):
    kernel.ok("def full(entries):\n    raise OSError('disk ' + 'full')")
    cell = kernel.run(
        f"%%saga t --db $url --no-raise\nstep._execution.storage._recorder._write = full{TWO_STEPS}"
    )
    assert (cell.error["evalue"], cell.stderr) == ("disk full", "")
    assert kernel.value("log") == []


def test_run_whose_store_failed_is_finished_by_recovery(kernel, database):
    kernel.ok("def full(entries):\n    raise OSError('disk full')")
    cell = kernel.run(
        f"%%saga t --db $url -o run{TWO_STEPS}step._execution.storage._recorder._write = full{TWO_STEPS}"
    )
    command = kernel.value("run._handle") + ".rollback()"
    assert command.startswith("db.get(t, ") and command in cell.displays[0]["text/plain"]
    assert "nbsaga.history" not in cell.text + kernel.ok(f"%%saga t --no-run{TWO_STEPS}").stderr


@pytest.mark.parametrize(
    ("url", "expanded"),
    [
        ("postgresql://me:$secret@localhost/{name}", "postgresql://me:p%40ss%2F%24name@localhost/shop"),
        ("postgresql://me:pa$$word@localhost/${name}", "postgresql://me:pa$word@localhost/shop"),
        ("$NBSAGA_URL", "sqlite:///from/the environment"),
    ],
)
def test_url_takes_variables(monkeypatch, url, expanded):
    monkeypatch.setenv("NBSAGA_URL", "sqlite:///from/the environment")
    assert expand_url(url, {"secret": "p@ss/$name", "name": "shop"}) == expanded
