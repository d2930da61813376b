"""Mistakes in a workflow's own code that only a failure brings out."""

import dis
from collections.abc import Iterator

from nbsaga._checker.lab.trial import Trial
from nbsaga._checker.source import innermost
from nbsaga._engine import ConfigError, StepState

_SLIPS = (ConfigError, NameError, AttributeError, TypeError)


def slip_in(trial: Trial) -> BaseException | None:
    """The error that ended the run, if it is one that no working code raises."""
    for error in _members(trial.run.error):
        if isinstance(error, _SLIPS) and not getattr(error, "injected", False):
            step = next((step for step in trial.execution.failures if step.action.error is error), None)
            if step is None or isinstance(error, NameError) or _is_in_the_action_itself(error, step):
                return error
    return None


def may_lack_details(slip: BaseException, caught: BaseException | None, trial: Trial) -> bool:
    """An error that was made from its class has no `response` or the like, which may be all that is wrong."""
    is_made = isinstance(slip, _SLIPS) and any(fault.error is type(caught) for fault in trial.faults)
    return is_made and (getattr(slip, "obj", None) is caught or "NoneType" in str(slip))


def _members(error: BaseException | None) -> Iterator[BaseException]:
    if isinstance(error, BaseExceptionGroup):
        for member in error.exceptions:
            yield from _members(member)
    elif error is not None:
        yield error


def _is_in_the_action_itself(error: BaseException, step: StepState) -> bool:
    """What a service raises, or the action raises on purpose, is a failure of the step."""
    last = error.__traceback__
    while last is not None and last.tb_next is not None:
        last = last.tb_next
    code = getattr(innermost(step.action.function), "__code__", None)
    if last is None or code is None or last.tb_frame.f_code is not code:
        return False
    return dis.opname[code.co_code[last.tb_lasti]] != "RAISE_VARARGS"
