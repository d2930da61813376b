"""Replay: a stored run that is cut at any entry goes on as it would have."""

import asyncio
import contextlib
import contextvars
import os
import tempfile
import time
import uuid
from datetime import UTC, datetime
from functools import partial

import numpy as np
import pandas as pd
import pytest
from effects import World, boom, in_a_loop, until
from generated import Stage, is_in, workflows
from hypothesis import given, settings
from hypothesis import strategies as st
from stored_runs import StoredRuns

import nbsaga
from nbsaga import durable


@pytest.fixture(scope="module")
def stored_runs():
    # In memory where the system offers it: these tests make tens of thousands of commits.
    in_memory = "/dev/shm" if os.access("/dev/shm", os.W_OK) else None
    with (
        tempfile.TemporaryDirectory(dir=in_memory) as folder,
        contextlib.closing(StoredRuns(f"{folder}/runs.sqlite")) as runs,
    ):
        yield runs


@pytest.fixture
def store(stored_runs):
    """The place of a run that has yet to start."""
    return stored_runs.new()


@pytest.fixture
def world():
    return World()


def start(workflow, store, arguments=None, **options):
    """Start the run, or take it up. Unlike params, `arguments` are not stored, so a replay may get others."""

    async def with_arguments(step):
        return await workflow(step, **arguments)

    saga = nbsaga.saga(with_arguments if arguments else workflow, name="saga", **options)
    return durable.connect(store.url).start(saga, id=store.id)


async def try_to_start(*arguments, **options):
    run = start(*arguments, **options)
    with contextlib.suppress(nbsaga.ConfigError):
        await run
    return run


def refusal(run):
    with pytest.raises(nbsaga.ConfigError, match="was not recovered, and nothing ran") as raised:
        run.result()
    return str(raised.value)


class Stored(Stage):
    """Knows how many entries were stored at each effect, so a cut record tells which effects had happened."""

    def __init__(self, store):
        super().__init__(unit=0.002)
        self.store, self.stored_at = store, []

    def note(self, *entry):
        self.stored_at.append(self.store.count())
        super().note(*entry)


async def crash_and_recover(stored_runs, tree, cuts, terminate, options):
    asyncio.get_running_loop().set_exception_handler(lambda *_: None)
    stored_runs.delete_all()
    store, history, labels, finished = stored_runs.new(), [], {}, set()
    for life, cut in enumerate([*cuts, None]):
        stage, known = Stored(store), store.entries()
        run = start(stage.workflow, store, {"tree": tree}, **options)
        if terminate and not life:
            stage.on_log = lambda _: len(stage.log) == terminate and run.terminate()
        async with asyncio.timeout(20):
            await run
        assert not isinstance(run.error, nbsaga.ConfigError | durable.DurableError), run.error
        assert not finished & {entry[1:] for entry in stage.log}, "a finished action or undo ran again"
        assert all(output in (None, path) for path, output in stage.outputs_given_to_undos)
        assert not isinstance(run.error, AssertionError), "a step got another's output"
        assert all(labels.get(path, label) == label for path, label in stage.labels.items())
        if any(entry.event == "workflow_failed" for entry in known):
            assert stage.paths("start", "do") == [], "it went forward again"
        last_commit = max((entry.step for entry in known if entry.event == "committed"), default=0)
        new = store.entries()[len(known) :]
        assert not any(entry.phase == "undo" and entry.step <= last_commit for entry in new), (
            "a commit is lost"
        )
        length = len(known) + round((1 if cut is None else cut) * (store.count() - len(known)))
        # An effect follows the commit of its attempt's start, so these are the ones that the crash let happen.
        happened = [entry for entry, n in zip(stage.log, stage.stored_at, strict=True) if n <= length]
        history += happened
        labels |= {path: stage.labels[path] for _, _, path in happened}
        if cut is not None:
            store, steps = store.cut(length), run.steps
            label_of = dict(enumerate(zip(steps.step, steps.occurrence, strict=True), 1))
            ends = {(e.phase, label_of[e.step]) for e in store.entries() if e.event == "attempt_ok"}
            finished = {(phase, path) for _, phase, path in history if (phase, labels[path]) in ends}

    acted = {path for _, phase, path in history if phase == "do"} & stage.with_undo
    undone = {path for what, phase, path in history if (what, phase) == ("done", "undo")}
    owed = {path for path, label in labels.items() if label in run.owed}
    kept = run.steps[run.steps.rollback_status.isin(["committed"])]
    committed = {
        path for path, label in labels.items() if label in zip(kept.step, kept.occurrence, strict=True)
    }
    assert not committed & undone
    for asked, _ in stage.commits:
        assert acted.intersection(asked) <= committed | undone, "a commit is lost"
    if run.status == "complete":
        failed = {path for path in labels if any(is_in(path, scope) for scope in stage.failed_scopes)}
        assert undone <= failed, "a step outside the failed scopes is undone"
        # The replay of a run that had returned cancels its branches without waiting for them.
        if not any(entry.event == "workflow_returned" for entry in known):
            assert failed & acted <= undone | committed, "a failed scope's undo is lost"
    else:
        assert acted <= undone | owed | committed, "an undo is lost"
    as_stored = durable.connect(store.url).history()[store.id]
    assert as_stored.status == run.status
    assert as_stored.journal.drop(columns="time").equals(run.journal.drop(columns="time"))


@settings(max_examples=200)
@given(
    tree=workflows(threads=False, scopes=True, timeouts=False),
    cuts=st.lists(st.integers(0, 100).map(lambda n: n / 100), min_size=1, max_size=2),
    terminate=st.none() | st.none() | st.integers(1, 20),
    options=st.fixed_dictionaries(
        {
            "rollback_mode": st.sampled_from(["sequential", "parallel"]),
            "on_rollback_error": st.sampled_from(["stop", "continue"]),
            "max_concurrency": st.sampled_from([None, None, 2]),
        }
    ),
)
def test_a_parallel_workflow_cut_at_any_event_loses_and_repeats_nothing(
    stored_runs, tree, cuts, terminate, options
):
    asyncio.run(crash_and_recover(stored_runs, tree, cuts, terminate, options))


def do(name, takes=0, failures=0, retries=0):
    plain = {"op": "do", "timeout": None, "thread": False, "undo": 0, "undo_failures": 0}
    return plain | {"name": name, "takes": takes, "failures": failures, "retries": retries}


def node(op, *children):
    return {"op": op, "of": children}


NAP = {"op": "sleep", "takes": 1}
NARROW_TIMINGS = {
    "an interrupt before other branches have begun": (
        node("try", node("group", do("a"), do("a"), do("a", failures=1)), do("a")),
        1,
    ),
    "an interrupt after a task group has failed": (
        node("finally", node("group", do("c", 1, 1), do("a")), node("gather", do("a", 5), do("b"))),
        6,
    ),
    "a branch that an earlier recovery let start": (
        node("group", node("finally", do("a", failures=1), do("a")), node("gather", do("b", 1), NAP)),
        None,
    ),
    "a sleep that starts after the failure": (
        node("gather", node("finally", do("a", 2, 9, 1), NAP), do("a", 2), do("a")),
        None,
    ),
}


@pytest.mark.parametrize(("tree", "terminate"), NARROW_TIMINGS.values(), ids=NARROW_TIMINGS)
def test_a_narrow_timing_is_replayed_as_it_was(stored_runs, tree, terminate):
    for first in range(1, 11):
        for second in (0.2, 0.3, 0.5, 0.7, 1):
            asyncio.run(crash_and_recover(stored_runs, tree, [first / 10, second], terminate, {}))


def scope(*children, kind="called", fails=False, caught=True):
    return {"op": "scope", "of": children, "kind": kind, "fails": fails, "caught": caught, "limit": None}


COMMIT = {"op": "commit"}
WITH_SCOPES = {
    "a fallback": node("seq", do("a"), scope(do("b"), scope(do("c", failures=1), caught=False)), do("b")),
    "a step that comes too late for its scope": node(
        "seq", scope(node("gather", do("a", 1, 1), node("seq", do("b", 5), do("c")))), do("a")
    ),
    "scopes of one name, one of which fails": node(
        "gather", scope(do("a", 2), do("b")), scope(do("a"), fails=True), scope({"op": "raise"})
    ),
    "a stuck scope": node(
        "finally", node("seq", do("a"), scope(do("b") | {"undo_failures": 9}, fails=True)), do("c")
    ),
    "commits in two branches": node(
        "seq", node("gather", node("seq", do("a", 1), COMMIT), scope(COMMIT, do("b"))), do("c", failures=1)
    ),
}


@pytest.mark.parametrize("tree", WITH_SCOPES.values(), ids=WITH_SCOPES)
def test_scopes_and_commits_are_recovered_wherever_they_are_cut(stored_runs, tree):
    for first in range(1, 21):
        asyncio.run(crash_and_recover(stored_runs, tree, [first / 20], None, {}))


def test_a_commit_that_did_not_wait_gives_other_branches_no_turn_in_the_replay(stored_runs):
    tree = node("group", node("seq", COMMIT, do("a")), node("seq", do("b"), do("b")))
    asyncio.run(crash_and_recover(stored_runs, tree, [1], 2, {}))


async def take(turns, result=None):
    for _ in range(turns):
        await asyncio.sleep(0)
    return result() if result else None


async def a_failure_beside_a_success(step, turns, log):
    async def fails():
        await step.do("a", lambda: take(3, boom))

    async def goes_on():
        await step.do("b", lambda: take(turns), rollback=lambda: log.append("b"))
        await step.do("c", lambda: None, rollback=lambda: log.append("c"))

    async with asyncio.TaskGroup() as group:
        group.create_task(fails())
        group.create_task(goes_on())


async def a_close_race(step, turns, log):
    racers = [step.do("a", lambda: take(3)), step.do("b", lambda: take(turns))]
    done, _ = await asyncio.wait(racers, return_when=asyncio.FIRST_COMPLETED)
    await step.do("won", lambda: None, rollback=partial(log.append, [racer in done for racer in racers]))
    boom()


async def a_shared_list_of_work(step, turns, log):
    async def work(items):
        while items:
            item = items.pop()
            await step.do("a", lambda: take(turns * item % 3), rollback=lambda: log.append(item))

    await asyncio.gather(work(items := [*range(6)]), work(items))
    boom()


@pytest.mark.parametrize("workflow", [a_failure_beside_a_success, a_close_race, a_shared_list_of_work])
@in_a_loop
async def test_steps_that_end_close_together_are_seen_alike_in_the_replay(stored_runs, workflow):
    for turns in range(10):
        store, first, again = stored_runs.new(), [], []
        await start(workflow, store, {"turns": turns, "log": first})
        run = await start(workflow, store.cut_after("workflow_failed"), {"turns": turns, "log": again})
        assert (run.status, again) == ("rolled_back", first) and first


@in_a_loop
async def test_no_queued_step_starts_while_a_failure_waits_to_be_handed_over(store, world):
    async def workflow(step):
        first = step.do("first", lambda: take(1))
        await asyncio.gather(first, step.do("b", lambda: None), step.do("c", boom), world.do(step, "d"))

    run = await start(workflow, store, max_concurrency=1)
    assert (run.status, world.log) == ("failed", [])


def tries_a_scope(world, fails=True):
    async def workflow(step):
        with contextlib.suppress(ValueError):
            async with step.scope("s"):
                await world.do(step, "a")
                if fails:
                    boom()
        await world.do(step, "b")

    return workflow


@in_a_loop
async def test_a_scope_that_was_undone_and_now_does_not_fail_is_refused(store, world):
    await start(tries_a_scope(World()), store)
    run = await try_to_start(tries_a_scope(world, fails=False), store.cut_after("undo_done"))
    assert "the scope of step 's/a' had failed, and now does not" in refusal(run) and world.log == []


@in_a_loop
async def test_a_stored_step_keeps_its_scope(store):
    await start(tries_a_scope(World()), store)
    events = durable.connect(store.url).history()[store.id]._journal.events
    assert [event.detail.scope for event in events if event.name == "step_started"] == ["s", ""]


@pytest.mark.parametrize(
    ("event", "log"), [("step_cancelled", ["undo a", "do b"]), ("undo_done", ["do b"]), ("run_ended", [])]
)
@in_a_loop
async def test_a_called_saga_that_timed_out_times_out_again(store, world, event, log):
    async def workflow(step, world):
        @nbsaga.saga
        async def child(step):
            await world.do(step, "a", takes=100)

        with contextlib.suppress(TimeoutError):
            await asyncio.wait_for(child(), 0.05)
        await world.do(step, "b")

    await start(workflow, store, {"world": World()})
    run = await start(workflow, store.cut_after(event), {"world": world})
    assert (run.status, world.log) == ("complete", log)


@in_a_loop
async def test_a_scope_that_timed_out_between_steps_does_not_succeed_in_the_quicker_replay(store, world):
    async def workflow(step, world, pause):
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(0.2), step.scope("s"):
                await world.do(step, "a")
                await asyncio.sleep(pause)
        await world.do(step, "b")

    await start(workflow, store, {"world": World(), "pause": 100})
    run = await start(workflow, store.cut_after("undo_owed"), {"world": world, "pause": 0})
    assert (run.status, world.log) == ("complete", ["undo a", "do b"])


@in_a_loop
async def test_a_commit_that_raised_a_forgotten_error_raises_it_again(store, world):
    async def workflow(step, world):
        world.do(step, "a", takes=0.001, fails=True)
        try:
            await step.commit()
        except ValueError:
            await step.commit()
            await world.do(step, "b", fails=True)

    await start(workflow, store, {"world": World()})
    run = await start(workflow, store.cut_after("step_failed", 2), {"world": world})
    assert (run.status, world.log) == ("failed", ["undo b"])


@in_a_loop
async def test_a_commit_that_was_not_stored_keeps_the_steps_that_were_not_stored_either(store, world):
    async def workflow(step, world):
        await world.do(step, "a")
        world.do(step, "b")
        await step.commit()
        boom()

    await start(workflow, store, {"world": World()})
    run = await start(workflow, store.cut_after("step_complete"), {"world": world})
    assert (run.status, world.log) == ("failed", ["do b"])


def two_steps(world, second="b", **options):
    async def workflow(step):
        await world.do(step, "a")
        await world.do(step, second, **options)

    return workflow


@pytest.mark.parametrize(
    ("retries", "log"), [(0, ["undo b", "undo a"]), ({"limit": 1, "delay": 0}, ["do b"])]
)
@in_a_loop
async def test_an_attempt_cut_short_has_failed(store, world, retries, log):
    await start(two_steps(World()), store)
    run = await start(two_steps(world, config={"retries": retries}), store.cut_after("attempt_started", 2))
    assert world.log == log
    assert "UnknownOutcomeError" in run.attempts.error[1]
    assert retries or world.contexts["a"].output == "A"


@in_a_loop
async def test_a_stuck_run_comes_back_ready_for_rollback_and_remembers_skips(store, world):
    first = await start(two_steps(World(), fails=True, undo_fails=lambda: True), store)
    stored = store.count()
    run = await start(two_steps(world), store)
    assert (run.status, run.owed, world.log, store.count()) == ("stuck", first.owed, [], stored)
    await run.rollback_async(skip="b")
    assert world.log == ["undo a"]
    again = await start(two_steps(world), store.cut_after("undo_skipped"))
    assert (again.status, world.log) == ("rolled_back", ["undo a", "undo a"])


async def renamed(step, world):
    await two_steps(world, "other")(step)


async def shorter(step, world):
    await world.do(step, "a")


async def inserted(step, world):
    await world.do(step, "new")
    await two_steps(world)(step)


async def without_undo(step, world):
    await step.do("a", lambda: world.log.append("do a"))


async def broken(step, world):
    await world.do(step, "a")
    boom()


@pytest.mark.parametrize("edited", [renamed, shorter, inserted, without_undo, broken])
@in_a_loop
async def test_changed_steps_are_refused_and_nothing_runs(store, world, edited):
    await start(two_steps(World()), store)
    store = store.cut_after("attempt_started", 2)
    stored = store.count()
    run = await try_to_start(edited, store, {"world": world})
    assert "differ from its record" in refusal(run)
    nbsaga.history.clear()  # which leaves the runs that are live or stuck
    assert (world.log, store.count(), run in nbsaga.history) == ([], stored, False)


@in_a_loop
async def test_a_step_that_would_now_aim_at_something_else_is_refused(store, world):
    async def workflow(step):
        name = uuid.uuid4().hex
        await step.do("create", lambda: world.present.add(name), rollback=lambda: world.present.discard(name))
        boom()

    await start(workflow, store)
    run = await try_to_start(workflow, store.cut_after("step_complete"))
    assert "another value of 'name'" in refusal(run)


CLOCKS = [
    datetime.now,
    time.time,
    pd.Timestamp.now,
    lambda: (datetime.now(UTC), 1),
    np.random.default_rng().random,
]


@pytest.mark.parametrize("clock", CLOCKS)
@pytest.mark.parametrize("through_a_helper", [False, True])
@in_a_loop
async def test_a_name_made_from_the_time_is_refused_unless_a_step_read_it(
    stored_runs, clock, through_a_helper
):
    async def workflow(step, in_a_step):
        now = await step.do("now", clock) if in_a_step else clock()

        def name():
            return f"backup-{now}"

        if through_a_helper:
            await step.do("create", lambda: made.append(name()), rollback=lambda: undone.append(name()))
        else:
            await step.do("create", lambda: made.append(f"{now}"), rollback=lambda: undone.append(f"{now}"))
        boom()

    for in_a_step in (False, True):
        made, undone, store = [], [], stored_runs.new()
        await start(workflow, store, {"in_a_step": in_a_step})
        run = await try_to_start(workflow, store.cut_after("workflow_failed"), {"in_a_step": in_a_step})
        assert undone == made * (1 + in_a_step)
        assert in_a_step or "another value of 'now'" in refusal(run)


@in_a_loop
async def test_a_handler_that_is_mended_to_go_by_the_output_is_not_refused(store, world):
    async def workflow(step, is_mended):
        name = uuid.uuid4().hex
        by_name, by_output = lambda: world.log.append(name), lambda ctx: world.log.append(ctx.output)
        await step.do("create", lambda: name, rollback=by_output if is_mended else by_name)
        boom()

    await start(workflow, store, {"is_mended": False})
    await start(workflow, store.cut_after("step_complete"), {"is_mended": True})
    first, second = world.log
    assert first == second


async def undone_by_key(step, hosts, log):
    for host in hosts:
        await step.do("add", lambda: log.append(host), rollback=lambda ctx: log.append(ctx.key))


async def with_derived_names(step, hosts, log):
    for _, host in enumerate(hosts):
        await step.do("add", partial(log.append, f"add {host}"), rollback=partial(log.append, f"drop {host}"))


async def through_a_helper(step, hosts, log):
    async def add(address):
        await step.do("add", lambda: log.append(address))

    for pair in zip(hosts, [80] * 3, strict=True):
        await add(pair)


async def two_at_a_time(step, hosts, log):
    places = asyncio.Semaphore(2)

    async def add(host):
        async with places:
            await step.do("add", lambda: asyncio.sleep(0, log.append(host)))

    await asyncio.gather(*map(add, hosts))


@pytest.mark.parametrize("workflow", [undone_by_key, with_derived_names, through_a_helper, two_at_a_time])
@in_a_loop
async def test_a_loop_in_another_order_neither_repeats_nor_skips_an_item(store, workflow):
    await start(workflow, store, {"hosts": "ABC", "log": []})
    store, log = store.cut_after("attempt_started", 2), []
    run = await try_to_start(workflow, store, {"hosts": "CBA", "log": log})
    assert "sort a set" in refusal(run)
    assert log == []
    run = await try_to_start(workflow, store, {"hosts": "ABC", "log": log})
    assert isinstance(run.error, nbsaga.UnknownOutcomeError)


UNDONE = []


@in_a_loop
async def test_a_loop_in_another_order_does_not_hold_up_undos_that_go_by_the_output(store):
    async def workflow(step, hosts):
        for host in hosts:
            await step.do("add", lambda: host, rollback=lambda ctx: UNDONE.append(ctx.output))
        boom()

    await start(workflow, store, {"hosts": "ABC"})
    UNDONE.clear()
    await start(workflow, store.cut_after("workflow_failed"), {"hosts": "BCA"})
    assert UNDONE == ["C", "B", "A"]


@in_a_loop
async def test_values_that_say_nothing_of_a_steps_target_may_differ(store):
    async def workflow(step, token, regions, log):
        async def branch(region, token):
            await step.do(
                "create", lambda: token and region, rollback=lambda ctx: log.append(region + ctx.output)
            )

        for region in regions:
            assert region
        await step.do("greet", lambda: token)
        await asyncio.gather(*(branch(region, token) for region in regions))
        boom()

    await start(workflow, store, {"token": "old", "regions": "EW", "log": []})
    log = []
    await start(workflow, store.cut_after("workflow_failed"), {"token": "new", "regions": "WE", "log": log})
    assert log == ["WW", "EE"]


NOTEBOOK = """
async def workflow(step):
    await step.do("create", lambda: log.append(order_id), rollback=lambda: log.append(order_id))
    raise ValueError
"""


@pytest.mark.parametrize(
    ("in_a_notebook", "name", "undone"),
    [(True, "order_id", []), (True, "TOKEN", [43]), (False, "token", [43])],
)
@in_a_loop
async def test_a_notebooks_global_that_a_restart_made_anew_is_refused_but_not_a_credential(
    store, in_a_notebook, name, undone
):
    namespace = {"__name__": "__main__", name: 42, "log": []} | (
        {"get_ipython": None} if in_a_notebook else {}
    )
    exec(NOTEBOOK.replace("order_id", name), namespace)
    await start(namespace["workflow"], store)
    namespace.update({name: 43, "log": []})
    run = await try_to_start(namespace["workflow"], store.cut_after("workflow_failed"))
    assert namespace["log"] == undone
    assert undone or "another value of 'order_id'" in refusal(run)


@pytest.mark.parametrize("cut", ["late_result", "undo_done"])
@pytest.mark.parametrize("grace", [0, 30])
@in_a_loop
async def test_a_handler_that_had_returned_late_does_not_run_again(store, cut, grace):
    refunds = []

    def refund():
        time.sleep(0.1)
        refunds.append(100)

    async def workflow(step):
        await step.do("wait", lambda: None, rollback=lambda: until(lambda: refunds))
        await step.do("a", lambda: boom(), rollback=refund, rollback_config={"timeout": 0.01}, thread=True)

    options = {"grace": grace, "on_rollback_error": "continue"}
    first = await start(workflow, store, **options)
    await first.rollback_async()
    run = await start(workflow, store.cut_after(cut, 2), **options)
    await run.rollback_async()
    assert (run.status, refunds) == ("rolled_back", [100])


@in_a_loop
async def test_a_recovery_does_not_call_a_handler_that_its_user_had_replaced(store, world, caplog):
    retries = {"rollback_config": {"retries": {"limit": 1, "delay": 0}}}
    first = await start(two_steps(World()), store, **retries)
    await first.rollback_async(replace={"b": lambda: None})
    cut = [entry.event for entry in store.entries()].index("rollback_started") + 2
    for length in (cut - 1, cut):
        run = await start(two_steps(world), store.cut(length), **retries)
        assert (run.status, run.owed, world.log) == ("stuck", [("b", 1), ("a", 1)], [])
    assert "replace=...) gave to 'b'" in caplog.text
    run = await start(two_steps(world), store.cut_after("undo_done"), **retries)
    assert (run.status, world.log) == ("rolled_back", ["undo a"])


@in_a_loop
async def test_a_recovery_does_not_walk_past_an_undo_that_was_stopped(store):
    undone = []

    async def workflow(step):
        await step.do("a", lambda: None, rollback=lambda: undone.append("a"))
        await step.do("b", boom, rollback=lambda: asyncio.sleep(60, undone.append("b")))

    first = start(workflow, store)
    await until(lambda: undone)
    first.terminate(rollback=False)
    await first
    for last in ("attempt_cancelled", "undo_cancelled"):
        run = await start(workflow, store.cut_after(last))
        assert (run.status, run.owed, undone) == ("stuck", [("b", 1), ("a", 1)], ["b"])


@in_a_loop
async def test_a_timeout_around_a_changed_workflow_does_not_hold_up_its_refusal(store, world, monkeypatch):
    async def workflow(step, name):
        async with asyncio.timeout(3600):
            await world.do(step, name)

    monkeypatch.setattr("nbsaga.durable._pace._TIMER_SLACK", 0)
    await start(workflow, store, {"name": "a"})
    async with asyncio.timeout(20):
        run = await try_to_start(workflow, store.cut_after("attempt_started"), {"name": "b"})
    assert "does not start it, but 'b'" in refusal(run)


@in_a_loop
async def test_a_refusal_names_what_the_replay_raised(store, world):
    async def workflow(step, service):
        await step.enter(service())
        await world.do(step, "a")

    def down():
        raise ConnectionError("no route")

    await start(workflow, store, {"service": contextlib.nullcontext})
    run = await try_to_start(workflow, store.cut_after("attempt_started"), {"service": down})
    assert "The replay raised ConnectionError: no route" in refusal(run)


@in_a_loop
async def test_closures_keep_their_outputs_when_real_waits_change_their_order(store):
    undone = []

    async def workflow(step, delays):
        def branch(region):
            async def create():
                await asyncio.sleep(delays[region])
                await step.do(
                    "create", lambda: region, rollback=lambda ctx: undone.append(region + ctx.output)
                )

            return create()

        await asyncio.gather(branch("E"), branch("W"))
        boom()

    await start(workflow, store, {"delays": {"E": 0, "W": 0.02}})
    undone.clear()
    await start(workflow, store.cut_after("workflow_failed"), {"delays": {"E": 0.02, "W": 0}})
    assert undone == ["WW", "EE"]


@in_a_loop
async def test_branches_keep_their_outputs_when_real_waits_change_their_order(store):
    undone = []

    async def workflow(step, delays):
        async def branch(region):
            await asyncio.sleep(delays[region])
            await step.do("create", lambda: region, rollback=lambda ctx: undone.append((region, ctx.output)))

        await asyncio.gather(branch("east"), branch("west"))
        boom()

    await start(workflow, store, {"delays": {"east": 0, "west": 0.02}})
    undone.clear()
    await start(workflow, store.cut_after("workflow_failed"), {"delays": {"east": 0.02, "west": 0}})
    assert undone == [("west", "west"), ("east", "east")]


@in_a_loop
async def test_a_workflows_own_timeout_takes_the_same_path(store, world):
    async def workflow(step):
        try:
            await asyncio.wait_for(world.do(step, "slow", takes=0.2), 0.02)
        except TimeoutError:
            await step.sleep("nap", 0.3)
            await world.do(step, "fallback")

    await start(workflow, store)
    world.log.clear()
    run = await start(workflow, store.cut_after("step_complete", 2))
    assert (run.status, world.log) == ("complete", ["do fallback"])


@pytest.mark.parametrize("blocker", ["the step", "another step"])
@pytest.mark.parametrize("turns", [1, 11, 12, 13])
@in_a_loop
async def test_a_timeout_that_runs_out_as_a_step_ends_takes_the_same_path(store, blocker, turns):
    async def workflow(step, seen, limit):
        context = contextvars.copy_context()

        def run_out():
            context.run(timeout.reschedule, asyncio.get_running_loop().time() + 0.01)
            time.sleep(0.011)

        async def act(turns, name):
            await take(turns, run_out if name == blocker else None)

        step.do("other", partial(act, turns, "another step"))
        try:
            async with asyncio.timeout(limit) as timeout:
                await step.do("a", partial(act, 12, "the step"))
                seen.append("a")
                if seen is again:
                    run_out()
                await step.sleep("b", 3600)
        except TimeoutError:
            await step.do("fallback", lambda: None)
        boom()

    first, again = [], []
    await start(workflow, store, {"seen": first, "limit": None})
    arguments = {"seen": again, "limit": None if first else 0.05}
    run = await start(workflow, store.cut_after("workflow_failed"), arguments)
    assert (type(run.error), again) == (ValueError, first)


@in_a_loop
async def test_a_busy_action_holds_back_no_other_outcome(store):
    chunks = []

    async def crunch():
        while len(chunks) < 500:
            chunks.append(await asyncio.sleep(0))

    async def workflow(step):
        step.do("crunch", crunch)
        await step.do("ping", lambda: take(1))
        async with step.scope("s"):
            await asyncio.create_task(take(1))
        return len(chunks)

    assert (await start(workflow, store)).result() < 50


@in_a_loop
async def test_sleeps_retry_delays_and_events_keep_their_deadlines_and_payloads(store):
    async def workflow(step):
        retrying = step.do(
            "r", lambda ctx: ctx.attempt > 1 or boom(), config={"retries": {"limit": 1, "delay": 3600}}
        )
        await asyncio.gather(step.sleep("nap", 3600), retrying)
        return [await step.wait_for_event("w", type="go") for _ in range(2)]

    run = start(workflow, store)
    await until(lambda: any(entry.event == "retry_scheduled" for entry in store.entries()))
    await until(lambda: len(run.steps) == 2)
    run.send_event("go", "early")
    await until(lambda: any(entry.event == "event_received" for entry in store.entries()))
    an_hour_ago = store.cut(store.count(), seconds_earlier=3600)
    run.terminate()
    await run
    run = start(workflow, an_hour_ago)
    run.send_event("go", "during the replay")
    async with asyncio.timeout(20):
        assert (await run).result() == ["early", "during the replay"]


@pytest.mark.parametrize("fails_at", [("attempt_started", 2), ("step_complete", 1)])
@in_a_loop
async def test_nothing_further_starts_once_the_journal_cannot_be_stored(store, world, fails_at):
    store.fail_to_write(*fails_at)
    run = await start(two_steps(world), store)
    assert (run.status, world.log) == ("stuck", ["do a"])
    with pytest.raises(durable.DurableError, match="disk full"):
        run.result()
    with pytest.raises(RuntimeError, match="db.recover"):
        await run.rollback_async()


@in_a_loop
async def test_a_run_whose_database_is_closed_undoes_nothing_and_can_be_recovered(store, world):
    retries = {"retries": {"limit": 1, "delay": 0}}
    run = start(two_steps(world, takes="1 hour", config=retries), store, grace=0)
    await until(lambda: "do b" in world.log)
    await asyncio.to_thread(durable.connect(store.url).close)
    await run
    assert (await start(two_steps(world, takes=0.001, config=retries), store)).status == "complete"
    assert world.log == ["do a", "do b", "do b", "did b"]


@in_a_loop
async def test_a_subscriber_hears_of_no_end_of_a_run_that_is_only_handed_over(store, world):
    heard = []
    with contextlib.ExitStack() as stack:
        stack.callback(nbsaga.subscribe(lambda event: heard.append(event.event)))
        run = start(two_steps(world, takes="1 hour"), store, grace=0)
        await until(lambda: "do b" in world.log)
        await asyncio.to_thread(durable.connect(store.url).close)
        await run
        assert heard[-1] == "attempt_started"
        await start(two_steps(world), store)
    assert heard == [entry.event for entry in store.entries()]


@in_a_loop
async def test_an_output_that_cannot_be_stored_fails_its_step_and_reaches_its_handler(store):
    undone = []

    async def workflow(step):
        await step.do("a", lambda: 1j, rollback=lambda ctx: undone.append(ctx.output), config={"retries": 3})

    run = await start(workflow, store)
    assert (undone, len(run.attempts)) == ([1j], 2)
    assert "output of step 'a' cannot be stored" in str(run.error)
