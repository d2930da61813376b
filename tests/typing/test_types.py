import subprocess
import sys
from pathlib import Path


def test_the_api_has_the_types_that_users_expect(tmp_path):
    usage = Path(__file__).with_name("usage.py")
    command = [sys.executable, "-m", "mypy", "--follow-imports=silent", f"--cache-dir={tmp_path}", usage]
    result = subprocess.run(command, cwd=usage.parents[2], capture_output=True, text=True)
    assert result.returncode == 0, result.stdout
