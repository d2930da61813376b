"""What an action left in a list, a dict or an attribute dies with its process. Code that needs it must not run."""

import dis
from collections.abc import Iterator
from functools import lru_cache
from inspect import getattr_static
from pathlib import PurePath
from tempfile import TemporaryDirectory
from types import CodeType, FunctionType, MethodType
from typing import Any, NamedTuple

from nbsaga._engine import Execution, StepState, is_library_file, variables_of

_ADDING = {"append", "extend", "insert", "add", "update", "setdefault"}
_REMOVING = {"pop", "remove", "discard", "clear"}
_COLLECTIONS = (list, dict, set)
_LOST = "and what an action put there was lost with its process. Return that from the action, and read"


class _Use(NamedTuple):
    variable: str
    value: Any
    # Empty for the items of a collection, and for an object as a whole.
    attribute: str
    # "set", "make" (set to what a call gives), "add", "remove" or "read". Or for an object as a whole, "hand on".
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
    def is_a_missing_id(self) -> bool:
        """An ORM's column is an attribute of the class, and keeps its value in the object."""
        found = getattr_static(self.value, self.attribute, self)
        if type(found).__name__ == "InstrumentedAttribute":
            return getattr(found, "primary_key", False) and vars(self.value).get(self.attribute) is None
        return found is None and self.attribute == "id"

    @property
    def found(self) -> Any:
        return getattr_static(self.value, self.attribute, None) if self.attribute else self.value

    @property
    def is_empty(self) -> bool:
        return isinstance(self.found, (*_COLLECTIONS, str)) and not self.found

    def lies_in(self, folder: str) -> bool:
        return isinstance(self.value, str | PurePath) and str(self.value).startswith(folder)


class Lost:
    """`steps` are those whose action was called in another process, each with that action."""

    def __init__(self, run: Execution, steps: list[tuple[StepState, object]]) -> None:
        # The uses are held, so that the ids in their parts stay their own.
        self._uses = uses = [use for step, action in steps for use in _uses_by(step, action)]
        self._replaced = {use.part for use in uses if use.kind in ("set", "make")}
        self._written = self._replaced | {use.part for use in uses if use.kind == "add"}
        # An action may also fill what it only hands on, as an ORM gives an object its id.
        params = {(id(each), "") for each in (run.arguments[1].values() if run.arguments else ())}
        self._handed_on = {use.part for use in uses if not use.attribute} - params
        self._assigned = {id(each.home): each for step, _ in steps for each in step.assigned}
        # A replay has made these anew, and empty.
        entered: list[Any] = [each.manager for each in run.resources or ()]
        folders = [each.name for each in entered if isinstance(each, TemporaryDirectory)]
        self._folders = [folder for folder in folders if any(use.lies_in(folder) for use in uses)]

    def doubt_undo(self, step: StepState) -> None:
        uses = list(_uses_by(step, step.undo and step.undo.function))
        # Such as a connection that is opened on first use.
        made_by_it = {use.part for use in uses if use.kind == "make"}
        for use in uses:
            if use.part not in made_by_it and self._is_lost_to_an_undo(use):
                step.doubt = f"it reads {use.name!r}, {_LOST} ctx.output"

    def why_not_to_start(self, step: StepState) -> str | None:
        """An action must not go on from a variable of the workflow's that has lost its value."""
        uses = [use for use in _uses_by(step, step.action.function) if use.is_own]
        for use in uses:
            if any(map(use.lies_in, self._folders)):
                return (
                    f"{step.title()} cannot run here: what earlier steps put in the "
                    f"temporary folder of {use.variable!r} was lost with their process. "
                    "Use a folder that lasts, or make one inside each action."
                )
        if names := self._lost_parts_read(uses) | self._lost_variables_read(step):
            return f"{step.title()} cannot run here: it reads {min(names)!r}, {_LOST} its output."
        return None

    def _lost_parts_read(self, uses: list[_Use]) -> set[str]:
        gone = [
            use for use in uses if use.part in self._replaced or (use.part in self._written and use.is_empty)
        ]
        names = {use.name for use in gone if use.kind == "read"}
        return names - {use.name for use in gone if use.kind in ("set", "make", "add")}

    def _lost_variables_read(self, step: StepState) -> set[str]:
        """Those that an earlier action assigned through `nonlocal`, and that this one only reads."""
        action = step.action.function
        cells = action.__closure__ or () if isinstance(action, FunctionType) else ()
        only_read = {*map(id, cells)} - {id(each.home) for each in step.assigned}
        return {self._assigned[cell].name for cell in only_read & self._assigned.keys()}

    def _is_lost_to_an_undo(self, use: _Use) -> bool:
        if use.is_own and not use.attribute:
            is_unfilled = use.part in self._handed_on and use.is_empty
            return use.kind in ("read", "remove") and (use.part in self._written or is_unfilled)
        if use.kind != "read":
            return False
        if use.is_own and (id(use.value), "") in self._handed_on and use.is_a_missing_id:
            return True
        is_gone = use.is_empty or (use.part in self._replaced and (use.is_own or use.found is None))
        return use.part in self._written and is_gone


def outside_variables(step: StepState) -> tuple[str, ...]:
    """Those of a function around the step's workflow, which a replay does not make again."""
    return getattr(getattr(step.scope.definition.workflow, "__code__", None), "co_freevars", ())


def _uses_by(step: StepState, root: object) -> Iterator[_Use]:
    """By a function or a method, by its local helpers, and by the methods that it calls on local objects."""
    outside = outside_variables(step)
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
                is_the_users = is_a_method and not is_library_file(use.found.__code__.co_filename)
                if is_the_users and (method := MethodType(use.found, value)) not in found:
                    found.append(method)


def parts_read(code: CodeType, name: str, value: object) -> list[str]:
    """The attributes that the code reads of a variable, or "" for the items of a collection."""
    return [part for part, kind in _uses_in(code, name, isinstance(value, _COLLECTIONS)) if kind == "read"]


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
        elif following.opname == "STORE_ATTR":
            uses.add((following.argval, "make" if ops[at - 1].opname.startswith("CALL") else "set"))
        else:
            uses.add((following.argval, _kind_of_use(ops[at + 2 :])))
    nested = [each for each in code.co_consts if isinstance(each, CodeType) and name not in each.co_varnames]
    return frozenset(uses.union(*(_uses_in(each, name, is_a_collection) for each in nested)))


def _kind_of_use(following: list[dis.Instruction]) -> str:
    method = following[0].argval if following[0].opname in ("LOAD_ATTR", "LOAD_METHOD") else None
    # What is done with a key such as `name` or `ctx.key`.
    with_key = next((op.opname for op in following[1:] if op.opname != "LOAD_ATTR"), None)
    if method in _ADDING or with_key == "STORE_SUBSCR":
        return "add"
    return "remove" if method in _REMOVING or with_key == "DELETE_SUBSCR" else "read"
