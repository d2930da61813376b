"""A saga's settings, checked once."""

from collections.abc import Callable, Coroutine
from typing import Any

from nbsaga._engine.config import NO_RETRIES_NO_TIMEOUT, Policy, one_of, whole_number
from nbsaga._engine.durations import nanoseconds
from nbsaga._engine.errors import ConfigError
from nbsaga._engine.limits import MAX_NAME_LENGTH


class Definition:
    def __init__(
        self,
        name: str,
        workflow: Callable[..., Coroutine[Any, Any, Any]],
        *,
        config: object,
        rollback_config: object,
        on_rollback_error: str,
        rollback_mode: str,
        grace: object,
        max_concurrency: int | None,
    ) -> None:
        check_name(name, "a saga's name")
        self.name = name
        self.workflow = workflow
        whose = f"of saga {name!r}"
        self.policy = _policy(config, f"the config {whose}")
        self.rollback_policy = _policy(rollback_config, f"the rollback_config {whose}")
        on_error = one_of(on_rollback_error, ("stop", "continue"), f"on_rollback_error {whose}")
        self.stop_on_error = on_error == "stop"
        mode = one_of(rollback_mode, ("sequential", "parallel"), f"rollback_mode {whose}")
        self.parallel = mode == "parallel"
        self.grace = nanoseconds(grace, f"grace {whose}")
        if max_concurrency is not None:
            max_concurrency = whole_number(max_concurrency, f"max_concurrency {whose}", 1)
        self.max_concurrency = max_concurrency


def check_name(name: object, what: str) -> None:
    if type(name) is str and 0 < len(name) <= MAX_NAME_LENGTH and name.isascii() and not name.isspace():
        return
    if not isinstance(name, str):
        raise ConfigError(
            f'{what} is a {type(name).__name__}, not text. Write a name first, such as "charge".'
        )
    if not name.strip():
        raise ConfigError(f'{what} is empty. Write one that says what it does, such as "charge".')
    if len(name) > MAX_NAME_LENGTH:
        raise ConfigError(
            f"{what}, {name[:40]!r}…, has {len(name):,} characters. Write one of at most {MAX_NAME_LENGTH}."
        )
    if not name.isascii() and name.encode(errors="replace").decode() != name:
        raise ConfigError(f"{what}, {name!r}, is not valid Unicode. Write ascii(name), or decode it anew.")


def _policy(config: object, owner: str) -> Policy:
    return NO_RETRIES_NO_TIMEOUT if config is None else NO_RETRIES_NO_TIMEOUT.overridden(config, owner)
