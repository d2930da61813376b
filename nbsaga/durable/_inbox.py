"""What other processes send to a run: it waits in the database until the run's process writes it in its journal."""

import threading
from collections.abc import Callable, Mapping
from contextlib import suppress
from typing import Protocol

from nbsaga.durable._errors import DurableError

_POLL = 0.25


class Reader(Protocol):
    messages_taken: int

    def notice_mail(self) -> None: ...


class Watcher:
    """One query looks into the inboxes of all of this process's runs.

    It has a thread, so that it also finds a lost connection, and so makes a new one, while an action blocks the loop.
    """

    def __init__(self, readers: Mapping[str, Reader], inbox_sizes: Callable[[], dict[str, int]]) -> None:
        self._readers = readers
        self._inbox_sizes = inbox_sizes
        self._stopped = threading.Event()
        self._thread = threading.Thread(target=self._watch, name="nbsaga-inboxes", daemon=True)

    def start(self) -> None:
        if self._thread.ident is None:
            self._thread.start()

    def stop(self) -> None:
        self._stopped.set()
        if self._thread.is_alive():
            self._thread.join()

    def _watch(self) -> None:
        while not self._stopped.wait(_POLL):
            with suppress(DurableError):
                for run_id, size in self._inbox_sizes().items() if self._readers else ():
                    if (reader := self._readers.get(run_id)) and size > reader.messages_taken:
                        reader.notice_mail()
