"""A closure over a loop variable, kept where pinning cannot follow, would undo the last turn every time."""

import sqlite3
import textwrap
from unittest.mock import Mock

import pytest
from test_pinning import build, undone_by

import nbsaga

KEPT = {
    "a list": """
        todo = [lambda BIND: undo(host)]
        await step.do("s", act, rollback=lambda: [each() for each in todo])""",
    "a dict": """
        by_name = {"undo": lambda BIND: undo(host)}
        await step.do("s", act, rollback=lambda: by_name["undo"]())""",
    "a default": """
        await step.do("s", act, rollback=lambda todo=(lambda BIND: undo(host),): todo[0]())""",
    "a partial's argument": """
        await step.do("s", act, rollback=functools.partial(run_all, [lambda BIND: undo(host)]))""",
    "an attribute": """
        plan = types.SimpleNamespace(undo=lambda BIND: undo(host))
        await step.do("s", act, rollback=lambda: plan.undo())""",
    "a bound method's object": """
        stack = contextlib.ExitStack()
        stack.callback(lambda BIND: undo(host))
        await step.do("s", act, rollback=stack.close)""",
    "a callable object": """
        class Remove:
            def __call__(self, BIND):
                undo(host)
        await step.do("s", act, rollback=Remove())""",
    "an lru_cache": """
        @functools.lru_cache
        def remove(BIND):
            undo(host)
        await step.do("s", act, rollback=lambda: remove())""",
    "a sibling method": """
        class Remover:
            def run(self):
                self.remove()
            def remove(self, BIND):
                undo(host)
        await step.do("s", act, rollback=Remover().run)""",
    "a global dict": """
        registry[host] = lambda BIND: undo(host)
        await step.do("s", act, rollback=lambda: registry[host]())""",
    "the end of a long list": """
        todo = [[] for _ in range(5000)] + [lambda BIND: undo(host)]
        await step.do("s", act, rollback=lambda: todo[-1]())""",
    "a comprehension's list": """
        todo = [lambda BIND: undo(host) for _ in range(1)]
        await step.do("s", act, rollback=lambda: todo[0]())""",
    "a helper's step": """
        async def start(todo):
            await step.do("s", act, rollback=lambda: todo[0]())
        await start([lambda BIND: undo(host)])""",
    "a list, though the handler also names it": """
        def remove(BIND):
            undo(host)
        todo = [remove]
        await step.do("s", act, rollback=lambda: remove.__name__ and todo[0]())""",
    "a list, made by a helper": """
        def make(BIND):
            return lambda: undo(host)
        todo = [make()]
        await step.do("s", act, rollback=lambda: todo[0]())""",
    "a list, though another step is given it": """
        def remove(BIND):
            undo(host)
        await step.do("dry run", nothing, rollback=lambda: None and remove())
        todo = [remove]
        await step.do("s", act, rollback=lambda: todo[0]())""",
}


def in_the_loop(body, bind=""):
    return "for host in hosts:" + textwrap.indent(textwrap.dedent(body.replace("BIND", bind)), "    ")


def names(acted):
    return {"act": lambda: acted.append(1), "registry": {}, "run_all": lambda todo: [each() for each in todo]}


@pytest.mark.parametrize("body", KEPT.values(), ids=KEPT)
def test_a_handler_that_keeps_one_is_refused_before_its_action_runs(body):
    acted = []
    workflow, undone = build(in_the_loop(body), **names(acted))
    error = nbsaga.saga(workflow).run().error
    assert isinstance(error, nbsaga.ConfigError)
    assert "the rollback of step 's' reaches" in str(error) and "host=host" in str(error)
    assert acted == undone == []


@pytest.mark.parametrize("body", KEPT.values(), ids=KEPT)
def test_the_fix_that_the_error_gives_works(body):
    assert undone_by(in_the_loop(body, "host=host"), **names([])) == "a b c"


HARMLESS = {
    "the action stores it, with its pinned value": """
        stacks = {host: contextlib.ExitStack() for host in hosts}
        for host in hosts:
            unused = lambda: host
            await step.do(
                "s", lambda: stacks[host].callback(lambda: undo(host)), rollback=lambda: stacks[host].close()
            )""",
    "the handler does not hold it": """
        for host in hosts:
            checks = [lambda: host]
            await step.do("s", lambda: checks[0](), rollback=lambda: undo(host))""",
    "it reads no loop variable": """
        prefix = ""
        for host in hosts:
            unused = lambda: host
            todo = [lambda name: undo(prefix + name)]
            await step.do("s", nothing, rollback=lambda: todo[0](host))""",
    "its loop has ended": """
        for last in hosts:
            todo = [lambda: last]
        for host in hosts:
            await step.do("s", nothing, rollback=lambda: todo[0]() and undo(host))""",
    "the handler holds the step, its futures and its tasks": """
        pending = []
        for host in hosts:
            unused = lambda: host
            pending.append(asyncio.current_task())
            pending.append(step.do("s", nothing, rollback=lambda: step and pending and undo(host)))
        await pending[-1]""",
    "a mock has kept it": """
        api = Mock()
        for host in hosts:
            api.find(lambda other: other == host)
            await step.do("s", nothing, rollback=lambda: api.remove(undo(host)))""",
    "a connection has it as a callback": """
        db = await step.enter(contextlib.closing(sqlite3.connect(":memory:")))
        for host in hosts:
            db.set_trace_callback(lambda sql: host)
            await step.do("s", nothing, rollback=lambda: db.execute("select 1") and undo(host))""",
    "a closure assigns the variable": """
        for host in hosts:
            turns = 0
            def count():
                nonlocal turns
                turns += 1
            todo = [count]
            await step.do("s", nothing, rollback=lambda: todo[0]() or undo(host))""",
    "a collection cannot be read": """
        class Remote(set):
            def __iter__(self):
                raise ConnectionError
        remote = Remote()
        for host in hosts:
            unused = lambda: host
            await step.do("s", nothing, rollback=lambda: remote.discard(undo(host)))""",
    "it is taken out and passed itself": """
        for host in hosts:
            by_name = {"undo": lambda: undo(host)}
            await step.do("s", nothing, rollback=by_name["undo"])""",
}


@pytest.mark.parametrize("body", HARMLESS.values(), ids=HARMLESS)
def test_what_undoes_rightly_is_not_refused(body):
    assert undone_by(body, Mock=Mock, sqlite3=sqlite3) == "a b c"


def test_an_undo_that_the_refusal_would_set_on_the_wrong_turn_stays_owed():
    hosts = {"b"}

    @nbsaga.saga
    async def deploy(step):
        undos = []
        for host in "ab":
            await step.do("add", lambda: hosts.add(host), rollback=lambda: undos.pop()())
            undos.append(lambda: hosts.discard(host))

    run = deploy.run()
    assert (run.status, run.owed, hosts) == ("stuck", [("add", 1)], {"a", "b"})
    assert "host=host" in str(run.error)
    assert "run.rollback(replace={('add', 1): ...})" in str(run.rollback_errors["add", 1])
    assert run.rollback(replace={("add", 1): lambda: hosts.discard("a")}).status == "rolled_back"
    assert hosts == {"b"}


def test_the_verdict_does_not_depend_on_earlier_runs():
    earlier = []

    @nbsaga.saga
    async def deploy(step, keeps):
        for host in "aa":
            remove = lambda: host  # noqa: E731
            todo = [remove] if keeps else earlier
            await step.do("add", remove, rollback=lambda: todo and todo[0]())
            await step.do("add", lambda: None, rollback=remove)
        earlier.append(remove)

    statuses = [deploy.run({"keeps": keeps}).status for keeps in (True, False, True, False)]
    assert statuses == ["failed", "complete", "failed", "complete"]
