import enum
import fnmatch
import time
import warnings

import pytest
from effects import World, run
from hypothesis import assume, given
from hypothesis import strategies as st

import nbsaga
from nbsaga import Fault, InjectedError, StepTimeoutError
from nbsaga._engine.faults import KINDS, parse_faults


def two_effects(log, **options):
    def act(prefix):
        log.append(f"{prefix} 1")
        nbsaga.fault_point("first")
        log.append(f"{prefix} 2")
        nbsaga.fault_point("second")
        return "output"

    async def workflow(step):
        await step.do("a", lambda: act("do"), rollback=lambda ctx: act(f"undo({ctx.output})"), **options)
        await step.do("b", lambda: None)

    return workflow


UNDONE = ["undo(None) 1", "undo(None) 2"]


@pytest.mark.parametrize("thread", [False, True])
@pytest.mark.parametrize(
    ("fault", "error", "expected"),
    [
        ("a", InjectedError, UNDONE),
        ("a:lost-reply", InjectedError, ["do 1", "do 2", *UNDONE]),
        ("a:partial", InjectedError, ["do 1", *UNDONE]),
        (Fault("a", "partial", point="second"), InjectedError, ["do 1", "do 2", *UNDONE]),
        ("a:timeout", StepTimeoutError, UNDONE),
        ("a:late", StepTimeoutError, [*UNDONE, "do 1", "do 2"]),
        ("a:slow", type(None), ["do 1", "do 2"]),
        (Fault("a", "slow", delay="2 hours"), StepTimeoutError, UNDONE),
    ],
)
def test_each_kind_on_an_action(fault, error, expected, thread):
    log = []
    ran = run(two_effects(log, thread=thread, config={"timeout": "1 hour"}), faults=fault)
    assert (type(ran.error), log, ran.unfired) == (error, expected, [])
    assert ran.attempts.fault.notna().tolist()[:2] == [True, False]


@pytest.mark.parametrize(
    ("kind", "calls", "status"),
    [
        ("error", 0, "stuck"),
        ("lost-reply", 2, "stuck"),
        ("partial", 1, "stuck"),
        ("timeout", 0, "stuck"),
        ("late", 2, "stuck"),
        ("slow", 2, "rolled_back"),
    ],
)
def test_each_kind_on_an_undo(kind, calls, status):
    log = []
    ran = run(two_effects(log), faults=["b", f"undo:a:{kind}"])
    assert (len(log) - 2, ran.status) == (calls, status)


@pytest.mark.parametrize(("timeout", "took"), [("1 hour", 3600), (None, 0)])
def test_a_timeout_fault_comes_at_the_steps_timeout_or_at_once(timeout, took):
    ran = run(two_effects([], config={"timeout": timeout}), faults="a:timeout")
    assert round(ran.attempts.duration[0].total_seconds()) == took


def test_a_late_call_lands_after_its_retry_and_the_rest_of_the_run():
    log = []

    async def workflow(step):
        await step.do("a", lambda ctx: log.append(ctx.attempt), config={"retries": 1})
        await step.do("b", lambda: log.append("b"))

    assert (run(workflow, faults="a:late:1").status, log) == ("complete", [2, "b", 1])


def test_times_occurrence_and_wildcards_choose_the_attempts():
    async def workflow(step):
        for name in ("put [x]", "put [x]", "get"):
            await step.do(name, lambda: 1, config={"retries": 5})
        await step.sleep("put nap", 1)

    ran = run(workflow, faults=[Fault("put [x]", occurrence=2, times=3), "*t*:error:1"])
    assert ran.steps.attempts.tolist() == [2, 4, 2, 1]


def test_a_rate_is_random_under_the_seed():
    @nbsaga.saga(config={"retries": {"limit": 50, "delay": 0}})
    async def workflow(step):
        for _ in range(200):
            await step.do("a", lambda: 1)

    def attempts(seed):
        ran = workflow.run(faults=Fault("a", rate=0.25), seed=seed, virtual_time=True)
        return ran.steps.attempts.tolist(), nbsaga.History([ran]).runs.seed[0]

    assert attempts(1) == attempts(1) != attempts(2)
    assert 30 < sum(n > 1 for n in attempts(1)[0]) < 70
    drawn = attempts(None)
    assert attempts(drawn[1]) == drawn


@pytest.mark.parametrize(
    ("text", "fault"),
    [
        ("charge", Fault("charge")),
        ("charge:lost-reply:1", Fault("charge", "lost-reply", times=1)),
        (" UNDO : send mail : Lost_Reply : 2\r\n", Fault("send mail", "lost-reply", phase="undo", times=2)),
        ("db:5432", Fault("db:5432")),
        ("undo:db:5432:slow", Fault("db:5432", "slow", phase="undo")),
        ("undo", Fault("undo")),
        ("error", Fault("error")),
        ("undo:timeout", Fault("timeout", phase="undo")),
    ],
)
def test_text_form(text, fault):
    assert parse_faults(text) == (fault,)


@given(
    st.lists(st.sampled_from(["a", "undo", "slow", "1", "*", " b"]), min_size=1, max_size=4).map(":".join),
    st.sampled_from(KINDS),
    st.sampled_from(["do", "undo"]),
    st.sampled_from([None, 2]),
)
def test_a_fault_reads_back_from_its_text(name, kind, phase, times):
    assume((kind, phase) != ("interrupt", "undo"))
    fault = Fault(name, kind, phase=phase, times=times)
    assert eval(repr(fault)) == fault
    assert str(fault) == repr(fault) or parse_faults(str(fault)) == (fault,)


@given(st.text("ab*", min_size=1, max_size=6), st.text("ab", max_size=6))
def test_a_star_matches_any_text(pattern, name):
    assert Fault(pattern).matches(name) == fnmatch.fnmatchcase(name, pattern)


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: Fault("a", "lost-repyl"), "Did you mean 'lost-reply'"),
        (lambda: Fault(""), "step's name"),
        (lambda: Fault("a", phase="rollback"), "'undo'"),
        (lambda: Fault("a", rate=2), "from 0 to 1"),
        (lambda: Fault("a", delay=1), "kind='slow'"),
        (lambda: "a:error:0", "1 or more"),
        (lambda: "a:error:twice", "whole number"),
        (lambda: {"a": "error"}, "is no fault"),
    ],
)
def test_a_bad_fault_is_refused_before_any_effect(make, message):
    log = []
    with pytest.raises(nbsaga.ConfigError, match=message):
        run(two_effects(log), faults=make())
    assert log == []


async def debit_then_credit(step):
    await World().do(step, "debit")
    await World().do(step, "credit")


@pytest.mark.parametrize(("fault", "hint"), [("crdit", "'credit'"), ("credit:lost-repyl", "'lost-reply'")])
def test_a_fault_that_matches_no_step_is_warned_of(fault, hint):
    with pytest.warns(UserWarning, match=f"matches no step.*Did you mean {hint}"):
        assert run(debit_then_credit, faults=fault).unfired == [Fault(fault)]


def test_a_fault_that_was_not_reached_is_unfired_without_a_warning():
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        ran = run(debit_then_credit, faults=["debit:partial", "undo:debit:partial"])
        stopped = run(debit_then_credit, faults=["debit", "credit"])
    assert (len(ran.unfired), stopped.unfired) == (2, [Fault("credit")])
    assert [w for w in caught if w.category is UserWarning] == []


def test_a_fault_on_a_step_named_by_an_enum_is_written_so_that_it_can_be_given_again():
    name = enum.Enum("Names", {"CHARGE": "charge"}, type=str).CHARGE

    async def workflow(step):
        await step.do(name, lambda: None)

    assert run(workflow, faults="charge:lost-reply").attempts.fault[0] == "charge:lost-reply"


def test_time_never_runs_backwards_in_the_journal_of_a_late_result():
    async def workflow(step):
        await step.do("a", lambda: time.sleep(0.02), config={"timeout": 0.001})

    journal = run(workflow, virtual_time=False).journal
    assert "late_result" in journal.event.tolist() and journal.time.is_monotonic_increasing


def test_an_interrupt_comes_after_the_output_and_before_the_workflow_goes_on():
    world = World()

    async def workflow(step):
        try:
            await world.do(step, "a")
        except Exception:
            world.log.append("caught")
        world.log.append("went on")

    ended = nbsaga.saga(workflow).run(faults="a:interrupt")
    assert (ended.status, type(ended.error)) == ("rolled_back", nbsaga.TerminatedError)
    assert world.log == ["do a", "undo a"] and world.contexts["a"].output == "A"


@pytest.mark.parametrize("kind", ["error", "lost-reply"])
@pytest.mark.parametrize("error", [ConnectionError, ConnectionError(104, "reset")])
def test_a_fault_raises_the_error_that_it_is_given(kind, error):
    world = World()

    async def workflow(step):
        try:
            await world.do(step, "a")
        except ConnectionError as caught:
            return caught

    caught = nbsaga.saga(workflow).run(faults=nbsaga.Fault("a", kind, error=error)).output
    assert caught is error or "step 'a'" in str(caught)
    assert world.present == ({"a"} if kind == "lost-reply" else set())


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"kind": "interrupt", "phase": "undo"}, "strikes only actions"),
        ({"kind": "slow", "error": OSError}, "no effect on 'slow'"),
        ({"error": "OSError"}, "Write an Exception or its class"),
        ({"error": KeyboardInterrupt}, "Write an Exception or its class"),
        ({"error": ExceptionGroup}, "takes more than a message"),
    ],
)
def test_a_fault_that_cannot_happen_is_refused(options, message):
    with pytest.raises(nbsaga.ConfigError, match=message):
        nbsaga.Fault("a", **options)
