"""A step's retries and timeout: the dict that users write, and the policy that it is parsed into."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Collection, Mapping
from contextlib import suppress
from dataclasses import dataclass
from operator import index
from types import UnionType
from typing import Any, Literal, NotRequired, TypeAlias, TypedDict, cast, get_args

from nbsaga._engine.callables import HasContext, Passing, how_to_pass_ctx
from nbsaga._engine.durations import LONGEST, Duration, nanoseconds
from nbsaga._engine.errors import ConfigError, InjectedError, StepTimeoutError, did_you_mean
from nbsaga._engine.limits import MAX_RETRIES


class RetryConfig(TypedDict):
    """How often to retry (`limit`), and how long to wait: `delay`, grown by `backoff`, up to `max_delay`.

    `on` limits the retries to some errors: a class, a tuple of classes, or a function of the error.
    """

    limit: int
    delay: NotRequired[Duration | Callable[..., Duration]]
    backoff: NotRequired[Literal["constant", "linear", "exponential"]]
    max_delay: NotRequired[Duration | None]
    on: NotRequired[
        type[Exception] | tuple[type[Exception], ...] | UnionType | Callable[[Any], object] | None
    ]


class StepConfig(TypedDict, total=False):
    """The `retries` and the `timeout` (per attempt) of an action or a handler. The default is neither."""

    retries: int | RetryConfig
    timeout: Duration | None


Config: TypeAlias = StepConfig

_KEYS = frozenset({"retries", "timeout"})
_RETRY_DEFAULTS: dict[str, Any] = {"limit": 0, "delay": 1, "backoff": "exponential", "max_delay": None}
_RETRY_KEYS = frozenset({*_RETRY_DEFAULTS, "on"})
_GROWTH: dict[str, Callable[[int], int]] = {
    "constant": lambda failures: 1,
    "linear": lambda failures: failures,
    "exponential": lambda failures: 1 << min(failures - 1, 64),
}


class Retries:
    __slots__ = ("_delay", "_growth", "_longest", "_on", "_passing", "_what", "limit", "written")

    def __init__(self, retries: object, owner: str) -> None:
        if type(retries) is dict or isinstance(retries, Mapping):
            _check_keys(retries, _RETRY_KEYS, f"'retries' in {owner}")
            if "limit" not in retries:
                raise ConfigError(f"'retries' in {owner} has no 'limit'. Write: {{\"limit\": 3, ...}}")
            self.written = written = {**_RETRY_DEFAULTS, **retries}
        else:
            self.written = written = {**_RETRY_DEFAULTS, "limit": retries}
        self.limit = whole_number(written["limit"], f"the retry limit in {owner}", 0, MAX_RETRIES)
        self._growth = _GROWTH[one_of(written["backoff"], _GROWTH, f"'backoff' in {owner}")]
        cap = written["max_delay"]
        self._longest = LONGEST if cap is None else nanoseconds(cap, f"'max_delay' in {owner}")
        self._on = None if (on := written.get("on")) is None else _test_of_errors(on, f"'on' in {owner}")
        self._what = f"'delay' in {owner}"
        self._passing: Passing | None = None
        self._delay = written["delay"]
        if inspect.iscoroutinefunction(self._delay):
            raise ConfigError(f"{self._what} is an async function. Write a plain one: lambda ctx: ...")
        if callable(self._delay):
            self._passing = how_to_pass_ctx(self._delay, "delay", owner)
        else:
            self._delay = nanoseconds(self._delay, self._what)

    def are_for(self, error: BaseException) -> bool:
        # A fault that names no error stands for any, or a check would pass a step that is not safe to retry.
        stands_for_any = isinstance(error, InjectedError | StepTimeoutError) and error.injected
        # Nor can `on` know the error that is made for a failure which a handler has returned.
        stands_for_any |= "stands_for_a_result" in vars(error)
        return self._on is None or stands_for_any or bool(self._on(error))

    def wait_after(self, failures: int, failed: HasContext) -> int:
        delay: int = self._delay
        if self._passing is not None:
            delay = nanoseconds(self._passing(self._delay, failed), f"the result of {self._what}")
        return min(delay * self._growth(failures), self._longest)


@dataclass(frozen=True, slots=True)
class Policy:
    retries: Retries
    timeout: int | None = None
    written_timeout: Any = None

    def overridden(self, config: object, owner: str) -> Policy:
        """This policy, with the keys that `config` gives replaced. `owner` names the config in errors."""
        if type(config) is not dict and not isinstance(config, Mapping):
            raise ConfigError(
                f'{owner} is {config!r:.80}, not a dict. Write: {{"retries": 3, "timeout": "30 seconds"}}'
            )
        _check_keys(config, _KEYS, owner)
        retries = Retries(config["retries"], owner) if "retries" in config else self.retries
        if "timeout" not in config:
            return Policy(retries, self.timeout, self.written_timeout)
        written = config["timeout"]
        timeout = None if written is None else nanoseconds(written, f"'timeout' in {owner}")
        if timeout == 0:
            raise ConfigError(f"'timeout' in {owner} is zero. Write a longer one, or None for no timeout.")
        return Policy(retries, timeout, written)

    def as_config(self) -> dict[str, Any]:
        return {"retries": dict(self.retries.written), "timeout": self.written_timeout}


def _test_of_errors(on: Any, what: str) -> Callable[[BaseException], object]:
    classes = tuple(on) if isinstance(on, tuple | list) else get_args(on) or (on,)
    if classes and all(isinstance(each, type) and issubclass(each, Exception) for each in classes):
        return lambda error: isinstance(error, classes)
    if callable(on) and not isinstance(on, type):
        with suppress(TypeError):
            inspect.signature(on).bind(None)
            if not inspect.iscoroutinefunction(on):
                return cast("Callable[[BaseException], object]", on)
    raise ConfigError(
        f"{what} is {on!r:.80}. Write an exception class, a tuple of them, or a plain function of the error: "
        "lambda error: ..."
    )


def whole_number(value: Any, what: str, least: int, most: int | None = None) -> int:
    if hasattr(value, "__index__") and not isinstance(value, bool):
        number = index(value)
        if least <= number and (most is None or number <= most):
            return number
    negative = ", which is negative" if isinstance(value, int | float) and value < 0 <= least else ""
    allowed = f"of {least} or more" if most is None else f"from {least} to {most:,}"
    raise ConfigError(f"{what} is {value!r:.80}{negative}. Write a whole number {allowed}.")


def one_of(value: object, choices: Collection[str], what: str) -> str:
    choice = fold(value) if isinstance(value, str) else ""
    if choice in choices:
        return choice
    listed = ", ".join(map(repr, choices))
    raise ConfigError(f"{what} is {value!r:.80}.{did_you_mean(value, choices)} Write one of {listed}.")


def fold(word: str) -> str:
    """One spelling for "Lost Reply", "lost_reply" and "lost-reply"."""
    return "-".join(word.casefold().replace("_", " ").split())


def _check_keys(config: Mapping[Any, object], known: Collection[str], owner: str) -> None:
    for key in config:
        if key not in known:
            misplaced = key in _RETRY_KEYS
            hint = f" Put {key!r} inside 'retries'." if misplaced else did_you_mean(key, known)
            listed = ", ".join(map(repr, sorted(known)))
            raise ConfigError(f"{owner} has the unknown key {key!r:.80}.{hint} Its keys are {listed}.")


NO_RETRIES_NO_TIMEOUT = Policy(Retries(0, "the default config"))
