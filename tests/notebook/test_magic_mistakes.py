"""A mistake gets a short message with its cause and its fix, before any effect where that is possible."""

import pytest
from magic_cells import TWO_STEPS, assert_only_users_frames

pytestmark = pytest.mark.kernel


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("--fial credit", "no option '--fial'. Did you mean '--fail'?"),
        ("--virtual_time", "Did you mean '--virtual-time'?"),
        ("--fail", "--fail needs a value. Write: --fail SPEC"),
        ("--panel=yes", "--panel takes no value"),
        ("--fail credti", "matches no step. Did you mean 'credit'?"),
        ("--fail credit:lost-replies", "Did you mean 'lost-reply'?"),
        ("--fail credit:error:0", "--fail: "),
        ("--fail x*", "The steps are 'debit', 'credit'"),
        ("--fail debit credit", "each fault has its own --fail"),
        ("--fail bob's", "a quote in the options is never closed"),
        ("--no-raise t", "The saga's name comes first"),
        ("my-saga", "cannot be a saga's name"),
        ("(amount=1)", "needs a name"),
        ("t(amount=1", "never closed"),
        ("t(amount: int = 1)", "are not valid Python"),
        ("t(100)", "has no name"),
        ("t(a=1, a=2)", "'a' in the header is taken"),
        ("t(step=1)", "'step' in the header is taken"),
        ("t(**log)", "takes a dict of params"),
        ("t(a=lgo)", "name 'lgo' is not defined. Did you mean 'log'?"),
        ("t(a=boom())", "the value of 'a' in the header failed with ValueError: no funds"),
        ("t(bank)", "the param 'bank' has no value"),
        ("t -o t", "-o takes a variable of its own"),
        ("-o 1st", "-o takes a variable of its own"),
        ("does", "the cell uses 'does', which its saga would replace"),
        ("-o does", "the cell uses 'does', which its run would replace"),
        ("--grace soon", "is 'soon', which is no duration"),
        ("--setup missing", "name 'missing' is not defined"),
        ("--setup boom()", "without brackets"),
        ("--setup log", "'log' is a list"),
        ("--observe boom", "Add --panel or --check"),
        ("--check", "--check --setup NAME --observe NAME"),
        ("--check --panel", "cannot go with --panel"),
        ("--check --fail credit", "cannot go with --fail"),
        ("--no-run -o run", "cannot go with -o"),
        ("--panel --background", "cannot go with --background"),
        ("t --db x --virtual-time", "cannot go with --virtual-time"),
        ("--db sqlite:///a.sqlite", "recovered by its saga's name"),
        ("t --db $NBSAGA_UNSET", "the variable 'NBSAGA_UNSET', which is not set"),
    ],
)
def test_mistake_in_the_first_line_is_refused_before_any_effect(kernel, line, message):
    cell = kernel.run(f"%%saga {line}{TWO_STEPS}")
    assert cell.status == "error"
    assert message in cell.text
    assert len(cell.text.splitlines()) == 1
    assert kernel.value("log") == []


@pytest.mark.parametrize(
    "line", ["t --bd URL", "t --bd=URL", "t URL", "URL", "t --panel=URL", "t -o URL", "t --db URL"]
)
def test_no_message_shows_a_password(kernel, line):
    cell = kernel.run(f"%%saga {line.replace('URL', 'postgresql://me:hunter$two@localhost/db')}\n1")
    assert cell.status == "error"
    assert "hunter" not in cell.text and "two" not in cell.text


@pytest.mark.parametrize(
    ("body", "message"),
    [
        ("await step.do('a', boom", "'(' was never closed"),
        ("  x = 1", "IndentationError"),
        ("break", "'break' outside loop"),
        ("from os import *", "Move it to an earlier cell"),
        ("from __future__ import annotations", "Move it to an earlier cell"),
        ("yield 1", "cannot yield"),
    ],
)
def test_syntax_error_shows_its_line_and_nothing_runs(kernel, body, message):
    cell = kernel.run(f"%%saga t{TWO_STEPS}{body}")
    assert message in cell.traceback and "line 4\n" in cell.traceback and body.strip() in cell.traceback
    assert_only_users_frames(cell)
    assert kernel.value("log, 't' in globals()") == ([], False)


@pytest.mark.parametrize(
    ("code", "message"),
    [
        ("%%saga\n\n", "body"),
        ("%%saga\n%%time\n1", "Put it on the line above"),
        ("%%saga --fail undo:a\nawait step.do('a', boom)", "matches no undo"),
        ("%%saga\nlog = log + [1]", "To start from the notebook's, write %%saga name(log=log)"),
        ("%%saga\nlog = await step.do('a', lambda: log + [1])", "write: global log"),
        ("await step.do('a', boom)", "Begin the cell with %%saga"),
    ],
)
def test_confusing_cell_is_explained(kernel, code, message):
    cell = kernel.run(code)
    assert cell.status == "error" and message in cell.text
    assert_only_users_frames(cell)


@pytest.mark.parametrize(
    "call",
    [
        "step.do('x', time.time())",
        "step.do('x', asyncio.sleep(0))",
        "step.do('x', does('x'), rollback=lambda output: 1)",
        "step.do('x', does('x'), config={'retry': 3})",
        "step.do('x', does('x'), config={'timeout': '3 parsecs'})",
        "step.do('x', does('x'), config={'retries': -1})",
        "step.do('x', does('x'), config={'timeout': 0})",
        "step.do('', does('x'))",
        "step.do('x' * 257, does('x'))",
        "step.do('x', does('x'), rollback_config={'retries': 1})",
    ],
)
def test_mistake_in_a_step_shows_its_line_and_undoes_the_earlier_ones(kernel, call):
    cell = kernel.run(f"%%saga{TWO_STEPS}await {call}")
    assert cell.error["ename"] == "ConfigError"
    assert f"-> 4 await {call}" in cell.traceback and cell.traceback.count("-> ") == 1
    assert cell.stderr == ""
    assert_only_users_frames(cell)
    assert kernel.value("log") == ["debit", "credit", "undo credit", "undo debit"]


def test_fault_on_computed_names_runs_and_is_warned_of_once(kernel):
    cell = kernel.ok("%%saga --fail wirte-1\nfor n in (1, 2):\n    await step.do(f'write-{n}', does(n))")
    assert cell.text.count("matches no step. Did you mean 'write-1'?") == 1
    assert len(cell.stderr.splitlines()) == 1
    assert kernel.value("log") == [1, 2]


def test_fault_on_a_helpers_step_is_not_refused(kernel):
    kernel.ok("async def helper(step):\n    await step.do('book hotel', does('hotel'))")
    kernel.ok(f'%%saga --fail "book hotel" -o run{TWO_STEPS}await helper(step)')
    assert kernel.value("run.status") == "rolled_back"


def test_setup_that_gives_an_unknown_param_runs_nothing(kernel):
    kernel.ok("def fresh():\n    yield {'bank': 1}\n    log.append('cleaned')")
    assert "Write: %%saga t(bank)" in kernel.run(f"%%saga t --setup fresh{TWO_STEPS}").text
    assert kernel.value("log") == ["cleaned"]
