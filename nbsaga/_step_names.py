"""The steps that a workflow's source names, read without running any of it."""

from __future__ import annotations

import ast
import builtins
import inspect
import re
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from functools import partial
from types import FunctionType
from typing import Any, NamedTuple

from nbsaga._engine import StepKind, literals_of, variables_of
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
    """`complete` is true only if every step that the workflow can start is among `names`, or is a called saga's."""

    steps: list[WrittenStep] = field(default_factory=list)
    complete: bool = True
    may_call_sagas: bool = False
    # Whether the source marks a step as sensitive, and whether code that was not read could.
    has_secrets: bool = False
    may_have_secrets: bool = False
    literals: set[object] = field(default_factory=set)

    @property
    def names(self) -> list[str]:
        return list(dict.fromkeys(step.name for step in self.steps if not step.is_pattern))


def read_steps(saga: Saga[..., Any]) -> StepNames:
    """The steps that a saga's workflow names, by their full names and in source order.

    With them are those of the functions that it passes `step` to, and of the sagas that it calls.
    """
    reader = _Reader()
    reader.read_saga(saga, _Prefix())
    return reader.found


def read_cell(tree: ast.AST, namespace: Mapping[str, Any]) -> StepNames:
    """The same for top-level code, whose `step` is a global."""
    reader = _Reader()
    assigned = {
        node.id for node in ast.walk(tree) if isinstance(node, ast.Name) and type(node.ctx) is ast.Store
    }
    reader.read_tree(tree, "step", lambda name: None if name in assigned else namespace.get(name), _Prefix())
    return reader.found


class _Prefix(NamedTuple):
    """What the scopes around a step put before its name."""

    text: str = ""
    is_pattern: bool = False

    def within(self, name: str, is_pattern: bool) -> _Prefix:
        return _Prefix(f"{self.text}{name}/", self.is_pattern or is_pattern)


class _Reader:
    def __init__(self) -> None:
        self.found = StepNames()
        # The functions that are being read, and those that have been.
        self._reading: set[object] = set()
        self._visited: set[tuple[object, str, _Prefix]] = set()

    def lose_track(self) -> None:
        self.found.complete, self.found.may_have_secrets = False, True

    def read_saga(self, saga: Saga[..., Any], prefix: _Prefix) -> None:
        workflow = saga._definition.workflow
        parameter = next(iter(inspect.signature(workflow).parameters.values()))
        self._read(workflow.func if isinstance(workflow, partial) else workflow, parameter.name, prefix)
        if parameter.kind == parameter.VAR_POSITIONAL:
            self.lose_track()

    def _read(self, function: Any, step: str, prefix: _Prefix) -> None:
        if hasattr(function, "__wrapped__"):  # a decorator sees `step` too
            self.lose_track()
            function = inspect.unwrap(function)
        if function in self._reading or (function, step, prefix) in self._visited:
            return
        self._visited.add((function, step, prefix))
        self._reading.add(function)
        if (tree := getattr(function, "__nbsaga_tree__", None) or self._parse(function)) is not None:
            self.read_tree(tree, step, partial(_value_of, function), prefix)
        self._reading.remove(function)

    def read_tree(self, tree: ast.AST, step: str, value_of: Callable[[str], object], prefix: _Prefix) -> None:
        nodes = list(ast.walk(tree))
        self.found.literals |= {node.value for node in nodes if isinstance(node, ast.Constant)}
        # `step`, and what `step.scope(...) as` gives.
        steps = {step}
        understood: set[ast.AST] = set()
        prefixes: dict[ast.AST, _Prefix] = {}
        in_steps: set[ast.AST] = set()
        for block in (node for node in nodes if isinstance(node, ast.AsyncWith)):
            for item in block.items:
                if (owner := _owner(item.context_expr, steps, "scope")) is not None:
                    understood.add(owner)
                    inner = self._enter_scope(item.context_expr, prefixes.get(block, prefix))
                    prefixes |= dict.fromkeys(ast.walk(block), inner)
                    if isinstance(item.optional_vars, ast.Name):
                        steps.add(item.optional_vars.id)
                        understood.add(item.optional_vars)
        defined = {node.name for node in nodes if isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef)}
        calls = [node for node in nodes if isinstance(node, ast.Call)]
        for call in sorted(calls, key=lambda call: (call.lineno, call.col_offset)):
            here = prefixes.get(call, prefix)
            name = call.func.id if isinstance(call.func, ast.Name) else None
            called = None if name is None else value_of(name)
            if (owner := _owner(call, steps, *_KINDS, "enter", "commit")) is not None:
                understood.add(owner)
                if isinstance(call.func, ast.Attribute) and call.func.attr in _KINDS:
                    self._read_step(call, _KINDS[call.func.attr], here)
                    # A saga that an action calls is a run of its own.
                    if not any(isinstance(node, ast.Await) for node in ast.walk(call)):
                        in_steps.update(ast.walk(call))
            elif isinstance(called, FunctionType):
                understood.update(self._follow(call, steps, called, here))
            elif isinstance(called, Saga) and call not in in_steps:
                is_complete = self.found.complete
                self.read_saga(called, here.within(called.name, False))
                # What was missed there has a slash in its name.
                self.found.complete = is_complete
            # A function that is written outside a scope may be called inside it.
            self.found.complete &= here == prefix or name not in defined
            is_known = call in in_steps or _owner(call, steps) or (called is None and name in vars(builtins))
            self.found.may_call_sagas |= not is_known
        unexplained = {node.id for node in nodes if isinstance(node, ast.Name) and node not in understood}
        if not unexplained.isdisjoint((*steps, *_REFLECTION)):
            self.lose_track()

    def _enter_scope(self, call: ast.expr, prefix: _Prefix) -> _Prefix:
        assert isinstance(call, ast.Call)
        name = next(iter([*call.args, *(keyword.value for keyword in call.keywords)]), None)
        if not _may_be_set(name):
            return prefix
        (text, is_pattern), *others = _spellings(name)
        return prefix.within("*", True) if others else prefix.within(text, is_pattern)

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

    def _read_step(self, call: ast.Call, kind: StepKind, prefix: _Prefix) -> None:
        found = self.found
        keywords = {keyword.arg: keyword.value for keyword in call.keywords}
        has_undo = None in keywords or _may_be_set(keywords.get("rollback"))
        found.has_secrets |= _may_be_set(keywords.get("sensitive"))
        found.may_have_secrets |= found.has_secrets or None in keywords
        for text, is_pattern in _spellings(call.args[0] if call.args else keywords.get("name")):
            found.complete &= not (is_pattern or prefix.is_pattern)
            if text.strip("* " if is_pattern else None):
                found.steps.append(
                    WrittenStep(prefix.text + text, is_pattern or prefix.is_pattern, kind, has_undo)
                )

    def _follow(
        self, call: ast.Call, steps: set[str], helper: FunctionType, prefix: _Prefix
    ) -> Iterator[ast.AST]:
        """Read a function that is given `step`, and give the arguments that this explains."""
        if any(isinstance(argument, ast.Starred) for argument in call.args):
            return
        code = helper.__code__
        named = code.co_varnames[: code.co_argcount + code.co_kwonlyargcount]
        arguments: dict[str | None, ast.expr] = dict(zip(named[: code.co_argcount], call.args, strict=False))
        arguments |= {keyword.arg: keyword.value for keyword in call.keywords}
        for parameter, argument in arguments.items():
            if isinstance(argument, ast.Name) and argument.id in steps and parameter in named:
                # The helper's name may be bound to another function by the time of the run.
                self.found.complete = False
                self._read(helper, parameter, prefix)
                yield argument


def _owner(call: ast.AST, steps: set[str], *methods: str) -> ast.Name | None:
    """The `step` of a call of one of these methods of it, or of any."""
    match call:
        case ast.Call(ast.Attribute(ast.Name(name) as owner, method)) if name in steps:
            return owner if method in methods or not methods else None
    return None


def _value_of(function: Any, name: str) -> object:
    """What a name in the function means before it has run: a global, or a saga that its closure holds."""
    code = function.__code__
    if name in code.co_freevars:
        held = variables_of(function)[0].get(name) if isinstance(function, FunctionType) else None
        return held if isinstance(held, Saga) else None
    return None if name in (*code.co_varnames, *code.co_cellvars) else function.__globals__.get(name)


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
