"""Where a callable is written, or an error was raised."""

import inspect
import linecache
import os
import sys
from functools import partial
from textwrap import dedent
from traceback import walk_tb
from typing import Any, NamedTuple

from nbsaga._engine import is_library_file

NBSAGA = os.path.dirname(os.path.dirname(__file__)) + os.sep


class Place(NamedTuple):
    file: str
    line: int
    # Tells apart two lambdas on one line.
    code: object = None

    def __str__(self) -> str:
        # IPython 7 knows a cell only by its file, as in its tracebacks.
        name_of = (shell := ipython_shell()) and getattr(shell.compile, "format_code_name", None)
        if name_of and (cell := name_of(self.file)):
            return f"{' '.join(cell)}, line {self.line}"
        return f"{self.file.removeprefix(os.getcwd() + os.sep)}, line {self.line}"

    @property
    def text(self) -> str:
        """The line, or for a `def` its first few."""
        lines = linecache.getlines(self.file)[self.line - 1 :]
        if lines and lines[0].lstrip().startswith(("def ", "async def ", "@")):
            block = inspect.getblock(lines)
            return dedent("".join(block[:8])).rstrip() + ("\n    …" if len(block) > 8 else "")
        return lines[0].strip() if lines else ""


def ipython_shell() -> Any:
    ipython = sys.modules.get("IPython")
    return ipython and ipython.get_ipython()


def is_the_users(file: str) -> bool:
    return not (is_library_file(file) or file.startswith(NBSAGA))


def place_of(function: Any) -> Place | None:
    function = innermost(function)
    code = getattr(function, "__code__", None) or getattr(type(function).__call__, "__code__", None)
    return None if code is None else Place(code.co_filename, code.co_firstlineno, id(code))


def place_raised(error: BaseException) -> Place | None:
    """The user's line, also when it was a library that raised."""
    places = [Place(frame.f_code.co_filename, line) for frame, line in walk_tb(error.__traceback__)]
    own = [place for place in places if is_the_users(place.file)]
    return own[-1] if own else next((place for place in places if not place.file.startswith(NBSAGA)), None)


def innermost(function: Any) -> Any:
    while isinstance(function := inspect.unwrap(function), partial):
        function = function.func
    return function
