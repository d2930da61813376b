"""One of a panel's runs, with the world that it ran in and what was observed of that world."""

import asyncio
import inspect
from collections.abc import Iterable, Mapping
from contextlib import AsyncExitStack
from typing import Any

from nbsaga._checker.worlds import fresh_world, observe_state, resolved
from nbsaga._engine import Execution, Faults, StepState, running_loop
from nbsaga._notebook.panel.printed import Printed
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

    def __init__(self, saga: Saga[..., Any], setup: Any, observe: Any) -> None:
        self.printed = Printed()
        # What the user did to the run, which no option of `%%saga` can say.
        self.by_hand: list[str] = []
        self._saga, self._setup, self._observe = saga, setup, observe
        self.cleanup = AsyncExitStack()
        self._before: Any = None
        self._events_seen = 0

    async def begin(self, params: Mapping[str, Any], faults: Faults, virtual_time: bool) -> None:
        """Build the world and start the run, which does nothing until the loop's next turn."""
        async with AsyncExitStack() as cleanup:
            self.world = _with_defaults(self._saga, params)
            if self._setup is not None:
                made = await resolved(self._setup())
                self.needs_clean_up = not isinstance(made, Mapping | None)
                self.world = await cleanup.enter_async_context(fresh_world(lambda: made))
            if self._observe is not None:
                self._before = await observe_state(self._observe, self.world)
            params = {**(self.world or {}), **params}
            asyncio.get_running_loop().call_soon(self._start_the_clock)
            self.run = self._saga.start(params, faults=faults, virtual_time=virtual_time)
            self.execution = self.run._whole("cannot be followed")
            self.cleanup = cleanup.pop_all()

    def _start_the_clock(self) -> None:
        """Just before the run's first turn, so that the rest of the cell or the click is not in its times."""
        if hasattr(self, "execution") and len(events := self.execution.journal.events) == 1:
            events[0] = events[0]._replace(time=self.execution.clock.now())

    @property
    def has_news(self) -> bool:
        """Whether the run has moved since `conclude`: a cell can roll it back too."""
        return len(self.execution.journal.events) != self._events_seen

    @property
    def is_about_to_begin(self) -> bool:
        return (
            len(self.execution.journal.events) == 1
            and running_loop() is not None
            and self.run.status == "running"
        )

    @property
    def is_stuck(self) -> bool:
        return self.run.status == "stuck"

    @property
    def can_be_finished(self) -> bool:
        """Whether it may be rolled back along with others. Undos that are held back could remove earlier work."""
        return self.is_stuck and not self.execution.walk.is_held_back

    @property
    def can_roll_back(self) -> bool:
        return self.is_stuck or (self.run.status == "complete" and any(s.owed for s in self.execution.steps))

    @property
    def waits(self) -> list[StepState]:
        """The steps that wait for an event. Any thread may ask."""
        live = list(self.execution.live.items())
        return [step for call, step in live if step.kind == "wait" and call is step.action]

    @property
    def struck_waits(self) -> list[StepState]:
        """A wait with a `timeout` fault takes no event, so on virtual time there is nothing to hold it for."""
        plan = self.execution.faults if self.execution.clock.virtual else None
        return [wait for wait in self.waits if plan and wait.action.is_running and plan.choose(wait, "do", 1)]

    @property
    def only_waits(self) -> bool:
        return 0 < len(self.waits) == len(self.execution.live)

    @property
    def wants_the_user(self) -> bool:
        """Whether the run is paused between attempts, or only waits for events."""
        if self.run.status != "paused":
            return self.only_waits and not self.struck_waits
        live = list(self.execution.live.items())
        return not any(call.is_running and step.does_real_work(call) for call, step in live)

    def time_out(self, waits: Iterable[StepState]) -> None:
        for wait in waits:
            if expire := self.execution.event_timeouts.get(wait.action):
                expire()

    def resume(self) -> None:
        self.run.resume()
        # On virtual time a wait would time out before anyone could send its event.
        self.execution.clock.hold_event_waits(True)

    async def conclude(self) -> None:
        """Observe the world as the run has left it."""
        self.states = None
        self._events_seen = len(self.execution.journal.events)
        if self._observe is not None:
            self.states = self._before, await observe_state(self._observe, self.world)
