"""A run as a picture: a verdict, then a row for each step with its attempts and its undo.

Each row is a `details.nbsaga-row` that holds `.nbsaga-start`, `.nbsaga-undo` (the two numbers),
`.nbsaga-name`, `.nbsaga-action` and `.nbsaga-rollback`. The verdict is `.nbsaga-verdict`.
"""

from collections.abc import Mapping, Sequence
from itertools import pairwise

from nbsaga._engine import Journal
from nbsaga._views import markup
from nbsaga._views.bars import Chart, ends_of, legend
from nbsaga._views.markup import (
    AMBER,
    COLOURS,
    MONO,
    MUTED,
    RED,
    RULE,
    SIGNS,
    VIOLET,
    clip,
    count,
    div,
    escape,
    printable,
    span,
    tint,
)
from nbsaga._views.rows import Row, choose_rows
from nbsaga._views.trace import Attempt, Step, Trace
from nbsaga._views.wording import Outcome, Phrase, Wording, label, numbers, title

_MOST_BYTES = 250_000
# (attempts of a step, characters of a text) to show: the first pair that fits is used.
_DETAIL = ((12, 1000), (4, 200), (2, 60), (0, 12))
_ELLIPSIS = "overflow:hidden;text-overflow:ellipsis"
_CELL = "line-height:28px;flex-shrink:0"
_LINE = f"{_CELL};white-space:nowrap"
_GAP, _ACTION, _TOOK, _ROLLBACK = 12, 104, 58, 132
_LONGEST_NAME, _SHORTEST_TRACK = 160, 180
_OWED_MARK = (
    f"display:inline-block;width:15px;height:15px;margin:6px 0 0;vertical-align:top;border:1px dashed {AMBER}"
)


def timeline_html(journal: Journal, *, handle: str | None = None, button: str | None = None) -> str:
    """The timeline as HTML of bounded size.

    `handle` is the expression by which the user reaches the run: by default through `nbsaga.history`, and ""
    for a run that is not in it. A panel names its `button` that finishes a stuck run instead.
    """
    wording = Wording(Trace(journal))
    rows = choose_rows(wording.trace)
    verdict = _verdict(wording, wording.verdict(handle, button))
    for most_attempts, most_characters in _DETAIL:
        page = _Page(wording, rows, most_attempts, most_characters).html() if rows else _footer(wording, "")
        if len(page.encode()) <= _MOST_BYTES:
            break
    return markup.view(verdict + page, "timeline")


def timeline_text(journal: Journal, *, handle: str | None = None) -> str:
    """The timeline for a terminal: the same verdict and rows, without the bars."""
    wording = Wording(Trace(journal))
    verdict = " ".join("".join(text for _, text in phrase) for phrase in wording.verdict(handle, None))
    lines = [printable(f"{markup.status_text(wording.trace.status)}: {verdict}")]
    table, errors = [], []
    for row in choose_rows(wording.trace):
        action, undo = wording.action(row), wording.undo(row)
        name = "↳ " * row.nested + title(row, 60)
        table.append((*numbers(row), name, _sentence(action), action.took, _sentence(undo)))
        errors.append(_errors(action, undo))
    if table:
        header = ("start", "undo", "step", "action", "took", "rollback" * wording.trace.unwinding)
        heading, *body = markup.text_table(header, table).split("\n")
        lines.append(heading)
        indent = " " * heading.index("step")
        for line, beneath in zip(body, errors, strict=True):
            lines += [line, *(printable(f"{indent}{what}: {clip(error, 200)}") for what, error in beneath)]
    if (output := wording.output()) is not None:
        lines.append(printable(f"output: {clip(output, 200)}"))
    return markup.for_console("\n".join([*lines, printable(" · ".join(wording.facts()))]))


def _errors(action: Outcome, undo: Outcome) -> list[tuple[str, str]]:
    """Each on one line."""
    errors = (("error", action.error), ("undo error", undo.error))
    return [(what, " · ".join(error.splitlines())) for what, error in errors if error]


def _sentence(outcome: Outcome) -> str:
    head = f"{SIGNS[outcome.status]} {outcome.text}" if outcome.status else outcome.text
    return ", ".join(filter(None, [head, *outcome.remarks]))


def _verdict(wording: Wording, phrases: list[Phrase]) -> str:
    trace = wording.trace
    cause, *rest = map(_phrase, phrases)
    # What does not fit beside the cause moves to the next line in one piece.
    content = " ".join(
        [f"{markup.badge(trace.status)}&nbsp;", cause, *(span("display:inline-block", p) for p in rest)]
    )
    if trace.live and trace.unwinding and (owed := len(trace.owed)):
        done = div(f"height:4px;width:{trace.undone / (trace.undone + owed):.1%};background-color:{VIOLET}")
        content += div(f"margin-top:6px;background-color:{tint(VIOLET, 0.2)}", done)
    if (output := wording.output()) is not None:
        content += f" Output: {markup.code(clip(output, 200))}"
    return markup.banner(trace.status, content)


def _phrase(phrase: Phrase) -> str:
    return "".join(
        markup.code(text) if kind == "code" else f"<b>{escape(text)}</b>" if kind == "name" else escape(text)
        for kind, text in phrase
    )


def _footer(wording: Wording, key: str) -> str:
    facts = span(f"line-height:28px;margin-right:16px;{MUTED}", escape(" · ".join(wording.facts())))
    return div("display:flex;flex-wrap:wrap;justify-content:space-between;font-size:11px", facts + key)


class _Page:
    """The rows as HTML, at one level of detail."""

    def __init__(self, wording: Wording, rows: Sequence[Row], most_attempts: int, most_characters: int):
        self._wording = wording
        self._rows = rows
        self._most_attempts = most_attempts
        self._most_characters = most_characters
        self._chart = Chart(wording, rows, most_attempts)
        self._shade = self._chart.backdrop()
        self._numbers = [numbers(row) for row in rows]
        self._titles = [title(row, min(most_characters, 256)) for row in rows]
        # Rows are separate elements, so that each can open; their columns line up by having set widths.
        start, undo = (max(34, 10 + 8 * max(map(len, column))) for column in zip(*self._numbers, strict=True))
        name = min(_LONGEST_NAME, max(60, 20 + 8 * max(map(len, self._titles))))
        self._indent = f"margin-left:{start + undo + 8}px"
        self._track_left = start + undo + name + 16
        self._picture = {
            "start": f"{_LINE};width:{start}px;text-align:center",
            "undo": f"{_LINE};width:{undo}px;text-align:center",
            "name": f"flex-shrink:0;width:{name}px;margin:5px 8px;line-height:18px;word-wrap:break-word",
            "track": f"{_LINE};position:relative;flex-grow:1",
        }
        self._words = {
            "action": f"{_CELL};width:{_ACTION}px;margin-left:{_GAP}px",
            "took": f"{_LINE};width:{_TOOK}px;text-align:right;font-size:11px",
        }
        if wording.trace.unwinding:
            self._words["rollback"] = f"{_CELL};width:{_ROLLBACK}px;margin-left:{_GAP}px"

    def _line(self, cells: Mapping[str, str], *, is_row: bool) -> str:
        """Where the bars would be squeezed, the words move to a line below them."""
        picture, words = (
            "".join(span(style, cells[key], class_=f"nbsaga-{key}" * is_row) for key, style in part.items())
            for part in (self._picture, self._words)
        )
        shade = span(f"position:absolute;top:0;height:100%;left:{self._track_left}px;right:0", self._shade)
        width = self._track_left + _SHORTEST_TRACK
        return span(
            "display:flex;flex-wrap:wrap;justify-content:flex-end",
            span(f"display:flex;position:relative;flex-grow:1;width:{width}px", shade * is_row + picture)
            + span("display:flex", words),
        )

    def html(self) -> str:
        headings = {column: span(MUTED, column) for column in (*self._picture, *self._words)}
        headings |= {"name": span(MUTED, "step"), "track": self._chart.ruler()}
        table = div(f"font-size:11px;border-bottom:{RULE}", self._line(headings, is_row=False))
        table += "".join(map(self._row, range(len(self._rows))))
        footer = _footer(
            self._wording, legend(is_cut=self._chart.is_cut, unwinding=self._wording.trace.unwinding)
        )
        return div("margin-top:6px", table) + footer

    def _row(self, index: int) -> str:
        row, name = self._rows[index], self._titles[index]
        start, undo_number = self._numbers[index]
        action, undo = self._wording.action(row), self._wording.undo(row)
        cells = {
            "start": start,
            "undo": _chip(undo_number, undo.status),
            "name": span(
                "display:block;" + ("margin-left:14px" if row.nested else "font-weight:600"), escape(name)
            ),
            "track": self._chart.track(index),
            "action": _outcome(action, overhang=_TOOK),
            "took": span(MUTED, escape(action.took)),
            "rollback": _outcome(undo, overhang=0),
        }
        errors = "".join(
            span(
                f"display:block;{self._indent};padding-bottom:5px;font-size:12px;white-space:nowrap;{_ELLIPSIS}",
                f"{span(f'color:{RED};font-weight:600', what)} {self._text(error, 200)}",
            )
            for what, error in _errors(action, undo)
        )
        details = self._step(row.steps[0]) if len(row.steps) == 1 else self._group(row.steps)
        # What tells this row from all others, when a live run is drawn again.
        key = f"{self._wording.trace.journal.epoch}-{row.steps[0].order}-{row.nested:d}"
        return (
            f'<details class="nbsaga-row" data-row="{key}" style="border-bottom:{RULE}">'
            f'<summary title="Click for details" style="display:block;cursor:pointer">'
            f"{self._line(cells, is_row=True)}{errors}</summary>"
            f"{div(f'{self._indent};padding:2px 0 8px;font-size:12px', details)}</details>"
        )

    def _step(self, step: Step) -> str:
        facts = [("before", step.before), ("output", step.output)]
        # The row shows the start of an error, and a short one is whole there.
        errors = (("error", step.error), ("undo error", None if step.is_not_its_own else step.undo_error))
        facts += [(what, error) for what, error in errors if error and (len(error) > 80 or "\n" in error)]
        facts += [("undo skipped", step.undo_error)] if step.is_not_its_own else []
        facts += [("delayed call", error or "ran after the timeout") for error in step.late_calls[:1]]
        if step.undos and not (step.returned or step.has_looked):
            facts.append(("undo", "got None as ctx.output, since the action had not returned"))
        details = "".join(
            div(
                "white-space:pre-wrap;word-wrap:break-word",
                f"{span(MUTED, what)} {span(MONO, self._text(text))}",
            )
            for what, text in facts
            if text is not None
        )
        if not step.attempts:
            return details + "No attempt has started."
        if not self._most_attempts:
            return details
        attempts = self._attempts(step.attempts) + self._attempts(step.undos)
        faulted, failed = (any(line[column] for line in attempts) for column in (-2, -1))
        table = markup.text_table(
            ("attempt", "outcome", "at", "took", "injected" * faulted, "error" * failed), attempts
        )
        header, _, body = escape(table).partition("\n")
        return details + div(
            f"{MONO};white-space:pre-wrap;word-wrap:break-word;margin-top:4px", div(MUTED, header) + body
        )

    def _attempts(self, attempts: Sequence[Attempt]) -> list[list[str]]:
        first, hidden, last = ends_of(attempts, self._most_attempts)
        gap = [["…", f"{len(hidden):,} more", "", "", "", ""]] if hidden else []
        lines = [*map(self._attempt, first), *gap, *map(self._attempt, last)]
        for earlier, line in reversed(list(pairwise(lines))):
            if line[-1] and line[-1] == earlier[-1]:
                line[-1] = "the same"
        return lines

    def _attempt(self, attempt: Attempt) -> list[str]:
        between, length = self._wording.between, min(200, self._most_characters)
        return [
            f"{attempt.phase} {attempt.number}",
            attempt.outcome or "running",
            between(0, attempt.start),
            between(attempt.start, attempt.end),
            attempt.fault_kind or "",
            clip((attempt.error or "").partition("\n")[0], length),
        ]

    def _group(self, steps: Sequence[Step]) -> str:
        length = min(60, self._most_characters)
        names = escape(f"{label(steps[0], length)} to {label(steps[-1], length)}")
        return f"{count(len(steps), 'step')}, from {names}. All are in the run’s steps frame."

    def _text(self, text: str, length: int = 1000) -> str:
        return escape(clip(text, min(length, self._most_characters)))


def _chip(number: str, status: str | None) -> str:
    if not number:
        return span(f"{_OWED_MARK};border-radius:9px", title="owed") if status == "owed" else ""
    colour = COLOURS[status or "undone"]
    style = f"border:1px solid {colour};background-color:{tint(colour, 0.15)};border-radius:10px"
    return span(f"{style};padding:0 5px;font-size:12px;font-weight:600", number)


def _outcome(outcome: Outcome, *, overhang: int) -> str:
    """An outcome over its remarks, which may reach `overhang` pixels into the next column."""
    content = escape(outcome.text)
    if outcome.status:
        content = (
            f"{span(f'color:{COLOURS[outcome.status]};font-weight:600', SIGNS[outcome.status])} {content}"
        )
    elif content:
        content = span(MUTED, content)
    if outcome.remarks:
        remarks = " · ".join(
            span(f"color:{AMBER};font-weight:600" if remark.startswith("injected") else MUTED, escape(remark))
            for remark in outcome.remarks
        )
        content += " " + span(
            f"display:block;font-size:11px;line-height:14px;margin-right:-{overhang}px", remarks
        )
    return content and span("display:block;line-height:18px;padding:5px 0;word-wrap:break-word", content)
