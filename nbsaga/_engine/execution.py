"""What a run holds, how the engine waits in it, and how it is steered from outside. Use it on its loop."""

from __future__ import annotations

import asyncio
import os
import weakref
from asyncio import AbstractEventLoop, CancelledError, Task
from collections import defaultdict
from collections.abc import Awaitable, Callable, Coroutine
from contextvars import Context, ContextVar
from time import perf_counter_ns, time_ns
from types import FrameType
from typing import Any, Literal, Protocol

from nbsaga._engine.asyncio_internals import EngineFuture, Work, drive, has_unseen_cancel
from nbsaga._engine.clock import Clock, VirtualClock
from nbsaga._engine.closures import Freezer
from nbsaga._engine.definition import Definition
from nbsaga._engine.errors import EXITS, TerminatedError, causes
from nbsaga._engine.faults import FaultPlan
from nbsaga._engine.gate import Gate
from nbsaga._engine.journal import Event, Journal, Phase, Status
from nbsaga._engine.state import Call, Cell, Entered, Scope, StepState, Walk
from nbsaga._engine.text import Describer

# In order. After "returned" the run waits for its running steps, and in "grace" it does so after a failure.
Stage = Literal["workflow", "returned", "grace", "walk", "closing", "ended"]

WITHOUT_ROLLBACK = "the run was terminated without a rollback"
_STACK_FOR_A_RUN = 30
# As `Event._make`, at half its cost.
_new_tuple = tuple.__new__


class Storage(Protocol):
    """The seam for durable runs, which also subscribe to the journal."""

    def check(self, value: object) -> None:
        """Raise `TypeError`, with the cause and the fix, unless `value` would come back as it went in."""

    def begins(self) -> None:
        """Told when the run has its task, before the workflow starts."""

    def replays(self, step: StepState) -> bool:
        """Told of each step that the workflow starts. True if its outcome will come from the record."""

    async def wait_for_rest(self) -> None:
        """Awaited before the workflow is given an outcome, so that it gets one at a time, as in a replay."""

    def had_failed(self, scope: Scope) -> bool:
        """Whether a replay has yet to come to this scope's failure in the record."""

    def replays_call(self, saga: str, caller: FrameType | None) -> bool:
        """Told when the workflow calls a saga, or starts one (with no `caller`). True if the call is to be left out."""

    async def replays_walk(self, scope: Scope, error: BaseException) -> bool:
        """Told when a scope has failed. True if the record has left nothing to do for its walk."""

    async def replays_commit(self) -> bool:
        """Told when the workflow asks for a commit. True once it has been made from the record."""

    def attach(self, payload: object) -> None:
        """Keep an event's payload, or the scope that it is about, with the next entry."""

    def once_live(self, change: Callable[[], None]) -> None:
        """Make a change that comes from outside: now, or when the replay has ended."""

    async def ends_the_run(self, error: BaseException | None) -> bool:
        """Told when the workflow has ended. True if the record had decided the rest, and that is now done."""

    def before_walk(self, skipped: list[StepState]) -> None:
        """Told before an ended run is rolled back. Raises if this process may not do that."""


class RunningAttempt(Protocol):
    step: StepState
    call: Call

    def reach(self, label: str) -> None: ...

    def began(self, work: Work) -> None: ...


# The run that the running code belongs to. Weak, since the run's steps keep their context variables.
RUN: ContextVar[weakref.ref[Execution] | None] = ContextVar("nbsaga_run", default=None)
# Its attempt of that run, or None in the workflow.
ATTEMPT: ContextVar[RunningAttempt | None] = ContextVar("nbsaga_attempt", default=None)
# The innermost scope around it.
SCOPE: ContextVar[Scope | None] = ContextVar("nbsaga_scope", default=None)


def current_run() -> Execution | None:
    reference = RUN.get()
    return None if reference is None else reference()


def is_the_workflows(context: Context) -> bool:
    """An attempt may be busy for long, and the workflow is at rest meanwhile."""
    return context.get(ATTEMPT) is None


def _need_stack(frames: int) -> None:
    """Raise `RecursionError` now, before any effect, and not in the middle of a rollback."""
    if frames:
        _need_stack(frames - 1)


class Execution:
    """One run of a saga. `run.py` has its life from start to end."""

    stage: Stage = "workflow"
    outcome: Status = "running"
    ended = False
    # What the workflow was called with, after `step`.
    arguments: tuple[tuple[Any, ...], dict[str, Any]] | None = None
    output: Any = None
    error: BaseException | None = None
    # The workflow's task, which goes on to the walk.
    task: Task[Any] | None = None
    # How often the run has cancelled that task itself.
    cancellations = 0

    # The first interrupt. A KeyboardInterrupt or a SystemExit is raised again once the run has ended.
    interruption: BaseException | None = None
    # Interrupts by a person, since the run or its latest `rollback()` began.
    presses = 0
    # Everything stops at once, the walk too.
    abandoned = False
    has_begun_its_walk = False
    # Whether the history has a complete run of this saga and its params.
    has_completed_before: Callable[[set[str]], bool] | None = None
    has_looks = False
    # Lets go of what a complete run has kept for its undos.
    finalizer: weakref.finalize[Any, Any] | None = None

    # What `step.enter` has opened.
    resources: list[Entered] | None = None
    resources_closed = False
    storage: Storage | None = None
    store_error: BaseException | None = None
    thread_gate: Gate | None = None
    has_secrets = False
    has_had_errors = False
    refused_steps = coming_to_rest = 0
    # The first `committed` steps are never undone.
    committed = commits = 0
    # By name, the cells of a run that stays open, unless they have been undone.
    cells: dict[str, Cell] | None = None
    # Gives the notebook's variable that holds the run, if one does.
    find_variable: Callable[[], str | None] | None = None
    # The checker's runs neither log nor warn, and stay out of the history.
    quiet = False

    def __init__(
        self,
        definition: Definition,
        loop: AbstractEventLoop,
        faults: FaultPlan | None = None,
        virtual: bool = False,
        run_id: str | None = None,
        token: str | None = None,
        seed: int | None = None,
    ) -> None:
        _need_stack(_STACK_FOR_A_RUN)
        self.definition = definition
        self.loop = loop
        self.faults = faults
        # The live run whose code started this one, and its step if an action or a handler did.
        outer, attempt = current_run(), ATTEMPT.get()
        self.outer: Execution | None = None if outer is None or outer.ended else outer
        self.outer_step = None if self.outer is None or attempt is None else attempt.step
        if self.outer is not None and self.outer.faults is not None:
            self.outer.faults.inner_sagas[definition.name] = None
        self.is_run_by_an_undo = (
            self.outer is not None and attempt is not None and attempt.call.phase == "undo"
        )
        self.clock: Clock
        if self.outer is not None and self.outer.clock.virtual and self.outer.loop is loop:
            self.clock = self.outer.clock
        else:
            self.clock = VirtualClock(loop) if virtual else Clock(loop)
        # A secret may pass between a saga and one that it runs.
        self.describer: Describer = Describer() if self.outer is None else self.outer.describer
        random = os.urandom(22).hex()
        # What makes the keys of this run differ from those of every other.
        self.token = token or random[12:]
        epoch = time_ns() - perf_counter_ns()
        self.journal = Journal(
            run_id or random[:12], definition.name, epoch, seed, self.clock.virtual, self.token
        )
        self.gate = Gate(definition.max_concurrency)
        self.walk = Walk()

        # The workflow's own scope, or the latest cell's; and the scopes that are being undone, with their errors.
        self.scope = Scope(definition)
        self.walking: dict[Scope, BaseException] = {}
        self.steps: list[StepState] = []
        self.occurrences: dict[str, int] = {}
        # The actions and the undos that have begun and not ended.
        self.live: dict[Call, StepState] = {}
        self.failures: list[StepState] = []
        self.raised_by: dict[int, int] = {}
        # The live tasks, other than the workflow's own, that have started a step, and the scope of each.
        self.branches: dict[Task[Any], Scope] = {}
        # The runs that its actions and handlers started, and that have been stuck.
        self.inner_runs: dict[Execution, StepState] = {}
        self.late_calls: list[Callable[[], Awaitable[None]]] = []
        self.mailboxes: defaultdict[str, asyncio.Queue[Any]] = defaultdict(asyncio.Queue)
        self.freezer = Freezer()
        # What makes an event wait time out now, by its call.
        self.event_timeouts: dict[object, Callable[[], None]] = {}
        self.on_end: list[Callable[[], None]] = []
        self._wakeups: dict[object, EngineFuture[None]] = {}

    @property
    def status(self) -> Status:
        return "paused" if self.gate.paused and not self.ended else self.outcome

    @property
    def variable(self) -> str | None:
        return None if self.find_variable is None else self.find_variable()

    @property
    def goes_forward(self) -> bool:
        return self.stage in ("workflow", "returned")

    @property
    def loop_is_closing(self) -> bool:
        """`asyncio.run` ends by cancelling every task: the attempts', and the run's own."""
        return self.task is not None and self.task.cancelling() > self.cancellations

    def is_interrupted_by(self, error: BaseException) -> bool:
        """Whether the error that ended a workflow or a cell is an interrupt, and not a failure of its own."""
        return isinstance(error, EXITS) or (isinstance(error, CancelledError) and self.loop_is_closing)

    def note(
        self, name: str, step: int = 0, phase: Phase | None = None, attempt: int = 0, detail: object = None
    ) -> int:
        """Write an event to the journal, and give its time."""
        journal, now = self.journal, self.clock.now()
        if not journal.is_replaying:
            journal.events.append(event := _new_tuple(Event, (now, name, step, phase, attempt, detail)))
            for subscriber in journal.subscribers:
                subscriber(event)
        return now

    def note_secrets(self) -> None:
        self.has_secrets = True
        if self.outer is not None:
            self.outer.note_secrets()

    def step_that_raised(self, error: BaseException) -> int:
        return next(
            (
                self.raised_by[id(cause)]
                for cause in causes(error, context=False)
                if id(cause) in self.raised_by
            ),
            0,
        )

    def failed_undos(self) -> dict[StepState, BaseException]:
        """The last errors of the handlers that have given up and are still owed, in the order of the walk."""
        undos = ((step, step.undo) for step in reversed(self.steps) if step.undo and not step.settled)
        return {
            step: undo.error
            for step, undo in undos
            if undo.error is not None and undo.outcome == "failed" and undo not in self.live
        }

    def steps_at_work(self) -> list[int]:
        return [step.order for step in self.steps if step.still_running]

    def stuck_inside(self, step: StepState | None = None) -> list[Execution]:
        """The runs that a step, or any step, started and that have yet to finish their rollback."""
        return [
            inner
            for inner, starter in list(self.inner_runs.items())
            if inner.outcome in ("stuck", "rolling_back") and step in (None, starter) and not starter.skipped
        ]

    def is_calling(self) -> bool:
        """Whether the running code is one of this run's actions or handlers, or was started by one."""
        run, is_in_a_step = current_run(), ATTEMPT.get() is not None
        while run is not None and run is not self:
            is_in_a_step, run = run.outer_step is not None, run.outer
        return run is self and is_in_a_step

    # Waiting

    def drive(self, coroutine: Coroutine[Any, Any, None]) -> None:
        """Run a coroutine of the engine beside the rest. If the engine itself breaks, the run rolls back."""
        drive(coroutine, self._crashed)

    async def until(
        self,
        condition: Callable[[], object],
        limit: int | None = None,
        key: object = None,
        for_event: bool = False,
    ) -> bool:
        """Wait until the condition holds or `limit` has passed, and give the condition.

        It is tested again after each `wake(key)`. A cancellation interrupts the run, and the wait goes on.
        """
        if condition():
            return True
        has_expired = False

        def expire() -> None:
            nonlocal has_expired
            has_expired = True
            self.wake(key)

        timer = None if limit is None else self.clock.call_later(limit, expire, for_event=for_event)
        if for_event:
            self.event_timeouts[key] = expire
        while not (has_expired or condition()):
            wakeup = self._wakeups.get(key)
            if wakeup is None or wakeup.done():
                wakeup = self._wakeups[key] = EngineFuture(loop=self.loop)
            try:
                await wakeup
            except CancelledError as cancel:
                self.interrupt(cancel)
        if for_event:
            del self.event_timeouts[key]
        if timer is not None:
            timer.cancel()
        return bool(condition())

    def wake(self, key: object = None) -> None:
        if key in self._wakeups and not (wakeup := self._wakeups.pop(key)).done():
            wakeup.set_result(None)

    def wake_all(self) -> None:
        for key in list(self._wakeups):
            self.wake(key)

    async def next_turn(self) -> None:
        try:
            await asyncio.sleep(0)
        except CancelledError as cancel:
            self.interrupt(cancel)

    async def come_to_rest(self) -> None:
        """Wait until the workflow has done all that it can without waiting."""
        rests: list[None] = []

        def at_rest() -> None:
            rests.append(None)
            self.wake(at_rest)

        self.coming_to_rest += 1
        self.clock.call_at_rest(at_rest, is_the_workflows)
        await self.until(lambda: rests, key=at_rest)
        self.coming_to_rest -= 1

    # Steering

    def stop(self, call: Call, *, cancel: bool = False) -> None:
        """Start no further attempt of an action or a handler, and with `cancel` stop the one that runs."""
        call.stopped = True
        if cancel:
            call.cancelled = True
            call.cancel_task()
        self.wake(call)

    def stop_step(self, step: StepState, *, cancel: bool) -> None:
        looks = () if step.looks is None else (step.looks.first, step.looks.again)
        for call in (step.action, *looks):
            if call is not None and (call in self.live or call is step.action):
                self.stop(call, cancel=cancel)

    def send_event(self, event_type: str, payload: Any) -> None:
        if not self.ended:
            self.mailboxes[event_type].put_nowait(payload)
            if self.storage is not None:
                self.storage.attach(payload)
            self.note("event_received", detail=event_type)

    async def receive(self, event_type: str) -> Any:
        mailbox = self.mailboxes[event_type]
        try:
            return await mailbox.get()
        except CancelledError:
            # An event that came just before the run failed still reaches the wait's handler.
            if mailbox.empty() or (self.interruption is None and self.error is None):
                raise
            return mailbox.get_nowait()

    def pause(self, paused: bool) -> None:
        if not self.ended and paused != self.gate.paused:
            self.note("paused" if paused else "resumed")
            self.gate.pause(paused)
            self.clock.hold_event_waits(paused)

    def advance(self) -> None:
        self.pause(True)
        self.gate.let_one_pass()

    def terminate(self, rollback: bool) -> None:
        if self.ended:
            return
        self.walk.is_wanted &= rollback
        is_repeated = self.interruption is not None or self.walk.was_asked_for
        if self.interruption is None:
            self.interrupt(TerminatedError("the run was terminated" if rollback else WITHOUT_ROLLBACK))
        elif self.stage == "workflow":
            self._cancel_workflow()
        if (self.stage == "walk" or self.walking) and (is_repeated or not rollback):
            self.abandon()

    @property
    def next_press_stops_the_walk(self) -> bool:
        return self.presses > 0 or self.walk.was_asked_for

    def press_interrupt(self, error: BaseException) -> None:
        """A person's first interrupt rolls the run back, and the second stops the walk."""
        stops_the_walk = self.next_press_stops_the_walk
        self.presses += 1
        self.interrupt(error)
        if stops_the_walk:
            self.abandon()

    def interrupt(self, error: BaseException) -> None:
        """Cancel the workflow and its running actions, and roll back. A walk that has begun goes on."""
        if self.ended or self.interruption is not None:
            return
        self.interruption = error
        self.note("interrupted", detail=self.describer.error(error))
        self._cancel_workflow()
        self.pause(False)
        self.wake_all()

    def abandon(self) -> None:
        """Stop everything now, the walk too. What is not undone stays owed."""
        if not self.ended and not self.abandoned:
            self.abandoned = True
            self._cancel_workflow()
            for call in list(self.live):
                self.stop(call, cancel=True)
            self.wake_all()

    def _cancel_workflow(self) -> None:
        # The workflow comes first, so that a task group's own cancellation merges with that of a branch.
        tasks = [self.task] if self.stage == "workflow" and self.task is not None else []
        for task in [*tasks, *self.branches] if self.goes_forward else ():
            if not has_unseen_cancel(task):
                self.cancellations += task is self.task
                task.cancel()
        for call in list(self.live):
            if call.phase == "do":
                self.stop(call, cancel=True)

    def _crashed(self, crash: BaseException) -> None:
        self.interrupt(crash)
        self.wake()
