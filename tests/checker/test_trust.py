"""Sagas that are wrong in ways that a first run under plain failures does not show, and their mended forms."""

import asyncio
import copy
import itertools
import logging
import shutil
import sqlite3
import subprocess
import threading
from contextlib import closing, nullcontext, suppress
from dataclasses import dataclass, field
from datetime import timedelta

import pytest
from checked_sagas import everything

import nbsaga
from nbsaga import Fault, undo


def check(workflow, world, observe=everything, **options):
    return nbsaga.check(nbsaga.saga(workflow), setup=world, observe=observe, **options)


def found(report):
    return [(finding.kind, [str(fault) for fault in finding.faults]) for finding in report.findings]


def empty():
    return {"made": {}}


def keyed(step, made, name, **options):
    return step.do(
        name,
        lambda ctx: made.setdefault(ctx.key, name),
        rollback=lambda ctx: made.pop(ctx.key, None),
        **options,
    )


# A second run


def provisioning(looks_first):
    async def provision(step, made):
        for name in ("bucket", "queue"):
            if not (looks_first and await step.do("look", lambda: name in made)):
                await step.do(name, lambda: made.setdefault(name, 1), rollback=lambda: made.pop(name, None))

    return provision


def test_a_create_that_tolerates_what_exists_must_not_delete_it():
    report = check(provisioning(looks_first=False), empty)
    assert found(report) == [("clobbered", ["bucket"])]
    (finding,) = report.findings
    assert finding.sentence == (
        "If the saga is run a second time and 'bucket' fails before it takes effect, "
        "the rollback undoes what the first run did: made has lost 'bucket'."
    )
    assert "undo.if_new" in finding.fix and [run.status for run in finding.runs] == [
        "complete",
        "rolled_back",
    ]
    names = {"empty": empty, "provision": nbsaga.saga(provisioning(looks_first=False))}
    exec(finding.reproduce, names)
    assert names["world"] == {"made": {"queue": 1}}
    assert check(provisioning(looks_first=False), empty, rerun=False).ok
    assert check(provisioning(looks_first=True), empty).ok


@pytest.mark.parametrize("by_cart", [True, False])
def test_a_refund_by_cart_takes_back_the_first_runs_payment(by_cart):
    async def checkout(step, made):
        def refund(ctx):
            for key in [
                key for key, cart in made.items() if (cart == "cart 7" if by_cart else key == ctx.key)
            ]:
                del made[key]

        await step.do("pay", lambda ctx: made.setdefault(ctx.key, "cart 7"), rollback=refund)
        await keyed(step, made, "ship")

    assert found(check(checkout, empty)) == [("clobbered", ["pay"])] * by_cart


def test_a_second_run_that_overwrites_must_put_the_first_runs_value_back():
    async def stamp(step, made):
        await step.do("set", lambda ctx: made.update(by=ctx.key), rollback=lambda: made.pop("by", None))

    assert [finding.kind for finding in check(stamp, empty).findings] == ["clobbered"]


def test_a_second_run_that_fails_by_itself_meets_faults_too():
    async def create(step, made):
        def make():
            if "table" in made:
                raise FileExistsError("table")
            made["table"] = 1

        def drop(ctx):
            if not isinstance(ctx.step_error, FileExistsError):
                made.pop("table", None)

        await step.do("create", make, rollback=drop)

    assert found(check(create, empty)) == [("clobbered", ["create"])]


def test_what_already_exists_is_not_made_by_a_step_whose_reply_is_lost():
    async def ensure(step, made):
        with suppress(FileExistsError):
            await step.do("make", lambda: made.update(a=1), rollback=made.clear)
        await step.do("next", lambda: None)

    assert check(ensure, empty, rerun=False).ok


@pytest.mark.parametrize("retries", [0, 2])
def test_the_ready_undos_pass(retries, tmp_path):
    file = tmp_path / "out" / "report"

    def setup():
        shutil.rmtree(file.parent, ignore_errors=True)
        return {"made": {"alias": "v1"}}

    async def release(step, made):
        config = {"retries": retries}
        bucket = undo.if_new(lambda: "bucket" in made, lambda: made.pop("bucket"))
        await step.do("bucket", lambda: made.setdefault("bucket", 1), rollback=bucket, config=config)
        await step.do(
            "write",
            lambda ctx: (file.parent.mkdir(exist_ok=True), file.write_text(ctx.key)),
            rollback=undo.path(file),
            config=config,
        )
        alias = undo.value(lambda: made["alias"], lambda old: made.update(alias=old))
        await step.do("alias", lambda ctx: made.update(alias=ctx.key), rollback=alias, config=config)

    report = check(
        release, setup, lambda world: (world, file.parent.exists(), file.exists() and file.read_text())
    )
    assert report.ok, str(report)


def test_a_step_that_looks_first_is_not_told_to():
    async def create(step, made):
        forgetful = undo.if_new(lambda: "a" in made, lambda: made.pop("a"))
        await step.do("create", lambda: made.update(a=1, b=1), rollback=forgetful)

    (finding,) = check(create, empty).findings
    assert "if_new" not in finding.fix and "test_trust.py" in finding.location


# Interrupts


@pytest.mark.parametrize("spelling", ["idd", "id"])
def test_the_last_steps_undo_is_given_an_output(spelling):
    async def launch(step, made):
        def start(ctx):
            made[ctx.key] = 1
            return {"id": ctx.key}

        await step.do(
            "vm", start, rollback=lambda ctx: made.pop(ctx.output[spelling] if ctx.output else ctx.key, 0)
        )

    assert found(check(launch, empty)) == [("stuck", ["vm:interrupt"])] * (spelling == "idd")


def test_a_step_that_cannot_be_undone_is_found_though_its_errors_are_caught():
    async def move(step, made):
        await keyed(step, made, "write")
        with suppress(Exception):
            await step.do("delete", lambda: made.pop("original", None))

    assert found(check(move, lambda: {"made": {"original": 1}})) == [("leftover", ["delete:interrupt"])]


# Errors of the workflow's own classes


class Transport:
    class Error(Exception):
        pass


def shipping(cancels):
    async def ship(step, made):
        key = await step.do("key", lambda ctx: ctx.key)
        try:
            await step.do("dhl", lambda: made.update({key: "dhl"}), rollback=lambda: made.pop(key, None))
        except (KeyError, Transport.Error):
            if cancels:
                await step.do("cancel", lambda: made.pop(key, None))
            await keyed(step, made, "ups")

    return ship


def test_a_fallback_under_a_narrow_except_is_entered():
    report = check(shipping(cancels=False), empty)
    (finding,) = report.findings
    assert (finding.kind, finding.faults) == ("diverged", (Fault("dhl", "lost-reply", error=KeyError),))
    assert finding.sentence.startswith(
        "If 'dhl' raises KeyError after it has taken effect, the saga completes"
    )
    assert "step.scope()" in finding.fix
    assert check(shipping(cancels=True), empty).ok
    (other,) = check(shipping(cancels=False), empty, accept=finding.faults).findings
    assert other.faults == (Fault("dhl", "lost-reply", error=Transport.Error),)


def test_a_fallback_under_a_real_clients_error_reproduces_as_printed():
    httpx = pytest.importorskip("httpx")

    async def ship(step, made):
        try:
            await keyed(step, made, "dhl")
        except httpx.TransportError:
            await keyed(step, made, "ups")

    (finding,) = check(ship, empty).findings
    world = empty()
    exec(finding.reproduce, {"nbsaga": nbsaga, "ship": nbsaga.saga(ship), "empty": lambda: world})
    assert finding.kind == "diverged" and sorted(world["made"].values()) == ["dhl", "ups"]


@pytest.mark.parametrize("way", ["helper", "suppress", "group"])
def test_the_class_is_found_wherever_the_error_passes(way):
    async def helper(step, made):
        try:
            await keyed(step, made, "a")
        except Transport.Error:
            return

    async def workflow(step, made):
        if way == "helper":
            await helper(step, made)
        elif way == "suppress":
            with suppress(Transport.Error):
                await keyed(step, made, "a")
        else:

            async def branch():
                await keyed(step, made, "a")

            try:
                async with asyncio.TaskGroup() as group:
                    group.create_task(branch())
            except* Transport.Error:
                pass
        await keyed(step, made, "b")

    report = check(workflow, empty)
    assert report.ok and "Steps that raise Error" in str(report)
    assert (
        (report.scenarios.status == "complete") & report.scenarios.faults.str.contains("error=Error")
    ).any()


@pytest.mark.parametrize("reader", [None, "workflow", "undo"])
def test_an_error_that_takes_more_than_a_message_is_made_without_it_or_asked_for(reader):
    async def deploy(step, made):
        def uninstall(ctx):
            if reader == "undo" and isinstance(ctx.step_error, subprocess.CalledProcessError):
                assert ctx.step_error.returncode
            made.pop(ctx.key, None)

        try:
            await step.do("helm", lambda ctx: made.update({ctx.key: 1}), rollback=uninstall)
        except subprocess.CalledProcessError as error:
            if reader == "undo" or (reader == "workflow" and error.returncode != 1):
                raise
            await keyed(step, made, "kubectl")

    bare, whole = (
        check(deploy, empty),
        check(deploy, empty, errors=[subprocess.CalledProcessError(1, "helm")]),
    )
    assert [finding.kind for finding in bare.findings] == ["diverged"] * (reader is None)
    assert [finding.kind for finding in whole.findings] == ["diverged"] * (reader != "undo")
    assert ("errors=[CalledProcessError(...)]" in str(bare)) == (reader is not None)
    assert "errors=[CalledProcessError(...)]" not in str(whole)


def test_what_a_made_up_error_lacks_is_not_held_against_the_workflow():
    class HTTPError(Exception):
        response = None

    async def fetch(step, made):
        try:
            await keyed(step, made, "get")
        except HTTPError as error:
            if error.response.status_code != 404:
                raise

    report = check(fetch, empty)
    assert report.ok and "errors=[HTTPError(...)]" in str(report)


# Mistakes on a failure's path


@pytest.mark.parametrize("slip", ["name", "attribute", "call", "in the action", "in a group"])
def test_a_mistake_in_an_except_block_is_broken(slip):
    async def branch():
        return carier  # noqa: F821

    async def workflow(step, made):
        try:
            await step.do("quote", lambda: None)
        except Exception:
            if slip == "name":
                await keyed(step, maed, "other")  # noqa: F821
            elif slip == "attribute":
                await step.doo("other", print)
            elif slip == "call":
                await keyed(step, "other")
            elif slip == "in the action":
                await step.do("other", lambda: made.putt(1))
            else:
                async with asyncio.TaskGroup() as group:
                    group.create_task(branch())
        await keyed(step, made, "last")

    report = check(workflow, empty)
    assert found(report) == [("broken", ["quote"])]
    assert any(
        word in report.findings[0]._place.text for word in ("maed", "doo", '"other")', "putt", "carier")
    )


def test_an_action_that_fails_with_such_an_error_on_purpose_is_not_broken():
    def refuse():
        raise TypeError("no such parcel")

    async def workflow(step, made):
        try:
            await step.do("quote", lambda: None)
        except Exception:
            await step.do("other", refuse)
        await keyed(step, made, "last")

    assert check(workflow, empty).ok


# Accepting


def test_an_accepted_lost_reply_excuses_no_run_without_it():
    async def replace(step, made):
        await step.do("delete", lambda: made.pop("original", None))
        await keyed(step, made, "write")

    report = check(replace, lambda: {"made": {"original": 1}}, accept="delete:lost-reply")
    assert found(report) == [("leftover", ["write"])]
    assert [finding.step for finding in report.accepted] == ["delete"]


# States


class Account:
    def __init__(self):
        self.id, self._balance = 1, 0

    def __eq__(self, other):
        return self.id == other.id

    def __hash__(self):
        return self.id


@dataclass(unsafe_hash=True)
class Row:
    id: int = 1
    _balance: int = field(default=0, compare=False)


def in_a_frame(entity):
    import pandas as pd

    return pd.DataFrame({"entity": [entity]})


@pytest.mark.parametrize("kind", [Account, Row])
@pytest.mark.parametrize("hold", [lambda e: e, lambda e: [e], lambda e: {e}, lambda e: {e: 1}, in_a_frame])
def test_an_entity_that_is_equal_by_id_is_compared_by_its_fields(kind, hold):
    async def deposit(step, made, account):
        await keyed(step, made, "note")
        await step.do("deposit", lambda: setattr(account, "_balance", 5), rollback=lambda: None)

    def observe(world):
        return world["made"], hold(world["account"])

    report = check(deposit, lambda: {"made": {}, "account": kind()}, observe)
    assert [(finding.kind, finding.step) for finding in report.findings] == [("leftover", "deposit")]


# Time


@pytest.mark.parametrize("undo_retries", [0, 3])
def test_a_fake_can_lag_on_virtual_time(undo_retries):
    async def create(step, made):
        def delete(ctx):
            if ctx.key in made and nbsaga.now() < made[ctx.key] + timedelta(seconds=5):
                raise LookupError("not visible yet")
            made.pop(ctx.key, None)

        config = {"retries": undo_retries}
        await step.do(
            "create",
            lambda ctx: made.update({ctx.key: nbsaga.now()}),
            rollback=delete,
            rollback_config=config,
        )

    report = check(create, empty, lambda world: list(world["made"]), max_faults=1)
    assert [finding.kind for finding in report.findings] == ["stuck"] * (not undo_retries)


def test_observe_and_a_second_run_see_the_time_that_a_run_has_reached():
    times = []

    async def hold(step, made):
        await step.do("hold", lambda ctx: made.update({ctx.key: nbsaga.now()}), rollback=lambda: None)
        times.append(nbsaga.now())
        await step.sleep("wait", "1 hour")
        await keyed(step, made, "confirm")

    def unexpired(world):
        limit = nbsaga.now() - timedelta(minutes=10)
        return [key for key, made in world["made"].items() if isinstance(made, str) or made > limit]

    report = check(hold, empty, unexpired, kinds="error", accept="*", max_faults=1)
    assert report.ok and not report.accepted
    assert times[2] - times[1] >= timedelta(hours=1)


def test_a_retry_is_not_left_out_where_only_observe_reads_the_time():
    async def hold(step, made):
        await keyed(step, made, "hold", config={"retries": {"limit": 1, "delay": 40}})
        await keyed(step, made, "pay", config={"retries": {"limit": 1, "delay": 40}})

    def setup():
        began.append(nbsaga.now())
        return empty()

    def observe(world):
        return world["made"], nbsaga.now() - began[-1] > timedelta(minutes=1)

    began = []
    assert found(check(hold, setup, observe, kinds="error", rerun=False))[0] == (
        "leftover",
        ["hold:error:1", "pay"],
    )


# Words


def test_a_timeout_that_is_caught_is_not_said_to_fail_the_saga():
    async def approve(step, made):
        await step.do("hold", lambda: made.update(hold=1))
        with suppress(TimeoutError):
            await step.wait_for_event("approval", type="approved")

    report = check(approve, empty, events={"approved": 1}, kinds=["error"])
    assert report.ok


def test_an_undo_that_has_the_key_is_not_told_to_use_it():
    async def pay(step, made):
        def refund(ctx):
            if ctx.key in made:
                made["balance"] += 30

        def charge(ctx):
            made[ctx.key] = True
            made["balance"] -= 30

        await step.do("charge", charge, rollback=refund)

    (finding,) = check(
        pay, lambda: {"made": {"balance": 100}}, lambda world: world["made"]["balance"]
    ).findings
    assert "It reads `ctx.key`, but" in finding.fix and "Pass `ctx.key`" not in finding.fix


@pytest.mark.parametrize("as_frame", [False, True])
def test_an_undo_that_removes_the_data_of_others_is_called_that(as_frame):
    import pandas as pd

    async def load(step, made):
        await step.do("insert", lambda ctx: made.update({ctx.key: 1}), rollback=made.clear)

    observe = (
        (lambda world: pd.DataFrame(list(world["made"].items()), columns=["k", "v"]))
        if as_frame
        else everything
    )
    (finding,) = check(load, lambda: {"made": {"theirs": 1}}, observe).findings
    assert finding.title == "The undo of 'insert' destroys data that its action never touched"


def test_a_snapshot_that_is_an_alias_is_called_that():
    async def configure(step, made):
        old = await step.do("read", lambda: made)
        await step.do("set", lambda: made.update(mode="new"), rollback=lambda: made.update(old))

    (finding,) = check(configure, lambda: {"made": {"mode": "old"}}).findings
    assert "snapshot that has changed" in finding.title and finding.fix.startswith(
        "'read' returns the object itself"
    )


def test_a_pass_names_what_it_did_not_reach():
    @nbsaga.saga
    async def inner(step):
        await step.do("inside", lambda: None)

    async def outer(step, made):
        await step.do("nested", lambda: inner())
        await step.do("a", lambda ctx: made.update({ctx.key: 1}), rollback=lambda ctx: made.pop(ctx.key, 0))
        if "vip" in made:
            await step.do("gift", lambda: None)

    shown = str(check(outer, empty))
    assert "The steps that no run reached: 'gift'." in shown
    assert "the sagas that actions ran: 'inner'" in shown
    assert "The undos of 'a' have no retries" in shown


# Mistakes that only a failure opens, and the words for them


@pytest.mark.parametrize("caught", [Exception, ConnectionError])
@pytest.mark.parametrize(
    ("slip", "words"),
    [("key", "KeyError: 'buss'"), ("helper", "no attribute 'putt'"), ("ctx", "'StepContext' object has no")],
)
def test_a_fallback_that_cannot_work_is_broken(slip, words, caught):
    def book(made):
        made.putt(1)

    async def workflow(step, made):
        try:
            await step.do("quote", lambda: None)
        except caught:
            if slip == "key":
                await keyed(step, made, {"bus": "other"}["buss"])
            await step.do("other", lambda ctx: book(made) if slip == "helper" else ctx.kye)
        await keyed(step, made, "last")

    (finding,) = check(workflow, empty, errors=[ConnectionError]).findings
    assert finding.kind == "broken" and words in finding.sentence


@pytest.mark.parametrize("how", ["raised", "by a service", "from a bare error"])
def test_a_lookup_that_fails_is_not_always_broken(how):
    async def workflow(step, made):
        try:
            await step.do("quote", lambda: None)
        except ConnectionError as error:
            if how == "raised":
                raise KeyError("no carrier") from error
            if how == "from a bare error":
                made[error.args[1]] = 1
            await step.do("other", lambda: made["carrier"])
        await keyed(step, made, "last")

    assert check(workflow, empty).ok


def paying(answer, scoped=False):
    async def pay(step, made):
        try:
            async with step.scope() if scoped else nullcontext():
                await keyed(step, made, "charge")
        except ConnectionError as error:
            return answer.format(error)
        return "paid"

    return pay


UNJUDGED = "is true when it catches an error of 'charge'"


@pytest.mark.parametrize("answer", ["declined", "declined: {}"])
def test_an_invariant_finds_an_answer_that_the_state_belies(answer):
    def is_truthful(world, run):
        return bool(world["made"]) == (run.status == "complete" and run.output == "paid")

    (finding,) = check(paying(answer), empty, invariant=is_truthful).findings
    assert (finding.kind, finding.faults) == (
        "invariant",
        (Fault("charge", "lost-reply", error=ConnectionError),),
    )
    assert check(paying(answer, scoped=True), empty, invariant=is_truthful).ok


@pytest.mark.parametrize(
    ("answer", "scoped", "is_named"),
    [("pending", False, True), ("paid", False, False), ("no: {}", True, False)],
)
def test_an_answer_that_may_be_true_is_no_finding_but_is_named_as_not_tried(answer, scoped, is_named):
    report = check(paying(answer, scoped), empty)
    assert report.ok and (UNJUDGED in " ".join(str(report).split())) == is_named


@pytest.mark.parametrize("is_first", [True, False])
def test_a_timeout_that_matters_only_beside_another_failure_is_found(is_first):
    async def order(step, made):
        errors = []
        try:
            await step.do("ping", lambda: None)
        except Exception as error:
            errors.append(error)
        try:
            await keyed(step, made, "charge")
        except Exception as error:
            if errors and isinstance(errors[0] if is_first else error, TimeoutError):
                made["lost"] = True
            raise

    (finding,) = check(order, empty).findings
    assert finding.faults[not is_first].kind == "timeout"


def test_a_fake_keeps_its_iterators_and_may_hold_a_logger_and_a_lock():
    class Shop:
        def __init__(self):
            self.made, self.ids, self.carriers = {}, itertools.count(), iter(["post"])
            self.log, self.lock = logging.getLogger("shop"), threading.Lock()
            self.guard, self.changed = threading.RLock(), threading.Condition()

    async def order(step, shop):
        assert next(shop.ids) == 0 and list(copy.copy(shop.carriers)) == ["post"]
        await keyed(step, shop.made, "charge")

    async def leaves_it_locked(step, shop):
        await step.do("lock", lambda: shop.lock.acquire(blocking=False), rollback=lambda: None)

    assert check(order, lambda: {"shop": Shop()}, rerun=False).ok
    (finding,) = check(leaves_it_locked, lambda: {"shop": Shop()}).findings
    assert "lock is 'locked' instead of 'unlocked'" in finding.sentence


def test_a_workflow_may_say_that_it_is_unsure_of_a_step_that_has_no_undo():
    async def publish(step, made):
        await keyed(step, made, "write")
        await step.commit()
        try:
            await step.do("notify", lambda ctx: made.setdefault(ctx.key, "sent"))
        except Exception:
            return "its readers may not have been told"

    assert check(publish, empty).ok


def test_an_answer_that_claims_nothing_about_a_failed_step_passes():
    async def pay(step, made):
        with suppress(ConnectionError):
            await keyed(step, made, "charge")
        return next(numbers)

    numbers = itertools.count()
    assert check(paying("paid"), empty).ok and check(pay, empty).ok


@pytest.mark.parametrize("mistake", ["no undo", "the wrong key", "goes by its output"])
def test_an_undo_that_fails_on_what_a_newer_step_has_left_is_not_to_blame(mistake):
    def shop():
        with closing(sqlite3.connect(":memory:", isolation_level=None)) as db:
            db.executescript(
                "pragma foreign_keys=on; create table orders (key primary key);"
                "create table lines (key references orders)"
            )
            yield {"db": db}

    def rows(world):
        return [world["db"].execute(f"select * from {table}").fetchall() for table in ("orders", "lines")]

    async def order(step, db):
        key = await step.do(
            "order",
            lambda ctx: db.execute("insert or ignore into orders values (?)", [ctx.key]) and ctx.key,
            rollback=lambda ctx: db.execute("delete from orders where key = ?", [ctx.key]),
        )
        handler = {
            "the wrong key": lambda ctx: db.execute("delete from lines where key = ?", [ctx.key]),
            "goes by its output": lambda ctx: db.execute("delete from lines where rowid = ?", [ctx.output]),
        }.get(mistake)
        await step.do(
            "line", lambda: db.execute("insert into lines values (?)", [key]).lastrowid, rollback=handler
        )

    (finding,) = check(order, shop, rows).findings
    assert (finding.step, finding.kind) == (
        "line",
        "leftover",
    ) and "the saga gets stuck, and" in finding.sentence


def test_a_step_whose_work_goes_with_an_earlier_undo_is_not_to_blame_if_that_always_fails():
    async def workflow(step, made):
        await step.do("create", lambda: made.update(table=[]), rollback=lambda: made.drop("table"))
        await step.do("fill", lambda: made["table"].append(1))

    assert [finding.step for finding in check(workflow, empty).findings] == ["create"]
