"""A panel with `setup` and `observe`."""

import asyncio

import pandas as pd
import pytest
from panel_driver import (
    Bank,
    Worlds,
    balances,
    click,
    control,
    html_of,
    labelled,
    open_tab,
    text_of,
    transfer,
)

import nbsaga
from nbsaga import Fault, Panel

STUCK = ["credit", "undo:debit"]


@pytest.fixture
def worlds():
    return Worlds()


def test_with_a_setup_it_runs_at_once_and_on_every_change_on_virtual_time(worlds):
    panel = Panel(transfer, setup=worlds.setup)
    control(panel, "amount").value = 7
    panel.faults = "debit:slow"
    control(panel, "credit").value = True
    assert [bank.balances()["bob"] for bank in worlds.banks] == [100, 7, 7, 0]
    assert "of virtual time" in text_of(panel)


def test_of_a_burst_of_changes_the_last_one_runs(worlds):
    async def main():
        panel = Panel(transfer, setup=worlds.setup)
        for amount in range(1, 30):
            control(panel, "amount").value = amount
        await panel.settled()

    asyncio.run(main())
    assert [bank.balances()["bob"] for bank in worlds.banks] == [100, 29]


def test_a_change_rolls_back_a_run_that_would_never_end():
    undone = []

    @nbsaga.saga
    async def approve(step):
        await step.do("hold", lambda: None, rollback=lambda: undone.append("hold"))
        await step.wait_for_event("approval", type="approved")

    panel = Panel(approve, setup=lambda: None)
    panel.faults = "hold"
    assert [type(run.error).__name__ for run in panel.history][1:] == ["InjectedError"]
    assert undone == ["hold", "hold"]


def test_a_world_is_cleaned_up_once_no_undo_can_run_in_it(worlds):
    panel = Panel(transfer, setup=worlds.setup)
    assert worlds.open == [True]
    click(panel, "Roll back")
    assert (panel.run.status, worlds.open) == ("rolled_back", [False])
    click(panel, "Run", "Run")
    assert worlds.open == [False, False, True]
    panel.close()
    assert not any(worlds.open)


def test_the_world_of_a_stuck_run_outlives_later_runs(worlds):
    panel = Panel(transfer, setup=worlds.setup, faults=STUCK)
    panel.faults = "debit"
    assert worlds.open == [True, False]
    click(panel, "Show stuck run", "Roll back")
    assert (worlds.banks[0].balances()["alice"], worlds.open) == (500, [False, False])


def test_the_world_of_a_stuck_run_outlives_the_panel(worlds):
    panel = Panel(transfer, setup=worlds.setup, faults=STUCK)
    panel.close()
    assert nbsaga.history[panel.run.id].rollback().status == "rolled_back"
    assert worlds.open == [False]


def test_a_rollback_from_a_cell_shows_in_the_panel(worlds):
    async def main():
        panel = await Panel(transfer, setup=worlds.setup, observe=balances, faults=STUCK).settled()
        assert "The state is not what it was" in text_of(panel)
        await panel.run.rollback_async()
        await asyncio.sleep(0)
        return text_of(panel)

    text = asyncio.run(main())
    assert "rolled back" in text and "The state is what it was before the run" in text
    assert worlds.open == [False]


def test_a_run_waits_for_a_rollback_that_a_cell_began():
    log = []

    def setup():
        yield None
        log.append("clean up")

    async def undo():
        await asyncio.sleep(0.02)
        log.append("undo")

    @nbsaga.saga
    async def save(step):
        await step.do("write", lambda: log.append("write"), rollback=undo)

    async def main():
        panel = await Panel(save, setup=setup).settled()
        walk = asyncio.create_task(panel.run.rollback_async())
        await asyncio.sleep(0)
        panel.faults = "write:slow"
        await walk
        await panel.settled()
        return log[:]

    assert asyncio.run(main()) == ["write", "undo", "clean up", "write"]


def test_observe_marks_what_was_left_behind(worlds):
    panel = Panel(transfer, setup=worlds.setup, observe=balances, faults=STUCK)
    assert "alice 500 → 400 bob 0 0" in text_of(panel)
    assert panel.states == ({"alice": 500, "bob": 0}, {"alice": 400, "bob": 0})


def test_without_a_setup_observe_is_given_the_params():
    panel = Panel(transfer, {"bank": Bank()}, observe=balances)
    click(panel, "Run", "Run")
    assert "alice 400 → 300 bob 100 → 200" in text_of(panel)


def test_a_change_in_a_large_state_or_a_table_is_shown(worlds):
    def observe(world):
        table = pd.DataFrame({"balance": balances(world)})
        return {**dict.fromkeys(range(5000), 0), "accounts": table}

    panel = Panel(transfer, setup=worlds.setup, observe=observe)
    assert "500 → 400" in text_of(panel)
    assert len(html_of(panel)) < 50_000


def test_an_error_in_setup_shows_and_the_panel_goes_on(worlds):
    broken = [True]

    def setup():
        if broken:
            raise OSError("no database")
        return worlds.setup()

    panel = Panel(transfer, setup=lambda: setup())
    assert "OSError: no database (in " in text_of(panel)
    broken.clear()
    click(panel, "Run")
    assert panel.run.status == "complete" and "no database" not in text_of(panel)


@pytest.mark.parametrize(
    ("failing_call", "calls"), [(1, []), (2, ["post alice", "reverse bob", "reverse alice"])]
)
def test_an_error_in_observe_shows_and_the_world_is_cleaned_up(worlds, failing_call, calls):
    seen = []

    def observe(world):
        seen.append(world)
        return 1 / (len(seen) - failing_call)

    panel = Panel(transfer, setup=worlds.setup, observe=observe, faults="credit")
    assert "ZeroDivisionError" in text_of(panel)
    assert (worlds.banks[0].calls, worlds.open) == (calls, [False])


def test_terminate_cancels_a_setup_that_hangs():
    async def main():
        panel = Panel(transfer, setup=lambda: asyncio.Event().wait())
        click(panel, "Terminate")
        await panel.settled()
        return panel.run, control(panel, "Run").disabled

    assert asyncio.run(main()) == (None, False)


def test_check_needs_a_setup():
    assert not labelled(Panel(transfer, {"bank": Bank()}), "Check")


def test_check_finds_the_wrong_undo_with_the_typed_params(worlds):
    @nbsaga.saga
    async def refunds_blindly(step, bank, amount=100):
        await step.do(
            "debit",
            lambda ctx: bank.post(ctx.key, "alice", -amount),
            rollback=lambda: bank.post("refund", "alice", amount),
        )

    panel = Panel(refunds_blindly, setup=worlds.setup, observe=balances)
    control(panel, "amount").value = 7
    click(panel, "Check")
    finding = panel.report.findings[0]
    assert (finding.kind, list(finding.faults)) == ("leftover", [Fault("debit")])
    assert "507" in open_tab(panel, "Report")
    assert len(panel.history) == 2 and not any(worlds.open)


def test_check_sends_the_events_that_were_sent_from_the_panel(worlds):
    @nbsaga.saga
    async def approved(step, bank):
        await step.wait_for_event("approval", type="approved")
        await transfer.__wrapped__(step, bank)

    panel = Panel(approved, setup=worlds.setup, observe=balances)
    click(panel, "Send event", "Check")
    assert panel.report.ok


def test_a_check_that_can_prove_nothing_says_why(worlds):
    panel = Panel(transfer, setup=worlds.setup)
    click(panel, "Check")
    assert panel.report is None and "observe" in text_of(panel)
