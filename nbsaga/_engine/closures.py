"""An undo acts on what its action acted on: both see variables as they were at `step.do`.

A function holds a variable's cell, or its module's namespace, and not the value. So a step gets copies of its
functions, with cells and globals of their own. The workflow's functions are left as they are.
"""

from __future__ import annotations

import builtins
import sys
from collections.abc import Iterator, Mapping, Sequence
from copy import copy
from functools import partial
from types import CellType, CodeType, FrameType, FunctionType, MethodType, ModuleType
from typing import Any, TypeAlias, TypeVar

from nbsaga._engine.assigned import UNBOUND, Assigned, cell_of, contents
from nbsaga._engine.bytecode import KNOWN, Facts, Later, facts_of, locate
from nbsaga._engine.errors import ConfigError
from nbsaga._engine.rebound import (
    CONTAINERS,
    PLAIN,
    Reach,
    Variable,
    Watched,
    cells_of,
    defaults_of,
    is_mended,
    items_of,
)

A = TypeVar("A")
H = TypeVar("H")
# A variable's name and present value, the function whose variable it is (if known), and one that reads it.
_Use: TypeAlias = tuple[str, Any, Facts | None, Facts]
# The workflow's functions that are on the stack, each with the offset of the call that it is making.
_Callers: TypeAlias = dict[Facts, int]

_COPIED = frozenset({FunctionType, MethodType, partial})
_QUERYING = frozenset({"execute", "query", "sql"})
_SETTLED = ("no", "turn")
_UNCLEAR: Any = object()


class Freezer:
    """One run's. A loop gives the same functions again and again, and their copies serve until a global moves."""

    # If this is a list, an unclear variable is not refused: it stays shared, and its name is added here.
    unclear: list[str] | None = None
    _given: tuple[object, ...] = ()
    _frozen: Any = None
    _globals_read: Sequence[tuple[dict[str, Any], str, object]] = ()

    def freeze(
        self, step_name: str, action: A, handler: H, frame: FrameType, parts: Sequence[object] = ()
    ) -> tuple[A, H, Watched | None]:
        """Give the action and the handler with their variables as they are now, and what to pass to `rebound`.

        `frame` is the caller of `step.do`. Raises `ConfigError` if only the handler reads a variable that the
        workflow goes on to assign, since either value could be the one that is meant. If the handler is one of the
        `parts` of a ready undo, it shares what any of them assigns.
        """
        given = _identity(action), _identity(handler), id(frame.f_code), frame.f_lasti
        if given == self._given and not parts:
            for namespace, name, value in self._globals_read:
                if namespace.get(name, UNBOUND) is not value:
                    break
            else:
                return self._frozen  # type: ignore[no-any-return]
        if (simple_action := _at_a_glance(action, frame)) is not _UNCLEAR:
            simple_handler = simple_action if handler is action else _at_a_glance(handler, frame)
            if simple_handler is not _UNCLEAR:
                return simple_action, simple_handler, None
        callers, modules, writers = _workflow_at(frame)
        acting = Reach(action, modules, (), writers)
        undoing = Reach(handler, modules, acting.classes, writers)
        for part in parts:
            undoing.shared |= Reach(part, modules, acting.classes, writers).shared
        for name in _choose_what_to_keep(acting, undoing, callers, writers):
            if self.unclear is None:
                raise _unclear(step_name, name)
            self.unclear.append(name)
        if writers and self.unclear is None:
            _refuse_real_globals(step_name, acting, undoing, callers, writers)
        frozen = _copy_both(action, handler, acting, undoing)
        if not (writers or acting.holds_more or undoing.holds_more or undoing.assigned or parts):
            self._given, self._frozen, self._globals_read = given, frozen, acting.read + undoing.read
        return frozen


def _identity(value: Any) -> object:
    """A lambda that holds nothing is the same each time that it is made."""
    if type(value) is FunctionType and not (value.__closure__ or value.__defaults__ or value.__kwdefaults__):
        return id(value.__code__) if value.__name__ == "<lambda>" else value
    return None if value is None else object()


def _choose_what_to_keep(
    acting: Reach, undoing: Reach, callers: _Callers, writers: dict[Facts, str | None]
) -> Iterator[str]:
    """Yields the names of the variables for which that is unclear."""
    acted, undone = _moving_variables(acting, writers), _moving_variables(undoing, writers)
    if acting.shared:
        _keep_what_the_action_leaves(acting, undoing)
    acting.shared |= undoing.shared
    for variable, use in (acted | undone).items():
        name, value, owner, _ = use
        later = _later(use, callers) if variable in undone else None
        if later == "own" or (later == "result" and (type(variable) is str or variable in undoing.assigned)):
            keeps = None
        elif variable in acting.shared:
            continue
        else:
            keeps = _keeps_its_value(variable, use, variable in acted, later, callers)
        if keeps is None:
            yield name
        if not keeps:
            acting.shared[variable] = undoing.shared[variable] = True
            continue
        if owner is not None and name in owner.changing:
            acting.pinned.add(variable)
            undoing.pinned.add(variable)
        if type(variable) is int:
            acting.cells[variable] = cell_of(value)
            if variable in undone:
                undoing.cells[variable] = acting.cells[variable]


def _refuse_real_globals(
    step_name: str, acting: Reach, undoing: Reach, callers: _Callers, writers: dict[Facts, str | None]
) -> None:
    undone = _moving_variables(undoing, writers)
    for facts in undoing.functions.values():
        # A function that needs the real globals cannot be given earlier ones, so its undo would end stuck.
        for name in facts.reads.intersection(undone) if facts.needs_real_globals else ():
            if name not in acting.shared and _later(undone[name], callers) != "no":
                raise ConfigError(
                    f"the rollback of step {step_name!r} reads the global {name!r}, which the workflow assigns "
                    f"again, in {facts.name}(). That function assigns globals, or uses eval, globals() or a "
                    f"class body, so it cannot keep the present value. Give it {name!r} as an argument."
                )


def _keep_what_the_action_leaves(acting: Reach, undoing: Reach) -> None:
    """Make a place for each variable that the action assigns and the handler reads, unless both assign it."""
    read = {
        id(cell)
        for function, facts in undoing.functions.items()
        for name, cell in cells_of(function).items()
        if name in facts.uses or facts.children
    }
    for function, facts in acting.functions.items():
        cells = cells_of(function)
        for name in facts.nonlocals | facts.assigns.intersection(acting.shared):
            variable: Variable = id(cells[name]) if name in facts.nonlocals else name
            each = Assigned(name, cells.get(name, function.__globals__), False)
            each = undoing.assigned.setdefault(variable, each)
            each.is_renewed |= name in facts.renews
            if undoing.shared.get(variable):
                continue
            if type(variable) is int and variable in read:
                each.kept = undoing.cells[variable] = cell_of(each.value())
            elif variable in (values := undoing.globals.get(id(each.real), {})):
                each.kept = values
            # A handler that clears it needs the real variable, so there `rebound` stands guard.
            if each.kept is not None and variable not in undoing.shared:
                undoing.pinned.add(variable)


def _copy_both(action: A, handler: H, acting: Reach, undoing: Reach) -> tuple[A, H, Watched | None]:
    # One copy of a helper serves both, so that the handler can remove a listener that the action added. It is
    # the handler's, which must not hold what only the action reads.
    copier = _Copier(undoing, {})
    handler = copier.copy(handler)
    for values in undoing.globals.values() if undoing.pinned else ():
        for value in values.values():
            copier.copy_helper(value)
    action = _Copier(acting, dict(copier.helpers) if acting.pinned == undoing.pinned else {}).copy(action)
    is_watched = undoing.globals or undoing.cells or undoing.assigned
    return action, handler, (handler, undoing) if is_watched else None


def with_todays_globals(handler: H) -> H:
    """A frozen handler with the present globals. The workflow's own variables keep their earlier values."""
    thawed: H = _Thawer(Reach(None, ()), {}).copy(handler)
    return thawed


def variables_of(function: FunctionType) -> tuple[dict[str, object], dict[str, object], dict[str, Any]]:
    """The closure variables and defaults that a function only reads, the globals likewise, and its namespace."""
    facts, namespace, held = facts_of(function.__code__), function.__globals__, defaults_of(function)
    for name, cell in cells_of(function).items():
        if name not in facts.nonlocals and contents(cell) is not UNBOUND:
            held[name] = cell.cell_contents
    read = {name: namespace[name] for name in sorted(facts.reads - facts.assigns) if name in namespace}
    while type(namespace) is _FrozenGlobals:
        namespace = namespace.real
    return held, read, namespace


def global_names(code: CodeType) -> frozenset[str]:
    """The global names that the code, or code nested in it, reads."""
    return frozenset(facts_of(code).reads)


def _at_a_glance(value: Any, frame: FrameType, depth: int = 3) -> Any:
    """Freeze what most steps are given: a callable that reads no global data and leaves nothing to decide."""
    kind = type(value)
    if kind is partial:
        for part in (value.func, *value.args, *value.keywords.values()):
            if type(part) not in PLAIN and (not depth or _at_a_glance(part, frame, depth - 1) is not part):
                return _UNCLEAR
        return value
    if kind is not FunctionType:
        if kind in CONTAINERS:
            return _UNCLEAR if items_of(value) else value
        return value if kind in PLAIN or _is_library_object(value, frame) else _UNCLEAR
    facts = KNOWN.get(id(value.__code__))
    if (
        not depth
        or facts is None
        or facts.moving is None
        or facts.assigns
        or facts.nonlocals
        or facts.is_redefined
    ):
        return _UNCLEAR
    if value.__kwdefaults__ or (value.__defaults__ and not PLAIN.issuperset(map(type, value.__defaults__))):
        return _UNCLEAR
    for name in facts.reads:
        held = value.__globals__.get(name, UNBOUND)
        if held is UNBOUND:
            if name not in facts.calls or name not in vars(builtins):
                return _UNCLEAR
        elif not _is_definition(name, held) or _at_a_glance(held, frame, depth - 1) is not held:
            return _UNCLEAR
    for cell in value.__closure__ or ():
        if type(held := contents(cell)) not in PLAIN and _at_a_glance(held, frame, depth - 1) is not held:
            return _UNCLEAR
    if not facts.moving:
        return value
    caller, cells = KNOWN.get(id(frame.f_code)), list(value.__closure__)
    for at, name, owner in facts.moving:
        if owner is None or owner is not caller or name in owner.assigners or value.__name__ != "<lambda>":
            return _UNCLEAR
        if (held := contents(cells[at])) is UNBOUND or owner.flow.later(name, frame.f_lasti) not in _SETTLED:
            return _UNCLEAR
        cells[at] = CellType(held)
    return FunctionType(value.__code__, value.__globals__, None, value.__defaults__, tuple(cells))


def _is_library_object(value: object, frame: FrameType) -> bool:
    return not callable(value) and type(value).__module__ not in ("__main__", frame.f_globals.get("__name__"))


def _is_definition(name: str, value: Any) -> bool:
    """Whether a global is a function, a class or a module under its own name."""
    if type(value) is ModuleType:
        return value.__name__ == name
    return (type(value) is FunctionType or type(value) is type) and value.__qualname__ == name


def _workflow_at(frame: FrameType | None) -> tuple[_Callers, set[str | None], dict[Facts, str | None]]:
    """The workflow's callers, their modules, and the module of each of its functions that assigns globals."""
    callers: _Callers = {}
    modules: set[str | None] = {"__main__"}
    writers: dict[Facts, str | None] = {}
    while frame is not None:
        facts = KNOWN.get(id(frame.f_code)) or Facts(frame.f_code)
        if facts.is_engine:
            break
        if facts.moving is None:
            locate(frame.f_code, frame.f_globals)
        callers.setdefault(facts, frame.f_lasti)
        modules.add(module := frame.f_globals.get("__name__"))
        around: Facts | None = facts
        while around is not None:
            if around.assigns:
                writers[around] = module
            around = around.parent
        # Below a cell's own code is the kernel's.
        frame = None if facts.name == "<module>" else frame.f_back
    return callers, modules, writers


def _moving_variables(reach: Reach, writers: dict[Facts, str | None]) -> dict[Variable, _Use]:
    """The variables that these functions read, and that the workflow may assign."""
    found: dict[Variable, _Use] = {}
    for function, facts in reach.functions.items():
        namespace = function.__globals__
        if facts.is_library and namespace.get("__name__") not in reach.modules:
            continue
        for at, name, owner in locate(function.__code__, namespace) if facts.moving is None else facts.moving:
            cell = (function.__closure__ or ())[at]
            found[id(cell)] = name, contents(cell), owner, facts
        for writer in writers:
            if writers[writer] == namespace.get("__name__"):
                for name in facts.reads & writer.assigns:
                    found.setdefault(name, (name, namespace.get(name, UNBOUND), writer, facts))
    return found


def _keeps_its_value(
    variable: Variable, use: _Use, is_acted_on: bool, later: Later | None, callers: _Callers
) -> bool | None:
    """Whether a variable keeps its present value for this step, or else is shared. None if that is unclear."""
    name, value, owner, _ = use
    is_bound = value is not UNBOUND
    assigners = owner.assigners.get(name) if owner else None
    if assigners and not all(_is_workflow_code(each, callers) for each in assigners):
        # Another step assigns it. An undo follows it only from where it has no value yet.
        has_a_value = is_acted_on or (value is not None and value is not False)
        return is_bound and has_a_value and later not in (None, "result")
    if later is None:
        return is_bound
    if later in _SETTLED and (is_bound or owner):
        return True
    if owner and not assigners:
        # A global may hold what an earlier cell left, so only a definition may give it its first value.
        if type(variable) is int and (later == "result" or (later == "once" and not is_bound)):
            return False
        if later == "once" and any(child.name == name for child in owner.children):
            return False
    if is_bound and is_acted_on and later != "result":
        return True
    return None


def _unclear(step_name: str, name: str) -> ConfigError:
    return ConfigError(
        f"the rollback of step {step_name!r} reads {name!r}, which the workflow assigns at or after this "
        "call, so it is unclear which value to undo.\n"
        "For this step's result, write: rollback=lambda ctx: ...ctx.output...\n"
        f"For the value that it has now, write: rollback=lambda {name}={name}: ...{name}...\n"
        "For a value that should follow later changes, keep it in an object, such as a dict."
    )


def _is_workflow_code(facts: Facts, callers: _Callers) -> bool:
    """Whether a nested function is a part of the workflow, and so is no step's action or handler."""
    is_comprehension = facts.name.startswith("<") and facts.name != "<lambda>"
    is_called = facts.parent is not None and facts.name in facts.parent.calls
    return is_comprehension or is_called or facts in callers


def _later(use: _Use, callers: _Callers) -> Later:
    """How the workflow's functions go on to assign a variable, from where each of them stands now."""
    name, _, owner, reader = use
    answer: Later = "no"
    for assigner in (owner, *owner.assigners.get(name, ())) if owner else ():
        # One that waits in another task stands where it uses the function that is written in it.
        for offset in [callers[assigner]] if assigner in callers else assigner.uses_of(reader):
            if (later := assigner.flow.later(name, offset)) != "no":
                is_own = not {"result", "own"}.isdisjoint([answer, later])
                answer = later if answer in ("no", later) else "own" if is_own else "unclear"
    return answer


class _Copier:
    """Copies a callable, and the helpers that read the workflow's variables, with other cells and globals."""

    __slots__ = ("helpers", "reach")

    def __init__(self, reach: Reach, helpers: dict[int, Any]) -> None:
        # `helpers` has each copy of a helper, or of the cell that holds one, by the original's id.
        self.reach, self.helpers = reach, helpers

    def copy(self, value: Any) -> Any:
        kind = type(value)
        if kind is FunctionType:
            return self._copy_function(value)
        if kind is MethodType:
            function = self.copy(value.__func__)
            return value if function is value.__func__ else MethodType(function, value.__self__)
        if kind is not partial:
            return value
        keywords = {word: self.copy_helper(each) for word, each in value.keywords.items()}
        made = partial(self.copy(value.func), *map(self.copy_helper, value.args), **keywords)
        vars(made).update(vars(value))
        return made

    def copy_helper(self, value: Any) -> Any:
        """A function that is handed on keeps its identity if it can: it may be pickled, or be a listener."""
        if id(value) not in self.helpers:
            if type(value) not in _COPIED or not self.is_stale(value):
                return value
            # The original is kept beside the copy, so that its id stays its own.
            self.helpers.setdefault(id(value), (self.copy(value), value))
        return self.helpers[id(value)][0]

    def is_stale(self, helper: object) -> bool:
        """Whether it leads to a variable that the workflow itself will change."""
        return bool(self.reach.pinned) and any(
            not self.reach.pinned.isdisjoint([*facts.reads, *map(id, function.__closure__ or ())])
            for function, facts in Reach(helper, self.reach.modules).functions.items()
        )

    def globals_for(self, function: FunctionType) -> dict[str, Any]:
        namespace = function.__globals__
        earlier = self.reach.globals.get(id(namespace))
        # Where the real globals are needed, `rebound` stands guard instead.
        if not earlier or (facts := facts_of(function.__code__)).needs_real_globals:
            return namespace
        for name in facts.reads:
            value = earlier.get(name, UNBOUND)
            if value is not UNBOUND and not _is_definition(name, value):
                return _frozen_globals(namespace, self, function)
        return (
            _frozen_globals(namespace, self, function) if str in map(type, self.reach.pinned) else namespace
        )

    def _copy_function(self, function: FunctionType) -> FunctionType:
        namespace, closure, defaults = self.globals_for(function), function.__closure__, function.__defaults__
        wrapped = getattr(function, "__wrapped__", None)
        if namespace is function.__globals__ and not (closure or defaults or function.__kwdefaults__):
            return function
        if closure:
            closure = tuple([self._copy_cell(cell, wrapped) for cell in closure])
        if defaults:
            defaults = tuple(map(self.copy_helper, defaults))
        made = FunctionType(function.__code__, namespace, function.__name__, defaults, closure)
        if keywords := function.__kwdefaults__:
            made.__kwdefaults__ = {word: self.copy_helper(each) for word, each in keywords.items()}
        if function.__name__ != "<lambda>":
            made.__qualname__, made.__dict__ = function.__qualname__, function.__dict__
        return made

    def _copy_cell(self, cell: CellType, wrapped: object) -> CellType:
        if (key := id(cell)) in self.reach.shared:
            return cell
        kept = self.reach.cells.get(key, cell)
        if type(value := contents(kept)) in _COPIED and key not in self.reach.assigned:
            if key in self.helpers:
                made: CellType = self.helpers[key][0]
                return made
            # What a decorator wraps is the callable itself, and no helper.
            if value is wrapped or self.is_stale(value):
                # Noted before it is filled, so that a recursive helper finds its own copy.
                self.helpers[key] = (made := CellType()), cell
                made.cell_contents = self.copy(value) if value is wrapped else self.copy_helper(value)
                return made
        return kept


class _Thawer(_Copier):
    """Copies a frozen callable with globals that keep only the workflow's own variables."""

    __slots__ = ()

    def is_stale(self, helper: object) -> bool:
        return any(type(each.__globals__) is _FrozenGlobals for each in Reach(helper, ()).functions)

    def globals_for(self, function: FunctionType) -> dict[str, Any]:
        frozen = function.__globals__
        if type(frozen) is not _FrozenGlobals:
            return frozen
        reach = copy(frozen.copier.reach)
        reach.globals = {
            namespace: {name: value if name in reach.pinned else UNBOUND for name, value in values.items()}
            for namespace, values in reach.globals.items()
        }
        return _frozen_globals(frozen.real, _Copier(reach, {}), function)


class _FrozenGlobals(dict[str, Any]):
    """The globals of a frozen function: what its names meant at `step.do`, in front of the real namespace."""

    __slots__ = ("copier", "real")
    real: dict[str, Any]
    copier: _Copier

    def __missing__(self, name: str) -> Any:
        value = self.get(name, UNBOUND)
        return vars(builtins)[name] if value is UNBOUND else value

    def get(self, name: str, default: Any = None) -> Any:
        reach, pinned = self.copier.reach, self.copier.reach.pinned
        value = reach.globals[id(self.real)].get(name, UNBOUND)
        if name not in pinned:
            today = self.real.get(name, UNBOUND)
            if value is UNBOUND or name in reach.shared:
                value = today
            elif not (callable(value) or type(value) is ModuleType):
                # Data is never mended, so the interpreter may find it by itself from now on.
                self[name] = value
            elif value is not today and is_mended(name, value, today):
                value = today
        if value is UNBOUND:
            return default
        return self.copier.copy_helper(value) if pinned else value

    # Libraries such as pandas and cloudpickle search or copy their caller's globals.
    def __contains__(self, name: Any) -> bool:
        return self.get(name, UNBOUND) is not UNBOUND

    def __iter__(self) -> Iterator[str]:
        return filter(self.__contains__, {**self.real, **self.copier.reach.globals[id(self.real)]})

    keys, items = Mapping.keys, Mapping.items  # type: ignore[assignment]


def _frozen_globals(real: dict[str, Any], copier: _Copier, function: FunctionType) -> _FrozenGlobals:
    # The interpreter takes these two without calling `__missing__`.
    frozen = _FrozenGlobals(__name__=real.get("__name__"), __package__=real.get("__package__"))
    frozen.real, frozen.copier = real, copier
    # Nor does DuckDB call it, when it looks for a DataFrame that a query names.
    if "duckdb" in sys.modules and not _QUERYING.isdisjoint(facts_of(function.__code__).attributes):
        for name, value in list(real.items()):
            is_late = name in copier.reach.shared or name in copier.reach.assigned
            if not (type(value) in PLAIN or type(value) in CONTAINERS or callable(value) or is_late):
                frozen[name] = frozen.get(name)
    return frozen
