"""The code that shows a finding again."""

import ast
import builtins
import inspect
import linecache
import sys
from contextlib import suppress
from itertools import count
from typing import Any

from nbsaga._checker.lab.lab import Lab
from nbsaga._checker.lab.trial import ExactFault, FaultSet
from nbsaga._checker.source import innermost, ipython_shell
from nbsaga._engine import Fault


class Writer:
    """In a notebook, what has no name there is given one, so that the code runs as it is printed."""

    def __init__(self, lab: Lab, finding: str) -> None:
        self._options = options = lab.options
        self._setup_gives_params = lab.setup_gives_params
        self._finding = finding
        # A panel wraps the user's functions, to add its own params to what `setup` gives.
        origin: Any = getattr(options.setup, "__nbsaga_setup__", (options.setup, options.observe, {}))
        self._setup, self._observe, typed = origin
        self._params = [{**typed, **own} for own in options.params.values()]
        self._preamble: dict[str, None] = {}
        shell, home = (
            ipython_shell(),
            getattr(innermost(options.saga._definition.workflow), "__globals__", None),
        )
        self._notebook = (
            shell.user_ns if shell and (hasattr(shell, "kernel") or home is shell.user_ns) else None
        )

    def run(self, faults: FaultSet, *, twice: bool, resumed: bool) -> str:
        opening, world = self._world(self._setup, is_used_twice=twice)
        if added := self._params[0]:
            world = "{" + f"**{world}, " * self._setup_gives_params + self._literal(added)[1:]
        lines = self._one_run(world, (), False) if twice else []
        lines += self._one_run(world, faults, resumed)
        indent = "    " if opening.endswith(":") else ""
        return self._with_imports([opening] * bool(opening) + [indent + line for line in lines])

    def race(self, schedule: str, faults: list[FaultSet], *, by_invariant: bool) -> str:
        options = self._options
        concurrent = f"[{', '.join(map(self._literal, self._params))}]" if any(self._params) else "True"
        arguments = [
            self._saga(),
            f"setup={self._name(self._setup, 'setup')}",
            f"observe={self._name(self._observe, 'observe')}",
            *([f"invariant={self._name(options.invariant, 'invariant')}"] if by_invariant else []),
            *([f"events={self._literal(options.events)}"] if options.events else []),
            f"concurrent={concurrent}",
            f"replay=({_quoted(schedule)}, {', '.join(map(self.faults, faults))})",
        ]
        return self._with_imports([f"{self._module('nbsaga')}.check({', '.join(arguments)})"])

    def faults(self, faults: FaultSet) -> str:
        written = [self._fault(fault) for fault in faults]
        if None not in written:
            return f"[{', '.join(map(str, written))}]"
        return f"{self._finding}.faults" if self._notebook is None else self._name(list(faults), "faults")

    def _one_run(self, world: str, faults: FaultSet, resumed: bool) -> list[str]:
        arguments = f"{world}, {f'faults={self.faults(faults)}, ' if faults else ''}virtual_time=True"
        if not self._options.events:
            return [f"run = {self._saga()}.run({arguments}){'.rollback()' * resumed}"]
        sent = self._options.events.items()
        return [
            f"run = {self._saga()}.start({arguments})",
            *(
                f"run.send_event({_quoted(name)}, {self._value(payload, 'payload')})"
                for name, payload in sent
            ),
            "await run",
            *["await run.rollback_async()"] * resumed,
        ]

    def _world(self, setup: Any, is_used_twice: bool) -> tuple[str, str]:
        """The line that builds a world, if it needs one, and the expression for that world."""
        call, inner = f"{self._name(setup, 'setup')}()", innermost(setup)
        # Were the generator dropped, its cleanup would run at once.
        if inspect.isgeneratorfunction(setup):
            return f"world = next(opened := {call})", "world"
        if inspect.isasyncgenfunction(setup):
            return f"world = await anext(opened := {call})", "world"
        if inspect.isgeneratorfunction(inner) or inspect.isasyncgenfunction(inner):
            return f"{'async ' * inspect.isasyncgenfunction(inner)}with {call} as world:", "world"
        call = f"await {call}" if inspect.iscoroutinefunction(setup) else call
        return (f"world = {call}", "world") if is_used_twice or not self._setup_gives_params else ("", call)

    def _fault(self, fault: Fault) -> str | None:
        """None if it cannot be written."""
        if isinstance(fault, ExactFault) or isinstance(fault.error, Exception):
            return None
        if str(fault) != repr(fault):
            return _quoted(str(fault))
        text = f"{self._module('nbsaga')}.{fault!r}"
        if fault.error is None:
            return text
        name = self._class(fault.error)
        return None if name is None else f"{text.rpartition('error=')[0]}error={name})"

    def _class(self, kind: type) -> str | None:
        if vars(builtins).get(kind.__name__) == kind:
            return str(kind.__name__)
        for module in (kind.__module__.partition(".")[0], kind.__module__):
            if getattr(sys.modules.get(module), kind.__name__, None) is kind:
                return kind.__name__ if module == "__main__" else f"{self._module(module)}.{kind.__name__}"
        return None

    def _module(self, name: str) -> str:
        is_there = (
            name == "nbsaga" if self._notebook is None else self._notebook.get(name) is sys.modules[name]
        )
        if not is_there:
            self._preamble[f"import {name}"] = None
        return name

    def _with_imports(self, lines: list[str]) -> str:
        return "\n".join([*self._preamble, *lines])

    def _saga(self) -> str:
        saga = self._options.saga
        return self._name(saga, "saga", saga.name)

    def _literal(self, params: dict[str, Any]) -> str:
        return f"{{{', '.join(f'{_quoted(name)}: {self._value(value, name)}' for name, value in params.items())}}}"

    def _value(self, value: Any, role: str) -> str:
        with suppress(Exception):
            if len(text := repr(value)) < 200 and (ast.literal_eval(text) == value) is True:
                return _quoted(value) if isinstance(value, str) else text
        return self._name(value, role if role.isidentifier() else "value")

    def _name(self, thing: Any, role: str, own: str | None = None) -> str:
        own = own or str(getattr(thing, "__name__", ""))
        notebook = self._notebook
        if notebook is None:
            return own if own.isidentifier() else self._outside_a_notebook(thing, role)
        # IPython's own names for results, such as `_` and `_12`, come to mean other things.
        names = [name for name, value in notebook.items() if value is thing and name.strip("_0123456789")]
        if not names:
            names = [next(name for number in count(1) if (name := f"_{role}{number}") not in notebook)]
            notebook[names[0]] = thing
        return own if own in names else names[0]

    def _outside_a_notebook(self, thing: Any, role: str) -> str:
        """The name that a lambda has in its module, or else its text, or else a name that a comment explains."""
        for name, value in getattr(thing, "__globals__", {}).items():
            if value is thing:
                return str(name)
        if (text := _lambda_text(thing)) is not None:
            return f"({text})"
        self._preamble[f"# {role}: the one that check was given"] = None
        return role


def _lambda_text(function: Any) -> str | None:
    """The source of a lambda that needs only its module's names, if it can be told from others on its line."""
    code = getattr(function, "__code__", None)
    if code is None or code.co_name != "<lambda>" or code.co_freevars or function.__defaults__:
        return None
    with suppress(SyntaxError, ValueError):
        (found,) = (
            node
            for node in ast.walk(ast.parse("".join(linecache.getlines(code.co_filename))))
            if isinstance(node, ast.Lambda)
            if (node.lineno, len(node.args.args)) == (code.co_firstlineno, code.co_argcount)
        )
        return ast.unparse(found)
    return None


def _quoted(text: str) -> str:
    return f'"{text}"' if text.isprintable() and '"' not in text and "\\" not in text else repr(text)
