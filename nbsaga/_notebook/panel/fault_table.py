"""A row of controls for each step, in step with the runner's faults, and a note on those faults."""

import threading
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import ipywidgets as widgets

from nbsaga._engine import KINDS, Fault, Faults, Journal, Kind, Phase, StepKind, explain_unmatched
from nbsaga._notebook.panel.fault_list import MOST_LISTED, line_to_copy, listed
from nbsaga._notebook.panel.parts import Parts, show
from nbsaga._notebook.panel.runner import Runner
from nbsaga._step_names import StepNames
from nbsaga._views.markup import MUTED, banner, count, div, escape, printable, span

# A short list scrolls. A row is nine widgets for the browser to build, so a long one has small pages.
_SHORT, _PAGE = 25, 8
_KINDS: dict[StepKind, Sequence[Kind]] = {"do": KINDS, "wait": ("timeout", "error"), "sleep": ("error",)}
_KINDS_OF_UNDOS = tuple(kind for kind in KINDS if kind != "interrupt")
_KIND, _TIMES = "Kind of fault", "Attempts it hits"
_ABOUT_KINDS = (
    "error: not called. lost-reply: takes effect, then fails. partial: fails at a fault_point. "
    "timeout: not called, times out. late: times out, and lands after the run. slow: starts late. "
    "interrupt: returns, and the run is then terminated."
)
# A step's name, and whether its action or its undo is meant.
_Target = tuple[str, Phase]


class _Switch:
    """The controls for one target. They keep their choices while the toggle is off."""

    def __init__(
        self, parts: Parts, target: _Target, kinds: Sequence[Kind], edited: Callable[[Fault, bool], None]
    ):
        self._target, self._edited, self._is_showing = target, edited, False
        label = _label("undo " * (target[1] == "undo") + printable(target[0]))
        self._toggle = parts.make(widgets.Checkbox, indent=False, **label)
        self._kind = parts.make(
            widgets.Dropdown, "nbp-kind", description=_KIND, tooltip=_ABOUT_KINDS, options=kinds
        )
        self._times = parts.make(widgets.Dropdown, "nbp-times", description=_TIMES, options=_counts(1))
        self.box = parts.make(widgets.HBox, "nbp-switch", children=[self._toggle, self._kind, self._times])
        for control in self.box.children:
            control.observe(self._edit, "value")

    def show(self, fault: Fault | None) -> None:
        self._is_showing, self._toggle.value = True, fault is not None
        if fault is not None:
            self._times.options = _counts(fault.times or 1)
            self._kind.value, self._times.value = fault.kind, fault.times or 0
        self._is_showing = False

    def _edit(self, change: dict[str, Any]) -> None:
        if not self._is_showing:
            (name, phase), times = self._target, self._times.value or None
            fault = Fault(name, self._kind.value, phase=phase, times=times)
            self._edited(fault, self._toggle.value or change["owner"] is not self._toggle)


class FaultTable:
    """Any thread may use it. A step gets its row when a page first shows it."""

    def __init__(
        self,
        parts: Parts,
        runner: Runner,
        source: StepNames,
        set_faults: Callable[[Faults], None],
        typed: Mapping[str, str],
    ) -> None:
        self._parts, self._runner, self._set_faults, self._typed = parts, runner, set_faults, typed
        self._lists_every_step = source.complete
        # The kinds of fault that fit each target.
        self._targets: dict[_Target, Sequence[Kind]] = {}
        for step in source.steps:
            self._add(step.name, step.kind, step.has_undo)
        self._read: tuple[Journal | None, int] = None, 0
        self._rows: dict[str, widgets.HBox] = {}
        self._switches: dict[_Target, _Switch] = {}
        self._first = 0
        self._drawn: object = None
        self._lock = threading.RLock()
        self._no_undo = parts.label("no undo", "nbp-switch", "nbp-quiet")
        self._filter = parts.make(widgets.Text, "nbp-filter", placeholder="Filter steps")
        self._filter.observe(lambda _: self._turn_to(0), "value")
        self._place = parts.label("", "nbp-quiet")
        self._back = parts.button("Previous", lambda: self._turn_to(self._first - _PAGE), repeats=True)
        self._forward = parts.button("Next", lambda: self._turn_to(self._first + _PAGE), repeats=True)
        self._pager = parts.bar(self._filter, self._place, self._back, self._forward)
        columns = [parts.label(_KIND, "nbp-kind"), parts.label(_TIMES, "nbp-times")]
        headings = [
            parts.make(widgets.HBox, "nbp-switch", children=[parts.label(text, "nbp-what"), *columns])
            for text in ("Fail the step", "Fail its undo")
        ]
        self._heading = parts.make(widgets.HBox, "nbp-fault-row", "nbp-heading", children=headings)
        self._nothing = parts.label("The first run will list the steps.", "nbp-switch", "nbp-quiet")
        self._body, self._note = parts.make(widgets.VBox, "nbp-fault-rows"), parts.html("nbp-faults-note")
        self.box = parts.make(widgets.VBox, children=[self._pager, self._body, self._note])

    def draw(self) -> None:
        with self._lock:
            self._learn_from_the_latest_run()
            version = len(self._targets), list(self._runner.faults), self._filter.value, self._first
            if version != self._drawn:
                self._drawn = version
                self._draw_page()
            self._note.value = line_to_copy(self._runner, list(self._typed.values())) + self._other_faults()

    def _add(self, name: str, kind: StepKind, has_undo: bool) -> None:
        self._targets.setdefault((name, "do"), _KINDS[kind])
        if has_undo:
            self._targets[name, "undo"] = _KINDS_OF_UNDOS

    def _learn_from_the_latest_run(self) -> None:
        if self._runner.latest is not None:
            journal = self._runner.latest.execution.journal
            seen = self._read[1] if self._read[0] is journal else 0
            events = journal.events[seen:]
            self._read = journal, seen + len(events)
            for info in [event.detail for event in events if event.name == "step_started"]:
                self._add(info.name, info.kind, info.has_handler)

    def _switched_on(self) -> dict[_Target, Fault]:
        found: dict[_Target, Fault] = {}
        for fault in self._runner.faults:
            is_plain = fault == Fault(fault.step, fault.kind, phase=fault.phase, times=fault.times)
            if is_plain and fault.kind in self._targets.get((fault.step, fault.phase), ()):
                found.setdefault((fault.step, fault.phase), fault)
        return found

    def _edit(self, fault: Fault, is_on: bool) -> None:
        old, faults = self._switched_on().get((fault.step, fault.phase)), list(self._runner.faults)
        # The first fault that fits an attempt strikes it, so a name goes before the patterns.
        patterns = (i for i, other in enumerate(faults) if other.step != fault.step and "*" in other.step)
        place = next(patterns, len(faults)) if old is None else faults.index(old)
        faults = [other for other in faults if other != old]
        self._set_faults([*faults[:place], *[fault] * is_on, *faults[place:]])

    def _turn_to(self, first: int) -> None:
        self._first = max(first, 0)
        self.draw()

    def _draw_page(self) -> None:
        wanted, switched_on = self._filter.value.strip().casefold(), self._switched_on()
        names = [name for name, phase in self._targets if phase == "do" and wanted in name.casefold()]
        is_paged = len(names) > _SHORT
        self._first = first = min(self._first, (len(names) - 1) // _PAGE * _PAGE) if is_paged else 0
        rows = [
            self._row(name, switched_on) for name in (names[first : first + _PAGE] if is_paged else names)
        ]
        self._body.children = [self._heading, *rows] if self._targets else [self._nothing]
        part = f"{first + 1:,}–{first + len(rows):,} of " if is_paged else ""
        self._place.value = part + count(len(names), "step")
        self._back.disabled, self._forward.disabled = not first, first + _PAGE >= len(names)
        for button in (self._back, self._forward):
            show(button, is_paged)
        show(self._pager, len(names) > _PAGE or bool(wanted))

    def _row(self, name: str, switched_on: Mapping[_Target, Fault]) -> widgets.HBox:
        action = self._switch((name, "do"), switched_on)
        undo = self._switch((name, "undo"), switched_on) if (name, "undo") in self._targets else self._no_undo
        if name not in self._rows:
            self._rows[name] = self._parts.make(widgets.HBox, "nbp-fault-row", children=[action, undo])
        self._rows[name].children = [action, undo]
        return self._rows[name]

    def _switch(self, target: _Target, switched_on: Mapping[_Target, Fault]) -> widgets.HBox:
        if target not in self._switches:
            self._switches[target] = _Switch(self._parts, target, self._targets[target], self._edit)
        self._switches[target].show(switched_on.get(target))
        return self._switches[target].box

    def _other_faults(self) -> str:
        """A note of the faults that no control shows, and of those among them that are aimed at nothing."""
        with_controls = set(self._switched_on().values())
        if not (others := [fault for fault in self._runner.faults if fault not in with_controls]):
            return ""
        content = div("", f"{span(MUTED, 'Also injected')}&ensp;{listed(others)}")
        names = [name for name, phase in self._targets if phase == "do"]
        for fault in others[:MOST_LISTED] if self._lists_every_step else ():
            if not any(map(fault.matches, names)):
                why = explain_unmatched(fault, names)
                content += banner("stuck", escape(f"▲ {why[0].upper()}{why[1:]}"), "unmatched")
        return content


def _counts(also: int) -> tuple[tuple[str, int], ...]:
    more = ((f"first {number:,}", number) for number in sorted({2, 3, 5, 10, also} - {1}))
    return ("every attempt", 0), ("first attempt", 1), *more


def _label(text: str) -> dict[str, object]:
    """A label typesets what stands between "$5" and "$10", and in ipywidgets 7 it is always HTML."""
    as_html = escape(text).replace("$", "&#36;").replace("\\", "&#92;")
    is_plain = not set(text) & set("$\\<&")
    description = text if is_plain else f'<span class="mathjax_ignore">{as_html}</span>'
    return {"description_allow_html": not is_plain, "description": description}
