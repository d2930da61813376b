"""The DBOS runtime that gives a worker its turns: one that is launched for it, or the program's own."""

import logging
import threading
from collections.abc import Callable, Collection
from contextlib import ExitStack, suppress
from typing import Any

from dbos import (
    DBOS,
    DBOSConfig,
    DBOSPortableJSONSerializer,
    SetWorkflowID,
    WorkflowSerializationFormat,
    error,
)

from nbsaga.durable._connection import dbos_silenced
from nbsaga.durable._errors import DurableError
from nbsaga.durable._queue import APPLICATION, APPLICATION_VERSION, WORKFLOW, new_turn, queue_of
from nbsaga.durable._tables import Tables

# A process has one DBOS. A second worker in it joins the first one's, as it would the program's.
_launched = threading.Lock()
_TIME_TO_END_TURNS = 5  # seconds


class Runtime:
    """`take_turn` gets a run's id on a thread of DBOS's, and its text is the workflow's output."""

    def __init__(
        self, tables: Tables, sagas: Collection[str], concurrency: int, take_turn: Callable[[str], str]
    ) -> None:
        self._tables = tables
        self._queues = list(map(queue_of, sagas))
        self._take_turn = take_turn
        self._threads: list[threading.Thread] = []
        self.is_own = False
        tables.queue.register(sagas, concurrency)
        tables.queue.call(self._launch_or_join)

    def wake(self) -> None:
        """Have DBOS look at the queues now, and not at its next poll."""
        for queue in self._queues if self.is_own else ():
            with suppress(error.DBOSException):
                DBOS.wake_queue(queue)

    def start_turn(self, run_id: str) -> None:
        """For a program's runtime. A queue there would give turns to its processes that are no workers too."""

        def take_turn() -> None:
            try:
                with SetWorkflowID(new_turn(run_id)):
                    self._turn(run_id)
            except BaseException:
                # That runtime is not launched, or has dropped the turn. The run does not depend on it.
                self._take_turn(run_id)

        self._start(threading.Thread(target=take_turn))

    def close(self, end_turns: Callable[[], None]) -> None:
        """Take no more turns, end those that have begun, and give DBOS a while to store that."""
        seconds: float = _TIME_TO_END_TURNS
        try:
            is_busy = self.is_own and self._tables.process in self._tables.queue.in_progress().values()
        except DurableError:
            # DBOS would wait out the outage. Other workers cancel the turns that it leaves pending.
            is_busy, seconds = False, 0.2
            DBOS.logger.setLevel(logging.CRITICAL)
        # The queues stop first, or each turn that ends would make room for another that is not taken.
        self._start(threading.Timer(0.1 if is_busy else 0, end_turns))
        if self.is_own:
            self._start(threading.Thread(target=self._destroy, args=[seconds if is_busy else 0]))
        for thread in self._threads:
            thread.join(2 * seconds)

    def _destroy(self, seconds: int) -> None:
        with self._shutdown:
            DBOS.destroy(workflow_completion_timeout_sec=seconds)

    def _start(self, thread: threading.Thread) -> None:
        thread.daemon = True
        thread.start()
        self._threads = [*filter(threading.Thread.is_alive, self._threads), thread]

    def _launch_or_join(self) -> None:
        def turn(run_id: Any) -> str:
            return self._take_turn(str(run_id))

        with ExitStack() as shutdown:
            if _launched.acquire(blocking=False):
                shutdown.callback(_launched.release)
                shutdown.callback(DBOS.logger.setLevel, DBOS.logger.level)
                self.is_own = self._configure()
            register = DBOS.workflow(
                name=WORKFLOW if self.is_own else f"{WORKFLOW}.joined",
                serialization_type=WorkflowSerializationFormat.PORTABLE,
            )
            with dbos_silenced():  # it would warn that each worker registers it anew
                self._turn = register(turn)
            if self.is_own:
                shutdown.callback(DBOS.destroy)
                DBOS.listen_queues(self._queues)
                DBOS.launch()
                self._shutdown = shutdown.pop_all()

    def _configure(self) -> bool:
        """False if the program has configured DBOS, which then ignores this."""
        server = self._tables.link.server
        config: DBOSConfig = {
            "name": APPLICATION,
            "application_version": APPLICATION_VERSION,
            "executor_id": server.process,
            "system_database_url": server.dbos_engine.url.render_as_string(),
            "system_database_engine": server.dbos_engine,
            "run_migrations": False,
            "serializer": DBOSPortableJSONSerializer(),
            "enable_otlp": False,
            "log_level": "ERROR",
            "notification_listener_polling_interval_sec": 0.1,
        }
        # A logger that has a handler gets none of DBOS's, and goes on using the program's logging.
        DBOS.logger.addHandler(stand_in := logging.NullHandler())
        try:
            DBOS(config=config)
        finally:
            DBOS.logger.removeHandler(stand_in)
        return bool(DBOS.executor_id == server.process)
