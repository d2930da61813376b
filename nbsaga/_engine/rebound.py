"""What a callable leads to, and which of the variables that it reads there have been rebound since `step.do`."""

from __future__ import annotations

from collections.abc import Container, Mapping
from functools import partial
from types import BuiltinMethodType, CellType, FunctionType, MethodType, ModuleType
from typing import Any, TypeAlias

from nbsaga._engine.bytecode import KNOWN, Facts

# A closure's cell by its id, or a global by its name.
Variable: TypeAlias = int | str
# The variables that stay as Python has them. False marks one that the step's code only ever clears.
Shared: TypeAlias = dict[Variable, bool]
# A frozen handler, and what it led to at `step.do`.
Watched: TypeAlias = tuple[object, "Reach"]

UNBOUND: Any = object()
# These lead to no function that is followed.
PLAIN = frozenset(
    {str, int, float, bool, bytes, list, dict, set, tuple, type(None), BuiltinMethodType, ModuleType, object}
)
_IMPLIED = {"__enter__", "__exit__", "__aenter__", "__aexit__", "__getitem__", "__setitem__", "__delitem__"}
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


class Reach:
    """The functions that an object holds or names, at any depth. Finding them runs no code of the user's.

    Only the globals and classes of `modules` are looked into. What the functions assign is added to `shared`.
    """

    __slots__ = ("cells", "depends_on_globals_alone", "functions", "globals", "modules", "shared")

    def __init__(self, root: object, modules: Container[str | None], shared: Shared) -> None:
        self.modules, self.shared = modules, shared
        self.functions: dict[FunctionType, Facts] = {}
        # By the id of each namespace, the present values of the globals that are read from it.
        self.globals: dict[int, dict[str, Any]] = {}
        # By id, the cells whose present values the step keeps. `freeze` chooses them.
        self.cells: dict[int, Any] = {}
        # The members of objects and classes. One is followed if the code that has been found names it.
        holders: dict[int, Mapping[str, Any]] = {}
        seen: set[int] = set()
        todo: list[Any] = [root]
        while todo:
            value = todo.pop()
            if type(value) is FunctionType:
                if value not in self.functions:
                    self._add(value, todo)
            elif type(value) not in PLAIN and id(value) not in holders:
                todo += _parts(value, modules, holders)
            if holders and not todo:
                names = _IMPLIED.union(*[facts.attributes for facts in self.functions.values()])
                named = [members[name] for members in holders.values() for name in names if name in members]
                todo = [member for member in named if id(member) not in seen]
                seen.update(map(id, todo))
        self.depends_on_globals_alone = not holders and not any(
            facts.free for facts in self.functions.values()
        )

    def _add(self, function: FunctionType, todo: list[Any]) -> None:
        code, namespace = function.__code__, function.__globals__
        facts = self.functions[function] = KNOWN.get(id(code)) or Facts(code)
        # Unlike `__module__`, the namespace's name is not changed by `functools.wraps`.
        if (facts.reads or facts.assigns) and namespace.get("__name__") in self.modules:
            values = self.globals.setdefault(id(namespace), {})
            for name in facts.reads:
                value = values[name] = namespace.get(name, UNBOUND)
                if type(value) not in PLAIN:
                    todo.append(value)
            for name in facts.assigns:
                self.shared[name] = name in facts.fills or self.shared.get(name, False)
        if function.__defaults__ or function.__kwdefaults__:
            todo += _held_by(function)
        elif facts.free:
            for cell in function.__closure__ or ():
                if type(value := contents(cell)) not in PLAIN:
                    todo.append(value)
        for name in facts.nonlocals:
            self.shared[id((function.__closure__ or ())[facts.free.index(name)])] = True


def rebound(*watched: Watched | None) -> list[str]:
    """The sorted names that the functions which a handler calls read as data, and that have been rebound.

    The functions are followed as they are now, so a global that one read only before it was mended is no cause.
    """
    return sorted({name for each in watched if each is not None for name in _rebound(*each)})


def _rebound(handler: object, then: Reach) -> set[str]:
    now, names = Reach(handler, then.modules, dict(then.shared)), set()
    for function, facts in now.functions.items() if then.cells else ():
        for name, cell in zip(facts.free, function.__closure__ or (), strict=True):
            if id(cell) in then.cells and not _is_equal(then.cells[id(cell)], contents(cell)):
                names.add(name)
    # A frozen function has a namespace of its own, which is not among the earlier ones.
    for namespace in now.globals.keys() & then.globals.keys():
        for name, value in now.globals[namespace].items():
            old = then.globals[namespace].get(name, UNBOUND)
            if old is value or old is UNBOUND or _is_equal(old, value) or is_mended(name, old, value):
                continue
            # Code that only ever clears a global has not given it another value.
            if name not in now.shared or not (now.shared[name] or value is None or value is UNBOUND):
                names.add(name)
    return names


def _parts(value: Any, modules: Container[str | None], holders: dict[int, Mapping[str, Any]]) -> list[Any]:
    """What an object calls when it is called. If it is the user's, its members are added to `holders`."""
    kind = type(value)
    if kind is MethodType:
        return [value.__func__, value.__self__]
    if kind in (staticmethod, classmethod, property):
        return [value.fget if kind is property else value.__func__]
    cls, call = (value, "__init__") if issubclass(kind, type) else (kind, "__call__")
    parts = []
    if callable(value):
        holders[id(value)] = {}
        if issubclass(kind, partial):
            return [value.func, *value.args, *value.keywords.values()]
        parts.append(_members(value).get("__wrapped__"))
    if cls.__module__ in modules:
        # Only one instance of a class is looked into, so that a step costs no more for holding a large world.
        holders[id(value)] = {} if id(cls) in holders else _members(value)
        for base in cls.__mro__[:-1]:
            members = holders[id(base)] = vars(base)
            if call in members:
                parts.append(members[call])
    return parts


def _members(value: object) -> Mapping[str, Any]:
    """Unlike `vars`, this does not wake a lazy proxy."""
    try:
        return object.__getattribute__(value, "__dict__")  # type: ignore[no-any-return]
    except Exception:
        return {}


def _held_by(function: FunctionType) -> list[Any]:
    """The values of a function's closure and defaults."""
    held = [*map(contents, function.__closure__ or ()), *(function.__defaults__ or ())]
    return [*held, *function.__kwdefaults__.values()] if function.__kwdefaults__ else held


def contents(cell: CellType) -> Any:
    try:
        return cell.cell_contents
    except ValueError:
        return UNBOUND


def is_mended(name: str, old: Any, new: Any) -> bool:
    """Whether a function, a class or a module has been defined anew, and not merely swapped for another."""
    was, now = _defined_as(old), _defined_as(new)
    if was is None or now is None:
        return False
    if type(old) is FunctionType is type(new) and was == now and "<locals>" in was:
        # Two products of one factory, such as `drop = dropper("prod")`, differ in their data.
        pairs = zip(_held_by(old), _held_by(new), strict=False)
        return all(_is_equal(one, other) or _defined_as(one) is not None for one, other in pairs)
    # `Model = Order`, after `Model = User`, names another thing.
    return was == now or name in (was, now)


def _defined_as(value: Any) -> str | None:
    """The name that a function, a class or a module was defined under. None for anything else."""
    kind = type(value)
    if issubclass(kind, ModuleType):
        return "<module>"
    if kind is FunctionType or issubclass(kind, type):
        return str(value.__qualname__)
    if kind is BuiltinMethodType:
        return str(value.__name__) if issubclass(type(value.__self__), ModuleType) else None
    members = _members(value) if callable(value) else {}
    return members.get("__qualname__", "<decorated>") if "__wrapped__" in members else None


def _is_equal(old: Any, new: Any) -> bool:
    """Whether an undo does the same with either value. This calls `==` only on types that are known."""
    kind = type(old)
    if old is new or kind is not type(new):
        return old is new
    if kind is MethodType or kind is BuiltinMethodType:
        return old.__name__ == new.__name__ and _is_equal(old.__self__, new.__self__)
    if kind is partial:
        same = _is_equal(old.func, new.func) or is_mended("", old.func, new.func)
        return same and _is_equal((*old.args, *old.keywords.items()), (*new.args, *new.keywords.items()))
    if issubclass(kind, tuple):
        return len(old) == len(new) and all(map(_is_equal, old, new))
    if kind is frozenset:
        return all(map(is_immutable, old | new)) and bool(old == new)
    if getattr(getattr(kind, "__dataclass_params__", None), "frozen", False):
        return all(_is_equal(getattr(old, name), getattr(new, name)) for name in kind.__dataclass_fields__)
    return is_immutable(old) and bool(old == new or (old != old and new != new))


def is_immutable(value: object) -> bool:
    kind = type(value)
    return kind.__name__ in _IMMUTABLE.get(kind.__module__.partition(".")[0], ())
