"""What `check` and `sample` were asked for, checked before anything runs."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from inspect import signature
from math import inf
from typing import Any, TypeAlias

from nbsaga._checker.worlds import Observe, Setup
from nbsaga._engine import (
    KINDS,
    SECOND,
    ConfigError,
    Duration,
    Fault,
    Faults,
    Kind,
    check_name,
    discard_coroutines,
    make_error,
    nanoseconds,
    one_of,
    parse_faults,
    whole_number,
)
from nbsaga._run import Run
from nbsaga._saga import Saga

Invariant: TypeAlias = Callable[[Any, Run[Any]], Any]
Errors: TypeAlias = Exception | type[Exception] | Iterable[Exception | type[Exception]]
Concurrent: TypeAlias = bool | Sequence[Mapping[str, Any]]
# A schedule, and the faults of each of its two runs.
Replay: TypeAlias = tuple[str, Faults, Faults]


class Options:
    def __init__(self, given: Mapping[str, Any]) -> None:
        """`given` are the arguments of `check`, by name."""
        self.saga: Saga[..., Any] = given["saga"]
        self.setup: Setup = given["setup"]
        self.observe: Observe | None = given["observe"]
        self.invariant: Invariant | None = given["invariant"]
        self.events = check_common(self.saga, self.setup, given["events"])
        if self.observe is None and self.invariant is None:
            raise ConfigError(
                "check has nothing to judge a run by, so it could prove nothing. Pass observe=lambda world: ..., "
                "which returns the state that a rollback must restore, or invariant=lambda world, run: ..."
            )
        if self.observe is not None:
            _check_callable(self.observe, "observe", "world")
        if self.invariant is not None:
            _check_callable(self.invariant, "invariant", "world", "run")
        self.max_faults = whole_number(given["max_faults"], "max_faults", 1)
        self.late_needs_timeout = given["kinds"] is None
        self.kinds = KINDS if given["kinds"] is None else _kinds(given["kinds"])
        self.errors: list[Exception | type[Exception]] = _listed(given["errors"])
        for error in self.errors:
            make_error(error, "an item of errors")
        self.accept = parse_faults(given["accept"])
        self.rerun = _flag(given["rerun"], "rerun") and self.observe is not None
        self.pack = _flag(given["pack"], "pack")
        self.concurrent = given["concurrent"] is not False
        # What each of two runs has over the params that `setup` gives. A run alone is "A".
        self.params = _params(self.saga, given["concurrent"])
        self.replay = None if given["replay"] is None else _replay(given["replay"], self.concurrent)
        if self.concurrent and self.observe is None:
            raise ConfigError(
                "two runs at once are judged by the state that they leave, so `concurrent` needs `observe`. "
                "Pass observe=lambda world: ..."
            )
        self.max_time = _seconds(given["max_time"], "max_time")
        self.hang_after = _seconds(given["hang_after"], "hang_after")

    def accepts(self, fault: Fault) -> bool:
        """A lost reply covers an interrupt, since both leave the step's work done and the run failed."""
        return any(
            accepted.matches(fault.step)
            and accepted.phase == fault.phase
            and (accepted.kind == fault.kind or (accepted.kind, fault.kind) == ("lost-reply", "interrupt"))
            and (accepted.times in (None, fault.times))
            and accepted.occurrence in (None, fault.occurrence)
            and accepted.point in (None, fault.point)
            and (accepted.error is None or class_of(accepted.error) is class_of(fault.error))
            for accepted in self.accept
        )


def class_of(error: object) -> type:
    return error if isinstance(error, type) else type(error)


def _flag(value: object, name: str) -> bool:
    if not isinstance(value, bool):
        raise ConfigError(f"{name} is {value!r:.80}. Write True or False.")
    return value


def _listed(items: Any) -> list[Any]:
    return list(items) if isinstance(items, Iterable) and not isinstance(items, str | type) else [items]


def _params(saga: Saga[..., Any], concurrent: Any) -> dict[str, dict[str, Any]]:
    if isinstance(concurrent, bool):
        return {"A": {}, "B": {}}
    is_a_pair = isinstance(concurrent, Sequence) and len(concurrent) == 2
    if not (is_a_pair and all(isinstance(params, Mapping) for params in concurrent)):
        raise ConfigError(
            f"concurrent is {concurrent!r:.80}. Write True, or the params of each of two runs: "
            '[{"buyer": "ann"}, {"buyer": "bo"}]'
        )
    for params in concurrent:
        try:
            saga.__signature__.bind_partial(**params)
        except TypeError as mismatch:
            names = ", ".join(saga.__signature__.parameters) or "none"
            raise ConfigError(
                f"in concurrent, saga {saga.name!r} {mismatch}. Its params are {names}."
            ) from None
    return {"A": dict(concurrent[0]), "B": dict(concurrent[1])}


def _replay(replay: Any, is_concurrent: bool) -> tuple[str, tuple[Fault, ...], tuple[Fault, ...]]:
    match replay:
        case [str(schedule), first, second] if is_concurrent and schedule and set(schedule) <= {"A", "B"}:
            return schedule, parse_faults(first), parse_faults(second)
    raise ConfigError(
        f"replay is {replay!r:.80}. With `concurrent`, write a schedule and the faults of its two runs, "
        'as a race\'s `reproduce` does: replay=("ABBA", ["pay"], [])'
    )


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
    chosen = {one_of(kind, KINDS, "a kind in kinds") for kind in _listed(kinds)}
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
