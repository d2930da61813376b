"""Waiting for a run to end, and what a cancellation or an interrupt then does to it."""

from __future__ import annotations

import asyncio
from asyncio import CancelledError
from contextlib import suppress
from typing import TYPE_CHECKING

from nbsaga._engine.waits import EngineFuture, automatic_cancellations

if TYPE_CHECKING:
    from nbsaga._engine.execution import Execution
    from nbsaga._engine.signals import Watch


def end_of(execution: Execution) -> asyncio.Future[None]:
    """A future of the caller's loop, which may be another thread's than the run's."""
    if execution.is_calling():
        raise RuntimeError(
            "an action or a handler cannot wait for its own run. Wait for it outside the saga."
        )
    loop = asyncio.get_running_loop()
    ended: EngineFuture[None] = EngineFuture(loop=loop)

    def resolve() -> None:
        if not ended.done():
            ended.set_result(None)

    def resolve_from_afar() -> None:
        with suppress(RuntimeError):  # the caller's loop has closed
            loop.call_soon_threadsafe(resolve)

    execution.on_end.append(resolve if loop is execution.loop else resolve_from_afar)
    if execution.ended:
        resolve()
    return ended


def repeats(cancel: CancelledError, earlier: CancelledError | None) -> bool:
    """anyio repeats one cancellation, with one message, on every turn of the loop."""
    return earlier is not None and bool(cancel.args) and cancel.args == earlier.args


async def join(execution: Execution, watch: Watch) -> None:
    """Wait as an onlooker: a cancellation leaves the run alone."""
    while not execution.ended:
        try:
            await end_of(execution)
        except CancelledError:
            if not watch.presses:
                raise


async def own(execution: Execution) -> CancelledError | None:
    """Wait as the run's caller: a cancellation rolls it back, and a second stops the walk. Give the first."""
    first: CancelledError | None = None
    count = 0
    while not execution.ended:
        try:
            await end_of(execution)
        except CancelledError as cancel:
            if repeats(cancel, first):
                continue
            first, count = first or cancel, count + 1
            execution.interrupt(cancel)
            caller = asyncio.current_task()
            if (
                count > 1
                and caller
                and not execution.loop_is_closing
                and count - automatic_cancellations(caller) > 1
            ):
                execution.abandon()
    return first
