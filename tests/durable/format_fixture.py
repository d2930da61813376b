"""The runs of the format_*.sql files, and their sagas. Every later version must recover them, so none may change.

A new format gets a fixture of its own: python tests/durable/format_fixture.py
"""

import asyncio
import logging
import multiprocessing
import sqlite3
import tempfile
from contextlib import closing, suppress
from datetime import UTC, date, datetime, timedelta
from decimal import Decimal
from pathlib import Path, PurePosixPath, PureWindowsPath
from uuid import UUID
from zoneinfo import ZoneInfo

import numpy as np
import pandas as pd
from durable_support import die

import nbsaga
from nbsaga import durable, undo
from nbsaga.durable._format import VERSION

CARGO = {
    "json": [None, True, 1, 1.5, "é"],
    "numbers": (Decimal("9.90"), 2**70, float("inf")),
    "sets": [{1}, frozenset({2})],
    "keys": {1: b"\xff", "$x": UUID(int=7), "lone": "\ud800"},
    "times": [
        datetime(2024, 10, 27, 2, 30, fold=1, tzinfo=ZoneInfo("Europe/Berlin")),
        datetime(2024, 1, 1, tzinfo=UTC),
        date(2024, 1, 1),
        timedelta(1, 2, 3),
    ],
}


# Since format 2.
LABELS = [
    Path("a/b.csv"),
    PurePosixPath("/c"),
    PureWindowsPath("C:/d"),
    np.int32(7),
    np.float32(0.5),
    pd.Timestamp("2024-10-27 12:00:00.000000001", tz="Europe/Berlin"),
    pd.Timedelta(1, "ns"),
    pd.NaT,
]


def define(effects, crash_at=None):
    async def act(ctx, what, output=None):
        await asyncio.sleep(0)
        if what == crash_at:
            die()
        effects.append((what, ctx.key, output) if what.startswith("undo") else (what, ctx.key))
        return what

    def quote():
        raise ExceptionGroup("no quotes", [FileNotFoundError(2, "gone", "rates.csv")]) from KeyError("EUR")

    async def book(step, port):
        await step.do(
            "book",
            lambda ctx: act(ctx, f"book {port}"),
            rollback=lambda ctx: act(ctx, f"undo book {port}", ctx.output),
        )

    @nbsaga.saga(config={"retries": {"limit": 1, "delay": 0}})
    async def ship(step, cargo, approved=False):
        weighed = await step.do("weigh", lambda: cargo, sensitive=True)
        await asyncio.gather(book(step, "north"), book(step, "south"))
        try:
            await step.do("quote", quote)
        except* FileNotFoundError as missing:
            rates = missing.exceptions[0].filename
        await step.sleep("settle", "1 ms")
        notes = [
            await step.wait_for_event("approval", type="go", timeout="36500 days")
            for _ in range(2 * approved)
        ]
        await step.do("load", lambda ctx: act(ctx, "load"))
        return weighed, rates, notes

    return ship


def define_release(world, dies=False):
    """What format 2 has added: scopes, a commit, looks, and a step that holds a time."""

    def announce():
        world["announced"] = True
        if dies:
            die()

    @nbsaga.saga(config={"retries": {"limit": 1, "delay": 0}})
    async def release(step, labels, day):
        with suppress(ZeroDivisionError):
            async with step.scope("canary"):
                await step.do("start", lambda: world.update(canary=1), rollback=lambda: world.pop("canary"))
                await step.do("probe", lambda: 1 / 0)
        await step.do("build", lambda: world.update(built=True), rollback=lambda: world.pop("built"))
        await step.commit()
        alias = undo.value(lambda: world["alias"], lambda value: world.update(alias=value))
        await step.do("point", lambda: world.update(alias="v2"), rollback=alias)
        await step.do(
            "label",
            lambda: world.update({day: True}),
            before=lambda: labels,
            rollback=lambda ctx: world.update({day: ctx.before}),
        )
        await step.do("announce", announce)

    return release


def define_race(kind, turns, seen):
    """The runs of format_1_races.sql, which version 0.1.0 wrote. Their steps end within a few turns of the loop."""

    async def take(turns):
        for _ in range(turns):
            await asyncio.sleep(0)

    def do(step, name, turns):
        seen.append(name)
        return step.do(name, lambda: take(turns), rollback=lambda: None)

    async def fallback(step):
        first, second = do(step, "a", 1), do(step, "b", turns)
        await asyncio.wait([first, second], return_when=asyncio.FIRST_COMPLETED)
        await do(step, "both" if second.done() else "fallback", 0)

    async def cancel(step):
        async def slower():
            await do(step, "b", turns)
            await do(step, "c", 20)

        racers = [do(step, "a", 2), asyncio.create_task(slower())]
        await asyncio.wait(racers, return_when=asyncio.FIRST_COMPLETED)
        racers[1].cancel()

    async def queue(step):
        async def work(is_nested):
            while items:
                future = do(step, *items.pop(0))
                await (asyncio.gather(asyncio.gather(future)) if is_nested else future)

        items = [*zip("abcde", (1, turns, 1, 1, 3), strict=True)]
        await asyncio.gather(work(True), work(False))

    async def race(step):
        await {"fallback": fallback, "cancel": cancel, "queue": queue}[kind](step)
        return seen

    return nbsaga.saga(race)


def crash_in_a_release(url, run_id):
    logging.disable()
    params = {"labels": LABELS, "day": date(2024, 1, 1)}
    durable.connect(url).run(define_release({"alias": "v1"}, dies=True), params, id=run_id)


def in_a_process(function, *arguments):
    process = multiprocessing.get_context("spawn").Process(target=function, args=arguments)
    process.start()
    process.join()


def crash(url, run_id, crash_at, faults=()):
    logging.disable()
    durable.connect(url).run(define([], crash_at), {"cargo": CARGO}, id=run_id, faults=faults)


async def leave_waiting(db):
    run = db.start(define([]), {"cargo": CARGO, "approved": True}, id="waiting")
    db.send_event("waiting", "go", ("first", 1))
    while (run.steps["step"] == "approval").sum() < 2:
        await asyncio.sleep(0.01)
    db.close()


def write_runs(url):
    with durable.connect(url) as db:
        saga, params = define([]), {"cargo": CARGO}
        db.run(saga, params, id="complete", faults=nbsaga.Fault("load", "slow", delay="1 ms"))
        db.run(saga, params, id="rolled-back", faults="load:lost-reply")
        stuck = db.run(saga, params, id="stuck", faults=["load:timeout", "undo:book"])
        stuck.rollback(skip=("book", 2), replace={("book", 1): lambda: 1 / 0})
        db.submit(saga, params, id="queued")
        asyncio.run(leave_waiting(db))
    with durable.connect(url) as db:
        db.send_event("waiting", "go", ("second", 2))
    for arguments in [("died-forward", "load"), ("died-in-the-walk", "undo book north", "load")]:
        in_a_process(crash, url, *arguments)
    in_a_process(crash_in_a_release, url, "terminated")
    with durable.connect(url) as db:
        db.terminate("terminated")


if __name__ == "__main__":
    logging.disable()
    with tempfile.TemporaryDirectory() as folder:
        write_runs(f"sqlite:///{folder}/runs.sqlite")
        with closing(sqlite3.connect(f"{folder}/runs.sqlite")) as connection:
            dump = "".join(f"{statement}\n" for statement in connection.iterdump())
    Path(__file__).with_name(f"format_{VERSION}.sql").write_text(dump, "utf-8")
