"""What DBOS does for the workers, what its tools cannot harm, and a program's own DBOS application."""

import json
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from dbos import DBOS, DBOSClient
from durable_support import Effects, statuses, wait_until

import nbsaga
from nbsaga import durable

sqlite_only = pytest.mark.parametrize("url", ["sqlite"], indirect=True)


def order(effects, meanwhile=lambda: None, name="order"):
    @nbsaga.saga(name=name)
    async def order(step, fails=False):
        await step.do(
            "reserve",
            lambda ctx: effects.add("reserve", ctx.run_id),
            rollback=lambda ctx: effects.add("release", ctx.run_id),
        )
        await step.do("meanwhile", meanwhile, thread=True)
        await step.do("ship", lambda: 1 / (not fails))

    return order


@pytest.fixture
def client(url, db):
    client = DBOSClient(system_database_url=url)
    yield client
    client.destroy()


def turns(client, run_id=""):
    return client.list_workflows(workflow_id_prefix=f"nbsaga/{run_id}")


def test_dbos_lists_each_turn_with_how_its_run_went(url, db, effects):
    saga = order(effects)
    db.submit(saga, id="a")
    db.submit(saga, {"fails": True}, id="b")
    db.work(saga, until_idle=True)
    db.submit(saga, id="c")
    db.run(saga, id="not queued")

    command = [Path(sys.executable).with_name("dbos"), "workflow", "list", "--sys-db-url", url]
    listed = json.loads(subprocess.check_output(command, text=True))
    assert [
        (turn["input"]["args"], turn["queue_name"], turn["status"], turn["output"]) for turn in listed
    ] == [
        (["a"], "nbsaga/order", "SUCCESS", "complete"),
        (["b"], "nbsaga/order", "SUCCESS", "rolled_back"),
        (["c"], "nbsaga/order", "ENQUEUED", None),
    ]


def fork(client, turn):
    return client.fork_workflow(turn, 0)


TOOLS = [DBOSClient.cancel_workflow, DBOSClient.delete_workflow, DBOSClient.resume_workflow, fork]


def test_dbos_tools_lose_no_undo_and_repeat_no_action_of_a_run_that_is_queued_at_work_or_ended(
    db, client, effects
):
    def use_tool(run_id):
        TOOLS[int(run_id[-1])](client, turns(client, run_id)[0].workflow_id)

    saga = order(effects, lambda ctx: ctx.run_id.startswith("at work") and use_tool(ctx.run_id) and None)
    ids = [f"{state} {tool}" for state in ("ended", "queued", "at work") for tool in range(len(TOOLS))]
    for run_id in ids:
        db.submit(saga, {"fails": True}, id=run_id)
        if run_id == "ended 3":
            db.work(saga, until_idle=True)
    for run_id in ids[:8]:
        use_tool(run_id)

    db.work(saga, until_idle=True)

    assert sorted(effects.all()) == sorted((effect, id) for effect in ("reserve", "release") for id in ids)
    assert {type(db.run(saga, id=run_id).error) for run_id in ids} == {ZeroDivisionError}


@sqlite_only
def test_a_waiting_run_ends_its_turn_and_outlives_the_loss_of_all_that_dbos_keeps(db, client, effects):
    @nbsaga.saga
    async def approval(step):
        effects.add(await step.wait_for_event("approval", type="go"))

    db.submit(approval, id="a")
    with ThreadPoolExecutor(1) as pool:
        worker = pool.submit(db.work, approval)
        try:
            wait_until(lambda: [turn.output for turn in turns(client)] == ["running"])
            client.delete_queue("nbsaga/approval")
            db.submit(approval, id="b")
            client.delete_workflows([turn.workflow_id for turn in turns(client)])
            for run_id in "ab":
                db.send_event(run_id, "go", run_id)
            wait_until(lambda: sorted(effects.names()) == ["a", "b"])
        finally:
            db.close()
        worker.result()


def serve_with_one_place(url, path):
    effects = Effects(path)
    durable.connect(url).work(order(effects, lambda: wait_until(lambda: False)), concurrency=1)


@sqlite_only
def test_turns_that_dbos_gave_to_a_full_worker_go_to_one_with_room(url, db, client, processes, effects):
    together = threading.Barrier(3, timeout=30)
    saga = order(effects, together.wait)
    db.work(saga, concurrency=4, until_idle=True)
    for run_id in "abcd":
        db.submit(saga, id=run_id)
    processes.start(serve_with_one_place, url, effects.path)
    wait_until(lambda: effects.all() and {turn.status for turn in turns(client)} == {"PENDING"})

    db.work(saga, concurrency=3, until_idle=True)

    assert sorted(statuses(db).values()) == ["complete"] * 3 + ["running"]


@sqlite_only
def test_two_workers_may_share_a_process(db, effects):
    slow = order(effects, lambda: wait_until(lambda: ("reserve", "quick") in effects.all()))
    quick = order(effects, name="quick")
    db.submit(slow, id="slow")
    db.submit(quick, id="quick")
    with ThreadPoolExecutor(1) as pool:
        first = pool.submit(db.work, slow, until_idle=True)
        wait_until(effects.all)
        db.work(quick, until_idle=True)
        first.result()
    assert statuses(db) == {"slow": "complete", "quick": "complete"}


def share_with_an_application(url, its_url, path):
    saga = order(Effects(path), lambda: DBOS.workflow_id and 1 / 0)
    with durable.connect(url) as db:
        db.submit(saga, id="before")
        db.work(saga, until_idle=True)
        DBOS(config={"name": "shop", "system_database_url": its_url, "log_level": "ERROR"})

        @DBOS.step()
        def run_saga(run_id):
            return db.run(order(Effects(path)), id=run_id).status

        @DBOS.workflow(name="checkout")
        def checkout(run_id):
            return run_saga(run_id)

        db.submit(saga, id="not launched")
        db.work(saga, until_idle=True)
        DBOS.launch()
        DBOS.register_queue("checkouts", polling_interval_sec=0.05)
        db.submit(saga, id="joined")
        assert checkout("inner") == "complete"
        assert statuses(db)["joined"] == "running"
        db.work(saga, until_idle=True)
        assert DBOS.enqueue_workflow("checkouts", checkout, "after").get_result() == "complete"
        assert statuses(db) == dict.fromkeys(
            ["before", "not launched", "joined", "inner", "after"], "complete"
        )
    assert [(each.name, each.status) for each in DBOS.list_workflows()] == [
        (name, "SUCCESS") for name in ("checkout", "nbsaga.turn.joined", "checkout")
    ]
    DBOS.destroy()


@pytest.mark.parametrize("shares_the_database", [True, False])
def test_a_worker_joins_the_programs_own_application(url, processes, effects, tmp_path, shares_the_database):
    its_url = url if shares_the_database else f"sqlite:///{tmp_path}/shop.sqlite"
    assert processes.call(share_with_an_application, url, its_url, effects.path) == 0


def run_an_application(url, path):
    effects = Effects(path)
    DBOS(config={"name": "shop", "system_database_url": url, "log_level": "ERROR"})

    @DBOS.workflow(name="checkout")
    def checkout():
        effects.add("checkout")

    DBOS.launch()
    DBOS.register_queue("checkouts", polling_interval_sec=0.05)
    effects.add("launched")
    threading.Event().wait()


def test_an_application_in_another_process_and_the_workers_each_get_their_own_work(
    url, db, client, processes, effects
):
    def call_the_shop():
        options = {"workflow_name": "checkout", "queue_name": "checkouts", "application_name": "shop"}
        client.enqueue(options).get_result(polling_interval_sec=0.05)

    processes.start(run_an_application, url, effects.path)
    wait_until(effects.all)
    saga = order(effects, call_the_shop)
    for _ in range(3):
        db.submit(saga)
    db.work(saga, until_idle=True)
    assert effects.names().count("checkout") == 3
    assert [(turn.application_name, turn.output) for turn in turns(client)] == [("nbsaga", "complete")] * 3
