"""The life of a run: the workflow, then settling what still runs, then the walk, then the end."""

from __future__ import annotations

import asyncio
from asyncio import AbstractEventLoop, CancelledError
from collections.abc import Coroutine
from contextvars import copy_context
from typing import TYPE_CHECKING, Any

from nbsaga._engine import rebound
from nbsaga._engine.call import INTERRUPTIONS
from nbsaga._engine.durations import SECOND
from nbsaga._engine.eager import enlist, start_eagerly
from nbsaga._engine.errors import EXITS, causes, without_catcher
from nbsaga._engine.flight import CLEANUP_TIME
from nbsaga._engine.injection import land_late_calls
from nbsaga._engine.plain import plain_frame
from nbsaga._engine.reporting import log_failed_close, log_stuck, warn_of_unmatched_faults
from nbsaga._engine.scope import SCOPE
from nbsaga._engine.starting import StepStarter
from nbsaga._engine.user_code import await_user
from nbsaga._engine.waits import current_task
from nbsaga._engine.walk import steps_to_walk, walk

if TYPE_CHECKING:
    from nbsaga._engine.action import Action
    from nbsaga._engine.journal import Status


class Execution(StepStarter):
    """One run, and the task that sees it through."""

    __slots__ = ("__weakref__",)

    def start(self, workflow: Coroutine[Any, Any, Any], *, at_once: bool) -> None:
        """Without `at_once`, nothing runs until the loop's next turn, so the caller can still pause the run."""
        self.note("run_started")
        self.plain_frame = plain_frame(workflow)
        self._supervise(self._run(workflow, at_once))

    def walk_again(self, loop: AbstractEventLoop, skip: list[Action]) -> None:
        """Take up the walk of a stuck or complete run, without faults, on the loop's next turn."""
        self.loop, self.clock = loop, self.clock.moved_to(loop)
        self.interruption, self.abandoned = None, False
        self._walk_wanted = self._walk_was_asked_for = True
        self._gate, self._gate_turns = None, 0
        self.ungated = self.definition.max_concurrency is None
        self._reopen()
        for step in skip:
            step.settled = step.skipped = True
            self.note("undo_skipped", step.order, phase="undo")
        self._supervise(self._resume_walk())

    def _reopen(self) -> None:
        self.stage, self.outcome = "walking", "rolling_back"
        self.ended, self.faults = False, None
        self.begin_walk()

    def _supervise(self, coroutine: Coroutine[Any, Any, None]) -> None:
        self.journal.now = self.clock.read
        context = copy_context()
        context.run(SCOPE.set, self)
        task = start_eagerly(self.loop, coroutine, context, self._supervisor_ended)
        if task is not None:
            enlist(task)
            self.clock.watch(task, False)

    def _supervisor_ended(self, _: None, crash: BaseException | None) -> None:
        if crash is not None:
            # Whatever broke the engine, the run must not seem live for ever, nor forget what it owes.
            self.error = self.error or crash
            self.loop.call_exception_handler({"message": "nbsaga could not finish a run", "exception": crash})
            self.note("workflow_failed", 0, self.describer.error(self.error))
            self.outcome = "stuck" if any(step.owed for step in self.steps) else "failed"
        self._end()

    async def _run(self, workflow: Coroutine[Any, Any, Any], at_once: bool) -> None:
        self.task = current_task(self.loop)
        assert self.task is not None
        error = None
        try:
            if not at_once:
                await asyncio.sleep(0)
            self.output = await await_user(workflow)
        except GeneratorExit:
            raise
        except BaseException as raised:
            error = without_catcher(without_catcher(raised))
        workflow.close()
        self.plain_frame = None
        self.stage = "draining"
        if error is not None:
            cancelled = isinstance(error, CancelledError) and self.task.cancelling() > self._cancels_known
            self._loop_is_closing = cancelled
            if cancelled or isinstance(error, EXITS):
                self.interrupt(error)
        self._cancels_known = self.task.cancelling()
        await self._conclude(error)
        self.task = error = None  # an error's traceback keeps this frame

    async def _conclude(self, error: BaseException | None) -> None:
        if error is None and (self.live or self.branches or self.strays or self.failures):
            error = await self._drain()
        if error is None and self.late_attempts:
            self.stage = "closing"
            await land_late_calls(self)
        if self.interruption is not None:
            error = self.interruption
        elif error is None and self.resources is not None:
            self.stage = "closing"
            error = await self._close_resources()
        if error is None:
            self.outcome = "complete"
            self.note("workflow_returned", 0, self.describer.output(self.output, self.has_secrets))
        else:
            await self._fail(error)

    async def _drain(self) -> BaseException | None:
        """Once the workflow has returned, wait for what it left running. Give the error that fails the run."""
        for step in self._live_steps():
            if not step.does_real_work and step.starter is None:
                step.stop(cancel=True)
        while self.interruption is None and (self._is_busy() or self._errors_are_in_transit()):
            await self.until(lambda: not self._is_busy() or self.interruption is not None)
            await self.breathe()
            if not self._is_busy():
                break
        forgotten = [step.future.take_forgotten_error() for step in self.failures]
        return next((error for error in forgotten if error is not None), None)

    def _is_busy(self) -> bool:
        return bool(self.live or self.branches or self.strays)

    def _errors_are_in_transit(self) -> bool:
        return bool(self.failures) and any(step.future.error_is_in_transit for step in self.failures)

    async def _fail(self, error: BaseException) -> None:
        self.stage, self.outcome, self.error, self.output = "settling", "rolling_back", error, None
        self.note("workflow_failed", self._step_that_raised(error), self.describer.error(error))
        await self._roll_back()

    async def _roll_back(self) -> None:
        if self.live or self.strays or self.interruption is not None:
            # Wait before walking: an undo that overtakes its own action leaves the effect behind.
            await self._settle_running_attempts()
        self.stage = "walking"
        steps = steps_to_walk(self)
        if steps and self._walk_wanted and not self.abandoned:
            self.begin_walk()
            await walk(self, steps)
        await self._wrap_up()

    def _forget_failures(self) -> None:
        """The run has failed already, so asyncio need not report other steps' errors as never retrieved."""
        for step in self.failures:
            step.future.take_forgotten_error()

    def _step_that_raised(self, error: BaseException) -> int:
        if self.failures and self.failures[-1].error is error:
            return self.failures[-1].order
        raised_by = {id(step.error): step.order for step in self.failures}
        return next((raised_by[id(cause)] for cause in causes(error) if id(cause) in raised_by), 0)

    async def _settle_running_attempts(self) -> None:
        for step in self._live_steps():
            step.stop(cancel=not step.does_real_work)
        await self.breathe()
        if not await self.until(lambda: not self.live or self.abandoned, self.definition.grace):
            for step in self._live_steps():
                step.stop(cancel=True, patience=0)
        await self.until(lambda: not (self.live or self.strays) or self.abandoned)

    async def _resume_walk(self) -> None:
        self.task = current_task(self.loop)
        self._cancels_known = self.task.cancelling() if self.task else 0
        await self.breathe()
        await self._walk_on()
        self.task = None

    async def _walk_on(self) -> None:
        steps = steps_to_walk(self)
        for step in steps if self.has_had_strays else ():
            for stray in step.strays:
                stray.await_landing()
        if self.strays:
            await self.until(lambda: not self.strays or self.abandoned)
        await walk(self, steps)
        await self._wrap_up()

    async def _wrap_up(self) -> None:
        self.stage = "closing"
        if self._is_busy():
            await self._stop_what_is_left()
        self._forget_failures()
        if self.late_attempts:
            await land_late_calls(self)
        outcome: Status = "failed"
        for step in self.steps:
            if step.settled:
                outcome = "rolled_back"
            elif step.owed:
                self.outcome = "stuck"
                return
        # What undos wrote must be committed. Where none ran, a transaction rolls back as under `with`.
        reason = self.error if outcome == "failed" else None
        if self.resources is not None and (failure := await self._close_resources(reason)) is not None:
            log_failed_close(self, failure)
        self.outcome = outcome

    async def _stop_what_is_left(self) -> None:
        for branch in self.branches:
            branch.cancel()
        limit = SECOND // 2 if self.abandoned else CLEANUP_TIME
        await self.until(lambda: not (self.live or self.branches), limit)
        for call in list(self.live):
            if call.is_running:
                call.latest_attempt().leave()
        await self.until(lambda: not self.live)
        for stray in list(self.strays):
            stray.stop_waiting()

    async def _close_resources(self, reason: BaseException | None = None) -> BaseException | None:
        resources, self.resources, self.resources_closed = self.resources, None, True
        assert resources is not None
        try:
            kind, traceback = (None, None) if reason is None else (type(reason), reason.__traceback__)
            await await_user(resources.__aexit__(kind, reason, traceback))
        except INTERRUPTIONS as error:
            self.interrupt(error)
            return error
        except Exception as error:
            return error
        return None

    def _remember_globals(self) -> None:
        handlers = {id(step.handler): step.handler for step in self.steps if step.handler is not None}
        self.globals_at_end = rebound.snapshot(handlers.values())

    def _end(self) -> None:
        self.stage, self.task = "ended", None
        self.note("run_ended", 0, self.outcome)
        self.ended = True
        self.journal.now = None
        if self.outcome in ("complete", "stuck"):
            self._remember_globals()
        if self._pool is not None:
            pool, self._pool = self._pool, None
            pool.shutdown(wait=not any(step.strays for step in self.steps))
        callbacks, self.on_end = self.on_end, []
        for callback in callbacks:
            callback()
        if not self.quiet:
            if self.outcome == "stuck" and self._walk_wanted:
                log_stuck(self)
            if self.faults is not None:
                warn_of_unmatched_faults(self, self.faults)
