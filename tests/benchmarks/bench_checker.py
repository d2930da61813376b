"""How long an exhaustive check takes, what one scenario costs, and what it leaves in memory."""

import asyncio
import gc
import logging
import tracemalloc
from importlib.util import find_spec
from time import process_time

import nbsaga


def ledger(steps, **options):
    names = [f"step {number}" for number in range(steps)]

    async def workflow(step, done):
        for name in names:
            await step.do(name, lambda ctx: done.add(ctx.name), rollback=lambda ctx: done.discard(ctx.name))

    return nbsaga.saga(workflow, **options)


def check(saga, **options):
    options |= {"setup": lambda: {"done": set()}, "observe": lambda world: world["done"]}
    report = asyncio.run(nbsaga.check_async(saga, progress=lambda done, total: None, **options))
    report.raise_if_failed()
    return report


def fastest(work, repeats):
    times = []
    for _ in range(repeats):
        began = process_time()
        result = work()
        times.append(process_time() - began)
    return min(times), result


def spakky_seconds(steps, runs=300):
    """One plain run, in which no step fails."""
    from spakky.saga import AbstractSagaData, run_saga_flow, saga_flow, step

    done = set()

    def transaction(name):
        async def act(data):
            done.add(name)

        async def undo(data):
            done.discard(name)

        return step(act, compensate=undo)

    class Data(AbstractSagaData):
        pass

    flow = saga_flow(*(transaction(f"step {number}") for number in range(steps)))

    async def run_all():
        for _ in range(runs):
            await run_saga_flow(flow, Data())

    logging.getLogger("spakky").setLevel(logging.ERROR)
    seconds, _ = fastest(lambda: asyncio.run(run_all()), 5)
    assert len(done) == steps
    return seconds / runs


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
    for steps in (5, 20):
        seconds, report = fastest(lambda: check(ledger(steps)), 5)
        runs = len(report.scenarios)
        figures[f"check, {steps} steps, two faults (s)"] = seconds
        figures[f"check, {steps} steps, two faults (runs)"] = runs
        figures[f"check, {steps} steps, one scenario (µs)"] = seconds / runs * 1e6
        if find_spec("spakky"):
            figures[f"check, {steps} steps, one scenario / a spakky-saga run"] = (
                seconds / runs / spakky_seconds(steps)
            )
        seconds, report = fastest(lambda: check(ledger(steps, **retries)), 1)
        figures[f"check, {steps} steps that all retry, two faults (s)"] = seconds
        figures[f"check, {steps} steps that all retry, two faults (runs)"] = len(report.scenarios)
    for max_faults in (1, 2):
        peak, kept, runs = peak_bytes(ledger(20), max_faults)
        figures[f"check, 20 steps, {runs:,} runs, peak memory (KB)"] = peak / 1000
        figures[f"check, 20 steps, {runs:,} runs, kept by the report (KB)"] = kept / 1000
    return figures


if __name__ == "__main__":
    for label, figure in measure().items():
        print(f"{label:<66}{figure:>12,.3f}")
