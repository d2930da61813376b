"""One of a panel's runs, with the world that it ran in and what was observed of that world."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from contextlib import AsyncExitStack
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from nbsaga._checker.worlds import fresh_world, observe_state
from nbsaga._notebook.panel.printed import Printed

if TYPE_CHECKING:
    from nbsaga._engine import Execution, Fault
    from nbsaga._run import Run
    from nbsaga._saga import Saga


@dataclass(frozen=True)
class Subject:
    """What a panel runs."""

    saga: Saga[..., Any]
    setup: Callable[[], Any] | None
    observe: Callable[[Any], Any] | None


@dataclass(frozen=True)
class Settings:
    """What the controls said when a run was asked for."""

    params: Mapping[str, Any]
    faults: tuple[Fault, ...]
    virtual_time: bool


class Trial:
    run: Run[Any]
    execution: Execution
    # What `setup` gave, or else the params.
    world: Any = None
    # The states before the run and at its latest end.
    states: tuple[Any, Any] | None = None

    def __init__(self, subject: Subject) -> None:
        self.printed = Printed()
        self._subject = subject
        self._cleanup = AsyncExitStack()
        self._before: Any = None
        self._events_seen = 0

    async def begin(self, settings: Settings) -> None:
        """Build the world and start the run, which does nothing until the loop's next turn."""
        saga, setup, observe = self._subject.saga, self._subject.setup, self._subject.observe
        async with AsyncExitStack() as cleanup:
            self.world = params = dict(settings.params)
            if setup is not None:
                self.world = await cleanup.enter_async_context(fresh_world(setup))
                params = {**(self.world or {}), **params}
            if observe is not None:
                self._before = await observe_state(observe, self.world)
            self.run = saga.start(params, faults=settings.faults, virtual_time=settings.virtual_time)
            self.execution = self.run._whole("cannot be followed")
            self._cleanup = cleanup.pop_all()

    @property
    def has_news(self) -> bool:
        """Whether the run has moved since `conclude`: a cell can roll it back too."""
        return len(self.execution.journal.events) != self._events_seen

    @property
    def can_roll_back(self) -> bool:
        status = self.run.status
        return status == "stuck" or (status == "complete" and any(s.owed for s in self.execution.steps))

    async def conclude(self) -> None:
        """Observe the world as the run has left it."""
        self._events_seen = len(self.execution.journal.events)
        self.states = None
        if self._subject.observe is not None:
            self.states = self._before, await observe_state(self._subject.observe, self.world)

    async def clean_up(self) -> None:
        await self._cleanup.aclose()
