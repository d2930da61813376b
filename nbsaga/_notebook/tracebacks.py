"""Tracebacks that pass through nbsaga, cut down to the user's own frames. Any other is left as it is.

`_render_traceback_` would not do: IPython ignores it for exception groups and syntax errors, and the engine,
which raises in ordinary cells too, knows nothing of IPython.
"""

import sys
import traceback
from collections.abc import Callable, Iterator
from types import FrameType, TracebackType
from typing import Any

from IPython import version_info
from IPython.core.error import UsageError
from IPython.core.interactiveshell import InteractiveShell

from nbsaga._engine import Execution, causes, replace_note
from nbsaga._notebook.cell import explain_local
from nbsaga._notebook.redaction import redacted

# What nbsaga goes through on its way to the user's code.
_PLUMBING = frozenset({"ast", "asyncio", "concurrent", "contextlib", "IPython", "nest_asyncio2"})


class TidyTracebacks:
    """Stands in front of a shell's `showtraceback`."""

    def __init__(self, shell: InteractiveShell) -> None:
        self._shell = shell
        self._show: Callable[..., None] = shell.showtraceback
        self._last_had_secrets = False
        shell.showtraceback = self  # type: ignore[method-assign]

    def step_aside(self) -> None:
        if vars(self._shell).get("showtraceback") is self:
            self._shell.showtraceback = self._show

    def __call__(self, exc_tuple: Any = None, *args: Any, **options: Any) -> None:
        error = exc_tuple[1] if exc_tuple else sys.exception()
        # With no error, this is %tb, which shows the last one again.
        self._last_had_secrets &= error is None
        frames = [] if error is None else [frame for each in causes(error) for frame in _frames(each)]
        ours = [frame for frame in frames if _package(frame) == "nbsaga"]
        if error is not None and ours:
            error = self._tidied(error, ours)
            exc_tuple, args = (type(error), error, error.__traceback__), args[:1]
            options["tb_offset"] = 0
        formatter = self._shell.InteractiveTB
        shows_variables = formatter.include_vars
        formatter.include_vars = shows_variables and not self._last_had_secrets
        try:
            if error is not None and ours and (lines := self._mended(error)):
                self._shell._get_exc_info(exc_tuple)  # remembers it for %debug
                self._shell._showtraceback(type(error), error, lines)
            else:
                self._show(exc_tuple, *args, **options)
        finally:
            formatter.include_vars = shows_variables

    def _tidied(self, error: BaseException, ours: list[FrameType]) -> BaseException:
        variables = [value for frame in ours for value in frame.f_locals.values()]
        runs = {value for value in variables if issubclass(type(value), Execution)}
        describers = [run.describer for run in runs if run.has_secrets]
        self._last_had_secrets = bool(describers)
        for each in causes(error):
            _prune(each)
            frames = list(_frames(each))
            if frames and (note := explain_local(each, frames[-1].f_code)):
                replace_note(each, note, note)
        return redacted(error, describers) if describers else error

    def _mended(self, error: BaseException) -> list[str]:
        """The traceback, where IPython's own would not do."""
        if any(isinstance(each, BaseExceptionGroup) for each in causes(error)):
            # IPython would print a group to stderr, and leave the cell without an error output.
            return "".join(traceback.format_exception(error)).splitlines()
        notes = getattr(error, "__notes__", None)
        if notes and version_info < (8, 15) and type(error) is not UsageError:
            # It would leave out the notes, which say how the rollback ended.
            render = self._shell.InteractiveTB.structured_traceback
            return [*render(type(error), error, error.__traceback__, tb_offset=0), *map(str, notes)]
        return []


def _prune(error: BaseException) -> None:
    kept: list[tuple[FrameType, int, int]] = []
    is_inside = False
    entry = error.__traceback__
    while entry is not None:
        frame = entry.tb_frame
        if frame.f_code.co_qualname.startswith("SagaMagics."):
            # So far there is only the call into which IPython turned the cell, and magics such as %%time.
            kept = [old for old in kept if not _is_of_the_shell(old[0])]
        is_inside = _package(frame) == "nbsaga" or (is_inside and _package(frame) in _PLUMBING)
        if not is_inside and frame.f_code.co_qualname != "InteractiveShell.run_code":
            kept.append((frame, entry.tb_lasti, entry.tb_lineno))
        entry = entry.tb_next
    for place in reversed(kept):
        entry = TracebackType(entry, *place)
    BaseException.with_traceback(error, entry)


def _is_of_the_shell(frame: FrameType) -> bool:
    is_a_cell = frame.f_code.co_name.startswith(("<module>", "<cell line"))
    return is_a_cell or _package(frame) in ("IPython", "decorator")


def _frames(error: BaseException) -> Iterator[FrameType]:
    return (frame for frame, _ in traceback.walk_tb(error.__traceback__))


def _package(frame: FrameType) -> str:
    return str(frame.f_globals.get("__name__")).partition(".")[0]
