"""What a check costs, in calls of the user's code."""

from collections import Counter

import pytest

import nbsaga

RETRIES = {"config": {"retries": 2}, "rollback_config": {"retries": 2}}


def cost(steps, options, **check_options):
    calls = Counter()

    def counted(name, result):
        calls[name] += 1
        return result

    async def workflow(step, done):
        for number in range(steps):
            await step.do(
                f"step {number}",
                lambda ctx: counted("action", done.add(ctx.key)),
                rollback=lambda ctx: counted("undo", done.discard(ctx.key)),
            )

    report = nbsaga.check(
        nbsaga.saga(workflow, **options),
        setup=lambda: counted("setup", {"done": set()}),
        observe=lambda world: counted("observe", world["done"]),
        **check_options,
    )
    assert report.ok
    return calls, report


@pytest.mark.parametrize(("options", "most"), [({}, 5_500), (RETRIES, 18_500)])
def test_twenty_steps_take_few_calls(options, most):
    assert cost(20, options)[0].total() < most


@pytest.mark.parametrize("options", [{}, RETRIES, {**RETRIES, "rollback_mode": "parallel"}])
def test_runs_grow_in_line_with_the_steps(options):
    assert cost(12, options)[0]["setup"] < 2.2 * cost(6, options)[0]["setup"]


def test_the_report_says_how_many_sets_its_runs_stood_for():
    (_, packed), (_, unpacked) = cost(4, {}), cost(4, {}, pack=False)
    pairs = len(unpacked.scenarios.query("purpose == 'faults' and size == 2"))
    runs = len(packed.scenarios.query("purpose == 'pack' or (purpose == 'faults' and size == 2)"))
    assert f"All {pairs} pairs of failures, in {runs} runs that stood for them." in str(packed)
