"""An undo has the globals that its step had. One that cannot be given them is not run."""

import asyncio
import gc
import pickle
import sys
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

    def assert_stuck(self, run, name="order_id"):
        run.rollback()
        assert (run.status, self.cancelled) == ("stuck", [])
        assert all(repr(name) in str(error) for error in run.rollback_errors.values())
        assert list(run.rollback_errors) == run.owed != []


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
    def forget(self):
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
    "a function": (HELPER, "helper"),
    "an async function": ("async " + HELPER, "helper"),
    "a partial": (HELPER, "functools.partial(helper)"),
    "a decorated handler": (HELPER, "library.logged(helper)"),
    "a bound method": (CLIENT, "client.forget"),
    "as an argument": ("def helper(order):\n    cancel(order)", "lambda: helper(order_id)"),
}
CALLERS = {
    "a helper": (HELPER, "lambda: helper()"),
    "a recursive helper": (HELPER + "def again(n):\n    again(n - 1) if n else helper()", "lambda: again(2)"),
    "a closure": (HELPER + "def later(f):\n    return lambda: f()", "later(helper)"),
    "a default": (HELPER, "lambda f=helper: f()"),
    "a partial's argument": (HELPER, "functools.partial(library.call, helper)"),
    "a decorated helper": ("@library.logged\n" + HELPER, "lambda: helper()"),
    "a cached helper": ("@functools.cache\n" + HELPER, "lambda: helper()"),
    "a bound method": (CLIENT, "client.cancel"),
    "a method call": (CLIENT, "lambda: client.cancel()"),
    "a static method": (CLIENT, "lambda: Client.drop()"),
    "a callable object": (CLIENT, "Canceller()"),
    "objects in a list": (CLIENT + "both = [Base(), client]", "lambda: both[1].forget()"),
    "objects in a dict": (CLIENT, "(lambda all: lambda: all['a'].forget())({'a': client})"),
    "functions in a dict": (HELPER + "undos = {'a': helper}", "lambda: undos['a']()"),
}


@pytest.mark.parametrize("change", ["order_id = 43", "del order_id"])
@pytest.mark.parametrize(("setup", "handler"), READERS.values(), ids=READERS)
def test_a_handler_has_the_earlier_value_of_a_global(notebook, setup, handler, change):
    notebook.cell(setup)
    run = notebook.run(handler, handler)
    notebook.cell(change)
    assert (run.rollback().status, notebook.cancelled) == ("rolled_back", [42, 42])


@pytest.mark.parametrize(("setup", "handler"), CALLERS.values(), ids=CALLERS)
def test_an_undo_that_calls_a_reader_of_a_rebound_global_waits_until_it_is_restored(notebook, setup, handler):
    notebook.cell(setup)
    notebook.run(handler)
    run = notebook.run(handler)
    notebook.cell("order_id = 43")
    notebook.assert_stuck(run)
    notebook.cell("order_id = 42")
    assert (run.rollback().status, notebook.cancelled) == ("rolled_back", [42])


@pytest.mark.parametrize(("setup", "handler"), [*READERS.values(), *CALLERS.values()])
def test_force_undoes_with_todays_value(notebook, setup, handler):
    notebook.cell(setup)
    run = notebook.run(handler)
    notebook.cell("order_id = 43")
    assert (run.rollback(force=True).status, notebook.cancelled) == ("rolled_back", [43])


def test_force_keeps_the_workflows_own_variables(notebook):
    notebook.cell("""
        def helper(n):
            cancel((host, n, order_id))
        @nbsaga.saga
        async def deploy(step):
            global host
            for n, host in enumerate("ab"):
                await step.do("s", lambda: 0, rollback=lambda: helper(n))
        run = deploy.run()
        host, order_id = "x", 43
        run.rollback(force=True)""")
    assert notebook.cancelled == [("b", 1, 43), ("a", 0, 43)]


@pytest.mark.parametrize(
    ("handler", "status", "cancelled"),
    [("lambda: cancel(order_id)", "rolled_back", [42]), ("lambda: helper()", "stuck", [])],
)
def test_another_cell_rebinds_a_global_while_the_run_waits(notebook, handler, status, cancelled):
    notebook.cell(HELPER)
    notebook.cell(f"""
        @nbsaga.saga
        async def release(step, staged, rejected):
            await step.do("stage", lambda: order_id, rollback={handler})
            staged.set()
            await rejected.wait()
            raise ValueError""")

    async def main():
        staged, rejected = asyncio.Event(), asyncio.Event()
        run = notebook.names["release"].start({"staged": staged, "rejected": rejected})
        await staged.wait()
        notebook.cell("order_id = 43")
        rejected.set()
        await run
        return run

    run = asyncio.run(main())
    assert (run.status, notebook.cancelled) == (status, cancelled)
    assert ("'order_id'" in str(run.rollback_errors)) == (status == "stuck")


def test_each_attempt_of_an_action_has_the_same_global(notebook):
    notebook.cell("""
        def flaky(ctx):
            cancel(order_id)
            another_cell("order_id += 1")
            return 1 / (ctx.attempt - 1)
        @nbsaga.saga(config={"retries": 1})
        async def order(step):
            await step.do("s", flaky)""")
    notebook.names["another_cell"] = notebook.cell
    assert notebook.names["order"].run(virtual_time=True).status == "complete"
    assert notebook.cancelled == [42, 42]


@pytest.mark.parametrize("made", ["canceller({})", "functools.partial(cancel, {})", "Order({}).helper"])
def test_a_callable_that_is_swapped_for_another_is_data(notebook, made):
    notebook.cell("""
        def canceller(order, cancel=cancel):
            def helper():
                cancel(order)
            return helper
        class Order(int):
            def helper(self):
                cancel(self)""")
    notebook.cell("helper = " + made.format(42))
    run = notebook.run(*["lambda: helper()"] * 2)
    again = notebook.names["order"].run()
    notebook.cell("helper = " + made.format(43))
    run.rollback()
    again.rollback()
    assert notebook.cancelled == [42] * 4


def test_a_deleted_global_that_a_helper_reads_is_named(notebook):
    notebook.cell(HELPER)
    run = notebook.run("lambda: helper()")
    notebook.cell("del order_id")
    notebook.assert_stuck(run)


def test_every_rebound_name_is_given(notebook):
    notebook.cell("account = 'a'\ndef helper():\n    cancel((account, order_id))")
    run = notebook.run("lambda: helper()")
    notebook.cell("order_id, account = 43, 'b'")
    notebook.assert_stuck(run, "account")
    notebook.assert_stuck(run, "order_id")


def test_a_frozen_handler_can_import_and_lets_pandas_find_its_globals(notebook):
    notebook.cell("""
        import pandas
        orders = pandas.DataFrame({"id": [42, 43]})
        def helper():
            import json
            cancel((order_id, json.dumps(orders.query("id == @order_id")["id"].tolist())))""")
    run = notebook.run("helper")
    notebook.cell("order_id = 43")
    run.rollback()
    assert notebook.cancelled == [(42, "[42]")]


def test_a_global_that_only_a_pandas_query_names_is_kept_or_watched(notebook):
    notebook.cell("""
        import pandas
        orders = pandas.DataFrame({"id": [42, 43]})
        def helper():
            cancel(orders.query("id == @order_id")["id"].tolist())
        def with_a_local(order_id=42):
            cancel(orders.query("id == @order_id")["id"].tolist())""")
    kept, watched = notebook.run("helper", "lambda: with_a_local()"), notebook.run("lambda: helper()")
    notebook.cell("order_id = 43")
    notebook.assert_stuck(watched)
    assert (kept.rollback().status, notebook.cancelled) == ("rolled_back", [[42], [42]])


@pytest.mark.parametrize(
    "handler", ["lambda: remove()", "lambda: run('delete from orders using df where orders.id = df.id')"]
)
def test_a_frame_that_only_a_helpers_duckdb_query_names_is_watched(notebook, handler):
    pytest.importorskip("duckdb")
    notebook.cell("""
        import duckdb, pandas
        con, df, orders = duckdb.connect(), pandas.DataFrame({"id": [10]}), 1
        con.execute("create table orders as select unnest([1, 10]) as id")
        def remove():
            con.execute("DELETE FROM orders WHERE id IN (SELECT id FROM df)")
        def run(query):
            con.execute(query)""")
    run = notebook.run(handler)
    notebook.cell("kept, df, orders = df, con.sql('from orders').df(), 2")
    notebook.assert_stuck(run, "df")
    notebook.cell("df = kept")
    assert run.rollback().status == "rolled_back"
    assert notebook.names["con"].sql("from orders").fetchall() == [(1,)]


def test_a_frame_that_is_named_after_a_table_of_another_database_is_not_watched(notebook):
    pytest.importorskip("duckdb")
    notebook.cell("""
        import pandas, sqlite3
        db, orders = sqlite3.connect(":memory:"), pandas.DataFrame()
        db.execute("create table orders (id)")
        def remove():
            db.execute("delete from orders where id = (select max(id) from orders)")""")
    run = notebook.run("lambda: remove()")
    notebook.cell("orders = pandas.read_sql('select * from orders', db)")
    assert run.rollback().status == "rolled_back"
    notebook.cell("db.close()")


def test_an_address_in_a_query_is_no_variable(notebook):
    notebook.cell(
        "def helper(query=cancel):\n    library.query = query\n    library.query('me@order_id.test')"
    )
    run = notebook.run("lambda: helper()")
    notebook.cell("order_id = 43")
    assert run.rollback().status == "rolled_back"


@pytest.mark.parametrize(
    ("own", "default", "cancelled"), [(43, "", []), (43, "order_id=order_id", [[43]]), (42, "", [[42]])]
)
def test_a_query_that_would_get_a_global_in_place_of_the_workflows_variable_is_refused(
    notebook, own, default, cancelled
):
    notebook.cell(f"""
        import pandas
        orders = pandas.DataFrame({{"id": [42, 43]}})
        @nbsaga.saga
        async def purge(step, order_id={own}):
            await step.do("a", lambda {default}: cancel(orders.query("id == @order_id")["id"].tolist()))""")
    error = notebook.names["purge"].run().error
    assert notebook.cancelled == cancelled
    assert cancelled or "Write: lambda order_id=order_id:" in str(error)


@pytest.mark.parametrize("arguments", ["'id == @order_id', local_dict={}", "'select 1 where id = @order_id'"])
def test_a_query_that_brings_its_own_variables_is_not_refused(notebook, arguments):
    notebook.cell(f"""
        library.query = lambda text, **_: None
        @nbsaga.saga
        async def purge(step, order_id=43):
            await step.do("a", lambda: library.query({arguments}))""")
    assert notebook.names["purge"].run().status == "complete"


def test_duckdb_finds_the_frame_that_a_query_names(notebook):
    pytest.importorskip("duckdb")
    notebook.cell("""
        import duckdb, pandas
        orders = pandas.DataFrame({"id": [42, 43]})
        def helper():
            cancel(duckdb.execute("select id from orders where id = ?", [order_id]).fetchall())""")
    run = notebook.run("helper")
    notebook.cell("order_id = 43")
    run.rollback()
    assert notebook.cancelled == [[(42,)]]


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
    notebook.cell(f"{VALUES}{HELPER}order_id = {value}")
    run = notebook.run("lambda: helper()")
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
def test_another_object_or_value_is_a_rebinding(notebook, old, new):
    notebook.cell(f"{VALUES}{HELPER}order_id = {old}")
    run = notebook.run("lambda: helper()")
    notebook.cell(f"order_id = {new}")
    notebook.assert_stuck(run)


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


SETUPS = {
    "a default": ("def helper(n=order_id):\n    cancel(n)", "helper()"),
    "a keyword's default": ("@library.logged\ndef helper(*, n=order_id):\n    cancel(n)", "helper()"),
    "a cached function": ("@functools.cache\ndef helper(n=order_id):\n    cancel(n)", "helper()"),
    "an attribute": ("class Cfg:\n    n = order_id", "cancel(Cfg.n)"),
    "a private one": ("class Cfg:\n    __tablename__ = order_id", "cancel(Cfg.__tablename__)"),
    "a list": ("class Cfg:\n    n = [order_id]", "cancel(*Cfg.n)"),
    "a base's": ("class Base:\n    n = order_id\nclass Cfg(Base):\n    pass", "cancel(Cfg.n)"),
    "an inner class's": ("class Cfg:\n    class Db:\n        n = order_id", "cancel(Cfg.Db.n)"),
    "a method's default": ("class Cfg:\n    def drop(self, n=order_id):\n        cancel(n)", "Cfg().drop()"),
    "a dataclass": (
        "@dataclasses.dataclass(frozen=True)\nclass Cfg:\n    n: int = order_id",
        "cancel(Cfg().n)",
    ),
    "an enum": ("class Cfg(enum.Enum):\n    N = order_id", "cancel(Cfg.N.value)"),
}


@pytest.mark.parametrize(("setup", "call"), SETUPS.values(), ids=SETUPS)
def test_a_definition_with_other_data_is_no_mend(notebook, setup, call):
    notebook.cell(f"import dataclasses, enum\n{setup}\ndef undo():\n    {call}")
    direct, indirect = notebook.run(f"lambda: {call}"), notebook.run("lambda: undo()")
    notebook.cell("order_id = 43\n" + setup)
    notebook.assert_stuck(indirect, "Cfg" if "Cfg" in call else "helper")
    direct.rollback()
    assert 43 not in notebook.cancelled
    notebook.cell("order_id = 42\n\n" + setup)
    assert direct.rollback().status == indirect.rollback().status == "rolled_back"
    assert notebook.cancelled == [42, 42]


def test_a_pydantic_model_with_another_default_is_no_mend(notebook):
    pytest.importorskip("pydantic")
    model = "import pydantic\nclass Cfg(pydantic.BaseModel):\n    n: int = {}"
    notebook.cell(model.format(42))
    run = notebook.run("lambda: cancel(Cfg().n)")
    notebook.cell(model.format(43))
    assert (run.rollback().status, notebook.cancelled) == ("rolled_back", [42])


def test_the_class_of_what_an_action_makes_is_watched(notebook):
    notebook.cell(CLIENT)
    notebook.cell("""
        @nbsaga.saga
        async def order(step):
            await step.do("s", lambda: Client(), rollback=lambda ctx: ctx.output.forget())
        run = order.run()
        order_id = 43""")
    notebook.assert_stuck(notebook.names["run"])


@pytest.mark.parametrize(
    "handler",
    ["lambda: cancel(made)", "lambda: helper()", "nbsaga.undo.value(lambda: made, lambda _: helper())"],
)
def test_each_run_undoes_what_its_own_action_left_in_a_global(notebook, handler):
    notebook.cell(f"""
        made = None
        def create():
            global made
            made = last
        def helper():
            cancel(made)
        @nbsaga.saga
        async def order(step):
            await step.do("s", create, rollback={handler})
        runs = []
        for last in "ab":
            runs.append(order.run())
        for run in runs:
            run.rollback()""")
    assert (notebook.cancelled, notebook.names["made"]) == (["a", "b"], "b")


@pytest.mark.parametrize("handler", ["lambda: cancel(order_id)", "lambda: helper()"])
def test_force_is_not_recommended_for_a_closed_run_while_it_would_change_a_global(notebook, handler):
    notebook.cell("import contextlib\n" + HELPER)
    run = notebook.run(handler, end="await step.enter(contextlib.nullcontext())")
    notebook.cell("order_id = 43")
    with pytest.raises(RuntimeError, match="closed.*first restore 'order_id'") as refusal:
        run.rollback()
    assert "pass force" not in str(refusal.value)
    notebook.cell("order_id = 42")
    with pytest.raises(RuntimeError, match="closed.*pass force=True"):
        run.rollback()
    assert (run.rollback(force=True).status, notebook.cancelled) == ("rolled_back", [42])


def test_a_mended_helper_is_checked_too(notebook):
    notebook.cell("def helper():\n    raise OSError(order_id)")
    run = notebook.run("lambda: helper()", end="raise ValueError")
    notebook.cell(HELPER + "order_id = 43")
    notebook.assert_stuck(run)


def test_a_mend_may_not_read_another_value_of_a_global_that_only_the_action_read(notebook):
    notebook.cell("""
        def helper():
            cancel(misspelt)
        @nbsaga.saga
        async def order(step):
            await step.do("s", lambda: order_id, rollback=lambda: helper())
        run = order.run()
        run.rollback()""")
    notebook.cell(HELPER + "order_id = 43")
    notebook.assert_stuck(notebook.names["run"])
    notebook.cell("order_id = 42\nrun.rollback()")
    assert notebook.cancelled == [42]


def test_only_the_handlers_that_will_run_count(notebook):
    notebook.cell(HELPER)
    run = notebook.run("lambda: cancel('kept')", "lambda: helper()", "lambda: helper()")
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


def test_each_undo_has_what_its_action_left_in_a_global_of_another_module(notebook):
    machines = notebook.names["machines"] = types.ModuleType("machines")
    machines.cancel, machines.names = notebook.cancelled.append, iter("ab")
    exec("def create():\n    global vm\n    vm = next(names)\ndef delete():\n    cancel(vm)", vars(machines))
    notebook.cell("""
        @nbsaga.saga
        async def order(step):
            for _ in range(2):
                await step.do("s", machines.create, rollback=machines.delete)
        order.run().rollback()""")
    assert notebook.cancelled == ["b", "a"]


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
    notebook.assert_stuck(run)


def test_a_helper_that_reads_the_workflows_global_keeps_its_turn_when_it_is_mended(notebook):
    notebook.cell("""
        def helper():
            raise OSError(host, order_id)
        @nbsaga.saga
        async def deploy(step):
            global host
            for host in "ab":
                await step.do("s", lambda: 0, rollback=lambda: helper())
        run = deploy.run()
        host, order_id = "x", 43""")
    assert notebook.names["run"].rollback().status == "stuck"
    notebook.cell("def helper():\n    cancel((host, order_id))\nrun.rollback()")
    assert notebook.cancelled == [("b", 42), ("a", 42)]


def test_a_connection_that_the_action_opens_on_first_use_is_no_rebinding(notebook):
    notebook.cell("""
        connection = None
        def connect():
            global connection
            connection = connection or "open"
        @nbsaga.saga
        async def order(step):
            await step.do("s", lambda: connect(), rollback=lambda: cancel(connection))
        order.run().rollback()""")
    assert notebook.cancelled == ["open"]


@pytest.mark.parametrize("then", ["", "order.run()"])
def test_a_connection_that_the_handler_would_open_on_first_use_is_watched(notebook, then):
    notebook.cell("""
        connection = None
        def db():
            global connection
            if connection is None:
                connection = "staging"
            return connection
        @nbsaga.saga
        async def order(step):
            await step.do("s", lambda: db(), rollback=lambda: cancel(db()))
        run = order.run()""")
    notebook.cell(f"connection = 'prod'\n{then}")
    notebook.assert_stuck(notebook.names["run"], "connection")
    notebook.cell("connection = 'staging'\nrun.rollback()")
    assert notebook.cancelled == ["staging"]


def test_undos_open_anew_a_connection_that_was_closed(notebook):
    notebook.cell("""
        connection, numbers = None, iter(range(1, 9))
        def db():
            global connection
            connection = connection or next(numbers)
            return connection
        db()""")
    run = notebook.run(*["lambda: cancel(db())"] * 2)
    notebook.cell("connection = None")
    assert (run.rollback().status, notebook.cancelled) == ("rolled_back", [2, 2])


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


@pytest.mark.parametrize("faults", [(), "undo:s:lost-reply"])
def test_a_run_does_not_keep_a_global_that_no_handler_reads(notebook, faults):
    notebook.cell("""
        class Big:
            pass
        frame = Big()
        def load():
            return frame and host
        def unload():
            cancel((host, order_id))
        @nbsaga.saga
        async def order(step):
            global host
            for host in "ab":
                await step.do("s", lambda: load(), before=lambda: not frame, rollback=lambda: unload())""")
    frame = weakref.ref(notebook.names["frame"])
    run = notebook.names["order"].run(faults=faults, virtual_time=True)
    notebook.cell("del frame")
    gc.collect()
    assert (frame(), run.status) == (None, "complete")
    assert (run.rollback().status, notebook.cancelled) == ("rolled_back", [("b", 42), ("a", 42)])


@pytest.mark.parametrize(
    ("local", "callables", "is_refused"),
    [
        ("'staging'", "lambda: cancel(table), rollback=by_global", True),
        ("'staging'", "lambda: cancel(table), rollback=lambda: by_global()", True),
        ("'staging'", "by_global, rollback=lambda: cancel(table)", True),
        ("'prod'", "lambda: cancel(table), rollback=by_global", False),
        ("b'staging'", "lambda: cancel(table), rollback=by_global", True),
        ("'staging'", "lambda table=table: cancel(table), rollback=by_global", True),
        (
            "'staging'",
            "lambda: cancel(table), rollback=nbsaga.undo.if_new(lambda: not table, by_global)",
            True,
        ),
        ("object()", "lambda: cancel(table), rollback=by_global", False),
        ("'staging'", "lambda: (by_global(), table), rollback=lambda: (by_global(), table)", False),
    ],
)
def test_an_action_and_its_handler_may_not_read_two_variables_of_one_name(local, callables, is_refused):
    notebook = Notebook()
    notebook.cell(f"""
        table = "prod"
        def by_global(): cancel(table)

        @nbsaga.saga
        async def load(step):
            table = {local}
            await step.do("create", {callables})
        run = load.run()
    """)
    run = notebook.names["run"]
    assert (run.status, len(notebook.cancelled)) == (("failed", 0) if is_refused else ("complete", 1))
    assert not is_refused or "Give it 'table' as an argument" in str(run.error)


@pytest.mark.parametrize(
    ("action", "status", "calls"),
    [("lambda: stage()", "stuck", [43]), ("stage", "rolled_back", [42, 42])],
    ids=["through a helper", "by itself"],
)
def test_a_global_that_is_rebound_under_an_actions_helper_puts_its_undo_in_doubt(action, status, calls):
    notebook = Notebook()
    notebook.cell(f"""
        import asyncio
        async def stage():
            await asyncio.sleep(0)
            cancel(order_id)

        @nbsaga.saga
        async def order(step):
            await step.do("stage", {action}, rollback=lambda: cancel(order_id))
            raise ValueError
    """)

    async def main():
        run = notebook.names["order"].start()
        while not len(run.steps):
            await asyncio.sleep(0)
        notebook.cell("order_id = 43")
        return await run

    run = asyncio.run(main())
    assert (run.status, notebook.cancelled) == (status, calls)
    assert all("'order_id' was rebound" in str(error) for error in run.rollback_errors.values())
    run.rollback(skip="*")


def test_a_helper_that_reads_a_loops_global_can_be_pickled_while_that_has_its_value(monkeypatch):
    module = types.ModuleType("cells")
    monkeypatch.setitem(sys.modules, "cells", module)
    vars(module).update(nbsaga=nbsaga, pickle=pickle)
    source = """
        def scale(x): return x * factor
        def send(function): return pickle.loads(pickle.dumps(function))(1)

        @nbsaga.saga
        async def workflow(step):
            global factor
            for factor in (2, 3):
                await step.do("scale", lambda: send(scale), rollback=lambda: send(scale))
    """
    exec(textwrap.dedent(source), vars(module))
    run = module.workflow.run()
    assert [*run.outputs.values()] == [2, 3]
    assert run.rollback().owed == [("scale", 1)]  # which would have been sent with the last factor
    run.rollback(skip="*")
