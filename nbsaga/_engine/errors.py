"""The errors that nbsaga raises, and what it can tell about any error."""

from asyncio import CancelledError
from collections.abc import Iterable, Iterator

# What ends a program, and so rolls its runs back.
EXITS = (KeyboardInterrupt, SystemExit)
INTERRUPTIONS = (CancelledError, *EXITS)


class ConfigError(ValueError):
    """A saga, a step or a fault is set up wrongly. The message names the cause and the fix."""


class NonRetryableError(Exception):
    """Raise this in an action or a handler to skip the retries that are left."""


class StepTimeoutError(TimeoutError):
    """An attempt ran past its `timeout`, or an event did not come in time."""

    injected = False


class InjectedError(Exception):
    """The error that a `Fault` raises in place of a real one."""

    injected = True


class TerminatedError(Exception):
    """The run was ended from outside, by `run.terminate()`, or for starting too many steps."""


class UnknownOutcomeError(Exception):
    """The process died during this attempt of a durable run, so it may or may not have taken effect."""


class RecordedError(Exception):
    """Stands for an error of which only the record is left, such as one whose class is not imported."""


for _public in (
    ConfigError,
    NonRetryableError,
    StepTimeoutError,
    InjectedError,
    TerminatedError,
    UnknownOutcomeError,
    RecordedError,
):
    _public.__module__ = "nbsaga"


def causes(error: BaseException, *, context: bool = True) -> Iterator[BaseException]:
    """The error, then every error that it groups or that led to it, nearest first.

    Without `context`, an error that was only being handled at the time is not among them.
    """
    found = [error]
    seen = {id(error)}
    for each in found:
        yield each
        members = each.exceptions if isinstance(each, BaseExceptionGroup) else ()
        for cause in (*members, each.__cause__, each.__context__ if context else None):
            if cause is not None and id(cause) not in seen:
                seen.add(id(cause))
                found.append(cause)


def is_injected(error: BaseException, *, context: bool = True) -> bool:
    """Whether injected faults alone account for the error."""
    if isinstance(error, BaseExceptionGroup):
        return all(is_injected(member, context=context) for member in error.exceptions)
    return any(getattr(cause, "injected", False) is True for cause in causes(error, context=context))


def without_catcher(error: BaseException) -> BaseException:
    """Take the frame that has just caught the error off its traceback. It is noise, and would form a cycle."""
    return error.with_traceback(error.__traceback__ and error.__traceback__.tb_next)


def replace_note(error: BaseException, start: str, note: str) -> None:
    """Add a note in place of any that begins with `start`. Writing to `__dict__` suits frozen errors too."""
    kept = [old for old in getattr(error, "__notes__", ()) if not str(old).startswith(start)]
    error.__dict__["__notes__"] = [*kept, note]


def did_you_mean(word: object, choices: Iterable[str]) -> str:
    """A sentence that names the nearest choice, with a space before it, or "" if none is near."""
    import difflib

    folded = {choice.casefold(): choice for choice in choices}
    nearest = difflib.get_close_matches(str(word).casefold(), folded, n=1)
    return f" Did you mean {folded[nearest[0]]!r}?" if nearest else ""
