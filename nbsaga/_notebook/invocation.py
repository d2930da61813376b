"""One execution of a `%%saga` cell: check it, define its saga, and do what its options ask."""

from __future__ import annotations

import asyncio
import gc
import sys
from collections.abc import Callable, Mapping
from contextlib import AsyncExitStack
from functools import partial
from typing import TYPE_CHECKING, Any

from IPython.core.error import UsageError
from IPython.display import display

from nbsaga import durable
from nbsaga._engine import ConfigError
from nbsaga._history import history
from nbsaga._launching import launch
from nbsaga._notebook.cell import Cell
from nbsaga._notebook.ending import raise_real_failure, see_through
from nbsaga._notebook.host import is_kernel
from nbsaga._notebook.interrupts import interruptible
from nbsaga._notebook.namespace import (
    check_faults,
    check_rebinding,
    evaluate_defaults,
    expand_url,
    find_function,
)
from nbsaga._notebook.open_worlds import close_when_nothing_is_owed
from nbsaga._notebook.options import Options
from nbsaga._notebook.output import CellTimeline, show_output
from nbsaga._notebook.stored import recover, warn_of_left_runs
from nbsaga._notebook.unfinished import unfinished_runs, warn_of
from nbsaga._run import Run
from nbsaga._saga import Saga, saga
from nbsaga._step_names import read_steps
from nbsaga._views.markup import count

if TYPE_CHECKING:
    from IPython.core.interactiveshell import InteractiveShell


class Invocation:
    """Making one defines the saga, and raises for every mistake that can be seen before a step runs."""

    def __init__(self, shell: InteractiveShell, options: Options, body: str) -> None:
        self._shell = shell
        namespace = shell.user_ns
        self._options = options
        header = options.header
        self._cell = Cell(shell, body)
        self._setup = find_function("--setup", options.setup, namespace)
        self._observe = find_function("--observe", options.observe, namespace)
        self._url = None if options.db is None or options.no_run else expand_url(options.db, namespace)
        self._defaults = evaluate_defaults(header, namespace)
        workflow = self._cell.workflow(header, self._defaults)
        check_rebinding(header.name, Saga, workflow, namespace)
        check_rebinding(options.o, Run, workflow, namespace)
        try:
            self._saga: Saga[..., Any] = saga(workflow, **options.settings)
        except ConfigError as mistake:
            raise UsageError(str(mistake)) from None
        # Each cell's latest run keeps its undos, also where two cells have one name, or none.
        self._key = f"{self._saga.name} in {self._cell.id or header.name or body.strip()}"
        if options.faults:
            check_faults(options.faults, read_steps(self._saga))
        if header.name is not None:
            namespace[header.name] = self._saga
        if not options.panel:  # which has a notice of its own
            warn_of(list(filter(self._is_earlier, unfinished_runs())))

    def begin(self) -> bool:
        """Do what takes no waiting. True if `finish` is still to be awaited."""
        if self._options.panel:
            self._show_panel()
        if self._options.recover and self._url is not None:
            self._bind(recover(durable.connect(self._url), self._saga))
        return not (self._options.panel or self._options.no_run or self._options.recover)

    async def finish(self) -> None:
        await (self._check() if self._options.check else self._run_once())

    def _is_earlier(self, run: Run[Any]) -> bool:
        workflow = run._execution and run._execution.definition.workflow
        marks = getattr(workflow, "__nbsaga_marks__", ())
        return run._journal.saga == self._options.header.name or not self._cell.marks.isdisjoint(marks)

    def _bind(self, result: object) -> None:
        if self._options.o is not None:
            self._shell.user_ns[self._options.o] = result

    def _show_panel(self) -> None:
        from nbsaga._notebook.panel import Panel

        options = self._options
        panel = Panel(
            self._saga,
            # What a setup gives wins over the header.
            self._defaults if self._setup is None else None,
            setup=self._setup,
            observe=self._observe,
            faults=options.faults,
            virtual_time=options.virtual_time or None,
        )
        self._bind(panel)
        display(panel)

    async def _check(self) -> None:
        from nbsaga._checker import check_async

        assert self._setup is not None
        try:
            report = await check_async(
                self._saga,
                setup=self._setup,
                observe=self._observe,
                rerun=not self._options.no_rerun,
                concurrent=self._options.concurrent,
            )
        except TypeError as error:
            if str(error).startswith(f"saga {self._saga.name!r}:"):
                raise UsageError(
                    f"{error} Name what --setup gives in the header: %%saga NAME(PARAM)"
                ) from None
            raise
        self._bind(report)
        display(report)
        if not (report.ok or self._options.no_raise):
            verdict = (
                f"found {count(len(report.findings), 'problem')}" if report.findings else "is incomplete"
            )
            raise AssertionError(f"the check of saga {self._saga.name!r} {verdict}. Its report is above.")

    async def _run_once(self) -> None:
        options = self._options
        self._free_failed_runs()
        async with AsyncExitStack() as world:
            params = None
            if self._setup is not None:
                from nbsaga._checker.worlds import fresh_world

                with interruptible():
                    params = await world.enter_async_context(fresh_world(self._setup))
            run, begin = self._prepare(params or {})
            execution = run._whole("cannot be followed")
            self._bind(run)
            history._latest[self._key] = run
            timeline = CellTimeline(self._shell, run)
            timeline.follow(run)
            if options.background:
                begin(at_once=False)
                timeline.show(run)
                close_when_nothing_is_owed(world.pop_all(), execution)
                self._explain_background(run)
                return
            try:
                with timeline.outliving_clear_output(run):
                    await see_through(execution, partial(begin, at_once=True))
            finally:
                if run.status == "stuck":
                    close_when_nothing_is_owed(world.pop_all(), execution)
            with interruptible():
                await world.aclose()
        if execution.store_error is not None:
            raise execution.store_error
        raise_real_failure(run, only_of_undos=options.no_raise)
        if run.output is not None and self._cell.shows_output and not execution.has_secrets:
            show_output(self._shell, run.output)

    def _free_failed_runs(self) -> None:
        """An error that passed a `gather` or a timeout ties a run's variables, however large, into a cycle."""
        latest = history._latest.get(self._saga.name)
        if latest is not None and latest.error is not None:
            gc.collect()

    def _prepare(self, given: Mapping[str, Any]) -> tuple[Run[Any], Callable[..., None]]:
        """The run, and what sets it going, so that the cell's own preparations are not in its times."""
        options, name = self._options, self._saga.name
        params = {**self._defaults, **given}
        for param in options.header.required:
            if param not in params:
                raise UsageError(f"the param {param!r} has no value. Write: %%saga {name}({param}=...)")
        for param in given:
            if param not in self._saga.__signature__.parameters:
                raise UsageError(f"--setup gave {param!r}, which is no param. Write: %%saga {name}({param})")
        if self._url is None:
            execution = self._saga._execution(
                asyncio.get_running_loop(), options.faults, options.virtual_time
            )
            run, workflow = self._saga._prepare(execution, params)
            return run, partial(launch, run, workflow)
        db = durable.connect(self._url)
        warn_of_left_runs(db, self._saga)
        return db.start(self._saga, params, faults=options.faults), lambda at_once: None

    def _explain_background(self, run: Run[Any]) -> None:
        if not is_kernel(self._shell):
            name = self._options.o or f"nbsaga.history[{run.id!r}]"
            print(
                f"Outside Jupyter a run moves only while a cell awaits. Write: await {name}", file=sys.stderr
            )
