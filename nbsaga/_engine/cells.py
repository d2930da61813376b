"""A run that stays open. Each cell is a scope, and runs in its caller's task. Between cells nothing runs."""

import asyncio
import sys
from asyncio import CancelledError
from collections.abc import Callable
from dataclasses import replace
from types import TracebackType

from nbsaga._engine.already_exists import has_run_twice, says_already_exists
from nbsaga._engine.clock import VirtualClock, clock_after
from nbsaga._engine.errors import ConfigError, TerminatedError, is_injected
from nbsaga._engine.execution import Execution
from nbsaga._engine.faults import Fault, FaultPlan
from nbsaga._engine.injection import make_late_calls
from nbsaga._engine.interrupts import Watch
from nbsaga._engine.listening import connect
from nbsaga._engine.mending import take_up_walk
from nbsaga._engine.reopening import reopen
from nbsaga._engine.reporting import handle_of, how_it_ended
from nbsaga._engine.run import (
    conclude,
    end_branches,
    fail,
    roll_back,
    see_to_the_end,
    start_run_task,
    take_this_task,
    what_is_left,
)
from nbsaga._engine.scopes import undo_cell
from nbsaga._engine.state import Cell, Scope
from nbsaga._engine.steps import Step
from nbsaga._engine.waiting import own


def open_run(run: Execution) -> None:
    connect(run)
    run.note("run_started")
    run.stage, run.outcome, run.ended, run.cells = "ended", "open", True, {}
    run.note("run_left_open")


def finish(run: Execution, loop: asyncio.AbstractEventLoop) -> None:
    """End an open run as complete, unless what it entered cannot be closed."""
    _require_open(run, "cannot be finished")
    reopen(run, loop, "returned", "running")
    run.error, run.scope = None, Scope(run.definition)
    start_run_task(run, conclude(run, None))


class CellScope:
    """What `run.scope(name)` gives, for `async with`. `on_live` is told each time that the run is live again."""

    # Is given the error that the block is about to raise.
    on_failure: Callable[[BaseException], None] | None = None

    def __init__(
        self, run: Execution, name: str, faults: tuple[Fault, ...], virtual: bool, on_live: Callable[[], None]
    ) -> None:
        self._run, self._name, self._virtual, self._on_live = run, name, virtual, on_live
        # A fault may leave out the cell's name.
        prefix = f"{name}/"
        aimed = [
            each if each.step.startswith(prefix) else replace(each, step=prefix + each.step)
            for each in faults
        ]
        self.faults = FaultPlan(tuple(aimed), None) if aimed else None

    def check(self) -> dict[str, Cell]:
        """Raise unless the cell may begin now. Gives the run's cells."""
        run, name = self._run, self._name
        cells = _require_open(run, f"cannot begin {name!r}")
        if name in cells and cells[name].first_step < run.committed:
            raise ConfigError(
                f"{name!r} has run, and a commit keeps its work, so nothing ran. Go on in a cell of another name."
            )
        if name in cells and name != next(reversed(cells)):
            later = list(cells)[list(cells).index(name) + 1]
            raise ConfigError(
                f"{name!r} has run, and {later!r} has built on it, so nothing ran. To go back to before it, "
                f"first run: {handle_of(run)}.rollback(to={name!r})"
            )
        return cells

    async def __aenter__(self) -> Step:
        run, name, loop = self._run, self._name, asyncio.get_running_loop()
        cells = self.check()
        self._watch = Watch(run, body=sys._getframe(1))
        try:
            if name in cells:
                await self._undo_the_earlier_one(loop)
        except BaseException:
            self._watch.close()
            raise
        reopen(run, loop, "workflow", "running")
        run.error, run.faults, run.clock = None, self.faults, clock_after(run.clock, loop, self._virtual)
        run.journal.virtual |= isinstance(run.clock, VirtualClock)
        run.scope = Scope(run.definition, name)
        cells[name] = Cell(len(run.steps), len(run.resources or ()))
        run.note("cell_started", detail=name)
        self._give_back_the_task = take_this_task(run)
        self._on_live()
        return Step(run, run.scope)

    async def __aexit__(
        self, kind: object, error: BaseException | None, traceback: TracebackType | None
    ) -> None:
        run = self._run
        if isinstance(error, GeneratorExit):
            return
        try:
            await see_to_the_end(run, self._end(error))
        finally:
            self._give_back_the_task()
            self._watch.close()
        if run.error is not None and self.on_failure is not None:
            self.on_failure(run.error)
        try:
            self._watch.raise_again()
            if run.error is not None and run.error is not error:
                raise run.error
        except BaseException as raised:
            if isinstance(error, CancelledError) and raised.__context__ is error:
                # That was only the run's way to stop the cell. An error's class may be frozen.
                BaseException.__setattr__(raised, "__suppress_context__", True)
            raise

    async def _undo_the_earlier_one(self, loop: asyncio.AbstractEventLoop) -> None:
        take_up_walk(self._run, loop, None, (), False, self._name)
        self._on_live()
        cancel = await own(self._run)
        self._watch.raise_again()
        if cancel is not None or self._run.outcome != "open":
            raise cancel or RuntimeError(f"{self._name!r} did not run again: {how_it_ended(self._run)}")

    async def _end(self, error: BaseException | None) -> None:
        run = self._run
        assert run.cells is not None
        run.stage = "returned"
        if error is not None and run.is_interrupted_by(error):
            run.interrupt(error)
        if error is None:
            error = await what_is_left(run)
        error = error if run.interruption is None else run.interruption
        if isinstance(run.interruption, TerminatedError) and not is_injected(run.interruption):
            fail(run, run.interruption)
            return await roll_back(run)
        first = run.cells[self._name].first_step
        if error is not None and says_already_exists(error) and has_run_twice(run, error, run.steps[:first]):
            # Earlier cells have met the first run's work too, so going back to them must not be routine.
            run.cells.clear()
            fail(run, error)
            return await roll_back(run)
        is_clean = True
        if error is not None:
            run.stage, run.outcome, run.error, run.walk.back_to = "grace", "rolling_back", error, self._name
            run.note("cell_failed", run.step_that_raised(error), detail=run.describer.error(error))
            is_clean = await undo_cell(run, run.scope, error)
            if is_clean and first >= run.committed:
                del run.cells[self._name]
                run.note("cell_undone", detail=self._name)
        await end_branches(run)
        await make_late_calls(run)
        run.outcome = "open" if is_clean else "stuck"


def _require_open(run: Execution, what: str) -> dict[str, Cell]:
    subject = f"run {run.definition.name!r} {what}"
    if run.cells is None:
        raise ConfigError(
            f"{subject}: it is a saga's run. One that stays open comes from nbsaga.begin(name)."
        )
    if not run.ended:
        raise RuntimeError(
            f"{subject}: {run.scope.title} is still {run.status.replace('_', ' ')}. Wait for its end."
        )
    if run.outcome == "stuck":
        raise RuntimeError(f"{subject}: {how_it_ended(run)}")
    if run.outcome != "open":
        raise RuntimeError(f"{subject}: it has ended ({run.outcome}). Begin another with nbsaga.begin(name).")
    return run.cells
