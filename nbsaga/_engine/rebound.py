"""Tell which globals were rebound under a run's handlers, so that a later rollback undoes the right thing.

A handler looks its globals up when it runs. After `order_id = 43` in a later cell, it would cancel order 43.
"""

from collections.abc import Callable, Iterable
from functools import partial
from types import BuiltinMethodType, FunctionType, MethodType, ModuleType
from typing import Any, TypeAlias

from nbsaga._engine.lexical import SCOPES, Scope, arguments, contents, scope_of, wrapped
from nbsaga._engine.pinning import PinnedGlobals

# By the id of a namespace: the namespace, the values read from it, and the code that reads them.
Snapshot: TypeAlias = dict[int, tuple[dict[str, Any], dict[str, Any], set[Scope]]]

_MISSING = object()
_PLAIN = frozenset({str, int, float, bool, bytes, list, dict, set, tuple, type(None), ModuleType})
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
    "uuid": {"UUID"},
}


def snapshot(handlers: Iterable[Callable[..., object]]) -> Snapshot:
    """Note the values of the globals that these handlers read, and of no others."""
    found: Snapshot = {}
    followed: dict[int, object] = {}
    classes: set[type] = set()
    # What a handler holds may be of any module. What it reaches by a global name counts only in those.
    reached = _follow(list(handlers), found, followed, classes, any_module=True)
    while reached or (classes and (reached := _methods(classes, found, followed))):
        reached = _follow(reached, found, followed, classes, any_module=False)
    return found


def rebound(before: Snapshot, handlers: Iterable[Callable[..., object]]) -> list[str]:
    """The sorted names of the globals that these handlers read as data, and that were rebound or deleted.

    Helpers are followed as they are now, so a global that one read only before it was mended is no cause.
    """
    names = set()
    for key, (_, values, scopes) in snapshot(handlers).items():
        counters = {name for scope in scopes for name in scope.globals.counters}
        earlier = before[key][1] if key in before else {}
        for name in values.keys() - counters:
            old = earlier.get(name, _MISSING)
            if old is not _MISSING and not _harmless(old, values[name]):
                names.add(name)
    return sorted(names)


def _follow(
    todo: list[Any], found: Snapshot, followed: dict[int, object], classes: set[type], any_module: bool
) -> list[Any]:
    """Note the globals of these objects and of what they hold. Returns the values that may lead further."""
    reached = []
    namespace = last_held = None
    # The handlers themselves are seldom the same object twice, and too many to remember.
    handlers = len(todo) if any_module else 0
    for value in todo:
        handlers -= 1
        kind = type(value)
        if handlers < 0 or kind is not FunctionType:
            if id(value) in followed:
                continue
            followed[id(value)] = value
            if kind is not FunctionType:
                classes.add(value if issubclass(kind, type) else kind)
                if callable(value):
                    todo += _parts(value)
                continue
        if closure := value.__closure__:
            for cell in closure:
                held = contents(cell)
                if held is not last_held and type(held) not in _PLAIN:
                    todo.append(held)
                    last_held = held
        if value.__defaults__ or value.__kwdefaults__:
            todo += [held for held in arguments(value) if type(held) not in _PLAIN]

        scope = SCOPES.get(id(value.__code__)) or scope_of(value.__code__)
        if scope.is_library:
            continue
        if value.__globals__ is not namespace:
            home = value.__globals__
            if type(home) is PinnedGlobals:
                found.setdefault(id(home.namespace), (home.namespace, {}, set()))
            elif not any_module and id(home) not in found:
                continue
            namespace, values, scopes = found.get(id(home)) or found.setdefault(id(home), (home, {}, set()))
        if scope not in scopes:
            scopes.add(scope)
            for name in scope.globals.read:
                if name not in values:
                    held = values[name] = value.__globals__.get(name, _MISSING)
                    if type(held) not in _PLAIN and held is not _MISSING:
                        reached.append(held)
    return reached


def _parts(value: Any) -> Iterable[object]:
    """What a callable other than a function calls, or passes on."""
    if type(value) is MethodType:
        return (value.__func__, value.__self__)
    if issubclass(type(value), partial):
        return (value.func, *arguments(value))
    if type(value) is BuiltinMethodType:
        return ()
    return (wrapped(value), value.__init__ if issubclass(type(value), type) else type(value).__call__)


def _methods(classes: set[type], found: Snapshot, followed: dict[int, object]) -> list[Any]:
    """The methods of the notebook's own classes that the code found so far names, and that are new."""
    methods = []
    for namespace, _, scopes in found.values():
        module = namespace.get("__name__")
        for cls in classes:
            if cls.__module__ == module:
                names: set[str] = set()
                for scope in scopes:
                    names |= scope.globals.attributes
                for base in cls.__mro__[:-1]:
                    members = base.__dict__
                    for name in members.keys() & names:
                        method = members[name]
                        if type(method) in (staticmethod, classmethod):
                            method = method.__func__
                        elif type(method) is property:
                            method = method.fget
                        if type(method) is FunctionType and id(method) not in followed:
                            methods.append(method)
    return methods


def _harmless(old: Any, new: Any) -> bool:
    """Whether a handler undoes the same thing with `new` as with `old`. Calls `==` only on known types."""
    kind = type(old)
    if old is new or issubclass(kind, FunctionType | type | ModuleType):
        return True
    if kind is MethodType or kind is BuiltinMethodType:
        return old.__self__ is None or _harmless(old.__self__, getattr(new, "__self__", _MISSING))
    if kind is not partial and callable(old) and wrapped(old) is not None:
        return True  # a decorated function
    if kind is not type(new):
        return False
    if kind is partial:
        same_words = list(old.keywords) == list(new.keywords)
        return same_words and _harmless((old.func, *arguments(old)), (new.func, *arguments(new)))
    if issubclass(kind, tuple):
        return len(old) == len(new) and all(map(_harmless, old, new))
    if kind is frozenset:
        return all(map(_is_immutable, old | new)) and bool(old == new)
    if getattr(getattr(kind, "__dataclass_params__", None), "frozen", False):
        return all(_harmless(getattr(old, name), getattr(new, name)) for name in kind.__dataclass_fields__)
    return _is_immutable(old) and bool(old == new or (old != old and new != new))


def _is_immutable(value: object) -> bool:
    kind = type(value)
    return kind.__name__ in _IMMUTABLE.get(kind.__module__.partition(".")[0], ())
