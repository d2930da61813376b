"""The seam at which storage enters the engine."""

from collections.abc import Sequence
from typing import Any, Protocol, TypeAlias

from nbsaga._engine.journal import Event

# A journal event with its time in UTC nanoseconds, and what replay needs beyond the event's text:
# None, an exception, or a value that `Store.check` accepts (an output, an event's payload, a step's place).
Entry: TypeAlias = tuple[Event, Any]


class Store(Protocol):
    """Where one run's entries are kept. The engine calls it on the loop's thread."""

    def check(self, value: object) -> None:
        """Raise `TypeError`, with the cause and the fix, unless `value` would come back as it went in."""

    def write(self, entries: Sequence[Entry]) -> None:
        """Append all of the entries or none, and return only once they would survive a crash.

        The engine writes before each attempt and after it. It may write again after `run_ended`, when a
        stuck or complete run is rolled back. After an exception it starts no further attempt.
        """
