"""What differs between two states, place by place."""

from collections import Counter, deque
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, Literal

from nbsaga._checker.states.values import (
    SEQUENCES,
    as_frame,
    attributes,
    cells,
    fingerprint,
    is_array,
    is_numbered,
    is_reordered,
    is_table,
    same,
    same_labels,
    unequal_rows,
    unordered,
)

ABSENT: Any = type("Absent", (), {"__repr__": lambda self: "ABSENT"})()


class Attribute(str):
    """A step of a path that is written `.name`."""


@dataclass(frozen=True)
class Row:
    """A row that differs. It is None on the side that lacks it."""

    label: Any
    before: list[Any] | None
    after: list[Any] | None


@dataclass(frozen=True)
class Change:
    """An "item" came to or went from the collection at `path`. Changed "rows" are those of a DataFrame."""

    path: tuple[Any, ...]
    kind: Literal["value", "item", "order", "rows"]
    before: Any = ABSENT
    after: Any = ABSENT
    columns: tuple[Any, ...] = ()
    rows: tuple[Row, ...] = ()


def find_changes(before: Any, after: Any) -> list[Change]:
    changes = sorted(_changes((), before, after, set()), key=lambda change: repr(change.path))
    return changes or [Change((), "value", before, after)]


def _changes(path: tuple[Any, ...], old: Any, new: Any, seen: set[tuple[int, int]]) -> Iterator[Change]:
    """`seen` are the containers and objects that have been looked into, which may refer to each other."""
    if (id(old), id(new)) in seen or same(old, new):
        return
    if is_table(old) and is_table(new):
        yield from _table_changes(path, as_frame(old), as_frame(new))
    elif is_array(old) and is_array(new):
        yield from _changes(path, old.tolist(), new.tolist(), set())
    elif type(old).__qualname__ != type(new).__qualname__:
        yield Change(path, "value", old, new)
    elif isinstance(old, list | deque) and is_reordered(old, new):
        yield Change(path, "order", old, new)
    elif isinstance(old, set | frozenset | deque) or (isinstance(old, SEQUENCES) and _is_shifted(old, new)):
        yield from _item_changes(path, list(old), list(new))
    elif (was := _places(old)) is not None and (now := _places(new)) is not None:
        seen.add((id(old), id(new)))
        for key in was | now:
            yield from _changes((*path, key), was.get(key, ABSENT), now.get(key, ABSENT), seen)
    else:
        yield Change(path, "value", old, new)


def same_but_for_order(one: Any, other: Any, earlier: list[Any]) -> bool:
    """Order does not count in a list or table that has had another length in the `earlier` states.

    In one that keeps its length, such as `[stock, sold]`, an item is known by its place.
    """
    if same(one, other):
        return True
    if unordered(one) != unordered(other):
        return False
    if isinstance(one, list | deque) or is_table(one):
        if any(isinstance(each, type(one)) and len(each) != len(one) for each in earlier):
            return True
        if is_table(one):
            return not is_numbered(as_frame(one))
    ours, theirs, *before = (_places(each) or {} for each in (one, other, *earlier))
    return bool(ours) and all(
        same_but_for_order(item, theirs.get(key, ABSENT), [each[key] for each in before if key in each])
        for key, item in ours.items()
    )


def _places(value: Any) -> dict[Any, Any] | None:
    if isinstance(value, dict):
        return value
    if isinstance(value, SEQUENCES):
        return dict(zip(map(Attribute, getattr(value, "_fields", ())), value, strict=False)) or dict(
            enumerate(value)
        )
    held = attributes(value)
    return None if held is None else {Attribute(name): item for name, item in held.items()}


def _is_shifted(old: Any, new: Any) -> bool:
    """Whether items came or went, so that comparing by position would find more than has changed."""
    if len(old) != len(new):
        return True
    moved = sum(not same(*two) for two in zip(old, new, strict=True))
    return not isinstance(old, tuple) and moved > len(_unmatched(list(old), list(new)))


def _unmatched(items: list[Any], others: list[Any]) -> list[int]:
    """The places of the items that `others` lacks, counting repeats."""
    spare = Counter(map(fingerprint, others))
    places = []
    for place, key in enumerate(map(fingerprint, items)):
        spare[key] -= 1
        if spare[key] < 0:
            places.append(place)
    return places


def _item_changes(path: tuple[Any, ...], old: list[Any], new: list[Any]) -> Iterator[Change]:
    yield from (Change(path, "item", before=old[place]) for place in _unmatched(old, new))
    yield from (Change(path, "item", after=new[place]) for place in _unmatched(new, old))


def _table_changes(path: tuple[Any, ...], old: Any, new: Any) -> list[Change]:
    changes = []
    columns = list(old.columns)
    if not same(columns, list(new.columns)):
        changes = _label_changes((*path, Attribute("columns")), columns, list(new.columns))
        if not (old.columns.is_unique and new.columns.is_unique):
            return changes
        columns = [column for column in columns if column in new.columns]
        old, new = old[columns], new[columns]
    shared = min(len(old), len(new))
    whole = old, new
    if same_labels(old.index[:shared], new.index[:shared]):
        places = sorted(unequal_rows(old.iloc[:shared], new.iloc[:shared]))
        old, new = (frame.iloc[[*places, *range(shared, len(frame))]] for frame in whole)
        if not len(old) and not len(new):
            return changes
    labels, rows = (list(old.index), list(new.index)), (cells(old), cells(new))
    by_number = is_numbered(old) and is_numbered(new)
    keyed = rows if by_number else [list(zip(*two, strict=True)) for two in zip(labels, rows, strict=True)]
    gone, come = _unmatched(keyed[0], keyed[1]), _unmatched(keyed[1], keyed[0])
    if not gone and not come:
        if same(*rows):
            return changes + _label_changes((*path, Attribute("index")), *labels)
        return [*changes, Change(path, "order", *whole)]
    keys = _row_keys(labels, rows, by_number)
    arrivals = {keys[1][place]: place for place in reversed(come)}
    pairs = [(place, arrivals.pop(keys[0][place], None)) for place in gone]
    paired = {partner for _, partner in pairs}
    found = [Row(labels[0][was], rows[0][was], None if now is None else rows[1][now]) for was, now in pairs]
    found += [Row(labels[1][place], None, rows[1][place]) for place in come if place not in paired]
    return [*changes, Change(path, "rows", columns=tuple(columns), rows=tuple(found))]


def _label_changes(path: tuple[Any, ...], old: list[Any], new: list[Any]) -> list[Change]:
    return list(_item_changes(path, old, new)) or [Change(path, "order", old, new)]


def _row_keys(labels: tuple[list[Any], ...], rows: tuple[list[Any], ...], by_number: bool) -> list[Any]:
    """What tells that a row of one frame is a row of the other: its label, or a first column of ids."""
    if by_number and all(side and len(side[0]) > 1 for side in rows):
        firsts = [[fingerprint(row[0]) for row in side] for side in rows]
        are_ids = all(len(set(side)) == len(side) for side in firsts)
        if are_ids and (len(rows[0]) != len(rows[1]) or set(firsts[0]) == set(firsts[1])):
            return firsts
    return [list(map(fingerprint, side)) for side in labels]
