"""Copying a state, and telling whether two are the same. Neither imports pandas or numpy."""

import copy
import sys
from collections import Counter, deque
from collections.abc import Iterable, Iterator, Mapping, MappingView, Set
from dataclasses import fields, is_dataclass
from enum import Enum
from functools import cached_property, partial
from io import BytesIO, StringIO
from itertools import islice
from types import SimpleNamespace
from typing import Any

ATOMS = frozenset({type(None), bool, int, float, str, bytes})
SEQUENCES = (list, tuple, deque)
PLAIN = ATOMS | {dict, list, tuple, set}
_MOST_READ = 1_000_000
_DEEPEST = 30
_VALUE_MODULES = sys.stdlib_module_names | {"numpy", "pandas"}
# What SQLAlchemy and pydantic note about an object, beside its data.
_BOOKKEEPING = ("_sa_instance_state", "__pydantic_fields_set__")


class Unreadable:
    """Stands for the state of a world so damaged that `observe` raises."""

    def __init__(self, error: Exception) -> None:
        self.error = error

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Unreadable) and repr(self) == repr(other)

    def __repr__(self) -> str:
        return f"unreadable ({type(self.error).__name__}: {self.error})"


def is_table(value: object) -> bool:
    pandas = sys.modules.get("pandas")
    return pandas is not None and isinstance(value, pandas.DataFrame | pandas.Series)


def is_labels(value: object) -> bool:
    pandas = sys.modules.get("pandas")
    return pandas is not None and isinstance(value, pandas.Index | pandas.api.extensions.ExtensionArray)


def is_array(value: object) -> bool:
    numpy = sys.modules.get("numpy")
    return numpy is not None and isinstance(value, numpy.ndarray)


def as_frame(table: Any) -> Any:
    return table.to_frame("value" if table.name is None else table.name) if table.ndim == 1 else table


def snapshot(state: Any) -> Any:
    """A deep copy, in which views, cursors and database rows have become plain data."""
    try:
        return _copy(state)
    except RecursionError:
        return copy.deepcopy(state)


def _copy(value: Any) -> Any:
    kind = type(value)
    if kind in ATOMS:
        return value
    if kind is dict:
        if _is_flat(value) and _is_flat(value.values()):
            return value.copy()
        return {_copy(key): _copy(item) for key, item in value.items()}
    if kind is list or kind is tuple or kind is set:
        return kind(value if ATOMS.issuperset(map(type, value)) else map(_copy, value))
    if is_table(value):
        return _copy_table(value)
    if isinstance(value, Counter):
        return {key: number for key, number in value.items() if number}
    if isinstance(value, Mapping) or (kind.__module__, kind.__name__) == ("sqlite3", "Row"):
        return _copy(dict(value))
    if isinstance(value, MappingView) and isinstance(value, Set):
        # Like its dict, a view of keys or items has no order that matters.
        return _copy(sorted(value, key=repr))
    if isinstance(value, MappingView):
        return _copy(list(value))  # type: ignore[call-overload]
    if isinstance(value, Iterator):
        return _copy(_read(value))
    if is_labels(value):
        return _copy(value.tolist())
    if hasattr(kind, "to_pandas"):
        return _copy(value.to_pandas())
    try:
        return _copy_object(value)
    except TypeError as error:
        raise TypeError(
            f"observe gave a {kind.__name__}, which cannot be copied ({error}). "
            "Return the data that it holds: numbers, text, lists, dicts or DataFrames."
        ) from None


def _read(iterator: Iterator[Any]) -> Any:
    if isinstance(iterator, StringIO | BytesIO):  # iterating would skip all that has been written
        return iterator.getvalue()
    items = list(islice(iterator, _MOST_READ + 1))
    if len(items) > _MOST_READ:
        raise TypeError(
            f"observe gave a {type(iterator).__name__} that had not ended after {_MOST_READ:,} items. "
            "Leave it out of the state, or if it does end, return list(...) of it."
        )
    return items


def _copy_object(value: Any) -> Any:
    memo: dict[int, Any] = {}
    copied = copy.deepcopy(value, memo)
    tables = {original: _copy_table(each) for original, each in memo.items() if is_table(each)}
    return copy.deepcopy(value, tables) if tables else copied


def _copy_table(table: Any) -> Any:
    # pandas shares the lists and dicts in an object column between a frame and its deep copy.
    if table.ndim == 1:
        nested = table.dtype == object and not ATOMS.issuperset(map(type, table))
        return table.map(_copy) if nested else table.copy()
    copied = table.copy()
    for place, dtype in enumerate(table.dtypes):
        if dtype.kind == "O" and dtype.name == "object":
            copied.isetitem(place, _copy_table(table.iloc[:, place]))
    return copied


def attributes(value: Any) -> dict[str, Any] | None:
    """The fields by which an object is compared, or None for a value such as a date, which has its own `==`."""
    kind = type(value)
    if isinstance(value, Enum | Unreadable) or callable(value):
        return None
    if is_dataclass(value):
        declared = {field.name: getattr(value, field.name, None) for field in fields(value)}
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
    if not defining:
        return held
    # A library's private fields may be caches, which only its own `==` knows to leave out.
    is_opaque = _is_installed(kind) and any(name.startswith("_") for name in held)
    return None if is_opaque or not held else held


def _without_bookkeeping(kind: type, state: dict[Any, Any]) -> dict[str, Any]:
    return {
        name: item
        for name, item in state.items()
        if name not in _BOOKKEEPING and not isinstance(getattr(kind, str(name), None), cached_property)
    }


def _is_installed(kind: type) -> bool:
    return "-packages" in (getattr(sys.modules.get(kind.__module__), "__file__", None) or "")


def _is_flat(items: Iterable[Any]) -> bool:
    return ATOMS.issuperset(map(type, items))


def same(one: Any, other: Any, _met: dict[tuple[int, int], object] | None = None) -> bool:
    """Equality, under which NaN equals NaN, tables compare by cell, and objects by their fields."""
    kind = type(one)
    if one is other:
        return True
    if kind in PLAIN and type(other) in PLAIN:
        is_flat = kind in ATOMS or (_is_flat(one) and (kind is not dict or _is_flat(one.values())))
        if is_flat and _equal(one, other):
            return True
    elif is_table(one) or is_table(other):
        return is_table(one) and is_table(other) and _same_table(one, other)
    elif is_array(one) or is_array(other):
        return is_array(one) and is_array(other) and _same_array(one, other)
    elif is_labels(one) and is_labels(other):
        return same(one.tolist(), other.tolist())
    # A pair is compared once, however often a state refers to it. It is held, so that its ids stay its own.
    _met = {} if _met is None else _met
    if (id(one), id(other)) in _met:
        return True
    _met[id(one), id(other)] = one, other
    if isinstance(one, dict) and isinstance(other, dict):
        if not _is_flat(one):
            one, other = ({fingerprint(key): item for key, item in each.items()} for each in (one, other))
        return one.keys() == other.keys() and all(same(one[key], other[key], _met) for key in one)
    if isinstance(one, Set) and isinstance(other, Set):
        return len(one) == len(other) and is_reordered(one, other)
    if any(isinstance(one, each) and isinstance(other, each) for each in SEQUENCES):
        return len(one) == len(other) and all(same(*two, _met) for two in zip(one, other, strict=True))
    if kind not in PLAIN and (held := attributes(one)) is not None:
        # A class that `setup` defines is a new one in each world.
        return kind.__qualname__ == type(other).__qualname__ and same(held, attributes(other), _met)
    return _equal(one, other) or (is_nan(one) and is_nan(other))


def _equal(one: Any, other: Any) -> bool:
    try:
        return bool(one == other)
    except (ValueError, TypeError, RecursionError):  # it holds an array, a missing value or itself
        return False


def is_nan(value: Any) -> bool:
    try:
        return (value != value) is True or str(value) in ("nan", "<NA>") and not isinstance(value, str)
    except Exception:
        return False


def _same_table(one: Any, other: Any) -> bool:
    if one.shape != other.shape:
        return False
    if _equals(one, other):
        return True
    one, other = as_frame(one), as_frame(other)
    return (
        same_labels(one.columns, other.columns)
        and same_labels(one.index, other.index)
        and not unequal_rows(one, other)
    )


def _equals(one: Any, other: Any) -> bool:
    """A quick test that may miss. pandas would compare the objects in its cells by their own `==`."""
    columns = (
        [one] if one.ndim == 1 else [one.iloc[:, i] for i, dtype in enumerate(one.dtypes) if dtype == "O"]
    )
    return all(column.dtype != "O" or _is_flat(column) for column in columns) and bool(one.equals(other))


def same_labels(one: Any, other: Any) -> bool:
    return _equals(one, other) or same(one.tolist(), other.tolist())


def unequal_rows(one: Any, other: Any) -> set[int]:
    """The places of the rows that differ, in two frames of one shape."""
    places: set[int] = set()
    for column in range(one.shape[1]):
        old, new = one.iloc[:, [column]], other.iloc[:, [column]]
        if not _equals(old, new):
            pairs = enumerate(zip(cells(old), cells(new), strict=True))
            places.update(place for place, two in pairs if not same(*two))
    return places


def cells(frame: Any) -> list[list[Any]]:
    """A frame's rows, with None for every kind of missing value."""
    rows: list[list[Any]] = frame.astype(object).where(frame.notna(), None).to_numpy().tolist()
    return rows


def _same_array(one: Any, other: Any) -> bool:
    if one.shape != other.shape:
        return False
    if one.dtype == other.dtype and one.dtype.kind not in "OV":
        return bool(((one == other) | ((one != one) & (other != other))).all())
    return same(one.tolist(), other.tolist())


class _Endless(Exception):
    """The value refers to itself."""


def fingerprint(value: Any) -> Any:
    """Something hashable that is equal for values that are the same, so that items can be counted."""
    try:
        return _fingerprint(value, _DEEPEST, ordered=True)
    except _Endless:
        return _fingerprint(value, 4, ordered=True, is_cut=True)


def unordered(value: Any) -> Any:
    """A fingerprint in which the order of a list, or of a table's rows, does not count. A tuple is a record."""
    try:
        return _fingerprint(value, _DEEPEST, ordered=False)
    except _Endless:  # rather no match than a false one
        return object()


def _fingerprint(value: Any, depth: int, ordered: bool, is_cut: bool = False) -> Any:
    if type(value) in ATOMS:
        return "<NaN>" if value != value else value
    if not depth:
        if is_cut:
            return "…"
        raise _Endless
    inner = partial(_fingerprint, depth=depth - 1, ordered=ordered, is_cut=is_cut)
    if is_table(value):
        frame = as_frame(value)
        labels = [None] * len(frame) if is_numbered(frame) else frame.index
        return inner(
            (tuple(frame.columns), [(label, *row) for label, row in zip(labels, cells(frame), strict=True)])
        )
    if is_array(value):
        return _fingerprint(value.tolist(), depth - 1, True, is_cut)
    if isinstance(value, tuple) or (ordered and isinstance(value, SEQUENCES)):
        return tuple(map(inner, value))
    if isinstance(value, (*SEQUENCES, Set)):
        return frozenset(Counter(map(inner, value)).items())
    if (held := value if isinstance(value, dict) else attributes(value)) is not None:
        return frozenset((inner(key), inner(item)) for key, item in held.items())
    if is_nan(value):
        return "<NaN>"
    return repr(value) if type(value).__hash__ is None else value


def is_numbered(frame: Any) -> bool:
    """Row numbers are no identity: one row more at the top would make every cell below it differ."""
    return frame.index.name is None and bool(frame.index.dtype.kind == "i")


def is_reordered(one: Any, other: Any) -> bool:
    """Whether two sequences hold the same items, in whatever order."""
    return len(one) == len(other) and Counter(map(fingerprint, one)) == Counter(map(fingerprint, other))


def leaves(value: Any) -> Iterator[Any]:
    """Every key and every value in a state that holds no further ones."""
    found, seen = [value], set()
    for each in found:
        if type(each) in ATOMS:
            yield each
        elif id(each) not in seen:
            seen.add(id(each))
            if is_table(each):
                found += [list(as_frame(each).columns), list(each.index), cells(as_frame(each))]
            elif is_array(each):
                found.append(each.tolist())
            elif isinstance(each, Mapping):
                found += [*each, *each.values()]
            elif isinstance(each, (*SEQUENCES, Set)):
                found += each
            elif held := attributes(each):
                found += held.values()
            else:
                yield each
