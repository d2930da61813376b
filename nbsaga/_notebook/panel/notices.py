"""What a panel has to tell its user, between its buttons and its tabs."""

import linecache
import re
import sysconfig
from collections.abc import Callable
from pathlib import Path
from traceback import walk_tb
from typing import Any

import ipywidgets as widgets

from nbsaga._engine import Describer, list_steps
from nbsaga._notebook.panel.parts import Parts, show
from nbsaga._notebook.panel.runner import Runner
from nbsaga._notebook.unfinished import advice, is_unfinished, unfinished_runs
from nbsaga._run import Run
from nbsaga._views.markup import MUTED, banner, code, escape, span, view

_NOT_THE_USERS = (str(Path(__file__).parents[2]), sysconfig.get_path("stdlib"), sysconfig.get_path("purelib"))
# Advice that is meant for a caller in Python, and what to do in a panel instead.
_IN_A_PANEL = {
    r"Send it the event: events=.*": "Click Run and Send event first: Check then sends the same event.",
    r"missing \d+ required .*?arguments?: (.*?)\. Its params .*": r"type a value for \1 above, and click Run.",
    r"(run ('\w+') was not rolled back: .*\. ).*force=True\.": r"\1To undo it all the same, run this in a cell: "
    r"nbsaga.history[\2].rollback(force=True)",
}


class Notices:
    def __init__(self, parts: Parts, runner: Runner, choose: Callable[[Run[Any]], None]) -> None:
        self._runner = runner
        # Running a panel's cell again takes away the buttons of its paused and stuck runs.
        self._orphans = [run for run in unfinished_runs() if run._journal.saga == runner.saga.name]
        self._general, self._stuck = parts.html(), parts.html()
        self._choose = choose
        choice = parts.button("Show stuck run", self._show_stuck_run)
        tooltip = "Go on with the rollback of each of these runs, newest first"
        self._finish = parts.button("Finish all", lambda: runner.command(runner.finish_all), tooltip=tooltip)
        self._stuck_bar = parts.bar(self._stuck, choice, self._finish).add_class("nbp-stuck-bar")
        self.box = parts.make(widgets.VBox, "nbp-notices", children=[self._general, self._stuck_bar])

    def draw(self) -> None:
        runner, content = self._runner, ""
        if runner.error is not None:
            describer = Describer() if runner.latest is None else runner.latest.execution.describer
            content += error_notice(runner.error, describer)
        self._orphans = orphans = list(filter(is_unfinished, self._orphans))
        if orphans:
            state, command = advice(orphans[-1])
            more = f" ({len(orphans) - 1:,} more)" * (len(orphans) > 1)
            text = f"<b>▲ A run from before this panel</b> is {state}: {code(command)}{more}"
            content += banner("stuck", text, "orphans")
        if runner.starts_paused:
            content += banner("paused", "<b>‖</b> The next run or rollback starts paused.", "starts-paused")
        self._general.value = content and view(content, "notices")
        stuck = runner.other_stuck_trials
        if stuck:
            opening = "Another run is stuck" if len(stuck) == 1 else f"{len(stuck):,} other runs are stuck"
            owed = list_steps(step for step in reversed(stuck[-1].execution.steps) if step.owed)
            text = f"{stuck[-1].run.id} still owes {owed}."
            if not stuck[-1].can_be_finished:
                text += " That could remove a complete run’s work, so show it and choose."
            notice = banner("stuck", f"<b>▲ {opening}:</b> {escape(text)}", "stuck")
            self._stuck.value = view(notice, "notices")
        show(self._stuck_bar, bool(stuck))
        show(self._finish, any(trial.can_be_finished for trial in stuck))

    def _show_stuck_run(self) -> None:
        if stuck := self._runner.other_stuck_trials:
            self._choose(stuck[-1].run)


def error_notice(error: BaseException, describer: Describer) -> str:
    """An error from outside the run, such as one in `setup`, with the last line of the user's that led to it."""
    text = describer.error(error)
    for for_python, in_a_panel in _IN_A_PANEL.items():
        text = re.sub(for_python, in_a_panel, text)
    content = escape(text)
    for frame, line in reversed(list(walk_tb(error.__traceback__))):
        source = linecache.getline(frame.f_code.co_filename, line).strip()
        if source and not frame.f_code.co_filename.startswith(_NOT_THE_USERS):
            content += f"\n{span(MUTED, escape(f'in {frame.f_code.co_name}, line {line}:'))} {code(source)}"
            break
    return banner("failed", f"<b>✗</b> {content}", "error")
