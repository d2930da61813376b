"""Those who hear of every run: the log, subscribers and tracing. A run that nobody hears pays nothing."""

import logging
import threading
import weakref
from collections.abc import Callable
from functools import partial

from nbsaga._engine.execution import Execution
from nbsaga._engine.journal import Event
from nbsaga._engine.reporting import log, log_event


class Listener:
    def hear(self, run: Execution, event: Event, number: int) -> None:
        """Told of each event, in order, on the run's loop. `number` is its place in the journal, from 1."""
        log_event(run, event)

    def enter(self, run: Execution) -> Callable[[], None] | None:
        """Told in the task that is about to run the workflow or a cell. May give a function for the cell's end."""
        return None


listeners: list[Listener] = []
_LOG = Listener()
_connecting = threading.Lock()


def connect(run: Execution) -> None:
    """Have the listeners told of what the run does from now on."""
    if (listeners or log.isEnabledFor(logging.INFO)) and not _is_a_trial(run):
        with _connecting:
            if not any(isinstance(each, _Relay) for each in run.journal.subscribers):
                run.journal.subscribe(_Relay(run), last=True)


def _is_a_trial(run: Execution) -> bool:
    return run.quiet or (run.outer is not None and _is_a_trial(run.outer))


class _Relay:
    def __init__(self, run: Execution) -> None:
        # A history keeps the journal, and through it must not keep the run.
        self._run = weakref.ref(run)
        self._first = self._told = len(run.journal.events)
        self._is_telling = False

    def __call__(self, _: Event) -> None:
        run = self._run()
        # A recovery that is refused turns quiet before it has written anything.
        if run is None or self._is_telling or (run.quiet and self._told == self._first):
            return
        if run.stage == "ended" and not run.ended:
            # A listener that hears of the end is to find the run ended, and still in the history.
            run.on_end.insert(0, partial(self._catch_up, run))
        else:
            self._catch_up(run)

    def _catch_up(self, run: Execution) -> None:
        self._is_telling, events = True, run.journal.events
        try:
            # A listener may steer the run. The events that this writes wait for their turn.
            while self._told < len(events):
                self._told += 1
                for listener in (_LOG, *listeners):
                    _tell(listener, run, events[self._told - 1], self._told)
        finally:
            self._is_telling = False


def _tell(listener: Listener, run: Execution, event: Event, number: int) -> None:
    try:
        listener.hear(run, event, number)
    except KeyboardInterrupt as interrupt:
        run.interrupt(interrupt)
    except BaseException as error:
        # Its context may be an error of a sensitive step, which a traceback would show.
        text, shown = run.describer.error(error), None if run.has_secrets else error
        log.error(
            "%r failed at %s of run %r: %s", listener, event.name, run.journal.run_id, text, exc_info=shown
        )
