"""A row of controls for each step, in step with a list of faults."""

from __future__ import annotations

import threading
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import ipywidgets as widgets

from nbsaga._engine import KINDS, Fault, Kind, Phase, StepKind
from nbsaga._notebook.panel.parts import Parts, show
from nbsaga._step_names import WrittenStep
from nbsaga._views.markup import count, escape, printable

_PAGE = 25
_FEW = 8
_KINDS: dict[StepKind, Sequence[Kind]] = {"do": KINDS, "wait": ("timeout", "error"), "sleep": ("error",)}
_KIND = {
    "description": "Kind of fault",
    "tooltip": "error: not called. lost-reply: takes effect, then fails. partial: fails at a fault_point. "
    "timeout: not called, times out. late: times out, and lands after the run. slow: starts late. "
    "interrupt: returns, and the run is then terminated.",
}
_TIMES = {"description": "Attempts it hits"}


class _Switch:
    """The controls for one phase of whichever step their row shows."""

    def __init__(
        self, parts: Parts, setting: _Setting, edited: Callable[[_Switch, str, object], None]
    ) -> None:
        self.fault = setting.fault
        # Born with their values, since each later change is one more message to the browser.
        traits = setting.traits()
        self._controls = {
            "toggle": parts.make(widgets.Checkbox, indent=False, **traits["toggle"]),
            "kind": parts.make(widgets.Dropdown, "nbp-kind", **_KIND, **traits["kind"]),
            "times": parts.make(widgets.Dropdown, "nbp-times", **_TIMES, **traits["times"]),
        }
        self.box = parts.make(widgets.HBox, "nbp-switch", children=list(self._controls.values()))
        for field, control in self._controls.items():
            control.observe(partial(lambda field, change: edited(self, field, change["new"]), field), "value")

    def show(self, setting: _Setting) -> None:
        self.fault = setting.fault
        for field, traits in setting.traits().items():
            with self._controls[field].hold_sync():
                for name, value in traits.items():
                    setattr(self._controls[field], name, value)


class _Setting(NamedTuple):
    """What a switch is to show."""

    step: WrittenStep
    fault: Fault
    is_on: bool

    def traits(self) -> dict[str, dict[str, object]]:
        step, fault, is_on = self
        counts = sorted({1, 2, 3, 5, 10, fault.times or 1})
        labels = ["first attempt", *(f"first {number:,}" for number in counts[1:])]
        times = (("every attempt", 0), *zip(labels, counts, strict=True))
        return {
            "toggle": {**_label("undo " * (fault.phase == "undo") + printable(step.name)), "value": is_on},
            "kind": {"options": tuple(_kinds(step, fault.phase)), "value": fault.kind},
            "times": {"options": times, "value": fault.times or 0},
        }


class FaultTable:
    """Any thread may use it. Rows exist only for a page of steps, and are filled anew for another page."""

    def __init__(
        self, parts: Parts, steps: Iterable[WrittenStep], edited: Callable[[list[Fault]], None]
    ) -> None:
        self._parts = parts
        self._edited = edited
        self._steps: dict[str, WrittenStep] = {}
        self.faults: list[Fault] = []
        # What a switch said when it was turned off.
        self._remembered: dict[tuple[str, Phase], Fault] = {}
        self._rows: list[widgets.HBox] = []
        self._switches: dict[tuple[int, Phase], _Switch] = {}
        self._first = 0
        self._lock = threading.RLock()
        self._is_drawing = False
        self._no_undo = parts.label("no undo", "nbp-switch", "nbp-quiet")
        self._filter = parts.make(widgets.Text, "nbp-filter", placeholder="Filter steps")
        self._filter.observe(lambda _: self._turn_to(0), "value")
        self._place = parts.label("", "nbp-quiet")
        self._back = parts.button("Previous", lambda: self._turn_to(self._first - _PAGE), repeats=True)
        self._forward = parts.button("Next", lambda: self._turn_to(self._first + _PAGE), repeats=True)
        self._pager = parts.bar(self._filter, self._place, self._back, self._forward)
        self._body = parts.make(widgets.VBox, "nbp-fault-rows")
        columns = [
            parts.label(_KIND["description"], "nbp-kind"),
            parts.label(_TIMES["description"], "nbp-times"),
        ]
        headings = [
            parts.make(widgets.HBox, "nbp-switch", children=[parts.label(text, "nbp-what"), *columns])
            for text in ("Fail the step", "Fail its undo")
        ]
        self._heading = parts.make(widgets.HBox, "nbp-fault-row", "nbp-heading", children=headings)
        self._nothing = parts.label("The steps will be listed once the saga has run.", "nbp-quiet")
        self.box = parts.make(widgets.VBox)
        self.add_steps(steps)

    @property
    def names(self) -> list[str]:
        return list(self._steps)

    def add_steps(self, steps: Iterable[WrittenStep]) -> None:
        with self._lock:
            is_new = not self.box.children
            for step in steps:
                known = self._steps.get(step.name)
                if known is None or (step.has_undo and not known.has_undo):
                    self._steps[step.name], is_new = step, True
            if is_new:
                self._draw()

    def set_faults(self, faults: Sequence[Fault]) -> None:
        with self._lock:
            self.faults = list(faults)
            self._draw()

    def faults_without_controls(self) -> list[Fault]:
        with self._lock:
            with_controls = set(self._switched_on().values())
            return [fault for fault in self.faults if fault not in with_controls]

    def _switched_on(self) -> dict[tuple[str, Phase], Fault]:
        found: dict[tuple[str, Phase], Fault] = {}
        for fault in self.faults:
            step = self._steps.get(fault.step)
            is_plain = fault == Fault(fault.step, fault.kind, phase=fault.phase, times=fault.times)
            if step is not None and is_plain and fault.kind in _kinds(step, fault.phase):
                found.setdefault((fault.step, fault.phase), fault)
        return found

    def _edit(self, switch: _Switch, field: str, value: object) -> None:
        with self._lock:
            if self._is_drawing:
                return
            fault, faults = switch.fault, list(self.faults)
            if field != "toggle":
                fault = replace(fault, **{field: value or None})  # type: ignore[arg-type]
            self._remembered[fault.step, fault.phase] = fault
            if switch.fault in faults:
                place = faults.index(switch.fault)
                faults = [other for other in faults if other != switch.fault]
            else:
                # The first fault that fits an attempt strikes it, so a name goes before the patterns.
                wider = (
                    i for i, other in enumerate(faults) if other.step != fault.step and "*" in other.step
                )
                place = next(wider, len(faults))
            if field != "toggle" or value:
                faults.insert(place, fault)
        self._edited(faults)

    def _turn_to(self, first: int) -> None:
        with self._lock:
            self._first = max(first, 0)
            self._draw()

    def _draw(self) -> None:
        wanted = self._filter.value.strip().casefold()
        steps = [step for name, step in self._steps.items() if wanted in name.casefold()]
        self._first = first = min(self._first, max(len(steps) - 1, 0) // _PAGE * _PAGE)
        page = steps[first : first + _PAGE]
        self._is_drawing = True
        try:
            switched_on = self._switched_on()
            rows = [self._fill_row(index, step, switched_on) for index, step in enumerate(page)]
        finally:
            self._is_drawing = False
        self._body.children = [self._heading, *rows]
        part = f"{first + 1:,}–{first + len(page):,} of " if len(steps) > _PAGE else ""
        self._place.value = part + count(len(steps), "step")
        self._back.disabled, self._forward.disabled = not first, first + _PAGE >= len(steps)
        for button in (self._back, self._forward):
            show(button, len(steps) > _PAGE)
        pager = [self._pager] if len(self._steps) > _FEW else []
        self.box.children = [*pager, self._body] if self._steps else [self._nothing]

    def _fill_row(
        self, index: int, step: WrittenStep, switched_on: dict[tuple[str, Phase], Fault]
    ) -> widgets.HBox:
        action = self._switch(index, step, "do", switched_on)
        undo = self._switch(index, step, "undo", switched_on) if step.has_undo else self._no_undo
        if index == len(self._rows):
            self._rows.append(self._parts.make(widgets.HBox, "nbp-fault-row", children=[action, undo]))
        self._rows[index].children = [action, undo]
        return self._rows[index]

    def _switch(
        self, index: int, step: WrittenStep, phase: Phase, switched_on: dict[tuple[str, Phase], Fault]
    ) -> widgets.HBox:
        key = step.name, phase
        fault = switched_on.get(key) or self._remembered.get(key)
        fault = fault or Fault(step.name, _kinds(step, phase)[0], phase=phase)
        setting = _Setting(step, fault, key in switched_on)
        if (index, phase) in self._switches:
            self._switches[index, phase].show(setting)
        else:
            self._switches[index, phase] = _Switch(self._parts, setting, self._edit)
        return self._switches[index, phase].box


def _label(text: str) -> dict[str, object]:
    """A label typesets what stands between "$5" and "$10", and in ipywidgets 7 it is always HTML."""
    as_html = escape(text).replace("$", "&#36;").replace("\\", "&#92;")
    is_plain = not set(text) & set("$\\<&")
    description = text if is_plain else f'<span class="mathjax_ignore">{as_html}</span>'
    return {"description_allow_html": not is_plain, "description": description}


def _kinds(step: WrittenStep, phase: Phase) -> Sequence[Kind]:
    if phase == "do":
        return _KINDS[step.kind]
    return [kind for kind in KINDS if kind != "interrupt"] if step.has_undo else ()
