"""What a step costs in a long open run, and in deeply nested scopes."""

import asyncio
from functools import partial

from kernels import Kernel
from timing import best_of, repeated

import nbsaga
from nbsaga._views.timeline import timeline_html, timeline_text

STEP = 'await step.do("a", act, rollback=act)'


async def act():
    pass


async def waits():
    await asyncio.sleep(0)


async def cells(count):
    run = nbsaga.begin("run")
    for number in range(count):
        async with run.scope(f"cell{number}") as step:
            await step.do("a", act, rollback=act)
    await run.rollback_async()


async def nested(step, depth, action):
    async with step.scope("s"):
        await step.do("a", action, rollback=action)
        if depth > 1:
            await nested(step, depth - 1, action)


async def nested_lambdas(step, depth):
    async with step.scope("s"):
        await step.do("a", lambda: (STEP, depth), rollback=lambda: (STEP, depth))
        if depth > 1:
            await nested_lambdas(step, depth - 1)


def drawn(depth, times):
    for _ in range(times):
        journal = nbsaga.saga(nested).run({"depth": depth, "action": act})._journal
        timeline_html(journal), timeline_text(journal)


def through_the_magic():
    """A real kernel's CPU time for each cell, timeline included. Runs of 10 cells take turns with one of 1,000."""

    def took(run, numbers):
        before = kernel.value("time.process_time()")
        for number in numbers:
            kernel.ok(f"%%saga cell{number} --in {run}\n{STEP}")
        return (kernel.value("time.process_time()") - before) / len(numbers) * 1000

    with Kernel() as kernel:
        kernel.ok("%load_ext nbsaga\nimport time\nasync def act(): pass")
        short, long = [], []
        for first in range(0, 1000, 50):
            long.append(took("long", range(first, first + 50)))
            short.append(took("short", range(10)))
            kernel.ok("short.finish();")
    return {
        "%%saga --in, 10 cells, ms per cell": sum(short) / len(short),
        "%%saga --in, 1,000 cells, ms per cell": sum(long) / len(long),
        "%%saga --in, cells 51 to 150, ms per cell": sum(long[1:3]) / 2,
        "%%saga --in, cells 901 to 1,000, ms per cell": sum(long[-2:]) / 2,
    }


def measure():
    work = {
        f"{n:,} cells of run.scope, all undone": repeated(partial(cells, n), 1000 // n) for n in (10, 1000)
    }
    for label, action in (("", act), (", steps that wait", waits)):
        saga = nbsaga.saga(nested)
        work |= {f"scopes {n} deep{label}": repeated(partial(saga, n, action), 1000 // n) for n in (10, 100)}
    saga = nbsaga.saga(nested_lambdas)
    work |= {
        f"scopes {n} deep, lambdas that read a local and a global": repeated(partial(saga, n), 1000 // n)
        for n in (10, 100)
    }
    work |= {f"scopes {n} deep, with the timeline": partial(drawn, n, 1000 // n) for n in (10, 100)}
    figures = {f"{label}, µs per step": seconds * 1000 for label, seconds in best_of(work).items()}
    return figures | through_the_magic()
