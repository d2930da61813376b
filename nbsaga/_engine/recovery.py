"""A durable run: it replays its record if it has one, and goes on from where that ends."""

from __future__ import annotations

from asyncio import AbstractEventLoop, CancelledError
from collections.abc import Callable, Coroutine, Sequence
from functools import partial
from typing import TYPE_CHECKING, Any

from nbsaga._engine.controls import WITHOUT_ROLLBACK
from nbsaga._engine.errors import ConfigError, TerminatedError
from nbsaga._engine.recording import RecordingExecution
from nbsaga._engine.replay import Replay
from nbsaga._engine.reporting import list_steps, log
from nbsaga._engine.restoring import resume
from nbsaga._engine.walk import steps_to_walk, walk

if TYPE_CHECKING:
    from nbsaga._engine.action import Action
    from nbsaga._engine.definition import Definition
    from nbsaga._engine.journal import Event, Status, StepInfo
    from nbsaga._engine.store import Entry


class DurableExecution(RecordingExecution):
    """With no entries, a new run. If the workflow differs from them, it sets `refusal` and does nothing."""

    refusal: BaseException | None = None
    raised: BaseException | None = None

    def __init__(
        self,
        definition: Definition,
        loop: AbstractEventLoop,
        *,
        entries: Sequence[Entry] = (),
        **options: Any,
    ) -> None:
        super().__init__(definition, loop, **options)
        self._replay = Replay(self, self, entries) if entries else None
        self._is_replaying = bool(entries)
        # What comes from outside during the replay waits for its end.
        self._held_events: list[Callable[[], None]] = []
        self._held_stops: list[Callable[[], None]] = []
        self._repeated_interruption: BaseException | None = None
        if entries:
            epoch = self.journal.epoch
            self.journal.events.extend((event[0] - epoch, *event[1:]) for event, _ in entries)
            self.record = _ignore

    def start(self, workflow: Coroutine[Any, Any, Any], *, at_once: bool) -> None:
        super().start(workflow, at_once=at_once and self._replay is None)
        if self._replay is not None:
            self._replay.start()

    def enrol(self, step: Action) -> None:
        if self._replay is None:
            super().enrol(step)
        elif self._is_replaying:
            self._replay.receive(step)
        else:
            # The record has a verdict, and the workflow would go on past it.
            step.future.on_cancel = None
            self.loop.call_soon(step.future.cancel)

    def send_event(self, event_type: str, payload: Any) -> None:
        self.once_live(partial(super().send_event, event_type, payload))

    def once_live(self, send_events: Callable[[], None]) -> None:
        """Call this now or when the replay ends, before a wait whose deadline has passed can time out."""
        if self._is_replaying:
            self._held_events.append(send_events)
        else:
            send_events()

    def terminate(self, rollback: bool) -> None:
        if self._is_replaying:
            self._held_stops.append(partial(super().terminate, rollback))
        else:
            super().terminate(rollback)

    def interrupt(self, error: BaseException) -> None:
        # A task group can leave the repeated interruption looking like a new cancellation from outside.
        is_an_echo = self.interruption is not None and isinstance(error, CancelledError)
        if self._is_replaying and self.refusal is None and not is_an_echo:
            self._refuse(TerminatedError("the recovery was interrupted before it ran anything"))
            self.interruption = error
        else:
            super().interrupt(error)

    def repeat_start(self, step: Action, recorded: StepInfo) -> StepInfo:
        """Give what the journal is to say of the step, which may have gained a handler or become sensitive."""
        name, step.occurrence, kind, _, sensitive, step.about = recorded
        step.sensitive |= sensitive
        self.has_secrets |= sensitive
        self._occurrences[name] = step.occurrence
        self.steps.append(step)
        step.order = len(self.steps)
        self.live[step] = None
        return name, step.occurrence, kind, step.handler is not None, step.sensitive, step.about

    def repeat_interruption(self, text: str) -> None:
        self._walk_wanted = WITHOUT_ROLLBACK not in text
        # Whatever it was, it was meant for the process that died, and is not raised again in this one.
        self._repeated_interruption = TerminatedError(text.removeprefix("TerminatedError: "))
        super().interrupt(self._repeated_interruption)
        for step in super()._live_steps():
            step.stopped = step.was_interrupted = True

    def replay_ended(self) -> None:
        assert self._replay is not None and self.task is not None
        self._is_replaying = False
        if self._replay.verdict is None:
            self._go_live(self._replay)
        elif self.stage == "workflow":
            self._cancels_known += 1
            self.task.cancel()
        self.wake()

    def replay_differs(self, difference: str) -> None:
        if self.refusal is not None:
            return
        if self.raised is not None:
            difference += f". The replay raised {self.describer.error(self.raised)}"
        refusal = ConfigError(
            f"run {self.journal.run_id!r} was not recovered, and nothing ran: the steps of saga "
            f"{self.definition.name!r} differ from its record: {difference}. "
            "Recover it with the workflow as it was; handlers may be edited."
        )
        refusal.__cause__ = self.raised
        self._refuse(refusal)

    def _refuse(self, refusal: BaseException) -> None:
        assert self._replay is not None
        self._replay.stop()
        self.refusal, self.quiet = refusal, True
        self.abandon()

    def _live_steps(self) -> list[Action]:
        # During a replay, only the record ends a step.
        return [] if self._is_replaying else super()._live_steps()

    def _go_live(self, replay: Replay) -> None:
        self._replay, self.record = (None if replay.verdict is None else replay), self._record
        self.note("recovered")
        for event_type, payloads in replay.undelivered.items():
            for payload in payloads:
                self._mailbox(event_type).put_nowait(payload)
        for send_events in self._held_events:
            send_events()
        now = self.journal.epoch + self.clock.now()
        for call in list(self.live):
            call.stopped |= call.phase == "do" and replay.verdict is not None
            if not call.done:
                resume(call, replay.last_events.get(call), now)
        for step, place in replay.new_steps:
            if replay.verdict is None and not self.abandoned:
                self._enrol_at(step, place)
            else:
                step.future.cancel()
        for step in self._live_steps():
            if not step.does_real_work:
                step.end_with_its_awaiter()
        for stop in self._held_stops:
            stop()

    async def _conclude(self, error: BaseException | None) -> None:
        self.raised = error
        await self.until(lambda: not self._is_replaying or self.refusal is not None)
        self.raised = None
        if self.refusal is not None:
            await self._close_down("failed")
            self.error = self.refusal
        elif self._replay is not None:
            await self._take_up_verdict(self._replay, error)
        else:
            await super()._conclude(error)

    async def _take_up_verdict(self, replay: Replay, raised: BaseException | None) -> None:
        """A run that had returned, or had begun to roll back, never goes forward again."""
        assert replay.verdict is not None
        (_, name, _, _, _, text), payload = replay.verdict
        if self.interruption is self._repeated_interruption:
            self.interruption = None
        if name == "workflow_failed":
            is_the_same = raised is not None and self.describer.error(raised) == text
            self.output, self.error = None, raised if is_the_same else payload
        elif payload is not None:
            self.output = payload[0]
        self.stage, self.outcome = "settling", "rolling_back"
        if self.journal.ended:
            await self._close_down(self.journal.status)
        elif self.walks:
            await self._take_up_walk(replay)
        else:
            self._go_live(replay)
            await (self._roll_back() if name == "workflow_failed" else self._close_down("complete"))

    async def _take_up_walk(self, replay: Replay) -> None:
        undos = [step.undo for step in self.steps if step.undo is not None and step.undo.walk == self.walks]
        replaced = [step for step in replay.replaced if step.owed]
        # To go on would pass an undo that was stopped, or call a handler that its user had turned down.
        goes_on = not replaced and not any(undo.cancelled for undo in undos)
        for undo in undos:
            undo.stopped = not goes_on
        self._go_live(replay)
        self.stage = "walking"
        if goes_on:
            await walk(self, steps_to_walk(self))
        elif replaced := [step for step in replaced if step.owed]:
            log.warning(
                "run %r lost the handlers that rollback(replace=...) gave to %s with its process. Give them again.",
                self.journal.run_id,
                list_steps(replaced),
            )
        await self._wrap_up()

    async def _close_down(self, outcome: Status) -> None:
        self.stage = "closing"
        self.live.clear()
        self._forget_failures()
        await self._stop_what_is_left()
        if self.resources is not None and outcome != "stuck":
            await self._close_resources()
        self.outcome = outcome

    def _end(self) -> None:
        was_only_replayed = self.record is _ignore
        if was_only_replayed and self.refusal is not None:
            self.journal.events.append((self.clock.now(), "run_ended", 0, None, 0, self.outcome))
        quiet, self.quiet = self.quiet, self.quiet or was_only_replayed
        self._replay = None
        super()._end()
        self.quiet, self.record = quiet, self._record


def _ignore(event: Event) -> None:
    """The journal already holds what a replay would write."""
