"""Keep the values that loop variables have at `step.do`, for the step's attempts and its handler.

A closure holds a variable's cell, not its value. So each function that reads a loop variable, and each
callable on the way to it, is copied with a cell of its own. The workflow's functions are left as they are.
"""

from collections.abc import Iterable
from functools import partial
from types import CellType, FrameType, FunctionType, MethodType
from typing import Any, TypeVar

from nbsaga._engine.errors import ConfigError
from nbsaga._engine.scopes import Scope, find_enclosing

A = TypeVar("A")
H = TypeVar("H")

_FOLLOWED = frozenset({FunctionType, MethodType, partial})
_UNBOUND = object()


def pin(name: str, action: A, handler: H, frame: FrameType) -> tuple[A, H]:
    """Give back the action and the handler with their loop variables fixed at their present values.

    `frame` is the caller of `step.do`. Raises `ConfigError` if the handler reads a variable that the loop
    goes on to assign, since either value could be the one that is meant.
    """
    pinner = _Pinner(frame)
    pinner.search(handler)
    if pinner.ambiguous:
        raise _ambiguous(name, pinner.ambiguous)
    pinner.search(action)
    if not pinner.cells:
        return action, handler
    return pinner.copy(action), pinner.copy(handler)


def _ambiguous(step: str, variable: str) -> ConfigError:
    return ConfigError(
        f"the rollback of step {step!r} reads {variable!r}, which the loop assigns at or after this call, "
        "so it is unclear which value to undo.\n"
        "For this step's result, write: rollback=lambda ctx: ...ctx.output...\n"
        f"For the value that it has now, write: rollback=lambda {variable}={variable}: ...{variable}..."
    )


class _Variable:
    """A free variable of some function, which a loop assigns."""

    def __init__(self, index: int, name: str, reader: Scope, owner: Scope, assigners: list[Scope]) -> None:
        self.index = index
        self.name = name
        self.reader = reader
        self.owner = owner
        self.loops = {scope.key: scope.loops for scope in assigners if scope.loops}
        self._elsewhere: Any = _UNBOUND

    def assigned_later(self, cell: CellType, frame: FrameType | None) -> bool | None:
        """Whether the loop around the call assigns it later in this turn; None if there is no such loop."""
        name = self.name
        passed_owner = False
        while frame is not None:
            key = id(frame.f_code)
            if key in self.loops:
                later = self.loops[key].around(frame.f_lasti).get(name)
                # In a recursion each call has a cell of this name, and only the value tells them apart.
                if later is not None and (not passed_owner or frame.f_locals.get(name, cell) is _value(cell)):
                    return later
            passed_owner = passed_owner or key == self.owner.key
            frame = frame.f_back
        if passed_owner:
            return None
        if self._elsewhere is _UNBOUND:
            # The loop is in another task, or in a generator: the call is where it starts this function.
            loops = self.owner.loops
            found = {loops.around(at).get(name) for at in self.owner.uses_of(self.reader)} if loops else set()
            self._elsewhere = max((later for later in found if later is not None), default=None)
        return self._elsewhere  # type: ignore[no-any-return]


def _loop_variables(function: FunctionType, frame: FrameType) -> tuple[_Variable, ...]:
    scope = find_enclosing(function, frame)
    known: tuple[_Variable, ...] | None = vars(scope).get("variables")
    if known is not None:
        return known
    variables = []
    for index, name in enumerate(scope.free):
        owner = scope.owner(name)
        if owner is None:
            continue
        sharers = list(owner.sharers(name))
        assigners = [owner, *(sharer for sharer in sharers if sharer.is_comprehension)]
        assigners = [each for each in assigners if each.loops and name in each.loops.assigned]
        if assigners and not any(name in sharer.nonlocals for sharer in sharers):
            variables.append(_Variable(index, name, scope, owner, assigners))
    vars(scope)["variables"] = tuple(variables)
    return tuple(variables)


def _value(cell: CellType) -> Any:
    try:
        return cell.cell_contents
    except ValueError:
        return _UNBOUND


def _parts(value: Any) -> Iterable[Any]:
    if type(value) is FunctionType:
        defaults = (*(value.__defaults__ or ()), *(value.__kwdefaults__ or {}).values())
        return (*map(_value, value.__closure__ or ()), *defaults)
    if type(value) is MethodType:
        return (value.__func__,)
    return (value.func, *value.args, *value.keywords.values())


class _Pinner:
    def __init__(self, frame: FrameType) -> None:
        self.frame = frame
        self.ambiguous: str | None = None
        self.cells: dict[int, CellType] = {}
        self.holders: dict[int, list[Any]] = {}
        self.stale: set[int] = set()
        self.copies: dict[int, Any] = {}

    def search(self, value: Any, holder: Any = None) -> None:
        if type(value) not in _FOLLOWED:
            return
        key = id(value)
        seen = key in self.holders
        self.holders.setdefault(key, []).append(holder)
        if seen:
            if key in self.stale:
                self._mark(holder)
            return
        if type(value) is FunctionType and value.__closure__:
            for variable in _loop_variables(value, self.frame):
                cell = value.__closure__[variable.index]
                later = variable.assigned_later(cell, self.frame)
                if later is not None:
                    self.cells[id(cell)] = cell
                    self._mark(value)
                    if later:
                        self.ambiguous = variable.name
        for part in _parts(value):
            self.search(part, value)

    def _mark(self, value: Any) -> None:
        if value is not None and id(value) not in self.stale:
            self.stale.add(id(value))
            for holder in self.holders[id(value)]:
                self._mark(holder)

    def copy(self, value: Any) -> Any:
        key = id(value)
        if key not in self.stale:
            return value
        if key in self.copies:
            return self.copies[key]
        if type(value) is MethodType:
            return MethodType(self.copy(value.__func__), value.__self__)
        if type(value) is partial:
            keywords = {word: self.copy(part) for word, part in value.keywords.items()}
            return partial(self.copy(value.func), *map(self.copy, value.args), **keywords)
        old = value.__closure__ or ()
        new = tuple(CellType() if id(c) in self.cells or id(_value(c)) in self.stale else c for c in old)
        copy = self.copies[key] = FunctionType(value.__code__, value.__globals__, value.__name__, None, new)
        copy.__dict__ = value.__dict__
        if value.__defaults__:
            copy.__defaults__ = tuple(map(self.copy, value.__defaults__))
        if value.__kwdefaults__:
            copy.__kwdefaults__ = {word: self.copy(part) for word, part in value.__kwdefaults__.items()}
        for was, cell in zip(old, new, strict=True):
            if was is not cell and _value(was) is not _UNBOUND:
                cell.cell_contents = self.copy(was.cell_contents)
        return copy
