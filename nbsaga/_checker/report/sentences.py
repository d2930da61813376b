"""What happened in a run that went wrong, in one sentence."""

from collections.abc import Iterable

from nbsaga._checker.judge.grouping import Verdict
from nbsaga._checker.lab.trial import FaultSet, Trial
from nbsaga._checker.options import Options, class_of
from nbsaga._checker.states import Diff
from nbsaga._engine import SECOND, Fault, StepState, nanoseconds
from nbsaga._views.markup import clip, duration_text

_MOST_NAMES = 6

WHAT_BEFALLS = {
    "error": "fails before it takes effect",
    "lost-reply": "takes effect but its reply is lost",
    "partial": "fails halfway",
    "timeout": "times out before it takes effect",
    "late": "times out but takes effect later",
    "slow": "is slow",
    "interrupt": "returns, and the run is then terminated",
}


def sentence(options: Options, trial: Trial, verdict: Verdict, diff: Diff) -> str:
    return f"{_condition(trial)}, {_consequence(options, trial, verdict, diff)}."


def listed(names: Iterable[str]) -> str:
    distinct = list(dict.fromkeys(names))
    more = f" and {len(distinct) - _MOST_NAMES:,} more" if len(distinct) > _MOST_NAMES else ""
    return ", ".join(repr(clip(name, 60)) for name in distinct[:_MOST_NAMES]) + more


def name_of(trial: Trial, step: StepState) -> str:
    is_repeated = trial.execution.occurrences.get(step.name, 0) > 1
    return repr(clip(step.name, 60)) + (f" #{step.occurrence}" if is_repeated else "")


def error_text(trial: Trial, error: BaseException, is_sensitive: bool = False) -> str:
    return _first_line(trial.execution.describer.error(error, is_sensitive))


def _condition(trial: Trial) -> str:
    clauses = [_clause(trial, fault, trial.faults[:place]) for place, fault in enumerate(trial.faults)]
    if trial.first is None:
        return f"If {', and then '.join(clauses)}" if clauses else "Even when nothing fails"
    error = trial.run.error
    if not clauses and error is not None and trial.hang is None:
        failed = trial.step_that_raised(error)
        clauses = [f"{name_of(trial, failed) if failed else 'it'} fails ({error_text(trial, error)})"]
    return " and ".join(["If the saga is run a second time", *clauses])


def _clause(trial: Trial, fault: Fault, earlier: FaultSet) -> str:
    step = trial.struck_by(fault)
    subject = repr(fault.step) if step is None or fault.occurrence is None else name_of(trial, step)
    if step is not None and step.kind == "wait" and fault.phase == "do" and fault.kind != "interrupt":
        return f"the event for {subject} {'is slow to come' if fault.kind == 'slow' else 'never comes'}"
    subject = f"the undo of {subject}" if fault.phase == "undo" else subject
    target = fault.step, fault.occurrence, fault.phase
    if any((other.step, other.occurrence, other.phase) == target for other in earlier):
        subject = "its retry" if fault.times or fault.kind == "interrupt" else "every retry"
    elif fault.occurrence is None and trial.execution.occurrences.get(fault.step, 0) > 1:
        subject = f"every use of {subject}"
    elif fault.times is not None:
        subject = f"{'the first attempt' if fault.times == 1 else f'attempt {fault.times}'} of {subject}"
    elif step is not None and step.call(fault.phase).policy.retries.limit and fault.kind != "interrupt":
        subject = f"every attempt of {subject}"
    if fault.delay is not None:
        return f"{subject} takes {duration_text(nanoseconds(fault.delay, 'the delay'))} longer"
    if fault.error is not None:
        when = "before it takes effect" if fault.kind == "error" else "after it has taken effect"
        return f"{subject} raises {class_of(fault.error).__name__} {when}"
    return f"{subject} {WHAT_BEFALLS[fault.kind]}" + ("" if fault.point is None else f" (at {fault.point!r})")


def _consequence(options: Options, trial: Trial, verdict: Verdict, diff: Diff) -> str:
    name = "a step" if verdict.step is None else name_of(trial, verdict.step)
    ending = {"complete": "completes", "failed": "fails", "stuck": "gets stuck"}.get(
        trial.status, "rolls back"
    )
    ending = f"the saga {ending}{' once it is resumed' * trial.resumed}"
    but = "and" if trial.status == "stuck" else "but"
    if verdict.cause == "clobbers":
        return f"the rollback undoes what the first run did: {diff.summary()}"
    if verdict.kind in ("leftover", "diverged", "clobbered"):
        return f"{ending}{' after its commit' * trial.has_committed}, {but} {diff.summary()}"
    if verdict.slip is not None:
        return f"the workflow's own code raises {error_text(trial, verdict.slip)}"
    if verdict.kind == "stuck":
        return _stuck(trial, verdict.step, name)
    if verdict.kind == "invariant":
        message = "" if trial.execution.has_secrets else _first_line(str(trial.violation))
        return f"{ending}, but the invariant fails{f': {message}' if message else ''}"
    if verdict.cause == "endless":
        return f"the workflow starts {name.partition(' #')[0]} again and again, without end"
    who = {"do-hangs": name, "undo-hangs": f"the undo of {name}"}.get(verdict.cause, "the workflow")
    return f"{who} makes no progress for {duration_text(round(options.hang_after * SECOND))}"


def _stuck(trial: Trial, step: StepState | None, name: str) -> str:
    if step is not None and step.undo is not None and step.undo.error is not None:
        too = "" if trial.execution.interruption else " too"
        trouble = f"the undo of {name} fails{too} ({error_text(trial, step.undo.error, step.sensitive)})"
    else:
        trouble = f"{name} keeps running"
    owed = [other for other in reversed(trial.execution.steps) if other.owed and other is not step]
    if not owed:
        return f"{trouble}, and the rollback is stuck"
    names = [name_of(trial, other) for other in owed[:4]] + [f"{len(owed) - 4:,} more"] * (len(owed) > 4)
    listed = " and ".join(filter(None, [", ".join(names[:-1]), names[-1]]))
    return f"{trouble}. The rollback is stuck, and {listed} {'is' if len(owed) == 1 else 'are'} never undone"


def _first_line(text: str) -> str:
    return clip(text.partition("\n")[0].rstrip("."), 200)
