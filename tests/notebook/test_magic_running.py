"""What a `%%saga` cell defines, runs and raises."""

import pytest
from kernels import Kernel
from magic_cells import BROKEN_UNDO, REAL_FAILURE, TWO_STEPS

pytestmark = pytest.mark.kernel


def test_cell_runs_once_and_binds_its_saga_and_its_run(kernel):
    cell = kernel.ok(f"%%saga transfer -o run{TWO_STEPS}'done'")
    assert kernel.value("log, run.output, transfer.name") == (["debit", "credit"], "done", "transfer")
    assert [sorted(bundle) for bundle in cell.displays] == [["text/html", "text/plain"]]
    assert kernel.value("transfer.run().output, [r.status for r in nbsaga.history]") == (
        "done",
        ["complete"] * 2,
    )


def test_header_is_python_evaluated_once_and_gives_the_defaults(kernel):
    kernel.ok("more = {'größe': 2}")
    header = """pay(n=log.append(1) or 5, to="bob's) --fail $x {log}", d={"a": (1)}, **more)"""
    kernel.ok(f"%%saga {header} -o run  # bob's\nn, to, d, größe")
    assert kernel.value("run.output") == (5, "bob's) --fail $x {log}", {"a": 1}, 2)
    assert kernel.value("pay.run({'n': 7}).output[0], (await pay(8))[0], log") == (7, 8, [1])


def test_variables_are_local_unless_declared_global(kernel):
    kernel.ok("mine = shared = 1")
    kernel.ok("%%saga\nglobal shared\nmine = shared = new = 2")
    assert kernel.value("mine, shared, 'new' in globals()") == (1, 2, False)


@pytest.mark.parametrize(
    ("body", "output"),
    [
        ("if True:\n    return 1\n2", 1),
        ("x = 1", None),
        ("# only a comment", None),
        ("'a docstring?'", "a docstring?"),
        ("\r\nx = 2\r\nx + 1\r\n", 3),
        ("    x = 2\n    x", 2),
        ("word = 'hi'\nlines = !echo {word}\nlist(lines)", ["hi"]),
        ("def numbers():\n    yield 1\nlist(numbers())", [1]),
    ],
)
def test_output_is_the_last_expression(kernel, body, output):
    kernel.ok(f"%%saga -o run\n{body}")
    assert kernel.value("run.output") == output


def test_each_undo_has_its_own_loop_variable_in_a_cell(kernel):
    kernel.ok(
        "%%saga --fail last\nfor host in 'ab':\n"
        "    await step.do('add', lambda: 1, rollback=lambda: log.append(host))\n"
        "await step.do('last', lambda: 1)"
    )
    assert kernel.value("log") == ["b", "a"]


def test_real_failure_rolls_back_shows_the_timeline_and_stops_run_all(kernel):
    failed, following = kernel.run_all([f"%%saga -o run{REAL_FAILURE}", "log.append('next cell')"])
    assert (failed.status, following.status) == ("error", "aborted")
    assert [output["output_type"] for output in failed.outputs] == ["display_data", "error"]
    assert (failed.error["ename"], failed.error["evalue"]) == ("ValueError", "no funds")
    assert kernel.value("log, run.status") == (["debit", "undo debit"], "rolled_back")


@pytest.mark.parametrize(
    ("line", "body", "status"),
    [
        ("--fail credit", TWO_STEPS, "rolled_back"),
        ("--fail credit:TIMEOUT", TWO_STEPS, "rolled_back"),
        ("--fail=credit --fail undo:debit", TWO_STEPS, "stuck"),
        ("--fail 'cr*'", TWO_STEPS, "rolled_back"),
        ("--no-raise", REAL_FAILURE, "rolled_back"),
        ("--no-raise --fail undo:debit", REAL_FAILURE, "stuck"),
    ],
)
def test_injected_failure_and_no_raise_let_run_all_go_on(kernel, line, body, status):
    cells = kernel.run_all([f"%%saga {line} -o run{body}", "print(run.status)"])
    assert cells[1].stdout == f"{status}\n"


@pytest.mark.parametrize("line", ["--fail credit", "--no-raise"])
def test_handlers_own_failure_always_raises(kernel, line):
    assert kernel.run(f"%%saga {line}{BROKEN_UNDO}").error["ename"] == "KeyError"


def test_real_failure_raises_also_when_an_injected_fault_stops_its_undo(kernel):
    assert kernel.run(f"%%saga --fail undo:debit{REAL_FAILURE}").error["ename"] == "ValueError"


@pytest.mark.parametrize("block", ["except Exception", "finally"])
def test_a_real_error_while_an_injected_one_is_handled_raises_as_the_workflows_own(kernel, block):
    cell = kernel.run(
        f"%%saga --fail a\ntry:\n    await step.do('a', lambda: 1)\n{block}:\n    lgo.append(1)"
    )
    assert cell.error["ename"] == "NameError" and "-> 5     lgo.append(1)" in cell.traceback
    assert "The workflow ended with NameError" in cell.displays[0]["text/plain"]


def test_an_error_raised_from_an_injected_one_is_the_faults(kernel):
    body = (
        "try:\n    await step.do('a', lambda: 1)\nexcept Exception as error:\n    raise KeyError from error"
    )
    assert "a failed with KeyError" in kernel.ok(f"%%saga --fail a\n{body}").text


def test_continue_rollback_walks_past_a_failed_undo(kernel):
    kernel.ok(f"%%saga --fail credit --fail undo:credit --continue-rollback{TWO_STEPS}")
    assert kernel.value("log") == ["debit", "undo debit"]


def test_parallel_rollback_undoes_together(kernel):
    kernel.ok(
        "%%saga --fail last --parallel-rollback\n"
        "both = asyncio.Barrier(2)\n"
        "async def undo():\n    await asyncio.wait_for(both.wait(), 20)\n    log.append('met')\n"
        "await asyncio.gather(*[step.do(name, lambda: asyncio.sleep(0.01), rollback=undo) for name in 'ab'])\n"
        "await step.do('last', lambda: 1)"
    )
    assert kernel.value("log") == ["met", "met"]


def test_virtual_time_skips_waits(kernel):
    assert "1 d of virtual time" in kernel.ok("%%saga --virtual-time\nawait step.sleep('wait', '1 day')").text


def test_no_run_only_defines(kernel):
    cell = kernel.ok(f"%%saga transfer(bank) --no-run --db $unset{TWO_STEPS}bank")
    assert (cell.outputs, kernel.value("log")) == ([], [])
    assert kernel.value("transfer.run({'bank': 3}).output") == 3


@pytest.mark.parametrize("where", ["", "--background"])
def test_setup_gives_the_params_and_cleans_up_after_the_undos(kernel, where):
    kernel.ok("def fresh():\n    yield {'bank': 'fresh', 'n': 2}\n    log.append('cleaned')")
    kernel.ok(
        f"%%saga t(bank, n=1, m=1) --setup fresh --fail b -o run {where}\n"
        "await step.do('a', does((bank, n, m)), rollback=does('undo'))\n"
        "await step.sleep('wait', 0.05)\nawait step.do('b', does('b'))"
    )
    kernel.ok("await run\nawait asyncio.sleep(0.01)")
    assert kernel.value("log") == [("fresh", 2, 1), "undo", "cleaned"]


@pytest.mark.parametrize("where", ["", "--background"])
def test_a_stuck_runs_world_stays_open_until_nothing_is_owed(kernel, where):
    kernel.ok("def fresh():\n    yield None\n    log.append('cleaned')")
    kernel.ok(f"%%saga --setup fresh --fail credit --fail undo:debit -o run {where}{TWO_STEPS}")
    kernel.ok("await run\nawait run.rollback_async(replace={'debit': boom})")
    assert kernel.value("run.status, log") == ("stuck", ["debit", "undo credit"])
    kernel.ok("run.rollback(replace={'debit': does('undo debit')});")
    assert kernel.value("log[2:]") == ["undo debit", "cleaned"]


def test_clients_of_earlier_cells_work_and_the_loop_is_not_patched(tmp_path):
    with Kernel(tmp_path) as kernel:
        kernel.ok("%load_ext nbsaga\nimport asyncio, sqlite3\ndb = sqlite3.connect(':memory:')")
        kernel.ok("loop = asyncio.get_running_loop()\nbefore = type(loop).run_until_complete")
        kernel.ok(
            "%%saga -o run\nawait step.do('a', lambda: (db.execute('select 1').fetchone(), asyncio.get_running_loop()))"
        )
        assert kernel.value("run.output == ((1,), loop) and type(loop).run_until_complete is before")


@pytest.mark.parametrize(
    "code",
    [
        f"%%time\n%%saga -o run --fail credit{TWO_STEPS}",
        f"%%capture\n%%saga -o run --fail credit{TWO_STEPS}",
        f"get_ipython().run_cell_magic('saga', '-o run --fail credit', {TWO_STEPS!r})",
        f"await asyncio.sleep(0)\nget_ipython().run_cell_magic('saga', '-o run --fail credit', {TWO_STEPS!r})",
        f"get_ipython().run_cell({'%%saga -o run --fail credit' + TWO_STEPS!r}).raise_error()",
    ],
    ids=["time", "capture", "run_cell_magic", "in an async cell", "run_cell"],
)
def test_nested_cell_runs_and_the_queued_cells_follow(kernel, code):
    cells = kernel.run_all([code, code, "await asyncio.sleep(0)\nprint(run.status, log)"])
    assert cells[2].stdout == f"rolled_back {['debit', 'undo credit', 'undo debit'] * 2}\n"


def test_it_runs_with_autoawait_off(kernel):
    kernel.ok("%autoawait off")
    cell = kernel.run(f"%%saga{TWO_STEPS}")
    kernel.ok("%autoawait asyncio")
    assert (cell.status, kernel.value("log")) == ("ok", ["debit", "credit"])


def test_rerun_warns_of_a_stuck_run_until_it_is_finished(kernel):
    kernel.ok(f"%%saga transfer -o first --fail credit --fail undo:debit{TWO_STEPS}")
    warning = kernel.ok(f"%%saga transfer{TWO_STEPS}# edited").stderr
    assert kernel.value("first.id") in warning and "stuck" in warning
    assert kernel.ok("%%saga other\n1").stderr == kernel.ok("%%saga\n1").stderr == ""
    kernel.ok("del nbsaga\n%reload_ext nbsaga")
    kernel.ok(warning.partition("To finish it: ")[2])
    assert kernel.ok(f"%%saga transfer{TWO_STEPS}").stderr == ""


def test_rerun_names_only_the_latest_of_many_stuck_runs(kernel):
    for _ in range(6):
        cell = kernel.ok(f"%%saga transfer --fail credit --fail undo:debit{TWO_STEPS}")
    assert cell.stderr.count(".rollback()") == 3 and kernel.value("nbsaga.history[-2].id") in cell.stderr
    assert "has 2 more such runs" in cell.stderr


def test_rerun_of_a_cell_without_a_name_warns_of_its_live_run(kernel):
    code = "%%saga --background -o run\nawait step.wait_for_event('approval', type='yes')"
    kernel.ok(code)
    first = kernel.value("run.id")
    assert f"{first!r} is still running" in kernel.ok(code).stderr
    kernel.ok("for run in nbsaga.history:\n    run.terminate()\n    await run")


def test_reloading_and_unloading_leave_nothing_behind(tmp_path):
    hooks = (
        "len(shell.input_transformers_post), 'Saga' in str(shell.configurables), type(shell.showtraceback).__name__, "
        "'saga' in shell.magics_manager.magics['cell'], 'step' in globals()"
    )
    with Kernel(tmp_path) as kernel:
        kernel.ok("shell = get_ipython()\nlog = []")
        before = kernel.value(hooks)
        kernel.ok("%load_ext nbsaga")
        loaded = kernel.value(hooks)
        kernel.ok("%%saga t\nawait step.do('a', lambda: 1, rollback=lambda: log.append('undone'))")
        kernel.ok("%reload_ext nbsaga")
        assert kernel.value(hooks) == loaded != before
        kernel.ok("%unload_ext nbsaga")
        assert kernel.value(hooks) == before
        assert "`%%saga` not found" in kernel.run("%%saga\n1").text
        assert kernel.value("t.run().status, len(nbsaga.history)") == ("complete", 1)
        assert kernel.value("nbsaga.history[0].rollback().status, log") == ("rolled_back", ["undone"])


@pytest.mark.parametrize(("name", "ids"), [("", (None, None)), ("", ("one", "two")), ("t", ("one", "two"))])
def test_each_cells_latest_run_keeps_its_undos(kernel, name, ids):
    for word, cell_id in zip(("first", "second"), ids, strict=True):
        kernel.ok(f"%%saga {name}\nawait step.do('a', lambda: 1, rollback=does({word!r}))", cell_id)
    kernel.ok("gc.collect()\nfor run in nbsaga.history:\n    run.rollback()")
    assert kernel.value("log") == ["first", "second"]


def test_grace_is_how_long_a_running_step_gets_after_a_failure(kernel):
    body = "await asyncio.gather(step.do('slow', lambda: nbsaga.sleep(60)), step.do('b', lambda: 1))"
    for line, status in (("", "cancelled"), ("--grace 2m", "complete")):
        kernel.ok(f"%%saga --virtual-time --fail b -o run {line}\n{body}")
        assert kernel.value("run.steps.status[0]") == status


def test_step_completes_and_a_users_own_step_is_kept(kernel):
    code = "%%saga\nawait step.wa"
    matches = kernel.client.complete(code, reply=True)["content"]["matches"]
    assert any(match.endswith("wait_for_event") for match in matches)
    kernel.ok("step = 5\n%reload_ext nbsaga")
    kernel.ok(f"%%saga{TWO_STEPS}")
    assert kernel.value("step") == 5


def test_help_lists_every_option(kernel):
    page = kernel.client.execute("%%saga?", reply=True)["content"]["payload"][0]["data"]["text/plain"]
    options = "--fail --virtual-time -o --in --no-raise --background --continue-rollback --parallel-rollback --grace"
    for option in f"{options} --setup --observe --db --no-run --panel --check".split():
        assert f"\n    {option} " in page
