"""A run as a picture: a verdict, then a row for each step with its attempts and its undo.

Each row is a `details.nbsaga-row` that holds `.nbsaga-start`, `.nbsaga-undo` (the two numbers),
`.nbsaga-name`, `.nbsaga-action` and `.nbsaga-rollback`. The verdict is `.nbsaga-verdict`.
A scope or a cell is a `details.nbsaga-scope` around its rows, and a commit is a `.nbsaga-commit`.
"""

from collections.abc import Callable, Mapping, Sequence
from itertools import pairwise

from nbsaga._engine import Journal
from nbsaga._views import markup
from nbsaga._views.bars import Chart, ends_of, legend
from nbsaga._views.markup import (
    AMBER,
    COLOURS,
    GREEN,
    GREY,
    MONO,
    MUTED,
    RED,
    RULE,
    SIGNS,
    VIOLET,
    clip,
    clip_name,
    count,
    div,
    escape,
    printable,
    span,
    tint,
)
from nbsaga._views.outline import Commit, Group, Item, flattened, outline, rows_of
from nbsaga._views.rows import Row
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
_COMMIT = "commit: no rollback passes this line"
_OWED_MARK = (
    f"display:inline-block;width:15px;height:15px;margin:6px 0 0;vertical-align:top;border:1px dashed {AMBER}"
)


def timeline_html(source: Journal | Trace, *, handle: str | None = None, button: str | None = None) -> str:
    """The timeline as HTML of bounded size.

    `handle` is the expression by which the user reaches the run: by default through `nbsaga.history`, and ""
    for a run that is not in it. A panel names its `button` that finishes a stuck run instead.
    """
    wording = _wording(source, handle)
    items = outline(wording.trace)
    verdict = _verdict(wording, wording.verdict(button))
    for most_attempts, most_characters in _DETAIL:
        if rows_of(items):
            page = _Page(wording, items, most_attempts, most_characters).html()
        else:
            page = _nested(wording, items, str) + _footer(wording, "")
        if len(page.encode()) <= _MOST_BYTES:
            break
    return markup.view(verdict + page, "timeline")


def timeline_text(source: Journal | Trace, *, handle: str | None = None) -> str:
    """The timeline for a terminal: the same verdict and rows, without the bars."""
    wording = _wording(source, handle)
    verdict = " ".join("".join(text for _, text in phrase) for phrase in wording.verdict(None) if phrase)
    lines = [printable(f"{markup.status_text(wording.trace.status)}: {verdict}")]
    items = outline(wording.trace)
    table, errors = [], []
    for row in rows_of(items):
        action, undo = wording.action(row), wording.undo(row)
        name = "↳ " * row.nested + title(row, 60)
        table.append((*numbers(row), name, _sentence(action), action.took, _sentence(undo)))
        errors.append(_errors(action, undo))
    has_undos = wording.trace.unwinding or any(line[-1] for line in table)
    header = ("start", "undo", "step", "action", "took", "rollback" * has_undos)
    heading, *body = markup.text_table(header, table).split("\n")
    lines += filter(None, [_left_out(wording, items), heading * bool(table)])
    indent, rows = " " * heading.index("step"), zip(body, errors, strict=True)
    for item in flattened(items):
        if isinstance(item, Row):
            line, beneath = next(rows)
            lines += [line, *(printable(f"{indent}{what}: {clip(error, 200)}") for what, error in beneath)]
        elif isinstance(item, Commit):
            lines.append(f"{indent}-- {_COMMIT} --")
        elif item.cell is not None:
            state = _sentence(wording.group(item.steps, item.cell))
            lines.append(printable(f"cell {item.name}: {state}  {wording.way_back(item.cell)}".rstrip()))
    if (output := wording.output()) is not None:
        lines.append(printable(f"output: {clip(output, 200)}"))
    return markup.for_console("\n".join([*lines, printable(" · ".join(wording.facts()))]))


def _wording(source: Journal | Trace, handle: str | None) -> Wording:
    return Wording(source.catch_up() if isinstance(source, Trace) else Trace(source), handle)


def _left_out(wording: Wording, items: Sequence[Item]) -> str:
    cells = [item for item in items if isinstance(item, Group) and item.cell is not None]
    return wording.left_out(len(cells), sum(len(cell.steps) for cell in cells)) if cells else ""


def _nested(
    wording: Wording,
    items: Sequence[Item],
    draw: Callable[[Row], str],
    around: Group | None = None,
    depth: int = 0,
) -> str:
    """The rows as `draw` gives them, within their groups."""
    parts = []
    if around is None and (left_out := _left_out(wording, items)):
        parts.append(div(f"padding:5px 8px;font-size:12px;border-bottom:{RULE};{MUTED}", left_out))
    for item in items:
        if isinstance(item, Row):
            parts.append(draw(item))
        elif isinstance(item, Commit):
            style = f"border-top:2px solid {GREEN};color:{GREEN};padding:1px 8px 3px;font-size:11px;font-weight:600"
            parts.append(div(style, f"{SIGNS['committed']} {_COMMIT}", class_="nbsaga-commit"))
        else:
            inside = _nested(wording, item.items, draw, item, depth + 1)
            parts.append(_fold(wording, item, "" if around is None else f"{around.name}/", depth, inside))
    return "".join(parts)


def _fold(wording: Wording, group: Group, prefix: str, depth: int, inside: str) -> str:
    """Of an open run's cells, only those that the verdict speaks of are unfolded."""
    trace, steps = wording.trace, group.steps
    state, way_back = wording.group(steps, group.cell), wording.way_back(group.cell)
    heading = f'<b class="nbsaga-scope-name">{escape(clip_name(group.name.removeprefix(prefix), 60))}</b> '
    if state.status:
        heading += span(
            f"margin-left:6px;color:{COLOURS[state.status]};font-weight:600",
            _sentence(Outcome(state.status, state.text)),
        )
    heading += " " + span(f"margin:0 12px 0 6px;font-size:12px;{MUTED}", " · ".join(state.remarks))
    if way_back:
        heading += " " + span("float:right", markup.code(way_back), title="Undoes this cell and all after it")
    is_open = group.cell is None or group.cell in trace.latest_cells
    key = f"{trace.journal.epoch}-{steps[0].order if steps else 0}-scope{depth}"
    style = f"cursor:pointer;padding:3px 8px 3px {8 + 14 * min(depth, 6)}px;line-height:22px;overflow:hidden"
    style += f";display:list-item;background-color:{tint(GREY, 0.12)};border-bottom:{RULE}"
    return (
        f'<details class="nbsaga-scope" data-row="{key}"{" open" * is_open}>'
        f'<summary style="{style}">{heading}</summary>{inside}</details>'
    )


def _errors(action: Outcome, undo: Outcome) -> list[tuple[str, str]]:
    """Each on one line."""
    errors = (("error", action.error), ("undo error", undo.error))
    return [(what, " · ".join(error.splitlines())) for what, error in errors if error]


def _sentence(outcome: Outcome) -> str:
    head = f"{SIGNS[outcome.status]} {outcome.text}" if outcome.status else outcome.text
    return ", ".join(filter(None, [head, *outcome.remarks]))


def _verdict(wording: Wording, phrases: list[Phrase]) -> str:
    trace = wording.trace
    cause, *rest = map(_phrase, filter(None, phrases))
    # What does not fit beside the cause moves to the next line in one piece.
    content = " ".join(
        [f"{markup.badge(trace.status)}&nbsp;", cause, *(span("display:inline-block", p) for p in rest)]
    )
    if trace.status == "rolling_back" and wording.owed():
        done = div(f"height:4px;width:{wording.share_undone():.1%};background-color:{VIOLET}")
        content += div(f"margin-top:6px;background-color:{tint(VIOLET, 0.2)}", done)
    if (output := wording.output()) is not None:
        content += f" Output: {markup.code(clip(output, 200))}"
    return markup.banner("failed" if trace.status == "open" and trace.error else trace.status, content)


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

    def __init__(self, wording: Wording, items: Sequence[Item], most_attempts: int, most_characters: int):
        self._wording = wording
        self._items = items
        self._rows = rows = rows_of(items)
        self._most_attempts = most_attempts
        self._most_characters = most_characters
        self._chart = Chart(wording, rows, most_attempts)
        self._shade = self._chart.backdrop()
        self._numbers = [numbers(row) for row in rows]
        self._titles = [title(row, min(most_characters, 256), f"{row.scope}/") for row in rows]
        # Rows are separate elements, so that each can open; their columns line up by having set widths.
        start, undo = (max(34, 10 + 8 * max(map(len, column))) for column in zip(*self._numbers, strict=True))
        name = min(
            _LONGEST_NAME,
            max(
                60,
                20 + max(8 * len(title) + _inset(row) for title, row in zip(self._titles, rows, strict=True)),
            ),
        )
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
        self._undos = [wording.undo(row) for row in rows]
        if wording.trace.unwinding or any(undo.text for undo in self._undos):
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
        drawn = map(self._row, range(len(self._rows)))
        table += _nested(self._wording, self._items, lambda row: next(drawn))
        footer = _footer(
            self._wording, legend(is_cut=self._chart.is_cut, has_undos="rollback" in self._words)
        )
        return div("margin-top:6px", table) + footer

    def _row(self, index: int) -> str:
        row, name = self._rows[index], self._titles[index]
        start, undo_number = self._numbers[index]
        action, undo = self._wording.action(row), self._undos[index]
        cells = {
            "start": start,
            "undo": _chip(undo_number, undo.status),
            "name": span(
                f"display:block;margin-left:{_inset(row)}px" + ";font-weight:600" * (not row.nested),
                escape(name),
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


def _inset(row: Row) -> int:
    """So that a row after a group does not seem to be in it."""
    return 14 * row.nested + 12 * min(row.scope.count("/") + bool(row.scope), 3)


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
