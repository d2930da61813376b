"""`panel.faults`, and the text that gives the same faults outside the panel."""

import shlex
from collections.abc import Iterable, Sequence
from typing import Any, NoReturn

from traitlets import TraitType

from nbsaga._engine import Fault, Faults, parse_faults
from nbsaga._notebook.panel.runner import Runner
from nbsaga._views.markup import MUTED, code, escape, span

MOST_LISTED = 8


class FaultList(list[Fault]):
    """A list that refuses changes in place, which neither the controls nor an observer would see."""

    def _refuse(self, *_: Any, **__: Any) -> NoReturn:
        raise TypeError("panel.faults cannot be changed in place. Write: panel.faults = [...], or += [...]")

    append = extend = insert = remove = pop = clear = sort = reverse = __setitem__ = __delitem__ = _refuse

    def __iadd__(self, more: Faults) -> list[Fault]:  # type: ignore[override,misc]
        return [*self, *parse_faults(more)]

    def __reduce__(self) -> tuple[type, tuple[Iterable[Fault]]]:
        return list, (tuple(self),)


class FaultsTrait(TraitType):  # type: ignore[type-arg]  # traitlets 5.7 takes no arguments here
    default_value = FaultList()

    def validate(self, obj: object, value: Faults) -> list[Fault]:
        return FaultList(parse_faults(value))


def magic_options(faults: Sequence[Fault], virtual_time: bool) -> str | None:
    """The options of `%%saga`, if every fault has a text form."""
    if any(str(fault) == repr(fault) or not fault.step.isprintable() for fault in faults):
        return None
    # After a space, a dash would begin the next option, and a # a comment.
    options = [f"--fail{'=' if text[0] in '-#' else ' '}{shlex.quote(text)}" for text in map(str, faults)]
    return " ".join(options + ["--virtual-time"] * virtual_time)


def python_options(faults: Sequence[Fault], virtual_time: bool) -> str:
    """The arguments of `saga.run`."""
    written = [f"nbsaga.{fault!r}" if str(fault) == repr(fault) else repr(str(fault)) for fault in faults]
    return f"faults=[{', '.join(written)}]" + ", virtual_time=True" * virtual_time


def line_to_copy(runner: Runner, typed: Iterable[str]) -> str:
    """As HTML, with what else the panel's run had: the params that were `typed`, and what was done by hand."""
    if not runner.faults:
        return span(MUTED, "No faults. Tick a step to make it fail.")
    options, setup = magic_options(runner.faults, runner.virtual_time), runner.setup
    lacks = [*typed, *dict.fromkeys(() if runner.latest is None else runner.latest.by_hand)]
    if options and setup.is_global:
        options += f" --setup {setup.name}"
    elif runner.has_setup:
        lacks.insert(0, f"the params from {setup.name}()" if setup.is_global else "the setup")
    text = code(options or python_options(runner.faults, runner.virtual_time))
    content = f"{span(MUTED, 'For %%saga' if options else 'For saga.run')}&ensp;"
    content += span("user-select:all", text, class_="nbsaga-reproduce", title="Click to select")
    return content + (span(MUTED, escape(f" It lacks {', '.join(lacks)}.")) if lacks else "")


def listed(faults: Sequence[Fault]) -> str:
    """The first few, as HTML."""
    more = f" and {len(faults) - MOST_LISTED:,} more" if len(faults) > MOST_LISTED else ""
    return " ".join(code(str(fault)) for fault in faults[:MOST_LISTED]) + more
