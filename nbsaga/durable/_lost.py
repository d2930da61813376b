"""What an action left in a list, a dict or an attribute dies with its process. Code that needs it must not run."""

import dis
from collections.abc import Iterator
from functools import lru_cache
from inspect import getattr_static
from types import CodeType, FunctionType, MethodType
from typing import Any, NamedTuple

from nbsaga._engine import NonRetryableError, StepState, is_library_file, variables_of

_ADDING = {"append", "extend", "insert", "add", "update", "setdefault"}
_REMOVING = {"pop", "remove", "discard", "clear"}
_COLLECTIONS = (list, dict, set)
_LOST = "and what an action put there was lost with its process. Return that from the action, and read"


class _Use(NamedTuple):
    variable: str
    value: Any
    # Empty for the items of a collection, and for an object as a whole.
    attribute: str
    # "set", "add", "remove" or "read"; or for an object that is no collection, "hand on".
    kind: str
    # Made by the workflow, and so made again in a replay. A global may have outlived the first run.
    is_own: bool

    @property
    def part(self) -> tuple[int, str]:
        return id(self.value), self.attribute

    @property
    def name(self) -> str:
        return f"{self.variable}.{self.attribute}".rstrip(".")

    @property
    def is_unset(self) -> bool:
        """An ORM's column is an attribute of the class, and keeps its value in the object."""
        found = getattr_static(self.value, self.attribute, self)
        is_a_column = type(found).__name__ in ("InstrumentedAttribute", "DeferredAttribute")
        return (vars(self.value).get(self.attribute) if is_a_column else found) is None

    @property
    def found(self) -> Any:
        return getattr_static(self.value, self.attribute, None) if self.attribute else self.value

    @property
    def is_empty(self) -> bool:
        return isinstance(self.found, (*_COLLECTIONS, str)) and not self.found


class Lost:
    """`steps` are those whose action was called in another process, each with that action."""

    def __init__(self, steps: list[tuple[StepState, object]], params: list[object]) -> None:
        # The uses are held, so that the ids in their parts stay their own.
        self._uses = uses = [use for step, action in steps for use in _uses_by(step, action)]
        self._written = {use.part for use in uses if use.kind in ("set", "add")}
        self._replaced = {use.part for use in uses if use.kind == "set"}
        # An action may also fill what it only hands on, as an ORM gives an object its id.
        self._handed_on = {use.part for use in uses if not use.attribute} - {
            (id(each), "") for each in params
        }
        self._assigned = {id(each.home): each for step, _ in steps for each in step.assigned}

    def doubt_undo(self, step: StepState) -> None:
        for use in _uses_by(step, step.undo and step.undo.function):
            if self._is_lost_to_an_undo(use):
                step.doubt = f"it reads {use.name!r}, {_LOST} ctx.output"

    def stop_action(self, step: StepState) -> None:
        """Have a step fail from now on, if its action reads a variable of the workflow's that has lost its value."""
        action = step.action.function
        uses = [use for use in _uses_by(step, action) if use.is_own and use.part in self._written]
        names = {use.name for use in uses if use.kind == "read"}
        names -= {use.name for use in uses if use.kind in ("set", "add")}
        for cell in action.__closure__ or () if isinstance(action, FunctionType) else ():
            if (variable := self._assigned.get(id(cell))) and all(
                own.home is not cell for own in step.assigned
            ):
                names.add(variable.name)
        if names:
            error = f"{step.title()} was not run: it reads {min(names)!r}, {_LOST} what step.do gives."
            step.action.function, step.action.passing = _fail, lambda fail, _: fail(error)

    def _is_lost_to_an_undo(self, use: _Use) -> bool:
        if use.is_own and not use.attribute:
            is_unfilled = use.part in self._handed_on and use.is_empty
            return use.kind in ("read", "remove") and (use.part in self._written or is_unfilled)
        if use.kind != "read":
            return False
        if use.is_own and (id(use.value), "") in self._handed_on and use.is_unset:
            return True
        is_gone = use.is_empty or (use.part in self._replaced and (use.is_own or use.found is None))
        return use.part in self._written and is_gone


def _fail(message: str) -> None:
    raise NonRetryableError(message)


def _uses_by(step: StepState, root: object) -> Iterator[_Use]:
    """By a function or a method, by its local helpers, and by the methods that it calls on local objects."""
    outside = getattr(getattr(step.scope.definition.workflow, "__code__", None), "co_freevars", ())
    found: list[Any] = [root]
    for each in found:
        function = each.__func__ if isinstance(each, MethodType) else each
        if not isinstance(function, FunctionType):
            continue
        own, others, _ = variables_of(function)
        if function is not each:
            others |= dict.fromkeys(function.__code__.co_varnames[:1], each.__self__)
        for name, value in (others | own).items():
            is_own = name in own and name not in outside
            if is_own and isinstance(value, FunctionType) and value not in found:
                found.append(value)
            for attribute, kind in _uses_in(function.__code__, name, isinstance(value, _COLLECTIONS)):
                yield (use := _Use(name, value, attribute, kind, is_own))
                is_a_method = is_own and attribute and isinstance(use.found, FunctionType)
                if is_a_method and not is_library_file(use.found.__code__.co_filename):
                    found.append(MethodType(use.found, value))


def attributes_read(code: CodeType, name: str) -> list[str]:
    return [attribute for attribute, kind in _uses_in(code, name, False) if kind == "read"]


@lru_cache(maxsize=1024)
def _uses_in(code: CodeType, name: str, is_a_collection: bool) -> frozenset[tuple[str, str]]:
    """Each attribute of the variable that the code uses, with the kind of use."""
    ops = [op for op in dis.get_instructions(code) if op.opname != "EXTENDED_ARG"]
    uses: set[tuple[str, str]] = set()
    for at, op in enumerate(ops[:-1]):
        # From Python 3.13, one instruction may load two variables.
        loaded = op.argval[-1] if "_LOAD_FAST" in op.opname else op.argval
        if loaded != name or not any(f"LOAD_{kind}" in op.opname for kind in ("FAST", "DEREF", "GLOBAL")):
            continue
        following = ops[at + 1]
        if is_a_collection:
            uses.add(("", _kind_of_use(ops[at + 1 :])))
        elif following.opname not in ("STORE_ATTR", "LOAD_ATTR", "LOAD_METHOD"):
            uses.add(("", "hand on"))
        else:
            is_set = following.opname == "STORE_ATTR"
            uses.add((following.argval, "set" if is_set else _kind_of_use(ops[at + 2 :])))
    nested = [each for each in code.co_consts if isinstance(each, CodeType) and name not in each.co_varnames]
    return frozenset(uses.union(*(_uses_in(each, name, is_a_collection) for each in nested)))


def _kind_of_use(following: list[dis.Instruction]) -> str:
    method = following[0].argval if following[0].opname in ("LOAD_ATTR", "LOAD_METHOD") else None
    # What is done with a key such as `name` or `ctx.key`.
    with_key = next((op.opname for op in following[1:] if op.opname != "LOAD_ATTR"), None)
    if method in _ADDING or with_key == "STORE_SUBSCR":
        return "add"
    return "remove" if method in _REMOVING or with_key == "DELETE_SUBSCR" else "read"
