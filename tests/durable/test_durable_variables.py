"""What a replay cannot bring back: a run that the workflow starts, a name made anew, a list an action filled."""

import asyncio
import contextlib
import json
import os
import runpy
import sqlite3
import tempfile
import uuid
from dataclasses import dataclass, field
from functools import partial
from types import SimpleNamespace

import psycopg
import pytest
import sqlalchemy
from effects import boom
from sqlalchemy.orm import DeclarativeBase, Mapped, Session, mapped_column
from stored_runs import StoredRuns

import nbsaga
from nbsaga import durable

LOG = []


@pytest.fixture
def store(tmp_path):
    LOG.clear()
    with contextlib.closing(StoredRuns(tmp_path / "runs.sqlite")) as runs:
        yield runs.new()


@pytest.fixture
def db(store):
    return durable.connect(store.url)


@nbsaga.saga
async def child(step):
    await step.do("seat", lambda: LOG.append("seat"), rollback=lambda: LOG.append("unseat"))
    return 1


@pytest.mark.parametrize("how", ["start", "run", "thread", "db.start", "db.submit"])
def test_a_workflow_may_not_start_a_run_that_each_replay_would_repeat(db, store, how):
    @nbsaga.saga
    async def parent(step):
        if how == "thread":
            await asyncio.to_thread(child.run)
        getattr(db, how[3:])(child) if how.startswith("db.") else getattr(child, how)()

    assert "await child(...)" in str(db.run(parent, id="a").error)
    db.close()
    db = durable.connect(store.url)
    assert isinstance(db.get(parent, "a").error, nbsaga.ConfigError)
    assert (LOG, len(db.history())) == ([], 1)


def test_an_action_may_start_a_run_and_a_workflow_one_with_an_id(db, store):
    @nbsaga.saga
    async def parent(step):
        await step.do("child", lambda: child())
        db.submit(child, id="child")

    assert db.run(parent, id=store.id).status == "complete"
    assert db.get(parent, store.cut(store.count()).id).status == "complete"
    assert (LOG, len(db.history(saga=child))) == (["seat"], 1)


def as_of_format_1(store):
    """Its steps have no scope."""
    connection = store._connection
    for (text,) in connection.execute("SELECT json FROM nbsaga_pages").fetchall():
        page = json.loads(text)
        for entry in page["entries"]:
            if entry[1] == "step_started":
                del entry[5]["$tuple"][6:]
        with connection:
            connection.execute("UPDATE nbsaga_pages SET json = ? WHERE json = ?", [json.dumps(page), text])
    return store


def paying(call):
    @nbsaga.saga
    async def parent(step):
        await step.do("pay", lambda: None, rollback=lambda: LOG.append("refund"))
        if call == "await":
            await child()
        elif call == "use":
            LOG.append(await child())
        elif call == "start":
            await child.start()
        await step.do("mail", lambda: None, rollback=lambda: LOG.append("unmail"))
        if call == "await":
            await child()

    return parent


@pytest.mark.parametrize("has_ended", [False, True])
def test_a_saga_that_a_run_of_format_1_had_called_does_not_run_again(db, store, has_ended):
    db.run(paying(None), id=store.id)
    old = as_of_format_1(store.cut(store.count()) if has_ended else store.cut_after("attempt_started", 2))
    assert db.get(paying("await"), old.id).rollback().status == "rolled_back"
    assert LOG == ["unmail", "refund"]


@pytest.mark.parametrize("call", ["use", "start"])
def test_a_result_that_format_1_did_not_store_is_refused_with_a_fix_that_works(db, store, call):
    db.run(paying(None), id=store.id)
    old = as_of_format_1(store.cut_after("attempt_started", 2))
    with pytest.raises(nbsaga.ConfigError, match=r"0\.1\.0 ran saga 'child'.*take that call out"):
        db.recover(paying(call))
    assert db.get(paying(None), old.id).rollback().status == "rolled_back"
    assert LOG == ["unmail", "refund"]


def test_a_call_that_is_new_in_the_workflow_is_not_left_out(db, store):
    db.run(paying(None), id=store.id)
    store.cut_after("attempt_started", 2)
    with pytest.raises(nbsaga.ConfigError, match="is now 'child/seat'"):
        db.recover(paying("await"))


def test_an_unclear_variable_in_a_run_of_format_1_leaves_the_undo_to_its_user(db, store):
    async def clear(step):
        await step.do("disk", lambda: "d", rollback=lambda: None)
        await step.do("mail", lambda: None)

    async def unclear(step):
        disk = await step.do("disk", lambda: "d", rollback=lambda: LOG.append(disk))
        disk = disk.upper()
        await step.do("mail", lambda: None)

    db.run(nbsaga.saga(clear, name="saga"), id=store.id)
    old = as_of_format_1(store.cut_after("attempt_started", 2))
    run = db.get(nbsaga.saga(unclear, name="saga"), old.id).rollback()
    assert (run.status, LOG) == ("stuck", [])
    assert "reads 'disk'" in str(run.rollback_errors["disk", 1])
    assert (run.rollback(force=True).status, LOG) == ("rolled_back", ["D"])


SCRIPT = """
import os, time, uuid
from datetime import datetime
from pathlib import Path

def new_name():
    return f"b-{{uuid.uuid4()}}"

now = datetime.now()
stamp = now.strftime("%M%S%f")
api_token = os.environ["WORKER"]

async def workflow(step):
    spec, names, path = {{"name": new_name()}}, [f"b-{{time.time_ns()}}"], Path(f"out-{{time.time_ns()}}")
    auth, settings = {{"token": os.environ["WORKER"]}}, {{"table": "t", "began": time.time()}}
    await step.do("make", {action}, rollback=lambda: log.append({value}))
    await step.do("next", lambda: None)
"""


@pytest.mark.parametrize(
    ("value", "variable"),
    [
        ("stamp", "stamp"),
        ("spec['name']", "spec['name']"),
        ("names[0]", "names[0]"),
        ("path", "the method's object"),
        ("api_token", None),
        ("auth['token']", None),
        ("settings['table']", None),
    ],
)
def test_a_name_that_is_made_anew_is_refused_but_not_a_token(
    db, store, tmp_path, monkeypatch, value, variable
):
    def load():
        monkeypatch.setenv("WORKER", uuid.uuid4().hex)
        return nbsaga.saga(runpy.run_path(os.fspath(script), {"log": LOG})["workflow"])

    script = tmp_path / "script.py"
    script.write_text(
        SCRIPT.format(action="path.exists" if value == "path" else f"lambda: {value}", value=value)
    )
    assert db.run(load(), id=store.id).status == "complete"
    store.cut_after("attempt_started", 2)
    if variable is None:
        assert ([run.status for run in db.recover(load())], len(LOG)) == (["rolled_back"], 1)
    else:
        with pytest.raises(nbsaga.ConfigError) as refusal:
            db.recover(load())
        assert f"another value of {variable!r}" in str(refusal.value)
        assert LOG == []


SETTINGS = """
from functools import partial

def make(*_): log.append(("make", {name}))
def drop(*_): log.append(("drop", {name}))

async def workflow(step):
    def target(): return {name}
    await step.do("make", {callables})
    raise ValueError
"""
DIRECT = "lambda: make({name}), rollback=lambda: drop({name})"


@pytest.mark.parametrize("cut", ["step_complete", "workflow_failed"])
@pytest.mark.parametrize(
    ("name", "callables", "first", "later", "is_refused"),
    [
        ("TARGET", DIRECT, "staging", "prod", True),
        ("shard", "make, rollback=drop", 1, 2, True),
        ("S3_KEY", "partial(make, 1), rollback=partial(drop, 1)", "a", "b", True),
        ("TARGET", "lambda: make(target()), rollback=lambda: drop(target())", "staging", "prod", True),
        ("URL", DIRECT, "db://me:old@staging/shop", "db://me:old@prod/shop", True),
        ("URL", DIRECT, "db://me:old@prod/shop", "db://me:new@prod/shop", False),
        ("DB_PASSWORD", DIRECT, "old", "new", False),
        ("API_KEY", DIRECT, "old", "new", False),
    ],
)
def test_an_undo_is_not_aimed_by_another_processes_setting(
    db, store, name, callables, first, later, is_refused, cut
):
    def load(value, name=name):
        exec(
            SETTINGS.format(name=name, callables=callables.format(name=name)),
            space := {"log": LOG, name: value},
        )
        return nbsaga.saga(space["workflow"])

    db.run(load(first), id=store.id)
    LOG.clear()
    if is_refused:
        with pytest.raises(nbsaga.ConfigError, match=f"the global '{name}'"):
            db.run(load(later), id=store.cut_after(cut).id)
        assert LOG == []
        assert [run.status for run in db.recover(load(first))] == ["rolled_back"]
        assert LOG.pop() == ("drop", first)
    db.run(load(later, "renamed" if is_refused else name), id=store.cut_after(cut).id)
    assert [("drop", later)] == LOG


async def appended(step):
    made = []
    await step.do("make", lambda: made.append("vm"), rollback=lambda: [LOG.append(vm) for vm in made])


async def stored_by_key(step):
    made = {"vm": None}

    def make():
        made["vm"] = "vm"

    await step.do("make", make, rollback=lambda: LOG.append(made["vm"]))


async def filled_later_by_a_library(step):
    made, cloud = [], SimpleNamespace(make=lambda into: into.append("vm"))
    await step.do("make", lambda: None, rollback=lambda: LOG.extend(made))
    await step.do("fill", lambda: cloud.make(made))


@pytest.mark.parametrize("workflow", [appended, stored_by_key, filled_later_by_a_library])
def test_an_undo_that_reads_what_an_action_filled_is_stuck_after_a_crash(db, store, workflow):
    @nbsaga.saga
    async def failing(step):
        await workflow(step)
        boom()

    assert (db.run(failing, id=store.id).status, LOG) == ("rolled_back", ["vm"])
    store.cut_after("workflow_failed")
    (run,) = db.recover(failing)
    assert (run.status, LOG) == ("stuck", ["vm"])
    assert "reads 'made'" in str(run.rollback_errors["make", 1])
    assert run.rollback(replace={"make": lambda: LOG.append("by hand")}).status == "rolled_back"
    assert LOG == ["vm", "by hand"]


MADE, BY_KEY, STATE = [], {}, SimpleNamespace()


class Job:
    vm = None

    def make(self):
        self.vm = "vm"

    def drop(self):
        LOG.append(self.vm)


async def in_an_attribute(step):
    state = SimpleNamespace(vm="another's")

    def make():
        state.vm = "vm"

    await step.do("make", make, rollback=lambda: LOG.append(state.vm))


async def in_the_object_of_a_method(step):
    job = Job()
    await step.do("make", job.make, rollback=job.drop)


async def in_a_global_list(step):
    await step.do("make", lambda: MADE.append("vm"), rollback=lambda: [LOG.append(vm) for vm in MADE])


async def in_a_global_dict(step):
    def make(ctx):
        BY_KEY[ctx.key] = "vm"

    await step.do("make", make, rollback=lambda ctx: LOG.append(BY_KEY.get(ctx.key)))


async def in_a_list_of_a_global_object(step):
    await step.do("make", lambda: STATE.made.append("vm"), rollback=lambda: LOG.extend(STATE.made))


@pytest.mark.parametrize(
    ("workflow", "name"),
    [
        (in_an_attribute, "state.vm"),
        (in_the_object_of_a_method, "self.vm"),
        (in_a_global_list, "MADE"),
        (in_a_global_dict, "BY_KEY"),
        (in_a_list_of_a_global_object, "STATE.made"),
    ],
)
def test_an_undo_that_reads_a_lost_attribute_or_global_list_is_stuck(db, store, workflow, name):
    saga, STATE.made = nbsaga.saga(workflow), []
    assert (db.run(saga, id=store.id).rollback().status, LOG) == ("rolled_back", ["vm"])
    MADE.clear()  # as in a new process
    BY_KEY.clear()
    STATE.made.clear()
    run = db.get(saga, store.cut_after("run_ended").id).rollback()
    assert (run.status, LOG) == ("stuck", ["vm"])
    assert f"reads {name!r}" in str(run.rollback_errors["make", 1])


def test_an_undo_may_read_a_client_or_a_list_that_is_still_there_or_take_from_an_empty_one(db, store):
    class Client:
        def __getattr__(self, table):
            return SimpleNamespace(insert=id, delete=id)

    rooms, client = {}, Client()

    @nbsaga.saga
    async def workflow(step):
        await step.do("book", lambda: rooms.update(a=1), rollback=lambda: rooms.pop("a", None))
        await step.do("row", lambda: client.orders.insert(1), rollback=lambda: client.orders.delete(1))
        await in_a_global_list(step)

    MADE.clear()
    db.run(workflow, id=store.id)
    rooms.clear()
    assert (db.get(workflow, store.cut(store.count()).id).rollback().status, LOG) == ("rolled_back", ["vm"])
    MADE.clear()


@pytest.mark.parametrize("how", [{"skip": "nosuch"}, {"replace": {"nosuch": boom}}, {"replace": {"pay": 1}}])
def test_a_mistaken_rollback_does_not_terminate_a_dead_processes_run(db, store, how):
    db.run(saga := paying(None), id=store.id)
    left = store.cut_after("step_complete")
    with pytest.raises(nbsaga.ConfigError):
        db.get(saga, left.id).rollback(**how)
    assert [run.status for run in db.recover(saga)] == ["complete"]


@pytest.mark.parametrize("is_async", [False, True])
def test_a_rollback_that_finishes_a_cut_undo_does_not_log_it_as_stuck(db, store, caplog, is_async):
    db.run(saga := paying(None), id=store.id, faults="mail")
    length = next(n for n, entry in enumerate(store.entries(), 1) if entry == ("attempt_started", 1, "undo"))
    run = db.get(saga, store.cut(length).id)
    assert (asyncio.run(run.rollback_async()) if is_async else run.rollback()).status == "rolled_back"
    assert "stuck" not in caplog.text


def assert_in_doubt(run, name):
    (error,) = run.rollback_errors.values()
    assert run.status == "stuck" and name in str(error) and "has another value" in str(error)


def test_an_undo_is_in_doubt_when_it_has_built_its_own_text_of_a_name_made_anew(db, store):
    @nbsaga.saga
    async def workflow(step):
        suffix = uuid.uuid4().hex
        await step.do(
            "make", partial(LOG.append, f"make {suffix}"), rollback=partial(LOG.append, f"drop {suffix}")
        )
        await step.do("last", lambda: None)

    db.run(workflow, id=store.id)
    assert_in_doubt(db.get(workflow, store.cut(store.count()).id).rollback(), "'argument 1'")
    assert len(LOG) == 1


@pytest.mark.parametrize(
    ("commits", "status", "left"), [(False, "rolled_back", []), (True, "complete", [1, 2])]
)
@pytest.mark.parametrize(
    "client", ["sqlite3", "sqlalchemy", pytest.param("psycopg", marks=pytest.mark.postgres)]
)
def test_a_recovery_does_not_commit_half_a_transaction(
    db, store, tmp_path, request, client, commits, status, left
):
    connect = {
        "sqlite3": lambda: contextlib.closing(sqlite3.connect(tmp_path / "shop")),
        "sqlalchemy": sqlalchemy.create_engine(
            f"sqlite:///{tmp_path}/shop", poolclass=sqlalchemy.NullPool
        ).connect,
        "psycopg": lambda: psycopg.connect(
            request.getfixturevalue("postgres").new_url().rpartition("/")[0] + "/postgres"
        ),
    }[client]

    def execute(connection, statement, commit=True):
        cursor = getattr(connection, "exec_driver_sql", connection.execute)(statement)
        rows = [row[0] for row in cursor] if statement.startswith("select") else None
        return (commit and connection.commit()) or rows

    @nbsaga.saga
    async def load(step):
        await step.do("notify", lambda: None, rollback=lambda: LOG.append("unnotify"))
        connection = await step.enter(connect())
        await step.do("one", lambda: execute(connection, "insert into halves values (1)", commits))
        await step.do("two", lambda: execute(connection, "insert into halves values (2)"))

    with connect() as connection:
        execute(connection, "drop table if exists halves")
        execute(connection, "create table halves (n int)")
        assert db.run(load, id=store.id).status == "complete"
        execute(
            connection, f"delete from halves where n > {int(commits)}"
        )  # as a crash after 'one' leaves it
        run = db.run(load, id=store.cut_after("step_complete", 2).id)
        assert (run.status, execute(connection, "select n from halves order by n")) == (status, left)
    assert commits or ("transaction open" in str(run.error) and LOG == ["unnotify"])
    db.close()
    assert durable.connect(store.url).get(load, run.id).status == status


@pytest.mark.parametrize("how", ["autocommit", "committed", "left"])
def test_a_transaction_that_is_over_does_not_stop_a_recovery(db, store, tmp_path, how):
    engine = sqlalchemy.create_engine(
        f"sqlite:///{tmp_path}/shop",
        poolclass=sqlalchemy.NullPool,
        isolation_level="AUTOCOMMIT" if how == "autocommit" else None,
    )

    def write(connection):
        connection.exec_driver_sql("create table if not exists t (n)")
        connection.exec_driver_sql("insert into t values (1)")

    @nbsaga.saga
    async def load(step):
        connection = await step.enter(engine.connect())
        with contextlib.suppress(ValueError):
            async with step.scope():
                transaction = None if how == "autocommit" else await step.enter(connection.begin())
                used = await step.enter(engine.connect()) if how == "left" else connection
                await step.do("write", lambda: write(used) or (how == "committed" and transaction.commit()))
                if how == "left":
                    boom()
        await step.sleep("wait", 0)

    assert db.run(load, id=store.id).status == "complete"
    assert db.run(load, id=store.cut_after("attempt_started", 2).id).status == "complete"


@pytest.mark.parametrize("kind", ["text", "long text", "absent", "flag", "dict"])
def test_an_old_value_that_only_the_undo_reads_is_compared(db, store, kind):
    world = {} if kind in ("absent", "flag") else {"live": "v1" * (5000 if kind == "long text" else 1)}

    @nbsaga.saga
    async def promote(step):
        old = {"flag": "live" in world, "dict": dict(world)}.get(kind, world.get("live"))
        await step.do(
            "set",
            lambda: world.update(live=world.get("live", "v1").replace("1", "2")),
            rollback=lambda: LOG.append(old),
        )

    db.run(promote, id=store.id)
    assert db.run(promote, id=store.cut_after("step_complete").id).status == "complete"
    assert_in_doubt(run := db.get(promote, store.cut(store.count()).id).rollback(), "old")
    assert (LOG[:], run.rollback(force=True).status) == ([], "rolled_back")


@pytest.mark.parametrize("slots", [False, True])
def test_a_field_of_a_dataclass_that_is_made_anew_is_compared(db, store, slots):
    @dataclass(slots=slots)
    class Upload:
        id: str = field(default_factory=lambda: uuid.uuid4().hex)

    @nbsaga.saga
    async def workflow(step):
        upload = Upload()
        await step.do("put", lambda: upload.id, rollback=lambda: LOG.append(upload.id))

    db.run(workflow, id=store.id)
    assert_in_doubt(db.get(workflow, store.cut(store.count()).id).rollback(), "'upload.id'")


def test_a_token_that_only_the_undo_reads_may_differ(db, store):
    @nbsaga.saga
    async def workflow(step):
        token, headers = uuid.uuid4().hex, {"Authorization": uuid.uuid4().hex}
        await step.do("set", lambda: None, rollback=lambda: LOG.append((token, headers)))

    db.run(workflow, id=store.id)
    assert (db.get(workflow, store.cut(store.count()).id).rollback().status, len(LOG)) == ("rolled_back", 1)


class Base(DeclarativeBase):
    pass


class Order(Base):
    __tablename__ = "orders"
    id: Mapped[int] = mapped_column(primary_key=True)
    item: Mapped[str]


def save(order):
    engine = sqlalchemy.create_engine("sqlite://")
    Base.metadata.create_all(engine)
    with Session(engine, expire_on_commit=False) as session:
        session.add(order)
        session.commit()
    engine.dispose()


async def by_an_orms_id(step):
    order = Order(item="mug")
    await step.do("make", lambda: save(order), rollback=lambda: LOG.append(order.id))


async def by_what_the_workflow_gave_an_orm(step):
    order = Order(item="mug")
    await step.do("make", lambda: save(order), rollback=lambda: LOG.append(order.item))


async def through_methods(step):
    job = Job()
    await step.do("make", lambda: job.make(), rollback=lambda: job.drop())


@pytest.mark.parametrize(
    ("workflow", "status", "undone"),
    [
        (by_an_orms_id, "stuck", []),
        (through_methods, "stuck", []),
        (by_what_the_workflow_gave_an_orm, "rolled_back", ["mug"]),
    ],
)
def test_an_undo_that_reads_what_an_action_set_out_of_sight_is_stuck(db, store, workflow, status, undone):
    db.run(saga := nbsaga.saga(workflow), id=store.id)
    assert (db.get(saga, store.cut(store.count()).id).rollback().status, LOG) == (status, undone)


async def reads_a_list(step):
    rows = []
    await step.do("collect", lambda: rows.append(30))
    await step.do("between", lambda: None)
    await step.do("charge", lambda: LOG.append(sum(rows)))


async def reads_a_variable(step):
    total = 0

    def collect():
        nonlocal total
        total += 30

    await step.do("collect", collect)
    await step.do("between", lambda: None)
    await step.do("charge", lambda: LOG.append(total))


@pytest.mark.parametrize("cut", [("step_complete", 1), ("step_complete", 2), ("attempt_started", 3)])
@pytest.mark.parametrize("workflow", [reads_a_list, reads_a_variable])
def test_a_recovered_run_does_not_act_on_what_an_earlier_action_had_left_in_memory(db, store, workflow, cut):
    saga = nbsaga.saga(workflow, config={"retries": {"limit": 1, "delay": 0}})
    assert (db.run(saga, id=store.id).status, LOG) == ("complete", [30])
    run = db.run(saga, id=store.cut_after(*cut).id)
    assert (run.status, LOG) == ("failed", [30]) and "lost with its process" in str(run.error)
    db.close()
    assert durable.connect(store.url).get(saga, run.id).status == "failed"


def test_a_recovered_run_may_go_on_adding_to_a_list(db, store):
    @nbsaga.saga
    async def workflow(step):
        progress = []
        for name in "ab":
            await step.do(name, lambda: progress.append(name) or LOG.append(len(progress)))

    db.run(workflow, id=store.id)
    assert db.run(workflow, id=store.cut_after("step_complete").id).status == "complete"


def test_a_recovered_run_does_not_publish_a_temporary_folder_that_is_new(db, store):
    @nbsaga.saga
    async def workflow(step):
        folder = await step.enter(tempfile.TemporaryDirectory())
        await step.do("build", lambda: os.mkdir(f"{folder}/site"))
        await step.do("publish", lambda: LOG.append(os.listdir(folder)))

    db.run(workflow, id=store.id)
    assert db.run(workflow, id=store.cut_after("step_complete", 2).id).status == "complete"
    run = db.run(workflow, id=store.cut_after("step_complete").id)
    assert (run.status, LOG) == ("failed", [["site"]]) and "temporary folder of 'folder'" in str(run.error)


def test_a_step_that_a_recovery_does_not_start_is_neither_caught_nor_undone(db, store):
    @nbsaga.saga
    async def workflow(step):
        prices = []
        await step.do("price", lambda: prices.append(30), rollback=lambda: LOG.append("unprice"))
        try:
            await step.do("charge", lambda: sum(prices), rollback=lambda: LOG.append("refund"))
        except Exception:
            await step.do("mail", lambda: LOG.append("declined"))

    db.run(workflow, id=store.id)
    assert (db.run(workflow, id=store.cut_after("step_complete").id).status, LOG) == (
        "rolled_back",
        ["unprice"],
    )


@dataclass
class Bucket:
    name: str
    region: str | None = None


class Api:
    users = SimpleNamespace(add=id, invite=id)
    connection = None

    def call(self, *_):
        if self.connection is None:
            self.connection = object()


async def through_a_client(step):
    api = Api()
    await step.do("add", lambda: api.users.add("ann"), rollback=lambda: api.call())
    await step.do("invite", lambda: api.users.invite("ann"))


async def through_a_client_that_connects_on_first_use(step):
    api = Api()
    await step.do("put", lambda: api.call(), rollback=lambda: api.call())
    await step.do("get", lambda: api.call())


async def with_an_optional_field(step):
    bucket = Bucket("logs")
    await step.do("create", lambda: repr(bucket), rollback=lambda: (bucket.name, bucket.region))
    await step.do("tag", lambda: bucket.name)


async def with_another_key(step):
    order = {"email": "a@b.test"}
    await step.do("pay", lambda: order.update(paid=True), rollback=lambda: None)
    await step.do("mail", lambda: order["email"])


async def with_notes(step):
    notes = [uuid.uuid4().hex]
    await step.do("a", lambda: None, rollback=lambda: notes.append("undone"))
    await step.do("b", lambda: None)


async def with_a_method_that_calls_itself(step):
    class Tree:
        def grow(self, depth):
            return depth and tree.grow(depth - 1)

    tree = Tree()
    await step.do("a", lambda: tree.grow(2), rollback=lambda: tree.grow(0))
    await step.do("b", lambda: None)


@pytest.mark.parametrize(
    "workflow",
    [
        through_a_client,
        through_a_client_that_connects_on_first_use,
        with_an_optional_field,
        with_another_key,
        with_notes,
        with_a_method_that_calls_itself,
    ],
)
def test_a_run_that_has_lost_nothing_that_it_needs_goes_on_and_can_be_undone(db, store, workflow):
    db.run(saga := nbsaga.saga(workflow), id=store.id)
    run = db.run(saga, id=store.cut_after("step_complete").id)
    assert (run.status, run.rollback().status) == ("complete", "rolled_back")
