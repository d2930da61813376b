"""Acting on a live run from outside: events, pausing, terminating and interrupting."""

from __future__ import annotations

import asyncio
from asyncio import CancelledError
from typing import TYPE_CHECKING, Any

from nbsaga._engine.errors import TerminatedError
from nbsaga._engine.state import RunState
from nbsaga._engine.waits import has_unseen_cancel

if TYPE_CHECKING:
    from nbsaga._engine.action import Action

# Turns of the loop in which a step's failure can reach the workflow, through a gather or a task group.
_TURNS_TO_PROPAGATE = 6

WITHOUT_ROLLBACK = "the run was terminated without a rollback"


class Controls(RunState):
    __slots__ = ()

    @property
    def stops_at_once(self) -> bool:
        """Whether an interrupt would stop the walk: it is the second, or the user asked for this walk."""
        return self.interruption is not None or self._walk_was_asked_for

    @property
    def loop_is_closing(self) -> bool:
        """Whether something cancelled the run's own task, as `asyncio.run` does to all tasks at its end."""
        return self._loop_is_closing or (
            self.task is not None and self.task.cancelling() > self._cancels_known
        )

    async def receive(self, event_type: str) -> Any:
        mailbox = self._mailbox(event_type)
        try:
            return await mailbox.get()
        except CancelledError:
            # An event that came just before the run failed still reaches the wait's handler.
            if mailbox.empty() or (self.interruption is None and self.error is None):
                raise
            return mailbox.get_nowait()

    def _mailbox(self, event_type: str) -> asyncio.Queue[Any]:
        if event_type not in self._mailboxes:
            self._mailboxes[event_type] = asyncio.Queue()
        return self._mailboxes[event_type]

    def check_event(self, payload: Any) -> None:
        """Raise, on the sender's thread, if the run cannot take this payload."""
        if self.store is not None:
            self.store.check(payload)

    def send_event(self, event_type: str, payload: Any) -> None:
        if not self.ended:
            self.note("event_received", 0, event_type)
            self._mailbox(event_type).put_nowait(payload)

    def pause(self, paused: bool, *, at_once: bool = True) -> None:
        if not self.ended and paused != self.gate.paused:
            self.note("paused" if paused else "resumed")
            self.ungated = False
            self.gate.pause(paused)
            self.clock.hold_event_waits(paused)
            if at_once:
                self.gate.open()
            else:
                self.open_gate_soon()

    def advance(self) -> None:
        if not self.ended:
            self.pause(True)
            self.gate.let_one_pass()

    def open_gate_soon(self) -> None:
        """Give a failure the time to end the workflow, before another attempt takes the failed one's place."""
        if not self._gate_turns:
            self.loop.call_soon(self._count_down_to_gate)
        self._gate_turns = _TURNS_TO_PROPAGATE

    def _count_down_to_gate(self) -> None:
        self._gate_turns = max(self._gate_turns - 1, 0)
        if self._gate_turns:
            self.loop.call_soon(self._count_down_to_gate)
        elif not self.ended:
            self.gate.open()

    def terminate(self, rollback: bool) -> None:
        if self.ended:
            return
        self._walk_wanted &= rollback
        stops_walk = self.stage == "walking" and (self.stops_at_once or not rollback)
        if self.interruption is None:
            self.interrupt(TerminatedError("the run was terminated" if rollback else WITHOUT_ROLLBACK))
        elif self.stage == "workflow":
            self._cancel_workflow()
        if stops_walk:
            self.abandon()

    def hold_attempts(self) -> None:
        """Start no attempt until `press_interrupt` has run. A signal handler may call this."""
        self.gate.blocked = True
        self.ungated = False

    def press_interrupt(self, error: BaseException) -> None:
        """The first press rolls the run back, and the second stops the walk."""
        is_second = self.stops_at_once and error is not self.interruption
        self.interrupt(error)
        if is_second:
            self.abandon()

    def release_attempts(self) -> None:
        self.gate.blocked = False
        self.gate.open()

    def interrupt(self, error: BaseException) -> None:
        """Cancel the workflow and its running attempts, and roll back. A walk that has begun goes on."""
        if self.ended or self.interruption is not None:
            return
        self.interruption = error
        self.note("interrupted", 0, self.describer.error(error))
        self._cancel_workflow()
        if self._gate is not None and self._gate.paused:
            self.pause(False, at_once=False)  # the caller may go on to stop the walk
        self.wake()

    def abandon(self) -> None:
        """Stop everything now, the walk too. What is not undone stays owed."""
        if not self.ended and not self.abandoned:
            self.abandoned = True
            self._cancel_workflow(patience=0)
            for call in list(self.live):
                call.stop(cancel=True, patience=0)
            self.wake()

    def _cancel_workflow(self, patience: int | None = None) -> None:
        # The workflow is cancelled first, so that a task group's own cancellation merges with that of a branch.
        if self.stage == "workflow" and self.task is not None and not has_unseen_cancel(self.task):
            self._cancels_known += 1
            self.task.cancel()
        if self.stage in ("workflow", "draining"):
            for branch in self.branches:
                if not has_unseen_cancel(branch):
                    branch.cancel()
        for step in self._live_steps():
            step.interrupt(patience)

    def _live_steps(self) -> list[Action]:
        return [self.steps[call.order - 1] for call in self.live if call.phase == "do"]

    def _was_cancelled(self, cancel: CancelledError) -> None:
        if self.task is not None and self.task.cancelling() > self._cancels_known:
            self._cancels_known = self.task.cancelling()
            self._loop_is_closing = True
            self.interrupt(cancel)
