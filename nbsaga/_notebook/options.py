"""The first line of a `%%saga` cell: its header and its options."""

import ast
import keyword
import re
import shlex
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import takewhile
from typing import Any

from IPython.core.error import UsageError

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
# option: (the options of which it needs one, what to say if it has none)
_NEEDS = {
    "--concurrent": ("--check", "is an option of the checker. Add --check."),
    "--no-rerun": ("--check", "is an option of the checker. Add --check."),
    "--observe": ("--panel --check", "has no effect on a single run. Add --panel or --check."),
    "--recover": ("--db", "finishes stored runs. Write: %%saga transfer --db URL --recover"),
}
OPTIONS_HELP = "\n".join(f"{f'{name} {value}':21}{text}" for name, (value, text) in _OPTIONS.items())


@dataclass
class Header:
    """`transfer(bank, amount=100)`: a name, params that have no default, and those that have."""

    name: str | None = None
    required: Sequence[str] = ()
    keywords: Sequence[ast.keyword] = ()


class Options(dict[str, str]):
    """The options that were given, by their names, with their values. That of a switch is ""."""

    header: Header
    faults: tuple[Fault, ...] = ()

    @property
    def settings(self) -> dict[str, Any]:
        """Those of the walk, as `saga` and `begin` take them."""
        return {
            "on_rollback_error": "continue" if "--continue-rollback" in self else "stop",
            "rollback_mode": "parallel" if "--parallel-rollback" in self else "sequential",
            "grace": self.get("--grace", "30 seconds"),
        }


def parse_line(line: str) -> Options:
    """Raises a `UsageError` for any mistake that shows without the notebook's namespace."""
    options = Options()
    options.header, rest = _split_header(line.strip())
    words = _words(rest)
    while words:
        option, value = _take_option(words)
        options[option] = value
        try:
            if option == "--fail":
                options.faults += parse_faults(value)
            elif option == "--grace":
                nanoseconds(value, "its value")
        except ConfigError as mistake:
            raise UsageError(f"{option}: {mistake}") from None
    _check_together(options)
    if "--in" in options:
        _check_cell_of_a_run(options.header, options["--in"])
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


def _take_option(words: list[str]) -> tuple[str, str]:
    word = words.pop(0)
    option, has_value, value = word.partition("=")
    if not word.startswith("-"):
        raise UsageError(
            f"{_quoted(word)} belongs to no option. The saga's name comes first, each fault has its own "
            '--fail, and a value with spaces is quoted: %%saga trip --fail "book hotel" --fail pay'
        )
    if option not in _OPTIONS:
        hint = did_you_mean(option, _OPTIONS) or f" The options are {', '.join(_OPTIONS)}."
        raise UsageError(f"%%saga has no option {_quoted(option)}.{hint} For help, run %%saga?")
    takes = _OPTIONS[option][0]
    if has_value and not takes:
        raise UsageError(f"{option} takes no value.")
    if takes and not has_value:
        if not words or re.fullmatch(r"-\S+", words[0]):
            raise UsageError(f"{option} needs a value. Write: {option} {takes}")
        value = words.pop(0)
    return option, value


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
        for other in others.split():
            if option in options and other in options:
                raise UsageError(f"{option} {does}, so it cannot go with {other}. Drop one of them.")
    if "--check" in options and not ("--setup" in options and "--observe" in options):
        raise UsageError(
            "--check runs real code many times, so it needs a function that builds a fresh world, and one "
            "that returns its state. Write: --check --setup NAME --observe NAME"
        )
    for option, (needed, problem) in _NEEDS.items():
        if option in options and options.keys().isdisjoint(needed.split()):
            raise UsageError(f"{option} {problem}")
    if "--db" in options and options.header.name is None:
        raise UsageError("a durable run is recovered by its saga's name. Write: %%saga transfer --db URL")
    if "-o" in options and (not is_name(name := options["-o"]) or name in (options.header.name, "step")):
        raise UsageError(f"-o takes a variable of its own, and {_quoted(name)} is none. Write: -o run")
