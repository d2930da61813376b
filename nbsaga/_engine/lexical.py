"""What is known of each code object: where it is nested, and which variables it reads and assigns."""

import asyncio
import dis
import gc
import os
import weakref
from collections.abc import Iterator
from functools import cached_property, partial
from types import (
    AsyncGeneratorType,
    CellType,
    CodeType,
    CoroutineType,
    FrameType,
    FunctionType,
    GeneratorType,
    MethodType,
)
from typing import Any, NamedTuple

from nbsaga._engine.loops import COMPREHENSIONS, Loops, has_instruction, instructions, outer_stores

# By id, because hashing a code object walks all its constants. An entry goes when its code does.
SCOPES: dict[int, "Scope"] = {}
UNBOUND = object()
# The callables that pinning can copy.
FOLLOWED = frozenset({FunctionType, MethodType, partial})

_STANDARD_LIBRARY = (os.path.dirname(os.__file__) + os.sep, "<frozen ")


class Globals(NamedTuple):
    """How a function and the code nested in it use global names."""

    read: tuple[str, ...]
    assigned: frozenset[str]
    counters: frozenset[str]
    attributes: frozenset[str]


class Scope:
    """The facts about one code object, each worked out on first use."""

    def __init__(self, code: CodeType) -> None:
        key = self.key = id(code)
        forget = SCOPES.pop
        self.code = weakref.ref(code, lambda _: forget(key, None))
        self.parent: Scope | None = None
        self.cells = code.co_cellvars
        self.free = code.co_freevars
        self.is_comprehension = code.co_name in COMPREHENSIONS
        path = code.co_filename
        self.is_library = (
            path.startswith(_STANDARD_LIBRARY) or "site-packages" in path or "dist-packages" in path
        )
        self.assigns_globals = has_instruction(code, "STORE_GLOBAL")
        # These are pinning's, kept here so that they go with the code.
        self.captures: Any = None
        self.plain_passing: Any
        self.children = [scope_of(const) for const in code.co_consts if isinstance(const, CodeType)]
        for child in self.children:
            child.parent = self
        SCOPES[key] = self

    def owner(self, name: str) -> "Scope | None":
        """The enclosing scope whose variable the free variable `name` is, if that scope is known."""
        scope = self.parent
        while scope is not None and name in scope.free:
            scope = scope.parent
        return scope

    def sharers(self, name: str) -> Iterator["Scope"]:
        """The scopes nested in this one, at any depth, that see its variable `name`."""
        for child in self.children:
            if name in child.free:
                yield child
                yield from child.sharers(name)

    @cached_property
    def loops(self) -> Loops | None:
        """Its loops, if any of them assigns a variable that a closure could see."""
        code = self.code()
        if code is None or not (self.cells or self.free or self.assigns_globals):
            return None
        loops = Loops(code)
        return loops if loops.assigned else None

    @cached_property
    def loop_readers(self) -> frozenset[int]:
        """The keys of the nested functions that read its loops' variables, less those that pinning rules out."""
        names = self.loops.assigned if self.loops else ()
        return frozenset(
            each.key for name in names for each in self.sharers(name) if not each.is_comprehension
        )

    @cached_property
    def nonlocals(self) -> list[str]:
        """The variables that it assigns through `nonlocal`."""
        code = self.code()
        return [] if code is None or self.is_comprehension else outer_stores(code)

    @cached_property
    def globals(self) -> Globals:
        """How it uses global names."""
        code = self.code()
        ops = instructions(code) if code else []
        read = {op.argval for op in ops if op.opname in ("LOAD_GLOBAL", "LOAD_NAME")}
        assigned = {op.argval for op in ops if op.opname in ("STORE_GLOBAL", "DELETE_GLOBAL")}
        attributes = {op.argval for op in ops if op.opname in ("LOAD_ATTR", "LOAD_METHOD", "LOAD_SUPER_ATTR")}
        counters = {
            op.argval
            for before, op in zip(ops, ops[1:], strict=False)
            if op.opname == "STORE_GLOBAL" and before.opname == "BINARY_OP" and before.argrepr != "[]"
        }
        for child in self.children:
            for names, more in zip((read, assigned, counters, attributes), child.globals, strict=True):
                names.update(more)
        return Globals(tuple(read), frozenset(assigned), frozenset(counters), frozenset(attributes))

    def uses_of(self, inner: "Scope") -> list[int]:
        """The offsets at which this code calls, or hands on, the nested function that holds `inner`."""
        while inner.parent is not self and inner.parent is not None:
            inner = inner.parent
        code = self.code()
        ops = instructions(code) if code else []
        made = {id(op.argval): at for at, op in enumerate(ops) if isinstance(op.argval, CodeType)}
        offsets: list[int] = []
        users = [inner]
        for user in users:
            at = made.get(user.key)
            if at is None:
                continue
            name = ops[at].argval.co_name
            loads = [op.offset for op in ops if _loads(op, name, self.cells)]
            callers = [child for child in self.children if name in child.free and child not in users]
            offsets += loads if loads or callers else [ops[at].offset]
            users += callers
        return offsets


def _loads(op: dis.Instruction, name: str, cells: tuple[str, ...]) -> bool:
    if name in cells:
        return op.opname == "LOAD_DEREF" and op.argval == name
    return "LOAD_FAST" in op.opname and name in (op.argval if isinstance(op.argval, tuple) else [op.argval])


def scope_of(code: CodeType) -> Scope:
    """The scope of a code object. Making it links the code nested in it to it."""
    return SCOPES.get(id(code)) or Scope(code)


def find_enclosing(function: FunctionType, frame: FrameType) -> Scope:
    """The scope of a function, linked to those around it. Code does not know its parent, so this searches."""
    scope = scope_of(function.__code__)
    candidates = _code_in_use(function, frame)
    while any(scope.owner(name) is None for name in scope.free) and (code := next(candidates, None)):
        scope_of(code)
    return scope


def _code_in_use(function: FunctionType, frame: FrameType | None) -> Iterator[CodeType]:
    """The code on the stack, then under the function's qualified name, then in waiting tasks."""
    filename = function.__code__.co_filename
    while frame is not None:
        if frame.f_code.co_filename == filename:
            yield frame.f_code
        frame = frame.f_back

    first, *path = function.__code__.co_qualname.partition(".<locals>")[0].split(".")
    named: Any = function.__globals__.get(first)
    for part in path:
        named = vars(named).get(part) if isinstance(named, type) else None
    for _ in range(10):
        if isinstance(named, FunctionType):
            yield named.__code__
        named = named.__func__ if isinstance(named, staticmethod | classmethod) else wrapped(named)

    try:
        waiting: list[object] = [task.get_coro() for task in asyncio.all_tasks()]
    except RuntimeError:
        return
    seen = set()
    for item in waiting:
        if isinstance(item, CoroutineType | GeneratorType | AsyncGeneratorType):
            code = getattr(item, "cr_code", None) or getattr(item, "gi_code", None) or item.ag_code  # type: ignore[union-attr]
            if code.co_filename == filename:
                yield code
        for held in gc.get_referents(item):
            if id(held) not in seen and hasattr(type(held), "throw"):
                seen.add(id(held))
                waiting.append(held)


def wrapped(value: object) -> object:
    """What a decorator made this from, or None. Runs no `__getattr__` of the user's."""
    try:
        return object.__getattribute__(value, "__wrapped__")
    except Exception:  # a lazy proxy's property may raise anything
        return None


def arguments(value: Any) -> tuple[Any, ...]:
    """The arguments that a partial holds, or the defaults of a function."""
    if issubclass(type(value), partial):
        return (*value.args, *value.keywords.values())
    return (*(value.__defaults__ or ()), *(value.__kwdefaults__ or {}).values())


def contents(cell: CellType) -> Any:
    """The value in a cell, or `UNBOUND`."""
    try:
        return cell.cell_contents
    except ValueError:
        return UNBOUND
