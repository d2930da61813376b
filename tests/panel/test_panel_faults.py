"""The toggles, and `panel.faults`."""

import copy

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from panel_driver import Bank, click, control, field, switch, text_of, toggles, transfer

import nbsaga
from nbsaga import Fault, Panel
from nbsaga._notebook.options import parse_line
from nbsaga._notebook.panel.fault_list import magic_options, python_options


@pytest.fixture
def bank():
    return Bank()


@pytest.fixture
def panel(bank):
    return Panel(transfer, {"bank": bank})


@nbsaga.saga
async def load(step):
    for number in range(200):
        await step.do(f"write {number}", lambda: None, rollback=lambda: None)


def test_steps_are_listed_and_nothing_runs_before_run_is_clicked(panel, bank):
    assert toggles(panel) == ["debit", "undo debit", "credit", "undo credit", "notify"]
    control(panel, "credit").value = True
    control(panel, "amount").value = 5
    control(panel, "Virtual time").value = True
    assert (bank.calls, panel.run, len(panel.history)) == ([], None, 0)


def test_a_toggle_fails_its_step(panel, bank):
    control(panel, "credit").value = True
    click(panel, "Run")
    assert bank.calls == ["post alice", "reverse bob", "reverse alice"]
    assert "--fail credit" in text_of(panel)


def test_the_controls_set_the_faults_and_an_observer_hears_once(panel):
    heard = []
    panel.observe(lambda change: heard.append(change["new"]), "faults")
    toggle, kind, times = switch(panel, "undo debit")
    kind.value = "lost-reply"
    assert toggle.value
    times.value = 2
    toggle.value = False
    toggle.value = True
    twice = Fault("debit", "lost-reply", phase="undo", times=2)
    assert heard == [[Fault("debit", "lost-reply", phase="undo")], [twice], [], [twice]]


def test_the_faults_set_the_controls(panel):
    panel.faults = "credit:timeout:7"
    assert panel.faults == [Fault("credit", "timeout", times=7)]
    assert [each.value for each in switch(panel, "credit")] == [True, "timeout", 7]
    click(panel, "Reset faults")
    assert (panel.faults, control(panel, "credit").value) == ([], False)


def test_faults_that_no_control_can_show_survive_the_controls(panel):
    odd = [Fault("debit", rate=0.5), Fault("cr*", "slow"), Fault("credit", occurrence=2), Fault("elsewhere")]
    panel.faults = [*odd, "notify:error:1", "notify:timeout"]
    control(panel, "credit").value = True
    control(panel, "credit").value = False
    control(panel, "notify").value = False
    assert panel.faults == [*odd, Fault("notify", "timeout")]
    assert "Also injected Fault('debit', rate=0.5) cr*:slow" in text_of(panel)


def test_a_toggle_wins_over_a_pattern(panel):
    panel.faults = "*:slow"
    control(panel, "Virtual time").value = control(panel, "credit").value = True
    click(panel, "Run")
    assert panel.run.status == "rolled_back"


def test_bad_faults_are_refused_and_change_nothing(panel):
    panel.faults = "credit"
    with pytest.raises(nbsaga.ConfigError, match="no fault"):
        panel.faults = ["debit", 3]
    with pytest.raises(TypeError, match="in place"):
        panel.faults.append("debit")
    panel.faults += ["undo:debit"]
    assert copy.deepcopy(panel.faults) == [Fault("credit"), Fault("debit", phase="undo")]
    assert control(panel, "undo debit").value


def test_a_misspelt_fault_is_pointed_out_before_a_run(panel):
    panel.faults = "credti"
    assert "matches no step. Did you mean 'credit'?" in text_of(panel)


def test_an_undo_fault_alone_is_explained(panel):
    control(panel, "undo debit").value = True
    click(panel, "Run")
    assert "Did not happen: undo:debit An undo runs only after a failure" in text_of(panel)


def test_a_run_adds_the_steps_that_the_source_does_not_show():
    async def helper(step):
        await step.do("found", lambda: None, rollback=lambda: None)

    @nbsaga.saga
    async def order(step):
        await helper(step)

    panel = Panel(order, faults="found:lost-reply")
    assert toggles(panel) == []
    click(panel, "Run")
    assert [each.value for each in switch(panel, "found")] == [True, "lost-reply", 0]
    assert toggles(panel) == ["found", "undo found"]


def test_200_steps_are_paged_and_filtered_without_losing_a_fault():
    panel = Panel(load)
    assert toggles(panel) == ["write *", "undo write *"]
    click(panel, "Run", "Next", "Next", "Next")
    assert len(toggles(panel)) == 16
    control(panel, "write 30").value = True
    field(panel, "Filter").value = " WRITE 199"
    assert toggles(panel) == ["write 199", "undo write 199"]
    control(panel, "undo write 199").value = True
    field(panel, "Filter").value = ""
    assert panel.faults == [Fault("write 30"), Fault("write 199", phase="undo")]
    assert not any(control(panel, label).value for label in toggles(panel))


@settings(max_examples=300, derandomize=True, deadline=None, database=None)
@given(
    st.lists(
        st.builds(
            Fault,
            st.text("ab :'\"\\#-$*{}=é\n", min_size=1, max_size=4).filter(str.strip),
            st.sampled_from(["error", "lost-reply"]),
            phase=st.sampled_from(["do", "undo"]),
            times=st.sampled_from([None, 2]),
        ),
        max_size=2,
    )
)
def test_the_text_to_copy_gives_the_same_faults(faults):
    options = magic_options(faults, True)
    if options is not None:
        assert list(parse_line(options).faults) == faults
    arguments = eval(f"dict({python_options(faults, True)})", {"nbsaga": nbsaga})
    assert list(nbsaga._engine.faults.parse_faults(arguments["faults"])) == faults


def test_a_called_sagas_steps_are_listed_and_failed_by_their_full_names(bank):
    @nbsaga.saga
    async def payday(step):
        async with step.scope("rent"):
            await transfer(bank)

    panel = Panel(payday)
    assert toggles(panel)[:3] == ["rent/transfer/debit", "undo rent/transfer/debit", "rent/transfer/credit"]
    control(panel, "rent/transfer/credit").value = True
    click(panel, "Run")
    assert bank.calls == ["post alice", "reverse bob", "reverse alice"]
