"""The difference between two states, as text and as HTML."""

from collections.abc import Callable, Set
from enum import Enum
from functools import cached_property
from itertools import islice
from math import isclose
from typing import Any, TypeAlias

from nbsaga._checker.states.changes import ABSENT, Attribute, Change, Row, find_changes
from nbsaga._checker.states.values import SEQUENCES, as_frame, attributes, is_array, is_table, same
from nbsaga._engine import REDACTED
from nbsaga._views import markup
from nbsaga._views.markup import GREEN, MONO, MUTED, RED, clip, count, div, escape, printable, span, tint

IsSecret: TypeAlias = Callable[[Any], bool]

_MOST_CHANGES = 20
_MOST_ROWS = 12
_MOST_COLUMNS = 10
_MOST_ITEMS = 8
_LONGEST = 120
_NOT_THERE = "not there"


def diff_states(
    before: Any,
    after: Any,
    *,
    labels: tuple[str, str] = ("before", "after"),
    is_secret: IsSecret | None = None,
) -> "Diff":
    """Compare two states. `labels` name the two sides. Keys and values that `is_secret` picks are never shown."""
    return Diff(before, after, labels, is_secret)


class Diff:
    """How a state differs from another. It is false if they are the same, and shows as text and as HTML."""

    def __init__(self, before: Any, after: Any, labels: tuple[str, str], is_secret: IsSecret | None) -> None:
        self._states = before, after
        self._labels = labels
        self._is_secret = is_secret
        self._differs = not same(before, after)

    def __bool__(self) -> bool:
        return self._differs

    @cached_property
    def _changes(self) -> list[Change]:
        return find_changes(*self._states) if self else []

    @property
    def order_only(self) -> bool:
        """Whether the two states hold the same items, in another order."""
        return bool(self) and all(change.kind == "order" for change in self._changes)

    @property
    def rounding_only(self) -> bool:
        """Whether the two states differ only in the last digits of floats."""
        return bool(self) and all(
            isinstance(c.before, float | int) and isinstance(c.after, float) and isclose(c.before, c.after)
            for c in self._changes
        )

    def summary(self, *, as_changes: bool = False) -> str:
        """The first changes as part of a sentence: "bob is 100 instead of 0", or `as_changes` "bob: 0 → 100"."""
        clauses = [(self._arrow if as_changes else self._clause)(change) for change in self._changes[:2]]
        if (more := len(self._changes) - 2) > 0:
            return f"{', '.join(clauses)}, and {more:,} more {'differs' if more == 1 else 'differ'}"
        return " and ".join(clauses) or "nothing differs"

    def __str__(self) -> str:
        lines = []
        for change in self._changes[:_MOST_CHANGES]:
            lines.append(self._clause(change))
            if change.kind == "rows":
                header, rows = self._grid(change, lambda old, new: f"{old} → {new}", str, str)
                lines += [f"  {line}" for line in markup.text_table(header, rows).split("\n")]
        return "\n".join([*lines, *self._left_out()]) or "no difference"

    def __repr__(self) -> str:
        return str(self)

    def html(self) -> str:
        """The changes as tables, of bounded size."""
        shown = self._changes[:_MOST_CHANGES]
        rows = [self._html_row(change) for change in shown if change.kind != "rows"]
        content = markup.table(("what", *self._labels), rows) if rows else ""
        for change in shown:
            if change.kind == "rows":
                content += div(
                    "margin-top:8px", escape(f"{self._place(change.path)} has {_tally(change.rows)}")
                )
                content += markup.table(*self._grid(change, _changed_cell, _mono, _fate_html))
        content += "".join(div(MUTED, escape(line)) for line in self._left_out())
        return markup.view(div("overflow-x:auto", content or span(MUTED, "No difference.")), "diff")

    def _repr_html_(self) -> str:
        return self.html()

    def _left_out(self) -> list[str]:
        more = len(self._changes) - _MOST_CHANGES
        return [f"… and {count(more, 'more change')}"] if more > 0 else []

    def _html_row(self, change: Change) -> list[str]:
        place = _mono(self._place(change.path))
        if change.kind == "item":
            place = span(MUTED, "an item of ") + place
        if change.kind == "order":
            place += " " + span(MUTED, "differs in order alone")
        sides = [
            span(f"font-style:italic;{MUTED}", _NOT_THERE)
            if value is ABSENT
            else _marked(self._show(value), colour)
            for value, colour in ((change.before, GREEN), (change.after, RED))
        ]
        return [place, *sides]

    def _clause(self, change: Change) -> str:
        place, old, new = (
            self._place(change.path),
            self._show(change.before, 60),
            self._show(change.after, 60),
        )
        if change.kind == "order":
            return f"{place} differs in order alone"
        if change.kind == "rows":
            return f"{place} has {_tally(change.rows)}{self._only_cell(change)}"
        if change.kind == "item":
            return f"{place} has an extra {new}" if change.before is ABSENT else f"{place} has lost {old}"
        if change.before is not ABSENT and change.after is not ABSENT:
            return f"{place} is {new} instead of {old}"
        holder, key = self._place(change.path[:-1]), self._show(change.path[-1], 40)
        return (
            f"{holder} has an extra {key}: {new}" if change.before is ABSENT else f"{holder} has lost {key}"
        )

    def _arrow(self, change: Change) -> str:
        if change.kind in ("order", "rows"):
            return self._clause(change)
        place, old, new = (
            self._place(change.path),
            self._show(change.before, 40),
            self._show(change.after, 40),
        )
        if change.before is ABSENT or change.after is ABSENT:
            return f"{place}: + {new}" if change.before is ABSENT else f"{place}: − {old}"
        return f"{place}: {old} → {new}"

    def _only_cell(self, change: Change) -> str:
        row = change.rows[0]
        if len(change.rows) > 1 or row.before is None or row.after is None:
            return ""
        (column, old, new), *others = (
            cell for cell in zip(change.columns, row.before, row.after, strict=True) if not same(*cell[1:])
        )
        if others:
            return ""
        is_named = isinstance(row.label, str)
        name = row.label if is_named or not same(row.before[0], row.after[0]) else row.before[0]
        whose = f" of {self._show(name, 40)}" if isinstance(name, str) else ""
        return f" ({self._name(column)}{whose} is {self._show(new, 40)} instead of {self._show(old, 40)})"

    def _place(self, path: tuple[Any, ...]) -> str:
        text = ""
        for step in path:
            if isinstance(step, Attribute):
                text += f".{step}" if text else step
            else:
                text += f"[{self._show(step, 60)}]" if text or not isinstance(step, str) else self._name(step)
        return printable(f"state{text}" if text.startswith("[") else text or "the state")

    def _name(self, label: Any) -> str:
        is_plain = isinstance(label, str) and not (self._is_secret and self._is_secret(label))
        return clip(label, 60) if is_plain and label else self._show(label, 60)

    def _grid(
        self,
        change: Change,
        changed: Callable[[str, str], str],
        plain: Callable[[str], str],
        fate: Callable[[str], str],
    ) -> tuple[list[str], list[list[str]]]:
        shown = change.rows[:_MOST_ROWS]
        pairs = [(row.before, row.after) for row in shown if row.before and row.after]
        places = range(len(change.columns))
        differing = {i for i in places if any(not same(old[i], new[i]) for old, new in pairs)}
        kept = sorted(sorted(places, key=lambda i: (i > 0, i not in differing))[:_MOST_COLUMNS])
        grid = []
        for row in shown:
            line = [fate(_fate(row)), plain(self._name(row.label))]
            for i in kept:
                old, new = (row.before or row.after or [])[i], (row.after or row.before or [])[i]
                texts = self._show(old, 40), self._show(new, 40)
                line.append(plain(texts[0]) if same(old, new) else changed(*texts))
            grid.append(line)
        if (more := len(change.rows) - len(shown)) > 0:
            grid.append([plain(f"… {more:,} more"), *[""] * (len(kept) + 1)])
        return ["", "row", *(self._name(change.columns[i]) for i in kept)], grid

    def _show(self, value: Any, length: int = _LONGEST) -> str:
        return printable(clip(self._text(value, 3), length))

    def _text(self, value: Any, depth: int) -> str:
        if is_table(value):
            return f"a table of {count(len(value), 'row')} and {count(as_frame(value).shape[1], 'column')}"
        if is_array(value):
            return self._text(value[:_MOST_ITEMS].tolist() if value.ndim else value.item(), depth)
        if isinstance(value, dict):
            items = (f"{self._text(k, depth - 1)}: {self._text(v, depth - 1)}" for k, v in value.items())
            return f"{{{_first(items, depth)}}}"
        if isinstance(value, (*SEQUENCES, Set)):
            ends = "{}" if isinstance(value, Set) else "()" if isinstance(value, tuple) else "[]"
            inside = _first((self._text(item, depth - 1) for item in value), depth)
            return ends[0] + inside + "," * (ends == "()" and len(value) == 1) + ends[1]
        if held := attributes(value):
            items = (f"{name}={self._text(item, depth - 1)}" for name, item in held.items())
            return f"{type(value).__name__}({_first(items, depth)})"
        if self._is_secret is not None and self._is_secret(value):
            return REDACTED
        is_wordy = isinstance(value, Enum) or type(value).__module__.startswith(("numpy", "pandas"))
        return str(value) if is_wordy else repr(value)


def _first(items: Any, depth: int) -> str:
    if depth <= 0:
        return "…"
    shown = list(islice(items, _MOST_ITEMS + 1))
    return ", ".join(shown[:_MOST_ITEMS] + ["…"] * (len(shown) > _MOST_ITEMS))


def _fate(row: Row) -> str:
    return "extra" if row.before is None else "missing" if row.after is None else "changed"


def _tally(rows: tuple[Row, ...]) -> str:
    fates = [_fate(row) for row in rows]
    changed = sum(
        not same(old, new)
        for row in rows
        if row.before and row.after
        for old, new in zip(row.before, row.after, strict=True)
    )
    numbers = {
        "changed cell": changed,
        "extra row": fates.count("extra"),
        "missing row": fates.count("missing"),
    }
    return " and ".join(count(number, noun) for noun, number in numbers.items() if number)


def _mono(text: str) -> str:
    return span(MONO, escape(text))


def _marked(text: str, colour: str) -> str:
    return span(
        f"{MONO};background-color:{tint(colour, 0.2)};padding:1px 4px;border-radius:3px", escape(text)
    )


def _fate_html(fate: str) -> str:
    return span(f"color:{RED};font-weight:600", fate)


def _changed_cell(old: str, new: str) -> str:
    return span("white-space:nowrap", f"{_marked(old, GREEN)} → {_marked(new, RED)}")
