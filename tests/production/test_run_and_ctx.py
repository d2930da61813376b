import asyncio
import copy
import gc
import pickle
from functools import partial

import anyio
import httpx
import pytest
from production_sagas import SECRET, fail, secretive

import nbsaga


@nbsaga.saga
async def doomed(step, undo=lambda: None, action=fail):
    await step.do("a", action, rollback=undo)


def raised_by(coroutine):
    try:
        asyncio.run(coroutine)
    except Exception as error:
        return error


def test_run_of_tells_a_stuck_run_from_a_clean_rollback():
    clean, stuck = raised_by(doomed()), raised_by(doomed(fail))
    gc.collect()
    assert (nbsaga.run_of(clean).status, nbsaga.run_of(stuck).status) == ("rolled_back", "stuck")
    assert nbsaga.run_of(ExceptionGroup("both", [clean, stuck])) is nbsaga.run_of(stuck)
    assert nbsaga.run_of(stuck).rollback(replace={"a": lambda: None}).status == "rolled_back"


def test_an_error_that_no_run_raised_has_none():
    unrelated = KeyError()
    unrelated.__context__ = raised_by(doomed())
    assert nbsaga.run_of(unrelated) is nbsaga.run_of(raised_by(doomed(wrong=1))) is None


async def under_asyncio():
    async with asyncio.timeout(0.01):
        await doomed(fail, asyncio.Event().wait)


async def under_anyio():
    with anyio.fail_after(0.01):
        await doomed(fail, asyncio.Event().wait)


@pytest.mark.parametrize("impatient", [under_asyncio, under_anyio])
def test_run_of_sees_through_the_callers_timeout(impatient):
    error = raised_by(impatient())
    assert (type(error), nbsaga.run_of(error).owed) == (TimeoutError, [("a", 1)])


def test_an_error_that_passed_through_two_runs_gives_the_outer():
    error = raised_by(doomed(action=lambda: doomed()))
    assert nbsaga.run_of(error).params["action"] is not fail


def test_the_error_can_still_be_pickled_and_copied():
    error = raised_by(doomed())
    for twin in [pickle.loads(pickle.dumps(error)), copy.deepcopy(error)]:
        assert twin.__notes__ == error.__notes__ and nbsaga.run_of(twin) is None


def test_params_are_by_name_with_the_defaults():
    @nbsaga.saga
    async def many(step, a, b=2, **rest):
        fail()

    given = {"a": 1, "c": 3}
    run = many.run(given)
    given.clear()
    assert run.params == {"a": 1, "b": 2, "c": 3} and repr(run.params) == "{'a': 1, 'b': 2, 'c': 3}"
    assert nbsaga.run_of(raised_by(many(5, 6))).params == {"a": 5, "b": 6}
    assert nbsaga.begin("open").finish().params == {}


def test_params_show_no_secret():
    @nbsaga.saga
    async def anything(step, **params):
        pass

    params = {
        "api_key": SECRET,
        "db": f"postgresql://me:{SECRET}@db/x",
        "login": {"password": SECRET},
        **dict.fromkeys(["auth", "creds", "db_pass", "key"], ("me", SECRET)),
        "headers": {"Cookie": SECRET},
        "n": 1,
    }
    for run in [anything.run(params), secretive.run()]:
        assert SECRET in str(dict(run.params)) and SECRET not in repr(run.params)
    assert "'n': 1" in repr(anything.run(params).params)


def refuse(url, **params):
    httpx.Response(401, request=httpx.Request("GET", url, params=params)).raise_for_status()


def test_a_sensitive_output_is_hidden_where_a_url_has_encoded_it():
    @nbsaga.saga
    async def logs_in(step):
        ticket = await step.do("log in", lambda: "ab/cd+ef=gh12345", sensitive=True)
        await step.do("call", lambda: refuse("http://shop.test/x", ticket=ticket))

    assert "shop.test/x?ticket=<redacted>'" in logs_in.run().steps.error[1]


@pytest.mark.parametrize(
    ("url", "shown"),
    [
        ("db://me:p&ss@99@host/shop", "db://<redacted>@host/shop"),
        ("https://ghp_abcdef@git.test", "https://<redacted>@git.test"),
        ("http://host:8080?to=a@b.test", "http://host:8080?to=a@b.test"),
    ],
)
def test_the_login_in_a_url_is_hidden_and_no_more(url, shown):
    def connect():
        raise OSError(url)

    assert doomed.run({"action": connect}).steps.error[0] == f"OSError: {shown}"


def test_a_sensitive_url_is_hidden_whole():
    @nbsaga.saga
    async def shares(step):
        url = await step.do("sign", lambda: "http://shop.test/private?token=abcd&user=7", sensitive=True)
        await step.do("call", lambda: refuse(url, **httpx.URL(url).params))

    assert "for url '<redacted>'" in shares.run().steps.error[1]


@pytest.mark.parametrize(
    "name",
    ["api_key", "apiKey", "key", "access_token", "X-Amz-Signature", "subscription-key", "pwd", "password"],
)
def test_a_credential_in_the_url_of_an_error_is_hidden(name):
    run = doomed.run(
        {"action": lambda: refuse(f"http://me:{SECRET}@shop.test:80/x", **{name: SECRET, "page": 2})}
    )
    assert f"http://<redacted>@shop.test/x?{name}=<redacted>&page=2'" in run.steps.error[0]
    assert SECRET in str(run.error) and SECRET not in run.journal.to_csv()


def test_the_last_column_is_the_key_that_the_step_had():
    keys = []

    @nbsaga.saga
    async def twice(step):
        async with step.scope("s"):
            for _ in range(2):
                await step.do("a", lambda ctx: keys.append(ctx.key))

    steps = twice.run().steps
    assert steps.columns[-1] == "key" and steps["key"].tolist() == keys


def attempts(on, error, **options):
    def action():
        raise error

    @nbsaga.saga(config=(config := {"retries": {"limit": 2, "delay": 0, "on": on}}), rollback_config=config)
    async def calls(step):
        await step.do("a", action, rollback=action)

    run = calls.run(**options)
    return run.steps.attempts[0], run.steps.rollback_attempts[0], run.error


@pytest.mark.parametrize(
    "on",
    [
        httpx.TransportError,
        (KeyError, httpx.TransportError),
        [httpx.TransportError],
        KeyError | httpx.TransportError,
        lambda error: "reset" in str(error),
        partial(lambda word, error: word in str(error), "reset"),
    ],
)
def test_only_the_errors_of_on_are_retried(on):
    reset, refused = httpx.ReadError("reset"), ValueError("refused")
    assert attempts(on, reset) == (3, 3, reset)
    assert attempts(on, refused) == (1, 1, refused)


def test_on_leaves_an_undo_its_retries_after_a_failure_that_it_returned():
    replies = [httpx.Response(204), httpx.Response(503)]

    @nbsaga.saga(rollback_config={"retries": {"limit": 2, "delay": 0, "on": httpx.HTTPError}})
    async def deletes(step):
        await step.do("a", fail, rollback=lambda: replies.pop())

    assert (deletes.run().status, replies) == ("rolled_back", [])


def test_on_does_not_override_a_non_retryable_error():
    assert attempts(Exception, nbsaga.NonRetryableError())[:2] == (1, 1)


def test_a_fault_stands_for_any_error_unless_it_names_one():
    assert attempts(OSError, ValueError(), faults="a")[0] == 3
    assert attempts(OSError, ValueError(), faults=nbsaga.Fault("a", error=KeyError))[0] == 1


def test_a_check_still_finds_a_retry_that_is_not_safe():
    @nbsaga.saga(config={"retries": {"limit": 1, "on": OSError}})
    async def charge(step, charges):
        await step.do("a", lambda ctx: charges.append(ctx.key), rollback=lambda: charges.clear())

    report = nbsaga.check(
        charge, setup=lambda: {"charges": []}, observe=lambda world: len(world["charges"]), rerun=False
    )
    assert [finding.kind for finding in report.findings] == ["diverged"]


def test_a_test_that_raises_fails_the_step_and_keeps_the_error_as_its_context():
    count, _, error = attempts(lambda error: error.response, cause := ValueError())
    assert (count, type(error), error.__context__) == (1, AttributeError, cause)


@pytest.mark.parametrize(
    "on", ["OSError", OSError(), httpx.Response, (), (OSError, 5), lambda: 1, asyncio.sleep]
)
def test_a_wrong_on_is_refused(on):
    with pytest.raises(nbsaga.ConfigError, match="'on' in the config .* exception class"):
        attempts(on, ValueError())


def test_a_context_can_be_made_by_keywords():
    ctx = nbsaga.RollbackContext(output=0, key="k", name="charge", config={"retries": 2})
    assert (ctx.output, ctx.completed, ctx.key, ctx.name) == (0, True, "k", "charge")
    assert ctx.config["retries"]["limit"] == 2
    bare = nbsaga.RollbackContext()
    assert (bare.output, bare.completed, bare.error, bare.step_error, bare.before) == (
        None,
        False,
        None,
        None,
        None,
    )
    assert (bare.attempt, bare.rollback_attempt, bare.occurrence) == (1, 1, 1)
    assert bare.key == bare.key != nbsaga.StepContext().key and len(bare.key) == 32
    with pytest.raises(TypeError, match="output"):
        nbsaga.StepContext(output=1)
