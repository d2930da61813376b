"""The difference between two states, as text and as HTML."""

from collections import Counter
from collections.abc import Callable, Iterable
from enum import Enum
from functools import cached_property
from itertools import islice
from math import isclose
from typing import Any, TypeAlias

from nbsaga._checker.states.changes import Attribute, Change, Path, Row, find_changes
from nbsaga._checker.states.values import ABSENT, Array, Record, Table, same, snapshot
from nbsaga._engine import REDACTED
from nbsaga._views import markup
from nbsaga._views.markup import GREEN, MONO, MUTED, RED, clip, count, div, escape, printable, span, tint

IsSecret: TypeAlias = Callable[[Any], bool]

_MOST_CHANGES = 20
_MOST_ROWS = 12
_MOST_COLUMNS = 10
_MOST_ITEMS = 8


def diff_states(before: Any, after: Any, *, is_secret: IsSecret | None = None) -> "Diff":
    """Compare two states. Keys and values that `is_secret` picks are never shown."""
    return Diff(snapshot(before), snapshot(after), ("before", "after"), is_secret)


class Diff:
    """How a state differs from another. It is false if they are the same, and shows as text and as HTML."""

    def __init__(self, before: Any, after: Any, labels: tuple[str, str], is_secret: IsSecret | None) -> None:
        self._states = before, after
        self._labels = labels
        self._is_secret = is_secret or (lambda value: False)

    def __bool__(self) -> bool:
        return not same(*self._states)

    @cached_property
    def _changes(self) -> list[Change]:
        return find_changes(*self._states) if self else []

    @property
    def order_only(self) -> bool:
        """Whether the two states hold the same items, in another order."""
        return {change.kind for change in self._changes} == {"order"}

    @property
    def rounding_only(self) -> bool:
        """Whether the two states differ only in the last digits of floats."""
        return bool(self._changes) and all(
            isinstance(c.before, float | int) and isinstance(c.after, float) and isclose(c.before, c.after)
            for c in self._changes
        )

    def summary(self, *, as_changes: bool = False) -> str:
        """The first changes as part of a sentence: "bob is 100 instead of 0", or `as_changes` "bob: 0 → 100"."""
        clauses = [self._clause(change, as_changes) for change in self._changes[:2]]
        if (more := len(self._changes) - 2) > 0:
            return f"{', '.join(clauses)}, and {more:,} more {'differs' if more == 1 else 'differ'}"
        return " and ".join(clauses) or "nothing differs"

    def __repr__(self) -> str:
        lines = []
        for change in self._changes[:_MOST_CHANGES]:
            lines.append(self._clause(change))
            if change.kind == "rows":
                table = markup.text_table(*self._grid(change, lambda text, colour: text))
                lines += [f"  {line}" for line in table.split("\n")]
        return "\n".join([*lines, *self._left_out()]) or "no difference"

    def html(self) -> str:
        """The changes as tables, of bounded size."""
        shown = self._changes[:_MOST_CHANGES]
        rows = [self._html_row(change) for change in shown if change.kind != "rows"]
        content = markup.table(("what", *self._labels), rows) if rows else ""
        for change in shown:
            if change.kind == "rows":
                content += div("margin-top:8px", escape(self._clause(change)))
                content += markup.table(*self._grid(change, _marked))
        content += "".join(div(MUTED, escape(line)) for line in self._left_out())
        return markup.view(div("overflow-x:auto", content or span(MUTED, "No difference.")), "diff")

    _repr_html_ = html

    def _left_out(self) -> list[str]:
        more = len(self._changes) - _MOST_CHANGES
        return [f"… and {count(more, 'more change')}"] if more > 0 else []

    def _html_row(self, change: Change) -> list[str]:
        place = _marked(self._place(change.path), None)
        if change.kind == "item":
            place = span(MUTED, "an item of ") + place
        if change.kind == "order":
            place += " " + span(MUTED, "differs in order alone")
        sides = [
            span(f"font-style:italic;{MUTED}", "not there")
            if value is ABSENT
            else _marked(self._show(value, 120), colour)
            for value, colour in ((change.before, GREEN), (change.after, RED))
        ]
        return [place, *sides]

    def _clause(self, change: Change, as_change: bool = False) -> str:
        place, old, new = self._place(change.path), self._show(change.before), self._show(change.after)
        if change.kind == "order":
            return f"{place} differs in order alone"
        if change.kind == "rows":
            return f"{place} has {self._tally(change)}"
        is_extra = change.before is ABSENT
        if not is_extra and change.after is not ABSENT:
            return f"{place}: {old} → {new}" if as_change else f"{place} is {new} instead of {old}"
        if as_change:
            return f"{place}: + {new}" if is_extra else f"{place}: − {old}"
        if change.kind == "value":
            place, old = self._place(change.path[:-1]), self._show(change.path[-1], 40)
            new = f"{old}: {new}"
        return f"{place} has an extra {new}" if is_extra else f"{place} has lost {old}"

    def _tally(self, change: Change) -> str:
        """How many cells and rows differ. A single cell is named."""
        changed = [(row, place) for row in change.rows for place in _changed_cells(row)]
        numbers = Counter(f"{_fate(row)} row" for row in change.rows)
        numbers["changed cell"] = len(changed)
        nouns = [noun for noun in ("changed cell", "extra row", "missing row") if numbers[noun]]
        text = " and ".join(count(numbers[noun], noun) for noun in nouns)
        if len(changed) != 1 or len(change.rows) > 1:
            return text
        (label, old, new), place = changed[0]
        assert old is not None and new is not None
        name = label if isinstance(label, str) or not place else old[0]
        cell = self._name(change.columns[place]) + f" of {self._show(name, 40)}" * isinstance(name, str)
        return f"{text} ({cell} is {self._show(new[place], 40)} instead of {self._show(old[place], 40)})"

    def _grid(self, change: Change, mark: Callable[[str, Any], str]) -> tuple[list[str], list[list[str]]]:
        """The header and the rows of a table's changes. `mark` is given each text, and its colour or None."""
        shown = change.rows[:_MOST_ROWS]
        differing = {place for row in shown for place in _changed_cells(row)}
        kept = sorted(
            sorted(range(len(change.columns)), key=lambda i: i > 0 and i not in differing)[:_MOST_COLUMNS]
        )
        grid = []
        for row in shown:
            line = [mark(_fate(row), RED), mark(self._name(row.label), None)]
            for place in kept:
                old, *new = (side[place] for side in (row.before, row.after) if side)
                if new and not same(old, *new):
                    line.append(f"{mark(self._show(old, 40), GREEN)} → {mark(self._show(new[0], 40), RED)}")
                else:
                    line.append(mark(self._show(old, 40), None))
            grid.append(line)
        if (more := len(change.rows) - len(shown)) > 0:
            grid.append([mark(f"… {more:,} more", None), *[""] * (len(kept) + 1)])
        return ["", "row", *(self._name(change.columns[place]) for place in kept)], grid

    def _place(self, path: Path) -> str:
        text = ""
        for step in path:
            if isinstance(step, Attribute):
                text += f".{step}" if text else step
            else:
                text += f"[{self._show(step)}]" if text or not isinstance(step, str) else self._name(step)
        return printable(f"state{text}" if text.startswith("[") else text or "the state")

    def _name(self, label: Any) -> str:
        is_plain = isinstance(label, str) and label and not self._is_secret(label)
        return clip(label, 60) if is_plain else self._show(label)

    def _show(self, value: Any, length: int = 60) -> str:
        return printable(clip(self._text(value, 3), length))

    def _text(self, value: Any, depth: int) -> str:
        if isinstance(value, Table):
            return f"a table of {count(len(value), 'row')} and {count(value.frame.shape[1], 'column')}"
        if isinstance(value, Array):
            return self._text(
                (value.array[: _MOST_ITEMS + 1] if value.array.ndim else value.array).tolist(), depth
            )
        if isinstance(value, Record):
            items = (f"{name}={self._text(item, depth - 1)}" for name, item in value.fields.items())
            return f"{value.name}({_first(items, depth)})"
        if isinstance(value, dict):
            items = (f"{self._text(k, depth - 1)}: {self._text(v, depth - 1)}" for k, v in value.items())
            return f"{{{_first(items, depth)}}}"
        if isinstance(value, list | tuple | set | frozenset):
            ends = "[]" if isinstance(value, list) else "()" if isinstance(value, tuple) else "{}"
            inside = _first((self._text(item, depth - 1) for item in value), depth)
            return ends[0] + inside + "," * (ends == "()" and len(value) == 1) + ends[1]
        if self._is_secret(value):
            return REDACTED
        is_wordy = isinstance(value, Enum) or type(value).__module__.startswith(("numpy", "pandas"))
        return str(value) if is_wordy else repr(value)


def _first(items: Iterable[str], depth: int) -> str:
    if depth <= 0:
        return "…"
    shown = list(islice(items, _MOST_ITEMS + 1))
    return ", ".join(shown[:_MOST_ITEMS] + ["…"] * (len(shown) > _MOST_ITEMS))


def _fate(row: Row) -> str:
    return "extra" if row.before is None else "missing" if row.after is None else "changed"


def _changed_cells(row: Row) -> list[int]:
    pairs = zip(row.before or (), row.after or (), strict=False)
    return [place for place, two in enumerate(pairs) if not same(*two)]


def _marked(text: str, colour: str | None) -> str:
    mark = (
        "" if colour is None else f";background-color:{tint(colour, 0.2)};padding:1px 4px;border-radius:3px"
    )
    return span(MONO + mark, escape(text))
