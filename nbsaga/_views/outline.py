"""How a timeline's rows nest: under their scopes and cells, and on either side of a commit."""

from __future__ import annotations

from bisect import bisect_left
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from itertools import groupby, islice
from typing import TypeAlias

from nbsaga._views.rows import Row, choose_rows
from nbsaga._views.trace import Cell, Step, Trace

# A picture of bounded size is what keeps the thousandth cell as cheap as the tenth.
_MOST_CELLS = 10
_MOST_ROWS_OF_CELLS = 60
_MOST_COMMITS = 10


class Commit:
    """The line below the steps that are never undone."""


@dataclass(eq=False)
class Group:
    """A scope, by its full name, or a cell."""

    name: str
    cell: Cell | None = None
    items: list[Item] = field(default_factory=list)

    @property
    def steps(self) -> list[Step]:
        steps = (step for row in rows_of(self.items) if not row.nested for step in row.steps)
        return sorted(steps, key=lambda step: step.order)


Item: TypeAlias = Row | Commit | Group


def outline(trace: Trace) -> list[Item]:
    """All steps of a saga's run. Of an open run, the latest run of each of its last cells."""
    if not trace.has_cells:
        return _between_commits(choose_rows(trace, trace.steps), trace.commits, "")
    groups: list[Item] = []
    room = _MOST_ROWS_OF_CELLS
    for cell in islice(reversed(trace.cells.values()), _MOST_CELLS):
        steps = trace.steps_of(cell)
        rows = choose_rows(trace, steps)
        if groups and len(rows) > max(room, 1):
            rows = [Row(steps, "steps", scope=cell.name)]
        room -= len(rows)
        groups.insert(0, Group(cell.name, cell, _between_commits(rows, cell.commits, cell.name)))
    return groups


def flattened(items: Sequence[Item]) -> Iterator[Item]:
    for item in items:
        yield item
        if isinstance(item, Group):
            yield from flattened(item.items)


def rows_of(items: Sequence[Item]) -> list[Row]:
    return [item for item in flattened(items) if isinstance(item, Row)]


def _between_commits(rows: list[Row], commits: list[int], around: str) -> list[Item]:
    """A row of many steps stands below a commit unless all of them are kept."""
    commits = commits if len(commits) <= _MOST_COMMITS else commits[-1:]
    parts: list[list[Row]] = [[] for _ in range(len(commits) + 1)]
    for row in rows:
        if not row.nested:
            part = parts[bisect_left(commits, row.steps[-1].order)]
        part.append(row)
    items = _in_scopes(parts[0], around)
    for part in parts[1:]:
        # Of two lines with no row between them, the later one says it all.
        items[-1:] = [item for item in items[-1:] if not isinstance(item, Commit)]
        items += [Commit(), *_in_scopes(part, around)]
    return items


def _in_scopes(rows: list[Row], around: str) -> list[Item]:
    """A group stands where its first step does, inside the nearest scope around it that has rows of its own."""
    top = Group(around)
    groups, scopes = {around: top}, {row.scope for row in rows}

    def group_of(scope: str) -> Group:
        if scope not in groups:
            outer = max((each for each in scopes if scope.startswith(f"{each}/")), key=len, default=around)
            groups[scope] = Group(scope)
            group_of(outer).items.append(groups[scope])
        return groups[scope]

    for scope, stretch in groupby(rows, key=lambda row: row.scope):
        group_of(scope).items += stretch
    return top.items
