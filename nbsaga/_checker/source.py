"""Where a callable is written, and the code that repeats a finding."""

import inspect
import linecache
import os
import sys
import sysconfig
from functools import partial
from textwrap import dedent
from traceback import walk_tb
from typing import Any, NamedTuple

from nbsaga._checker.options import Options
from nbsaga._checker.targets import ExactFault, FaultSet


class Place(NamedTuple):
    file: str
    line: int
    # Tells apart two lambdas on one line.
    code: object = None

    def __str__(self) -> str:
        ipython = sys.modules.get("IPython")
        shell = ipython and ipython.get_ipython()
        if shell and (cell := shell.compile.format_code_name(self.file)):
            return f"{' '.join(cell)}, line {self.line}"
        return f"{self.file.removeprefix(os.getcwd() + os.sep)}, line {self.line}"

    @property
    def is_in_a_library(self) -> bool:
        return "site-packages" in self.file or self.file.startswith(sysconfig.get_path("stdlib") + os.sep)

    @property
    def text(self) -> str:
        """The line, or for a `def` its first few."""
        lines = linecache.getlines(self.file)[self.line - 1 :]
        if lines and lines[0].lstrip().startswith(("def ", "async def ", "@")):
            block = inspect.getblock(lines)
            return dedent("".join(block[:8])).rstrip() + ("\n    …" if len(block) > 8 else "")
        return lines[0].strip() if lines else ""


def place_of(function: Any) -> Place | None:
    function = _innermost(function)
    code = getattr(function, "__code__", None) or getattr(type(function).__call__, "__code__", None)
    return None if code is None else Place(code.co_filename, code.co_firstlineno, id(code))


def place_raised(error: BaseException) -> Place | None:
    """The user's line, also when a library's assertion failed."""
    places = [Place(frame.f_code.co_filename, line) for frame, line in walk_tb(error.__traceback__)]
    places = [place for place in places if os.path.dirname(place.file) != os.path.dirname(__file__)]
    own = [place for place in places if not place.is_in_a_library]
    return own[-1] if own else next(iter(places), None)


def _innermost(function: Any) -> Any:
    while isinstance(function := inspect.unwrap(function), partial):
        function = function.func
    return function


def reproduction(options: Options, faults: FaultSet, number: int, *, twice: bool, resumed: bool) -> str:
    """`number` is the finding's place in the report."""
    saga = _name(options.saga, options.saga.name if options.saga.name.isidentifier() else "saga")
    arguments = "virtual_time=True"
    if any(isinstance(fault, ExactFault) for fault in faults):
        arguments = f"faults=report.findings[{number}].faults, {arguments}"
    elif faults:
        arguments = f"faults={written(faults)}, {arguments}"
    # A panel adds its own params to what the user's setup gives.
    setup, added = getattr(options.setup, "__nbsaga_setup__", (options.setup, ()))
    opening, world = _world(setup, is_used_twice=twice)
    if added:
        world = f"{{**{world}, {', '.join(f'{_quoted(name)}: ...' for name in added)}}}"
    if options.events:
        lines = [f"run = {saga}.start({world}, {arguments})"]
        lines += [f"run.send_event({_quoted(name)}, {payload!r})" for name, payload in options.events.items()]
        lines = [*lines, "await run"] * (1 + twice) + ["await run.rollback_async()"] * resumed
    else:
        call = f"{saga}.run({world}, {arguments})"
        lines = [call] * twice + [f"run = {call}{'.rollback()' * resumed}"]
    indent = "    " if opening.endswith(":") else ""
    return "\n".join([opening] * bool(opening) + [indent + line for line in lines])


def written(faults: FaultSet) -> str:
    return f"[{', '.join(f'nbsaga.{f!r}' if str(f) == repr(f) else _quoted(str(f)) for f in faults)}]"


def _world(setup: Any, is_used_twice: bool) -> tuple[str, str]:
    """The line that builds a world, if it needs one, and the expression for that world."""
    call, inner = f"{_name(setup, 'setup')}()", _innermost(setup)
    # Were the generator dropped, its cleanup would run at once.
    if inspect.isgeneratorfunction(setup):
        return f"world = next(opened := {call})", "world"
    if inspect.isasyncgenfunction(setup):
        return f"world = await anext(opened := {call})", "world"
    if inspect.isgeneratorfunction(inner) or inspect.isasyncgenfunction(inner):
        return f"{'async ' * inspect.isasyncgenfunction(inner)}with {call} as world:", "world"
    call = f"await {call}" if inspect.iscoroutinefunction(setup) else call
    return (f"world = {call}", "world") if is_used_twice else ("", call)


def _name(function: Any, otherwise: str) -> str:
    name = getattr(function, "__name__", "")
    return name if name.isidentifier() else otherwise


def _quoted(text: str) -> str:
    return f'"{text}"' if text.isprintable() and '"' not in text and "\\" not in text else repr(text)
