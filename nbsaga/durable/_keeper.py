"""Making a stored run this process's: a new one, one from the queue, or one that a dead process left."""

from __future__ import annotations

import time
from asyncio import AbstractEventLoop
from collections.abc import Callable, Collection, Coroutine, Mapping
from contextlib import suppress
from typing import TYPE_CHECKING, Any, NamedTuple
from weakref import WeakValueDictionary

from nbsaga._engine import (
    ConfigError,
    Event,
    Execution,
    Faults,
    TerminatedError,
    check_name,
    log,
    refuse_in_a_durable_workflow,
)
from nbsaga._history import history
from nbsaga._launching import launch
from nbsaga._run import Run
from nbsaga._saga import Saga
from nbsaga.durable._errors import DurableError
from nbsaga.durable._format import Entry, Header, Message, Record, check_storable, write_page
from nbsaga.durable._store import Holdings, RunStore
from nbsaga.durable._values import decode, encode

if TYPE_CHECKING:
    from nbsaga.durable._tables import Tables

AnySaga = Saga[..., Any]
Params = Mapping[str, Any] | None

# This process's latest copy of each run, by its token, whichever connection it came from.
_copies: WeakValueDictionary[str, Run[Any]] = WeakValueDictionary()
_stores: WeakValueDictionary[str, RunStore] = WeakValueDictionary()


class Ready(NamedTuple):
    """A run, with the workflow to launch unless this process had the run already."""

    run: Run[Any]
    workflow: Coroutine[Any, Any, Any] | None
    store: RunStore

    @property
    def execution(self) -> Execution:
        return self.store.execution

    def launch(self) -> None:
        """In the background, unless it has been launched before."""
        if self.workflow is not None:
            launch(self.run, self.workflow, at_once=False)
            self.execution.on_end.append(self.forget_if_refused)

    def forget_if_refused(self) -> None:
        """`nbsaga.history` would show it as failed and owing nothing, while its record stays as it was."""
        if self.store.durable.refusal is not None:
            history._drop(self.run._journal)


class Keeper:
    def __init__(self, tables: Tables) -> None:
        self.tables = tables
        self.holdings = Holdings(tables)

    def create(
        self,
        saga: AnySaga,
        params: Params,
        run_id: str | None,
        faults: Faults,
        loop: AbstractEventLoop,
        claim: bool,
    ) -> Ready | Record:
        """A new run, claimed or else on the queue; or the record of the run that has this id."""
        self.check_open()
        if run_id is None:  # a known id repeats nothing
            refuse_in_a_durable_workflow(saga.name)
        execution = saga._execution(loop, faults, False, run_id)
        journal, plan = execution.journal, () if execution.faults is None else execution.faults.faults
        if "\0" in saga.name + journal.run_id:
            raise ConfigError(
                "a durable run's id and its saga's name cannot hold a NUL character. Remove it."
            )
        if isinstance(params, Mapping):
            params = _stored_copy(saga, params)
        elif params is None and run_id is not None and (known := self.tables.read(run_id)) is not None:
            return if_the_same(known, saga, None)
        run, workflow = saga._prepare(execution, params)
        header = Header(saga.name, dict(params or {}), plan, journal.seed, execution.token, time.time_ns())
        store = self._store(saga, execution, Record(0, run.id, header, [], 1, None, 0))

        def insert() -> bool:
            self.check_open()
            store.number = self.tables.create(run.id, header, claim=claim) or 0
            if is_ours := claim and store.number != 0:
                store.hold()
            return is_ours

        with self.holdings.lock:
            _keep_if(insert, ready := Ready(run, workflow, store))
        return ready if store.number else if_the_same(self.read(run.id), saga, params)

    def send_event(self, run_id: str, event_type: str, payload: object) -> None:
        check_name(event_type, "an event's type")
        check_storable(
            payload, f"the payload of event {event_type!r} cannot be stored: it holds", "Convert it."
        )
        record = self.find(run_id)
        if record.ended or not self._send(record, Message("event", event_type, payload)):
            raise RuntimeError(f"run {run_id!r} has ended, so the event {event_type!r} would be lost.")

    def terminate(self, run_id: str, rollback: bool) -> None:
        record = self.find(run_id)
        if not record.ended and not self._end_on_the_queue(record):
            self._send(record, Message("terminate", None, rollback))

    def log_failure(self, run_id: str, failure: BaseException | None) -> None:
        """For a run in the background, which nobody may be awaiting."""
        if failure is not None and not self.holdings.closing:
            log.error("run %r did not finish here: %s", run_id, failure)

    def find(self, run_id: str) -> Record:
        """The run that a user names."""
        check_name(run_id, "a run's id")
        self.check_open()
        record = self.tables.read(run_id)
        if record is None:
            raise KeyError(f"no run has the id {run_id!r}. See the ids in db.history().")
        return record

    def dead_owners(self, sagas: Collection[str]) -> tuple[list[str], list[str]]:
        """The dead processes that left runs of these sagas, and those of which it is too early to say."""
        lives = {process: self.tables.is_alive(process) for process in self.tables.owners(sagas)}
        dead = [process for process, is_alive in lives.items() if is_alive is False]
        return dead, [process for process, is_alive in lives.items() if is_alive is None]

    def without_a_live_owner(self, sagas: Collection[str], dead: Collection[str]) -> list[str]:
        """The runs that are stuck, were let go, or were left by these processes."""
        found = self.tables.to_recover([*dead, self.tables.process], sagas)
        return [run_id for run_id, is_stuck in found if is_stuck or run_id not in self.holdings.stores]

    def free(self, run_id: str) -> None:
        """Take a run from its dead owner, so that any worker may claim it at once."""
        with self.holdings.lock:
            record = self.read(run_id)
            if record.owner is not None and not self.holdings.is_owned(run_id, record.owner):
                page = write_page(None, record.messages_taken)
                self.tables.append_and_mark(record.number, record.pages, page, None, record.status)

    def read(self, run_id: str) -> Record:
        record = self.tables.read(run_id)
        if record is None:
            raise DurableError(f"run {run_id!r} has been deleted from {self.tables.link.address}.")
        return record

    def take_up(self, saga: AnySaga, record: Record, loop: AbstractEventLoop) -> Ready | None:
        """None if another process has the run. One that has ended is rebuilt, and claimed only to roll it back."""
        with self.holdings.lock:
            self.check_open()
            copy, store = _copies.get(record.header.token), _stores.get(record.header.token)
            if copy is not None and store is not None and self._is_current(store, saga, record):
                return Ready(copy, None, store)
            if not record.ended and self.holdings.is_owned(record.id, record.owner):
                return None
            header = record.header
            execution = saga._execution(loop, header.faults, False, record.id, header.seed, header.token)
            store = self._store(saga, execution, record)
            try:
                ready = Ready(*saga._prepare(execution, header.params), store)
            except TypeError as mismatch:
                raise ConfigError(
                    f"run {record.id!r} was not taken up, and nothing ran: its params no longer fit {mismatch}"
                ) from None
            return ready if _keep_if(lambda: record.ended or store.claim(), ready) else None

    def take_up_by_id(
        self, sagas: Mapping[str, AnySaga], run_id: str, loop: AbstractEventLoop, *, if_stuck: bool = False
    ) -> Ready | None:
        """None also if the run needs no process any more."""
        record = self.tables.read(run_id)
        if record is None or record.header.saga not in sagas:
            return None
        if record.ended and not (if_stuck and record.status == "stuck"):
            return None
        return self.take_up(sagas[record.header.saga], record, loop)

    def live_copy(self, record: Record) -> Run[Any] | None:
        store = self.holdings.stores.get(record.id)
        return None if store is None or store.execution.ended else _copies.get(record.header.token)

    def check_open(self) -> None:
        if self.holdings.closing:
            raise DurableError(
                f"{self.tables.link.address} is closed. Open it again with durable.connect(url)."
            )

    def _send(self, record: Record, message: Message) -> bool:
        is_sent = self.tables.send(record.number, message)
        if (store := self.holdings.stores.get(record.id)) is not None:
            store.notice_mail()
        return is_sent

    def _end_on_the_queue(self, record: Record) -> bool:
        """A run that has not begun needs no worker to end."""
        if record.entries or record.owner is not None:
            return False
        now, error = time.time_ns(), TerminatedError("the run was terminated")
        text = f"TerminatedError: {error}"
        entries: list[Entry] = [
            (Event(now, "run_started"), None),
            (Event(now, "interrupted", detail=text), False),
            (Event(now, "workflow_failed", detail=text), error),
            (Event(now, "run_ended", detail="failed"), None),
        ]
        page = write_page(None, record.messages_taken, entries)
        return self.tables.append_and_mark(record.number, record.pages, page, None, "failed")

    def _store(self, saga: AnySaga, execution: Execution, record: Record) -> RunStore:
        def has_completed_before(sagas: set[str]) -> bool:
            """A restart empties the notebook's history, so the database tells of a cell that is run twice."""
            with suppress(DurableError):
                return history._has_a_complete_twin(execution.journal, sagas) or any(
                    not _changed_params(other, saga, params)
                    for other in self.tables.newest_first(["complete"], saga.name)
                )
            return True

        if history._keeps_ended:
            params, execution.has_completed_before = record.header.params, has_completed_before
        return RunStore(self.holdings, execution, record)

    def _is_current(self, store: RunStore, saga: AnySaga, record: Record) -> bool:
        if store.failure is not None:
            return False
        if self.holdings.stores.get(record.id) is store:
            return True
        is_unedited = store.execution.definition is saga._definition
        return store.holdings is self.holdings and store.pages == record.pages and is_unedited


def _keep_if(claim: Callable[[], bool], ready: Ready) -> bool:
    """Make this the process's copy of the run if it can be claimed, and else drop it."""
    is_ours, token = False, ready.execution.token
    try:
        is_ours = claim()
    finally:
        if not is_ours and ready.workflow is not None:
            ready.workflow.close()
    if is_ours:
        if (earlier := _copies.get(token)) is not None:
            history._drop(earlier._journal)  # if it was stuck, it would stay there for ever
        _copies[token], _stores[token] = ready.run, ready.store
    return is_ours


def _stored_copy(saga: AnySaga, params: Mapping[str, Any]) -> dict[str, Any]:
    """The first run gets its params as a recovery will, and the caller cannot change them behind the record."""
    for name, value in params.items():
        fix = "Reach a service through a global, or step.enter."
        check_storable(value, f"the param {name!r} of saga {saga.name!r} cannot be stored: it holds", fix)
    return {name: decode(encode(value)) for name, value in params.items()}


def if_the_same(record: Record, saga: AnySaga, params: Params) -> Record:
    """To give another request's run would say that this one was carried out."""
    header = record.header
    if header.saga != saga.name:
        raise ConfigError(
            f"the id {record.id!r} belongs to a run of saga {header.saga!r}, not {saga.name!r}. Use another id."
        )
    if params is not None and (changed := _changed_params(record, saga, params)):
        raise ConfigError(
            f"the id {record.id!r} belongs to a run with another value of {', '.join(map(repr, changed))}, "
            "so nothing ran. Use another id, or leave out the params to get that run."
        )
    return record


def _changed_params(record: Record, saga: AnySaga, params: Mapping[str, Any]) -> list[str]:
    defaults = {name: each.default for name, each in saga.__signature__.parameters.items()}
    stored, given = defaults | record.header.params, defaults | dict(params)
    return [name for name in stored | given if not _equal(stored.get(name, ...), given.get(name, ...))]


def _equal(one: object, other: object) -> bool:
    """NaN is itself here."""
    return one is other or repr(one) == repr(other) or (one == other) is True
