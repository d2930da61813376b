"""The panel as its user meets it: in JupyterLab and in Notebook 7, by mouse and keyboard."""

import json
import re
import shutil

import pytest
from lab import ROOT
from playwright.sync_api import expect

pytestmark = [pytest.mark.browser, pytest.mark.kernel]

HOSTILE = "<img src=x onerror=window.hacked=1>"
WIDGET_SETTINGS = "@jupyter-widgets/jupyterlab-manager/plugin"

FITS = """() => [...document.querySelectorAll('.nbsaga-row')].filter(row => row.offsetWidth).every(row => {
    const part = name => row.querySelector(`.nbsaga-${name}`), right = of => of.getBoundingClientRect().right;
    return part('track').offsetWidth >= 175 && part('name').scrollWidth <= part('name').clientWidth
        && right(part('rollback')) <= Math.min(innerWidth, right(row) + 1);
})"""
# The word in the rollback's shade is left of the axis's end, or has wrapped out of sight.
LABELS_ARE_APART = """() => [...document.querySelectorAll('.nbsaga-timeline [style*="float:right"] + span')]
    .filter(word => word.offsetWidth).map(word => [word, word.parentNode.parentNode.lastChild])
    .map(pair => pair.map(each => each.getBoundingClientRect()))
    .map(([word, end]) => word.right <= end.left || word.top >= end.bottom - 1)"""
FIRST_ROW = """index => {
    const timeline = [...document.querySelectorAll('.nbsaga-timeline')].filter(each => each.offsetWidth)[index];
    const {x, y} = timeline.querySelector('.nbsaga-name').getBoundingClientRect();
    return [x + 9, y + 9];
}"""
# Two clicks by the mouse can be over half a second apart on a busy machine.
DOUBLE_CLICK = "button => { button.click(); button.click() }"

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
        expect(panel.root.locator(".nbsaga-reproduce")).to_contain_text("--fail credit --virtual-time")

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

        panel.root.get_by_label("amount").fill("12.75")
        panel.root.get_by_label("amount").press("Enter")
        expect(panel.root.locator(".nbsaga-changed")).to_have_text("487.25")
        panel.click("Check")
        expect(panel.root.locator(".nbsaga-report")).to_contain_text("passed")
        assert panel.root.get_by_role("combobox", name="Kind of fault").count() == 4
        assert panel.root.get_by_role("combobox", name="Attempts it hits").count() == 4

        notebook.page.evaluate("jupyterapp.shell.currentWidget.sessionContext.restartKernel()")
        expect(notebook.page.get_by_text("Run the cell for its controls")).to_be_visible()
        expect(notebook.page.locator(".jupyter-widgets-disconnected:visible")).to_have_count(0)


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


def test_double_clicks_count_once_enter_sends_and_cells_run_meanwhile(lab):
    source = """
%%saga expense --panel -o panel
first = await step.wait_for_event("manager", type="approved")
first, await step.wait_for_event("finance", type="approved")
"""
    slow = "%%saga pay --panel\nawait step.do('pay', lambda: time.sleep(0.7))"
    report = "print('so far', [run.status for run in nbsaga.history])"
    with lab.new("%load_ext nbsaga\nimport time", source.strip(), slow, report) as notebook:
        notebook.run_all()
        panel, blocking = notebook.panel(), notebook.panel(1)
        blocking.button("Run").evaluate(DOUBLE_CLICK)
        blocking.expect_status("complete")
        panel.run("Run")
        panel.button("Send event").evaluate(DOUBLE_CLICK)
        expect(panel.verdict).to_contain_text("finance: waiting")
        notebook.run_cell(3)
        expect(notebook.page.get_by_text("so far ['complete', 'running']")).to_be_visible()
        notebook.page.wait_for_timeout(500)
        panel.root.get_by_placeholder("Payload").press_sequentially('{"by": "carol"}\n')
        expect(panel.verdict).to_contain_text("(None, {'by': 'carol'})")


def test_an_opened_row_stays_open_and_names_and_bars_have_room_at_any_width(lab):
    body = """
for n in (1, 2):
    await step.do(f"replicate-customer-table-to-eu-west-{n}", lambda: "copied", rollback=lambda: None)
await step.do("poll", lambda: 1 / 0, config={"retries": {"limit": 9999, "delay": 0.1, "backoff": "constant"}})
"""
    cells = f"%%saga a --background -o run{body}", f"%%saga b --panel -o panel{body}"
    with lab.new("%load_ext nbsaga", *cells, "run.terminate(); panel.run.terminate()") as notebook:
        for index in range(3):
            notebook.run_cell(index)
        notebook.panel().click("Run")
        timelines = notebook.page.locator(".nbsaga-timeline:visible")
        expect(timelines).to_have_count(2)
        # From then on the rows keep their heights.
        expect(timelines).to_contain_text([re.compile(r"\d attempts.*ZeroDivisionError")] * 2)
        for index, timeline in enumerate(timelines.all()):
            # By its place, since the element is replaced several times a second, also during this slow click.
            notebook.page.mouse.click(*notebook.page.evaluate(FIRST_ROW, index), delay=300)
            expect(timeline).not_to_have_text(timeline.text_content())
            expect(timeline.get_by_text("'copied'").first).to_be_visible()
        notebook.run_cell(3)
        for timeline in timelines.all():
            expect(timeline).to_contain_text("rolled back")
            expect(timeline.locator("details[open]")).to_have_count(1)
        for width in (600, 960, 1400):
            notebook.page.set_viewport_size({"width": width, "height": 1400})
            notebook.page.wait_for_function(FITS)
            assert notebook.page.evaluate(LABELS_ARE_APART) == [True, True]
