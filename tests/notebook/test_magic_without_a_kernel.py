"""The magic in terminal IPython and in a plain `InteractiveShell`."""

import os
import signal
import subprocess
import sys
import time

import pexpect
import pytest
from kernels import ROOT, without_colour

SCRIPT = '''
import asyncio
from IPython.core.interactiveshell import InteractiveShell

shell = InteractiveShell.instance()
shell.run_cell("%load_ext nbsaga\\nimport asyncio\\nlog = []").raise_error()
log = shell.user_ns["log"]
BODY = """
await step.do("debit", lambda: asyncio.sleep(0.4), rollback=lambda: log.append("undo"))
await step.do("credit", lambda: 1 / 0)
"""
'''


def environment(tmp_path):
    return {**os.environ, "IPYTHONDIR": str(tmp_path), "PYTHONPATH": str(ROOT), "PYTHONUTF8": "1"}


def in_a_plain_shell(tmp_path, code, encoding="utf-8"):
    command = [sys.executable, "-c", SCRIPT + code]
    variables = {**environment(tmp_path), "PYTHONIOENCODING": encoding}
    done = subprocess.run(command, env=variables, capture_output=True, encoding=encoding)
    assert done.returncode == 0, done.stdout + done.stderr
    return without_colour(done.stdout + done.stderr)


@pytest.mark.parametrize(
    "code",
    [
        "shell.run_cell('%%saga --fail credit' + BODY).raise_error()",
        "shell.run_cell_magic('saga', '--fail credit', BODY)",
        "async def main():\n    shell.run_cell('%%saga --fail credit' + BODY).raise_error()\nasyncio.run(main())",
    ],
    ids=["run_cell", "run_cell_magic", "inside a running loop"],
)
def test_plain_shell_prints_one_timeline(tmp_path, code):
    text = in_a_plain_shell(tmp_path, f"{code}\nassert log == ['undo']")
    assert text.count("rolled back") == 1 and "running" not in text


def test_plain_shell_gives_the_original_error_and_the_cells_line(tmp_path):
    code = "assert type(shell.run_cell('%%saga' + BODY).error_in_exec) is ZeroDivisionError"
    text = in_a_plain_shell(tmp_path, code)
    assert '-> 3 await step.do("credit"' in text and "nbsaga/_" not in text


def test_background_run_in_a_plain_shell_says_how_to_drive_it(tmp_path):
    code = "shell.run_cell('%%saga --background -o run' + BODY)\nshell.run_cell('await run;')\nassert log == ['undo']"
    assert "Write: await run" in in_a_plain_shell(tmp_path, code)


@pytest.mark.parametrize("encoding", ["ascii", "cp1252", "cp932"])
def test_text_views_print_on_a_console_that_is_not_utf_8(tmp_path, encoding):
    world = "def fresh(): return {'rows': []}\ndef look(world): return world['rows']"
    check = "%%saga t(rows) --check --no-raise --setup fresh --observe look\n"
    cells = ["%%saga --fail 송금\nawait step.do('송금', int, rollback=int)", "nbsaga.history", world]
    cells.append(check + "await step.do('add', lambda: rows.append(1))")
    text = in_a_plain_shell(tmp_path, f"for cell in {cells!a}: shell.run_cell(cell).raise_error()", encoding)
    assert "< rolled back: \\uc1a1\\uae08 failed" in text and "History of 1 run" in text
    assert "x 1 problem" in text and "UnicodeEncodeError" not in text


def heed_ctrl_c():
    """A shell's background job ignores SIGINT, and so would its children."""
    signal.signal(signal.SIGINT, signal.SIG_DFL)


def test_terminal_ipython_rolls_back_on_ctrl_c(tmp_path):
    arguments = ["-m", "IPython", "--simple-prompt", "--no-banner", "--ext", "nbsaga"]
    terminal = pexpect.spawn(
        sys.executable,
        arguments,
        env=environment(tmp_path),
        encoding="utf-8",
        timeout=120,
        preexec_fn=heed_ctrl_c,
    )
    try:
        terminal.expect_exact("In [1]:")
        terminal.sendline("%%saga -o run")
        terminal.sendline("await step.do('debit', lambda: 1, rollback=lambda: print('UNDO'.lower(), 'ran'))")
        terminal.sendline("await step.do('say', lambda: print('WAITING'.lower()))")
        terminal.sendline("await step.sleep('wait', '1 hour')\n\n")
        terminal.expect_exact("waiting")
        time.sleep(0.2)  # Python does not wake for a signal that comes just as its loop begins to wait
        terminal.sendintr()
        for text in ("undo ran", "rolled back", "KeyboardInterrupt", "In [2]:"):
            terminal.expect_exact(text)
        terminal.sendline("run.status")
        terminal.expect_exact("'rolled_back'")
    finally:
        terminal.close(force=True)
