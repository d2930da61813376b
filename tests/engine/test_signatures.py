"""A callable gets `ctx`, or is refused, by its signature alone: in every form, and however often it is used."""

import inspect
import itertools
from functools import partial
from types import MethodType

import pytest

import nbsaga

PARAMETERS = ["a", "ctx", "b=0", "ctx=None", "ctx=0", "/", "*", "*rest"]
FORMS = {
    "function": lambda function: function,
    "method": lambda function: MethodType(function, "self"),
    "partial": lambda function: partial(function, "first"),
    "empty partial": partial,
}


def functions():
    for size in range(4):
        for parameters in itertools.permutations(PARAMETERS, size):
            try:
                yield eval(f"lambda {', '.join(parameters)}: locals().get('ctx')")
            except SyntaxError:
                continue


def expected_of(callable_):
    parameters = inspect.signature(callable_).parameters
    required = {name for name, p in parameters.items() if p.default is p.empty and name != "rest"}
    if required - {"ctx"}:
        return "refused"
    ctx = parameters.get("ctx")
    if ctx is None or ctx.default == 0 or (ctx.kind is ctx.POSITIONAL_ONLY and list(parameters)[0] != "ctx"):
        return "nothing"
    return "ctx"


def outcome_of(callable_):
    async def workflow(step):
        return await step.do("s", callable_)

    run = nbsaga.saga(workflow).run()
    if isinstance(run.error, nbsaga.ConfigError):
        return "refused"
    return "ctx" if isinstance(run.result(), nbsaga.StepContext) else "nothing"


@pytest.mark.parametrize("form", FORMS.values(), ids=FORMS)
def test_what_a_callable_is_given_follows_from_its_signature(form):
    seen = set()
    for callable_ in map(form, functions()):
        try:
            expected = expected_of(callable_)
        except ValueError:  # it has no place for the bound argument
            continue
        assert [outcome_of(callable_) for _ in range(3)] == [expected] * 3, inspect.signature(callable_)
        seen.add(expected)
    assert seen == {"refused", "ctx", "nothing"}


def test_a_function_seen_before_is_refused_once_it_loses_its_default():
    def action(item=None):
        pass

    assert [outcome_of(action) for _ in range(3)] == ["nothing"] * 3
    action.__defaults__ = None
    assert outcome_of(action) == "refused"


@pytest.mark.parametrize("holds", ["in a closure", "as a default"])
def test_a_function_seen_before_is_frozen_once_it_holds_a_reader_of_a_loop(holds):
    undone = []

    def through(function):
        if holds == "as a default":
            return lambda function=function: function and function()
        return lambda: function and function()

    async def workflow(step):
        for _ in range(3):
            await step.do("plain", through(None), rollback=through(None))
        for handler in handlers():
            await step.do("s", through(None), rollback=through(handler))
        raise ValueError

    def handlers():
        for host in "ab":
            yield lambda: undone.append(host)

    assert nbsaga.saga(workflow).run().status == "rolled_back"
    assert undone == ["b", "a"]
