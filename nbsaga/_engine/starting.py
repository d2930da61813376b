"""Letting a step start, or saying why it cannot."""

from __future__ import annotations

import asyncio
from asyncio import CancelledError, Task
from contextlib import AsyncExitStack
from typing import TYPE_CHECKING, Any

from nbsaga._engine.controls import Controls
from nbsaga._engine.errors import TerminatedError
from nbsaga._engine.limits import MAX_STEPS
from nbsaga._engine.scope import SCOPE
from nbsaga._engine.state import RunState
from nbsaga._engine.waits import current_task, has_unseen_cancel

if TYPE_CHECKING:
    from nbsaga._engine.action import Action

_MOST_REFUSALS = 10_000


class StepStarter(Controls):
    __slots__ = ()

    def start_step(self, step: Action) -> asyncio.Future[Any]:
        future = step.future
        if (
            current_task(self.loop) is self.task
            and self.stage == "workflow"
            and self.interruption is None
            and SCOPE.get() is self
            and len(self.steps) < MAX_STEPS
        ) or self._may_start(step):
            self.enrol(step)
        try:
            return future
        finally:
            del future  # an action's error keeps this frame, and the future keeps the error

    def enrol(self, step: Action) -> None:
        name, steps, occurrences = step.name, self.steps, self._occurrences
        steps.append(step)
        step.order = order = len(steps)
        step.occurrence = occurrences[name] = occurrence = occurrences.get(name, 0) + 1
        self.live[step] = None
        now = self.clock.now()
        info = (name, occurrence, step.kind, step.handler is not None, step.sensitive, step.about)
        self.record((now, "step_started", order, "do", 0, info))
        if not step.done:
            step.begin(False, now)

    def _may_start(self, step: Action) -> bool:
        task = current_task(self.loop)
        self.check_in_workflow(f"step {step.name!r} cannot start", during_grace=True)
        if len(self.steps) >= MAX_STEPS:
            too_many = (
                f"the run has started {MAX_STEPS:,} steps, the limit. Do more in each, or split the run."
            )
            self.interrupt(TerminatedError(too_many))
        elif self.stage in ("workflow", "draining") and not self.abandoned and not self._is_cancelling(task):
            if task is not None and task is not self.task and task not in self.branches and SCOPE.get():
                self.branches[task] = None
                task.add_done_callback(self._branch_ended)
                self.clock.watch(task, False)
            if task is not self.task:
                step.starter = task
            return True
        self._count_refusal()
        step.future.on_cancel = None
        self.loop.call_soon(step.future.cancel)
        return False

    def _is_cancelling(self, task: Task[Any] | None) -> bool:
        """A task that has yet to see its cancellation is not unwinding: it would carry on with the work."""
        return self.interruption is not None and task is not None and has_unseen_cancel(task)

    def is_calling(self) -> bool:
        """Whether the running code is one of this run's actions or handlers, or was started by one."""
        scope = SCOPE.get()
        while scope is not None and scope is not self:
            if scope.outer is self and not isinstance(scope, RunState):
                return True
            scope = scope.outer
        return False

    def check_in_workflow(self, what: str, *, during_grace: bool = False) -> None:
        if self.is_calling():
            raise RuntimeError(
                f"{what} inside an action or a handler, where it could not be retried or undone in order. "
                "Move it into the workflow."
            )
        if self.stage in ("walking", "closing", "ended") or (self.stage == "settling" and not during_grace):
            self._count_refusal()
            why = "has begun its rollback" if self.status in ("rolling_back", "paused") else "has ended"
            raise RuntimeError(f"{what}: run {self.journal.run_id!r} {why}. Await it in the workflow.")
        if asyncio._get_running_loop() is not self.loop:
            raise RuntimeError(f"{what} on another thread than its run's. Use step.do(..., thread=True).")

    def _count_refusal(self) -> None:
        self._refusals += 1
        if self._refusals > _MOST_REFUSALS:  # a loop that ignores refusals would never let the walk run
            raise CancelledError

    def _branch_ended(self, task: Task[Any]) -> None:
        del self.branches[task]
        if self.error is not None and not task.cancelled():
            task.exception()  # the run has failed already, so asyncio need not report this as unretrieved
        self.wake()

    def resources_to_add_to(self) -> AsyncExitStack:
        self.check_in_workflow("step.enter cannot be used")
        if self.resources is None:
            self.resources = AsyncExitStack()
        return self.resources
