"""Checked by mypy, not run. Each `type: ignore` marks a mistake that the types must catch."""

from typing import assert_type

import nbsaga
import nbsaga.otel


async def fetch(ctx: nbsaga.StepContext) -> int:
    return ctx.attempt


def release(ctx: nbsaga.RollbackContext[int]) -> None:
    assert_type(ctx.output, int | None)


def forget(ctx: nbsaga.RollbackContext) -> None:
    assert_type(ctx.key, str)
    print(ctx.outptu)  # type: ignore[attr-defined]


def close(ctx: nbsaga.RollbackContext[str]) -> None:
    assert_type(ctx.step_error, BaseException | None)


@nbsaga.saga(config={"retries": {"limit": 3, "on": (OSError, KeyError)}})
async def configured(step: nbsaga.Step) -> None:
    await step.do("class", fetch, config={"retries": {"limit": 3, "on": OSError}}, rollback=forget)
    await step.do("union", fetch, config={"retries": {"limit": 3, "on": OSError | KeyError}})
    await step.do("test", fetch, config={"retries": {"limit": 3, "on": lambda error: error.errno == 5}})
    await step.do("key", fetch, config={"retires": 3})  # type: ignore[call-overload]
    await step.do("inner key", fetch, config={"retries": {"limit": 3, "dealy": 1}})  # type: ignore[call-overload]
    await step.do("undo", fetch, rollback=release, rollback_config={"timeuot": 3})  # type: ignore[call-overload]
    nbsaga.saga(config={"retires": 3})  # type: ignore[call-overload]
    nbsaga.begin("open", config={"retires": 3})  # type: ignore[arg-type]


def around(event: nbsaga.JournalEvent) -> None:
    assert_type(event.step, str | None)
    nbsaga.subscribe(around)()
    nbsaga.otel.instrument()()
    release(nbsaga.RollbackContext(output=1, key="k"))
    close(nbsaga.RollbackContext(output=1))  # type: ignore[arg-type]
    history = nbsaga.History.load("runs.parquet")
    assert_type(history[history.runs["status"] == "stuck"], nbsaga.History)


@nbsaga.saga
async def bare(step: nbsaga.Step, amount: int) -> str:
    config: nbsaga.StepConfig = {"retries": {"limit": 3, "delay": "1 second"}, "timeout": 5}
    assert_type(await step.do("async", fetch, config=config, rollback=release), int)
    assert_type(await step.do("plain", lambda: "text", rollback=lambda: None), str)
    await step.do("called", fetch, rollback=1)  # type: ignore[call-overload]
    assert_type(await step.do("new", fetch, rollback=nbsaga.undo.if_new(lambda: True, release)), int)
    assert_type(await step.do("path", fetch, rollback=nbsaga.undo.path("out")), int)
    nbsaga.undo.value(lambda: 1, lambda: None)  # type: ignore[arg-type, misc]
    return str(amount)


@nbsaga.saga(rollback_mode="parallel")
async def called(step: nbsaga.Step) -> int:
    return 1


async def use() -> None:
    assert_type(await bare(100), str)
    assert_type(await called.start(), nbsaga.Run[int])
    assert_type(called.run(faults=["a", nbsaga.Fault("b", "slow")]).rollback(skip="a").result(), int)
    await bare("100")  # type: ignore[arg-type]
    nbsaga.Fault("a", "explode")  # type: ignore[arg-type]
    nbsaga.saga(rollback_mode="backwards")  # type: ignore[call-overload]
