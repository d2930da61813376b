"""Recovery: run the workflow again on the recorded outcomes, in their order, to rebuild its handlers."""

from __future__ import annotations

from asyncio import AbstractEventLoop, Handle
from collections import deque
from collections.abc import Callable, Coroutine, Sequence
from contextvars import Context
from functools import partial
from typing import TYPE_CHECKING, Any

from nbsaga._engine.activity import Activity
from nbsaga._engine.controls import WITHOUT_ROLLBACK
from nbsaga._engine.durations import SECOND
from nbsaga._engine.errors import ConfigError, TerminatedError
from nbsaga._engine.places import Place, mark_latest_step, place_of_next_step
from nbsaga._engine.record import RecordedSteps, restore_journal
from nbsaga._engine.recording import NEARBY_TURNS, STEP_ENDS, RecordingExecution
from nbsaga._engine.restoring import restore, resume
from nbsaga._engine.scope import SCOPE
from nbsaga._engine.waits import timer_contexts
from nbsaga._engine.walk import steps_to_walk, walk

if TYPE_CHECKING:
    from nbsaga._engine.action import Action
    from nbsaga._engine.call import Call
    from nbsaga._engine.definition import Definition
    from nbsaga._engine.journal import Event, Status
    from nbsaga._engine.store import Entry

__all__ = ["DurableExecution", "restore_journal"]

_POLL = 0.01
# How long a workflow may seem idle before a recorded step counts as missing: a task that has started no step
# yet is out of sight.
_LEAST_PATIENCE, _MOST_PATIENCE = SECOND // 10, 2 * SECOND
_PROGRESS = ("attempt_started", "attempt_ok", "attempt_error", "attempt_timeout", "attempt_cancelled")


class DurableExecution(RecordingExecution):
    """With no entries, a new run. If the workflow differs from them, it sets `refusal` and does nothing."""

    refusal: BaseException | None = None

    def __init__(
        self,
        definition: Definition,
        loop: AbstractEventLoop,
        *,
        entries: Sequence[Entry] = (),
        **options: Any,
    ) -> None:
        super().__init__(definition, loop, **options)
        self._replaying = bool(entries)
        self._entries = entries
        self._position = 0
        if not entries:
            return
        epoch = self.journal.epoch
        self.journal.events.extend((event[0] - epoch, *event[1:]) for event, _ in entries)
        self.record = _ignore
        self._recorded = RecordedSteps(entries)
        self._arrived: dict[int, Action] = {}
        self._new_steps: list[tuple[Action, Place]] = []
        self._orders_from_outside: list[Callable[[], None]] = []
        self._events_from_outside: list[Callable[[], None]] = []
        self._last_events: dict[Call, Event] = {}
        self._undelivered: dict[str, deque[Any]] = {}
        self._activity = Activity(loop, lambda: None)
        self._next_look: Handle | None = None
        self._idle_since: int | None = None
        self._turns_waited = 0
        self._is_calm = self._is_idle = self._advancing = False
        self._verdict: Entry | None = None
        self._recorded_interruption: BaseException | None = None
        self._workflow_error: BaseException | None = None

    def start(self, workflow: Coroutine[Any, Any, Any], *, at_once: bool) -> None:
        super().start(workflow, at_once=at_once and not self._replaying)
        if self._replaying and self.task is not None:
            self._activity.watch(self.task, False)
            self._advance()

    def enrol(self, step: Action) -> None:
        if not self._replaying and self._verdict_is_known:
            self.loop.call_soon(step.future.cancel)
            return
        if not self._replaying:
            super().enrol(step)
            return
        place = place_of_next_step(self.token, step.starter)
        order = self._recorded.match(step, place)
        if step.starter is not None:
            self._activity.watch(step.starter, False)
        step.future.on_cancel = None
        if order is None:
            self._new_steps.append((step, place))
            order = len(self._recorded.info) + len(self._new_steps)
        elif difference := self._recorded.difference(step, order):
            self._refuse(difference)
        else:
            self._arrived[order] = step
        mark_latest_step(self.token, order, step.starter)
        self._advance()

    def send_event(self, event_type: str, payload: Any) -> None:
        self._once_live(partial(super().send_event, event_type, payload))

    def terminate(self, rollback: bool) -> None:
        self._once_live(partial(super().terminate, rollback), is_stop=True)

    def interrupt(self, error: BaseException) -> None:
        if self._replaying and self.refusal is None:
            self._stop_replay(TerminatedError("the recovery was interrupted before it ran anything"))
            self.interruption = error
        else:
            super().interrupt(error)

    @property
    def _verdict_is_known(self) -> bool:
        return bool(self._entries) and self._verdict is not None

    def _once_live(self, order: Callable[[], None], is_stop: bool = False) -> None:
        if self._replaying:
            (self._orders_from_outside if is_stop else self._events_from_outside).append(order)
        else:
            order()

    def _live_steps(self) -> list[Action]:
        # During a replay, only the record ends a step.
        return [] if self._replaying else super()._live_steps()

    # Following the record

    def _advance(self) -> None:
        if self._advancing or not self._replaying or self.refusal is not None:
            return
        self._advancing = True
        while self._position < len(self._entries) and self._apply(*self._entries[self._position]):
            self._position += 1
        self._advancing = False
        if self.refusal is not None:
            return
        if self._position == len(self._entries) and (self._is_calm or self._verdict is not None):
            self._end_replay()
        elif self._next_look is None:
            self._next_look = self.loop.call_soon(self._look)

    def _look(self) -> None:
        """Runs on each turn of the loop while the workflow moves, and now and then while it works."""
        self._next_look = None
        if not self._replaying or self.refusal is not None:
            return
        state = self._activity.survey()
        self._turns_waited += 1
        self._is_calm = state != "moving" or self._turns_waited > 1000
        self._is_idle = state == "idle" and not any(
            context.get(SCOPE) is self for context in timer_contexts(self.loop)
        )
        if state == "working" or (state == "idle" and not self._is_idle):
            self._idle_since = None
        elif self._is_idle and self._idle_since is None:
            self._idle_since = self.clock.now()
        was_calm, position = self._is_calm, self._position
        self._advance()
        if was_calm and position == self._position and self._next_look is not None:
            self._next_look.cancel()
            self._next_look = self.loop.call_later(_POLL, self._look, context=Context())

    def _stir(self) -> None:
        self._turns_waited, self._is_calm, self._is_idle, self._idle_since = 0, False, False, None

    def _has_waited_in_vain(self) -> bool:
        took = self._entries[self._position][0][0] - self._entries[self._position - 1][0][0]
        patience = _LEAST_PATIENCE + min(max(took, 0), _MOST_PATIENCE)
        return (
            self._is_idle and self._idle_since is not None and self.clock.now() - self._idle_since > patience
        )

    def _apply(self, event: Event, payload: Any) -> bool:
        """False if the workflow has yet to reach this entry."""
        _, name, order, _, _, detail = event
        if name == "step_started":
            return self._apply_start(order)
        if name in STEP_ENDS:
            return self._apply_end(self.steps[order - 1], name, *payload)
        if name in ("workflow_returned", "workflow_failed"):
            return self._apply_verdict((event, payload))
        if name == "interrupted" and self._verdict is None:
            if not self._is_calm:
                return False
            self._apply_interruption(detail)
        elif name == "rollback_started":
            self.begin_walk()
        elif name == "event_received":
            self._undelivered.setdefault(detail, deque()).append(payload)
        elif order:
            step = self.steps[order - 1]
            call = restore(step, event, payload)
            if name in _PROGRESS or name == "retry_scheduled":
                self._last_events[call] = event
            if name == "attempt_ok" and call is step and isinstance(step.about, str):
                self._undelivered[step.about].popleft()
        return True

    def _apply_start(self, order: int) -> bool:
        step = self._arrived.pop(order, None)
        if step is None:
            if self._has_waited_in_vain():
                missing = self._recorded.info[order][0]
                instead = f", but {self._new_steps[0][0].name!r}" if self._new_steps else ""
                self._refuse(f"step {order} was {missing!r}, and the workflow now does not start it{instead}")
            return False
        name, occurrence, kind, _, sensitive, step.about = self._recorded.info[order]
        step.order, step.occurrence = order, occurrence
        step.sensitive |= sensitive
        self.has_secrets |= sensitive
        self._occurrences[name] = occurrence
        self.steps.append(step)
        self.live[step] = None
        info = (name, occurrence, kind, step.handler is not None, step.sensitive, step.about)
        self.journal.events[self._position] = (*self.journal.events[self._position][:5], info)
        self._stir()
        return True

    def _apply_end(self, step: Action, name: str, turns: int, awaiter_had_gone: bool) -> bool:
        if self._verdict is None:
            if not self._is_calm and (turns >= NEARBY_TURNS or self._turns_waited < turns):
                return False
            # It was given up by a timer of the workflow's own, as in `asyncio.wait_for`, which must run out.
            if awaiter_had_gone and not step.future.cancelled() and not self._is_idle:
                return False
        step.done, step.cancelled, step.ended_after = True, name == "step_cancelled", len(self.steps)
        step.deliver()
        self._stir()
        return True

    def _apply_interruption(self, text: str) -> None:
        self._walk_wanted = WITHOUT_ROLLBACK not in text
        # Whatever it was, it was meant for the process that died, and is not raised again in this one.
        self._recorded_interruption = TerminatedError(text.removeprefix("TerminatedError: "))
        super().interrupt(self._recorded_interruption)
        for step in super()._live_steps():
            step.stopped = step.was_interrupted = True
        self._stir()

    def _apply_verdict(self, verdict: Entry) -> bool:
        if self.stage == "workflow" and not self._is_idle:
            return False
        if verdict[0][1] == "workflow_returned" and (
            self.stage == "workflow" or self._workflow_error is not None
        ):
            self._refuse("the workflow had returned, and now goes on or fails")
            return False
        self._verdict = verdict
        return True

    def _refuse(self, difference: str) -> None:
        refusal = ConfigError(
            f"run {self.journal.run_id!r} was not recovered, and nothing ran: the steps of saga "
            f"{self.definition.name!r} differ from its record: {difference}. "
            "Recover it with the workflow as it was; handlers may be edited."
        )
        refusal.__cause__ = self._workflow_error
        self._stop_replay(refusal)

    def _stop_replay(self, refusal: BaseException) -> None:
        self.refusal, self.quiet = refusal, True
        self.abandon()

    # Going on

    def _end_replay(self) -> None:
        self._replaying = False
        self._last_events = {call: event for call, event in self._last_events.items() if not call.done}
        if self._verdict is None:
            self._go_live()
        elif self.stage == "workflow":
            self._cancel_workflow_alone()
        self.wake()

    def _cancel_workflow_alone(self) -> None:
        assert self.task is not None
        self._cancels_known += 1
        self.task.cancel()

    def _go_live(self) -> None:
        self.record = self._record
        self.note("recovered")
        for event_type, payloads in self._undelivered.items():
            for payload in payloads:
                self._mailbox(event_type).put_nowait(payload)
        for deliver in self._events_from_outside:
            deliver()
        now = self.journal.epoch + self.clock.now()
        for call in list(self.live):
            call.stopped |= call.phase == "do" and self._verdict is not None
            if not call.done:
                resume(call, self._last_events.get(call), now)
        for step, place in self._new_steps:
            if self._verdict is None and not self.abandoned:
                self._enrol_at(step, place)
            else:
                step.future.cancel()
        for step in self._live_steps():
            if not step.does_real_work:
                step.end_with_its_awaiter()
        for order in self._orders_from_outside:
            order()

    async def _conclude(self, error: BaseException | None) -> None:
        if self._replaying:
            self._workflow_error = error
            await self.until(lambda: not self._replaying or self.refusal is not None)
        if self.refusal is not None:
            await self._close_down("failed")
            self.error = self.refusal
        elif self._verdict_is_known:
            await self._take_up_verdict(error)
        else:
            await super()._conclude(error)

    async def _take_up_verdict(self, raised: BaseException | None) -> None:
        """A run that had returned, or had begun to roll back, never goes forward again."""
        assert self._verdict is not None
        (_, name, _, _, _, text), payload = self._verdict
        if self.interruption is self._recorded_interruption:
            self.interruption = None
        if name == "workflow_failed":
            is_the_same = raised is not None and self.describer.error(raised) == text
            self.output, self.error = None, raised if is_the_same else payload
        elif payload is not None:
            self.output = payload[0]
        self.stage, self.outcome = "settling", "rolling_back"
        last = self._entries[-1][0]
        if last[1] == "run_ended":
            await self._close_down(last[5])
            return
        self._go_live()
        if self.walks:
            self.stage = "walking"
            await walk(self, steps_to_walk(self))
            await self._wrap_up()
        elif name == "workflow_failed":
            await self._roll_back()
        else:
            await self._close_down("complete")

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
        super()._end()
        self.quiet, self.record = quiet, self._record


def _ignore(event: Event) -> None:
    """The journal already holds what a replay would write."""
