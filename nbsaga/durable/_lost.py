"""What an action left in a list, a dict or an attribute dies with its process. An undo that needs it must not run."""

import dis
from collections.abc import Iterator
from functools import lru_cache
from inspect import getattr_static
from types import CodeType, FunctionType, MethodType
from typing import Any, NamedTuple

from nbsaga._engine import StepState, variables_of

_ADDING = {"append", "extend", "insert", "add", "update", "setdefault"}
_REMOVING = {"pop", "remove", "discard", "clear"}
_COLLECTIONS = (list, dict, set)


class _Use(NamedTuple):
    variable: str
    value: Any
    # Empty for the items of a collection.
    attribute: str
    # "set", "add", "remove" or "read".
    kind: str
    # Made by the workflow, and so made again in a replay. A global may have outlived the first run.
    is_own: bool

    @property
    def part(self) -> tuple[int, str]:
        return id(self.value), self.attribute

    @property
    def found(self) -> object:
        return getattr_static(self.value, self.attribute, None) if self.attribute else self.value

    @property
    def is_empty(self) -> bool:
        return isinstance(self.found, (*_COLLECTIONS, str)) and not self.found


def doubt_undos(steps: list[tuple[StepState, object]], params: list[object]) -> None:
    """`steps` are those whose action was called in another process, each with that action."""
    by_actions = [use for step, action in steps for use in _uses_by(step, action)]
    written = {use.part for use in by_actions if use.kind in ("set", "add")}
    replaced = {use.part for use in by_actions if use.kind == "set"}
    # An action may also fill what it only hands on.
    handed_on = {use.part for use in by_actions if not use.attribute} - {(id(each), "") for each in params}
    for step, _ in steps:
        for use in _uses_by(step, step.undo and step.undo.function):
            if use.is_own and not use.attribute:
                is_lost = use.kind != "add" and (
                    use.part in written or (use.part in handed_on and use.is_empty)
                )
            else:
                is_gone = use.is_empty or (use.part in replaced and (use.is_own or use.found is None))
                is_lost = use.kind == "read" and use.part in written and is_gone
            if is_lost:
                name = f"{use.variable}.{use.attribute}".rstrip(".")
                step.doubt = (
                    f"it reads {name!r}, and what an action put there was lost with its process. "
                    "Return that from the action, and read ctx.output"
                )


def _uses_by(step: StepState, root: object) -> Iterator[_Use]:
    """By a function or a method, and by its local helpers."""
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
            for use in _uses_in(function.__code__, name, isinstance(value, _COLLECTIONS)):
                yield _Use(name, value, *use, is_own)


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
        elif following.opname in ("STORE_ATTR", "LOAD_ATTR"):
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
