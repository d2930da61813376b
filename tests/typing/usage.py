"""Checked by mypy, not run. Each `type: ignore` marks a mistake that the types must catch."""

from typing import assert_type

import nbsaga


async def fetch(ctx: nbsaga.StepContext) -> int:
    return ctx.attempt


def release(ctx: nbsaga.RollbackContext[int]) -> None:
    assert_type(ctx.output, int | None)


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
