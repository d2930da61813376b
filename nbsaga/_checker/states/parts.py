"""A state as small parts, each of which can be followed through a run."""

from collections import Counter
from collections.abc import Iterator
from typing import Any, TypeAlias

from nbsaga._checker.states.changes import ABSENT
from nbsaga._checker.states.values import (
    Unreadable,
    as_frame,
    attributes,
    cells,
    fingerprint,
    is_array,
    is_table,
    same,
)

Path: TypeAlias = tuple[Any, ...]

_WHOLE: Path = ("whole",)
_READABLE: Path = ("readable",)
_DEEPEST = 8
_MOST_ROWS = 2000


def parts_of(state: Any) -> dict[Path, Any]:
    """An item of a list or a set is a part whose value is its count. Of an unreadable state, only that is known."""
    if isinstance(state, Unreadable):
        return {_READABLE: False}
    return {_READABLE: True, _WHOLE: state, **dict(_parts(state, ("state",)))}


def differing_parts(before: Any, after: Any) -> list[Path]:
    if isinstance(after, Unreadable):
        return [_READABLE]
    old, new = dict(_parts(before, ("state",))), dict(_parts(after, ("state",)))
    return [path for path in old | new if not same(old.get(path, ABSENT), new.get(path, ABSENT))] or [_WHOLE]


def _parts(value: Any, path: Path) -> Iterator[tuple[Path, Any]]:
    if is_table(value) and len(value) <= _MOST_ROWS:
        frame = as_frame(value)
        yield path, list(frame.columns)
        yield from _parts(cells(frame), path)
    elif len(path) > _DEEPEST or is_table(value) or is_array(value):
        yield path, value
    elif isinstance(value, list | set | frozenset):
        items = value if {int, str}.issuperset(map(type, value)) else map(fingerprint, value)
        yield from [((*path, item), number) for item, number in Counter(items).items()]
    elif isinstance(value, tuple):
        for place, item in enumerate(value):
            yield from _parts(item, (*path, place))
    elif (held := value if isinstance(value, dict) else attributes(value)) is not None:
        yield path, type(value).__qualname__
        for key, item in held.items():
            yield from _parts(item, (*path, fingerprint(key)))
    else:
        yield path, value
