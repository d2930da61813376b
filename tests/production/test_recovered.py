"""A run that another process began, and died in."""

import asyncio
import os
import subprocess
import sys

import pytest
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter

import nbsaga
import nbsaga.durable


def make(on, die=lambda: None, first="a"):
    @nbsaga.saga(config={"retries": {"limit": 1, "delay": 0, "on": on}})
    async def job(step):
        await step.do(first, lambda: 1, rollback=lambda: None)
        await step.do("b", die)

    return job


@pytest.fixture
def db(tmp_path):
    url = f"sqlite:///{tmp_path}/runs.db"
    assert subprocess.run([sys.executable, __file__, url]).returncode == 9
    with nbsaga.durable.connect(url) as db:
        yield db


def test_only_what_follows_the_replay_is_heard_and_traced(db, heard):
    provider, exporter = TracerProvider(), InMemorySpanExporter()
    provider.add_span_processor(SimpleSpanProcessor(exporter))
    stop = nbsaga.otel.instrument(provider)
    with pytest.raises(nbsaga.ConfigError):
        db.run(make(OSError, first="renamed"), id="j")
    run = db.run(make(nbsaga.UnknownOutcomeError), id="j")
    stop()
    rows = list(enumerate(run.journal.event, 1))
    assert (run.status, heard[0].event) == ("complete", "recovered")
    assert [(each.seq, each.event) for each in heard] == rows[heard[0].seq - 1 :]
    attempt, whole = exporter.get_finished_spans()
    assert (attempt.name, whole.name, attempt.parent) == ("do b", "saga job", whole.context)


def test_a_run_that_is_only_handed_over_has_no_failed_span(tmp_path):
    @nbsaga.saga
    async def job(step):
        await step.do("a", lambda: 1, rollback=lambda: None)
        await step.sleep("nap", "1 hour")

    async def start_and_close():
        with nbsaga.durable.connect(f"sqlite:///{tmp_path}/runs.db") as db:
            run = db.start(job)
            while len(run.steps) < 2:
                await asyncio.sleep(0.01)
            await asyncio.to_thread(db.close)
        await run

    provider, exporter = TracerProvider(), InMemorySpanExporter()
    provider.add_span_processor(SimpleSpanProcessor(exporter))
    stop = nbsaga.otel.instrument(provider)
    asyncio.run(start_and_close())
    stop()
    whole = exporter.get_finished_spans()[-1]
    assert (whole.name, whole.attributes["nbsaga.status"], whole.status.is_ok) == (
        "saga job",
        "running",
        True,
    )


def test_an_attempt_that_a_crash_cut_short_is_judged_by_on(db):
    run = db.run(make(ConnectionRefusedError), id="j")
    assert (run.status, run.steps.attempts.tolist()) == ("rolled_back", [1, 1])


if __name__ == "__main__":
    nbsaga.durable.connect(sys.argv[1]).run(make(OSError, lambda: os._exit(9)), id="j")
