"""Checking sagas that undo a part of themselves, call other sagas, or pass a point of no return."""

import asyncio
from contextlib import suppress

import pytest
from test_trust import check, empty, found, keyed

import nbsaga


def send(step, made, name, **options):
    """It cannot be undone."""
    return step.do(name, lambda ctx: made.setdefault(ctx.key, name), **options)


@pytest.mark.parametrize("pack", [True, False])
@pytest.mark.parametrize("after", ["one", "two", "together", "caught", "fallback", "two commits", "undoable"])
def test_after_a_commit_a_run_may_stop_anywhere_on_its_way(after, pack):
    async def order(step, made):
        await keyed(step, made, "charge")
        await step.commit()
        if after == "together":
            await asyncio.gather(send(step, made, "email"), send(step, made, "text"))
        elif after in ("caught", "fallback"):
            try:
                await send(step, made, "email")
            except Exception:
                if after == "fallback":
                    await step.do("note", lambda: None)
            await send(step, made, "text")
        else:
            await send(step, made, "email", config={"retries": 1})
            if after == "two commits":
                await keyed(step, made, "points")
                await step.commit()
            if after != "one":
                await (keyed if after == "undoable" else send)(step, made, "text")

    report = check(order, empty, pack=pack)
    assert report.ok, str(report)


def test_a_commit_covers_the_path_that_an_earlier_failure_opened():
    async def travel(step, made):
        try:
            async with step.scope("train"):
                await keyed(step, made, "seat")
        except ConnectionError:
            await keyed(step, made, "bus")
        await step.commit()
        await send(step, made, "email")

    report = check(travel, empty, concurrent=True)
    assert report.ok and "no run reached" not in str(report), str(report)


def test_a_commit_mends_deleting_the_original():
    async def move(step, made):
        await keyed(step, made, "write")
        await step.commit()
        with suppress(Exception):
            await step.do("delete", lambda: made.pop("original", None))

    assert check(move, lambda: {"made": {"original": 1}}).ok


@pytest.mark.parametrize(
    ("mistake", "faults", "step_to_mend"),
    [("halfway", "Fault('send', 'partial', point='queued')", "send"), ("order", "send:lost-reply", "send")],
)
def test_a_state_that_the_run_never_passes_through_is_left_over(mistake, faults, step_to_mend):
    async def order(step, made):
        def send_in_two_parts(ctx):
            made[ctx.key] = "queued"
            nbsaga.fault_point("queued")
            made[ctx.key] = "sent"

        await keyed(step, made, "charge")
        await step.commit()
        if mistake == "order":
            await keyed(step, made, "voucher")
        await step.do(
            "send", send_in_two_parts if mistake == "halfway" else lambda ctx: made.update({ctx.key: 1})
        )

    report = check(order, empty)
    assert found(report) == [("leftover", [faults])]
    assert report.findings[0].step == step_to_mend and "after its commit" in report.findings[0].sentence


def test_a_commit_excuses_nothing_before_it():
    async def order(step, made):
        await send(step, made, "email")
        await step.commit()

    assert found(check(order, empty)) == [("leftover", ["email:lost-reply"])]


def test_a_second_run_is_held_to_its_own_way_after_a_commit():
    async def publish(step, made):
        await keyed(step, made, "write")
        await step.commit()
        await step.do("flag", lambda: made.update(flag=1), rollback=lambda: made.pop("flag", None))

    assert found(check(publish, empty)) == [("clobbered", ["flag"])]


@pytest.mark.parametrize("undo", ["right", "needs a reply", "blind"])
def test_a_scopes_undo_is_checked_though_the_run_completes(undo):
    async def travel(step, made):
        def book(ctx):
            made[ctx.key], made["seats"] = 1, made["seats"] - (ctx.key not in made)

        def cancel(ctx):
            if ctx.completed or undo != "needs a reply":
                made["seats"] += made.pop(ctx.key, undo == "blind")

        try:
            async with step.scope("train"):
                await step.do("seat", book, rollback=cancel)
        except Exception:
            await keyed(step, made, "bus")

    report = check(travel, lambda: {"made": {"seats": 9}})
    assert {finding.step for finding in report.findings} == (set() if undo == "right" else {"train/seat"})


def test_the_steps_of_a_called_saga_get_faults_and_are_packed():
    def calling(steps, bug=False):
        @nbsaga.saga
        async def child(step, made):
            for number in range(steps):
                await keyed(step, made, f"s{number}")
            if bug:
                await send(step, made, "email")

        async def parent(step, made):
            await child(made)

        return parent

    assert found(check(calling(1, bug=True), empty)) == [("leftover", ["child/email:lost-reply"])]
    few, many = (check(calling(steps), empty) for steps in (5, 10))
    assert few.ok and many.ok and len(many.scenarios) < 2.2 * len(few.scenarios)


def never_undone(step, made, name):
    return send(step, made, name, rollback=lambda ctx: made.pop(ctx.output, None))


@pytest.mark.parametrize("then", [keyed, send])
def test_an_undo_after_a_commit_has_to_work(then):
    async def order(step, made):
        await keyed(step, made, "order")
        await step.commit()
        await never_undone(step, made, "charge")
        await then(step, made, "ship")

    assert [(each.kind, each.step) for each in check(order, empty).findings] == [("leftover", "charge")]


@pytest.mark.parametrize("pack", [True, False])
def test_one_wrong_undo_in_a_scope_with_a_fallback_is_one_finding(pack):
    async def travel(step, made):
        try:
            async with step.scope("train"):
                await never_undone(step, made, "seat")
                await keyed(step, made, "bed")
        except Exception:
            await keyed(step, made, "bus")

    (finding,) = check(travel, empty, pack=pack).findings
    assert finding.title == "The undo of 'train/seat' does not restore what the step changed"


@pytest.mark.parametrize("shape", ["gather", "best effort", "nested", "as completed"])
def test_parallel_branches_may_use_the_same_names(shape):
    async def trip(step, made):
        def do(name, what):
            return step.do(
                name, lambda ctx: made.setdefault(ctx.key, what), rollback=lambda ctx: made.pop(ctx.key, None)
            )

        async def book(what):
            async with step.scope():
                await do("hold", what)
                await (
                    asyncio.gather(do("pay", what), do("mail", what))
                    if shape == "nested"
                    else do("pay", what)
                )

        if shape == "as completed":
            for held in asyncio.as_completed([do("hold", "hotel"), do("hold", "car")]):
                await do("pay", await held)
        else:
            await asyncio.gather(book("hotel"), book("car"), return_exceptions=shape == "best effort")

    report = check(trip, empty)
    assert report.ok, str(report)


def test_branches_with_the_same_names_that_do_race_are_found():
    async def trip(step, made):
        async def book(what):
            await step.do("look", lambda: None)
            await step.do("set", lambda: made.update(last=what), rollback=made.clear)

        await asyncio.gather(book("hotel"), book("car"))

    assert any("how fast" in each.title for each in check(trip, empty, rerun=False).findings)
