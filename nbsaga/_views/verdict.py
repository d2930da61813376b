"""A timeline's first line: why the run stands as it does, how far the undos got, and what is left to do."""

from collections import Counter
from collections.abc import Sequence

from nbsaga._views.markup import bold, clip, clip_name, count, typed
from nbsaga._views.trace import OWED, Step
from nbsaga._views.wording import Wording, label

_NAMES_LISTED = 3


class Verdict:
    """`handle` is the expression by which the user reaches the run."""

    def __init__(self, wording: Wording, handle: str):
        self._wording, self._handle = wording, handle
        self._trace = trace = wording.trace
        # Those that the verdict speaks of.
        self._steps = trace.steps
        if trace.has_cells:
            self._steps = [step for cell in trace.latest_cells for step in trace.steps_of(cell)]
        self._running = [step for step in self._steps if step.status == "running"]
        self._owed = [step for step in reversed(self._steps) if step.undo_status in OWED]
        self._undos = Counter(step.undo_status for step in self._steps)

    def phrases(self, button: str | None = None) -> list[str]:
        """As marked text. A panel names its `button` that finishes a stuck run."""
        trace = self._trace
        if trace.unwinding or trace.going_back_to is not None:
            phrases = [self._cause(), self._walk_so_far() if trace.live else self._walk_result()]
        else:
            phrases = [self._progress() if trace.live else self._success()]
        if trace.status == "open":
            phrases.append(self._ways_on())
        if trace.close_error is not None:
            phrases.append(f"Closing what it entered raised {clip(trace.close_error, 160)}")
        if trace.status == "stuck":
            phrases += self._ways_out(button)
        return list(filter(None, phrases))

    def _progress(self) -> str:
        running, outlasting = self._running, self._outlasting()
        words = f"{count(len(self._steps) - len(running), 'step')} finished."
        for step in running[:_NAMES_LISTED]:
            words += f" {bold(label(step, 60))}: {self._wording.activity(step)}."
        if len(running) > _NAMES_LISTED:
            words += f" {len(running) - _NAMES_LISTED:,} more in progress."
        words += _listed("Undoing a scope’s steps:", self._owed)
        return words + _listed("Waiting for a thread or task of", outlasting) * (
            set(running) <= set(outlasting)
        )

    def _success(self) -> str:
        trace, statuses = self._trace, Counter(step.status for step in self._steps)
        words = f"{count(statuses['complete'], 'step')} completed"
        if statuses["failed"]:
            words += f", {count(statuses['failed'], 'failure')} caught"
        if statuses["cancelled"]:
            words += f", {statuses['cancelled']:,} cancelled"
        if self._undos["undone"]:
            words += f"; {count(self._undos['undone'], 'undo')} ran where a scope had failed"
        if trace.status != "open":
            return f"In {count(len(trace.latest_cells), 'cell')}, " * trace.has_cells + f"{words}."
        if not trace.latest_cells:
            return ""
        cell = trace.latest_cells[0]
        if cell.earlier is None:
            return f"{_name(cell.name)}: {words}."
        left = [s for s in trace.steps_of(cell.earlier) if s.is_left_in_place or s.undo_status == "skipped"]
        fate = "failed" if cell.earlier.has_failed else "was undone"
        words = f"{_name(cell.name)} ran again, after its earlier run {fate}: {words}."
        return words + _listed("Left from the earlier run:", left)

    def _cause(self) -> str:
        trace, cell = self._trace, self._trace.going_back_to
        error = trace.error or trace.interruption
        if error is None and cell is not None:
            return f"{'Went' if trace.status == 'open' else 'Going'} back to before {_name(cell.name)}."
        if error is None and trace.has_cells:
            return "The run’s rollback was asked for."
        if error is None:
            return "The run completed, and its rollback was asked for."
        reason = clip(error.partition("\n")[0], 160)
        reason += "" if reason.endswith((".", "…", "!", "?")) else "."
        if trace.failed_step is not None:
            return f"{bold(label(trace.failed_step, 60))} failed with {reason}"
        return f"{'The workflow' if cell is None else _name(cell.name)} ended with {reason}"

    def _walk_so_far(self) -> str:
        owed, undone = self._owed, self._undos["undone"]
        words = f"{undone:,} of {count(undone + len(owed), 'undo')} done."
        undoing = [step for step in owed if step.undo_status == "running"]
        for step in undoing[:_NAMES_LISTED]:
            activity = self._wording.countdown(step.undos[-1]) or "running"
            words += f" Undo of {bold(label(step, 60))}: {activity}."
        if not (self._running or undoing):
            words += _listed("Next:", [step for step in owed if step.undo_status == "owed"][:1])
        words += _listed("Waiting for", self._running)
        return words + _listed("Waiting for a thread or task of", self._outlasting())

    def _walk_result(self) -> str:
        trace, steps, owed, undos = self._trace, self._steps, self._owed, self._undos
        words = f"{count(undos['undone'], 'undo')} ran"
        if undos["skipped"]:
            words += f", {undos['skipped']:,} skipped"
        if not owed and trace.status != "stuck":
            had_none = trace.status == "failed" and not trace.commits
            words = "No step had an undo" if had_none else f"{words}; nothing is owed"
        if undos["committed"]:
            words += f". A commit keeps {count(undos['committed'], 'step')}"
        lists = {
            "There already, so left alone:": [step for step in steps if step.is_not_its_own],
            "Steps with no undo:": [step for step in steps if step.is_left_in_place],
            "Undo failed:": [step for step in owed if step.undo_status == "failed"],
            "Had not stopped:": [step for step in steps if step.blocked and not step.blocked_by],
            "Ran a saga that is stuck:": [step for step in steps if step.blocked and step.blocked_by],
            "Still owed:": owed,
        }
        return f"{words}." + "".join(map(_listed, lists, lists.values()))

    def _ways_on(self) -> str:
        trace, handle = self._trace, self._handle
        if not trace.standing:
            return "No cell’s work stands."
        words = f"The work of {count(len(trace.standing), 'cell')} stands"
        if not handle:
            return f"{words}."
        undo = "undo it back to the commit" if trace.commits else "undo it"
        return f"{words}: keep it with {typed(f'{handle}.finish()')}, or {undo} with {typed(f'{handle}.rollback()')}"

    def _ways_out(self, button: str | None) -> list[str]:
        if not (self._handle or button):  # a trial's world is gone, and a journal alone cannot undo
            return []
        finish, skip = (typed(f"{self._handle}.{self._trace.way_to_finish(skip=s)}") for s in (False, True))
        if self._trace.is_held_back:
            return [
                "This saga has completed before, so these undos could remove that run’s work.",
                f"To leave all as it is: {skip}",
                f"To undo anyway: {f'click {bold(button)}' if button else finish}",
            ]
        if button:
            return [f"To finish, click {bold(button)}."]
        return [f"Finish with {finish}"]

    def _outlasting(self) -> list[Step]:
        """The steps whose latest attempt has ended, and has left work running."""
        steps = self._trace.steps
        at_work = (steps[order - 1] for order in self._trace.journal.at_work() if order <= len(steps))
        return [step for step in at_work if any(last.end for last in (step.undos or step.attempts)[-1:])]


def _name(text: str) -> str:
    return bold(clip_name(text, 60))


def _listed(heading: str, steps: Sequence[Step]) -> str:
    """A sentence that names the first few steps, and counts the rest. Nothing if there are none."""
    names, more = [], len(steps)
    for name, times in list(Counter(step.name for step in steps).items())[:_NAMES_LISTED]:
        first = next(step for step in steps if step.name == name)
        names.append(bold(label(first, 60) if times == 1 else f"{clip_name(name, 60)} ×{times:,}"))
        more -= times
    return f" {heading} {', '.join(names)}{f' and {more:,} more' if more else ''}." if steps else ""
