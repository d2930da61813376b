"""Random workflows for property tests: a tree of nodes, played against a world that logs every effect."""

import asyncio
import sqlite3
import subprocess
import threading
import time
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass, field

import httpx
from hypothesis import strategies as st

import nbsaga

NAMES = ["a", "b", "c"]
# The name of every step that has no undo, so that a journal alone tells which steps must be undone.
NO_UNDO = "bare"

# The kinds of scope, and what each puts before the names of its steps.
PREFIXES = {"named": "s/", "unnamed": "", "called": "child/", "called, one at a time": "child/"}

# What ordinary code does besides starting steps. `workflows` mixes in those that it is given.
HABITS = [
    "reassigns a local",
    "reassigns a global",
    "runs a saga",
    "runs a saga that gets stuck",
    "abandons a thread",
    "returns its failure",
    "enters a transaction",
]
FAILURES = [httpx.Response(503), subprocess.CompletedProcess([], 1), [None, OSError("down")]]

global_target = None


def steps(*, threads, habits):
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
        | ({"habit": st.sampled_from([None, *habits])} if habits else {})
    )


def workflows(*, threads=True, habits=(), scopes=False, timeouts=True):
    """With `scopes` there are commits too, and with `timeouts` some scopes are cancelled from outside."""
    leaves = st.one_of(
        *[steps(threads=threads, habits=habits) for _ in range(5)],
        st.fixed_dictionaries({"op": st.just("sleep"), "takes": st.sampled_from([1, 4])}),
        *[st.sampled_from([{"op": "commit"}, {"op": "raise"}])] * scopes,
    )

    def composites(children):
        several = st.lists(children, min_size=2, max_size=3)
        scope = st.fixed_dictionaries(
            {
                "op": st.just("scope"),
                "kind": st.sampled_from(list(PREFIXES)),
                "of": st.lists(children, min_size=1, max_size=2),
                "fails": st.sampled_from([False, False, True]),
                "caught": st.sampled_from([True, True, False]),
                "limit": st.sampled_from([None, None, None, 1.5 if timeouts else None]),
            }
        )
        if scopes:
            children = st.one_of(scope, children)
            several = st.lists(children, min_size=2, max_size=3)
        return st.one_of(
            *[scope] * scopes,
            st.fixed_dictionaries({"op": st.sampled_from(["seq", "gather", "group", "race"]), "of": several}),
            st.fixed_dictionaries(
                {"op": st.sampled_from(["try", "finally"]), "of": st.tuples(children, children)}
            ),
            st.fixed_dictionaries({"op": st.just("loop"), "of": children}),
        )

    parts = st.lists(st.recursive(leaves, composites, max_leaves=6), min_size=1, max_size=3)
    first = [{"op": "enter"}] * ("enters a transaction" in habits)
    return st.builds(
        lambda of, fails: {"op": "seq", "of": [*first, *of, *[{"op": "raise"}] * fails]}, parts, st.booleans()
    )


@dataclass
class Inner:
    """What became of a saga that an action ran."""

    acted: bool = False
    returned: bool = False
    undo_failed: bool = False
    undos: int = 0

    @property
    def is_stuck(self):
        return self.undo_failed and not self.undos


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
    # (path, what its action or its undo took for its path)
    targets: list = field(default_factory=list)
    inner_runs: list = field(default_factory=list)
    # By path: each scope's prefix; and for one that has raised, the length of the log then.
    scopes: dict = field(default_factory=dict)
    failed_scopes: dict = field(default_factory=dict)
    # For each commit that has returned, the steps that were asked for before it, and the length of the log.
    commits: list = field(default_factory=list)
    overtaken_threads: list = field(default_factory=list)
    transaction: sqlite3.Connection | None = None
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
        return "played"

    async def play(self, step, node, path):
        op = node["op"]
        children = [(child, f"{path}/{n}") for n, child in enumerate(node.get("of", ()))]
        if op == "do":
            output = await self.do(step, node, path)
            assert output == path
        elif op == "sleep":
            await step.sleep("nap", node["takes"] * self.unit)
        elif op == "enter":
            self.transaction = sqlite3.connect(":memory:")
            self.transaction.execute("create table rows (n)")
            await step.enter(self.transaction)
            self.transaction.execute("insert into rows values (1)")
        elif op == "raise":
            raise LookupError(path)
        elif op == "commit":
            asked = list(self.started)
            await step.commit()
            self.commits.append((asked, len(self.log)))
        elif op == "scope":
            with suppress(*[Exception] * node["caught"]):
                async with self.time_limit(node["limit"]):
                    await self.scope(step, node, path, children)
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

    async def scope(self, step, node, path, children):
        async def block(step):
            for child in children:
                await self.play(step, *child)
            if node["fails"]:
                raise LookupError(path)

        kind = node["kind"]
        self.scopes[path] = PREFIXES[kind]
        try:
            if kind.startswith("called"):
                await nbsaga.saga(block, name="child", max_concurrency=None if kind == "called" else 1)()
            else:
                async with step.scope("s" if kind == "named" else None):
                    await block(step)
        except BaseException:
            self.failed_scopes[path] = len(self.log)
            raise

    @asynccontextmanager
    async def time_limit(self, limit):
        """`asyncio.timeout`, on the run's clock."""

        async def expire():
            await nbsaga.sleep(limit * self.unit)
            timeout.reschedule(0)

        async with asyncio.timeout(None) as timeout:
            timer = limit and asyncio.create_task(expire())
            try:
                yield
            finally:
                if timer:
                    timer.cancel()

    def prefix_of(self, path):
        return "".join(prefix for scope, prefix in self.scopes.items() if is_in(path, scope))

    async def race(self, step, node, path):
        with suppress(Exception):
            await self.play(step, node, path)

    def note(self, *entry):
        self.log.append(entry)
        if self.on_log is not None:
            self.on_log(entry)

    def do(self, step, node, path):
        habit = node.get("habit")
        nests = habit in ("runs a saga", "runs a saga that gets stuck")
        thread = node["thread"] and not nests and habit != "abandons a thread"
        undo_takes = (node["undo"] or 0) if nests else node["undo"]

        def begin(phase, ctx, target):
            self.labels[path] = (ctx.name, ctx.occurrence)
            self.targets.append((path, target))
            self.note("start", phase, path)

        def finish(phase, ctx):
            if phase == "do" and ctx.attempt <= node["failures"]:
                raise ValueError(path)
            if phase == "undo" and ctx.rollback_attempt <= node["undo_failures"] and not self.mended:
                if habit == "returns its failure":
                    return FAILURES[(len(self.started) + ctx.rollback_attempt) % len(FAILURES)]
                raise OSError(path)
            if phase == "undo":
                self.outputs_given_to_undos.append((path, ctx.output))
            self.note("done", phase, path)
            return path

        async def on_loop(phase, takes, ctx, target):
            begin(phase, ctx, target)
            try:
                if phase == "do" and habit == "abandons a thread":
                    await self.abandon_a_thread(path)
                if phase == "do" and nests:
                    await self.run_a_saga(takes, ctx.attempt <= node["failures"], "stuck" in habit)
                elif takes:
                    await nbsaga.sleep(takes * self.unit)
                return finish(phase, ctx)
            finally:
                self.note("end", phase, path)

        def in_thread(phase, takes, ctx, target):
            assert threading.current_thread() is not threading.main_thread()
            begin(phase, ctx, target)
            try:
                time.sleep(takes / 2000)
                return finish(phase, ctx)
            finally:
                self.note("end", phase, path)

        call = in_thread if thread else on_loop
        timeout = node["timeout"] and (node["timeout"] / 2000 if thread else node["timeout"] * self.unit)
        config = {"retries": {"limit": node["retries"], "delay": self.unit}, "timeout": timeout}
        options = {"thread": thread, "config": config}
        if undo_takes is not None:
            self.with_undo.add(path)
            options["rollback_config"] = {"retries": {"limit": 1, "delay": self.unit}}
        self.started.append(path)
        start = {
            "reassigns a local": start_and_reassign_a_local,
            "reassigns a global": start_and_reassign_a_global,
        }
        name = NO_UNDO if undo_takes is None else node["name"]
        return start.get(habit, start_plainly)(step, name, path, call, node["takes"], undo_takes, options)

    async def abandon_a_thread(self, path):
        def upload():
            time.sleep(0.004)
            if ("start", "undo", path) in self.log:
                self.overtaken_threads.append(path)

        with suppress(TimeoutError):
            await asyncio.wait_for(asyncio.to_thread(upload), 0.001)

    async def run_a_saga(self, takes, fails, gets_stuck):
        inner = Inner()
        self.inner_runs.append(inner)

        async def act():
            inner.acted = True
            if takes:
                await nbsaga.sleep(takes * self.unit)
            if fails:
                raise ValueError("the inner saga failed")

        def undo():
            if gets_stuck and not self.mended:
                inner.undo_failed = True
                raise OSError("the inner undo failed")
            inner.undos += 1

        async def workflow(step):
            await step.do("inner", act, rollback=undo)
            inner.returned = True

        await nbsaga.saga(workflow)()

    def paths(self, what, phase):
        return [entry[2] for entry in self.log if entry[:2] == (what, phase)]


def is_in(path, scope):
    return path.startswith(f"{scope}/")


def start_plainly(step, name, path, call, takes, undo_takes, options):
    return step.do(
        name,
        lambda ctx: call("do", takes, ctx, path),
        rollback=None if undo_takes is None else lambda ctx: call("undo", undo_takes, ctx, path),
        **options,
    )


def start_and_reassign_a_local(step, name, path, call, takes, undo_takes, options):
    target = path
    started = step.do(
        name,
        lambda ctx: call("do", takes, ctx, target),
        rollback=None if undo_takes is None else lambda ctx: call("undo", undo_takes, ctx, target),
        **options,
    )
    target = "something else"
    return started


def start_and_reassign_a_global(step, name, path, call, takes, undo_takes, options):
    global global_target
    global_target = path
    started = step.do(
        name,
        lambda ctx: call("do", takes, ctx, global_target),
        rollback=None if undo_takes is None else lambda ctx: call("undo", undo_takes, ctx, global_target),
        **options,
    )
    global_target = "something else"
    return started
