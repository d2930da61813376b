"""What a callable leads to: the functions that it holds or names, at any depth, and the variables that they use."""

from __future__ import annotations

from collections import deque
from collections.abc import Container, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from itertools import islice
from types import BuiltinMethodType, CellType, FunctionType, MemberDescriptorType, MethodType, ModuleType
from typing import Any, TypeAlias

from nbsaga._engine.bytecode import KNOWN, Facts, locate

# A closure's cell by its id, or a global by the id of its namespace and its name.
Key: TypeAlias = int | tuple[int, str]
_Members: TypeAlias = Mapping[str, Any]

UNBOUND: Any = object()
# These lead to no function that is followed.
PLAIN = frozenset({str, int, float, bool, bytes, type(None), BuiltinMethodType, ModuleType, object})
CONTAINERS = frozenset({list, tuple, deque, set, dict})
# Of a container's items, and of objects, so that a step costs no more for holding a large world.
_MOST = 16
# Members that are used without being named. The last holds the callbacks of an `ExitStack`.
_IMPLIED = {"__enter__", "__exit__", "__aenter__", "__aexit__", "__getitem__", "__setitem__", "__delitem__"}
_IMPLIED |= {"__str__", "__format__", "__fspath__", "_exit_callbacks"}


@dataclass
class Trail:
    """The latest value that steps have given a variable. It ends where other code assigns one."""

    value: Any


class Variable:
    """A global, or a closure's variable that may change, as one step's action or its handler uses it."""

    # Whether those functions read it, assign it, and give it more than `None`.
    is_read, is_assigned, is_filled = True, False, False
    # The function whose variable it is, or the workflow's that assigns the global, if that is known.
    owner: Facts | None = None
    # Whether they get the real variable, as Python has it, and not `value`.
    is_shared = False
    # For one that the action assigns: whether `value` is what that left, and what was there as it began.
    is_known, before = True, UNBOUND
    # And whether the action reads it too, and may do its work with the value that it finds there.
    is_updated, may_be_reused = False, False
    # For a shared one that the handler assigns: the value that it should find.
    trail: Trail | None = None
    # The step's own cell, which holds `value`.
    cell: CellType | None = None

    def __init__(self, name: str, home: Any, value: Any, user: Facts) -> None:
        # `home` is the real cell or namespace.
        self.name, self.home, self.value, self.user = name, home, value, user

    def now(self) -> Any:
        return contents(self.home) if type(self.home) is CellType else self.home.get(self.name, UNBOUND)

    def keep(self) -> None:
        """Give the step the present value."""
        self.value = UNBOUND if self.is_shared else self.now()
        if self.cell is not None and self.value is not UNBOUND:
            self.cell.cell_contents = self.value
        elif self.cell is not None:
            del self.cell.cell_contents


class Reach:
    """Finding all this runs no code of the user's. Only the globals and classes of `modules` are looked into.

    A module of the user's whose globals these functions assign is added to those. `classes` are classes whose
    instances it may meet. The functions of `workflow` are left out: what they assign, no step does.
    The objects that it meets go into `met`, by their ids.
    """

    # Whether the same callable leads to the same for as long as its variables keep their values.
    is_closed = True
    # The variables that the run itself will change, so that helpers need their values too, and `force` leaves them.
    pinned: frozenset[Key] = frozenset()

    def __init__(
        self,
        root: object,
        modules: set[str | None],
        classes: tuple[type, ...] = (),
        workflow: Container[Facts] = (),
        met: dict[int, object] | None = None,
    ) -> None:
        self.modules, self.classes = modules, classes
        self.functions: dict[FunctionType, Facts] = {}
        self.variables: dict[Key, Variable] = {}
        # The members of objects and classes are followed if the code that has been found names them.
        objects: list[_Members] = []
        todo: list[Any] = [root]
        met = {} if met is None else met
        count = 0
        while todo:
            value = todo.pop()
            if (kind := type(value)) is FunctionType:
                facts = KNOWN.get(id(value.__code__)) or Facts(value.__code__)
                if value not in self.functions and facts not in workflow:
                    self._add(value, facts, todo)
            elif kind not in PLAIN and id(value) not in met:
                met[id(value)] = value
                todo += self._items(value, kind) if kind in CONTAINERS else self._parts(value, objects)
            if not todo and (objects or self.classes):
                names = _IMPLIED.union(*[facts.attributes for facts in self.functions.values()])
                holders = [*objects, *map(vars, self.classes)]
                named = [members.get(name) for members in holders for name in members.keys() & names]
                todo, count = named if len(named) > count else [], len(named)

    def _add(self, function: FunctionType, facts: Facts, todo: list[Any]) -> None:
        self.functions[function], namespace, variables = facts, function.__globals__, self.variables
        # Unlike `__module__`, the namespace's name is not changed by `functools.wraps`.
        module = namespace.get("__name__")
        if facts.assigns and not facts.is_library:
            self.modules.add(module)
        if module in self.modules:
            for name in facts.reads:
                todo.append(value := namespace.get(name, UNBOUND))
                variable = variables.setdefault(
                    (id(namespace), name), Variable(name, namespace, value, facts)
                )
                variable.is_read = True
            for name in facts.assigns:
                self._note_assignment((id(namespace), name), name, namespace, facts)
        if closure := function.__closure__:
            if not facts.is_located:
                locate(function.__code__, namespace)
            for at, name in enumerate(facts.free):
                todo.append(value := contents(cell := closure[at]))
                self.is_closed &= value is not UNBOUND
                owner = facts.owners.get(name)
                if (owner is None or name in owner.changing) and (
                    module in self.modules or not facts.is_library
                ):
                    if name in facts.nonlocals:
                        self._note_assignment(id(cell), name, cell, facts)
                    variable = variables.setdefault(id(cell), Variable(name, cell, value, facts))
                    variable.owner = owner
                    variable.is_read |= name in facts.loads
        if function.__defaults__:
            todo += function.__defaults__
        if function.__kwdefaults__:
            todo += function.__kwdefaults__.values()

    def _note_assignment(self, key: Key, name: str, home: Any, facts: Facts) -> None:
        if (variable := self.variables.get(key)) is None:
            variable = self.variables[key] = Variable(name, home, UNBOUND, facts)
            variable.value, variable.is_read = variable.now(), False
        variable.is_assigned = True
        variable.is_filled |= name in facts.fills

    def _items(self, container: Any, kind: Any) -> list[Any]:
        """Its newest items. Of the containers among them, only the very newest is looked into.

        `kind` is its built-in class. The methods of a subclass, such as a `defaultdict`, may be the user's.
        """
        try:
            if kind is dict:
                items: Iterator[Any] = reversed(dict.values(container))
            else:
                items = (
                    reversed(container)
                    if type(container) in (list, tuple, deque)
                    else kind.__iter__(container)
                )
            newest = [*islice(items, _MOST)]
        except RuntimeError:  # a step's thread is changing it
            return self._items(
                [*(dict.values(container) if kind is dict else kind.__iter__(container))], list
            )
        if newest and PLAIN.issuperset(map(type, newest)):
            return []
        self.is_closed = False
        return newest[:1] + [item for item in newest[1:] if type(item) not in CONTAINERS]

    def _parts(self, value: Any, objects: list[_Members]) -> list[Any]:
        """What an object calls when it is called. Its members go into `objects`, and a user's class is noted."""
        kind = type(value)
        if kind is MethodType:
            return [value.__func__, value.__self__]
        if issubclass(kind, partial):
            return [value.func, *value.args, *value.keywords.values()]
        if kind in (staticmethod, classmethod, property):
            return [value.fget if kind is property else value.__func__]
        members = members_of(value)
        parts = [members.get("__wrapped__")]
        if not CONTAINERS.isdisjoint(kind.__mro__):
            parts += self._items(value, *CONTAINERS.intersection(kind.__mro__))
        cls, call = (value, "__init__") if issubclass(kind, type) else (kind, "__call__")
        if cls.__module__ in self.modules and "__slots__" in vars(kind):
            members = {**members, **_slots_of(value)}
        if members and cls is not value and len(objects) < _MOST:
            objects.append(members)
        for base in cls.__mro__[:-1] if cls.__module__ in self.modules else ():
            self.classes += () if base in self.classes else (base,)
            parts.append(vars(base).get(call))
        self.is_closed &= not (self.classes or kind.__dictoffset__)
        return parts


def globals_reached(handler: object) -> set[str]:
    """The names of the notebook's globals that a handler reads, also through the functions that it calls."""
    variables = Reach(_callables_of(handler), {"__main__"}).variables
    return {each.name for key, each in variables.items() if type(key) is tuple and each.is_read}


def objects_reached(handler: object) -> set[int]:
    """The ids of the objects that a handler holds or names."""
    met: dict[int, object] = {}
    Reach(_callables_of(handler), {"__main__", getattr(handler, "__module__", None)}, met=met)
    return set(met)


def _callables_of(handler: object) -> object:
    """A ready undo holds the user's."""
    return getattr(handler, "functions", ()) if type(handler).__module__.startswith("nbsaga.") else handler


def members_of(value: object) -> _Members:
    """Unlike `vars`, this does not wake a lazy proxy."""
    try:
        return object.__getattribute__(value, "__dict__")  # type: ignore[no-any-return]
    except Exception:
        return {}


def _slots_of(value: object) -> _Members:
    slots = {}
    for base in type(value).__mro__:
        for name, slot in vars(base).items():
            if type(slot) is MemberDescriptorType:
                with suppress(AttributeError):  # it has no value yet
                    slots[name] = slot.__get__(value)
    return slots


def contents(cell: CellType) -> Any:
    try:
        return cell.cell_contents
    except ValueError:
        return UNBOUND


def cells_of(function: FunctionType) -> dict[str, CellType]:
    return dict(zip(function.__code__.co_freevars, function.__closure__ or (), strict=True))


def defaults_of(function: FunctionType) -> dict[str, Any]:
    code, defaults = function.__code__, function.__defaults__ or ()
    names = code.co_varnames[code.co_argcount - len(defaults) :]
    return dict(zip(names, defaults, strict=False)) | (function.__kwdefaults__ or {})
