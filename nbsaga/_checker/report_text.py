"""A report for a terminal, or for a failing test."""

from __future__ import annotations

from textwrap import indent
from typing import TYPE_CHECKING

from nbsaga._views.markup import printable, text_table
from nbsaga._views.timeline import timeline_text

if TYPE_CHECKING:
    from nbsaga._checker.finding import Finding
    from nbsaga._checker.report import Report

MOST_IN_FULL = 10


def report_text(report: Report) -> str:
    scope = report._scope
    _, verdict, sentence = report._headline
    parts = [
        printable(" ".join(filter(None, [f"{verdict}: {sentence}", scope.cut_short, f"({scope.effort})"])))
    ]
    for number, finding in enumerate(report.findings, 1):
        parts.append(f"{number}. {finding_text(finding) if number <= MOST_IN_FULL else _brief(finding)}")
    parts += [f"Accepted: {_brief(finding)}" for finding in report.accepted]
    if scope.tried:
        rows = [(f"{meaning} ({kind})", steps, undos) for meaning, kind, steps, undos in scope.faults]
        table = indent(text_table(("a call that", "steps", "undos"), rows), "  ") if rows else ""
        parts.append(f"Tried:\n{_bullets(scope.tried)}\n{table}".rstrip())
    return "\n\n".join([*parts, f"Not tried:\n{_bullets(scope.not_tried)}"])


def finding_text(finding: Finding) -> str:
    place = finding._place
    sections = {
        "Where": place and "\n".join(map(printable, [str(place), *place.text.split("\n")])).rstrip(),
        "Also in": also_in(finding),
        "State": str(finding.diff) if finding.diff else None,
        "Timeline": timeline_text(finding.run._journal, handle=""),
        "Reproduce": finding.reproduce,
        "Usual fix": finding.fix,
    }
    lines = [f"   {name + ':':<11}{indent(text, ' ' * 14)[14:]}" for name, text in sections.items() if text]
    return "\n".join([_brief(finding), *lines])


def also_in(finding: Finding) -> str:
    """The other steps that share the code and the cause."""
    others = finding._other_steps
    return ", ".join(map(repr, others[:5])) + (f" and {len(others) - 5:,} more" if len(others) > 5 else "")


def _brief(finding: Finding) -> str:
    return f"{printable(finding.title)} [{finding.kind}]\n   {printable(finding.sentence)}"


def _bullets(lines: list[str]) -> str:
    return "\n".join(f"- {printable(line)}" for line in lines)
