import resource
from contextlib import ExitStack

import numpy as np
import pandas as pd
import pytest
from effects import in_a_loop
from production_sagas import SECRET, order, runs_of_every_kind

import nbsaga
from nbsaga._engine import Event, Journal


@pytest.fixture
def path(tmp_path):
    return tmp_path / "runs.parquet"


@pytest.mark.parametrize("make", [runs_of_every_kind, list])
def test_all_frames_and_timelines_come_back(make, path):
    history = nbsaga.History(make())
    history.save(path)
    loaded = nbsaga.History.load(str(path))
    for frame in ["runs", "steps", "attempts", "journal"]:
        pd.testing.assert_frame_equal(getattr(loaded, frame), getattr(history, frame))
    for run, back in zip(history, loaded, strict=True):
        assert repr(back._journal.events) == repr(run._journal.events)
        assert back._repr_html_() == nbsaga.Run(run._journal)._repr_html_()
        assert (back.id, back.status, back.owed) == (run.id, run.status, run.owed)
    assert SECRET not in pd.read_parquet(path).to_csv()


def test_unknown_events_empty_journals_and_equal_ids_come_back(path):
    queued, newer = Journal("same", "a", 0), Journal("same", "b", 5, -(2**63), True, "token")
    newer.events += [
        Event(-1, "novel", detail=("x", (1, None), {"a": 1.5})),
        Event(2**70, "later", detail=""),
    ]
    nbsaga.History(map(nbsaga.Run, [queued, newer])).save(path)
    back = [run._journal for run in nbsaga.History.load(path)]
    assert [each.events for each in back] == [[], newer.events]
    assert (back[1].epoch, back[1].seed, back[1].virtual, back[1].token) == (5, -(2**63), True, "token")


def test_a_loaded_run_says_that_it_cannot_be_undone(path):
    nbsaga.History([order.run()]).save(path)
    with pytest.raises(RuntimeError, match="only its journal was kept"):
        nbsaga.History.load(path)[0].rollback()


def test_a_save_that_fails_leaves_the_earlier_file(path):
    nbsaga.History([order.run(id="earlier")]).save(path)
    history, limits = nbsaga.History([order.run()]), resource.getrlimit(resource.RLIMIT_FSIZE)
    with pytest.raises(OSError, match="too large"), ExitStack() as restoring:
        resource.setrlimit(resource.RLIMIT_FSIZE, (100, limits[1]))
        restoring.callback(resource.setrlimit, resource.RLIMIT_FSIZE, limits)
        history.save(path)
    assert (nbsaga.History.load(path)[0].id, list(path.parent.iterdir())) == ("earlier", [path])


def test_a_save_keeps_a_link_and_its_files_mode(path):
    path.touch(0o600)
    (link := path.with_name("latest.parquet")).symlink_to(path)
    nbsaga.History([order.run(id="a")]).save(link)
    assert (nbsaga.History.load(path)[0].id, link.is_symlink(), path.stat().st_mode & 0o777) == (
        "a",
        True,
        0o600,
    )


def newer(path):
    table = pd.read_parquet(path)
    assert table.attrs == {"nbsaga_history": 1}
    table.attrs["nbsaga_history"] = 2
    table.to_parquet(path)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda path: path.write_text("a,b\n1,2\n"), "no Parquet file"),
        (lambda path: path.write_bytes(b""), "no Parquet file"),
        (lambda path: path.write_bytes(path.read_bytes()[:-9]), "damaged"),
        (lambda path: order.run().journal.to_parquet(path), "another table"),
        (lambda path: pd.read_parquet(path).drop(columns="event").to_parquet(path), "has been changed"),
        (newer, "format 2, and this nbsaga reads up to format 1"),
    ],
)
def test_another_kind_of_file_gets_a_clear_error(path, change, message):
    nbsaga.History([order.run()]).save(path)
    change(path)
    with pytest.raises(ValueError, match=message):
        nbsaga.History.load(path)


def test_a_mask_picks_runs_by_its_index():
    history = nbsaga.History([order.run(id="a"), order.run(id="b", faults="charge"), order.run(id="c")])
    runs = history.runs

    def ids(mask):
        return "".join(run.id for run in history[mask])

    assert ids(runs.status == "complete") == "ac"
    assert ids(runs.failed_step == "charge") == "b"
    assert ids(runs[::-1].run_id == "a") == "a"
    assert ids([False, True, True]) == ids(np.array([False, True, True])) == "bc"
    assert ids(runs.status == "stuck") == "" and history[np.int64(1)].id == "b"
    with pytest.raises(IndexError, match="6 rows are not those of this history's 3 runs"):
        history[history.steps.step == "charge"]
    with pytest.raises(TypeError, match="booleans"):
        history[runs.steps]


@in_a_loop
async def test_a_mask_picks_the_runs_that_it_was_made_of_while_others_come_and_go():
    @nbsaga.saga
    async def waits(step):
        await step.wait_for_event("answer", type="answer")

    first, stuck = waits.start(), await order.start(faults=["charge", "undo:charge"], virtual_time=True)
    mask = nbsaga.history.runs.run_id == stuck.id
    first.terminate()
    await first
    nbsaga.history._drop(first._journal)  # as happens by itself in a script
    later = waits.start()
    assert list(nbsaga.history[mask]) == [stuck]
    assert list(nbsaga.history[[run is later for run in nbsaga.history]]) == [later]
    later.terminate()
    await later
    await stuck.rollback_async()
