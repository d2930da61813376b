"""How each row of a timeline stands, in words that its HTML and its text form share."""

from bisect import bisect_right
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field

from nbsaga._engine import NOTHING_TO_UNDO
from nbsaga._views.markup import SIGNS, clip, clip_name, count, duration_text
from nbsaga._views.rows import Row
from nbsaga._views.trace import OWED, Attempt, Cell, Step, Trace

# By status, the worst first.
_ACTION_WORDS = {status: status for status in ("failed", "running", "cancelled", "complete")}
_UNDO_WORDS = {
    "failed": "undo failed",
    "running": "undoing",
    "owed": "owed",
    "skipped": "skipped",
    "undone": "undone",
    "committed": "committed",
}


@dataclass(slots=True)
class Outcome:
    """How an action or an undo stands: a status for its colour and sign, a few words, and remarks."""

    status: str | None = None
    text: str = ""
    remarks: list[str] = field(default_factory=list)
    error: str | None = None

    @property
    def head(self) -> str:
        return f"{SIGNS[self.status]} {self.text}" if self.status else self.text

    def __str__(self) -> str:
        return ", ".join(filter(None, [self.head, *self.remarks]))


class Wording:
    """The words for one run, as of one instant."""

    def __init__(self, trace: Trace):
        self.trace = trace
        clock = trace.journal.now
        last = trace.events[-1].time if trace.events else 0
        self._now = max(last, clock()) if trace.live and clock else last
        # The moment after the last event stands for the present.
        self.present = len(trace.events)

    def time_of(self, moment: int | None) -> int:
        """The time in which the run had ended, or lay open between cells, is left out."""
        trace = self.trace
        moment = self.present if moment is None else moment
        time = self._now if moment >= self.present else trace.events[moment].time
        return time - trace.rests[bisect_right(trace.rests, (moment + 1,)) - 1][1]

    def between(self, start: int, end: int | None) -> str:
        return duration_text(self.time_of(end) - self.time_of(start))

    def end_of(self, steps: Sequence[Step] | Sequence[Attempt]) -> int:
        return max(each.end or self.present for each in steps)

    def action(self, steps: Sequence[Step]) -> Outcome:
        """How a row's actions stand."""
        injected = _injected([attempt for step in steps for attempt in step.attempts])
        if len(steps) > 1:
            retried = sum(len(step.attempts) > 1 for step in steps)
            tally = _tally([step.status for step in steps], _ACTION_WORDS)
            return _worst(tally, [f"{retried:,} retried"] * bool(retried) + injected)
        (step,) = steps
        outcome = Outcome(step.status, step.status, _retried(step.attempts) + injected, step.error)
        last = step.attempts[-1] if step.attempts else None
        if step.status == "running":
            outcome.text, outcome.error = self.activity(step), last.error if last else None
        elif step.status == "failed" and last and last.outcome == "timeout":
            outcome.text = "timed out"
        elif step.status == "complete" and step.kind != "do":
            outcome.text = "slept" if step.kind == "sleep" else "received"
        went_on = self.trace.status in ("complete", "open") and not step.is_given_up
        marks = {
            "caught": step.status == "failed" and went_on,
            "while looking first": step.look_failed,
            "returned late": step.returned_late,
            "delayed call landed": step.late_calls,
        }
        outcome.remarks += filter(marks.get, marks)
        return outcome

    def undo(self, steps: Sequence[Step]) -> Outcome:
        """How a row's undos stand."""
        injected = _injected([attempt for step in steps for attempt in step.undos])
        if len(steps) > 1:
            return _worst(self._undo_tally(steps), injected)
        (step,) = steps
        if step.undo_status is None:
            return Outcome(
                text="no undo" if self.is_in_a_walk(step) and step.kind == "do" and step.attempts else ""
            )
        remarks = _retried(step.undos) + injected
        outcome = Outcome(step.undo_status, _UNDO_WORDS[step.undo_status], remarks, step.undo_error)
        if step.undo_status == "running":
            outcome.text, outcome.error = self.countdown(step.undos[-1]) or "undoing", step.undos[-1].error
        elif step.is_not_its_own:
            outcome.error = None
            remarks.append("it was there already")
        elif step.undo_result == repr(NOTHING_TO_UNDO):
            outcome.text = NOTHING_TO_UNDO
        elif step.undo_status == "undone" and not step.returned:
            remarks.append("in case it took effect")
        if step.blocked:
            remarks.append(step.blocked_by or "was still running")
        return outcome

    def group(self, steps: Sequence[Step], cell: Cell | None) -> Outcome:
        """How a scope or a cell stands, for when its rows are folded away."""
        tally = _tally([step.status for step in steps], {"failed": "failed"}) + self._undo_tally(steps)
        remarks = [count(len(steps), "step"), *(text for _, text in tally)]
        trace, undos = self.trace, {step.undo_status for step in steps}
        if undos.intersection(OWED):
            return (
                Outcome("rolling_back", "undoing", remarks)
                if trace.live
                else Outcome("stuck", "stuck", remarks)
            )
        if cell is None:
            return Outcome(remarks=remarks)
        if cell.has_failed:
            return Outcome("failed", "failed", remarks)
        if cell.is_undone or (trace.unwinding and "committed" not in undos):
            return Outcome("undone", "undone", remarks)
        if trace.live and cell.end is None and not trace.unwinding:
            return Outcome("running", "running", remarks)
        return Outcome("complete", "done", remarks)

    def is_in_a_walk(self, step: Step) -> bool:
        return self.trace.unwinding or step.is_given_up or step.undo_status not in (None, "committed")

    def activity(self, step: Step) -> str:
        """What a step that has not ended is doing."""
        if not step.attempts:
            return "held" if self.trace.status == "paused" else "queued"
        if not self.trace.live:
            return "still running"
        if isinstance(step.waits_for, int):
            return f"wakes in {_remaining(self.time_of(step.start) + step.waits_for - self.time_of(None))}"
        if step.kind == "wait":
            return f"waiting for {clip(str(step.waits_for), 40)}"
        return self.countdown(step.attempts[-1]) or "running"

    def countdown(self, attempt: Attempt) -> str | None:
        if attempt.retry_wait is None:
            return None
        left = self.time_of(attempt.end) + attempt.retry_wait - self.time_of(None)
        return f"retry in {_remaining(left)}" if left > 0 else "retry due"

    def _undo_tally(self, steps: Sequence[Step]) -> list[tuple[str, str]]:
        left = sum(step.is_left_in_place and self.is_in_a_walk(step) for step in steps)
        tally = _tally([step.undo_status for step in steps], _UNDO_WORDS)
        return tally + [("skipped", f"{left:,} with no undo")] * bool(left)


def label(step: Step, length: int, prefix: str = "") -> str:
    """A step's name, with its occurrence from the second on."""
    return clip_name(step.name.removeprefix(prefix), length) + f" #{step.occurrence}" * (step.occurrence > 1)


def title(row: Row, length: int, prefix: str = "") -> str:
    """A row's name: "debit", "write #17", "write ×5,000"."""
    if len(row.steps) == 1:
        return label(row.steps[0], length, prefix)
    return f"{clip_name(row.name.removeprefix(prefix), length)} ×{len(row.steps):,}"


def order_range(orders: list[int]) -> str:
    """A row's start number or its undo number; for a group, those of its first and last step."""
    return "–".join(map(str, dict.fromkeys(orders[:1] + orders[-1:])))


def _tally(statuses: Sequence[str | None], words: dict[str, str]) -> list[tuple[str, str]]:
    totals = Counter(statuses)
    return [(status, f"{totals[status]:,} {word}") for status, word in words.items() if totals[status]]


def _worst(tally: list[tuple[str, str]], remarks: list[str]) -> Outcome:
    return Outcome(*tally[0], [text for _, text in tally[1:]] + remarks) if tally else Outcome()


def _retried(attempts: Sequence[Attempt]) -> list[str]:
    return [count(len(attempts), "attempt")] if len(attempts) > 1 else []


def _injected(attempts: Sequence[Attempt]) -> list[str]:
    kinds = dict.fromkeys(attempt.fault_kind for attempt in attempts if attempt.fault_kind)
    return [f"injected {', '.join(kinds)}"] if kinds else []


def _remaining(nanoseconds: int) -> str:
    # Rounded up to a tick, so that a countdown neither flickers nor reaches zero early.
    tick = 10**9 if nanoseconds > 10**10 else 10**8
    return duration_text(-(-max(0, nanoseconds) // tick) * tick)
