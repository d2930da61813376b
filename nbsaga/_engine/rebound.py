"""Whether a variable that has been rebound would make an undo do something else: an equal value or a mend would not."""

from enum import Enum
from functools import partial
from types import BuiltinMethodType, FunctionType, MethodType, ModuleType
from typing import Any

from nbsaga._engine.reach import CONTAINERS, cells_of, contents, defaults_of, members_of

# By package and name, so that none is imported for this.
_IMMUTABLE = {
    "builtins": {"str", "bytes", "int", "float", "complex", "range"},
    "datetime": {"date", "time", "datetime", "timedelta"},
    "decimal": {"Decimal"},
    "fractions": {"Fraction"},
    "ipaddress": {"IPv4Address", "IPv6Address", "IPv4Network", "IPv6Network"},
    "numpy": {"int32", "int64", "uint32", "uint64", "float32", "float64", "str_", "datetime64"},
    "pandas": {"Timestamp", "Timedelta"},
    "pathlib": {"PosixPath", "WindowsPath", "PurePosixPath", "PureWindowsPath"},
    "re": {"Pattern"},
    "uuid": {"UUID"},
}


def is_mended(name: str, old: Any, new: Any, depth: int = 4) -> bool:
    """Whether a function, a class or a module has been defined anew, with other code but the same data."""
    was, now = _defined_as(old), _defined_as(new)
    # `Model = Order`, after `Model = User`, names another thing.
    if was is None or now is None or not (was == now or name in (was, now)):
        return False
    one, other = _data_of(old), _data_of(new)
    return not depth or all(
        is_equal(one[key], other[key]) or is_mended(key, one[key], other[key], depth - 1)
        for key in one.keys() & other.keys()
    )


def _data_of(definition: Any) -> dict[str, Any]:
    """A class's attributes, or a function's defaults and what a factory such as `dropper("prod")` gave it."""
    data: dict[str, Any] = {}
    if issubclass(type(definition), type):
        members = {key: each for base in definition.__mro__[-2::-1] for key, each in vars(base).items()}
        for key, each in members.items():
            each = each.__func__ if type(each) in (staticmethod, classmethod) else each
            # Python and libraries keep their own books under private names, and in descriptors.
            is_data = is_immutable(each) if key[0] == "_" else not hasattr(type(each), "__get__")
            if (is_data or type(each) is FunctionType) and key not in ("__doc__", "__firstlineno__"):
                data[key] = (each.name, each.value) if issubclass(type(each), Enum) else each
        data |= {key: field.default for key, field in members.get("__pydantic_fields__", {}).items()}
    elif type(definition) is FunctionType:
        data = defaults_of(definition)
        if "<locals>" in definition.__qualname__:
            data |= {key: contents(cell) for key, cell in cells_of(definition).items()}
    if "__wrapped__" in members_of(definition):
        data["__wrapped__"] = members_of(definition)["__wrapped__"]
    for key, each in data.items():
        if type(each) in CONTAINERS:
            data[key] = tuple(each.items() if type(each) is dict else each)
    return data


def _defined_as(value: Any) -> str | None:
    """The name that a function, a class or a module was defined under. None for anything else."""
    kind = type(value)
    if issubclass(kind, ModuleType):
        return "<module>"
    if kind is FunctionType or issubclass(kind, type):
        return str(value.__qualname__)
    if kind is BuiltinMethodType:
        return str(value.__name__) if issubclass(type(value.__self__), ModuleType) else None
    members = members_of(value) if callable(value) else {}
    return members.get("__qualname__", "<decorated>") if "__wrapped__" in members else None


def is_equal(old: Any, new: Any) -> bool:
    """Whether an undo does the same with either value. This calls `==` only on types that are known."""
    kind = type(old)
    if old is new or kind is not type(new):
        return old is new
    if kind is MethodType or kind is BuiltinMethodType:
        return old.__name__ == new.__name__ and is_equal(old.__self__, new.__self__)
    if kind is partial:
        same = is_equal(old.func, new.func) or is_mended("", old.func, new.func)
        return same and is_equal((*old.args, *old.keywords.items()), (*new.args, *new.keywords.items()))
    if issubclass(kind, tuple):
        return len(old) == len(new) and all(map(is_equal, old, new))
    if kind is frozenset:
        return all(map(is_immutable, old | new)) and bool(old == new)
    if getattr(getattr(kind, "__dataclass_params__", None), "frozen", False):
        return all(is_equal(getattr(old, name), getattr(new, name)) for name in kind.__dataclass_fields__)
    return is_immutable(old) and bool(old == new or (old != old and new != new))


def is_immutable(value: object) -> bool:
    kind = type(value)
    return kind.__name__ in _IMMUTABLE.get(kind.__module__.partition(".")[0], ())
