"""Ending the panel that a cell leaves behind when it is run again.

ipywidgets holds every widget until it is closed, and a panel holds its runs and their open worlds.
"""

from collections.abc import Callable

from nbsaga._notebook.host import cell_id, request
from nbsaga._notebook.panel.runner import Runner

_by_cell: dict[str | None, list["Tenancy"]] = {}


class Tenancy:
    """A panel's tie to the cell that made it. Making one evicts the panels of that cell's earlier executions."""

    def __init__(self, runner: Runner, close: Callable[[], None]) -> None:
        self._runner, self._close = runner, close
        self._cell_id, self._execution = cell_id(), request().get("msg_id")
        self._is_shown_elsewhere = False
        tenants = _by_cell.pop(self._cell_id, [])
        _by_cell[self._cell_id] = [each for each in tenants if each._execution == self._execution]
        for each in tenants:
            # A real run is for its user to end.
            may_end = each._runner.job is None or each._runner.has_setup
            if each._execution != self._execution and not each._is_shown_elsewhere and may_end:
                each._close()
                runner.follows.append(each._runner)

    def displayed(self) -> None:
        if cell_id() != self._cell_id:
            self._is_shown_elsewhere = True
        elif self._cell_id is not None:
            _by_cell[self._cell_id].append(self)
