"""The tabs under the controls: a run's timeline and frames, the panel's runs, and a check's report."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import ipywidgets as widgets

from nbsaga._history import History
from nbsaga._notebook.panel.parts import Parts
from nbsaga._run import Run
from nbsaga._views import markup

_FRAMES = ("Steps", "Attempts", "Journal")


def placeholder(text: str) -> str:
    return markup.view(markup.div(f"{markup.MUTED};padding:14px 0", markup.escape(text)), "placeholder")


class Results:
    """Only the open tab is drawn."""

    def __init__(
        self,
        parts: Parts,
        history: History,
        *,
        has_check: bool,
        opened: Callable[[], None],
        chosen: Callable[[Run[Any]], None],
    ) -> None:
        self._history = history
        self._chosen = chosen
        titles = ["Timeline", *_FRAMES, "Runs"] + ["Report"] * has_check
        self._pages = {title: parts.make(widgets.HTML) for title in titles}
        self._choice = parts.make(widgets.Dropdown, "nbp-param", "nbp-choice", description="Show run")
        self._choice.observe(self._choose, "value")
        self._is_drawing = False
        self._drawn: dict[str, object] = {}
        runs = parts.make(widgets.VBox, children=[self._choice, self._pages["Runs"]])
        children = [runs if title == "Runs" else page for title, page in self._pages.items()]
        self.box = parts.make(widgets.Tab, children=children)
        for index, title in enumerate(titles):
            self.box.set_title(index, title)
        self.box.observe(lambda _: opened(), "selected_index")

    @property
    def title(self) -> str:
        return str(self.box.get_title(self.box.selected_index or 0))

    def open(self, title: str) -> None:
        self.box.selected_index = list(self._pages).index(title)

    def set_page(self, title: str, html: str) -> None:
        if title in self._pages:
            self._pages[title].value = html

    def draw_open_page(self, run: Run[Any] | None, *, is_latest: bool) -> None:
        title = self.title
        if title not in (*_FRAMES, "Runs"):
            return
        if run is None:
            self.set_page(title, placeholder("Nothing has run yet."))
        elif title == "Runs":
            self._offer_runs(run)
            self.set_page(title, self._history._repr_html_())
        elif self._drawn.get(title) != (version := (run._journal, len(run._journal.events), is_latest)):
            from nbsaga._notebook.panel.frame_view import frame_html  # it loads pandas

            self._drawn[title] = version
            owner = "panel.run" if is_latest else f"panel.history[{run.id!r}]"
            self.set_page(title, frame_html(getattr(run, title.lower()), f"{owner}.{title.lower()}"))

    def _offer_runs(self, shown: Run[Any]) -> None:
        options = [
            (f"{place + 1} · {markup.status_text(journal.status)} · {journal.run_id}", journal.run_id)
            for place, journal in enumerate(self._history._journals())
        ]
        self._is_drawing = True
        try:
            self._choice.options = tuple(reversed(options))
            self._choice.value = shown.id if shown in self._history else None
        finally:
            self._is_drawing = False

    def _choose(self, change: dict[str, Any]) -> None:
        if not self._is_drawing and change["new"] is not None:
            self._chosen(self._history[change["new"]])
