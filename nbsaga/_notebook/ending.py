"""Which error, if any, stops a cell whose run has ended."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager

from nbsaga._engine import NOTE_START, Execution, causes, how_it_ended, is_injected, list_steps, replace_note
from nbsaga._notebook.redaction import redacted
from nbsaga._run import Run


@contextmanager
def said_once(execution: Execution) -> Iterator[None]:
    """A cell or a panel itself says that the run is stuck, or could not be stored. The user's log handlers hear too."""

    def is_news(record: logging.LogRecord) -> bool:
        if record.name != "nbsaga":
            return True
        if execution.store_error is not None and execution.store_error in (record.args or ()):
            return False
        return execution.outcome != "stuck" or record.getMessage() != how_it_ended(execution)

    stderr = logging.lastResort or logging.NullHandler()
    stderr.addFilter(is_news)
    try:
        yield
    finally:
        stderr.removeFilter(is_news)


def raise_real_failure(run: Run[object], *, only_of_undos: bool) -> None:
    """Raise an undo's own error, or else the workflow's, unless injected faults account for all of it."""
    execution = run._whole("has no error")
    if (error := run.error) is None:
        return
    # Only a stuck run has any, and looking for them takes as long as an open run is.
    undo_errors = execution.failed_undos() if run.status == "stuck" else {}
    # A slip in an `except` or `finally` block is real, whatever was being handled.
    real = [each for each in undo_errors.items() if not is_injected(each[1], context=False)]
    if real:
        step, error = real[0][0], _following(real[0][1], error)
        replace_note(error, NOTE_START, f"{NOTE_START}raised by the undo of {list_steps([step])}.")
    elif only_of_undos or (is_injected(error, context=False) and (undo_errors or run.status != "stuck")):
        return
    elif execution.walk.is_held_back:
        # The timeline says so too, but a long traceback pushes that out of sight.
        replace_note(error, NOTE_START, NOTE_START + how_it_ended(execution))
    raise redacted(error, [execution.describer]) if execution.has_secrets else error


def _following(failure: BaseException, original: BaseException) -> BaseException:
    """Chain the errors as Python would have, had the undo run in an `except` block."""
    if {*map(id, causes(failure))}.isdisjoint(map(id, causes(original))):
        earliest = failure
        for each in causes(failure):
            behind = earliest.__cause__ or (None if earliest.__suppress_context__ else earliest.__context__)
            earliest = each if each is behind else earliest
        # An error's class may be frozen.
        BaseException.__setattr__(earliest, "__context__", original)
        BaseException.__setattr__(earliest, "__suppress_context__", False)
    return failure
