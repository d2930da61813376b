import errno
import gc
import os
import resource
import shutil
import stat
import subprocess
import sys
import tempfile
import threading
from pathlib import Path

import pandas as pd
import pytest
from effects import boom, in_a_loop, until
from hypothesis import given, settings
from hypothesis import strategies as st
from one_step import undo_error, undone

import nbsaga
from nbsaga import undo
from nbsaga.undo import _copies, _trees

pytestmark = pytest.mark.usefixtures("copies")


def picture(folder, times=True):
    """All that is in a folder."""
    seen = {}
    for parent, folders, files in os.walk(folder):
        for path in (Path(parent, name) for name in folders + files):
            found = path.lstat()
            content = path.readlink() if path.is_symlink() else path.is_file() and path.read_bytes()
            seen[str(path.relative_to(folder))] = found.st_mode, content, times and found.st_mtime_ns
    return seen


def fill(folder):
    (folder / "sub" / "empty").mkdir(parents=True)
    (folder / "a.txt").write_text("one")
    (folder / "sub" / "run.sh").write_text("two")
    (folder / "sub" / "run.sh").chmod(0o750)
    (folder / "link").symlink_to("a.txt")
    (folder / "nowhere").symlink_to("gone")
    for path in (folder / "a.txt", folder / "sub", folder):
        os.utime(path, (1e9, 1e9))
    return folder


def swap_kinds(data):
    shutil.rmtree(data / "sub")
    (data / "sub").symlink_to(data.parent)
    (data / "a.txt").unlink()
    (data / "a.txt" / "inner").mkdir(parents=True)


def rewrite_unseen(data):
    (data / "a.txt").write_text("uno")
    os.utime(data / "a.txt", (1e9, 1e9))


CHANGES = {
    "a new file": ("new.txt", lambda data: (data / "new.txt").write_text("new")),
    "a changed file": ("a.txt", lambda data: (data / "a.txt").write_text("changed")),
    "the same size and time": ("a.txt", rewrite_unseen),
    "only a time": ("a.txt", lambda data: (data / "a.txt").touch()),
    "only a mode": ("a.txt", lambda data: (data / "a.txt").chmod(0o400)),
    "a deleted file": ("a.txt", lambda data: (data / "a.txt").unlink(missing_ok=True)),
    "a deleted folder": ("", lambda data: shutil.rmtree(data, ignore_errors=True)),
    "other kinds": ("", swap_kinds),
    "a new link": ("new", lambda data: (data / "new").symlink_to("sub")),
    "a write through a link": ("link", lambda data: (data / "link").write_text("through")),
    "a write through a link to nothing": ("nowhere", lambda data: (data / "nowhere").write_text("through")),
    "a link pointed elsewhere": (
        "link",
        lambda data: (data / "link").unlink() or (data / "link").symlink_to("sub"),
    ),
    "another script": ("売上 данные", lambda data: fill(data / "売上 данные")),
    "a name that is no text": ("", lambda data: (data / os.fsdecode(b"caf\xe9")).write_text("latin")),
    "new parents": ("x/y/z.txt", lambda data: os.makedirs(data / "x/y") or (data / "x/y/z.txt").touch()),
}


@pytest.mark.parametrize("thread", [False, True])
@pytest.mark.parametrize(("name", "change"), CHANGES.values(), ids=CHANGES)
def test_it_leaves_the_path_as_it_was_and_no_copy(tmp_path, copies, name, change, thread):
    data = fill(tmp_path / "data")
    # The time of the folder above the path is not the step's.
    earlier, meanwhile = picture(data if name else tmp_path), []

    def look():
        meanwhile.extend([picture(data if name else tmp_path), *copies()])

    run = undone(lambda: change(data), undo.path(data / name), then=look, thread=thread)
    assert meanwhile[0] != earlier and len(meanwhile) == 2
    assert (run.status, picture(data if name else tmp_path), copies()) == ("rolled_back", earlier, [])


def test_a_partitioned_parquet_folder(tmp_path):
    out = tmp_path / "продажи"
    pd.DataFrame({"day": [1, 2], "sum": [10, 20]}).to_parquet(out, partition_cols=["day"])
    earlier, more = picture(tmp_path), pd.DataFrame({"day": [2, 3], "sum": [21, 30]})
    for behaviour in ("overwrite_or_ignore", "delete_matching"):
        options = {"partition_cols": ["day"], "existing_data_behavior": behaviour}
        undone(
            lambda: more.to_parquet(out, **options),
            undo.path(out),
            faults="it:lost-reply",
            config={"retries": 1},
        )
        assert picture(tmp_path) == earlier
    assert pd.read_parquet(out)["sum"].tolist() == [10, 20]


AS_A_USER = """
import os, shutil, sys, nbsaga
from pathlib import Path
from one_step import undone
from test_path import fill, picture
from nbsaga import undo

undone(print, undo.path("warm-up"))
if os.getuid() == 0:
    shutil.rmtree("state")
    os.setuid(65534)
data = fill(Path("mine/data"))
(data / "a.txt").chmod(0o444)
(data / "sub").chmod(0o555)
earlier = picture("mine")

def change():
    for path in (data / "a.txt", data / "sub"):
        path.chmod(0o700)
    (data / "a.txt").write_text("changed")
    (data / "sub" / "run.sh").unlink()
    fill(data / "sub" / "new")
    for path in (data / "a.txt", data / "sub" / "new", data / "sub"):
        path.chmod(0o500)

run = undone(change, undo.path(data))
assert (run.status, picture("mine")) == ("rolled_back", earlier), run.rollback_errors
run = undone(lambda: (data / "a.txt").write_text("refused"), undo.path(data / "a.txt"))
assert (type(run.error), run.status, picture("mine")) == (PermissionError, "rolled_back", earlier)
assert os.listdir("state/nbsaga/copies") == []
(data / "sub").chmod(0o700)
"""


def test_read_only_files_and_folders_for_a_user_who_is_not_root():
    with tempfile.TemporaryDirectory() as folder:
        os.chmod(folder, 0o777)
        places = [Path(nbsaga.__file__).parents[1], *Path(__file__).parents[:2]]
        names = {"XDG_STATE_HOME": f"{folder}/state", "PYTHONPATH": os.pathsep.join(map(str, places))}
        subprocess.run([sys.executable, "-c", AS_A_USER], cwd=folder, env=os.environ | names, check=True)


@pytest.mark.parametrize("has_run_before", [False, True])
def test_two_steps_on_one_path_pass_the_check_which_leaves_no_copy(tmp_path, copies, has_run_before):
    @nbsaga.saga(rollback_config={"retries": 1})
    async def write(step, out):
        def first():
            out.mkdir(parents=True, exist_ok=True)
            (out / "a").write_text("first")

        def second():
            (out / "a").write_text("second")
            nbsaga.fault_point("half written")
            (out / "b").write_text("second")

        await step.do("first", first, rollback=undo.path(out / "a"))
        await step.do("second", second, config={"retries": 1}, rollback=undo.path(out))

    def setup():
        out = Path(tempfile.mkdtemp(dir=tmp_path), "in", "out")
        if has_run_before:
            out.mkdir(parents=True)
            (out / "a").write_text("an earlier run's")
        return {"out": out}

    report = nbsaga.check(
        write, setup=setup, observe=lambda world: picture(world["out"].parents[1], times=False)
    )
    assert report.ok, report
    nbsaga.sample(write, setup=setup, runs=9, faults=nbsaga.Fault("second", rate=0.7))
    assert copies() == []


@pytest.mark.parametrize(
    ("name", "write"),
    [("a.txt", lambda path: path.write_text("their")), ("theirs", Path.touch), ("link", Path.unlink)],
)
def test_it_touches_nothing_if_someone_else_has_written(tmp_path, copies, name, write):
    data, theirs = fill(tmp_path / "data"), {}

    def someone_else():
        write(data / name)
        theirs.update(picture(data))

    run = undone(lambda: (data / "a.txt").write_text("ours!"), undo.path(data), then=someone_else)
    assert (run.status, picture(data)) == ("stuck", theirs)
    (copy,) = copies()
    assert f"{data / name} is neither" in undo_error(run) and str(copy) in undo_error(run)
    assert next(copy.rglob("a.txt")).read_text() == "one" and stat.S_IMODE(copy.stat().st_mode) == 0o700
    assert (run.rollback(skip="it").status, picture(data), copies()) == ("rolled_back", theirs, [])


def test_a_parent_that_holds_something_else_or_was_there_stays(tmp_path):
    out = tmp_path / "was there" / "shared" / "own" / "a"
    out.parents[2].mkdir()
    undone(lambda: out.mkdir(parents=True), undo.path(out), then=(out.parents[1] / "theirs").touch)
    assert sorted(picture(tmp_path)) == ["was there", "was there/shared", "was there/shared/theirs"]
    shutil.rmtree(out.parents[1])
    undone(lambda: out.mkdir(parents=True), undo.path(out))
    assert list(picture(tmp_path)) == ["was there"]


def test_it_does_not_write_through_a_parent_that_has_become_a_link(tmp_path):
    data, other = fill(tmp_path / "data"), fill(tmp_path / "other")
    (other / "a.txt").write_text("other")
    run = undone(lambda: shutil.rmtree(data) or data.symlink_to(other), undo.path(data / "a.txt"))
    assert (run.status, (other / "a.txt").read_text()) == ("stuck", "other")


def test_hard_links(tmp_path):
    file, twin, source = tmp_path / "file", tmp_path / "twin", tmp_path / "source"
    file.write_text("old")
    source.write_text("source")
    twin.hardlink_to(file)
    undone(lambda: file.write_text("new"), undo.path(file))
    assert twin.read_text() == "old" and twin.samefile(file)
    undone(lambda: file.unlink() or file.hardlink_to(source), undo.path(file))
    assert (file.read_text(), source.read_text()) == ("old", "source")


@pytest.fixture
def cut_short(tmp_path, monkeypatch):
    """A run whose restore has broken off in the middle of a file."""
    data = fill(tmp_path / "data")
    earlier = picture(tmp_path)

    def half(source, target):
        Path(target).write_bytes(Path(source).read_bytes()[:1])
        raise OSError(errno.EIO, "Input/output error")

    with monkeypatch.context() as patch:
        run = undone(
            lambda: swap_kinds(data), undo.path(data), then=lambda: patch.setattr(shutil, "copyfile", half)
        )
    assert run.status == "stuck"
    return run, earlier


def test_a_restore_that_was_cut_short_can_be_repeated(tmp_path, cut_short):
    run, earlier = cut_short
    assert (run.rollback().status, picture(tmp_path)) == ("rolled_back", earlier)


def test_but_not_over_what_someone_has_written_meanwhile(tmp_path, cut_short):
    (tmp_path / "data" / "a.txt").write_text("theirs")
    theirs = picture(tmp_path)
    assert (cut_short[0].rollback().status, picture(tmp_path)) == ("stuck", theirs)


@pytest.mark.parametrize("damage", [shutil.rmtree, lambda copy: next(copy.rglob("a.txt")).write_text("bad")])
def test_without_a_sound_copy_it_touches_nothing(tmp_path, copies, damage):
    data = fill(tmp_path / "data")
    run = undone(lambda: (data / "a.txt").write_text("new"), undo.path(data), then=lambda: damage(*copies()))
    assert (run.status, (data / "a.txt").read_text()) == ("stuck", "new") and "gone or damaged" in undo_error(
        run
    )


def test_what_was_not_there_is_removed_without_a_copy(tmp_path, copies):
    run = undone(
        lambda: fill(tmp_path / "a"), undo.path(tmp_path / "a"), then=lambda: shutil.rmtree(*copies())
    )
    assert (run.status, picture(tmp_path)) == ("rolled_back", {})


def test_no_room_for_the_copy_fails_the_step_before_its_action(tmp_path, copies):
    file = tmp_path / "big"
    file.write_bytes(bytes(3_000_000))
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (2_000_000, limits[1]))
    try:
        run = undone(file.unlink, undo.path(file))
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert (run.status, run.error.errno, file.stat().st_size, copies()) == (
        "failed",
        errno.EFBIG,
        3_000_000,
        [],
    )
    assert "did not run" in run.error.__notes__[0]


@nbsaga.saga
async def overwrite(step, file):
    await step.do("write", lambda: file.write_text("new"), rollback=undo.path(file))


def test_a_complete_run_keeps_its_copy_until_it_is_let_go(tmp_path, copies):
    file = tmp_path / "a"
    file.write_text("old")
    run = overwrite.run({"file": file})
    gc.collect()
    assert (run.rollback().status, file.read_text(), copies()) == ("rolled_back", "old", [])
    run = overwrite.run({"file": file})
    assert len(copies()) == 1
    del run
    gc.collect()
    assert copies() == []


@pytest.mark.parametrize(("faults", "left"), [([], 0), (["a:lost-reply", "undo:a"], 1)])
def test_a_process_that_exits_keeps_only_the_copies_that_are_owed(tmp_path, copies, faults, left):
    code = f"""
import nbsaga
@nbsaga.saga
async def write(step):
    await step.do("a", lambda: open({str(tmp_path / "a")!r}, "w").close(), rollback=nbsaga.undo.path({str(tmp_path)!r}))
run = write.run(faults={faults})
"""
    subprocess.run([sys.executable, "-c", code], check=True, capture_output=True)
    assert len(copies()) == left


KILLED = """
import os, signal, sys, nbsaga
from pathlib import Path

@nbsaga.saga
async def write(step, name):
    await step.do("a", lambda: Path(name).write_text("new"), rollback=nbsaga.undo.path(name))

complete, stuck = write.run({"name": "complete"}), write.run({"name": "stuck"})
Path("stuck").write_text("someone else's")
assert stuck.rollback().status == "stuck"
nbsaga.undo._trees.digest = lambda name: print(flush=True) or sys.stdin.read()
write.run({"name": "unfinished"})
"""


def test_a_copy_that_is_not_owed_goes_once_its_process_has_been_killed(tmp_path, copies):
    for name in ("complete", "stuck", "unfinished"):
        (tmp_path / name).write_text("old")

    def kept_after_a_new_process():
        _copies._sweep_once.cache_clear()
        undone(list, undo.path(tmp_path / "other"))
        return sorted(file.name for copy in copies() for file in copy.glob("files/**/*") if file.is_file())

    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.DEVNULL}
    with subprocess.Popen([sys.executable, "-c", KILLED], cwd=tmp_path, **pipes) as process:
        process.stdout.readline()
        assert kept_after_a_new_process() == ["complete", "stuck", "unfinished"]
        process.kill()
    assert kept_after_a_new_process() == ["stuck"]


def test_a_copy_goes_with_a_failed_scope_and_at_a_commit(tmp_path, copies):
    file, counts = tmp_path / "a", []

    @nbsaga.saga
    async def write(step):
        await step.do("first", lambda: file.write_text("first"), rollback=undo.path(file))
        with pytest.raises(ValueError, match="boom"):
            async with step.scope("inner"):
                await step.do("second", lambda: file.write_text("second"), rollback=undo.path(file))
                counts.append(len(copies()))
                boom()
        counts.append(len(copies()))
        await step.commit()
        counts.append(len(copies()))
        boom()

    assert (write.run().status, file.read_text(), counts) == ("failed", "first", [2, 1, 0])


@in_a_loop
async def test_a_copy_that_ends_after_its_timeout_is_removed(tmp_path, copies, monkeypatch):
    may_go_on, has_copied, scan = threading.Event(), threading.Event(), _trees.scan
    monkeypatch.setattr(_trees, "scan", lambda *args: (may_go_on.wait(), scan(*args), has_copied.set())[1])

    @nbsaga.saga(config={"timeout": "20 ms"})
    async def write(step):
        await step.do("a", (tmp_path / "a").touch, rollback=undo.path(tmp_path), thread=True)

    with pytest.raises(nbsaga.StepTimeoutError):
        await write()
    await until(copies)
    may_go_on.set()
    await until(lambda: has_copied.is_set() and not copies())
    assert picture(tmp_path) == {}


def test_an_interrupt_during_the_copy_leaves_none(tmp_path, copies, monkeypatch):
    def interrupted(name):
        raise KeyboardInterrupt

    (tmp_path / "a").write_text("old")
    monkeypatch.setattr(_trees, "digest", interrupted)
    with pytest.raises(KeyboardInterrupt):
        overwrite.run({"file": tmp_path / "a"})
    assert ((tmp_path / "a").read_text(), copies()) == ("old", [])


def test_a_relative_path_is_the_one_that_the_action_met(tmp_path, monkeypatch):
    here, there = fill(tmp_path / "here"), fill(tmp_path / "there")
    (there / "a.txt").write_text("new")
    earlier = picture(tmp_path)
    monkeypatch.chdir(there)
    rollback = undo.path("sub/../a.txt")
    os.chdir(here)
    run = undone(lambda: Path("a.txt").write_text("new"), rollback, then=lambda: os.chdir(there))
    assert (run.status, picture(tmp_path)) == ("rolled_back", earlier)


def test_a_tilde_is_the_home_folder_which_itself_is_refused(tmp_path, monkeypatch):
    home = tmp_path / "home"
    home.mkdir()
    monkeypatch.setenv("HOME", str(home))
    run = undone(
        lambda: pd.DataFrame({"a": [1]}).to_csv("~/a.csv"), undo.path("~/a.csv"), then=(home / "b").touch
    )
    assert (run.status, list(picture(home))) == ("rolled_back", ["b"])
    (tmp_path / "link").symlink_to(home)
    for path in ("~", "~/", "/", home / "x" / "..", tmp_path / "link", os.environ["XDG_STATE_HOME"]):
        with pytest.raises(nbsaga.ConfigError, match="holds your home folder"):
            undo.path(path)


@pytest.mark.parametrize("path", [None, 3, "", "s3://bucket/key", ["a", "b"], lambda: "a", "a\0"])
def test_what_is_no_local_path_is_refused_at_once(path):
    with pytest.raises(nbsaga.ConfigError, match="which is no path"):
        undo.path(path)


def test_a_pattern_is_refused_unless_a_file_has_that_name(tmp_path):
    with pytest.raises(nbsaga.ConfigError, match="takes no pattern"):
        undo.path(starred := tmp_path / "part-*.csv")
    starred.touch()
    assert undone(starred.unlink, undo.path(starred)).status == "rolled_back" and starred.exists()


def test_a_sensitive_step_shows_no_name(tmp_path):
    file = tmp_path / "patient-4711"
    run = undone(file.touch, undo.path(file), sensitive=True)
    assert not file.exists() and "patient" not in run.journal.to_csv()


EDITS = st.lists(
    st.tuples(
        st.sampled_from(["file", "folder", "link", "remove", "mode"]),
        st.sampled_from(["a", "b", "a/a", "a/b", "a/a/a"]),
        st.sampled_from(["", "x", "xy"]),
    ),
    max_size=8,
)


def apply(root, edits):
    for kind, name, text in edits:
        path = root / name
        if not path.parent.is_dir() or path.parent.resolve() != path.parent:
            continue
        is_file = path.is_file() and not path.is_symlink()
        if kind == "mode":
            is_file and path.chmod(0o600 + len(text))
            continue
        if not (is_file and kind == "file"):
            shutil.rmtree(path) if path.is_dir() and not path.is_symlink() else path.unlink(missing_ok=True)
        makers = {
            "file": lambda: path.write_text(text),
            "folder": path.mkdir,
            "link": lambda: path.symlink_to("b"),
        }
        makers.get(kind, print)()


@settings(max_examples=60)
@given(EDITS, EDITS)
def test_any_edits_are_undone_also_when_the_first_restore_breaks_off(first, second):
    with tempfile.TemporaryDirectory() as folder:
        root = Path(folder).resolve() / "root"
        root.mkdir()
        apply(root, first)
        earlier = picture(folder)
        faults = nbsaga.Fault("it", "partial", phase="undo", times=1)
        run = undone(
            lambda: apply(root, second), undo.path(root), faults=faults, rollback_config={"retries": 1}
        )
        assert (run.status, picture(folder)) == ("rolled_back", earlier)
