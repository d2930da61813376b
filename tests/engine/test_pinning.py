import asyncio
import contextlib
import functools
import gc
import itertools
import random
import textwrap
import types
import weakref

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import nbsaga
from nbsaga._engine.lexical import SCOPES


class Boom(Exception):
    pass


async def stream(items):
    for item in items:
        await asyncio.sleep(0)
        yield item


def build(body, **names):
    """A workflow that runs `body` and then fails, and the list to which its handlers' `undo` appends."""
    undone = []
    namespace = {
        **{module.__name__: module for module in (asyncio, contextlib, functools, types)},
        "Boom": Boom,
        "stream": stream,
        "hosts": ["a", "b", "c"],
        "nothing": lambda: None,
        "undo": lambda *values: undone.append("".join(map(str, values))),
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
    "a call before the break of while True": """
        todo = iter("-a-b-c")
        while True:
            host = next(todo)
            if host != "-":
                await step.do("s", nothing, rollback=lambda: undo(host))
                break
        while True:
            host = next(todo)
            if host == "-":
                continue
            await step.do("s", nothing, rollback=lambda: undo(host))
            break
        for host in "c":
            await step.do("s", nothing, rollback=lambda: undo(host))
            break
        host = "x" """,
    "two inner loops share a name": """
        for _ in range(1):
            for host in "ab":
                await step.do("s", nothing, rollback=lambda: undo(host))
            for host in "c":
                await step.do("s", nothing, rollback=lambda: undo(host))""",
    "assigned only in the other branch": """
        for each in "a1b2c3x":
            if each.isdigit():
                await step.do("s", nothing, rollback=lambda: undo(host))
            else:
                host = each""",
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
    "a long body": """
        for host in hosts:
            """
    + "; ".join(f"nothing() or {n}.5" for n in range(300))
    + """
            await step.do("s", nothing, rollback=lambda: undo(host))""",
}


@pytest.mark.parametrize("body", EACH_HOST.values(), ids=EACH_HOST)
def test_each_handler_undoes_its_own_turn(body):
    assert undone_by(body) == "a b c"


def test_nested_loops_pin_both_variables():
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
    "in a task": """
        async def add():
            return await step.do("s", act, rollback=lambda: undo(vm))
        for host in hosts:
            vm = await asyncio.create_task(add())""",
    "global": """
        global vm
        for host in hosts:
            vm = await step.do("s", act, rollback=lambda: undo(vm))""",
    "an event wait": """
        for host in hosts:
            vm = await step.wait_for_event("s", type="ready", rollback=lambda: undo(vm))""",
}


@pytest.mark.parametrize("body", AMBIGUOUS.values(), ids=AMBIGUOUS)
def test_an_ambiguous_handler_is_refused_before_its_action_runs(body):
    acted = []
    with pytest.raises(nbsaga.ConfigError, match=r"(?s)step 's' reads 'vm'.*ctx\.output.*vm=vm"):
        undone_by(body, act=lambda: acted.append(1))
    assert acted == []


def test_both_fixes_work():
    body = """
        n = 0
        for host in hosts:
            vm = await step.do("s", lambda: host, rollback=lambda ctx, n=n: undo(ctx.output, n))
            n += 1"""
    assert undone_by(body) == "a0 b1 c2"


AS_PYTHON_SAYS = {
    "no loop": """
        vm = await step.do("s", lambda: "late", rollback=lambda: undo(vm))""",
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
    "after a search loop": """
        for vm in hosts:
            if vm == "b":
                break
        else:
            raise LookupError
        vm = await step.do("s", lambda: "late", rollback=lambda: undo(vm))""",
    "after while True": """
        while True:
            vm = await step.do("poll", lambda: "early")
            if vm:
                break
        vm = await step.do("s", lambda: "late", rollback=lambda: undo(vm))""",
    "in the loop's else": """
        for vm in hosts:
            pass
        else:
            vm = await step.do("s", lambda: "late", rollback=lambda: undo(vm))""",
    "the action assigns it through nonlocal": """
        for host in "a":
            vm = None
            def create():
                nonlocal vm
                vm = "late"
            await step.do("s", create, rollback=lambda: undo(vm))""",
    "another closure assigns it through nonlocal": """
        def rename():
            nonlocal vm
            vm = "late"
        for vm in "a":
            await step.do("s", nothing, rollback=lambda: undo(vm))
        rename()""",
    "a copied handler shares its other variables": """
        for host in "e":
            await step.do("s", nothing, rollback=lambda: undo(vm, host))
        vm = "lat" """,
    "recursion has a cell for each call": """
        async def visit(children):
            for child in children:
                vm = child
                vm = await visit([])
            if not children:
                vm = await step.do("s", lambda: "late", rollback=lambda: undo(vm))
        await visit([1])""",
    "a global that is no loop variable": """
        global host, vm
        for host in "e":
            await step.do("s", nothing, rollback=lambda: undo(vm, host))
        vm = "lat" """,
}


@pytest.mark.parametrize("body", AS_PYTHON_SAYS.values(), ids=AS_PYTHON_SAYS)
def test_other_variables_behave_as_python_says(body):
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


def test_a_global_that_cannot_be_pinned_is_refused():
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

    run_cell()
    gc.collect()
    known = len(SCOPES)
    codes = [run_cell() for _ in range(20)]
    gc.collect()
    gc.collect()  # what the first pass's finalizers let go
    assert [code() for code in codes[:-1]] == [None] * 19
    assert len(SCOPES) <= known


class Program:
    """Random nested control flow that assigns `x` and `y`, and starts steps whose handlers read one."""

    def __init__(self, seed):
        self.random = random.Random(seed)
        self.lines = ["x = y = 0"]
        self.stores = []  # (line, variable, the loops around it)
        self.calls = {}  # line: (variable, the loops around it)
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
            self.stores.append((line, name, loops))
            self.add(depth, f"{name} = fresh(); trace.append(('store', {name!r}, {loops}))")
        elif kind == "call":
            self.calls[line] = name, loops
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
        self.add(depth + 1, f"trace.append(('turn', {line}))")
        if kind == "forever":
            self.add(depth + 1, "if not coin():")
            self.add(depth + 2, "break")
        elif kind != "while":
            self.stores.append((line, name, inside))
            self.add(depth + 1, f"trace.append(('store', {name!r}, {loops}))")
        self.block(depth + 1, inside, budget - 1)
        if kind != "forever" and self.random.random() < 0.2:
            self.add(depth, "else:")
            self.block(depth + 1, loops, budget - 1)


def check_program(seed):
    program = Program(seed)
    trace, seen, values = [], {}, itertools.count(1)

    async def call(step, line, value, read):
        at = len(trace)
        trace.append(("call", line, value))
        with contextlib.suppress(nbsaga.ConfigError):
            await step.do("s", lambda: None, rollback=lambda: seen.update({at: read()}))

    source = "\n".join([*program.lines, "final.update(x=x, y=y)"])
    final = {}
    names = {"fresh": values.__next__, "coin": lambda: program.random.random() < 0.6}
    workflow, _ = build(source, trace=trace, call=call, final=final, **names)
    assert isinstance(nbsaga.saga(workflow).run().error, Boom), source

    for at, event in enumerate(trace):
        if event[0] != "call":
            continue
        _, line, value = event
        name, loops = program.calls[line]
        stores = [(where, around) for where, stored, around in program.stores if stored == name]
        assigning = [loop for loop in loops if any(loop in around for _, around in stores)]
        where = f"line {line + 1} of\n{source}"
        if not assigning:
            assert seen.get(at) == final[name], where
            continue
        loop = assigning[-1]
        turn = itertools.takewhile(lambda each: not (each[0] == "turn" and each[1] in loops), trace[at:])
        if any(each[:2] == ("store", name) and loop in each[2] for each in turn):
            assert at not in seen, where
        elif at in seen or not any(stored > line and loop in around for stored, around in stores):
            assert seen.get(at) == value, where


@pytest.mark.filterwarnings("ignore::SyntaxWarning")
@settings(max_examples=150, derandomize=True, deadline=None, database=None)
@given(st.integers(0, 2**32))
def test_generated_control_flow_agrees_with_its_source(seed):
    check_program(seed)
