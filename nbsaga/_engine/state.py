"""What a run holds, and how its supervising task waits."""

from __future__ import annotations

import asyncio
import os
from asyncio import AbstractEventLoop, CancelledError, Task
from collections.abc import Callable
from time import perf_counter_ns, time_ns
from typing import TYPE_CHECKING, Any, Literal, cast

from nbsaga._engine.clock import Clock, VirtualClock
from nbsaga._engine.gate import Gate
from nbsaga._engine.journal import Event, Journal, Phase, Status
from nbsaga._engine.limits import MAX_THREADS
from nbsaga._engine.scope import SCOPE, Scope
from nbsaga._engine.text import Describer
from nbsaga._engine.waits import EngineFuture

if TYPE_CHECKING:
    from concurrent.futures import ThreadPoolExecutor
    from contextlib import AsyncExitStack
    from contextvars import Context
    from types import FrameType

    from nbsaga._engine.action import Action
    from nbsaga._engine.call import Call
    from nbsaga._engine.definition import Definition
    from nbsaga._engine.faults import FaultPlan
    from nbsaga._engine.flight import Flight
    from nbsaga._engine.injection import FaultyAttempt
    from nbsaga._engine.rebound import Snapshot
    from nbsaga._engine.store import Store
    from nbsaga._engine.undo import Undo

Stage = Literal["workflow", "draining", "settling", "walking", "closing", "ended"]


class RunState:
    """The ground layer of an `Execution`. Use it on its loop's thread."""

    # An instance's own dict stops being quick past 30 attributes.
    __slots__ = (
        "_cancels_known", "_gate", "_gate_turns", "_loop_is_closing", "_mailboxes", "_occurrences", "_pool",
        "_refusals", "_walk_wanted", "_walk_was_asked_for", "abandoned", "branches", "clock", "definition",
        "describer", "ended", "error", "failures", "faults", "globals_at_end", "has_had_strays", "has_secrets",
        "identity", "interruption", "journal", "late_attempts", "live", "loop", "loop_is_starved", "on_end",
        "outcome", "outer", "output", "plain_frame", "quiet", "record", "resources", "resources_closed",
        "shared_context", "stage", "steps", "store", "store_error", "strays", "task", "token",
        "undo_has_failed", "ungated", "waiting", "walks",
    )  # fmt: skip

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
        self.definition = definition
        self.loop = loop
        self.faults = faults
        self.stage: Stage = "workflow"
        self.outcome: Status = "running"
        self.output: Any = None
        self.error: BaseException | None = None
        # The first interrupt. A KeyboardInterrupt or a SystemExit is raised again once the run has ended.
        self.interruption: BaseException | None = None
        self.ended = self.abandoned = self.undo_has_failed = self.has_secrets = self.loop_is_starved = False
        # The checker's runs neither log nor warn, and stay out of the history.
        self.quiet = False
        self.has_had_strays = False
        self.walks = 0
        self.store: Store | None = None
        self.store_error: BaseException | None = None
        self.task: Task[Any] | None = None
        self.waiting: EngineFuture[None] | None = None
        self.plain_frame: FrameType | None = None
        self.resources: AsyncExitStack | None = None
        self.resources_closed = False
        self.globals_at_end: Snapshot | None = None
        self.shared_context: tuple[object, Context] | None = None
        self._gate: Gate | None = None
        self._pool: ThreadPoolExecutor | None = None
        self._walk_wanted = True
        self._walk_was_asked_for = self._loop_is_closing = False
        self._cancels_known = self._gate_turns = self._refusals = 0
        self.outer = outer = SCOPE.get()
        if outer is not None and outer.clock.virtual and outer.clock.loop is loop and not outer.ended:
            self.clock = outer.clock
        else:
            self.clock = VirtualClock(loop) if virtual else Clock(loop)
        random = "" if token and run_id else os.urandom(22).hex()
        # What makes the keys of this run differ from those of every other.
        self.token = token or random[12:]
        self.journal = journal = Journal(
            run_id or random[:12], definition.name, time_ns() - perf_counter_ns(), seed, self.clock.virtual
        )
        self.identity = journal.run_id, self.token
        self.record: Callable[[Event], None] = journal.events.append
        # A secret may pass between a saga and one that it runs.
        self.describer: Describer = Describer() if outer is None or outer.ended else _run_of(outer).describer
        self.ungated = definition.max_concurrency is None
        self.steps: list[Action] = []
        self.live: dict[Call, None] = {}
        self.strays: dict[Flight, None] = {}
        self.failures: list[Action] = []
        self.branches: dict[Task[Any], None] = {}
        self.late_attempts: list[FaultyAttempt] = []
        self.on_end: list[Callable[[], None]] = []
        self._occurrences: dict[str, int] = {}
        self._mailboxes: dict[str, asyncio.Queue[Any]] = {}

    @property
    def status(self) -> Status:
        if self.ended:
            return self.outcome
        if self._gate is not None and self._gate.paused:
            return "paused"
        return self.outcome

    @property
    def gate(self) -> Gate:
        if self._gate is None:
            self._gate = Gate(self.definition.max_concurrency)
        return self._gate

    def reach(self, label: str) -> None:
        """A fault point outside any attempt does nothing."""

    def note(self, event: str, step: int = 0, detail: object = None, *, phase: Phase | None = None) -> None:
        self.record((self.clock.now(), event, step, phase, 0, detail))

    def begin_walk(self) -> None:
        self.walks += 1
        self.undo_has_failed = False
        self.note("rollback_started")

    def failed_undos(self) -> dict[Undo, BaseException]:
        """The last errors of the handlers that have given up and are still owed, in the order of the walk."""
        failed = {}
        for step in reversed(self.steps):
            undo = step.undo
            if (
                undo is not None
                and undo.error is not None
                and undo.done
                and not (undo.cancelled or step.settled)
            ):
                failed[undo] = undo.error
        return failed

    def note_secrets(self) -> None:
        self.has_secrets = True
        if self.outer is not None and not self.outer.ended:
            _run_of(self.outer).note_secrets()

    def thread_pool(self) -> ThreadPoolExecutor:
        if self._pool is None:
            from concurrent.futures import ThreadPoolExecutor

            # The gate bounds the threads at work; the rest is room for those that the run has given up on.
            self._pool = ThreadPoolExecutor(MAX_THREADS * 32, thread_name_prefix="nbsaga")
        return self._pool

    async def until(self, condition: Callable[[], bool], limit: int | None = None) -> bool:
        """Wait, in the supervising task, until the condition holds or `limit` has passed. Give the condition."""
        expired = False
        timer = None

        def expire() -> None:
            nonlocal expired
            expired = True
            self.wake()

        while not condition() and not expired:
            if limit is not None and timer is None:
                timer = self.clock.call_later(limit, expire)
            self.waiting = EngineFuture(loop=self.loop)
            try:
                await self.waiting
            except CancelledError as cancel:
                self._was_cancelled(cancel)
        self.waiting = None
        if timer is not None:
            timer.cancel()
        return condition()

    async def breathe(self) -> None:
        self.loop_is_starved = False
        try:
            await asyncio.sleep(0)
        except CancelledError as cancel:
            self._was_cancelled(cancel)

    def wake(self) -> None:
        if self.waiting is not None and not self.waiting.done():
            self.waiting.set_result(None)

    def _was_cancelled(self, cancel: CancelledError) -> None:
        raise NotImplementedError

    def release(self) -> None:
        """Let go of outputs and handlers now, without waiting for the garbage collector."""
        for step in self.steps:
            step.release()
        self.steps, self.failures = [], []
        self.output = self.error = self.interruption = self.globals_at_end = self.shared_context = None
        self._mailboxes.clear()


def _run_of(scope: Scope) -> RunState:
    return scope if isinstance(scope, RunState) else cast(RunState, scope.outer)
