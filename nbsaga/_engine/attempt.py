"""One attempt of an action or a handler: the call, its timeout, and what it returned."""

import asyncio
import inspect
import threading
from asyncio import CancelledError, Task
from collections.abc import Awaitable, Callable, Coroutine
from concurrent.futures import Future as ThreadFuture
from functools import partial
from types import CoroutineType, FrameType, GeneratorType
from typing import Any

from nbsaga._engine.asyncio_internals import (
    HandlerTask,
    Work,
    running_loop,
    stands_for_a_thread,
    start_task,
)
from nbsaga._engine.context import RollbackContext, StepContext
from nbsaga._engine.durations import SECOND
from nbsaga._engine.errors import StepTimeoutError, without_catcher
from nbsaga._engine.execution import ATTEMPT, Execution
from nbsaga._engine.leftovers import CLEANUP_TIME, LAST_CLEANUP_TIME, call_when_done, wait_for_thread
from nbsaga._engine.new_work import creators_frame
from nbsaga._engine.outputs import SCALARS, copy_plain
from nbsaga._engine.results import failure_of_action, failure_of_handler
from nbsaga._engine.state import Call, StepState
from nbsaga._engine.user_code import Outcome, is_library_file, outcome_of

_MAPS_OF_POOLS = ("Executor.map.<locals>.result_iterator", "_chain_from_iterable_of_lists")


class Attempt:
    # What ended it, for a delay function.
    error: BaseException | None = None
    has_waited = False
    timed_out: StepTimeoutError | None = None
    # Where an injected fault strikes: at a fault point, or in place of the reply.
    on_fault_point: Callable[[str], None] | None = None
    in_place_of_reply: Callable[[], BaseException] | None = None
    # The latest call in a pool that it began on the loop, as `to_thread` does.
    _thread: ThreadFuture[Any] | None = None

    def __init__(self, run: Execution, step: StepState, call: Call, number: int, timeout: int | None) -> None:
        self.run, self.step, self.call, self.number = run, step, call, number
        self._deadline = None if timeout is None else run.clock.timer_time() + timeout

    async def make(self, began: int) -> BaseException | None:
        """Call the callable, wait for whatever it hands back, and take its result. Gives the error, if any."""
        result, error = self.call_it()
        if type(result) not in SCALARS:
            result, error = await self.wait_for_result(result, takes_late_result=True)
        if error is None:
            error = self.accept(result)
        timeout = self.call.policy.timeout
        if timeout is not None and not self.has_waited and self.run.clock.now() - began > timeout:
            return self._blocked_too_long(self.run.clock.now() - began, error)
        return error

    async def make_aside(self) -> Outcome:
        """Make a call that is none of the step's attempts."""
        self.run.live[self.call] = self.step
        try:
            result, error = self.call_it()
            return (None, error) if error is not None else await self.wait_for_result(result, False)
        finally:
            del self.run.live[self.call]
            self.end()

    def call_it(self) -> Outcome:
        """For `thread=True`, the result is the thread's future."""
        call = self.call
        self._context = context = self.step.context.copy()
        context.run(ATTEMPT.set, self)
        if self.step.thread:
            return self._start_thread(partial(context.run, call.passing, call.function, self)), None
        try:
            return context.run(call.passing, call.function, self), None
        except BaseException as error:
            return None, without_catcher(without_catcher(error))

    async def wait_for_result(self, result: Any, takes_late_result: bool) -> Outcome:
        error, was_awaited, is_own_thread = None, False, self.step.thread
        while error is None and type(result) not in SCALARS:
            work: Work
            if is_own_thread or (isinstance(result, ThreadFuture) and self.call.phase == "undo"):
                work, gives_threads_result, is_own_thread = result, False, False
            elif _is_a_pools_map(result):  # whose errors would be lost unless something reads it
                work, gives_threads_result = self._start_thread(partial(list, result)), False
            elif self._is_to_be_awaited(result, was_awaited):
                kind = HandlerTask if self.call.phase == "undo" else Task
                work = start_task(self.run.loop, self._await(result), self._context, kind)
                gives_threads_result, was_awaited = not work.done() and stands_for_a_thread(result), True
            else:
                break
            if work.done():
                result, error = _outcome_of_ended(work)
            else:
                late = self._thread if gives_threads_result else work
                result, error = await self._wait_for(work, late if takes_late_result else None)
        return result, error

    def _is_to_be_awaited(self, result: object, was_awaited: bool) -> bool:
        if type(result) is CoroutineType or isinstance(result, Coroutine):  # the latter as aiohttp's requests
            return True
        # What an `await` gave is a value even if it is awaitable itself, as some connection pools are.
        if was_awaited:
            return self.call.phase == "undo" and asyncio.isfuture(result)
        return inspect.isawaitable(result)

    async def _await(self, awaitable: Awaitable[Any]) -> Outcome:
        outcome = await outcome_of(awaitable)
        self.run.wake(self.call)
        return outcome

    async def _wait_for(self, work: Work, late: Work | None) -> Outcome:
        """Wait for a task or a thread until the timeout or a cancellation. `late` may return after that."""
        run, call = self.run, self.call
        call.work[work], self.has_waited = "engine", True

        def is_over() -> bool:
            return work.done() or call.cancelled

        if isinstance(work, ThreadFuture):
            await wait_for_thread(run, work, is_over, self.time_left(), call)
        else:
            call.task = work
            is_real = self.step.does_real_work(call)
            run.clock.watch(work, is_real)
            await run.until(is_over, self.time_left(), call, for_event=not is_real)

        verdict = None if work.done() else self.why_it_was_stopped()
        if verdict is not None and not isinstance(work, ThreadFuture):
            call.cancel_task()
            await run.until(
                lambda: work.done() or run.abandoned, max(run.definition.grace, CLEANUP_TIME), call
            )
            await run.until(work.done, LAST_CLEANUP_TIME if run.abandoned else 0, call)
        call.task = None
        result, error = _outcome_of_ended(work) if work.done() else (None, verdict)
        if work.done():
            call.work.pop(work, None)
        # One that ended in its own way before a cancellation could stop it keeps its outcome.
        if self.timed_out is None and not isinstance(error, CancelledError):
            return result, error
        if late is not None:
            self._expect_late_result(late)
        if verdict is not None and error is not verdict and not isinstance(error, CancelledError):
            verdict.__cause__ = error
        return None, verdict or error

    def time_left(self) -> int | None:
        return None if self._deadline is None else max(self._deadline - self.run.clock.timer_time(), 0)

    def why_it_was_stopped(self) -> BaseException:
        return CancelledError() if self.call.cancelled else self.time_out()

    def time_out(self, advice: str = "") -> StepTimeoutError:
        timeout = self.call.policy.written_timeout
        unit = " s" if isinstance(timeout, int | float) else ""
        after = "" if timeout is None else f" after {timeout}{unit}"
        self.timed_out = StepTimeoutError(f"{self.step.title(self.call.phase)} timed out{after}{advice}")
        return self.timed_out

    def _blocked_too_long(self, blocked: int, error: BaseException | None) -> BaseException | None:
        if not (error is None or isinstance(error, Exception)) or not self.step.does_real_work(self.call):
            return error
        timed_out = self.time_out(
            f": it blocked the event loop for {blocked / SECOND:.3g} s, where it cannot be stopped. "
            "Pass thread=True to have the timeout fire on time."
        )
        timed_out.__cause__ = error
        if error is None:
            self._returned_late()
        return timed_out

    # What it returned

    def accept(self, result: Any) -> BaseException | None:
        """Take what the callable returned, in time or not. Gives the error if that fails the attempt."""
        if self.in_place_of_reply is not None:
            return self.in_place_of_reply()
        run, step, call = self.run, self.step, self.call
        if type(result) not in SCALARS or (result and call.phase == "undo"):
            failure: BaseException | None
            if call.phase == "do":
                failure = failure_of_action(step.title(), result)
            else:
                failure = failure_of_handler(step.title("undo"), call.function, result)
            if failure is not None:
                call.stopped |= isinstance(failure, TypeError)  # a slip in the code, which no retry mends
                return failure
        keep_result(run, step, call, result)
        if run.storage is not None and call.phase == "do":
            try:
                run.storage.check(result)
            except TypeError as problem:
                call.stopped = True
                return TypeError(f"the output of {step.title()} cannot be stored: {problem}")
        return None

    def _expect_late_result(self, work: Work) -> None:
        def take() -> None:
            if work.done() and self.call.take_late_result is take:
                self.call.take_late_result = None
                result, error = _outcome_of_ended(work)
                if error is None and self.accept(result) is None:
                    self._returned_late()

        self.call.take_late_result = take
        call_when_done(self.run, work, take)
        take()

    def _returned_late(self) -> None:
        if not self.run.ended:
            text = self.step.result_text if self.call.phase == "do" else None
            self.run.note("late_result", self.step.order, self.call.phase, self.number, text)
        if self.call.phase == "undo":
            self.run.stop(self.call)  # it has done its work after all, and must not be retried

    # What the callable can ask for

    def make_ctx(self) -> StepContext:
        run, step = self.run, self.step
        ctx: StepContext
        if self.call.phase == "do":
            ctx = object.__new__(StepContext)
            ctx.attempt, ctx.error = self.number, self.error
        else:
            ctx = object.__new__(RollbackContext)
            ctx.attempt, ctx.rollback_attempt = step.action.attempts, self.number
            ctx._after = () if step.looks is None else step.looks.after
            ctx.output, ctx.completed = copy_plain(step.output), step.action.returned
            ended_by = run.error if step.scope.error is None else step.scope.error
            ctx.error, ctx.step_error = ended_by if self.error is None else self.error, step.action.error
        ctx.before = None if step.looks is None else copy_plain(step.looks.before)
        ctx.name, ctx.occurrence = step.name, step.occurrence
        ctx._policy, ctx._run = step.action.policy, (run.journal.run_id, run.token)
        if run.faults is not None and run.faults.on_ctx is not None:
            run.faults.on_ctx(ctx)
        return ctx

    def reach(self, label: str) -> None:
        """The callable has come to a fault point."""
        if self.run.faults is not None and self.call.is_running:
            self.run.faults.points.setdefault((self.step.order, self.call.phase), {})[label] = None
            if self.on_fault_point is not None:
                self.on_fault_point(label)

    def began(self, work: Work) -> None:
        """The callable has begun a thread or a task. `StepState.still_running` says which are waited for."""
        if isinstance(work, ThreadFuture):
            # A call that is in a thread may begin more of them.
            self._thread = work if running_loop() is self.run.loop else self._thread
        elif self._context is None and self.call.error is None:
            return  # a task that has outlasted a success, such as a server, begins its own
        self.call.work[work] = "user" if self._is_the_users(creators_frame()) else "library"
        work.add_done_callback(partial(_forget, self.call))

    def _is_the_users(self, frame: FrameType | None) -> bool:
        """The workflow's own package is no library, even where it is installed as one."""
        own = str(getattr(self.step.scope.definition.workflow, "__module__", "")).partition(".")[0]
        return frame is not None and (
            not is_library_file(frame.f_code.co_filename)
            or frame.f_globals.get("__name__", "").partition(".")[0] == own
        )

    def end(self) -> None:
        self._context = self._thread = None  # type: ignore[assignment]

    def _start_thread(self, function: Callable[[], Any]) -> ThreadFuture[Any]:
        future: ThreadFuture[Any] = ThreadFuture()
        future.set_running_or_notify_cancel()

        def call() -> None:
            try:
                future.set_result(function())
            except BaseException as error:
                future.set_exception(error)

        # A daemon, so that an action that hangs cannot keep the process from exiting.
        threading.Thread(target=call, name="nbsaga", daemon=True).start()
        return future


def keep_result(run: Execution, step: StepState, call: Call, result: Any) -> None:
    call.returned = True
    is_hidden = step.sensitive and (call.phase == "do" or result is not None)
    step.result_text = None if result is None and not is_hidden else run.describer.output(result, is_hidden)
    if call.phase == "do":
        step.result = result
        # Only a handler needs the output as it was, and the workflow may go on to change it.
        step.output = result if step.undo is None else copy_plain(result)


def fault_point(label: str) -> None:
    """Mark a place in an action or a handler at which a `partial` fault can strike. Otherwise does nothing."""
    attempt = ATTEMPT.get()
    if attempt is not None:
        attempt.reach(label)


def _is_a_pools_map(result: Any) -> bool:
    return type(result) is GeneratorType and result.__qualname__ in _MAPS_OF_POOLS


def _forget(call: Call, work: Work) -> None:
    call.work.pop(work, None)


def _outcome_of_ended(work: Work) -> Outcome:
    if work.cancelled():
        return None, CancelledError()
    if (error := work.exception()) is not None:
        return None, error
    outcome: Outcome = (work.result(), None) if isinstance(work, ThreadFuture) else work.result()
    return outcome
