"""No generated workflow, with any faults and a terminate at any point, loses an undo or gets one wrong."""

import asyncio
import threading
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from itertools import combinations, product
from math import inf

import pytest
from effects import until
from generated import HABITS, NAMES, NO_UNDO, Stage, is_in, workflows
from hypothesis import Phase, given, settings
from hypothesis import strategies as st

import nbsaga

faults = st.builds(
    nbsaga.Fault,
    st.sampled_from([*NAMES, NO_UNDO, "*", "s/*", "*/a"]),
    st.sampled_from(["error", "lost-reply", "timeout", "slow"]),
    phase=st.sampled_from(["do", "do", "undo"]),
    times=st.sampled_from([None, 1]),
    occurrence=st.sampled_from([None, 1, 2]),
).filter(lambda fault: (fault.phase, fault.kind) != ("undo", "lost-reply"))  # that repeats an undo on purpose

CASES = {
    "tree": workflows(scopes=True),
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


@dataclass
class Evidence:
    """What a run had done at one of its ends. Steps are given by their paths."""

    log: list
    owed: list
    # In the order in which the workflow asked for them.
    asked: list
    admitted: list
    with_undo: set
    failed: set
    committed: set
    failed_scopes: dict
    # Places in the journal.
    started_at: dict
    ended_at: dict

    def paths(self, what, phase):
        return [entry[2] for entry in self.log if entry[:2] == (what, phase)]

    def may_be_undone_without(self, path, other):
        return any(is_in(path, scope) and not is_in(other, scope) for scope in self.failed_scopes)


def gather_evidence(run, stage):
    """Call this once every undo has run: a step whose action a fault kept from running shows only then."""
    path_of = {label: path for path, label in stage.labels.items()}
    assert len(path_of) == len(stage.labels), "two steps have one name and occurrence"
    assert all(name.rpartition("/")[0] == stage.prefix_of(path)[:-1] for (name, _), path in path_of.items())
    seen = Evidence(stage.log, [], stage.started, [], set(), set(), set(), stage.failed_scopes, {}, {})
    journal = run.journal
    columns = (journal[name].tolist() for name in ("seq", "event", "step", "occurrence", "phase"))
    for seq, event, name, occurrence, phase in zip(*columns, strict=True):
        if not isinstance(name, str) or name.rpartition("/")[2] not in (*NAMES, NO_UNDO):
            continue
        path = path_of.setdefault((name, occurrence), f"{name} {occurrence}, which was never called")
        if event == "step_started":
            seen.started_at[path] = seq
            if not name.endswith(NO_UNDO):
                seen.with_undo.add(path)
        elif event == "attempt_started" and phase == "do" and path not in seen.admitted:
            seen.admitted.append(path)
        elif event in ("step_complete", "step_failed", "step_cancelled"):
            seen.ended_at[path] = seq
            if event == "step_failed":
                seen.failed.add(path)
    return seen, path_of


def rollback_statuses(run):
    steps = run.steps.astype({"rollback_status": object}).fillna({"rollback_status": ""})
    return dict(
        zip(zip(steps.step, steps.occurrence, strict=True), steps.rollback_status.tolist(), strict=True)
    )


async def play(tree, faults, terminate, options, tamper=lambda evidence: evidence):
    stage = Stage()
    with ThreadPoolExecutor(16, thread_name_prefix="to_thread") as pool:
        asyncio.get_running_loop().set_default_executor(pool)
        try:
            await play_on(stage, tree, faults, terminate, options, tamper)
        finally:
            if stage.transaction is not None:
                stage.transaction.close()
    assert stage.overtaken_threads == [], "an undo ran before its action's thread had ended"


def count_threads():
    """But for the pool behind `to_thread`, whose threads stay."""
    return sum(not thread.name.startswith("to_thread") for thread in threading.enumerate())


async def play_on(stage, tree, faults, terminate, options, tamper):
    loop, threads = asyncio.get_running_loop(), count_threads()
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
    status, owed, log, statuses = run.status, run.owed, list(stage.log), rollback_statuses(run)
    events = set(run.journal.event)
    has_committed = "committed" in events
    if any(inner.is_stuck for inner in stage.inner_runs):
        assert status == "stuck", "an inner saga is stuck, and the outer run does not say so"
    elif status == "complete":
        assert (stage.escaped, owed, "scope_stuck" in events) == (None, [], False)
    else:
        is_stopped = isinstance(run.error, nbsaga.TerminatedError) or "scope_stuck" in events
        assert run.error is stage.escaped or is_stopped
        assert not (has_committed and status == "rolled_back")
        assert (status == "stuck") == bool(owed), "an undo is lost or repeated"
    check_transaction(stage, status, has_committed)
    for _ in range(10):
        await asyncio.sleep(0)
    assert asyncio.all_tasks() == {asyncio.current_task()}
    await until(lambda: count_threads() <= threads)
    assert [report for report in reports if "never retrieved" not in report["message"]] == []

    stage.mended = True
    await run.rollback_async(force=status == "complete" and stage.transaction is not None)
    assert run.owed == [] and run.status != "stuck"
    if status == "stuck":
        check_transaction(stage, run.status, has_committed)
    for inner in stage.inner_runs:
        is_due = inner.undo_failed or (inner.acted and not inner.returned)
        assert is_due <= inner.undos <= 1, "an inner saga's undo is lost or repeated"
    assert [path for path, target in stage.targets if target != path] == [], "a step acted on another target"
    assert all(output in (None, path) for path, output in stage.outputs_given_to_undos)

    at_last, path_of = gather_evidence(run, stage)
    statuses = {path_of[label]: each for label, each in statuses.items() if label in path_of}
    at_last.committed = {path for path, each in statuses.items() if each == "committed"}
    at_first = replace(at_last, log=log, owed=[path_of.get(label, str(label)) for label in owed])
    if status == "complete":
        check_scopes(at_first)
    else:
        check_undos(tamper(at_first), options, in_order=True)
    check_undos(at_last, options, in_order=False)
    check_commits(at_last, stage.commits, has_committed)
    assert {path for path, each in statuses.items() if each == "undone"} == set(
        at_first.paths("done", "undo")
    )
    assert {path for path, each in statuses.items() if each in ("owed", "failed")} == set(at_first.owed)


def check_scopes(seen):
    """In a complete run, what a failed scope did was undone before it raised, and all else is kept."""
    due = seen.with_undo.intersection(seen.admitted) - seen.committed
    for path in due:
        around = [ended for scope, ended in sorted(seen.failed_scopes.items()) if is_in(path, scope)]
        if around:
            assert ("done", "undo", path) in seen.log[: around[0]], "a scope raised before it was undone"
        else:
            assert ("start", "undo", path) not in seen.log, "a step outside the failed scopes was undone"


def check_commits(seen, commits, has_committed):
    assert has_committed or not (commits or seen.committed)
    for asked, returned in commits:
        assert not set(asked) & {entry[2] for entry in seen.log[returned:]}, "a step went on after its commit"


def check_transaction(stage, status, has_committed):
    if stage.transaction is not None:
        assert stage.transaction.in_transaction == (status == "stuck"), (
            "it is open exactly while undos are owed"
        )
        [[rows]] = stage.transaction.execute("select count(*) from rows")
        assert rows == (status in ("complete", "stuck") or has_committed), (
            "a failure rolls the transaction back"
        )


def check_undos(seen, options, in_order):
    assert set(seen.paths("start", "do")) <= set(seen.admitted)

    undone, log = seen.paths("done", "undo"), seen.log
    due = seen.with_undo.intersection(seen.admitted)
    assert sorted([*undone, *seen.owed, *due & seen.committed]) == sorted(due), "an undo is lost or repeated"

    assert sorted(seen.paths("start", "do")) == sorted(seen.paths("end", "do"))
    walked, at_work = set(), set()
    for what, phase, path in log:
        if phase == "do":
            is_apart = (seen.may_be_undone_without(other, path) for other in walked)
            assert all(is_apart), "an undo overlaps or precedes an action"
        elif what == "start":
            if options["rollback_mode"] == "sequential":
                assert all(seen.may_be_undone_without(other, path) for other in at_work), "undos overlap"
            walked.add(path)
            at_work.add(path)
        elif what == "end":
            at_work.discard(path)

    newest_first = seen.asked[::-1]
    assert seen.owed == [path for path in newest_first if path in seen.owed]
    if options["rollback_mode"] == "sequential":
        if in_order or options["on_rollback_error"] == "stop":
            for first, second in combinations(undone, 2):
                is_newer = newest_first.index(first) < newest_first.index(second)
                assert is_newer or seen.may_be_undone_without(first, second), "undos are out of order"
    elif in_order:
        for earlier, later in product(seen.ended_at, seen.started_at):
            first, second = ("start", "undo", earlier), ("done", "undo", later)
            if seen.ended_at[earlier] < seen.started_at[later] and first in log and second in log:
                is_in_order = log.index(second) < log.index(first)
                assert is_in_order or seen.may_be_undone_without(earlier, later), "undos are out of order"


pytestmark = pytest.mark.filterwarnings("ignore:the fault .* matches no step")


@settings(max_examples=400)
@given(**CASES)
def test_every_started_step_is_undone_once_in_order_or_owed(tree, faults, terminate, options):
    asyncio.run(play(tree, faults, terminate, options))


@pytest.mark.parametrize("habits", [*([habit] for habit in HABITS), HABITS], ids=[*HABITS, "all of these"])
def test_the_same_holds_whatever_else_ordinary_code_does(habits):
    @settings(max_examples=30, report_multiple_bugs=False)
    @given(**CASES | {"tree": workflows(habits=habits, scopes=True)})
    def holds(tree, faults, terminate, options):
        asyncio.run(play(tree, faults, terminate, options))

    holds()


@settings(max_examples=80)
@given(tree=workflows(threads=False), faults=CASES["faults"], options=CASES["options"])
def test_a_run_that_nobody_holds_gives_its_result_and_loses_no_undo(tree, faults, options):
    stage = Stage()
    saga = nbsaga.saga(stage.workflow, **options)
    try:
        outcome = saga.run({"tree": tree}, faults=faults, virtual_time=True).result()
    except Exception as error:
        outcome = error
    if stage.escaped is None:
        assert (outcome, stage.paths("start", "undo")) == ("played", [])
        return
    assert outcome is stage.escaped
    stage.mended = True
    for run in [run for run in nbsaga.history if run.status == "stuck"]:
        assert run.rollback().status == "rolled_back"
    undone = stage.paths("done", "undo")
    assert len(undone) == len(set(undone))
    assert stage.with_undo.intersection(stage.paths("start", "do")) <= set(undone)


def with_undos_sorted(seen, key):
    actions = [entry for entry in seen.log if entry[1] == "do"]
    undos = [entry for entry in seen.log if entry[1] == "undo"]
    return replace(seen, log=actions + sorted(undos, key=lambda entry: key(entry[2])))


def walks_in_start_order(seen):
    return with_undos_sorted(seen, seen.started_at.get)


def walks_in_reverse_order_of_finish(seen):
    return with_undos_sorted(seen, lambda path: -seen.ended_at[path])


def does_not_wait_for_running_actions(seen):
    failed_at = min((seen.ended_at[path] for path in seen.failed), default=inf)
    late = [entry for entry in seen.log if entry[:2] == ("end", "do") and seen.ended_at[entry[2]] > failed_at]
    return replace(seen, log=[entry for entry in seen.log if entry not in late] + late)


def skips_the_step_that_failed(seen):
    return replace(seen, log=[entry for entry in seen.log if entry[1] == "do" or entry[2] not in seen.failed])


def repeats_an_undo(seen):
    return replace(seen, log=seen.log + [entry for entry in seen.log if entry[1] == "undo"][-3:])


@pytest.mark.parametrize(
    ("tamper", "complaint", "mode"),
    [
        (walks_in_start_order, "out of order", "sequential"),
        (walks_in_start_order, "out of order", "parallel"),
        (walks_in_reverse_order_of_finish, "out of order", "sequential"),
        (does_not_wait_for_running_actions, "overlaps or precedes", "sequential"),
        (skips_the_step_that_failed, "lost or repeated", "sequential"),
        (repeats_an_undo, "lost or repeated", "sequential"),
    ],
)
def test_the_properties_reject_the_log_of_a_broken_engine(tamper, complaint, mode):
    @settings(max_examples=1000, phases=[Phase.generate], report_multiple_bugs=False)
    @given(**CASES | {"tree": workflows(threads=False)})
    def search(tree, faults, terminate, options):
        try:
            asyncio.run(play(tree, faults, terminate, options | {"rollback_mode": mode}, tamper))
        except AssertionError as failure:
            if complaint in str(failure):
                raise

    with pytest.raises(AssertionError, match=complaint):
        search()
