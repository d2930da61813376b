import gc
import textwrap
import types
import weakref

import pytest

import nbsaga

LIBRARY = """
import functools
calls = None
def call(function):
    return calls, function()
def logged(function):
    @functools.wraps(function)
    def wrapper(*args):
        return function(*args)
    return wrapper
"""


class Notebook:
    """Cells that share their globals. `cancel` records what was undone."""

    def __init__(self):
        self.cancelled = []
        library = types.ModuleType("library")
        exec(LIBRARY, vars(library))
        self.names = {"__name__": "__main__", "nbsaga": nbsaga, "library": library}
        self.names["cancel"] = self.cancelled.append
        self.cell("import functools\norder_id = 42")

    def cell(self, source):
        exec(textwrap.dedent(source), self.names)

    def run(self, *handlers, end="pass"):
        steps = "".join(
            f"    await step.do('s{n}', lambda: 0, rollback={h})\n" for n, h in enumerate(handlers)
        )
        self.cell(f"@nbsaga.saga\nasync def order(step):\n{steps}    {end}")
        return self.names["order"].run()

    def assert_refused(self, run, name="order_id"):
        status = run.status
        with pytest.raises(Exception, match=name):
            run.rollback()
        assert (run.status, self.cancelled) == (status, [])


@pytest.fixture
def notebook():
    return Notebook()


HELPER = "def helper():\n    cancel(order_id)\n"
CLIENT = """
class Base:
    def cancel(self):
        self.send()
class Client(Base):
    def send(self):
        cancel(self.order)
    @property
    def order(self):
        return order_id
    @staticmethod
    def drop():
        cancel(order_id)
    def ping(self):
        cancel("ping")
class Canceller:
    def __call__(self):
        cancel(order_id)
client = Client()
"""
READERS = {
    "directly": ("", "lambda: cancel(order_id)"),
    "nested code": ("", "lambda: [cancel((lambda: order_id)()) for _ in range(1)]"),
    "a helper": (HELPER, "lambda: helper()"),
    "a recursive helper": (HELPER + "def again(n):\n    again(n - 1) if n else helper()", "lambda: again(2)"),
    "a closure": (HELPER + "def later(f):\n    return lambda: f()", "later(helper)"),
    "a default": (HELPER, "lambda f=helper: f()"),
    "a partial": (HELPER, "functools.partial(helper)"),
    "a partial's argument": (HELPER, "functools.partial(library.call, helper)"),
    "a decorated handler": (HELPER, "library.logged(helper)"),
    "a decorated helper": ("@library.logged\n" + HELPER, "lambda: helper()"),
    "a cached helper": ("@functools.cache\n" + HELPER, "lambda: helper()"),
    "a bound method": (CLIENT, "client.cancel"),
    "a method call": (CLIENT, "lambda: client.cancel()"),
    "a static method": (CLIENT, "lambda: Client.drop()"),
    "a callable object": (CLIENT, "Canceller()"),
}


@pytest.mark.parametrize(("setup", "handler"), READERS.values(), ids=READERS)
def test_rollback_refuses_until_a_rebound_global_is_restored(notebook, setup, handler):
    notebook.cell(setup)
    run = notebook.run(handler)
    notebook.cell("order_id = 43")
    notebook.assert_refused(run)
    notebook.cell("order_id = 42")
    run.rollback()
    assert notebook.cancelled == [42]


def test_force_undoes_with_the_new_value(notebook):
    run = notebook.run("lambda: cancel(order_id)")
    notebook.cell("order_id = 43")
    run.rollback(force=True)
    assert notebook.cancelled == [43]


def test_a_deleted_global_is_refused(notebook):
    run = notebook.run("lambda: cancel(order_id)")
    notebook.cell("del order_id")
    notebook.assert_refused(run)


def test_every_rebound_name_is_given(notebook):
    notebook.cell("account = 'a'")
    run = notebook.run("lambda: cancel(order_id)", "lambda: cancel(account)")
    notebook.cell("order_id, account = 43, 'b'")
    notebook.assert_refused(run, "account.*order_id")


VALUES = """
import collections, dataclasses, datetime, decimal, pathlib, uuid, pandas
Point = collections.namedtuple("Point", "x")
Frozen = dataclasses.make_dataclass("Frozen", ["x"], frozen=True)
class Touchy:
    def __eq__(self, other):
        raise AssertionError("compared")
    def method(self):
        pass
"""


@pytest.mark.parametrize(
    "value",
    [
        "int('1000000')",
        "'-'.join('ab')",
        "float('nan')",
        "tuple([1.5, ('a', None)])",
        "frozenset('ab')",
        "Point(1000.0)",
        "Frozen('a')",
        "decimal.Decimal('1.5')",
        "datetime.date(2030, 1, 1)",
        "pathlib.Path('a')",
        "uuid.UUID(int=1)",
        "pandas.Timestamp(0)",
        "functools.partial(lambda x: x, 42)",
    ],
)
def test_an_equal_immutable_value_is_harmless(notebook, value):
    notebook.cell(f"{VALUES}order_id = {value}")
    run = notebook.run("lambda: cancel(order_id)")
    notebook.cell(f"order_id = {value}")
    run.rollback()
    assert len(notebook.cancelled) == 1


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("[1]", "[1]"),
        ("([1],)", "([1],)"),
        ("(1, 2)", "(1,)"),
        ("1", "True"),
        ("None", "43"),
        ("Frozen(1)", "Frozen(2)"),
        ("Touchy()", "Touchy()"),
        ("Touchy().method", "Touchy().method"),
        ("[].append", "[].append"),
        ("functools.partial(print, 42)", "functools.partial(print, 43)"),
        ("pandas.DataFrame({'a': [1, 2]})", "pandas.DataFrame({'a': [1, 2]})"),
    ],
)
def test_another_object_or_value_is_refused(notebook, old, new):
    notebook.cell(f"{VALUES}order_id = {old}")
    run = notebook.run("lambda: cancel(order_id)")
    notebook.cell(f"order_id = {new}")
    notebook.assert_refused(run)


def test_changing_an_object_in_place_is_no_rebinding(notebook):
    notebook.cell("state = {'up': False}")
    run = notebook.run("lambda: cancel(state['up'])")
    notebook.cell("state['up'] = True")
    run.rollback()
    assert notebook.cancelled == [True]


@pytest.mark.parametrize(
    ("broken", "mended"),
    [
        ("def helper():\n    raise OSError(unrelated)", HELPER),
        ("@functools.cache\ndef helper():\n    raise OSError", "@functools.cache\n" + HELPER),
        ("class helper:\n    def __init__(self):\n        1 / 0", HELPER),
        ("from math import sqrt as helper", HELPER),
        ("import math as helper", HELPER),
        ("", HELPER),
    ],
)
def test_mending_a_helper_is_no_rebinding(notebook, broken, mended):
    notebook.cell("unrelated = 1\n" + broken)
    run = notebook.run("lambda: helper()", end="raise ValueError")
    assert run.status == "stuck"
    notebook.cell("unrelated = 2\n" + mended)
    run.rollback()
    assert (run.status, notebook.cancelled) == ("rolled_back", [42])


def test_a_mended_helper_is_checked_too(notebook):
    notebook.cell("def helper():\n    raise OSError(order_id)")
    run = notebook.run("lambda: helper()", end="raise ValueError")
    notebook.cell(HELPER + "order_id = 43")
    notebook.assert_refused(run)


def test_only_the_handlers_that_will_run_count(notebook):
    run = notebook.run("lambda: cancel('kept')", "lambda: cancel(order_id)", "lambda: cancel(order_id)")
    notebook.cell("order_id = 43")
    run.rollback(replace={"s1": lambda: notebook.cancelled.append("new")}, skip=["s2"])
    assert notebook.cancelled == ["new", "kept"]


def test_a_method_that_no_handler_calls_does_not_count(notebook):
    notebook.cell(CLIENT)
    run = notebook.run("lambda: client.ping()")
    notebook.cell("order_id = 43")
    run.rollback()
    assert notebook.cancelled == ["ping"]


def test_a_librarys_globals_do_not_count(notebook):
    notebook.cell("call = library.call")
    run = notebook.run("lambda: call(lambda: cancel(order_id))")
    notebook.cell("library.calls = 1")
    run.rollback()
    assert notebook.cancelled == [42]


def test_a_counter_of_the_handlers_own_does_not_count(notebook):
    notebook.cell("undos = 0\ndef count():\n    global undos\n    undos += 1\n    cancel(undos)")
    first, second = notebook.run("count"), notebook.run("count")
    second.rollback()
    first.rollback()
    assert notebook.cancelled == [1, 2]


def test_a_handler_that_clears_a_global_still_reads_it_as_data(notebook):
    notebook.cell("def close():\n    global order_id\n    cancel(order_id)\n    order_id = None")
    run = notebook.run("close")
    notebook.cell("order_id = 43")
    notebook.assert_refused(run)


def test_a_handler_with_a_pinned_global_is_checked_for_the_others(notebook):
    notebook.cell("""
        def helper(host):
            cancel((host, order_id))
        @nbsaga.saga
        async def deploy(step):
            global host
            for host in "ab":
                await step.do("s", lambda: 0, rollback=lambda: helper(host))
        run = deploy.run()
        host, order_id = "x", 43""")
    notebook.assert_refused(notebook.names["run"])
    notebook.cell("order_id = 42\nrun.rollback()")
    assert notebook.cancelled == [("b", 42), ("a", 42)]


def test_a_lazy_proxy_is_not_woken(notebook):
    notebook.cell("""
        class Proxy:
            def fail(self, *args):
                raise RuntimeError("not connected")
            __class__ = __wrapped__ = property(fail)
            __getattr__ = __call__ = __bool__ = __eq__ = fail
        proxy = Proxy()""")
    run = notebook.run("lambda: cancel(proxy is None)")
    run.rollback()
    assert notebook.cancelled == [False]


def test_a_run_does_not_keep_a_global_that_no_handler_reads(notebook):
    notebook.cell("class Big:\n    pass\nframe = Big()")
    frame = weakref.ref(notebook.names["frame"])
    run = notebook.run("lambda: cancel(order_id)", end="frame")
    notebook.cell("del frame")
    gc.collect()
    assert frame() is None
    assert run.status == "complete"
