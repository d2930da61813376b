"""Mistakes in a workflow's own code that only a failure brings out."""

import dis
from collections.abc import Iterator
from types import CodeType

from nbsaga._checker.lab.trial import Trial
from nbsaga._checker.source import innermost, is_the_users
from nbsaga._engine import ConfigError, StepState

_SLIPS = (ConfigError, NameError, AttributeError, TypeError)
_SLIPS_OF_A_WORKFLOW = (LookupError, ArithmeticError)


def slip_in(trial: Trial) -> BaseException | None:
    """The error that ended the run, if it is one that no working code raises."""
    for error in _members(trial.run.error):
        if not getattr(error, "injected", False) and _is_a_slip(
            error, trial.step_that_raised(error), bool(trial.first)
        ):
            return error
    return None


def _is_a_slip(error: BaseException, step: StepState | None, is_second_run: bool) -> bool:
    """What a library raises, or code raises on purpose, is a failure. So is a fake service's `KeyError`.

    A second run may find gone what the first has used up, so less counts there.
    """
    if isinstance(error, NameError) or (step is None and isinstance(error, _SLIPS)):
        return True
    code = _code_that_tripped(error)
    if code is None or not isinstance(error, _SLIPS if step else _SLIPS_OF_A_WORKFLOW):
        return False
    if step is not None and code is getattr(innermost(step.action.function), "__code__", None):
        return True
    return not is_second_run and is_the_users(code.co_filename)


def may_lack_details(slip: BaseException, caught: BaseException | None, trial: Trial) -> bool:
    """An error that was made from its class has no `response` or the like, which may be all that is wrong."""
    if caught is None or not any(fault.error is type(caught) for fault in trial.faults):
        return False
    if isinstance(slip, LookupError):  # as from `error.args[1]`, or `reasons[error.errno]`
        return "tuple index" in str(slip) or str(slip) in ("None", repr(str(caught)))
    return isinstance(slip, _SLIPS) and (getattr(slip, "obj", None) is caught or "NoneType" in str(slip))


def _members(error: BaseException | None) -> Iterator[BaseException]:
    if isinstance(error, BaseExceptionGroup):
        for member in error.exceptions:
            yield from _members(member)
    elif error is not None:
        yield error


def _code_that_tripped(error: BaseException) -> CodeType | None:
    """The code in which the error arose, unless by a `raise` statement."""
    last = error.__traceback__
    while last is not None and last.tb_next is not None:
        last = last.tb_next
    if last is None:
        return None
    code = last.tb_frame.f_code
    return None if dis.opname[code.co_code[last.tb_lasti]] == "RAISE_VARARGS" else code
