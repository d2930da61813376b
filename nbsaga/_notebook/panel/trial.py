"""One of a panel's runs, with the world that it ran in and what was observed of that world."""

from __future__ import annotations

import inspect
from collections.abc import Mapping
from contextlib import AsyncExitStack
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from nbsaga._checker.worlds import fresh_world, observe_state, resolved
from nbsaga._notebook.panel.printed import Printed

if TYPE_CHECKING:
    from nbsaga._engine import Execution, Fault
    from nbsaga._run import Run
    from nbsaga._saga import Saga


class Afresh:
    """A function as it is defined now: a notebook's user expects a cell that is run again to take effect."""

    def __init__(self, function: Any) -> None:
        self._given, self.name = function, getattr(function, "__name__", "")
        namespace = getattr(inspect.unwrap(function), "__globals__", {})
        self.is_global = namespace.get(self.name) is function is not None
        self._namespace = namespace if self.is_global else {}

    def get(self) -> Any:
        now: Any = self._namespace.get(self.name)
        # One `def` in a loop makes many functions, and none of them replaces another.
        codes = {id(getattr(inspect.unwrap(each), "__code__", each)) for each in (now, self._given)}
        return now if callable(now) and len(codes) == 2 else self._given


@dataclass(frozen=True)
class Subject:
    """What a panel runs."""

    saga: Saga[..., Any]
    setup: Afresh
    observe: Afresh

    @property
    def has_setup(self) -> bool:
        return self.setup.get() is not None


@dataclass(frozen=True)
class Settings:
    """What the controls said when a run was asked for."""

    params: Mapping[str, Any]
    faults: tuple[Fault, ...]
    virtual_time: bool


def _with_defaults(saga: Saga[..., Any], params: Mapping[str, Any]) -> dict[str, Any]:
    """The params that were given or typed. Asked for another, it gives the saga's default."""

    class Params(dict[str, Any]):
        def __missing__(self, name: str) -> Any:
            return saga.__signature__.parameters[name].default

    return Params(params)


class Trial:
    run: Run[Any]
    execution: Execution
    # What `setup` gave, or else the params.
    world: Any = None
    # The states before the run and at its latest end.
    states: tuple[Any, Any] | None = None
    needs_clean_up = False

    def __init__(self, subject: Subject) -> None:
        self.printed = Printed()
        # What the user did to the run, which no option of `%%saga` can say.
        self.by_hand: list[str] = []
        self._saga, self._setup, self._observe = subject.saga, subject.setup.get(), subject.observe.get()
        self.cleanup = AsyncExitStack()
        self._before: Any = None
        self._events_seen = 0

    async def begin(self, settings: Settings) -> None:
        """Build the world and start the run, which does nothing until the loop's next turn."""
        async with AsyncExitStack() as cleanup:
            self.world = _with_defaults(self._saga, settings.params)
            if self._setup is not None:
                made = await resolved(self._setup())
                self.needs_clean_up = not isinstance(made, Mapping | None)
                self.world = await cleanup.enter_async_context(fresh_world(lambda: made))
            if self._observe is not None:
                self._before = await observe_state(self._observe, self.world)
            params = {**(self.world or {}), **settings.params}
            self.run = self._saga.start(params, faults=settings.faults, virtual_time=settings.virtual_time)
            self.execution = self.run._whole("cannot be followed")
            self.cleanup = cleanup.pop_all()

    @property
    def has_news(self) -> bool:
        """Whether the run has moved since `conclude`: a cell can roll it back too."""
        return len(self.execution.journal.events) != self._events_seen

    @property
    def can_be_finished(self) -> bool:
        """Whether it is stuck, and may be rolled back along with others."""
        return self.run.status == "stuck" and not self.execution.walk.is_held_back

    @property
    def can_roll_back(self) -> bool:
        status = self.run.status
        return status == "stuck" or (status == "complete" and any(s.owed for s in self.execution.steps))

    async def conclude(self) -> None:
        """Observe the world as the run has left it."""
        self._events_seen = len(self.execution.journal.events)
        self.states = None
        if self._observe is not None:
            self.states = self._before, await observe_state(self._observe, self.world)
