"""A run that another process has: following its record until it ends, or until that process dies."""

from __future__ import annotations

import asyncio
from asyncio import AbstractEventLoop
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, Self, TypeVar

from nbsaga._launching import launch
from nbsaga._run import Run
from nbsaga.durable._keeper import journal_of

if TYPE_CHECKING:
    from nbsaga._engine import Execution
    from nbsaga.durable._format import Record
    from nbsaga.durable._keeper import AnySaga, Keeper, Ready

T = TypeVar("T")

_POLL = 0.1


async def wait_for_turn(
    keeper: Keeper, saga: AnySaga, record: Record, goes_on: Callable[[Record], bool]
) -> Ready | None:
    """The run, once it has ended or is this process's to launch. None once `goes_on`, told of its record, says no."""
    while goes_on(record):
        ready = keeper.take_up(saga, record, asyncio.get_running_loop())
        if ready is not None and (ready.workflow is not None or ready.execution.ended):
            return ready
        await asyncio.sleep(_POLL)
        if keeper.tables.count_pages(record.id) != record.pages:
            record = keeper.read(record.id)
    return None


class RunElsewhere(Run[T]):
    """Shows the record as it grows, and becomes a whole run when this process can rebuild it."""

    def __init__(self, keeper: Keeper, saga: AnySaga, record: Record, loop: AbstractEventLoop) -> None:
        super().__init__(journal_of(record))
        self._keeper = keeper
        self._shown = record
        self._whole_run: Run[T] | None = None
        self._following = loop.create_task(self._follow(saga))
        # Whoever awaits the run gets the error; asyncio need not report it too.
        self._following.add_done_callback(lambda task: task.cancelled() or task.exception())

    def send_event(self, type: str, payload: Any = None) -> None:
        """Give an event to the `step.wait_for_event` of this type, through the database."""
        self._keeper.send_event(self.id, type, payload)

    async def _follow(self, saga: AnySaga) -> None:
        ready = await wait_for_turn(self._keeper, saga, self._shown, self._show)
        assert ready is not None
        self._whole_run = run = ready.run
        self._journal, self._execution, self._faults = run._journal, run._execution, run._faults
        if ready.workflow is not None:
            launch(run, ready.workflow, at_once=False)

    def _show(self, record: Record) -> bool:
        if record is not self._shown:
            self._shown = record
            self._journal.events[:] = journal_of(record).events
        return True

    async def _wait(self) -> Self:
        await asyncio.shield(self._following)
        return await super()._wait()

    def _whole(self, lack: str) -> Execution:
        if self._execution is None:
            raise RuntimeError(
                f"run {self.id!r} {lack} here: another process is running it. Write: await run"
            )
        return self._execution

    def _start_rollback(self, *args: Any, **kwargs: Any) -> bool:
        self._whole("cannot be rolled back")
        assert self._whole_run is not None
        return self._whole_run._start_rollback(*args, **kwargs)
