"""Which variables come from the time or from chance. Only the source tells them from settings, which may differ."""

import ast
import linecache
from collections.abc import Iterator
from functools import lru_cache
from itertools import repeat
from types import CodeType

_CLOCKS = {"now", "utcnow", "today", "time", "time_ns", "strftime", "monotonic", "perf_counter"}
_DICE = {"uuid1", "uuid4", "uuid7", "token_hex", "token_urlsafe", "urandom", "mkdtemp"}
_DICE |= {"random", "randint", "randrange", "getrandbits", "choice", "choices", "sample"}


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
