"""What a replay cannot bring back: values made from the time or at random, and what an action has filled."""

import ast
import dis
import linecache
from collections.abc import Iterator
from functools import lru_cache
from itertools import pairwise, repeat
from types import CodeType, FunctionType
from typing import Any

from nbsaga._engine import StepState, variables_of

_CLOCKS = {"now", "utcnow", "today", "time", "time_ns", "strftime", "monotonic", "perf_counter"}
_DICE = {"uuid1", "uuid4", "uuid7", "token_hex", "token_urlsafe", "urandom", "mkdtemp"}
_DICE |= {"random", "randint", "randrange", "getrandbits", "choice", "choices", "sample"}
_ADDING = {"append", "extend", "insert", "add", "update", "setdefault"}


@lru_cache(maxsize=1024)
def made_anew(code: CodeType, path: str) -> frozenset[str]:
    """The names to which the code's file or cell gives a value that comes from the time, or from chance."""
    return _made_anew_in("".join(linecache.getlines(path)))


@lru_cache(maxsize=64)
def _made_anew_in(source: str) -> frozenset[str]:
    try:
        nodes = list(ast.walk(ast.parse(source)))
    except (SyntaxError, ValueError):
        return frozenset()
    sources: list[tuple[str, set[str]]] = []
    for node in nodes:
        if isinstance(node, ast.Assign | ast.AnnAssign) and node.value is not None:
            targets = node.targets if isinstance(node, ast.Assign) else [node.target]
            sources += [pair for target in targets for pair in _assigned(target, node.value)]
        elif isinstance(node, ast.FunctionDef):
            returns = [each for each in ast.walk(node) if isinstance(each, ast.Return)]
            sources += [(node.name, set(_inputs(each))) for each in returns]
    found = {f"{name}()" for name in _CLOCKS | _DICE}
    while more := {name for name, inputs in sources if inputs & found} - found:
        found |= more
    return frozenset(found)


def _assigned(target: ast.expr, value: ast.expr) -> Iterator[tuple[str, set[str]]]:
    if isinstance(target, ast.Name):
        yield target.id, set(_inputs(value))
    elif isinstance(target, ast.Tuple):
        values = value.elts if isinstance(value, ast.Tuple) else repeat(value)
        for each, its_value in zip(target.elts, values, strict=False):
            yield from _assigned(each, its_value)


def _inputs(node: ast.AST) -> Iterator[str]:
    """The variables that an expression reads, and what it calls, as "now()". A step's output is recorded."""
    if isinstance(node, ast.Name):
        yield node.id
    elif isinstance(node, ast.Call):
        name = getattr(node.func, "attr", None) or getattr(node.func, "id", "")
        # `time.strftime(format)` reads the clock, and `day.strftime(format)` does not.
        if name != "strftime" or ast.unparse(node.func) in ("strftime", "time.strftime"):
            yield f"{name}()"
    for child in () if isinstance(node, ast.Await | ast.Lambda) else ast.iter_child_nodes(node):
        yield from _inputs(child)


class Filled:
    """The workflow's own lists, dicts and sets that recorded actions hold. A replay leaves them unfilled."""

    def __init__(self) -> None:
        # By their ids, which stay theirs while they are held here.
        self._held: dict[int, object] = {}
        self._readers: list[tuple[StepState, str, object]] = []

    def note(self, step: StepState) -> None:
        """Of a step whose action was called in another process."""
        acted_on = list(_collections(step, step.action.function))
        self._held.update({id(value): value for _, value, _ in acted_on})
        filled = {id(value) for _, value, uses in acted_on if "add" in uses}
        for name, value, uses in _collections(step, step.undo and step.undo.function):
            if "read" in uses and id(value) in filled:
                _doubt(step, name)
            elif "read" in uses:
                self._readers.append((step, name, value))

    def replay_ended(self, params: list[object]) -> None:
        """One that is still empty may have been filled by any action that holds it, or by what that calls."""
        for step, name, value in self._readers:
            if not value and id(value) in self._held and not any(value is each for each in params):
                _doubt(step, name)


def _doubt(step: StepState, name: str) -> None:
    step.doubt = (
        f"it reads {name!r}, and what an action put there was lost with its process. "
        "Return that from the action, and read ctx.output"
    )


def _collections(step: StepState, root: object) -> Iterator[tuple[str, object, frozenset[str]]]:
    """Those of the workflow's own that a function or its local helpers hold, and how they use each."""
    outside = getattr(getattr(step.scope.definition.workflow, "__code__", None), "co_freevars", ())
    found: list[Any] = [root]
    for function in found:
        for name, value in variables_of(function)[0].items() if isinstance(function, FunctionType) else ():
            if name not in outside and isinstance(value, list | dict | set):
                yield name, value, _uses(function.__code__, name)
            elif name not in outside and isinstance(value, FunctionType) and value not in found:
                found.append(value)


@lru_cache(maxsize=1024)
def _uses(code: CodeType, name: str) -> frozenset[str]:
    """Whether the code does "add" to the variable, or "read" it, or both."""
    ops = [op for op in dis.get_instructions(code) if op.opname != "EXTENDED_ARG"]
    uses: set[str] = set()
    for at, (op, following) in enumerate(pairwise(ops)):
        if op.opname.startswith(("LOAD_DEREF", "LOAD_FAST")) and op.argval == name:
            is_method = following.opname in ("LOAD_ATTR", "LOAD_METHOD") and following.argval in _ADDING
            is_store = any(each.opname == "STORE_SUBSCR" for each in ops[at + 2 : at + 3])
            uses.add("add" if is_method or is_store else "read")
    nested = [each for each in code.co_consts if isinstance(each, CodeType) and name in each.co_freevars]
    return frozenset(uses.union(*(_uses(each, name) for each in nested)))


def is_result_dropped(code: CodeType, offset: int) -> bool:
    """Whether the `await` at this offset is a statement of its own."""
    waiting = ("SEND", "YIELD_VALUE", "RESUME", "JUMP_BACKWARD_NO_INTERRUPT", "CLEANUP_THROW", "END_SEND")
    later = (op.opname for op in dis.get_instructions(code) if op.offset > offset)
    return next((name for name in later if name not in waiting), "") == "POP_TOP"
