"""What the front end has told the kernel."""

from typing import Any

from IPython.core.getipython import get_ipython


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
