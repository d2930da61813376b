"""Runs that between them write most kinds of event."""

import asyncio
from contextlib import suppress

import nbsaga

SECRET = "hunter2-swordfish"


def fail(text="sold out"):
    raise ValueError(text)


@nbsaga.saga(config={"retries": {"limit": 1, "delay": 0}})
async def order(step, item="book"):
    await step.do("reserve", lambda: item, rollback=lambda: "released")
    await step.do("charge", lambda: 7, rollback=lambda: None)


@nbsaga.saga
async def trip(step):
    with suppress(ValueError):
        async with step.scope("train"):
            await step.do("seat", lambda: 1, before=lambda: "free", rollback=lambda: None)
            await step.do("pay", fail)
    await order("bus")
    await step.commit()
    for _ in range(4):
        await step.sleep("nap", "90 years")
    await step.do("email", lambda: "\udc80 é", rollback=lambda: None)
    await step.wait_for_event("reply", type="reply", timeout=1)


@nbsaga.saga
async def secretive(step, password=SECRET):
    token = await step.do("login", lambda: password, sensitive=True, rollback=lambda: fail(password + "!"))
    await step.do("use", lambda: fail(f"bad token {token}"))


def migrate():
    async def cells():
        run = nbsaga.begin("migration")
        async with run.scope("load") as step:
            await step.do("copy", lambda: 3, rollback=lambda: None)
        with suppress(ValueError):
            async with run.scope("verify") as step:
                await step.do("count", fail, rollback=lambda: None)
        return await run.rollback_async(to="load")

    return asyncio.run(cells()).finish()


def runs_of_every_kind():
    return [
        order.run(),
        order.run(seed=5).rollback(),
        order.run(faults=["charge:lost-reply", "undo:reserve"]),
        trip.run(virtual_time=True),
        secretive.run(),
        migrate(),
    ]
