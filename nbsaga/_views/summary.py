"""A history at a glance: how its runs ended, which need attention, and the latest ones."""

from collections import Counter
from collections.abc import Sequence

from nbsaga._engine import Journal
from nbsaga._views import markup
from nbsaga._views.markup import COLOURS, MUTED, clip, clip_name, count, duration_text, escape, status_text
from nbsaga._views.trace import Trace

_LISTED = 10
_STATUSES = ("complete", "rolled_back", "failed", "stuck", "open", "running", "paused", "rolling_back")
_UNFINISHED = ("open", "running", "paused", "rolling_back")
_HEADER = ("run", "saga", "status", "steps", "undone", "owed", "took", "failed step", "error")
_STATUS_COLUMN = _HEADER.index("status")


def history_html(journals: Sequence[Journal]) -> str:
    """The summary as HTML, of bounded size however many runs there are."""
    totals, rows, note = _summarise(journals)
    badges = " ".join(markup.badge(status, _total(status, number)) for status, number in totals.items())
    content = (
        f'<div style="line-height:24px"><b style="margin-right:8px">{_title(journals)}</b> {badges}</div>'
    )
    if rows:
        shares = "".join(
            f'<div style="flex-grow:{number};min-width:3px;background-color:{COLOURS[status]}"></div>'
            for status, number in totals.items()
        )
        content += f'<div style="display:flex;gap:2px;height:6px;margin:8px 0;max-width:640px">{shares}</div>'
        table = markup.table(_HEADER, ([_cell(row, place) for place in range(len(row))] for row in rows))
        content += markup.div("overflow-x:auto", table)
        content += f'<div style="{MUTED};font-size:12px">{escape(note)}</div>'
    return markup.view(content, "history")


def history_text(journals: Sequence[Journal]) -> str:
    """The same summary for a terminal."""
    totals, rows, note = _summarise(journals)
    if not rows:
        return _title(journals)
    for row in rows:
        row[_STATUS_COLUMN] = status_text(row[_STATUS_COLUMN])
    heading = ", ".join(_total(status, number) for status, number in totals.items())
    return markup.for_console(f"{_title(journals)}: {heading}\n{markup.text_table(_HEADER, rows)}\n{note}")


def _summarise(journals: Sequence[Journal]) -> tuple[dict[str, int], list[list[str]], str]:
    statuses = [journal.status for journal in journals]
    tally: Counter[str] = Counter(statuses)
    # A stuck run has left something behind, so no newer run pushes it off the list.
    by_need = sorted(range(len(statuses)), key=lambda i: (statuses[i] == "stuck", statuses[i] in _UNFINISHED))
    traces = [Trace(journals[index]) for index in sorted(by_need[-_LISTED:])]
    rows = list(map(_row, traces))
    note = "As DataFrames: .runs, .steps, .attempts, .journal"
    if len(statuses) > _LISTED:
        note = f"{_LISTED} shown: stuck, open and live runs before the latest others. {note}"
    return (
        {status: tally[status] for status in _STATUSES if tally[status]},
        rows,
        "".join(map(_waits, traces)) + note,
    )


def _row(trace: Trace) -> list[str]:
    return [
        clip(trace.journal.run_id, 80),
        clip(trace.journal.saga, 40),
        trace.status,
        f"{len(trace.steps):,}",
        f"{trace.undone:,}",
        f"{len(trace.owed):,}",
        "" if trace.duration is None else duration_text(trace.duration),
        clip_name(trace.failed_step.name, 40) if trace.failed_step else "",
        clip(trace.error or "", 80),
    ]


def _waits(trace: Trace) -> str:
    waits = [step for step in trace.steps if step.status == "running" and step.kind != "do"]
    if not waits or trace.status != "running":
        return ""
    what = f"waits for {clip(str(waits[0].waits_for), 40)}" if waits[0].kind == "wait" else "sleeps"
    return f"Run {clip(trace.journal.run_id, 80)} {what}. "


def _cell(row: list[str], place: int) -> str:
    if place == _STATUS_COLUMN:
        return f'<b style="color:{COLOURS[row[place]]};white-space:nowrap">{status_text(row[place])}</b>'
    if place == len(row) - 1:
        return markup.div("min-width:200px", escape(row[place]))
    return f'<span style="white-space:nowrap">{escape(row[place])}</span>'


def _title(journals: Sequence[Journal]) -> str:
    return f"History of {count(len(journals), 'run')}"


def _total(status: str, number: int) -> str:
    return status_text(status).replace(" ", f" {number:,} ", 1)
