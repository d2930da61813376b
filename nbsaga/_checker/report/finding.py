"""One cause of trouble, and how it shows as text and as HTML."""

from collections.abc import Sequence
from dataclasses import dataclass
from textwrap import indent
from typing import Any

from nbsaga._checker.judge.grouping import FindingKind
from nbsaga._checker.lab.trial import FaultSet
from nbsaga._checker.report.lanes import Lanes
from nbsaga._checker.report.layout import block, details, prose, section
from nbsaga._checker.report.sentences import listed
from nbsaga._checker.source import Place
from nbsaga._checker.states import Diff
from nbsaga._run import Run
from nbsaga._views.markup import MONO, MUTED, RED, RULE, clip, div, escape, printable, span, view
from nbsaga._views.timeline import timeline_html, timeline_text


@dataclass(frozen=True, repr=False, eq=False, kw_only=True)
class Finding:
    """One cause of trouble that `check` found.

    kind       "stuck", "leftover", "diverged", "clobbered", "broken", "race", "invariant" or "hang"
    faults     a smallest set of faults that shows it, for `saga.run(..., faults=finding.faults)`
    run        the run that showed it; its world has been cleaned up
    runs       all the runs in that world: two for a second run, and for a race
    schedule   for a race, whose each turn was, such as "AABBA"
    diff       how the state differs from what it should be; false if it does not
    step       the name of the step to mend, if there is one
    title      what is wrong, in a few words
    sentence   what happens, and when
    location   the file and line of the code to mend
    reproduce  code that shows it again
    fix        the usual fix
    """

    kind: FindingKind
    faults: FaultSet
    runs: tuple[Run[Any], ...]
    diff: Diff
    step: str | None
    title: str
    sentence: str
    fix: str
    reproduce: str
    schedule: str | None = None
    # The code to mend: "undo", "action", "workflow" or "invariant"; where it is; and other steps that share it.
    _code: str
    _place: Place | None
    _other_steps: Sequence[str] = ()
    _lanes: Lanes | None = None

    @property
    def run(self) -> Run[Any]:
        """The run that showed it; of two, the second."""
        return self.runs[-1]

    @property
    def location(self) -> str | None:
        """The file and line of the code to mend, if it is known."""
        return self._place and str(self._place)

    def __repr__(self) -> str:
        return f"<Finding {self.kind}: {self.title}>"

    def __str__(self) -> str:
        place = self._place
        sections = {
            "Where": place and "\n".join(map(printable, [str(place), *place.text.split("\n")])).rstrip(),
            "Also in": listed(self._other_steps),
            "State": str(self.diff) if self.diff else None,
            "Timeline": self._lanes.text() if self._lanes else timeline_text(self.run._journal, handle=""),
            "Reproduce": self.reproduce,
            "Usual fix": self.fix,
        }
        lines = [
            f"   {name + ':':<11}{indent(text, ' ' * 14)[14:]}" for name, text in sections.items() if text
        ]
        return "\n".join([self._brief(), *lines])

    def _brief(self) -> str:
        return f"{printable(self.title)} [{self.kind}]\n   {printable(self.sentence)}"

    def _repr_html_(self) -> str:
        return view(self._card("", RED, in_full=True, is_alone=True), "report")

    def _card(self, prefix: str, colour: str, *, in_full: bool, is_alone: bool = False) -> str:
        kind = span(f"{MONO};font-weight:400;margin-left:10px;{MUTED}", self.kind)
        content = div("font-size:14px;font-weight:600;line-height:22px", escape(prefix + self.title) + kind)
        content += div("margin:2px 0;line-height:20px", escape(self.sentence), class_="nbsaga-sentence")
        if in_full:
            sections = {
                "Turn by turn": self._lanes and self._lanes.html(),
                "The state": div("margin:-10px 0 -14px", self.diff.html()) if self.diff else None,
                f"The {self._code}": self._place and self._where(self._place),
                "Usual fix": prose(self.fix),
                "Reproduce": block(self.reproduce),
            }
            content += "".join(section(name, text) for name, text in sections.items() if text)
            if not self._lanes:
                timeline = timeline_html(self.run._journal, handle="")
                content += details("Timeline of this run", timeline, is_open=is_alone)
        style = (
            f"border:{RULE};border-left:4px solid {colour};border-radius:4px;padding:8px 12px;margin-top:10px"
        )
        return div(f"{style};word-wrap:break-word", content, class_="nbsaga-finding")

    def _where(self, place: Place) -> str:
        others = listed(self._other_steps)
        shared = span(MUTED, escape(f" · the same problem in {others}")) if others else ""
        return escape(str(place)) + shared + (block(clip(place.text, 1000)) if place.text else "")
