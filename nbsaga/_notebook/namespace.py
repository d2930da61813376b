"""What the first line of a cell reads from the notebook's namespace, and what it may bind there."""

import ast
import os
import re
from collections.abc import Callable, Iterable, Mapping
from dataclasses import replace
from typing import Any
from urllib.parse import quote

from IPython.core.error import UsageError

from nbsaga._engine import Fault, did_you_mean, explain_unmatched, global_names
from nbsaga._notebook.options import Header, is_name
from nbsaga._step_names import StepNames

Namespace = dict[str, Any]


def read_header(header: Header, namespace: Namespace) -> dict[str, Any]:
    """The values of the header's params, each evaluated once."""
    pairs: list[tuple[str, Any]] = []
    for argument in header.keywords:
        value = _evaluate(argument.value, f"the value of {argument.arg or '**'!r} in the header", namespace)
        if argument.arg is None and not isinstance(value, Mapping):
            raise UsageError(f"** in the header takes a dict of params, not a {type(value).__name__}.")
        pairs += value.items() if argument.arg is None else [(argument.arg, value)]
    names = ["step", *header.required]
    names += [name for name, _ in pairs]
    for name in names:
        if not is_name(name) or names.count(name) > 1:
            why = "is taken" if is_name(name) else "is no Python name"
            raise UsageError(f"the param {name!r} in the header {why}. Give it another name.")
    return dict(pairs)


def find_function(option: str, name: str | None, namespace: Namespace) -> Callable[..., Any] | None:
    if name is None:
        return None
    if not all(map(is_name, name.split("."))):
        raise UsageError(f"{option} takes a function's name, without brackets. Write: {option} NAME")
    function = _evaluate(ast.parse(name, mode="eval").body, f"{option} {name}", namespace)
    if not callable(function):
        raise UsageError(f"{option} takes a function, and {name!r} is a {type(function).__name__}.")
    return function  # type: ignore[no-any-return]


def expand_url(url: str, namespace: Namespace) -> str:
    """Put variables, the notebook's or else the environment's, in place of `$name` and `{name}`."""

    def expand(match: re.Match[str]) -> str:
        if match[0] == "$$":
            return "$"
        name = match[1] or match[2]
        value = namespace.get(name, os.environ.get(name))
        before, after = url[: match.start()], url[match.end() :]
        if value is None:
            # What looks like a name may be a piece of a password.
            which = "a variable" if "@" in after else f"the variable {name!r}"
            raise UsageError(f"--db uses {which}, which is not set. Set it, or write $$ for a dollar sign.")
        is_password = before.endswith(":") and after.startswith("@")
        return quote(str(value), safe="") if is_password else str(value)

    return re.sub(r"\$\$|\$(\w+)|\$?\{(\w+)\}", expand, url)


def check_rebinding(name: str | None, kind: type, workflow: Any, namespace: Namespace) -> None:
    """Refuse to bind a name from under the cell: its actions and undos would get the saga, or the run."""
    is_another_thing = name in namespace and not isinstance(namespace[name], kind)
    if is_another_thing and name in global_names(workflow.__code__):
        what = kind.__name__.lower()
        raise UsageError(
            f"the cell uses {name!r}, which its {what} would replace. Give the {what} another name."
        )


def check_faults(faults: Iterable[Fault], written: StepNames, prefix: str = "") -> None:
    """Refuse a fault that the source shows to be aimed at nothing. It may begin with the `prefix` of its cell."""
    for fault in faults if written.complete else ():
        within = replace(fault, step=fault.step.removeprefix(prefix) or fault.step)
        # The steps of a called saga have its name and a slash before theirs.
        if written.may_call_sagas and ("/" in within.step or "*" in within.step):
            continue
        aimed_at = [step for step in written.steps if within.matches(step.name)]
        if not aimed_at:
            full_names = [name for name in written.names if name.endswith(f"/{within.step}")]
            raise UsageError(explain_unmatched(within, full_names or written.names))
        if fault.phase == "undo" and not any(step.has_undo for step in aimed_at):
            raise UsageError(f"the fault {str(fault)!r} matches no undo. Give that step a rollback=...")


def _evaluate(expression: ast.expr, what: str, namespace: Namespace) -> Any:
    try:
        return eval(compile(ast.Expression(expression), "<header>", "eval"), namespace)
    except Exception as error:
        hint = ""
        if isinstance(error, NameError):
            hint = "." + (did_you_mean(error.name, namespace) or " Run the cell that defines it first.")
        raise UsageError(f"{what} failed with {type(error).__name__}: {error}{hint}") from None
