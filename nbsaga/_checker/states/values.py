"""A snapshot: a copy of a state that `==` compares rightly. Neither pandas nor numpy is imported for it.

It is made of dicts, lists, tuples, sets, the classes below, and values such as dates. Each NaN in it is one
object, which containers take to be equal to itself.
"""

import copy
import sys
from collections import Counter, deque
from collections.abc import Hashable, Iterator, Mapping, MappingView, Set
from contextlib import suppress
from dataclasses import dataclass, field, fields, is_dataclass
from datetime import date, tzinfo
from enum import Enum
from functools import cached_property
from io import BytesIO, StringIO
from itertools import count, cycle, islice
from logging import Logger, LoggerAdapter
from math import nan
from numbers import Number
from reprlib import recursive_repr
from threading import Condition, Lock, RLock
from types import SimpleNamespace
from typing import Any, TypeAlias
from uuid import UUID

from nbsaga._engine import Describer

ABSENT: Any = type("Absent", (), {"__repr__": lambda self: "ABSENT"})()
# What needs no copy. A float may be a NaN.
_ATOMS = frozenset({type(None), bool, int, str, bytes})
_MOST_READ = 1_000_000
_VALUE_MODULES = sys.stdlib_module_names | {"numpy", "pandas"}
# What SQLAlchemy and pydantic note about an object, beside its data.
_BOOKKEEPING = ("_sa_instance_state", "__pydantic_fields_set__")
# What an object may hold that is no part of a state: its source of ids, its logger, and what guards it.
_NO_DATA = (count, cycle, Logger, LoggerAdapter, Condition, type(RLock()))
_LOCK = type(Lock())

# By the id of each original: that original, so that its id stays its own, and its copy.
_Copies: TypeAlias = dict[int, tuple[Any, Any]]


@dataclass(frozen=True, repr=False)
class Unreadable:
    """Stands for the state of a world so damaged that `observe` raises."""

    text: str
    error: Exception = field(compare=False)

    def __repr__(self) -> str:
        return f"unreadable ({self.text})"


class Record:
    """An object. Its class is known by name, since one that `setup` defines is new in each world."""

    # The record that it is equal to, or is being compared with: records may refer to each other.
    _peer: object = None

    def __init__(self, name: str, fields: dict[str, Any]) -> None:
        self.name, self.fields = name, fields

    def __eq__(self, other: object) -> bool:
        if self._peer is not None and other is self._peer:
            return True
        self._peer, is_equal = other, False
        try:
            is_equal = isinstance(other, Record) and (self.name, self.fields) == (other.name, other.fields)
        finally:
            self._peer = other if is_equal else None
        return is_equal

    def __hash__(self) -> int:
        simple = (item for item in self.fields.values() if isinstance(item, str | Number | date | UUID))
        return hash(frozenset(item for item in simple if item == item))

    @recursive_repr()
    def __repr__(self) -> str:
        return f"{self.name}({', '.join(f'{name}={item!r}' for name, item in self.fields.items())})"


class Array:
    """A numpy array that holds no objects."""

    def __init__(self, array: Any) -> None:
        self.array = array

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, Array) or self.array.shape != other.array.shape:
            return False
        ours, theirs = self.array, other.array
        return bool(((ours == theirs) | ((ours != ours) & (theirs != theirs))).all())

    def __repr__(self) -> str:
        return str(Describer().output(self.array))


class Table:
    """A DataFrame or a Series. Two are equal by their labels and cells, whatever their dtypes."""

    def __init__(self, frame: Any) -> None:
        self.frame = frame

    def __len__(self) -> int:
        return len(self.frame)

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, Table) or self.frame.shape != other.frame.shape:
            return False
        ours, theirs = self.frame, other.frame
        return bool(ours.equals(theirs)) or (
            same_labels(ours.columns, theirs.columns)
            and same_labels(ours.index, theirs.index)
            and not unequal_rows(ours, theirs)
        )

    def __repr__(self) -> str:
        return str(Describer().output(self.frame))

    @property
    def is_numbered(self) -> bool:
        """Row numbers are no identity: one row more at the top would make every cell below it differ."""
        return self.frame.index.name is None and bool(self.frame.index.dtype.kind == "i")


def same_labels(one: Any, other: Any) -> bool:
    return bool(one.equals(other)) or same(snapshot(one), snapshot(other))


def unequal_rows(one: Any, other: Any) -> set[int]:
    """The places of the rows that differ, in two frames of one shape."""
    places: set[int] = set()
    for column in range(one.shape[1]):
        old, new = one.iloc[:, [column]], other.iloc[:, [column]]
        if not old.equals(new):
            pairs = enumerate(zip(cells(old), cells(new), strict=True))
            places.update(place for place, two in pairs if not same(*two))
    return places


def cells(frame: Any) -> list[list[Any]]:
    """A frame's rows, with None for every kind of missing value."""
    rows: list[list[Any]] = frame.astype(object).where(frame.notna(), None).to_numpy().tolist()
    return rows


def same(one: Any, other: Any) -> bool:
    """Whether two snapshots, or parts of them, are equal."""
    try:
        return one is other or bool(one == other)
    except (ValueError, TypeError, RecursionError):  # a library's own `==` need not give a bool
        return False


def fingerprint(value: Any, *, ordered: bool = True) -> Hashable:
    """Equal for equal snapshots, so that items can be counted. Unless `ordered`, that of lists and rows aside."""
    if type(value) in _ATOMS:
        return value  # type: ignore[no-any-return]
    if isinstance(value, Array):
        return fingerprint(snapshot(value.array.tolist()))
    if isinstance(value, Table):
        labels = [None] * len(value) if value.is_numbered else value.frame.index
        rows = [(label, *row) for label, row in zip(labels, cells(value.frame), strict=True)]
        value = tuple(value.frame.columns), rows
    elif isinstance(value, Record) and not ordered:
        value = value.fields
    if isinstance(value, dict):
        return frozenset([(key, fingerprint(item, ordered=ordered)) for key, item in value.items()])
    if isinstance(value, set):
        return frozenset(value)
    if isinstance(value, list | tuple):
        items = [fingerprint(item, ordered=ordered) for item in value]
        return tuple(items) if ordered or isinstance(value, tuple) else frozenset(Counter(items).items())
    return value if isinstance(value, Hashable) else repr(value)


def snapshot(state: Any) -> Any:
    """Views, cursors and database rows become plain data. The snapshot of a snapshot is equal to it."""
    return _copy(state, {})


def _copy(value: Any, copies: _Copies) -> Any:
    kind = type(value)
    if kind in _ATOMS or kind is float:
        return value if value == value else nan
    if kind in (list, tuple, set) and _ATOMS.issuperset(map(type, value)):
        return kind(value)
    if kind is dict and _is_flat(value):
        return value.copy()
    if id(value) not in copies:
        # What refers back to a value while it is being copied gets this record.
        record = Record(kind.__name__, {})
        copies[id(value)] = value, record
        copied = _copy_anew(value, record, copies)
        if copied is not record:
            record.fields["itself"], copies[id(value)] = copied, (value, copied)
    return copies[id(value)][1]


def _is_flat(row: dict[Any, Any]) -> bool:
    for key, item in row.items():
        if type(key) not in _ATOMS or not (type(item) in _ATOMS or (type(item) is float and item == item)):
            return False
    return True


def _copy_anew(value: Any, record: Record, copies: _Copies) -> Any:
    kind = type(value)
    if kind is dict:
        copied = {_copy_key(key, copies): _copy(item, copies) for key, item in value.items()}
        # Two objects with equal fields are still two.
        return copied if len(copied) == len(value) else _copy(list(value.items()), copies)
    if isinstance(value, list | tuple | deque):
        items = [_copy(item, copies) for item in value]
        if hasattr(value, "_fields"):
            return Record(kind.__name__, dict(zip(value._fields, items, strict=True)))
        return tuple(items) if isinstance(value, tuple) else items
    if isinstance(value, set | frozenset):
        members = Counter([_copy_key(item, copies) for item in value])
        return set(members) if len(members) == len(value) else dict(members)
    if isinstance(value, Record | Array | Table | Unreadable):
        return value
    if (data := _data_in(value)) is not value:
        return _copy(data, copies)
    if _is_a(value, "pandas", "DataFrame"):
        return Table(_copy_frame(value, copies))
    if _is_a(value, "numpy", "ndarray"):
        is_plain = value.dtype.kind not in "OV" and not _is_a(value, "numpy.ma", "MaskedArray")
        return Array(value.copy()) if is_plain else _copy(value.tolist(), copies)
    try:
        if (held := attributes(value)) is None:
            return nan if _is_nan(value) else copy.deepcopy(value)
        value.__reduce_ex__(4)  # which refuses one that has more to it than its fields, as a connection has
        held = {name: _unspent(item) for name, item in held.items() if not isinstance(item, _NO_DATA)}
    except TypeError as error:
        raise TypeError(
            f"observe gave a {kind.__name__}, which cannot be copied ({error}). "
            "Return the data that it holds: numbers, text, lists, dicts or DataFrames."
        ) from None
    record.fields = held  # which is enough for its hash
    record.fields = {name: _copy(item, copies) for name, item in held.items()}
    return record


def _unspent(item: Any) -> Any:
    """An object's iterator is the world's own, so it is a copy that is read."""
    return copy.deepcopy(item) if isinstance(item, Iterator) else item


def _copy_key(key: Any, copies: _Copies) -> Any:
    return fingerprint(_copy(key, copies))


def _data_in(value: Any) -> Any:
    """What a view, a cursor or a library's container holds, or else the value itself."""
    if isinstance(value, Counter):
        return {key: number for key, number in value.items() if number}
    if isinstance(value, Mapping) or _is_a(value, "sqlite3", "Row"):
        return dict(value)
    if isinstance(value, Set):  # like its dict, a view of keys or items has no order that matters
        return sorted(value, key=repr)
    if isinstance(value, StringIO | BytesIO):  # iterating would skip all that has been written
        return value.getvalue()
    if isinstance(value, _LOCK):
        return "locked" if value.locked() else "unlocked"
    if isinstance(value, Iterator | MappingView):
        items = list(islice(value, _MOST_READ + 1))  # type: ignore[arg-type]
        if len(items) > _MOST_READ:
            raise TypeError(
                f"observe gave a {type(value).__name__} that had not ended after {_MOST_READ:,} items. "
                "Leave it out of the state, or if it does end, return list(...) of it."
            )
        return items
    if _is_a(value, "pandas", "Series"):
        return value.to_frame("value" if value.name is None else value.name)
    if _is_a(value, "pandas", "Index") or _is_a(value, "pandas.api.extensions", "ExtensionArray"):
        return value.tolist()
    return value.to_pandas() if hasattr(type(value), "to_pandas") else value


def _is_a(value: object, module: str, name: str) -> bool:
    return isinstance(value, getattr(sys.modules.get(module), name, ()))


def _is_nan(value: Any) -> bool:
    with suppress(Exception):
        return value is getattr(sys.modules.get("pandas"), "NA", None) or bool(value != value)
    return False


def _copy_frame(frame: Any, copies: _Copies) -> Any:
    """pandas shares the objects in the cells between a frame and its deep copy."""
    copied = frame.copy()
    for place, dtype in enumerate(frame.dtypes):
        if dtype == "O" and not _ATOMS.issuperset(map(type, (column := frame.iloc[:, place]).to_numpy())):
            held = [_copy(cell, copies) for cell in column]
            copied.isetitem(place, type(column)(held, index=column.index, dtype=object))
    return copied


def attributes(value: Any) -> dict[str, Any] | None:
    """The fields by which an object is compared, or None for a value such as a date, which has its own `==`."""
    kind = type(value)
    if isinstance(value, Enum | tzinfo) or callable(value):
        return None
    if is_dataclass(value):
        declared = {each.name: getattr(value, each.name, None) for each in fields(value)}
        return declared | _without_bookkeeping(kind, getattr(value, "__dict__", {}))
    if isinstance(value, BaseException):
        return {"args": value.args, **vars(value)}
    defining = [base for base in kind.__mro__[:-1] if "__eq__" in vars(base) and base is not SimpleNamespace]
    if any(base.__module__.partition(".")[0] in _VALUE_MODULES for base in defining):
        return None
    state: Any = object.__getstate__(value) if defining else value.__getstate__()
    if isinstance(state, tuple) and len(state) == 2 and isinstance(state[1], dict):
        state = {**(state[0] or {}), **state[1]}
    held = _without_bookkeeping(kind, state or {}) if isinstance(state, dict | None) else {"state": state}
    # A library's private fields may be caches, which only its own `==` knows to leave out.
    is_installed = "-packages" in (getattr(sys.modules.get(kind.__module__), "__file__", None) or "")
    is_opaque = not held or (is_installed and any(name.startswith("_") for name in held))
    return None if defining and is_opaque else held


def _without_bookkeeping(kind: type, state: dict[Any, Any]) -> dict[str, Any]:
    return {
        name: item
        for name, item in state.items()
        if name not in _BOOKKEEPING and not isinstance(getattr(kind, str(name), None), cached_property)
    }
