"""What a step accepts, and what it refuses before its action runs."""

import asyncio
import functools
from datetime import timedelta
from unittest import mock

import numpy
import pytest
from effects import boom, run

import nbsaga
from nbsaga._engine.durations import nanoseconds


@pytest.mark.filterwarnings("error::RuntimeWarning")
@pytest.mark.parametrize(
    ("options", "message"),
    [
        (lambda: {"action": asyncio.sleep(0)}, r"not the result of calling it.\n.*lambda: sleep\(...\)"),
        (lambda: {"action": 7}, "not callable"),
        (lambda: {"action": lambda amount: 1}, "takes 'amount', but an action takes nothing or 'ctx'"),
        (lambda: {"action": lambda ctx, *, amount: 1}, "takes 'amount'"),
        (lambda: {"rollback": asyncio.sleep(0)}, "rollback=lambda: sleep"),
        (
            lambda: {"rollback": lambda output: 1},
            r"takes 'output'.*\nWrite: rollback=lambda ctx: ...ctx.output",
        ),
        (lambda: {"rollback": [].remove}, "takes 'value'"),
        (lambda: {"config": {"retry": 3}}, "unknown key 'retry'. Did you mean 'retries'"),
        (lambda: {"config": {"delay": 3}}, "Put 'delay' inside 'retries'"),
        (lambda: {"config": {"retries": {"limit": 1, "back_off": "linear"}}}, "Did you mean 'backoff'"),
        (lambda: {"config": {"retries": {"limit": 1, "backoff": "quadratic"}}}, "'constant', 'linear'"),
        (lambda: {"config": {"retries": {"delay": 1}}}, "no 'limit'"),
        (lambda: {"config": {"retries": -1}}, "negative"),
        (lambda: {"config": {"retries": True}}, "whole number"),
        (lambda: {"config": {"retries": 1.5}}, "whole number"),
        (lambda: {"config": {"retries": 10**9}}, "to 100,000"),
        (lambda: {"config": {"retries": {"limit": 1, "delay": "-1 s"}}}, "negative"),
        (lambda: {"config": {"retries": {"limit": 1, "delay": lambda n: 1}}}, "takes 'n'"),
        (lambda: {"config": {"retries": {"limit": 1, "delay": asyncio.sleep}}}, "is an async function"),
        (lambda: {"config": {"timeout": 0}}, "zero"),
        (lambda: {"config": {"timeout": True}}, "no duration"),
        (lambda: {"config": {"timeout": "5 secnds"}}, "Did you mean 'seconds'"),
        (lambda: {"config": {"timeout": "1,5 s"}}, "no duration"),
        (lambda: {"config": {"timeout": float("nan")}}, "at most 100 years"),
        (lambda: {"config": {"timeout": 10**400}}, "at most 100 years"),
        (lambda: {"config": 3}, "not a dict"),
        (lambda: {"rollback_config": {"timeout": -1}}, "rollback_config of step 'b'.*negative"),
        (lambda: {"rollback": None, "rollback_config": {}}, "but no rollback"),
        (lambda: {"name": ""}, "empty"),
        (lambda: {"name": " "}, "empty"),
        (lambda: {"name": "x" * 257}, "at most 256"),
        (lambda: {"name": 7}, "not text"),
        (lambda: {"name": "\ud800"}, "not valid Unicode"),
    ],
)
def test_a_mistake_is_refused_and_the_step_is_neither_counted_nor_undone(world, options, message):
    async def workflow(step):
        await world.do(step, "a")
        usual = {"name": "b", "action": lambda: world.log.append("do b"), "rollback": lambda: boom()}
        with pytest.raises(nbsaga.ConfigError, match=message) as raised:
            step.do(**usual | options())
        raise raised.value

    ran = run(workflow)
    assert isinstance(ran.error, ValueError)
    assert (ran.status, world.log, len(ran.steps)) == ("rolled_back", ["do a", "undo a"], 1)


def test_a_config_that_was_fine_is_checked_again_once_changed():
    config = {"retries": {"limit": 1}}

    async def workflow(step):
        await step.do("a", lambda: 1, config=config)
        config["retries"]["limit"] = True
        await step.do("a", lambda: 1, config=config)

    assert isinstance(run(workflow).error, nbsaga.ConfigError)


class Service:
    def method(self, ctx):
        return ctx.name

    async def __call__(self, ctx):
        return ctx.name


def decorated(function):
    @functools.wraps(function)
    def wrapper(*args, **kwargs):
        return function(*args, **kwargs)

    return wrapper


@pytest.mark.parametrize(
    ("action", "output"),
    [
        (Service().method, "шаг"),
        (Service(), "шаг"),
        (functools.partial(lambda prefix, ctx: prefix + ctx.name, ">"), ">шаг"),
        (functools.partial(lambda amount, ctx: (amount, ctx.name), amount=1), (1, "шаг")),
        (functools.partial(lambda ctx: ctx, ctx="own"), "own"),
        (functools.partial(lambda ctx: ctx, ctx=None), None),
        (lambda *, ctx: ctx.name, "шаг"),
        (lambda ctx, /: ctx.name, "шаг"),
        (lambda ctx=None: ctx.name, "шаг"),
        (lambda ctx="own": ctx, "own"),
        (lambda amount=5: amount, 5),
        (lambda *args, **kwargs: (args, kwargs), ((), {})),
        (decorated(lambda ctx: ctx.name), "шаг"),
        (decorated(lambda: "none"), "none"),
        (functools.wraps(lambda ctx: None)(lambda **options: options["ctx"].name), "шаг"),
        (dict, {}),
        ("abc".upper, "ABC"),
        (mock.Mock(return_value=3), 3),
        (mock.AsyncMock(return_value=4), 4),
    ],
)
def test_any_callable_is_an_action(action, output):
    async def workflow(step):
        return [await step.do("шаг", action), await step.do("шаг", action)]

    assert run(workflow).result() == [output, output]


@pytest.mark.parametrize(
    ("duration", "seconds"),
    [
        (1.5, 1.5),
        (numpy.int64(2), 2),
        (timedelta(minutes=1), 60),
        ("30 seconds", 30),
        (" 1.5 HOURS\r\n", 5400),
        ("500 ms", 0.5),
        ("2M", 120),
        ("1 week", 604800),
        ("1h 30m", 5400),
        ("250 µs", 0.00025),
        ("7", 7),
        ("３\u00a0s", 3),
    ],
)
def test_durations(duration, seconds):
    assert nanoseconds(duration, "it") == seconds * 10**9


def test_configs_that_are_alike_in_their_bytes_stay_apart():
    async def workflow(step):
        tiny = numpy.int64(7).view(numpy.float64)
        return [
            await step.do("a", lambda ctx: ctx.config, config={"timeout": t}) for t in (numpy.int64(7), tiny)
        ]

    assert isinstance(run(workflow).error, nbsaga.StepTimeoutError)


def test_ctx_of_an_action_and_its_handler():
    seen = []

    def action(ctx):
        seen.append(ctx)
        boom()

    @nbsaga.saga(config={"retries": 1})
    async def workflow(step):
        await step.do("a", lambda ctx: seen.append(ctx))
        await step.do("a", action, config={"timeout": "1m"}, rollback=lambda ctx: seen.append(ctx))

    for _ in range(2):
        workflow.run(virtual_time=True, id="same", seed=1)
    assert [(c.name, c.occurrence, c.attempt, c.run_id) for c in seen[:4]] == [
        ("a", occurrence, attempt, "same") for occurrence, attempt in [(1, 1), (2, 1), (2, 2), (2, 2)]
    ]
    assert seen[1].key == seen[2].key == seen[3].key
    assert len({ctx.key for ctx in seen}) == 4
    assert (seen[3].config["retries"]["limit"], seen[3].config["timeout"], seen[3].rollback_attempt) == (
        1,
        "1m",
        1,
    )
