"""The classes that `except` clauses name. The source may be missing or stale, so this reads bytecode."""

import dis
from collections.abc import Iterator
from functools import lru_cache, reduce
from traceback import walk_tb
from types import CodeType, FrameType

from nbsaga._checker.source import is_the_users
from nbsaga._engine import ConfigError, InjectedError, StepState, StepTimeoutError, TerminatedError

_NAMES = ("LOAD_GLOBAL", "LOAD_NAME", "LOAD_DEREF", "LOAD_FAST")
_ATTRIBUTES = ("LOAD_ATTR", "LOAD_METHOD")
_BETWEEN = ("BUILD_TUPLE", "EXTENDED_ARG", "PUSH_NULL")


def classes_caught(step: StepState, end: BaseException | None) -> list[type[Exception]]:
    """Those of the functions that the step's error passed through, or the error that then ended the run."""
    errors = [error for error in (step.action.error, end) if error is not None]
    found: dict[type[Exception], None] = {}
    for frame, line in (place for error in errors for place in walk_tb(error.__traceback__)):
        if is_the_users(frame.f_code.co_filename) or "step" in frame.f_code.co_varnames[:1]:
            for last_line, names in _clauses(frame.f_code):
                if line <= last_line:
                    found.update(dict.fromkeys(_classes(frame, names)))
    impossible = [ConfigError, TerminatedError] + [StepTimeoutError] * (step.action.policy.timeout is None)
    return [kind for kind in found if kind not in impossible and not issubclass(InjectedError, kind)]


@lru_cache(maxsize=64)
def _clauses(code: CodeType) -> list[tuple[float, list[str]]]:
    """Each dotted name in an `except` or a `suppress(...)`, with the last line whose errors it may catch."""
    found: list[tuple[float, list[str]]] = []
    loaded: list[list[str]] = []
    for op in dis.get_instructions(code):
        if op.opname.startswith(_NAMES):
            loaded += [[name] for name in (op.argval if isinstance(op.argval, tuple) else [op.argval])]
        elif op.opname in _ATTRIBUTES and loaded:
            loaded[-1].append(op.argval)
        elif op.opname not in _BETWEEN:
            if op.opname in ("CHECK_EXC_MATCH", "CHECK_EG_MATCH"):
                found += [(op.positions and op.positions.lineno or 0, names) for names in loaded]
            elif loaded and loaded[0][-1] == "suppress":
                found += [(float("inf"), names) for names in loaded[1:]]
            loaded = []
    return found


def _classes(frame: FrameType, names: list[str]) -> Iterator[type[Exception]]:
    scopes = frame.f_locals, frame.f_globals, frame.f_builtins
    try:
        named = reduce(getattr, names[1:], next(scope[names[0]] for scope in scopes if names[0] in scope))
    except Exception:  # a misspelt class, which the run itself shows
        return
    for kind in named if isinstance(named, tuple) else [named]:
        if isinstance(kind, type) and issubclass(kind, Exception):
            yield kind
