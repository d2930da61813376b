"""Which step is to blame for what a run left behind. The run is repeated, with a look after every attempt."""

import asyncio
from collections import Counter
from collections.abc import Iterator
from contextvars import copy_context
from math import fsum, isclose
from typing import Any, Literal, NamedTuple

from nbsaga._checker.changes import ABSENT
from nbsaga._checker.options import Options
from nbsaga._checker.states import attributes, fingerprint, is_array, is_table, same, snapshot
from nbsaga._checker.targets import ATTEMPT_ENDS, aims_at
from nbsaga._checker.trial import Lab, Trial, Unreadable
from nbsaga._engine import Event, StepState
from nbsaga._run import Run

Path = tuple[Any, ...]
# A step's start order, and "do", "undo" or "late".
Actor = tuple[int, str]

_WHOLE: Path = ("whole",)
_READABLE: Path = ("readable",)
_NOT_CALLED = ("error", "timeout", "late")
_DEEPEST = 8
_MOST_FOLLOWED = 30


class Culprit(NamedTuple):
    """`by` says what last changed the state. Without a `step`, code outside the steps did, or it is unknown."""

    step: StepState | None
    by: Literal["do", "undo", "late", "workflow", "unknown"]


class _Stretch(NamedTuple):
    """A stretch of the run, who was at work in it, and the watched parts of the state at its end."""

    actors: frozenset[Actor]
    parts: dict[Path, Any]


class Detective:
    def __init__(self, options: Options, lab: Lab) -> None:
        self._options = options
        self._lab = lab
        # The steps that are known to spoil a part, for runs in which parallel steps leave it open.
        self._known: set[tuple[Path, tuple[str, int]]] = set()
        self._followed: set[Path] = set()

    async def culprits(self, trial: Trial) -> tuple[list[Culprit], Trial]:
        """The steps of `trial` that are to blame, and the run that showed it."""
        paths = _differing_parts(trial.before, trial.state)
        if not self._options.accept:  # or an accepted cause could hide another
            paths = sorted(paths, key=self._followed.__contains__)[:_MOST_FOLLOWED]
            self._followed.update(paths)
        recorder = _Recorder(self._options, self._lab, trial.before, paths)
        again = await self._lab.trial(
            trial.faults, judged=False, twice=bool(trial.first), tap=recorder.attach
        )
        stretches = await recorder.finish(again.state)
        steps = {step.label: step for step in trial.execution.steps}
        found: dict[Culprit, None] = {}
        for path in paths:
            step, by = self._culprit(path, stretches, again)
            found[Culprit(step and steps.get(step.label), by)] = None
        named = [culprit for culprit in found if culprit.step is not None or culprit.by == "workflow"]
        return named or [Culprit(None, "unknown")], again

    def _culprit(self, path: Path, stretches: list[_Stretch], trial: Trial) -> Culprit:
        steps = trial.execution.steps
        values = [stretch.parts[path] for stretch in stretches]
        moves = [i for i in range(1, len(values)) if not same(values[i - 1], values[i])]
        if same(values[0], values[-1]):
            return Culprit(None, "unknown")
        for order, role in stretches[moves[-1]].actors:
            if role == "late":
                return Culprit(steps[order - 1], "late")
        moves_of: dict[int, list[int]] = {}
        for move in moves:
            for order, _ in stretches[move].actors:
                moves_of.setdefault(order, []).append(move)
        orders = sorted(moves_of, reverse=True)
        guilty = [order for order in orders if _adds_up_to_something(values, moves_of[order])] or [
            order for order in orders if not same(values[moves_of[order][0] - 1], values[moves_of[order][-1]])
        ]
        if not guilty:
            return Culprit(None, "unknown" if trial.execution.resources_closed else "workflow")
        step = steps[guilty[0] - 1]
        company = {order for move in moves_of[step.order] for order, _ in stretches[move].actors}
        suspects = [steps[order - 1] for order in guilty if order in company]
        if len(suspects) == 1:
            self._known.add((path, step.label))
        else:
            step = max(suspects, key=lambda each: self._suspicion(each, path, trial))
        undid = any((step.order, "undo") in stretches[move].actors for move in moves_of[step.order])
        return Culprit(step, "undo" if undid else "do")

    def _suspicion(self, step: StepState, path: Path, trial: Trial) -> tuple[bool, ...]:
        is_struck = any(aims_at(fault, step) and fault.kind != "slow" for fault in trial.faults)
        return (path, step.label) in self._known, is_struck, step.undo is None


def _adds_up_to_something(values: list[Any], moves: list[int]) -> bool:
    """Changes to a number can be told apart even when several steps make them in any order."""
    numbers = [0 if value is ABSENT else value for value in values]
    if not all(type(number) in (int, float) for number in numbers):
        return False
    return not isclose(fsum(numbers[i] for i in moves), fsum(numbers[i - 1] for i in moves))


def _parts(value: Any, path: Path = ("state",)) -> Iterator[tuple[Path, Any]]:
    if len(path) > _DEEPEST or is_table(value) or is_array(value):
        yield path, value
    elif isinstance(value, list | set | frozenset):
        items = value if {int, str}.issuperset(map(type, value)) else map(fingerprint, value)
        yield from [((*path, item), number) for item, number in Counter(items).items()]
    elif isinstance(value, tuple):
        for place, item in enumerate(value):
            yield from _parts(item, (*path, place))
    elif (held := value if isinstance(value, dict) else attributes(value)) is not None:
        yield path, type(value)
        for key, item in held.items():
            yield from _parts(item, (*path, key))
    else:
        yield path, value


def _differing_parts(before: Any, after: Any) -> list[Path]:
    if isinstance(after, Unreadable):
        return [_READABLE]
    old, new = dict(_parts(before)), dict(_parts(after))
    return [path for path in old | new if not same(old.get(path, ABSENT), new.get(path, ABSENT))] or [_WHOLE]


class _Recorder:
    """Follows the parts of the state that a trial spoilt, through a repeat of it."""

    def __init__(self, options: Options, lab: Lab, before: Any, paths: list[Path]) -> None:
        self._paths = paths
        self._state: Any = ABSENT
        self._options = options
        self._lab = lab
        self._stretches: list[_Stretch] = []
        self._running: set[Actor] = set()
        self._unseen: set[Actor] = set()
        self._looking: asyncio.Task[None] | None = None
        self._context = copy_context()
        self._keep(before)

    def attach(self, run: Run[Any], world: Any) -> None:
        self._world, self._execution = world, run._whole("cannot be followed")
        self._execution.journal.subscribe(self._on_event)

    async def finish(self, state: Any) -> list[_Stretch]:
        if self._looking is not None:
            self._looking.cancel()
            await asyncio.wait([self._looking])
        self._keep(state)
        return self._stretches

    def _on_event(self, event: Event) -> None:
        _, name, order, phase, _, detail = event
        actor = order, phase or ""
        if name == "attempt_started":
            if not self._lab.observe_is_async:
                self._look()
            self._running.add(actor)
            self._unseen.add(actor)
        elif name == "fault_injected" and detail[1] in _NOT_CALLED:
            self._running.discard(actor)
            self._unseen.discard(actor)
        elif name in ATTEMPT_ENDS:
            self._running.discard(actor)
            self._look()
        elif name == "late_call":
            self._unseen.add((order, "late"))
            self._look()

    def _look(self) -> None:
        if not self._lab.observe_is_async:
            assert self._options.observe is not None
            try:
                state = snapshot(self._options.observe(self._world))
            except Exception as error:
                state = Unreadable(error)
            self._keep(state)
        elif self._looking is None:
            self._execution.gate.held = True
            self._looking = self._execution.loop.create_task(self._look_async(), context=self._context)
            self._execution.clock.watch(self._looking, True)

    async def _look_async(self) -> None:
        try:
            if not self._execution.ended:
                self._keep(await self._lab.look(self._world))
        finally:
            self._looking = None
            self._execution.gate.release()

    def _keep(self, state: Any) -> None:
        is_readable = not isinstance(state, Unreadable)
        if not is_readable and self._paths != [_READABLE]:
            return
        if not same(state, self._state):
            parts = {_READABLE: is_readable, _WHOLE: state, **dict(_parts(state))}
            watched = {path: parts.get(path, ABSENT) for path in self._paths}
            self._stretches.append(_Stretch(frozenset(self._unseen), watched))
        self._state, self._unseen = state, set(self._running)
