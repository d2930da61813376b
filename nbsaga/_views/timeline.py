"""A run as a picture: a verdict, then a row for each step with its attempts and its undo.

The verdict is `.nbsaga-verdict`. A scope or a cell is a `details.nbsaga-scope` around its rows, and a commit is a
`.nbsaga-commit`.
"""

import json
from collections.abc import Mapping, Sequence

from nbsaga._engine import REDACTED, Journal
from nbsaga._views import markup
from nbsaga._views.markup import COLOURS, GREEN, GREY, MUTED, RULE, clip, count, div, escape, printable, span
from nbsaga._views.outline import Commit, Group, Item, flattened, outline, rows_of
from nbsaga._views.rows import Row
from nbsaga._views.table import Line, Table
from nbsaga._views.trace import Cell, Trace, call_of_rollback
from nbsaga._views.verdict import Verdict
from nbsaga._views.wording import Wording, title

_MOST_BYTES = 230_000
# (attempts of a step, characters of a text) to show: the first pair that fits is used.
_DETAIL = ((12, 1000), (4, 200), (2, 60), (0, 12))
_COMMIT = "commit: no rollback passes this line"


def timeline_html(journal: Journal, *, handle: str | None = None) -> str:
    return Timeline(Trace(journal), handle).html()


def timeline_text(journal: Journal, *, handle: str | None = None) -> str:
    return Timeline(Trace(journal), handle).text()


class Timeline:
    """`handle` is the expression by which the user reaches the run.

    By default that is through `nbsaga.history`. It is "" for a run that is not in it.
    """

    def __init__(self, trace: Trace, handle: str | None = None):
        if handle is None:
            handle = f"nbsaga.history[{json.dumps(trace.journal.run_id, ensure_ascii=False)}]"
        self._trace, self._handle = trace, handle
        self._wording = Wording(trace)
        self._verdict = Verdict(self._wording, handle)
        self._items = outline(trace)
        self._lines = [Line(self._wording, row) for row in rows_of(self._items)]
        self._output = trace.output and clip(trace.output, 200)
        if self._output and any(step.sensitive for step in trace.steps):
            self._output = REDACTED
        self._has_undos = trace.unwinding or any(line.undo.text for line in self._lines)

    def text(self) -> str:
        """For a terminal: the verdict and the rows, without the bars."""
        lines = [
            f"{markup.status_text(self._trace.status)}: {markup.unmarked(' '.join(self._verdict.phrases()))}"
        ]
        header = ("start", "undo", "step", "action", "took", "rollback" * self._has_undos)
        cells = [
            (
                *line.numbers,
                "↳ " * line.row.nested + title(line.row, 60),
                str(line.action),
                line.took,
                str(line.undo),
            )
            for line in self._lines
        ]
        heading, *body = markup.text_table(header, cells).split("\n")
        lines += [self._left_out(), heading * bool(cells)]
        indent, rows = " " * heading.index("step"), zip(body, self._lines, strict=True)
        for item in flattened(self._items):
            if isinstance(item, Row):
                text, line = next(rows)
                lines += [text, *(f"{indent}{what}: {clip(error, 200)}" for what, error in line.errors)]
            elif isinstance(item, Commit):
                lines.append(f"{indent}-- {_COMMIT} --")
            elif item.cell is not None:
                state = self._wording.group(item.steps, item.cell)
                lines.append(f"cell {item.name}: {state}  {self._way_back(item.cell)}".rstrip())
        lines += [f"output: {self._output}" if self._output else "", self._facts()]
        return markup.for_console("\n".join(map(printable, filter(None, lines))))

    def html(self, button: str | None = None) -> str:
        """Of bounded size. A panel names its `button` that finishes a stuck run."""
        heading, legend, drawn = "", "", {}
        for detail in _DETAIL if self._lines else ():
            table = Table(self._wording, self._lines, self._has_undos, *detail)
            heading, legend, drawn = table.heading(), table.legend(), table.rows()
            if sum(len(row.encode()) for row in drawn.values()) <= _MOST_BYTES:
                break
        if left_out := self._left_out():
            heading += div(f"padding:5px 8px;font-size:12px;border-bottom:{RULE};{MUTED}", left_out)
        facts = span(f"line-height:28px;margin-right:16px;{MUTED}", escape(self._facts()))
        footer = div(
            "display:flex;flex-wrap:wrap;justify-content:space-between;font-size:11px", facts + legend
        )
        rows = div("margin-top:6px", heading + self._nested(self._items, drawn, "", 0))
        return markup.view(self._banner(button) + rows + footer, "timeline")

    def _banner(self, button: str | None) -> str:
        status = self._trace.status
        cause, *rest = map(markup.marked_html, self._verdict.phrases(button))
        # What does not fit beside the cause moves to the next line in one piece.
        parts = [
            f"{markup.badge(status)}&nbsp;",
            cause,
            *(span("display:inline-block", each) for each in rest),
        ]
        if self._output:
            parts.append(f"Output: {markup.code(self._output)}")
        return markup.banner("failed" if status == "open" and self._trace.error else status, " ".join(parts))

    def _nested(self, items: Sequence[Item], drawn: Mapping[Row, str], prefix: str, depth: int) -> str:
        parts = []
        for item in items:
            if isinstance(item, Row):
                parts.append(drawn[item])
            elif isinstance(item, Commit):
                style = f"border-top:2px solid {GREEN};color:{GREEN};padding:1px 8px 3px;font-size:11px;font-weight:600"
                parts.append(div(style, f"{markup.SIGNS['committed']} {_COMMIT}", class_="nbsaga-commit"))
            else:
                inside = self._nested(item.items, drawn, f"{item.name}/", depth + 1)
                parts.append(self._fold(item, prefix, depth, inside))
        return "".join(parts)

    def _fold(self, group: Group, prefix: str, depth: int, inside: str) -> str:
        """Of an open run's cells, only those that the verdict speaks of are unfolded."""
        trace, steps = self._trace, group.steps
        state, name = (
            self._wording.group(steps, group.cell),
            markup.clip_name(group.name.removeprefix(prefix), 60),
        )
        heading = f'<b class="nbsaga-scope-name">{escape(name)}</b> '
        if state.status:
            heading += span(f"margin-left:6px;color:{COLOURS[state.status]};font-weight:600", state.head)
        heading += " " + span(f"margin:0 12px 0 6px;font-size:12px;{MUTED}", " · ".join(state.remarks))
        if way_back := self._way_back(group.cell):
            heading += " " + span(
                "float:right", markup.code(way_back), title="Undoes this cell and all after it"
            )
        is_open = group.cell is None or group.cell in trace.latest_cells
        key = f"{trace.journal.epoch}-{steps[0].order if steps else 0}-scope{depth}"
        style = (
            f"cursor:pointer;padding:3px 8px 3px {8 + 14 * min(depth, 6)}px;line-height:22px;overflow:hidden"
        )
        style += f";display:list-item;background-color:{markup.tint(GREY, 0.12)};border-bottom:{RULE}"
        return (
            f'<details class="nbsaga-scope" data-row="{key}"{" open" * is_open}>'
            f'<summary style="{style}">{heading}</summary>{inside}</details>'
        )

    def _way_back(self, cell: Cell | None) -> str:
        """The line that undoes this cell and all after it, if that can be done now."""
        can_go_back = cell is not None and self._handle and self._trace.can_go_back_to(cell)
        return f"{self._handle}.{call_of_rollback(cell)}" if can_go_back else ""

    def _left_out(self) -> str:
        """What the picture of an open run lacks."""
        if not self._trace.cells:
            return ""
        shown = sum(len(line.row.steps) for line in self._lines if not line.row.nested)
        cells, steps = len(self._trace.cells) - len(self._items), len(self._trace.steps) - shown
        if cells:
            return (
                f"Not shown: {count(cells, 'earlier cell')}, and {count(steps, 'step')}. See the steps frame."
            )
        return f"Not shown: {count(steps, 'step')} of cells that have run again since." if steps else ""

    def _facts(self) -> str:
        """The small print: which run this is, and how long it took."""
        trace, journal = self._trace, self._trace.journal
        facts = [clip(journal.saga, 80), f"run {clip(journal.run_id, 80)}", count(len(trace.steps), "step")]
        facts.append(self._wording.between(0, None) + " of virtual time" * journal.virtual)
        if trace.recoveries:
            facts.append(f"recovered {count(trace.recoveries, 'time')}")
        return " · ".join(facts)
