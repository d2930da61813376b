"""Following a record: the workflow runs again, and gets the recorded outcomes in their order."""

import dis
from asyncio import CancelledError, current_task
from collections import defaultdict, deque
from collections.abc import Callable, Sequence
from types import FrameType
from typing import Any

from nbsaga._engine import (
    SECOND,
    WITHOUT_ROLLBACK,
    Call,
    ConfigError,
    Event,
    Execution,
    Scope,
    StepState,
    TerminatedError,
    begin_walk,
    end_step,
    enrol,
    keep_steps,
)
from nbsaga.durable._format import Entry
from nbsaga.durable._lost import Lost
from nbsaga.durable._pace import Pace, Stall, TurnsOfFormat1
from nbsaga.durable._places import Place, latest_step, mark_latest_step, place_of, place_of_commit
from nbsaga.durable._recorded_steps import RecordedSteps
from nbsaga.durable._recording import STEP_ENDS
from nbsaga.durable._replayed_scopes import SCOPE_ENDS, ReplayedScopes
from nbsaga.durable._restoring import restore

# How long a workflow may seem idle before a recorded step counts as missing: a task that has started no step
# yet is out of sight.
_LEAST_IDLE_TIME, _MOST_IDLE_TIME = SECOND // 10, 2 * SECOND
_AS_IT_WAS = "Recover it with the workflow as it was; handlers may be edited."


class Replay:
    """Calls no action and no handler, and stores nothing. Its public attributes say where the record ends."""

    # Why the run may not go on here. It then does nothing.
    refusal: BaseException | None = None
    # What the workflow raised, if it has ended.
    raised: BaseException | None = None
    # What stands for the record's interrupt.
    interruption: BaseException | None = None
    # The entry in which the workflow returned or failed.
    verdict: Entry | None = None
    # What the run had entered and was in a transaction as the latest step ended, which has gone with its process.
    uncommitted: Sequence[object] = ()
    # What its actions had left in memory.
    lost: Lost
    is_over = _is_advancing = False

    def __init__(
        self, run: Execution, entries: Sequence[Entry], pace: Pace, on_end: Callable[[], None]
    ) -> None:
        self._run = run
        self._on_end = on_end
        self._entries = entries
        self._position = 0
        self._recorded = RecordedSteps(entries)
        self._tried: list[tuple[StepState, object]] = []
        if self._recorded.of_format_1:
            run.freezer.unclear = []
        self._arrived: dict[int, StepState] = {}
        self._pace, pace.on_rest = pace, self._advance
        self._stall = (TurnsOfFormat1 if self._recorded.of_format_1 else Stall)(run, pace)
        self.scopes = ReplayedScopes(run, entries, lambda step: step not in self.new_steps)
        # By their places, the positions of the commits that the workflow has yet to ask for.
        self._commits: defaultdict[tuple[int, int], deque[int]] = defaultdict(deque)
        for position, (event, payload) in enumerate(entries):
            if event.name == "committed":
                self._commits[payload[1:]].append(position)
        self.last_events: dict[Call, Event] = {}
        # The steps that the workflow has started, and that the record lacks. They go by -1, -2, ...
        self.new_steps: dict[StepState, Place] = {}
        # Those of them that a recorded interrupt had forestalled.
        self.too_late: set[StepState] = set()
        # By type, the payloads of the events that no wait has taken.
        self.undelivered: dict[str, deque[Any]] = {}
        # The steps to which the latest walk had given other handlers.
        self.replaced: list[StepState] = []

    def start(self) -> None:
        self._stall.watch(self._run.task)
        self._stall.restart()
        self._advance()

    def receive(self, step: StepState) -> None:
        """Hold a step that the workflow starts until the record reaches it."""
        place = place_of(self._run, step)
        order = self._recorded.match(step.name, place)
        self._stall.watch(step.starter)
        if order is None and step.scope.error is not None:
            self._run.loop.call_soon(step.future.cancel)  # as it was, since its scope had failed
            self._run.loop.call_soon(self._run.wake, "replay")
            return
        if order is None:
            self.new_steps[step] = place
            order = -len(self.new_steps)
        elif difference := self._recorded.difference(step, place, order):
            self._differs(difference)
        else:
            self._arrived[order], step.doubt = step, step.doubt or self._recorded.doubt(place, order)
            if order in self._recorded.tried:
                self._tried.append((step, step.action.function))
        mark_latest_step(self._run, step, order)
        self._advance()

    def leaves_out(self, saga: str, caller: FrameType | None) -> bool:
        """In version 0.1.0 a called saga was a run of its own. One that has run must not run again."""
        run, recorded, after = self._run, self._recorded, latest_step(self._run)
        if not recorded.format_1_goes_past(after, len(run.steps)):
            return False
        # Otherwise the step that follows may be another task's, which did not wait for this call.
        is_alone = current_task() is run.task and not run.scope.may_have_work_left
        has_ended = is_alone or recorded.has_returned_or_goes_on_from(after)
        if has_ended and caller and _drops_the_result(caller):
            return True
        self._differs(
            f"the outcome of {saga!r} is unknown",
            f"Version 0.1.0 ran saga {saga!r} as a run of its own, and stored neither its steps nor its result. "
            "For this recovery, take that call out of the workflow, and put its result or its error in its place.",
        )
        raise CancelledError

    async def follow_walk(self, scope: Scope, error: BaseException) -> bool:
        self.scopes.raised[scope] = error
        self._stall.watch(scope.task)
        self._advance()
        return await self.scopes.follow(scope, lambda: self.verdict is not None)

    async def follow_commit(self) -> bool:
        """Wait until the record has come to the commit that the workflow asks for. False if it has none."""
        if not (positions := self._commits[place_of_commit(self._run)]):
            return False
        position = positions.popleft()
        await self._run.until(lambda: self._position > position or self._run.abandoned, key=position)
        return self._position > position

    def is_refused(self) -> bool:
        is_from_outside = self._run.interruption not in (None, self.interruption)
        if is_from_outside and not self._run.walk.has_halted_the_run:
            self._refuse(TerminatedError("the recovery was interrupted before it ran anything"))
        return self.refusal is not None

    def _differs(self, difference: str, fix: str = _AS_IT_WAS) -> None:
        if self.raised is not None:
            difference += f". The replay raised {self._run.describer.error(self.raised)}"
        refusal = ConfigError(
            f"run {self._run.journal.run_id!r} was not recovered, and nothing ran: the steps of saga "
            f"{self._run.definition.name!r} differ from its record: {difference}. {fix}"
        )
        refusal.__cause__ = self.raised
        self._refuse(refusal)

    def _refuse(self, refusal: BaseException) -> None:
        if self.refusal is None:
            self.refusal, self._run.quiet = refusal, True
            self._run.abandon()
            self._run.wake()

    def _repeat_interruption(self, text: str) -> None:
        """Whatever it was, it was meant for the process that died, and is not raised again in this one."""
        self.too_late.update(self.new_steps)
        self._run.walk.is_wanted = WITHOUT_ROLLBACK not in text
        self.interruption = TerminatedError(text.removeprefix("TerminatedError: "))
        self._run.interrupt(self.interruption)

    def _advance(self) -> None:
        if self._is_advancing or self.is_over or self.is_refused():
            return
        self._is_advancing = True
        while self._position < len(self._entries) and self._apply(*self._entries[self._position]):
            self._position += 1
        self._is_advancing = False
        self._run.wake("replay")
        if self.is_refused():
            return
        if self._position == len(self._entries) and (self._pace.is_at_rest or self.verdict is not None):
            self.is_over = True
            self.lost = Lost(self._run, self._tried)
            for step, _ in self._tried:
                self.lost.doubt_undo(step)
            self._tried.clear()
            self._on_end()
        else:
            self._stall.look_again()

    def _apply(self, event: Event, payload: Any) -> bool:
        """False if the workflow has yet to reach this entry."""
        _, name, order, _, _, detail = event
        steps = self._run.steps
        if name == "step_started":
            return self._apply_start(order)
        if name in STEP_ENDS:
            return self._apply_end(steps[order - 1], name, *payload)
        if name in ("workflow_returned", "workflow_failed"):
            return self._apply_verdict((event, payload))
        if name == "scope_failed":
            return self._apply_scope_failure(detail[1], *payload[1:])
        if name in SCOPE_ENDS or name == "committed":
            return self._apply_in_time(event, *payload)
        if name == "recovered":
            # That recovery, too, let the workflow come to rest before it went on.
            return self._pace.is_at_rest or self.verdict is not None
        if name == "interrupted" and self.verdict is None:
            if not self._stall.is_time(payload):
                return False
            self._repeat_interruption(detail)
            self._stall.restart()
        elif name == "rollback_started":
            begin_walk(self._run)
            self._run.walk.is_held_back = False
            self.replaced = [steps[replaced - 1] for replaced in payload or ()]
        elif name == "run_ended":
            self._run.walk.number, self._run.walk.has_failed = self._run.walk.number + 1, False
        elif name == "walk_held_back":
            self._run.walk.is_held_back = True
        elif name == "event_received":
            self.undelivered.setdefault(detail, deque()).append(payload)
        elif order:
            step = steps[order - 1]
            call = restore(self._run, step, event, payload)
            if name.startswith("attempt_") or name == "retry_scheduled":
                self.last_events[call] = event
            if name == "attempt_ok" and call is step.action and isinstance(step.about, str):
                self.undelivered[step.about].popleft()
        return True

    def _apply_start(self, order: int) -> bool:
        step = self._arrived.pop(order, None)
        if step is None:
            if self._will_not_come():
                instead = next((step.name for step in self.new_steps if not step.future.done()), None)
                self._differs(self._recorded.absence(order, instead))
            return False
        run, recorded = self._run, self._recorded.info[order]
        enrol(run, step)
        step.occurrence = run.occurrences[step.name] = recorded.occurrence
        step.about, step.sensitive = recorded.about, step.sensitive or recorded.sensitive
        run.has_secrets |= step.sensitive
        # The step may have gained a handler, or become sensitive.
        run.journal.events[self._position] = run.journal.events[self._position]._replace(detail=step.info)
        self._stall.restart()
        return True

    def _apply_end(
        self,
        step: StepState,
        name: str,
        was_at_rest: bool,
        awaiter_had_gone: bool,
        *uncommitted: int,
    ) -> bool:
        if self.verdict is None:
            if not self._stall.is_time(was_at_rest):
                return False
            # It was given up by a timer of the workflow's own, as in `asyncio.wait_for`, which must run out.
            if awaiter_had_gone and not step.future.cancelled() and not self._has_stalled():
                return False
        entered = self._run.resources or []
        self.uncommitted = [entered[place] for place in uncommitted if place < len(entered)]
        end_step(self._run, step, name.removeprefix("step_"))
        self._stall.restart()
        return True

    def _apply_scope_failure(self, name: str, order: int, depth: int) -> bool:
        if self.scopes.fail(name, order, depth):
            self._stall.restart()
            return True
        if self._will_not_come():
            step = f" of step {self._run.steps[order - 1].name!r}" if order else ""
            self._differs(f"the scope{step} had failed, and now does not")
        return False

    def _apply_in_time(self, event: Event, was_at_rest: bool, *place: int) -> bool:
        """A commit or the end of a scope's walk, after which the workflow goes on."""
        if self.verdict is None and not self._stall.is_time(was_at_rest):
            return False
        if event.name == "committed":
            keep_steps(self._run, event.step)
            self._run.wake(self._position)
        else:
            self.scopes.end(event.detail, *place)
        self._stall.restart()
        return True

    def _apply_verdict(self, verdict: Entry) -> bool:
        goes_on = self._run.stage == "workflow"
        if goes_on and not self._has_stalled():
            return False
        if verdict[0].name == "workflow_returned" and (goes_on or self.raised is not None):
            self._differs("the workflow had returned, and now goes on or fails")
            return False
        self.verdict = verdict
        self._run.wake_all()
        return True

    def _will_not_come(self) -> bool:
        return self._has_stalled(
            _LEAST_IDLE_TIME + min(self._time_since(self._position - 1), _MOST_IDLE_TIME)
        )

    def _has_stalled(self, idle_time: int = 0) -> bool:
        # A timer that led to this entry was set no earlier than the run began.
        return self._stall.has_lasted(idle_time, self._time_since(0))

    def _time_since(self, position: int) -> int:
        return max(self._entries[self._position][0].time - self._entries[position][0].time, 0)


def _drops_the_result(caller: FrameType) -> bool:
    """Whether the `await` at which the caller stands is a statement of its own."""
    waiting = ("SEND", "YIELD_VALUE", "RESUME", "JUMP_BACKWARD_NO_INTERRUPT", "CLEANUP_THROW", "END_SEND")
    later = (op.opname for op in dis.get_instructions(caller.f_code) if op.offset > caller.f_lasti)
    return next((name for name in later if name not in waiting), "") == "POP_TOP"
