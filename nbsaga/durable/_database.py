"""The open database, as its user holds it."""

from __future__ import annotations

import asyncio
import atexit
import os
import threading
from asyncio import AbstractEventLoop
from collections import defaultdict
from collections.abc import Mapping
from concurrent.futures import wait
from functools import partial
from importlib.util import find_spec
from typing import TYPE_CHECKING, Any, Self, TypeVar

from nbsaga._blocking import blocking_loop
from nbsaga._engine import ConfigError, Faults, current_run, log, whole_number
from nbsaga._history import History
from nbsaga._launching import block, launch, loop_for
from nbsaga._run import Run
from nbsaga._saga import Saga
from nbsaga.durable._elsewhere import RunElsewhere, wait_for_turn
from nbsaga.durable._errors import DurableError
from nbsaga.durable._format import Record
from nbsaga.durable._keeper import AnySaga, Keeper, Ready, journal_of
from nbsaga.durable._serving import Recovery, Worker
from nbsaga.durable._stopping import Stop

if TYPE_CHECKING:
    from nbsaga.durable._store import RunStore

T = TypeVar("T")

_opening = threading.Lock()
_open: Database | None = None
# In a forked child: the parent's databases. To let go of one would close the parent's connection.
_inherited: list[Database] = []


def connect(url: str) -> Database:
    """Open the database of durable runs, and make it if it is missing. Connecting runs no saga.

    url  "sqlite:///nbsaga.sqlite" on one machine, or "postgresql://user:password@host/database" for many

    One database is open in a process at a time: its URL gives it again. Close it with `with`, or `db.close()`.
    """
    global _open
    if find_spec("dbos") is None:
        raise ImportError('durable runs need DBOS. Install it: pip install "nbsaga[dbos]"', name="dbos")
    from nbsaga.durable._address import Address
    from nbsaga.durable._tables import Tables

    address = Address(url)
    with _opening:
        for parents in _inherited if address.is_sqlite else ():
            if parents._address.url == address.url:
                parents._keeper.tables.link.check_usable()  # SQLite's locks go wrong across a fork
        if _open is None or _open._keeper.holdings.closing:
            _open = Database(Keeper(Tables(address)))
        elif _open._address.url != address.url:
            raise DurableError(
                f"cannot open {address}: {_open._address} is open, and a process has one database at a time. "
                "Close it first: durable.connect(its_url).close()"
            )
        return _open


class Database:
    """Where durable runs are stored. `durable.connect(url)` opens one.

    db.run(saga, params), db.start(...)     as `saga.run` and `saga.start`, with the journal stored
    db.recover(saga)                        finishes the runs that a dead process left
    db.submit(saga, params), db.work(saga)  a queue, and a worker that serves it
    db.send_event(id, type, payload)        reaches a run in any process
    db.history()                            every stored run
    """

    def __init__(self, keeper: Keeper) -> None:
        self._keeper = keeper
        self._address = keeper.tables.link.address

    def run(
        self,
        saga: Saga[..., T],
        params: Mapping[str, Any] | None = None,
        id: str | None = None,
        faults: Faults = (),
    ) -> Run[T]:
        """Run the saga to its end with its journal stored, and give the `Run`, also if it fails.

        A known `id` gives that run and repeats nothing: this waits for it if a live process has it, and
        finishes it if none has. Its params may be left out; other params are an error.
        """
        _check_saga(saga, "run")
        loop = blocking_loop()
        ready: Ready | Record | None = self._keeper.begin(saga, params, id, faults, loop)
        if isinstance(ready, Record):
            ready = self._wait_for_turn(saga, ready, loop)
        assert ready is not None
        if ready.workflow is not None:
            block(loop, ready.run, ready.workflow)
        if (failure := ready.store.failure) is not None:
            raise failure
        return ready.run

    def start(
        self,
        saga: Saga[..., T],
        params: Mapping[str, Any] | None = None,
        id: str | None = None,
        faults: Faults = (),
    ) -> Run[T]:
        """As `run`, in the background. It needs a running loop, and `await run` waits for the end."""
        _check_saga(saga, "start")
        loop = loop_for("db.start")
        found = self._keeper.begin(saga, params, id, faults, loop)
        ready = self._keeper.take_up(saga, found, loop) if isinstance(found, Record) else found
        if ready is None:
            assert isinstance(found, Record)
            return RunElsewhere(self._keeper, saga, found, loop)
        if ready.workflow is not None:
            ready.execution.on_end.append(partial(self._log_failure, ready))
            launch(ready.run, ready.workflow, at_once=False)
        return ready.run

    def recover(self, *sagas: AnySaga) -> History:
        """Finish these sagas' runs that a dead process left, and give them with the stuck ones.

        A stuck run comes back ready for `run.rollback()`. Sagas match by name, and edited handlers apply.
        If a run's steps differ from its record, nothing of it runs: the others are finished, then this raises.
        An interrupt leaves the unfinished runs for the next call.
        """
        by_name = _by_name(sagas, "recover")
        self._keeper.check_open()
        stop = Stop(blocking_loop())
        return History(stop.block(Recovery(self._keeper, by_name, stop).finish()))

    def submit(self, saga: AnySaga, params: Mapping[str, Any] | None = None, id: str | None = None) -> str:
        """Put a run on the queue for a worker, and give its id. A known `id` adds nothing."""
        _check_saga(saga, "submit")
        return self._keeper.submit(saga, params, id)

    def work(self, *sagas: AnySaga, concurrency: int = 16, until_idle: bool = False) -> None:
        """Serve these sagas' queued runs, and take over those of dead processes, until SIGTERM or an interrupt.

        concurrency  the most runs at work at once; those that sleep or wait are not counted
        until_idle   return once nothing is left to do

        On a signal, running attempts get their saga's `grace` to end, and other workers finish the runs.
        """
        by_name = _by_name(sagas, "work")
        concurrency = whole_number(concurrency, "a worker's concurrency", 1)
        self._keeper.check_open()
        stop = Stop(blocking_loop())
        stop.block(Worker(self._keeper, by_name, stop, concurrency).serve(until_idle), on_sigterm=True)

    def send_event(self, id: str, type: str, payload: Any = None) -> None:
        """As `run.send_event`, for a run that is on the queue, in another process, or waiting to be recovered."""
        self._keeper.send_event(id, type, payload)

    def history(self) -> History:
        """Every stored run as it is now, oldest first, for frames and timelines. It needs no saga's code."""
        self._keeper.check_open()
        return History(Run(journal_of(record)) for record in self._keeper.tables.read_all())

    def close(self) -> None:
        """Close the database. Live runs stop after their running attempts, and `recover` finishes them later."""
        holdings = self._keeper.holdings
        if self in _inherited:
            return
        by_loop: dict[AbstractEventLoop, list[RunStore]] = defaultdict(list)
        with holdings.lock:
            for store in holdings.stores.values():
                if store.execution is current_run() or store.execution.is_calling():
                    raise RuntimeError(
                        "a durable run cannot close its own database. Close it outside the saga."
                    )
                by_loop[store.execution.loop].append(store)
            holdings.closing = True
        for loop, stores in by_loop.items():
            _hand_over(loop, stores)
        holdings.close_if_done()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def __repr__(self) -> str:
        return f"<Database {self._address}{', closed' if self._keeper.holdings.closing else ''}>"

    def _wait_for_turn(self, saga: AnySaga, record: Record, loop: AbstractEventLoop) -> Ready | None:
        stop = Stop(loop)
        return stop.block(wait_for_turn(self._keeper, saga, record, lambda _: not stop.requests))

    def _log_failure(self, ready: Ready) -> None:
        failure = ready.store.failure
        if failure is not None and not self._keeper.holdings.closing:
            log.error("run %r did not finish here: %s", ready.run.id, failure)


def _hand_over(loop: AbstractEventLoop, stores: list[RunStore]) -> None:
    here = asyncio._get_running_loop()
    live = [store for store in stores if not store.execution.ended]
    # An interrupt can come between a run's claim and its launch.
    for store in [store for store in live if loop.is_closed() or store.execution.journal.now is None]:
        store.sealed = True
        store.let_go()
        live.remove(store)
    if not live:
        return
    if loop is here or (here is None and not loop.is_running()):
        stop = Stop(blocking_loop(loop))
        stop.stores.update(live)
        stop.block(asyncio.sleep(0))
    else:
        handing_over = asyncio.run_coroutine_threadsafe(Stop(loop).hand_over(live), loop)
        while loop.is_running() and not wait([handing_over], 0.05).done:
            pass


def _check_saga(saga: object, method: str) -> None:
    if not isinstance(saga, Saga):
        raise TypeError(
            f"db.{method}() takes a saga, not a {type(saga).__name__}. "
            f"Decorate the workflow with @nbsaga.saga, and write: db.{method}(transfer)"
        )


def _by_name(sagas: tuple[AnySaga, ...], method: str) -> dict[str, AnySaga]:
    if not sagas:
        raise TypeError(
            f"db.{method}() needs the code of the sagas to run. Write: db.{method}(transfer, ...)"
        )
    by_name: dict[str, AnySaga] = {}
    for saga in sagas:
        _check_saga(saga, method)
        if by_name.setdefault(saga.name, saga) is not saga:
            raise ConfigError(f"two sagas are named {saga.name!r}. Rename one: @nbsaga.saga(name=...)")
    return by_name


@atexit.register
def _close_if_idle() -> None:
    if _open is not None and not _open._keeper.holdings.stores:
        _open.close()


def _disown_in_child() -> None:
    global _open, _opening
    if _open is not None and (_open._keeper.holdings.stores or not _open._keeper.holdings.closing):
        _open._keeper.tables.link.disown()
        _inherited.append(_open)
    _open, _opening = None, threading.Lock()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_disown_in_child)
