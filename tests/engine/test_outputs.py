import dataclasses
import threading

import pandas
import pytest
from effects import boom, run

import nbsaga


def test_a_handler_and_the_journal_see_an_output_as_it_was_returned():
    seen, lock = [], threading.Lock()

    def undo(ctx):
        seen.append((ctx.output["ids"][:], set(ctx.output["nested"][0]), ctx.output["lock"]))
        ctx.output["ids"].clear()
        if ctx.rollback_attempt == 1:
            boom()

    async def workflow(step):
        output = await step.do(
            "a",
            lambda: {"ids": [1], "nested": ({2},), "lock": lock},
            rollback=undo,
            rollback_config={"retries": 1},
        )
        output["ids"].append(9)
        output["nested"][0].add(9)

    ran = run(workflow)
    ran.outputs["a"]["ids"].append(8)
    ran.rollback()
    assert seen == [([1], {2}, lock)] * 2
    assert ran.steps.output[0].startswith("{'ids': [1], 'nested': ({2},)")


class Unprintable(Exception):
    def __repr__(self):
        raise RuntimeError

    __str__ = __repr__


def containing_itself():
    value = [({},)]
    value[0][0]["again"] = value
    return value


def deep():
    value = []
    for _ in range(10_000):
        value = [value]
    return value


def doubling():
    value = [1]
    for _ in range(100):
        value = [value, value]
    return value


@pytest.mark.parametrize(
    "make",
    [
        containing_itself,
        deep,
        doubling,
        Unprintable,
        lambda: 10**10_000,
        lambda: "x" * 10**6,
        lambda: {"k": "\ud800" * 10**6},
        lambda: list(range(10**5)),
        lambda: pandas.DataFrame({"a": range(1000)}),
        lambda: (n for n in [1]),
    ],
)
def test_recording_an_output_never_fails_a_step(make, tmp_path):
    async def workflow(step):
        return await step.do("a", lambda: make(), rollback=lambda ctx: None)

    ran = run(workflow)
    assert (ran.status, ran.rollback().status) == ("complete", "rolled_back")
    assert 0 < len(ran.steps.output[0]) <= 500
    ran.journal.to_parquet(tmp_path / "journal.parquet")


@dataclasses.dataclass(frozen=True)
class Frozen(Exception):
    code: int


class Falsy(Exception):
    def __len__(self):
        return 0


class NotAnException(BaseException):
    pass


@pytest.mark.parametrize(
    "error", [Unprintable(), Frozen(1), Falsy(), NotAnException(), OSError("\ud800" * 10**6)]
)
def test_any_error_is_kept_as_it_is_and_loses_no_undo(world, error):
    def fail():
        raise error

    async def workflow(step):
        await world.do(step, "a")
        await step.do("b", fail, rollback=fail)

    ran = run(workflow, on_rollback_error="continue")
    assert (ran.error is error, ran.owed, world.present) == (True, [("b", 1)], set())
    assert len(ran.steps.error[1].encode()) < 1000
    try:
        ran.result()
    except BaseException as raised:
        assert raised is error
    else:
        pytest.fail("result() did not raise")


def test_outputs_by_name_are_those_of_its_last_use():
    async def workflow(step):
        for n in (1, 2):
            await step.do("a", lambda: n)
        await step.do("b", lambda: boom())

    outputs = run(workflow).outputs
    assert (outputs["a"], dict(outputs), "b" in outputs) == (2, {("a", 1): 1, ("a", 2): 2}, False)


def test_a_secret_is_in_no_frame_or_view_even_when_it_travels_on():
    got = []

    def leak(text):
        raise ValueError(f"rejected {text}")

    async def workflow(step):
        login = await step.do(
            "login",
            lambda: {"token": "hunter2"},
            sensitive=True,
            rollback=lambda ctx: leak(got.append(ctx.output)),
        )
        await step.do("echo", lambda: ["x" * 495 + login["token"], login])
        try:
            await step.do("vault", lambda: leak("swordfish"), sensitive=True)
        except ValueError as error:
            await step.do("report", lambda said=str(error): leak(said + login["token"]))

    ran = run(workflow)
    assert got == [{"token": "hunter2"}]
    assert (ran.steps.output[0], ran.steps.error[2]) == ("<redacted>", "ValueError")
    shown = "".join(frame.to_csv() for frame in (ran.steps, ran.attempts, ran.journal)) + ran._repr_html_()
    assert "hun" not in shown and "swordfish" not in shown


def test_the_output_of_a_run_with_a_sensitive_step_is_never_shown():
    async def workflow(step):
        return (await step.do("login", lambda: "hunter2", sensitive=True))[::-1]

    ran = run(workflow)
    assert ran.output == "2retnuh"
    assert "retnuh" not in ran.journal.to_csv() + ran._repr_html_()


@pytest.mark.parametrize("as_a_step", [True, False])
def test_an_inner_sagas_secrets_stay_out_of_the_outer_runs_journal(as_a_step):
    def refuse():
        raise ValueError("swordfish")

    @nbsaga.saga
    async def login(step):
        return await step.do("login", lambda: "hunter2", sensitive=True)

    @nbsaga.saga
    async def vault(step):
        await step.do("vault", refuse, sensitive=True)

    async def workflow(step):
        for inner in (login, vault):
            await (step.do("inner", inner) if as_a_step else inner())

    shown = run(workflow).journal.to_csv()
    assert "ValueError" in shown and "hunter2" not in shown and "swordfish" not in shown


@pytest.mark.parametrize("thread", [False, True])
@pytest.mark.parametrize("expires", ["before it is returned", "before the undo"])
def test_an_output_whose_key_can_no_longer_be_hashed_loses_no_undo(thread, expires):
    class Key:
        has_expired = False

        def __hash__(self):
            if self.has_expired:
                raise ValueError("detached")
            return 1

    key, undone = Key(), []
    output = {key: [1]}

    async def workflow(step):
        key.has_expired = expires == "before it is returned"
        await step.do(
            "a", lambda: output, rollback=lambda ctx: undone.extend(ctx.output.values()), thread=thread
        )
        key.has_expired = True
        raise KeyError

    ran = nbsaga.saga(workflow).run()
    assert (ran.status, type(ran.error), undone) == ("rolled_back", KeyError, [[1]])


def test_a_steps_error_hides_a_secret_that_became_known_while_it_waited_to_retry():
    def connect():
        raise OSError("bad token hunter2")

    async def workflow(step):
        step.do("connect", connect, config={"retries": 1})
        await step.do("token", lambda: "hunter2", sensitive=True)
        raise ValueError

    assert nbsaga.saga(workflow).run().steps.error[0] == "OSError: bad token <redacted>"
