"""What the timeline and the frames say of scopes, commits and open runs."""

import asyncio
import html
import re
from contextlib import suppress
from datetime import timedelta

import pytest
from effects import World, boom, in_a_loop, run, until
from IPython.lib.pretty import pretty

import nbsaga
from nbsaga._views.timeline import Timeline
from nbsaga._views.trace import Trace


def both(run):
    return [html.unescape(re.sub("<[^>]*>", "", run._repr_html_())), pretty(run)]


def shape(run):
    """The timeline's groups as `name[...]`, its rows by name, and its commits as `|`."""
    tokens = re.findall(
        r'nbsaga-scope-name">([^<]*)|class="nbsaga-row".*?"nbsaga-name"[^>]*><[^>]*>([^<]*).*?</details>'
        r"|(nbsaga-commit)|</details>",
        run._repr_html_(),
        re.DOTALL,
    )
    return " ".join(
        f"{group}[" if group else row or ("|" if commit else "]") for group, row, commit in tokens
    )


async def trip(step):
    world = World()
    await world.do(step, "hotel")
    with suppress(ValueError):
        async with step.scope("train"):
            await world.do(step, "seat", undo_takes=60)
            async with step.scope("night"):
                await world.do(step, "bed", fails=True)
    await world.do(step, "bus")


async def archive(step):
    await World().do(step, "summarise")
    await step.do("note", lambda: None)
    await step.commit()
    await World().do(step, "tag")
    await step.do("delete", boom)


async def add(run, *names, **options):
    for name in names:
        with suppress(nbsaga.InjectedError):
            async with run.scope(name, **options) as step:
                await World().do(step, "work")


def ways_back(run):
    first, second = (re.findall(r'rollback\(to="(\w+)"\)', text) for text in both(run))
    assert first == second
    return first


def test_a_complete_run_shows_the_undos_of_a_scope_that_it_caught():
    ended = run(trip)
    assert shape(ended) == "hotel train[ seat night[ bed ] ] bus"
    for text in both(ended):
        assert "3 steps completed, 1 failure caught; 2 undos ran where a scope had failed." in text
        assert text.count("↺ undone") == 2 and "no undo" not in text
    (row,) = nbsaga.History([ended]).runs.itertuples()
    assert (row.status, row.undone, round(row.rollback_duration.total_seconds())) == ("complete", 2, 60)


def test_scopes_that_run_together_each_keep_their_rows():
    async def workflow(step):
        async def branch(name):
            async with step.scope(name):
                await World().do(step, "one", takes=1)
                await World().do(step, "two")

        await asyncio.gather(branch("a"), branch("<b>"))

    assert shape(run(workflow)) == "a[ one two ] &lt;b&gt;[ one two ]"


def test_a_commit_is_a_line_and_a_failure_after_it_says_what_is_kept():
    ended = run(archive)
    assert shape(ended) == "summarise note | tag delete"
    for text in both(ended):
        assert "1 undo ran; nothing is owed. A commit keeps 2 steps." in text
        assert "Steps with no undo" not in text and "commit: no rollback passes this line" in text


def test_many_scopes_commits_and_levels_leave_the_picture_small():
    async def wide(step):
        for number in range(500):
            async with step.scope(f"order-{number}"):
                await World().do(step, "pay")
            await step.commit()

    async def deep(step, depth=100):
        async with step.scope("s"):
            await World().do(step, "work")
            await (deep(step, depth - 1) if depth else step.do("last", boom))

    assert shape(run(wide)) == "order-*/pay ×500 |"
    assert len(run(deep)._repr_html_().encode()) < 300_000


@in_a_loop
async def test_an_open_run_offers_the_ways_back_that_work():
    opened = nbsaga.begin("migration")
    assert all("No cell’s work stands" in text for text in both(opened))
    await add(opened, "a", "b", "c")
    assert ways_back(opened) == ["a", "b", "c"]
    await opened.rollback_async(to="b")
    assert ways_back(opened) == ["a"] and shape(opened) == "a[ work ] b[ work ] c[ work ]"
    assert all("Went back to before b. 2 undos ran" in text for text in both(opened))
    async with opened.scope("keep") as step:
        await step.commit()
    await add(opened, "b")
    assert ways_back(opened) == ["keep", "b"]
    assert shape(opened) == "a[ work ] c[ work ] keep[ | ] b[ work #2 ]"
    assert ways_back(opened.finish()) == [] and "In 3 cells, 2 steps completed." in pretty(opened)
    assert "1 undo ran; nothing is owed. A commit keeps 1 step." in pretty(await opened.rollback_async())


@in_a_loop
async def test_a_stuck_cell_is_finished_by_going_back_to_it_and_by_no_later_cell():
    opened, is_broken = nbsaga.begin("migration"), [True]
    await add(opened, "a")
    async with opened.scope("b") as step:
        await World().do(step, "work", undo_fails=lambda: is_broken)
    await add(opened, "c")
    await opened.rollback_async(to="b")
    assert ways_back(opened) == ["b", "a", "b"]
    with pytest.raises(nbsaga.ConfigError, match="Write: to='b'"):
        await opened.rollback_async(to="c")
    await opened.rollback_async()
    assert ways_back(opened) == [] and f'Finish with nbsaga.history["{opened.id}"].rollback()' in pretty(
        opened
    )
    is_broken.clear()
    assert "3 undos ran; nothing is owed" in pretty(await opened.rollback_async())


@in_a_loop
async def test_a_failed_cell_is_the_runs_error_until_the_run_goes_on():
    opened = nbsaga.begin("migration")
    with suppress(ValueError):
        async with opened.scope("a") as step:
            await step.do("email", lambda: None)
            await step.do("pay", boom)
    history = nbsaga.History([opened])
    assert history.runs[["status", "failed_step"]].to_numpy().tolist() == [["open", "a/pay"]]
    assert "1 open" in pretty(history) and "1 open" in history._repr_html_()
    assert all("Steps with no undo: a/email." in text and "caught" not in text for text in both(opened))
    await add(opened, "a")
    assert history.runs.error.isna().all() and "Not shown: 2 steps" in pretty(opened)
    assert "Left from the earlier run: a/email." in pretty(opened)
    opened.finish()


@in_a_loop
async def test_the_time_between_cells_is_in_no_duration():
    opened = nbsaga.begin("migration")
    for name in "ab":
        await add(opened, name)
        opened._execution.clock = type(opened._execution.clock)(
            asyncio.get_running_loop(), 3600 * 10**9 * (1 + (name == "b"))
        )
    await opened.rollback_async(to="b")
    times = opened.finish().journal.time
    assert times.max() - times.min() > timedelta(hours=1.9)
    assert nbsaga.History([opened]).runs.duration[0] < timedelta(minutes=1)
    assert not re.search(r"\d (h|min)\b", "".join(both(opened)))


@in_a_loop
async def test_a_cell_that_is_being_undone_is_rolling_back():
    opened, world = nbsaga.begin("migration"), World()
    await add(opened, "a")

    async def fails():
        async with opened.scope("b") as step:
            await step.do("slow", lambda: None, rollback=lambda: until(lambda: world.log))
            await step.do("pay", boom)

    task = asyncio.create_task(fails())
    await until(lambda: (opened.steps.rollback_status == "running").any())
    for text in both(opened):
        assert "rolling back" in text and "0 of 1 undo done. Undo of b/slow: running." in text
    world.log.append("go")
    await asyncio.gather(task, return_exceptions=True)
    opened.finish()


@in_a_loop
async def test_a_trace_that_catches_up_draws_what_a_new_one_does_and_the_picture_stops_growing():
    opened = nbsaga.begin("migration")
    trace, sizes = Trace(opened._journal), []
    for number in range(60):
        await add(opened, f"c{number}", faults="work:lost-reply" if number % 7 == 3 else ())
        if number % 14 == 5:
            await opened.rollback_async(to=f"c{number}")
        for draw in (Timeline.text, Timeline.html):
            assert draw(Timeline(trace.catch_up())) == draw(Timeline(Trace(opened._journal)))
        sizes.append(shape(opened).count("["))
    assert sizes[9:] == [10] * 51 and "Not shown: 50 earlier cells" in pretty(opened)
    opened.finish()


@in_a_loop
async def test_a_saved_open_run_comes_back_with_its_cells_and_offers_no_command(tmp_path):
    opened = nbsaga.begin("migration")
    await add(opened, "a")
    await add(opened, "b", faults="work")
    nbsaga.History([opened]).save(tmp_path / "runs.parquet")
    (loaded,) = nbsaga.History.load(tmp_path / "runs.parquet")
    assert shape(loaded) == shape(opened) == "a[ work ] b[ work ]"
    assert "b/work failed" in pretty(loaded) and "rollback(" not in pretty(loaded)
    opened.finish()
