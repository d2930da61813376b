"""Installed outside the checkout, from a wheel and from a git URL, `%%saga` runs."""

import shutil
import site
import subprocess
import sys
import sysconfig
import venv
from pathlib import Path

import pytest
from kernels import ROOT, Kernel

pytestmark = pytest.mark.kernel
# The dependencies and the build backend are those of the running interpreter, so nothing is downloaded.
OFFLINE = ["--quiet", "--no-deps", "--no-index", "--no-build-isolation", "--disable-pip-version-check"]


def run(*command, cwd):
    done = subprocess.run(list(map(str, command)), cwd=cwd, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr


def built_wheel(folder):
    run(sys.executable, "-m", "build", "--no-isolation", "--outdir", folder / "dist", ROOT, cwd=folder)
    return next(folder.glob("dist/*.whl"))


def git_url(folder):
    if shutil.which("git") is None:
        pytest.skip("git is not installed")
    # A repository of the files as they are now, which need not be committed, nor in a clone.
    copy = folder / "repository"
    shutil.copytree(ROOT / "nbsaga", copy / "nbsaga")
    for file in ROOT.iterdir():
        if file.is_file() and file.name != ".git":
            shutil.copy(file, copy)
    settings = ["-c", "user.name=test", "-c", "user.email=test@example.invalid", "-c", "commit.gpgsign=false"]
    for command in (["init"], ["add", "."], [*settings, "commit", "-m", "Add the package"]):
        run("git", *command, cwd=copy)
    return f"git+{copy.as_uri()}"


@pytest.mark.parametrize("source", [built_wheel, git_url])
def test_installed_package_runs_the_magic(tmp_path, source):
    home = tmp_path / "env"
    venv.create(home, symlinks=sys.platform != "win32")
    paths = sysconfig.get_paths("venv", {"base": home, "platbase": home})
    python, packages = Path(paths["scripts"]) / "python", Path(paths["purelib"])
    # A folder named in a .pth file has its own .pth files ignored, so an editable nbsaga stays out of sight.
    (packages / "dependencies.pth").write_text("\n".join(site.getsitepackages()))
    run(python, "-m", "pip", "install", "--ignore-installed", *OFFLINE, source(tmp_path), cwd=tmp_path)

    with Kernel(python=python) as kernel:
        kernel.ok("%load_ext nbsaga\nimport nbsaga\nlog = []")
        cell = kernel.ok(
            "%%saga transfer --fail credit -o run\n"
            "await step.do('debit', lambda: log.append('debit'), rollback=lambda: log.append('undo'))\n"
            "await step.do('credit', lambda: log.append('credit'))"
        )
        assert "rolled back" in cell.displays[0]["text/html"]
        assert kernel.value("log, list(run.steps.step)") == (["debit", "undo"], ["debit", "credit"])
        assert Path(kernel.value("nbsaga.__file__")).resolve() == (packages / "nbsaga/__init__.py").resolve()
        kernel.ok("from nbsaga import *")
    assert (packages / "nbsaga" / "py.typed").exists()
