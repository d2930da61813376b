"""Finding a function that a handler keeps where pinning cannot follow: in a list, a dict or an object.

Such a holder cannot be copied, since the handler may need to change it. So the step is refused.
"""

from collections import deque
from collections.abc import Iterable, Iterator
from functools import partial
from gc import get_referents, is_tracked
from itertools import islice
from types import FrameType, FunctionType, MethodType, ModuleType
from typing import Any
from weakref import WeakSet

from nbsaga._engine.lexical import Scope, arguments, contents, scope_of

# So that a step costs no more for holding a large world. What a loop has just stored is a collection's newest.
_MOST_OBJECTS = 300
_NEWEST_ITEMS = 30
_OTHERS_BUSINESS = ("nbsaga", "asyncio", "_asyncio", "logging")

# Pinned helpers, which an action may well store.
COPIES: WeakSet[FunctionType] = WeakSet()


def may_be_kept(scope: Scope, *passed: object) -> bool:
    """Whether a function that reads one of the scope's loop variables may be elsewhere than among `passed`."""
    scope.loop_readers = [reader for reader in scope.loop_readers if not is_accounted_for(reader)]
    codes = [getattr(function, "__code__", None) for function in passed]
    return any(reader.code() not in codes for reader in scope.loop_readers)


def is_accounted_for(reader: Scope) -> bool:
    """It is a lambda that steps are given, or a pinned copy makes it, and so hands it pinned variables."""
    if reader.was_copied and reader.is_lambda:
        return True
    outer = reader.parent
    while outer is not None and not outer.was_copied:
        outer = outer.parent
    return outer is not None


def kept_functions(handler: object, namespace: dict[str, Any]) -> Iterator[tuple[FunctionType, object]]:
    """The closures near a handler that pinning does not reach, each with the first holder that hides it."""
    found: list[tuple[object, object]] = [(handler, None)]
    seen = {id(handler)}
    for value, holder in islice(found, _MOST_OBJECTS):
        if type(value) is FunctionType and holder is not None and value.__closure__ and value not in COPIES:
            yield value, holder
        if holder is None and type(value) not in (FunctionType, MethodType, partial):
            holder = value
        for part, its_holder in _parts(value, holder, namespace):
            if is_tracked(part) and id(part) not in seen:
                seen.add(id(part))
                found.append((part, its_holder))


def _parts(value: Any, holder: object, namespace: dict[str, Any]) -> Iterable[tuple[object, object]]:
    kind = type(value)
    parts: Iterable[object]
    if kind is FunctionType:
        parts = [*map(contents, value.__closure__ or ()), *arguments(value)]
        if value.__globals__ is namespace:
            names = scope_of(value.__code__).globals.read
            return [
                *((part, holder) for part in parts),
                *((namespace.get(n), namespace if holder is None else holder) for n in names),
            ]
    elif kind is partial:
        parts = (value.func, *arguments(value))
    elif issubclass(kind, dict):
        parts = islice(reversed(dict.values(value)), _NEWEST_ITEMS)
    elif kind in (list, tuple, deque):
        parts = islice(reversed(value), _NEWEST_ITEMS)
    elif issubclass(kind, set | frozenset):
        parts = islice(value, _NEWEST_ITEMS)
    elif issubclass(kind, type):
        parts = vars(value).values() if "<locals>" in value.__qualname__ else ()
    elif (
        issubclass(kind, ModuleType | FrameType) or str(kind.__module__).partition(".")[0] in _OTHERS_BUSINESS
    ):
        parts = ()
    else:
        parts = get_referents(value)[-_MOST_OBJECTS:]
    return [(part, holder) for part in parts]
