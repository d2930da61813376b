"""Which parts of a state may be a sensitive step's output."""

from collections import deque
from collections.abc import Iterable, Iterator, Mapping, Set
from typing import Any

from nbsaga._checker.states.diff import IsSecret
from nbsaga._checker.states.values import Array, Record, Table, attributes, cells, snapshot
from nbsaga._run import Run

_SHORTEST_SECRET = 4


def secrets_in(runs: Iterable[Run[Any]], public: Iterable[Any]) -> IsSecret | None:
    """For a `Diff`. None if no run has a sensitive step.

    An action whose reply was lost has made a secret that no run has seen. So whatever is long enough to be one
    is hidden, unless it is in one of the `public` states and holds no output that is known to be sensitive.
    """
    steps = [step for run in runs if run._execution for step in run._execution.steps if step.sensitive]
    if not steps:
        return None
    outputs = [step.output for step in steps if step.action.returned]
    values = [list(output.values()) if isinstance(output, dict) else output for output in outputs]
    known, harmless = set(_texts_in(values)), set(_texts_in(list(public)))
    long = [secret for secret in known if len(secret) >= _SHORTEST_SECRET]

    def is_secret(value: Any) -> bool:
        return any(
            text in known
            or any(secret in text for secret in long)
            or (len(text) >= _SHORTEST_SECRET and text not in harmless)
            for text in _texts_in(value)
        )

    return is_secret


def _texts_in(value: Any) -> Iterator[str]:
    """The text of every key and every value, in an output or a snapshot, that holds no further ones."""
    found, seen = [value], set()
    for each in found:
        if each is None or isinstance(each, bool) or id(each) in seen:
            continue
        seen.add(id(each))
        if getattr(type(each), "ndim", None) and isinstance(copied := snapshot(each), Table | Array | list):
            each = copied
        if isinstance(each, Table):
            found += [list(each.frame.columns), list(each.frame.index), cells(each.frame)]
        elif isinstance(each, Array):
            found.append(each.array.tolist())
        elif isinstance(each, Mapping):
            found += [*each, *each.values()]
        elif isinstance(each, list | tuple | deque | Set):
            found += each
        elif held := each.fields if isinstance(each, Record) else attributes(each):
            found += held.values()
        else:
            yield each.decode(errors="replace") if isinstance(each, bytes) else str(each)
