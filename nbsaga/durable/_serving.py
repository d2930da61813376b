"""Finding runs that need a process: once, for `recover`, or for as long as a worker lives."""

from __future__ import annotations

import time
from collections.abc import Iterator, Mapping
from contextlib import suppress
from functools import cache, partial
from typing import TYPE_CHECKING, Any, NamedTuple

from nbsaga._engine import log
from nbsaga._launching import launch
from nbsaga._run import Run
from nbsaga.durable._errors import DurableError
from nbsaga.durable._format import STUCK
from nbsaga.durable._stopping import Stop, is_at_work

if TYPE_CHECKING:
    from nbsaga._engine import Execution
    from nbsaga.durable._keeper import AnySaga, Keeper, Ready

# In seconds.
_QUEUE_POLL = 0.1
_ORPHAN_POLL = 1.0
_FIRST_SET_ASIDE, _LONGEST_SET_ASIDE = 2.0, 600.0


class _Server:
    def __init__(self, keeper: Keeper, sagas: Mapping[str, AnySaga], stop: Stop) -> None:
        self._keeper = keeper
        self._sagas = sagas
        self._stop = stop

    @property
    def _is_stopping(self) -> bool:
        return bool(self._stop.requests) or self._keeper.holdings.closing

    def _unowned(self, *, stuck: bool) -> Iterator[str]:
        tables, held = self._keeper.tables, self._keeper.holdings.stores
        is_alive = cache(tables.is_alive)
        for run_id, process in tables.unfinished(self._sagas).items():
            if process == STUCK:
                if stuck:
                    yield run_id
            elif run_id not in held and (process in (None, tables.process) or not is_alive(process)):
                yield run_id

    def _take_up(self, run_id: str, *, stuck: bool) -> Ready | None:
        record = self._keeper.read(run_id)
        if record.ended and not (stuck and record.status == "stuck"):
            return None
        ready = self._keeper.take_up(self._sagas[record.header.saga], record, self._stop.loop)
        if ready is not None and ready.workflow is not None:
            self._stop.follow(ready.store, partial(self._ended, ready))
            launch(ready.run, ready.workflow, at_once=False)
        return ready

    def _ended(self, ready: Ready) -> None:
        pass


class Recovery(_Server):
    async def finish(self) -> list[Run[Any]]:
        """A run that cannot be recovered keeps none of the others waiting: its error is raised at the end."""
        taken: list[Ready] = []
        failures: list[BaseException] = []
        for run_id in self._unowned(stuck=True):
            if self._is_stopping:
                break
            try:
                if (ready := self._take_up(run_id, stuck=True)) is not None:
                    taken.append(ready)
            except Exception as failure:
                failures.append(failure)
        while self._stop.stores and not self._stop.requests:
            await self._stop.nap(_ORPHAN_POLL)
        failures += [error for ready in taken if (error := ready.store.failure) is not None]
        if failures and not self._stop.requests:
            raise _with_the_rest(failures, sum(ready.store.failure is None for ready in taken))
        return [ready.run for ready in taken]


def _with_the_rest(failures: list[BaseException], recovered: int) -> BaseException:
    first, *others = failures
    for other in others[:5]:
        first.add_note(f"Also: {other}")
    if others or recovered:
        first.add_note(f"Runs recovered: {recovered:,}; not recovered: {len(failures):,}. See db.history().")
    return first


class _Aside(NamedTuple):
    """A run that is left to other workers for a while."""

    until: float = 0
    wait: float = 0
    why: str = ""


class Worker(_Server):
    def __init__(self, keeper: Keeper, sagas: Mapping[str, AnySaga], stop: Stop, concurrency: int) -> None:
        super().__init__(keeper, sagas, stop)
        self._concurrency = concurrency
        self._busy: list[Execution] = []
        self._orphans: list[str] = []
        self._next_search = 0.0
        self._set_aside: dict[str, _Aside] = {}

    async def serve(self, until_idle: bool) -> None:
        is_reachable = True
        while not self._is_stopping:
            try:
                found = self._fill_up()
                if until_idle and not found and not self._stop.stores and not self._search():
                    return
                is_reachable = True
            except DurableError as failure:
                if is_reachable and not self._is_stopping:
                    log.error("%s The worker will keep trying.", failure)
                is_reachable = False
            await self._stop.nap(_QUEUE_POLL if is_reachable else _ORPHAN_POLL)

    def _fill_up(self) -> bool:
        """Dead processes' runs come first, since they may owe undos."""
        self._busy = [execution for execution in self._busy if not _frees_its_place(execution)]
        room = self._concurrency - len(self._busy)
        if room <= 0:
            return False
        if not self._orphans and time.monotonic() >= self._next_search:
            self._search()
        run_ids, self._orphans = self._orphans[:room], self._orphans[room:]
        if len(run_ids) < room:
            run_ids += self._keeper.tables.reserve(self._sagas, room - len(run_ids))
        for run_id in run_ids:
            self._serve(run_id)
        return bool(run_ids)

    def _search(self) -> bool:
        now = time.monotonic()
        self._next_search = now + _ORPHAN_POLL
        unowned = self._unowned(stuck=False)
        self._orphans = [run_id for run_id in unowned if self._set_aside.get(run_id, _Aside()).until <= now]
        return bool(self._orphans)

    def _serve(self, run_id: str) -> None:
        ready = None
        try:
            ready = None if self._is_stopping else self._take_up(run_id, stuck=False)
        except Exception as failure:
            self._put_aside(run_id, failure)
        if ready is not None:
            self._busy.append(ready.execution)
        else:
            with suppress(DurableError):
                self._keeper.tables.unreserve(run_id)

    def _ended(self, ready: Ready) -> None:
        failure = ready.store.failure
        if failure is None:
            self._set_aside.pop(ready.run.id, None)
            if ready.run.status == "stuck":
                log.warning(
                    "from any process, db.recover(saga)[%r].rollback() finishes that run", ready.run.id
                )
        else:
            self._put_aside(ready.run.id, failure)

    def _put_aside(self, run_id: str, failure: BaseException) -> None:
        if self._is_stopping:
            return
        earlier = self._set_aside.get(run_id, _Aside())
        if str(failure) != earlier.why:
            log.error("the worker has left run %r aside: %s", run_id, failure)
        # Even a refusal may pass: a replay also fails while a service that the workflow enters is down.
        wait = min(max(earlier.wait * 2, _FIRST_SET_ASIDE), _LONGEST_SET_ASIDE)
        self._set_aside[run_id] = _Aside(time.monotonic() + wait, wait, str(failure))


def _frees_its_place(execution: Execution) -> bool:
    """A run that sleeps, or waits for an event or a retry, must not hold up the queue."""
    return execution.ended or (bool(execution.live) and not is_at_work(execution))
