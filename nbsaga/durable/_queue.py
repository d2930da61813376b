"""DBOS's queues, as any process sees them. A DBOS workflow is one turn at a run, and holds only the run's id.

So whatever DBOS's tools do to a turn, nothing of the run is lost or repeated: a turn too many finds the run taken
or ended, and a run that has lost its turn gets another.
"""

import os
import time
from collections.abc import Callable, Collection
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import Any, TypeVar

from dbos import DBOSClient, DBOSPortableJSONSerializer, EnqueueOptions, WorkflowSerializationFormat
from sqlalchemy import Connection

from nbsaga.durable._connection import Link, dbos_silenced

T = TypeVar("T")

APPLICATION = "nbsaga"
# Constant, since any version of a saga's code may try a run: the replay tells whether it fits.
APPLICATION_VERSION = "nbsaga"
WORKFLOW = "nbsaga.turn"
# In seconds.
_POLL = 0.2
_TIME_TO_CLAIM = 2


def queue_of(saga: str) -> str:
    """A queue for each saga, since a worker may serve only some."""
    return f"nbsaga/{saga}"


def new_turn(run_id: str) -> str:
    return f"nbsaga/{run_id}/{os.urandom(4).hex()}"


class Queue:
    def __init__(self, link: Link) -> None:
        self._link = link
        with dbos_silenced():
            self._client = DBOSClient(
                system_database_engine=link.server.dbos_engine,
                dbos_system_schema=link.server.dbos_schema,
                serializer=DBOSPortableJSONSerializer(),
                application_name=APPLICATION,
                retry_connection_errors=False,
                lazy=True,
            )

    def add(self, connection: Connection, run_id: str, saga: str, *, first: bool = False) -> str:
        """Enqueue a turn, in the caller's transaction, and give its id."""
        options: EnqueueOptions = {
            "workflow_id": new_turn(run_id),
            "workflow_name": WORKFLOW,
            "queue_name": queue_of(saga),
            "app_version": APPLICATION_VERSION,
            "priority": 1 if first else 2,
            "serialization_type": WorkflowSerializationFormat.PORTABLE,
        }
        return self._client.enqueue_in_transaction(connection, options, run_id).workflow_id

    def register(self, sagas: Collection[str], concurrency: int) -> None:
        """DBOS has one limit for all of a queue's workers, so that is the largest. Each keeps to its own."""

        @dbos_silenced()
        def register() -> None:
            limits = {queue.name: queue.worker_concurrency or 0 for queue in self._client.list_queues()}
            for name in map(queue_of, sagas):
                if limits.get(name, 0) < concurrency:
                    self._client.register_queue(
                        name, worker_concurrency=concurrency, polling_interval_sec=_POLL
                    )

        self.call(register)

    def still_to_come(self, turns: list[str]) -> set[str]:
        """Those that are on the queue, or that a worker has only just taken off it."""
        lately = (time.time() - _TIME_TO_CLAIM) * 1000
        found = self._list(workflow_ids=turns, status=["ENQUEUED", "PENDING"]) if turns else []
        return {turn.workflow_id for turn in found if turn.status == "ENQUEUED" or turn.updated_at > lately}

    def in_progress(self) -> dict[str, str]:
        """The turns that workers have taken, each with its worker's process."""
        return {turn.workflow_id: turn.executor_id for turn in self._list(name=WORKFLOW, status="PENDING")}

    def cancel(self, turns: list[str]) -> None:
        if turns:
            self.call(partial(self._client.cancel_workflows, turns))

    def call(self, function: Callable[[], T]) -> T:
        """On a thread of its own, since DBOS's plain calls refuse a running loop, and heed their caller's context."""
        self._link.check_usable()
        with ThreadPoolExecutor(1) as thread:
            return thread.submit(self._link.explain, function).result()

    def close(self) -> None:
        self._client.destroy()

    def _list(self, **filters: Any) -> list[Any]:
        return self.call(partial(self._client.list_workflows, load_input=False, load_output=False, **filters))
