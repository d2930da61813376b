"""What `check` and `sample` were asked for, checked before anything runs."""

from collections.abc import Callable, Iterable, Mapping
from inspect import signature
from math import inf
from typing import Any, TypeAlias, cast

from nbsaga._checker.worlds import Observe, Setup
from nbsaga._engine import (
    KINDS,
    SECOND,
    ConfigError,
    Duration,
    Faults,
    Kind,
    check_name,
    discard_coroutines,
    nanoseconds,
    one_of,
    parse_faults,
    whole_number,
)
from nbsaga._run import Run
from nbsaga._saga import Saga

Invariant: TypeAlias = Callable[[Any, Run[Any]], Any]


class Options:
    def __init__(
        self,
        saga: Saga[..., Any],
        setup: Setup,
        observe: Observe | None,
        invariant: Invariant | None,
        events: Mapping[str, Any] | None,
        max_faults: int,
        kinds: str | Iterable[str] | None,
        accept: Faults,
        max_time: Duration | None,
        hang_after: Duration | None,
    ) -> None:
        self.events = check_common(saga, setup, events)
        if observe is None and invariant is None:
            raise ConfigError(
                "check has nothing to judge a run by, so it could prove nothing. Pass observe=lambda world: ..., "
                "which returns the state that a rollback must restore, or invariant=lambda world, run: ..."
            )
        if observe is not None:
            _check_callable(observe, "observe", "world")
        if invariant is not None:
            _check_callable(invariant, "invariant", "world", "run")
        self.saga = saga
        self.setup = setup
        self.observe = observe
        self.invariant = invariant
        self.max_faults = whole_number(max_faults, "max_faults", 1)
        self.late_needs_timeout = kinds is None
        self.kinds = KINDS if kinds is None else _kinds(kinds)
        self.accept = parse_faults(accept)
        self.max_time = _seconds(max_time, "max_time")
        self.hang_after = _seconds(hang_after, "hang_after")


def check_common(saga: object, setup: object, events: object) -> dict[str, Any]:
    """Give the events."""
    if not isinstance(saga, Saga):
        discard_coroutines(saga)
        raise TypeError(
            f"a {type(saga).__name__} is no saga. Decorate the workflow with @nbsaga.saga, and pass it uncalled."
        )
    _check_callable(setup, "setup")
    if not isinstance(events, Mapping | None):
        raise ConfigError(
            f'events is a {type(events).__name__}, not a dict. Write: events={{"type": payload}}'
        )
    for event_type in events or ():
        check_name(event_type, "an event's type")
    return dict(events or {})


def _check_callable(function: Any, name: str, *parameters: str) -> None:
    fix = f"Write: def {name}({', '.join(parameters)}): ..."
    if not callable(function):
        discard_coroutines(function)
        raise ConfigError(
            f"{name} is a {type(function).__name__}, not a function. It is called for every run, "
            f"so pass the function itself. {fix}"
        )
    try:
        signature(function).bind(*parameters)
    except ValueError:  # some builtins have no signature
        pass
    except TypeError:
        takes = " and ".join(map(repr, parameters)) or "no argument"
        raise ConfigError(f"{name} is called with {takes}, but its parameters do not fit. {fix}") from None


def _kinds(kinds: str | Iterable[str]) -> tuple[Kind, ...]:
    many = isinstance(kinds, Iterable) and not isinstance(kinds, str)
    chosen = {one_of(kind, KINDS, "a kind in kinds") for kind in (kinds if many else [cast(str, kinds)])}
    if not chosen:
        raise ConfigError(
            f"kinds is empty, so no fault would be tried. Leave it out, or choose from {KINDS}."
        )
    return tuple(kind for kind in KINDS if kind in chosen)


def _seconds(duration: Duration | None, name: str) -> float:
    if duration is None:
        return inf
    length = nanoseconds(duration, name)
    if not length:
        raise ConfigError(f"{name} is zero. Write a longer time, or None for no limit.")
    return length / SECOND
