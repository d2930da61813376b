"""The append-only record of a run: the only source of every frame and picture.

Text in an event is already bounded and redacted, so a journal holds no object of the user's.

    event              step      detail
    run_started        0
    step_started       n         StepInfo
    looked             n         what the step's `before` returned, as text
    look_failed        n         error text: the action is not called
    looked_again       n         what a ready undo saw when the action had ended, as text
    attempt_started    n
    fault_injected     n         its text, by the step's name, and its kind: ("credit:lost-reply", "lost-reply")
    attempt_ok         n
    attempt_error      n         error text
    attempt_timeout    n         error text
    attempt_cancelled  n
    already_exists     n         the first attempt's error says so
    retry_scheduled    n         the wait in nanoseconds; `attempt` is the one that failed
    late_result        n         output text: an attempt returned after it was timed out or cancelled
    late_call          n         error text or None: the delayed call of a `late` fault has now run
    step_complete      n         output text, or None for an output of None
    step_failed        n         error text
    step_cancelled     n
    workflow_returned  0         output text or None
    workflow_failed    n or 0    error text; n is the step that raised it
    scope_failed       n or 0    the error text, and the scope's full name; n is the step that raised it
    scope_undone       0         the scope's full name: its walk has left nothing owed
    scope_stuck        0         the same, if it has
    undo_owed          n         the walk of a scope or a cell is to undo this step
    committed          n         no step up to the nth will be undone
    cell_started       0         its name
    cell_failed        n or 0    error text; n is the step that raised it
    cell_rollback_started  0     the name of the cell to whose start an open run goes back
    cell_undone        0         its name: an open run is back at where that cell began
    run_left_open      0         an open run waits for its next cell
    rollback_started   0         again each time that a walk is taken up, also on a complete run
    undo_done          n         what the handler returned, as text
    undo_failed        n         error text: the handler has used up its retries
    undo_cancelled     n         the walk was stopped during this undo, which stays owed
    undo_blocked       n         None if the step's work still runs; else why the walk cannot pass it
    undo_skipped       n         the reason, unless the user asked for it
    walk_held_back     0         the saga seems to have run twice, so no undo runs
    close_failed       0         error text: closing what the run entered has raised it
    event_received     0         the event's type
    paused, resumed    0
    interrupted        0         error text
    recovered          0         a durable run goes on in a new process
    run_ended          0         the status; again after each later walk

A step is owed its undo once `workflow_failed` or `rollback_started` is written, if it has a handler and has
started an attempt, until `undo_done` or `undo_skipped`, unless it is committed.
`undo_owed` says the same of one step.
A sleep or an event wait has one attempt.
"""

from collections.abc import Callable
from typing import Any, Literal, NamedTuple, TypeAlias

Phase: TypeAlias = Literal["do", "undo"]
StepKind: TypeAlias = Literal["do", "sleep", "wait"]
Status: TypeAlias = Literal[
    "running", "paused", "rolling_back", "open", "complete", "rolled_back", "failed", "stuck"
]

# Nothing runs.
ENDED: frozenset[Status] = frozenset({"open", "complete", "rolled_back", "failed", "stuck"})
_ENDINGS = ("run_ended", "run_left_open")
REDACTED = "<redacted>"


class Event(NamedTuple):
    # Nanoseconds on the run's clock. Add `Journal.epoch` for UTC.
    time: int
    name: str
    # The step's start order, from 1, or 0 for the run itself.
    step: int = 0
    phase: Phase | None = None
    # From 1 in each phase, counting on when a stuck walk is taken up; 0 where it does not apply.
    attempt: int = 0
    detail: Any = None


class StepInfo(NamedTuple):
    name: str
    occurrence: int
    kind: StepKind
    has_handler: bool
    sensitive: bool
    # A sleep's length in nanoseconds, or a wait's event type.
    about: int | str | None
    # The full name of its scope, with which its own name begins; or "".
    scope: str = ""


class Journal:
    """One run's events, and the few facts that hold for all of them."""

    def __init__(
        self,
        run_id: str,
        saga: str,
        epoch: int,
        seed: int | None = None,
        virtual: bool = False,
        token: str = "",
    ):
        self.run_id = run_id
        self.saga = saga
        self.epoch = epoch
        self.seed = seed
        self.virtual = virtual
        # What its steps' keys are made from.
        self.token = token
        # Equal for runs whose params cannot be told apart.
        self.params_key = 0
        self.events: list[Event] = []
        # Reads the run's clock while the run is live in this process.
        self.now: Callable[[], int] | None = None
        # Gives the steps, by start order, that have a thread or a task running.
        self.at_work: Callable[[], list[int]] = list
        self.subscribers: tuple[Callable[[Event], None], ...] = ()
        # While a durable run is replayed, the journal already holds all that happens.
        self.is_replaying = False

    def subscribe(self, subscriber: Callable[[Event], None], *, last: bool = False) -> None:
        """Have it called with every new event, on the run's loop. One that may write events comes `last`."""
        self.subscribers = (*self.subscribers, subscriber) if last else (subscriber, *self.subscribers)

    def unsubscribe(self, subscriber: Callable[[Event], None]) -> None:
        self.subscribers = tuple(other for other in self.subscribers if other != subscriber)

    @property
    def status(self) -> Status:
        status: Status = "running"
        paused = False
        for _, event, _, _, _, detail in self.events[-1:] if self.ended else self.events:
            if event in _ENDINGS:
                status, paused = detail or "open", False
            elif event == "cell_started":
                status = "running"
            elif event in ("workflow_failed", "rollback_started", "cell_failed", "cell_rollback_started"):
                status = "rolling_back"
            elif event in ("paused", "resumed"):
                paused = event == "paused"
        return "paused" if paused else status

    @property
    def ended(self) -> bool:
        return bool(self.events) and self.events[-1].name in _ENDINGS
