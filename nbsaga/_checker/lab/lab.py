"""Making scenarios: a fresh world, a run under some faults, and a look at what that left behind."""

import os
from collections.abc import Callable, Iterable, Mapping
from functools import partial
from typing import Any

from nbsaga._checker.lab.aiming import FaultSet, simplified
from nbsaga._checker.lab.reads import Reads
from nbsaga._checker.lab.runner import Runner
from nbsaga._checker.lab.scenarios import Purpose, Scenarios
from nbsaga._checker.lab.trial import Meeting, Trial
from nbsaga._checker.lab.turns import Turns, Usual
from nbsaga._checker.lab.witnesses import Eye, Recorder, RepeatWatcher
from nbsaga._checker.options import Options
from nbsaga._checker.states import PLAIN, Diff, Unreadable, diff_states, same, secrets_in, snapshot
from nbsaga._checker.worlds import fresh_world, resolved
from nbsaga._engine import CLOCK, Clock, ConfigError, Execution, FaultPlan, clock_after


class Lab:
    """All first runs in a world have the same keys, and all second runs have others."""

    baseline: Trial | None = None
    setup_gives_params = True
    _observe_is_async = False

    def __init__(self, options: Options, runner: Runner) -> None:
        self.reads = Reads()
        self.scenarios = Scenarios()
        # The names of the steps that runs have started, and of the sagas that their actions have run.
        self.reached: set[str] = set()
        self.inner_sagas: dict[str, None] = {}
        self._options = options
        self._runner = runner
        self._tokens = {letter: os.urandom(16).hex() for letter in "AB"}

    async def trial(
        self,
        faults: FaultSet,
        *,
        judged: bool = True,
        twice: bool = False,
        witness: Recorder | RepeatWatcher | None = None,
    ) -> Trial:
        """With `twice`, the faults strike the second of two runs in one world, which is the one to be given."""
        if self._runner.wants_a_break():
            await self._runner.take_a_break()
        async with fresh_world(self._options.setup) as world:
            self.setup_gives_params = world is not None
            before = await self.look(world)
            if self.baseline is not None and not same(before, self.baseline.before):
                raise self._not_fresh(self.baseline, before)
            first = await self._run(world, (), before, None, None) if twice else None
            if first is not None and first.status != "complete":
                return first
            trial = await self._run(world, faults, first.state if first else before, first, witness)
            if judged and not twice and self._options.invariant is not None and trial.hang is None:
                trial.violation = await self._test_invariant(world, trial)
        return trial

    async def in_a_row(self, sets: Iterable[FaultSet], is_clean: Callable[[Trial], bool]) -> bool:
        """After one complete run, a second run for each set in that same world. False at the first unclean one."""
        async with fresh_world(self._options.setup) as world:
            latest = await self._run(world, (), None, None, None)
            self.log("fault-free", latest)
            state = latest.state
            for faults in sets:
                if self._runner.wants_a_break():
                    await self._runner.take_a_break()
                latest = await self._run(world, faults, state, latest, None, os.urandom(16).hex())
                latest.first = None
                self.log("second run", latest)
                if not (same(latest.state, state) and is_clean(latest)):
                    return False
        return True

    async def meeting(
        self,
        faults: Mapping[str, FaultSet],
        schedule: str,
        usual: Usual | None = None,
        *,
        followed: bool = False,
    ) -> Meeting:
        """Two runs at once. If `followed`, the world is looked at before each turn."""
        if self._runner.wants_a_break():
            await self._runner.take_a_break()
        async with fresh_world(self._options.setup) as world:
            plans = {letter: FaultPlan(own, None) for letter, own in faults.items()}
            runs = {
                letter: self._runner.prepare(self._params(world, letter), plan, self._tokens[letter])
                for letter, plan in plans.items()
            }
            turns = Turns({letter: run.execution for letter, run in runs.items()}, schedule, usual)
            for lane in turns.lanes:
                plans[lane.letter].witness = lane
            if followed:
                turns.look = lambda lane: self._eye(lane.execution, world).look()
            await self._runner.run_together({lane: runs[lane.letter] for lane in turns.lanes}, turns)
            hang = self._runner.watchdog.hang
            hangs = turns.is_endless or any(hang and hang.execution is run.execution for run in runs.values())
            clock = max((run.execution.clock for run in runs.values()), key=lambda clock: clock.now())
            state = None if hangs else await self.look(world, clock)
            for letter, run in runs.items():
                await self._let_go(run.execution, plans[letter])
            trials = {letter: Trial(run, plans[letter], None, None) for letter, run in runs.items()}
            meeting = Meeting(trials, turns, state, hangs)
            for trial in trials.values() if self._options.invariant and len(trials) > 1 and not hangs else ():
                try:
                    meeting.violation = meeting.violation or await self._test_invariant(world, trial)
                except Exception as error:  # it may have been written for a world with one run
                    meeting.violation = AssertionError(repr(error))
        return meeting

    def log(self, purpose: Purpose, trial: Trial, finding: str | None = None) -> None:
        if trial.first is not None:
            self.scenarios.add("fault-free", (), trial.first.status, False, None)
        self.scenarios.add(purpose, trial.faults, trial.status, trial.resumed, finding)

    def log_meeting(self, purpose: Purpose, meeting: Meeting, finding: str | None = None) -> None:
        faults = {letter: trial.faults for letter, trial in meeting.trials.items()}
        statuses = ", ".join(meeting.statuses.values())
        self.scenarios.add(purpose, faults, statuses, False, finding)

    async def look(self, world: Any, clock: Clock | None = None) -> Any:
        """`nbsaga.now` gives the time of `clock`, though `nbsaga.sleep` does not move it."""
        observe = self._options.observe
        if observe is None:
            return None
        token = CLOCK.set(clock and clock_after(clock, clock.loop, True))
        try:
            state = observe(world)
            if type(state) not in PLAIN and hasattr(state, "__await__"):
                self._observe_is_async = True
                state = await state
            return snapshot(state)
        except Exception as error:
            if self.baseline is None:
                raise
            return Unreadable(error)
        finally:
            CLOCK.reset(token)

    def diff(self, expected: Any, found: Any, labels: tuple[str, str], *trials: Trial) -> Diff:
        baseline = self.baseline or trials[0]
        runs = [each.run for each in (baseline, *trials)]
        # If fault-free runs differ, their secrets may be the cause.
        public = [baseline.before, baseline.state] if self.baseline else [baseline.before]
        return diff_states(expected, found, labels=labels, is_secret=secrets_in(runs, public))

    def _params(self, world: Any, letter: str) -> Any:
        own = self._options.params[letter == "B"]
        return {**(world or {}), **own} if own else world

    def _eye(self, execution: Execution, world: Any) -> Eye:
        return Eye(execution, partial(self.look, world, execution.clock), self._observe_is_async)

    async def _run(
        self,
        world: Any,
        faults: FaultSet,
        before: Any,
        first: Trial | None,
        witness: Recorder | RepeatWatcher | None,
        token: str | None = None,
    ) -> Trial:
        plan = FaultPlan(faults, None)
        plan.witness, plan.on_ctx = witness, self.reads.watch
        plan.resumes_undos = isinstance(witness, RepeatWatcher)
        # Time goes on from where the first run left it.
        clock = clock_after(first.execution.clock, first.execution.loop, True) if first else None
        prepared = self._runner.prepare(
            self._params(world, "A"), plan, token or self._tokens["B" if first else "A"], clock
        )
        if witness is not None:
            witness.eye = self._eye(prepared.execution, world)
            witness.note(before)
        clock = prepared.execution.clock
        await self._runner.run(prepared)
        self.reads.note_clock(clock)
        trial = Trial(prepared, plan, before, self._runner.hang)
        trial.first = first
        if trial.hang is None:
            trial.state = await self.look(world, trial.execution.clock)
            if witness is not None:
                witness.note(trial.state)
        await self._let_go(trial.execution, plan)
        return trial

    async def _let_go(self, execution: Execution, plan: FaultPlan) -> None:
        self.reached.update(execution.occurrences)
        self.inner_sagas.update(plan.inner_sagas)
        plan.witness = None  # which holds the world
        await self._runner.give_up(execution)

    async def _test_invariant(self, world: Any, trial: Trial) -> AssertionError | None:
        assert self._options.invariant is not None
        try:
            holds = await resolved(self._options.invariant(world, trial.run))
        except AssertionError as violation:
            return violation
        except Exception as error:
            faults = [str(fault) for fault in simplified(trial.faults, trial.execution)]
            error.add_note(
                f"nbsaga: invariant raised this after a run with faults={faults}, which is {trial.status}. "
                "To report a finding, return False or use assert."
            )
            raise
        return None if holds is None or holds else AssertionError()

    def _not_fresh(self, baseline: Trial, before: Any) -> Exception:
        if isinstance(before, Unreadable):
            return before.error
        diff = self.diff(baseline.before, before, ("first world", "this world"))
        return ConfigError(
            f"setup does not give the same fresh world each time: {diff.summary()}. Build everything that "
            "the saga changes inside setup, and leave clocks, paths and random ids out of observe."
        )
