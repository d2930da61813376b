"""What passes between the front end and the kernel, beside cells and their outputs."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

from IPython.core.getipython import get_ipython

_deciders: list[Callable[[], bool]] = []


def is_kernel(shell: object) -> bool:
    return hasattr(shell, "kernel")


def request() -> dict[str, Any]:
    """The message that the kernel is answering: to run a cell, or from a widget. Empty outside a kernel."""
    shell: Any = get_ipython()
    return shell.get_parent() or {} if is_kernel(shell) else {}


def cell_id() -> str | None:
    """That of the running cell, as JupyterLab, VS Code or Colab gives it."""
    metadata = request().get("metadata", {})
    return metadata.get("cellId") or metadata.get("colab", {}).get("cell_id") or None


@contextmanager
def asking_before_clear_output(may_clear: Callable[[], bool]) -> Iterator[None]:
    """IPython has no hook for `clear_output()`. Such blocks may end in any order."""
    shell: Any = get_ipython()
    overrides = vars(publisher := shell.display_pub) if is_kernel(shell) else {}

    def clear_output(wait: bool = False) -> None:
        if all(decider() for decider in _deciders):
            type(publisher).clear_output(publisher, wait)

    _deciders.append(may_clear)
    overrides["clear_output"] = clear_output
    try:
        yield
    finally:
        _deciders.remove(may_clear)
        if not _deciders:
            overrides.pop("clear_output", None)
