"""The steps that a workflow's source names, read without running any of it."""

from __future__ import annotations

import ast
import inspect
import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import partial
from types import FunctionType
from typing import TYPE_CHECKING, Any

from nbsaga._engine import StepKind, literals_of

if TYPE_CHECKING:
    from nbsaga._saga import Saga

_KINDS: dict[str, StepKind] = {"do": "do", "sleep": "sleep", "sleep_until": "sleep", "wait_for_event": "wait"}
_REFLECTION = ("locals", "vars", "eval", "exec")


@dataclass(frozen=True)
class WrittenStep:
    """A step in the source. The `name` of one whose name is computed is a pattern, such as "write *"."""

    name: str
    is_pattern: bool
    kind: StepKind
    has_undo: bool


@dataclass
class StepNames:
    """`complete` is true only if every step that the workflow can start is among `names`."""

    steps: list[WrittenStep] = field(default_factory=list)
    complete: bool = True
    # Whether the source marks a step as sensitive, and whether code that was not read could.
    has_secrets: bool = False
    may_have_secrets: bool = False
    literals: set[object] = field(default_factory=set)

    @property
    def names(self) -> list[str]:
        return list(dict.fromkeys(step.name for step in self.steps if not step.is_pattern))


def read_steps(saga: Saga[..., Any]) -> StepNames:
    """The steps that a saga's workflow names, in source order, with those of the functions it passes `step` to."""
    workflow = saga._definition.workflow
    parameter = next(iter(inspect.signature(workflow).parameters.values()))
    reader = _Reader()
    reader.read(workflow.func if isinstance(workflow, partial) else workflow, parameter.name)
    if parameter.kind == parameter.VAR_POSITIONAL:
        reader.lose_track()
    return reader.found


class _Reader:
    def __init__(self) -> None:
        self.found = StepNames()
        self._visited: set[tuple[object, str]] = set()

    def lose_track(self) -> None:
        self.found.complete, self.found.may_have_secrets = False, True

    def read(self, function: Any, step: str) -> None:
        if hasattr(function, "__wrapped__"):  # a decorator sees `step` too
            self.lose_track()
            function = inspect.unwrap(function)
        tree = getattr(function, "__nbsaga_tree__", None) or self._parse(function)
        if tree is None:
            return
        nodes = list(ast.walk(tree))
        self.found.literals |= {node.value for node in nodes if isinstance(node, ast.Constant)}
        calls = [node for node in nodes if isinstance(node, ast.Call)]
        understood: set[ast.AST] = set()
        for call in sorted(calls, key=lambda call: (call.lineno, call.col_offset)):
            match call.func:
                case ast.Attribute(ast.Name(name) as owner, method) if name == step and method in (
                    *_KINDS,
                    "enter",
                ):
                    if method in _KINDS:
                        self._read_step(call, _KINDS[method])
                    understood.add(owner)
                case ast.Name(name):
                    understood.update(self._follow(call, step, _global_function(function, name)))
        unexplained = {node.id for node in nodes if isinstance(node, ast.Name) and node not in understood}
        if not unexplained.isdisjoint((step, *_REFLECTION)):
            self.lose_track()

    def _parse(self, function: Any) -> ast.AST | None:
        try:
            source = inspect.getsource(function)
            # Dedenting would change a string of several lines, and fails on one that begins a line.
            tree = ast.parse(f"if True:\n{source}" if source[0].isspace() else source)
        except (OSError, TypeError, SyntaxError):
            self.lose_track()
            return None
        # The file may have been edited since it was imported.
        written = {node.value for node in ast.walk(tree) if isinstance(node, ast.Constant)}
        for text in literals_of(function.__code__):
            if isinstance(text, str) and not (text in written or text in source or text == function.__doc__):
                self.lose_track()
        return tree

    def _read_step(self, call: ast.Call, kind: StepKind) -> None:
        found = self.found
        keywords = {keyword.arg: keyword.value for keyword in call.keywords}
        has_undo = None in keywords or _may_be_set(keywords.get("rollback"))
        found.has_secrets |= _may_be_set(keywords.get("sensitive"))
        found.may_have_secrets |= found.has_secrets or None in keywords
        for text, is_pattern in _spellings(call.args[0] if call.args else keywords.get("name")):
            found.complete &= not is_pattern
            if text.strip("* " if is_pattern else None):
                found.steps.append(WrittenStep(text, is_pattern, kind, has_undo))

    def _follow(self, call: ast.Call, step: str, helper: FunctionType | None) -> Iterator[ast.AST]:
        """Read a function that is given `step`, and give the arguments that this explains."""
        if helper is None or any(isinstance(argument, ast.Starred) for argument in call.args):
            return
        code = helper.__code__
        named = code.co_varnames[: code.co_argcount + code.co_kwonlyargcount]
        arguments: dict[str | None, ast.expr] = dict(zip(named[: code.co_argcount], call.args, strict=False))
        arguments |= {keyword.arg: keyword.value for keyword in call.keywords}
        for parameter, argument in arguments.items():
            if isinstance(argument, ast.Name) and argument.id == step and parameter in named:
                # The helper's name may be bound to another function by the time of the run.
                self.found.complete = False
                if (helper, parameter) not in self._visited:
                    self._visited.add((helper, parameter))
                    self.read(helper, parameter)
                yield argument


def _global_function(caller: Any, name: str) -> FunctionType | None:
    code = caller.__code__
    if name in (*code.co_varnames, *code.co_cellvars, *code.co_freevars):
        return None
    helper = caller.__globals__.get(name)
    return helper if isinstance(helper, FunctionType) else None


def _may_be_set(option: ast.expr | None) -> bool:
    return option is not None and not (isinstance(option, ast.Constant) and not option.value)


def _spellings(name: ast.expr | None) -> list[tuple[str, bool]]:
    """Each text that the expression can give, and whether it is a pattern."""
    match name:
        case ast.Constant(str(text)):
            return [(text, False)]
        case ast.IfExp(_, chosen, otherwise):
            return _spellings(chosen) + _spellings(otherwise)
    return [(re.sub(r"\*+", "*", _pattern(name)), True)]


def _pattern(name: ast.expr | None) -> str:
    match name:
        case ast.Constant(str(text)):
            return text
        case ast.JoinedStr(parts):
            return "".join(map(_pattern, parts))
        case ast.BinOp(left, ast.Add(), right):
            return _pattern(left) + _pattern(right)
    return "*"
