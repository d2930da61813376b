"""The two rules, with the errors that real libraries raise."""

import io
import shutil
import sqlite3
import subprocess
import sys
import urllib.request
from contextlib import closing, suppress
from pathlib import Path

import pandas as pd
import psycopg
import pytest
import requests
import sqlalchemy
from botocore.exceptions import ClientError
from effects import boom, run
from kernels import Kernel
from one_step import undone

import nbsaga

sys.path.append(str(Path(__file__).parents[1] / "durable"))
from postgres_server import PostgresServer, find_binaries


def is_skipped(action):
    """Whether the undo of this action, which has to fail, is left out."""
    calls = []
    ended = undone(action, lambda: calls.append("undo"))
    assert (ended.status, ended.steps.status[0]) == ("rolled_back", "failed")
    assert ended.steps.rollback_status[0] == ("undone" if calls else "skipped")
    return not calls


def raising(error):
    def action():
        raise error

    return action


def test_files(tmp_path):
    (tmp_path / "a").touch()
    assert is_skipped(tmp_path.mkdir)
    assert is_skipped(lambda: (tmp_path / "a").open("x"))
    assert is_skipped(lambda: (tmp_path / "a").symlink_to("b"))
    assert is_skipped(lambda: shutil.copytree(tmp_path, tmp_path))
    assert not is_skipped(tmp_path.rmdir)
    assert not is_skipped((tmp_path / "b" / "c").mkdir)


def test_processes(tmp_path):
    def process(*command):
        return lambda: subprocess.run(command, check=True, capture_output=True, env={"LC_ALL": "C"})

    assert is_skipped(process("mkdir", tmp_path))
    assert not is_skipped(process("sh", "-c", "echo Layer already exists >&2; echo denied >&2; exit 1"))


TAKEN = [
    "CREATE TABLE t (a int)",
    "CREATE INDEX i ON t (a)",
    "ALTER TABLE t ADD COLUMN b text",
    "INSERT INTO t VALUES (1, 'x')",
]
OTHERS = [
    "INSERT INTO t VALUES (NULL, 'it already exists')",
    "INSERT INTO t VALUES (2, 'x') ON DUPLICATE KEY UPDATE b = 'y'",
    "SELECT 'already exists' FROM missing",
]


def try_statements(execute):
    for statement in ["CREATE TABLE t (a int NOT NULL UNIQUE, b text)", *TAKEN[1::2]]:
        execute(statement)
    assert [statement for statement in TAKEN + OTHERS if is_skipped(lambda: execute(statement))] == TAKEN


def through_sqlalchemy(url):
    engine = sqlalchemy.create_engine(url, isolation_level="AUTOCOMMIT", poolclass=sqlalchemy.NullPool)
    with engine.connect() as connection:
        try_statements(connection.exec_driver_sql)
        insert = sqlalchemy.text("INSERT INTO t VALUES (NULL, :b)")
        assert not is_skipped(lambda: connection.execute(insert, {"b": "duplicate key"}))


def test_sqlite3_and_pandas():
    with closing(sqlite3.connect(":memory:")) as db:
        try_statements(db.execute)
        assert is_skipped(lambda: pd.DataFrame({"a": [1]}).to_sql("t", db))
        assert not is_skipped(lambda: pd.read_sql(OTHERS[2], db))


def test_sqlalchemy_on_sqlite():
    through_sqlalchemy("sqlite://")


@pytest.mark.postgres
@pytest.mark.skipif(find_binaries() is None, reason="Postgres is not installed")
def test_psycopg_and_sqlalchemy_on_postgres():
    with PostgresServer(fsync=False) as server:
        home = server.new_url().rpartition("/")[0]
        with psycopg.connect(f"{home}/postgres", autocommit=True) as db:
            try_statements(db.execute)
            assert is_skipped(lambda: db.execute("CREATE SCHEMA public"))
            db.execute("CREATE DATABASE other")
            assert is_skipped(lambda: db.execute("CREATE DATABASE other"))
        through_sqlalchemy(f"{home}/other".replace("postgresql:", "postgresql+psycopg:"))


def test_errors_of_dataframes_that_only_resemble_it():
    frame = pd.DataFrame([[1, 2]], columns=["a", "a"])
    keyed = pd.DataFrame({"a": [1, 1], "b": [1, 1]})
    for action in [
        lambda: frame.reindex(columns=["a", "b"]),
        lambda: frame.to_parquet(io.BytesIO()),
        lambda: frame.to_json(),
        lambda: keyed.pivot(index="a", columns="b"),
        lambda: keyed.set_index("a", drop=False).reset_index(),
        lambda: keyed.merge(keyed, on="a", validate="1:1"),
        lambda: pd.concat([keyed, keyed], verify_integrity=True),
        lambda: keyed.set_index("a").set_flags(allows_duplicate_labels=False),
        raising(ValueError("duplicate column labels")),
        raising(ValueError("the table does not already exist")),
    ]:
        assert not is_skipped(action)


def test_boto3(aws):
    s3, sqs, dynamodb, iam = map(aws, ["s3", "sqs", "dynamodb", "iam"])
    key = {"AttributeName": "id"}
    table = {
        "KeySchema": [key | {"KeyType": "HASH"}],
        "AttributeDefinitions": [key | {"AttributeType": "S"}],
        "BillingMode": "PAY_PER_REQUEST",
    }
    delays = iter("12")
    for create in [
        lambda: s3.create_bucket(Bucket="abc", CreateBucketConfiguration={"LocationConstraint": "eu-west-1"}),
        lambda: dynamodb.create_table(TableName="abc", **table),
        lambda: sqs.create_queue(QueueName="abc", Attributes={"DelaySeconds": next(delays)}),
        lambda: s3.put_object(Bucket="abc", Key="once", IfNoneMatch="*"),
        lambda: iam.create_user(UserName="abc"),
        lambda: iam.create_group(GroupName="abc"),
    ]:
        create()
        assert is_skipped(create)

    s3.put_object(Bucket="abc", Key="a")
    iam.put_user_policy(
        UserName="abc",
        PolicyName="p",
        PolicyDocument='{"Version": "2012-10-17", "Statement": {"Effect": "Deny", "Action": "*", "Resource": "*"}}',
    )
    for conflict in [lambda: s3.delete_bucket(Bucket="abc"), lambda: iam.delete_user(UserName="abc")]:
        with pytest.raises(ClientError) as raised:
            conflict()
        assert raised.value.response["ResponseMetadata"]["HTTPStatusCode"] == 409
        assert not is_skipped(conflict)


def test_dynamodb_says_so_only_of_a_write_that_was_to_create(aws):
    dynamodb, key = aws("dynamodb"), {"AttributeName": "id"}
    dynamodb.create_table(
        TableName="abc",
        KeySchema=[key | {"KeyType": "HASH"}],
        AttributeDefinitions=[key | {"AttributeType": "S"}],
        BillingMode="PAY_PER_REQUEST",
    )

    def put(condition, item="there"):
        return {"TableName": "abc", "Item": {"id": {"S": item}}, "ConditionExpression": condition}

    def transaction(*puts):
        return lambda: dynamodb.transact_write_items(TransactItems=[{"Put": each} for each in puts])

    new, old = "attribute_not_exists(id)", "attribute_exists(id)"
    dynamodb.put_item(**put(new))
    assert is_skipped(lambda: dynamodb.put_item(**put(new)))
    assert is_skipped(lambda: dynamodb.put_item(**put(f"({new} AND attribute_not_exists(sk))")))
    assert is_skipped(transaction(put(new, "other"), put(new)))
    assert not is_skipped(lambda: dynamodb.put_item(**put(old, "other")))
    assert not is_skipped(lambda: dynamodb.put_item(**put(f"{old} AND attribute_not_exists(paid)", "other")))
    assert not is_skipped(transaction(put(new, "other"), put(old, "third")))


@pytest.mark.parametrize(
    ("status", "body", "skipped"),
    [
        (409, {}, True),
        (409, {"message": 'The name "/stale-lock" is already in use'}, True),
        (422, {"errors": [{"message": "name already exists on this account"}]}, True),
        (409, {"message": "the object has been modified; apply your changes to the latest version"}, False),
        (409, {"code": "OperationAborted"}, False),
        (409, {"message": "An update is already in progress"}, False),
        (503, {}, False),
    ],
)
def test_httpx_and_requests(service, status, body, skipped):
    service.answers["POST"] = status, body
    path = "/locked/already-exists"
    assert is_skipped(lambda: service.client.post(path).raise_for_status()) == skipped
    with requests.Session() as session:
        session.trust_env = False
        assert is_skipped(lambda: session.post(service.url + path).raise_for_status()) == skipped


def test_urllib(service):
    opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    opener.open(f"{service.url}/a", b"").close()
    assert is_skipped(lambda: opener.open(f"{service.url}/a", b""))


def test_a_cause_says_it_too_but_not_an_error_that_the_workflow_is_handling(world):
    def wrapped():
        raise RuntimeError("could not provision") from FileExistsError()

    assert is_skipped(wrapped)

    async def workflow(step):
        try:
            await step.do("a", raising(FileExistsError()))
        except FileExistsError:
            await step.do("b", boom, rollback=lambda: world.log.append("undo b"))

    assert run(workflow).status == "rolled_back" and world.log == ["undo b"]


def test_an_error_whose_attributes_raise_changes_nothing():
    class Touchy(Exception):
        response = code = property(boom)

    assert not is_skipped(raising(Touchy()))


def test_the_walk_goes_on_past_a_skipped_undo_and_says_why(world, tmp_path, caplog):
    async def workflow(step):
        await world.do(step, "a")
        await step.do("mkdir", tmp_path.mkdir, config={"retries": 2}, rollback=tmp_path.rmdir)

    ended = run(workflow)
    assert (ended.status, world.present, tmp_path.exists()) == ("rolled_back", set(), True)
    assert ended.steps.rollback_status.tolist() == ["undone", "skipped"]
    assert "already exists" in ended.steps.rollback_error[1]
    assert [record.levelname for record in caplog.records if "already exists" in record.message] == [
        "WARNING"
    ]


def test_a_later_attempt_may_have_met_the_first_ones_work(tmp_path):
    out = tmp_path / "out"
    undone(out.mkdir, out.rmdir, faults=nbsaga.Fault("it", "lost-reply", times=1), config={"retries": 1})
    assert not out.exists()


def test_a_retry_that_succeeds_has_made_its_own(tmp_path):
    def action(ctx):
        if ctx.attempt == 2:
            tmp_path.rmdir()
        tmp_path.mkdir()

    undone(action, tmp_path.rmdir, config={"retries": 1})
    assert not tmp_path.exists()


def test_a_handler_that_can_tell_runs():
    calls = []

    def helper(context):
        calls.append(context.key)

    for options in [
        {"rollback": lambda ctx: calls.append(ctx.key)},
        {"rollback": lambda ctx: calls.append(ctx.output)},
        {"rollback": lambda ctx: calls.append(ctx.completed)},
        {"rollback": lambda ctx: calls.append(ctx.step_error)},
        {"rollback": lambda ctx: helper(ctx)},
        {"rollback": lambda: calls.append(None), "before": list},
    ]:
        calls.clear()
        undone(raising(FileExistsError()), **options)
        assert len(calls) == 1
    assert undone(raising(FileExistsError()), lambda ctx: ctx.name).steps.rollback_status[0] == "skipped"


def test_undoing_a_complete_run_leaves_what_a_caught_error_had_met(tmp_path):
    async def workflow(step):
        with suppress(FileExistsError):
            await step.do("mkdir", tmp_path.mkdir, rollback=tmp_path.rmdir)

    assert run(workflow).rollback().status == "rolled_back" and tmp_path.exists()


@pytest.fixture
def provision(monkeypatch, tmp_path):
    """With a history that keeps ended runs, as in a notebook."""
    monkeypatch.setattr(nbsaga.history, "_keeps_ended", True)

    @nbsaga.saga
    async def provision(step, things, name="a", undo_by="name"):
        if undo_by == "key":
            await step.do(
                "add", lambda ctx: things.add(ctx.key), rollback=lambda ctx: things.discard(ctx.key)
            )
        else:
            remove = lambda: things.discard(name)  # noqa: E731
            remove = nbsaga.undo.if_new(lambda: name in things, remove) if undo_by == "look" else remove
            await step.do("add", lambda: things.add(name), rollback=remove)
        await step.do("mkdir", (tmp_path / "out").mkdir, rollback=(tmp_path / "out").rmdir)

    return provision


@pytest.mark.parametrize(("skip", "left"), [((), set()), ("*", {"a"})])
def test_the_second_run_undoes_nothing_until_it_is_told(provision, tmp_path, skip, left):
    things = set()
    provision.run({"things": things}).result()
    second = provision.run({"things": things, "name": "a"})
    assert (second.status, second.owed, things) == ("stuck", [("add", 1)], {"a"})
    assert (second.rollback(skip=skip).status, things) == ("rolled_back", left)
    assert (tmp_path / "out").exists()


@pytest.mark.parametrize("undo_by", ["key", "look"])
def test_a_second_run_that_owes_only_safe_undos_walks(provision, undo_by):
    params = {"things": set(), "undo_by": undo_by}
    provision.run(params).result()
    first = set(params["things"])
    assert (provision.run(params).status, params["things"]) == ("rolled_back", first)


def test_other_params_another_error_or_an_undone_first_run_are_no_second_run(provision, tmp_path):
    things = set()
    first = provision.run({"things": things})
    assert (provision.run({"things": things, "name": "b"}).status, things) == ("rolled_back", {"a"})
    assert provision.run({"things": set()}, faults="mkdir").status == "rolled_back"
    first.rollback()
    (tmp_path / "out").mkdir()
    assert (provision.run({"things": things}).status, things) == ("rolled_back", set())


CELL = """%%saga provision -o run
await step.do("queue", lambda: sqs.create_queue(QueueName="abc"), rollback=lambda: sqs.delete_queue(QueueUrl="abc"))
await step.do("mkdir", lambda: out.mkdir(), rollback=lambda: shutil.rmtree(out))
"""


@pytest.mark.kernel
def test_a_cell_that_is_run_twice_destroys_nothing(aws, moto_url, tmp_path):
    with Kernel(tmp_path) as kernel:
        kernel.ok(
            "%load_ext nbsaga\nimport boto3, botocore.config, pathlib, shutil\nout = pathlib.Path('out')\n"
            f"sqs = boto3.client('sqs', 'eu-west-1', endpoint_url={moto_url!r}, aws_access_key_id='test', "
            "aws_secret_access_key='test', config=botocore.config.Config(proxies={}))"
        )
        kernel.ok(CELL)
        second = kernel.run(CELL)
        assert second.error["ename"] == "FileExistsError"
        assert ".rollback()" in second.traceback and '.rollback(skip="*")' in second.traceback
        warning = kernel.run(CELL).stderr
        assert "To leave all as it is" in warning and ".rollback()" not in warning
        assert kernel.value("run.status, run.rollback(skip='*').status") == ("stuck", "rolled_back")
    assert (tmp_path / "out").exists() and len(aws("sqs").list_queues()["QueueUrls"]) == 1
