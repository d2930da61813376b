"""The first line of a `%%saga` cell: its header and its options."""

from __future__ import annotations

import argparse
import ast
import keyword
import re
import shlex
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import takewhile
from typing import Any

from IPython.core.error import UsageError
from IPython.core.magic_arguments import MagicArgumentParser

from nbsaga._engine import ConfigError, Fault, did_you_mean, nanoseconds, parse_faults

_EXAMPLE = "Write: %%saga transfer(amount=100) --fail credit -o run"

# option: (the value that it takes, its help)
_OPTIONS = {
    "--fail": ("SPEC", "inject a fault, [undo:]step[:kind[:times]]; repeatable"),
    "--virtual-time": ("", "skip waits for retries, sleeps and timeouts; actions still really run"),
    "-o": ("NAME", "bind the run, also when it fails; or the panel, or the report"),
    "--in": ("RUN", "make the cell a scope of the open run in this variable, which begins if there is none"),
    "--no-raise": ("", "let Run All go on after a failure or a finding; an undo's own error still raises"),
    "--background": ("", "end the cell at once, and let the run go on"),
    "--continue-rollback": ("", "walk on past an undo that fails"),
    "--parallel-rollback": ("", "undo together the steps that ran together"),
    "--grace": ("TIME", "how long running steps and threads get to end after a failure; by default 30s"),
    "--setup": ("NAME", "a function that builds a fresh world, and returns the params"),
    "--observe": ("NAME", "a function of that world that returns the state that matters"),
    "--db": ("URL", "store the run in this database; $name and {name} are expanded"),
    "--recover": ("", "with --db: finish the runs that a dead kernel left, in place of a new run"),
    "--no-run": ("", "only define the saga"),
    "--panel": ("", "show a panel of failure toggles, in place of the run"),
    "--check": ("", "try every fault and judge the undos; needs --setup and --observe"),
    "--concurrent": ("", "with --check, also try two runs at once"),
    "--no-rerun": ("", "with --check, try no second run in the same world"),
}
# option: (what it does, the options that this leaves without meaning)
_CONFLICTS = {
    "--in": (
        "adds this cell to a run in memory, and waits for it",
        "--db --recover --panel --check --background --no-run --setup --observe -o",
    ),
    "--no-run": (
        "only defines the saga",
        "--panel --check --background --fail --virtual-time -o --setup --observe",
    ),
    "--check": ("makes many runs in memory, with faults of its own", "--panel --background --fail --db"),
    "--panel": ("starts its own runs, in memory", "--background --db"),
    "--recover": ("starts no new run", "--no-run --background --fail --setup"),
    "--db": ("runs on the real clock", "--virtual-time"),
}


def _make_parser() -> MagicArgumentParser:
    parser = MagicArgumentParser("%%saga")
    parser.allow_abbrev = False
    for option, (value, _) in _OPTIONS.items():
        action = "append" if option == "--fail" else "store" if value else "store_true"
        parser.add_argument(option, action=action)
    return parser


_PARSER = _make_parser()
OPTIONS_HELP = "\n".join(f"{f'{name} {value}':21}{text}" for name, (value, text) in _OPTIONS.items())


@dataclass
class Header:
    """`transfer(bank, amount=100)`: a name, params that have no default, and those that have."""

    name: str | None = None
    required: Sequence[str] = ()
    keywords: Sequence[ast.keyword] = ()


class Options(argparse.Namespace):
    header: Header
    faults: tuple[Fault, ...]
    virtual_time: bool
    o: str | None
    no_raise: bool
    background: bool
    continue_rollback: bool
    parallel_rollback: bool
    grace: str | None
    setup: str | None
    observe: str | None
    db: str | None
    recover: bool
    no_run: bool
    panel: bool
    check: bool
    concurrent: bool
    no_rerun: bool

    @property
    def run(self) -> str | None:
        """The variable of `--in`, whose own name is a keyword."""
        return getattr(self, "in")  # type: ignore[no-any-return]

    @property
    def settings(self) -> dict[str, Any]:
        """Those of the walk, as `saga` and `begin` take them."""
        return {
            "on_rollback_error": "continue" if self.continue_rollback else "stop",
            "rollback_mode": "parallel" if self.parallel_rollback else "sequential",
            "grace": "30 seconds" if self.grace is None else self.grace,
        }

    def has(self, option: str) -> bool:
        return getattr(self, option.lstrip("-").replace("-", "_")) not in (None, False)


def parse_line(line: str) -> Options:
    """Raises a `UsageError` for any mistake that shows without the notebook's namespace."""
    header, rest = _split_header(line.strip())
    words = _words(rest)
    try:
        options, unknown = _PARSER.parse_known_args(words, Options())
    except UsageError as mistake:
        # argparse quotes what it was given, which may be a password.
        option = next(word for word in re.findall(r"-[\w-]+", str(mistake)) if word in _OPTIONS)
        value = _OPTIONS[option][0]
        problem = f"needs a value. Write: {option} {value}" if value else "takes no value."
        raise UsageError(f"{option} {problem}") from None
    if unknown:
        raise UsageError(_explain_unknown(unknown[0]))
    options.header = header
    try:
        options.faults = parse_faults(options.fail)
    except ConfigError as mistake:
        raise UsageError(f"--fail: {mistake}") from None
    try:
        nanoseconds(options.settings["grace"], "--grace")
    except ConfigError as mistake:
        raise UsageError(str(mistake)) from None
    _check_together(options)
    if options.run is not None:
        _check_cell_of_a_run(header, options.run)
    return options


def is_name(text: object) -> bool:
    return isinstance(text, str) and text.isidentifier() and not keyword.iskeyword(text)


def _split_header(line: str) -> tuple[Header, str]:
    match = re.match(r"([^\s(#-][^\s(]*)\s*", line)
    if match is None:
        if line.startswith("("):
            raise UsageError(f"a saga with params needs a name. {_EXAMPLE}")
        return Header(), line
    name, rest = match[1], line[match.end() :]
    if not is_name(name) or name == "step":
        raise UsageError(f"{_quoted(name)} cannot be a saga's name, which becomes a variable. {_EXAMPLE}")
    if not rest.startswith("("):
        return Header(name), rest
    problem = "'(' was never closed"
    # Only Python can tell the closing bracket from one in a string or an inner call.
    for bracket in re.finditer(r"\)", rest):
        try:
            call = ast.parse(name + rest[: bracket.end()], mode="eval").body
        except SyntaxError as error:
            problem = error.msg
        else:
            if isinstance(call, ast.Call):
                return Header(name, list(map(_required, call.args)), call.keywords), rest[bracket.end() :]
    raise UsageError(f"the params of {name!r} are not valid Python: {problem}. {_EXAMPLE}")


def _required(argument: ast.expr) -> str:
    if not isinstance(argument, ast.Name):
        raise UsageError(f"a param in the header has no name. {_EXAMPLE}")
    return argument.id


def _words(text: str) -> list[str]:
    lexer = shlex.shlex(text, posix=True)
    lexer.whitespace_split, lexer.commenters, lexer.escape = True, "", ""
    lexer.whitespace += "\N{NO-BREAK SPACE}\N{IDEOGRAPHIC SPACE}"
    try:
        return list(takewhile(lambda word: word != "#", lexer))
    except ValueError:
        raise UsageError("""a quote in the options is never closed. Write: --fail "bob's turn\"""") from None


def _quoted(word: str) -> str:
    return "the URL" if "://" in word or "@" in word else repr(word)


def _explain_unknown(word: str) -> str:
    if not word.startswith("-"):
        return (
            f"{_quoted(word)} belongs to no option. The saga's name comes first, each fault has its own "
            '--fail, and a value with spaces is quoted: %%saga trip --fail "book hotel" --fail pay'
        )
    option = word.partition("=")[0]
    hint = did_you_mean(option, _OPTIONS) or f" The options are {', '.join(_OPTIONS)}."
    return f"%%saga has no option {_quoted(option)}.{hint} For help, run %%saga?"


def _check_cell_of_a_run(header: Header, run: str) -> None:
    if not is_name(run) or run in ("step", "nbsaga"):
        raise UsageError(
            f"--in takes a variable of its own, and {_quoted(run)} is none. Write: --in migration"
        )
    if header.name is None:
        raise UsageError(f"a cell of an open run needs a name to go back to. Write: %%saga load --in {run}")
    if header.required or header.keywords:
        raise UsageError(
            "a cell of an open run has no params, since its variables are the notebook's. Assign them in the "
            f"cell, and write: %%saga {header.name} --in {run}"
        )


def _check_together(options: Options) -> None:
    for option, (does, others) in _CONFLICTS.items():
        for other in filter(options.has, others.split()) if options.has(option) else ():
            raise UsageError(f"{option} {does}, so it cannot go with {other}. Drop one of them.")
    if options.check and not (options.setup and options.observe):
        raise UsageError(
            "--check runs real code many times, so it needs a function that builds a fresh world, and one "
            "that returns its state. Write: --check --setup NAME --observe NAME"
        )
    for option in ("--concurrent", "--no-rerun"):
        if options.has(option) and not options.check:
            raise UsageError(f"{option} is an option of the checker. Add --check.")
    if options.has("--observe") and not (options.panel or options.check):
        raise UsageError("--observe has no effect on a single run. Add --panel or --check.")
    if options.recover and not options.has("--db"):
        raise UsageError("--recover finishes stored runs. Write: %%saga transfer --db URL --recover")
    if options.has("--db") and options.header.name is None:
        raise UsageError("a durable run is recovered by its saga's name. Write: %%saga transfer --db URL")
    if options.o is not None and (not is_name(options.o) or options.o in (options.header.name, "step")):
        raise UsageError(f"-o takes a variable of its own, and {_quoted(options.o)} is none. Write: -o run")
