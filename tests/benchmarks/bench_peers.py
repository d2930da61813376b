"""The same saga in nbsaga and in other libraries: async steps, each with an undo, and a history kept.

Every step has a timeout where the library has them (python-cqrs has none). In "undo", the last step fails.
All get the same functions, whose one parameter is whatever context the library passes. The peers take async
functions alone, so in "plain" nbsaga gets plain ones that do the same.
"""

import asyncio
import dataclasses
import logging
from contextlib import suppress
from datetime import timedelta
from functools import partial

from timing import best_of, repeated

import nbsaga

calls = {"do": 0, "undo": 0}


async def act(ctx):
    calls["do"] += 1


async def wait(ctx):
    calls["do"] += 1
    await asyncio.sleep(0)


async def fail(ctx):
    calls["do"] += 1
    raise ValueError("no")


async def hang(ctx):
    await asyncio.sleep(100)


async def undo(ctx):
    calls["undo"] += 1


def act_plainly(ctx):
    calls["do"] += 1


def fail_plainly(ctx):
    calls["do"] += 1
    raise ValueError("no")


def undo_plainly(ctx):
    calls["undo"] += 1


def plan(steps, last):
    others = wait if last is wait else act
    return [(f"step {n}", last if n == steps - 1 else others) for n in range(steps)]


def with_nbsaga(steps, last, plain=False):
    actions, handler = plan(steps, last), undo
    if plain:
        actions = [(name, fail_plainly if action is fail else act_plainly) for name, action in actions]
        handler = undo_plainly

    @nbsaga.saga(config={"timeout": 30})
    async def workflow(step):
        for name, action in actions:
            await step.do(name, action, rollback=handler)

    return workflow


def with_spakky(steps, last):
    from spakky.saga.data import AbstractSagaData
    from spakky.saga.engine import run_saga_flow
    from spakky.saga.flow import saga_flow, step

    class Data(AbstractSagaData):
        def validate(self):
            pass

    timeout = timedelta(seconds=30)
    flow = saga_flow(*(step(action, compensate=undo, timeout=timeout) for _, action in plan(steps, last)))
    return lambda: run_saga_flow(flow, Data())


def with_cqrs(steps, last):
    from cqrs.handlers.saga import SagaStepHandler
    from cqrs.saga.models import SagaContext
    from cqrs.saga.saga import Saga
    from cqrs.saga.storage.memory import MemorySagaStorage

    @dataclasses.dataclass
    class Context(SagaContext):
        pass

    def handler(name, action):
        class Handler(SagaStepHandler[Context, None]):
            events = []

            async def act(self, context):
                return self._generate_step_result(await action(context))

            async def compensate(self, context):
                await undo(context)

        Handler.__name__ = name
        return Handler

    class Container:
        async def resolve(self, kind):
            return kind()

    handlers = [handler(*each) for each in plan(steps, last)]

    class Flow(Saga[Context]):
        steps = handlers

    async def run():
        async with Flow().transaction(Context(), Container(), MemorySagaStorage()) as transaction:
            async for _ in transaction:
                pass

    return run


def with_sagaz(steps, last):
    from sagaz import Saga

    saga, earlier = Saga(name="flow"), []
    for name, action in plan(steps, last):
        saga.add_step(name, action, undo, depends_on=earlier, max_retries=0, timeout_seconds=30)
        earlier = [name]
    return lambda: saga.run({})


def checked(run, steps, fails, times):
    async def once():
        with suppress(ValueError):
            await run()

    timed = repeated(once, times)

    def work():
        calls.update(do=0, undo=0)
        timed()
        # nbsaga also undoes the step that failed, which the others do not.
        assert calls["do"] == steps * times and (calls["undo"] >= (steps - 1) * times) == fails, calls

    return work


async def undos_after(run):
    """How many undos have run once the saga has failed by itself, or has been cancelled in its last step."""
    calls.update(undo=0)
    task = asyncio.ensure_future(run())
    await asyncio.wait([task], timeout=0.1)
    task.cancel()
    await asyncio.gather(task, return_exceptions=True)
    return calls["undo"]


CASES = [
    *((steps, kind, last) for steps in (10, 2000) for kind in ("plain", "async") for last in (act, fail)),
    (10, "waiting", wait),
    (2000, "waiting", wait),
]


def measure(peers=None):
    peers = peers or {"spakky-saga": with_spakky, "python-cqrs": with_cqrs, "sagaz": with_sagaz}
    logging.disable(logging.CRITICAL)
    figures = {}
    for steps, kind, last in CASES:
        times = max(2000 // steps, 1)
        makers = {"nbsaga": partial(with_nbsaga, plain=kind == "plain"), **peers}
        took = best_of(
            {name: checked(make(steps, last), steps, last is fail, times) for name, make in makers.items()}
        )
        case = f"{steps:,} {kind} steps, {'undo' if last is fail else 'success'}"
        figures[f"{case}: nbsaga, µs per step"] = took["nbsaga"] / times / steps * 1e6
        figures |= {f"{case}: nbsaga / {name}": took["nbsaga"] / took[name] for name in peers}
    for name, make in {"nbsaga": with_nbsaga, **peers}.items():
        for ending, last in [("fails", fail), ("is cancelled", hang)]:
            figures[f"undos when the third of 3 steps {ending}: {name}"] = asyncio.run(
                undos_after(make(3, last))
            )
    logging.disable(logging.NOTSET)
    return figures
