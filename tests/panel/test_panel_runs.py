"""The buttons: with no loop, on a loop, and from another thread."""

import asyncio
import gc
import sqlite3
import sys
import threading
import weakref

import pytest
from panel_driver import Bank, click, control, field, labelled, open_tab, text_of, transfer

import nbsaga
from nbsaga import Panel


@pytest.fixture
def bank():
    return Bank()


@pytest.fixture
def panel(bank):
    return Panel(transfer, {"bank": bank})


@nbsaga.saga
async def gated(step, log, gate):
    await step.do("first", lambda: log.append("first"), rollback=lambda: log.append("undo first"))
    await step.do("second", gate.wait, rollback=lambda: nbsaga.sleep(0.01))


@nbsaga.saga
async def expense(step):
    first = await step.wait_for_event("approval", type="approved")
    return first, await step.wait_for_event("receipt", type="filed", timeout="1 hour")


def test_step_goes_one_attempt_at_a_time_through_a_rollback(panel, bank):
    panel.faults = "credit:lost-reply"
    seen = []
    for _ in range(4):
        click(panel, "Step")
        seen.append((bank.calls[-1], panel.run.status))
    assert seen == [
        ("post alice", "paused"),
        ("post bob", "paused"),
        ("reverse bob", "paused"),
        ("reverse alice", "rolled_back"),
    ]
    assert len(bank.calls) == 4


def test_pause_with_no_live_run_holds_the_next_run_or_rollback(panel, bank):
    click(panel, "Pause")
    assert "starts paused" in text_of(panel)
    click(panel, "Run")
    assert (panel.run.status, bank.calls) == ("paused", [])
    click(panel, "Resume", "Pause", "Roll back", "Step")
    assert (panel.run.status, bank.calls[2:]) == ("paused", ["reverse bob"])
    click(panel, "Resume")
    assert bank.balances() == {"alice": 500, "bob": 0}


def test_roll_back_undoes_a_complete_run_once(panel, bank):
    assert control(panel, "Roll back").disabled
    click(panel, "Run", "Roll back", "Roll back")
    assert bank.calls == ["post alice", "post bob", "reverse bob", "reverse alice"]
    assert control(panel, "Roll back").disabled


@pytest.mark.parametrize("button", ["Roll back", "Step"])
def test_a_stuck_run_is_finished_from_a_button(panel, bank, button):
    panel.faults = ["credit", "undo:debit"]
    click(panel, "Run")
    assert bank.balances()["alice"] == 400
    click(panel, button)
    assert (panel.run.status, bank.balances()["alice"], len(panel.history)) == ("rolled_back", 500, 1)


def test_a_stuck_run_stays_reachable_after_later_runs(panel, bank):
    panel.faults = ["credit", "undo:debit"]
    click(panel, "Run", "Reset faults", "Run", "Run")
    gc.collect()
    assert f"Another run is stuck: {panel.history[0].id} still owes 'debit'" in text_of(panel)
    click(panel, "Show stuck run", "Roll back")
    assert [run.status for run in panel.history] == ["rolled_back", "complete", "complete"]
    assert bank.balances() == {"alice": 300, "bob": 200}
    assert "is stuck" not in text_of(panel)


def test_finish_all_leaves_the_complete_run_alone(panel, bank):
    panel.faults = ["credit", "undo:debit"]
    click(panel, "Run", "Run", "Reset faults", "Run")
    assert "2 other runs are stuck" in text_of(panel)
    click(panel, "Finish all")
    assert bank.balances() == {"alice": 400, "bob": 100}


def test_an_earlier_complete_run_is_undone_once_it_is_chosen(panel, bank):
    for amount in range(1, 15):
        control(panel, "amount").value = amount
        click(panel, "Run")
    gc.collect()
    open_tab(panel, "Runs")
    control(panel, "Show run").value = panel.history[0].id
    assert panel.history[0].id in open_tab(panel, "Timeline")
    click(panel, "Roll back")
    assert bank.balances()["bob"] == sum(range(2, 15))
    assert "rolled back" in open_tab(panel, "Timeline") and control(panel, "Roll back").disabled


def test_a_stuck_run_names_the_panels_button(panel):
    panel.faults = ["credit", "undo:debit"]
    click(panel, "Run")
    assert "To finish, click Roll back" in text_of(panel) and ".rollback()" not in text_of(panel)


def test_a_refused_rollback_shows_why_and_a_command_that_works():
    @nbsaga.saga
    async def save(step):
        await step.enter(memoryview(b""))
        await step.do("write", lambda: None, rollback=lambda: None)

    panel = Panel(save)
    click(panel, "Run", "Roll back")
    assert "was not rolled back: what it entered with step.enter is closed" in text_of(panel)
    assert f"in a cell: nbsaga.history['{panel.run.id}'].rollback(force=True)" in text_of(panel)


def test_step_is_disabled_while_the_run_waits_for_an_event(bank):
    @nbsaga.saga
    async def approved(step):
        await step.do("ask", lambda: None)
        await step.wait_for_event("approval", type="approved")
        await transfer.__wrapped__(step, bank)

    panel = Panel(approved)
    click(panel, "Step")
    assert control(panel, "Step").disabled
    click(panel, "Step", "Step", "Send event")
    assert (panel.run.status, bank.calls) == ("paused", [])
    click(panel, "Step")
    assert bank.calls == ["post alice"]


def test_terminate_rolls_back_and_a_double_click_does_not_stop_the_walk():
    async def main():
        log = []
        panel = Panel(gated, {"log": log, "gate": asyncio.Event()})
        click(panel, "Run")
        await asyncio.sleep(0.01)
        while not panel.run._journal.ended:
            click(panel, "Terminate")
            await asyncio.sleep(0.001)
        return panel.run.status, log

    assert asyncio.run(main()) == ("rolled_back", ["first", "undo first"])


def test_stop_rollback_leaves_the_undos_owed(panel):
    panel.faults = "credit"
    assert not labelled(panel, "Stop rollback")
    click(panel, "Step", "Step", "Step", "Stop rollback")
    assert (panel.run.status, panel.run.owed) == ("stuck", [("debit", 1)])


def test_a_burst_of_clicks_starts_one_run():
    async def main():
        log, gate = [], asyncio.Event()
        panel = Panel(gated, {"log": log, "gate": gate})
        for _ in range(5):
            click(panel, "Run", "Run", "Roll back")
            await asyncio.sleep(0)
        assert control(panel, "Run").disabled
        gate.set()
        await panel.settled()
        assert not control(panel, "Run").disabled
        return log, [run.status for run in panel.history]

    assert asyncio.run(main()) == (["first"], ["complete"])


def test_a_click_on_another_thread_runs_on_the_panels_loop():
    @nbsaga.saga
    async def insert(step, db):
        return await step.do("query", lambda: db.execute("select 7").fetchone())

    async def main():
        db = sqlite3.connect(":memory:")
        panel = Panel(insert, {"db": db})
        await asyncio.to_thread(click, panel, "Run")
        await panel.settled()
        db.close()
        return panel.run.result()

    assert asyncio.run(main()) == (7,)


def test_with_no_loop_another_thread_can_terminate_the_run():
    log, began = [], threading.Event()

    class Gate:
        async def wait(self):
            began.set()
            await asyncio.Event().wait()

    panel = Panel(gated, {"log": log, "gate": Gate()})
    thread = threading.Thread(target=lambda: began.wait(30) and click(panel, "Terminate"))
    thread.start()
    click(panel, "Run")
    thread.join()
    assert log == ["first", "undo first"]


def test_a_panel_outlives_the_loop_that_it_was_made_on(bank):
    async def make():
        return Panel(transfer, {"bank": bank})

    panel = asyncio.run(make())
    click(panel, "Run")
    assert panel.run.status == "complete"


def test_the_timeline_moves_while_a_plain_callable_blocks_the_loop():
    seen = threading.Event()

    @nbsaga.saga
    async def slow(step):
        return await step.do("blocking", lambda: seen.wait(30))

    panel = Panel(slow)
    page = panel.children[-1].children[0]
    page.observe(lambda change: "running" in change["new"] and seen.set(), "value")
    click(panel, "Run")
    assert panel.run.output is True


@pytest.mark.parametrize("virtual_time", [True, False])
@pytest.mark.parametrize(
    ("typed", "payload"),
    [('{"ok": true}', {"ok": True}), (" (1, None) ", (1, None)), ("fine by me", "fine by me"), ("", None)],
)
def test_a_run_waits_for_the_event_that_the_panel_sends(virtual_time, typed, payload):
    panel = Panel(expense, virtual_time=virtual_time)
    assert not labelled(panel, "Send event")
    click(panel, "Run", "Pause", "Resume")
    assert control(panel, "Waiting for").value == "approved"
    field(panel, "Payload").value = typed
    click(panel, "Send event")
    assert (control(panel, "Waiting for").value, field(panel, "Payload").value) == ("filed", "")
    click(panel, "Send event")
    assert panel.run.output == (payload, None)


def test_on_virtual_time_a_wait_times_out_by_a_button_or_a_fault():
    panel = Panel(expense, virtual_time=True)
    click(panel, "Run", "Time out")
    assert isinstance(panel.run.error, nbsaga.StepTimeoutError)
    control(panel, "approval").value = True
    click(panel, "Run")
    assert isinstance(panel.run.error, nbsaga.StepTimeoutError) and not panel.run.unfired


def test_time_out_ends_the_wait_that_is_chosen_and_no_other():
    @nbsaga.saga
    async def both(step):
        waits = [step.wait_for_event(name, type=name, timeout=f"1 {name}") for name in ("hour", "day")]
        return await asyncio.gather(*waits, return_exceptions=True)

    panel = Panel(both, virtual_time=True)
    click(panel, "Run")
    control(panel, "Waiting for").value = "day"
    click(panel, "Time out")
    assert control(panel, "Waiting for").options == ("hour",)
    click(panel, "Send event")
    assert list(map(type, panel.run.output)) == [type(None), nbsaga.StepTimeoutError]


def test_clicks_on_step_during_a_slow_action_do_not_add_up(bank):
    @nbsaga.saga
    async def slow(step, gate):
        await step.do("slow", gate.wait)
        await transfer.__wrapped__(step, bank)

    async def main():
        panel = Panel(slow, {"gate": (gate := asyncio.Event())})
        for _ in range(4):
            click(panel, "Step")
            await asyncio.sleep(0.005)
        gate.set()
        await panel.settled()
        return bank.calls[:]

    assert asyncio.run(main()) == ["post alice"]


def test_the_tabs_show_the_frames_and_the_runs(panel):
    assert open_tab(panel, "Steps").startswith("Nothing has run yet.")
    panel.faults = "credit"
    click(panel, "Run", "Run")
    assert "credit 1 do 2 2 1 failed" in open_tab(panel, "Steps")
    assert "debit 1 undo 1 ok" in open_tab(panel, "Attempts")
    assert "rollback_started" in open_tab(panel, "Journal")
    assert "History of 2 runs" in open_tab(panel, "Runs")


def test_a_frame_spells_out_control_characters_and_rounds_durations():
    @nbsaga.saga
    async def odd(step):
        await step.sleep("<b>\u202egnp.exe", "90 minutes")

    panel = Panel(odd, setup=dict)
    text = open_tab(panel, "Steps")
    assert r"<b>\u202egnp.exe 1 sleep" in text and " 1 h 30 min " in text


def test_closing_the_panel_rolls_back_the_run_that_nothing_could_steer(panel, bank):
    click(panel, "Step")
    panel.close()
    assert (panel.run.status, bank.balances()["alice"]) == ("rolled_back", 500)


def test_earlier_runs_with_nothing_to_undo_do_not_pin_their_outputs():
    made = []

    def make():
        made.append(weakref.ref(output := Bank()))
        return output

    @nbsaga.saga
    async def build(step):
        await step.do("make", make)

    panel = Panel(build)
    click(panel, "Run", "Run", "Run")
    gc.collect()
    assert [ref() is not None for ref in made] == [False, False, True]
    assert len(panel.history.steps) == 3


def test_one_click_too_many_on_step_does_not_start_another_real_run(panel, bank):
    click(panel, *["Step"] * 5)
    assert (bank.calls, control(panel, "Step").disabled) == (["post alice", "post bob"], True)
    click(panel, "Pause", "Step")
    assert bank.calls[2:] == ["post alice"]


def test_a_new_panel_names_the_run_that_an_earlier_one_left_paused(panel, bank):
    click(panel, "Step")
    later = Panel(transfer, {"bank": bank})
    assert f"is still paused. To end and undo it: nbsaga.history['{panel.run.id}'].terminate()" in text_of(
        later
    )
    click(panel, "Terminate")
    click(later, "Run")
    assert "before this panel" not in text_of(later)


def test_each_panel_shows_what_its_own_run_printed_and_gives_stdout_back(capsys):
    @nbsaga.saga
    async def speak(step, word):
        await step.do("say", lambda: print(word, "<b>"), rollback=lambda: print("un" + word), thread=True)
        await step.wait_for_event("hold", type="go")

    async def main():
        stdout = sys.stdout
        first, second = Panel(speak, {"word": "one"}), Panel(speak, {"word": "two"})
        for button in ("Run", "Terminate"):
            for panel in (first, second):
                click(panel, button)
                print("elsewhere")
                await panel.settled()
        assert sys.stdout is stdout
        return [text_of(panel).rpartition("printed ")[2] for panel in (first, second)]

    assert asyncio.run(main()) == ["one <b> unone", "two <b> untwo"]
    assert capsys.readouterr().out.count("elsewhere") == 4


def test_a_terminal_is_not_flooded_with_timelines(panel, capsys):
    panel._ipython_display_()
    click(panel, "Run")
    assert "complete" not in capsys.readouterr().out and "printed" not in text_of(panel)


def test_runs_tab_works_once_the_history_is_cleared(panel):
    click(panel, "Run")
    panel.history.clear()
    assert "History of 0 runs" in open_tab(panel, "Runs")
    assert "TraitError" not in text_of(panel)


def test_a_closed_panel_shows_that_it_is_closed(panel, capsys):
    panel.close()
    panel._ipython_display_()
    assert "is closed" in capsys.readouterr().out
