"""No generated workflow, with any faults and a terminate at any point, loses an undo or gets one wrong."""

import asyncio
import threading

import pytest
from generated import NAMES, Stage, workflows
from hypothesis import Phase, given, settings
from hypothesis import strategies as st

import nbsaga
from nbsaga._engine import execution, walk

faults = st.builds(
    nbsaga.Fault,
    st.sampled_from([*NAMES, "*"]),
    st.sampled_from(["error", "lost-reply", "timeout", "slow"]),
    phase=st.sampled_from(["do", "do", "undo"]),
    times=st.sampled_from([None, 1]),
    occurrence=st.sampled_from([None, 1, 2]),
).filter(lambda fault: (fault.phase, fault.kind) != ("undo", "lost-reply"))  # that repeats an undo on purpose

CASES = {
    "tree": workflows(),
    "faults": st.lists(faults, max_size=2),
    # After so many effects, and so many more turns of the loop.
    "terminate": st.none() | st.tuples(st.integers(1, 25), st.integers(0, 3)),
    "options": st.fixed_dictionaries(
        {
            "rollback_mode": st.sampled_from(["sequential", "sequential", "parallel"]),
            "on_rollback_error": st.sampled_from(["stop", "continue"]),
            "max_concurrency": st.sampled_from([None, None, 1, 2]),
            "grace": st.sampled_from([1.5, 30]),
        }
    ),
}


async def play(tree, faults, terminate, options):
    loop, stage, threads = asyncio.get_running_loop(), Stage(), threading.active_count()
    reports = []
    loop.set_exception_handler(lambda _, report: reports.append(report))
    run = nbsaga.saga(stage.workflow, **options).start({"tree": tree}, faults=faults, virtual_time=True)

    def terminate_in(turns):
        if turns:
            loop.call_soon_threadsafe(terminate_in, turns - 1)
        else:
            run.terminate()

    if terminate:
        effects = iter(range(1, 10**6))
        stage.on_log = lambda _: next(effects) == terminate[0] and terminate_in(terminate[1])
    async with asyncio.timeout(20):
        await run
    stage.on_log = None
    check_outcome(run, stage, options)
    for _ in range(10):
        await asyncio.sleep(0)
    assert asyncio.all_tasks() == {asyncio.current_task()}
    assert threading.active_count() <= threads
    assert [report for report in reports if "never retrieved" not in report["message"]] == []

    stage.mended = True
    await run.rollback_async()
    assert run.owed == []
    check_undos(run, stage, options, in_order=False)


def check_outcome(run, stage, options):
    if run.status == "complete":
        assert (stage.escaped, run.owed, stage.paths("start", "undo")) == (None, [], [])
        return
    assert run.error is stage.escaped or isinstance(run.error, nbsaga.TerminatedError)
    assert (run.status == "stuck") == bool(run.owed), "an undo is lost or repeated"
    check_undos(run, stage, options, in_order=True)


def check_undos(run, stage, options, in_order):
    steps = [step for step in run._execution.steps if step.kind == "do"]
    path_of = {
        step.label: held(step.function, "path") or held(held(step.function, "call"), "path") for step in steps
    }
    admitted = [path_of[step.label] for step in steps if step.attempts]
    assert set(stage.paths("start", "do")) <= set(admitted)

    undone, owed = stage.paths("done", "undo"), [path_of[label] for label in run.owed]
    assert sorted(undone + owed) == sorted(stage.with_undo.intersection(admitted)), (
        "an undo is lost or repeated"
    )
    assert all(output in (None, path) for path, output in stage.outputs_given_to_undos)

    walk_began = next((n for n, entry in enumerate(stage.log) if entry[1] == "undo"), len(stage.log))
    assert all(entry[1] == "undo" for entry in stage.log[walk_began:]), (
        "an undo overlaps or precedes an action"
    )
    assert sorted(stage.paths("start", "do")) == sorted(stage.paths("end", "do"))

    newest_first = sorted(stage.started, key=stage.started.index, reverse=True)
    assert owed == [path for path in newest_first if path in owed]
    if options["rollback_mode"] == "sequential":
        undo_log = [entry[0] for entry in stage.log[walk_began:] if entry[0] != "done"]
        assert undo_log == ["start", "end"] * (len(undo_log) // 2), "undos overlap"
        if in_order or options["on_rollback_error"] == "stop":
            assert undone == [path for path in newest_first if path in undone], "undos are out of order"
    elif in_order:
        for earlier, later in ((a, b) for a in steps for b in steps if a.ended_after < b.order):
            first, second = ("start", "undo", path_of[earlier.label]), ("done", "undo", path_of[later.label])
            if first in stage.log and second in stage.log:
                assert stage.log.index(second) < stage.log.index(first), "undos are out of order"


def held(function, name):
    cells = dict(zip(function.__code__.co_freevars, function.__closure__, strict=True))
    return cells[name].cell_contents if name in cells else None


pytestmark = pytest.mark.filterwarnings("ignore:the fault .* matches no step")


@settings(max_examples=600)
@given(**CASES)
def test_every_started_step_is_undone_once_in_order_or_owed(tree, faults, terminate, options):
    asyncio.run(play(tree, faults, terminate, options))


def walks_in_start_order(monkeypatch):
    steps_to_walk = walk.steps_to_walk
    monkeypatch.setattr(execution, "steps_to_walk", lambda run: steps_to_walk(run)[::-1])


def walks_in_reverse_order_of_finish(monkeypatch):
    steps_to_walk = walk.steps_to_walk
    monkeypatch.setattr(
        execution,
        "steps_to_walk",
        lambda run: sorted(steps_to_walk(run), key=lambda step: -finish_time(step)),
    )


def finish_time(step):
    return max(e[0] for e in step.execution.journal.events if e[2] == step.order and e[3] == "do")


def does_not_wait_for_running_actions(monkeypatch):
    async def no_wait(self):
        for step in self._live_steps():
            step.stop(cancel=not step.does_real_work)

    monkeypatch.setattr(execution.Execution, "_settle_running_attempts", no_wait)


def skips_the_step_that_failed(monkeypatch):
    steps_to_walk = walk.steps_to_walk

    def without_failed(run):
        for step in run.failures:
            step.settled = True
        return steps_to_walk(run)

    monkeypatch.setattr(execution, "steps_to_walk", without_failed)


@pytest.mark.parametrize(
    ("breakage", "complaint"),
    [
        (walks_in_start_order, "out of order"),
        (walks_in_reverse_order_of_finish, "out of order"),
        (does_not_wait_for_running_actions, "overlaps or precedes"),
        (skips_the_step_that_failed, "lost or repeated"),
    ],
)
def test_the_properties_catch_a_broken_engine(monkeypatch, breakage, complaint):
    @settings(max_examples=1000, phases=[Phase.generate], report_multiple_bugs=False)
    @given(**CASES | {"tree": workflows(threads=False)})
    def search(tree, faults, terminate, options):
        try:
            asyncio.run(play(tree, faults, terminate, options))
        except AssertionError as failure:
            if complaint in str(failure):
                raise

    breakage(monkeypatch)
    with pytest.raises(AssertionError, match=complaint):
        search()
