"""Closing the panel that a cell leaves behind when it is run again.

ipywidgets holds every widget until it is closed, and a panel holds its latest run and that run's open world.
"""

from collections.abc import Callable
from typing import Any

from IPython.core.getipython import get_ipython

_by_cell: dict[str, list["Tenancy"]] = {}


class Tenancy:
    """A panel's tie to the cell that made it. Making one evicts the panels of that cell's earlier executions."""

    def __init__(self, evict: Callable[[], None]) -> None:
        self._evict = evict
        self._cell_id, self._execution = _running_cell()
        self._is_shown_elsewhere = False
        if self._cell_id is not None:
            tenants = _by_cell.pop(self._cell_id, [])
            _by_cell[self._cell_id] = [each for each in tenants if each._execution == self._execution]
            for each in tenants:
                if each._execution != self._execution and not each._is_shown_elsewhere:
                    each._evict()

    def displayed(self) -> None:
        if _running_cell()[0] != self._cell_id:
            self._is_shown_elsewhere = True
        elif self._cell_id is not None:
            _by_cell[self._cell_id].append(self)


def _running_cell() -> tuple[str | None, Any]:
    """Its id, where the front end gives one, and its execution count."""
    shell = get_ipython()
    result = None if shell is None else shell.displayhook.exec_result
    return (None, None) if result is None else (result.info.cell_id, result.execution_count)
