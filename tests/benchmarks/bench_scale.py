"""How time and memory grow with the job, and what frames, kept runs and the import cost."""

import asyncio
import gc
import os
import subprocess
import sys
import tempfile
import time
import tracemalloc
from functools import partial

from kernels import Kernel
from timing import best_of

import nbsaga


async def act():
    pass


async def waits():
    await asyncio.sleep(0)


async def in_a_row(step, n, fails=True):
    for _ in range(n):
        await step.do("a", act, rollback=act)
    if fails:
        raise ValueError


async def side_by_side(step, n):
    await asyncio.gather(*(step.do("a", waits, rollback=waits) for _ in range(n)))
    raise ValueError


async def on_the_clock(step, n):
    await asyncio.gather(*(step.do("a", partial(nbsaga.sleep, 1 + k), rollback=act) for k in range(n)))
    raise ValueError


def one_run(workflow, n, **options):
    run = nbsaga.saga(workflow, **options).run({"n": n}, virtual_time=workflow is on_the_clock)
    assert run.status == "rolled_back"
    return run


def many_runs(n, **options):
    saga = nbsaga.saga(in_a_row, **options)
    return nbsaga.History(saga.run({"n": 5}) for _ in range(n))


def peak_bytes(work):
    gc.collect()
    tracemalloc.start()
    work()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return peak


def growth():
    figures = {}
    for mode in ("sequential", "parallel"):
        jobs = {
            "steps": (partial(one_run, in_a_row, rollback_mode=mode), 10_000),
            "runs": (partial(many_runs, rollback_mode=mode), 1000),
            "parallel steps": (partial(one_run, side_by_side, rollback_mode=mode), 500),
            "parallel steps on virtual time": (partial(one_run, on_the_clock, rollback_mode=mode), 500),
        }
        for name, (job, n) in jobs.items():
            small, large = partial(job, n), partial(job, 10 * n)
            took = best_of({"small": small, "large": large}, rounds=3)
            label = f"{10 * n:,} / {n:,} {name}, {mode} rollback"
            figures[f"{label}: time"] = took["large"] / took["small"]
            gc.disable()
            took = best_of({"small": small, "large": large}, rounds=3)
            gc.enable()
            figures[f"{label}: time, collector off"] = took["large"] / took["small"]
            figures[f"{label}: memory"] = peak_bytes(large) / peak_bytes(small)
    return figures


def cpu_time(work):
    gc.collect()
    began = time.process_time()
    return work(), time.process_time() - began


def frames():
    figures, saga = {}, nbsaga.saga(in_a_row)
    saga.run({"n": 1}).steps  # noqa: B018 (imports pandas)
    jobs = {
        "one run of 100,000 steps": lambda: saga.run({"n": 100_000, "fails": False}),
        "10,000 runs": lambda: many_runs(10_000),
    }
    for name, job in jobs.items():
        runs, running = cpu_time(job)
        names = ["steps", "attempts", "journal", *["runs"] * isinstance(runs, nbsaga.History)]
        first, second = ([cpu_time(partial(getattr, runs, each))[1] for each in names] for _ in range(2))
        figures[f"{name}: the slowest frame / the running"] = max(first) / running
        figures[f"{name}: all frames / the running"] = sum(first) / running
        figures[f"{name}: second access / first"] = sum(second) / sum(first)
    return figures


def saving():
    with tempfile.TemporaryDirectory() as folder:
        path = os.path.join(folder, "runs.parquet")
        many_runs(1).save(path)
        nbsaga.History.load(path)  # imports pyarrow
        history, running = cpu_time(partial(many_runs, 10_000))
        history = nbsaga.History(nbsaga.Run(run._journal) for run in history)  # as a notebook keeps them
        _, saved_in = cpu_time(partial(history.save, path))
        loaded, loaded_in = cpu_time(partial(nbsaga.History.load, path))
        for name in ("runs", "steps", "attempts", "journal"):
            assert getattr(loaded, name).equals(getattr(history, name))
        return {
            "10,000 runs: saving / the running": saved_in / running,
            "10,000 runs: loading / the running": loaded_in / running,
            "10,000 runs: the file, MB": os.path.getsize(path) / 1e6,
        }


def frames_held_by_cells():
    with Kernel() as kernel:
        kernel.ok("%load_ext nbsaga\nimport numpy, pandas, weakref\nmade = []")
        kernel.ok(
            "def make():\n"
            "    made.append(weakref.ref(frame := pandas.DataFrame(numpy.ones((2_500_000, 10)))))\n"
            "    return frame"
        )
        for _ in range(20):
            kernel.ok("%%saga load\nawait step.do('make', make, rollback=lambda: None)")
        return kernel.value("sum(frame() is not None for frame in made)")


def import_seconds():
    code = "import asyncio, time; t = time.perf_counter(); import nbsaga; print(time.perf_counter() - t)"
    with tempfile.TemporaryDirectory() as cache:  # an installed package has its bytecode compiled
        env = {**os.environ, "PYTHONPYCACHEPREFIX": cache, "PYTHONDONTWRITEBYTECODE": ""}
        return min(float(subprocess.check_output([sys.executable, "-c", code], env=env)) for _ in range(10))


def measure():
    return {
        **growth(),
        **frames(),
        **saving(),
        "200 MB frames alive after 20 runs of a cell": frames_held_by_cells(),
        "import nbsaga after asyncio, ms": import_seconds() * 1000,
    }
