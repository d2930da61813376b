"""A durable run: it replays its record if it has one, and goes on from where that ends."""

from collections.abc import Callable, Sequence
from types import FrameType
from typing import Any

from nbsaga._engine import (
    Event,
    Execution,
    Scope,
    StepState,
    TerminatedError,
    close,
    is_failing,
    list_steps,
    log,
    roll_back,
    run_step,
    steps_to_walk,
    walk_back,
)
from nbsaga.durable._format import Entry, check_output
from nbsaga.durable._lost import Lost
from nbsaga.durable._pace import Pace
from nbsaga.durable._places import mark_commit, mark_latest_step, place_of
from nbsaga.durable._recording import Recorder
from nbsaga.durable._replay import Replay
from nbsaga.durable._restoring import resume

_LOST_TRANSACTION = (
    "the run's process ended while it had a transaction open, so what its steps did in that is lost. "
    "For a run that can go on after a crash, end each action with a commit, also after a read: an ORM reads "
    "when you use an object that it has committed."
)


class DurableRun:
    """The engine's `Storage`. With no entries, the run is new."""

    _lost: Lost | None = None

    def __init__(
        self, run: Execution, write: Callable[[Sequence[Entry]], None], entries: Sequence[Entry]
    ) -> None:
        self.run, run.storage = run, self
        self._pace = Pace(run)
        self._recorder = Recorder(run, write, self._pace)
        self._replay = Replay(run, entries, self._pace, self._replay_ended) if entries else None
        run.journal.is_replaying = bool(entries)
        # What comes from outside during the replay waits for its end.
        self._held: list[Callable[[], None]] = []
        run.journal.events.extend(event._replace(time=event.time - run.journal.epoch) for event, _ in entries)
        if not entries:
            self._recorder.subscribe()

    @property
    def refusal(self) -> BaseException | None:
        """Set if the workflow differs from the record. The run then does nothing."""
        return None if self._replay is None else self._replay.refusal

    def detach(self) -> None:
        """End the run in this process, with no walk and nothing more stored, for another to recover it."""
        if not self.run.ended and self.run.store_error is None:
            self.run.quiet = True
            self._recorder.commit()
            self._recorder.cut_off(TerminatedError("the run was left for another process: db.recover(saga)"))

    def before_going_on(self, change: Callable[[], None]) -> None:
        """For a run that is yet to be launched: make a change before any action or handler is called."""
        self._held.append(change)

    # What the engine asks

    def check(self, value: object) -> None:
        check_output(value)

    def attach(self, payload: object) -> None:
        self._recorder.payload = payload

    def begins(self) -> None:
        if self._replay is not None:
            self._replay.start()
        while self._held and self._replay is None:
            self._held.pop(0)()

    def replays(self, step: StepState) -> bool:
        if unclear := self.run.freezer.unclear:
            step.doubt = (
                f"it reads {unclear[0]!r}, which the workflow assigns again, so it is unclear which value to undo. "
                "Version 0.1.0 would have taken the last. Read ctx.output, or bind the value as a default"
            )
            unclear.clear()
        if self._replay is None and self._may_start(step):
            self.attach(tuple(place_of(self.run, step)))
            mark_latest_step(self.run, step, len(self.run.steps) + 1)
            return False
        if self._replay is not None and not self._replay.is_over:
            self._replay.receive(step)
        else:
            # The run is rolling back, or its record has a verdict past which the workflow would go on.
            self.run.loop.call_soon(step.future.cancel)
        return True

    async def wait_for_rest(self) -> None:
        await self._pace.wait_for_rest()

    def had_failed(self, scope: Scope) -> bool:
        return self._replay is not None and self._replay.scopes.is_yet_to_fail(scope)

    def replays_call(self, saga: str, caller: FrameType | None) -> bool:
        return self._replay is not None and not self._replay.is_over and self._replay.leaves_out(saga, caller)

    async def replays_walk(self, scope: Scope, error: BaseException) -> bool:
        return self._replay is not None and await self._replay.follow_walk(scope, error)

    async def replays_commit(self) -> bool:
        mark_commit(self.run)
        return self._replay is not None and await self._replay.follow_commit()

    def once_live(self, change: Callable[[], None]) -> None:
        if self._replay is not None and not self._replay.is_over:
            self._held.append(change)
        else:
            change()

    async def ends_the_run(self, error: BaseException | None) -> bool:
        run, replay = self.run, self._replay
        if replay is None:
            return False
        replay.raised = error
        await run.until(lambda: replay.is_over or replay.is_refused())
        if replay.refusal is not None:
            run.error, run.output = replay.refusal, None
            run.live.clear()
            await close(run, "failed")
            run.journal.is_replaying = False
        elif replay.verdict is not None:
            await self._take_up_verdict(replay, *replay.verdict)
        return self._replay is not None

    def before_walk(self, skipped: list[StepState]) -> None:
        if self.run.store_error is not None:
            raise RuntimeError(
                f"run {self.run.journal.run_id!r} was not rolled back: its journal could not be stored, so the "
                "database knows less than this process. Connect again, and call db.recover(saga)."
            ) from self.run.store_error
        self._recorder.reopen(skipped)
        self.run.journal.is_replaying = False

    # Going on

    def _replay_ended(self) -> None:
        assert self._replay is not None and self.run.task is not None
        if self._replay.verdict is None:
            self._go_live(self._replay)
        elif self.run.stage == "workflow":
            self.run.cancellations += 1
            self.run.task.cancel()
        self.run.wake()

    def _go_live(self, replay: Replay) -> None:
        run = self.run
        self._replay, run.journal.is_replaying = (None if replay.verdict is None else replay), False
        self._pace.on_rest, self._lost = None, replay.lost
        self._recorder.subscribe()
        run.note("recovered")
        if replay.verdict is None and any(each in replay.uncommitted for each in run.resources or ()):
            run.interrupt(TerminatedError(_LOST_TRANSACTION))
        for event_type, payloads in replay.undelivered.items():
            for payload in payloads:
                run.mailboxes[event_type].put_nowait(payload)
        # An event has to be there before a wait whose deadline has passed can time out.
        while self._held:
            self._held.pop(0)()
        now = run.journal.epoch + run.clock.now()
        for call, step in list(run.live.items()):
            if call is step.action and not call.stopped:
                is_too_late = replay.verdict is not None or is_failing(run, step.scope)
                call.stopped = is_too_late or not self._may_start(step)
            run.drive(resume(run, step, call, replay.last_events.get(call), now))
        for number, (step, place) in enumerate(replay.new_steps.items(), 1):
            goes_on = replay.verdict is None and run.interruption is replay.interruption
            goes_on &= not is_failing(run, step.scope) and step not in replay.too_late
            if goes_on and self._may_start(step):
                self._recorder.orders[-number] = len(run.steps) + 1
                self.attach(tuple(place))
                run.drive(run_step(run, step))
            else:
                step.future.cancel()
        run.wake_all()

    def _may_start(self, step: StepState) -> bool:
        """If not, the run is terminated: an `except` would take an error for the step's own failure."""
        if self._lost is None:
            return True
        self._lost.doubt_undo(step)
        if reason := self._lost.why_not_to_start(step):
            self.run.interrupt(TerminatedError(reason))
        return not reason

    async def _take_up_verdict(self, replay: Replay, verdict: Event, payload: Any) -> None:
        """A run that had returned, or had begun to roll back, never goes forward again."""
        run, raised = self.run, replay.raised
        if run.interruption is replay.interruption:
            run.interruption = None
        if verdict.name == "workflow_failed":
            is_the_same = raised is not None and run.describer.error(raised) == verdict.detail
            run.output, run.error = None, raised if is_the_same else payload
        elif payload is not None:
            run.output = payload[0]
        run.stage, run.outcome = "grace", "rolling_back"
        if run.journal.ended:
            run.live.clear()
            await close(run, run.journal.status)
        elif run.has_begun_its_walk:
            await self._take_up_walk(replay)
        else:
            self._go_live(replay)
            await (roll_back(run) if verdict.name == "workflow_failed" else close(run, "complete"))

    async def _take_up_walk(self, replay: Replay) -> None:
        run = self.run
        begun = {
            step.undo: step for step in run.steps if step.undo is not None and step.walk == run.walk.number
        }
        replaced = [step for step in replay.replaced if step.owed]
        # To go on would pass an undo that was stopped, or call a handler that its user had turned down.
        goes_on = not replaced and not any(undo.cancelled for undo in begun)
        for undo in begun:
            undo.stopped |= not goes_on
        run.stage = "walk"
        self._go_live(replay)
        await walk_back(run, steps_to_walk(run) if goes_on else list(begun.values()))
        if replaced := [step for step in replaced if step.owed]:
            log.warning(
                "run %r lost the handlers that rollback(replace=...) gave to %s with its process. Give them again.",
                run.journal.run_id,
                list_steps(replaced),
            )
        await close(run)
