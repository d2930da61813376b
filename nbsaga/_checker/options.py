"""What `check` and `sample` were asked for, checked before anything runs."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from inspect import signature
from math import inf
from typing import Any, TypeAlias, cast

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
    def __init__(
        self,
        saga: Saga[..., Any],
        *,
        setup: Setup,
        observe: Observe | None,
        invariant: Invariant | None,
        events: Mapping[str, Any] | None,
        max_faults: int,
        kinds: str | Iterable[str] | None,
        errors: Errors,
        accept: Faults,
        rerun: bool,
        concurrent: Concurrent,
        replay: Replay | None,
        pack: bool,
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
        self.errors = _errors(errors)
        self.accept = parse_faults(accept)
        self.rerun = _flag(rerun, "rerun") and observe is not None
        self.pack = _flag(pack, "pack")
        self.concurrent = concurrent is not False
        # What each of two runs has over the params that `setup` gives. A run alone is the first of them.
        self.params = _params(saga, concurrent)
        self.has_like_runs = concurrent is True
        self.replay = None if replay is None else _replay(replay, self.concurrent)
        if self.concurrent and observe is None:
            raise ConfigError(
                "two runs at once are judged by the state that they leave, so `concurrent` needs `observe`. "
                "Pass observe=lambda world: ..."
            )
        self.max_time = _seconds(max_time, "max_time")
        self.hang_after = _seconds(hang_after, "hang_after")

    def accepts(self, fault: Fault) -> bool:
        """A lost reply covers an interrupt, since both leave the step's work done and the run failed."""
        return any(
            accepted.matches(fault.step)
            and accepted.phase == fault.phase
            and (accepted.kind == fault.kind or (accepted.kind, fault.kind) == ("lost-reply", "interrupt"))
            and (accepted.times in (None, fault.times))
            and accepted.occurrence in (None, fault.occurrence)
            and accepted.point in (None, fault.point)
            and (accepted.error is None or _class_of(accepted.error) is _class_of(fault.error))
            for accepted in self.accept
        )


def _class_of(error: object) -> type:
    return error if isinstance(error, type) else type(error)


def _flag(value: object, name: str) -> bool:
    if not isinstance(value, bool):
        raise ConfigError(f"{name} is {value!r:.80}. Write True or False.")
    return value


def _errors(errors: Any) -> tuple[Exception | type[Exception], ...]:
    listed = (
        tuple(errors) if isinstance(errors, Iterable) and not isinstance(errors, str | type) else (errors,)
    )
    for error in listed:
        make_error(error, "an item of errors")
    return listed


def _params(saga: Saga[..., Any], concurrent: Any) -> tuple[dict[str, Any], dict[str, Any]]:
    if isinstance(concurrent, bool):
        return {}, {}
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
    return dict(concurrent[0]), dict(concurrent[1])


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
