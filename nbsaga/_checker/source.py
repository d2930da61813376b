"""Where a callable is written, or an error was raised."""

import ast
import inspect
import linecache
import os
import sys
import sysconfig
from functools import partial
from textwrap import dedent
from traceback import walk_tb
from typing import Any, NamedTuple

_NBSAGA = os.path.dirname(os.path.dirname(__file__)) + os.sep
_STANDARD = sysconfig.get_path("stdlib") + os.sep


class Place(NamedTuple):
    file: str
    line: int
    # Tells apart two lambdas on one line.
    code: object = None

    def __str__(self) -> str:
        ipython = sys.modules.get("IPython")
        shell = ipython and ipython.get_ipython()
        # IPython 7 knows a cell only by its file, as in its tracebacks.
        name_of = shell and getattr(shell.compile, "format_code_name", None)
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


def is_in_a_library(file: str) -> bool:
    return "site-packages" in file or file.startswith((_STANDARD, _NBSAGA))


def place_of(function: Any) -> Place | None:
    function = innermost(function)
    code = getattr(function, "__code__", None) or getattr(type(function).__call__, "__code__", None)
    return None if code is None else Place(code.co_filename, code.co_firstlineno, id(code))


def place_raised(error: BaseException) -> Place | None:
    """The user's line, also when it was a library that raised."""
    places = [Place(frame.f_code.co_filename, line) for frame, line in walk_tb(error.__traceback__)]
    places = [place for place in places if not place.file.startswith(_NBSAGA)]
    own = [place for place in places if not is_in_a_library(place.file)]
    return own[-1] if own else next(iter(places), None)


def lambda_text(function: Any) -> str | None:
    """The source of a lambda that needs only its module's names, if it can be told from others on its line."""
    code = getattr(function, "__code__", None)
    if code is None or code.co_name != "<lambda>" or code.co_freevars or function.__defaults__:
        return None
    try:
        tree = ast.parse("".join(linecache.getlines(code.co_filename)))
    except SyntaxError:
        return None
    found = [
        node
        for node in ast.walk(tree)
        if isinstance(node, ast.Lambda)
        and (node.lineno, len(node.args.args)) == (code.co_firstlineno, code.co_argcount)
    ]
    return ast.unparse(found[0]) if len(found) == 1 else None


def innermost(function: Any) -> Any:
    while isinstance(function := inspect.unwrap(function), partial):
        function = function.func
    return function
