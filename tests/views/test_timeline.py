import asyncio
import html
import re
import subprocess
import sys
import threading

import pytest
from view_sagas import (
    blink_and_wait,
    html_of,
    many,
    nothing,
    order,
    race,
    raises,
    run_workflow,
    takes,
    text_of,
)

import nbsaga
from nbsaga._engine.journal import Journal
from nbsaga._views.markup import duration_text
from nbsaga._views.summary import history_html, history_text
from nbsaga._views.timeline import timeline_html, timeline_text

HOSTILE = '<img src=x onerror="alert(1)">'


def shown(page):
    return html.unescape(re.sub("<[^>]*>", "", page))


def both(run, **options):
    return [shown(html_of(run, **options)), text_of(run, **options)]


def bars(run):
    """For each row, the (left, width) of its bars, in percent of the axis."""
    pattern = r'class="nbsaga-bar"[^>]*?left:([\d.]+)%;width:([\d.]+)%'
    rows = html_of(run).split('class="nbsaga-row"')[1:]
    return [[(float(left), float(width)) for left, width in re.findall(pattern, row)] for row in rows]


def test_verdict_names_the_cause_the_undos_and_what_stays():
    for text in both(run_workflow(order, faults="ship:lost-reply")):
        assert "ship failed with InjectedError" in text
        assert "3 undos ran; nothing is owed. Steps with no undo: email." in text
        for mark in ("injected lost-reply", "no undo", "in case it took effect", "virtual time"):
            assert mark in text


def test_success_shows_its_output_and_no_word_of_a_rollback():
    for text in both(nbsaga.saga(race_won).run()):
        assert "2 steps completed, 1 failure caught" in text
        assert "'done'" in text
        assert "rollback" not in text and "to undo" not in text
        assert "virtual" not in text


async def race_won(step):
    await step.do("first", nothing, rollback=nothing)
    await asyncio.gather(step.do("optional", raises(OSError())), return_exceptions=True)
    await step.do("last", nothing)
    return "done"


def test_stuck_run_names_what_is_owed_and_the_command():
    run = run_workflow(order, faults=["ship", "undo:charge"])
    for text in both(run, handle="run"):
        assert "Still owed: charge, reserve. Finish with run.rollback()" in text
    assert "Finish with" not in text_of(run, handle="")


@pytest.mark.parametrize("run_id", [None, 'it\'s "odd" \\ <b>'])
def test_command_in_the_verdict_finishes_the_run(run_id):
    run = run_workflow(order, faults=["ship", "undo:charge"], id=run_id)
    command = text_of(run).splitlines()[0].partition("Finish with ")[2]
    assert command in shown(html_of(run))
    eval(command, {"nbsaga": nbsaga})
    assert run.status == "rolled_back"
    assert "Finish with" not in text_of(run)


def test_text_rows_give_start_and_undo_numbers_side_by_side():
    rows = [line.split()[:3] for line in text_of(run_workflow(race)).splitlines()[2:5]]
    assert rows == [["1", "3", "slow"], ["2", "2", "quick"], ["3", "1", "middling"]]


def test_long_names_that_differ_only_at_their_end_stay_apart():
    names = [f"{'replicate the customer tables ' * 4}to eu-west-{number}" for number in (1, 2)]
    run = many(names)
    for text in both(run):
        assert "to eu-west-1" in text and "to eu-west-2 #2 failed" in text


def test_an_undo_that_got_no_output_says_so():
    assert "got None as ctx.output" in html_of(run_workflow(order, faults="ship:lost-reply"))
    assert "got None as ctx.output" not in html_of(run_workflow(order, faults="email"))


def test_an_error_of_several_lines_reads_as_one():
    def fail():
        raise ValueError("first\nsecond")

    async def workflow(step):
        await step.do("a", fail)

    assert "error: ValueError: first · second" in timeline_text(nbsaga.saga(workflow).run()._journal)


def test_bars_are_to_scale_when_they_can_be():
    slow, quick, middling, _ = (row[0][1] for row in bars(run_workflow(race)))
    assert slow / quick == pytest.approx(3, rel=0.1)
    assert middling / quick == pytest.approx(2, rel=0.1)


def test_instant_steps_stay_wide_and_in_order_beside_an_hour():
    (opened, unopened), (written, unwritten), (slept,), (verified, unverified) = bars(
        run_workflow(blink_and_wait)
    )
    in_time = [opened, written, slept, verified, unverified, unwritten, unopened]
    assert in_time == sorted(in_time)
    assert min(width for _, width in in_time) > 1.5
    assert slept[1] < 40


def test_live_run_counts_down_to_its_retry_and_says_what_it_waits_for():
    async def workflow(step):
        await asyncio.gather(
            step.do("charge", raises(OSError("busy")), config={"retries": {"limit": 1, "delay": 60}}),
            step.wait_for_event("approval", type="approved"),
        )

    async def main():
        run = nbsaga.saga(workflow).start()
        await asyncio.sleep(0.01)
        clock, failed_at = run._journal.now, run._journal.events[-1][0]
        run._journal.now = lambda: failed_at + 17_500_000_000
        texts = both(run)
        run._journal.now = clock
        run.terminate()
        await run
        return texts

    for text in asyncio.run(main()):
        assert "charge: retry in 43 s. approval: waiting for approved." in text
        assert "OSError: busy" in text


@pytest.mark.parametrize(
    "faults", [[], ["ship:late", "reserve:slow", "undo:charge:timeout"], ["ship", "undo:*"]]
)
def test_every_moment_of_a_run_can_be_drawn(faults):
    run = run_workflow(order, faults=faults)
    run.rollback()
    so_far = Journal("id", "order", 0)
    for event in [None, *run._journal.events]:
        so_far.events += [event] if event else []
        started = sum(entry[1] == "step_started" for entry in so_far.events)
        assert timeline_html(so_far).count('class="nbsaga-row"') == started
        assert so_far.status.replace("_", " ") in timeline_text(so_far).splitlines()[0]


def test_hostile_text_is_shown_as_text():
    async def workflow(step):
        await step.do(HOSTILE + "\x1b[2J\u202e", lambda: HOSTILE, rollback=raises(OSError(HOSTILE)))
        await step.do("next\udce9", raises(ValueError(HOSTILE + "\x07\r")))

    run = nbsaga.saga(workflow, name=HOSTILE).run(id=HOSTILE)
    for page in (html_of(run, handle=HOSTILE), history_html([run._journal])):
        assert "<img" not in page
        assert '"alert' not in page
        assert HOSTILE in shown(page)
        assert page.replace("\n", "").isprintable()
    for text in (text_of(run), history_text([run._journal])):
        assert text.replace("\n", "").isprintable()
    assert HOSTILE + r"\x1b[2J\u202e" in text_of(run)


def test_run_with_a_sensitive_step_shows_neither_output():
    async def workflow(step):
        return (await step.do("login", lambda: "hunter2", sensitive=True)).upper()

    for text in both(run_workflow(workflow)):
        assert "hunter2" not in text.lower()
        assert "<redacted>" in text


def letters(number):
    return "".join(chr(ord("a") + int(digit)) for digit in str(number))


LARGE = {
    "repeated": (lambda: many(["write"] * 9_999), "write ×10,000"),
    "alternating": (lambda: many(["read", "write"] * 5_000), "read ×5,000"),
    "numbered": (lambda: many([f"host-{index}" for index in range(9_999)]), "host-* ×10,000"),
    "distinct": (lambda: many([letters(index) for index in range(9_999)]), "other steps ×9,980"),
    "thousands fail": (lambda: many(["write"] * 9_999, fails=lambda i: i % 2 and OSError(i)), "5,000 failed"),
}


@pytest.mark.parametrize("shape", LARGE)
def test_ten_thousand_steps_are_small_and_keep_their_failed_step(shape):
    make, expected = LARGE[shape]
    run = make()
    assert len(html_of(run).encode()) < 100_000
    for text in both(run):
        assert expected in text
        assert text.count("OSError: disk full") >= 2  # in the verdict, and on the step's own row


def test_rare_error_is_not_lost_among_a_common_one():
    run = many(["write"] * 1000, fails=lambda index: KeyError("rare") if index == 700 else OSError("common"))
    assert "KeyError: 'rare'" in text_of(run)


def test_thousands_of_attempts_show_the_first_and_the_last():
    async def workflow(step):
        retries = {"limit": 4_999, "delay": 1, "backoff": "constant"}
        await step.do(
            "poll", lambda ctx: raises(OSError(f"try {ctx.attempt}!"))(), config={"retries": retries}
        )

    page = html_of(run_workflow(workflow))
    assert len(page) < 30_000
    assert all(text in page for text in ("try 1!", "try 5000!", "5,000 attempts", "4,988 more"))


@pytest.mark.parametrize(("names", "repeats"), [(30, 1), (40, 5)])
def test_size_is_bounded_when_every_text_is_long_and_everything_is_retried(names, repeats):
    retries = {"retries": {"limit": 14, "delay": 1}}

    async def workflow(step):
        for index in range(names * repeats):
            error = type(letters(index), (Exception,), {})('"' * 1000)
            name = letters(index % names) + '"' * 250
            await asyncio.gather(step.do(name, raises(error), rollback=raises(error)), return_exceptions=True)
        await step.do("last", takes(1))

    saga = nbsaga.saga(workflow, config=retries, rollback_config=retries, on_rollback_error="continue")
    page = html_of(saga.run(faults="last", virtual_time=True))
    assert len(page.encode()) < 260_000
    assert "last failed with InjectedError" in shown(page)


def test_history_summary_is_bounded_and_keeps_an_old_stuck_run_in_sight():
    stuck = run_workflow(order, faults=["ship", "undo:charge"])
    journals = [stuck._journal, *[run_workflow(order)._journal] * 9_999]
    assert len(history_html(journals)) < 30_000
    for text in (shown(history_html(journals)), history_text(journals)):
        assert all(part in text for part in ("10,000 runs", "9,999 complete", "1 stuck", stuck.id))
    assert history_text([]) == shown(history_html([])).strip() == "History of 0 runs"


@pytest.mark.parametrize(
    ("nanoseconds", "text"),
    [
        (0, "0 s"),
        (300, "<1 µs"),
        (41_260, "41.3 µs"),
        (999_700, "1 ms"),
        (59_960_000_000, "1 min"),
        (90_400_000_000, "1 min 30 s"),
        (3_599_900_000_000, "1 h"),
        (3_600_000_090_000, "1 h"),
        (10**400, ">1,000,000 y"),
    ],
)
def test_duration_text(nanoseconds, text):
    assert duration_text(nanoseconds) == text


def test_pictures_load_neither_pandas_nor_ipython():
    script = "import sys, nbsaga._views.timeline, nbsaga._views.summary; print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True).stdout
    assert "nbsaga._views.trace" in loaded.split()
    assert not {"pandas", "numpy", "IPython"} & set(loaded.split())


def test_failure_among_many_instant_steps_has_room_for_its_sign():
    (failure, _) = bars(many([letters(index) for index in range(29)]))[-1]
    assert failure[1] > 2.5


def test_time_before_the_first_step_takes_no_room():
    async def workflow(step):
        await nbsaga.sleep(60)
        await step.do("only", nothing)

    ((only,),) = bars(run_workflow(workflow))
    assert only[1] > 60


def test_a_live_view_counts_from_the_virtual_present():
    async def workflow(step):
        await step.sleep("first", "1 hour")
        return run._journal.now() - run._journal.events[0][0]

    async def main():
        nonlocal run
        run = nbsaga.saga(workflow).start(virtual_time=True)
        return await run

    run = None
    assert asyncio.run(main()).output >= 3600 * 10**9


@pytest.mark.parametrize("retries", [0, 1])
def test_a_run_that_waits_for_a_thread_says_so(retries):
    release = threading.Event()

    async def workflow(step):
        config = {"timeout": 0.01, "retries": {"limit": retries, "delay": 0}}
        await step.do("upload", release.wait, rollback=nothing, thread=True, config=config)

    async def main():
        run = nbsaga.saga(workflow).start()
        while "attempt_timeout" not in [event.name for event in run._journal.events]:
            assert "thread" not in text_of(run)
            await asyncio.sleep(0.001)
        waiting = text_of(run)
        release.set()
        return waiting, text_of(await run)

    waiting, ended = asyncio.run(main())
    assert "Waiting for a thread or task of upload." in waiting and "Waiting" not in ended
