"""What a run tells its user when it ends: notes, the log and warnings."""

from __future__ import annotations

import inspect
import logging
import warnings
from collections.abc import Iterable, Iterator
from types import CodeType
from typing import TYPE_CHECKING

from nbsaga._engine.faults import FaultPlan, explain_unmatched

if TYPE_CHECKING:
    from nbsaga._engine.action import Action
    from nbsaga._engine.state import RunState

NOTE_START = "nbsaga: "
log = logging.getLogger("nbsaga")


def list_steps(steps: Iterable[Action]) -> str:
    names = [repr(step.name) + (f" #{step.occurrence}" if step.occurrence > 1 else "") for step in steps]
    return ", ".join(names[:10]) + (f" and {len(names) - 10:,} more" if len(names) > 10 else "")


def how_it_ended(run: RunState) -> str:
    subject = f"run {run.journal.run_id!r} of saga {run.definition.name!r}"
    if run.outcome == "failed":
        return f"{subject} failed, and no started step had an undo."
    if run.outcome != "stuck":
        skipped = [step for step in run.steps if step.skipped]
        given_up = f", but for the undos that were skipped: {list_steps(skipped)}" if skipped else ""
        return f"{subject} was rolled back{given_up}."
    owed = [step for step in reversed(run.steps) if step.owed]
    failed = list(run.failed_undos().items())[:3]
    reasons = [f"{undo.title} failed ({undo.describe(error)})" for undo, error in failed]
    reasons += [f"{step.title} is still running" for step in reversed(run.steps) if step.strays][:3]
    finish = f"nbsaga.history[{run.journal.run_id!r}].rollback()"
    if run.store_error is not None:
        reasons, finish = ["its journal could not be stored"], "connect again, and call db.recover(saga)"
    return (
        f"{subject} is stuck: {'; '.join(reasons) or 'its rollback was stopped'}. "
        f"Undos owed: {list_steps(owed)}. To finish: {finish}"
    )


def log_stuck(run: RunState) -> None:
    log.error("%s", how_it_ended(run))


def log_failed_close(run: RunState, error: BaseException) -> None:
    text = run.describer.error(error)
    log.error("run %r could not close what it entered: %s", run.journal.run_id, text)


def warn_of_unmatched_faults(run: RunState, plan: FaultPlan) -> None:
    unfired = plan.unfired
    if not unfired or run.interruption is not None:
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
