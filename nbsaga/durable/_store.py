"""One run's place in the database: its pages, its inbox, and this process's hold on the run."""

from __future__ import annotations

import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from contextvars import Context
from typing import TYPE_CHECKING

from nbsaga._engine import Execution, Status
from nbsaga.durable._durable_run import DurableRun
from nbsaga.durable._errors import DurableError
from nbsaga.durable._format import Entry, Record, write_page

if TYPE_CHECKING:
    from nbsaga.durable._tables import Tables

_INBOX_POLL = 0.25  # seconds


class Holdings:
    """The runs that this process owns. It goes on showing that it lives until it owns none."""

    def __init__(self, tables: Tables) -> None:
        self.tables = tables
        self.lock = threading.RLock()
        self.stores: dict[str, RunStore] = {}
        self.closing = False
        self._workers = 0
        self._closed = threading.Event()
        self._watcher = threading.Thread(target=self._watch_inboxes, name="nbsaga-inboxes", daemon=True)

    def add(self, store: RunStore) -> None:
        self.stores[store.run_id] = store
        if self._watcher.ident is None:
            self._watcher.start()

    def is_owned(self, run_id: str, owner: str | None, *, in_doubt: bool = True) -> bool:
        """Whether a live process, this one included, still has the run whose record names `owner`."""
        if owner is None or owner == self.tables.process:
            return run_id in self.stores
        is_alive = self.tables.is_alive(owner)
        return in_doubt if is_alive is None else is_alive

    def drop(self, store: RunStore) -> None:
        with self.lock:
            if self.stores.get(store.run_id) is store:
                del self.stores[store.run_id]
                self.close_if_done()

    @contextmanager
    def in_use(self) -> Iterator[None]:
        """Keep the database open, as a worker needs it until its runtime has stopped."""
        with self.lock:
            self._workers += 1
        try:
            yield
        finally:
            with self.lock:
                self._workers -= 1
                self.close_if_done()

    def close_if_done(self) -> None:
        with self.lock:
            if self.closing and not self.stores and not self._workers:
                self._closed.set()
                if self._watcher.is_alive():
                    self._watcher.join()
                self.tables.close()

    def _watch_inboxes(self) -> None:
        """In a thread, so that a lost connection is also found, and made anew, while an action blocks the loop."""
        while not self._closed.wait(_INBOX_POLL):
            with suppress(DurableError):
                for run_id, size in self.tables.inbox_sizes().items() if self.stores else ():
                    if (store := self.stores.get(run_id)) and size > store.messages_taken:
                        store.notice_mail()


class RunStore:
    # Whether the latest page, which this process wrote, names it as the owner.
    _is_owner = False
    # Set from a signal handler: the run is to stop here, whatever its code goes on to do.
    sealed = False

    def __init__(self, holdings: Holdings, execution: Execution, record: Record) -> None:
        self.holdings, self._tables = holdings, holdings.tables
        self.execution, self.run_id = execution, record.id
        self.durable = DurableRun(execution, self.write, record.entries)
        self.number, self.pages = record.number, record.pages
        self._owner, self._status = record.owner, record.status
        self.messages_taken = self._messages_stored = record.messages_taken

    @property
    def failure(self) -> BaseException | None:
        """Why the run has stopped in this process without having ended in the database."""
        return self.execution.store_error or self.durable.refusal

    def write(self, entries: Sequence[Entry]) -> None:
        if self.failure is not None:
            raise self.failure
        if self._status != "running":
            self._reopen(entries)
            return
        try:
            self._append(entries)
        except DurableError:
            # The engine's line on a stuck run would advise `rollback()`, where only a recovery can help.
            self.execution.quiet = True
            raise
        self._messages_stored = self.messages_taken

    def _append(self, entries: Sequence[Entry]) -> None:
        if self.sealed:
            raise DurableError(f"run {self.run_id!r} was stopped at once. To finish it: db.recover(saga)")
        last, process = entries[-1][0], self._tables.process
        if last.name == "run_ended":
            # While an action still runs in a thread here, no other process may undo it.
            owner = process if self.execution.steps_at_work() else None
            is_written = self._change_hands(entries, owner, last.detail)
        else:
            page = write_page(process, self.messages_taken, entries)
            is_written = self._tables.append(self.number, self.pages, page)
            self.pages += is_written
        if not is_written:
            raise DurableError(
                f"run {self.run_id!r} stopped here: this process seemed dead, and another has taken the run over. "
                "See how it ends in db.history()."
            )
        if any(event.name == "step_started" and event.detail.kind == "wait" for event, _ in entries):
            self.notice_mail()  # an event that came early must be there before the wait runs out

    def claim(self) -> bool:
        """Call this with the lock of the holdings, on a run that no live process owns."""
        if claimed := self._change_hands((), self._tables.process, "running"):
            self.hold()
            self.durable.before_going_on(self._read_inbox)
        return claimed

    def hold(self) -> None:
        self._is_owner = True
        self.holdings.add(self)
        self.execution.on_end.append(self._let_go_once_idle)

    def notice_mail(self) -> None:
        """From any thread."""
        with suppress(RuntimeError):  # its loop is closed
            self.execution.loop.call_soon_threadsafe(
                self.durable.once_live, self._read_inbox, context=Context()
            )

    def let_go(self) -> None:
        with self.holdings.lock:
            if self._is_owner:
                # If this fails, the run is free once this process closes the database, or takes it up again.
                with suppress(DurableError):
                    self._change_hands((), None, self._status)
            self._is_owner = False
            self.holdings.drop(self)

    def _read_inbox(self) -> None:
        with suppress(DurableError):
            for message in self._tables.read_inbox(self.run_id, self.number, self.messages_taken):
                if self.execution.ended:
                    return
                self.messages_taken += 1
                if message.type is not None:
                    self.execution.send_event(message.type, message.payload)
                # Unlike a second `run.terminate()`, one that crosses a failure or is sent twice stops no walk.
                elif not message.payload or (
                    self.execution.outcome == "running" and not self.execution.interruption
                ):
                    self.execution.terminate(message.payload)

    def _reopen(self, entries: Sequence[Entry]) -> None:
        """`run.rollback()` takes up a run that has ended, and its first page is the claim."""
        with self.holdings.lock:
            refusal = f"run {self.run_id!r} was not rolled back:"
            if self.holdings.closing:
                raise DurableError(
                    f"{refusal} its database is closed. Connect again, and get the run from db.get(saga, id)."
                )
            if not self._is_owner and self.holdings.is_owned(self.run_id, self._owner):
                raise DurableError(
                    f"{refusal} its work still runs elsewhere. Wait, then get it from db.get(saga, id)."
                )
            # What came too late for the run must not stop this walk.
            self.messages_taken = self._tables.count_messages(self.number)
            if not self._change_hands(entries, self._tables.process, "running"):
                raise DurableError(
                    f"{refusal} it has been taken up elsewhere since this copy was read. "
                    "Get it as it is now from db.get(saga, id)."
                )
            self.hold()

    def _change_hands(self, entries: Sequence[Entry], owner: str | None, status: Status) -> bool:
        page = write_page(owner, self.messages_taken if entries else self._messages_stored, entries)
        if written := self._tables.append_and_mark(self.number, self.pages, page, owner, status):
            self.pages += 1
            self._owner, self._is_owner, self._status = owner, owner is not None, status
        return written

    def _let_go_once_idle(self, _: object = None) -> None:
        with self.holdings.lock:
            if running := [work for step in self.execution.steps for work in step.still_running]:
                running[0].add_done_callback(self._let_go_once_idle)
            # Otherwise `run.rollback()` has taken the run up again meanwhile.
            elif self._status != "running" or (self.execution.ended and self.failure is not None):
                self.let_go()
