"""What a default check costs: in calls and runs, in time on real worlds, and with two runs at once."""

import asyncio
import json
import os
import sqlite3
import subprocess
import sys
import tempfile
from contextlib import closing
from importlib.util import find_spec
from itertools import count
from pathlib import Path
from time import perf_counter, process_time

import pandas as pd

import nbsaga

RETRIES = {"config": {"retries": 2}, "rollback_config": {"retries": 2}}


def check(saga, setup, observe, **options):
    checking = nbsaga.check_async(
        saga, setup=setup, observe=observe, max_time=None, progress=lambda done, total: None, **options
    )
    return asyncio.run(checking)


def by_key(steps, add, remove, **options):
    async def workflow(step, world):
        for number in range(steps):
            await step.do(
                f"step {number}", lambda ctx: add(world, ctx.key), rollback=lambda ctx: remove(world, ctx.key)
            )

    return nbsaga.saga(workflow, **options)


def in_memory(steps, options, **check_options):
    """Calls of setup, observe, actions and undos; runs; and CPU seconds."""
    calls = count()

    def counted(function):
        return lambda *arguments: (next(calls), function(*arguments))[1]

    saga = by_key(steps, counted(set.add), counted(set.discard), **options)
    began = process_time()
    report = check(
        saga, counted(lambda: {"world": set()}), counted(lambda world: world["world"]), **check_options
    )
    seconds = process_time() - began
    report.raise_if_failed()
    return {"calls": next(calls), "runs": len(report.scenarios), "s": seconds}


def in_parallel(steps):
    async def workflow(step, world):
        await asyncio.gather(
            *(
                step.do(
                    f"step {number}",
                    lambda ctx: world.add(ctx.key),
                    rollback=lambda ctx: world.discard(ctx.key),
                )
                for number in range(steps)
            )
        )

    return nbsaga.saga(workflow), lambda: {"world": set()}, lambda world: world


def beside(data):
    """Five steps, in a state that also holds `data`."""
    return by_key(5, set.add, set.discard), lambda: {"world": set()}, lambda world: (world, data)


def on_sqlite(steps):
    def setup():
        with (
            tempfile.TemporaryDirectory() as folder,
            closing(sqlite3.connect(f"{folder}/db", isolation_level=None)) as db,
        ):
            db.execute("PRAGMA synchronous = OFF")
            db.execute("CREATE TABLE rows (key TEXT PRIMARY KEY)")
            yield {"world": db}

    saga = by_key(
        steps,
        lambda db, key: db.execute("INSERT OR IGNORE INTO rows VALUES (?)", [key]).close(),
        lambda db, key: db.execute("DELETE FROM rows WHERE key = ?", [key]).close(),
    )
    return saga, setup, lambda world: world["world"].execute("SELECT key FROM rows ORDER BY key")


def on_moto(steps):
    os.environ.update(
        AWS_ACCESS_KEY_ID="none", AWS_SECRET_ACCESS_KEY="none", AWS_EC2_METADATA_DISABLED="true"
    )
    import boto3
    import moto

    def setup():
        with moto.mock_aws():
            s3 = boto3.client("s3", region_name="us-east-1")
            s3.create_bucket(Bucket="bucket")
            yield {"world": s3}

    def observe(world):
        return [item["Key"] for item in world["world"].list_objects_v2(Bucket="bucket").get("Contents", [])]

    saga = by_key(
        steps,
        lambda s3, key: s3.put_object(Bucket="bucket", Key=key)["ETag"],
        lambda s3, key: s3.delete_object(Bucket="bucket", Key=key)["ResponseMetadata"]["HTTPStatusCode"],
    )
    return saga, setup, observe


def wall_time(saga, setup, observe, **options):
    began = perf_counter(), process_time()
    check(saga, setup, observe, **options).raise_if_failed()
    return {"wall s": perf_counter() - began[0], "CPU s": process_time() - began[1]}


class Shop:
    """Each call of a service is one step for nbsaga, and is under one lock for frontrun."""

    def __init__(self):
        self.stock, self.seen = 5, {}

    def reserve(self, who):
        self.seen[who] = self.stock
        self.stock -= 1

    def put_back(self, who):
        self.stock = self.seen.pop(who, self.stock)

    def add_back(self, who):
        self.stock += self.seen.pop(who, None) is not None


def race_in_nbsaga(undo):
    async def buy(step, shop):
        await step.do("reserve", lambda ctx: shop.reserve(ctx.key), rollback=lambda ctx: undo(shop, ctx.key))
        await step.do("pay", lambda: None)

    return check(
        nbsaga.saga(buy), lambda: {"shop": Shop()}, lambda world: world["shop"].stock, concurrent=True
    ).ok


def race_in_frontrun(undo):
    """It injects no faults, so the one case is written out: the first buyer's payment fails."""
    import threading

    import frontrun

    def setup():
        shop = Shop()
        shop.lock = threading.Lock()
        return shop

    def fails_to_pay(shop):
        with shop.lock:
            shop.reserve("ann")
        with shop.lock:
            undo(shop, "ann")

    def pays(shop):
        with shop.lock:
            shop.reserve("bo")

    result = frontrun.explore(
        setup=setup, workers=[fails_to_pay, pays], invariant=lambda shop: shop.stock == 4
    )
    return result.property_holds


def time_the_race(explore):
    figures = {}
    for undo in (Shop.put_back, Shop.add_back):
        times = []
        for _ in range(5):
            began = perf_counter()
            assert explore(undo) == (undo is Shop.add_back)
            times.append(perf_counter() - began)
        figures[f"two buyers, {explore.__name__}, undo by {undo.__name__} (wall ms)"] = min(times) * 1000
    return figures


def measure() -> dict[str, float]:
    figures = {}
    in_memory(2, {})
    for label, steps, options in [
        ("5 steps", 5, {}),
        ("20 steps", 20, {}),
        ("20 steps that all retry", 20, RETRIES),
        ("100 steps", 100, {}),
    ]:
        for pack in (True, False) if steps < 100 else (True,):
            for unit, figure in in_memory(steps, options, pack=pack).items():
                figures[f"check, {label}, pack={pack} ({unit})"] = figure
    for unit, figure in in_memory(5, {}, concurrent=True).items():
        figures[f"check, 5 steps, two runs at once ({unit})"] = figure

    worlds = {"20 steps on a SQLite file": on_sqlite(20)}
    worlds["20 steps in parallel"] = in_parallel(20)
    worlds["5 steps beside 5,000 dicts"] = beside([{"id": n, "amount": n / 2} for n in range(5000)])
    worlds["5 steps beside a frame of 100,000 rows"] = beside(
        pd.DataFrame({"id": range(100_000)}).astype(object)
    )
    if find_spec("moto"):
        worlds["5 steps on moto's S3"] = on_moto(5)
    for label, world in worlds.items():
        for pack in (True, False):
            for unit, figure in wall_time(*world, pack=pack).items():
                figures[f"check, {label}, pack={pack} ({unit})"] = figure

    figures |= time_the_race(race_in_nbsaga)
    if find_spec("frontrun"):
        # It explores only in a process that its own command has started.
        command = [Path(sys.executable).with_name("frontrun"), sys.executable, __file__]
        figures |= json.loads(subprocess.check_output(command).splitlines()[-1])
    return figures


if __name__ == "__main__":
    print(json.dumps(time_the_race(race_in_frontrun)))
