"""A run whose journal is stored as it is written."""

from __future__ import annotations

from asyncio import AbstractEventLoop
from typing import TYPE_CHECKING, Any

from nbsaga._engine.errors import TerminatedError
from nbsaga._engine.execution import Execution
from nbsaga._engine.places import Place, mark_latest_step, place_of

if TYPE_CHECKING:
    from nbsaga._engine.action import Action
    from nbsaga._engine.definition import Definition
    from nbsaga._engine.journal import Event
    from nbsaga._engine.store import Entry, Store

# Steps that end within so many turns of the loop may be seen together, as by `asyncio.wait`.
NEARBY_TURNS = 8
STEP_ENDS = frozenset({"step_complete", "step_failed", "step_cancelled"})

# Nothing happens between one of these and an event that is committed at once, or the loop's next turn.
_CAN_WAIT = frozenset(
    {
        "run_started",
        "step_started",
        "fault_injected",
        "attempt_ok",
        "attempt_error",
        "attempt_timeout",
        "attempt_cancelled",
        "workflow_returned",
        "rollback_started",
    }
)


class RecordingExecution(Execution):
    """An entry's payload is:

    step_started                    the step's `Place`, as a plain tuple
    attempt_ok, late_result         (the output,) of an action
    workflow_returned               (the output,), or None if it cannot be stored
    attempt_error, attempt_timeout  the error
    undo_failed, workflow_failed    the error
    step_complete, _failed, _cancelled
                                    (turns of the loop since a step last started or ended, whether its awaiter
                                    had been cancelled)
    interrupted                     the same count of turns
    event_received                  the event's payload
    rollback_started                the start orders of the steps whose handlers have been replaced, or None
    """

    store: Store
    # Events go to the journal in memory alone.
    _unstored = False

    def __init__(
        self, definition: Definition, loop: AbstractEventLoop, *, store: Store, **options: Any
    ) -> None:
        super().__init__(definition, loop, **options)
        self.store = store
        self.record = self._record
        self._pending: list[Entry] = []
        self._payload: Any = None
        self._turns = NEARBY_TURNS
        self._counting_turns = False
        # The ids of the handlers that the workflow gave, once the run has ended; 0 for one that was replaced.
        self._own_handlers: list[int] = []

    def enrol(self, step: Action) -> None:
        place = place_of(step)
        mark_latest_step(step, len(self.steps) + 1)
        self._enrol_at(step, place)

    def send_event(self, event_type: str, payload: Any) -> None:
        self._payload = payload
        super().send_event(event_type, payload)

    def walk_again(self, loop: AbstractEventLoop, skip: list[Action]) -> None:
        if self.store_error is not None:
            raise RuntimeError(
                f"run {self.journal.run_id!r} was not rolled back: its journal could not be stored, so the "
                "database knows less than this process. Connect again, and call db.recover(saga)."
            ) from self.store_error
        # All of it is stored first: another process may own the run by now, and a skip must not be lost.
        now = self.journal.epoch + self.clock.now()
        own = self._own_handlers
        own[:] = [was if was == id(step.handler) else 0 for was, step in zip(own, self.steps, strict=True)]
        replaced = tuple(order for order, was in enumerate(own, 1) if not was)
        entries: list[Entry] = [((now, "rollback_started", 0, None, 0, None), replaced or None)]
        entries += [((now, "undo_skipped", step.order, "undo", 0, None), None) for step in skip]
        self.store.write(entries)
        self._unstored, self._counting_turns = True, False
        super().walk_again(loop, skip)
        self._unstored = False

    def detach(self, why: BaseException | None = None) -> None:
        """End the run in this process, with no walk and nothing more stored, for another to recover it."""
        if not self.ended and self.store_error is None:
            self._commit()
            self.quiet = True
            self._cut_off(why or TerminatedError("the run was left for another process: db.recover(saga)"))

    def _end(self) -> None:
        self._own_handlers = self._own_handlers or [id(step.handler) for step in self.steps]
        super()._end()

    def _enrol_at(self, step: Action, place: Place) -> None:
        self._payload = tuple(place)
        super().enrol(step)

    def _record(self, event: Event) -> None:
        self.journal.events.append(event)
        if self._unstored:
            return
        name = event[1]
        self._pending.append(((event[0] + self.journal.epoch, *event[1:]), self._payload_of(event)))
        if name == "step_started" or name in STEP_ENDS:
            self._turns = 0
        if name not in _CAN_WAIT:
            self._commit()
        if not self._counting_turns and name != "run_ended":
            self._counting_turns = True
            self.loop.call_soon(self._turn)

    def _payload_of(self, event: Event) -> Any:
        _, name, order, phase, _, _ = event
        if name in ("step_started", "event_received"):
            payload, self._payload = self._payload, None
            return payload
        if name == "interrupted":
            return self._turns
        if name == "workflow_failed":
            return self.error
        if name == "workflow_returned":
            return self._if_storable(self.output)
        if not order:
            return None
        step = self.steps[order - 1]
        if name in STEP_ENDS:
            return self._turns, step.future.cancelled()
        if name in ("attempt_error", "attempt_timeout", "undo_failed"):
            return step.error if step.undo is None or phase == "do" else step.undo.error
        if phase == "do" and name in ("attempt_ok", "late_result"):
            return (step.output,)
        return None

    def _if_storable(self, value: Any) -> tuple[Any] | None:
        try:
            self.store.check(value)
        except TypeError:
            return None
        return (value,)

    def _turn(self) -> None:
        self._commit()
        self._turns = min(self._turns + 1, NEARBY_TURNS)
        self._counting_turns = self._turns < NEARBY_TURNS and not self.ended
        if self._counting_turns:
            self.loop.call_soon(self._turn)

    def _commit(self) -> None:
        entries, self._pending = self._pending, []
        try:
            if entries:
                self.store.write(entries)
        except BaseException as error:
            self._cut_off(error)

    def _cut_off(self, error: BaseException) -> None:
        # Undos do not run either: recovery would go forward from a record that knows nothing of them.
        self.store_error, self._unstored = error, True
        if self.stage != "ended":
            self.interrupt(error)
            self.abandon()
