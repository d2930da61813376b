"""Setting a prepared run going: in the background, or blocking until its end."""

from asyncio import AbstractEventLoop
from collections.abc import Coroutine
from functools import partial
from typing import Any, TypeVar

from nbsaga._blocking import end_other_tasks, run_blocking, tasks_to_spare
from nbsaga._engine import Watch, begin, join, running_loop
from nbsaga._history import history
from nbsaga._run import Run

T = TypeVar("T")


def loop_for(caller: str) -> AbstractEventLoop:
    loop = running_loop()
    if loop is None:
        blocking = caller.replace("start", "run")
        raise RuntimeError(
            f"{caller}() needs a running event loop. Call it in async code, or use {blocking}()."
        )
    return loop


def launch(run: Run[Any], workflow: Coroutine[Any, Any, Any], *, at_once: bool) -> None:
    execution = run._whole("cannot start")
    if not execution.quiet:
        follow(run)
    begin(execution, workflow, at_once=at_once)


def follow(run: Run[Any]) -> None:
    history._follow(run)
    execution = run._whole("cannot start")
    if execution.has_completed_before is None:  # a durable run has its own
        execution.has_completed_before = partial(history._has_a_complete_twin, run._journal)


def block(loop: AbstractEventLoop, run: Run[T], workflow: Coroutine[Any, Any, T]) -> Run[T]:
    execution = run._whole("cannot start")
    spared = tasks_to_spare(loop)

    async def see_through() -> None:
        launch(run, workflow, at_once=True)
        await join(execution, watch)

    watch = Watch(execution, blocking=True)
    try:
        run_blocking(loop, see_through(), watch.escaped)
    finally:
        watch.close()
    if execution.resources is None and not any(step.still_running for step in execution.steps):
        end_other_tasks(loop, spared)
    watch.raise_again()
    return run
