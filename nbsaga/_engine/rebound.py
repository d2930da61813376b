"""What a callable leads to, and which of the variables that it reads there have been rebound since `step.do`."""

from __future__ import annotations

from collections.abc import Container, Iterable, Mapping
from enum import Enum
from functools import partial
from itertools import islice
from types import BuiltinMethodType, CellType, FunctionType, MappingProxyType, MethodType, ModuleType
from typing import Any, TypeAlias

from nbsaga._engine.assigned import UNBOUND, Assigned, contents
from nbsaga._engine.bytecode import KNOWN, Facts

# A closure's cell by its id, or a global by its name.
Variable: TypeAlias = int | str
# A frozen handler, and what it led to at `step.do`.
Watched: TypeAlias = tuple[object, "Reach"]
_Members: TypeAlias = Mapping[str, Any]

# These lead to no function that is followed.
PLAIN = frozenset({str, int, float, bool, bytes, type(None), BuiltinMethodType, ModuleType, object})
CONTAINERS = frozenset({list, tuple, set, dict})
_MOST_ITEMS = 16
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

    Only the globals and classes of `modules` are looked into. `given` has classes whose instances it may meet.
    The functions of `workflow` are left out: what they assign, no step does.
    """

    # Whether it leads to objects or closures, and so depends on more than the globals that it reads.
    holds_more = False

    def __init__(
        self,
        root: object,
        modules: Container[str | None],
        given: Iterable[_Members] = (),
        workflow: Container[Facts] = (),
    ) -> None:
        self.modules = modules
        self.functions: dict[FunctionType, Facts] = {}
        # By the id of each namespace, the present values of the globals that are read from it.
        self.globals: dict[int, dict[str, Any]] = {}
        # The same in a row, each with its namespace and name.
        self.read: list[tuple[dict[str, Any], str, object]] = []
        # The variables that stay as Python has them. False marks one that the functions only ever clear.
        self.shared: dict[Variable, bool] = {}
        # `freeze` fills these: the step's own cell for each that it keeps, the variables that the workflow
        # will change, and those that the action assigns.
        self.cells: dict[int, CellType] = {}
        self.pinned: set[Variable] = set()
        self.assigned: dict[Variable, Assigned] = {}
        # The members of objects and classes. One is followed if the code that has been found names it.
        holders: dict[int, _Members] = {}
        seen: set[int] = set()
        todo: list[Any] = [root]
        while todo:
            value = todo.pop()
            if type(value) is FunctionType:
                facts = KNOWN.get(id(value.__code__)) or Facts(value.__code__)
                if value not in self.functions and facts not in workflow:
                    self._add(value, facts, todo)
            elif type(value) in CONTAINERS:
                todo += items_of(value)
            elif type(value) not in PLAIN and id(value) not in holders:
                todo += _parts(value, modules, holders)
            if (holders or given) and not todo:
                names = set().union(*[facts.attributes for facts in self.functions.values()])
                named = [members[name] for members in given for name in names if name in members]
                names |= _IMPLIED
                named += [members[name] for members in holders.values() for name in names if name in members]
                todo = [member for member in named if id(member) not in seen]
                seen.update(map(id, todo))
        self.classes = list(given)
        if holders:
            self.classes += [each for each in holders.values() if type(each) is MappingProxyType]
            self.holds_more = True

    def _add(self, function: FunctionType, facts: Facts, todo: list[Any]) -> None:
        self.functions[function], namespace = facts, function.__globals__
        # Unlike `__module__`, the namespace's name is not changed by `functools.wraps`.
        if (facts.reads or facts.assigns) and namespace.get("__name__") in self.modules:
            values = self.globals.setdefault(id(namespace), {})
            for name in facts.reads:
                value = values[name] = namespace.get(name, UNBOUND)
                self.read.append((namespace, name, value))
                if type(value) not in PLAIN:
                    todo.append(value)
            for name in facts.assigns:
                self.shared[name] = name in facts.fills or self.shared.get(name, False)
        for name, cell in cells_of(function).items() if facts.free else ():
            todo.append(contents(cell))
            self.holds_more = True
            if name in facts.nonlocals:
                self.shared[id(cell)] = name in facts.fills or self.shared.get(id(cell), False)
        if function.__defaults__ or function.__kwdefaults__:
            todo += defaults_of(function).values()


def items_of(container: Any) -> list[Any]:
    """The objects among its first items. A closure is left out: it may be an earlier step's."""
    items = container.values() if type(container) is dict else container
    if type(next(iter(items), None)) in PLAIN:
        return []
    return [
        item
        for item in list(islice(items, _MOST_ITEMS))
        if type(item) not in CONTAINERS and not (type(item) is FunctionType and item.__closure__)
    ]


def rebound(*watched: Watched | None) -> list[str]:
    """The sorted names of the variables in which a handler might find another value than its step's.

    The functions are followed as they are now, so a global that one read only before it was mended is no cause.
    """
    names: set[str] = set()
    for handler, then in filter(None, watched):
        changed = _changed_globals(then)
        if not (changed or then.cells or then.assigned):
            continue
        names |= {each.name for each in then.assigned.values() if each.kept is not None and not each.is_known}
        now = Reach(handler, then.modules, then.classes)
        # A frozen function has a namespace of its own, which is not among the earlier ones.
        names |= {
            name for key, name in changed if name in now.globals.get(key, ()) and not now.shared.get(name)
        }
        for function in now.functions if then.cells else ():
            for name, cell in cells_of(function).items():
                if id(cell) in then.cells and not _is_equal(contents(then.cells[id(cell)]), contents(cell)):
                    names.add(name)
    return sorted(names)


def globals_reached(handler: object) -> set[str]:
    """The names of the notebook's globals that a handler reads, also through the functions that it calls."""
    roots = (
        getattr(handler, "functions", None) if type(handler).__module__.startswith("nbsaga.") else [handler]
    )
    return {
        name for root in roots or () for names in Reach(root, {"__main__"}).globals.values() for name in names
    }


def changed_by_force(*watched: Watched | None) -> list[str]:
    """The sorted names of the variables that `force=True` would give a handler another value of."""
    changed = {
        name
        for _, then in filter(None, watched)
        for _, name in _changed_globals(then)
        if name not in then.pinned
    }
    return sorted(changed.union(rebound(*watched)))


def _changed_globals(then: Reach) -> list[tuple[int, str]]:
    changed = []
    for namespace, name, _ in then.read:
        old, value = then.globals[id(namespace)][name], namespace.get(name, UNBOUND)
        if old is value or then.shared.get(name) or _is_equal(old, value) or is_mended(name, old, value):
            continue
        # Code that only ever clears a global has not given it another value.
        is_cleared = name in then.shared and (value is None or value is UNBOUND)
        if name in then.assigned or not (is_cleared or old is UNBOUND):
            changed.append((id(namespace), name))
    return changed


def _parts(value: Any, modules: Container[str | None], holders: dict[int, _Members]) -> list[Any]:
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


def _members(value: object) -> _Members:
    """Unlike `vars`, this does not wake a lazy proxy."""
    try:
        return object.__getattribute__(value, "__dict__")  # type: ignore[no-any-return]
    except Exception:
        return {}


def cells_of(function: FunctionType) -> dict[str, CellType]:
    return dict(zip(function.__code__.co_freevars, function.__closure__ or (), strict=True))


def defaults_of(function: FunctionType) -> dict[str, Any]:
    code, defaults = function.__code__, function.__defaults__ or ()
    names = code.co_varnames[code.co_argcount - len(defaults) :]
    return dict(zip(names, defaults, strict=False)) | (function.__kwdefaults__ or {})


def is_mended(name: str, old: Any, new: Any, depth: int = 4) -> bool:
    """Whether a function, a class or a module has been defined anew, with other code but the same data."""
    was, now = _defined_as(old), _defined_as(new)
    # `Model = Order`, after `Model = User`, names another thing.
    if was is None or now is None or not (was == now or name in (was, now)):
        return False
    one, other = _data_of(old), _data_of(new)
    return not depth or all(
        _is_equal(one[key], other[key]) or is_mended(key, one[key], other[key], depth - 1)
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
    elif type(definition) is FunctionType:
        data = defaults_of(definition)
        if "<locals>" in definition.__qualname__:
            data |= {key: contents(cell) for key, cell in cells_of(definition).items()}
    if "__wrapped__" in _members(definition):
        data["__wrapped__"] = _members(definition)["__wrapped__"]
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
