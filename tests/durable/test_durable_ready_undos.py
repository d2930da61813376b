"""The ready undos, `before` and "already exists", across SIGKILL."""

import gc
import logging
import shutil
import signal
from itertools import count
from pathlib import Path

import pytest
from durable_support import die

import nbsaga
from nbsaga import durable, undo
from nbsaga.durable._tables import Tables

pytestmark = pytest.mark.parametrize("url", ["sqlite"], indirect=True)


def between(tick, function):
    def ticking(*args, **kwargs):
        tick()
        result = function(*args, **kwargs)
        tick()
        return result

    return ticking


def release(world, kind, retries, tick=lambda: None):
    """One step of each kind, and a failure. All that they change is in the folder `world`."""
    thing, alias, data = world / "thing", world / "alias", world / "data"

    def rewrite():
        data.mkdir(exist_ok=True)
        (data / "a").write_text("new")
        tick()
        (data / "b").unlink(missing_ok=True)
        (data / "c").write_text("new")

    def truncate(ctx):
        alias.write_text(alias.read_text()[: ctx.before])

    write = between(tick, alias.write_text)
    options = {
        "if_new": {
            "action": between(tick, thing.touch),
            "rollback": undo.if_new(between(tick, thing.exists), between(tick, thing.unlink)),
        },
        "value": {
            "action": lambda: write(alias.read_text() + "+"),
            "rollback": undo.value(between(tick, alias.read_text), write),
        },
        "path": {"action": between(tick, rewrite), "rollback": undo.path(data)},
        "before": {
            "action": lambda: write(alias.read_text() + "+"),
            "before": between(tick, lambda: len(alias.read_text())),
            "rollback": truncate,
        },
    }[kind]

    @nbsaga.saga(
        config={"retries": {"limit": retries, "delay": 0}},
        rollback_config={"retries": {"limit": 1, "delay": 0}},
    )
    async def release(step):
        await step.do(kind, **options)
        raise ValueError("a later step failed")

    return release


def run_until_killed(url, world, kind, retries, moment):
    logging.disable()
    moments = count(1)

    def tick():
        if next(moments) == moment:
            die()

    for name in ("append", "append_and_mark"):
        setattr(Tables, name, between(tick, getattr(Tables, name)))
    shutil.copyfile = between(tick, shutil.copyfile)
    with durable.connect(url) as db:
        db.run(release(world, kind, retries, tick))


def contents(world):
    return {path: path.is_file() and path.read_text() for path in world.rglob("*")}


def in_a_state_folder(state, function, *args):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("XDG_STATE_HOME", str(state))
        function(*args)


@pytest.mark.parametrize(
    ("kind", "retries", "has_run_before"),
    [
        ("if_new", 1, False),
        ("value", 1, True),
        ("path", 0, False),
        ("path", 1, True),
        ("before", 1, True),
    ],
)
def test_a_kill_at_any_moment_leaves_the_world_as_it_was(
    url, db, processes, tmp_path, monkeypatch, kind, retries, has_run_before
):
    world, state = tmp_path / "world", tmp_path / "state"
    monkeypatch.setenv("XDG_STATE_HOME", str(state))
    world.mkdir()
    if has_run_before:
        (world / "data").mkdir()
        for name in ("thing", "alias", "data/a", "data/b"):
            (world / name).write_text("old")
    earlier, was_changed = contents(world), False
    for moment in count(1):
        code = processes.call(in_a_state_folder, state, run_until_killed, url, world, kind, retries, moment)
        was_changed |= contents(world) != earlier
        db.recover(release(world, kind, retries))
        assert (contents(world), list(state.glob("nbsaga/copies/*"))) == (earlier, []), moment
        if code == 0:
            break
        assert code == -signal.SIGKILL
    assert moment > 12 and {run.status for run in db.history()} == {"rolled_back"}
    assert was_changed


def overwrite(file, kind, then):
    restore = undo.path(file) if kind == "path" else undo.value(file.read_text, file.write_text)

    @nbsaga.saga
    async def overwrite(step):
        await step.do("write", lambda: file.write_text("ours"), rollback=restore)
        await step.do("next", then)

    return overwrite


def die_after_the_write(url, file, kind):
    durable.connect(url).run(overwrite(file, kind, lambda: die()))


@pytest.mark.parametrize("kind", ["value", "path"])
def test_recovery_does_not_restore_over_what_was_written_since_the_crash(url, db, processes, tmp_path, kind):
    file = tmp_path / "file"
    file.write_text("old")
    processes.call(in_a_state_folder, tmp_path / "state", die_after_the_write, url, file, kind)
    file.write_text("theirs")
    (run,) = db.recover(overwrite(file, kind, list))
    assert (run.status, file.read_text()) == ("stuck", "theirs")
    file.write_text("ours")
    assert (run.rollback().status, file.read_text()) == ("rolled_back", "old")


def make_folder(out, then):
    @nbsaga.saga
    async def make_folder(step):
        try:
            await step.do("mkdir", out.mkdir, rollback=out.rmdir)
        finally:
            await step.do("next", then)

    return make_folder


def die_after_already_exists(url, out):
    durable.connect(url).run(make_folder(out, lambda: die()))


def test_recovery_knows_what_was_there_already(url, db, processes, tmp_path):
    out = tmp_path / "out"
    out.mkdir()
    processes.crash(die_after_already_exists, url, out)
    (run,) = db.recover(make_folder(out, list))
    assert (run.status, run.steps.rollback_status[0], out.exists()) == ("rolled_back", "skipped", True)


def test_a_walk_that_is_held_back_stays_so_for_a_later_connection(url, tmp_path, monkeypatch):
    monkeypatch.setattr(nbsaga.history, "_keeps_ended", True)
    things = set()

    @nbsaga.saga
    async def provision(step):
        await step.do("add", lambda: things.add("a"), rollback=things.clear)
        await step.do("mkdir", (tmp_path / "out").mkdir)

    with durable.connect(url) as db:
        assert [db.run(provision, id=name).status for name in "ab"] == ["complete", "stuck"]
    durable._keeper._copies.clear()
    with durable.connect(url) as db:
        (run,) = db.recover(provision)
        assert (run.status, things) == ("stuck", {"a"}) and "To undo anyway" in run._repr_html_()
        assert (run.rollback(skip="*").status, things) == ("rolled_back", {"a"})


@pytest.mark.parametrize(("thing", "status", "left"), [("a", "stuck", {"a"}), ("b", "rolled_back", set())])
def test_a_cell_that_is_run_again_after_a_restart_leaves_the_first_runs_work(
    db, tmp_path, monkeypatch, thing, status, left
):
    monkeypatch.setattr(nbsaga.history, "_keeps_ended", True)
    things = set()

    @nbsaga.saga
    async def provision(step, thing="a"):
        await step.do("add", lambda: things.add(thing), rollback=things.clear)
        await step.do("mkdir", (tmp_path / "out").mkdir)

    db.run(provision).result()
    nbsaga.history.clear()
    run = db.run(provision, {"thing": thing})
    assert (run.status, things) == (status, left)
    run.rollback(skip="*")


def die_after_a_write_to_a_random_name(url, folder, kind):
    durable.connect(url).run(random_name(folder, kind, "first", lambda: die()))


def random_name(folder, kind, drawn, then):
    def draw():
        return drawn

    @nbsaga.saga(config={"retries": 1})
    async def random_name(step):
        file = folder / draw()
        remove = {
            "lambdas": undo.if_new(lambda: file.exists(), lambda: file.unlink()),
            "methods": undo.if_new(file.exists, file.unlink),
            "path": undo.path(file),
        }[kind]
        await step.do("write", lambda: file.touch() or then(), rollback=remove)

    return random_name


@pytest.mark.parametrize("kind", ["lambdas", "methods", "path"])
def test_a_replay_that_has_another_target_does_not_use_the_recorded_look(url, db, processes, tmp_path, kind):
    (tmp_path / "second").write_text("someone else's")
    processes.call(
        in_a_state_folder, tmp_path / "state", die_after_a_write_to_a_random_name, url, tmp_path, kind
    )
    with pytest.raises(nbsaga.ConfigError, match="acted on another value"):
        db.recover(random_name(tmp_path, kind, "second", lambda: 1 / 0))
    assert (tmp_path / "second").read_text() == "someone else's"
    (run,) = db.recover(random_name(tmp_path, kind, "first", lambda: 1 / 0))
    assert (run.status, (tmp_path / "first").exists()) == ("rolled_back", False)


def test_a_value_that_cannot_be_stored_fails_the_step_before_its_action(db):
    calls = []

    @nbsaga.saga
    async def replace(step):
        await step.do("a", lambda: calls.append(1), rollback=undo.value(lambda: range(3), print))

    run = db.run(replace)
    assert (run.status, calls) == ("failed", []) and "cannot be stored" in str(run.error)


def test_a_complete_run_that_was_let_go_has_no_copy_and_says_so(url, tmp_path):
    file = Path(tmp_path, "file")
    file.write_text("old")
    with durable.connect(url) as db:
        db.run(overwrite(file, "path", list), id="a").result()
    del db
    gc.collect()
    with durable.connect(url) as db:
        run = db.run(overwrite(file, "path", list), id="a").rollback()
        assert (run.status, file.read_text()) == ("stuck", "ours")
        assert "gone or damaged" in str(*run.rollback_errors.values())
