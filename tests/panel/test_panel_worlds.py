"""A panel with `setup` and `observe`."""

import asyncio
import json
import re
import time

import pandas as pd
import pytest
from IPython.lib.pretty import pretty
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


def fresh_bank():
    return {"bank": Bank()}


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


def test_of_a_burst_of_changes_the_last_one_runs(worlds, monkeypatch):
    # However long the burst takes, the first run is not cut short.
    monkeypatch.setattr("nbsaga._notebook.panel.runner._TIME_TO_END", 3600)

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


def test_an_earlier_stuck_run_shows_its_state_once_it_is_finished(worlds):
    panel = Panel(transfer, setup=worlds.setup, observe=balances, faults=STUCK)
    click(panel, "Reset faults", "Show stuck run", "Roll back")
    assert panel.history[0].id in text_of(panel) and "The state is what it was before" in text_of(panel)


def test_an_earlier_complete_run_can_be_undone_while_its_world_is_there(worlds):
    banks = []

    def setup():
        banks.append(Bank())
        return {"bank": banks[-1]}

    kept, cleaned = Panel(transfer, setup=setup), Panel(transfer, setup=worlds.setup)
    for panel in (kept, cleaned):
        click(panel, "Run")
        open_tab(panel, "Runs")
        control(panel, "Show run").value = panel.history[0].id
        click(panel, "Roll back")
    assert [bank.balances()["bob"] for bank in banks + worlds.banks] == [0, 100, 100, 100]
    assert "whose world is gone" in text_of(cleaned) and control(cleaned, "Roll back").disabled


def test_closing_the_panel_finishes_a_run_that_a_fault_left_stuck(worlds):
    Panel(transfer, setup=worlds.setup, faults=STUCK).close()
    assert (worlds.banks[0].balances()["alice"], worlds.open) == (500, [False])


def test_the_world_of_a_run_that_stays_stuck_outlives_the_panel(worlds):
    panel = Panel(transfer, setup=worlds.setup, faults=STUCK)
    worlds.banks[0].reverse = None
    panel.close()
    assert worlds.open == [True]
    del worlds.banks[0].reverse
    assert nbsaga.history[panel.run.id].rollback().status == "rolled_back"
    assert worlds.open == [False]


def test_a_setup_or_an_observe_that_is_defined_again_takes_effect():
    cell = (
        "def fresh(): return {{'bank': Bank(), 'amount': {0}}}\ndef look(world): return {0}, balances(world)"
    )
    notebook = {"Bank": Bank, "balances": balances}
    exec(cell.format(1), notebook)
    panel = Panel(transfer, setup=notebook["fresh"], observe=notebook["look"])
    click(panel, "Check")
    exec(cell.format(2), notebook)
    click(panel, "Run")
    assert panel.states[1] == (2, {"alice": 498, "bob": 2}) and panel.report is None


def test_setups_that_one_loop_defines_stay_apart():
    notebook = {"Bank": Bank, "Panel": Panel, "transfer": transfer, "panels": []}
    loop = "for n in (1, 2):\n def fresh(n=n): return {'bank': Bank(), 'amount': n}\n"
    exec(loop + " panels.append(Panel(transfer, setup=fresh))", notebook)
    click(notebook["panels"][0], "Run")
    assert control(notebook["panels"][0], "amount").value == 1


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


def test_without_a_setup_observe_can_ask_for_a_default():
    panel = Panel(transfer, {"bank": Bank()}, observe=lambda world: (list(world), world["amount"]))
    click(panel, "Run")
    assert panel.states[1] == (["bank"], 100)


def test_without_a_setup_the_params_themselves_can_be_the_state():
    @nbsaga.saga
    async def add(step, rows):
        await step.do("add", lambda: rows.append(1))

    panel = Panel(add, {"rows": []}, observe=lambda world: world)
    click(panel, "Run")
    assert panel.states == ({"rows": []}, {"rows": [1]}) and "rows [] → [1]" in text_of(panel)


def test_a_change_in_a_large_state_or_a_table_is_shown(worlds):
    def observe(world):
        table = pd.DataFrame({"balance": balances(world)})
        return {**dict.fromkeys(range(5000), 0), "accounts": table}

    panel = Panel(transfer, setup=worlds.setup, observe=observe)
    assert "500 → 400" in text_of(panel)
    assert len(html_of(panel)) < 50_000


@pytest.mark.parametrize(
    "state", [lambda rows: pd.DataFrame({"name": rows}), lambda rows: {"db": {"users": ["x" * 70, *rows]}}]
)
def test_a_change_that_the_short_form_of_a_value_hides_is_spelt_out(state):
    @nbsaga.saga
    async def add(step, rows):
        await step.do("add", lambda: rows.append("carol"))

    panel = Panel(add, setup=lambda: {"rows": ["ann"]}, observe=lambda world: state(world["rows"]))
    assert "carol" in text_of(panel)


def test_a_nested_state_has_a_row_for_each_value(worlds):
    panel = Panel(transfer, setup=worlds.setup, observe=lambda world: {"bank": balances(world)})
    assert "bank › alice 500 → 400 bank › bob 0 → 100" in text_of(panel)


def test_the_rest_of_the_panels_cell_is_not_in_the_times_of_its_first_run(worlds):
    async def main():
        panel = Panel(transfer, setup=worlds.setup)
        time.sleep(0.2)  # long enough for the run to be drawn before it has begun
        cell_ended = panel.run._journal.now()
        return await panel.settled(), cell_ended

    panel, cell_ended = asyncio.run(main())
    assert panel.run._journal.events[0].time >= cell_ended
    assert pretty(panel.run).splitlines()[-1] in text_of(panel)


def test_an_error_in_setup_shows_and_the_panel_goes_on(worlds):
    broken = [True]

    def setup():
        if broken:
            raise OSError("no database")
        return worlds.setup()

    panel = Panel(transfer, setup=lambda: setup())
    assert re.search(
        r'OSError: no database in setup, line \d+: raise OSError\("no database"\)', text_of(panel)
    )
    broken.clear()
    click(panel, "Run")
    assert panel.run.status == "complete" and "no database" not in text_of(panel)


def test_an_error_in_a_library_names_the_line_of_setup_that_called_it():
    def setup():
        yield json.loads("{")

    assert 'yield json.loads("{")' in text_of(Panel(transfer, setup=setup))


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


def test_check_gives_observe_the_world_without_the_typed_params(worlds):
    panel = Panel(transfer, setup=worlds.setup, observe=lambda world: [b.balances() for b in world.values()])
    control(panel, "amount").value = 7
    click(panel, "Check")
    assert panel.report.ok and worlds.banks[2].balances()["bob"] % 7 == 0


def test_a_report_stays_through_toggles_and_goes_when_a_param_changes(worlds):
    panel = Panel(transfer, setup=worlds.setup, observe=balances)
    click(panel, "Check")
    control(panel, "credit").value = True
    assert "passed" in open_tab(panel, "Report")
    control(panel, "amount").value = 7
    assert panel.report is None and "passed" not in text_of(panel)


def test_the_line_to_copy_carries_the_setup_and_says_what_it_lacks():
    @nbsaga.saga
    async def approved(step, bank, amount=100):
        await step.wait_for_event("approval", type="approved")
        await step.do("pay", lambda: None)

    panel = Panel(approved, setup=fresh_bank, faults="pay")
    assert "--fail pay --virtual-time --setup fresh_bank" in text_of(panel) and "lacks" not in text_of(panel)
    control(panel, "amount").value = 7
    click(panel, "Send event")
    assert "It lacks amount=7, the event 'approved'." in text_of(panel)
    assert "It lacks the setup." in text_of(Panel(transfer, setup=Worlds().setup, faults="debit"))


def test_check_sends_the_events_that_were_sent_from_the_panel(worlds):
    @nbsaga.saga
    async def approved(step, bank):
        await step.wait_for_event("approval", type="approved")
        await transfer.__wrapped__(step, bank)

    panel = Panel(approved, setup=worlds.setup, observe=balances)
    click(panel, "Terminate", "Check")
    assert "Click Run and Send event first" in text_of(panel) and "events=" not in text_of(panel)
    click(panel, "Run", "Send event", "Check")
    assert panel.report.ok


def test_a_check_that_can_prove_nothing_says_why(worlds):
    panel = Panel(transfer, setup=worlds.setup)
    click(panel, "Check")
    assert panel.report is None and "observe" in text_of(panel)


def test_check_two_runs_finds_a_race_that_reproduces_with_the_typed_params():
    @nbsaga.saga
    async def buy(step, shop, amount=1):
        left = await step.do("look", lambda: shop["stock"])
        await step.do(
            "take", lambda: shop.update(stock=left - amount), rollback=lambda: shop.update(stock=left)
        )

    def setup():
        return {"shop": {"stock": 5}}

    def observe(world):
        return world["shop"]

    panel = Panel(buy, {"amount": 2}, setup=setup, observe=observe)
    click(panel, "Check")
    assert panel.report.ok
    click(panel, "Check two runs")
    race = panel.report.findings[0]
    assert race.kind == "race" and "stock is 3 instead of 1" in race.sentence
    assert eval(race.reproduce, {**locals(), "nbsaga": nbsaga}).findings[0].sentence == race.sentence
