"""One call of an action or a handler: its timeout, its cancellation, and the moment at which it is truly over."""

from __future__ import annotations

import asyncio
import inspect
from asyncio import CancelledError, Task
from concurrent.futures import Future as ThreadFuture
from contextvars import Context
from types import CoroutineType
from typing import TYPE_CHECKING, Any

from nbsaga._engine.durations import SECOND
from nbsaga._engine.eager import start_eagerly
from nbsaga._engine.errors import StepTimeoutError, without_catcher
from nbsaga._engine.threads import ThreadWork
from nbsaga._engine.user_code import await_user
from nbsaga._engine.waits import threads_under

if TYPE_CHECKING:
    from nbsaga._engine.call import Call
    from nbsaga._engine.clock import Clock, Timer

# Even with no grace, a cancelled coroutine gets this long to clean up.
CLEANUP_TIME = 5 * SECOND
_NEVER_AWAITABLE = frozenset({bool, int, float, str, dict, list, tuple})


class Attempt:
    """An attempt ends when the journal says so. If its callable then still runs, it is a stray until it lands."""

    __slots__ = (
        "_awaited",
        "_calling",
        "_patience",
        "_patience_timer",
        "_task",
        "_threads",
        "_timer",
        "_verdict",
        "_waited",
        "began",
        "call",
        "context",
        "ended",
        "gated",
        "number",
    )
    context: Context

    def __init__(self, call: Call, number: int, began: int, gated: bool = False) -> None:
        self.call = call
        self.number = number
        self.began = began
        self.gated = gated
        self.ended = self._awaited = self._waited = False
        # The callable is on the stack right now.
        self._calling = False
        self._task: Task[None] | None = None
        self._threads: tuple[ThreadWork, ...] = ()
        self._timer: Timer | None = None
        # Why the engine is stopping it: its timeout, or a cancellation.
        self._verdict: BaseException | None = None
        # How long to wait for it as a stray, where that is not the run's grace.
        self._patience: int | None = None
        self._patience_timer: Timer | None = None

    @property
    def clock(self) -> Clock:
        return self.call.execution.clock

    @property
    def in_flight(self) -> bool:
        return self._task is not None or bool(self._threads)

    def make_ctx(self) -> object:
        return self.call.ctx_for(self.number, None)

    def reach(self, label: str) -> None:
        plan = self.call.execution.faults
        if plan is not None:
            plan.points.setdefault((self.call.order, self.call.phase), {})[label] = None

    def begin(self) -> None:
        call = self.call
        self.context = context = call.context.copy()
        if call.thread:
            self._threads = (ThreadWork(call.execution, self._submit(context), self._thread_returned),)
            self._start_timeout()
            return
        self._calling = True
        try:
            result = context.run(call.passing, call.function, self)
        except BaseException as error:
            self._land(None, without_catcher(without_catcher(error)))
        else:
            if type(result) is CoroutineType and self._verdict is None:
                self._await(result)
            else:
                self._land(result, None)

    def cancel(self, patience: int | None = None) -> None:
        if not self.ended:
            self._patience = patience
            self._stop(CancelledError())

    def leave(self) -> None:
        """End an attempt that does not let itself be cancelled."""
        if not self.ended:
            self._patience = 0
            self._end(self._verdict or CancelledError(), self.clock.now())

    def await_landing(self) -> None:
        """Hold back the retry and the undos until the callable lands, or patience runs out."""
        execution = self.call.execution
        for thread in self._threads:
            thread.poll()
        if self.in_flight and self not in execution.strays:
            for thread in self._threads:
                thread.hold_clock()
            execution.strays[self] = None
            patience = execution.definition.grace if self._patience is None else self._patience
            self._patience, self._patience_timer = None, self.clock.call_later(patience, self.stop_waiting)

    def stop_waiting(self) -> None:
        execution = self.call.execution
        if self._patience_timer is not None:
            self._patience_timer.cancel()
            self._patience_timer = None
            for thread in self._threads:
                thread.release_clock()
            del execution.strays[self]
            if self.gated:
                self.gated = False
                execution.gate.release(self.call.thread)
            self.call.stray_settled()
            execution.open_gate_soon()
            execution.wake()

    def _submit(self, context: Context) -> ThreadFuture[Any]:
        call = self.call
        pool = call.execution.thread_pool()
        return pool.submit(context.run, call.passing, call.function, self)

    def _await(self, coroutine: Any) -> None:
        call = self.call
        self._calling = self._awaited = True
        task = start_eagerly(call.execution.loop, coroutine, self.context, self._land)
        if task is not None:
            self._task, self._calling = task, False
            call.execution.clock.watch(task, call.does_real_work)
            if self._verdict is None:
                self._start_timeout()
            else:
                self._stop(self._verdict)

    def _start_timeout(self) -> None:
        timeout = self.call.policy.timeout
        if timeout is not None and not self._waited:
            left = self.clock.time_left(timeout, self.began)
            self._timer = self.clock.call_later(left, self._time_out, for_event=not self.call.does_real_work)
        self._waited = True

    def _time_out(self) -> None:
        self._stop(self._timeout_error())

    def _stop(self, verdict: BaseException) -> None:
        self._verdict = self._verdict or verdict
        if self._task is not None:
            execution = self.call.execution
            self._threads += tuple(
                ThreadWork(execution, t, self._thread_done) for t in threads_under(self._task)
            )
            self._task.cancel()
            if self._timer is not None:
                self._timer.cancel()
            patience = execution.definition.grace if self._patience is None else self._patience
            self._timer = (
                None if self.ended else self.clock.call_later(max(patience, CLEANUP_TIME), self.leave)
            )
        elif not self._calling:
            self._end(self._verdict, self.clock.now())

    def _thread_returned(self, thread: ThreadWork) -> None:
        self._threads = ()
        error = thread.future.exception()
        self._land(thread.future.result() if error is None else None, error)

    def _thread_done(self, thread: ThreadWork) -> None:
        self._threads = tuple(other for other in self._threads if other is not thread)
        if not self.in_flight:
            self.stop_waiting()

    def _land(self, result: Any, error: BaseException | None) -> None:
        """The callable has returned or raised."""
        self._task = None
        promising = result is not None and type(result) not in _NEVER_AWAITABLE
        if promising and (work := self._work_promised_by(result)) is not None:
            if self._verdict is None or work is not result:
                self._await(work)
                return
            work.close()
            error = CancelledError()
        call = self.call
        now = call.execution.clock.now()
        if now - self.began > call.policy.longest_block and not self._waited and call.does_real_work:
            self._blocked_for(now - self.began)
        if error is None:
            error = self._accept(result)
        if error is not None or self._verdict is not None:
            error = self._judge(error)
        self._calling = False
        if not self.ended:
            self._end(error, now)
        elif not self._threads:
            self.stop_waiting()

    def _work_promised_by(self, result: Any) -> Any:
        """A coroutine that finishes what `result` stands for, or None if it is a value."""
        if type(result) is CoroutineType:
            return result
        is_undo = self.call.phase == "undo"
        if is_undo and isinstance(result, ThreadFuture):
            return await_user(asyncio.wrap_future(result))
        # What an `await` gave is a value even if it is awaitable itself, as some connection pools are.
        if inspect.isawaitable(result) and (not self._awaited or (is_undo and asyncio.isfuture(result))):
            return await_user(result)
        return None

    def _accept(self, result: Any) -> BaseException | None:
        return self.call.accept(result)

    def _blocked_for(self, blocked: int) -> None:
        timeout = self.call.policy.timeout
        self.call.execution.loop_is_starved = not self.clock.virtual
        if timeout is not None and blocked > timeout and self._verdict is None:
            self._verdict = self._timeout_error(
                f": it blocked the event loop for {blocked / SECOND:.3g} s, where it cannot be stopped. "
                "Pass thread=True to have the timeout fire on time."
            )

    def _judge(self, error: BaseException | None) -> BaseException | None:
        """The attempt's error, given the callable's own and the engine's verdict."""
        verdict = self._verdict
        if isinstance(error, KeyboardInterrupt | SystemExit):
            self._calling = True
            self.call.interrupted_by(error)
            return error
        if isinstance(verdict, CancelledError) and not self.ended and not isinstance(error, CancelledError):
            verdict = None  # it ended in its own way before the cancellation could stop it
        if verdict is None:
            if isinstance(error, CancelledError | StopIteration):
                # As a step's error, either would end the awaiting task in silence, and lose the failure.
                wrapped = RuntimeError(f"{self.call.title} raised {type(error).__name__}")
                wrapped.__cause__ = error
                return wrapped
            return error
        if error is None:
            self.call.returned_late(self.number)
        elif not isinstance(error, CancelledError):
            verdict.__cause__ = error
        return verdict

    def _end(self, error: BaseException | None, now: int) -> None:
        call = self.call
        self.ended = True
        if self._timer is not None:
            self._timer.cancel()
            self._timer = None
        if self._task is not None or self._threads:
            call.stray = self
            self.await_landing()
        if not self.gated or self._patience_timer is not None:
            call.attempt_ended(error, now)
            return
        self.gated = False
        execution = call.execution
        execution.gate.release(call.thread)
        call.attempt_ended(error, now)
        if error is None:
            execution.gate.open()
        else:
            execution.open_gate_soon()

    def _timeout_error(self, advice: str = "") -> StepTimeoutError:
        timeout = self.call.policy.written_timeout
        unit = " s" if isinstance(timeout, int | float) else ""
        after = "" if timeout is None else f" after {timeout}{unit}"
        return StepTimeoutError(f"{self.call.title} timed out{after}{advice}")
