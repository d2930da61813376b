"""`%%saga NAME --in RUN`, in a real kernel."""

import pytest
from kernels import ROOT
from magic_cells import assert_only_users_frames

pytestmark = pytest.mark.kernel


def cell(name, options="", then=""):
    step = f'await step.do("work", does("{name}"), rollback=does("undo {name}"))'
    return f"%%saga {name} --in migration {options}\n{step}\n{then}"


def test_cells_share_one_run_and_the_notebooks_variables(kernel):
    first = kernel.ok('%%saga load --in migration\nrows = await step.do("copy", lambda: [1, 2])\nlen(rows)')
    second = kernel.ok('%%saga verify --in migration\nrows = rows + [await step.do("count", lambda: 3)]')
    assert [shown["text/plain"] for shown in first.displays[1:]] == ["2"]
    assert kernel.value("rows, migration.status, 'load' in globals()") == ([1, 2, 3], "open", False)
    assert kernel.value("migration.steps.step.tolist()") == ["load/copy", "verify/count"]
    assert len(second.displays) == 1 and second.stderr == ""
    assert 'migration.rollback(to="load")' in second.text and 'migration.rollback(to="verify")' in second.text
    assert "verify" not in first.text


def test_each_undo_has_the_values_that_its_action_had(kernel):
    kernel.ok(
        "%%saga load --in migration\n"
        'for table in "ab":\n'
        '    await step.do("create", lambda: log.append(table), rollback=lambda: log.append(f"drop {table}"))\n'
        'table = "c"\n'
        'await step.do("create", lambda: log.append(table), rollback=lambda: log.append(f"drop {table}"))\n'
        'table = "staging"'
    )
    kernel.ok('%%saga more --in migration\ntable = "prod"')
    kernel.ok('migration.rollback(to="load")')
    assert kernel.value("log") == ["a", "b", "c", "drop c", "drop b", "drop a"]


def test_an_undo_that_reads_its_own_result_from_a_global_is_refused_before_the_action(kernel):
    body = 'vm = await step.do("vm", does("create"), rollback=lambda: log.append(vm))'
    assert "ctx.output" in kernel.run(f"%%saga a --in migration\n{body}").traceback
    assert kernel.value("log") == []


def test_a_cell_that_fails_undoes_its_own_steps_and_shows_only_the_users_frames(kernel):
    kernel.ok(cell("a"))
    failed = kernel.run(cell("b", then='await step.do("pay", lambda: boom())'))
    assert failed.error["evalue"] == "no funds" and "b/pay failed with ValueError" in failed.text
    assert '3 await step.do("pay"' in failed.traceback
    assert_only_users_frames(failed)
    kernel.ok(cell("b"))
    assert kernel.value("log, migration.error") == (["a", "b", "undo b", "b"], None)


@pytest.mark.parametrize(
    ("options", "then"),
    [
        ("--fail work:lost-reply", ""),
        ("--fail b/work:lost-reply", ""),
        ("--no-raise", "1 / 0"),
        ("--no-raise --virtual-time", 'await step.sleep("nap", "1 day")\nboom()'),
    ],
)
def test_faults_virtual_time_and_no_raise_hold_for_one_cell(kernel, options, then):
    kernel.ok(cell("a"))
    assert kernel.ok(cell("b", options, then)).stderr == ""
    assert "b ran again, after its earlier run failed" in kernel.ok(cell("b")).text
    assert kernel.value("log, migration.status") == (["a", "b", "undo b", "b"], "open")


def test_the_latest_cell_is_undone_before_it_runs_again(kernel):
    kernel.ok(cell("a"))
    kernel.ok('%%saga b --in migration\nawait step.do("work", does("b"), rollback=lambda: print("undone"))')
    again = kernel.ok(cell("b"))
    assert again.stdout == "undone\n" and len(again.displays) == 1
    assert "b ran again, after its earlier run was undone" in again.text


def test_run_all_twice_is_refused_while_the_run_is_open_and_begins_another_once_it_has_ended(kernel):
    notebook = [cell("a"), cell("b")]
    kernel.run_all(notebook)
    refused, skipped = kernel.run_all(notebook)
    assert (refused.status, skipped.status) == ("error", "aborted")
    assert "first run: migration.rollback(to='a')" in refused.text and refused.displays == []
    kernel.ok("earlier = migration.finish()")
    assert [each.stderr for each in kernel.run_all(notebook)] == ["", ""]
    assert kernel.value("log, earlier.status, migration.status") == (["a", "b"] * 2, "complete", "open")


def test_a_stuck_cell_says_how_to_go_back_and_no_other_runs_meanwhile(kernel):
    kernel.ok(cell("a"))
    body = 'await step.do("work", does("b"), rollback=lambda: log.remove("key"))\nboom()'
    stuck = kernel.run(f"%%saga b --in migration --no-raise\n{body}")
    assert "list.remove" in stuck.error["evalue"] and stuck.stderr == ""
    assert 'Finish with migration.rollback(to="b")' in stuck.text
    assert "migration.rollback(to='b')" in kernel.run(cell("c")).text
    kernel.ok('log.append("key")\nmigration.rollback(to="b")')
    assert kernel.value("log, migration.status") == (["a", "b"], "open")
    assert "Went back to before b" in stuck.text


def test_a_cell_does_not_run_again_if_its_earlier_run_cannot_be_undone(kernel):
    kernel.ok('%%saga a --in migration\nawait step.do("work", does("first"), rollback=boom)')
    again = kernel.run(cell("a", "--no-raise"))
    assert "'a' did not run again" in again.error["evalue"]
    assert kernel.value("log, migration.status") == (["first"], "stuck")


@pytest.mark.parametrize("above", ["", "%%time\n"])
@pytest.mark.parametrize(
    "wait",
    [
        'await step.do("wait", lambda: (print("waits", flush=True), time.sleep(60)))',
        'print("waits", flush=True)\nawait asyncio.sleep(60)',
        'print("waits", flush=True)\ntime.sleep(60)',
    ],
)
def test_stop_undoes_the_cell_alone(kernel, above, wait):
    kernel.ok(cell("a"))
    running = kernel.send(above + cell("b", "--no-raise", wait))
    kernel.until(lambda: "waits" in running.stdout)
    kernel.interrupt()
    assert kernel.wait(running).error["ename"] == "KeyboardInterrupt"
    assert "CancelledError" not in running.traceback
    assert kernel.value("log, migration.status") == (["a", "b", "undo b"], "open")
    kernel.ok(cell("b"))


@pytest.mark.parametrize(
    ("source", "words"),
    [
        *(
            (cell("a", option), "cannot go with")
            for option in ("--db x", "--panel", "--check", "--background")
        ),
        (cell("a", "-o run"), "cannot go with -o"),
        ("%%saga --in migration\n1", "Write: %%saga load --in migration"),
        ("%%saga a(n=1) --in migration\n1", "has no params"),
        ("%%saga a --in\n1", "Write: --in RUN"),
        ("%%saga a --in my.run\n1", "takes a variable"),
        ("%%saga a --in log\n1", "holds a list, not an open run"),
        (cell("a", "--fail wrok"), "Did you mean 'work'"),
        (cell("a", then="migration = 1"), "assigns 'migration'"),
        (cell("a", then="return 1"), "cannot return"),
    ],
)
def test_a_mistake_is_refused_before_any_effect(kernel, source, words):
    refused = kernel.run(source)
    assert refused.status == "error" and words in refused.text
    assert kernel.value("log, 'migration' in globals(), len(nbsaga.history)") == ([], False, 0)


def test_the_settings_of_the_walk_are_the_first_cells(kernel):
    kernel.ok(cell("a", "--grace 2m"))
    kernel.ok(cell("b", "--grace 120s"))
    assert "setting of the whole run" in kernel.run(cell("c", "--continue-rollback")).text


def test_a_second_cell_is_refused_while_one_still_runs(kernel):
    kernel.ok(
        'migration = nbsaga.begin("other name")\n'
        "async def slow():\n"
        '    async with migration.scope("slow") as step:\n'
        '        await step.wait_for_event("go", type="go")\n'
        "task = asyncio.create_task(slow())\n"
        "await asyncio.sleep(0)"
    )
    assert "'slow' is still running" in kernel.run(cell("a")).text
    kernel.ok('migration.send_event("go")\nawait task')
    assert 'migration.rollback(to="slow")' in kernel.ok(cell("a")).text


def test_the_notebooks_own_step_comes_back_and_no_function_is_given_the_wrong_one(kernel):
    kernel.ok("step = 5")
    kernel.run(cell("a", then="boom()"))
    assert kernel.value("step") == 5
    kernel.ok('def checkpoint():\n    return f"model-{step}"')
    assert "checkpoint() reads the notebook's own" in kernel.run(cell("a")).text


def test_a_variable_that_holds_another_run_is_not_named(kernel):
    kernel.ok(cell("a"))
    kernel.ok("del migration")
    assert "still open" in kernel.ok(cell("b")).stderr
    assert 'nbsaga.history["' in kernel.ok("nbsaga.history[0]").text


def test_an_open_run_is_not_warned_of(kernel):
    kernel.ok(cell("a"))
    assert kernel.ok("%%saga migration_too\n1").stderr == ""


@pytest.mark.parametrize(
    "line", ["trip --fail bus/seat", "trip --fail train/bed", "a --in run --fail bus/seat"]
)
def test_a_fault_reaches_the_steps_of_scopes_and_of_sagas_that_a_function_calls(kernel, line):
    kernel.ok('%%saga bus --no-run\nawait step.do("seat", does("seat"))')
    kernel.ok("async def travel():\n    await bus()")
    body = 'async with step.scope("train"):\n    await step.do("bed", does("bed"))\nawait travel()'
    assert "injected error" in kernel.ok(f"%%saga {line}\n{body}").text


def test_a_fault_that_leaves_out_its_scope_is_told_the_full_name(kernel):
    body = 'async with step.scope("train"):\n    await step.do("bed", does("bed"))'
    assert "'train/bed'" in kernel.run(f"%%saga trip --fail bed\n{body}").text
    assert kernel.value("log") == []


def test_the_step_by_step_notebook_runs_twice(kernel):
    for _ in range(2):
        cells = kernel.run_notebook(ROOT / "notebooks" / "step_by_step.ipynb")
        assert [each.text for each in cells if each.status != "ok" or each.stderr] == []
        assert kernel.value("migration.status, version(), sorted(photo.name for photo in new.iterdir())") == (
            "complete",
            2,
            ["kettle.jpg", "mug.jpg"],
        )
    kernel.ok("migration.rollback()")
    assert kernel.value("version(), settings.read_text(), new.exists()") == (1, "photos = 'uploads'", False)
    assert kernel.value(
        "db.execute('select name from sqlite_master where type = ?', ['table']).fetchall()"
    ) == [("products",)]


def test_a_second_stop_leaves_the_cell_stuck_until_it_is_gone_back_over(kernel):
    kernel.ok(cell("a") + "pause = [60]")
    undo = 'lambda: (print("undoes", flush=True), time.sleep(pause[0]), log.append("undo b"))'
    body = f'await step.do("work", does("b"), rollback={undo})\nprint("waits", flush=True)\ntime.sleep(60)'
    running = kernel.send(f"%%saga b --in migration\n{body}")
    for word in ("waits", "undoes"):
        kernel.until(lambda: word in running.stdout)
        kernel.interrupt()
    assert 'Finish with migration.rollback(to="b")' in kernel.wait(running).text
    kernel.ok('pause[0] = 0\nmigration.rollback(to="b")')
    assert kernel.value("log, migration.status") == (["a", "b", "undo b"], "open")


def test_a_notebook_that_meets_its_finished_work_undoes_none_of_it(kernel, tmp_path):
    kernel.ok(f"folder = pathlib.Path({str(tmp_path / 'made')!r})")
    source = cell("a", then='await step.do("make", lambda: folder.mkdir(), rollback=lambda: folder.rmdir())')
    kernel.ok(source)
    kernel.ok("migration.finish()")
    assert 'migration.rollback(to="a", skip="*")' in kernel.run(source).text
    kernel.ok('migration.rollback(to="a", skip="*")')
    assert kernel.value("log, folder.exists(), migration.status") == (["a", "a"], True, "open")


def test_a_cell_may_not_redefine_what_an_earlier_undo_calls(kernel):
    body = "def cleanup(): log.append({!r})\nawait step.do('work', lambda: 1, rollback=lambda: cleanup())"
    kernel.ok("%%saga a --in migration\n" + body.format("first"))
    kernel.ok("%%saga a --in migration\n" + body.format("mended"))
    refused = kernel.run("%%saga b --in migration\n" + body.format("another"))
    assert "defines 'cleanup' anew" in refused.stderr + refused.traceback
    kernel.ok("migration.rollback()")
    assert kernel.value("log") == ["first", "mended"]


def test_a_copy_of_a_cell_does_not_undo_the_original(kernel):
    kernel.ok(cell("load"), "original")
    refused = kernel.run(cell("load"), "copy")
    assert "migration.rollback(to='load')" in refused.stderr + refused.traceback
    kernel.ok(cell("load"), "original")
    assert kernel.value("log") == ["load", "undo load", "load"]


def test_a_cell_raises_an_error_whose_class_is_frozen(kernel):
    kernel.ok(
        "import dataclasses\n@dataclasses.dataclass(frozen=True)\nclass Frozen(Exception):\n    code: int"
    )
    assert kernel.run(cell("a", then="raise Frozen(1)")).error["ename"] == "Frozen"
    assert kernel.value("log") == ["a", "undo a"]
