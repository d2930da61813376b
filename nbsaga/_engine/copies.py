"""Copies of a step's functions, with cells and globals of their own. The workflow's functions are left as they are."""

from __future__ import annotations

import builtins
import sys
from collections.abc import Iterator, Mapping
from functools import partial
from inspect import signature
from types import CellType, FunctionType, MethodType, ModuleType
from typing import Any
from weakref import WeakSet

from nbsaga._engine.bytecode import KNOWN, Facts
from nbsaga._engine.reach import CONTAINERS, PLAIN, UNBOUND, Reach, Variable, contents
from nbsaga._engine.rebound import is_mended

_COPIED = frozenset({FunctionType, MethodType, partial})
_QUERYING = frozenset({"execute", "query", "sql"})
# What the copies of helpers lead to. An action may store one, and it has its own step's values.
SETTLED: WeakSet[FunctionType] = WeakSet()


class Copier:
    """Copies a callable, and the helpers that lead to a pinned variable, so that they see the step's values.

    One copy of a helper serves the action and the handler, so that the handler can remove a listener that the
    action added. So an action's copier asks `handlers` for those whose variables are the same for both.
    """

    __slots__ = ("_made", "handlers", "reach")

    def __init__(self, reach: Reach, handlers: Copier | None = None) -> None:
        self.reach, self.handlers = reach, handlers
        # By the id of a helper or of its cell, the copy and the original, which so keeps its id.
        self._made: dict[int, Any] = {}

    def copy(self, value: Any) -> Any:
        kind = type(value)
        if kind is FunctionType:
            return self._function(value)
        if kind is MethodType:
            function = self.copy(value.__func__)
            return value if function is value.__func__ else MethodType(function, value.__self__)
        if kind is partial:
            keywords = {word: self.helper(each) for word, each in value.keywords.items()}
            made = partial(self.copy(value.func), *map(self.helper, value.args), **keywords)
            vars(made).update(vars(value))
            return made
        return tuple(map(self.copy, value)) if kind is tuple else value

    def helper(self, value: Any) -> Any:
        """A function that is handed on keeps its identity if it can: it may be pickled, or be a listener."""
        if not self.reach.pinned or type(value) not in _COPIED:
            return value
        if id(value) not in self._made:
            made = self._made.setdefault(id(value), (self._helper(value), value))[0]
            if made is not value:
                SETTLED.update(Reach(made, set()).functions)
        return self._made[id(value)][0]

    def _helper(self, value: Any) -> Any:
        used = Reach(value, self.reach.modules).variables.keys() & self.reach.variables.keys()
        if not (pinned := used & self.reach.pinned):
            return value
        if (
            (other := self.handlers)
            and used <= other.reach.variables.keys()
            and used & other.reach.pinned == pinned
        ):
            return other.helper(value)
        twin = _Twin(self.copy(value))
        twin.original, twin.__dict__ = value, getattr(value, "__dict__", {})
        twin.variables = [self.reach.variables[key] for key in pinned]
        return twin

    def _function(self, function: FunctionType) -> FunctionType:
        namespace, closure, defaults = self._globals(function), function.__closure__, function.__defaults__
        if namespace is function.__globals__ and not (closure or defaults or function.__kwdefaults__):
            return function
        if closure:
            wrapped = getattr(function, "__wrapped__", None)
            closure = tuple([self._cell(cell, wrapped) for cell in closure])
        if defaults:
            defaults = tuple(map(self.helper, defaults))
        made = FunctionType(function.__code__, namespace, function.__name__, defaults, closure)
        if keywords := function.__kwdefaults__:
            made.__kwdefaults__ = {word: self.helper(each) for word, each in keywords.items()}
        if function.__name__ != "<lambda>":
            made.__qualname__, made.__dict__ = function.__qualname__, function.__dict__
        return made

    def _cell(self, real: CellType, wrapped: object) -> CellType:
        cell = real
        if variable := self.reach.variables.get(id(real)):
            if variable.is_shared or variable.is_assigned:
                return real
            if variable.cell is None:
                variable.cell = CellType() if variable.value is UNBOUND else CellType(variable.value)
            cell = variable.cell
        if type(value := contents(cell)) not in _COPIED or (variable and not variable.is_known):
            return cell
        if id(real) not in self._made:
            # Noted before it is filled, so that a recursive helper finds its own copy.
            self._made[id(real)] = (made := CellType()), real
            # What a decorator wraps is the callable itself, and no helper.
            made.cell_contents = self.copy(value) if value is wrapped else self.helper(value)
            if made.cell_contents is value:
                self._made[id(real)] = cell, real
        return self._made[id(real)][0]  # type: ignore[no-any-return]

    def _globals(self, function: FunctionType) -> dict[str, Any]:
        real, data = function.__globals__, []
        facts = KNOWN.get(id(function.__code__)) or Facts(function.__code__)
        # Where the real globals are needed, the undo is watched instead.
        if not facts.reads or facts.needs_real_globals or real.get("__name__") not in self.reach.modules:
            return real
        for name in facts.reads:
            variable = self.reach.variables.get((id(real), name))
            if variable and variable.value is not UNBOUND and not _is_definition(name, variable.value):
                data.append(variable)
        if not data and tuple not in map(type, self.reach.pinned):
            return real
        frozen = FrozenGlobals()
        for variable in data:
            if _is_fixed(variable):
                frozen[variable.name] = variable.value
        # The interpreter takes these two without calling `__missing__`.
        frozen["__name__"], frozen["__package__"] = real.get("__name__"), real.get("__package__")
        frozen.real, frozen.copier = real, self
        # Nor does DuckDB call it, when it looks for a DataFrame that a query names.
        if "duckdb" in sys.modules and not _QUERYING.isdisjoint(facts.attributes):
            for name, value in list(real.items()):
                is_other = type(value) in PLAIN or type(value) in CONTAINERS or callable(value)
                if not is_other and (id(real), name) not in self.reach.variables:
                    frozen[name] = value
        return frozen


class _Twin(partial[Any]):
    """A helper's copy that equals the helper, so that any step finds it in a list of listeners, or as a key."""

    __slots__ = ("original", "variables")
    original: Any
    # Those for which it was copied.
    variables: list[Variable]

    def __eq__(self, other: object) -> bool:
        return bool(self.original == other)

    def __hash__(self) -> int:
        return hash(self.original)

    # In all else it acts as a function does: it has a name, becomes a method in a class, and can be sent away.
    def __getattribute__(self, name: str) -> Any:
        if name in ("func", "args", "keywords", "original", "variables", "__reduce__", "__reduce_ex__"):
            return super().__getattribute__(name)
        if name == "__signature__":
            return signature(self.original)
        return getattr(self.original if name == "__annotations__" else self.func, name)

    def __get__(self, instance: object, owner: type | None = None) -> Any:
        is_bound = instance is not None and type(self.original) is FunctionType
        return MethodType(self, instance) if is_bound else self

    def __reduce__(self) -> tuple[Any, ...]:
        # `pickle` sends a function by its name, which only the helper itself has.
        has_moved = any(each.value is not each.now() for each in self.variables)
        sent = partial(self.func, *self.args, **self.keywords) if has_moved else partial(self.original)
        return sent.__reduce__()  # type: ignore[return-value]


def _is_fixed(variable: Variable) -> bool:
    """Whether the step's value is final: data is never mended, unlike a function, a class or a module."""
    is_data = not callable(variable.value) and type(variable.value) is not ModuleType
    return is_data and variable.is_known and not (variable.is_shared or variable.is_assigned)


def _is_definition(name: str, value: Any) -> bool:
    """Whether a global is a function, a class or a module under its own name."""
    if type(value) is ModuleType:
        return value.__name__ == name
    return (type(value) is FunctionType or type(value) is type) and value.__qualname__ == name


class FrozenGlobals(dict[str, Any]):
    """The globals of a copy: what its names meant at `step.do`, in front of the real namespace."""

    __slots__ = ("copier", "real")
    real: dict[str, Any]
    copier: Copier

    def __missing__(self, name: str) -> Any:
        value = self.get(name, UNBOUND)
        return vars(builtins)[name] if value is UNBOUND else value

    def get(self, name: str, default: Any = None) -> Any:
        value, key = self.real.get(name, UNBOUND), (id(self.real), name)
        kept = self.copier.reach.variables.get(key)
        if kept and kept.value is not value and not (kept.is_shared or kept.is_assigned):
            is_pinned = key in self.copier.reach.pinned
            if is_pinned or not (kept.value is UNBOUND or is_mended(name, kept.value, value)):
                value = kept.value
        return default if value is UNBOUND else self.copier.helper(value)

    # Libraries such as pandas and cloudpickle search or copy their caller's globals.
    def __contains__(self, name: Any) -> bool:
        return self.get(name, UNBOUND) is not UNBOUND

    def __iter__(self) -> Iterator[str]:
        return filter(self.__contains__, dict.fromkeys([*self.real, *dict.keys(self)]))

    keys, items = Mapping.keys, Mapping.items  # type: ignore[assignment]
