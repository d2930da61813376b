"""The steps that a workflow's source names, read without running any of it."""

from __future__ import annotations

import ast
import inspect
import re
from dataclasses import dataclass, field
from functools import partial
from typing import TYPE_CHECKING, Any

from nbsaga._engine.journal import StepKind
from nbsaga._engine.reporting import _literals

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
    complete: bool = False
    # Whether the source marks a step as sensitive, and whether code that was not read could.
    has_secrets: bool = False
    may_have_secrets: bool = True
    literals: frozenset[object] = frozenset()

    @property
    def names(self) -> list[str]:
        return list(dict.fromkeys(step.name for step in self.steps if not step.is_pattern))

    @property
    def patterns(self) -> list[str]:
        return list(dict.fromkeys(step.name for step in self.steps if step.is_pattern))


def read_steps(saga: Saga[..., Any]) -> StepNames:
    """The steps that a saga's workflow names, in source order."""
    workflow = saga._definition.workflow
    function = inspect.unwrap(workflow.func if isinstance(workflow, partial) else workflow)
    parameter = next(iter(inspect.signature(workflow).parameters.values()))
    tree: ast.AST | None = getattr(function, "__nbsaga_tree__", None)
    is_current = tree is not None
    if tree is None:
        try:
            source = inspect.getsource(function)
            # Dedenting would change a string of several lines, and fails on one that begins a line.
            tree = ast.parse(f"if True:\n{source}" if source[0].isspace() else source)
        except (OSError, TypeError, SyntaxError):
            return StepNames()
    found = _read_tree(tree, parameter.name)
    if not is_current:
        # The file may have been edited since it was imported.
        constants = {text for text in _literals(function.__code__) if isinstance(text, str)}
        is_current = constants.issuperset(found.names) and all(
            text in found.literals or text in source or text == function.__doc__ for text in constants
        )
    # A decorator sees `step` too.
    is_bare = not hasattr(getattr(workflow, "func", workflow), "__wrapped__")
    if not (is_current and is_bare) or parameter.kind == parameter.VAR_POSITIONAL:
        found.complete, found.may_have_secrets = False, True
    return found


def _read_tree(tree: ast.AST, step: str) -> StepNames:
    nodes = list(ast.walk(tree))
    literals = frozenset(node.value for node in nodes if isinstance(node, ast.Constant))
    found = StepNames(complete=True, may_have_secrets=False, literals=literals)
    understood: set[ast.AST] = set()
    calls = [node for node in nodes if isinstance(node, ast.Call)]
    for call in sorted(calls, key=lambda call: (call.lineno, call.col_offset)):
        match call.func:
            case ast.Attribute(ast.Name(name) as owner, "enter") if name == step:
                understood.add(owner)
            case ast.Attribute(ast.Name(name) as owner, method) if name == step and method in _KINDS:
                understood.add(owner)
                keywords = {keyword.arg: keyword.value for keyword in call.keywords}
                has_undo = None in keywords or _may_be_set(keywords.get("rollback"))
                found.has_secrets |= _may_be_set(keywords.get("sensitive"))
                found.may_have_secrets |= found.has_secrets or None in keywords
                for text, is_pattern in _spellings(call.args[0] if call.args else keywords.get("name")):
                    found.complete &= not is_pattern
                    if text.strip("* " if is_pattern else None):
                        found.steps.append(WrittenStep(text, is_pattern, _KINDS[method], has_undo))
    unexplained = {node.id for node in nodes if isinstance(node, ast.Name) and node not in understood}
    if not unexplained.isdisjoint((step, *_REFLECTION)):
        found.complete, found.may_have_secrets = False, True
    return found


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
