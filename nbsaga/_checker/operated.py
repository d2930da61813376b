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
        self.resumed = self.outcome == "stuck" and self._would_be_resumed()
        # What still runs gets its chance to land only once the run has ended, so then the runner resumes it.
        if self.resumed and not self.has_had_strays:
            self.note("run_ended", 0, "stuck")
            self._reopen()
            await self._walk_on()

    @property
    def awaits_its_operator(self) -> bool:
        return self.resumed and self.faults is not None

    def _would_be_resumed(self) -> bool:
        if self.abandoned or isinstance(self.interruption, EXITS):
            return False
        if self.has_an_operator is None or not self.has_an_operator():
            return False
        errors = self.failed_undos().values()
        # The first test is the quick one.
        return InjectedError in map(type, errors) or any(map(is_injected, errors)) or not errors

    def _remember_globals(self) -> None:
        """Nobody comes back to roll it back."""
