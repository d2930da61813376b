"""A stored run, read back: its journal, and which recorded step a step of the replay is."""

from __future__ import annotations

from collections import deque
from collections.abc import Sequence
from typing import TYPE_CHECKING

from nbsaga._engine.journal import Journal
from nbsaga._engine.places import held_digests

if TYPE_CHECKING:
    from nbsaga._engine.action import Action
    from nbsaga._engine.journal import StepInfo
    from nbsaga._engine.places import Place
    from nbsaga._engine.store import Entry


def restore_journal(
    run_id: str, saga_name: str, entries: Sequence[Entry], seed: int | None = None
) -> Journal:
    journal = Journal(run_id, saga_name, 0, seed)
    journal.events.extend(event for event, _ in entries)
    return journal


class RecordedSteps:
    def __init__(self, entries: Sequence[Entry]) -> None:
        self.info: dict[int, StepInfo] = {}
        self._targets: dict[int, dict[str, str]] = {}
        self._unmatched: set[int] = set()
        self._successor: dict[int, int] = {}
        self._firsts: dict[tuple[object, ...], deque[int]] = {}
        for (_, event, order, _, _, info), place in entries:
            if event == "step_started":
                self.info[order] = info
                self._unmatched.add(order)
                after, is_first, digest, self._targets[order] = place
                if is_first:
                    self._firsts.setdefault((after, info[0], digest), deque()).append(order)
                    self._firsts.setdefault((after, info[0]), deque()).append(order)
                else:
                    self._successor[after] = order

    def match(self, step: Action, place: Place) -> int | None:
        """The start order of the recorded step in this place, whatever its name if the place has only one."""
        after, is_first, digest = place
        if is_first:
            order = self._take((after, step.name, digest)) or self._take((after, step.name))
        else:
            order = self._successor.pop(after, None)
        self._unmatched.discard(order or 0)
        return order

    def difference(self, step: Action, order: int) -> str | None:
        name, _, kind, has_handler, _, about = self.info[order]
        if (name, kind) != (step.name, step.kind):
            return f"step {order} was {kind} {name!r}, and is now {step.kind} {step.name!r}"
        if kind == "wait" and about != step.about:
            return f"the wait {name!r} was for event {about!r}, and is now for {step.about!r}"
        if has_handler and step.handler is None:
            return f"step {name!r} had a rollback, and now has none"
        held = held_digests(step) if self._targets[order] else {}
        for variable, digest in self._targets[order].items():
            if held.get(variable, digest) != digest:
                return (
                    f"step {name!r} acted on another value of {variable!r}, so its undo would miss "
                    "(make random values and times in a step, and sort a set before looping over it)"
                )
        return None

    def _take(self, key: tuple[object, ...]) -> int | None:
        orders = self._firsts.get(key)
        while orders:
            if (order := orders.popleft()) in self._unmatched:
                return order
        return None
