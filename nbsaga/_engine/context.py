"""The `ctx` that an action or a handler receives."""

from __future__ import annotations

import os
from hashlib import blake2b
from typing import TYPE_CHECKING, Any, Generic, TypeVar

from nbsaga._engine.config import NO_RETRIES_NO_TIMEOUT, Config, Policy

if TYPE_CHECKING:
    import typing_extensions

    # So that a handler may be annotated with a bare `RollbackContext`.
    T = typing_extensions.TypeVar("T", default=Any)
else:
    T = TypeVar("T")


def key_of(token: str, name: str, occurrence: int) -> str:
    return blake2b(f"{token}/{occurrence}/{name}".encode(errors="surrogatepass"), digest_size=16).hexdigest()


class StepContext:
    """What an action knows of its step: `name`, `occurrence`, `attempt`, `config`, `run_id` and `key`.

    `occurrence` says how often the run has used this name so far. It and `attempt` count from 1.
    `before` is what the step's `before` returned, or None.
    In a delay function, `error` is the error of the attempt that has just failed.

    For a unit test, make one by keywords, which are all optional: `StepContext(key="k1", attempt=2)`.
    """

    __slots__ = ("_key", "_policy", "_run", "attempt", "before", "error", "name", "occurrence")

    name: str
    occurrence: int
    attempt: int
    before: Any
    error: BaseException | None
    _policy: Policy
    # The run's id, and the secret from which its keys are made.
    _run: tuple[str, str]

    def __init__(
        self,
        *,
        name: str = "step",
        occurrence: int = 1,
        attempt: int = 1,
        before: Any = None,
        error: BaseException | None = None,
        config: Config | None = None,
        run_id: str = "run",
        key: str | None = None,
    ) -> None:
        self.name, self.occurrence, self.attempt = name, occurrence, attempt
        self.before, self.error, self._key, self._run = before, error, key, (run_id, os.urandom(16).hex())
        self._policy = NO_RETRIES_NO_TIMEOUT.overridden(config or {}, "the config")

    @property
    def config(self) -> dict[str, Any]:
        """The action's `retries` and `timeout`, with the defaults filled in."""
        return self._policy.as_config()

    @property
    def run_id(self) -> str:
        """The run's id."""
        return self._run[0]

    @property
    def key(self) -> str:
        """An idempotency key: the same in this step's attempts and its handler, and in no other step or run."""
        given: str | None = getattr(self, "_key", None)
        return key_of(self._run[1], self.name, self.occurrence) if given is None else given

    def __repr__(self) -> str:
        return f"<{type(self).__name__} {self.name!r} #{self.occurrence}, attempt {self.attempt}>"


class RollbackContext(StepContext, Generic[T]):
    """What a handler knows: all of `StepContext`, as of the action's last attempt, and the following.

    output            what the action returned, or None if it never did
    completed         whether the action returned, even after its timeout
    error             what ended the workflow; None when a complete run is undone
    step_error        the action's own last error, to tell "already exists" from "outcome unknown"
    rollback_attempt  the handler's attempt, from 1

    For a unit test, make one by keywords. Unless it is given, `completed` says whether there is an `output`.
    """

    __slots__ = ("_after", "completed", "output", "rollback_attempt", "step_error")

    output: T | None
    completed: bool
    step_error: BaseException | None
    rollback_attempt: int
    # For a ready undo: (what it saw when the action had ended,), or () if it could not look then.
    _after: tuple[Any, ...]

    def __init__(
        self,
        *,
        output: T | None = None,
        completed: bool | None = None,
        step_error: BaseException | None = None,
        rollback_attempt: int = 1,
        name: str = "step",
        occurrence: int = 1,
        attempt: int = 1,
        before: Any = None,
        error: BaseException | None = None,
        config: Config | None = None,
        run_id: str = "run",
        key: str | None = None,
    ) -> None:
        super().__init__(
            name=name,
            occurrence=occurrence,
            attempt=attempt,
            before=before,
            error=error,
            config=config,
            run_id=run_id,
            key=key,
        )
        self.output, self.completed = output, output is not None if completed is None else completed
        self.step_error, self.rollback_attempt, self._after = step_error, rollback_attempt, ()
