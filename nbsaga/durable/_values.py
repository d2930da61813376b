"""Values as JSON, and back as they went in. What JSON lacks is an object of one key, such as `{"$tuple": [1]}`."""

import math
import re
from base64 import b64decode, b64encode
from collections.abc import Callable
from datetime import date, datetime, timedelta
from decimal import Decimal
from importlib import import_module
from pathlib import Path, PurePosixPath, PureWindowsPath
from typing import Any
from uuid import UUID
from zoneinfo import ZoneInfo

_DEEPEST = 100
_LARGEST_EXACT_INT = 2**63
# JSON would merge two of these into one character.
_SURROGATE = re.compile("[\ud800-\udfff]")
_COLLECTIONS: dict[type, str] = {tuple: "$tuple", set: "$set", frozenset: "$frozenset"}
# Python has a type that holds each of these exactly.
_NUMPY = re.compile(r"bool_?|str_|u?int\d+|u?longlong|float(16|32|64)")


class Unstorable(TypeError):
    """Says what is wrong without showing the value, which may be a secret."""


def encode(value: Any, depth: int = _DEEPEST) -> Any:
    """Types match exactly: a subclass, such as an enum or a named tuple, would come back as its base."""
    kind = type(value)
    if value is None or kind is bool:
        return value
    if kind is str:
        return value if _is_plain(value) else {"$str": _base64(value.encode(errors="surrogatepass"))}
    if kind is int:
        return value if abs(value) < _LARGEST_EXACT_INT else {"$int": hex(value)}
    if kind is float:
        return value if math.isfinite(value) else {"$float": repr(value)}
    if not depth:
        raise Unstorable(f"a value that contains itself or is nested over {_DEEPEST} deep")
    if kind is list:
        return [encode(item, depth - 1) for item in value]
    if kind in _COLLECTIONS:
        return {_COLLECTIONS[kind]: [encode(item, depth - 1) for item in value]}
    if kind is dict:
        if all(type(key) is str and _is_plain(key) and not key.startswith("$") for key in value):
            return {key: encode(item, depth - 1) for key, item in value.items()}
        return {"$dict": [[encode(key, depth - 1), encode(item, depth - 1)] for key, item in value.items()]}
    # By name, so that a run that has no such value imports neither NumPy nor pandas.
    package, name = kind.__module__.partition(".")[0], kind.__name__
    if package == "numpy" and _NUMPY.fullmatch(name):
        return {"$numpy": [value.dtype.str, encode(value.item())]}
    if encoder := _ENCODERS.get(name if package == "pandas" else kind):
        return {encoder[0]: encode(encoder[1](value))}
    module = "" if kind.__module__ in ("builtins", "__main__") else f"{kind.__module__}."
    raise Unstorable(f"a value of type {module}{kind.__qualname__}")


def decode(data: Any) -> Any:
    if type(data) is list:
        return [decode(item) for item in data]
    if type(data) is not dict:
        return data
    if len(data) == 1 and (tag := next(iter(data))).startswith("$"):
        return _DECODERS[tag](data[tag])
    return {key: decode(item) for key, item in data.items()}


def _is_plain(text: str) -> bool:
    return text.isascii() or not _SURROGATE.search(text)


def _base64(data: bytes) -> str:
    return b64encode(data).decode()


def _datetime(parts: list[Any]) -> datetime:
    text, zone, fold = parts
    moment = datetime.fromisoformat(text).replace(fold=fold)
    return moment if zone is None else moment.replace(tzinfo=ZoneInfo(zone))


def _timestamp(parts: list[Any]) -> Any:
    text, zone, unit = parts
    moment = import_module("pandas").Timestamp(text).as_unit(unit)
    return moment if zone is None else moment.tz_convert(zone)


def _pandas_timedelta(parts: list[Any]) -> Any:
    return import_module("pandas").Timedelta(import_module("numpy").timedelta64(*parts))


def _zone(moment: Any) -> str | None:
    return getattr(moment.tzinfo, "key", None) or getattr(
        moment.tzinfo, "zone", None
    )  # zoneinfo's, or pytz's


_ENCODERS: dict[type | str, tuple[str, Callable[[Any], Any]]] = {
    bytes: ("$bytes", _base64),
    Decimal: ("$decimal", str),
    UUID: ("$uuid", str),
    datetime: (
        "$datetime",
        lambda moment: [moment.isoformat(), getattr(moment.tzinfo, "key", None), moment.fold],
    ),
    date: ("$date", date.isoformat),
    timedelta: ("$timedelta", lambda span: [span.days, span.seconds, span.microseconds]),
    type(Path()): ("$path", str),
    PurePosixPath: ("$posix_path", str),
    PureWindowsPath: ("$windows_path", str),
    "Timestamp": ("$timestamp", lambda moment: [moment.isoformat(), _zone(moment), moment.unit]),
    "Timedelta": ("$pandas_timedelta", lambda span: [int(span.asm8.astype("int64")), span.unit]),
    "NaTType": ("$nat", lambda _: None),
}
_DECODERS: dict[str, Callable[[Any], Any]] = {
    "$str": lambda text: b64decode(text).decode(errors="surrogatepass"),
    "$int": lambda text: int(text, 16),
    "$float": float,
    "$tuple": lambda items: tuple(map(decode, items)),
    "$set": lambda items: set(map(decode, items)),
    "$frozenset": lambda items: frozenset(map(decode, items)),
    "$dict": lambda pairs: {decode(key): decode(item) for key, item in pairs},
    "$bytes": b64decode,
    "$decimal": Decimal,
    "$uuid": UUID,
    "$datetime": _datetime,
    "$date": date.fromisoformat,
    "$timedelta": lambda parts: timedelta(*parts),
    "$path": lambda text: Path(decode(text)),
    "$posix_path": lambda text: PurePosixPath(decode(text)),
    "$windows_path": lambda text: PureWindowsPath(decode(text)),
    "$numpy": lambda parts: import_module("numpy").dtype(parts[0]).type(decode(parts[1])),
    "$timestamp": _timestamp,
    "$pandas_timedelta": _pandas_timedelta,
    "$nat": lambda _: import_module("pandas").NaT,
}
