"""A timeline's rows as HTML.

Each is a `details.nbsaga-row` that holds `.nbsaga-start`, `.nbsaga-undo` (the two numbers), `.nbsaga-name`,
`.nbsaga-action` and `.nbsaga-rollback`.
"""

from collections.abc import Mapping, Sequence

from nbsaga._views import markup
from nbsaga._views.bars import Chart, in_stretches
from nbsaga._views.markup import AMBER, COLOURS, MONO, MUTED, RED, RULE, SIGNS, clip, count, div, escape, span
from nbsaga._views.rows import Row
from nbsaga._views.trace import Attempt, Step
from nbsaga._views.wording import Outcome, Wording, label, order_range, title

_CELL = "line-height:28px;flex-shrink:0"
_LINE = f"{_CELL};white-space:nowrap"
_WRAPS = "white-space:pre-wrap;word-wrap:break-word"
_TOOK, _LONGEST_NAME, _SHORTEST_TRACK = 58, 160, 180
_OWED_MARK = (
    f"display:inline-block;width:15px;height:15px;margin:6px 0 0;vertical-align:top;border:1px dashed {AMBER}"
)


class Line:
    """The words of one row."""

    def __init__(self, wording: Wording, row: Row):
        self.row, steps = row, row.steps
        undone = [step.undo_order for step in steps if step.undo_order]
        self.numbers = order_range([steps[0].order, steps[-1].order]), order_range(undone)
        self.action, self.undo = wording.action(steps), wording.undo(steps)
        self.took = wording.between(steps[0].start, wording.end_of(steps))
        errors = (("error", self.action.error), ("undo error", self.undo.error))
        self.errors = [(what, " · ".join(error.splitlines())) for what, error in errors if error]


class Table:
    """The rows at one level of detail: so many attempts of a step, and so many characters of a text."""

    def __init__(
        self, wording: Wording, lines: Sequence[Line], has_undos: bool, attempts: int, characters: int
    ):
        self._wording, self._lines = wording, lines
        self._most_attempts, self._most_characters = attempts, characters
        self._chart = Chart(wording, [line.row for line in lines], attempts)
        # Rows are separate elements, so that each can open; their columns line up by having set widths.
        start, undo = (max(34, *(10 + 8 * len(line.numbers[i]) for line in lines)) for i in (0, 1))
        names = (20 + 8 * len(self._title(line.row)) + _inset(line.row) for line in lines)
        name = min(_LONGEST_NAME, max(60, *names))
        self._indent = f"margin-left:{start + undo + 8}px"
        self._track_left = start + undo + name + 16
        self._picture = {
            "start": f"{_LINE};width:{start}px;text-align:center",
            "undo": f"{_LINE};width:{undo}px;text-align:center",
            "name": f"flex-shrink:0;width:{name}px;margin:5px 8px;line-height:18px;word-wrap:break-word",
            "track": f"{_LINE};position:relative;flex-grow:1",
        }
        self._words = {
            "action": f"{_CELL};width:104px;margin-left:12px",
            "took": f"{_LINE};width:{_TOOK}px;text-align:right;font-size:11px",
        }
        if has_undos:
            self._words["rollback"] = f"{_CELL};width:132px;margin-left:12px"

    def heading(self) -> str:
        headings = {column: span(MUTED, column) for column in (*self._picture, *self._words)}
        headings |= {"name": span(MUTED, "step"), "track": self._chart.ruler()}
        return div(f"font-size:11px;border-bottom:{RULE}", self._side_by_side(headings, is_row=False))

    def rows(self) -> dict[Row, str]:
        return {line.row: self._row(line) for line in self._lines}

    def legend(self) -> str:
        return self._chart.legend(has_undos="rollback" in self._words)

    def _side_by_side(self, cells: Mapping[str, str], *, is_row: bool) -> str:
        """Where the bars would be squeezed, the words move to a line below them."""
        picture, words = (
            "".join(span(style, cells[key], class_=f"nbsaga-{key}" * is_row) for key, style in part.items())
            for part in (self._picture, self._words)
        )
        if is_row:
            place = f"position:absolute;top:0;height:100%;left:{self._track_left}px;right:0"
            picture = span(place, self._chart.walk_shade()) + picture
        picture = span(
            f"display:flex;position:relative;flex-grow:1;width:{self._track_left + _SHORTEST_TRACK}px",
            picture,
        )
        return span(
            "display:flex;flex-wrap:wrap;justify-content:flex-end", picture + span("display:flex", words)
        )

    def _title(self, row: Row) -> str:
        return title(row, min(self._most_characters, 256), f"{row.scope}/")

    def _row(self, line: Line) -> str:
        row, (start, undo_number) = line.row, line.numbers
        name = f"display:block;margin-left:{_inset(row)}px" + ";font-weight:600" * (not row.nested)
        cells = {
            "start": start,
            "undo": _chip(undo_number, line.undo.status),
            "name": span(name, escape(self._title(row))),
            "track": self._chart.track(row),
            "action": _outcome(line.action, overhang=_TOOK),
            "took": span(MUTED, escape(line.took)),
            "rollback": _outcome(line.undo, overhang=0),
        }
        summary = self._side_by_side(cells, is_row=True)
        for what, error in line.errors:
            style = "display:block;padding-bottom:5px;font-size:12px;white-space:nowrap;overflow:hidden"
            text = f"{span(f'color:{RED};font-weight:600', what)} {escape(self._clip(error, 200))}"
            summary += span(f"{style};text-overflow:ellipsis;{self._indent}", text)
        details = self._step(row.steps[0]) if len(row.steps) == 1 else self._group(row.steps)
        # What tells this row from all others, when a live run is drawn again.
        key = f"{self._wording.trace.journal.epoch}-{row.steps[0].order}-{row.nested:d}"
        return (
            f'<details class="nbsaga-row" data-row="{key}" style="border-bottom:{RULE}">'
            f'<summary title="Click for details" style="display:block;cursor:pointer">{summary}</summary>'
            f"{div(f'{self._indent};padding:2px 0 8px;font-size:12px', details)}</details>"
        )

    def _step(self, step: Step) -> str:
        facts = [("before", step.before), ("output", step.output), ("error", step.error)]
        facts.append(("undo skipped" if step.is_not_its_own else "undo error", step.undo_error))
        facts += [("delayed call", error or "ran after the timeout") for error in step.late_calls[:1]]
        if step.undos and not (step.returned or step.has_looked):
            facts.append(("undo", "got None as ctx.output, since the action had not returned"))
        details = "".join(
            div(_WRAPS, f"{span(MUTED, what)} {span(MONO, escape(self._clip(text, 1000)))}")
            for what, text in facts
            if text is not None
        )
        if not (step.attempts and self._most_attempts):
            return details + "No attempt has started." * (not step.attempts)
        stretches = in_stretches(step.attempts, self._most_attempts) + in_stretches(
            step.undos, self._most_attempts
        )
        attempts = list(map(self._attempts, stretches))
        faulted, failed = (any(line[column] for line in attempts) for column in (-2, -1))
        columns = ("attempt", "outcome", "at", "took", "injected" * faulted, "error" * failed)
        header, _, body = escape(markup.text_table(columns, attempts)).partition("\n")
        return details + div(f"{MONO};{_WRAPS};margin-top:4px", div(MUTED, header) + body)

    def _attempts(self, stretch: Sequence[Attempt]) -> list[str]:
        attempt, between = stretch[0], self._wording.between
        if len(stretch) > 1:
            return ["…", f"{len(stretch):,} more", "", "", "", ""]
        return [
            f"{attempt.phase} {attempt.number}",
            attempt.outcome or "running",
            between(0, attempt.start),
            between(attempt.start, attempt.end),
            attempt.fault_kind or "",
            self._clip((attempt.error or "").partition("\n")[0], 200),
        ]

    def _group(self, steps: Sequence[Step]) -> str:
        length = min(60, self._most_characters)
        names = escape(f"{label(steps[0], length)} to {label(steps[-1], length)}")
        return f"{count(len(steps), 'step')}, from {names}. All are in the run’s steps frame."

    def _clip(self, text: str, length: int) -> str:
        return clip(text, min(length, self._most_characters))


def _inset(row: Row) -> int:
    """So that a row after a group does not seem to be in it."""
    return 14 * row.nested + 12 * min(row.scope.count("/") + bool(row.scope), 3)


def _chip(number: str, status: str | None) -> str:
    if not number:
        return span(f"{_OWED_MARK};border-radius:9px", title="owed") if status == "owed" else ""
    colour = COLOURS[status or "undone"]
    style = f"border:1px solid {colour};background-color:{markup.tint(colour, 0.15)};border-radius:10px"
    return span(f"{style};padding:0 5px;font-size:12px;font-weight:600", number)


def _outcome(outcome: Outcome, *, overhang: int) -> str:
    """An outcome over its remarks, which may reach `overhang` pixels into the next column."""
    if not outcome.text:
        return ""
    status, text = outcome.status, escape(outcome.text)
    content = (
        f"{span(f'color:{COLOURS[status]};font-weight:600', SIGNS[status])} {text}"
        if status
        else span(MUTED, text)
    )
    if outcome.remarks:
        remarks = " · ".join(
            span(f"color:{AMBER};font-weight:600" if remark.startswith("injected") else MUTED, escape(remark))
            for remark in outcome.remarks
        )
        content += " " + span(
            f"display:block;font-size:11px;line-height:14px;margin-right:-{overhang}px", remarks
        )
    return span("display:block;line-height:18px;padding:5px 0;word-wrap:break-word", content)
