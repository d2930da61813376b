"""A report for a terminal, or for a failing test."""

from textwrap import indent

from nbsaga._checker.report.card import MOST_IN_FULL, Card, Sheet
from nbsaga._views.markup import printable, text_table
from nbsaga._views.timeline import timeline_text

_MOST_MOVES = 60


def report_text(report: Sheet) -> str:
    scope, verdict, sentence = report.scope, report.verdict, report.sentence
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
    parts.append(f"Not tried:\n{_bullets(scope.not_tried)}")
    return "\n\n".join(parts + [f"Note:\n{_bullets(scope.notes)}"] * bool(scope.notes))


def finding_text(finding: Card) -> str:
    place = finding._place
    sections = {
        "Where": place and "\n".join(map(printable, [str(place), *place.text.split("\n")])).rstrip(),
        "Also in": finding._also_in,
        "State": str(finding.diff) if finding.diff else None,
        "Timeline": _timeline(finding),
        "Reproduce": finding.reproduce,
        "Usual fix": finding.fix,
    }
    lines = [f"   {name + ':':<11}{indent(text, ' ' * 14)[14:]}" for name, text in sections.items() if text]
    return "\n".join([_brief(finding), *lines])


def _timeline(finding: Card) -> str:
    if not finding._moves:
        return timeline_text(finding.runs[-1]._journal, handle="")
    header = [f"{letter} {params}" for letter, params in finding._lanes.items()]
    rows = [
        [*(move.text * (move.letter == letter) for letter in finding._lanes), move.change]
        for move in finding._moves[:_MOST_MOVES]
    ]
    return text_table([*header, "the state"], rows) + "\n…" * (len(finding._moves) > _MOST_MOVES)


def _brief(finding: Card) -> str:
    return f"{printable(finding.title)} [{finding.kind}]\n   {printable(finding.sentence)}"


def _bullets(lines: list[str]) -> str:
    return "\n".join(f"- {printable(line)}" for line in lines)
