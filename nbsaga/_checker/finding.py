"""One cause of trouble, told in plain words."""

from dataclasses import dataclass
from typing import Any

from nbsaga._checker.causes import CAUSES
from nbsaga._checker.diff import Diff
from nbsaga._checker.judge import FindingKind, Verdict
from nbsaga._checker.options import Options
from nbsaga._checker.source import Place, place_of, place_raised, reproduction, written
from nbsaga._checker.targets import FaultSet, simplified, struck_by
from nbsaga._checker.trial import Lab, Trial
from nbsaga._engine import Fault, StepState, nanoseconds
from nbsaga._run import Run
from nbsaga._views.markup import clip, duration_text

WHAT_BEFALLS = {
    "error": "fails before it takes effect",
    "lost-reply": "takes effect but its reply is lost",
    "partial": "fails halfway",
    "timeout": "times out before it takes effect",
    "late": "times out but takes effect later",
    "slow": "is slow",
}


@dataclass(frozen=True, repr=False, eq=False)
class Finding:
    """One cause of trouble that `check` found.

    kind       "stuck", "leftover", "diverged", "clobbered", "invariant" or "hang"
    faults     a smallest set of faults that shows it, for `saga.run(..., faults=finding.faults)`
    run        the run that showed it; its world has been cleaned up
    diff       how the state differs from what it should be; false if it does not
    step       the name of the step to mend, if there is one
    title      what is wrong, in a few words
    sentence   what happens, and when
    location   the file and line of the code to mend
    reproduce  code that shows it again
    fix        the usual fix
    """

    kind: FindingKind
    faults: FaultSet
    run: Run[Any]
    diff: Diff
    step: str | None
    title: str
    reproduce: str
    sentence: str
    _cause: str
    _code: str
    _place: Place | None
    _other_steps: list[str]

    @property
    def location(self) -> str | None:
        """The file and line of the code to mend, if it is known."""
        return self._place and str(self._place)

    @property
    def fix(self) -> str:
        """The usual way to mend this cause."""
        if self.kind != "stuck" and self.diff.order_only:
            fix = (
                self._usual_fix
                if self.kind == "diverged"
                else "Have the undo put each item back in its place."
            )
            return f"Only the order differs. If that does not matter, sort in `observe`. If it does: {fix}"
        if self.kind != "stuck" and self.diff.rounding_only:
            return "Only the last digits of floats differ. Use integers or `Decimal`, or round in `observe`."
        return self._usual_fix

    @property
    def _usual_fix(self) -> str:
        return CAUSES[self._cause].fix.format(accept=written(self.faults))

    def __repr__(self) -> str:
        return f"<Finding {self.kind}: {self.title}>"

    def __str__(self) -> str:
        from nbsaga._checker.report_text import finding_text

        return finding_text(self)

    def _repr_html_(self) -> str:
        from nbsaga._checker.report_html import finding_view

        return finding_view(self)


def place_to_mend(options: Options, trial: Trial, verdict: Verdict) -> Place | None:
    code, step = CAUSES[verdict.cause].code, verdict.step
    if code == "invariant":
        return (trial.violation and place_raised(trial.violation)) or place_of(options.invariant)
    if code == "workflow" or step is None:
        return place_of(options.saga._definition.workflow)
    if code == "action":
        return place_of(step.action.function) if step.kind == "do" else None
    return place_of(step.undo and step.undo.function)


def _code_to_show(options: Options, trial: Trial, verdict: Verdict) -> tuple[str, Place | None]:
    """With `rollback=path.unlink`, what there is to mend is in the workflow."""
    place, workflow = place_to_mend(options, trial, verdict), place_of(options.saga._definition.workflow)
    if place is None or (place.is_in_a_library and workflow is not None and not workflow.is_in_a_library):
        return "workflow", workflow
    return CAUSES[verdict.cause].code, place


def make_finding(
    options: Options, lab: Lab, trial: Trial, verdict: Verdict, number: int, other_steps: list[str]
) -> Finding:
    faults = simplified(trial.faults, trial.execution)
    step = verdict.step
    consequence, ends_in_the_diff = _consequence(options, trial, verdict)
    diff = _diff(lab, trial, verdict)
    title = CAUSES[verdict.cause].title
    if verdict.kind == "leftover" and (diff.order_only or diff.rounding_only):
        title = (
            f"The rollback restores the state, apart from {'its order' if diff.order_only else 'rounding'}"
        )
    title = title.format(step=_name(trial, step) if step else "a step")
    return Finding(
        verdict.kind,
        faults,
        trial.run,
        diff,
        None if step is None else step.name,
        title[0].upper() + title[1:],
        reproduction(
            options, faults, number, twice=trial.first is not None, resumed=trial.execution.walk_was_asked_for
        ),
        f"{_condition(trial)}, {consequence}{diff.summary() if ends_in_the_diff else ''}.",
        verdict.cause,
        *_code_to_show(options, trial, verdict),
        other_steps,
    )


def _diff(lab: Lab, trial: Trial, verdict: Verdict) -> Diff:
    if trial.hang is not None:
        return lab.diff(None, None, ("", ""), trial)
    if verdict.expected is not None:
        return lab.diff(verdict.expected.state, trial.state, ("should be", "is"), trial, verdict.expected)
    if trial.first is not None:
        labels = "after the first run", "after the second"
        return lab.diff(trial.before, trial.state, labels, trial, trial.first)
    after = "after the rollback" if trial.status == "rolled_back" else "after the run"
    return lab.diff(trial.before, trial.state, ("before the run", after), trial)


def _name(trial: Trial, step: StepState) -> str:
    is_repeated = any(other.occurrence > 1 and other.name == step.name for other in trial.execution.steps)
    return repr(clip(step.name, 60)) + (f" #{step.occurrence}" if is_repeated else "")


def _condition(trial: Trial) -> str:
    if trial.first is not None:
        failed = [step for step in trial.execution.failures if step.action.error is trial.run.error]
        error = trial.run.error and first_line(trial.execution.describer.error(trial.run.error))
        failure = f" and {_name(trial, failed[0]) if failed else 'it'} fails ({error})"
        return f"If the saga is run a second time{failure if error and not trial.hang else ''}"
    clauses = [_clause(trial, fault, trial.faults[:place]) for place, fault in enumerate(trial.faults)]
    return f"If {', and then '.join(clauses)}" if clauses else "Even when nothing fails"


def _clause(trial: Trial, fault: Fault, earlier: FaultSet) -> str:
    step = struck_by(fault, trial.execution)
    subject = repr(fault.step) if step is None or fault.occurrence is None else _name(trial, step)
    if step is not None and step.kind == "wait" and fault.phase == "do":
        return f"the event for {subject} {'is slow to come' if fault.kind == 'slow' else 'never comes'}"
    subject = f"the undo of {subject}" if fault.phase == "undo" else subject
    target = fault.step, fault.occurrence, fault.phase
    if any((other.step, other.occurrence, other.phase) == target for other in earlier):
        subject = "its retry" if fault.times else "every retry"
    elif fault.occurrence is None:
        subject = f"every use of {subject}"
    elif fault.times is not None:
        subject = f"{'the first attempt' if fault.times == 1 else f'attempt {fault.times}'} of {subject}"
    elif step is not None and step.call(fault.phase).policy.retries.limit:
        subject = f"every attempt of {subject}"
    if fault.delay is not None:
        return f"{subject} takes {duration_text(nanoseconds(fault.delay, 'the delay'))} longer"
    return f"{subject} {WHAT_BEFALLS[fault.kind]}" + ("" if fault.point is None else f" (at {fault.point!r})")


def _consequence(options: Options, trial: Trial, verdict: Verdict) -> tuple[str, bool]:
    """The words, and whether the state's difference is to follow them."""
    name = "a step" if verdict.step is None else _name(trial, verdict.step)
    if verdict.kind == "leftover":
        ending = "fails" if trial.status == "failed" else "rolls back"
        return f"the saga {ending}{' once it is resumed' * trial.execution.walk_was_asked_for}, but ", True
    if verdict.kind == "diverged":
        return "the saga completes, but ", True
    if verdict.kind == "clobbered":
        return "the rollback undoes what the first run did: ", True
    if verdict.kind == "stuck":
        return _stuck(trial, verdict.step, name), False
    if verdict.kind == "invariant":
        message = "" if trial.execution.has_secrets else first_line(str(trial.violation))
        ending = {"complete": "completes", "failed": "fails"}.get(trial.status, "rolls back")
        return f"the saga {ending}, but the invariant fails{f': {message}' if message else ''}", False
    if verdict.cause == "endless":
        return f"the workflow starts {name.partition(' #')[0]} again and again, without end", False
    who = {"do-hangs": name, "undo-hangs": f"the undo of {name}"}.get(verdict.cause, "the workflow")
    return f"{who} makes no progress for {duration_text(round(options.hang_after * 1e9))}", False


def _stuck(trial: Trial, step: StepState | None, name: str) -> str:
    if step is not None and step.undo is not None and step.undo.error is not None:
        error = first_line(trial.execution.describer.error(step.undo.error, step.sensitive))
        trouble = f"the undo of {name} fails too ({error})"
    else:
        trouble = f"{name} keeps running"
    owed = [other for other in reversed(trial.execution.steps) if other.owed and other is not step]
    if not owed:
        return f"{trouble}, and the rollback is stuck"
    names = [_name(trial, other) for other in owed[:4]] + [f"{len(owed) - 4:,} more"] * (len(owed) > 4)
    listed = " and ".join(filter(None, [", ".join(names[:-1]), names[-1]]))
    return f"{trouble}. The rollback is stuck, and {listed} {'is' if len(owed) == 1 else 'are'} never undone"


def first_line(text: str) -> str:
    return clip(text.partition("\n")[0].rstrip("."), 200)
