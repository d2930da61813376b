"""What a step costs through each interface, and with each kind of callable."""

import asyncio
from functools import partial

from kernels import Kernel
from timing import best_of, repeated

import nbsaga


async def act(item=None):
    pass


async def waits():
    await asyncio.sleep(0)


def plain(item=None):
    pass


async def functions(step, n):
    for _ in range(n):
        await step.do("a", act, rollback=act)


async def lambdas(step, n):
    for _ in range(n):
        await step.do("a", lambda ctx: act(), rollback=lambda ctx: act())


async def lambdas_over_a_loop_variable(step, n):
    for item in range(n):
        await step.do("a", lambda: act(item), rollback=lambda: act(item))


async def partials(step, n):
    for item in range(n):
        await step.do("a", partial(act, item), rollback=partial(act, item))


class Service:
    async def act(self, ctx):
        pass


async def bound_methods(step, n):
    service = Service()
    for _ in range(n):
        await step.do("a", service.act, rollback=service.act)


async def plain_callables(step, n):
    for _ in range(n):
        await step.do("a", plain, rollback=plain)


async def keys_and_dict_outputs(step, n):
    for _ in range(n):
        await step.do("a", lambda ctx: {"id": ctx.key, "amount": 100}, rollback=act)


async def config_dicts(step, n):
    for _ in range(n):
        await step.do(
            "a",
            act,
            config={"retries": {"limit": 3, "delay": "1 second"}, "timeout": "30 seconds"},
            rollback=act,
            rollback_config={"retries": 5},
        )


async def steps_that_wait(step, n):
    for _ in range(n):
        await step.do("a", waits, rollback=waits)


async def parallel_steps_that_wait(step, n):
    await asyncio.gather(*(step.do("a", waits, rollback=waits) for _ in range(n)))


async def steps_in_threads(step, n):
    for _ in range(n):
        await step.do("a", plain, rollback=plain, thread=True)


def saga_of(workflow):
    return nbsaga.saga(workflow, config={"timeout": 30})


async def started(saga, params):
    await saga.start(params)


def in_a_cell(sizes):
    """CPU time in a real kernel, beyond that of an empty cell. It includes drawing the timeline."""

    def took(kernel, cell):
        before = kernel.value("time.process_time()")
        for _ in range(5):
            kernel.ok(cell)
        return (kernel.value("time.process_time()") - before) / 5

    body = "for _ in range({}):\n    await step.do('a', act, rollback=act, config={{'timeout': 30}})"
    with Kernel() as kernel:
        kernel.ok("%load_ext nbsaga\nimport time\nasync def act(): pass")
        cells = ["pass", *("%%saga\n" + body.format(n) for n in sizes)]
        empty, *others = (min(took(kernel, cell) for _ in range(3)) for cell in cells)
    return [seconds - empty for seconds in others]


def measure():
    figures, saga, sizes = {}, saga_of(functions), (10, 10_000)
    for n, cell in zip(sizes, in_a_cell(sizes), strict=True):
        times, params = 10_000 // n, {"n": n}
        took = best_of(
            {
                "await saga()": repeated(partial(saga, n), times),
                "saga.start()": repeated(partial(started, saga, params), times),
                "saga.run()": lambda: [saga.run(params).status for _ in range(times)],
                "virtual_time": lambda: [saga.run(params, virtual_time=True).status for _ in range(times)],
            }
        )
        took["%%saga"] = cell * times
        figures |= {
            f"{n:,} steps, {name}, µs per step": seconds / 10_000 * 1e6 for name, seconds in took.items()
        }
    kinds = [functions, lambdas, lambdas_over_a_loop_variable, partials, bound_methods, plain_callables]
    kinds += [keys_and_dict_outputs, config_dicts, steps_that_wait, steps_in_threads]
    cases = {kind.__name__.replace("_", " "): (kind, 10) for kind in kinds}
    cases |= {f"{n:,} parallel steps that wait": (parallel_steps_that_wait, n) for n in (100, 5000)}
    took = best_of(
        {name: repeated(partial(saga_of(kind), n), 5000 // n) for name, (kind, n) in cases.items()}
    )
    return figures | {f"{name}, µs per step": seconds / 5000 * 1e6 for name, seconds in took.items()}
