"""Running a saga many times in a row, so that an interrupt or the deadline stops cleanly between worlds."""

import asyncio
from asyncio import AbstractEventLoop, CancelledError
from collections.abc import Callable, Coroutine, Mapping
from contextvars import copy_context
from functools import partial
from math import inf
from time import monotonic
from typing import Any, Literal

from nbsaga._blocking import end_other_tasks, run_blocking, tasks_to_spare
from nbsaga._checker.lab.trial import Hang, Trial
from nbsaga._checker.lab.turns import Lane, Meeting
from nbsaga._checker.lab.watchdog import Watchdog
from nbsaga._engine import (
    EXITS,
    Clock,
    Execution,
    FaultPlan,
    TerminatedError,
    Watch,
    begin,
    close_resources,
    copy_plain,
    end_of,
    is_injected,
    let_go,
    walk_again,
)
from nbsaga._saga import Saga

_LONGEST_TURN = 0.02


class Stopped(Exception):
    """No further run may start, and the last one proves nothing."""


class Runner:
    """Make it in the frame that the user called: how an interrupt is passed on depends on that stack."""

    def __init__(
        self,
        saga: Saga[..., Any],
        loop: AbstractEventLoop,
        events: Mapping[str, Any],
        max_time: float = inf,
        hang_after: float = inf,
    ) -> None:
        self.stopped: Literal["max_time", "interrupt"] | None = None
        self.watchdog = Watchdog(loop, hang_after, self._mind_the_deadline)
        self._saga = saga
        self._loop = loop
        self._events = events
        self._deadline = monotonic() + max_time
        self._next_break = 0.0
        self._stops = 0
        self._exit: BaseException | None = None
        self._watch = Watch(saga._execution(loop))

    def block(self, work: Callable[[], Coroutine[Any, Any, None]]) -> None:
        loop = self._loop
        spared = tasks_to_spare(loop)
        run_blocking(loop, self.supervise(work), lambda _: self._interrupt())
        end_other_tasks(loop, spared)

    async def supervise(self, work: Callable[[], Coroutine[Any, Any, None]]) -> None:
        """The work has a task of its own, so that a cancellation cannot strike a world's cleanup."""
        cancel = None
        try:
            with self.watchdog:
                task = self._loop.create_task(self._until_stopped(work))
                while not task.done():
                    try:
                        await asyncio.wait([task])
                    except CancelledError as error:
                        if cancel is None or not error.args or error.args != cancel.args:  # anyio repeats one
                            self._interrupt()
                            if self._stops > 2:
                                task.cancel()
                        cancel = error
        finally:
            self._watch.close()
        task.result()
        if self._exit is not None:
            raise self._exit
        if cancel is not None:
            if not self._watch.presses:
                raise cancel
            if caller := asyncio.current_task():
                caller.uncancel()

    async def _until_stopped(self, work: Callable[[], Coroutine[Any, Any, None]]) -> None:
        try:
            await work()
        except Stopped:
            pass
        except KeyboardInterrupt:
            self.stopped = "interrupt"
        except SystemExit as error:
            self._exit = error

    async def take_a_break(self) -> None:
        """Await it before building a world. Instant runs never wait, so the loop's other work needs a turn."""
        if monotonic() > self._next_break:
            await asyncio.sleep(0)
            self._next_break = min(monotonic() + _LONGEST_TURN, self._deadline)
            self._mind_the_deadline()
        await self._raise_if_stopped()

    def prepare(
        self, params: Any, plan: FaultPlan, token: str | None = None, clock: Clock | None = None
    ) -> Trial:
        """A run that has not begun. Runs with one `token` have the same id and keys."""
        definition = self._saga._definition
        execution = Execution(definition, self._loop, plan, True, token and token[:12], token, plan.seed)
        execution.quiet, execution.clock = True, clock or execution.clock
        return Trial(execution, plan, *self._saga._prepare(execution, params))

    async def run(self, trial: Trial, *, resumes: bool = False) -> None:
        """One run to its end. If it `resumes`, a walk that a fault has stopped is taken up, as by an operator."""
        if not self._is_stopping:
            self._attend_to(trial)
            await self._wait_for(trial)
        if resumes and _is_stuck_by_a_fault(trial) and not self._is_stopping:
            walk_again(trial.execution, self._loop, [])
            trial.execution.faults = without_faults = FaultPlan((), None)
            without_faults.witness, without_faults.on_ctx = trial.plan.witness, trial.plan.on_ctx
            await self._wait_for(trial)
            trial.execution.faults = None
        if endless := trial.execution.steps[self.watchdog.most_steps :]:
            trial.hang = Hang(True, endless[0].action, endless[0])
        await self._raise_if_stopped(trial)

    async def run_together(self, meeting: Meeting) -> None:
        """Two runs to their ends. Each begins when its first turn comes."""
        await self._raise_if_stopped(*meeting.trials.values() if self._is_stopping else ())
        context = copy_context()
        over: asyncio.Future[None] = self._loop.create_future()

        def on_end(lane: Lane) -> None:
            other = meeting.other(lane)
            is_halted = self._is_stopping or isinstance(lane.execution.interruption, EXITS)
            if other.execution.ended or (is_halted and not other.trial.has_begun):
                return _resolve(over)
            if is_halted:
                other.execution.interrupt(TerminatedError("the check was stopped"))
            meeting.hand_to(other)

        self.watchdog.give_up = partial(_resolve, over)
        for lane in meeting.lanes:
            lane.execution.on_end.append(partial(on_end, lane))
        with meeting.begun(lambda trial: context.copy().run(self._attend_to, trial)):
            await over
            for lane in meeting.lanes:
                is_owed = lane.was_held_too_long and lane.trial.status == "stuck"
                if is_owed and not (self._is_stopping or meeting.hangs):
                    meeting.hand_to(lane)
                    walk_again(lane.execution, self._loop, [])
                    await self._wait_for(lane.trial)
        await self._raise_if_stopped(*meeting.trials.values())

    async def give_up(self, trial: Trial) -> None:
        """Let go of what was kept for its undos, and of what it entered, which may be a lock that the next needs."""
        execution = trial.execution
        for step in execution.steps if execution.has_looks else ():
            let_go(execution, step)
        if execution.resources is not None and execution.ended:
            await close_resources(execution)

    def _attend_to(self, trial: Trial) -> None:
        """Make it the run that an interrupt or a hang ends, and begin it if it has not begun."""
        self._watch.execution, self.watchdog.trial = trial.execution, trial
        if not trial.has_begun:
            begin(trial.execution, trial.workflow, at_once=not self._events)
            for event_type, payload in self._events.items():
                trial.execution.send_event(event_type, copy_plain(payload))

    async def _wait_for(self, trial: Trial) -> None:
        if not trial.execution.ended:
            ended = end_of(trial.execution)
            self.watchdog.trial, self.watchdog.give_up = trial, partial(_resolve, ended)
            await ended

    @property
    def _is_stopping(self) -> bool:
        return self.stopped is not None or self._watch.presses > 0

    async def _raise_if_stopped(self, *trials: Trial) -> None:
        """Raise `Stopped` if the check is to end, as after an interrupt of one of these runs, which are over."""
        self.watchdog.trial = None
        exits = [error for trial in trials if isinstance(error := trial.execution.interruption, EXITS)]
        self._exit = next((error for error in exits if isinstance(error, SystemExit)), None)
        if exits or self._watch.presses:
            self.stopped = "interrupt"
        for trial in trials:
            if not trial.has_begun:
                trial.workflow.close()
            elif self.stopped:
                # Neither an injected fault nor a first interrupt may leave undos owed in the user's world.
                if trial.status == "stuck" and max(self._stops, self._watch.presses) < 2 and not trial.hang:
                    walk_again(trial.execution, self._loop, [])
                    await self._wait_for(trial)
                await self.give_up(trial)
        if self.stopped:
            raise Stopped

    def _mind_the_deadline(self) -> None:
        if monotonic() > self._deadline and not self.stopped:
            self.stopped = "max_time"
            self._loop.call_soon_threadsafe(self._end_the_run)

    def _interrupt(self) -> None:
        self.stopped = "interrupt"
        self._stops += 1
        self._end_the_run()

    def _end_the_run(self) -> None:
        if (trial := self.watchdog.trial) is not None:
            trial.execution.interrupt(TerminatedError("the check was stopped"))
            if self._stops > 1:
                trial.execution.abandon()


def _is_stuck_by_a_fault(trial: Trial) -> bool:
    execution = trial.execution
    if (
        trial.status != "stuck"
        or trial.hang
        or execution.abandoned
        or isinstance(execution.interruption, EXITS)
    ):
        return False
    errors = execution.failed_undos().values()
    return not errors or any(map(is_injected, errors))


def _resolve(future: asyncio.Future[None]) -> None:
    if not future.done():
        future.set_result(None)
