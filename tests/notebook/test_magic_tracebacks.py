"""Tracebacks show the user's lines, none of the engine's, and no secret."""

import json

import pytest
from magic_cells import BROKEN_UNDO, REAL_FAILURE, TWO_STEPS, assert_only_users_frames

pytestmark = pytest.mark.kernel
FAILING_LINE = 'await step.do("credit", lambda: boom())'


@pytest.mark.parametrize(
    ("top", "number"), [("%%saga", 3), ("%%saga\n\n", 5), ("\n%%saga", 4), ("%%time\n%%saga t(a=1)", 4)]
)
def test_traceback_has_the_cells_own_line_under_its_number(kernel, top, number):
    cell = kernel.run(top + REAL_FAILURE)
    assert f"-> {number} {FAILING_LINE}" in cell.traceback
    assert 'raise ValueError("no funds")' in cell.traceback
    assert_only_users_frames(cell)


def test_handlers_failure_shows_its_line_and_the_original_error(kernel):
    cell = kernel.run(f"%%saga{BROKEN_UNDO}")
    original, handlers = cell.traceback.split("During handling")
    assert f"-> 3 {FAILING_LINE}" in original and "ValueError: no funds" in original
    assert '-> 2 await step.do("debit"' in handlers and "KeyError: 'refund'" in handlers
    assert "raised by the undo of 'debit'" in handlers
    assert_only_users_frames(cell)


def test_original_error_shows_when_the_handler_raises_from_none(kernel):
    kernel.ok("def undo():\n    try:\n        1 / 0\n    except Exception:\n        raise KeyError from None")
    cell = kernel.run("%%saga\nawait step.do('a', boom, rollback=undo)")
    assert "ValueError: no funds" in cell.traceback and "ZeroDivisionError" not in cell.traceback


@pytest.mark.parametrize("line", ["", "--no-raise", "--fail credit --fail undo:debit"])
def test_stuck_run_is_reported_once(kernel, line):
    cell = kernel.run(f"%%saga -o run {line}{BROKEN_UNDO}")
    assert cell.text.count(".rollback()") == 1 and kernel.value("run.id") in cell.text
    assert cell.stderr == ""


@pytest.mark.parametrize("call", ["await login()", "await step.do('inner', login)"])
def test_secret_of_a_nested_saga_shows_nowhere(kernel, call):
    kernel.ok("def refuse():\n    raise ValueError('nevig-terces'[::-1])")
    kernel.ok("%%saga login --no-run\nawait step.do('login', refuse, sensitive=True)")
    cell = kernel.run(f"%%saga\n{call}")
    assert cell.error["ename"] == "ValueError" and "secret-given" not in str(cell.outputs)


def test_users_log_handler_still_hears_of_a_stuck_run(kernel):
    kernel.ok(
        "import logging\nhandler = logging.Handler()\nhandler.emit = lambda record: log.append(record.levelname)\n"
        "logging.getLogger('nbsaga').addHandler(handler)"
    )
    kernel.run(f"%%saga{BROKEN_UNDO}")
    kernel.ok("logging.getLogger('nbsaga').removeHandler(handler)")
    assert kernel.value("log") == ["debit", "ERROR"]


@pytest.mark.parametrize(
    ("body", "name"),
    [
        ("await step.do('a', boom, thread=True)", "ValueError"),
        ("await asyncio.gather(step.do('a', boom), step.sleep('b', 9))", "ValueError"),
        ("await step.do('a', lambda: asyncio.sleep(9), config={'timeout': 0.01})", "StepTimeoutError"),
        ("await step.do('a', lambda: compile('1 +', 'rule', 'eval'))", "SyntaxError"),
        (
            "async def go():\n    await step.do('a', boom)\n"
            "async with asyncio.TaskGroup() as group:\n    group.create_task(go())",
            "ExceptionGroup",
        ),
        (
            "import dataclasses\n@dataclasses.dataclass(frozen=True)\nclass Frozen(Exception):\n    code: int\n"
            "def fail():\n    raise Frozen(1)\nawait step.do('a', fail, rollback=fail)",
            "Frozen",
        ),
    ],
)
def test_every_kind_of_error_is_an_error_output_without_engine_frames(kernel, body, name):
    cell = kernel.run(f"%%saga\n{body}")
    assert cell.error["ename"] == name and "step.do('a'" in cell.traceback
    assert_only_users_frames(cell)


@pytest.mark.parametrize("code", ["t.run().result()", "await t()", "await asyncio.gather(t(), t())"])
def test_ordinary_cells_get_tidy_tracebacks_too(kernel, code):
    kernel.ok(f"%%saga t --no-run{REAL_FAILURE}")
    cell = kernel.run(code)
    assert f"-> 1 {code}" in cell.traceback and f"-> 3 {FAILING_LINE}" in cell.traceback
    assert "was rolled back" in cell.traceback
    assert_only_users_frames(cell)


def test_other_tracebacks_keep_all_their_frames(kernel):
    cell = kernel.run("async def fail():\n    boom()\nawait asyncio.wait_for(fail(), 9)")
    assert "asyncio/tasks.py" in cell.traceback


def test_post_mortem_debugging_starts_in_the_users_frame(kernel):
    kernel.run(f"%%saga t{REAL_FAILURE}")
    names = kernel.value(
        "[f.name for f in __import__('traceback').extract_tb(__import__('sys').last_traceback)]"
    )
    assert names == ["<module>", "<lambda>", "boom"]


TOKEN = "token = await step.do('login', lambda: SECRET, sensitive=True"
LEAKS = {
    "output": f"{TOKEN})\n[token] * 50",
    "own error": "await step.do('login', lambda: {}[SECRET], sensitive=True)",
    "later error": f"{TOKEN})\nawait step.do('use', lambda: int(token))",
    "variable": f"{TOKEN})\nawait step.do('use', lambda: token + 1)",
    "handler": f"{TOKEN}, rollback=lambda ctx: int(ctx.output))\nboom()",
    "cause": f"{TOKEN})\ntry:\n    int(token)\nexcept ValueError as error:\n    raise KeyError from error",
    "note": f"{TOKEN})\nerror = KeyError()\nerror.add_note(token)\nraise error",
    "group": f"{TOKEN})\nraise ExceptionGroup(token, [ValueError(token)])",
    "syntax": f"{TOKEN})\ncompile(token + ' +', 'rule', 'eval')",
    "exit": f"{TOKEN})\nraise SystemExit(token)",
}


@pytest.mark.parametrize("body", LEAKS.values(), ids=LEAKS)
def test_sensitive_value_is_in_no_output(kernel, body):
    kernel.ok("SECRET = 'hunter' + '22'\n%xmode Verbose")
    cells = [kernel.run(code) for code in (f"%%saga t -o run\n{body}", "%tb", "run.result();", "await t();")]
    kernel.ok("%xmode Context")
    for cell in cells:
        assert "hunter22" not in json.dumps([message["content"] for message in cell.messages], default=str)
    assert "login" in cells[0].text


def test_hidden_error_keeps_its_type_and_the_run_keeps_the_error(kernel):
    cell = kernel.run(f"%%saga -o run{TWO_STEPS}await step.do('login', boom, sensitive=True)")
    assert (cell.error["ename"], cell.error["evalue"]) == ("ValueError", "<redacted>")
    assert kernel.value("str(run.error)") == "no funds"
