"""The subscriber that stores a run's journal as it is written."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from contextvars import Context
from typing import Any

from nbsaga._engine import Event, Execution, StepState, copy_plain, is_in_a_transaction
from nbsaga.durable._format import Entry, check_output
from nbsaga.durable._pace import Pace
from nbsaga.durable._places import place_of_commit
from nbsaga.durable._replayed_scopes import SCOPE_ENDS, place_of_scope

STEP_ENDS = frozenset({"step_complete", "step_failed", "step_cancelled"})
_OF_SCOPES = SCOPE_ENDS | {"scope_failed"}
# After each of these the workflow goes on.
_MOVES = STEP_ENDS | _OF_SCOPES | {"run_started", "step_started", "committed", "interrupted", "recovered"}

# Nothing happens between one of these and an event that is committed at once, or the loop's next turn.
_CAN_WAIT = frozenset(
    {
        "run_started",
        "step_started",
        "scope_failed",
        "undo_owed",
        "looked",
        "look_failed",
        "fault_injected",
        "already_exists",
        "attempt_ok",
        "attempt_error",
        "attempt_timeout",
        "attempt_cancelled",
        "workflow_returned",
        "rollback_started",
    }
)


class Recorder:
    """docs/stored-format.md lists each entry's payload."""

    def __init__(self, run: Execution, write: Callable[[Sequence[Entry]], None], pace: Pace) -> None:
        """`write` stores all of its entries or none, and returns only once they would survive a crash."""
        self._run, self._write, self._pace = run, write, pace
        # That of the next step or event.
        self.payload: Any = None
        # The start orders of the steps that a replay had found to be new, by the numbers that it gave them.
        self.orders: dict[int, int] = {}
        self._pending: list[Entry] = []
        self._stored_ahead = 0

    def subscribe(self) -> None:
        self._run.journal.subscribe(self._record)

    def reopen(self, skipped: list[StepState]) -> None:
        """Store a later walk's start before it: another process may own the run, and a skip must not be lost."""
        run = self._run
        now = run.journal.epoch + run.clock.now()
        replaced = tuple(step.order for step in run.steps if step.is_replaced)
        entries: list[Entry] = [(Event(now, "rollback_started"), replaced or None)]
        entries += [(Event(now, "undo_skipped", step.order, "undo"), None) for step in skipped]
        self._write(entries)
        self._stored_ahead = len(entries)
        self.subscribe()

    def commit(self) -> None:
        entries, self._pending = self._pending, []
        try:
            if entries:
                self._write(entries)
        except BaseException as error:
            self.cut_off(error)

    def cut_off(self, error: BaseException) -> None:
        """Undos do not run either: recovery would go forward from a record that knows nothing of them."""
        run = self._run
        run.store_error = run.store_error or error
        if run.stage != "ended":
            run.interrupt(error)
            run.abandon()

    def _record(self, event: Event) -> None:
        if self._stored_ahead or self._run.store_error is not None:
            self._stored_ahead = max(self._stored_ahead - 1, 0)
            return
        name = event.name
        self._pending.append(
            (event._replace(time=event.time + self._run.journal.epoch), self._payload_of(event))
        )
        if name in _MOVES:
            self._pace.moved()
        if name not in _CAN_WAIT:
            self.commit()
        elif len(self._pending) == 1:
            self._run.loop.call_soon(self.commit, context=Context())
        if name == "run_ended":
            self._run.journal.unsubscribe(self._record)  # a history keeps the journal, and not the run

    def _payload_of(self, event: Event) -> Any:
        run, name = self._run, event.name
        if name in ("step_started", "event_received") or name in _OF_SCOPES:
            payload, self.payload = self.payload, None
            if name == "step_started":
                return self._after_its_order(*payload)
            return payload if name == "event_received" else (self._pace.is_at_rest, *place_of_scope(payload))
        if name == "committed":
            return self._pace.is_at_rest, *self._after_its_order(*place_of_commit(run))
        if name == "interrupted":
            return self._pace.is_at_rest
        if name == "workflow_failed":
            return run.error
        if name == "workflow_returned":
            with suppress(TypeError):
                check_output(run.output)
                return (run.output,)
        if not event.step:
            return None
        step = run.steps[event.step - 1]
        if name in STEP_ENDS:
            uncommitted = [
                place for place, each in enumerate(run.resources or ()) if is_in_a_transaction(each)
            ]
            return self._pace.is_at_rest, step.future.cancelled(), *uncommitted
        if name in ("attempt_error", "attempt_timeout", "look_failed", "undo_failed"):
            return step.call(event.phase or "do").error
        if step.looks is not None and name in ("looked", "looked_again"):
            return (step.looks.before,) if name == "looked" else step.looks.after
        if event.phase == "do" and name in ("attempt_ok", "late_result"):
            return (copy_plain(step.output),)
        return None

    def _after_its_order(self, after: int, *rest: object) -> tuple[object, ...]:
        return self.orders.get(after, after), *rest
