"""Setting a prepared run going: in the background, or blocking until its end."""

import asyncio
from asyncio import AbstractEventLoop
from collections.abc import Coroutine
from typing import Any, TypeVar

from nbsaga._blocking import end_other_tasks, run_blocking, tasks_to_spare
from nbsaga._engine.signals import Watch
from nbsaga._engine.waiting import join
from nbsaga._history import history
from nbsaga._run import Run

T = TypeVar("T")


def running_loop(caller: str) -> AbstractEventLoop:
    loop = asyncio._get_running_loop()
    if loop is None:
        blocking = caller.replace("start", "run")
        raise RuntimeError(
            f"{caller}() needs a running event loop. Call it in async code, or use {blocking}()."
        )
    return loop


def launch(run: Run[Any], workflow: Coroutine[Any, Any, Any], *, at_once: bool) -> None:
    execution = run._whole("cannot start")
    if not execution.quiet:
        history._follow(run)
    # A run's error keeps the frames that led to it, which must not keep the run, and so all of its outputs.
    # Hence each `del run` on the way here.
    del run
    execution.start(workflow, at_once=at_once)


def block(loop: AbstractEventLoop, run: Run[T], workflow: Coroutine[Any, Any, T]) -> Run[T]:
    execution = run._whole("cannot start")
    spared = tasks_to_spare(loop)

    async def see_through(run: Run[T]) -> None:
        launch(run, workflow, at_once=True)
        del run
        await join(execution, watch)

    watch = Watch(execution, blocking=True)
    try:
        run_blocking(loop, see_through(run), execution.press_interrupt)
    finally:
        watch.close()
    if execution.resources is None:
        end_other_tasks(loop, spared)
    try:
        watch.raise_again()
        return run
    finally:
        del run
