"""Tell which globals were rebound under a run's handlers, so that a later rollback undoes the right thing."""

from collections.abc import Callable, Iterable
from functools import partial
from types import FunctionType, MethodType, ModuleType
from typing import Any, TypeAlias

from nbsaga._engine.scopes import scope_of

Snapshot: TypeAlias = dict[tuple[int, str], object]
_MISSING = object()


def snapshot(handlers: Iterable[Callable[..., object]]) -> Snapshot:
    """Note the globals that these handlers read."""
    found: Snapshot = {}
    seen = set()
    todo: list[Any] = list(handlers)
    for value in todo:
        if id(value) in seen:
            continue
        seen.add(id(value))
        if type(value) is MethodType:
            todo.append(value.__func__)
        elif type(value) is partial:
            todo += (value.func, *value.args, *value.keywords.values())
        elif type(value) is FunctionType:
            names = value.__globals__
            for name in scope_of(value.__code__).globals.read:
                read = found[id(names), name] = names.get(name, _MISSING)
                if type(read) is FunctionType and read.__globals__ is names:
                    todo.append(read)
    return found


def rebound(before: Snapshot, handlers: Iterable[Callable[..., object]]) -> list[str]:
    """The names of the globals that these handlers read as data, and that were rebound since `before`."""
    return sorted(
        key[1]
        for key, new in snapshot(handlers).items()
        if (old := before.get(key, _MISSING)) is not _MISSING
        and old is not new
        and not isinstance(old, FunctionType | type | ModuleType)
    )
