"""An undo acts on what its action acted on: both see variables as they were at `step.do`.

A function holds a variable's cell, or its module's namespace, and not the value. So `freeze` finds the variables
that a step's functions use, decides for each whether the step keeps its value or shares it, and gives the step
copies of those functions. What no copy can keep is watched, and the undo is not run once it has changed.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from copy import copy
from dataclasses import dataclass
from types import CellType, CodeType, FrameType, FunctionType
from typing import Any, TypeAlias, TypeVar

from nbsaga._engine.bytecode import KNOWN, Facts, Later, facts_of, locate
from nbsaga._engine.copies import SETTLED, Copier, FrozenGlobals
from nbsaga._engine.errors import ConfigError
from nbsaga._engine.queries import frames_to_watch, refuse_a_query_of_a_namesake
from nbsaga._engine.reach import CONTAINERS, UNBOUND, Key, Reach, Variable, cells_of, contents, defaults_of
from nbsaga._engine.rebound import is_equal, is_immutable, is_mended
from nbsaga._engine.trails import follow

A = TypeVar("A")
H = TypeVar("H")
# The workflow's functions that are on the stack, each with the offset of the call that it is making.
_Callers: TypeAlias = dict[Facts, int]

_UNCLEAR = """{name!r}, which the workflow assigns at or after this call, so it is unclear which value to undo.
For this step's result, write: rollback=lambda ctx: ...ctx.output...
For the value that it has now, write: rollback=lambda {name}={name}: ...{name}...
For a value that should follow later changes, keep it in an object, such as a dict."""
_NOT_KEPT = (
    "the global {name!r}, which the workflow assigns again, in {function}(). That function assigns globals, or uses "
    "eval, globals() or a class body, so it cannot keep the present value. Give it {name!r} as an argument."
)
_NAMESAKE = (
    "the {its} {name!r}, but the action reads the {actions} of that name, which is not the same. A function "
    "that is written outside the workflow or its cell cannot see their variables. Give it {name!r} as an argument. "
    "If the two are meant to differ, rename one."
)


class Freezer:
    """One run's. A loop gives the same functions again and again, and their copies serve until a global moves."""

    # If this is a list, an unclear variable is not refused: it stays shared, and its name is added here.
    unclear: list[str] | None = None
    _given: tuple[object, ...] = ()
    _frozen: Any = None
    _globals: Sequence[Variable] = ()

    def freeze(self, step_name: str, action: A, handler: H, frame: FrameType) -> tuple[A, H, Watched | None]:
        """Give the action and the handler with their variables as they are now, and what watches the handler's.

        `frame` is the caller of `step.do`. `handler` may be a tuple, of the functions of a ready undo.
        """
        given = _identity(action), _identity(handler), id(frame.f_code), frame.f_lasti
        if given == self._given:
            for each in self._globals:
                if each.home.get(each.name, UNBOUND) is not each.value:
                    break
            else:
                return self._frozen  # type: ignore[no-any-return]
        callers, modules, writers = _workflow_at(frame)
        acting = Reach(action, modules, (), writers)
        undoing = Reach(handler, modules, acting.classes, writers)
        moving = _moving(acting, undoing, writers)
        for key, variable in moving.items():
            if refusal := _settle(key, acting, undoing, callers):
                self._refuse(step_name, variable.name, refusal)
        if name := _namesake(undoing, acting, callers):
            self._refuse(step_name, name, _NAMESAKE.format(name=name, its="global", actions="local"))
        elif name := _namesake(acting, undoing, callers):
            self._refuse(step_name, name, _NAMESAKE.format(name=name, its="local", actions="global"))
        for reach in (acting, undoing) if self.unclear is None else ():
            refuse_a_query_of_a_namesake(step_name, reach, frame)
        frozen = _copy_both(action, handler, acting, undoing, moving)
        if not moving and acting.is_closed and undoing.is_closed:
            # The functions are held too, so that the ids in `given` stay their own.
            self._given, self._frozen, self._held = given, frozen, (action, handler)
            self._globals = [*acting.variables.values(), *undoing.variables.values()]
            self._globals += frozen[2].frames if frozen[2] else ()
        return frozen

    def _refuse(self, step_name: str, variable: str, refusal: str) -> None:
        if self.unclear is None:
            raise ConfigError(f"the rollback of step {step_name!r} reads {refusal}")
        self.unclear.append(variable)


def _identity(value: Any) -> object:
    """A lambda that holds the same cells is the same each time that it is made."""
    if type(value) is not FunctionType:
        return None if value is None else object()
    if value.__name__ != "<lambda>" or value.__defaults__ or value.__kwdefaults__:
        return value
    return id(value.__code__), *map(id, value.__closure__ or ())


def _workflow_at(frame: FrameType | None) -> tuple[_Callers, set[str | None], dict[Facts, str | None]]:
    """The workflow's callers, their modules, and the module of each of its functions that assigns globals."""
    callers: _Callers = {}
    modules: set[str | None] = {"__main__"}
    writers: dict[Facts, str | None] = {}
    while frame is not None:
        facts = KNOWN.get(id(frame.f_code)) or Facts(frame.f_code)
        if facts not in callers:
            if facts.is_engine:
                break
            if not facts.is_located:
                locate(frame.f_code, frame.f_globals)
            callers[facts] = frame.f_lasti
            modules.add(module := frame.f_globals.get("__name__"))
            around: Facts | None = facts
            while around is not None:
                if around.assigns:
                    writers[around] = module
                around = around.parent
            if facts.name == "<module>":  # below a cell's own code is the kernel's
                break
        frame = frame.f_back
    return callers, modules, writers


def _moving(acting: Reach, undoing: Reach, writers: dict[Facts, str | None]) -> dict[Key, Variable]:
    """The variables that the run itself may assign. Of one that both use, the handler's."""
    moving = {}
    for reach in acting, undoing:
        for key, variable in reach.variables.items():
            for writer in writers if writers and type(key) is tuple else ():
                if variable.name in writer.assigns and writers[writer] == variable.home.get("__name__"):
                    variable.owner = variable.owner or writer
            if type(key) is int or variable.owner or variable.is_assigned or key in moving:
                moving[key] = variable
    return moving


def _namesake(one: Reach, other: Reach, callers: _Callers) -> str | None:
    """A global that only `one` reads, where `other` reads other data in a variable of the workflow's by that name."""
    for function, facts in other.functions.items():
        for name in (*facts.free, *defaults_of(function)) if function.__defaults__ else facts.free:
            key = id(function.__globals__), name
            if (
                key in one.variables
                and key not in other.variables
                and facts.owners.get(name, facts.parent) in callers
            ):
                local, value = variables_of(function)[0].get(name), one.variables[key].value
                if _is_data(local) and _is_data(value) and not is_equal(local, value):
                    return name
    return None


def _is_data(value: object) -> bool:
    """Two clients or connections may lead to the same world."""
    return is_immutable(value) or type(value) in CONTAINERS or hasattr(type(value), "shape")


def _settle(key: Key, acting: Reach, undoing: Reach, callers: _Callers) -> str | None:
    """Mark a variable that may change as kept or as shared, for the action and the handler. Or say why not."""
    acted, undone = acting.variables.get(key), undoing.variables.get(key)
    variable = undone or acting.variables[key]
    name, owner, refusal = variable.name, variable.owner, None
    later = _later(undone, callers) if undone else set()
    if "own" in later:
        # A global may hold what an earlier cell left.
        keeps = False if type(key) is int and owner and owner.gives_once(name) else None
    elif variable.is_assigned or (acted and acted.is_assigned):
        _settle_what_the_step_assigns(key, acting, undoing)
        return None
    else:
        keeps = _keeps_its_value(variable, acted is not None, undone is not None, later, callers)
    if keeps is None:
        refusal = _UNCLEAR.format(name=name)
    elif keeps and later and type(key) is tuple:
        for facts in undoing.functions.values():
            if facts.needs_real_globals and name in facts.reads:
                refusal = _NOT_KEPT.format(name=name, function=facts.name)
    for reach, each in (acting, acted), (undoing, undone):
        if each and not keeps:
            each.is_shared = True
        elif each and owner and name in owner.changing:
            reach.pinned |= {key}
    return refusal


def _settle_what_the_step_assigns(key: Key, acting: Reach, undoing: Reach) -> None:
    """Code that assigns needs the real variable. The handler has what the action leaves, unless it assigns too."""
    acted, undone = acting.variables.get(key), undoing.variables.get(key)
    if acted:
        acted.is_shared, acted.value = True, UNBOUND
        (undone or acted).is_updated = acted.is_read
    if undone is None:
        return
    if undone.is_filled or not undone.is_read:
        is_replaced = any(undone.name in each.replaces for each in undoing.functions.values())
        # A counter may be at any count.
        if undone.is_read and (is_replaced or type(undone.value) in CONTAINERS):
            is_for_each_turn = bool(undone.owner and undone.owner.flow.assigns_in_a_loop(undone.name))
            undone.trail = follow(undone, anew=is_for_each_turn)
        undone.is_shared = True
    elif acted and acted.is_assigned:
        undone.is_known, undone.may_be_reused = False, _may_reuse(undone.name, [*acting.functions.values()])
        undoing.pinned |= {key}
    elif undone.owner and not undone.owner.gives_once(undone.name):
        # The handler only clears it, so it is watched: what a later turn's undo leaves there is not this turn's.
        undoing.pinned |= {key}


def _may_reuse(name: str, functions: list[Facts]) -> bool:
    """Whether these assign a variable only if its value will not do, as in `if session is None: log_in()`."""
    guarded = {called for each in functions if name in each.tests for called in each.calls | each.attributes}
    return all(name in each.reuses or each.name in guarded for each in functions if name in each.fills)


def _keeps_its_value(
    variable: Variable, is_acted_on: bool, is_undone: bool, later: set[Later], callers: _Callers
) -> bool | None:
    """Whether a step keeps the value of a variable that other code assigns, or shares it. None if that is unclear."""
    name, value, owner = variable.name, variable.value, variable.owner
    is_bound = value is not UNBOUND
    if owner is None:
        return is_bound
    assigners = owner.assigners.get(name)
    if assigners and not all(_is_workflow_code(each, callers) for each in assigners):
        # Another step assigns it. An action follows it, and an undo only from where it has no value yet.
        is_empty = value is None or value is False
        if type(value) in CONTAINERS and not value:
            # What `+=` adds to a list, the undo sees in the one that it keeps.
            is_empty = type(value) is tuple or any(name in each.replaces for each in assigners)
        if not is_undone or (is_bound and (is_acted_on or not is_empty)):
            return is_undone
        is_for_each_turn = owner.repeats(variable.user) and any(map(owner.repeats, assigners))
        return None if is_for_each_turn and value is not False else False
    if "other" not in later:
        return is_bound or is_undone
    is_unset = not is_bound and type(variable.home) is CellType
    if (is_unset or any(child.name == name for child in owner.children)) and owner.gives_once(name):
        return False
    return True if is_bound and is_acted_on else None


def _is_workflow_code(facts: Facts, callers: _Callers) -> bool:
    """Whether a nested function is a part of the workflow, and so is no step's action or handler."""
    is_comprehension = facts.name.startswith("<") and facts.name != "<lambda>"
    is_called = facts.parent is not None and facts.name in facts.parent.calls
    return is_comprehension or is_called or facts in callers


def _later(variable: Variable, callers: _Callers) -> set[Later]:
    """What goes on to assign a variable, from where each of the workflow's functions stands now."""
    name, owner, found = variable.name, variable.owner, set()
    for assigner in (owner, *owner.assigners.get(name, ())) if owner and variable.is_read else ():
        # One that waits in another task stands where it uses the function that is written in it.
        for offset in [callers[assigner]] if assigner in callers else assigner.uses_of(variable.user):
            if later := assigner.flow.later(name, offset):
                found.add(later)
    return found


def _copy_both(
    action: A, handler: H, acting: Reach, undoing: Reach, moving: dict[Key, Variable]
) -> tuple[A, H, Watched | None]:
    if not (acting.variables or undoing.variables) and undoing.is_closed:
        return action, handler, None
    assigned = [moving[key] for key, each in acting.variables.items() if each.is_assigned] if moving else []
    copier = Copier(undoing)
    undo = copier.copy(handler)
    # Only small values, since the step would keep a large one alive.
    acted_on = {
        key: each
        for key, each in acting.variables.items()
        if key not in undoing.variables and key not in moving and is_immutable(each.value)
    }
    watched = (
        Watched(handler, undo, undoing, assigned, acted_on, frames_to_watch(undo, undoing))
        if undoing.variables or assigned or not undoing.is_closed
        else None
    )
    return Copier(acting, copier).copy(action), undo, watched


@dataclass(slots=True)
class Watched:
    """A step's handler as it was given and as it was copied, and what it led to at `step.do`."""

    given: Any
    frozen: object
    then: Reach
    # The variables that the step's action assigns.
    assigned: list[Variable]
    # The globals that only the action read. A mend of the handler may read them too.
    acted_on: dict[Key, Variable]
    # The frames that DuckDB will look up by name.
    frames: list[Variable]

    @property
    def shared(self) -> list[Variable]:
        """The variables that the handler reads and assigns."""
        return [each for each in self.then.variables.values() if each.trail]

    def rebound(self) -> list[str]:
        """The sorted names of the variables in which the handler might find another value than its step's.

        The functions are followed as they are now, so a global that one read only before its mend is no cause.
        """
        names = {each.name for each in self.assigned if not (each.is_known or each.is_shared)}
        names |= {each.name for each in self.frames if each.value is not each.now()}
        changed, then = self._changed(), self.then
        changed |= {key for key, each in self.acted_on.items() if not is_equal(each.value, each.now())}
        if changed or not then.is_closed:
            # A copy has cells and globals of its own, so what is found here is read for real.
            now = Reach(self.frozen, then.modules, then.classes)
            for key in changed & now.variables.keys():
                if not now.variables[key].is_filled or then.variables.get(key) in self.shared:
                    names.add(now.variables[key].name)
            names.update(self._stored_since(now))
        return sorted(names)

    def changed_under(self, action: object) -> list[str]:
        """The globals that the handler has as they were, while a helper of the action's reads another value."""
        changed = self._changed() - self.then.pinned
        read = Reach(action, self.then.modules).variables if changed else {}
        both = [(read[key], self.then.variables[key]) for key in changed & read.keys() if type(key) is tuple]
        return sorted(acted.name for acted, undone in both if not (acted.is_assigned or undone.is_assigned))

    def changed_by_force(self) -> set[str]:
        """The names of the variables that `force=True` would give the handler another value of."""
        unpinned = self._changed() - self.then.pinned
        return {*self.rebound(), *(key[1] for key in unpinned if type(key) is tuple)}

    def with_todays_globals(self) -> Any:
        """The handler with the present globals. The workflow's own variables keep their earlier values."""
        reach = copy(self.then)
        reach.variables = {
            key: each for key, each in reach.variables.items() if type(key) is int or key in reach.pinned
        }
        return Copier(reach).copy(self.given)

    def _stored_since(self, now: Reach) -> Iterator[str]:
        """The variables that the workflow goes on to assign, in functions that it has stored since `step.do`."""
        known = {*self.then.functions.values()}
        stored = {
            facts for each, facts in now.functions.items() if facts not in known and each not in SETTLED
        }
        around = {each.parent for each in known}
        for each in now.variables.values():
            name, maker = each.name, each.user.parent
            # A global is the workflow's if the function is written where the handler is.
            if (
                each.user in stored
                and maker
                and (maker is each.owner or (not each.owner and maker in around))
            ):
                is_assigned_later = any(maker.flow.later(name, at) for at in maker.uses.get(each.user, ()))
                if is_assigned_later and not maker.gives_once(name):
                    yield name

    def _changed(self) -> set[Key]:
        changed = set()
        for key, each in self.then.variables.items():
            old, new = (each.trail or each).value, each.now()
            # What a handler opens on first use, or marks as done, other code may too.
            is_free = (old is None or old is False) if each.trail else each.is_shared or not each.is_read
            if old is new or is_free or is_equal(old, new):
                continue
            # Code that only ever clears a variable has not given it another value.
            is_cleared = each.is_assigned and (new is None or new is UNBOUND)
            if key in self.then.pinned or not (
                is_cleared or old is UNBOUND or is_mended(each.name, old, new)
            ):
                changed.add(key)
        return changed


def variables_of(function: FunctionType) -> tuple[dict[str, object], dict[str, object], dict[str, Any]]:
    """The closure variables and defaults that a function only reads, the globals likewise, and its namespace."""
    facts, namespace, held = facts_of(function.__code__), function.__globals__, defaults_of(function)
    for name, cell in cells_of(function).items():
        if name not in facts.nonlocals and contents(cell) is not UNBOUND:
            held[name] = cell.cell_contents
    read = {name: namespace[name] for name in sorted(facts.reads - facts.assigns) if name in namespace}
    while type(namespace) is FrozenGlobals:
        namespace = namespace.real
    return held, read, namespace


def global_names(code: CodeType) -> frozenset[str]:
    """The global names that the code, or code nested in it, reads."""
    return frozenset(facts_of(code).reads)
