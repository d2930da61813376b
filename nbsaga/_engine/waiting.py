"""Waiting for a run to end, and what a cancellation of the waiter then does to it."""

import asyncio
from asyncio import CancelledError
from contextlib import suppress

from nbsaga._engine.asyncio_internals import EngineFuture
from nbsaga._engine.execution import Execution
from nbsaga._engine.interrupts import Watch


def end_of(run: Execution) -> asyncio.Future[None]:
    """A future of the caller's loop, which may be another thread's than the run's."""
    if run.is_calling():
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

    run.on_end.append(resolve if loop is run.loop else resolve_from_afar)
    if run.ended:
        resolve()
    return ended


async def join(run: Execution, watch: Watch) -> None:
    """Wait as an onlooker: a cancellation leaves the run alone."""
    while not run.ended:
        try:
            await end_of(run)
        except CancelledError:
            if not watch.presses:
                raise


async def own(run: Execution) -> CancelledError | None:
    """Wait as the run's caller: a cancellation rolls it back. Gives the first one."""
    first: CancelledError | None = None
    while not run.ended:
        try:
            await end_of(run)
        except CancelledError as cancel:
            first = first or cancel
            run.interrupt(cancel)
    return first
