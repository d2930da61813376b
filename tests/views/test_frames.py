import asyncio
import re
import threading
from pathlib import Path

import pandas as pd
import pytest
from view_sagas import blink_and_wait, nothing, order, race, raises, run_workflow, takes, text_of

import nbsaga
from nbsaga._engine import journal as journal_module
from nbsaga._views import frames
from nbsaga._views.trace import owed

TEXT, INT, TIME, SPAN = "string", "Int64", "datetime64[us, UTC]", "timedelta64[us]"
DTYPES = {
    "steps": {
        "step": TEXT,
        "occurrence": INT,
        "kind": TEXT,
        "start_order": INT,
        "finish_order": INT,
        "rollback_order": INT,
        "status": TEXT,
        "attempts": INT,
        "started_at": TIME,
        "duration": SPAN,
        "output": TEXT,
        "error": TEXT,
        "rollback_status": TEXT,
        "rollback_attempts": INT,
        "rollback_started_at": TIME,
        "rollback_duration": SPAN,
        "rollback_error": TEXT,
        "key": TEXT,
    },
    "attempts": {
        "step": TEXT,
        "occurrence": INT,
        "phase": TEXT,
        "attempt": INT,
        "outcome": TEXT,
        "started_at": TIME,
        "duration": SPAN,
        "error": TEXT,
        "fault": TEXT,
    },
    "journal": {
        "seq": INT,
        "time": TIME,
        "event": TEXT,
        "step": TEXT,
        "occurrence": INT,
        "phase": TEXT,
        "attempt": INT,
        "detail": TEXT,
    },
    "runs": {
        "status": TEXT,
        "started_at": TIME,
        "duration": SPAN,
        "rollback_duration": SPAN,
        "steps": INT,
        "undone": INT,
        "failed_step": TEXT,
        "error": TEXT,
        "faults": TEXT,
        "seed": INT,
    },
}


def values(column):
    return [None if pd.isna(value) else value for value in column]


def seconds(column):
    return [None if pd.isna(value) else round(value.total_seconds()) for value in column]


async def empty(step):
    pass


async def awkward(step):
    itself = []
    itself.append(itself)
    await step.do("caf\udce9.txt", lambda: itself, rollback=nothing)
    await step.do('a,"b"\n\0', raises(ValueError("\udce9\r\n")), rollback=nothing)


def ages(centuries):
    async def workflow(step):
        for _ in range(centuries):
            await step.sleep("wait", 36_000 * 86_400)

    return workflow


HISTORIES = {
    "no run": list,
    "no step": lambda: [run_workflow(empty)],
    "success": lambda: [run_workflow(order)],
    "mixed": lambda: [
        run_workflow(order, faults=["ship", "undo:charge"], seed=3),
        run_workflow(blink_and_wait),
    ],
    "awkward text": lambda: [run_workflow(awkward)],
    "past the year 9999": lambda: [run_workflow(ages(90))],
}


@pytest.mark.parametrize("runs", HISTORIES)
@pytest.mark.parametrize("name", DTYPES)
def test_every_frame_has_its_fixed_dtypes_and_saves(name, runs, tmp_path):
    frame = getattr(nbsaga.History(HISTORIES[runs]()), name)
    expected = {"run_id": TEXT, "saga": TEXT, **DTYPES[name]}
    assert [(column, str(dtype)) for column, dtype in frame.dtypes.items()] == list(expected.items())
    frame.to_parquet(tmp_path / "frame.parquet")
    pd.testing.assert_frame_equal(pd.read_parquet(tmp_path / "frame.parquet"), frame)
    frame.to_csv(tmp_path / "frame.csv")
    assert len(pd.read_csv(tmp_path / "frame.csv")) == len(frame)


def test_undo_order_follows_start_order_and_a_failed_step_finishes_too():
    steps = run_workflow(race).steps
    assert values(steps["start_order"]) == [1, 2, 3, 4]
    assert values(steps["finish_order"]) == [3, 1, 2, 4]
    assert values(steps["rollback_order"]) == [3, 2, 1, None]
    assert values(steps["rollback_status"]) == ["undone", "undone", "undone", None]
    assert values(steps["error"]) == [None, None, None, "ValueError: no funds"]


def test_step_spans_its_retries_and_each_attempt_has_its_own_row():
    run = run_workflow(order, faults="ship:lost-reply:1")
    assert seconds(run.steps["duration"]) == [1, 2, 1, 32]
    assert values(run.steps["output"]) == ["{'sku': 7}", None, None, None]
    assert run.steps["error"].isna().all()
    ship = run.attempts.query("step == 'ship'")
    assert values(ship["attempt"]) == [1, 2]
    assert values(ship["outcome"]) == ["error", "ok"]
    assert seconds(ship["started_at"].diff()) == [None, 31]
    assert ship["fault"].iloc[0].startswith("ship:lost-reply")
    assert pd.isna(ship["fault"].iloc[1])


def test_stuck_run_shows_what_is_owed_and_a_later_walk_adds_to_it():
    run = run_workflow(order, faults=["ship", "undo:charge"])
    assert values(run.steps["rollback_status"]) == ["owed", "failed", None, "undone"]
    assert values(run.steps["rollback_order"]) == [None, 2, None, 1]
    assert run.steps["rollback_error"][1].startswith("InjectedError")
    assert owed(run._journal) == [("charge", 1), ("reserve", 1)]

    run.rollback(skip=["reserve"])
    assert values(run.steps["rollback_status"]) == ["skipped", "undone", None, "undone"]
    assert values(run.steps["rollback_attempts"]) == [0, 3, 0, 1]
    assert seconds(run.steps["rollback_duration"]) == [None, 12, None, 1]
    assert run.steps["rollback_error"].isna().all()
    assert owed(run._journal) == []


def test_time_that_a_run_lay_stuck_is_in_no_duration():
    run = run_workflow(order, faults=["ship", "undo:charge"])
    events, first_walk = run._journal.events, len(run._journal.events)
    run.rollback()
    events[first_walk:] = [event._replace(time=event.time + 3600 * 10**9) for event in events[first_walk:]]
    runs = frames.runs_frame([run._journal])
    assert seconds(runs["rollback_duration"]) == [14]
    assert seconds(runs["duration"]) == [48]
    assert seconds(frames.steps_frame([run._journal])["rollback_duration"]) == [1, 12, None, 1]


def test_runs_frame_sums_up_each_run():
    runs = nbsaga.History(
        [run_workflow(order), run_workflow(order, faults=["ship", "undo:charge"], seed=7)]
    ).runs
    assert values(runs["status"]) == ["complete", "stuck"]
    assert values(runs["steps"]) == [4, 4]
    assert values(runs["undone"]) == [0, 1]
    assert values(runs["failed_step"]) == [None, "ship"]
    assert values(runs["faults"]) == ["", "undo:charge, ship"]
    assert seconds(runs["rollback_duration"]) == [None, 11]
    assert runs["seed"][1] == 7


def test_journal_names_the_right_step_in_each_run_of_a_history():
    runs = [run_workflow(race), run_workflow(empty), run_workflow(blink_and_wait)]
    journal = nbsaga.History(runs).journal
    pd.testing.assert_frame_equal(journal, pd.concat([run.journal for run in runs], ignore_index=True))
    last = journal[journal["run_id"] == runs[2].id]
    assert values(last["seq"]) == list(range(1, len(last) + 1))
    assert values(last.query("event == 'undo_done'")["step"]) == ["verify", "write", "open"]
    assert values(last.query("event == 'step_started'")["detail"]) == [None, None, "sleep 1 h", None]
    assert values(last.iloc[-1][["event", "step", "detail"]]) == ["run_ended", None, "rolled_back"]


def test_times_are_utc_now_and_stay_right_centuries_ahead():
    before = pd.Timestamp.now("UTC")
    steps = run_workflow(ages(6)).steps
    assert abs(steps["started_at"][0] - before) < pd.Timedelta(minutes=1)
    assert steps["started_at"][5].year - before.year in (492, 493)
    assert steps["duration"].dt.days.tolist() == [36_000] * 6


def test_live_run_leaves_what_has_not_ended_missing():
    async def workflow(step):
        await step.do("first", nothing, rollback=nothing)
        await step.wait_for_event("approval", type="approved")

    async def main():
        run = nbsaga.saga(workflow).start()
        await asyncio.sleep(0.01)
        seen = run.steps, run.attempts, nbsaga.History([run]).runs
        run.send_event("approved")
        await run
        return seen

    steps, attempts, runs = asyncio.run(main())
    assert values(steps["status"]) == ["complete", "running"]
    assert values(steps["finish_order"]) == [1, None]
    assert steps["duration"].isna().tolist() == [False, True]
    assert values(attempts["outcome"]) == ["ok", None]
    assert values(runs.iloc[0][["status", "duration"]]) == ["running", None]


def test_late_result_is_the_output_of_a_step_that_timed_out():
    async def workflow(step):
        late = lambda: threading.Event().wait(0.05) or "vm-1"  # noqa: E731
        await step.do("create", late, rollback=nothing, thread=True, config={"timeout": "5 ms"})

    run = nbsaga.saga(workflow).run()
    assert values(run.steps.iloc[0][["status", "output", "rollback_status"]]) == [
        "failed",
        "'vm-1'",
        "undone",
    ]
    assert values(run.attempts["outcome"]) == ["timeout", "ok"]


def test_step_that_was_never_admitted_is_not_owed():
    async def workflow(step):
        step.do("running", takes(5), rollback=raises(OSError("down")))
        step.do("queued", nothing, rollback=nothing)
        raise ValueError

    run = nbsaga.saga(workflow, max_concurrency=1).run(virtual_time=True)
    assert values(run.steps["attempts"]) == [1, 0]
    assert owed(run._journal) == [("running", 1)]


def test_manual_lists_every_column_and_event():
    manual = (Path(__file__).parents[2] / "docs" / "frames.md").read_text(encoding="utf-8")
    listed = re.findall(r"^    (\w+(?:, \w+)?) +[n0]\b", journal_module.__doc__, re.MULTILINE)
    events = [event for line in listed for event in line.split(", ")]
    assert len(events) > 20
    names = [*events, *(column for columns in DTYPES.values() for column in columns)]
    assert [name for name in names if f"`{name}`" not in manual] == []


def test_runs_frame_names_a_wildcard_fault_by_the_steps_that_it_struck():
    run = run_workflow(race, faults=[nbsaga.Fault("*i*", "slow", delay=1), "undo:s*:lost-reply"])
    assert nbsaga.History([run]).runs["faults"][0] == "undo:slow:lost-reply, quick:slow, middling:slow"


def test_thread_that_blocks_the_walk_is_owed_nothing_if_it_has_no_handler():
    release = threading.Event()

    async def workflow(step):
        await step.do("create", nothing, rollback=nothing)
        await step.do("fill", lambda: release.wait(30), thread=True, config={"timeout": "5 ms"})

    try:
        run = nbsaga.saga(workflow, grace="5 ms").run()
    finally:
        release.set()
    assert values(run.steps["rollback_status"]) == ["owed", None]
    assert "Had not stopped: fill. Still owed: create." in text_of(run)
