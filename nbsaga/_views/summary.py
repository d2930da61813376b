"""A history at a glance: how its runs ended, which need attention, and the latest ones."""

from collections import Counter
from collections.abc import Sequence

from nbsaga._engine import Journal
from nbsaga._views import markup
from nbsaga._views.markup import (
    COLOURS,
    MUTED,
    clip,
    clip_name,
    count,
    div,
    duration_text,
    escape,
    status_text,
)
from nbsaga._views.trace import Trace

_LISTED = 10
_STATUSES = ("complete", "rolled_back", "failed", "stuck", "open", "running", "paused", "rolling_back")
_UNFINISHED = ("open", "running", "paused", "rolling_back")
_HEADER = ("run", "saga", "status", "steps", "undone", "owed", "took", "failed step", "error")
_STATUS_COLUMN = _HEADER.index("status")


def history_html(journals: Sequence[Journal]) -> str:
    """The summary as HTML, of bounded size however many runs there are."""
    title, totals, rows, note = _summarise(journals)
    badges = " ".join(markup.badge(status, total) for status, total in totals.items())
    content = div("line-height:24px", f'<b style="margin-right:8px">{title}</b> {badges}')
    if rows:
        content += div("overflow-x:auto", markup.table(_HEADER, map(_cells, rows)))
        content += div(f"{MUTED};font-size:12px", escape(note))
    return markup.view(content, "history")


def history_text(journals: Sequence[Journal]) -> str:
    """The same summary for a terminal."""
    title, totals, rows, note = _summarise(journals)
    table = markup.text_table(
        _HEADER, ([run, saga, status_text(status), *rest] for run, saga, status, *rest in rows)
    )
    return markup.for_console(f"{title}: {', '.join(totals.values())}\n{table}\n{note}") if rows else title


def _summarise(journals: Sequence[Journal]) -> tuple[str, dict[str, str], list[list[str]], str]:
    statuses = [journal.status for journal in journals]
    tally: Counter[str] = Counter(statuses)
    totals = {
        each: status_text(each).replace(" ", f" {tally[each]:,} ", 1) for each in _STATUSES if tally[each]
    }
    # A stuck run has left something behind, so no newer run pushes it off the list.
    by_need = sorted(range(len(statuses)), key=lambda i: (statuses[i] == "stuck", statuses[i] in _UNFINISHED))
    traces = [Trace(journals[index]) for index in sorted(by_need[-_LISTED:])]
    note = "".join(map(_waits, traces))
    if len(statuses) > _LISTED:
        note += f"{_LISTED} shown: stuck, open and live runs before the latest others. "
    note += "As DataFrames: .runs, .steps, .attempts, .journal"
    return f"History of {count(len(journals), 'run')}", totals, list(map(_row, traces)), note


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


def _cells(row: list[str]) -> list[str]:
    cells = [markup.span("white-space:nowrap", escape(text)) for text in row[:-1]]
    status = row[_STATUS_COLUMN]
    cells[_STATUS_COLUMN] = f'<b style="color:{COLOURS[status]};white-space:nowrap">{status_text(status)}</b>'
    return [*cells, div("min-width:200px", escape(row[-1]))]
