"""What a run knows of each step that it has started."""

from asyncio import Future, Task
from collections.abc import Callable
from contextvars import Context
from dataclasses import dataclass
from typing import Any, Literal, TypeVar

from nbsaga._engine.asyncio_internals import EngineFuture, Work, has_unseen_error, is_callback_of_wait
from nbsaga._engine.callables import Passing
from nbsaga._engine.config import Policy
from nbsaga._engine.errors import INTERRUPTIONS
from nbsaga._engine.journal import Phase, StepInfo, StepKind
from nbsaga._engine.rebound import Watched

T = TypeVar("T")


class StepFuture(EngineFuture[T]):
    """What a step gives the workflow to await. Cancelling it ends a sleep or a wait, never an action."""

    on_cancel: Callable[[], None] | None = None
    _is_awaited = False

    def add_done_callback(self, fn: Callable[[Any], object], /, **options: Any) -> None:
        # `asyncio.wait` raises no error, so it is up to its caller to look at the steps that it gives back.
        self._is_awaited |= not is_callback_of_wait(fn)
        super().add_done_callback(fn, **options)

    def remove_done_callback(self, fn: Callable[[Any], object], /) -> int:
        self._is_awaited |= not self.done()  # it has lost a race
        return super().remove_done_callback(fn)

    def cancel(self, msg: Any = None) -> bool:
        cancelled = super().cancel(msg)
        if cancelled and self.on_cancel is not None:
            self.on_cancel()
        return cancelled

    @property
    def has_a_forgotten_error(self) -> bool:
        return has_unseen_error(self) and not self._is_awaited


class Call:
    """An action or a handler, and how its attempts have gone."""

    attempts: int = 0
    # The attempts of earlier walks, which use up none of its retries.
    earlier_attempts: int = 0
    # The latest attempt's.
    error: BaseException | None = None
    # Whether an attempt has returned, even after its timeout.
    returned: bool = False
    is_running: bool = False
    # No further attempt starts.
    stopped: bool = False
    # The running attempt is cancelled too.
    cancelled: bool = False
    # The running attempt's task, until it has been cancelled: a second cancellation would cut its cleanup short.
    task: Future[Any] | None = None
    # Takes the result of an attempt that was given up, once that has returned.
    take_late_result: Callable[[], None] | None = None

    def __init__(self, phase: Phase, function: Callable[..., Any], passing: Passing, policy: Policy) -> None:
        self.phase, self.function, self.passing, self.policy = phase, function, passing, policy
        # What its attempts began and may still run, and whether a retry or an undo has to wait for it.
        self.work: dict[Work, bool] = {}

    @property
    def outcome(self) -> Literal["complete", "failed", "cancelled"]:
        """How it has ended, once no attempt is left."""
        if self.returned and (self.error is None or self.phase == "undo"):
            return "complete"
        if self.error is None or self.cancelled or isinstance(self.error, INTERRUPTIONS):
            return "cancelled"
        return "failed"

    def cancel_task(self) -> None:
        task, self.task = self.task, None
        if task is not None:
            task.cancel()


@dataclass(slots=True, eq=False, repr=False)
class Looks:
    """A step's `before`, a ready undo's second look, and what they saw."""

    first: Call
    again: Call | None
    release: Callable[[Any], None]
    before: Any = None
    # Empty until the second look has returned.
    after: tuple[Any, ...] = ()


@dataclass(slots=True, eq=False, repr=False)
class StepState:
    name: str
    action: Call
    undo: Call | None
    # The context variables of the code that started it, which its attempts and its handler get.
    context: Context
    future: StepFuture[Any]
    thread: bool = False
    sensitive: bool = False
    # The globals that its handler depends on.
    watched: tuple[Watched | None, ...] = ()
    looks: Looks | None = None
    kind: StepKind = "do"
    about: int | str | None = None
    # The task that started it, unless that is the workflow's own.
    starter: Task[Any] | None = None
    order: int = 0
    occurrence: int = 0
    # How many steps had started when it ended.
    ended_after: int = 0
    # What the action returned; and the same as it was then, for the handler.
    result: Any = None
    output: Any = None
    # What the action or, after it, the handler returned, as the journal shows it.
    result_text: str | None = None
    # The number of the latest walk that began its undo.
    walk: int = 0
    # Its undo is done, or given up.
    settled: bool = False
    skipped: bool = False
    # Its first attempt failed with "already exists".
    found_it_there: bool = False
    # `rollback(replace=...)` has given it another handler.
    is_replaced: bool = False

    @property
    def label(self) -> tuple[str, int]:
        return self.name, self.occurrence

    @property
    def info(self) -> StepInfo:
        facts = self.name, self.occurrence, self.kind, self.undo is not None, self.sensitive, self.about
        return tuple.__new__(StepInfo, facts)

    @property
    def owed(self) -> bool:
        return self.undo is not None and self.action.attempts > 0 and not self.settled

    @property
    def calls(self) -> tuple[Call, ...]:
        return (self.action,) if self.undo is None else (self.action, self.undo)

    @property
    def still_running(self) -> list[Work]:
        """The threads and tasks of its attempts that a retry or an undo must not overtake."""
        if not self.action.work and (self.undo is None or not self.undo.work):
            return []
        begun = [item for call in self.calls for item in list(call.work.items())]
        return [work for work, must_wait in begun if must_wait and not work.done()]

    def call(self, phase: Phase) -> Call:
        return self.action if phase == "do" or self.undo is None else self.undo

    def title(self, phase: Phase = "do") -> str:
        if phase == "undo":
            return f"the rollback of step {self.name!r}"
        return (
            f"the wait {self.name!r} for event {self.about!r}"
            if self.kind == "wait"
            else f"step {self.name!r}"
        )

    def does_real_work(self, call: Call) -> bool:
        """False for a sleep or an event wait, which the gate does not hold and a failure ends at once."""
        return self.kind == "do" or call is self.undo
