"""Keep the values that loop variables have at `step.do`, for the step's attempts and its handler.

A closure holds a variable's cell, not its value. So each function that reads a loop variable, and each
callable on the way to it, is copied with a cell of its own. The workflow's functions are left as they are.
"""

from functools import cached_property, partial
from types import CellType, FrameType, FunctionType, MethodType
from typing import TYPE_CHECKING, Any, NamedTuple, TypeVar

from nbsaga._engine.errors import ConfigError
from nbsaga._engine.kept import refuse_kept_readers, rule_out_as_kept
from nbsaga._engine.lexical import (
    FOLLOWED,
    SCOPES,
    UNBOUND,
    Scope,
    arguments,
    contents,
    find_enclosing,
    scope_of,
)
from nbsaga._engine.loops import Loops

if TYPE_CHECKING:
    from nbsaga._engine.action import Action

A = TypeVar("A")
H = TypeVar("H")

_NOT_SIMPLE: Any = object()


def pin(step: "Action", handler: Any, frame: FrameType) -> tuple[Any, Any]:
    """Give back the step's action and the handler with their loop variables fixed at their present values.

    `frame` is the caller of `step.do`. Raises `ConfigError` if the handler reads a variable that the loop
    goes on to assign, since either value could be the one that is meant, or one that cannot be pinned.
    """
    action = step.function
    if frame is not step.execution.plain_frame and _mind_the_callers(step, handler, frame):
        return _Pinner(step.name, frame, _loop_globals(frame)).pin(action, handler)
    pinned_handler = None if handler is None else _pin_simple(handler, frame, True)
    if pinned_handler is not _NOT_SIMPLE:
        pinned_action = _pin_simple(action, frame, False)
        if pinned_action is not _NOT_SIMPLE:
            return pinned_action, pinned_handler
    return _Pinner(step.name, frame, {}).pin(action, handler)


def _mind_the_callers(step: "Action", handler: Any, frame: FrameType) -> bool:
    """Refuse a handler that keeps a reader of the callers' loops. Give whether those loops assign globals."""
    namespace = frame.f_globals
    assigns_globals, loops = False, []
    caller: FrameType | None = frame
    while caller is not None and caller.f_globals is namespace:
        scope = SCOPES.get(id(caller.f_code)) or scope_of(caller.f_code)
        if scope.assigns_globals and scope.loops:
            assigns_globals = True
        if scope.loop_readers and handler is not None:
            loops.append(caller)
        caller = caller.f_back
    if loops:
        refuse_kept_readers(step, handler, loops)
        rule_out_as_kept(frame, step.function, handler)
    return assigns_globals


def _pin_simple(value: Any, frame: FrameType, is_handler: bool) -> Any:
    """The quick way, for what nearly every step has: a callable that alone reads its loop variables."""
    if type(value) is not FunctionType:
        return value if type(value) not in FOLLOWED or _is_inert(value) else _NOT_SIMPLE
    if value.__kwdefaults__:
        return _NOT_SIMPLE
    if defaults := value.__defaults__:
        for held in defaults:
            if type(held) in FOLLOWED and not _is_inert(held):
                return _NOT_SIMPLE
    closure = value.__closure__
    if closure is None:
        return value
    try:
        for cell in closure:
            held = cell.cell_contents
            if type(held) in FOLLOWED and not _is_inert(held):
                return _NOT_SIMPLE
    except ValueError:  # an empty cell
        return _NOT_SIMPLE
    code = value.__code__
    scope = SCOPES.get(id(code))
    variables = ((scope and scope.captures) or _captures(value, frame))[0]
    if not variables:
        return value
    cells = list(closure)
    for variable in variables:
        cell = closure[variable.index]
        later = variable.assigned_later(cell, frame)
        if later and is_handler:
            return _NOT_SIMPLE
        if later is not None:
            cells[variable.index] = CellType(cell.cell_contents)
    copy = FunctionType(code, value.__globals__, None, defaults, tuple(cells))
    if code.co_name != "<lambda>":
        copy.__dict__ = value.__dict__
    return copy


def _is_inert(value: Any, depth: int = 3) -> bool:
    """Whether a function, method or partial is known to lead to no loop variable within `depth` steps."""
    if type(value) is MethodType:
        value = value.__func__
    if type(value) is FunctionType:
        parts = arguments(value) if value.__defaults__ or value.__kwdefaults__ else ()
        if closure := value.__closure__:
            scope = SCOPES.get(id(value.__code__))
            if scope is None or scope.captures is None or scope.captures[0]:
                return False
            parts = (*parts, *map(contents, closure))
    elif type(value) is partial:
        parts = (value.func, *arguments(value))
    else:
        return True
    for part in parts:  # noqa: SIM110 (a generator would double the cost)
        if type(part) in FOLLOWED and not (depth and _is_inert(part, depth - 1)):
            return False
    return True


class _Variable:
    """A free variable of some function, which a loop assigns."""

    def __init__(self, index: int, reader: Scope, owner: Scope, assigners: list[Scope]) -> None:
        self.index = index
        self.name = reader.free[index]
        self.reader = reader
        self.owner = owner
        self.loops: dict[Any, Loops] = {scope: scope.loops for scope in assigners if scope.loops}

    def assigned_later(self, cell: CellType, frame: FrameType | None) -> bool | None:
        """Whether a loop around the call assigns it later in this turn; None if no such loop assigns it."""
        passed_owner = False
        while frame is not None:
            scope = SCOPES.get(id(frame.f_code))
            if loops := self.loops.get(scope):
                later = loops.around(frame.f_lasti).get(self.name)
                # In a recursion each call has a cell of this name, and only the value tells them apart.
                if later is not None and (
                    not passed_owner or frame.f_locals.get(self.name) is contents(cell)
                ):
                    return later
            if scope is self.owner:
                passed_owner = True
            frame = frame.f_back
        return None if passed_owner else self._from_another_task

    @cached_property
    def _from_another_task(self) -> bool | None:
        """The loop waits in another task or in a generator, so the call is where it uses the function."""
        found = []
        for scope, loops in self.loops.items():
            found += [loops.around(offset).get(self.name) for offset in scope.uses_of(self.reader)]
        return max((later for later in found if later is not None), default=None)


class _Captures(NamedTuple):
    """A function's loop variables, and the indexes of all its cells that no closure assigns."""

    variables: tuple[_Variable, ...]
    followed: tuple[int, ...]


def _captures(function: FunctionType, frame: FrameType) -> _Captures:
    scope = SCOPES.get(id(function.__code__)) or scope_of(function.__code__)
    if scope.captures is None:
        find_enclosing(function, frame)
        variables, followed = [], []
        for index, name in enumerate(scope.free):
            owner = scope.owner(name)
            sharers = list(owner.sharers(name)) if owner else [scope]
            if any(name in sharer.nonlocals for sharer in sharers):
                continue
            followed.append(index)
            if owner is not None:
                # A comprehension assigns the variable by `:=`, or is inlined with one of the same name.
                assigners = [
                    owner,
                    *(each for each in sharers if each.is_comprehension or name in each.cells),
                ]
                if assigners := [each for each in assigners if each.loops and name in each.loops.assigned]:
                    variables.append(_Variable(index, scope, owner, assigners))
        scope.captures = _Captures(tuple(variables), tuple(followed))
    captures: _Captures = scope.captures
    return captures


def _loop_globals(frame: FrameType) -> dict[str, bool]:
    """Each global that a loop around the call assigns, and whether it does so later in this turn."""
    found: dict[str, bool] = {}
    caller: FrameType | None = frame
    while caller is not None and caller.f_globals is frame.f_globals:
        scope = scope_of(caller.f_code)
        if scope.assigns_globals and scope.loops:
            for name, later in scope.loops.around(caller.f_lasti).items():
                if name not in scope.cells and name not in scope.free:
                    found.setdefault(name, later)
        caller = caller.f_back
    return found


class PinnedGlobals(dict[str, Any]):
    """The globals of a copied function: a few pinned names, in front of the real namespace."""

    def __init__(self, namespace: dict[str, Any]) -> None:
        self.namespace = namespace
        # The interpreter reads these without calling `__missing__`.
        self.update({name: namespace[name] for name in ("__builtins__", "__name__") if name in namespace})

    def __missing__(self, name: str) -> Any:
        return self.namespace[name]

    def get(self, name: str, default: Any = None) -> Any:
        return self[name] if name in self or name in self.namespace else default


class _Pinner:
    """The general way: find all that leads to a loop variable, then copy it, each callable once."""

    def __init__(self, step: str, frame: FrameType, loop_globals: dict[str, bool]) -> None:
        self.step = step
        self.frame = frame
        self.loop_globals = loop_globals
        self.ambiguous: str | None = None
        self.holders: dict[int, list[int]] = {}
        self.readers: list[int] = []
        self.cells: set[int] = set()
        self.stale: set[int] = set()
        self.copies: dict[int, Any] = {}

    def pin(self, action: A, handler: H) -> tuple[A, H]:
        self._search(handler)
        if (name := self.ambiguous) is not None:
            raise ConfigError(
                f"the rollback of step {self.step!r} reads {name!r}, which the loop assigns at or after this "
                "call, so it is unclear which value to undo.\n"
                "For this step's result, write: rollback=lambda ctx: ...ctx.output...\n"
                f"For the value that it has now, write: rollback=lambda {name}={name}: ...{name}..."
            )
        self._search(action)
        for key in self.readers:
            if key not in self.stale:
                self.stale.add(key)
                self.readers += self.holders[key]
        return self._copy(action), self._copy(handler)

    def _search(self, root: Any) -> None:
        if type(root) not in FOLLOWED or id(root) in self.holders:
            return
        self.holders[id(root)] = []
        todo = [root]
        for value in todo:
            for part in self._examine(value):
                if type(part) in FOLLOWED:
                    if id(part) not in self.holders:
                        self.holders[id(part)] = []
                        todo.append(part)
                    self.holders[id(part)].append(id(value))

    def _examine(self, value: Any) -> list[Any]:
        """Note the loop variables that a callable reads, and return what it holds."""
        if type(value) is MethodType:
            return [value.__func__]
        if type(value) is partial:
            return [value.func, *arguments(value)]
        parts = [*arguments(value)] if value.__defaults__ or value.__kwdefaults__ else []
        if closure := value.__closure__:
            variables, followed = _captures(value, self.frame)
            for variable in variables:
                later = variable.assigned_later(closure[variable.index], self.frame)
                if later is not None:
                    self.cells.add(id(closure[variable.index]))
                    self._reads(value, variable.name, later)
            for index in followed:
                parts.append(contents(closure[index]))
        for name in self._globals_read(value):
            if name in self.loop_globals:
                self._reads(value, name, self.loop_globals[name])
            parts.append(value.__globals__.get(name))
        return parts

    def _reads(self, function: FunctionType, name: str, later: bool) -> None:
        self.readers.append(id(function))
        if later:
            self.ambiguous = name

    def _globals_read(self, function: FunctionType) -> list[str]:
        if not self.loop_globals or function.__globals__ is not self.frame.f_globals:
            return []
        names = scope_of(function.__code__).globals
        return [name for name in names.read if name not in names.assigned]

    def _copy(self, value: Any) -> Any:
        key = id(value)
        if key not in self.stale:
            return value
        if key in self.copies:
            return self.copies[key]
        if type(value) is FunctionType:
            return self._copy_function(value)
        copy: Any
        if type(value) is MethodType:
            copy = MethodType(self._copy(value.__func__), value.__self__)
        else:
            copy = partial(
                self._copy(value.func), *map(self._copy, value.args), **self._copy_all(value.keywords)
            )
        return self.copies.setdefault(key, copy)

    def _copy_all(self, values: dict[str, Any]) -> dict[str, Any]:
        return {name: self._copy(value) for name, value in values.items()}

    def _copy_function(self, function: FunctionType) -> FunctionType:
        closure = function.__closure__ or ()
        cells = list(closure)
        for index in _captures(function, self.frame).followed:
            if id(closure[index]) in self.cells or id(contents(closure[index])) in self.stale:
                cells[index] = CellType()
        pinned_globals = self._globals_to_pin(function) if self.loop_globals else None
        namespace = PinnedGlobals(function.__globals__) if pinned_globals else function.__globals__
        copy = FunctionType(function.__code__, namespace, function.__name__, None, tuple(cells))
        # Filled in only now, so that a recursive function finds its own copy.
        self.copies[id(function)] = copy
        for old, new in zip(closure, cells, strict=True):
            if new is not old and (value := contents(old)) is not UNBOUND:
                new.cell_contents = self._copy(value)
        if pinned_globals:
            namespace.update(self._copy_all(pinned_globals))
        if function.__defaults__:
            copy.__defaults__ = tuple(map(self._copy, function.__defaults__))
        if function.__kwdefaults__:
            copy.__kwdefaults__ = self._copy_all(function.__kwdefaults__)
        copy.__dict__ = function.__dict__
        return copy

    def _globals_to_pin(self, function: FunctionType) -> dict[str, Any]:
        namespace = function.__globals__
        found = {
            name: namespace[name]
            for name in self._globals_read(function)
            if name in namespace and (name in self.loop_globals or id(namespace[name]) in self.stale)
        }
        # The copy's assignments would go to its own globals, and be lost.
        if found and scope_of(function.__code__).globals.assigned:
            name = min(found)
            raise ConfigError(
                f"step {self.step!r} uses {function.__name__}(), whose global {name!r} changes with the "
                "loop, and cannot be kept for this step because that function also assigns globals.\n"
                "Pass the loop's value to it as an argument."
            )
        return found
