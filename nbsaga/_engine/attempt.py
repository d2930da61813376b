"""A call of an action or a handler that does not simply return: its timeout, its cancellation and its outcome."""

from __future__ import annotations

import asyncio
import inspect
from asyncio import CancelledError
from collections.abc import Coroutine
from concurrent.futures import Future as ThreadFuture
from contextvars import Context
from types import CoroutineType
from typing import TYPE_CHECKING, Any

from nbsaga._engine.callables import without_ctx
from nbsaga._engine.durations import SECOND
from nbsaga._engine.eager import left_running_by, start_eagerly
from nbsaga._engine.errors import EXITS, StepTimeoutError
from nbsaga._engine.flight import CLEANUP_TIME, Flight
from nbsaga._engine.leftovers import Leftover
from nbsaga._engine.user_code import await_user, gives_a_threads_result
from nbsaga._engine.waits import threads_under

if TYPE_CHECKING:
    from nbsaga._engine.call import Call
    from nbsaga._engine.clock import Timer

# As a step's error, each would end the awaiting task in silence, and lose the failure.
_SILENT_ERRORS = (CancelledError, StopIteration, GeneratorExit)
_NO_LEFTOVERS: dict[Leftover, None] = {}
# Results of these types are never awaitable.
PLAIN_VALUES = frozenset({bool, int, float, str, dict, list, tuple})


class Attempt(Flight):
    _leftovers = _NO_LEFTOVERS
    ended = was_awaited = _waited = _was_cancelled = False
    # The callable is on the stack right now.
    is_calling = False
    _timer: Timer | None = None
    # Why the engine is stopping it: its timeout, or a cancellation.
    _verdict: BaseException | None = None
    _ctx: object

    def __init__(self, call: Call, gated: bool = False) -> None:
        self.call = call
        self.number = call.attempts
        self.began = call.began
        self.context: Context = call.attempt_context  # type: ignore[assignment]
        self.gated = gated

    def make_ctx(self) -> object:
        """For a callable that starts later, when its call may have moved on."""
        return self._ctx

    def _keep_ctx(self) -> None:
        if self.call.passing is not without_ctx:
            self._ctx = self.call.make_ctx()

    def reach(self, label: str) -> None:
        """The callable has come to a fault point."""

    def begin(self) -> None:
        call = self.call
        if call.thread:
            self._keep_ctx()
            thread = self._submit(self.context)
            self._leftovers = {Leftover(call.execution, thread, self._thread_returned): None}
            self._start_timeout()
        else:
            self.is_calling = True
            call.invoke()

    def cancel(self, patience: int | None = None) -> None:
        if not self.ended:
            self._patience = patience
            self._stop(CancelledError())

    def leave(self) -> None:
        """End an attempt that does not let itself be cancelled."""
        if not self.ended:
            self._patience = 0
            self._end(self._verdict or CancelledError(), self.clock.now())

    def _submit(self, context: Context) -> ThreadFuture[Any]:
        call = self.call
        pool = call.execution.thread_pool()
        return pool.submit(context.run, call.passing, call.function, self)

    def _await(self, coroutine: Any) -> None:
        self.is_calling = self.was_awaited = True
        if task := start_eagerly(self.call.execution.loop, coroutine, self.context, self.land):
            self.waits_in(task)

    def waits_in(self, task: asyncio.Task[None]) -> None:
        self._task, self.is_calling = task, False
        self.clock.watch(task, self.call.does_real_work)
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
            # A second cancellation would cut short its cleanup, which may be the rollback of a saga of its own.
            if not self._was_cancelled or execution.abandoned:
                self._was_cancelled = True
                is_the_result = gives_a_threads_result(self._task)
                self._follow(threads_under(self._task), self._late_thread_returned if is_the_result else None)
                self._task.cancel()
            if self._timer is not None:
                self._timer.cancel()
            patience = execution.definition.grace if self._patience is None else self._patience
            self._timer = (
                None if self.ended else self.clock.call_later(max(patience, CLEANUP_TIME), self.leave)
            )
        elif not self.is_calling:
            self._end(self._verdict, self.clock.now())

    def _thread_returned(self, thread: Leftover) -> None:
        self._leftovers = _NO_LEFTOVERS
        error = thread.future.exception()
        self.land(thread.future.result() if error is None else None, error)

    def _late_thread_returned(self, thread: Leftover) -> None:
        future = thread.future
        if not future.cancelled() and future.exception() is None and self._accept(future.result()) is None:
            self.call.returned_late(self.number)
        self._leftover_done(thread)

    def land(self, result: Any, error: BaseException | None) -> None:
        """The callable has returned or raised."""
        if self._task is not None:
            if unfinished := left_running_by(self._task):
                self._follow(unfinished)
            self._task = None
        if (
            result is not None
            and type(result) not in PLAIN_VALUES
            and (work := self._work_promised_by(result)) is not None
        ):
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
            now = call.execution.clock.now()  # the verdict may have been noted since
        self.is_calling = False
        if not self.ended:
            self._end(error, now)
        elif not self._leftovers:
            self.stop_waiting()

    def _work_promised_by(self, result: Any) -> Any:
        """A coroutine that finishes what `result` stands for, or None if it is a value."""
        if type(result) is CoroutineType:
            return result
        is_undo = self.call.phase == "undo"
        if isinstance(result, ThreadFuture):
            if is_undo:
                return await_user(asyncio.wrap_future(result))
            self._follow([result])
        elif isinstance(result, Coroutine):  # as aiohttp's requests are
            return await_user(result)
        # What an `await` gave is a value even if it is awaitable itself, as some connection pools are.
        if inspect.isawaitable(result) and (not self.was_awaited or (is_undo and asyncio.isfuture(result))):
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
        if isinstance(error, EXITS):
            self.is_calling = True
            self.call.interrupted_by(error)
            return error
        if isinstance(verdict, CancelledError) and not self.ended and not isinstance(error, CancelledError):
            verdict = None  # it ended in its own way before the cancellation could stop it
        if verdict is None:
            if isinstance(error, _SILENT_ERRORS):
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
        if self._task is not None or self._leftovers:
            call.stray, call.execution.has_had_strays = self, True
            self.await_landing()
        elif not self.is_calling:
            call.attempt = None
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
