"""Outputs as they were returned."""

from typing import Any

CONTAINERS = frozenset({list, dict, set, tuple})
SCALARS = frozenset({type(None), bool, int, float, str, bytes})


def copy_plain(value: Any) -> Any:
    """Copy plain lists, dicts, sets and tuples, at any depth. Every other object is kept by reference."""
    if type(value) not in CONTAINERS:
        return value
    try:
        return _copy(value, {})
    except Exception:  # nested too deeply, a thread is changing it, or a key can no longer be hashed
        return type(value)(value)


def _copy(value: Any, copies: dict[int, Any]) -> Any:
    kind = type(value)
    if kind not in CONTAINERS:
        return value
    if id(value) in copies:
        return copies[id(value)]
    if kind is set or CONTAINERS.isdisjoint(map(type, value.values() if kind is dict else value)):
        copy = copies[id(value)] = kind(value)
    elif kind is tuple:
        copy = copies.setdefault(id(value), tuple([_copy(item, copies) for item in value]))
    elif kind is list:
        copy = copies[id(value)] = []
        copy.extend([_copy(item, copies) for item in value])
    else:
        copy = copies[id(value)] = {}
        copy.update({key: _copy(item, copies) for key, item in value.items()})
    return copy
