"""A saga: a workflow, its settings, and the three ways to run it."""

from __future__ import annotations

import asyncio
import inspect
import sys
from asyncio import AbstractEventLoop
from collections.abc import Callable, Coroutine, Mapping
from functools import partial, update_wrapper
from typing import (
    TYPE_CHECKING,
    Any,
    Concatenate,
    Generic,
    Literal,
    ParamSpec,
    Protocol,
    TypeVar,
    cast,
    overload,
)

from nbsaga._blocking import blocking_loop
from nbsaga._engine import (
    INTERRUPTIONS,
    Definition,
    Duration,
    Execution,
    FaultPlan,
    Faults,
    Step,
    StepScope,
    Watch,
    calling_step,
    check_name,
    did_you_mean,
    discard_coroutines,
    failure_of_workflow,
    own,
    parse_faults,
    refuse_in_a_durable_workflow,
    stay_if_dying,
    whole_number,
)
from nbsaga._history import history, params_key
from nbsaga._launching import block, launch, loop_for
from nbsaga._run import Run

if TYPE_CHECKING:
    from nbsaga._engine import Config

P = ParamSpec("P")
T = TypeVar("T")


class Saga(Generic[P, T]):
    """A workflow whose steps carry their own undos. `nbsaga.saga` and `%%saga` make one.

    saga.run(params)     blocks, and gives the `Run`
    saga.start(params)   gives the `Run` at once; needs a running loop
    await saga(...)      as a plain function: the output, or the original error after the rollback.
                         In a workflow, it is a scope of that run
    """

    def __init__(self, definition: Definition) -> None:
        workflow = definition.workflow
        update_wrapper(self, workflow, updated=())
        self._definition = definition
        signature = inspect.signature(workflow)
        self.__signature__ = signature.replace(parameters=list(signature.parameters.values())[1:])
        # A decorator's wrapper takes any parameters, so calling it shows no mistake in them.
        self._is_wrapped = hasattr(workflow, "__wrapped__")

    @property
    def name(self) -> str:
        """The saga's name: the one that it was given, or its function's."""
        return self._definition.name

    def run(
        self,
        params: Mapping[str, Any] | None = None,
        *,
        faults: Faults = (),
        virtual_time: bool = False,
        id: str | None = None,
        seed: int | None = None,
    ) -> Run[T]:
        """Run the saga to its end, and give the `Run`, also if it fails. Works in a script and in a notebook.

        params        the workflow's parameters after `step`
        faults        failures to inject: a `Fault`, its text ("credit:lost-reply"), or a list of them
        virtual_time  skip the waits for retries, sleeps and timeouts. The actions still really run
        id            the run's id; by default a random one
        seed          fixes the draws of faults that have a `rate`
        """
        refuse_in_a_durable_workflow(self.name)
        loop = blocking_loop()
        return block(loop, *self._prepare(self._execution(loop, faults, virtual_time, id, seed), params))

    def start(
        self,
        params: Mapping[str, Any] | None = None,
        *,
        faults: Faults = (),
        virtual_time: bool = False,
        id: str | None = None,
        seed: int | None = None,
    ) -> Run[T]:
        """Start the saga in the background, from the loop's next turn. `await run` waits for its end.

        The options are those of `run`.
        """
        refuse_in_a_durable_workflow(self.name)
        execution = self._execution(loop_for("saga.start"), faults, virtual_time, id, seed)
        run, workflow = self._prepare(execution, params)
        launch(run, workflow, at_once=False)
        return run

    async def __call__(self, /, *args: P.args, **kwargs: P.kwargs) -> T:
        if (caller := calling_step()) is not None:
            storage = caller._execution.storage
            if storage is not None and storage.replays_call(self.name, sys._getframe(1)):
                return cast(T, None)
            return await self._as_a_scope(caller, args, kwargs)
        refuse_in_a_durable_workflow(self.name)
        await stay_if_dying(self._definition.grace)
        execution = Execution(self._definition, asyncio.get_running_loop())
        workflow = self._workflow_of(execution, args, kwargs)
        run: Run[T] = Run(execution.journal, execution)
        watch = Watch(execution, owns=True)
        try:
            launch(run, workflow, at_once=True)
            cancel = None if execution.ended else await own(execution)
            if cancel is not None and execution.outcome == "complete" and not execution.resources_closed:
                # The caller was cancelled just as the run ended, and will never learn that it took effect.
                run._start_rollback(force=True)
                await own(execution)
            if cancel is not None:
                raise cancel
            if execution.interruption is not None or watch.presses:
                watch.raise_again()
            return run.result()
        except INTERRUPTIONS as interrupt:
            if execution.ended:
                run._add_note_to(interrupt)
            raise
        finally:
            watch.close()
            await stay_if_dying(self._definition.grace)

    async def _as_a_scope(self, caller: Step, args: tuple[Any, ...], kwargs: Mapping[str, Any]) -> T:
        async with StepScope(caller, self.name, self._definition) as step:
            output = await self._call_workflow(step, args, kwargs)
            if (failure := failure_of_workflow(output)) is not None:
                raise failure
        return output

    def __repr__(self) -> str:
        return f"<Saga {self.name}({', '.join(self.__signature__.parameters)})>"

    def _execution(
        self,
        loop: AbstractEventLoop,
        faults: Faults = (),
        virtual_time: bool = False,
        run_id: str | None = None,
        seed: int | None = None,
        token: str | None = None,
    ) -> Execution:
        if run_id is not None:
            check_name(run_id, "a run's id")
        if seed is not None:
            seed = whole_number(seed, "the seed", -(2**63), 2**63 - 1)
        plan = FaultPlan(parsed, seed) if faults != () and (parsed := parse_faults(faults)) else None
        seed = seed if plan is None else plan.seed
        return Execution(self._definition, loop, plan, virtual_time, run_id, token, seed)

    def _prepare(
        self, execution: Execution, params: Mapping[str, Any] | None
    ) -> tuple[Run[T], Coroutine[Any, Any, T]]:
        """A run that has not begun, and its workflow, for `launch`."""
        if params is not None and type(params) is not dict and not isinstance(params, Mapping):
            example = ", ".join(f'"{name}": ...' for name in self.__signature__.parameters)
            raise TypeError(
                f"the params of saga {self.name!r} are a {type(params).__name__}, not a dict. Write: {{{example}}}"
            )
        workflow = self._workflow_of(execution, (), params or {})
        return Run(execution.journal, execution), workflow

    def _workflow_of(
        self, execution: Execution, args: tuple[Any, ...], kwargs: Mapping[str, Any]
    ) -> Coroutine[Any, Any, T]:
        execution.arguments = args, dict(kwargs)
        if history._keeps_ended:
            execution.journal.params_key = params_key(self.__signature__, args, kwargs)
        return self._call_workflow(Step(execution, execution.scope), args, kwargs)

    def _call_workflow(
        self, step: Step, args: tuple[Any, ...], kwargs: Mapping[str, Any]
    ) -> Coroutine[Any, Any, T]:
        if (args and type(args[0]) is Step) or type(kwargs.get("step")) is Step:
            raise TypeError(
                f"saga {self.name!r} gets a `step` of its own. Leave it out: await {self.name}(...)"
            )
        try:
            if self._is_wrapped:
                self.__signature__.bind(*args, **kwargs)
            return self._definition.workflow(step, *args, **kwargs)
        except TypeError as mismatch:
            names = self.__signature__.parameters
            hint = "".join(did_you_mean(key, names) for key in kwargs if key not in names)
            takes = f"Its params are {', '.join(names)}." if names else "It takes no params."
            problem = str(mismatch).rpartition("() ")[2].partition(". Did you mean")[0]
            raise TypeError(f"saga {self.name!r}: {problem}.{hint} {takes}") from None


class _Decorator(Protocol):
    def __call__(self, fn: Callable[Concatenate[Step, P], Coroutine[Any, Any, T]], /) -> Saga[P, T]: ...


@overload
def saga(
    fn: Callable[Concatenate[Step, P], Coroutine[Any, Any, T]],
    *,
    name: str | None = None,
    config: Config | None = None,
    rollback_config: Config | None = None,
    on_rollback_error: Literal["stop", "continue"] = "stop",
    rollback_mode: Literal["sequential", "parallel"] = "sequential",
    grace: Duration = "30 seconds",
    max_concurrency: int | None = None,
) -> Saga[P, T]: ...


@overload
def saga(
    fn: None = None,
    *,
    name: str | None = None,
    config: Config | None = None,
    rollback_config: Config | None = None,
    on_rollback_error: Literal["stop", "continue"] = "stop",
    rollback_mode: Literal["sequential", "parallel"] = "sequential",
    grace: Duration = "30 seconds",
    max_concurrency: int | None = None,
) -> _Decorator: ...


def saga(
    fn: Callable[..., Coroutine[Any, Any, Any]] | None = None,
    *,
    name: str | None = None,
    config: Config | None = None,
    rollback_config: Config | None = None,
    on_rollback_error: Literal["stop", "continue"] = "stop",
    rollback_mode: Literal["sequential", "parallel"] = "sequential",
    grace: Duration = "30 seconds",
    max_concurrency: int | None = None,
) -> Any:
    """Make a `Saga` of `async def workflow(step, ...)`. Use it bare, or called with options.

    name               by default, the function's
    config             the steps' default `retries` and `timeout`; otherwise they have neither
    rollback_config    the same for the undos
    on_rollback_error  when an undo has used up its retries, "stop" the walk or "continue" past it
    rollback_mode      "parallel" undoes together the steps that ran together
    grace              how long running attempts get to end after a failure, before they are cancelled
    max_concurrency    the most attempts, of actions or undos, that run at once
    """

    def decorate(workflow: Callable[..., Coroutine[Any, Any, Any]], /) -> Saga[..., Any]:
        _check_workflow(workflow)
        inner = workflow.func if isinstance(workflow, partial) else workflow
        return Saga(
            Definition(
                getattr(inner, "__name__", type(inner).__name__) if name is None else name,
                workflow,
                config=config,
                rollback_config=rollback_config,
                on_rollback_error=on_rollback_error,
                rollback_mode=rollback_mode,
                grace=grace,
                max_concurrency=max_concurrency,
            )
        )

    return decorate if fn is None else decorate(fn)


def _check_workflow(workflow: Any) -> None:
    fix = "Write: @nbsaga.saga, then async def workflow(step, ...)"
    if isinstance(workflow, str):
        raise TypeError(f"nbsaga.saga takes a name as a keyword. Write: @nbsaga.saga(name={workflow!r})")
    if isinstance(workflow, Saga):
        raise TypeError(
            f"{workflow!r} is a saga already. For other options, pass its `__wrapped__` function."
        )
    forms = (workflow, inspect.unwrap(workflow), type(workflow).__call__) if callable(workflow) else ()
    if not any(map(inspect.iscoroutinefunction, forms)):
        discard_coroutines(workflow)
        raise TypeError(f"a workflow is an async function, and {workflow!r:.80} is not. {fix}")
    first = next(iter(inspect.signature(workflow).parameters.values()), None)
    if first is None or first.kind in (first.KEYWORD_ONLY, first.VAR_KEYWORD):
        raise TypeError(f"a workflow takes `step` as its first parameter. {fix}")
    if first.name in ("self", "cls"):
        raise TypeError("a method cannot be decorated as a saga. Write: nbsaga.saga(instance.method)")
