"""The open database, as its user holds it."""

from __future__ import annotations

import asyncio
import atexit
import os
import sys
import threading
from asyncio import AbstractEventLoop
from collections import defaultdict
from collections.abc import Collection, Mapping
from concurrent.futures import wait
from importlib.util import find_spec
from itertools import islice
from typing import Any, Self, TypeVar, get_args

from nbsaga._blocking import blocking_loop
from nbsaga._engine import (
    ENDED,
    ConfigError,
    Faults,
    Status,
    check_name,
    current_run,
    running_loop,
    whole_number,
)
from nbsaga._history import History
from nbsaga._launching import loop_for
from nbsaga._run import Run
from nbsaga._saga import Saga
from nbsaga.durable._errors import DurableError
from nbsaga.durable._format import UNFINISHED, Record
from nbsaga.durable._keeper import AnySaga, Keeper, if_the_same
from nbsaga.durable._recovery import recover
from nbsaga.durable._stopping import Stop
from nbsaga.durable._store import RunStore
from nbsaga.durable._stored_run import StoredRun, finish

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
    if not all(map(find_spec, ["dbos", "filelock"])):
        raise ImportError(
            'durable runs need DBOS. In a clone of nbsaga, run: pip install ".[dbos]"', name="dbos"
        )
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
    db.get(saga, id)                        one run, ready for `rollback()`
    db.send_event(id, type, payload)        reaches a run in any process, as `db.terminate(id)` does
    db.history()                            the stored runs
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
        return finish(
            self._keeper, saga, self._keeper.create(saga, params, id, faults, loop, claim=True), loop
        )

    def start(
        self,
        saga: Saga[..., T],
        params: Mapping[str, Any] | None = None,
        id: str | None = None,
        faults: Faults = (),
    ) -> Run[T]:
        """As `run`, in the background. It needs a running loop, and `await run` waits for the end.

        If a stored run's steps differ from its record, that raises `ConfigError`, and the run stays as it was.
        """
        _check_saga(saga, "start")
        loop = loop_for("db.start")
        found = self._keeper.create(saga, params, id, faults, loop, claim=True)
        ready = self._keeper.take_up(saga, found, loop) if isinstance(found, Record) else found
        if ready is not None and ready.workflow is not None:
            ready.execution.on_end.append(
                lambda: self._keeper.log_failure(ready.run.id, ready.execution.store_error)
            )
        if isinstance(found, Record) and (ready is None or ready.workflow is not None):
            return StoredRun[T](self._keeper, found, saga)._start_following(ready)
        assert ready is not None
        ready.launch()
        return ready.run

    def get(self, saga: Saga[..., T], id: str) -> Run[T]:
        """That run alone, ready for `rollback()`. This calls no action or handler, and waits for no run.

        A run that has ended comes back whole. Any other is shown as it is now, and `await run` waits for it.
        """
        _check_saga(saga, "get")
        record = if_the_same(self._keeper.find(id), saga, None)
        if (live := self._keeper.live_copy(record)) is not None:
            return live
        if record.ended:
            return finish(self._keeper, saga, record, blocking_loop())
        return StoredRun(self._keeper, record, saga)

    def recover(self, *sagas: AnySaga) -> History:
        """Finish these sagas' runs that a dead process left, and give them with the stuck ones.

        A stuck run comes back ready for `run.rollback()`. Sagas match by name, and edited handlers apply.
        If a run's steps differ from its record, nothing of it runs: the others are finished, then this raises.
        An interrupt leaves the unfinished runs for the next call.
        """
        by_name = _by_name(sagas, "recover")
        self._keeper.check_open()
        stop = Stop(blocking_loop())
        return History(stop.block(recover(self._keeper, by_name, stop)))

    def submit(self, saga: AnySaga, params: Mapping[str, Any] | None = None, id: str | None = None) -> str:
        """Put a run on the queue for a worker, and give its id. A known `id` adds nothing."""
        _check_saga(saga, "submit")
        made = self._keeper.create(saga, params, id, (), running_loop() or blocking_loop(), claim=False)
        return made.id if isinstance(made, Record) else made.run.id

    def work(self, *sagas: AnySaga, concurrency: int = 16, until_idle: bool = False) -> None:
        """Serve these sagas' queued runs, and take over those of dead processes, until SIGTERM or an interrupt.

        concurrency  the most runs at work at once; those that sleep or wait are not counted
        until_idle   return once nothing is left to do

        On a signal, running attempts get their saga's `grace` to end, and other workers finish the runs.
        """
        by_name = _by_name(sagas, "work")
        concurrency = whole_number(concurrency, "a worker's concurrency", 1)
        self._keeper.check_open()
        from nbsaga.durable._worker import Worker

        Worker(self._keeper, by_name, Stop(blocking_loop()), concurrency).work(until_idle)

    def send_event(self, id: str, type: str, payload: Any = None) -> None:
        """As `run.send_event`, for a run that is on the queue, in another process, or waiting to be recovered."""
        self._keeper.send_event(id, type, payload)

    def terminate(self, id: str, rollback: bool = True) -> None:
        """As `run.terminate`, from any process. This does not wait for the run to end.

        A queued run ends at once. A dead process's run is terminated by whichever process takes it up.
        """
        if not isinstance(rollback, bool):
            raise TypeError(
                f"rollback is True or False, not a {type(rollback).__name__}. Write: db.terminate(id)"
            )
        self._keeper.terminate(id, rollback)

    def history(
        self,
        status: Status | Collection[Status] | None = None,
        saga: AnySaga | str | None = None,
        limit: int | None = None,
    ) -> History:
        """The stored runs as they are now, oldest first, for frames and timelines. It needs no saga's code.

        status  only runs with this status, or one of these
        saga    only runs of this saga, or of the saga with this name
        limit   only so many, the newest
        """
        wanted = _statuses(status)
        name = saga.name if isinstance(saga, Saga) else saga
        if name is not None:
            check_name(name, "a saga's name")
        if limit is not None:
            limit = whole_number(limit, "the limit", 0, sys.maxsize)
        self._keeper.check_open()
        # Only its journal tells whether an unfinished run is paused, or rolling back.
        stored = wanted.union(() if wanted <= ENDED else UNFINISHED)
        runs = (
            StoredRun[Any](self._keeper, record) for record in self._keeper.tables.newest_first(stored, name)
        )
        return History(list(islice((run for run in runs if run.status in wanted), limit))[::-1])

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

    def _left_behind(self, saga: AnySaga) -> list[str]:
        """The ids of the runs that `recover` would give, as far as can be said without waiting."""
        dead, in_doubt = self._keeper.dead_owners([saga.name])
        return self._keeper.without_a_live_owner([saga.name], dead + in_doubt)


def _hand_over(loop: AbstractEventLoop, stores: list[RunStore]) -> None:
    here = running_loop()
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


def _statuses(status: Any) -> set[str]:
    known = get_args(Status)
    if status is None:
        return set(known)
    given: list[Any] = (
        list(status) if isinstance(status, Collection) and not isinstance(status, str) else [status]
    )
    for each in given:
        if each not in known:
            raise ConfigError(f"no run has the status {each!r}. The statuses are {', '.join(known)}.")
    return set(given)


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
