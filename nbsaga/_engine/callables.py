"""Which callables can be an action or a handler, and how each takes its `ctx`."""

import inspect
from collections.abc import Callable, Coroutine, Hashable
from functools import partial
from types import BuiltinFunctionType, CoroutineType, FunctionType, MethodType
from typing import Any, Literal, Protocol, TypeAlias

from nbsaga._engine.errors import ConfigError


class HasContext(Protocol):
    def make_ctx(self) -> object: ...


Passing: TypeAlias = Callable[[Callable[..., Any], HasContext], Any]
Role: TypeAlias = Literal["action", "before", "rollback", "delay"]


def without_ctx(function: Callable[..., Any], attempt: HasContext) -> Any:
    return function()


def by_position(function: Callable[..., Any], attempt: HasContext) -> Any:
    return function(attempt.make_ctx())


def by_keyword(function: Callable[..., Any], attempt: HasContext) -> Any:
    return function(ctx=attempt.make_ctx())


# Reading a signature costs several times as much as a whole step.
_by_shape: dict[Hashable, Passing] = {}
_MOST_SHAPES = 4096


def how_to_pass_ctx(function: Any, role: Role, owner: str) -> Passing:
    """Raise `ConfigError` unless the engine can call `function`. `owner` is its step's name, or a config."""
    shape = _shape(function)
    passing = _by_shape.get(shape)
    if passing is None:
        passing = _read_signature(function, role, owner)
        if len(_by_shape) >= _MOST_SHAPES:
            _by_shape.clear()
        if shape is not None:
            _by_shape[shape] = passing
    return passing


def discard_coroutines(*values: object) -> None:
    """Spare the user a "never awaited" warning on top of the error that explains it."""
    for value in values:
        if isinstance(value, Coroutine):
            value.close()


def _shape(function: Any) -> Any:
    """What decides a callable's signature, or None if that is not cheaply known."""
    kind = type(function)
    if kind is FunctionType:
        if function.__dict__:
            inner = _shape(function.__wrapped__) if function.__dict__.keys() == {"__wrapped__"} else None
            return inner and (inner, function.__code__)
        defaults, keywords = function.__defaults__, function.__kwdefaults__
        if defaults is None and keywords is None:
            return function.__code__
        unset = [default is None for default in defaults or ()]
        return function.__code__, *unset, keywords and (*keywords, keywords.get("ctx") is None)
    if kind is MethodType:
        inner, bound = _shape(function.__func__), (1,)
    elif kind is partial:
        inner, bound = _shape(function.func), (len(function.args), *function.keywords)  # type: ignore[assignment]
    elif kind is BuiltinFunctionType:
        return function.__module__, function.__qualname__
    elif callable(function) and type(kind.__call__) is FunctionType and not hasattr(function, "__wrapped__"):
        inner, bound = _shape(kind.__call__), (1,)
    else:
        return None
    return inner and (inner, bound)


def _takes_a_positional(function: Any) -> bool:
    """A decorator's wrapper shows the signature of what it wraps, but may take keywords alone."""
    try:
        inspect.signature(function, follow_wrapped=False).bind_partial(None)
    except (TypeError, ValueError) as error:
        return isinstance(error, ValueError)
    return True


def _read_signature(function: Any, role: Role, owner: str) -> Passing:
    whose = f"'delay' in {owner}" if role == "delay" else f"the {role} of step {owner!r}"
    prefix = {"action": f"step.do({owner!r}, ", "delay": '"delay": '}.get(role, f"{role}=")
    suffix = ")" if role == "action" else ""
    if not callable(function):
        called = function.__name__ if isinstance(function, CoroutineType) else "fn"
        what = "a coroutine" if isinstance(function, CoroutineType) else f"of type {type(function).__name__}"
        raise ConfigError(
            f"{whose} is {'None' if function is None else what}, which is not callable: "
            f"pass the function itself, not the result of calling it.\n"
            f"Write: {prefix}lambda: {called}(...){suffix}"
        )
    try:
        parameters = inspect.signature(function).parameters
    except ValueError:  # some builtins have no signature
        return without_ctx
    passing: Passing = without_ctx
    for position, (name, parameter) in enumerate(parameters.items()):
        if parameter.kind in (parameter.VAR_POSITIONAL, parameter.VAR_KEYWORD):
            continue
        required = parameter.default is parameter.empty
        if name == "ctx" and (required or parameter.default is None):
            is_out_of_reach = position and parameter.kind is parameter.POSITIONAL_ONLY
            if name not in getattr(function, "keywords", ()) and not is_out_of_reach:
                first = position == 0 and parameter.kind is not parameter.KEYWORD_ONLY
                passing = by_position if first and _takes_a_positional(function) else by_keyword
        elif required:
            noun = {
                "action": "an action",
                "before": "a `before`",
                "rollback": "a handler",
                "delay": "a delay function",
            }[role]
            body = "...ctx.output..." if role == "rollback" else f"fn({name}=...)"
            raise ConfigError(
                f"{whose} takes {name!r}, but {noun} takes nothing or 'ctx'.\n"
                f"Write: {prefix}lambda ctx: {body}{suffix}"
            )
    return passing
