"""A run of the checker: in a world that is thrown away, with an operator standing by."""

from collections.abc import Callable

from nbsaga._engine.errors import EXITS, InjectedError, is_injected
from nbsaga._engine.execution import Execution


class OperatedExecution(Execution):
    """Once, it goes on with a walk that an injected fault left stuck, as `run.rollback()` would."""

    __slots__ = ("has_an_operator", "resumed")
    has_an_operator: Callable[[], bool] | None
    resumed: bool

    async def _roll_back(self) -> None:
        await Execution._roll_back(self)
        if self.outcome == "stuck" and self._would_be_resumed():
            self.resumed = True
            self.note("run_ended", 0, "stuck")
            self._reopen()
            await self._walk_on()

    def _would_be_resumed(self) -> bool:
        if self.abandoned or isinstance(self.interruption, EXITS):
            return False
        if self.has_an_operator is None or not self.has_an_operator():
            return False
        failed = self.failed_undos()
        for undo in failed:
            if type(undo.error) is InjectedError or (undo.error is not None and is_injected(undo.error)):
                return True
        return not failed

    def _remember_globals(self) -> None:
        """Nobody comes back to roll it back."""
