"""Making scenarios: a fresh world, a run under some faults, and a look at what that left behind."""

import os
from asyncio import AbstractEventLoop
from collections.abc import Callable, Iterable, Mapping
from functools import partial
from typing import Any, Literal, NamedTuple, TypeAlias

from nbsaga._checker.lab.imitation import imitate
from nbsaga._checker.lab.reads import Reads, note_reads_of
from nbsaga._checker.lab.runner import Runner
from nbsaga._checker.lab.trial import FaultSet, Trial
from nbsaga._checker.lab.turns import Meeting, Usual
from nbsaga._checker.lab.witnesses import Eye, Recorder, RepeatWatcher
from nbsaga._checker.options import Options
from nbsaga._checker.states import Diff, Unreadable, same, secrets_in, snapshot
from nbsaga._checker.worlds import drop_uncommitted, fresh_world, idle_connections, resolved
from nbsaga._engine import CLOCK, Clock, ConfigError, FaultPlan, clock_after

Purpose: TypeAlias = Literal[
    "fault-free", "faults", "pack", "second run", "two runs", "reference", "probe", "diagnosis"
]


class Scenario(NamedTuple):
    purpose: Purpose
    # Those of each run, by its letter, which is "" for a run alone.
    faults: Mapping[str, FaultSet]
    status: str
    resumed: bool


class Lab:
    """All first runs in a world have the same keys, and all second runs have others."""

    # The first run without faults, once it is known to be sound.
    baseline: Trial
    setup_gives_params = True
    _observe_is_async = False

    def __init__(self, options: Options, loop: AbstractEventLoop) -> None:
        self.options = options
        self.runner = Runner(options.saga, loop, options.events, options.max_time, options.hang_after)
        self.reads: Reads = set()
        self.scenarios: list[Scenario] = []
        # The kind of finding that a scenario shows, by its number.
        self.findings: dict[int, str] = {}
        # The names of the steps that runs have started, of those that one used twice, and of the sagas in actions.
        self.reached: dict[str, int] = {}
        self.repeated: set[str] = set()
        self.inner_sagas: dict[str, None] = {}
        self._tokens = {letter: os.urandom(16).hex() for letter in "AB"}

    @property
    def has_a_baseline(self) -> bool:
        return hasattr(self, "baseline")

    async def trial(
        self,
        purpose: Purpose,
        faults: FaultSet,
        *,
        twice: bool = False,
        witness: Recorder | RepeatWatcher | None = None,
        like: Trial | None = None,
    ) -> Trial:
        """With `twice`, the faults strike the second of two runs in one world. That one is given, and goes `like`."""
        await self.runner.take_a_break()
        async with fresh_world(self.options.setup) as world:
            self.setup_gives_params = world is not None
            connections = idle_connections(world) if self.options.observe else []
            before = await self._look(world)
            if self.has_a_baseline and not same(before, self.baseline.before):
                raise self._not_fresh(before)
            if twice:
                first = await self._run("fault-free", world, (), before)
                if first.status != "complete":
                    return first
                return await self._run(purpose, world, faults, first.state, first, witness, like=like)
            trial = await self._run(purpose, world, faults, before, None, witness, like=like)
            if purpose not in ("reference", "diagnosis") and trial.hang is None:
                trial.violation = await self._test_invariant(world, trial)
            if connections and trial.status == "rolled_back" and same(trial.state, before):
                await self._look_at_what_is_committed(world, trial, connections)
            return trial

    async def in_a_row(self, sets: Iterable[FaultSet], is_clean: Callable[[Trial], bool]) -> bool:
        """After one complete run, a second run for each set in that same world. False at the first unclean one."""
        async with fresh_world(self.options.setup) as world:
            first = latest = await self._run("fault-free", world, (), None)
            for faults in sets:
                await self.runner.take_a_break()
                latest.first = None  # or each would hold all that came before
                latest = await self._run(
                    "second run", world, faults, first.state, latest, token=os.urandom(16).hex()
                )
                if not (same(latest.state, first.state) and is_clean(latest)):
                    return False
        return True

    async def meeting(
        self,
        purpose: Purpose,
        faults: Mapping[str, FaultSet],
        schedule: str,
        usual: Usual | None = None,
        like: Meeting | None = None,
    ) -> Meeting:
        """Two runs at once. For a diagnosis, the world is looked at before each turn."""
        await self.runner.take_a_break()
        async with fresh_world(self.options.setup) as world:
            trials = {letter: self._prepare(world, letter, own) for letter, own in faults.items()}
            meeting = Meeting(trials, schedule, usual)
            if like is not None:
                for letter, trial in trials.items():
                    imitate(trial, like.trials[letter])
            if purpose == "diagnosis":
                meeting.eyes = {letter: self._eye(trial, world) for letter, trial in trials.items()}
            await self.runner.run_together(meeting)
            if not meeting.hangs:
                clocks = [trial.execution.clock for trial in trials.values()]
                meeting.state = await self._look(world, max(clocks, key=lambda clock: clock.now()))
            for trial in trials.values():
                await self._let_go(trial)
            for trial in trials.values() if len(trials) > 1 and not meeting.hangs else ():
                try:
                    meeting.violation = meeting.violation or await self._test_invariant(world, trial)
                except Exception as error:  # it may have been written for a world with one run
                    meeting.violation = AssertionError(repr(error))
        meeting.number = len(self.scenarios)
        self.scenarios.append(Scenario(purpose, faults, ", ".join(meeting.statuses), False))
        return meeting

    def diff(self, expected: Any, found: Any, labels: tuple[str, str], *trials: Trial) -> Diff:
        """`trials` are the runs whose secrets the states may hold."""
        # Without a baseline, secrets may be why the runs without faults differ.
        public = [self.baseline.before, self.baseline.state] if self.has_a_baseline else [trials[0].before]
        runs = [trial.run for trial in trials] + ([self.baseline.run] if self.has_a_baseline else [])
        return Diff(expected, found, labels, secrets_in(runs, public))

    def _prepare(
        self, world: Any, letter: str, faults: FaultSet, token: str | None = None, clock: Clock | None = None
    ) -> Trial:
        params = {**(world or {}), **own} if (own := self.options.params[letter]) else world
        return self.runner.prepare(params, FaultPlan(faults, None), token or self._tokens[letter], clock)

    async def _run(
        self,
        purpose: Purpose,
        world: Any,
        faults: FaultSet,
        before: Any,
        first: Trial | None = None,
        witness: Recorder | RepeatWatcher | None = None,
        token: str | None = None,
        like: Trial | None = None,
    ) -> Trial:
        # Time goes on from where the first run left it.
        clock = clock_after(first.execution.clock, first.execution.loop, True) if first else None
        trial = self._prepare(world, "A", faults, token or self._tokens["B" if first else "A"], clock)
        trial.first, trial.before, clock = first, before, trial.execution.clock
        trial.plan.witness, trial.plan.on_ctx = witness, note_reads_of
        trial.plan.resumes_undos = purpose == "pack"
        if witness is not None:
            witness.eye = self._eye(trial, world)
        if isinstance(witness, Recorder):
            witness.note(before)
        if like is not None:
            imitate(trial, like)
        await self.runner.run(trial, resumes=True)
        self.reads.update(["now", "time"] if clock.was_read else ["time"] if clock.was_slept_on else [])
        if trial.hang is None:
            trial.state = await self._look(world, trial.execution.clock)
            if isinstance(witness, Recorder):
                witness.note(trial.state)
        await self._let_go(trial)
        trial.number = len(self.scenarios)
        self.scenarios.append(Scenario(purpose, {"": faults}, trial.status, trial.resumed))
        return trial

    async def _look(self, world: Any, clock: Clock | None = None) -> Any:
        """`nbsaga.now` gives the time of `clock`, though `nbsaga.sleep` does not move it."""
        if self.options.observe is None:
            return None
        token = CLOCK.set(own := clock and clock_after(clock, clock.loop, True))
        try:
            state = self.options.observe(world)
            if hasattr(state, "__await__"):
                self._observe_is_async = True
                state = await state
            return snapshot(state)
        except Exception as error:
            if not self.has_a_baseline:
                raise
            return Unreadable(f"{type(error).__name__}: {error}", error)
        finally:
            CLOCK.reset(token)
            if own is not None and own.was_read:
                self.reads.update(["now", "time"])

    async def _look_at_what_is_committed(self, world: Any, trial: Trial, connections: list[Any]) -> None:
        """Through the saga's own connection, `observe` also sees the work of an undo that did not commit."""
        if await drop_uncommitted(connections):
            trial.state = await self._look(world, trial.execution.clock)
            trial.lacks_a_commit = not same(trial.state, trial.before)

    def _eye(self, trial: Trial, world: Any) -> Eye:
        return Eye(trial.execution, partial(self._look, world, trial.execution.clock), self._observe_is_async)

    async def _let_go(self, trial: Trial) -> None:
        uses = trial.execution.occurrences
        self.reached.update(uses)
        if len(uses) < len(trial.execution.steps):
            self.repeated.update(name for name in uses if uses[name] > 1)
        self.inner_sagas.update(trial.plan.inner_sagas)
        trial.plan.witness = None  # which holds the world
        await self.runner.give_up(trial)

    async def _test_invariant(self, world: Any, trial: Trial) -> AssertionError | None:
        try:
            holds = self.options.invariant and await resolved(self.options.invariant(world, trial.run))
        except AssertionError as violation:
            return violation
        except Exception as error:
            faults = [str(fault) for fault in trial.simplified(trial.faults)]
            error.add_note(
                f"nbsaga: invariant raised this after a run with faults={faults}, which is {trial.status}. "
                "To report a finding, return False or use assert."
            )
            raise
        return None if holds is None or holds else AssertionError()

    def _not_fresh(self, before: Any) -> Exception:
        if isinstance(before, Unreadable):
            return before.error
        diff = self.diff(self.baseline.before, before, ("first world", "this world"))
        return ConfigError(
            f"setup does not give the same fresh world each time: {diff.summary()}. Build everything that "
            "the saga changes inside setup, and leave clocks, paths and random ids out of observe."
        )
