"""Which recorded step a step of the replay is."""

from collections import defaultdict, deque
from collections.abc import Sequence
from functools import cached_property

from nbsaga._engine import StepInfo, StepState
from nbsaga.durable._format import Entry, StepOfFormat1
from nbsaga.durable._places import GLOBAL, UNDO, Place, goes_by_ctx_alone

_KINDS = {"do": "", "sleep": "the sleep ", "wait": "the wait "}
_KEEP_VALUES = "read old values, the time and random values in a step, and sort a set before looping over it"


class RecordedSteps:
    def __init__(self, entries: Sequence[Entry]) -> None:
        self.info: dict[int, StepInfo] = {}
        self._targets: dict[int, dict[str, str]] = {}
        self._successor: dict[int, int] = {}
        self._siblings: defaultdict[tuple[int, str], _Siblings] = defaultdict(_Siblings)
        self._only_undos_are_left = False
        self._followers: defaultdict[int, list[int]] = defaultdict(list)
        self._has_returned = any(event.name == "workflow_returned" for event, _ in entries)
        self._looked = {event.step for event, _ in entries if event.name == "looked"}
        self.tried = {event.step for event, _ in entries if event.name == "attempt_started"}
        for (_, event, order, _, _, info), payload in entries:
            self._only_undos_are_left |= event in ("workflow_failed", "workflow_returned")
            if event == "step_started":
                place = Place(*payload)
                self.info[order], self._targets[order] = info, place.targets
                self._followers[place.after].append(order)
                if place.arguments is None:
                    self._successor[place.after] = order
                else:
                    self._siblings[place.after, info[0]].unmatched[order] = place.arguments, place.hint

        self.of_format_1 = {order for order, info in self.info.items() if isinstance(info, StepOfFormat1)}

    def format_1_goes_past(self, after: int, started: int) -> bool:
        """Whether version 0.1.0 had gone on from this step, when so many steps have started."""
        if followers := [order for order in self._followers.get(after, ()) if order > started]:
            return followers[0] in self.of_format_1
        return self._has_returned and len(self.info) in self.of_format_1

    def has_returned_or_goes_on_from(self, after: int) -> bool:
        """In the same task."""
        return self._has_returned or after in self._successor

    def match(self, name: str, place: Place) -> int | None:
        """The start order of the recorded step in this place, whatever its name if the place has only one."""
        if place.arguments is None:
            return self._successor.pop(place.after, None)
        return self._siblings[place.after, name].take(place.arguments, place.hint)

    def difference(self, step: StepState, place: Place, order: int) -> str | None:
        name, _, kind, has_handler, _, about, _ = self.info[order]
        if (name, kind) != (step.name, step.kind):
            return f"step {order} was {_KINDS[kind]}{name!r}, and is now {_KINDS[step.kind]}{step.name!r}"
        if kind == "wait" and about != step.about:
            return f"the wait {name!r} was for event {about!r}, and is now for {step.about!r}"
        if has_handler and step.undo is None:
            return f"step {name!r} had a rollback, and now has none"
        if order in self.tried and order not in self._looked and step.looks is not None:
            return f"step {name!r} did not look before its action, and now has a `before` or a ready undo"
        needs_no_locals = self._only_undos_are_left and goes_by_ctx_alone(step.undo and step.undo.function)
        for variable, digest in self._targets[order].items():
            if place.targets.get(variable, digest) == digest or variable.startswith(UNDO):
                continue
            if variable.startswith(GLOBAL):
                return (
                    f"step {name!r} acted on another value of the global {variable.removeprefix(GLOBAL)!r} (give "
                    "it the value that it had; if it may differ, as a worker's name may, rename the variable)"
                )
            if not needs_no_locals:
                return (
                    f"step {name!r} acted on another value of {variable!r} ({_KEEP_VALUES}; if the value may "
                    "differ, as an access token may, rename the variable)"
                )
        return None

    def doubt(self, place: Place, order: int) -> str | None:
        """A value that only the handler holds has changed. The run can go on, but that undo must not run."""
        for variable, digest in self._targets[order].items() if order in self.tried else ():
            if variable.startswith(UNDO) and place.targets.get(variable, digest) != digest:
                return f"{variable.removeprefix(UNDO)!r} has another value than it had at the step ({_KEEP_VALUES})"
        return None

    def absence(self, order: int, instead: str | None) -> str:
        name = self.info[order][0]
        if instead == name:
            return f"step {order}, {name!r}, now starts elsewhere, or in a task with other arguments ({_KEEP_VALUES})"
        but = "" if instead is None else f", but {instead!r}"
        return f"step {order} was {name!r}, and the workflow now does not start it{but}"


class _Siblings:
    """The recorded steps of one name that began tasks after the same step."""

    def __init__(self) -> None:
        self.unmatched: dict[int, tuple[dict[str, str], str]] = {}
        self._indexes: dict[tuple[str, ...], dict[object, deque[int]]] = {}

    def take(self, arguments: dict[str, str], hint: str) -> int | None:
        """The first that agrees in the telling arguments, and if possible in the hint."""
        names = tuple(name for name in self._telling if name in arguments)
        index, values = self._index(names), tuple(arguments[name] for name in names)
        for orders in (index.get((values, hint)), index.get((values, None))):
            while orders:
                if self.unmatched.pop(order := orders.popleft(), None) is not None:
                    return order
        return None

    @cached_property
    def _telling(self) -> list[str]:
        """An argument that all of them share says nothing, and may change, as an access token does."""
        digests = defaultdict(set)
        for arguments, _ in self.unmatched.values():
            for name, digest in arguments.items():
                digests[name].add(digest)
        return [name for name, seen in digests.items() if len(seen) > 1]

    def _index(self, names: tuple[str, ...]) -> dict[object, deque[int]]:
        if names not in self._indexes:
            index = self._indexes[names] = defaultdict(deque)
            for order, (arguments, hint) in self.unmatched.items():
                values = tuple(map(arguments.get, names))
                index[values, hint].append(order)
                index[values, None].append(order)
        return self._indexes[names]
