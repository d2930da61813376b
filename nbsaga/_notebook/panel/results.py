"""The tabs under the controls: a run's timeline and frames, the panel's runs, and a check's report."""

import re
from collections.abc import Callable
from datetime import datetime, timedelta
from typing import Any

import ipywidgets as widgets

from nbsaga._checker.states import secrets_in
from nbsaga._engine import REDACTED
from nbsaga._notebook.live import keeping_rows_open
from nbsaga._notebook.panel.fault_list import listed
from nbsaga._notebook.panel.notices import error_notice
from nbsaga._notebook.panel.parts import Parts
from nbsaga._notebook.panel.runner import Runner
from nbsaga._notebook.panel.saved_copy import SavedCopy
from nbsaga._notebook.panel.state_view import state_html
from nbsaga._notebook.panel.trial import Trial
from nbsaga._run import Run
from nbsaga._views import markup
from nbsaga._views.markup import BLUE, GREY, MONO, MUTED, count, div, escape, span, tint, view
from nbsaga._views.timeline import Timeline
from nbsaga._views.trace import Trace

_FRAMES = ("Steps", "Attempts", "Journal")
_ROWS_AT_EACH_END = 50
_SMALL = f"{MUTED};font-size:12px"


class Results:
    """A frame is drawn only while its tab is open."""

    def __init__(self, parts: Parts, runner: Runner, saved_copy: SavedCopy, has_secrets: bool) -> None:
        self._runner, self._saved_copy, self._has_secrets = runner, saved_copy, has_secrets
        self._titles = ["Timeline", *_FRAMES, "Runs"] + ["Report"] * runner.has_setup
        self._pages = {title: parts.html() for title in self._titles}
        self._choice = parts.make(widgets.Dropdown, "nbp-param", "nbp-choice", description="Show run")
        self._choice.observe(self._take_choice, "value")
        self._is_offering = False
        self._job: str | None = None
        self._made: dict[str, tuple[tuple[object, ...], Any]] = {}
        runs = parts.make(widgets.VBox, children=[self._choice, self._pages["Runs"]])
        self.box = parts.make(widgets.Tab, children=list({**self._pages, "Runs": runs}.values()))
        for index, title in enumerate(self._titles):
            self.box.set_title(index, title)
        self.box.observe(lambda _: runner.changed(), "selected_index")

    def choose(self, run: Run[Any]) -> None:
        self._runner.command(self._runner.choose, run)
        self.box.selected_index = 0

    def draw(self) -> None:
        runner, (run, trial) = self._runner, self._runner.shown
        title = self._titles[self.box.selected_index or 0]
        was, self._job = self._job, runner.job
        if self._job not in (None, was) and (self._job == "check") != (title == "Report"):
            title = "Report" if self._job == "check" else "Timeline"
            self.box.selected_index = self._titles.index(title)
        self._has_secrets |= runner.latest is not None and runner.latest.execution.has_secrets
        if runner.has_setup:
            self._pages["Report"].value = self._report()
        if run is None:
            text = "Nothing has run yet. Click Run, or Step to go one attempt at a time."
            text = "Starting…" if runner.job == "run" else text
            self._saved_copy.update(_placeholder(text), text)
            for page in {"Timeline", title} - {"Report"}:
                self._pages[page].value = _placeholder(text)
            return
        html, text = self._timeline(run, trial)
        self._pages["Timeline"].value = keeping_rows_open(html, run._journal)
        self._saved_copy.update(html, text)
        if title == "Runs":
            self._offer_runs(run)
        elif title in _FRAMES:
            owner = "panel.run" if trial is runner.latest else f"panel.history[{run.id!r}]"
            version = run._journal, len(run._journal.events), owner
            self._pages[title].value = self._kept(title, version, lambda: _frame(run, title.lower(), owner))

    def _kept(self, name: str, version: tuple[object, ...], make: Callable[[], Any]) -> Any:
        """What `make` gave, for as long as the version is the same."""
        if name not in self._made or self._made[name][0] != version:
            self._made[name] = version, make()
        return self._made[name][1]

    def _timeline(self, run: Run[Any], trial: Trial | None) -> tuple[str, str]:
        journal = run._journal

        def draw() -> tuple[str, str]:
            trace = self._kept("trace", (journal, journal.events[0]), lambda: Trace(journal))
            timeline = Timeline(trace.catch_up(), run._handle)
            return timeline.html(button="Roll back") + _unfired(run), timeline.text()

        # A run may wait for its user for days, and is left alone meanwhile.
        is_still = journal.ended or (trial is not None and trial.wants_the_user)
        html, text = self._kept("timeline", (journal, len(journal.events), is_still or object()), draw)
        if trial is not self._runner.latest:
            is_gone = trial is None and run.status == "complete" and self._runner.has_setup
            note = "An earlier run" + ", whose world is gone" * is_gone
            html = div(_SMALL, f"{note}. The Runs tab leads back to the latest.") + html
        if trial is not None and trial.states is not None and not trial.has_news:
            html += self._kept("state", (journal, len(journal.events)), lambda: self._state(trial))
        if trial is not None and trial.printed.text.strip():
            html += _printed(REDACTED if self._has_secrets else trial.printed.text)
        return html, text

    def _state(self, trial: Trial) -> str:
        assert trial.states is not None
        is_secret, is_fresh = None, self._runner.has_setup
        try:
            if self._has_secrets:
                # A world that is not fresh may hold the secrets of earlier runs.
                is_secret = secrets_in([trial.run], [trial.states[0]] * is_fresh) or (lambda _: not is_fresh)
            return state_html(*trial.states, trial.run.status, is_secret)
        except Exception as error:  # the timeline does not depend on the user's __eq__ or __repr__
            return view(error_notice(error, trial.execution.describer), "state")

    def _report(self) -> str:
        report, (done, total) = self._runner.report, self._runner.progress
        if self._runner.job == "check":
            text = f"Checking: {done:,} of {count(total, 'scenario')} tried." if total else "Checking…"
            bar = div(f"height:4px;margin-top:6px;width:{done / max(total, 1):.1%};background-color:{BLUE}")
            return view(markup.banner("running", text + bar, "progress"), "notices")
        if report is None:
            return _placeholder("Click Check to try every failure, and see which undo is wrong.")
        return str(self._kept("report", (id(report), report), report._repr_html_))

    def _offer_runs(self, shown: Run[Any]) -> None:
        history = self._runner.history
        self._pages["Runs"].value = history._repr_html_()
        options = [
            (f"{place + 1} · {markup.status_text(journal.status)} · {journal.run_id}", journal.run_id)
            for place, journal in enumerate(history._journals())
        ]
        self._is_offering = True
        try:
            self._choice.options = tuple(reversed(options))
            self._choice.value = shown.id if shown in history else None
        finally:
            self._is_offering = False

    def _take_choice(self, change: dict[str, Any]) -> None:
        if not self._is_offering and change["new"] is not None:
            self.choose(self._runner.history[change["new"]])


def _placeholder(text: str) -> str:
    return view(div(f"{MUTED};padding:14px 0", text), "placeholder")


def _unfired(run: Run[Any]) -> str:
    if not (run._journal.ended and (unfired := run.unfired)):
        return ""
    text = f"{span(MUTED, 'Did not happen:')} {listed(unfired)}"
    if run.status == "complete" and any(fault.phase == "undo" for fault in unfired):
        text += " An undo runs only after a failure, so fail a step too."
    return view(div("font-size:12px", text), "unfired")


def _printed(text: str) -> str:
    lines = escape(re.sub(r"\x1b\[[0-9;]*m", "", text).strip("\n"))
    style = f"{MONO};white-space:pre-wrap;max-height:150px;overflow:auto;padding:4px 8px;border-radius:4px"
    box = div(f"{style};background-color:{tint(GREY, 0.12)}", lines)
    return view(div(f"{_SMALL};margin-top:8px", "printed") + box, "printed")


def _frame(run: Run[Any], name: str, owner: str) -> str:
    frame = getattr(run, name).drop(columns=["run_id", "saga"])
    note = count(len(frame), "row")
    if len(frame) > 2 * _ROWS_AT_EACH_END:
        frame = frame.iloc[[*range(_ROWS_AT_EACH_END), *range(-_ROWS_AT_EACH_END, 0)]]
        note = f"The first and last {_ROWS_AT_EACH_END} of {note}"
    rows = (list(map(_cell, row)) for row in frame.astype(object).where(frame.notna(), "").to_numpy())
    table = div("overflow:auto;max-height:380px;white-space:nowrap", markup.table(list(frame), rows))
    return view(table + span(_SMALL, f"{note}. As a DataFrame: ") + markup.code(f"{owner}.{name}"), "frame")


def _cell(value: object) -> str:
    if isinstance(value, timedelta):
        value = markup.duration_text(value // timedelta(microseconds=1) * 1000)
    elif isinstance(value, datetime):
        value = f"{value:%Y-%m-%d %H:%M:%S.%f}"[:-3]
    return escape(markup.clip(str(value), 80))
