"""What `check` gives back, and how it shows as text and as HTML."""

from __future__ import annotations

from dataclasses import replace
from functools import cache, cached_property
from textwrap import indent
from time import monotonic_ns
from typing import TYPE_CHECKING, Any

from nbsaga._checker.report import scope
from nbsaga._checker.report.finding import Finding
from nbsaga._checker.report.layout import details, prose, section
from nbsaga._checker.report.reproduce import Writer
from nbsaga._checker.report.telling import finding_of_group, finding_of_race
from nbsaga._checker.search.search import Search
from nbsaga._engine import Fault
from nbsaga._views import markup
from nbsaga._views.markup import GREY, MONO, MUTED, RED, count, div, escape, printable, span

if TYPE_CHECKING:
    from pandas import DataFrame

_MOST_IN_FULL = 10
_MOST_LISTED = 100


class Report:
    """The result of `nbsaga.check`. In a notebook it shows each finding, and what was and was not tried.

    ok          the check was exhaustive, and has no findings; the report's truth value
    exhaustive  it was not cut short by `max_time` or an interrupt
    findings    one `Finding` for each cause
    accepted    the findings that `accept` covers
    scenarios   a DataFrame with one row for each run
    """

    def __init__(self, search: Search) -> None:
        lab = search.lab
        self.findings: list[Finding] = _findings(search, accepted=False)
        self.accepted: list[Finding] = _findings(search, accepted=True)
        self.exhaustive: bool = search.coverage.is_complete
        self._saga = lab.options.saga.name
        self._scenarios = lab.scenarios, lab.findings, lab.repeated
        self._effort = (
            f"{count(len(lab.scenarios), 'run')} in {markup.duration_text(monotonic_ns() - search.began)}"
        )
        self._cut_short = "" if self.exhaustive else scope.cut_short(search)
        self._struck = scope.struck(search)
        lists = {"Tried": scope.tried, "Not tried": scope.not_tried, "Note": scope.notes}
        self._lists = {name: lines for name, describe in lists.items() if (lines := list(describe(search)))}

    @property
    def ok(self) -> bool:
        """Whether the check was exhaustive, and found nothing."""
        return self.exhaustive and not self.findings

    @cached_property
    def scenarios(self) -> DataFrame:
        """One row per run: its `purpose`, `faults`, their `size`, `status`, `resumed`, and `finding` (its kind)."""
        import pandas as pd

        scenarios, findings, repeated = self._scenarios

        @cache
        def text(letter: str, fault: Fault) -> str:
            return f"{letter}: " * bool(letter) + str(
                fault if fault.step in repeated else replace(fault, occurrence=None)
            )

        rows = []
        for number, (purpose, faults, status, resumed) in enumerate(scenarios):
            texts = [text(letter, fault) for letter, own in faults.items() for fault in own]
            rows.append((purpose, ", ".join(texts), len(texts), status, resumed, findings.get(number)))
        dtypes = {"purpose": "string", "faults": "string", "size": "Int64", "status": "string"}
        dtypes |= {"resumed": "boolean", "finding": "string"}
        return pd.DataFrame(rows, columns=list(dtypes)).astype(dtypes)

    def raise_if_failed(self) -> None:
        """Unless the report is `ok`, raise an `AssertionError` whose message is the whole report."""
        __tracebackhide__ = True
        if not self.ok:
            raise AssertionError(str(self))

    @property
    def _headline(self) -> tuple[str, str, str]:
        """A run's status whose colour suits, the verdict, and a sentence."""
        if self.findings:
            sentence = f"Saga {self._saga!r} was made to fail on purpose, and did not always recover."
            return "failed", f"✗ {count(len(self.findings), 'problem')}", sentence
        if not self.exhaustive:
            return "stuck", "▲ incomplete", f"No problem in saga {self._saga!r} so far, but this is no pass."
        but = f", apart from {count(len(self.accepted), 'accepted problem')}" if self.accepted else ""
        return (
            "complete",
            "✓ passed",
            f"Saga {self._saga!r} recovered from every failure that was tried{but}.",
        )

    def __bool__(self) -> bool:
        return self.ok

    def __repr__(self) -> str:
        return f"<Report of saga {self._saga!r}: {self._headline[1][2:]}>"

    def __str__(self) -> str:
        _, verdict, sentence = self._headline
        parts = [printable(f"{verdict}: {sentence} {self._cut_short}".rstrip() + f" ({self._effort})")]
        for number, finding in enumerate(self.findings, 1):
            parts.append(f"{number}. {finding if number <= _MOST_IN_FULL else finding._brief()}")
        parts += [f"Accepted: {finding._brief()}" for finding in self.accepted]
        for name, lines in self._lists.items():
            parts.append("\n".join([f"{name}:", *(f"- {printable(line)}" for line in lines)]))
            if name == "Tried" and self._struck:
                rows = [(f"{meaning} ({kind})", steps, undos) for meaning, kind, steps, undos in self._struck]
                parts[-1] += "\n" + indent(markup.text_table(("a call that", "steps", "undos"), rows), "  ")
        return markup.for_console("\n\n".join(parts))

    def _repr_pretty_(self, printer: Any, cycle: bool) -> None:
        printer.text(repr(self) if len(printer.stack) > 1 else str(self))

    def _repr_html_(self) -> str:
        status, verdict, sentence = self._headline
        head = f"{markup.badge(status, verdict)}&ensp;{escape(sentence)} {span(MUTED, escape(self._effort) + '.')}"
        content = markup.banner(status, head + (self._cut_short and div("", prose(self._cut_short))))
        for number, finding in enumerate(self.findings[:_MOST_LISTED], 1):
            in_full, is_alone = number <= _MOST_IN_FULL, len(self.findings) == 1
            content += finding._card(f"{number}. ", RED, in_full=in_full, is_alone=is_alone)
        if (more := len(self.findings) - _MOST_LISTED) > 0:
            content += div("margin-top:8px", prose(f"… and {more:,} more in `report.findings`."))
        for finding in self.accepted[:_MOST_LISTED]:
            content += finding._card("Accepted: ", GREY, in_full=False)
        lists = "".join(section(name, self._list_html(name)) for name in self._lists)
        content += details("What was tried, and what was not", lists, is_open=not self.findings)
        return markup.view(content, "report")

    def _list_html(self, name: str) -> str:
        content = "".join(div("", f"{span(MUTED, '•')} {prose(line)}") for line in self._lists[name])
        rows = [
            (f"{escape(meaning)} {span(f'{MONO};{MUTED}', kind)}", escape(steps), escape(undos))
            for meaning, kind, steps, undos in self._struck
        ]
        header = "a call that", "tried in the steps", "and in the undos of"
        return content + (markup.table(header, rows) if name == "Tried" and rows else "")


def _findings(search: Search, *, accepted: bool) -> list[Finding]:
    lab = search.lab
    findings: list[Finding] = []

    def writer() -> Writer:
        return Writer(lab, f"report.{'accepted' if accepted else 'findings'}[{len(findings)}]")

    for group in search.judge.groups.in_order(accepted=accepted):
        findings.append(finding_of_group(lab, group, writer()))
    for race in search.races.found.values():
        if race.is_accepted == accepted:
            findings.append(finding_of_race(lab, race, writer()))
    return findings
