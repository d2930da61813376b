"""`%%saga NAME --in RUN`: a cell that is a scope of an open run, and whose variables are the notebook's."""

import ast
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from types import FunctionType
from typing import Any
from weakref import WeakKeyDictionary

from IPython.core.error import UsageError
from IPython.core.interactiveshell import InteractiveShell

from nbsaga._engine import ConfigError, Step, failure_of_workflow, global_names, globals_reached, nanoseconds
from nbsaga._notebook.cell import Cell
from nbsaga._notebook.ending import raise_real_failure, said_once
from nbsaga._notebook.host import cell_id
from nbsaga._notebook.namespace import Namespace, check_faults
from nbsaga._notebook.options import Options
from nbsaga._notebook.output import CellTimeline, show_output
from nbsaga._notebook.unfinished import unfinished_runs, warn_of
from nbsaga._opening import begin
from nbsaga._run import Run
from nbsaga._step_names import read_cell

_DEFINITIONS = (ast.FunctionDef, ast.AsyncFunctionDef, ast.ClassDef)
# For each open run, by a cell's name, the id that the front end gave that cell.
_cell_ids: WeakKeyDictionary[Run[Any], dict[str, str | None]] = WeakKeyDictionary()


class CellInRun:
    """Making one finds or begins the run, and raises for every mistake that can be seen before a step runs."""

    def __init__(self, shell: InteractiveShell, options: Options, body: str) -> None:
        assert options.header.name is not None
        self._shell, self._options, namespace = shell, options, shell.user_ns
        name, variable = options.header.name, options["--in"]
        self._cell = Cell(shell, body, is_a_function=False)
        if self._cell.assigns(variable):
            raise UsageError(
                f"the cell assigns {variable!r}, which is its run. Give one of them another name."
            )
        if not isinstance(namespace.get("step"), Step | None) and (reader := _reader_of_step(namespace)):
            raise UsageError(
                f"this cell needs the global `step`, and {reader}() reads the notebook's own. Rename that variable."
            )
        if options.faults and not _reader_of_step(namespace):
            check_faults(options.faults, read_cell(self._cell.tree, namespace), f"{name}/")
        self._run = _run_to_go_on_with(variable, options, namespace) or _begin(variable, options, namespace)
        self._execution = self._run._whole("takes no cells")
        self._execution.find_variable = partial(_variable_holding, self._run.id, variable, namespace)
        self._scope = self._run.scope(name, faults=options.faults, virtual_time="--virtual-time" in options)
        try:
            self._scope.check()
        except (ConfigError, RuntimeError) as refusal:
            raise UsageError(str(refusal)) from None
        self._refuse_a_copy(name, variable)
        self._refuse_to_redefine_an_undo(name, namespace)

    def _refuse_a_copy(self, name: str, variable: str) -> None:
        """Running a cell again undoes its earlier steps, which whoever has copied it does not expect."""
        ids, own = _cell_ids.setdefault(self._run, {}), cell_id()
        if name in (self._execution.cells or ()) and own and ids.get(name) not in (None, own):
            raise UsageError(
                f"another cell has run as {name!r}, so nothing ran. Give this one another name, or to replace "
                f"that one's work, first run: {variable}.rollback(to={name!r})"
            )
        ids[name] = own

    def _refuse_to_redefine_an_undo(self, name: str, namespace: Namespace) -> None:
        """Functions are looked up afresh, so an earlier cell's undo would call this cell's."""
        definitions = (node for node in self._cell.tree.body if isinstance(node, _DEFINITIONS))
        if not (redefined := {node.name for node in definitions if node.name in namespace}):
            return
        own = (self._execution.cells or {}).get(name)
        for step in self._execution.steps[: own and own.first_step]:
            if step.owed and (names := redefined & globals_reached(step.call("undo").function)):
                raise UsageError(
                    f"this cell defines {min(names)!r} anew, which the undo of {step.name!r} uses, so nothing ran. "
                    "Give this one another name."
                )

    async def run(self) -> None:
        run, execution, namespace, output = self._run, self._execution, self._shell.user_ns, None
        timeline = CellTimeline(self._shell, run)
        self._scope.on_failure = None  # the timeline says how the cell has ended
        with timeline.outliving_clear_output(run), said_once(execution), _lending_step(namespace):
            try:
                async with self._scope as namespace["step"]:
                    result = await self._cell.run()
                    if (failure := failure_of_workflow(result)) is not None:
                        raise failure
                output = result
            except Exception as error:
                if error is not run.error:
                    raise
            finally:
                if not timeline.can_redraw:  # else `follow_again` has had it follow the cell
                    timeline.show(run)
        raise_real_failure(run, only_of_undos="--no-raise" in self._options)
        if output is not None and self._cell.shows_output and not execution.has_secrets:
            show_output(self._shell, output, is_in_the_timeline=False)


def _run_to_go_on_with(variable: str, options: Options, namespace: Namespace) -> Run[Any] | None:
    if variable not in namespace:
        return None
    run = namespace[variable]
    if isinstance(run, Run) and run.status in ("complete", "rolled_back", "failed"):
        return None
    if not isinstance(run, Run) or run._execution is None or run._execution.cells is None:
        what = f"a {type(run).__name__}"
        if isinstance(run, Run):
            what = (
                "only the journal of a run"
                if run._execution is None
                else f"a saga's run that is {run.status}"
            )
        raise UsageError(f"--in {variable}: that name holds {what}, not an open run. Choose another name.")
    definition = run._execution.definition
    differs = {
        "--continue-rollback": definition.stop_on_error,
        "--parallel-rollback": not definition.parallel,
        "--grace": nanoseconds(options.settings["grace"], "--grace") != definition.grace,
    }
    for option in filter(differs.get, options):
        raise UsageError(
            f"{option} is a setting of the whole run, and {variable!r} began without it. Drop it, or end the "
            "run and give it to the first cell."
        )
    return run


def _begin(variable: str, options: Options, namespace: Namespace) -> Run[Any]:
    warn_of([run for run in unfinished_runs() if run._journal.saga == variable])
    run = namespace[variable] = begin(variable, **options.settings)
    return run


def _variable_holding(run_id: str, variable: str, namespace: Namespace) -> str | None:
    """Messages name the variable only while it holds this run, or their advice would undo another."""
    held = namespace.get(variable)
    return variable if isinstance(held, Run) and held.id == run_id else None


def _reader_of_step(namespace: Namespace) -> str | None:
    """The name of a function of the notebook's that reads the global `step`."""
    for name, value in list(namespace.items()):
        is_the_notebooks = type(value) is FunctionType and value.__globals__ is namespace
        if is_the_notebooks and "step" in global_names(value.__code__):
            return name
    return None


@contextmanager
def _lending_step(namespace: Namespace) -> Iterator[None]:
    earlier = {"step": namespace["step"]} if "step" in namespace else {}
    try:
        yield
    finally:
        namespace.pop("step", None)
        namespace.update(earlier)
