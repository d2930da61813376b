"""What differs between two snapshots, place by place."""

from collections import Counter
from collections.abc import Iterable, Iterator
from typing import Any, Literal, NamedTuple, TypeAlias

from nbsaga._checker.states.values import (
    ABSENT,
    Array,
    Record,
    Table,
    Unreadable,
    cells,
    fingerprint,
    same,
    same_labels,
    snapshot,
    unequal_rows,
)

Path: TypeAlias = tuple[Any, ...]

_WHOLE: Path = ("whole",)
_READABLE: Path = ("readable",)
_DEEPEST_PART = 8
_MOST_ROWS_IN_PARTS = 2000


class Attribute(str):
    """A step of a path that is written `.name`."""


class Row(NamedTuple):
    """A row that differs. It is None on the side that lacks it."""

    label: Any
    before: list[Any] | None
    after: list[Any] | None


class Change(NamedTuple):
    """An "item" came to or went from the collection at `path`. Changed "rows" are those of a table."""

    path: Path
    kind: Literal["value", "item", "order", "rows"]
    before: Any = ABSENT
    after: Any = ABSENT
    columns: tuple[Any, ...] = ()
    rows: tuple[Row, ...] = ()


def find_changes(before: Any, after: Any) -> list[Change]:
    changes = sorted(_changes((), before, after, set()), key=lambda change: repr(change.path))
    return changes or [Change((), "value", before, after)]


def _changes(path: Path, old: Any, new: Any, seen: set[tuple[int, int]]) -> Iterator[Change]:
    """`seen` are the pairs that have been looked into, which may refer to each other."""
    if (id(old), id(new)) in seen or same(old, new):
        return
    if type(old) is not type(new) or (isinstance(old, Record) and old.name != new.name):
        yield Change(path, "value", old, new)
    elif isinstance(old, Table):
        yield from _table_changes(path, old, new)
    elif isinstance(old, Array):
        yield from _changes(path, snapshot(old.array.tolist()), snapshot(new.array.tolist()), set())
    elif isinstance(old, set) or (isinstance(old, list | tuple) and _is_shifted(old, new)):
        yield from _item_changes(path, list(old), list(new))
    elif (was := _places(old)) | (now := _places(new)):
        seen.add((id(old), id(new)))
        for key in was | now:
            yield from _changes((*path, key), was.get(key, ABSENT), now.get(key, ABSENT), seen)
    else:
        yield Change(path, "value", old, new)


def _places(value: Any) -> dict[Any, Any]:
    if isinstance(value, Record):
        return {Attribute(name): item for name, item in value.fields.items()}
    if isinstance(value, list | tuple):
        return dict(enumerate(value))
    return value if isinstance(value, dict) else {}


def _is_shifted(old: Any, new: Any) -> bool:
    """Whether items came, went or moved, so that comparing by position would find more than has changed."""
    if len(old) != len(new):
        return True
    moved = sum(not same(*two) for two in zip(old, new, strict=True))
    return isinstance(old, list) and moved > len(_unmatched(old, new))


def _unmatched(items: Iterable[Any], others: Iterable[Any]) -> list[int]:
    """The places of the items that `others` lacks, counting repeats."""
    spare = Counter(map(fingerprint, others))
    places = []
    for place, key in enumerate(map(fingerprint, items)):
        spare[key] -= 1
        if spare[key] < 0:
            places.append(place)
    return places


def _item_changes(path: Path, old: list[Any], new: list[Any]) -> list[Change]:
    changes = [Change(path, "item", before=old[place]) for place in _unmatched(old, new)]
    changes += [Change(path, "item", after=new[place]) for place in _unmatched(new, old)]
    return changes or [Change(path, "order", old, new)]


def _table_changes(path: Path, before: Table, after: Table) -> list[Change]:
    old, new, changes = before.frame, after.frame, []
    columns = list(old.columns)
    if not same_labels(old.columns, new.columns):
        changes = _item_changes((*path, Attribute("columns")), columns, list(new.columns))
        if not (old.columns.is_unique and new.columns.is_unique):
            return changes
        columns = [column for column in columns if column in new.columns]
        old, new = old[columns], new[columns]
    shared = min(len(old), len(new))
    if same_labels(
        old.index[:shared], new.index[:shared]
    ):  # a long table then needs no list of all its cells
        places = sorted(unequal_rows(old.iloc[:shared], new.iloc[:shared]))
        old, new = (frame.iloc[[*places, *range(shared, len(frame))]] for frame in (old, new))
        if not len(old) and not len(new):
            return changes
    labels, rows = (snapshot(old.index), snapshot(new.index)), (cells(old), cells(new))
    by_number = before.is_numbered and after.is_numbered
    keyed = rows if by_number else [list(zip(*two, strict=True)) for two in zip(labels, rows, strict=True)]
    gone, come = _unmatched(keyed[0], keyed[1]), _unmatched(keyed[1], keyed[0])
    if not gone and not come:
        if same(*rows):
            return changes + _item_changes((*path, Attribute("index")), *labels)
        return [*changes, Change(path, "order", before, after)]
    keys = _row_keys(labels, rows, by_number)
    arrivals = {keys[1][place]: place for place in reversed(come)}
    pairs = [(place, arrivals.pop(keys[0][place], None)) for place in gone]
    paired = {partner for _, partner in pairs}
    found = [Row(labels[0][was], rows[0][was], None if now is None else rows[1][now]) for was, now in pairs]
    found += [Row(labels[1][place], None, rows[1][place]) for place in come if place not in paired]
    return [*changes, Change(path, "rows", columns=tuple(columns), rows=tuple(found))]


def _row_keys(labels: tuple[list[Any], ...], rows: tuple[list[Any], ...], by_number: bool) -> list[Any]:
    """What tells that a row of one frame is a row of the other: its label, or a first column of ids."""
    if by_number and all(side and len(side[0]) > 1 for side in rows):
        firsts = [[fingerprint(row[0]) for row in side] for side in rows]
        are_ids = all(len(set(side)) == len(side) for side in firsts)
        if are_ids and (len(rows[0]) != len(rows[1]) or set(firsts[0]) == set(firsts[1])):
            return firsts
    return [list(map(fingerprint, side)) for side in labels]


def same_but_for_order(one: Any, other: Any, earlier: list[Any]) -> bool:
    """Order does not count in a list or table that has had another length in the `earlier` states.

    In one that keeps its length, such as `[stock, sold]`, an item is known by its place.
    """
    if same(one, other):
        return True
    try:
        if fingerprint(one, ordered=False) != fingerprint(other, ordered=False):
            return False
    except RecursionError:  # its objects refer to each other: rather no match than a false one
        return False
    if isinstance(one, list | Table):
        if any(isinstance(each, type(one)) and len(each) != len(one) for each in earlier):
            return True
        if isinstance(one, Table):
            return not one.is_numbered
    ours, theirs, *before = map(_places, (one, other, *earlier))
    return bool(ours) and all(
        same_but_for_order(item, theirs.get(key, ABSENT), [each[key] for each in before if key in each])
        for key, item in ours.items()
    )


def parts_of(state: Any) -> dict[Path, Any]:
    """A state as small parts that can be followed through a run. Of an unreadable one, only that is known."""
    if isinstance(state, Unreadable):
        return {_READABLE: False}
    return {_READABLE: True, _WHOLE: state, **dict(_parts(state, ("state",)))}


def differing_parts(before: Any, after: Any) -> list[Path]:
    if isinstance(after, Unreadable):
        return [_READABLE]
    old, new = dict(_parts(before, ("state",))), dict(_parts(after, ("state",)))
    return [path for path in old | new if not same(old.get(path, ABSENT), new.get(path, ABSENT))] or [_WHOLE]


def nearest(states: list[Any], to: Any) -> Any:
    return min(states, key=lambda state: len(states) > 1 and len(differing_parts(state, to)))


def _parts(value: Any, path: Path) -> Iterator[tuple[Path, Any]]:
    """An item of a list or a set, and a row of a table, is a part whose value is its count."""
    if isinstance(value, Table) and len(value) <= _MOST_ROWS_IN_PARTS:
        yield path, list(value.frame.columns)
        yield from _parts(cells(value.frame), path)
    elif isinstance(value, list | set):
        yield from [((*path, item), number) for item, number in Counter(map(fingerprint, value)).items()]
    elif isinstance(value, dict | tuple | Record) and len(path) <= _DEEPEST_PART:
        yield path, getattr(value, "name", type(value))
        for key, item in _places(value).items():
            yield from _parts(item, (*path, key))
    else:
        yield path, value
