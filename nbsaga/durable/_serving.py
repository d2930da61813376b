"""Taking up the runs that need a process, and doing so once, for `recover`."""

from __future__ import annotations

from collections.abc import Mapping
from functools import partial
from typing import TYPE_CHECKING, Any

from nbsaga._run import Run
from nbsaga.durable._stopping import Stop

if TYPE_CHECKING:
    from nbsaga.durable._keeper import AnySaga, Keeper, Ready

_POLL = 0.1  # seconds


class Serving:
    def __init__(self, keeper: Keeper, sagas: Mapping[str, AnySaga], stop: Stop) -> None:
        self._keeper = keeper
        self._sagas = sagas
        self._stop = stop

    @property
    def _is_stopping(self) -> bool:
        return bool(self._stop.requests) or self._keeper.holdings.closing

    def _take_up(self, run_id: str, *, stuck: bool) -> Ready | None:
        record = self._keeper.tables.read(run_id)
        if record is None or record.header.saga not in self._sagas:
            return None
        if record.ended and not (stuck and record.status == "stuck"):
            return None
        ready = self._keeper.take_up(self._sagas[record.header.saga], record, self._stop.loop)
        if ready is not None and ready.workflow is not None:
            self._stop.follow(ready.store, partial(self._ended, ready))
            ready.launch()
        return ready

    def _ended(self, ready: Ready) -> None:
        pass


class Recovery(Serving):
    async def finish(self) -> list[Run[Any]]:
        """A run that cannot be recovered keeps none of the others waiting: its error is raised at the end."""
        taken: list[Ready] = []
        failures: list[BaseException] = []
        for run_id in await self._without_a_process():
            if self._is_stopping:
                break
            try:
                if (ready := self._take_up(run_id, stuck=True)) is not None:
                    taken.append(ready)
            except Exception as failure:
                failures.append(failure)
        while self._stop.stores and not self._stop.requests:
            await self._stop.nap(_POLL)
        failures += [error for ready in taken if (error := ready.store.failure) is not None]
        if failures and not self._stop.requests:
            raise _with_the_rest(failures, sum(ready.store.failure is None for ready in taken))
        return [ready.run for ready in taken]

    async def _without_a_process(self) -> list[str]:
        while True:
            dead, in_doubt = self._keeper.dead_owners(self._sagas)
            if not in_doubt or self._is_stopping:
                return self._keeper.without_a_live_owner(self._sagas, dead)
            await self._stop.nap(_POLL)


def _with_the_rest(failures: list[BaseException], recovered: int) -> BaseException:
    first, *others = failures
    for other in others[:5]:
        first.add_note(f"Also: {other}")
    if others or recovered:
        first.add_note(f"Runs recovered: {recovered:,}; not recovered: {len(failures):,}. See db.history().")
    return first
