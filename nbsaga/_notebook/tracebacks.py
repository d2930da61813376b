"""Tracebacks that pass through nbsaga, cut down to the user's own frames. Any other is left as it is.

`_render_traceback_` would not do: IPython ignores it for exception groups and syntax errors, and the engine,
which raises in ordinary cells too, knows nothing of IPython.
"""

from __future__ import annotations

import sys
import traceback
from collections.abc import Callable, Iterator
from types import FrameType, TracebackType
from typing import TYPE_CHECKING, Any

from IPython.core.error import UsageError

from nbsaga._engine import Execution, causes, replace_note
from nbsaga._notebook.cell import explain_local
from nbsaga._notebook.redaction import redacted

if TYPE_CHECKING:
    from IPython.core.interactiveshell import InteractiveShell

# What nbsaga goes through on its way to the user's code.
_PLUMBING = frozenset({"ast", "asyncio", "concurrent", "contextlib", "IPython", "nest_asyncio2"})


class TidyTracebacks:
    """Stands in front of a shell's `showtraceback`."""

    def __init__(self, shell: InteractiveShell) -> None:
        self._shell = shell
        self._show: Callable[..., None] = shell.showtraceback
        self._last_had_secrets = False

    def __call__(self, exc_tuple: Any = None, *args: Any, **options: Any) -> None:
        error = exc_tuple[1] if exc_tuple else sys.exception()
        # With no error, this is %tb, which shows the last one again.
        self._last_had_secrets &= error is None
        frames = [] if error is None else [frame for each in causes(error) for frame in _frames(each)]
        if error is not None and (ours := [frame for frame in frames if _package(frame) == "nbsaga"]):
            error = self._tidied(error, ours)
            if type(error) is not UsageError and any(
                isinstance(e, BaseExceptionGroup) for e in causes(error)
            ):
                self._show_group(error)
                return
            exc_tuple, args = (type(error), error, error.__traceback__), args[:1]
            options["tb_offset"] = 0
        formatter = self._shell.InteractiveTB
        shows_variables = formatter.include_vars
        formatter.include_vars = shows_variables and not self._last_had_secrets
        try:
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

    def _show_group(self, error: BaseException) -> None:
        """IPython would print a group to stderr, and leave the cell without an error output."""
        self._shell._get_exc_info((type(error), error, error.__traceback__))  # remembers it for %debug
        self._shell._showtraceback(
            type(error), error, "".join(traceback.format_exception(error)).splitlines()
        )


def _prune(error: BaseException) -> None:
    kept: list[tuple[FrameType, int, int]] = []
    is_inside = False
    entry = error.__traceback__
    while entry is not None:
        frame = entry.tb_frame
        if frame.f_code.co_qualname.startswith("SagaMagics."):
            # So far there is only the call into which IPython turned the cell, and magics such as %%time.
            kept = [
                old for old in kept if old[0].f_code.co_name != "<module>" and _package(old[0]) != "IPython"
            ]
        is_inside = _package(frame) == "nbsaga" or (is_inside and _package(frame) in _PLUMBING)
        if not is_inside and frame.f_code.co_qualname != "InteractiveShell.run_code":
            kept.append((frame, entry.tb_lasti, entry.tb_lineno))
        entry = entry.tb_next
    for place in reversed(kept):
        entry = TracebackType(entry, *place)
    BaseException.with_traceback(error, entry)


def _frames(error: BaseException) -> Iterator[FrameType]:
    return (frame for frame, _ in traceback.walk_tb(error.__traceback__))


def _package(frame: FrameType) -> str:
    return str(frame.f_globals.get("__name__")).partition(".")[0]
