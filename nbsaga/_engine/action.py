"""A started step: its action's attempts, its output, and the undo that it carries."""

from __future__ import annotations

from asyncio import Task
from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING, Any, TypeVar

from nbsaga._engine.call import Call
from nbsaga._engine.context import StepContext
from nbsaga._engine.future import StepFuture
from nbsaga._engine.outputs import CONTAINERS, copy_plain
from nbsaga._engine.step_scope import context_for

if TYPE_CHECKING:
    from nbsaga._engine.attempt import Attempt
    from nbsaga._engine.callables import Passing
    from nbsaga._engine.config import Policy
    from nbsaga._engine.execution import Execution
    from nbsaga._engine.journal import StepKind
    from nbsaga._engine.undo import Undo

Ctx = TypeVar("Ctx", bound=StepContext)

STEPS_PER_TURN = 64


class Action(Call):
    __slots__ = (
        "_result", "about", "ended_after", "future", "handler", "handler_passing", "handler_policy", "kind",
        "occurrence", "output", "output_text", "returned", "sensitive", "settled", "undo", "was_interrupted",
    )  # fmt: skip
    handler_passing: Passing
    handler_policy: Policy
    # How many steps had started when this one ended.
    ended_after: int
    # The task that started it, unless that is the workflow's own.
    starter: Task[Any] | None = None
    skipped = False

    def __init__(
        self,
        execution: Execution,
        name: str,
        function: Callable[..., Any],
        passing: Passing,
        policy: Policy,
        thread: bool = False,
    ) -> None:
        self.execution = execution
        self.phase = "do"
        self.name = name
        self.function = function
        self.passing = passing
        self.policy = policy
        self.thread = thread
        self.context = context_for(self, execution)
        self.future: StepFuture[Any] = StepFuture(loop=execution.loop)
        self.kind: StepKind = "do"
        # A sleep's length, or a wait's event type.
        self.about: int | str | None = None
        self.handler: Callable[..., Any] | None = None
        self.undo: Undo | None = None
        self.attempts = self.ended_after = 0
        self.attempt_context = self.stray = self.error = None
        self.done = self.cancelled = self.sensitive = False
        # `settled`: its undo is done, or given up.
        self.returned = self.settled = self.was_interrupted = False
        self.output: Any = None
        self._result: Any = None
        self.output_text: str | None = None

    def release(self) -> None:
        """Break the cycles that would keep its output and its handler until the next garbage collection."""
        if self.stray is None and (self.undo is None or self.undo.stray is None):
            self.output = self.error = self.handler = self.undo = None
            self.function = self.future = self.context = None  # type: ignore[assignment]

    @property
    def title(self) -> str:
        return (
            f"the wait {self.name!r} for event {self.about!r}"
            if self.kind == "wait"
            else f"step {self.name!r}"
        )

    @property
    def label(self) -> tuple[str, int]:
        return self.name, self.occurrence

    @property
    def owed(self) -> bool:
        return self.handler is not None and self.attempts > 0 and not self.settled

    @property
    def strays(self) -> list[Attempt]:
        """The attempts of its action or its handler that have ended, and still run."""
        found = (self.stray, None if self.undo is None else self.undo.stray)
        return [stray for stray in found if stray is not None and stray.in_flight]

    def make_ctx(self, ctx_class: type[Ctx] = StepContext) -> Ctx:  # type: ignore[assignment]
        ctx = ctx_class()
        ctx.name = self.name
        ctx.occurrence = self.occurrence
        ctx.attempt = self.attempts
        ctx.error = self.error
        ctx._policy = self.policy
        ctx._run = self.execution.identity
        return ctx

    def describe(self, error: BaseException) -> str:
        return self.execution.describer.error(error, self.sensitive)

    def accept(self, result: Any) -> BaseException | None:
        self.returned = True
        self.output = self._result = result
        if result is None and not self.sensitive:
            self.output_text = None
        else:
            if type(result) in CONTAINERS:
                self.output = copy_plain(result)
            self.output_text = self.execution.describer.output(result, self.sensitive)
        if self.execution.store is not None:
            try:
                self.execution.store.check(result)
            except TypeError as problem:
                self.stopped = True
                return TypeError(f"the output of {self.title} cannot be stored: {problem}")
        return None

    def returned_late(self, attempt: int) -> None:
        self.note("late_result", attempt, self.output_text)

    def end_with_its_awaiter(self) -> None:
        self.future.on_cancel = partial(self.stop, cancel=True)
        if self.future.cancelled():
            self.stop(cancel=True)

    def interrupt(self, patience: int | None = None) -> None:
        """Cancel the step, and whatever awaits it."""
        self.was_interrupted = True
        self.stop(cancel=True, patience=patience)

    def finish(self, now: int) -> None:
        execution = self.execution
        self.done = True
        self.ended_after = len(execution.steps)
        if execution.loop_is_starved or self.was_interrupted or not self.order % STEPS_PER_TURN:
            # An interrupted workflow must wait here, so that its cancellation cannot hit a `finally` instead.
            execution.loop_is_starved = False
            execution.loop.call_soon(self.deliver)
        else:
            self.deliver(now)

    def deliver(self, now: int = 0) -> None:
        """Write the step's end, and hand its outcome to the workflow."""
        execution, future, error = self.execution, self.future, self.error
        now = now or execution.clock.now()
        if self.cancelled:
            execution.record((now, "step_cancelled", self.order, "do", 0, None))
        elif error is None:
            execution.record((now, "step_complete", self.order, "do", 0, self.output_text))
        else:
            execution.record((now, "step_failed", self.order, "do", 0, self.describe(error)))
            execution.failures.append(self)
        del execution.live[self]
        if self.cancelled or self.was_interrupted:
            future.cancel()
        elif not future.done():
            if error is None:
                future.set_result(self._result)
                del self.future  # a long run would give the garbage collector all of them to visit
            else:
                future.set_exception(error)
        self._result = None
        if execution.waiting is not None:
            execution.wake()
