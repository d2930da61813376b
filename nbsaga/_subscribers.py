"""A function of the user's that is told of every run's events."""

import inspect
from collections.abc import Callable
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from typing import NamedTuple

from nbsaga._engine import Event, Execution, Listener, Phase, connect, listeners
from nbsaga._history import history
from nbsaga._views.details import detail_text

_EPOCH = datetime.fromtimestamp(0, UTC)


class JournalEvent(NamedTuple):
    """What a subscriber gets: one row of `run.journal`, with None where the frame has a missing value."""

    run_id: str
    saga: str
    seq: int
    time: datetime | None
    event: str
    step: str | None
    occurrence: int | None
    phase: Phase | None
    attempt: int | None
    detail: str | None


def subscribe(callback: Callable[[JournalEvent], object]) -> Callable[[], None]:
    """Have `callback` called with each event of every run in this process. Gives the function that stops that.

    It is called on the run's event loop, so it should be quick. If it raises, that is logged and the run goes on.
    The runs of a check or a sample, and what a recovery replays, are left out. So is the end of a durable run
    that only stops in this process.
    """
    if not callable(callback) or inspect.iscoroutinefunction(callback):
        raise TypeError(
            f"a subscriber is a plain function of the event, and {callback!r:.80} is not. "
            "For async work, write nbsaga.subscribe(queue.put_nowait), and read the queue in a task."
        )
    return listen(_Subscriber(callback))


def listen(listener: Listener) -> Callable[[], None]:
    def stop() -> None:
        with suppress(ValueError):
            listeners.remove(listener)

    listeners.append(listener)
    for run in history:
        if run._execution is not None and not run._execution.ended:
            connect(run._execution)
    return stop


class _Subscriber(Listener):
    def __init__(self, callback: Callable[[JournalEvent], object]) -> None:
        self._callback = callback

    def hear(self, run: Execution, event: Event, number: int) -> None:
        if run.store_error is not None:
            return  # none of this is in the run's record, from which another process goes on
        journal, (time, name, order, phase, attempt, detail) = run.journal, event
        step, occurrence = run.steps[order - 1].label if order else (None, None)
        when, text = _utc(time // 1000 + journal.epoch // 1000), detail_text(detail)
        self._callback(
            JournalEvent(
                journal.run_id,
                journal.saga,
                number,
                when,
                name,
                step,
                occurrence,
                phase,
                attempt or None,
                text,
            )
        )

    def __repr__(self) -> str:
        return f"the subscriber {getattr(self._callback, '__qualname__', type(self._callback).__name__)}"


def _utc(microseconds: int) -> datetime | None:
    try:
        return _EPOCH + timedelta(microseconds=microseconds)
    except OverflowError:  # virtual time can pass the year 9999
        return None
