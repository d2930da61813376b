"""A world of named effects for tests of the engine."""

import asyncio
import functools

import nbsaga


class World:
    """`do` starts a step whose action adds its name to `present`, and whose undo takes it away."""

    def __init__(self):
        self.log = []
        self.present = set()
        self.contexts = {}

    def do(self, step, name, *, takes=0, fails=False, undo_takes=0, undo_fails=False, **options):
        async def action():
            self.log.append(f"do {name}")
            if takes:
                await nbsaga.sleep(takes)
                self.log.append(f"did {name}")
            self.present.add(name)
            if fails:
                raise ValueError(f"{name} failed")
            return name.upper()

        async def undo(ctx):
            self.contexts[name] = ctx
            self.log.append(f"undo {name}")
            if undo_takes:
                await nbsaga.sleep(undo_takes)
                self.log.append(f"undid {name}")
            if undo_fails() if callable(undo_fails) else undo_fails:
                raise OSError(f"undo of {name} failed")
            self.present.discard(name)

        return step.do(name, action, rollback=undo, **options)

    @property
    def undone(self):
        return [entry[5:] for entry in self.log if entry.startswith("undo ")]


def run(workflow, *, faults=(), virtual_time=True, **options):
    return nbsaga.saga(workflow, **options).run(faults=faults, virtual_time=virtual_time)


def boom(*_):
    raise ValueError("boom")


async def until(condition):
    async with asyncio.timeout(20):
        while not condition():
            await asyncio.sleep(0.001)


async def turns(count=20):
    for _ in range(count):
        await asyncio.sleep(0)


def in_a_loop(test):
    """Run an async test, and fail it if it leaves a task behind or asyncio reports an error."""

    @functools.wraps(test)
    def run_test(*args, **kwargs):
        reports = []

        async def main():
            asyncio.get_running_loop().set_exception_handler(lambda _, report: reports.append(report))
            await test(*args, **kwargs)
            assert asyncio.all_tasks() == {asyncio.current_task()}

        with asyncio.Runner() as runner:
            runner.run(main())
        assert reports == []

    return run_test
