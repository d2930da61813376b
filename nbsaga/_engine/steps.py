"""The `step` that a workflow is given."""

from __future__ import annotations

import asyncio
from collections.abc import Awaitable, Callable
from contextlib import AbstractAsyncContextManager, AbstractContextManager, AsyncExitStack
from datetime import datetime
from functools import partial
from sys import _getframe
from types import TracebackType
from typing import Any, TypeAlias, TypeVar, overload

from nbsaga._engine.admission import check_in_workflow
from nbsaga._engine.asyncio_internals import running_loop
from nbsaga._engine.callables import discard_coroutines, how_to_pass_ctx, without_ctx
from nbsaga._engine.commits import start_commit
from nbsaga._engine.config import NO_RETRIES_NO_TIMEOUT, Config, Policy
from nbsaga._engine.context import RollbackContext, StepContext
from nbsaga._engine.definition import Definition, check_name
from nbsaga._engine.durations import SECOND, Duration, nanoseconds
from nbsaga._engine.errors import ConfigError
from nbsaga._engine.execution import ATTEMPT, SCOPE, Execution, current_run
from nbsaga._engine.journal import StepKind
from nbsaga._engine.preparing import call_for_undo, freeze
from nbsaga._engine.scopes import close_scope, open_scope
from nbsaga._engine.starting import start_step
from nbsaga._engine.state import Call, Entered, Scope, StepState

T = TypeVar("T")
Handler: TypeAlias = Callable[[], object] | Callable[[RollbackContext[T]], object]


class Step:
    """The first parameter of a workflow. It starts steps and scopes, commits, and enters context managers."""

    __slots__ = ("_execution", "_own_scope")

    def __init__(self, execution: Execution, scope: Scope) -> None:
        self._execution, self._own_scope = execution, scope

    @overload
    def do(
        self,
        name: str,
        action: Callable[[], Awaitable[T]] | Callable[[StepContext], Awaitable[T]],
        *,
        before: Callable[[], object] | Callable[[StepContext], object] | None = None,
        config: Config | None = None,
        rollback: Handler[T] | None = None,
        rollback_config: Config | None = None,
        thread: bool = False,
        sensitive: bool = False,
    ) -> asyncio.Future[T]: ...

    @overload
    def do(
        self,
        name: str,
        action: Callable[[], T] | Callable[[StepContext], T],
        *,
        before: Callable[[], object] | Callable[[StepContext], object] | None = None,
        config: Config | None = None,
        rollback: Handler[T] | None = None,
        rollback_config: Config | None = None,
        thread: bool = False,
        sensitive: bool = False,
    ) -> asyncio.Future[T]: ...

    def do(
        self,
        name: str,
        action: Callable[..., Any],
        *,
        before: Callable[..., object] | None = None,
        config: Config | None = None,
        rollback: Callable[..., object] | None = None,
        rollback_config: Config | None = None,
        thread: bool = False,
        sensitive: bool = False,
    ) -> asyncio.Future[Any]:
        """Start a step now, and give its output to await. If the run fails, `rollback` undoes it.

            await step.do("debit", lambda ctx: bank.debit(key=ctx.key), rollback=lambda ctx: bank.reverse(ctx.key))

        action           any callable, plain or async, that takes nothing or `ctx` (a `StepContext`)
        before           a callable that looks at the world once, before the first attempt. Its result is
                         `ctx.before` in the action and in the undo
        config           {"retries": 3 or {"limit", "delay", "backoff", "max_delay", "on"}, "timeout": 30}
        rollback         the undo, which takes nothing or `ctx` (a `RollbackContext`). It also runs if the
                         action failed, and `ctx.output` is then None
        rollback_config  the undo's own retries and timeout
        thread           run the action and the undo in a thread, so that they do not block other steps
        sensitive        keep the output and the errors out of every frame and view
        """
        run, scope = self._execution, self._scope()
        try:
            check_name(name, "a step's name")
            name, policy = scope.prefix + name, scope.definition.policy
            if config is not None:
                policy = policy.overridden(config, f"the config of step {name!r}")
            do = Call("do", action, how_to_pass_ctx(action, "action", name), policy)
            undo = call_for_undo(scope, name, rollback, rollback_config)
            step = StepState(name, scope, do, undo, run.loop)
            if thread:
                step.thread = True
            freeze(run, step, before, _getframe(1))
        except ConfigError:
            discard_coroutines(name, action, before, rollback)
            raise
        if sensitive:
            step.sensitive = True
            run.note_secrets()
        return start_step(run, step)

    def sleep(self, name: str, duration: Duration) -> asyncio.Future[None]:
        """Wait on the run's clock, for seconds, a timedelta, or text such as "2 hours"."""
        check_name(name, "a step's name")
        return self._sleep(name, nanoseconds(duration, f"the duration of the sleep {name!r}"))

    def sleep_until(self, name: str, when: datetime | float) -> asyncio.Future[None]:
        """Wait on the run's clock until a datetime (local, if it has no time zone) or a Unix time in seconds."""
        check_name(name, "a step's name")
        what = f"the time until the end of the sleep {name!r}"
        if isinstance(when, datetime):
            when = when.timestamp()
        elif isinstance(when, bool) or not isinstance(when, int | float):
            raise ConfigError(
                f"the sleep {name!r} is to end at {when!r:.80}, which is no time. "
                "Write a datetime or a Unix time in seconds, or use step.sleep for a duration."
            )
        now = (self._execution.journal.epoch + self._execution.clock.now()) / SECOND
        return self._sleep(name, nanoseconds(max(when - now, 0), what))

    def wait_for_event(
        self,
        name: str,
        *,
        type: str,
        timeout: Duration | None = "24 hours",
        rollback: Handler[Any] | None = None,
        rollback_config: Config | None = None,
    ) -> asyncio.Future[Any]:
        """Wait for `run.send_event(type, payload)`, and give the payload. One that came early is kept.

        Raises `StepTimeoutError` after `timeout`. `rollback` gets the payload as `ctx.output`.
        """
        check_name(name, "a step's name")
        check_name(type, f"the event type of step {name!r}")
        policy = NO_RETRIES_NO_TIMEOUT.overridden({"timeout": timeout}, f"the wait {name!r}")
        step = self._waiting("wait", name, type, partial(self._execution.receive, type), policy)
        step.undo = call_for_undo(step.scope, step.name, rollback, rollback_config)
        freeze(self._execution, step, None, _getframe(1))
        return start_step(self._execution, step)

    async def enter(self, context_manager: AbstractAsyncContextManager[T] | AbstractContextManager[T]) -> T:
        """Enter a context manager, sync or async, and keep it open for the later steps and their undos.

        A `with` block would close before the undos run. Like one, this passes on the run's error, so a
        transaction rolls back, and an undo that writes through it has to commit for itself.
        """
        run = self._execution
        scope, stack = self._scope(), AsyncExitStack()
        check_in_workflow(run, scope, "step.enter cannot be used")
        if not isinstance(context_manager, AbstractAsyncContextManager | AbstractContextManager):
            discard_coroutines(context_manager)
            raise ConfigError(
                f"step.enter was given a {type(context_manager).__name__}, which is no context manager. "
                "Write what would follow `with`: await step.enter(connect(...))"
            )
        if isinstance(context_manager, AbstractAsyncContextManager):
            value: T = await stack.enter_async_context(context_manager)
        else:
            value = stack.enter_context(context_manager)
        run.resources = run.resources or []
        run.resources.append(Entered(scope, stack, context_manager, value, len(run.steps)))
        return value

    def scope(self, name: str | None = None) -> StepScope:
        """A block that, if it fails, undoes its own steps and raises. If not, its undos are the run's.

            async with step.scope("train"):
                await step.do("seat", book, rollback=cancel)  # named "train/seat"

        With no name, its steps keep theirs. The block's end waits for the steps that it has left running.
        """
        if name is not None:
            check_name(name, "a scope's name")
        return StepScope(self, name, None)

    def commit(self) -> asyncio.Future[None]:
        """Wait for the running steps, and then keep every step so far: none of them is ever undone."""
        return start_commit(self._execution, self._scope())

    def _scope(self) -> Scope:
        scope = SCOPE.get()
        own = self._own_scope
        return own if scope is own or scope is None or not own.holds(scope) else scope

    def _sleep(self, name: str, length: int) -> asyncio.Future[None]:
        wait = partial(self._execution.clock.sleep, length)
        return start_step(self._execution, self._waiting("sleep", name, length, wait, NO_RETRIES_NO_TIMEOUT))

    def _waiting(self, kind: StepKind, name: str, about: int | str, wait: Any, policy: Policy) -> StepState:
        action = Call("do", wait, without_ctx, policy)
        scope = self._scope()
        step = StepState(scope.prefix + name, scope, action, None, self._execution.loop)
        step.kind, step.about = kind, about
        return step


class StepScope:
    """What `step.scope` gives, for `async with`. A saga that a workflow calls is one with its own `definition`."""

    _scope: Scope | None = None

    def __init__(self, step: Step, name: str | None, definition: Definition | None) -> None:
        self._step, self._name, self._definition = step, name, definition

    async def __aenter__(self) -> Step:
        if self._scope is not None:
            raise RuntimeError(f"{self._scope.title} has been used. Call step.scope(...) for each block.")
        run = self._step._execution
        self._scope = open_scope(run, self._step._scope(), self._name, self._definition)
        self._around = SCOPE.get()
        SCOPE.set(self._scope)
        return Step(run, self._scope)

    async def __aexit__(
        self, kind: object, error: BaseException | None, traceback: TracebackType | None
    ) -> None:
        assert self._scope is not None
        # A generator may end its block in another context, or leave one open inside this one.
        if (innermost := SCOPE.get()) is not None and self._scope.holds(innermost):
            SCOPE.set(self._around)
        if not isinstance(error, GeneratorExit):
            raised = await close_scope(self._step._execution, self._scope, error)
            if raised is not None and raised is not error:
                raise raised

    def __enter__(self) -> None:
        raise TypeError("a scope has to wait for its steps. Write: async with step.scope(...)")

    __exit__ = __enter__


def calling_step() -> Step | None:
    """The `step` of the workflow whose own code is running, if there is one: a saga that it calls is its scope."""
    run, scope = current_run(), SCOPE.get()
    if run is None or scope is None or run.ended or ATTEMPT.get() is not None or not run.scope.holds(scope):
        return None
    return Step(run, scope) if running_loop() is run.loop else None


def refuse_in_a_durable_workflow(saga: str) -> None:
    """A run that the workflow's own code starts is in no record, so each replay would start it again."""
    run = current_run()
    if run is None or run.storage is None or run.ended or SCOPE.get() is None or ATTEMPT.get() is not None:
        return
    if running_loop() is run.loop:
        run.storage.replays_call(saga, None)
    raise ConfigError(
        f"saga {saga!r} was not started: the workflow of the durable run {run.journal.run_id!r} would start it "
        f"again at each replay.\nWrite: await {saga}(...)\n"
        f'Or, for a run of its own, call it in an action: await step.do("{saga}", lambda: {saga}(...))'
    )
