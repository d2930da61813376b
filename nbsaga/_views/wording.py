"""What a timeline says, as plain words that its HTML and its text form share."""

import json
from bisect import bisect_right
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import islice
from typing import Literal

from nbsaga._engine import NOTHING_TO_UNDO, REDACTED
from nbsaga._views.markup import clip, clip_name, count, duration_text
from nbsaga._views.rows import Row
from nbsaga._views.trace import OWED, Attempt, Cell, Step, Trace, call_of_rollback

Phrase = list[tuple[Literal["text", "name", "code"], str]]
_NAMES_LISTED = 3
_UNDO_WORDS = {
    "undone": "undone",
    "failed": "undo failed",
    "running": "undoing",
    "owed": "owed",
    "skipped": "skipped",
    "committed": "committed",
}


@dataclass(slots=True)
class Outcome:
    """How an action or an undo stands: a status for its colour and sign, a few words, and remarks."""

    status: str | None = None
    text: str = ""
    took: str = ""
    remarks: list[str] = field(default_factory=list)
    error: str | None = None


class Wording:
    """The words for one run, as of one instant. `handle` is as for `timeline_html`."""

    def __init__(self, trace: Trace, handle: str | None):
        self.trace = trace
        if handle is None:
            handle = f"nbsaga.history[{json.dumps(trace.journal.run_id, ensure_ascii=False)}]"
        self.handle = handle
        # Those that the verdict speaks of.
        self._steps = trace.steps
        if trace.has_cells:
            self._steps = [step for cell in trace.latest_cells for step in trace.steps_of(cell)]
        clock = trace.journal.now
        last = trace.events[-1][0] if trace.events else 0
        self.now = max(last, clock()) if trace.live and clock else last
        # The moment after the last event stands for the present.
        self.present = len(trace.events)

    def time_of(self, moment: int | None) -> int:
        """The time between cells is left out."""
        trace = self.trace
        moment = self.present if moment is None else moment
        time = self.now if moment >= self.present else trace.events[moment][0]
        if not trace.has_cells:
            return time
        return time - trace.rests[bisect_right(trace.rests, (moment + 1,)) - 1][1]

    def between(self, start: int, end: int | None) -> str:
        return duration_text(self.time_of(end) - self.time_of(start))

    def verdict(self, button: str | None) -> list[Phrase]:
        """What follows the status: the cause, how far the undos got, and what is left to do."""
        trace = self.trace
        if trace.unwinding or trace.going_back_to is not None:
            phrases = [self._cause(), self._walk_so_far() if trace.live else self._walk_result()]
        else:
            phrases = [self._progress() if trace.live else self._success()]
        if trace.status == "open":
            phrases.append(self._ways_on())
        if trace.close_error is not None:
            phrases.append([("text", f"What it entered could not be closed: {clip(trace.close_error, 160)}")])
        if trace.status == "stuck" and trace.is_held_back:
            phrases += _choice(trace, self.handle, button)
        elif trace.status == "stuck" and button is not None:
            phrases.append([("text", "To finish, click "), ("name", button), ("text", ".")])
        elif trace.status == "stuck":
            words = "Finish with " if self.handle else "Finish with this run’s "
            phrases.append([("text", words), ("code", f"{self.handle}.{trace.way_to_finish()}")])
        return phrases

    def facts(self) -> list[str]:
        """The small print: which run this is, and how long it took."""
        trace, journal = self.trace, self.trace.journal
        took = (
            self.now - trace.events[0][0] - trace.idle
            if trace.events and trace.duration is None
            else trace.duration or 0
        )
        facts = [clip(journal.saga, 80), f"run {clip(journal.run_id, 80)}", count(len(trace.steps), "step")]
        facts.append(duration_text(took) + (" of virtual time" if journal.virtual else ""))
        if trace.recoveries:
            facts.append(f"recovered {count(trace.recoveries, 'time')}")
        return facts

    def output(self) -> str | None:
        """The run's output, if it has one to show."""
        trace = self.trace
        if trace.output is not None and any(step.sensitive for step in trace.steps):
            return REDACTED
        return trace.output

    def action(self, row: Row) -> Outcome:
        """How the row's actions stand."""
        steps = row.steps
        if len(steps) > 1:
            outcome = _tally(
                [step.status for step in steps], ("failed", "running", "cancelled", "complete"), {}
            )
            outcome.took = self.between(steps[0].start, max(step.end or self.present for step in steps))
            retried = sum(len(step.attempts) > 1 for step in steps)
            outcome.remarks += [f"{retried:,} retried"] if retried else []
            outcome.remarks += _injected([attempt for step in steps for attempt in step.attempts])
            return outcome
        step = steps[0]
        outcome = Outcome(step.status, step.status, self.between(step.start, step.end), error=step.error)
        last = step.attempts[-1] if step.attempts else None
        if step.status == "running":
            outcome.text = self._activity(step, last)
            outcome.error = last.error if last else None
        elif step.status == "failed" and last and last.outcome == "timeout":
            outcome.text = "timed out"
        elif step.status == "complete" and step.kind != "do":
            outcome.text = "slept" if step.kind == "sleep" else "received"
        outcome.remarks = _retried(step.attempts) + _injected(step.attempts)
        if step.status == "failed" and self.trace.status in ("complete", "open") and not step.is_given_up:
            outcome.remarks.append("caught")
        if step.look_failed:
            outcome.remarks.append("while looking first")
        if step.returned_late:
            outcome.remarks.append("returned late")
        if step.late_calls:
            outcome.remarks.append("delayed call landed")
        return outcome

    def undo(self, row: Row) -> Outcome:
        """How the row's undos stand."""
        steps = row.steps
        if not any(step.undo_status or self.is_in_a_walk(step) for step in steps):
            return Outcome()
        if len(steps) > 1:
            statuses = [step.undo_status for step in steps if step.undo_status]
            outcome = _tally(
                statuses, ("failed", "running", "owed", "skipped", "undone", "committed"), _UNDO_WORDS
            )
            if left := sum(left_in_place(step) and self.is_in_a_walk(step) for step in steps):
                words = f"{left:,} with no undo"
                if outcome.status:
                    outcome.remarks.append(words)
                else:
                    outcome = Outcome("skipped", words)
            outcome.remarks += _injected([attempt for step in steps for attempt in step.undos])
            return outcome
        step = steps[0]
        if step.undo_status is None:
            return Outcome(text="no undo" if step.kind == "do" and step.attempts else "")
        outcome = Outcome(step.undo_status, _UNDO_WORDS[step.undo_status], error=step.undo_error)
        outcome.remarks = _retried(step.undos) + _injected(step.undos)
        if step.undo_status == "running":
            outcome.text, outcome.error = self._countdown(step.undos[-1]) or "undoing", step.undos[-1].error
        elif step.is_not_its_own:
            outcome.error = None
            outcome.remarks.append("it was there already")
        elif step.undo_result == repr(NOTHING_TO_UNDO):
            outcome.remarks.append(NOTHING_TO_UNDO)
        elif step.undo_status == "undone" and not step.returned:
            outcome.remarks.append("in case it took effect")
        if step.blocked:
            outcome.remarks.append(step.blocked_by or "was still running")
        return outcome

    def is_in_a_walk(self, step: Step) -> bool:
        return self.trace.unwinding or step.is_given_up or step.undo_status not in (None, "committed")

    def group(self, steps: Sequence[Step], cell: Cell | None) -> Outcome:
        """How a scope or a cell stands, for when its rows are folded away."""
        undos = Counter(step.undo_status for step in steps)
        remarks = [count(len(steps), "step")]
        remarks += [f"{n:,} failed" for n in [sum(step.status == "failed" for step in steps)] if n]
        remarks += [f"{undos[status]:,} {word}" for status, word in _UNDO_WORDS.items() if undos[status]]
        if left := sum(left_in_place(step) and self.is_in_a_walk(step) for step in steps):
            remarks.append(f"{left:,} with no undo")
        trace = self.trace
        if any(undos[status] for status in OWED):
            status, text = ("rolling_back", "undoing") if trace.live else ("stuck", "stuck")
        elif cell is None:
            return Outcome(remarks=remarks)
        elif cell.has_failed:
            status, text = "failed", "failed"
        elif cell.is_undone or (trace.unwinding and not undos["committed"]):
            status, text = "undone", "undone"
        elif trace.live and cell.end is None and not trace.unwinding:
            status, text = "running", "running"
        else:
            status, text = "complete", "done"
        return Outcome(status, text, remarks=remarks)

    def way_back(self, cell: Cell | None) -> str:
        """The line that undoes this cell and all after it, if that can be done now."""
        if cell is None or not (self.handle and self.trace.can_go_back_to(cell)):
            return ""
        return f"{self.handle}.{call_of_rollback(cell)}"

    def left_out(self, cells: int, steps: int) -> str:
        """What a picture of so many cells and steps of an open run lacks."""
        cells, steps = len(self.trace.cells) - cells, len(self.trace.steps) - steps
        if cells:
            return (
                f"Not shown: {count(cells, 'earlier cell')}, and {count(steps, 'step')}. See the steps frame."
            )
        return f"Not shown: {count(steps, 'step')} of cells that have run again since." if steps else ""

    def _ways_on(self) -> Phrase:
        stand = len(self.trace.standing)
        if not stand:
            return [("text", "No cell’s work stands.")]
        if not self.handle:
            return [("text", f"The work of {count(stand, 'cell')} stands.")]
        return [
            ("text", f"The work of {count(stand, 'cell')} stands: keep it with "),
            ("code", f"{self.handle}.finish()"),
            ("text", ", or undo it" + " back to the commit" * bool(self.trace.commits) + " with "),
            ("code", f"{self.handle}.rollback()"),
        ]

    def _activity(self, step: Step, last: Attempt | None) -> str:
        if last is None:
            return "held" if self.trace.status == "paused" else "queued"
        if not self.trace.live:
            return "still running"
        if isinstance(step.waits_for, int):
            return f"wakes in {_remaining(self.time_of(step.start) + step.waits_for - self.time_of(None))}"
        if step.kind == "wait":
            return f"waiting for {clip(str(step.waits_for), 40)}"
        return self._countdown(last) or "running"

    def _countdown(self, attempt: Attempt) -> str | None:
        if attempt.retry_wait is None:
            return None
        left = self.time_of(attempt.end) + attempt.retry_wait - self.time_of(None)
        return f"retry in {_remaining(left)}" if left > 0 else "retry due"

    def _success(self) -> Phrase:
        trace, statuses = self.trace, Counter(step.status for step in self._steps)
        words = f"{count(statuses['complete'], 'step')} completed"
        if statuses["failed"]:
            words += f", {count(statuses['failed'], 'failure')} caught"
        if statuses["cancelled"]:
            words += f", {statuses['cancelled']:,} cancelled"
        if undone := self._undone():
            words += f"; {count(undone, 'undo')} ran where a scope had failed"
        if trace.status != "open":
            in_cells = f"In {count(len(trace.latest_cells), 'cell')}, " * trace.has_cells
            return [("text", f"{in_cells}{words}.")]
        if not trace.latest_cells:
            return []
        cell = trace.latest_cells[0]
        if cell.earlier is None:
            return [("name", clip_name(cell.name, 60)), ("text", f": {words}.")]
        left = [
            step
            for step in trace.steps_of(cell.earlier)
            if left_in_place(step) or step.undo_status == "skipped"
        ]
        return [
            ("name", clip_name(cell.name, 60)),
            ("text", f" ran again, after its earlier run was undone: {words}."),
            *_listed("Left from the earlier run:", left),
        ]

    def _undone(self) -> int:
        return sum(step.undo_status == "undone" for step in self._steps)

    def owed(self) -> list[Step]:
        return [step for step in reversed(self._steps) if step.undo_status in OWED]

    def share_undone(self) -> float:
        return self._undone() / max(self._undone() + len(self.owed()), 1)

    def _progress(self) -> Phrase:
        steps = self._steps
        running = [step for step in steps if step.status == "running"]
        phrase: Phrase = [("text", f"{count(len(steps) - len(running), 'step')} finished.")]
        for step in running[:_NAMES_LISTED]:
            activity = self._activity(step, step.attempts[-1] if step.attempts else None)
            phrase += [("text", " "), ("name", label(step, 60)), ("text", f": {activity}.")]
        if len(running) > _NAMES_LISTED:
            phrase.append(("text", f" {len(running) - _NAMES_LISTED:,} more in progress."))
        phrase += _listed("Undoing a scope’s steps:", self.owed())
        return phrase + (self._threads() if set(running) <= set(self._outlasting()) else [])

    def _outlasting(self) -> list[Step]:
        """The steps whose latest attempt has ended, and has left work running."""
        steps = self.trace.steps
        at_work = (steps[order - 1] for order in self.trace.journal.at_work() if order <= len(steps))
        return [step for step in at_work if any(last.end for last in (step.undos or step.attempts)[-1:])]

    def _threads(self) -> Phrase:
        return _listed("Waiting for a thread or task of", self._outlasting())

    def _cause(self) -> Phrase:
        trace = self.trace
        error = trace.error or trace.interruption
        if error is None and trace.going_back_to is not None:
            verb = "Went" if trace.status == "open" else "Going"
            return [
                ("text", f"{verb} back to before "),
                ("name", clip_name(trace.going_back_to.name, 60)),
                ("text", "."),
            ]
        if error is None and trace.has_cells:
            return [("text", "The run’s rollback was asked for.")]
        if error is None:
            return [("text", "The run completed, and its rollback was asked for.")]
        reason = clip(error.partition("\n")[0], 160)
        reason += "" if reason.endswith((".", "…", "!", "?")) else "."
        if trace.failed_step is None and trace.going_back_to is not None:
            return [("name", clip_name(trace.going_back_to.name, 60)), ("text", f" ended with {reason}")]
        if trace.failed_step is None:
            return [("text", f"The workflow ended with {reason}")]
        return [("name", label(trace.failed_step, 60)), ("text", f" failed with {reason}")]

    def _walk_so_far(self) -> Phrase:
        owed, undone = self.owed(), self._undone()
        phrase: Phrase = [("text", f"{undone:,} of {count(undone + len(owed), 'undo')} done.")]
        undoing = [step for step in owed if step.undo_status == "running"]
        for step in undoing[:_NAMES_LISTED]:
            activity = self._countdown(step.undos[-1]) or "running"
            phrase += [("text", " Undo of "), ("name", label(step, 60)), ("text", f": {activity}.")]
        if running := [step for step in self._steps if step.status == "running"]:
            phrase += _listed("Waiting for", running)
        elif not undoing:
            phrase += _listed("Next:", [step for step in owed if step.undo_status == "owed"][:1])
        return phrase + self._threads()

    def _walk_result(self) -> Phrase:
        trace, steps, owed, undone = self.trace, self._steps, self.owed(), self._undone()
        words = f"{count(undone, 'undo')} ran"
        if skipped := sum(step.undo_status == "skipped" for step in steps):
            words += f", {skipped:,} skipped"
        if not owed and trace.status != "stuck":
            had_none = trace.status == "failed" and not trace.commits
            words = "No step had an undo" if had_none else f"{words}; nothing is owed"
        if kept := sum(step.undo_status == "committed" for step in steps):
            words += f". A commit keeps {count(kept, 'step')}"
        return [
            ("text", f"{words}."),
            *_listed("There already, so left alone:", [step for step in steps if step.is_not_its_own]),
            *_listed("Steps with no undo:", [step for step in steps if left_in_place(step)]),
            *_listed("Undo failed:", [step for step in owed if step.undo_status == "failed"]),
            *_listed("Had not stopped:", [step for step in steps if step.blocked and not step.blocked_by]),
            *_listed(
                "Ran a saga that is stuck:",
                [step for step in steps if step.blocked and step.blocked_by],
            ),
            *_listed("Still owed:", owed),
        ]


def _choice(trace: Trace, handle: str, button: str | None) -> list[Phrase]:
    """For a walk that is held back."""
    anyway: Phrase = (
        [("text", "click "), ("name", button)] if button else [("code", f"{handle}.{trace.way_to_finish()}")]
    )
    return [
        [("text", "This saga has completed before, so these undos could remove that run’s work.")],
        [("text", "To leave all as it is: "), ("code", f"{handle}.{trace.way_to_finish(skip=True)}")],
        [("text", "To undo anyway: "), *anyway],
    ]


def label(step: Step, length: int, prefix: str = "") -> str:
    """A step's name, with its occurrence from the second on."""
    return clip_name(step.name.removeprefix(prefix), length) + (
        f" #{step.occurrence}" if step.occurrence > 1 else ""
    )


def title(row: Row, length: int, prefix: str = "") -> str:
    """A row's name: "debit", "write #17", "write ×5,000"."""
    steps = row.steps
    if len(steps) == 1:
        return label(steps[0], length, prefix)
    return f"{clip_name(row.name.removeprefix(prefix), length)} ×{len(steps):,}"


def numbers(row: Row) -> tuple[str, str]:
    """A row's start number and its undo number; for a group, those of its first and last step."""
    undone = [step.undo_order for step in row.steps if step.undo_order]
    return _range([row.steps[0].order, row.steps[-1].order]), _range(undone) if undone else ""


def _range(orders: list[int]) -> str:
    return str(orders[0]) if orders[0] == orders[-1] else f"{orders[0]}–{orders[-1]}"


def _tally(statuses: list[str], worst_first: Sequence[str], words: dict[str, str]) -> Outcome:
    totals = Counter(statuses)
    present = [status for status in worst_first if totals[status]]
    if not present:
        return Outcome()
    texts = [f"{totals[status]:,} {words.get(status, status)}" for status in present]
    return Outcome(present[0], texts[0], remarks=texts[1:])


def _retried(attempts: Sequence[Attempt]) -> list[str]:
    return [count(len(attempts), "attempt")] if len(attempts) > 1 else []


def _injected(attempts: Sequence[Attempt]) -> list[str]:
    kinds = dict.fromkeys(attempt.fault_kind for attempt in attempts if attempt.fault_kind)
    return [f"injected {', '.join(kinds)}"] if kinds else []


def left_in_place(step: Step) -> bool:
    """Whether the step's action returned and it has no handler, and no commit says that it is meant to stay."""
    return not step.has_handler and step.returned and step.kind == "do" and step.undo_status != "committed"


def _listed(heading: str, steps: Sequence[Step]) -> Phrase:
    """A sentence that names the first few steps, and counts the rest. Nothing if there are none."""
    uses = Counter(step.name for step in steps).items()
    phrase: Phrase = [("text", f" {heading} ")]
    more = len(steps)
    for name, times in islice(uses, _NAMES_LISTED):
        first = next(step for step in steps if step.name == name)
        phrase += [
            ("name", label(first, 60) if times == 1 else f"{clip_name(name, 60)} ×{times:,}"),
            ("text", ", "),
        ]
        more -= times
    return [*phrase[:-1], ("text", f" and {more:,} more." if more else ".")] if steps else []


def _remaining(nanoseconds: int) -> str:
    # Rounded up to a tick, so that a countdown neither flickers nor reaches zero early.
    tick = 10**9 if nanoseconds > 10**10 else 10**8
    return duration_text(-(-max(0, nanoseconds) // tick) * tick)
