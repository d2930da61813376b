import asyncio
from collections import Counter

from hypothesis import given, settings
from hypothesis import strategies as st
from view_sagas import html_of, text_of

import nbsaga
from nbsaga._engine.journal import Journal
from nbsaga._views.timeline import timeline_html

STEP = st.fixed_dictionaries(
    {
        "takes": st.sampled_from([0, 1, 5, 3600]),
        "failures": st.integers(0, 3),
        "undo_failures": st.none() | st.integers(0, 3),
    }
)
RETRIES = {"retries": {"limit": 2, "delay": 2}, "timeout": "1 minute"}


@settings(max_examples=100)
@given(
    stages=st.lists(st.lists(STEP, min_size=1, max_size=3), min_size=1, max_size=3),
    mode=st.sampled_from(["sequential", "parallel"]),
    on_error=st.sampled_from(["stop", "continue"]),
    width=st.sampled_from([None, 2]),
)
def test_frames_and_timeline_tell_what_really_ran(stages, mode, on_error, width):
    calls, undo_calls, in_effect = Counter(), Counter(), set()

    def start(step, takes, failures, undo_failures):
        async def action(ctx):
            calls[ctx.occurrence] += 1
            if undo_failures is not None:
                in_effect.add(ctx.occurrence)
            await nbsaga.sleep(takes)
            if ctx.attempt <= failures:
                raise OSError("refused")

        async def handler(ctx):
            undo_calls[ctx.occurrence] += 1
            await nbsaga.sleep(takes)
            if ctx.rollback_attempt <= undo_failures:
                raise OSError("refused")
            in_effect.remove(ctx.occurrence)

        return step.do("call", action, rollback=None if undo_failures is None else handler)

    async def workflow(step):
        for stage in stages:
            await asyncio.gather(*[start(step, **plan) for plan in stage])
        raise ValueError("at the end")

    options = {"rollback_mode": mode, "on_rollback_error": on_error, "max_concurrency": width}
    run = nbsaga.saga(workflow, config=RETRIES, rollback_config=RETRIES, **options).run(virtual_time=True)

    steps = run.steps.set_index("occurrence")
    assert Counter(steps["attempts"].to_dict()) == calls
    assert Counter(steps["rollback_attempts"].to_dict()) == undo_calls
    assert steps["rollback_order"].dropna().sort_values().index.tolist() == list(undo_calls)
    assert [occurrence for _, occurrence in run.owed] == sorted(in_effect, reverse=True)
    assert ("Still owed" in text_of(run)) == ("Still owed" in html_of(run)) == bool(in_effect)

    so_far = Journal(run.id, "halfway", 0)
    so_far.events = run._journal.events[: len(run._journal.events) * 2 // 3]
    assert "Finish with" not in timeline_html(so_far)
