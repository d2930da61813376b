"""Two runs at once."""

import asyncio
import threading
from dataclasses import dataclass
from datetime import timedelta

import pytest
from checked_sagas import everything
from hypothesis import Phase, example, given, settings
from hypothesis import strategies as st

import nbsaga
from nbsaga import ConfigError

BUYERS = [{"buyer": "ann"}, {"buyer": "bo"}]


def shop(stock=5):
    return lambda: {"db": {"stock": stock, "sold": {}}}


def check(workflow, setup=None, **options):
    options = {"observe": everything, "concurrent": True, **options}
    return nbsaga.check(nbsaga.saga(workflow), setup=setup or shop(), **options)


def take(step, db, test=True):
    """Right with any other run: a relative change, under its key, if there is stock."""

    def reserve(ctx):
        if ctx.key not in db["sold"]:
            if test and not db["stock"]:
                raise LookupError("sold out")
            db["sold"][ctx.key] = 1
            db["stock"] -= 1

    def release(ctx):
        db["stock"] += db["sold"].pop(ctx.key, 0)

    return step.do("reserve", reserve, rollback=release)


async def puts_back(step, db, buyer="ann"):
    seen = []

    def reserve():
        seen.append(db["stock"])
        db["stock"] -= 1

    await step.do("reserve", reserve, rollback=lambda: seen and db.update(stock=seen[0]))
    await step.do("pay", lambda: None)


def test_an_undo_that_puts_back_what_it_read_is_a_race():
    assert check(puts_back, concurrent=False).ok
    (finding,) = check(puts_back, concurrent=BUYERS).findings
    assert (finding.kind, finding.step, finding.schedule) == ("race", "reserve", "AABBBA")
    assert finding.sentence == (
        "If A fails at 'pay', A's undo of 'reserve' puts back an earlier value over what "
        "B's 'reserve' did: db['stock'] is 5 instead of 4."
    )
    assert sorted(run.status for run in finding.runs) == ["complete", "rolled_back"]
    for shown in (str(finding), finding._repr_html_()):
        assert "buyer=" in shown and "5 → 4" in shown and "3 → 5" in shown

    names = {"nbsaga": nbsaga, "puts_back": nbsaga.saga(puts_back), "setup": shop(), "everything": everything}
    again = eval(finding.reproduce, names)
    assert [each.sentence for each in again.findings] == [finding.sentence]
    assert (again.scenarios.purpose == "two runs").sum() == 1


@pytest.mark.parametrize("stock", [1, 5])
def test_a_conditional_relative_change_passes(stock):
    async def buy(step, db, buyer):
        await take(step, db)
        await step.do("pay", lambda: None)

    report = check(buy, shop(stock), concurrent=BUYERS)
    assert report.ok and "schedules of two runs at once" in str(report)


@pytest.mark.parametrize("where", ["step", "workflow", "sleep"])
def test_two_may_not_both_complete_where_one_after_the_other_they_cannot(where):
    async def buy(step, db):
        async def look_and_take(ctx):
            left = db["stock"]
            await nbsaga.sleep(0.1)
            if not left:
                raise LookupError("sold out")
            db["sold"][ctx.key], db["stock"] = 1, db["stock"] - 1

        def release(ctx):
            db["stock"] += db["sold"].pop(ctx.key, 0)

        if where == "sleep":
            return await step.do("reserve", look_and_take, rollback=release)
        if not (await step.do("look", lambda: db["stock"]) if where == "step" else db["stock"]):
            raise LookupError("sold out")
        await take(step, db, test=False)

    (finding,) = check(buy, shop(1)).findings
    between = {
        "step": "between A's 'look' and",
        "workflow": "between A's start and",
        "sleep": "in the middle of",
    }
    assert finding.kind == "race" and finding.faults == ()
    assert finding.sentence == (
        f"If B's 'reserve' runs {between[where]} A's 'reserve', both complete, "
        "though one after the other the second fails (LookupError: sold out)."
    )


def test_restoring_an_earlier_value_is_not_safe_for_two_runs():
    async def promote(step, pointers):
        previous = await step.do("read", lambda: pointers["live"])

        def restore():
            if pointers["live"] == "v2":
                pointers["live"] = previous

        await step.do("swap", lambda: pointers.update(live="v2"), rollback=restore)
        await step.do("announce", lambda: None)

    one_fails, both_fail = check(promote, lambda: {"pointers": {"live": "v1"}}).findings
    assert (one_fails.kind, one_fails.step) == ("race", "swap")
    assert both_fail.sentence == (
        "If both fail at 'announce', and A's undo of 'swap' runs between B's 'read' and B's 'swap', "
        "both roll back, but pointers['live'] is 'v2' instead of 'v1'."
    )


def test_a_look_is_a_turn_of_its_own():
    async def buy(step, db):
        await step.do(
            "take",
            lambda ctx: db.update(stock=ctx.before - 1),
            before=lambda: db["stock"],
            rollback=lambda ctx: db.update(stock=ctx.before),
        )

    assert "B's 'take' runs between A's look for 'take' and A's 'take'" in check(buy).findings[0].sentence


def test_a_run_does_not_time_out_because_the_other_sleeps():
    times = []

    async def buy(step, db):
        async def quote():
            await nbsaga.sleep(1)
            times.append(nbsaga.now())

        try:
            await step.do("quote", quote, config={"timeout": 5})
        except TimeoutError:
            return
        await take(step, db)
        await step.sleep("cool off", "1 hour")

    assert check(buy).ok
    seen = check(buy, replay=("AABBBBA", [], [])).scenarios.query("purpose == 'two runs'")
    assert list(seen.status) == ["complete, complete"]
    assert all(
        late - early > timedelta(minutes=59) for early, late in (times[-2:], times[-4:-2], times[-6:-4])
    )


def test_the_order_of_what_two_runs_leave_does_not_count():
    async def log(step, rows):
        for name in "ab":
            await step.do(
                name,
                lambda ctx: ctx.key in rows or rows.append(ctx.key),
                rollback=lambda ctx: ctx.key in rows and rows.remove(ctx.key),
            )

    assert check(log, lambda: {"rows": []}).ok


@pytest.mark.parametrize("kind", [list, tuple])
def test_a_lost_update_is_not_taken_for_another_order(kind):
    async def move(step, db):
        here, there = await step.do("look", lambda: (db["here"], db["there"]))
        await step.commit()
        await step.do("move", lambda: db.update(here=here - 1, there=there + 1))

    report = check(move, lambda: {"db": {"here": 3, "there": 0}}, observe=lambda w: kind(w["db"].values()))
    (finding,) = report.findings
    assert finding.kind == "race"
    assert ("state[0] is 2 instead of 1" in finding.sentence) == (kind is tuple)


def test_items_may_come_back_to_a_list_in_another_order():
    async def deliver(step, pool, lent, db):
        key = await step.do("key", lambda ctx: ctx.key)

        def give_back():
            if key in lent:
                pool.append(lent.pop(key))

        await step.do("borrow", lambda: lent.update({key: pool.pop()}), rollback=give_back)
        await step.do("give back", give_back)
        await take(step, db)

    assert check(deliver, lambda: {"pool": ["car", "bus"], "lent": {}, **shop()()}).ok


@pytest.mark.parametrize("is_atomic", [True, False])
def test_a_run_may_be_turned_away_by_what_it_returns(is_atomic):
    async def buy(step, seats):
        def claim(ctx):
            if not (is_atomic and seats):
                seats.add(ctx.key)
            return ctx.key in seats

        if not is_atomic and await step.do("look", lambda: len(seats)):
            return "sold out"
        if not await step.do("claim", claim, rollback=lambda ctx: seats.discard(ctx.key)):
            return "sold out"
        await step.do("pay", lambda: None)

    report = check(buy, lambda: {"seats": set()}, observe=lambda world: len(world["seats"]))
    assert [finding.kind for finding in report.findings] == ([] if is_atomic else ["race"])


def test_an_invariant_finds_a_run_that_relies_on_what_the_other_undoes():
    async def ensure(step, buckets):
        if not await step.do(
            "create",
            lambda ctx: buckets.setdefault("logs", ctx.key) == ctx.key,
            rollback=lambda ctx: buckets.get("logs") == ctx.key and buckets.clear(),
        ):
            return "already there"
        await step.do("announce", lambda: None)

    def is_there(world, run):
        return run.status != "complete" or "logs" in world["buckets"]

    report = check(
        ensure, lambda: {"buckets": {}}, observe=lambda world: list(world["buckets"]), invariant=is_there
    )
    assert [finding.kind for finding in report.findings] == ["race"]


def counting(sleep):
    async def count(step, db):
        async def sell(ctx):
            left = db["stock"]
            await sleep(0)
            db["sold"][ctx.key], db["stock"] = 1, left - 1

        async def release(ctx):
            db["stock"] += db["sold"].pop(ctx.key, 0)

        async def greet():
            pass

        await step.do("greet", greet)
        await step.do("sell", sell, rollback=release)

    return count


async def in_a_thread(seconds):
    # From Python 3.14 on, a thread that is done at once is not waited for.
    is_awaited = threading.Event()
    asyncio.get_running_loop().call_later(seconds, is_awaited.set)
    await asyncio.to_thread(is_awaited.wait)


async def until_an_error(seconds):
    failing = asyncio.get_running_loop().create_future()
    failing.get_loop().call_later(seconds, failing.set_exception, LookupError())
    with pytest.raises(LookupError):
        await failing


@pytest.mark.parametrize("wait", [asyncio.sleep, in_a_thread, until_an_error])
@pytest.mark.parametrize("where", ["action", "task", "wait_for"])
@pytest.mark.parametrize("is_atomic", [False, True])
def test_the_other_run_gets_in_wherever_an_action_waits(wait, where, is_atomic):
    async def count(step, db):
        async def sell(key):
            left = db["stock"]
            await wait(0)
            if key not in db["sold"]:
                db["sold"][key], db["stock"] = 1, (db["stock"] if is_atomic else left) - 1

        def release(ctx):
            db["stock"] += db["sold"].pop(ctx.key, 0)

        around = {"task": asyncio.gather, "wait_for": lambda work: asyncio.wait_for(work, 60)}
        await step.do(
            "sell", lambda ctx: around.get(where, lambda work: work)(sell(ctx.key)), rollback=release
        )

    findings = check(count, max_faults=1).findings
    assert {finding.kind for finding in findings} == (set() if is_atomic else {"race"})
    if (
        not is_atomic and wait is asyncio.sleep
    ):  # a slow thread gives up its turn, so either run may come first
        assert "in the middle of A's 'sell', both complete" in findings[0].sentence


def test_an_async_observe_takes_no_turn_in_the_middle_of_an_action():
    async def observe(world):
        await asyncio.sleep(0)
        return world

    report = check(counting(asyncio.sleep), observe=observe, hang_after=5)
    assert [finding.kind for finding in report.findings] == ["race"]
    assert "5 → 4" in str(report.findings[0])


def test_a_lock_inside_an_action_keeps_the_other_run_out():
    async def count(step, db, lock):
        async def change(key, by):
            async with lock:
                left = db["stock"]
                await asyncio.sleep(0)
                db["stock"], db["sold"][key] = left + db["sold"].get(key, 0) - by, by

        await step.do("sell", lambda ctx: change(ctx.key, 1), rollback=lambda ctx: change(ctx.key, 0))

    report = check(count, lambda: {**shop()(), "lock": asyncio.Lock()}, **STOCK)
    assert report.ok, str(report)


def test_an_undo_whose_own_timeout_strikes_while_it_waits_for_its_turn_is_run_again():
    limits, expired = [], []

    async def buy(step, db):
        async def release(ctx):
            async with asyncio.timeout(None) as limit:
                limits.append(limit)
                try:
                    await asyncio.sleep(0)
                finally:
                    expired.append(limits.pop().expired())
                db["sold"].pop(ctx.key, None)

        async def pay():
            for limit in limits:
                limit.reschedule(0)
            for _ in range(3):
                await asyncio.sleep(0)

        await step.do("sell", lambda ctx: db["sold"].update({ctx.key: 1}), rollback=release)
        await step.do("pay", pay)

    report = check(buy, replay=("AAABBBBBBA", ["pay"], []))
    assert report.ok and any(expired), str(report)


def test_two_runs_leave_the_loops_task_factory_as_it_was():
    made = []

    def factory(loop, coroutine, **options):
        made.append(coroutine)
        return asyncio.Task(coroutine, loop=loop, **options)

    async def buy(step, db):
        await step.do("wait", lambda: asyncio.gather(asyncio.sleep(0)))
        await take(step, db)

    async def main():
        asyncio.get_running_loop().set_task_factory(factory)
        report = await nbsaga.check_async(nbsaga.saga(buy), setup=shop(), concurrent=True, **STOCK)
        assert report.ok and len(made) > (report.scenarios.purpose == "two runs").sum()
        assert asyncio.get_running_loop().get_task_factory() is factory

    asyncio.run(main())


def test_checks_that_overlap_leave_the_loop_no_task_factory():
    async def main():
        count = nbsaga.saga(counting(asyncio.sleep))
        checks = [nbsaga.check_async(count, setup=shop(), concurrent=True, **STOCK) for _ in range(2)]
        for report in await asyncio.gather(*checks):
            assert [finding.kind for finding in report.findings] == ["race"]
        assert asyncio.get_running_loop().get_task_factory() is None

    asyncio.run(main())


def test_a_relative_undo_is_not_blamed_for_an_update_that_its_action_lost():
    report = check(counting(nbsaga.sleep))
    assert [finding.title for finding in report.findings] == ["Two runs at once get in each other's way"]


def test_an_invariant_that_holds_one_after_the_other_must_hold_at_once():
    def adds_up(world, run):
        return world["db"]["stock"] + len(world["db"]["sold"]) == 5

    def sold(world):
        return len(world["db"]["sold"])

    count, setup = nbsaga.saga(counting(nbsaga.sleep)), shop()
    (finding,) = nbsaga.check(count, setup=setup, observe=sold, invariant=adds_up, concurrent=True).findings
    assert finding.sentence.endswith("but the invariant fails, though one after the other it holds.")
    assert "invariant fails" in finding._repr_html_()
    assert eval(finding.reproduce, {**locals(), "nbsaga": nbsaga}).findings[0].sentence == finding.sentence


def test_an_invariant_of_a_run_alone_is_not_held_against_two():
    report = check(take_one, invariant=lambda world, run: len(world["db"]["sold"]) <= 1)
    assert report.ok and "`invariant` on some schedules of two runs" in str(report)


async def take_one(step, db):
    await take(step, db)


STOCK = {"observe": lambda world: world["db"]["stock"]}
FULL_SHOP = shop()


def test_outside_a_notebook_lambdas_reproduce_as_printed():
    saga = nbsaga.saga(puts_back)
    for setup in (FULL_SHOP, lambda: {"db": {"stock": 2}}):
        (finding,) = nbsaga.check(saga, setup=setup, concurrent=True, **STOCK).findings
        again = eval(finding.reproduce, {"nbsaga": nbsaga, "puts_back": saga, "FULL_SHOP": FULL_SHOP})
        assert again.findings[0].sentence == finding.sentence


@pytest.mark.parametrize("kind", ["retries", "polls", "steps", "entered", "acquired", "thread"])
def test_a_lock_makes_it_safe_and_does_not_hang_the_check(kind):
    async def buy(step, db, lock, holder):
        key = await step.do("key", lambda ctx: ctx.key)

        def try_to_lock():
            return holder.setdefault("lock", key) == key

        def lock_or_fail():
            if not try_to_lock():
                raise BlockingIOError

        async def poll():
            while not try_to_lock():
                await nbsaga.sleep(1)

        async def acquire():
            if holder.get("lock") != key:
                await lock.acquire()
                holder["lock"] = key

        def acquire_in_a_thread():
            if holder.get("lock") != key:
                lock.acquire()
                holder["lock"] = key

        def unlock():
            if holder.get("lock") == key:
                del holder["lock"]
                if kind in ("acquired", "thread"):
                    lock.release()

        if kind == "entered":
            await step.enter(lock)
        elif kind == "steps":
            while not await step.do("lock", try_to_lock, rollback=unlock):
                await step.sleep("wait", 1)
        else:
            action = {"retries": lock_or_fail, "polls": poll, "acquired": acquire}.get(
                kind, acquire_in_a_thread
            )
            retries = {"retries": 3 * (kind == "retries")}
            await step.do("lock", action, rollback=unlock, config=retries, thread=kind == "thread")
        left = await step.do("look", lambda: db["stock"])
        if not left:
            raise LookupError("sold out")
        await take(step, db, test=False)
        await step.do("unlock", unlock)

    def setup():
        return {**shop(1)(), "lock": threading.Lock() if kind == "thread" else asyncio.Lock(), "holder": {}}

    options = {"observe": lambda world: world["db"], "max_faults": 1, "kinds": "error", "hang_after": 5}
    if kind == "thread":  # each wait takes real time
        options["replay"] = ("AAABBB", [], [])
    report = check(buy, setup, **options)
    assert report.ok, str(report)


def test_two_runs_that_wait_for_each_other_are_a_hang():
    async def transfer(step, locks, moved, accounts):
        key = await step.do("key", lambda ctx: ctx.key)

        async def lock(name):
            while locks.setdefault(name, key) != key:
                await nbsaga.sleep(1)

        def unlock():
            for name in [name for name in locks if locks[name] == key]:
                del locks[name]

        for name in accounts:
            await step.do("lock", lambda: lock(name), rollback=unlock)
        await step.do("move", lambda: (moved.add(key), unlock()), rollback=lambda: moved.discard(key))

    both_ways = [{"accounts": "xy"}, {"accounts": "yx"}]
    (finding,) = check(transfer, lambda: {"locks": {}, "moved": set()}, concurrent=both_ways).findings
    assert (finding.kind, finding.title) == ("hang", "Two runs at once never end")
    assert len(finding._repr_html_()) < 100_000


def test_max_time_rolls_both_runs_back():
    worlds = []

    async def stall(step, db):
        await take(step, db)
        await step.do("pay", lambda: asyncio.Event().wait() if len(worlds[-1]["open"]) > 1 else None)
        worlds[-1]["open"].pop()

    async def workflow(step, db):
        worlds[-1]["open"].append(1)
        await stall(step, db)

    def setup():
        worlds.append({**shop()(), "open": []})
        return {"db": worlds[-1]["db"]}

    report = check(workflow, setup, max_time=1.5, replay=("AABB", [], []))
    assert not report.exhaustive and "schedules of two runs" in str(report)
    assert worlds[-1]["db"] == {"stock": 5, "sold": {}}


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"concurrent": 3}, "Write True, or the params"),
        ({"concurrent": [{"buyer": "ann"}]}, "each of two runs"),
        ({"concurrent": [{"byer": "ann"}, {}]}, "Its params are db, buyer"),
        ({"observe": None, "invariant": lambda world, run: True}, "needs `observe`"),
        ({"replay": ("AC", [], [])}, "write a schedule"),
        ({"replay": ("AB", [], []), "concurrent": False}, "With `concurrent`"),
        ({"rerun": "no"}, "Write True or False"),
        ({"errors": ["OSError"]}, "an item of errors"),
    ],
)
def test_bad_options_are_refused(options, message):
    with pytest.raises(ConfigError, match=message):
        check(puts_back, **options)


# Against a brute force over all schedules, on a model that uses none of nbsaga


@dataclass(frozen=True)
class Op:
    kind: str
    cell: str


def act(op, cells, mine, number):
    """`mine` is what one run remembers."""
    if op.kind == "read":
        mine[op.cell] = cells[op.cell]
        return
    if op.kind == "take" and cells[op.cell] <= 0 or op.kind == "test" and mine.get(op.cell, 1) <= 0:
        raise LookupError
    mine[number] = cells[op.cell]
    cells[op.cell] = mine.get(op.cell, cells[op.cell]) - 1 if op.kind == "write" else cells[op.cell] - 1
    mine.pop(op.cell, None)


def undo(op, cells, mine, number):
    if number in mine:
        old = mine.pop(number)
        cells[op.cell] = old if op.kind in ("write", "restore") else cells[op.cell] + 1


def model_run(ops, cells, failing):
    """Yields before each turn. With `failing` past the last step, it fails after them all."""
    mine, number = {}, 0
    try:
        for number, op in enumerate(ops):
            if number == failing:
                raise LookupError
            yield
            act(op, cells, mine, number)
        if failing is None:
            return True
    except LookupError:
        pass
    for earlier in range(number, -1, -1):
        if ops[earlier].kind != "read":
            yield
            undo(ops[earlier], cells, mine, earlier)
    return False


def play(ops, stock, failing, schedule):
    """Gives the runs that can go on, whether each completed, and the state."""
    cells = {"x": stock, "y": stock}
    runs, done = [model_run(ops, cells, each) for each in failing], {}
    for who in (*range(len(runs)), *schedule):
        try:
            next(runs[who])
        except StopIteration as end:
            done[who] = end.value
    return [who for who in range(len(runs)) if who not in done], done, cells


def has_a_race(ops, stock):
    def serial(runs):
        schedule = []
        while (now := play(ops, stock, [None] * runs, schedule))[0]:
            schedule.append(now[0][0])
        return now[2] if all(now[1].values()) else None

    right = [serial(runs) for runs in range(3)]
    places = [None, *range(len(ops) + 1)]
    for failing in [(a, b) for a in places for b in places]:
        schedules = [[]]
        for schedule in schedules:
            live, done, cells = play(ops, stock, failing, schedule)
            schedules += [[*schedule, who] for who in live]
            if not live and cells != right[sum(done.values())]:
                return True
    return False


@settings(phases=[Phase.explicit, Phase.generate], max_examples=12, deadline=None)
@given(
    st.lists(
        st.builds(
            Op,
            st.sampled_from(["read", "take", "take", "add", "test", "write", "restore"]),
            st.sampled_from("xxy"),
        ),
        min_size=1,
        max_size=3,
    ).filter(lambda ops: any(op.kind != "read" for op in ops)),
    st.sampled_from([3, 4, 9]),
)
@example([Op("read", "x"), Op("test", "x")], 1)
@example([Op("take", "x"), Op("take", "y")], 1)
def test_races_agree_with_a_brute_force_over_all_schedules(ops, stock):
    async def workflow(step, cells):
        mine = {}
        for number, op in enumerate(ops):
            rollback = None if op.kind == "read" else lambda: undo(op, cells, mine, number)
            await step.do(f"s{number}", lambda: act(op, cells, mine, number), rollback=rollback)

    report = check(workflow, lambda: {"cells": {"x": stock, "y": stock}}, max_faults=1)
    assert {finding.kind for finding in report.findings} == ({"race"} if has_a_race(ops, stock) else set())
