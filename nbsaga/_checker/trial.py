"""One scenario: a fresh world, a run under some faults, and what that left behind."""

import os
from collections.abc import Callable
from typing import Any

from nbsaga._checker.diff import Diff, diff_states
from nbsaga._checker.options import Options
from nbsaga._checker.runner import Runner
from nbsaga._checker.secrets import secrets_in
from nbsaga._checker.states import PLAIN, same, snapshot
from nbsaga._checker.targets import FaultSet, simplified
from nbsaga._checker.watchdog import Hang
from nbsaga._checker.worlds import fresh_world, resolved
from nbsaga._engine import ConfigError, Execution, FaultPlan
from nbsaga._run import Run

# Given a run that is about to start, and its world.
Tap = Callable[[Run[Any], Any], None]


class Unreadable:
    """Stands for the state of a world so damaged that `observe` raises."""

    def __init__(self, error: Exception) -> None:
        self.error = error

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Unreadable) and repr(self) == repr(other)

    def __repr__(self) -> str:
        return f"unreadable ({type(self.error).__name__}: {self.error})"


class Trial:
    """`first` is the earlier run in the same world, if this is a second one."""

    first: "Trial | None" = None

    def __init__(self, run: Run[Any], plan: FaultPlan, before: Any, hang: Hang | None) -> None:
        self.run = run
        self.execution: Execution = run._execution  # type: ignore[assignment]
        self.status: str = self.execution.outcome
        self.plan = plan
        self.faults: FaultSet = plan.faults
        self.before = before
        self.state: Any = None
        self.hang = hang
        self.violation: AssertionError | None = None


class Lab:
    """Makes trials, all with the same keys."""

    baseline: Trial | None = None
    observe_is_async = False

    def __init__(self, options: Options, runner: Runner) -> None:
        self._options = options
        self._runner = runner
        self._tokens = os.urandom(16).hex(), os.urandom(16).hex()

    async def trial(
        self, faults: FaultSet, *, judged: bool = True, twice: bool = False, tap: Tap | None = None
    ) -> Trial:
        """With `twice`, give the second of two runs in one world, which has keys of its own."""
        if self._runner.wants_a_break():
            await self._runner.take_a_break()
        async with fresh_world(self._options.setup) as world:
            before = await self.look(world)
            if self.baseline is not None and not same(before, self.baseline.before):
                raise self._not_fresh(self.baseline, before)
            trial = await self._run(world, faults, before, self._tokens[0], None if twice else tap)
            if twice and trial.status == "complete":
                first, trial = trial, await self._run(world, (), trial.state, self._tokens[1], tap)
                trial.first = first
            elif judged and self._options.invariant is not None and trial.hang is None:
                trial.violation = await self._test_invariant(world, trial)
        return trial

    async def look(self, world: Any) -> Any:
        observe = self._options.observe
        if observe is None:
            return None
        try:
            state = observe(world)
            if type(state) not in PLAIN and hasattr(state, "__await__"):
                self.observe_is_async = True
                state = await state
            return snapshot(state)
        except Exception as error:
            if self.baseline is None:
                raise
            return Unreadable(error)

    def diff(self, expected: Any, found: Any, labels: tuple[str, str], *trials: Trial) -> Diff:
        baseline = self.baseline or trials[0]
        runs = [each.run for each in (baseline, *trials)]
        # If fault-free runs differ, their secrets may be the cause.
        public = [baseline.before, baseline.state] if self.baseline else [baseline.before]
        return diff_states(expected, found, labels=labels, is_secret=secrets_in(runs, public))

    async def _run(self, world: Any, faults: FaultSet, before: Any, token: str, tap: Tap | None) -> Trial:
        plan = FaultPlan(faults, None)
        trial = Trial(await self._runner.run(world, plan, token, tap), plan, before, self._runner.hang)
        if trial.hang is None:
            trial.state = await self.look(world)
        if trial.status == "stuck":
            await self._runner.give_up(trial.execution)
        return trial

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
