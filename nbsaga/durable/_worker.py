"""A worker: it takes the turns that DBOS gives it, and sees to it that each run without a process has one."""

import time
from collections import deque
from collections.abc import Mapping
from concurrent.futures import Future, wait
from contextlib import ExitStack
from functools import cache, partial
from typing import Any, NamedTuple

from nbsaga._engine import Call, log
from nbsaga.durable._errors import DurableError
from nbsaga.durable._keeper import AnySaga, Keeper, Ready
from nbsaga.durable._runtime import Runtime
from nbsaga.durable._stopping import Stop, is_at_work

# In seconds.
_BUSY_POLL, _IDLE_POLL, _SEARCH_POLL = 0.01, 0.1, 1.0
_FIRST_SET_ASIDE, _LONGEST_SET_ASIDE = 2.0, 600.0
# A search looks at the head of the queue only. A run further back that has lost its turn gets there in time.
_HEAD = 500
_NOT_TAKEN = "not taken"


class _Aside(NamedTuple):
    """A run that is left to other workers for a while."""

    until: float = 0
    wait: float = 0
    why: str = ""


class Worker:
    """A turn lasts until its run ends or waits. A run that waits stays in this process, and holds no place."""

    def __init__(self, keeper: Keeper, sagas: Mapping[str, AnySaga], stop: Stop, concurrency: int) -> None:
        self._keeper, self._tables = keeper, keeper.tables
        self._sagas, self._stop = sagas, stop
        self._concurrency = concurrency
        self._offered: deque[tuple[str, Future[str]]] = deque()
        self._busy: dict[Future[str], Ready] = {}
        self._on_their_way: set[str] = set()
        self._set_aside: dict[str, _Aside] = {}
        self._next_search = self._busy_until = 0.0
        self._is_reachable = True
        self._stopped: Future[str] = Future()

    def work(self, until_idle: bool) -> None:
        with self._keeper.holdings.in_use(), ExitStack() as shutdown:
            self._stop.block(self._serve(until_idle, shutdown), on_sigterm=True)

    def _take_turn(self, run_id: str) -> str:
        """On a thread of DBOS's. The run itself is on the worker's loop, outside any DBOS workflow."""
        turn: Future[str] = Future()
        if not self._stopped.done():
            self._offered.append((run_id, turn))
            self._stop.wake()
        wait([turn, self._stopped], return_when="FIRST_COMPLETED")
        if turn.done():
            return turn.result()
        return self._busy[turn].run.status if turn in self._busy else _NOT_TAKEN

    async def _serve(self, until_idle: bool, shutdown: ExitStack) -> None:
        # Launched here, where a signal is a request to stop, and closed once the runs have been handed over.
        self._runtime = Runtime(self._tables, self._sagas, self._concurrency, self._take_turn)
        shutdown.callback(self._runtime.close, partial(self._stopped.set_result, _NOT_TAKEN))
        while not self._is_stopping:
            self._end_turns()
            self._begin_turns()
            try:
                if until_idle and self._is_idle():
                    return
                self._search_if_due()
            except DurableError as failure:
                if self._is_reachable and not self._is_stopping:
                    log.error("%s The worker will keep trying.", failure)
                self._is_reachable = False
            # DBOS counts a turn until it has stored its output, so one call may come too early.
            if was_busy := time.monotonic() < self._busy_until:
                self._runtime.wake()
            await self._stop.nap(_BUSY_POLL if self._busy or was_busy else _IDLE_POLL)

    @property
    def _is_stopping(self) -> bool:
        return bool(self._stop.requests) or self._keeper.holdings.closing

    @property
    def _room(self) -> int:
        return self._concurrency - len(self._busy) - len(self._on_their_way)

    def _end_turns(self) -> None:
        for turn in [turn for turn, ready in self._busy.items() if _frees_its_place(ready)]:
            turn.set_result(self._busy.pop(turn).run.status)
            self._busy_until = time.monotonic() + _IDLE_POLL

    def _begin_turns(self) -> None:
        while self._offered and len(self._busy) < self._concurrency and not self._is_stopping:
            run_id, turn = self._offered.popleft()
            self._on_their_way.discard(run_id)
            ready = None
            try:
                if not self._is_aside(run_id):
                    ready = self._keeper.take_up_by_id(self._sagas, run_id, self._stop.loop)
            except Exception as failure:
                self._put_aside(run_id, failure)
            if ready is None or ready.workflow is None:
                turn.set_result(_NOT_TAKEN)
            else:
                self._busy[turn] = ready
                ready.execution.on_end.append(partial(self._ended, ready))
                self._stop.launch(ready)

    def _is_idle(self) -> bool:
        if self._stop.stores or self._offered or self._on_their_way:
            return False
        return not (self._without_owner(1) or self._free_runs_of_the_dead() or self._without_owner(1))

    def _search_if_due(self) -> None:
        if self._room > 0 and time.monotonic() >= self._next_search:
            self._next_search = time.monotonic() + _SEARCH_POLL
            self._free_runs_of_the_dead()
            if self._runtime.is_own:
                self._replace_lost_turns()
            self._is_reachable = True
        if self._room > 0 and not self._runtime.is_own:
            self._start_turns()

    def _free_runs_of_the_dead(self) -> bool:
        """True if some process may yet turn out to be dead."""
        dead, in_doubt = self._keeper.dead_owners(self._sagas)
        # This process's name is still on a run that it stopped during an outage.
        for run_id in self._tables.left_by([*dead, self._tables.process], self._sagas):
            if run_id not in self._keeper.holdings.stores and not self._is_aside(run_id):
                try:
                    self._keeper.free(run_id)
                except DurableError as failure:
                    self._put_aside(run_id, failure)
        return bool(in_doubt)

    def _replace_lost_turns(self) -> None:
        queue = self._tables.queue
        queue.register(self._sagas, self._concurrency)
        # DBOS would show a dead worker's turns as pending for ever.
        is_alive = cache(self._tables.is_alive)
        queue.cancel([turn for turn, process in queue.in_progress().items() if is_alive(process) is False])
        waiting = self._without_owner(_HEAD)
        to_come = queue.still_to_come([run.turn for run in waiting if run.turn])
        self._tables.enqueue_again([run for run in waiting if run.turn not in to_come])
        self._runtime.wake()

    def _start_turns(self) -> None:
        waiting = self._without_owner(self._room)
        self._tables.queue.cancel([run.turn for run in waiting if run.turn])
        for run in waiting:
            self._on_their_way.add(run.id)
            self._runtime.start_turn(run.id)

    def _without_owner(self, most: int) -> list[Any]:
        passed = self._on_their_way | set(filter(self._is_aside, self._set_aside))
        found = self._tables.without_owner(self._sagas, most + len(passed))
        return [run for run in found if run.id not in passed][:most]

    def _ended(self, ready: Ready) -> None:
        if (failure := ready.store.failure) is not None:
            self._put_aside(ready.run.id, failure)
        else:
            self._set_aside.pop(ready.run.id, None)

    def _is_aside(self, run_id: str) -> bool:
        return time.monotonic() < self._set_aside.get(run_id, _Aside()).until

    def _put_aside(self, run_id: str, failure: BaseException) -> None:
        if self._is_stopping:
            return
        earlier = self._set_aside.get(run_id, _Aside())
        if str(failure) != earlier.why:
            log.error("the worker has left run %r aside: %s", run_id, failure)
        # Even a refusal may pass: a replay also fails while a service that the workflow enters is down.
        wait = min(max(earlier.wait * 2, _FIRST_SET_ASIDE), _LONGEST_SET_ASIDE)
        self._set_aside[run_id] = _Aside(time.monotonic() + wait, wait, str(failure))


def _frees_its_place(ready: Ready) -> bool:
    """A run that sleeps, or waits for an event or a retry, must not hold up the queue."""
    run = ready.execution
    if run.ended or not run.live or is_at_work(run):
        return run.ended
    return all(not step.does_real_work(call) or _waits_to_start(call) for call, step in run.live.items())


def _waits_to_start(call: Call) -> bool:
    """Unlike a call that is over, and has only let the loop take a turn before its run goes on."""
    has_retries_left = call.attempts - call.earlier_attempts <= call.policy.retries.limit
    return has_retries_left and not call.returned and not call.stopped
