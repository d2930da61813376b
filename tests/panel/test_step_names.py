import ast
import functools
import linecache
import runpy

import pytest

import nbsaga
from nbsaga._step_names import read_steps


def saga_of(tmp_path, body):
    path = tmp_path / "flow.py"
    path.write_text(f"async def flow(step, x=1):\n    {body}\n")
    return nbsaga.saga(runpy.run_path(str(path))["flow"])


def test_steps_are_read_in_source_order_with_their_kind_and_undo():
    @nbsaga.saga
    async def order(s):
        """A docstring
        of two lines."""

        async def branch():
            await s.do("nested", print, rollback=print)

        await s.enter(open("never opened"))  # noqa: SIM115
        await s.do(name="by keyword", action=print, rollback=None)
        await s.sleep("nap", 1)
        await s.wait_for_event("approval", type="approved", rollback=print)
        await s.do("yes" if branch else "no", print)
        await s.do("nested", print)

    found = read_steps(order)
    assert found.names == ["nested", "by keyword", "nap", "approval", "yes", "no"]
    assert [(step.kind, step.has_undo) for step in found.steps[:4]] == [
        ("do", True),
        ("do", False),
        ("sleep", False),
        ("wait", True),
    ]
    assert found.complete


@pytest.mark.parametrize(
    ("body", "patterns"),
    [
        ('await step.do(f"write {x}{x}", print)', ["write *"]),
        ('await step.do("write " + x, print)', ["write *"]),
        ("await step.do(x, print)", []),
        ('await step.do(f"{x}", print)', []),
        ("await step.do(*x)", []),
        ("await step.do(**x)", []),
        ("await x(step)", []),
        ("other = step", []),
        ("do = step.do", []),
        ('await locals()["step"].do(x, print)', []),
    ],
)
def test_a_name_that_cannot_be_read_makes_the_list_incomplete(tmp_path, body, patterns):
    found = read_steps(saga_of(tmp_path, body))
    assert [step.name for step in found.steps] == patterns
    assert (found.names, found.complete) == ([], False)


def test_a_decorator_may_add_steps():
    def audited(workflow):
        @functools.wraps(workflow)
        async def wrapper(step):
            await step.do("audit", print)
            await workflow(step)

        return wrapper

    @nbsaga.saga
    @audited
    async def order(step):
        await step.do("charge", print)

    found = read_steps(order)
    assert (found.names, found.complete) == (["charge"], False)


def test_methods_and_partials_are_read():
    class Shop:
        async def order(self, step, amount):
            await step.do("charge", print)

    for workflow in (Shop().order, functools.partial(Shop().order, amount=1)):
        found = read_steps(nbsaga.saga(workflow))
        assert (found.names, found.complete) == (["charge"], True)


@pytest.mark.parametrize("edited", ['await step.do("other", print)', "pass"])
def test_a_file_edited_since_its_import_is_not_trusted(tmp_path, edited):
    saga = saga_of(tmp_path, 'await step.do("charge", print)')
    saga_of(tmp_path, edited)
    linecache.clearcache()
    assert not read_steps(saga).complete


def test_a_workflow_without_source_is_read_from_its_tree_if_it_has_one():
    source = 'async def flow(step):\n    await step.do("charge", print)'
    namespace = {}
    exec(source, namespace)
    saga = nbsaga.saga(namespace["flow"])
    assert (read_steps(saga).names, read_steps(saga).complete) == ([], False)
    namespace["flow"].__nbsaga_tree__ = ast.parse(source).body[0]
    assert (read_steps(saga).names, read_steps(saga).complete) == (["charge"], True)


async def pay(amount, *, s):
    await s.do("pay", print, rollback=print, sensitive=amount > 1)
    await pay(amount - 1, s=s)


async def book(step):
    await step.do("book", print)


def test_the_functions_that_are_given_step_are_read_too():
    async def trip(step):
        await book(step)
        await step.do("mail", print)

    async def paid_trip(step):
        await pay(2, s=step)
        await book(step)

    found = read_steps(nbsaga.saga(trip))
    assert (found.names, found.complete, found.may_have_secrets) == (["book", "mail"], False, False)
    found = read_steps(nbsaga.saga(paid_trip))
    assert (found.names, found.has_secrets) == (["pay", "book"], True)


def test_a_local_name_is_not_taken_for_the_global_function():
    async def trip(step, book):
        await book(step)

    found = read_steps(nbsaga.saga(trip))
    assert (found.names, found.may_have_secrets) == ([], True)


@nbsaga.saga
async def by_bus(step):
    await step.do("ticket", print, rollback=print, sensitive=True)
    await by_bus()


def test_steps_in_scopes_and_in_called_sagas_have_their_full_names():
    @nbsaga.saga
    async def by_air(step):
        await step.do("seat", print)

    @nbsaga.saga
    async def trip(step):
        async with step.scope("train") as inner, step.scope():
            await inner.do("seat", print)
            async with step.scope(name="night"):
                await by_bus()
        await step.commit()
        await by_air()
        await step.do("its own run", lambda: by_air())

    found = read_steps(trip)
    assert found.names == ["train/seat", "train/night/by_bus/ticket", "by_air/seat", "its own run"]
    assert found.complete and found.may_call_sagas and found.has_secrets


def test_a_scope_whose_name_is_computed_gives_patterns(tmp_path):
    found = read_steps(saga_of(tmp_path, 'async with step.scope(f"host {x}"): await step.do("drain", print)'))
    assert [(step.name, step.is_pattern) for step in found.steps] == [("host */drain", True)]
    assert not found.complete


def test_a_local_function_that_is_called_in_a_scope_leaves_the_names_incomplete():
    @nbsaga.saga
    async def trip(step):
        def book():
            return step.do("seat", print)

        async with step.scope("train"):
            await book()

    assert not read_steps(trip).complete
