"""The row of buttons, and which of them can be used when."""

from collections.abc import Callable
from functools import partial
from typing import Any

import ipywidgets as widgets

from nbsaga._engine import Faults
from nbsaga._notebook.panel.parts import Parts, show
from nbsaga._notebook.panel.runner import Runner


class Toolbar:
    def __init__(self, parts: Parts, runner: Runner, set_faults: Callable[[Faults], None]) -> None:
        self._runner = runner
        # label: (what it does, its icon, its tooltip)
        buttons: dict[str, tuple[Callable[[], None], str, str]] = {
            "Run": (runner.run, "play", "Run the saga with these faults. Its actions really run"),
            "Pause": (runner.toggle_pause, "pause", "Hold this run, or the next, before its next attempt"),
            "Step": (runner.step, "step-forward", "Let one attempt through, of an action or an undo"),
            "Terminate": (runner.terminate, "stop", "End the run and roll it back"),
            "Roll back": (runner.roll_back, "undo", "Finish a stuck run's rollback, or undo a complete run"),
            "Check": (runner.check, "check", "Try every failure in fresh worlds, to find wrong undos"),
            "Check two runs": (partial(runner.check, True), "", "Also try two runs at once, to find races"),
            "Stop rollback": (runner.stop_rollback, "ban", "Stop now. The undos that are left stay owed"),
            "Reset faults": (partial(set_faults, ()), "", "Turn every fault off"),
        }
        self._buttons = {
            label: parts.button(
                label, partial(runner.command, act), repeats=label == "Step", icon=icon, tooltip=tip
            )
            for label, (act, icon, tip) in buttons.items()
            if runner.has_setup or not label.startswith("Check")
        }
        self._buttons["Run"].button_style = "primary"
        self._buttons["Pause"].add_class("nbp-pause")
        switch = parts.make(
            widgets.Checkbox,
            "nbp-right",
            description="Virtual time",
            value=runner.virtual_time,
            indent=False,
            tooltip="Skip the waits for retries, sleeps and timeouts. The actions still really run",
        )
        switch.observe(self._switch_the_clock, "value")
        *first, last = self._buttons.values()
        self.box = parts.bar(*first, switch, last)

    def draw(self) -> None:
        runner, buttons, live = self._runner, self._buttons, self._runner.live
        usable = {
            "Pause": runner.job != "check",
            "Step": runner.can_step(),
            "Terminate": runner.job is not None and not runner.is_walking,
            "Roll back": runner.can_roll_back(),
            "Stop rollback": runner.is_walking,
            "Reset faults": bool(runner.faults),
        }
        for label, button in buttons.items():
            button.disabled = not usable.get(label, runner.job is None)
        is_paused = runner.starts_paused if live is None else live.run.status == "paused"
        buttons["Pause"].description = "Resume" if is_paused else "Pause"
        buttons["Pause"].icon = "play" if is_paused else "pause"
        buttons["Roll back"].button_style = "warning" if runner.shows_a_stuck_run else ""
        show(buttons["Stop rollback"], runner.is_walking)

    def _switch_the_clock(self, change: dict[str, Any]) -> None:
        self._runner.virtual_time = change["new"]
        self._runner.command(self._runner.take_change)
