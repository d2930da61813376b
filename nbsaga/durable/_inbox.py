"""Events that other processes send: they wait in the database until the run's process writes them in its journal."""

from __future__ import annotations

from asyncio import AbstractEventLoop
from contextlib import suppress
from contextvars import Context
from functools import partial
from typing import TYPE_CHECKING

from nbsaga.durable._errors import DurableError

if TYPE_CHECKING:
    from nbsaga.durable._store import RunStore
    from nbsaga.durable._tables import Tables

_POLL = 0.25


class Inboxes:
    """One query looks for the events of all of a loop's runs that have waited for one."""

    def __init__(self, tables: Tables) -> None:
        self._tables = tables
        self._watched: dict[AbstractEventLoop, set[RunStore]] = {}

    def watch(self, store: RunStore) -> None:
        loop = store.execution.loop
        if loop not in self._watched:
            self._watched[loop] = set()
            loop.call_later(_POLL, self._poll, loop, context=Context())
        self._watched[loop].add(store)
        # An event that came early, or while the run had no process, must be there before the wait runs out.
        loop.call_soon(self._deliver_once_live, store)

    def _poll(self, loop: AbstractEventLoop) -> None:
        stores = self._watched[loop] = {store for store in self._watched[loop] if not store.execution.ended}
        if not stores:
            del self._watched[loop]
            return
        loop.call_later(_POLL, self._poll, loop, context=Context())
        with suppress(DurableError):
            sizes = self._tables.inbox_sizes()
            for store in stores:
                if sizes.get(store.run_id, 0) > store.events_taken:
                    self._deliver_once_live(store)

    def _deliver_once_live(self, store: RunStore) -> None:
        store.durable.once_live(partial(self._deliver, store))

    def _deliver(self, store: RunStore) -> None:
        with suppress(DurableError):
            for event_type, payload in self._tables.read_inbox(store.run_id, store.events_taken):
                if not store.execution.ended:
                    store.events_taken += 1
                    store.execution.send_event(event_type, payload)
