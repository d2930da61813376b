"""Random workflows for property tests: a tree of nodes, played against a world that logs every effect."""

import asyncio
import threading
import time
from contextlib import suppress
from dataclasses import dataclass, field

from hypothesis import strategies as st

import nbsaga

NAMES = ["a", "b", "c"]
# The name of every step that has no undo, so that a journal alone tells which steps must be undone.
NO_UNDO = "bare"


def steps(*, threads):
    return st.fixed_dictionaries(
        {
            "op": st.just("do"),
            "name": st.sampled_from(NAMES),
            "takes": st.sampled_from([0, 0, 1, 2, 5]),
            "failures": st.sampled_from([0, 0, 0, 0, 1, 9]),
            "retries": st.integers(0, 2),
            "timeout": st.sampled_from([None, None, 3]),
            "thread": st.sampled_from([False] * 5 + [threads]),
            "undo": st.sampled_from([None, 0, 0, 0, 2, 2]),
            "undo_failures": st.sampled_from([0] * 7 + [1, 9]),
        }
    )


def workflows(*, threads=True):
    leaves = st.one_of(
        *[steps(threads=threads) for _ in range(5)],
        st.fixed_dictionaries({"op": st.just("sleep"), "takes": st.sampled_from([1, 4])}),
    )

    def composites(children):
        several = st.lists(children, min_size=2, max_size=3)
        return st.one_of(
            st.fixed_dictionaries({"op": st.sampled_from(["seq", "gather", "group", "race"]), "of": several}),
            st.fixed_dictionaries(
                {"op": st.sampled_from(["try", "finally"]), "of": st.tuples(children, children)}
            ),
            st.fixed_dictionaries({"op": st.just("loop"), "of": children}),
        )

    parts = st.lists(st.recursive(leaves, composites, max_leaves=6), min_size=1, max_size=3)
    return st.builds(
        lambda of, fails: {"op": "seq", "of": [*of, *[{"op": "raise"}] * fails]}, parts, st.booleans()
    )


@dataclass
class Stage:
    """`log` holds (what, phase, path), where `what` is "start", "end" or "done", and a path names one step.

    `labels` gives a path's (name, occurrence), once its action or its handler has been called.
    """

    log: list = field(default_factory=list)
    labels: dict = field(default_factory=dict)
    started: list = field(default_factory=list)
    with_undo: set = field(default_factory=set)
    outputs_given_to_undos: list = field(default_factory=list)
    escaped: BaseException | None = None
    mended: bool = False
    on_log: object = None
    unit: float = 1

    async def workflow(self, step, tree):
        try:
            await self.play(step, tree, "")
        except BaseException as error:
            self.escaped = error
            raise

    async def play(self, step, node, path):
        op = node["op"]
        children = [(child, f"{path}/{n}") for n, child in enumerate(node.get("of", ()))]
        if op == "do":
            output = await self.do(step, node, path)
            assert output == path
        elif op == "sleep":
            await step.sleep("nap", node["takes"] * self.unit)
        elif op == "raise":
            raise LookupError(path)
        elif op == "seq":
            for child in children:
                await self.play(step, *child)
        elif op == "loop":
            for turn in range(2):
                await self.play(step, node["of"], f"{path}/{turn}")
        elif op == "try":
            try:
                await self.play(step, *children[0])
            except Exception:
                await self.play(step, *children[1])
        elif op == "finally":
            try:
                await self.play(step, *children[0])
            finally:
                await self.play(step, *children[1])
        elif op == "gather":
            await asyncio.gather(*(self.play(step, *child) for child in children))
        elif op == "group":
            async with asyncio.TaskGroup() as group:
                for child in children:
                    group.create_task(self.play(step, *child))
        else:
            racers = [asyncio.create_task(self.race(step, *child)) for child in children]
            await asyncio.wait(racers, return_when=asyncio.FIRST_COMPLETED)

    async def race(self, step, node, path):
        with suppress(Exception):
            await self.play(step, node, path)

    def note(self, *entry):
        self.log.append(entry)
        if self.on_log is not None:
            self.on_log(entry)

    def do(self, step, node, path):
        def begin(phase, ctx):
            self.labels[path] = (ctx.name, ctx.occurrence)
            self.note("start", phase, path)

        def finish(phase, ctx):
            if phase == "do" and ctx.attempt <= node["failures"]:
                raise ValueError(path)
            if phase == "undo" and ctx.rollback_attempt <= node["undo_failures"] and not self.mended:
                raise OSError(path)
            if phase == "undo":
                self.outputs_given_to_undos.append((path, ctx.output))
            self.note("done", phase, path)
            return path

        async def on_loop(phase, takes, ctx):
            begin(phase, ctx)
            try:
                if takes:
                    await nbsaga.sleep(takes * self.unit)
                return finish(phase, ctx)
            finally:
                self.note("end", phase, path)

        def in_thread(phase, takes, ctx):
            assert threading.current_thread() is not threading.main_thread()
            begin(phase, ctx)
            try:
                time.sleep(takes / 2000)
                return finish(phase, ctx)
            finally:
                self.note("end", phase, path)

        call = in_thread if node["thread"] else on_loop
        timeout = node["timeout"] and (
            node["timeout"] / 2000 if node["thread"] else node["timeout"] * self.unit
        )
        options = {"config": {"retries": {"limit": node["retries"], "delay": self.unit}, "timeout": timeout}}
        if node["undo"] is not None:
            self.with_undo.add(path)
            options["rollback"] = lambda ctx: call("undo", node["undo"], ctx)
            options["rollback_config"] = {"retries": {"limit": 1, "delay": self.unit}}
        self.started.append(path)
        name = NO_UNDO if node["undo"] is None else node["name"]
        return step.do(name, lambda ctx: call("do", node["takes"], ctx), thread=node["thread"], **options)

    def paths(self, what, phase):
        return [entry[2] for entry in self.log if entry[:2] == (what, phase)]
