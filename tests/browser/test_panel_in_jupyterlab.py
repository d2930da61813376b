"""The panel as its user meets it: in JupyterLab, by mouse and keyboard."""

import json
import shutil

import pytest
from lab import ROOT
from playwright.sync_api import expect

pytestmark = [pytest.mark.browser, pytest.mark.kernel]

HOSTILE = "<img src=x onerror=window.hacked=1>"
WIDGET_SETTINGS = "@jupyter-widgets/jupyterlab-manager/plugin"

BANK = "import nbsaga\nfrom panel_driver import *\nbank = Bank()"
PANEL = "panel = nbsaga.Panel(transfer, {'bank': bank}, observe=balances)\npanel"


def test_the_quickstart_panel_fails_steps_and_finishes_a_rollback(lab):
    shutil.copy(ROOT / "notebooks" / "quickstart.ipynb", lab.folder)
    with lab.open("quickstart.ipynb") as notebook:
        notebook.run_all()
        panel = notebook.panel()
        panel.expect_status("complete")

        panel.toggle("credit").check()
        panel.expect_status("rolled back")
        panel.run("Run")
        assert panel.undo_order() == ["credit", "debit"]
        expect(panel.root.locator(".nbsaga-reproduce")).to_have_text("--fail credit --virtual-time")

        panel.run("Step")
        expect(panel.verdict).to_contain_text("1 step finished")
        for undone, order in (("0 of 2", []), ("1 of 2", ["credit"])):
            panel.click("Step")
            expect(panel.verdict).to_contain_text(undone)
            panel.expect_status("paused")
            assert panel.undo_order() == order
        panel.click("Step")
        panel.expect_status("rolled back")

        panel.toggle("undo debit").check()
        panel.expect_status("stuck")
        expect(panel.root.locator(".nbsaga-changed")).to_have_text("400")
        panel.click("Roll back")
        panel.expect_status("rolled back")
        expect(panel.root.locator(".nbsaga-state")).to_contain_text("The state is what it was")
        # The panel's stylesheet must leave the timeline's own elements alone.
        expect(panel.root.locator(".nbsaga-bar").first).to_be_visible()

        panel.click("Check")
        expect(panel.root.locator(".nbsaga-report")).to_be_visible()


def test_hostile_text_stays_text(lab):
    source = f"""
import nbsaga
def fail():
    raise ValueError({HOSTILE!r})

@nbsaga.saga(name={HOSTILE!r})
async def hostile(step, seen):
    await step.do({HOSTILE!r}, lambda: seen.update({{{HOSTILE!r}: {HOSTILE!r}}}) or {HOSTILE!r}, rollback=fail)
    await step.do({"pay $5 or $10 " + HOSTILE!r}, lambda: None)
    await step.wait_for_event("wait", type={HOSTILE!r})
    await step.do("fail", fail)

nbsaga.Panel(hostile, setup=lambda: {{"seen": {{}}}}, observe=lambda world: world["seen"], faults={HOSTILE + "?"!r})
"""
    with lab.new(source) as notebook:
        notebook.run_all()
        panel = notebook.panel()
        panel.click("Send event")
        panel.expect_status("stuck")
        expect(panel.root.locator(".nbsaga-name").first).to_have_text(HOSTILE)
        expect(panel.toggle(HOSTILE)).to_be_visible()
        expect(panel.root.locator("label", has_text="pay")).to_have_text(f"pay $5 or $10 {HOSTILE}")
        for title, view in (
            ("Steps", "frame"),
            ("Attempts", "frame"),
            ("Journal", "frame"),
            ("Runs", "history"),
        ):
            panel.open_tab(title)
            expect(panel.root.locator(f".nbsaga-{view}:visible")).to_contain_text(HOSTILE)
        panel.click("Run")
        expect(panel.root.locator(".nbsaga-stuck")).to_contain_text(HOSTILE)
        assert notebook.page.locator(".jp-OutputArea img, .jp-OutputArea mjx-container").count() == 0
        assert notebook.page.evaluate("window.hacked") is None


def test_a_sensitive_value_is_nowhere_in_the_saved_notebook(lab):
    source = """
import nbsaga

@nbsaga.saga
async def login(step, vault, password, pin):
    token = await step.do("login", lambda: vault.setdefault("token", f"{password}/{pin}"), sensitive=True)
    await step.do("use", lambda: f"used {token}")
    await step.do("measure", lambda: f"length {len(token)}")

params = {"password": "nevig-terces"[::-1], "pin": 987000 + 654}
nbsaga.Panel(login, params, setup=lambda: {"vault": {}}, observe=lambda world: world["vault"])
"""
    lab.configure(WIDGET_SETTINGS, {"saveState": True})
    try:
        with lab.new(source) as notebook:
            notebook.run_all()
            panel = notebook.panel()
            expect(panel.root).to_contain_text("length 19")
            field = panel.root.get_by_label("password")
            field.fill("secret-typed-in")
            field.press("Enter")
            expect(panel.root).to_contain_text("length 22")
            for title in ("Steps", "Attempts", "Journal"):
                panel.open_tab(title)
                expect(panel.root.locator(".nbsaga-frame:visible")).to_be_visible()
            saved = notebook.save()
    finally:
        lab.configure(WIDGET_SETTINGS, {})
    assert "length 22" in json.dumps(json.loads(saved)["metadata"]["widgets"])
    assert [secret for secret in ("secret-given", "secret-typed", "987654") if secret in saved] == []


def test_the_last_timeline_is_saved_and_the_panel_outlives_a_reload(lab):
    with lab.new(BANK, PANEL) as notebook:
        notebook.run_all()
        panel = notebook.panel()
        panel.toggle("credit").check()
        panel.run("Run")
        panel.expect_status("rolled back")
        expect(notebook.page.locator(".nbsaga-status", has_text="rolled back")).to_have_count(2)
        expect(notebook.page.locator(".nbsaga-timeline:visible")).to_have_count(1)
        notebook.save()

        notebook.page.goto(notebook.url)
        notebook.wait_until_idle()
        panel.toggle("credit").uncheck()
        panel.run("Run")
        panel.expect_status("complete")
        expect(notebook.page.locator(".nbsaga-timeline:visible")).to_have_count(1)
    with lab.open(notebook.path.name) as reopened:
        expect(reopened.page.locator(".nbsaga-status:visible")).to_contain_text("rolled back")
        expect(reopened.page.locator(".nbsaga-state")).to_be_visible()
        lost_widget = reopened.page.get_by_text("model not found")
        expect(lost_widget).to_be_attached()
        expect(lost_widget).to_be_hidden()
        expect(reopened.page.get_by_text("Run the cell for its controls")).to_be_visible()


def test_cells_run_while_a_run_waits_for_its_event(lab):
    source = """
%%saga expense --panel -o panel
await step.wait_for_event("approval", type="approved")
"""
    with lab.new(
        "%load_ext nbsaga", source.strip(), "print('it is', panel.run and panel.run.status)"
    ) as notebook:
        notebook.run_all()
        panel = notebook.panel()
        panel.run("Run")
        notebook.run_cell(2)
        expect(notebook.page.get_by_text("it is running")).to_be_visible()
        panel.root.get_by_placeholder("Payload").fill('{"by": "carol"}')
        panel.click("Send event")
        expect(panel.verdict).to_contain_text("{'by': 'carol'}")
