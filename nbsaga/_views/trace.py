"""The one fold of a journal into facts about its steps, which the frames and the timeline share.

A moment is an index into `Trace.events`, not a time: events at the same instant still have an order.
Facts that most steps lack are class-level defaults, so that a step costs little to make.
"""

from collections.abc import Sequence

from nbsaga._engine import ENDED, Event, Journal, Phase, StepInfo

OWED = ("owed", "running", "failed")


class Attempt:
    """One call of an action or of a handler."""

    end: int | None = None
    outcome: str | None = None
    error: str | None = None
    fault: str | None = None
    fault_kind: str | None = None
    retry_wait: int | None = None

    def __init__(self, info: StepInfo, phase: Phase | None, number: int, start: int):
        self.info = info
        self.phase = phase
        self.number = number
        self.start = start


class Step:
    """One step and its undo. An order of 0 means that it has not happened."""

    end: int | None = None
    status = "running"
    finish_order = 0
    output: str | None = None
    error: str | None = None
    # What its `before` returned.
    before: str | None = None
    has_looked = look_failed = False
    returned_late = False
    late_calls: tuple[str | None, ...] = ()

    undos: Sequence[Attempt] = ()
    undo_order = 0
    undo_status: str | None = None
    undo_error: str | None = None
    undo_result: str | None = None
    # Its undo was skipped, since what the step makes was there already. `undo_error` has the reason.
    is_not_its_own = False
    undo_time: int | None = None
    undo_since: int | None = None
    blocked = False
    # Why, unless it is that the step's work still runs.
    blocked_by: str | None = None

    def __init__(self, order: int, info: StepInfo, start: int):
        self.order = order
        self.info = info
        self.name = info[0]
        self.start = start
        self.attempts: list[Attempt] = []

    @property
    def occurrence(self) -> int:
        return self.info[1]

    @property
    def kind(self) -> str:
        return self.info[2]

    @property
    def has_handler(self) -> bool:
        return self.info[3]

    @property
    def returned(self) -> bool:
        return self.status == "complete" or self.returned_late

    @property
    def sensitive(self) -> bool:
        return self.info[4]

    @property
    def waits_for(self) -> int | str | None:
        """A sleep's length in nanoseconds, or the type of event that a wait wants."""
        return self.info[5]


class Trace:
    """What a journal says of its run, as of now."""

    output: str | None = None
    error: str | None = None
    failed_step: Step | None = None
    interruption: str | None = None
    close_error: str | None = None
    recoveries = committed = 0
    unwinding = False
    is_held_back = False
    # Time between one ending of the run and its next walk, in which nothing ran.
    idle = 0

    def __init__(self, journal: Journal):
        self.journal = journal
        self.events: list[Event] = journal.events[:]
        self.status = journal.status
        self.live = self.status not in ENDED
        self.steps: list[Step] = []
        self.attempts: list[Attempt] = []
        self.faults: list[tuple[int, str]] = []  # (start order, the fault as text)
        self.walks: list[tuple[int, int | None]] = []
        self.ended_at: int | None = None
        self._fold()

    @property
    def duration(self) -> int | None:
        """Nanoseconds that the run took, without the time it lay stuck or complete. None while it is live."""
        if self.live or self.ended_at is None:
            return None
        return self.ended_at - self.events[0][0] - self.idle

    @property
    def rollback_duration(self) -> int | None:
        """Nanoseconds in all its walks. None if there was none, and while the run is live."""
        if self.live or not self.walks:
            return None
        return sum(self.events[end][0] - self.events[start][0] for start, end in self.walks if end)

    @property
    def owed(self) -> list[Step]:
        """The steps still to undo, in walk order."""
        return [step for step in reversed(self.steps) if step.undo_status in OWED]

    @property
    def undone(self) -> int:
        return [step.undo_status for step in self.steps].count("undone")

    def _fold(self) -> None:
        steps, attempts = self.steps, self.attempts
        finished = undos_started = 0
        # The commonest events come first.
        for moment, (time, event, order, phase, number, detail) in enumerate(self.events):
            if event == "attempt_started":
                step = steps[order - 1]
                attempt = Attempt(step.info, phase, number, moment)
                attempts.append(attempt)
                if phase != "undo":
                    step.attempts.append(attempt)
                    continue
                if isinstance(step.undos, list):
                    step.undos.append(attempt)
                else:
                    step.undos = [attempt]
                    step.undo_order = undos_started = undos_started + 1
                if step.undo_since is None:
                    step.undo_since, step.undo_status = time, "running"
            elif event == "attempt_ok":
                step = steps[order - 1]
                attempt = (step.undos if phase == "undo" else step.attempts)[-1]
                attempt.end = moment
                attempt.outcome = "ok"
            elif event == "step_started":
                steps.append(Step(order, detail, moment))
            elif event in ("step_complete", "step_failed", "step_cancelled"):
                step = steps[order - 1]
                step.end = moment
                step.finish_order = finished = finished + 1
                if event == "step_complete":
                    step.status = "complete"
                    step.output = detail
                else:
                    step.status = event.removeprefix("step_")
                    step.error = detail
            elif event == "undo_owed":
                steps[order - 1].undo_status = steps[order - 1].undo_status or "owed"
            elif event == "committed":
                for step in steps[self.committed : order]:
                    step.undo_status = step.undo_status or "committed"
                self.committed = max(self.committed, order)
            elif event.startswith("undo_"):
                _end_undo(steps[order - 1], event, time, detail)
            elif event == "looked":
                steps[order - 1].has_looked, steps[order - 1].before = True, detail
            elif event.startswith("look"):
                steps[order - 1].look_failed |= event == "look_failed"
            elif order and event not in ("workflow_failed", "scope_failed"):
                self._note_on_attempt(steps[order - 1], moment)
            else:
                self._note_on_run(moment)
        if self.unwinding:
            for step in steps:
                if step.undo_status is None and step.attempts and step.has_handler:
                    step.undo_status = "owed"

    def _note_on_attempt(self, step: Step, moment: int) -> None:
        _, event, _, phase, _, detail = self.events[moment]
        attempt = (step.undos if phase == "undo" else step.attempts)[-1]
        if event in ("attempt_error", "attempt_timeout", "attempt_cancelled"):
            attempt.end, attempt.outcome, attempt.error = moment, event.removeprefix("attempt_"), detail
        elif event == "retry_scheduled":
            attempt.retry_wait = detail
        elif event == "fault_injected":
            attempt.fault, attempt.fault_kind = detail
            self.faults.append((step.order, detail[0]))
        elif event == "late_result" and phase != "undo" and step.status != "complete":
            step.output, step.returned_late = detail, True
        elif event == "late_call":
            step.late_calls += (detail,)

    def _note_on_run(self, moment: int) -> None:
        time, event, order, _, _, detail = self.events[moment]
        walking = bool(self.walks) and self.walks[-1][1] is None
        if event == "run_ended":
            self.ended_at = time
            if walking:
                self.walks[-1] = (self.walks[-1][0], moment)
        elif event == "workflow_returned":
            self.output = detail
        elif event == "workflow_failed":
            self.unwinding, self.error = True, detail
            self.failed_step = self.steps[order - 1] if order else None
        elif event == "rollback_started" and not walking:
            self.unwinding, self.is_held_back = True, False
            self.walks.append((moment, None))
            if self.ended_at is not None:
                self.idle += time - self.ended_at
                for step in self.steps:
                    step.blocked = False
        elif event == "interrupted":
            self.interruption = detail
        elif event == "close_failed":
            self.close_error = detail
        elif event == "walk_held_back":
            self.is_held_back = True
        elif event == "recovered":
            self.recoveries += 1


def _end_undo(step: Step, event: str, time: int, error: str | None) -> None:
    if step.undo_since is not None:
        step.undo_time = (step.undo_time or 0) + time - step.undo_since
        step.undo_since = None
    step.blocked = event == "undo_blocked"
    step.blocked_by = error if step.blocked else None
    if event == "undo_done":
        step.undo_status, step.undo_error, step.undo_result = "undone", None, error
    elif event == "undo_failed":
        step.undo_status, step.undo_error = "failed", error
    elif event == "undo_skipped":
        step.undo_status, step.undo_error = "skipped", error or step.undo_error
        step.is_not_its_own = error is not None
    elif step.undo_status == "running":
        step.undo_status = "owed"


def owed(journal: Journal) -> list[tuple[str, int]]:
    """The (name, occurrence) of each step still to undo, in walk order."""
    return [(step.name, step.occurrence) for step in Trace(journal).owed]
