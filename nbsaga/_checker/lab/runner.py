"""Running a saga many times in a row, so that an interrupt or the deadline stops cleanly between worlds."""

import asyncio
from asyncio import AbstractEventLoop, CancelledError
from collections.abc import Callable, Coroutine, Mapping
from contextlib import nullcontext
from contextvars import copy_context
from functools import partial
from math import inf
from time import monotonic
from typing import Any, Literal, NamedTuple

from nbsaga._blocking import end_other_tasks, run_blocking, tasks_to_spare
from nbsaga._checker.lab.turns import Lane, Turns
from nbsaga._checker.lab.watchdog import Hang, Watchdog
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
from nbsaga._run import Run
from nbsaga._saga import Saga

Stop = Literal["max_time", "interrupt"]

# Instant runs never wait, so without a break the loop's other work would stand still.
_LONGEST_TURN = 0.02


class Stopped(Exception):
    """No further run may start, and the last one proves nothing."""


def _would_be_resumed(execution: Execution) -> bool:
    """Whether an injected fault has left it stuck, so that an operator would call `run.rollback()`."""
    if execution.outcome != "stuck" or execution.abandoned or isinstance(execution.interruption, EXITS):
        return False
    errors = execution.failed_undos().values()
    return not errors or any(map(is_injected, errors))


class Prepared(NamedTuple):
    """A run that has not begun."""

    execution: Execution
    run: Run[Any]
    workflow: Coroutine[Any, Any, Any]


class Runner:
    """Make it in the frame that the user called: how an interrupt is passed on depends on that stack."""

    def __init__(
        self,
        saga: Saga[..., Any],
        loop: AbstractEventLoop,
        events: Mapping[str, Any],
        max_time: float = inf,
        hang_after: float = inf,
        *,
        resumes: bool = False,
    ) -> None:
        self.saga = saga
        self.stopped: Stop | None = None
        self.watchdog = Watchdog(loop, hang_after, self._mind_the_deadline)
        self._is_timed = min(max_time, hang_after) < inf
        self._loop = loop
        self._events = events
        self._resumes = resumes
        self._deadline = monotonic() + max_time
        self._next_break = 0.0
        self._stops = 0
        self._exit: BaseException | None = None
        self._watch = Watch(saga._execution(loop))

    def block(self, work: Callable[[], Coroutine[Any, Any, None]]) -> None:
        loop = self._loop
        spared = tasks_to_spare(loop)
        run_blocking(loop, self.supervise(work), lambda _: self._stop("interrupt"))
        end_other_tasks(loop, spared)

    async def supervise(self, work: Callable[[], Coroutine[Any, Any, None]]) -> None:
        """The work has a task of its own, so that a cancellation cannot strike a world's cleanup."""
        cancel = None
        try:
            with self.watchdog if self._is_timed else nullcontext():
                task = self._loop.create_task(self._until_stopped(work))
                while not task.done():
                    try:
                        await asyncio.wait([task])
                    except CancelledError as error:
                        if cancel is None or not error.args or error.args != cancel.args:  # anyio repeats one
                            self._stop("interrupt")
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

    def wants_a_break(self) -> bool:
        """Ask before building a world, and if so await `take_a_break`."""
        return monotonic() > self._next_break or self._is_stopping

    async def take_a_break(self) -> None:
        await asyncio.sleep(0)
        now = monotonic()
        self._next_break = min(now + _LONGEST_TURN, self._deadline)
        if now > self._deadline:
            self.stopped = self.stopped or "max_time"
        self._raise_if_stopped()

    def prepare(
        self, params: Any, plan: FaultPlan, token: str | None = None, clock: Clock | None = None
    ) -> Prepared:
        """Runs with one `token` have the same id and keys."""
        definition = self.saga._definition
        execution = Execution(definition, self._loop, plan, True, token and token[:12], token, plan.seed)
        execution.quiet, execution.clock = True, clock or execution.clock
        return Prepared(execution, *self.saga._prepare(execution, params))

    async def run(self, prepared: Prepared) -> None:
        """One run to its end."""
        self._raise_if_stopped(prepared)
        execution, watchdog = prepared.execution, self.watchdog
        self._begin(prepared)
        if not execution.ended:
            await self._wait_for(execution)
        if self._resumes and _would_be_resumed(execution) and not (self._is_stopping or self.hang):
            walk_again(execution, self._loop, [])
            await self._wait_for(execution)
        watchdog.execution = None
        if len(execution.steps) > watchdog.most_steps:
            step = execution.steps[watchdog.most_steps]
            watchdog.hang = Hang(execution, True, step.action, step)
        await self._raise_if_meant_for_all(execution)

    async def run_together(self, runs: Mapping[Lane, Prepared], turns: Turns) -> None:
        """Two runs to their ends. Each begins when its first turn comes."""
        self._raise_if_stopped(*runs.values())
        context, unbegun = copy_context(), dict(runs)
        over: asyncio.Future[None] = self._loop.create_future()

        def give_up() -> None:
            if not over.done():
                over.set_result(None)

        def on_switch(lane: Lane) -> None:
            self._watch.execution = self.watchdog.execution = lane.execution
            if lane in unbegun:
                context.copy().run(self._begin, unbegun.pop(lane))

        def on_end(lane: Lane) -> None:
            other = turns.other(lane)
            is_halted = self._is_stopping or isinstance(lane.execution.interruption, EXITS)
            if other.execution.ended or (is_halted and other in unbegun):
                give_up()
            else:
                if is_halted:
                    other.execution.interrupt(TerminatedError("the check was stopped"))
                turns.hand_to(other)

        self.watchdog.give_up = give_up
        for lane in runs:
            lane.execution.on_end.append(partial(on_end, lane))
        with turns.begun(on_switch):
            await over
        self.watchdog.execution = None
        for prepared in unbegun.values():
            prepared.workflow.close()
        await self._raise_if_meant_for_all(*(lane.execution for lane in runs if lane not in unbegun))

    def _begin(self, prepared: Prepared) -> None:
        self._watch.execution = self.watchdog.execution = execution = prepared.execution
        begin(execution, prepared.workflow, at_once=not self._events)
        for event_type, payload in self._events.items():
            execution.send_event(event_type, copy_plain(payload))

    @property
    def _is_stopping(self) -> bool:
        return self.stopped is not None or self._watch.presses > 0

    async def give_up(self, execution: Execution) -> None:
        """Let go of what was kept for its undos, and of what it entered, which may be a lock that the next needs."""
        for step in execution.steps if execution.has_looks else ():
            let_go(execution, step)
        if execution.resources is not None and execution.ended:
            await close_resources(execution)

    @property
    def hang(self) -> Hang | None:
        """How the last run hung, if it did."""
        hang = self.watchdog.hang
        return hang if hang is not None and hang.execution is self._watch.execution else None

    async def _raise_if_meant_for_all(self, *executions: Execution) -> None:
        """Raise `Stopped` if what interrupted these runs is to end the check."""
        for execution in executions:
            if isinstance(execution.interruption, SystemExit):
                self._exit = execution.interruption
            if self._watch.presses or isinstance(execution.interruption, EXITS):
                self.stopped = "interrupt"
        if not self.stopped:
            return
        for execution in executions:
            # Neither an injected fault nor a first interrupt may leave undos owed in the user's world.
            if execution.status == "stuck" and max(self._stops, self._watch.presses) < 2 and not self.hang:
                self.watchdog.execution = execution
                walk_again(execution, self._loop, [])
                await self._wait_for(execution)
            await self.give_up(execution)
        raise Stopped

    async def _wait_for(self, execution: Execution) -> None:
        ended = end_of(execution)
        self.watchdog.give_up = lambda: None if ended.done() else ended.set_result(None)
        await ended

    def _raise_if_stopped(self, *unbegun: Prepared) -> None:
        if self._watch.presses:
            self.stopped = "interrupt"
        if self.stopped:
            for prepared in unbegun:
                prepared.workflow.close()
            raise Stopped

    def _mind_the_deadline(self) -> None:
        if monotonic() > self._deadline and not self.stopped:
            self.stopped = "max_time"
            self._loop.call_soon_threadsafe(self._end_the_run)

    def _stop(self, why: Stop) -> None:
        self.stopped = why
        self._stops += 1
        self._end_the_run()

    def _end_the_run(self) -> None:
        if (execution := self.watchdog.execution) is not None:
            execution.interrupt(TerminatedError("the check was stopped"))
            if self._stops > 1:
                execution.abandon()
