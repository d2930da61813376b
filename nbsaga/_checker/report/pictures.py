"""A report as a picture: a verdict, a card for each finding, and what was tried."""

from nbsaga._checker.report.card import MOST_IN_FULL, Card, Move, Scope, Sheet
from nbsaga._views import markup
from nbsaga._views.markup import COLOURS, GREY, MONO, MUTED, RED, RULE, clip, div, escape, span, tint
from nbsaga._views.timeline import timeline_html

_MOST_LISTED = 100


def report_view(report: Sheet) -> str:
    status, verdict, sentence, _, _, scope = report
    head = (
        f"{markup.badge(status, verdict)}&ensp;{escape(sentence)} {span(MUTED, escape(scope.effort) + '.')}"
    )
    if scope.cut_short:
        head += div("", _prose(scope.cut_short))
    content = markup.banner(status, head)
    for number, finding in enumerate(report.findings[:_MOST_LISTED], 1):
        content += _card(
            finding, f"{number}. ", RED, in_full=number <= MOST_IN_FULL, is_alone=len(report.findings) == 1
        )
    if (more := len(report.findings) - _MOST_LISTED) > 0:
        content += div("margin-top:8px", _prose(f"… and {more:,} more in `report.findings`."))
    for finding in report.accepted[:_MOST_LISTED]:
        content += _card(finding, "Accepted: ", GREY, in_full=False)
    return markup.view(content + _scope(scope, is_open=not report.findings), "report")


def finding_view(finding: Card) -> str:
    return markup.view(_card(finding, "", RED, in_full=True, is_alone=True), "report")


def _card(finding: Card, prefix: str, colour: str, *, in_full: bool, is_alone: bool = False) -> str:
    kind = span(f"{MONO};font-weight:400;margin-left:10px;{MUTED}", finding.kind)
    content = div("font-size:14px;font-weight:600;line-height:22px", escape(prefix + finding.title) + kind)
    content += div("margin:2px 0;line-height:20px", escape(finding.sentence), class_="nbsaga-sentence")
    if in_full:
        sections = {
            "Turn by turn": _lanes(finding) if finding._moves else "",
            "The state": div("margin:-10px 0 -14px", finding.diff.html()) if finding.diff else "",
            f"The {finding._code}": _where(finding),
            "Usual fix": _prose(finding.fix),
            "Reproduce": _block(finding.reproduce),
        }
        content += "".join(_section(name, text) for name, text in sections.items() if text)
        if not finding._moves:
            timeline = timeline_html(finding.runs[-1]._journal, handle="")
            content += _details(span(MUTED, "Timeline of this run"), timeline, is_open=is_alone)
    style = f"border:{RULE};border-left:4px solid {colour};border-radius:4px;padding:8px 12px;margin-top:10px"
    return div(f"{style};word-wrap:break-word", content, class_="nbsaga-finding")


def _lanes(finding: Card) -> str:
    """Time runs down, with a lane for each run, and beside them what each turn changed."""
    titles = [f"<b>{letter}</b> {span(MUTED, escape(params))}" for letter, params in finding._lanes.items()]
    rows = [_row(titles, span(MUTED, "the state"), f"border-bottom:{RULE}")]
    for move in finding._moves[:_MOST_LISTED]:
        cells = [_move(move) if move.letter == letter else "" for letter in finding._lanes]
        rows.append(_row(cells, span(MONO, escape(move.change))))
    return div("", "".join(rows) + "…" * (len(finding._moves) > _MOST_LISTED), class_="nbsaga-lanes")


def _row(cells: list[str], change: str, style: str = "") -> str:
    lane = f"width:30%;flex-shrink:0;box-sizing:border-box;padding:2px 8px;border-left:{RULE}"
    return div(
        f"display:flex;{style}",
        "".join(div(lane, cell) for cell in cells)
        + div(f"padding:2px 8px;min-width:0;border-left:{RULE}", change),
    )


def _move(move: Move) -> str:
    colour = COLOURS[move.look]
    if move.is_the_end:
        return span(f"color:{colour};font-weight:600", escape(move.text))
    style = f"background-color:{tint(colour, 0.18)};border-left:3px solid {colour};border-radius:3px;padding:0 6px"
    return div(style, escape(move.text))


def _where(finding: Card) -> str:
    place, others = finding._place, finding._also_in
    if place is None:
        return ""
    shared = span(MUTED, escape(f" · the same problem in {others}")) if others else ""
    return escape(str(place)) + shared + (_block(clip(place.text, 1000)) if place.text else "")


def _scope(scope: Scope, is_open: bool) -> str:
    rows = [
        (f"{escape(meaning)} {span(f'{MONO};{MUTED}', kind)}", escape(steps), escape(undos))
        for meaning, kind, steps, undos in scope.faults
    ]
    table = markup.table(("a call that", "tried in the steps", "and in the undos of"), rows) if rows else ""
    content = _section("Tried", _lines(scope.tried) + table) if scope.tried else ""
    content += _section("Not tried", _lines(scope.not_tried))
    content += _section("Note", _lines(scope.notes)) if scope.notes else ""
    return _details(span(MUTED, "What was tried, and what was not"), content, is_open=is_open)


def _lines(lines: list[str]) -> str:
    return "".join(div("", f"{span(MUTED, '•')} {_prose(line)}") for line in lines)


def _section(name: str, content: str) -> str:
    label = div(f"width:104px;flex-shrink:0;{MUTED}", escape(name))
    return div(
        "display:flex;margin-top:8px;line-height:20px", label + div("flex-grow:1;min-width:0", content)
    )


def _details(summary: str, content: str, *, is_open: bool) -> str:
    opening = f'<details{" open" * is_open} style="margin-top:8px">'
    return f'{opening}<summary style="cursor:pointer">{summary}</summary>{content}</details>'


def _block(text: str) -> str:
    style = "background-color:rgba(128,128,128,0.12);border-radius:4px;padding:2px 8px;white-space:pre-wrap"
    return div(f"{MONO};{style}", escape(text))


def _prose(text: str) -> str:
    return "".join(
        markup.code(part) if place % 2 else escape(part) for place, part in enumerate(text.split("`"))
    )
