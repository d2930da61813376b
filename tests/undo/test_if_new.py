import asyncio
import json
import sqlite3
import subprocess
import sys
import threading
from contextlib import closing

import httpx
import pytest
import sqlalchemy
from effects import boom
from one_step import undo_error, undone
from sqlalchemy.orm import Session

import nbsaga
from nbsaga import undo


def by_name(things, name="a"):
    return undo.if_new(lambda: name in things, lambda: things.remove(name))


@pytest.mark.parametrize("faults", [(), "it", "it:lost-reply"])
@pytest.mark.parametrize("earlier", [set(), {"a"}])
def test_it_leaves_the_world_as_it_was(earlier, faults):
    things = set(earlier)
    run = undone(lambda: things.add("a"), by_name(things), faults=faults)
    assert (run.status, things) == ("rolled_back", earlier)


@pytest.mark.parametrize("earlier", [set(), {"a"}, {"b"}])
def test_it_passes_the_check(earlier):
    @nbsaga.saga(config={"retries": 1}, rollback_config={"retries": 1})
    async def make(step, things):
        for name in "ab":
            exists, delete = (lambda: name in things), (lambda: things.remove(name))
            await step.do(name, lambda: things.add(name), rollback=undo.if_new(exists, delete))
        await step.do("last", lambda: None)

    report = nbsaga.check(make, setup=lambda: {"things": set(earlier)}, observe=lambda world: world)
    assert report.ok, report


def test_a_retry_that_meets_its_own_first_attempt_is_undone(tmp_path):
    out = tmp_path / "out"
    faults = nbsaga.Fault("it", "lost-reply", times=1)
    run = undone(out.mkdir, undo.if_new(out.exists, out.rmdir), faults=faults, config={"retries": 1})
    assert isinstance(run.error, FileExistsError)
    assert (run.status, out.exists()) == ("rolled_back", False)


def test_what_appeared_between_the_look_and_the_action_is_not_its_own(tmp_path):
    out = tmp_path / "out"

    def overtaken():
        out.mkdir()  # by someone else
        out.mkdir()

    run = undone(overtaken, undo.if_new(out.exists, out.rmdir))
    assert out.exists()
    assert (run.status, run.steps.rollback_status.tolist()) == ("rolled_back", ["skipped"])


def test_already_exists_is_no_surprise_when_the_look_saw_it(tmp_path, caplog):
    run = undone(tmp_path.mkdir, undo.if_new(tmp_path.exists, tmp_path.rmdir))
    assert tmp_path.exists() and run.steps.rollback_status.tolist() == ["undone"]
    assert "skipped" not in caplog.text


def test_its_callables_may_be_async_and_take_ctx():
    things = set()

    async def exists(ctx):
        await asyncio.sleep(0)
        return ctx.key in things

    async def delete(ctx):
        await asyncio.sleep(0)
        things.remove(ctx.output)

    run = undone(lambda ctx: things.add(ctx.key) or ctx.key, undo.if_new(exists, lambda ctx: delete(ctx)))
    assert (run.status, things) == ("rolled_back", set())


@pytest.mark.parametrize("thread", [False, True])
def test_its_callables_run_in_a_thread_if_the_step_does(thread):
    things, on_main = set(), []

    def note(result=None):
        on_main.append(threading.current_thread() is threading.main_thread())
        return result

    undone(
        lambda: things.add(1), undo.if_new(lambda: note(things), lambda: note(things.clear())), thread=thread
    )
    assert (on_main, things) == ([not thread] * 3, set())


def test_one_undo_serves_several_steps_and_runs():
    things = {"b"}
    shared = undo.if_new(lambda ctx: ctx.name in things, lambda ctx: things.remove(ctx.name))

    @nbsaga.saga
    async def make(step):
        await asyncio.gather(
            *(step.do(name, lambda ctx: things.add(ctx.name), rollback=shared) for name in "abc")
        )

    for _ in range(2):
        assert make.run(faults="c:lost-reply").status == "rolled_back" and things == {"b"}


@pytest.mark.parametrize("raises", [False, True])
@pytest.mark.parametrize("earlier", [set(), {"/a"}])
def test_exists_may_give_a_response_or_raise_for_it(service, earlier, raises):
    service.things |= earlier
    client = service.client
    exists = (lambda: client.get("/a").raise_for_status()) if raises else (lambda: client.get("/a"))
    run = undone(lambda: client.post("/a"), undo.if_new(exists, lambda: client.delete("/a")))
    assert (run.status, service.things) == ("rolled_back", earlier)


def test_an_async_client_serves_too(service):
    @nbsaga.saga
    async def make(step):
        client = await step.enter(httpx.AsyncClient(base_url=service.url, trust_env=False, verify=False))
        await step.do(
            "a",
            lambda: client.post("/a"),
            rollback=undo.if_new(lambda: client.get("/a"), lambda: client.delete("/a")),
        )

    assert (make.run(faults="a:lost-reply").status, service.things) == ("rolled_back", set())


@pytest.mark.parametrize("status", [302, 403, 503])
def test_a_response_that_is_no_answer_fails_the_step_before_its_action(service, status):
    service.answers["GET"], client = (status, {}), service.client
    run = undone(
        lambda: client.post("/a"), undo.if_new(lambda: client.get("/a"), lambda: client.delete("/a"))
    )
    assert (run.status, service.things) == ("failed", set()) and f"status {status}" in str(run.error)


def test_a_delete_that_is_refused_stays_owed(service):
    service.answers["DELETE"], client = (503, {}), service.client
    run = undone(
        lambda: client.post("/a"), undo.if_new(lambda: client.get("/a"), lambda: client.delete("/a"))
    )
    assert run.status == "stuck" and "503" in undo_error(run)
    service.answers.clear()
    assert (run.rollback().status, service.things) == ("rolled_back", set())


def test_exists_may_raise_file_not_found(tmp_path):
    file = tmp_path / "a"
    assert undone(file.touch, undo.if_new(file.stat, file.unlink)).status == "rolled_back"
    assert not file.exists()


def test_exists_may_be_the_describe_call_of_aws(aws):
    s3, sqs, dynamodb = aws("s3"), aws("sqs"), aws("dynamodb")
    table = {
        "KeySchema": [{"AttributeName": "id", "KeyType": "HASH"}],
        "AttributeDefinitions": [{"AttributeName": "id", "AttributeType": "S"}],
        "BillingMode": "PAY_PER_REQUEST",
    }
    place = {"CreateBucketConfiguration": {"LocationConstraint": "eu-west-1"}}

    def url():
        return sqs.get_queue_url(QueueName="abc")["QueueUrl"]

    @nbsaga.saga
    async def provision(step):
        await step.do(
            "bucket",
            lambda: s3.create_bucket(Bucket="abc", **place),
            rollback=undo.if_new(
                lambda: s3.head_bucket(Bucket="abc"), lambda: s3.delete_bucket(Bucket="abc")
            ),
        )
        await step.do(
            "queue",
            lambda: sqs.create_queue(QueueName="abc"),
            rollback=undo.if_new(url, lambda: sqs.delete_queue(QueueUrl=url())),
        )
        await step.do(
            "table",
            lambda: dynamodb.create_table(TableName="abc", **table),
            rollback=undo.if_new(
                lambda: dynamodb.describe_table(TableName="abc"),
                lambda: dynamodb.delete_table(TableName="abc"),
            ),
        )

    def counts():
        found = s3.list_buckets()["Buckets"], sqs.list_queues().get("QueueUrls", ())
        return [*map(len, found), len(dynamodb.list_tables()["TableNames"])]

    assert (provision.run(faults="table:lost-reply").status, counts()) == ("rolled_back", [0, 0, 0])
    assert (provision.run().status, counts()) == ("complete", [1, 1, 1])
    assert (provision.run().status, counts()) == ("rolled_back", [1, 1, 1])

    for finds_nothing in [
        lambda: dynamodb.get_item(TableName="abc", Key={"id": {"S": "a"}}),
        lambda: dynamodb.scan(TableName="abc"),
        lambda: s3.list_objects_v2(Bucket="abc"),
        lambda: s3.list_objects(Bucket="abc"),
        lambda: Session().query(sqlalchemy.literal(1)),
    ]:
        run = undone(lambda: None, undo.if_new(finds_nothing, lambda: None))
        assert run.status == "failed" and "neither yes nor no" in str(run.error)


@pytest.mark.parametrize("error", [ModuleNotFoundError("boto"), KeyError("bukcet"), ConnectionError()])
def test_any_other_error_of_exists_is_not_a_no(error):
    def exists():
        raise error

    things = set()
    run = undone(lambda: things.add("a"), undo.if_new(exists, things.clear))
    assert (run.status, run.error, things) == ("failed", error, set())


@pytest.mark.parametrize(
    ("exists", "fix"),
    [
        (lambda db: db.execute("SELECT 1 WHERE 0"), "Fetch from it"),
        (lambda db: db.execute("SELECT count(*) FROM sqlite_master").fetchone(), "out of the row"),
        (lambda db: db.execute("SELECT count(*) FROM sqlite_master").fetchall(), "out of the row"),
        (lambda db: db.commit, "parentheses"),
        (lambda db: (name == "a" for name in "bc"), "any("),
        (lambda db: subprocess.run([sys.executable, "-Sc", "raise SystemExit(1)"]), "returncode == 0"),
    ],
)
def test_an_answer_that_would_always_count_as_yes_is_refused_before_the_action(exists, fix):
    things = set()
    with closing(sqlite3.connect(":memory:")) as db:
        run = undone(lambda: things.add("a"), undo.if_new(lambda: exists(db), things.clear))
    assert isinstance(run.error, TypeError) and fix in str(run.error) and things == set()


def test_a_delete_that_calls_nothing_is_not_called_done():
    things = set()
    run = undone(lambda: things.add("a"), undo.if_new(lambda: things, lambda: things.clear))
    assert run.status == "stuck" and "Add the parentheses" in undo_error(run)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ((False, print), "`exists` of undo.if_new is of type bool: pass a function"),
        ((print, None), "`delete` of undo.if_new is of type NoneType"),
        ((lambda name: True, print), "`exists` of undo.if_new has to take nothing or 'ctx'"),
    ],
)
def test_wrong_arguments_are_refused_at_once(arguments, message):
    with pytest.raises(nbsaga.ConfigError, match=message):
        undo.if_new(*arguments)


@pytest.mark.parametrize("rollback", [undo.if_new, undo.value, undo.path])
def test_a_ready_undo_that_was_not_given_its_arguments_is_refused(rollback):
    things = set()
    run = undone(lambda: things.add("a"), rollback)
    assert isinstance(run.error, nbsaga.ConfigError) and things == set()


@pytest.mark.parametrize("was_there", [False, True])
def test_exists_may_raise_the_not_found_of_aws_and_else_return_nothing(aws, was_there):
    s3, where = aws("s3"), {"Bucket": "abc", "Key": "a"}
    s3.create_bucket(Bucket="abc", CreateBucketConfiguration={"LocationConstraint": "eu-west-1"})
    if was_there:
        s3.put_object(**where)

    def load():
        s3.head_object(**where)

    run = undone(lambda: s3.put_object(**where), undo.if_new(load, lambda: s3.delete_object(**where)))
    assert (run.status, s3.list_objects_v2(Bucket="abc")["KeyCount"]) == ("rolled_back", was_there)


def test_none_is_no_after_any_other_not_found(tmp_path):
    file = tmp_path / "settings.json"
    run = undone(
        lambda: file.write_text("{}"), undo.if_new(lambda: json.loads(file.read_text()).get("a"), boom)
    )
    assert run.status == "rolled_back"


def test_a_duplicate_among_its_own_items_does_not_save_a_new_table(aws):
    dynamodb, table = aws("dynamodb"), {"TableName": "abc"}

    def load():
        dynamodb.create_table(
            KeySchema=[{"AttributeName": "id", "KeyType": "HASH"}],
            AttributeDefinitions=[{"AttributeName": "id", "AttributeType": "S"}],
            BillingMode="PAY_PER_REQUEST",
            **table,
        )
        for key in "aba":
            dynamodb.put_item(
                Item={"id": {"S": key}}, ConditionExpression="attribute_not_exists(id)", **table
            )

    handler = undo.if_new(lambda: dynamodb.describe_table(**table), lambda: dynamodb.delete_table(**table))
    assert (undone(load, handler).status, dynamodb.list_tables()["TableNames"]) == ("rolled_back", [])


def test_a_batch_of_aws_in_which_an_item_failed_is_no_undo(aws):
    sqs = aws("sqs")
    url = sqs.create_queue(QueueName="abc")["QueueUrl"]
    sqs.send_message(QueueUrl=url, MessageBody="a")
    real = sqs.receive_message(QueueUrl=url)["Messages"][0]["ReceiptHandle"]

    def deleting(receipt):
        entries = [{"Id": "a", "ReceiptHandle": receipt}]
        return undone(lambda: None, lambda: sqs.delete_message_batch(QueueUrl=url, Entries=entries))

    run = deleting("wrong")
    assert run.status == "stuck" and "'Failed' is not empty" in run.steps.rollback_error[0]
    assert deleting(real).status == "rolled_back"
