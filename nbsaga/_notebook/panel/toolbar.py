"""The row of buttons, and which of them can be used when."""

from collections.abc import Callable

import ipywidgets as widgets

from nbsaga._notebook.panel.parts import Parts, show
from nbsaga._notebook.panel.runner import Runner
from nbsaga._notebook.panel.trial import Trial

_BUTTONS = {
    "Run": ("play", "Run the saga with these faults. Its actions really run"),
    "Pause": ("pause", "Hold the run before its next attempt. With no live run, hold the next one"),
    "Step": ("step-forward", "Let one attempt through, of an action or an undo"),
    "Terminate": ("stop", "End the run and roll it back"),
    "Roll back": ("undo", "Finish the rollback of a stuck run, or undo a complete one"),
    "Check": ("check", "Try every failure in fresh worlds, and show which undo is wrong"),
    "Check two runs": ("", "Check, and also try two runs at once in one world, to find races"),
    "Stop rollback": ("ban", "Stop the walk. The undos that are left stay owed"),
    "Reset faults": ("", "Turn every fault off"),
}


class Toolbar:
    def __init__(self, parts: Parts, actions: dict[str, Callable[[], None]], virtual_time: bool) -> None:
        self._buttons = {
            label: parts.button(label, actions[label], repeats=label == "Step", tooltip=tooltip, icon=icon)
            for label, (icon, tooltip) in _BUTTONS.items()
            if label in actions
        }
        self._buttons["Run"].button_style = "primary"
        self._buttons["Pause"].add_class("nbp-pause")
        self.virtual_time = parts.make(
            widgets.Checkbox,
            "nbp-right",
            description="Virtual time",
            value=virtual_time,
            indent=False,
            tooltip="Skip the waits for retries, sleeps and timeouts. The actions still really run",
        )
        *first, last = self._buttons.values()
        self.box = parts.bar(*first, self.virtual_time, last)

    def draw(self, runner: Runner, shown: Trial | None, *, has_faults: bool) -> None:
        live, is_idle = runner.live, runner.job is None
        is_paused = runner.starts_paused if live is None else live.run.status == "paused"
        is_walking = live is not None and live.execution.stage == "walk"
        usable = {
            "Run": is_idle,
            "Pause": runner.job != "check",
            "Step": runner.can_step(shown),
            "Terminate": not is_idle and not is_walking,
            "Roll back": is_idle and runner.can_roll_back(shown),
            "Check": is_idle,
            "Check two runs": is_idle,
            "Stop rollback": is_walking,
            "Reset faults": has_faults,
        }
        for label, button in self._buttons.items():
            button.disabled = not usable[label]
        pause = self._buttons["Pause"]
        pause.description, pause.icon = ("Resume", "play") if is_paused else ("Pause", "pause")
        is_stuck = shown is not None and shown.run.status == "stuck"
        self._buttons["Roll back"].button_style = "warning" if is_stuck else ""
        show(self._buttons["Stop rollback"], is_walking)
