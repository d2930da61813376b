"""What a run knows of each step that it has started, and of the scopes that they are in."""

from __future__ import annotations

from asyncio import AbstractEventLoop, Future, Task
from collections.abc import Callable
from concurrent.futures import Future as ThreadFuture
from contextlib import AsyncExitStack
from contextvars import copy_context
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple, TypeAlias

from nbsaga._engine.asyncio_internals import AnyFuture, Work, is_left_by_a_gather, is_task
from nbsaga._engine.callables import Passing
from nbsaga._engine.closures import Watched
from nbsaga._engine.config import Policy
from nbsaga._engine.definition import Definition
from nbsaga._engine.errors import INTERRUPTIONS
from nbsaga._engine.forgotten import StepFuture
from nbsaga._engine.gate import Gate
from nbsaga._engine.journal import Phase, StepInfo, StepKind
from nbsaga._engine.reach import Variable
from nbsaga._engine.ready import ReadyUndo

# Who began a thread or a task: the engine, to run the callable; the user's code; or a library's.
Origin: TypeAlias = Literal["engine", "user", "library"]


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
        # The threads and tasks that its attempts began, and that may still run.
        self.work: dict[Work, Origin] = {}

    @property
    def outcome(self) -> Literal["complete", "failed", "cancelled"]:
        """How it has ended, once no attempt is left."""
        if self.returned and (self.error is None or self.phase == "undo"):
            return "complete"
        if self.error is None or self.cancelled or isinstance(self.error, INTERRUPTIONS):
            return "cancelled"
        return "failed"

    @property
    def was_cut_short(self) -> bool:
        """Whether the latest attempt really timed out or was cancelled, and no fault only said so."""
        is_real = not getattr(self.error, "injected", False)
        return is_real and isinstance(self.error, (TimeoutError, *INTERRUPTIONS))

    def cancel_task(self) -> None:
        task, self.task = self.task, None
        if task is not None:
            task.cancel()


@dataclass(slots=True, eq=False, repr=False)
class Looks:
    """A step's `before`, a ready undo's second look, and what they saw."""

    first: Call
    again: Call | None
    # Its class alone, which has to outlive the run.
    keeper: type[ReadyUndo]
    before: Any = None
    # Empty until the second look has returned.
    after: tuple[Any, ...] = ()
    again_after_attempt: int = 0


class StepState:
    """Facts that most steps lack are class-level defaults, so that a step costs little to make."""

    thread: bool = False
    sensitive: bool = False
    # The globals that its handler depends on.
    watched: Watched | None = None
    # `step.do` has returned, so other code may have run since.
    is_left_to_itself: bool = False
    # Why its handler might undo the wrong thing.
    doubt: str | None = None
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
    # Its undo is done, given up, or past a commit.
    settled: bool = False
    skipped: bool = False
    # The latest walk could not pass it.
    is_blocked: bool = False
    # Its first attempt failed with "already exists".
    found_it_there: bool = False
    # `rollback(replace=...)` has given it another handler.
    is_replaced: bool = False

    def __init__(
        self, name: str, scope: Scope, action: Call, undo: Call | None, loop: AbstractEventLoop
    ) -> None:
        # With the names of its scopes: "train/seat".
        self.name = name
        self.scope = scope
        self.action = action
        self.undo = undo
        # The context variables of the code that starts it, which its attempts and its handler get.
        self.context = copy_context()
        self.future: StepFuture[Any] = StepFuture(loop=loop)

    @property
    def label(self) -> tuple[str, int]:
        return self.name, self.occurrence

    @property
    def info(self) -> StepInfo:
        facts = (
            self.name,
            self.occurrence,
            self.kind,
            self.undo is not None,
            self.sensitive,
            self.about,
            self.scope.name,
        )
        return tuple.__new__(StepInfo, facts)

    @property
    def assigned(self) -> list[Variable]:
        """The variables that its action assigns."""
        return self.watched.assigned if self.watched else []

    @property
    def owed(self) -> bool:
        return self.undo is not None and self.action.attempts > 0 and not self.settled

    @property
    def calls(self) -> tuple[Call, ...]:
        return (self.action,) if self.undo is None else (self.action, self.undo)

    @property
    def has_leftovers(self) -> bool:
        action, undo = self.action, self.undo
        return bool(action.work or action.take_late_result or (undo and (undo.work or undo.take_late_result)))

    @property
    def still_running(self) -> list[Work]:
        """An undo waits for its action: the threads and tasks that it, or a retry, must not overtake.

        Other tasks may be meant to outlast the attempt: the user's after a success, as a server is, and a
        library's, as a client's own are. So may a process, unless the attempt had no time to wait for it.
        """
        if not self.has_leftovers:
            return []
        return [
            work
            for call in self.calls
            for work, origin in list(call.work.items())
            if not work.done()
            and (
                origin == "engine"
                or isinstance(work, ThreadFuture)  # which nothing can stop
                or is_left_by_a_gather(work)
                or (origin == "user" and call.error is not None and (is_task(work) or call.was_cut_short))
            )
        ]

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


class Scope:
    """The workflow itself, a cell of an open run, a `step.scope`, or a saga that a workflow calls."""

    # The task that runs its body.
    task: Task[Any] | None = None
    # Set once it, or a scope around it, has failed.
    error: BaseException | None = None
    has_ended = False
    # It has failed, and its walk has left nothing owed.
    is_undone = False
    # It has begun a task, or a step has failed, so its return may not be the end of it.
    may_have_work_left = False
    # It began after an interrupt, as in a `finally` block.
    began_in_cleanup = False

    def __init__(self, definition: Definition, name: str | None = None, parent: Scope | None = None) -> None:
        self.definition = definition
        self.prefix: str = ("" if parent is None else parent.prefix) + ("" if name is None else f"{name}/")
        self.name = self.prefix[:-1]
        self.ancestors: tuple[Scope, ...] = () if parent is None else (*parent.ancestors, parent)
        # Those of the called sagas that have a `max_concurrency`, innermost first.
        self.gates: tuple[Gate, ...] = () if parent is None else parent.gates
        self.steps: list[StepState] = []
        self.children: dict[Scope, None] = {}
        # The live tasks, other than its own, that have started a step or a scope in it.
        self.branches: dict[Task[Any], None] = {}
        # The futures that have a step's error, until `take_forgotten_error` has looked at them.
        self.error_holders: dict[AnyFuture, None] = {}
        if parent is not None:
            parent.children[self] = None

    @property
    def title(self) -> str:
        return f"the scope {self.name!r}" if self.name else "the scope"

    def holds(self, other: Scope) -> bool:
        depth = len(self.ancestors)
        return other is self or (len(other.ancestors) > depth and other.ancestors[depth] is self)

    def family(self) -> list[Scope]:
        """This scope, then all that are inside it."""
        found = [self]
        for scope in found:
            found += scope.children
        return found

    def all_steps(self) -> list[StepState]:
        if not self.children:
            return list(self.steps)
        return sorted((step for scope in self.family() for step in scope.steps), key=lambda step: step.order)

    def release(self) -> None:
        """Steps keep their scope, so it has to let go of them for a run's outputs to be freed at once."""
        for scope in self.family():
            scope.has_ended, scope.task, scope.steps, scope.children = True, None, [], {}
            scope.error_holders.clear()


class Walk:
    """The walks of a run's scopes and its own count as one. A later `rollback()`, or a cell, has the next."""

    # False after `terminate(rollback=False)`.
    is_wanted = True
    was_asked_for = False
    # The cell of an open run to whose start it goes.
    back_to: str | None = None
    has_failed = False
    # A scope could not be undone, so no further step starts, not even in a `finally` block.
    has_halted_the_run = False
    # The saga seems to have run twice, so no undo runs.
    is_held_back = False
    # A `rollback()` is waiting to take it up, so to end stuck is no news yet.
    will_be_taken_up = False

    def __init__(self, number: int = 1) -> None:
        self.number = number
        # The threads and tasks that have had their grace, and still ran after it.
        self.outlasted: set[Work] = set()


@dataclass(slots=True, eq=False, repr=False)
class Entered:
    """A context manager that `step.enter` keeps open."""

    scope: Scope
    stack: AsyncExitStack
    manager: object
    value: object
    # The walk leaves it before it undoes the step of this order, or any earlier one.
    after: int
    is_committed: bool = False


class Cell(NamedTuple):
    """Where a cell of an open run begins, among the run's steps and among what it has entered."""

    first_step: int
    first_entered: int
