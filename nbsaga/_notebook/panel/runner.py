"""What a panel's buttons do. There is one job at a time, in the background, so runs never overlap."""

import asyncio
from collections.abc import AsyncIterator, Callable, Coroutine, Iterable, Mapping, Sequence
from contextlib import nullcontext, suppress
from contextvars import copy_context
from typing import Any, Literal

from nbsaga._checker import Report, check_async
from nbsaga._checker.worlds import fresh_world
from nbsaga._engine import Fault, Watch, end_of, outcome_of, running_loop, start_task
from nbsaga._history import History
from nbsaga._notebook.ending import said_once
from nbsaga._notebook.live import follow
from nbsaga._notebook.panel.home_loop import HomeLoop
from nbsaga._notebook.panel.trial import Afresh, Trial
from nbsaga._run import Run
from nbsaga._saga import Saga

# How long a run in a fresh world may go on once the controls have changed.
_TIME_TO_END = 0.25
# Every toggle makes a world, so only the latest are kept for Roll back.
_WORLDS_KEPT = 10


class Runner:
    """Use it on the panel's loop, or through `command`. It calls `changed`, from any thread, when there is news."""

    # What the controls say.
    params: Mapping[str, Any]
    faults: Sequence[Fault]
    virtual_time: bool

    job: Literal["run", "check", "clean up"] | None = None
    latest: Trial | None = None
    # The trial whose run is live.
    live: Trial | None = None
    # An earlier run that is shown. It has no trial, unless it could still be undone when it was chosen.
    _chosen: tuple[Run[Any], Trial | None] | None = None
    error: BaseException | None = None
    report: Report | None = None
    progress = (0, 0)
    # Hold the next run or rollback before its first attempt.
    starts_paused = False
    # One click too many on Step, at the end of a run, must not call the first real action of another.
    _was_stepped = False

    def __init__(self, saga: Saga[..., Any], setup: Any, observe: Any, changed: Callable[[], None]) -> None:
        self.saga, self.setup, self._observe = saga, Afresh(setup), Afresh(observe)
        self.has_setup = setup is not None
        self.history = History()
        # The trials whose worlds are open, because an undo may yet run in them.
        self.kept: list[Trial] = []
        # The closed panels that must have cleaned up before the first world is built.
        self.follows: list[Runner] = []
        self._home = HomeLoop(self.at_rest, self._interrupt)
        self.changed = changed
        self._task: asyncio.Task[None] | None = None
        self._wants_a_run = self._is_closed = self._has_wound_up = False
        self._may_cancel = self._lets_one_through = False
        self._events_sent: dict[str, Any] = {}
        self._checked: tuple[object, ...] = ()

    @property
    def shown(self) -> tuple[Run[Any] | None, Trial | None]:
        return self._chosen or (None if self.latest is None else self.latest.run, self.latest)

    @property
    def other_stuck_trials(self) -> list[Trial]:
        return [trial for trial in self.kept if trial is not self.shown[1] and trial.is_stuck]

    def command(self, method: Callable[..., object], *arguments: Any) -> None:
        """From any thread, have the method called on the panel's loop, and show what came of it."""

        def obey() -> None:
            try:
                method(*arguments)
            except Exception as error:
                self.error = error
            self.changed()

        self._home.call(obey)
        if running_loop() is None:
            self.changed()  # in a script, nothing ticks once the loop has stopped

    def choose(self, run: Run[Any]) -> None:
        trials = filter(None, (self.latest, *self.kept))
        self._chosen = run, next((trial for trial in trials if trial.run is run), None)

    def run(self) -> None:
        if self._is_free():
            self._was_stepped = False
            self._start("run", self._run())

    def take_change(self) -> None:
        """With a setup, run once the job in hand is over. Of a burst of changes, the last one counts."""
        self._was_stepped, self._wants_a_run = False, self.has_setup and not self._is_closed
        if self.live is not None:
            asyncio.get_running_loop().call_later(_TIME_TO_END, self._cut_short, self.live)
        self._take_next_job()

    def can_roll_back(self) -> bool:
        trial = self.shown[1]
        return self.job is None and trial is not None and trial in self.kept and trial.can_roll_back

    def roll_back(self) -> None:
        if self._is_free() and self.can_roll_back():
            self._start("run", self._roll_back(filter(None, [self.shown[1]])))

    def finish_all(self) -> None:
        if self._is_free():
            self._start("run", self._finish(self.other_stuck_trials))

    def check(self, concurrent: bool = False) -> None:
        if self._is_free():
            self._start("check", self._check(concurrent))

    def toggle_pause(self) -> None:
        if self.live is None:
            self.starts_paused, self._lets_one_through = not self.starts_paused, False
        elif self.live.run.status == "paused":
            self.live.resume()
        else:
            self.live.run.pause()

    def can_step(self) -> bool:
        if self.job is not None:
            return self.live is not None and not self.live.only_waits
        return self.has_setup or self.starts_paused or not self._was_stepped or self.shows_a_stuck_run

    @property
    def shows_a_stuck_run(self) -> bool:
        return (trial := self.shown[1]) is not None and trial.is_stuck

    @property
    def is_walking(self) -> bool:
        return self.live is not None and self.live.execution.stage == "walk"

    def step(self) -> None:
        """Let one attempt through: of the live run, else of the one shown if it is stuck, else of a new run."""
        if not self.can_step():
            return
        if self.live is not None:
            if not self.live.execution.gate.passes:  # clicks during a sleep or a slow action do not add up
                self.live.run.advance()
        elif self._is_free():
            self.starts_paused = self._lets_one_through = True
            (self.roll_back if self.shows_a_stuck_run else self.run)()
        self._was_stepped = True

    def terminate(self) -> None:
        self._wants_a_run = False
        if self.live is None:
            if self._task is not None and self._may_cancel and not self._task.cancelling():
                self._task.cancel()
        # The second click of a double click must not stop the walk that the first began.
        elif not self.is_walking:
            self.live.run.terminate()

    def stop_rollback(self) -> None:
        if self.live is not None and self.is_walking:
            self.live.run.terminate(rollback=False)

    def _interrupt(self, error: BaseException) -> None:
        if self.live is None:
            self.terminate()
        else:
            self.live.execution.press_interrupt(error)

    def send_event(self, event_type: str, payload: Any) -> None:
        if self.live is not None:
            self.live.run.send_event(event_type, payload)
            self.live.by_hand.append(f"the event {event_type!r}")
            if self._events_sent.get(event_type, payload) != payload:
                self.report = None
            self._events_sent[event_type] = payload

    def time_out(self, event_type: str) -> None:
        if self.live is not None:
            self.live.time_out([wait for wait in self.live.waits if wait.about == event_type][:1])
            self.live.by_hand.append(f"the timeout of {event_type!r}")

    def close(self) -> None:
        """Nothing can steer a live run any more, so roll it back. Only a stuck run keeps its world."""
        self._is_closed, self.starts_paused = True, False
        self.terminate()
        if self.live is not None:
            self.live.resume()
        self._take_next_job()

    async def at_rest(self) -> None:
        """Return once there is no job, or its run can go no further without the user.

        Meanwhile an interrupt rolls the run back, as it does in `await run`.
        """
        rests = 0
        watches: dict[Trial, Watch] = {}
        try:
            # One attempt hands over to the next within a few turns of the loop.
            while self._task is not None and rests < 3:
                if self.live is not None and self.live not in watches:
                    watches[self.live] = Watch(self.live.execution)
                await asyncio.wait([self._task], timeout=0.003)
                is_held = self.live is not None and not self._wants_a_run and self.live.wants_the_user
                rests = rests + 1 if is_held else 0
        finally:
            for watch in watches.values():
                watch.close()
        for watch in watches.values():
            if watch.presses:
                watch.raise_again()

    def _is_free(self) -> bool:
        self._take_next_job()
        return self.job is None and not self._is_closed

    def _take_next_job(self) -> None:
        if self.job is not None:
            return
        if moved := [trial for trial in self.kept if trial.has_news]:
            self._start("run", self._follow(moved[0]))
        elif self._is_closed and not self._has_wound_up:
            self._has_wound_up = True
            self._start("clean up", self._wind_up())
        elif self._wants_a_run:
            self._wants_a_run = False
            self._start("run", self._run())

    def _start(self, job: Literal["run", "check", "clean up"], work: Coroutine[Any, Any, None]) -> None:
        self.job, self.error, self._may_cancel = job, None, False
        # Eagerly, so that `panel.run` is the new run as soon as the click returns.
        start_task(asyncio.get_running_loop(), self._do_job(work), copy_context())

    async def _do_job(self, work: Coroutine[Any, Any, None]) -> None:
        self._task = asyncio.current_task()
        _, error = await outcome_of(work)
        self.job = self.live = self._task = None
        if self._lets_one_through:  # the run that Step asked for never began
            self.starts_paused = self._lets_one_through = False
        if error is not None and not isinstance(error, asyncio.CancelledError):
            self.error = error
        self.changed()
        self._take_next_job()

    async def _run(self) -> None:
        settings = self.params, self.faults, self.virtual_time
        await self._clean_up()
        if self._checked != self._to_check():
            self.report = None
        trial = Trial(self.saga, self.setup.get(), self._observe.get())
        self._may_cancel = True
        self.changed()
        while self.follows:
            earlier = self.follows.pop()
            while earlier._task is not None:
                await asyncio.wait([earlier._task])
        with trial.printed.listening():
            await trial.begin(*settings)
            self._may_cancel = False
            self.latest, self._chosen = trial, None
            self.kept.append(trial)
            self._take_hold(trial)
            await self._follow(trial)

    async def _roll_back(self, trials: Iterable[Trial]) -> None:
        for trial in (trial for trial in trials if trial in self.kept and trial.can_roll_back):
            with trial.printed.listening():
                trial.run._start_rollback()
                self._take_hold(trial)
                await self._follow(trial)
            if trial.execution.abandoned:
                break

    async def _finish(self, trials: list[Trial]) -> None:
        await self._roll_back([trial for trial in reversed(trials) if trial.can_be_finished])

    def _take_hold(self, trial: Trial) -> None:
        self.history._follow(trial.run)
        trial.execution.clock.hold_event_waits(True)
        if self._lets_one_through:
            trial.run.advance()
        elif self.starts_paused:
            trial.run.pause()
        self.starts_paused = self._lets_one_through = False
        if self._wants_a_run:
            asyncio.get_running_loop().call_later(_TIME_TO_END, self._cut_short, trial)

    async def _follow(self, trial: Trial) -> None:
        loop, execution = asyncio.get_running_loop(), trial.execution

        def tick() -> None:
            if not execution.ended:
                self.changed()
                _call_soon(loop, lambda: trial.time_out(trial.struck_waits))

        self.live = trial
        self.changed()
        follow(execution, tick)
        # Once the panel is gone, only the log can tell of a run that stays stuck.
        with nullcontext() if self._has_wound_up else said_once(execution):
            while not execution.ended:
                await end_of(execution)
        self.live = None
        try:
            await trial.conclude()
        finally:
            execution.on_end.append(lambda: _call_soon(loop, self._take_next_job))
            await self._clean_up(spare=self.latest)

    async def _wind_up(self) -> None:
        if self.has_setup:
            await self._finish(self.kept)
        await self._clean_up()

    async def _clean_up(self, spare: Trial | None = None) -> None:
        """Let go of all runs but those that Roll back may yet be clicked for."""
        for trial in list(self.kept):
            is_old = self.has_setup and trial not in self.kept[-_WORLDS_KEPT:]
            is_in_the_way = self._is_closed or is_old or (trial.needs_clean_up and trial is not spare)
            is_owed = trial.is_stuck or trial.has_news
            if not is_owed and (is_in_the_way or not trial.can_roll_back):
                self.kept.remove(trial)
                await trial.cleanup.aclose()

    def _to_check(self) -> tuple[Any, Any, Mapping[str, Any]]:
        """What a report is true of."""
        return self.setup.get(), self._observe.get(), self.params

    async def _check(self, concurrent: bool) -> None:
        (setup, observe, params), world = self._to_check(), None
        if observe is None:
            raise TypeError("Check has no state to compare. Make the panel with an observe function.")

        async def setup_with_params() -> AsyncIterator[dict[str, Any]]:
            nonlocal world
            async with fresh_world(setup) as world:
                yield {**(world or {}), **params}

        # For the line that reproduces a finding.
        setup_with_params.__dict__["__nbsaga_setup__"] = setup, observe, dict(params)

        def show_progress(done: int, total: int) -> None:
            self.progress = done, total
            self.changed()

        await self._clean_up()
        self.report, self.progress, self._may_cancel = None, (0, 0), True
        self._checked = setup, observe, params
        self.changed()
        self.report = await check_async(
            self.saga,
            setup=setup_with_params if params else setup,
            observe=(lambda _: observe(world)) if params else observe,
            events=self._events_sent or None,
            concurrent=concurrent,
            progress=show_progress,
        )

    def _cut_short(self, trial: Trial) -> None:
        if trial is self.live and self._wants_a_run:
            if trial.execution.outcome == "running":
                trial.run.terminate()
            else:
                trial.resume()


def _call_soon(loop: asyncio.AbstractEventLoop, callback: Callable[[], None]) -> None:
    with suppress(RuntimeError):  # the loop has closed
        loop.call_soon_threadsafe(callback)
