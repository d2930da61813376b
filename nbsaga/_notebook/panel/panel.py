"""The panel itself: a runner, and the sections that steer and show it."""

import asyncio
import threading
from collections.abc import Callable, Mapping
from functools import partial
from importlib.resources import files
from typing import Any, Self

import ipywidgets as widgets
from IPython.display import display

from nbsaga._checker import Report
from nbsaga._engine import Faults, parse_faults
from nbsaga._history import History
from nbsaga._notebook.panel.event_bar import EventBar
from nbsaga._notebook.panel.fault_list import FaultsTrait
from nbsaga._notebook.panel.fault_table import FaultTable
from nbsaga._notebook.panel.notices import Notices
from nbsaga._notebook.panel.param_inputs import ParamInputs, check_params
from nbsaga._notebook.panel.parts import Parts
from nbsaga._notebook.panel.reruns import Tenancy
from nbsaga._notebook.panel.results import Results
from nbsaga._notebook.panel.runner import Runner
from nbsaga._notebook.panel.saved_copy import SavedCopy, after_a_later_cell
from nbsaga._notebook.panel.toolbar import Toolbar
from nbsaga._run import Run
from nbsaga._saga import Saga
from nbsaga._step_names import read_steps
from nbsaga._views.markup import MUTED, div, escape, span

_STYLES = files(__package__).joinpath("panel.css").read_text(encoding="utf-8")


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

    _is_open = False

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
        _check_arguments(saga, setup, observe)
        check_params(saga, params, has_setup=setup is not None)
        super().__init__(_dom_classes=["nbsaga-panel", "mathjax_ignore"], faults=parse_faults(faults))
        self._runner = runner = Runner(saga, setup, observe, self._draw)
        runner.params, runner.faults = dict(params), self.faults
        runner.virtual_time = runner.has_setup if virtual_time is None else bool(virtual_time)
        self._tenancy = Tenancy(runner, self.close)
        self._parts = parts = Parts()
        self._saved_copy = SavedCopy()
        self._drawing = threading.RLock()
        source, set_faults = read_steps(saga), partial(self.set_trait, "faults")
        inputs = ParamInputs(parts, runner, source)
        table = FaultTable(parts, runner, source, set_faults, inputs.typed)
        controls: list[Any] = [table, inputs, Toolbar(parts, runner, set_faults), EventBar(parts, runner)]
        results = Results(parts, runner, self._saved_copy, source.has_secrets)
        self._notices = Notices(parts, runner, results.choose)
        self._sections = [*controls, results]
        heading = parts.make(widgets.HTML, value=self._heading())
        self.children = [heading, *(each.box for each in (*controls, self._notices, results))]
        self.observe(self._take_faults, "faults")
        self._is_open = True
        runner.command(runner.take_change)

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
        if self._is_open:
            with self._drawing:
                self._is_open = False
            self._parts.close()
            self._runner.command(self._runner.close)
        super().close()

    def __del__(self) -> None:
        """The garbage collector is no reason to end a run."""

    def __repr__(self) -> str:
        return f"<Panel of saga {self._runner.saga.name!r}>"

    def _ipython_display_(self) -> None:
        if not self._is_open:
            display({"text/plain": f"{self!r} is closed. Make a new one."}, raw=True)
            return
        view = {"version_major": 2, "version_minor": 0, "model_id": self.model_id}
        display({"text/plain": repr(self), "application/vnd.jupyter.widget-view+json": view}, raw=True)
        self._tenancy.displayed()
        self._saved_copy.display()
        if self._runner.job is not None:
            after_a_later_cell(lambda: self._runner.job is None, self._send_again)

    def _send_again(self) -> None:
        if self._is_open:
            self._parts.send_again()
            self._saved_copy.send()

    def _heading(self) -> str:
        about = "Each run gets a fresh world." if self._runner.has_setup else "Run calls the real actions."
        title = span("", escape(self._runner.saga.name), class_="nbp-title") + span(MUTED, about)
        return f"<style>{_STYLES}{self._saved_copy.hiding_rule}</style>{div('margin-bottom:6px', title)}"

    def _take_faults(self, _: object) -> None:
        self._runner.faults = self.faults
        self._runner.command(self._runner.take_change)

    def _draw(self) -> None:
        """Any thread may draw: the timeline moves on while a plain callable blocks the loop."""
        with self._drawing:
            live = self._runner.live
            # Drawing a run that is about to begin would only flicker.
            if not self._is_open or (live is not None and live.is_about_to_begin):
                return
            try:
                for section in self._sections:
                    section.draw()
            except Exception as error:  # raised into a callback, it would show nowhere
                self._runner.error = error
            self._notices.draw()


def _check_arguments(saga: object, setup: object, observe: object) -> None:
    if not isinstance(saga, Saga):
        raise TypeError(
            f"a Panel takes a saga, not a {type(saga).__name__}. Make one with @nbsaga.saga or %%saga NAME."
        )
    for name, function in (("setup", setup), ("observe", observe)):
        if function is not None and not callable(function):
            raise TypeError(
                f"{name} is a {type(function).__name__}, not a function. Write {name}=function, without calling it."
            )
