"""One execution of a `%%saga` cell: check it, define its saga, and do what its options ask."""

import asyncio
import gc
import sys
from collections.abc import Awaitable, Callable, Mapping
from contextlib import AsyncExitStack, closing
from functools import partial
from typing import Any

from IPython.core.error import UsageError
from IPython.core.interactiveshell import InteractiveShell
from IPython.display import display

from nbsaga import durable
from nbsaga._engine import ConfigError, Execution, Watch, own
from nbsaga._history import history
from nbsaga._launching import launch
from nbsaga._notebook.cell import Cell
from nbsaga._notebook.ending import raise_real_failure, said_once
from nbsaga._notebook.host import cell_id, is_kernel
from nbsaga._notebook.namespace import check_faults, check_rebinding, expand_url, find_function, read_header
from nbsaga._notebook.options import Options
from nbsaga._notebook.output import CellTimeline, show_output
from nbsaga._notebook.unfinished import recover, unfinished_runs, warn_of, warn_of_left_runs
from nbsaga._run import Run
from nbsaga._saga import Saga, saga
from nbsaga._step_names import read_steps
from nbsaga._views.markup import count

Rest = Callable[[], Awaitable[None]]
# The loop holds its tasks only weakly.
_clean_ups: set[asyncio.Task[None]] = set()


class Invocation:
    """Making one defines the saga, and raises for every mistake that can be seen before a step runs."""

    def __init__(self, shell: InteractiveShell, options: Options, body: str) -> None:
        self._shell, self._options = shell, options
        namespace, header = shell.user_ns, options.header
        self._cell = Cell(shell, body)
        self._setup = find_function("--setup", options.get("--setup"), namespace)
        self._observe = find_function("--observe", options.get("--observe"), namespace)
        is_stored = "--db" in options and "--no-run" not in options
        self._url = expand_url(options["--db"], namespace) if is_stored else None
        self._defaults = read_header(header, namespace)
        workflow = self._cell.workflow(header, self._defaults)
        check_rebinding(header.name, Saga, workflow, namespace)
        check_rebinding(options.get("-o"), Run, workflow, namespace)
        try:
            self._saga: Saga[..., Any] = saga(workflow, **options.settings)
        except ConfigError as mistake:
            raise UsageError(str(mistake)) from None
        # Each cell's latest run keeps its undos, also where two cells have one name, or none.
        self._key = f"{self._saga.name} in {cell_id() or header.name or self._cell.identity}"
        if options.faults:
            check_faults(options.faults, read_steps(self._saga))
        if header.name is not None:
            namespace[header.name] = self._saga
        if "--panel" not in options:  # which has a notice of its own
            warn_of(list(filter(self._is_earlier, unfinished_runs())))

    def begin(self) -> Rest | None:
        """Do what takes no waiting, and give what is left."""
        if "--panel" in self._options:
            self._show_panel()
        elif "--recover" in self._options and self._url is not None:
            self._bind(recover(durable.connect(self._url), self._saga))
        elif "--no-run" not in self._options:
            return self._check if "--check" in self._options else self._run_once
        return None

    def _is_earlier(self, run: Run[Any]) -> bool:
        cell = getattr(run._execution and run._execution.definition.workflow, "__nbsaga_cell__", None)
        return run._journal.saga == self._options.header.name or cell == self._cell.identity

    def _bind(self, result: object) -> None:
        if "-o" in self._options:
            self._shell.user_ns[self._options["-o"]] = result

    def _show_panel(self) -> None:
        from nbsaga._notebook.panel import Panel

        panel = Panel(
            self._saga,
            # What a setup gives wins over the header.
            self._defaults if self._setup is None else None,
            setup=self._setup,
            observe=self._observe,
            faults=self._options.faults,
            virtual_time="--virtual-time" in self._options or None,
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
                rerun="--no-rerun" not in self._options,
                concurrent="--concurrent" in self._options,
            )
        except TypeError as error:
            if str(error).startswith(f"saga {self._saga.name!r}:"):
                raise UsageError(
                    f"{error} Name what --setup gives in the header: %%saga NAME(PARAM)"
                ) from None
            raise
        self._bind(report)
        display(report)
        if not (report.ok or "--no-raise" in self._options):
            found = count(len(report.findings), "problem")
            verdict = f"found {found}" if report.findings else "is incomplete"
            raise AssertionError(f"the check of saga {self._saga.name!r} {verdict}. Its report is above.")

    async def _run_once(self) -> None:
        options = self._options
        await self._free_failed_runs()
        async with AsyncExitStack() as world:
            params = None
            if self._setup is not None:
                from nbsaga._checker.worlds import fresh_world

                params = await world.enter_async_context(fresh_world(self._setup))
            run, begin = self._prepare(params or {})
            execution = run._whole("cannot be followed")
            self._bind(run)
            history._latest[self._key] = run
            timeline = CellTimeline(self._shell, run)
            if "--background" in options:
                begin(at_once=False)
                timeline.follow(run)
                timeline.show(run)
                _close_when_nothing_is_owed(world.pop_all(), execution)
                return self._explain_background(run)
            with (
                closing(Watch(execution)) as watch,
                said_once(execution),
                timeline.outliving_clear_output(run),
            ):
                timeline.follow(run)
                begin(at_once=True)
                cancel = await own(execution)
            if run.status == "stuck":
                _close_when_nothing_is_owed(world.pop_all(), execution)
            watch.raise_again()
            if cancel is not None:
                raise cancel
        if execution.store_error is not None:
            raise execution.store_error
        raise_real_failure(run, only_of_undos="--no-raise" in options)
        if run.output is not None and self._cell.shows_output and not execution.has_secrets:
            show_output(self._shell, run.output)

    async def _free_failed_runs(self) -> None:
        """A run's error ties its variables, however large, into a cycle."""
        latest = history._latest.get(self._saga.name)
        if latest is not None and latest.error is not None:
            # Outside the cell's task, since a KeyboardInterrupt that is raised during a collection is ignored.
            asyncio.get_running_loop().call_soon(gc.collect)
            await asyncio.sleep(1e-6)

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
                asyncio.get_running_loop(), options.faults, "--virtual-time" in options
            )
            run, workflow = self._saga._prepare(execution, params)
            return run, partial(launch, run, workflow)
        db = durable.connect(self._url)
        warn_of_left_runs(db, self._saga)
        return db.start(self._saga, params, faults=options.faults), lambda at_once: None

    def _explain_background(self, run: Run[Any]) -> None:
        if not is_kernel(self._shell):
            name = self._options.get("-o") or f"nbsaga.history[{run.id!r}]"
            advice = f"Outside Jupyter a run moves only while a cell awaits. Write: await {name}"
            print(advice, file=sys.stderr)


def _close_when_nothing_is_owed(world: AsyncExitStack, execution: Execution) -> None:
    """For a run that outlives its cell, in the background or stuck: its undos still act on the world."""
    if not execution.ended or execution.outcome == "stuck":
        execution.on_end.append(lambda: _close_when_nothing_is_owed(world, execution))
    else:
        task = execution.loop.create_task(world.aclose())
        _clean_ups.add(task)
        task.add_done_callback(_clean_ups.discard)
