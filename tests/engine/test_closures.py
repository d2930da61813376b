"""A step's action and its handler see the workflow's variables as they were at `step.do`."""

import ast
import asyncio
import collections
import contextlib
import functools
import gc
import inspect
import itertools
import random
import sqlite3
import sys
import textwrap
import threading
import time
import types
import weakref
from concurrent.futures import ThreadPoolExecutor

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import nbsaga


class Boom(Exception):
    pass


async def stream(items):
    for item in items:
        await asyncio.sleep(0)
        yield item


def build(body, **names):
    """A workflow that runs `body` and then fails, and the list to which its handlers' `undo` appends."""
    undone = []

    def undo(*values):
        undone.append("".join(map(str, values)))

    namespace = {
        **{module.__name__: module for module in (asyncio, collections, contextlib, functools, types)},
        "__name__": "__main__",
        "Boom": Boom,
        "stream": stream,
        "hosts": ["a", "b", "c"],
        "nothing": lambda: None,
        "undo": undo,
        **names,
    }
    source = textwrap.indent(textwrap.dedent(body) + "\nraise Boom", "    ")
    exec(compile("async def workflow(step):\n" + source, "<cell>", "exec"), namespace)
    return namespace["workflow"], undone


def undone_by(body, **names):
    """What the handlers were given, in the order in which their steps started."""
    workflow, undone = build(body, **names)
    run = nbsaga.saga(workflow).run(virtual_time=True)
    if not isinstance(run.error, Boom):
        raise run.error
    assert run.status == "rolled_back"
    return " ".join(reversed(undone))


def test_the_undo_drops_the_table_that_its_action_created():
    db = sqlite3.connect(":memory:")
    db.execute("create table prod (id)")

    @nbsaga.saga
    async def load(step):
        table = "staging"
        await step.do(
            "create",
            lambda: db.execute(f"create table {table} (id)"),
            rollback=lambda: db.execute(f"drop table {table}"),
        )
        table = "prod"
        raise Boom

    with contextlib.closing(db):
        for _ in range(2):
            assert load.run().status == "rolled_back"
            assert db.execute("select name from sqlite_master").fetchall() == [("prod",)]


EACH_HOST = {
    "for": """
        for host in hosts:
            await step.do("s", nothing, rollback=lambda: undo(host))""",
    "while": """
        todo = list(hosts)
        while todo:
            host = todo.pop(0)
            await step.do("s", nothing, rollback=lambda: undo(host))""",
    "while with a walrus": """
        todo = iter(hosts)
        while host := next(todo, None):
            await step.do("s", nothing, rollback=lambda: undo(host))""",
    "while with a walrus and continue": """
        todo = iter("a-b-c")
        while (host := next(todo, None)) is not None and host:
            if host == "-":
                continue
            await step.do("s", nothing, rollback=lambda: undo(host))""",
    "while True": """
        todo = iter(hosts)
        while True:
            try:
                host = next(todo)
            except StopIteration:
                break
            await step.do("s", nothing, rollback=lambda: undo(host))""",
    "while True, assigned before continue": """
        todo = list("a1b2c3")
        while True:
            if (each := todo.pop(0)).isalpha():
                host = each
                continue
            await step.do("s", nothing, rollback=lambda: undo(host))
            if not todo:
                break""",
    "a call in the while test": """
        todo = iter(hosts)
        while (host := next(todo, None)) and await step.do("s", lambda: True, rollback=lambda: undo(host)):
            pass""",
    "async for": """
        async for host in stream(hosts):
            await step.do("s", nothing, rollback=lambda: undo(host))""",
    "unpacking": """
        for _, (host, *rest) in enumerate(hosts):
            await step.do("s", nothing, rollback=lambda: undo(host, *rest))""",
    "assigned in the body": """
        for index in range(3):
            host = await step.do("find", lambda: hosts[index])
            await step.do("s", nothing, rollback=lambda: undo(host))""",
    "list comprehension": """
        await asyncio.gather(*[step.do("s", nothing, rollback=lambda: undo(host)) for host in hosts])""",
    "async comprehension": """
        [await step.do("s", nothing, rollback=lambda: undo(host)) async for host in stream(hosts)]""",
    "dict comprehension": """
        {host: await step.do("s", nothing, rollback=lambda: undo(host)) for host in hosts}""",
    "generator expression": """
        await asyncio.gather(*(step.do("s", nothing, rollback=lambda: undo(host)) for host in hosts))""",
    "walrus in a comprehension": """
        [await step.do("s", nothing, rollback=lambda: undo(host)) for each in hosts if (host := each)]""",
    "walrus in a generator expression before the call": """
        for wanted in hosts:
            any((host := each) == wanted for each in hosts)
            await step.do("s", nothing, rollback=lambda: undo(host))""",
    "a comprehension's result has its variable's name": """
        host = [await step.do("s", nothing, rollback=lambda: undo(host)) for host in hosts]""",
    "a later comprehension has the same name": """
        for host in hosts:
            await step.do("s", nothing, rollback=lambda: undo(host))
            [host for host in "xy"], [lambda: host for host in "xy"]""",
    "a comprehension hides an outer function's variable": """
        host = "x"
        async def inner():
            [await step.do("s", nothing, rollback=lambda: undo(host)) for host in hosts]
            return host
        await inner()""",
    "try and with": """
        for host in hosts:
            try:
                with contextlib.nullcontext():
                    await step.do("s", lambda: 1 / 0, rollback=lambda: undo(host))
            except ZeroDivisionError:
                continue""",
    "a call in except": """
        for each in hosts:
            try:
                raise ValueError(each)
            except ValueError as error:
                await step.do("s", nothing, rollback=lambda: undo(error))""",
    "a call in finally": """
        for host in hosts:
            with contextlib.suppress(KeyError):
                try:
                    {"b": 1}[host]
                finally:
                    await step.do("s", nothing, rollback=lambda: undo(host))""",
    "a call before break": """
        for host in hosts:
            if host == "a":
                await step.do("s", nothing, rollback=lambda: undo(host))
                break
        for host in hosts:
            if host != "b":
                continue
            await step.do("s", nothing, rollback=lambda: undo(host))
            break
        async for host in stream("cd"):
            try:
                raise ValueError
            except ValueError:
                await step.do("s", nothing, rollback=lambda: undo(host))
                break
        host = "x" """,
    "two inner loops share a name": """
        for _ in range(1):
            for host in "ab":
                await step.do("s", nothing, rollback=lambda: undo(host))
            for host in "c":
                await step.do("s", nothing, rollback=lambda: undo(host))""",
    "deleted after the call": """
        for host in hosts:
            await step.do("s", nothing, rollback=lambda: undo(host))
            del host""",
    "def in the loop": """
        for host in hosts:
            async def handler(ctx, *, suffix=""):
                undo(host, suffix)
            await step.do("s", nothing, rollback=handler)""",
    "helpers defined before the loop": """
        def name():
            return "".join(host for _ in range(1))
        def remove():
            undo(name())
        for host in hosts:
            await step.do("s", nothing, rollback=lambda: remove())""",
    "recursive helpers": """
        def even(n):
            return odd(n - 1) if n else undo(host)
        def odd(n):
            return even(n - 1)
        for host in hosts:
            await step.do("s", nothing, rollback=lambda: odd(3))""",
    "a helper as a default": """
        for host in hosts:
            handler = lambda a=lambda: host, *, b=lambda: host: undo(*{a(), b()})
            await step.do("s", nothing, rollback=handler)""",
    "partial": """
        def call(first, *, second):
            undo(*{first(), second(), host})
        for host in hosts:
            handler = functools.partial(call, lambda: host, second=lambda: host)
            await step.do("s", nothing, rollback=handler)""",
    "bound method": """
        class Remover:
            def remove(self):
                undo(host)
        for host in hosts:
            await step.do("s", nothing, rollback=Remover().remove)""",
    "decorated": """
        def logged(function):
            @functools.wraps(function)
            def wrapper(*args, **kwargs):
                return function(*args, **kwargs)
            return wrapper
        for host in hosts:
            @logged
            def handler(ctx):
                undo(host if ctx.name == "s" else None)
            await step.do("s", nothing, rollback=handler)""",
    "the call is in a local helper": """
        async def add():
            await asyncio.sleep(0)
            await step.do("s", nothing, rollback=lambda: undo(host))
        for host in hosts:
            await add()""",
    "the handler is passed to a helper with a loop of its own": """
        async def add(remove):
            for host in "x":
                await step.do("s", nothing, rollback=lambda: remove())
                host = None
        for host in hosts:
            await add(lambda: undo(host))""",
    "the helper's parameter has the name of an ambiguous variable": """
        async def add(host):
            await step.do("s", nothing, rollback=lambda: undo(host))
        for each in hosts:
            host = await add(each)
            (lambda: host)()""",
    "a task for each turn": """
        for host in hosts:
            async def branch():
                await asyncio.sleep(0)
                await step.do("s", nothing, rollback=lambda: undo(host))
            await asyncio.create_task(branch())""",
    "gathered branches defined before the loop": """
        async def add():
            await step.do("s", nothing, rollback=lambda: undo(host))
        async def branch():
            await add()
        for host in hosts:
            await asyncio.gather(*(branch() for _ in range(1)))""",
    "a task group": """
        async def branch(remove):
            await step.do("s", nothing, rollback=remove)
        async with asyncio.TaskGroup() as group:
            for host in hosts:
                group.create_task(branch(lambda: undo(host)))
                await step.sleep("stagger", 1)""",
    "handlers from a generator": """
        for handler in ((lambda: undo(host)) for host in hosts):
            await step.do("s", nothing, rollback=handler)""",
    "recursion passes the handler down": """
        async def visit(handler=None):
            if handler:
                return await step.do("s", nothing, rollback=handler)
            for host in hosts:
                await visit(lambda: undo(host))
        await visit()""",
    "global": """
        global host
        for host in hosts:
            await step.do("s", nothing, rollback=lambda: undo(str(host)))""",
    "global, through global helpers": """
        global host, remove, add
        def remove():
            undo(host)
        async def add(step):
            await step.do("s", nothing, rollback=lambda: remove())
        for host in hosts:
            await add(step)""",
    "two loops assign it in their bodies": """
        for each in "ab":
            host = each.lower()
            await step.do("s", nothing, rollback=lambda: undo(host))
        for each in "C":
            host = each.lower()
            await step.do("s", nothing, rollback=lambda: undo(host))""",
    "assigned in either branch": """
        for each in hosts:
            if each == "a":
                host = "a"
            else:
                host = each
            await step.do("s", nothing, rollback=lambda: undo(host))""",
    "with as": """
        for each in hosts:
            with contextlib.nullcontext(each) as host:
                await step.do("s", nothing, rollback=lambda: undo(host))""",
    "match": """
        for each in hosts:
            match [each]:
                case [host]:
                    await step.do("s", nothing, rollback=lambda: undo(host))""",
    "assigned again, and read by both": """
        host = "a"
        await step.do("s", lambda: host, rollback=lambda: undo(host))
        host = "b"
        await step.do("s", lambda: host, rollback=lambda: undo(host))
        host = "c"
        await step.do("s", lambda: host, rollback=lambda: undo(host))
        host = "x" """,
    "its action assigns it": """
        for each in hosts:
            host = None
            def create():
                nonlocal host
                host = each
            await step.do("s", create, rollback=lambda: undo(host))""",
    "its action assigns it, and both call a helper that reads it": """
        def name():
            return host
        async def create():
            nonlocal host
            await asyncio.sleep(0)
            host = each
            assert name() == each
        for each in hosts:
            await step.do("s", create, rollback=lambda: undo(name()))
        host = "x" """,
    "its action assigns the function that undoes it": """
        remove = None
        def create():
            nonlocal remove
            remove = lambda: undo(host)
        for host in hosts:
            await step.do("s", create, rollback=lambda: host and remove())""",
    "its action assigns it and then fails": """
        def create():
            global vm
            vm = host
            raise OSError
        for host in hosts:
            with contextlib.suppress(OSError):
                await step.do("s", create, rollback=lambda: undo(vm))""",
    "an earlier step assigns it": """
        host = None
        def create():
            nonlocal host
            host = each
        for each in hosts:
            await step.do("create", create)
            await step.do("s", nothing, rollback=lambda: undo(host))""",
    "moved on by a helper, and read by both": """
        host = "a"
        def advance():
            nonlocal host
            host = chr(ord(host) + 1)
        for _ in hosts:
            await step.do("s", lambda: host, rollback=lambda: undo(host))
            advance()""",
    "moved on by another step, and read by both": """
        host = "a"
        def advance():
            nonlocal host
            host = chr(ord(host) + 1)
        for _ in hosts:
            await step.do("s", lambda: host, rollback=lambda: undo(host))
            await step.do("next", advance)""",
    "both read it through helpers": """
        def add():
            return host
        def remove():
            undo(host)
        host = "a"
        while host < "d":
            await step.do("s", add, rollback=remove)
            host = chr(ord(host) + 1)""",
    "a helper is defined anew in each turn": """
        for each in hosts:
            def remove(host=each):
                undo(host)
            await step.do("s", nothing, rollback=lambda: remove())""",
    "the loop is over functions": """
        for remove in [functools.partial(undo, host) for host in hosts]:
            await step.do("s", nothing, rollback=lambda: remove())""",
    "a decorated helper": """
        def logged(function):
            return lambda: function()
        @logged
        def remove():
            undo(host)
        for host in hosts:
            await step.do("s", nothing, rollback=lambda: remove())""",
    "an async handler": """
        async def remove():
            await asyncio.sleep(0)
            undo(host)
        for host in hosts:
            await step.do("s", nothing, rollback=lambda: remove())""",
    "in a thread": """
        for host in hosts:
            await step.do("s", nothing, rollback=lambda: undo(host), thread=True)""",
    "an action stores a closure": """
        stacks = {host: contextlib.ExitStack() for host in hosts}
        for host in hosts:
            await step.do(
                "s", lambda: stacks[host].callback(lambda: undo(host)), rollback=lambda: stacks[host].close()
            )""",
    "taken out of a dict": """
        for host in hosts:
            by_name = {"undo": lambda: undo(host)}
            await step.do("s", nothing, rollback=by_name["undo"])""",
    "bound where it is put in a list": """
        for host in hosts:
            todo = [lambda host=host: undo(host)]
            await step.do("s", nothing, rollback=lambda: todo[0]())""",
    "the handler holds the step, its futures and its tasks": """
        pending = []
        for host in hosts:
            pending.append(asyncio.current_task())
            pending.append(step.do("s", nothing, rollback=lambda: step and pending and undo(host)))
        await pending[-1]""",
    "global, assigned again and read by both": """
        global host
        host = "a"
        while host < "d":
            await step.do("s", lambda: host, rollback=lambda: undo(host))
            host = chr(ord(host) + 1)""",
    "global, assigned by a workflow that the handler's object leads to": """
        class Job:
            def start(self, each):
                global target
                target = each
                return step.do("s", nothing, rollback=lambda: self.log(target))
            def log(self, what):
                undo(what, slice("", None).start)
        for each in hosts:
            await Job().start(each)""",
    "global, with the name of a built-in": """
        global id
        for id in hosts:
            await step.do("s", nothing, rollback=lambda: undo(id))""",
    "a long body": """
        for host in hosts:
            """
    + "; ".join(f"nothing() or {n}.5" for n in range(300))
    + """
            await step.do("s", nothing, rollback=lambda: undo(host))""",
}


@pytest.mark.parametrize("body", EACH_HOST.values(), ids=EACH_HOST)
def test_each_handler_undoes_its_own_turn(body):
    workflow, undone = build(body)
    # The second run meets code that has been read before.
    for _ in range(2):
        run = nbsaga.saga(workflow).run(virtual_time=True)
        assert (run.status, type(run.error), undone) == ("rolled_back", Boom, ["c", "b", "a"])
        undone.clear()


WITH_GLOBALS = {name: body for name, body in EACH_HOST.items() if "nonlocal" not in body}


@pytest.mark.parametrize("how", ["declared global", "at a cell's top level"])
@pytest.mark.parametrize("body", WITH_GLOBALS.values(), ids=WITH_GLOBALS)
def test_each_handler_undoes_its_own_turn_when_the_variables_are_globals(body, how):
    workflow, undone = build(body)
    if how == "declared global":
        code = workflow.__code__
        names = {name for name in code.co_varnames + code.co_cellvars if name != "step"}
        workflow, undone = build(f"\n        global {', '.join(sorted({'host', *names}))}" + body)
    else:
        namespace, flags = workflow.__globals__, ast.PyCF_ALLOW_TOP_LEVEL_AWAIT
        code = compile(textwrap.dedent(body) + "\nraise Boom", "<cell>", "exec", flags)

        async def workflow(step):
            namespace["step"] = step
            await eval(code, namespace)

    for _ in range(2):
        run = nbsaga.saga(workflow).run(virtual_time=True)
        assert (run.status, type(run.error), undone) == ("rolled_back", Boom, ["c", "b", "a"])
        undone.clear()


def test_nested_loops_keep_both_variables():
    body = """
        for region in "12":
            for host in "ab":
                await step.do("s", nothing, rollback=lambda: undo(region, host))
            await asyncio.gather(*[step.do("s", nothing, rollback=lambda: undo(region, x)) for x in "z"])"""
    assert undone_by(body) == "1a 1b 1z 2a 2b 2z"


AMBIGUOUS = {
    "its own result": """
        for host in hosts:
            vm = await step.do("s", act, rollback=lambda: undo(vm))""",
    "its own result, and read by both": """
        vm = "prod"
        vm = await step.do("s", lambda: act() or vm + "_copy", rollback=lambda: undo(vm))""",
    "its own result in a loop, and read by both": """
        vm = 1
        for _ in hosts:
            vm += await step.do("s", lambda: act() or vm, rollback=lambda: undo(vm))""",
    "its own result, a global that both read": """
        global vm
        globals()["vm"] = "prod"
        vm = await step.do("s", lambda: act() or vm, rollback=lambda: undo(vm))""",
    "its own result in a calling frame, and read by both": """
        async def clone():
            return await step.do("s", lambda: act() or vm, rollback=lambda: undo(vm))
        vm = "prod"
        vm = await clone()""",
    "its own result, which the handler clears": """
        def remove():
            nonlocal vm
            undo(vm)
            vm = None
        for host in hosts:
            vm = await step.do("s", act, rollback=remove)""",
    "its own result, which another step assigns too": """
        def reset():
            nonlocal vm
            vm = "other"
        vm = "prod"
        vm = await step.do("s", lambda: act() or vm, rollback=lambda: undo(vm))
        await step.do("reset", reset)""",
    "a running offset": """
        vm = 0
        while vm < 300:
            await step.do("s", act, rollback=lambda: undo(vm))
            vm += 100""",
    "a call in the while test": """
        vm = 0
        while await step.do("s", act, rollback=lambda: undo(vm)):
            vm += 100""",
    "its own result in the while test": """
        while vm := await step.do("s", act, rollback=lambda: undo(vm)):
            pass""",
    "before break": """
        for attempt in range(3):
            try:
                vm = await step.do("s", act, rollback=lambda: undo(vm))
                break
            except OSError:
                pass""",
    "before break in while True": """
        while True:
            try:
                vm = await step.do("s", act, rollback=lambda: undo(vm))
                break
            except OSError:
                pass""",
    "in an outer loop": """
        for region in "12":
            vm = [await step.do("s", act, rollback=lambda: undo(vm)) for host in hosts]""",
    "through a helper": """
        def remove():
            undo(vm)
        for host in hosts:
            vm = await step.do("s", act, rollback=lambda: remove())""",
    "in a calling frame": """
        async def add():
            return await step.do("s", act, rollback=lambda: undo(vm))
        for host in hosts:
            vm = await add()""",
    "in a helper that assigns it, and that a loop calls": """
        vm = None
        async def add():
            nonlocal vm
            vm = await step.do("s", act, rollback=lambda: undo(vm))
        for host in hosts:
            await add()""",
    "a later step of each turn assigns it": """
        def create():
            nonlocal vm
            vm = host
        for host in hosts:
            vm = None
            await step.do("s", act, rollback=lambda: undo(vm))
            await step.do("create", create)""",
    "in a task": """
        async def add():
            return await step.do("s", act, rollback=lambda: undo(vm))
        for host in hosts:
            vm = await asyncio.create_task(add())""",
    "global": """
        global vm
        for host in hosts:
            vm = await step.do("s", act, rollback=lambda: undo(vm))""",
    "global, outside a loop": """
        global vm
        vm = await step.do("s", act, rollback=lambda: undo(vm))""",
    "another value before": """
        vm = "old"
        vm = await step.do("s", act, rollback=lambda: undo(vm))""",
    "another value after": """
        vm = await step.do("s", act, rollback=lambda: undo(vm))
        vm = "other" """,
    "cleared after": """
        vm = await step.do("s", act, rollback=lambda: undo(vm))
        vm = None""",
    "after a search loop": """
        for vm in hosts:
            if vm == "b":
                break
        vm = await step.do("s", act, rollback=lambda: undo(vm))""",
    "a parameter": """
        async def add(vm):
            vm = await step.do("s", act, rollback=lambda: undo(vm))
        await add("old")""",
    "a flag that is set afterwards": """
        vm = False
        await step.do("s", act, rollback=lambda: vm and undo())
        vm = True""",
    "an event wait": """
        for host in hosts:
            vm = await step.wait_for_event("s", type="ready", rollback=lambda: undo(vm))""",
}


@pytest.mark.parametrize("body", AMBIGUOUS.values(), ids=AMBIGUOUS)
def test_an_ambiguous_handler_is_refused_before_its_action_runs(body):
    acted = []
    workflow, _ = build(body, act=lambda: acted.append(1))
    for _ in range(2):
        with pytest.raises(nbsaga.ConfigError, match=r"(?s)step 's' reads 'vm'.*ctx\.output.*vm=vm"):
            raise nbsaga.saga(workflow).run().error
    assert acted == []


def test_a_helper_that_assigns_a_variable_afterwards_does_not_change_the_undo():
    body = """
        def rename():
            nonlocal vm
            vm = "other"
        vm = "old"
        await step.do("s", nothing, rollback=lambda: undo(vm))
        rename()"""
    assert undone_by(body) == "old"


def test_both_fixes_work():
    body = """
        n = 0
        for host in hosts:
            vm = await step.do("s", lambda: host, rollback=lambda ctx, n=n: undo(ctx.output, n))
            n += 1"""
    assert undone_by(body) == "a0 b1 c2"


SHARED = {
    "no loop": """
        vm = await step.do("s", lambda: "late", rollback=lambda: undo(vm))""",
    "None before it": """
        vm = None
        vm = await step.do("s", lambda: "late", rollback=lambda: undo(vm))""",
    "in either branch": """
        if hosts:
            vm = await step.do("s", lambda: "late", rollback=lambda: undo(vm))
        else:
            vm = await step.do("s", lambda: "other", rollback=lambda: undo(vm))""",
    "unpacked, over several lines": """
        vm = size = None
        vm, size = await step.do(
            "s",
            lambda: ("la", "te"),
            rollback=lambda: undo(vm, size),
        )""",
    "awaited later": """
        pending = step.do("s", lambda: "late", rollback=lambda: undo(vm))
        vm = await pending""",
    "from a task": """
        vm = None
        async def add():
            return await step.do("s", lambda: "late", rollback=lambda: undo(vm))
        [vm] = await asyncio.gather(add())""",
    "in a helper that assigns it, and is called once": """
        vm = None
        async def add():
            nonlocal vm
            vm = await step.do("s", lambda: "late", rollback=lambda: undo(vm))
        await add()""",
    "in a helper that a loop calls": """
        async def add(host):
            vm = await step.do("s", lambda: host, rollback=lambda: undo(vm))
        for host in ["late"]:
            await add(host)""",
    "a helper that is defined further down": """
        await step.do("s", nothing, rollback=lambda: remove())
        def remove():
            undo("late")""",
    "a later step assigns it through nonlocal": """
        vm = None
        def create():
            nonlocal vm
            vm = "late"
        await step.do("s", nothing, rollback=lambda: undo(vm))
        await step.do("create", create)""",
    "the action assigns it through global": """
        def create():
            global vm
            vm = "late"
        await step.do("s", create, rollback=lambda: undo(vm))""",
    "it is kept in an object": """
        auth = {"token": "early"}
        await step.do("s", lambda: auth["token"], rollback=lambda: undo(auth["token"]))
        auth["token"] = "late" """,
    "awaits and except blocks are no loops": """
        try:
            await step.do("fails", lambda: 1 / 0)
        except ZeroDivisionError:
            vm = await step.do("s", lambda: "late", rollback=lambda: undo(vm))
        await asyncio.sleep(0)""",
    "assigned after the loop": """
        for host in "a":
            await step.do("s", nothing, rollback=lambda: undo(vm))
        vm = "late" """,
    "the action assigns it through nonlocal": """
        for host in "a":
            vm = None
            def create():
                nonlocal vm
                vm = "late"
            await step.do("s", create, rollback=lambda: undo(vm))""",
    "a copied handler shares its other variables": """
        for host in "e":
            await step.do("s", nothing, rollback=lambda: undo(vm, host))
        vm = "lat" """,
}


@pytest.mark.parametrize("body", SHARED.values(), ids=SHARED)
def test_a_variable_with_one_value_or_that_a_step_assigns_stays_shared(body):
    assert undone_by(body) == "late"


def test_retries_keep_the_value_even_if_the_loop_assigns_it_later():
    seen = []

    def flaky(ctx, offset):
        seen.append((ctx.attempt, offset))
        if ctx.attempt == 1:
            raise OSError

    @nbsaga.saga(config={"retries": 1})
    async def workflow(step):
        offset, pending = 0, []
        while offset < 200:
            pending.append(step.do("page", lambda ctx: flaky(ctx, offset)))
            offset += 100
        await asyncio.gather(*pending)

    assert workflow.run(virtual_time=True).status == "complete"
    assert sorted(seen) == [(1, 0), (1, 100), (2, 0), (2, 100)]


def test_an_unbound_variable_does_not_get_a_later_turns_value():
    workflow, undone = build("""
        for each in hosts:
            if each != "a":
                host = each
            await step.do("s", nothing, rollback=lambda: undo(host))""")
    run = nbsaga.saga(workflow).run()
    assert (run.status, undone) == ("stuck", ["c", "b"])


def test_the_action_and_the_handler_share_one_copy_of_a_helper():
    listeners = []
    body = """
        for host in hosts:
            def listener():
                return host
            await step.do("s", lambda: bus.append(listener), rollback=lambda: bus.remove(listener))
        assert [each() for each in bus] == hosts"""
    undone_by(body, bus=listeners)
    assert listeners == []


LISTENERS = {
    "it counts": """
            def listener():
                nonlocal seen
                seen += 1
                return host""",
    "a partial": """
            listener = functools.partial(lambda _: host, 1)""",
    "a method": """
            listener = types.MethodType(lambda _: host, hosts)""",
}


@pytest.mark.parametrize("definition", LISTENERS.values(), ids=LISTENERS)
def test_the_handler_removes_the_very_listener_that_its_action_added(definition):
    body = f"""
        seen = 0
        for host in hosts:{definition}
            def add():
                nonlocal last
                bus[id(listener)] = last = listener
            await step.do("s", add, rollback=lambda: bus.pop(id(listener)))
        last = [each() for each in bus.values()]
        assert last == hosts"""
    undone_by(body, bus=(bus := {}))
    assert bus == {}


@pytest.mark.parametrize("definition", LISTENERS.values(), ids=LISTENERS)
@pytest.mark.parametrize("add", ["bus.add(listener)", "await step.do('add', lambda: bus.add(listener))"])
def test_a_step_removes_a_listener_that_was_added_before_its_variable_changed(definition, add):
    body = f"""
            seen, host = 0, "a"{definition}
            {add}
            host = "b"
            await step.do("remove", lambda: bus.remove(listener), rollback=nothing)"""
    undone_by(body, bus=(bus := set()))
    assert bus == set()


def test_a_copied_helper_acts_as_a_function():
    body = """
        class Client:
            pass
        async def name(self) -> str:
            'Its host.'
            return host
        def patch():
            Client.name = name
            name.uses += 1
            assert name.__name__ == "name" and inspect.iscoroutinefunction(name)
            assert list(inspect.signature(name).parameters) == ["self"]
            assert inspect.isfunction(name) and name.__doc__ == "Its host."
            assert name.__annotations__ == {"return": str}
            assert not inspect.signature(bound).parameters
            return Client().name()
        name.uses, bound = 0, functools.partial(name, None)
        for host in hosts:
            assert await step.do("s", patch, rollback=nothing) == host
        undo(name.uses)"""
    assert undone_by(body, inspect=inspect) == "3"


def test_a_function_that_reads_no_changing_variable_keeps_its_identity():
    listeners = []
    body = """
        def listener():
            return hosts, step
        for host in hosts:
            bus.append(listener)
            await step.do("s", nothing, rollback=lambda: undo(host) or bus.remove(listener))"""
    assert (undone_by(body, bus=listeners), listeners) == ("a b c", [])


OUT_OF_REACH = {
    "a callable object": """
        class Remove:
            def __call__(self):
                undo(host)
        remove = Remove()""",
    "a cached function": """
        @functools.cache
        def remove():
            undo(host)""",
    "a sibling method": """
        class Remover:
            def run(self):
                self.remove()
            def remove(self):
                undo(host)
        remove = Remover().run""",
    "a list": """
        todo = [lambda: undo(host)]
        remove = lambda: todo[0]()""",
    "the end of a long list": """
        todo = [*range(5000), lambda: undo(host)]
        remove = lambda: todo[-1]()""",
    "a dict of lists": """
        by_kind = {"hosts": [("remove", lambda: undo(host))]}
        remove = lambda: by_kind["hosts"][0][1]()""",
    "a defaultdict": """
        by_kind = collections.defaultdict(list, hosts=[lambda: undo(host)])
        remove = lambda: by_kind["hosts"][0]()""",
    "a named tuple": """
        plan = collections.namedtuple("Plan", "remove")(lambda: undo(host))
        remove = lambda: plan.remove()""",
    "an object's text": """
        class Name:
            def __str__(self):
                return host
        name = Name()
        remove = lambda: undo(f"{name}")""",
    "a slot": """
        class Plan:
            __slots__ = ("remove", "unset")
        plan = Plan()
        plan.remove = lambda: undo(host)
        remove = lambda: plan.remove()""",
    "a partial's argument": """
        remove = functools.partial(lambda todo: todo[0](), [lambda: undo(host)])""",
    "a library's object": """
        plan = types.SimpleNamespace(remove=lambda: undo(host))
        remove = lambda: plan.remove()""",
    "the second of two objects": """
        class Job:
            def __init__(self, work):
                self.work = work
        jobs = Job(nothing), Job(lambda: undo(host)), Job(nothing)
        remove = lambda: [job.work() for job in jobs]""",
}


@pytest.mark.parametrize("definition", OUT_OF_REACH.values(), ids=OUT_OF_REACH)
def test_an_undo_that_cannot_be_given_its_own_turn_is_not_run(definition):
    loop = """
        for host in "ab":
            await step.do("s", nothing, rollback=remove)"""
    workflow, undone = build(definition + loop)
    run = nbsaga.saga(workflow).run()
    assert (run.status, run.owed, undone) == ("stuck", [("s", 1)], ["b"])
    assert "'host'" in str(run.rollback_errors["s", 1])


@pytest.mark.parametrize(
    ("keep", "handler"),
    [
        ("stack = contextlib.ExitStack(); stack.callback(lambda: undo(host))", "stack.close"),
        ("todo.append(lambda: undo(host))", "lambda: todo.pop()()"),
        ("registry[host] = lambda: undo(host)", "lambda key=host: registry[key]()"),
    ],
)
def test_a_closure_that_each_turn_stores_does_not_undo_the_last_turn_twice(keep, handler):
    body = f"""
        todo = []
        for host in "ab":
            {keep}
            await step.do("s", nothing, rollback={handler})"""
    workflow, undone = build(body, registry={})
    run = nbsaga.saga(workflow).run()
    assert (run.status, run.owed, undone) == ("stuck", [("s", 1)], ["b"])
    assert "'host'" in str(run.rollback_errors["s", 1])


@pytest.mark.parametrize(
    ("store", "status", "expected"),
    [
        ("todo.append(lambda: undo(host))", "stuck", []),
        ("todo.append(lambda host=host: undo(host))", "rolled_back", ["a", "b"]),
        ("await step.do('s', lambda: todo.append(lambda: undo(host)))", "rolled_back", ["a", "b"]),
        ("await step.do('s', lambda: todo.append(remove))", "rolled_back", ["a", "b"]),
        ("todo.append(lambda: undo(region))", "rolled_back", ["eu", "eu"]),
    ],
)
@pytest.mark.parametrize("declaration", ["", "global host, region"])
def test_closures_that_are_stored_after_the_step_do_not_undo_the_last_turn_twice(
    store, status, expected, declaration
):
    workflow, undone = build(f"""
        {declaration}
        todo, region = [], "us"
        region = "eu"
        await step.do("begin", nothing, rollback=lambda: [each() for each in todo])
        for host in "ab":
            def remove():
                undo(host)
            {store}""")
    assert (nbsaga.saga(workflow).run().status, undone) == (status, expected)


@pytest.mark.parametrize(("first", "status", "expected"), [(None, "rolled_back", ["b"]), ("a", "stuck", [])])
def test_a_helper_that_is_defined_after_the_step_reads_only_a_variable_with_one_value(
    first, status, expected
):
    workflow, undone = build(f"""
        host = {first!r}
        await step.do("s", nothing, rollback=lambda: remove())
        def remove():
            undo(host)
        host = "b" """)
    assert (nbsaga.saga(workflow).run().status, undone) == (status, expected)


@pytest.mark.parametrize("where", ["nonlocal", "global"])
def test_a_handler_that_clears_a_loop_variable_does_not_undo_none(where):
    body = f"""
        {"global host" if where == "global" else ""}
        def remove():
            {where} host
            undo(host)
            host = None
        for host in "ab":
            await step.do("s", nothing, rollback=remove)"""
    workflow, undone = build(body)
    assert (nbsaga.saga(workflow).run().status, undone) == ("stuck", ["b"])


def test_a_step_may_hold_a_dict_that_a_thread_is_changing():
    rows, is_over = {}, threading.Event()

    def churn():
        while not is_over.is_set():
            rows.pop(0) if rows else rows.setdefault(0, [])

    async def workflow(step):
        writer = step.do("churn", churn, thread=True)
        try:
            for _ in range(1000):
                await step.do("s", lambda: len(rows), rollback=lambda: len(rows))
        finally:
            is_over.set()
        await writer

    interval = sys.getswitchinterval()
    sys.setswitchinterval(1e-6)
    try:
        assert nbsaga.saga(workflow).run().error is None
    finally:
        sys.setswitchinterval(interval)


def test_a_counter_that_actions_keep_reaches_the_workflow():
    @nbsaga.saga
    async def workflow(step):
        total = 0
        for amount in (1, 10, 100):

            def add():
                nonlocal total
                total += amount

            await step.do("s", add)
        return total

    assert workflow.run().output == 111


def test_a_copied_handler_still_assigns_its_nonlocals():
    count = 0

    @nbsaga.saga
    async def workflow(step):
        for amount in (1, 10, 100):

            def refund():
                nonlocal count
                count += amount

            await step.do("s", lambda: None, rollback=refund)
        raise Boom

    workflow.run()
    assert count == 111


def test_a_counter_that_actions_and_handlers_both_assign_is_shared():
    body = """
        held = 0
        async def take():
            nonlocal held
            await asyncio.sleep(0)
            held += 1
        def give_back():
            nonlocal held
            undo(held)
            held -= 1
        await asyncio.gather(*[step.do("s", take, rollback=give_back) for _ in hosts])"""
    assert undone_by(body) == "1 2 3"


def test_a_token_that_a_later_step_assigns_is_followed_by_actions_and_not_by_undos():
    body = """
        token = "old"
        def refresh():
            nonlocal token
            token = "new"
        async def wait():
            while token == "old":
                await asyncio.sleep(0)
        await step.do("s", lambda: token, rollback=lambda: undo(token))
        await step.do("s", nothing, rollback=lambda: undo(token))
        await asyncio.gather(step.do("wait", wait), step.do("refresh", refresh))"""
    assert undone_by(body) == "old old"


def test_an_undo_has_what_a_thread_assigned_although_that_threads_callbacks_have_yet_to_run():
    body = """
        vm = None
        def create():
            nonlocal vm
            started.wait(10)
            vm = "late"
        def submit():
            future = pool.submit(create)
            future.add_done_callback(lambda _: ended.wait(10))
            return future
        future = await step.do("s", submit, rollback=lambda: undo(vm))
        started.set()
        future.result()"""
    with ThreadPoolExecutor() as pool:
        workflow, undone = build(
            body, pool=pool, started=threading.Event(), ended=(ended := threading.Event())
        )
        status = nbsaga.saga(workflow).run().status
        ended.set()
    assert (status, undone) == ("rolled_back", ["late"])


def test_an_undo_has_what_a_thread_assigned_after_its_timeout():
    body = """
        vm = None
        def create():
            nonlocal vm
            timed_out.wait(10)
            vm = "late"
        with contextlib.suppress(TimeoutError):
            await step.do("s", create, thread=True, config={"timeout": 0.01}, rollback=lambda: undo(vm))
        timed_out.set()"""
    workflow, undone = build(body, timed_out=threading.Event())
    assert (nbsaga.saga(workflow).run().status, undone) == ("rolled_back", ["late"])


NOT_KNOWN = {
    "two actions assign it at once": (
        [],
        """
        async def create(host):
            nonlocal vm
            await asyncio.sleep(0)
            vm = host
        await asyncio.gather(*[step.do("s", lambda: create(h), rollback=lambda: undo(vm)) for h in hosts])""",
    ),
    "the action fails before it assigns": (
        [],
        """
        def create():
            nonlocal vm
            vm = hosts[3]
        vm = "prod"
        await step.do("s", create, rollback=lambda: undo(vm))""",
    ),
    "a later undo has cleared it": (
        ["c"],
        """
        def create():
            nonlocal vm
            vm = host
        def remove():
            nonlocal vm
            undo(vm)
            vm = None
        for host in hosts:
            await step.do("s", create, rollback=remove)""",
    ),
    "the action fails before it assigns in a branch": (
        [],
        """
        def create():
            nonlocal vm
            if hosts:
                vm = hosts[3]
                print(vm)
        vm = "prod"
        await step.do("s", create, rollback=lambda: undo(vm))""",
    ),
    "the handler empties a list of each turn": (
        ["['b']"],
        """
        def remove():
            nonlocal vm
            undo(vm)
            vm = []
        for host in "ab":
            vm = [host]
            await step.do("s", nothing, rollback=remove)""",
    ),
    "the handler resets a flag of each turn": (
        ["True"],
        """
        def remove():
            nonlocal vm
            undo(vm)
            vm = False
        for host in "ab":
            vm = True
            await step.do("s", nothing, rollback=remove)""",
    ),
    "the handler resets a flag that each action sets": (
        ["True"],
        """
        def create():
            nonlocal vm
            vm = True
        def remove():
            nonlocal vm
            undo(vm)
            vm = False
        for host in "ab":
            await step.do("s", create, rollback=remove)""",
    ),
    **{
        f"the handler gives it a default, and then {switch}": (
            [],
            f"""
        def current():
            nonlocal vm
            vm = vm or "staging"
            return vm
        def use():
            nonlocal vm
            vm = "prod"
        await step.do("s", current, rollback=lambda: undo(current()))
        {switch}""",
        )
        for switch in ("use()", "await step.do('use', use)")
    },
}


@pytest.mark.parametrize("where", ["nonlocal", "global"])
@pytest.mark.parametrize(("expected", "body"), NOT_KNOWN.values(), ids=NOT_KNOWN)
def test_an_undo_that_cannot_have_what_its_action_left_is_not_run(body, expected, where):
    start = "\n        vm = None" if where == "nonlocal" else "\n        global vm"
    workflow, undone = build(start + body.replace("nonlocal", where))
    run = nbsaga.saga(workflow).run()
    assert (run.status, undone) == ("stuck", expected)
    assert "'vm'" in str(run.rollback_errors)


@pytest.mark.parametrize(
    ("before", "code"),
    [("False", "1 / 0; state = True"), ("'open'", "if not state: state = 'new'\n            1 / 0")],
)
def test_a_failed_action_may_leave_a_flag_unset_or_a_connection_as_it_was(before, code):
    body = f"""
        state = {before}
        def create():
            nonlocal state
            {code}
        with contextlib.suppress(ZeroDivisionError):
            await step.do("s", create, rollback=lambda: undo(repr(state)))"""
    assert undone_by(body) == before


@pytest.mark.parametrize("where", ["nonlocal", "global"])
def test_a_token_that_actions_and_handlers_refresh_and_a_count_of_calls_are_followed(where):
    body = f"""
        {"global token, calls" if where == "global" else ""}
        token, calls = 0, 0
        async def request():
            {where} token, calls
            token = int(token + 1)
            await asyncio.sleep(0)
            calls += 1
            return token
        async def remove():
            undo(await request())
        await step.do("s", request, rollback=remove)
        first = step.do("s", request, rollback=remove)
        await asyncio.gather(first, step.do("s", request), step.do("s", request, rollback=remove))
        calls = 0"""
    assert undone_by(body) == "7 6 5"


def test_a_handler_that_has_reset_its_flag_is_retried():
    workflow, undone = build("""
        made = False
        def create():
            nonlocal made
            made = True
        def remove():
            nonlocal made
            undo(made)
            if made:
                made = False
                raise OSError
        await step.do("s", create, rollback=remove, rollback_config={"retries": 1})""")
    run = nbsaga.saga(workflow).run(virtual_time=True)
    assert (run.status, undone) == ("rolled_back", ["True", "False"])


@pytest.mark.parametrize(
    ("empty", "grow"), [("[]", "made = made + [host]"), ("()", "made += (host,)"), ("[]", "made += [host]")]
)
def test_an_early_undo_has_what_later_actions_collect(empty, grow):
    body = f"""
        made = {empty}
        def create():
            nonlocal made
            {grow}
        await step.do("begin", nothing, rollback=lambda: undo(*made))
        for host in hosts:
            await step.do("s", create)"""
    assert undone_by(body) == "abc"


def test_a_failed_action_has_used_the_session_that_an_earlier_one_logged_in_to():
    body = """
        session = None
        def log_in():
            nonlocal session
            session = "in"
        def create():
            if session is None:
                log_in()
            assert host == "a"
        for host in "ab":
            with contextlib.suppress(AssertionError):
                await step.do("s", create, rollback=lambda: undo(session, host))"""
    assert undone_by(body) == "ina inb"


@pytest.mark.parametrize("wait", ["await asyncio.sleep(0)", "time.sleep(0.025)"])
def test_actions_that_take_turns_each_leave_their_own_value(wait):
    body = f"""
        vm = None
        async def create(host):
            nonlocal vm
            vm = host
            {wait}
        await asyncio.gather(*[step.do("s", lambda: create(h), rollback=lambda: undo(vm)) for h in hosts])"""
    workflow, undone = build(body, time=time)
    assert (nbsaga.saga(workflow, max_concurrency=1).run().status, undone) == ("rolled_back", ["c", "b", "a"])


def test_a_global_that_cannot_be_kept_is_refused():
    body = """
        global host
        def remove():
            global last
            last = host
        for host in hosts:
            await step.do("s", nothing, rollback=remove)"""
    with pytest.raises(nbsaga.ConfigError, match="(?s)global 'host'.*as an argument"):
        undone_by(body)


def handlers_for(hosts, undone):
    for host in hosts:
        yield lambda: undone.append(host)


def test_handlers_from_a_module_level_generator():
    undone = []

    @nbsaga.saga
    async def workflow(step):
        for handler in handlers_for("abc", undone):
            await step.do("s", lambda: None, rollback=handler)
        raise Boom

    workflow.run()
    assert undone == ["c", "b", "a"]


@pytest.mark.parametrize("case", ["for", "list comprehension", "a task for each turn"])
def test_a_workflow_named_as_a_cell_is(case):
    workflow, undone = build(EACH_HOST[case])
    del workflow.__globals__["workflow"]
    workflow.__code__ = workflow.__code__.replace(co_name="<module>", co_qualname="<module>")
    nbsaga.saga(workflow).run()
    assert undone == ["c", "b", "a"]


def test_code_that_is_compiled_again_and_again_is_not_kept():
    def run_cell():
        workflow, _ = build(EACH_HOST["helpers defined before the loop"])
        nbsaga.saga(workflow, name="cell").run()
        return weakref.ref(workflow.__code__)

    codes = [run_cell() for _ in range(20)]
    gc.collect()
    gc.collect()  # what the first pass's finalizers let go
    assert [code() for code in codes[:-1]] == [None] * 19


class Program:
    """Random nested control flow that assigns `x` and `y`, and starts steps whose handlers read one."""

    def __init__(self, seed):
        self.random = random.Random(seed)
        self.lines = ["x = y = 0"]
        self.calls = {}  # line: variable
        self.block(0, (), 4)

    def add(self, depth, text):
        self.lines.append("    " * depth + text)

    def block(self, depth, loops, budget):
        for _ in range(self.random.randint(1, 3)):
            self.statement(depth, loops, budget)

    def statement(self, depth, loops, budget):
        nested = ["for", "async for", "while", "walrus", "forever", "if", "exit", "except", "finally", "with"]
        kind = self.random.choice(["store", "call", "call"] * 2 + (nested if budget else []))
        name, line = self.random.choice("xy"), len(self.lines)
        if kind == "store":
            self.add(depth, f"{name} = fresh()")
        elif kind == "call":
            self.calls[line] = name
            self.add(depth, f"await call(step, {line}, {name}, lambda: {name})")
        elif kind in ("for", "async for", "while", "walrus", "forever"):
            self.loop(kind, name, depth, loops, budget)
        else:
            headers = {"with": "with contextlib.suppress(KeyError):", "except": "try:", "finally": "try:"}
            self.add(depth, headers.get(kind, "if coin():"))
            self.block(depth + 1, loops, budget - 1)
            if kind == "exit":
                self.add(depth + 1, self.random.choice(["break", "continue"]) if loops else "pass")
            elif kind in ("except", "with"):
                self.add(depth + 1, "if coin(): raise KeyError")
            if kind in ("if", "except", "finally"):
                self.add(depth, {"if": "else:", "except": "except KeyError:", "finally": "finally:"}[kind])
                self.block(depth + 1, loops, budget - 1)

    def loop(self, kind, name, depth, loops, budget):
        line = len(self.lines)
        inside = (*loops, line)
        headers = {
            "for": f"for {name} in fresh(), fresh():",
            "async for": f"async for {name} in stream([fresh(), fresh()]):",
            "while": "while coin():",
            "forever": "while True:",
            "walrus": f"while ({name} := fresh()) and coin():",
        }
        self.add(depth, headers[kind])
        if kind == "forever":
            self.add(depth + 1, "if not coin():")
            self.add(depth + 2, "break")
        self.block(depth + 1, inside, budget - 1)
        if kind != "forever" and self.random.random() < 0.2:
            self.add(depth, "else:")
            self.block(depth + 1, loops, budget - 1)


def check_program(seed):
    program = Program(seed)
    trace, seen, values = [], {}, itertools.count(1)

    async def call(step, line, value, read):
        at = len(trace)
        trace.append((line, value))
        with contextlib.suppress(nbsaga.ConfigError):
            await step.do("s", lambda: None, rollback=lambda: seen.update({at: read()}))

    source = "\n".join(program.lines)
    names = {"fresh": values.__next__, "coin": lambda: program.random.random() < 0.6}
    workflow, _ = build(source, trace=trace, call=call, **names)
    assert isinstance(nbsaga.saga(workflow).run().error, Boom), source

    for at, (line, value) in enumerate(trace):
        name = program.calls[line]
        where = f"line {line + 1} of\n{source}"
        assert seen.get(at, value) == value, where
        # A refusal needs a cause: an assignment further down that is no `for` target.
        lines = program.lines
        if not any(lines[below].lstrip().startswith(f"{name} =") for below in range(line, len(lines))):
            assert at in seen or any(f"({name} :=" in each for each in lines[line:]), where


@pytest.mark.filterwarnings("ignore::SyntaxWarning")
@settings(max_examples=60, derandomize=True, deadline=None, database=None)
@given(st.integers(0, 2**32))
def test_in_generated_control_flow_an_undo_has_the_value_at_its_call_or_is_refused(seed):
    check_program(seed)
