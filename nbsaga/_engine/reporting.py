"""What a run tells its user when it ends: notes, the log and warnings."""

import inspect
import logging
import warnings
from collections.abc import Iterable, Iterator
from types import CodeType

from nbsaga._engine.execution import Execution, current_run
from nbsaga._engine.faults import FaultPlan, explain_unmatched
from nbsaga._engine.journal import Event
from nbsaga._engine.state import Cell, StepState

NOTE_START = "nbsaga: "
log = logging.getLogger("nbsaga")

# No line shows an output.
_LINES = {
    "run_started": (logging.DEBUG, "it has started"),
    "attempt_started": (logging.DEBUG, "attempt {attempt} of {step} has started"),
    "attempt_ok": (logging.DEBUG, "attempt {attempt} of {step} has returned"),
    "attempt_error": (logging.DEBUG, "attempt {attempt} of {step} failed: {detail}"),
    "attempt_timeout": (logging.DEBUG, "attempt {attempt} of {step} failed: {detail}"),
    "attempt_cancelled": (logging.DEBUG, "attempt {attempt} of {step} was cancelled"),
    "undo_done": (logging.INFO, "{step} is done"),
    "undo_failed": (logging.INFO, "{step} failed, and is still owed: {detail}"),
    "undo_cancelled": (logging.INFO, "{step} was stopped, and is still owed"),
    "undo_blocked": (logging.INFO, "{step} cannot start while its work still runs or is stuck"),
    "undo_skipped": (logging.INFO, "{step} was skipped"),
    "scope_failed": (logging.INFO, "the scope {detail[1]!r} failed: {detail[0]}"),
    "committed": (logging.INFO, "its steps so far are committed"),
    "cell_undone": (logging.INFO, "the cell {detail!r} is undone"),
    "run_left_open": (logging.INFO, "it is open"),
    "close_failed": (logging.INFO, "closing what it entered raised {detail}"),
    "recovered": (logging.INFO, "it goes on in this process"),
}


def list_steps(steps: Iterable[StepState]) -> str:
    names = [repr(step.name) + (f" #{step.occurrence}" if step.occurrence > 1 else "") for step in steps]
    return ", ".join(names[:10]) + (f" and {len(names) - 10:,} more" if len(names) > 10 else "")


def how_it_ended(run: Execution) -> str:
    subject = _subject(run)
    if run.outcome == "complete":
        return f"{subject} is complete."
    if run.outcome == "open":
        return f"{subject} is open. To end it, call its finish() or rollback()."
    if run.outcome == "failed" and run.commits:
        return f"{subject} failed after a commit. The steps before that are kept, and later ones are undone."
    if run.outcome == "failed":
        return f"{subject} failed, and no started step had an undo."
    if run.outcome != "stuck":
        skipped = [step for step in run.steps if step.skipped]
        given_up = f", but for the undos that were skipped: {list_steps(skipped)}" if skipped else ""
        return f"{subject} was rolled back{given_up}."
    cell = _stuck_cell(run)
    owed = [step for step in reversed(run.steps[0 if cell is None else cell[1].first_step :]) if step.owed]
    failed = list(run.failed_undos().items())[:3]
    describe = run.describer.error
    reasons = [f"{step.title('undo')} failed ({describe(error, step.sensitive)})" for step, error in failed]
    reasons += [f"{step.title()} is still running" for step in reversed(run.steps) if step.still_running][:3]
    reasons += [f"{_subject(inner)}, which it ran, is stuck" for inner in run.stuck_inside()][:3]
    finish, skip_all = (f"{handle_of(run)}.{call_to_go_on(how, run)}" for how in ("", 'skip="*"'))
    if run.walk.is_held_back:
        return (
            f"{subject} is stuck, and no undo ran: something already exists, and a complete run of this saga came "
            f"before, so the undos of {list_steps(owed)} could remove that run's work. To undo anyway: {finish}. "
            f"To leave all as it is: {skip_all}"
        )
    if run.store_error is not None:
        reasons, finish = ["its journal could not be stored"], "connect again, and call db.recover(saga)"
    elif run.storage is not None:
        finish += f", or in any process db.get(saga, {run.journal.run_id!r}).rollback()"
    return (
        f"{subject} is stuck: {'; '.join(reasons) or 'its rollback was stopped'}. "
        f"Undos owed: {list_steps(owed) or 'none of its own'}. To finish: {finish}"
    )


def handle_of(run: Execution) -> str:
    """The expression by which its user reaches the run."""
    return run.variable or f"nbsaga.history[{run.journal.run_id!r}]"


def call_to_go_on(argument: str = "", run: Execution | None = None) -> str:
    """The call that takes up the walk of this run, or the running handler's, and spares earlier cells."""
    run = run or current_run()
    cell = None if run is None else _stuck_cell(run)
    return f"rollback({', '.join(filter(None, [cell and f'to={cell[0]!r}', argument]))})"


def _stuck_cell(run: Execution) -> tuple[str, Cell] | None:
    """The cell to whose start an open run is going back, or will be if a scope in it is stuck."""
    name = run.scope.name if run.goes_forward else run.walk.back_to or ""
    cell = (run.cells or {}).get(name)
    return None if cell is None or cell.first_step < run.committed else (name, cell)


def _subject(run: Execution) -> str:
    return f"run {run.journal.run_id!r} of saga {run.definition.name!r}"


def log_event(run: Execution, event: Event) -> None:
    if event.name == "run_ended" and run.store_error is not None:
        log.info("%s has stopped here, and its record is left for a recovery.", _subject(run))
    elif event.name == "run_ended":
        # A stuck run's line is an error, from `report_end`.
        if log.isEnabledFor(logging.INFO) and not (run.outcome == "stuck" and run.walk.is_wanted):
            cause = "" if run.error is None else f" Its error: {run.describer.error(run.error)}"
            log.info("%s%s", how_it_ended(run), cause)
    elif event.name in _LINES and log.isEnabledFor((line := _LINES[event.name])[0]):
        step = run.steps[event.step - 1] if event.step else None
        title = step and step.title(event.phase or "do") + (f" #{step.occurrence}" * (step.occurrence > 1))
        text = line[1].format(step=title, attempt=event.attempt, detail=event.detail)
        log.log(line[0], "%s: %s", _subject(run), text)


def report_end(run: Execution) -> None:
    if run.quiet or run.journal.is_replaying:
        return
    if run.outcome == "stuck" and run.walk.is_wanted and not run.walk.will_be_taken_up:
        log.error("%s", how_it_ended(run))
    if run.faults is not None:
        _warn_of_unmatched_faults(run, run.faults)


def report_exit(run: Execution) -> None:
    """A durable run's undos are safe in its database."""
    owed = [step for step in reversed(run.steps) if step.owed]
    if owed and run.outcome != "complete" and run.storage is None:
        log.error(
            "the process exits while %s is %s. Undos owed: %s.", _subject(run), run.status, list_steps(owed)
        )


def inner_run_is_stuck(title: str, inner: Execution) -> RuntimeError:
    error = RuntimeError(f"{title} ran a saga that could not be rolled back: {how_it_ended(inner)}")
    error.__cause__ = inner.error
    return error


def global_was_rebound(run: Execution, step: StepState, names: list[str]) -> RuntimeError:
    return RuntimeError(
        f"{step.title('undo')} was not run: it reads {', '.join(map(repr, names))}, where it might find another "
        "value than its step's, and undo the wrong thing. If that was rebound, restore it and call "
        f"run.{call_to_go_on(run=run)}. Or add replace={{...}}. "
        "With force=True it runs all the same, on today's globals."
    )


def undo_is_in_doubt(run: Execution, step: StepState) -> RuntimeError:
    return RuntimeError(
        f"{step.title('undo')} was not run: {step.doubt}. To finish this run, use "
        f"run.{call_to_go_on('replace={...}', run)} or skip=.... With force=True it runs all the same."
    )


def _warn_of_unmatched_faults(run: Execution, plan: FaultPlan) -> None:
    unfired = plan.unfired
    # A cell that failed may not have come to the step, and its code is not at hand.
    if not unfired or run.interruption is not None or (run.cells is not None and run.error is not None):
        return
    started = dict.fromkeys(step.name for step in run.steps)
    # A name in the workflow's code is a step that this run did not reach, not a misspelling.
    code = getattr(inspect.unwrap(run.definition.workflow), "__code__", None)
    written = set(literals_of(code)) if code and run.outcome != "complete" else set()
    for fault in unfired:
        if fault.step not in written and not any(map(fault.matches, started)):
            warnings.warn_explicit(
                explain_unmatched(fault, started), UserWarning, f"<saga {run.definition.name}>", 0, "nbsaga"
            )


def literals_of(code: CodeType) -> Iterator[object]:
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from literals_of(constant)
        else:
            yield from constant if isinstance(constant, tuple) else [constant]
