import asyncio
import functools
import inspect
import threading

import pytest
from effects import World, in_a_loop

import nbsaga


@nbsaga.saga
async def transfer(step, world, amount=100):
    """Move money."""
    await world.do(step, "debit")
    await world.do(step, "credit", fails=amount < 0)
    return amount


def test_a_saga_looks_like_its_function():
    assert (transfer.name, transfer.__doc__) == ("transfer", "Move money.")
    assert str(inspect.signature(transfer)) == "(world, amount=100)"


@in_a_loop
async def test_called_it_gives_the_output_or_the_original_error_after_the_rollback():
    assert await transfer(World(), amount=5) == 5
    with pytest.raises(ValueError, match="credit failed") as raised:
        await transfer(world := World(), -1)
    assert world.present == set() and "was rolled back" in raised.value.__notes__[0]


@in_a_loop
async def test_start_gives_the_run_at_once():
    run = transfer.start({"world": World()})
    assert (run.status, run.output, len(run.steps)) == ("running", None, 0)
    with pytest.raises(RuntimeError, match="still running"):
        run.result()
    assert (await run is run, await run is run, run.result()) == (True, True, 100)


def test_start_without_a_loop_names_the_fix():
    with pytest.raises(RuntimeError, match=r"use saga\.run\(\)"):
        transfer.start({"world": World()})


def test_run_works_in_any_thread():
    runs = []
    thread = threading.Thread(target=lambda: runs.append(transfer.run({"world": World()}, faults="credit")))
    thread.start()
    thread.join()
    assert runs[0].status == "rolled_back"


def test_run_leaves_no_task_to_wake_in_a_later_run():
    stray = []

    @nbsaga.saga
    async def workflow(step):
        stray.append(asyncio.create_task(asyncio.sleep(100)))

    workflow.run()
    assert stray[0].cancelled()


def wrapped(function):
    @functools.wraps(function)
    async def wrapper(*args, **kwargs):
        return await function(*args, **kwargs)

    return wrapper


@pytest.mark.parametrize("saga", [transfer, nbsaga.saga(wrapped(transfer.__wrapped__))])
@pytest.mark.parametrize(
    ("params", "message"),
    [
        (None, "missing.*'world'.*Its params are world, amount"),
        ({"world": 1, "amuont": 2}, "'amuont'. Did you mean 'amount'"),
        ([1], "not a dict"),
    ],
)
def test_wrong_params_raise_before_a_run_exists(saga, params, message):
    with pytest.raises(TypeError, match=message):
        saga.run(params)
    assert len(nbsaga.history) == 0


async def no_parameters():
    pass


async def method(self, step):
    pass


@pytest.mark.parametrize(
    ("workflow", "message"),
    [
        (lambda step: None, "async function"),
        ("transfer", "name='transfer'"),
        (no_parameters, "first parameter"),
        (method, "instance.method"),
        (transfer, "saga already"),
    ],
)
def test_what_is_no_workflow_is_refused(workflow, message):
    with pytest.raises(TypeError, match=message):
        nbsaga.saga(workflow)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"rollback_mode": "paralel"}, "Did you mean 'parallel'"),
        ({"on_rollback_error": "ignore"}, "'stop', 'continue'"),
        ({"max_concurrency": 0}, "1 or more"),
        ({"grace": -1}, "negative"),
        ({"config": {"timeout": 0}}, "zero"),
        ({"name": ""}, "empty"),
    ],
)
def test_a_bad_option_is_refused_where_the_saga_is_defined(options, message):
    with pytest.raises(nbsaga.ConfigError, match=message):
        nbsaga.saga(transfer.__wrapped__, **options)


def test_result_gives_the_output_or_raises_when_nobody_holds_the_run():
    @nbsaga.saga
    async def workflow(step):
        return await step.do("a", lambda: 7, rollback=lambda: None)

    # Not inside an `assert`, where pytest would hold the run.
    output = workflow.run().result()
    assert output == 7
    with pytest.raises(nbsaga.InjectedError):
        workflow.run(faults="a").result()
