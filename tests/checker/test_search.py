"""What the checker reaches, whom it blames, and when it keeps quiet."""

import asyncio
import concurrent.futures
import gc
import io
import itertools
import weakref
from functools import partial
from types import SimpleNamespace

import pandas as pd
import pytest
from checked_sagas import CASES, balances, bank_world, transfer

import nbsaga
from nbsaga import ConfigError, Fault


def empty():
    return {"made": set()}


def check(workflow, observe=lambda world: world["made"], **options):
    saga = workflow if isinstance(workflow, nbsaga.Saga) else nbsaga.saga(workflow)
    # Many of these undo by name, for short, and so would clobber a first run.
    return nbsaga.check(saga, setup=empty, observe=observe, **{"rerun": False, **options})


def make(step, made, name, **options):
    return step.do(name, lambda ctx: made.add(ctx.key), rollback=lambda ctx: made.discard(ctx.key), **options)


def forgetful(step, made, name, **options):
    """Its undo misses an effect whose reply was lost."""
    return step.do(
        name, lambda: made.add(name), rollback=lambda ctx: ctx.completed and made.discard(name), **options
    )


def found(report):
    return [(finding.kind, [str(fault) for fault in finding.faults]) for finding in report.findings]


def test_a_step_that_only_a_failure_reaches_is_checked():
    async def workflow(step, made):
        try:
            await step.do("look", lambda: None)
        except Exception:
            await forgetful(step, made, "fallback")
        await make(step, made, "last")

    assert found(check(workflow)) == [("leftover", ["look", "fallback:lost-reply"])]
    assert check(workflow, max_faults=1).ok


def test_two_faults_on_one_step():
    async def workflow(step, made):
        def undo(ctx):
            # Wrongly trusts the last attempt's error to speak for all of them.
            if "before it was called" not in str(ctx.step_error):
                made.discard("a")

        await step.do("a", lambda: made.add("a"), config={"retries": 1}, rollback=undo)

    assert found(check(workflow)) == [("leftover", ["a:lost-reply:1", "a"])]


def test_a_reply_is_lost_on_the_attempt_that_succeeds():
    async def workflow(step, made):
        def add(ctx):
            if ctx.attempt < 3:
                raise OSError("not ready")
            made.add(len(made))

        await step.do("a", add, config={"retries": 5}, rollback=made.clear)

    assert found(check(workflow)) == [("diverged", ["a:lost-reply:3"])]


def test_one_use_of_a_repeated_name_is_struck():
    async def workflow(step, made):
        await make(step, made, "put")
        await forgetful(step, made, "put")

    (finding,) = check(workflow).findings
    assert finding.faults == (Fault("put", "lost-reply", occurrence=2),)
    assert "'put' #2" in finding.sentence


@pytest.mark.parametrize("name", ["a*", "*", "db:5432", "a:error", "undo:a", " a ", 'say "hi"', "<b>ü</b>"])
def test_odd_names_are_struck_alone_and_reproduce(name):
    @nbsaga.saga
    async def workflow(step, made):
        await make(step, made, "ab")
        await forgetful(step, made, name)

    report = check(workflow)
    (finding,) = report.findings
    made = set()
    exec(finding.reproduce, {**locals(), "nbsaga": nbsaga, "empty": lambda: {"made": made}})
    assert made == {name}
    assert "<b>ü" not in report._repr_html_()


def test_one_wrong_undo_in_a_loop_is_one_finding():
    async def workflow(step, made):
        for number in range(8):
            await step.do(f"upload {number}", lambda: made.add(number), rollback=lambda: None)

    report = check(workflow)
    assert found(report) == [("leftover", ["upload 1"])]
    assert report.findings[0].step == "upload 0"
    assert "'upload 1', 'upload 2'" in str(report)


@pytest.mark.parametrize("is_async", [False, True])
def test_an_early_wrong_undo_is_blamed_rather_than_the_step_that_failed(is_async):
    async def workflow(step, made):
        await make(step, made, "first")
        await step.do("wrong", lambda: made.add("x"), rollback=lambda: made.discard("y"))
        await step.do("bare", lambda: made.add("z"))
        for name in "abc":
            await make(step, made, name)

    async def observe_slowly(world):
        await asyncio.sleep(0)
        return world["made"]

    report = check(workflow, **({"observe": observe_slowly} if is_async else {}))
    assert [finding.title for finding in report.findings] == [
        "The undo of 'wrong' does not restore what the step changed",
        "'bare' has no undo",
    ]


def test_an_effect_outside_the_steps_is_called_that():
    async def workflow(step, made):
        await make(step, made, "a")
        made.add("stray")
        await make(step, made, "b")

    assert [f.title for f in check(workflow).findings] == ["The workflow changes the state outside any step"]


def test_a_race_between_instant_parallel_steps_is_found():
    async def workflow(step, made):
        def add(name):
            return step.do(name, lambda: made.add((name, len(made))), rollback=made.clear)

        await asyncio.gather(add("a"), add("b"))

    assert found(check(workflow)) == [("diverged", ["a:slow"])]


def test_a_race_with_a_step_that_takes_longer_than_a_second_is_found():
    @nbsaga.saga
    async def workflow(step, made):
        async def write(value, seconds):
            await nbsaga.sleep(seconds)
            made.clear()
            made.add(value)

        quick = step.do("quick", lambda: write("old", 1), rollback=made.clear)
        await asyncio.gather(quick, step.do("long", lambda: write("new", 20), rollback=made.clear))

    (finding,) = check(workflow).findings
    assert finding.kind == "diverged" and finding.sentence.startswith("If 'quick' takes 21 s longer")
    made = set()
    exec(finding.reproduce, {"workflow": workflow, "nbsaga": nbsaga, "empty": lambda: {"made": made}})
    assert made == {"old"}


def test_the_path_of_a_missed_deadline_is_checked_and_is_no_divergence():
    def with_deadline(escalate):
        async def workflow(step, made):
            work = make(step, made, "work")
            await asyncio.wait([work, step.sleep("deadline", "1 hour")], return_when="FIRST_COMPLETED")
            if not work.done():
                await escalate(step, made, "escalate")
            await work

        return workflow

    assert check(with_deadline(make)).ok
    (finding,) = check(with_deadline(forgetful)).findings
    assert finding.faults == (Fault("work", "slow", delay=3601), Fault("escalate", "lost-reply"))

    def repeats(step, made, name):
        return step.do(name, lambda: made.add(len(made)), config={"retries": 1}, rollback=made.clear)

    assert [f.title for f in check(with_deadline(repeats)).findings] == [
        "A retry of 'escalate' does its work twice"
    ]


def test_a_slow_step_is_not_blamed_for_what_another_does_meanwhile():
    async def workflow(step, made):
        work = make(step, made, "work")
        await asyncio.wait([work, step.sleep("deadline", 0.1)], return_when="FIRST_COMPLETED")
        if not work.done():
            await step.do("alert", lambda: made.add("alert"))
            raise TimeoutError
        await work

    assert [finding.title for finding in check(workflow).findings] == ["'alert' has no undo"]


def test_an_invariant_alone_sees_what_slowness_does_to_steps_in_a_row():
    async def workflow(step, made):
        async def expire():
            await nbsaga.sleep(0.5)
            made.discard("hold")

        expiries = []

        def hold():
            made.add("hold")
            expiries.append(asyncio.create_task(expire()))

        await step.do("hold", hold, rollback=made.clear)
        await step.do("confirm", lambda: "hold" in made and made.add("confirmed"))

    def invariant(world, run):
        return run.status != "complete" or "confirmed" in world["made"]

    assert found(check(workflow, observe=None, invariant=invariant)) == [("invariant", ["confirm:slow"])]


def test_a_mistake_on_a_failure_path_is_a_finding():
    async def workflow(step, made):
        try:
            await step.do("look", lambda: None)
        except Exception:
            await step.do("fallback", lambda: None, rollback=lambda output: None)
        await make(step, made, "last")

    report = check(workflow)
    assert found(report) == [("broken", ["look"])] and "own code raises ConfigError" in str(report)


def test_an_undo_that_raises_in_two_ways_is_two_findings():
    async def workflow(step, made):
        def undo(ctx):
            made.remove(ctx.output.lower())

        await step.do("a", lambda: made.add("a") or "A", rollback=undo)
        await step.do("b", lambda: None)

    assert found(check(workflow)) == [("stuck", ["a"]), ("stuck", ["b", "undo:a:lost-reply"])]


def test_a_misspelt_name_in_the_last_undo_is_not_put_down_to_a_missing_output():
    async def workflow(step, made):
        await step.do("a", lambda: made.add("a"), rollback=lambda: maid.clear())  # noqa: F821

    assert [finding.title for finding in check(workflow).findings] == ["The undo of 'a' raises an error"]


def test_a_finding_points_into_the_users_code_and_not_into_a_library(tmp_path):
    path = tmp_path / "file"

    @nbsaga.saga
    async def workflow(step):
        await step.do("touch", path.touch, rollback=path.unlink)

    (finding,) = nbsaga.check(
        workflow, setup=lambda: path.unlink(missing_ok=True), observe=lambda _: path.exists()
    ).findings
    assert "test_search.py" in finding.location and "rollback=path.unlink" in str(finding)

    def invariant(world, run):
        pd.testing.assert_series_equal(pd.Series(balances(world)), pd.Series({"alice": 400, "bob": 100}))

    finding = nbsaga.check(transfer, setup=bank_world, invariant=invariant).findings[0]
    assert "test_search.py" in finding.location and "pd.testing.assert_series_equal" in str(finding)


@pytest.mark.parametrize(
    ("make_log", "write"),
    [
        (io.StringIO, lambda log: log.write("x")),
        (io.BytesIO, lambda log: log.write(b"x")),
        (lambda: SimpleNamespace(df=pd.DataFrame({"tags": [[]]})), lambda log: log.df.tags[0].append("x")),
    ],
)
def test_what_is_left_in_a_buffer_or_deep_in_an_object_is_seen(make_log, write):
    @nbsaga.saga
    async def workflow(step, made, log):
        await step.do("a", lambda: (made.add(1), write(log)), rollback=made.clear)

    report = nbsaga.check(workflow, setup=lambda: {"made": set(), "log": make_log()}, observe=lambda w: w)
    assert found(report) == [("leftover", ["a:interrupt"])]


def test_an_endless_iterator_in_the_state_is_refused():
    with pytest.raises(TypeError, match="a count that had not ended"):
        nbsaga.check(transfer, setup=bank_world, observe=lambda world: [balances(world), itertools.count()])


def test_two_waits_for_one_event_type_are_told_that_it_is_sent_once():
    async def workflow(step, made):
        for name in ("first", "second"):
            await step.wait_for_event(name, type="approved")

    with pytest.raises(ConfigError, match="sent once"):
        check(workflow, events={"approved": None})


def test_a_fallback_must_cancel_the_attempt_that_it_gave_up():
    def booking(cancels):
        async def workflow(step, made):
            try:
                await step.do("train", lambda: made.add("train"), rollback=lambda: made.discard("train"))
            except Exception:
                if cancels:
                    await step.do("cancel train", lambda: made.discard("train"))
                await make(step, made, "bus")

        return workflow

    report = check(booking(cancels=False))
    assert found(report) == [("diverged", ["train:lost-reply"])]
    assert report.findings[0].diff.summary() == "the state has an extra 'train'"
    assert check(booking(cancels=True)).ok


def test_events_reach_every_run_and_a_wait_may_run_out():
    def approval(undoes):
        @nbsaga.saga
        async def workflow(step, made):
            await step.do("hold", lambda: made.add("hold"), rollback=lambda ctx: undoes(ctx) and made.clear())
            assert await step.wait_for_event("approval", type="approved") == {"by": "ann"}

        return workflow

    events = {"approved": {"by": "ann"}}
    assert check(approval(lambda ctx: True), events=events).ok
    (finding,) = check(approval(lambda ctx: not ctx.completed), events=events).findings
    assert finding.sentence.startswith("If the event for 'approval' never comes")
    assert 'run.send_event("approved", ' in finding.reproduce
    with pytest.raises(ConfigError, match="events={'approved'"):
        check(approval(lambda ctx: True))


def test_a_path_that_is_taken_on_a_timeout_alone_is_no_divergence():
    async def workflow(step, made):
        try:
            await step.wait_for_event("approval", type="approved")
        except TimeoutError:
            await make(step, made, "reject")
        else:
            await make(step, made, "grant")

    assert check(workflow, events={"approved": None}).ok


def test_a_walk_that_a_fault_stopped_is_resumed_and_the_code_says_so():
    @nbsaga.saga
    async def workflow(step, made):
        await step.do("a", lambda: made.add("a"), rollback=lambda ctx: ctx.completed and made.remove("a"))
        await step.do("b", lambda: None)

    (finding,) = check(workflow, accept="a:lost-reply").findings
    assert (finding.kind, list(map(str, finding.faults))) == ("stuck", ["b", "undo:a:lost-reply"])
    assert finding.reproduce.endswith(".rollback()")


def test_what_a_stuck_run_entered_is_closed_before_the_next():
    lock = asyncio.Lock()

    async def workflow(step, made):
        await step.enter(lock)
        await step.do("a", lambda: made.add("a"), rollback=lambda: made.remove("a"))

    assert found(check(workflow, hang_after=5)) == [("stuck", ["a"])]
    assert not lock.locked()


def test_the_second_run_has_keys_of_its_own_and_fresh_worlds_share_theirs():
    keys = []

    async def workflow(step, made):
        await step.do("a", lambda ctx: (keys.append(ctx.key), made.add(1)), rollback=made.clear)

    check(workflow, rerun=True, pack=False)
    assert keys[0] == keys[1] != keys[2]
    assert set(keys[3:]) == {keys[0], keys[2]}


def test_a_difference_of_order_alone_is_called_that():
    @nbsaga.saga
    async def workflow(step, queue):
        await step.do("take", lambda: queue.remove("x"), rollback=lambda: "x" in queue or queue.append("x"))

    finding = nbsaga.check(workflow, setup=lambda: {"queue": ["x", "y"]}, observe=lambda w: w).findings[0]
    assert finding.sentence.endswith("but queue differs in order alone.")
    assert "apart from its order" in finding.title and "sort in `observe`" in finding.fix


def test_a_world_too_damaged_to_observe_is_a_finding():
    async def workflow(step, store):
        await step.do("set", lambda: store.update(value=2), rollback=store.clear)

    report = nbsaga.check(
        nbsaga.saga(workflow), setup=lambda: {"store": {"value": 1}}, observe=lambda w: w["store"]["value"]
    )
    (finding,) = report.findings
    assert finding.step == "set" and "unreadable (KeyError: 'value')" in finding.sentence


def notifies(keyed):
    @nbsaga.saga
    async def order(step, bank, sent):
        def refund(ctx):
            if ctx.key in bank.entries:
                bank.post("alice", 30, ctx.key + "/refund" if keyed else None)

        await step.do("charge", lambda ctx: bank.post("alice", -30, ctx.key), rollback=refund)
        await step.do("email", lambda: sent.append("hello"))

    return partial(
        nbsaga.check,
        order,
        setup=lambda: {**bank_world(), "sent": []},
        observe=lambda w: (balances(w), w["sent"]),
    )


def test_accepting_a_finding_accepts_its_cause():
    check = notifies(True)
    (finding,) = check().findings
    report = check(accept=finding.faults)
    assert report.ok and [each.title for each in report.accepted] == ["'email' has no undo"]
    assert "`await step.commit()` before it" in finding.fix
    assert "Accepted: 'email' has no undo" in str(report)
    assert not check(accept="email:timeout").ok


def test_an_accepted_finding_hides_nothing_behind_it():
    report = notifies(False)(accept="email:lost-reply")
    assert [finding.title for finding in report.findings] == ["The undo of 'charge' is not safe to repeat"]


@pytest.mark.parametrize("judge", ["observe", "invariant"])
def test_accepting_one_step_does_not_excuse_another_that_shares_its_code(judge):
    async def workflow(step, made):
        await forgetful(step, made, "email")
        await forgetful(step, made, "charge")

    def invariant(world, run):
        return run.status == "complete" or not world["made"]

    options = {"observe": None, "invariant": invariant} if judge == "invariant" else {}
    assert len(check(workflow, **options).findings) == 1
    report = check(workflow, accept="email:lost-reply", **options)
    assert [finding.faults for finding in report.findings] == [(Fault("charge", "lost-reply"),)]
    assert check(workflow, accept="*:lost-reply", **options).ok


def test_a_misspelt_accept_is_warned_of():
    with pytest.warns(UserWarning, match="Did you mean 'email'"):
        assert not notifies(True)(accept="emial:lost-reply").ok


@pytest.mark.parametrize("style", ["returns", "asserts", "async"])
def test_an_invariant_alone_judges(style):
    def returns(world, run):
        return sum(balances(world).values()) == 500

    def asserts(world, run):
        assert returns(world, run), "money was made"

    async def awaits(world, run):
        return returns(world, run)

    invariant = {"returns": returns, "asserts": asserts, "async": awaits}[style]
    assert nbsaga.check(transfer, setup=bank_world, invariant=invariant).ok
    report = nbsaga.check(CASES["gives_up"].broken, setup=bank_world, invariant=invariant)
    assert found(report) == [("invariant", ["credit:lost-reply"])]
    assert ("money was made" in report.findings[0].sentence) == (style == "asserts")


def test_an_invariant_that_never_holds_needs_no_fault():
    assert found(nbsaga.check(transfer, setup=bank_world, invariant=lambda world, run: False)) == [
        ("invariant", [])
    ]


def test_a_broken_invariant_raises_and_names_the_faults():
    with pytest.raises(KeyError) as raised:
        nbsaga.check(transfer, setup=bank_world, invariant=lambda world, run: run.outputs["credit"])
    assert "faults=['debit']" in raised.value.__notes__[0]


@pytest.mark.parametrize("kind", ["error", "lost-reply"])
def test_a_sensitive_output_is_in_no_report(kind):
    secrets = []

    @nbsaga.saga
    async def workflow(step, made):
        def issue(ctx):
            secrets.append(f"{'S3CRET'.lower()}-{ctx.key}-{ctx.attempt}")
            made.add(f"Bearer {secrets[-1]}")
            return secrets[-1]

        def revoke(ctx):
            raise ValueError(f"cannot revoke {ctx.output}")

        await step.do("token", issue, config={"retries": 1}, sensitive=True)
        await step.do("use", lambda: secrets[-1], rollback=revoke if kind == "error" else None)

    def invariant(world, run):
        assert len(world["made"]) < 2, world

    for options in ({"invariant": invariant}, {"invariant": invariant, "observe": None}):
        report = check(workflow, kinds=kind, **options)
        assert report.findings
        shown = [str(report), report._repr_html_(), report.scenarios.to_csv()]
        assert "s3cret" not in "".join(shown + [f"{f.diff} {f.diff.html()} {f!r}" for f in report.findings])


def test_kinds_limits_the_faults_and_late_needs_asking_for_without_a_timeout():
    async def workflow(step, made):
        await make(step, made, "a")

    assert check(workflow).ok
    report = check(workflow, kinds=["Late"])
    assert found(report) == [("leftover", ["a:late"])]
    assert "`kinds` leaves out: error, lost-reply, partial, timeout, slow, interrupt" in str(report)


def test_scenarios_has_a_row_for_every_run():
    runs = []

    @nbsaga.saga
    async def workflow(step, made):
        runs.append(1)
        await make(step, made, "a")
        await forgetful(step, made, "b")

    frame = check(workflow).scenarios
    assert len(frame) == len(runs)
    tried = frame[frame.purpose == "faults"]
    assert tried["size"].is_monotonic_increasing and tried.faults.is_unique
    assert tried.dropna(subset="finding")[["faults", "status", "finding"]].values.tolist() == [
        ["b:lost-reply", "rolled_back", "leftover"]
    ]


def test_passing_scenarios_are_let_go():
    class Output:
        pass

    alive = weakref.WeakSet()
    counts = []

    @nbsaga.saga
    async def workflow(step, made):
        def add():
            made.add(1)
            alive.add(output := Output())
            return output

        await step.do("first", add, rollback=made.clear)
        for name in "abcdefg":
            await make(step, made, name)

    def invariant(world, run):
        if len(counts) % 40 == 0:
            gc.collect()
        counts.append(len(alive))

    assert check(workflow, invariant=invariant, pack=False).ok
    assert len(counts) > 200 and max(counts[::40]) < 10


def test_an_action_that_outlasts_the_grace_has_landed_when_the_walk_is_resumed():
    @nbsaga.saga(grace=1)
    async def workflow(step, made):
        async def make_slowly():
            made.add("a")
            try:
                await nbsaga.sleep(1)
            except asyncio.CancelledError:
                await nbsaga.sleep(100)

        await step.do("a", make_slowly, config={"timeout": 1.5}, rollback=lambda: made.discard("a"))

    report = check(workflow, kinds=["slow"], max_faults=1)
    assert report.ok and report.scenarios.resumed.any()


def test_a_walk_is_resumed_in_a_run_that_had_a_thread_and_never_waited():
    finished = concurrent.futures.Future()
    finished.set_result(None)

    @nbsaga.saga
    async def workflow(step, made):
        await step.do("a", lambda: made.add("a") or finished, rollback=lambda: made.discard("a"))
        await step.do("b", lambda: None)

    report = check(workflow, pack=False)
    assert report.ok and report.scenarios.resumed.any()
