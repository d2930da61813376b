"""Checking sagas that undo a part of themselves, call other sagas, or pass a point of no return."""

import asyncio
from contextlib import suppress
from functools import partial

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

        async def offer(what, seconds):
            await nbsaga.sleep(seconds)
            return what

        if shape == "as completed":
            offers = [step.do("ask", partial(offer, *each)) for each in [("hotel", 0.25), ("car", 0.5)]]
            for offered in asyncio.as_completed(offers):
                await do("pay", await offered)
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


def after_a_commit(rest):
    async def order(step, made):
        await keyed(step, made, "pay")
        await step.commit()
        await rest(step, made)

    return order


def slowly(step, made, name, seconds, **options):
    async def action(ctx):
        await nbsaga.sleep(seconds)
        made[ctx.key] = name

    return step.do(name, action, **options)


async def at_three_speeds(step, made):
    await asyncio.gather(*(slowly(step, made, name, n) for n, name in enumerate(["mail", "text", "push"], 1)))


async def two_branches_of_one_helper(step, made):
    async def notify(user):
        await step.do("render", lambda: user)
        await step.do("email", lambda ctx: made.setdefault(ctx.key, user))

    await asyncio.gather(notify("ann"), notify("bo"))


async def flagged_meanwhile(step, made):
    await step.do("on", lambda ctx: made.update(flag=1), rollback=lambda: made.pop("flag", None))
    await send(step, made, "migrate")
    await step.do("off", lambda: made.pop("flag"), rollback=lambda: made.update(flag=1))


@pytest.mark.parametrize(
    ("rest", "concurrent"),
    [(at_three_speeds, False), (two_branches_of_one_helper, True), (flagged_meanwhile, False)],
)
def test_after_a_commit_branches_may_stop_in_any_order(rest, concurrent):
    report = check(after_a_commit(rest), empty, concurrent=concurrent)
    assert report.ok, str(report)


def test_an_undo_after_a_commit_has_to_work_beside_a_step_without_one():
    async def rest(step, made):
        label = slowly(step, made, "label", 1, rollback=lambda: None)
        await asyncio.gather(label, step.do("quote", lambda: nbsaga.sleep(2)))

    (finding,) = check(after_a_commit(rest), empty).findings
    assert finding.title == "The undo of 'label' does not restore what the step changed"


@pytest.mark.parametrize(
    ("retries", "title"),
    [
        (2, "A retry of 'email' does its work twice"),
        (0, "'email' can leave its work half done, and has no undo"),
    ],
)
def test_a_step_just_after_a_commit_is_not_told_to_commit(retries, title):
    async def rest(step, made):
        def email():
            made["sent"] = made.get("sent", 0) + 1
            if not retries:
                nbsaga.fault_point("logging")
                made["logged"] = True

        await step.do("email", email, config={"retries": retries})

    assert [each.title for each in check(after_a_commit(rest), empty).findings] == [title]


def test_a_later_commit_does_not_change_what_an_unscoped_fallback_is_told():
    async def ship(step, made):
        try:
            await keyed(step, made, "post")
        except ConnectionError:
            await keyed(step, made, "courier")
        await step.commit()

    (finding,) = check(ship, empty).findings
    assert finding.title == "The workflow goes on as if a failed 'post' had done nothing"


def test_a_pool_of_workers_may_take_its_items_in_any_order():
    async def fulfil(step, made):
        todo = [{"sku": sku} for sku in "xyzu"]

        async def work():
            while todo:
                item = todo.pop(0)
                await step.do("price", lambda: 1)
                await step.do(
                    "charge",
                    lambda ctx: made.setdefault(ctx.key, item["sku"]),
                    rollback=lambda ctx: made.pop(ctx.key, None),
                )

        await asyncio.gather(work(), work())

    assert check(fulfil, empty, max_faults=1).ok


def test_a_branch_that_goes_by_its_occurrence_depends_on_its_speed():
    async def upload(step, made):
        async def part(chunk):
            await step.do("compress", lambda: chunk)
            await step.do("put", lambda ctx: made.update({ctx.occurrence: chunk}), rollback=made.clear)

        await asyncio.gather(part("head"), part("tail"))

    assert any("how fast" in each.title for each in check(upload, empty, rerun=False).findings)


def test_a_step_that_only_waits_is_not_blamed_for_what_a_plain_one_did_meanwhile():
    async def order(step, made):
        async def item(name, seconds):
            await slowly(step, made, name, seconds, rollback=lambda ctx: made.pop(ctx.key, None))
            await never_undone(step, made, "charge")

        await asyncio.gather(item("x", 2), item("y", 1))

    assert [each.step for each in check(order, empty).findings] == ["charge"]


def seats(release):
    async def book(step, made):
        def seat(number):
            def take(ctx):
                if made.setdefault(number, ctx.key) != ctx.key:
                    raise LookupError("taken")

            return step.do("seat", take, rollback=lambda ctx: release(made, number, ctx.key))

        try:
            async with step.scope():
                await seat("1A")
        except LookupError:
            await seat("1B")
        await keyed(step, made, "pay")

    return book


def test_what_a_resumed_undo_did_is_not_blamed_on_the_workflow():
    (finding,) = check(seats(lambda made, number, key: made.pop(number, None)), empty).findings
    assert (finding.kind, finding.step) == ("clobbered", "seat")


def test_an_undo_of_its_own_work_is_not_said_to_destroy_anothers():
    book = seats(lambda made, number, key: made.get(number) == key and made.pop(number))
    (race,) = check(book, empty, concurrent=True).findings
    assert race.title == "Another run acts on work that the undo of 'seat' takes back"
