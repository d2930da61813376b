"""Drawing what a panel's runner is doing: the buttons, the notices and the run that is shown."""

from __future__ import annotations

import threading
from collections.abc import Callable, Iterator
from importlib.resources import files
from typing import Any

import ipywidgets as widgets

from nbsaga._checker.states import IsSecret, secrets_in
from nbsaga._engine import Describer, Journal, running_loop
from nbsaga._notebook.live import keeping_rows_open
from nbsaga._notebook.panel import notices
from nbsaga._notebook.panel.event_bar import EventBar
from nbsaga._notebook.panel.fault_table import FaultTable
from nbsaga._notebook.panel.param_inputs import ParamInputs
from nbsaga._notebook.panel.parts import Parts, show
from nbsaga._notebook.panel.results import Results, placeholder
from nbsaga._notebook.panel.runner import Runner
from nbsaga._notebook.panel.saved_copy import SavedCopy
from nbsaga._notebook.panel.state_view import state_html
from nbsaga._notebook.panel.toolbar import Toolbar
from nbsaga._notebook.panel.trial import Subject, Trial
from nbsaga._notebook.panel.waits import open_waits, wants_the_user
from nbsaga._notebook.unfinished import is_unfinished, unfinished_runs
from nbsaga._run import Run
from nbsaga._step_names import StepNames, WrittenStep
from nbsaga._views import markup
from nbsaga._views.timeline import timeline_html, timeline_text

_STYLES = files(__package__).joinpath("panel.css").read_text(encoding="utf-8")


class Screen:
    """Any thread may draw: the timeline moves on while a plain callable blocks the loop."""

    def __init__(
        self,
        parts: Parts,
        subject: Subject,
        source: StepNames,
        runner: Runner,
        controls: tuple[FaultTable, ParamInputs, Toolbar, EventBar],
        command: Callable[[Callable[[], None]], None],
    ) -> None:
        self._subject = subject
        self._source = source
        self._runner = runner
        self._table, self._params, self._toolbar, self._events = controls
        self._lock = threading.RLock()
        self._is_closed = False
        self._has_secrets = source.has_secrets
        self._latest: Trial | None = None
        self._chosen: tuple[Run[Any], Trial | None] | None = None
        self._moves_seen = 0
        self._events_read = 0
        self._state: tuple[object, str] = (None, "")
        self._report: tuple[object, str] = (None, "")
        self._timeline_version: object = ()
        # Running a panel's cell again takes away the buttons of its paused and stuck runs.
        self._orphans = [run for run in unfinished_runs() if run._journal.saga == subject.saga.name]
        self.saved_copy = SavedCopy()
        self.results = Results(
            parts,
            runner.history,
            has_check=subject.has_setup,
            opened=self.draw,
            chosen=lambda run: command(lambda: self._choose(run)),
        )
        self._faults_note = parts.make(widgets.HTML, "nbp-faults-note")
        self._notices = parts.make(widgets.HTML)
        self._stuck = parts.make(widgets.HTML)
        button = parts.button("Show stuck run", lambda: command(self._choose_stuck_run))
        self._finish = parts.button(
            "Finish all",
            lambda: command(lambda: runner.roll_back(*reversed(self._trials_to_finish()))),
            tooltip="Go on with the rollback of each of these runs, newest first",
        )
        self._stuck_bar = parts.bar(self._stuck, button, self._finish).add_class("nbp-stuck-bar")
        self.children = [
            parts.make(widgets.HTML, value=self._heading()),
            self._table.box,
            self._faults_note,
            self._params.box,
            self._toolbar.box,
            self._events.box,
            self._notices,
            self._stuck_bar,
            self.results.box,
        ]

    def shown(self) -> tuple[Run[Any] | None, Trial | None]:
        """An earlier run has no trial, unless it could still be undone when it was chosen."""
        latest = self._runner.latest
        if self._chosen is not None and latest is self._latest:
            return self._chosen
        return None if latest is None else latest.run, latest

    def draw(self) -> None:
        with self._lock:
            live = self._runner.live
            # Drawing a run that is about to begin would only flicker, and its time would count as the run's.
            if self._is_closed or (live is not None and _is_about_to_begin(live.run)):
                return
            try:
                self._learn_from_latest_run()
                self._draw_controls()
                self._draw_results()
            except Exception as error:  # raised into a callback, it would show nowhere
                self._runner.error = error
            self._draw_notices()

    def close(self) -> None:
        with self._lock:
            self._is_closed = True

    def _heading(self) -> str:
        about = "Each run gets a fresh world." if self._subject.has_setup else "Run calls the real actions."
        title = markup.span("", markup.escape(self._subject.saga.name), class_="nbp-title")
        content = markup.div("margin-bottom:6px", title + markup.span(markup.MUTED, about))
        return f"<style>{_STYLES}{self.saved_copy.hiding_rule}</style>{content}"

    def _choose(self, run: Run[Any]) -> None:
        trials = filter(None, (self._runner.latest, *self._runner.kept))
        self._chosen = run, next((trial for trial in trials if trial.run is run), None)
        self.results.open("Timeline")

    def _choose_stuck_run(self) -> None:
        if stuck := self._other_stuck_trials():
            self._choose(stuck[-1].run)

    def _trials_to_finish(self) -> list[Trial]:
        return [trial for trial in self._other_stuck_trials() if trial.can_be_finished]

    def _other_stuck_trials(self) -> list[Trial]:
        _, shown = self.shown()
        return [trial for trial in self._runner.kept if trial is not shown and trial.run.status == "stuck"]

    def _learn_from_latest_run(self) -> None:
        trial = self._runner.latest
        if trial is None:
            return
        if trial is not self._latest:
            self._latest, self._chosen, self._events_read = trial, None, 0
            if self._subject.has_setup:
                self._params.show_world(trial.world or {})
        self._has_secrets |= trial.execution.has_secrets
        self._table.add_steps(list(self._new_steps(trial)))

    def _new_steps(self, trial: Trial) -> Iterator[WrittenStep]:
        events = trial.execution.journal.events[self._events_read :]
        self._events_read += len(events)
        for name, _, kind, has_undo, *_ in (e[5] for e in events if e[1] == "step_started"):
            yield WrittenStep(name, False, kind, has_undo)

    def _draw_controls(self) -> None:
        runner, trial, faults = self._runner, self.shown()[1], self._table.faults
        self._toolbar.draw(runner, trial, has_faults=bool(faults))
        live = runner.live
        waits = [] if live is None else open_waits(live.execution)
        self._events.draw(
            [str(wait.about) for wait in waits], live is not None and live.execution.clock.virtual
        )
        names = self._table.names if self._source.complete else None
        setup = self._subject.setup
        lacks = ["the setup"] * (self._subject.has_setup and not setup.is_global) + self._params.typed
        lacks += [] if runner.latest is None else dict.fromkeys(runner.latest.by_hand)
        line = notices.line_to_copy(
            faults, self._toolbar.virtual_time.value, setup.is_global and setup.name, lacks
        )
        note = line + notices.faults_note(self._table.faults_without_controls(), names)
        self._faults_note.value = markup.div("", note, class_="mathjax_ignore")

    def _draw_notices(self) -> None:
        runner, content = self._runner, ""
        if runner.error is not None:
            describer = Describer() if runner.latest is None else runner.latest.execution.describer
            content += notices.error_notice(runner.error, describer)
        self._orphans = list(filter(is_unfinished, self._orphans))
        if self._orphans:
            content += notices.orphans_notice(self._orphans)
        if runner.starts_paused:
            content += notices.paused_notice()
        self._notices.value = content and markup.view(content, "notices")
        stuck = self._other_stuck_trials()
        self._stuck.value = markup.view(notices.stuck_notice(stuck), "notices") if stuck else ""
        show(self._stuck_bar, bool(stuck))
        show(self._finish, bool(self._trials_to_finish()))

    def _draw_results(self) -> None:
        run, trial = self.shown()
        has_moved, self._moves_seen = self._runner.moves > self._moves_seen, self._runner.moves
        if has_moved and self.results.title == "Report":
            self.results.open("Timeline")
        is_latest = trial is self._runner.latest
        self.results.set_page("Report", self._report_html())
        self.results.draw_open_page(run, is_latest=is_latest)
        if run is None:
            text = "Nothing has run yet. Click Run, or Step to go one attempt at a time."
            text = "Starting…" if self._runner.job == "run" else text
            self._set_timeline(placeholder(text), text, None)
            return
        journal = run._journal
        state = "" if trial is None or not journal.ended else self._state_html(trial)
        if trial is not None and trial.printed.text.strip():
            state += notices.printed_note(None if self._has_secrets else trial.printed.text)
        # A run may wait for its user for days, and is left alone meanwhile.
        is_still = journal.ended or (trial is not None and wants_the_user(trial.execution))
        version = (journal, len(journal.events), is_latest, state) if is_still else None
        if version is None or version != self._timeline_version:
            self._timeline_version = version
            is_gone = trial is None and run.status == "complete" and self._subject.has_setup
            html = "" if is_latest else notices.earlier_run_note(world_is_gone=is_gone)
            html += timeline_html(journal, button="Roll back")
            if journal.ended and (unfired := notices.unfired_note(run)):
                html += markup.view(unfired, "unfired")
            self._set_timeline(html + state, timeline_text(journal, handle=run._handle), journal)

    def _set_timeline(self, html: str, text: str, journal: Journal | None) -> None:
        self.results.set_page("Timeline", html if journal is None else keeping_rows_open(html, journal))
        self.saved_copy.update(html, text)

    def _state_html(self, trial: Trial) -> str:
        states = None if trial.has_news else trial.states
        if states is None:
            return ""
        if states is not self._state[0]:
            try:
                html = state_html(*states, trial.run.status, self._secret_test(trial, states[0]))
            except Exception as error:  # the timeline does not depend on the user's __eq__ or __repr__
                html = markup.view(notices.error_notice(error, trial.execution.describer), "state")
            self._state = states, html
        return self._state[1]

    def _secret_test(self, trial: Trial, before: Any) -> IsSecret | None:
        if not self._has_secrets:
            return None
        # A world that is not fresh may hold the secrets of earlier runs.
        is_fresh = self._subject.has_setup
        return secrets_in([trial.run], [before] if is_fresh else []) or (lambda _: not is_fresh)

    def _report_html(self) -> str:
        runner = self._runner
        if runner.job == "check":
            return notices.progress_note(*runner.progress)
        if runner.report is None:
            return placeholder("Click Check to try every failure, and see which undo is wrong.")
        if runner.report is not self._report[0]:
            self._report = runner.report, runner.report._repr_html_()
        return self._report[1]


def _is_about_to_begin(run: Run[Any]) -> bool:
    return len(run._journal.events) == 1 and running_loop() is not None and run.status == "running"
