"""A run as its record shows it, which becomes a whole run once this process can take it up."""

import asyncio
import time
from asyncio import AbstractEventLoop
from collections.abc import Callable, Mapping
from inspect import signature
from typing import Any, Self, TypeVar

from nbsaga._blocking import blocking_loop
from nbsaga._engine import ConfigError, Describer, Event, Execution, Journal, check_request, end_of
from nbsaga._launching import block
from nbsaga._params import Params
from nbsaga._run import Run
from nbsaga.durable._format import Record
from nbsaga.durable._keeper import AnySaga, Keeper, Ready
from nbsaga.durable._stopping import Stop

T = TypeVar("T")

_POLL = 0.1


def finish(
    keeper: Keeper, saga: AnySaga, found: Ready | Record, loop: AbstractEventLoop, to_roll_back: bool = False
) -> Run[Any]:
    """Block until the run has ended, here or in the process that has it."""
    ready: Ready | Record | None = found
    if isinstance(found, Record):
        stop = Stop(loop)
        ready = stop.block(_wait_for_turn(keeper, saga, found, lambda _: not stop.requests))
    assert ready is not None and not isinstance(ready, Record)
    if ready.workflow is not None:
        ready.execution.walk.will_be_taken_up = to_roll_back
        try:
            block(loop, ready.run, ready.workflow)
        finally:
            ready.forget_if_refused()
    if (failure := ready.store.failure) is not None:
        raise failure
    return ready.run


async def _wait_for_turn(
    keeper: Keeper, saga: AnySaga, record: Record, goes_on: Callable[[Record], bool]
) -> Ready | None:
    """The run, once it has ended or is this process's to launch. None once `goes_on`, told of its record, says no."""
    while goes_on(record):
        ready = keeper.take_up(saga, record, asyncio.get_running_loop())
        if ready is not None and (ready.workflow is not None or ready.execution.ended):
            return ready
        await asyncio.sleep(_POLL)
        if keeper.tables.count_pages(record.number) != record.pages:
            record = keeper.read(record.id)
    return None


def _journal_of(record: Record) -> Journal:
    """A run that is still on the queue has begun, as far as its journal can say."""
    header = record.header
    journal = Journal(record.id, header.saga, 0, header.seed, token=header.token)
    journal.events.extend([event for event, _ in record.entries] or [Event(header.created, "run_started")])
    # So that a view says for how long it has waited, and when it wakes.
    journal.now = None if record.ended else time.time_ns
    return journal


def _undo_errors(record: Record) -> dict[tuple[str, int], BaseException]:
    """Of the handlers whose last word is that they failed, in the order of the walk."""
    labels = [event.detail[:2] for event, _ in record.entries if event.name == "step_started"]
    last = {event.step: (event.name, payload) for event, payload in record.entries if event.phase == "undo"}
    return {
        labels[step - 1]: last[step][1]
        for step in sorted(last, reverse=True)
        if last[step][0] == "undo_failed"
    }


class StoredRun(Run[T]):
    """Without its saga it can only be looked at, terminated and sent events."""

    def __init__(self, keeper: Keeper, record: Record, saga: AnySaga | None = None) -> None:
        super().__init__(_journal_of(record))
        self._keeper, self._saga, self._pages_shown = keeper, saga, record.pages
        self._undo_errors, self._params = _undo_errors(record), record.header.params
        self._whole_run: Run[T] | None = None
        self._is_to_roll_back = False
        self._following: asyncio.Task[None] | None = None

    @property
    def params(self) -> Mapping[str, Any]:
        """As on any run. The record has those that were given, and not the defaults."""
        if self._execution is not None:
            return super().params
        starts = (event.detail for event in self._journal.events if event.name == "step_started")
        return Params(self._params, any(step.sensitive for step in starts), Describer())

    @property
    def rollback_errors(self) -> dict[tuple[str, int], BaseException]:
        """As on any run, with the errors as they were stored."""
        return dict(self._undo_errors) if self._execution is None else super().rollback_errors

    def _start_following(self, ready: Ready | None = None) -> Self:
        """In the background: show the record as it grows, and take the run up once no other process has it."""
        if ready is not None:
            self._launch(ready)
        self._following = asyncio.create_task(self._follow(ready))
        self._following.add_done_callback(self._log_failure)
        return self

    def send_event(self, type: str, payload: Any = None) -> None:
        """As on any run, and through the database while this process does not have it."""
        if self._execution is None:
            self._keeper.send_event(self.id, type, payload)
        else:
            super().send_event(type, payload)

    def terminate(self, rollback: bool = True) -> None:
        """As on any run, and through the database while this process does not have it."""
        if self._execution is None:
            self._keeper.terminate(self.id, rollback)
        else:
            super().terminate(rollback)

    def rollback(self, **how: Any) -> Self:
        """As on any run. One that a dead process left is terminated first."""
        if self._execution is None and self._saga is not None:
            record = self._end_first(how)
            self._become(finish(self._keeper, self._saga, record, blocking_loop(), to_roll_back=True))
        return super().rollback(**how)

    async def rollback_async(self, **how: Any) -> Self:
        """As `rollback`, to await."""
        if self._execution is None and self._saga is not None:
            self._end_first(how)
            self._is_to_roll_back = True
            try:
                await self
            finally:
                self._is_to_roll_back = False
        return await super().rollback_async(**how)

    def _end_first(self, how: dict[str, Any]) -> Record:
        signature(super().rollback).bind(**how)
        if how.get("to") is not None:
            raise ConfigError(
                f"run {self.id!r} is no open run, so it has no cell to go back to. Leave out `to`."
            )
        record = self._keeper.find(self.id)
        if not record.ended and self._keeper.holdings.is_owned(self.id, record.owner, in_doubt=False):
            raise RuntimeError(f"run {self.id!r} is still running. To undo it, call run.terminate().")
        steps = [event.detail for event, _ in record.entries if event.name == "step_started"]
        if not record.ended:
            labels = [step[:2] for step in steps if step.has_handler]
            how["skip"] = check_request(labels, how.get("replace"), how.get("skip", ()))
        # An undo that the caller skips or replaces must not run on the way.
        self._keeper.terminate(self.id, rollback=not any(how.values()))
        return self._keeper.read(self.id)

    def _become(self, run: Run[T]) -> None:
        self._whole_run = run
        self._journal, self._execution, self._faults = run._journal, run._execution, run._faults

    def _launch(self, ready: Ready) -> None:
        def stay_as_it_was() -> None:
            if ready.store.durable.refusal is not None:
                self._journal, self._execution, self._whole_run = shown, None, None

        shown = self._journal
        self._become(ready.run)
        ready.execution.walk.will_be_taken_up = self._is_to_roll_back
        ready.execution.on_end.append(stay_as_it_was)
        ready.launch()

    async def _follow(self, ready: Ready | None) -> None:
        if ready is None:
            assert self._saga is not None
            ready = await _wait_for_turn(self._keeper, self._saga, self._keeper.read(self.id), self._show)
            assert ready is not None
            self._launch(ready)
        if not ready.execution.ended:
            await end_of(ready.execution)
        if (refusal := ready.store.durable.refusal) is not None:
            raise refusal

    def _log_failure(self, following: asyncio.Task[None]) -> None:
        if not following.cancelled() and (failure := following.exception()) is not None:
            self._keeper.log_failure(self.id, failure)

    def _show(self, record: Record) -> bool:
        if record.pages != self._pages_shown:
            self._pages_shown, self._undo_errors = record.pages, _undo_errors(record)
            self._journal.events[:] = _journal_of(record).events
        return True

    async def _wait(self) -> Self:
        if self._execution is None and self._following is None and self._saga is not None:
            self._start_following()
        await super()._wait()
        if self._following is not None:
            await asyncio.shield(self._following)
        return await super()._wait()

    @property
    def _handle(self) -> str | None:
        return super()._handle or f"db.get({self._journal.saga}, {self.id!r})"

    def _whole(self, lack: str) -> Execution:
        if self._execution is not None:
            return self._execution
        if self._following is not None and self._following.done() and not self._following.cancelled():
            self._following.result()
        fix = self._handle if self._saga is None else "await run"
        raise RuntimeError(f"run {self.id!r} {lack} here: this process has only its record. Write: {fix}")

    def _start_rollback(self, *args: Any, **kwargs: Any) -> bool:
        self._whole("cannot be rolled back")
        assert self._whole_run is not None
        return self._whole_run._start_rollback(*args, **kwargs)
