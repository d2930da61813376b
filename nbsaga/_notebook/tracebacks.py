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

from nbsaga._engine.errors import causes, replace_note
from nbsaga._engine.state import RunState
from nbsaga._notebook.cell import explain_local
from nbsaga._notebook.redaction import redacted

if TYPE_CHECKING:
    from IPython.core.interactiveshell import InteractiveShell

# What nbsaga goes through on its way to the user's code.
_PLUMBING = frozenset({"ast", "asyncio", "concurrent", "contextlib", "IPython", "nest_asyncio2"})


def tidy_tracebacks(shell: InteractiveShell) -> None:
    """Stand in front of the shell's `showtraceback`."""
    show: Callable[..., None] = shell.showtraceback

    def showtraceback(exc_tuple: Any = None, *args: Any, **options: Any) -> None:
        error = exc_tuple[1] if exc_tuple else sys.exception()
        frames = [] if error is None else [frame for each in causes(error) for frame in _frames(each)]
        ours = [frame for frame in frames if _package(frame) == "nbsaga"]
        if error is None or not ours or args:
            show(exc_tuple, *args, **options)
        else:
            _show_tidily(shell, show, error, ours, options)

    shell.showtraceback = showtraceback  # type: ignore[method-assign]


def _show_tidily(
    shell: InteractiveShell,
    show: Callable[..., None],
    error: BaseException,
    ours: list[FrameType],
    options: dict[str, Any],
) -> None:
    runs = {value for frame in ours for value in frame.f_locals.values() if issubclass(type(value), RunState)}
    describers = [run.describer for run in runs if run.has_secrets]
    for each in causes(error):
        _prune(each)
        frames = list(_frames(each))
        if frames and (note := explain_local(each, frames[-1].f_code)):
            replace_note(each, note, note)
    if describers:
        error = redacted(error, describers)
    if any(isinstance(each, BaseExceptionGroup) for each in causes(error)) and type(error) is not UsageError:
        # IPython would print a group to stderr, and leave the cell without an error output.
        sys.last_type, sys.last_value, sys.last_traceback = type(error), error, error.__traceback__
        shell._showtraceback(type(error), error, "".join(traceback.format_exception(error)).splitlines())
        return
    formatter = shell.InteractiveTB
    shows_variables = formatter.include_vars
    formatter.include_vars = shows_variables and not describers
    try:
        show((type(error), error, error.__traceback__), **options | {"tb_offset": 0})
    finally:
        formatter.include_vars = shows_variables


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
