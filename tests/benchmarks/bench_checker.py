"""How long an exhaustive check takes, what one scenario costs, and what it leaves in memory."""

import asyncio
import gc
import logging
import re
import tracemalloc
from importlib.util import find_spec
from time import process_time

from timing import best_of

import nbsaga


def ledger(steps, **options):
    names = [f"step {number}" for number in range(steps)]

    async def workflow(step, done):
        for name in names:
            await step.do(name, lambda ctx: done.add(ctx.name), rollback=lambda ctx: done.discard(ctx.name))

    return nbsaga.saga(workflow, **options)


def async_ledger(steps):
    names = [f"step {number}" for number in range(steps)]

    async def workflow(step, done):
        async def act(ctx):
            done.add(ctx.name)

        async def undo(ctx):
            done.discard(ctx.name)

        for name in names:
            await step.do(name, act, rollback=undo)

    return nbsaga.saga(workflow)


def check(saga, **options):
    options |= {"setup": lambda: {"done": set()}, "observe": lambda world: world["done"]}
    report = asyncio.run(nbsaga.check_async(saga, progress=lambda done, total: None, **options))
    report.raise_if_failed()
    return report


def spakky_runs(steps, failing):
    """A plain run for each item of `failing`: the number of the step that raises, or None."""
    from spakky.saga import AbstractSagaData, run_saga_flow, saga_flow, step

    done = set()

    def transaction(number, fails):
        async def act(data):
            if fails:
                raise ValueError("no funds")
            done.add(number)

        async def undo(data):
            done.discard(number)

        return step(act, compensate=undo)

    class Data(AbstractSagaData):
        pass

    flows = {at: saga_flow(*(transaction(n, n == at) for n in range(steps))) for at in set(failing)}

    async def run_all():
        for at in failing:
            done.clear()
            await run_saga_flow(flows[at], Data())
            assert len(done) == (steps if at is None else 0)

    return lambda: asyncio.run(run_all())


def failing_steps(report):
    """For each of a check's runs, the number of the step that failed, or None."""
    runs = report.scenarios
    return [
        None if status == "complete" else int(re.match(r"step (\d+)", faults)[1])
        for status, faults in zip(runs.status, runs.faults, strict=True)
    ]


def against_spakky(saga, steps, kind):
    """A scenario includes its setup, two looks at the world, the verdict, and resuming a stuck walk."""
    failing = failing_steps(check(saga))
    contestants = {"check": lambda: check(saga)}
    if find_spec("spakky"):
        contestants["that succeeds"] = spakky_runs(steps, [None] * len(failing))
        contestants["that fails at the same step and compensates"] = spakky_runs(steps, failing)
    logging.disable()  # the checker's runs log nothing either
    best = best_of(contestants, rounds=100 // steps)
    logging.disable(logging.NOTSET)
    seconds = best.pop("check")
    figures = {
        f"check, {steps} {kind} steps, two faults (s)": seconds,
        f"check, {steps} {kind} steps, two faults (runs)": len(failing),
        f"check, {steps} {kind} steps, one scenario (µs)": seconds / len(failing) * 1e6,
    }
    return figures | {
        f"  / a spakky-saga run {label} ({steps} {kind} steps)": seconds / best[label] for label in best
    }


def peak_bytes(saga, max_faults):
    gc.collect()
    tracemalloc.start()
    report = check(saga, max_faults=max_faults)
    peak = tracemalloc.get_traced_memory()[1]
    gc.collect()
    kept = tracemalloc.get_traced_memory()[0]
    tracemalloc.stop()
    return peak, kept, report._scenarios.count


def measure() -> dict[str, float]:
    figures = {}
    retries = {"config": {"retries": 2}, "rollback_config": {"retries": 2}}
    for steps in (5, 10, 20):
        figures |= against_spakky(ledger(steps), steps, "plain")
        figures |= against_spakky(async_ledger(steps), steps, "async")
    for steps in (5, 20):
        began = process_time()
        report = check(ledger(steps, **retries))
        figures[f"check, {steps} steps that all retry, two faults (s)"] = process_time() - began
        figures[f"check, {steps} steps that all retry, two faults (runs)"] = len(report.scenarios)
    for max_faults in (1, 2):
        peak, kept, runs = peak_bytes(ledger(20), max_faults)
        figures[f"check, 20 steps, {runs:,} runs, peak memory (KB)"] = peak / 1000
        figures[f"check, 20 steps, {runs:,} runs, kept by the report (KB)"] = kept / 1000
    return figures
