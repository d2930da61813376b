import asyncio
import threading
from types import SimpleNamespace

import pytest
from effects import boom, in_a_loop, run, turns, until

import nbsaga
from nbsaga import undo


@pytest.mark.parametrize("thread", [False, True])
@pytest.mark.parametrize("is_async", [False, True])
def test_it_runs_once_and_every_attempt_and_the_handler_get_its_result(thread, is_async):
    log = []

    def look(ctx):
        log.append(("look", ctx.name, ctx.before))
        return "seen"

    async def look_async(ctx):
        await asyncio.sleep(0)
        return look(ctx)

    async def workflow(step):
        await step.do(
            "a",
            lambda ctx: log.append(("do", ctx.before)),
            before=look_async if is_async else look,
            config={"retries": 1},
            rollback=lambda ctx: log.append(("undo", ctx.before)),
            thread=thread,
        )

    ended = run(workflow, faults="a:lost-reply")
    assert log == [("look", "a", None), ("do", "seen"), ("do", "seen"), ("undo", "seen")]
    assert ended.attempts.phase.tolist() == ["do", "do", "undo"]
    assert ended.journal.query("event == 'looked'").detail.tolist() == ["'seen'"]


def test_with_thread_it_runs_in_a_thread():
    async def workflow(step):
        return await step.do("a", lambda ctx: ctx.before, before=threading.get_ident, thread=True)

    assert run(workflow).result() != threading.get_ident()


def test_without_one_ctx_before_is_none():
    async def workflow(step):
        return await step.do("a", lambda ctx: [ctx.before])

    assert run(workflow).result() == [None]


def test_its_result_is_copied():
    rows, seen = [[1]], []

    def action(ctx):
        rows[0].append(2)
        ctx.before[0].append(3)

    async def workflow(step):
        await step.do("a", action, before=lambda: rows, rollback=lambda ctx: seen.append(ctx.before))

    run(workflow, faults="a:lost-reply")
    assert seen == [[[1]]]


@pytest.mark.parametrize("error", [ValueError("boom"), FileExistsError(), StopIteration()])
def test_if_it_raises_the_step_fails_with_no_action_no_retry_and_no_undo(world, error):
    def look():
        world.log.append("look")
        raise error

    async def workflow(step):
        await world.do(step, "a")
        await world.do(step, "b", before=look, config={"retries": 3})

    ended = run(workflow)
    assert error in (ended.error, ended.error.__cause__)
    assert (ended.status, world.log) == ("rolled_back", ["do a", "look", "undo a"])
    assert ended.steps.status.tolist() == ["complete", "failed"]
    assert type(ended.error).__name__ in ended.steps.error[1]


def test_the_workflow_can_catch_its_error(world):
    async def workflow(step):
        with pytest.raises(ValueError, match="boom"):
            await world.do(step, "a", before=boom)

    ended = run(workflow)
    assert (ended.status, ended.rollback().owed, world.log) == ("complete", [], [])


def test_it_has_the_steps_timeout(world):
    async def workflow(step):
        await world.do(step, "a", before=lambda: nbsaga.sleep("1 hour"), config={"timeout": 5, "retries": 2})

    ended = run(workflow)
    assert (type(ended.error), ended.status, world.log) == (nbsaga.StepTimeoutError, "failed", [])


def test_its_time_does_not_count_against_the_first_attempt(world):
    async def workflow(step):
        await world.do(step, "a", takes=4, before=lambda: nbsaga.sleep(4), config={"timeout": 5})

    assert run(workflow).status == "complete"


@pytest.mark.parametrize("kind", ["error", "timeout", "lost-reply", "slow", "late", "interrupt"])
def test_a_fault_strikes_the_action_after_the_look(kind):
    seen = []

    async def workflow(step):
        await step.do("a", list, before=lambda: "seen", rollback=lambda ctx: seen.append(ctx.before))
        boom()

    assert run(workflow, faults=f"a:{kind}").unfired == [] and seen == ["seen"]


def test_a_look_and_its_action_take_one_turn_under_max_concurrency(world):
    async def look(ctx):
        world.log.append(f"look {ctx.name}")
        await nbsaga.sleep(1)

    async def workflow(step):
        await asyncio.gather(*(world.do(step, name, takes=1, before=look) for name in "ab"))

    run(workflow, max_concurrency=1).result()
    assert world.log == ["look a", "do a", "did a", "look b", "do b", "did b"]


def test_a_look_that_fails_gives_its_turn_back(world):
    async def workflow(step):
        await asyncio.gather(world.do(step, "a", before=boom), world.do(step, "b"), return_exceptions=True)

    assert run(workflow, max_concurrency=1).status == "complete" and world.log == ["do b"]


def test_the_second_look_is_part_of_the_turn_too():
    store = {"k": 0}

    async def get():
        await nbsaga.sleep(1)
        return store["k"]

    async def workflow(step):
        restore = undo.value(get, lambda old: store.update(k=old))
        await asyncio.gather(
            step.do("a", lambda: store.update(k=1), rollback=restore), step.do("b", lambda: store.update(k=2))
        )
        store["k"] = 1
        boom()

    assert (run(workflow, max_concurrency=1).status, store) == ("rolled_back", {"k": 0})


def test_a_write_during_the_wait_for_a_retry_is_not_taken_for_the_actions():
    store = {"k": 0}

    async def workflow(step):
        restore = undo.value(lambda: store["k"], lambda old: store.update(k=old))
        step.do("a", boom, config={"retries": {"limit": 1, "delay": "1 hour"}}, rollback=restore)
        await step.sleep("meanwhile", "1 minute")
        store["k"] = "theirs"
        boom()

    assert (run(workflow).status, store) == ("stuck", {"k": "theirs"})


def test_a_second_look_that_hangs_with_its_action_does_not_hang_the_run():
    is_down = []

    async def call():
        if is_down:
            await nbsaga.sleep("1 year")

    async def workflow(step):
        step.do(
            "a",
            lambda: is_down.append(1) or call(),
            rollback=undo.value(call, print),
            rollback_config={"timeout": 1},
        )
        await step.do("b", boom)

    assert run(workflow).journal.time.diff().sum().total_seconds() < 100


@in_a_loop
async def test_a_paused_run_looks_only_when_it_goes_on(world):
    @nbsaga.saga
    async def workflow(step):
        await world.do(step, "a", before=lambda: world.log.append("look"))

    live = workflow.start()
    live.pause()
    await turns()
    assert world.log == []
    live.advance()
    await live
    assert world.log == ["look", "do a"]


@in_a_loop
async def test_a_run_that_is_terminated_during_a_look_calls_no_action(world):
    async def look():
        world.log.append("look")
        await asyncio.Event().wait()

    @nbsaga.saga
    async def workflow(step):
        await world.do(step, "a")
        await world.do(step, "b", before=look)

    live = workflow.start()
    await until(lambda: "look" in world.log)
    live.terminate()
    await live
    assert (live.status, world.log) == ("rolled_back", ["do a", "look", "undo a"])


def test_a_failure_elsewhere_during_a_look_calls_no_action(world):
    async def workflow(step):
        slow = world.do(step, "a", before=lambda: nbsaga.sleep(2))
        await asyncio.gather(slow, world.do(step, "b", takes=1, fails=True))

    assert run(workflow).status == "rolled_back" and world.log == ["do b", "did b", "undo b"]


def test_ctrl_c_during_a_look_rolls_back(world):
    def look():
        raise KeyboardInterrupt

    async def workflow(step):
        await world.do(step, "a")
        await world.do(step, "b", before=look)

    with pytest.raises(KeyboardInterrupt):
        run(workflow)
    assert world.log == ["do a", "undo a"]


@in_a_loop
async def test_a_ready_undo_looks_again_after_an_action_that_was_cancelled():
    store = {"k": 0}

    async def get():
        await asyncio.sleep(0)
        return store["k"]

    async def action():
        store["k"] = 1
        await asyncio.Event().wait()

    @nbsaga.saga
    async def workflow(step):
        await step.do("a", action, rollback=undo.value(get, lambda old: store.update(k=old)))

    live = workflow.start()
    await until(lambda: store["k"])
    live.terminate()
    await live
    assert (live.status, store) == ("rolled_back", {"k": 0})
    assert live.journal.query("event == 'looked_again'").step.tolist() == ["a"]


def test_a_ready_undo_takes_in_what_a_thread_writes_after_its_timeout():
    store, has_failed = {"k": 0}, threading.Event()

    def action():
        has_failed.wait()
        store["k"] = 1

    async def workflow(step):
        restore = undo.value(lambda: store["k"], lambda old: store.update(k=old))
        try:
            await step.do("a", action, rollback=restore, config={"timeout": "300 ms"}, thread=True)
        finally:
            has_failed.set()

    assert (run(workflow, virtual_time=False).status, store) == ("rolled_back", {"k": 0})


def test_a_sensitive_steps_look_is_redacted_also_where_it_turns_up_later():
    async def workflow(step):
        old = await step.do("a", lambda ctx: [len(ctx.before)], before=lambda: "hunter2", sensitive=True)
        await step.do("b", lambda: f"{old} hunter2")
        await step.do("c", list, before=lambda: boom_with("swordfish"), sensitive=True)

    def boom_with(secret):
        raise ValueError(secret)

    shown = run(workflow).journal.to_csv()
    assert "hunter2" not in shown and "swordfish" not in shown and "<redacted>" in shown


def test_it_sees_loop_variables_as_they_were_at_step_do():
    seen = []

    async def workflow(step):
        steps = []
        for name in "abc":
            steps.append(step.do(name, lambda ctx: seen.append(ctx.before), before=lambda: name))
        await asyncio.gather(*steps)

    async def behind_a_slow_step(step):
        step.do("slow", lambda: nbsaga.sleep(1))
        await workflow(step)

    run(behind_a_slow_step, max_concurrency=1).result()
    assert seen == ["a", "b", "c"]


def test_ready_undos_see_loop_variables_as_they_were_at_step_do():
    things, store = {"b"}, {"a": 1, "b": 2, "c": 3}

    async def workflow(step):
        for name in "abc":
            remove = undo.if_new(lambda: name in things, lambda: things.remove(name))
            await step.do("add", lambda: things.add(name), rollback=remove)
            restore = undo.value(lambda: store[name], lambda old: store.update({name: old}))
            await step.do("set", lambda: store.update({name: 0}), rollback=restore)
        boom()

    assert (run(workflow).status, things, store) == ("rolled_back", {"b"}, {"a": 1, "b": 2, "c": 3})


def test_a_ready_undo_follows_a_variable_that_its_own_set_assigns():
    mode = "old"

    def set(new):
        nonlocal mode
        mode = new

    async def workflow(step):
        await step.do("a", lambda: set("new"), rollback=undo.value(lambda: mode, set))
        boom()

    assert (run(workflow).status, mode) == ("rolled_back", "old")


def test_a_ready_undo_follows_a_global_that_its_own_set_assigns():
    cells = {"__name__": "__main__"}
    exec(NOTEBOOK, cells)
    ended = cells["switch"].run()
    assert (cells["name"], ended.rollback().status, cells["name"]) == ("b", "rolled_back", "staging")


NOTEBOOK = """
import nbsaga
from nbsaga import undo

things, name = {"prod"}, "staging"

def drop():
    things.remove(name)

def rename(new):
    global name
    name = new

@nbsaga.saga
async def switch(step):
    for new in "ab":
        await step.do(new, lambda: rename(new), rollback=undo.value(lambda: name, rename))

@nbsaga.saga
async def direct(step):
    remove = undo.if_new(lambda: name in things, lambda: things.remove(name))
    await step.do("a", lambda: things.add(name), rollback=remove)

@nbsaga.saga
async def through_a_helper(step):
    await step.do("a", lambda: things.add(name), rollback=undo.if_new(lambda: name in things, lambda: drop()))
"""


def test_a_global_that_is_rebound_does_not_mislead_a_ready_undo():
    cells = {"__name__": "__main__"}
    exec(NOTEBOOK, cells)
    ended = cells["direct"].run()
    cells["name"] = "prod"
    assert (ended.rollback().status, cells["things"]) == ("rolled_back", {"prod"})

    cells["name"] = "staging"
    ended = cells["through_a_helper"].run()
    cells["name"] = "prod"
    assert (ended.rollback().status, cells["things"]) == ("stuck", {"prod", "staging"})


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"before": True}, "the before of step 'a' is of type bool"),
        ({"before": lambda path: 1}, "a `before` takes nothing or 'ctx'"),
        ({"before": list, "rollback": undo.if_new(list, list)}, "brings its own"),
    ],
)
def test_mistakes_are_refused_before_the_action(options, message):
    calls = []

    async def workflow(step):
        await step.do("a", lambda: calls.append(1), **options)

    error = run(workflow).error
    assert isinstance(error, nbsaga.ConfigError) and message in str(error) and calls == []


def test_a_ready_undo_cannot_replace_a_handler(world):
    async def workflow(step):
        await world.do(step, "a")

    with pytest.raises(nbsaga.ConfigError, match="has to look before the action"):
        run(workflow).rollback(replace={"a": undo.if_new(list, list)})


@pytest.mark.parametrize(
    "options",
    [
        {"rollback": lambda: undo.path("out")},
        {"rollback": lambda ctx: nbsaga.undo.if_new(list, list)(ctx)},
        {"before": undo.value(list, print)},
        {"action": undo.if_new(list, list)},
    ],
)
def test_a_ready_undo_in_the_wrong_place_is_refused_before_the_action(options):
    calls = []

    async def workflow(step):
        await step.do("a", **{"action": lambda: calls.append(1), **options})

    error = run(workflow).error
    assert (
        isinstance(error, nbsaga.ConfigError) and "must be the rollback itself" in str(error) and calls == []
    )


@pytest.mark.parametrize("is_called", [False, True])
def test_one_that_another_handler_hides_touches_nothing_and_stays_owed(is_called):
    things = {"there before"}
    remove = undo.if_new(lambda: things, things.clear)

    async def workflow(step):
        await step.do("a", boom, rollback=lambda ctx: remove(ctx) if is_called else remove)

    ended = run(workflow)
    assert (ended.status, things) == ("stuck", {"there before"})
    assert "must be the rollback itself" in str(*ended.rollback_errors.values())


def test_something_else_that_is_named_undo_is_no_mistake():
    calls = []
    handler = eval("lambda: undo.path('a')", {"undo": SimpleNamespace(path=calls.append)})

    async def workflow(step):
        await step.do("a", boom, rollback=handler)

    assert (run(workflow).status, calls) == ("rolled_back", ["a"])
