"""The `ctx` that an action or a handler receives."""

from __future__ import annotations

from typing import Any, Generic, TypeVar

from nbsaga._engine.config import Policy

T = TypeVar("T")


class StepContext:
    """What an action knows of its step: `name`, `occurrence`, `attempt`, `config`, `run_id` and `key`.

    `occurrence` says how often the run has used this name so far. It and `attempt` count from 1.
    `before` is what the step's `before` returned, or None.
    In a delay function, `error` is the error of the attempt that has just failed.
    """

    __slots__ = ("_policy", "_run", "attempt", "before", "error", "name", "occurrence")

    name: str
    occurrence: int
    attempt: int
    before: Any
    error: BaseException | None
    _policy: Policy
    # The run's id, and the secret from which its keys are made.
    _run: tuple[str, str]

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
        import hashlib

        source = f"{self._run[1]}/{self.occurrence}/{self.name}".encode(errors="surrogatepass")
        return hashlib.blake2b(source, digest_size=16).hexdigest()

    def __repr__(self) -> str:
        return f"<{type(self).__name__} {self.name!r} #{self.occurrence}, attempt {self.attempt}>"


class RollbackContext(StepContext, Generic[T]):
    """What a handler knows: all of `StepContext`, as of the action's last attempt, and the following.

    output            what the action returned, or None if it never did
    completed         whether the action returned, even after its timeout
    error             what ended the workflow; None when a complete run is undone
    step_error        the action's own last error, to tell "already exists" from "outcome unknown"
    rollback_attempt  the handler's attempt, from 1
    """

    __slots__ = ("_after", "completed", "output", "rollback_attempt", "step_error")

    output: T | None
    completed: bool
    step_error: BaseException | None
    rollback_attempt: int
    # For a ready undo: (what it saw when the action had ended,), or () if it could not look then.
    _after: tuple[Any, ...]
