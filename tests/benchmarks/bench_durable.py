"""A durable step against a plain DBOS step, on the same database."""

import multiprocessing
import sys
import tempfile
import time
from pathlib import Path
from statistics import median

import nbsaga
from nbsaga import durable

sys.path.append(str(Path(__file__).parents[1] / "durable"))
from postgres_server import PostgresServer, find_binaries

STEPS = 300
RUNS = 1000
ROUNDS = 7


def seconds(work):
    """By the wall clock: the wait for the disk and the server is most of the cost."""
    began = time.perf_counter()
    work()
    return time.perf_counter() - began


def define():
    @nbsaga.saga
    async def chain(step, steps):
        for number in range(steps):
            await step.do("add", lambda: number + 1, rollback=lambda: None)

    return chain


def serve(url, barrier):
    with durable.connect(url) as db:
        barrier.wait()
        db.work(define(), until_idle=True)


def runs_a_second(db, url, workers):
    """From the first run's start to the last one's end, on a full queue."""
    chain, context = define(), multiprocessing.get_context("spawn")
    for _ in range(RUNS):
        db.submit(chain, {"steps": 3})
    barrier = context.Barrier(workers)
    processes = [context.Process(target=serve, args=(url, barrier)) for _ in range(workers)]
    for process in processes:
        process.start()
    for process in processes:
        process.join()
    runs = db.history(limit=RUNS).runs
    assert (runs["status"] == "complete").all()
    return RUNS / ((runs["started_at"] + runs["duration"]).max() - runs["started_at"].min()).total_seconds()


def measure_on(name, url):
    from dbos import DBOS

    chain = define()
    with durable.connect(url) as db:
        DBOS(config={"name": "benchmark", "system_database_url": url, "log_level": "ERROR"})

        @DBOS.step()
        def add(number):
            return number + 1

        @DBOS.workflow()
        def plain(steps):
            for number in range(steps):
                add(number)

        DBOS.listen_queues([])
        DBOS.launch()
        try:
            rounds = [
                (seconds(lambda: db.run(chain, {"steps": STEPS}).result()), seconds(lambda: plain(STEPS)))
                for _ in range(ROUNDS)
            ]
        finally:
            DBOS.destroy(destroy_registry=True)
        long_run = db.run(chain, {"steps": STEPS * 10})
        replay = seconds(lambda: db.run(define(), id=long_run.id).result())
        submit = seconds(lambda: [db.submit(chain, {"steps": 3}) for _ in range(RUNS)])
        db.work(chain, until_idle=True)
        rates = {workers: runs_a_second(db, url, workers) for workers in (1, 2, 4)}
    return {
        f"{name}: durable step (ms)": median(ours for ours, _ in rounds) / STEPS * 1000,
        f"{name}: plain DBOS step (ms)": median(theirs for _, theirs in rounds) / STEPS * 1000,
        f"{name}: durable step / plain DBOS step": median(ours / theirs for ours, theirs in rounds),
        f"{name}: replayed step (ms)": replay / (STEPS * 10) * 1000,
        f"{name}: submit (ms)": submit / RUNS * 1000,
    } | {f"{name}: 3-step runs a second, workers: {workers}": rate for workers, rate in rates.items()}


def measure() -> dict[str, float]:
    with tempfile.TemporaryDirectory() as folder:
        figures = measure_on("SQLite", f"sqlite:///{folder}/runs.sqlite")
    if find_binaries() is not None:
        with PostgresServer() as server:
            figures |= measure_on("Postgres", server.new_url())
    return figures
