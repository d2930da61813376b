"""The one fold of a journal into facts about its steps, which the frames and the timeline share.

A moment is an index into `Trace.events`, not a time: events at the same instant still have an order.
Facts that most steps lack are class-level defaults, so that a step costs little to make.
"""

import json
from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import islice, takewhile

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

    def __init__(self, name: str, occurrence: int, phase: Phase | None, number: int, start: int):
        self.name = name
        self.occurrence = occurrence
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
    # Its cell has failed or been gone back over, so that its work was not meant to stay.
    is_given_up = False
    blocked = False
    # Why, unless it is that the step's work still runs.
    blocked_by: str | None = None

    def __init__(self, order: int, info: StepInfo, start: int):
        self.order = order
        # `waits_for` is a sleep's length in nanoseconds, or the type of event that a wait wants.
        (
            self.name,
            self.occurrence,
            self.kind,
            self.has_handler,
            self.sensitive,
            self.waits_for,
            self.scope,
        ) = info
        self.start = start
        self.attempts: list[Attempt] = []

    @property
    def returned(self) -> bool:
        return self.status == "complete" or self.returned_late

    @property
    def is_left_in_place(self) -> bool:
        """Whether its action returned and it has no handler, and no commit says that it is meant to stay."""
        return (
            not self.has_handler and self.returned and self.kind == "do" and self.undo_status != "committed"
        )


@dataclass(eq=False)
class Cell:
    """One run of a cell of an open run. Its steps are `Trace.steps[first:end]`."""

    name: str
    first: int
    # The run of it that came before, and has been undone.
    earlier: "Cell | None"
    end: int | None = None
    has_failed: bool = False
    is_undone: bool = False
    commits: list[int] = field(default_factory=list)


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
    # The moment at which the whole run's walk began.
    walk_began: int | None = None
    has_cells = False
    # The cell to whose start an open run goes back, or has just gone back.
    going_back_to: Cell | None = None
    # The time of the latest ending of the run, or of a cell, until the run goes on.
    _rests_since: int | None = None
    _finished = _undos_started = 0

    def __init__(self, journal: Journal):
        self.journal = journal
        self.events: list[Event] = []
        self.steps: list[Step] = []
        self.attempts: list[Attempt] = []
        self.faults: list[tuple[int, str]] = []  # (start order, the fault as text)
        # The first and last moments of the walks of the run, and of its scopes and cells.
        self.walks: list[tuple[int, int | None]] = []
        self._in_a_scopes_walk: set[int] = set()
        # Each moment at which the run went on after an ending, and how long it had rested by then in all.
        self.rests: list[tuple[int, int]] = [(0, 0)]
        # How many steps each commit keeps.
        self.commits: list[int] = []
        # By name and in order: the latest run of each cell, and those of them that are not undone.
        self.cells: dict[str, Cell] = {}
        self.standing: dict[str, Cell] = {}
        # The cells that ran, or were gone back over, last. When the run ends, all that stood.
        self.latest_cells: list[Cell] = []
        self.catch_up()

    def catch_up(self) -> "Trace":
        """Take in the events that the journal has gained."""
        seen = len(self.events)
        self.events += self.journal.events[seen:]
        self.status = self.journal.status
        self.live = self.status not in ENDED
        self._fold(seen)
        return self

    def steps_of(self, cell: Cell) -> list[Step]:
        return self.steps[cell.first : cell.end]

    def can_go_back_to(self, cell: Cell) -> bool:
        if self.unwinding or cell.is_undone or cell.first < self.committed:
            return False
        stuck_at = self.going_back_to if self.status == "stuck" else None
        return self.status == "open" or (stuck_at is not None and cell.first <= stuck_at.first)

    def way_to_finish(self, *, skip: bool = False) -> str:
        """The call that finishes a stuck walk, or that gives up its undos."""
        cell = self.going_back_to
        return call_of_rollback(cell if cell is not None and self.can_go_back_to(cell) else None, skip)

    @property
    def duration(self) -> int | None:
        """Nanoseconds that the run took, without the time it lay open, stuck or complete. None while it is live."""
        return None if self.live else self.events[-1].time - self.events[0].time - self.rests[-1][1]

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

    def _fold(self, seen: int) -> None:
        steps, attempts = self.steps, self.attempts
        # The commonest events come first.
        for moment, (time, event, order, phase, number, detail) in enumerate(self.events[seen:], seen):
            if event == "attempt_started":
                step = steps[order - 1]
                attempt = Attempt(step.name, step.occurrence, phase, number, moment)
                attempts.append(attempt)
                if phase != "undo":
                    step.attempts.append(attempt)
                    continue
                if isinstance(step.undos, list):
                    step.undos.append(attempt)
                else:
                    step.undos = [attempt]
                    step.undo_order = self._undos_started = self._undos_started + 1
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
                step.finish_order = self._finished = self._finished + 1
                step.status = event.removeprefix("step_")
                step.output, step.error = (
                    (detail, None) if event == "step_complete" else (step.output, detail)
                )
            elif event == "undo_owed":
                self._owe(steps[order - 1], moment)
            elif event == "committed":
                self._commit(order)
            elif event.startswith("undo_"):
                _end_undo(steps[order - 1], event, time, detail)
                if order in self._in_a_scopes_walk:
                    self._in_a_scopes_walk.remove(order)
                    self.walks[-1] = (self.walks[-1][0], moment)
            elif event == "looked":
                steps[order - 1].has_looked, steps[order - 1].before = True, detail
            elif event.startswith("look"):
                steps[order - 1].look_failed |= event == "look_failed"
            elif order and event not in ("workflow_failed", "scope_failed", "cell_failed"):
                self._note_on_attempt(steps[order - 1], moment)
            else:
                self._note_on_run(moment)
        if self.unwinding:
            for step in steps:
                if step.undo_status is None and step.attempts and step.has_handler:
                    step.undo_status = "owed"

    def _owe(self, step: Step, moment: int) -> None:
        step.undo_status = step.undo_status or "owed"
        if self.walk_began is None:
            if not self._in_a_scopes_walk:
                self.walks.append((moment, moment))
            self._in_a_scopes_walk.add(step.order)

    def _commit(self, kept: int) -> None:
        for step in self.steps[self.committed : kept]:
            step.undo_status = step.undo_status or "committed"
        self.committed = max(self.committed, kept)
        self.commits.append(self.committed)
        for cell in self.latest_cells:
            cell.commits.append(self.committed)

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
        if self._rests_since is not None and event != "recovered":
            self._go_on(moment, time - self._rests_since)
        if event in ("run_ended", "run_left_open"):
            self._rests_since = time
            self.has_cells |= event == "run_left_open"
            self._in_a_scopes_walk.clear()
            if walking:
                self.walks[-1] = (self.walks[-1][0], moment)
        elif event.startswith("cell_"):
            self._note_on_cell(event, order, detail)
        elif event == "workflow_returned":
            self.output, self.latest_cells = detail, list(self.standing.values())
        elif event == "workflow_failed":
            self._fail(order, detail)
            self._unwind()
        elif event == "rollback_started" and not walking:
            self._unwind()
            self.walk_began = self.walk_began or moment
            self.walks.append((moment, None))
            self._in_a_scopes_walk.clear()
        elif event == "interrupted":
            self.interruption = detail
        elif event == "close_failed":
            self.close_error = detail
        elif event == "walk_held_back":
            self.is_held_back = True
        elif event == "recovered":
            self.recoveries += 1

    def _go_on(self, moment: int, rest: int) -> None:
        self._rests_since = None
        self.rests.append((moment, self.rests[-1][1] + rest))
        if self.events[moment - 1].name == "run_left_open":
            # The failure of a cell that is undone is no longer the run's.
            self.error = self.failed_step = self.interruption = self.going_back_to = None
        else:
            self.is_held_back = False
            for step in self.steps:
                step.blocked = False

    def _fail(self, order: int, error: str) -> None:
        self.error, self.failed_step = error, self.steps[order - 1] if order else None

    def _unwind(self) -> None:
        self.unwinding, self.going_back_to, self.latest_cells = True, None, list(self.standing.values())

    def _note_on_cell(self, event: str, order: int, detail: str) -> None:
        if event == "cell_started":
            for latest in islice(reversed(self.cells.values()), 1):
                latest.end = len(self.steps)
            earlier = self.cells.pop(detail, None)
            self.cells[detail] = self.standing[detail] = Cell(detail, len(self.steps), earlier)
            self.latest_cells = [self.cells[detail]]
        elif event == "cell_undone":
            self.standing.pop(detail).is_undone = True
        elif event == "cell_failed":
            self._fail(order, detail)
            self.latest_cells[0].has_failed = True
            self._go_back_to(self.latest_cells[0])
        elif event == "cell_rollback_started":
            self.error = self.failed_step = self.interruption = None
            self._go_back_to(self.standing[detail])

    def _go_back_to(self, first: Cell) -> None:
        later = takewhile(lambda cell: cell is not first, reversed(self.standing.values()))
        self.going_back_to, self.latest_cells = first, [first, *reversed(list(later))]
        for cell in self.latest_cells:
            for step in self.steps_of(cell):
                step.is_given_up = True


def call_of_rollback(to: Cell | None, skip: bool = False) -> str:
    arguments = [] if to is None else [f"to={json.dumps(to.name, ensure_ascii=False)}"]
    arguments += ['skip="*"'] * skip
    return f"rollback({', '.join(arguments)})"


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
