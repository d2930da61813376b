"""The panel itself: it joins the controls to the runner."""

from __future__ import annotations

import asyncio
from collections.abc import Callable, Mapping
from functools import partial
from typing import TYPE_CHECKING, Any, Self

import ipywidgets as widgets
from IPython.display import display

from nbsaga._engine import Faults, parse_faults, running_loop
from nbsaga._notebook.panel.event_bar import EventBar
from nbsaga._notebook.panel.fault_list import FaultsTrait
from nbsaga._notebook.panel.fault_table import FaultTable
from nbsaga._notebook.panel.home_loop import HomeLoop
from nbsaga._notebook.panel.param_inputs import ParamInputs, check_params
from nbsaga._notebook.panel.parts import Parts
from nbsaga._notebook.panel.reruns import Tenancy
from nbsaga._notebook.panel.runner import Runner
from nbsaga._notebook.panel.saved_copy import after_a_later_cell
from nbsaga._notebook.panel.screen import Screen
from nbsaga._notebook.panel.toolbar import Toolbar
from nbsaga._notebook.panel.trial import Afresh, Settings, Subject, Trial
from nbsaga._saga import Saga
from nbsaga._step_names import read_steps

if TYPE_CHECKING:
    from nbsaga._checker import Report
    from nbsaga._history import History
    from nbsaga._run import Run


class Panel(widgets.VBox):  # type: ignore[misc]
    """Controls with which to fail a saga's steps, steer its runs and read what happened.

    params        the workflow's parameters after `step`
    setup         builds a fresh world for each run, and returns its params; a generator cleans up after its
                  `yield`. With it the saga runs at once and on every change. Without it, only on a click
    observe       takes the world, or else the params, and returns the state to show before and after a run
    faults        the faults to begin with. `panel.faults` can be read, set and observed
    virtual_time  where the switch begins; by default it is on if there is a `setup`

    `panel.run` is the latest run, and `panel.history` holds them all. Runs are background tasks:
    `await panel.settled()` waits for one.
    """

    faults = FaultsTrait(help="The faults of the next run. It takes what `saga.run` takes, and gives Faults.")

    _screen: Screen | None = None

    def __init__(
        self,
        saga: Saga[..., Any],
        params: Mapping[str, Any] | None = None,
        *,
        setup: Callable[[], Any] | None = None,
        observe: Callable[[Any], Any] | None = None,
        faults: Faults = (),
        virtual_time: bool | None = None,
    ) -> None:
        params = {} if params is None else params
        self._subject = subject = _checked_subject(saga, setup, observe)
        check_params(saga, params, has_setup=setup is not None)
        super().__init__(_dom_classes=["nbsaga-panel", "mathjax_ignore"], faults=parse_faults(faults))
        source = read_steps(saga)
        self._parts = parts = Parts()
        self._runner = runner = Runner(subject, self._draw)
        self._tenancy = Tenancy(runner, self.close)
        self._home = HomeLoop(runner.at_rest, runner.interrupt)
        self._table = FaultTable(parts, source.steps, partial(self.set_trait, "faults"))
        self._table.set_faults(self.faults)
        self._params = ParamInputs(parts, saga, params, source, self._settings_changed, self._show_error)
        is_virtual = setup is not None if virtual_time is None else bool(virtual_time)
        self._toolbar = Toolbar(parts, self._actions(), is_virtual)
        events = EventBar(
            parts,
            send=lambda *event: self._command(partial(runner.send_event, *event)),
            time_out=lambda event_type: self._command(partial(runner.time_out, event_type)),
        )
        controls = self._table, self._params, self._toolbar, events
        self._screen = Screen(parts, subject, source, runner, controls, self._command)
        self.children = self._screen.children
        self.observe(self._take_faults, "faults")
        self._toolbar.virtual_time.observe(lambda _: self._settings_changed(), "value")
        self._settings_changed()

    @property
    def run(self) -> Run[Any] | None:
        """The latest run, or None before the first."""
        return None if self._runner.latest is None else self._runner.latest.run

    @property
    def history(self) -> History:
        """All of this panel's runs."""
        return self._runner.history

    @property
    def states(self) -> tuple[Any, Any] | None:
        """What `observe` gave before and after the latest run, once that has ended."""
        return None if self._runner.latest is None else self._runner.latest.states

    @property
    def report(self) -> Report | None:
        """What the Check button found."""
        return self._runner.report

    async def settled(self) -> Self:
        """Wait until the panel is idle, or its run is paused or waits for an event."""
        if self._runner.job is None:  # with one, a turn now could block before interrupts are watched
            await asyncio.sleep(0)  # a click from another thread is still on its way
        await self._runner.at_rest()
        self._draw()
        return self

    def close(self) -> None:
        """Remove the panel, roll back its live run and clean up its worlds, except those of stuck runs."""
        screen, self._screen = self._screen, None
        if screen is not None:
            screen.close()
            self._parts.close()
            self._home.call(self._runner.close)
        super().close()

    def __del__(self) -> None:
        """The garbage collector is no reason to end a run."""

    def __repr__(self) -> str:
        return f"<Panel of saga {self._subject.saga.name!r}>"

    def _ipython_display_(self) -> None:
        if self._screen is None:
            display({"text/plain": f"{self!r} is closed. Make a new one."}, raw=True)
            return
        view = {"version_major": 2, "version_minor": 0, "model_id": self.model_id}
        display({"text/plain": repr(self), "application/vnd.jupyter.widget-view+json": view}, raw=True)
        self._tenancy.displayed()
        self._screen.saved_copy.display()
        if self._runner.job is not None:
            after_a_later_cell(lambda: self._runner.job is None, self._send_again)

    def _send_again(self) -> None:
        if self._screen is not None:
            self._parts.send_again()
            self._screen.saved_copy.send()

    def _actions(self) -> dict[str, Callable[[], None]]:
        runner = self._runner
        actions: dict[str, Callable[[], None]] = {
            "Run": lambda: runner.run(self._settings()),
            "Pause": runner.toggle_pause,
            "Step": lambda: runner.step(self._settings(), self._shown_trial()),
            "Terminate": runner.terminate,
            "Roll back": lambda: runner.roll_back(self._shown_trial()),
            "Stop rollback": runner.stop_rollback,
            "Reset faults": partial(self.set_trait, "faults", ()),
        }
        if self._subject.has_setup:
            actions |= {"Check": self._check, "Check two runs": partial(self._check, concurrent=True)}
        return {label: partial(self._command, action) for label, action in actions.items()}

    def _shown_trial(self) -> Trial | None:
        return None if self._screen is None else self._screen.shown()[1]

    def _settings(self) -> Settings:
        return Settings(self._params.values, tuple(self.faults), self._toolbar.virtual_time.value)

    def _take_faults(self, _: object) -> None:
        if self._screen is not None:
            self._table.set_faults(self.faults)
            self._settings_changed()

    def _settings_changed(self) -> None:
        if not self._subject.has_setup:
            self._runner.was_stepped = False
            self._draw()
        else:
            self._command(partial(self._runner.run_afresh, self._settings()))

    def _command(self, command: Callable[[], None]) -> None:
        def obey() -> None:
            try:
                command()
            except Exception as error:
                self._runner.error = error
            self._draw()

        self._home.call(obey)
        if running_loop() is None:
            self._draw()  # in a script, nothing ticks once the loop has stopped

    def _check(self, concurrent: bool = False) -> None:
        if self._screen is not None:
            self._runner.check(self._params.values, concurrent)
            self._screen.results.open("Report")

    def _show_error(self, error: Exception) -> None:
        self._runner.error = error
        self._draw()

    def _draw(self) -> None:
        if self._screen is not None:
            self._screen.draw()


def _checked_subject(saga: object, setup: Any, observe: Any) -> Subject:
    if not isinstance(saga, Saga):
        raise TypeError(
            f"a Panel takes a saga, not a {type(saga).__name__}. Make one with @nbsaga.saga or %%saga NAME."
        )
    for name, function in (("setup", setup), ("observe", observe)):
        if function is not None and not callable(function):
            raise TypeError(
                f"{name} is a {type(function).__name__}, not a function. Write {name}=function, without calling it."
            )
    return Subject(saga, Afresh(setup), Afresh(observe))
