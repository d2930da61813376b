"""The extension: `%%saga`, and the two ways in which its cell waits."""

import asyncio
import inspect
import sys
import textwrap
import traceback
from typing import Any

from IPython.core.async_helpers import _asyncio_runner
from IPython.core.interactiveshell import InteractiveShell
from IPython.core.magic import Magics, cell_magic, magics_class, no_var_expand

from nbsaga._blocking import blocking_loop, run_blocking
from nbsaga._engine import Step, running_loop
from nbsaga._history import history
from nbsaga._notebook.interrupts import interruptibly
from nbsaga._notebook.invocation import Invocation, Rest
from nbsaga._notebook.open_runs import CellInRun
from nbsaga._notebook.options import OPTIONS_HELP, parse_line
from nbsaga._notebook.output import follow_again
from nbsaga._notebook.tracebacks import TidyTracebacks
from nbsaga._run import Run

_BLOCKING_CALL = "get_ipython().run_cell_magic('saga', "
_AWAITED_CALL = "await get_ipython().magics_manager.registry['SagaMagics'].run("


def load_ipython_extension(shell: InteractiveShell) -> None:
    """What `%load_ext nbsaga` calls: it adds `%%saga`, and has `nbsaga.history` keep ended runs."""
    history._keeps_ended = True
    # `step` is there for Tab and `step.do?`, and `nbsaga` for the commands that messages give.
    offered = {"step": _STEP, "nbsaga": sys.modules["nbsaga"]}
    shell.push(
        {name: value for name, value in offered.items() if name not in shell.user_ns}, interactive=False
    )
    if SagaMagics.__name__ not in shell.magics_manager.registry:
        magics = SagaMagics(shell)
        shell.register_magics(magics)
        shell.input_transformers_post.append(magics.await_the_call)
        Run._on_revival.append(follow_again)


def unload_ipython_extension(shell: InteractiveShell) -> None:
    """What `%unload_ext nbsaga` calls: it takes the magic and its hooks away. No run loses its undos."""
    history._keeps_ended = False
    shell.drop_by_id({"step": _STEP})
    if magics := shell.magics_manager.registry.pop(SagaMagics.__name__, None):
        del shell.magics_manager.magics["cell"]["saga"]
        shell.configurables.remove(magics)
        shell.input_transformers_post.remove(magics.await_the_call)
        magics.tracebacks.step_aside()
        Run._on_revival.remove(follow_again)


@magics_class
class SagaMagics(Magics):
    shell: InteractiveShell

    def __init__(self, shell: InteractiveShell) -> None:
        super().__init__(shell)
        self.tracebacks = TidyTracebacks(shell)

    @no_var_expand
    @cell_magic
    def saga(self, line: str, cell: str) -> None:
        """Define a saga from the cell, run it once, and show its timeline.

        ::

            %%saga [NAME[(PARAM=VALUE, ...)]] [OPTION ...]

            %%saga transfer(amount=100) --fail credit:lost-reply -o run
            await step.do("debit", lambda ctx: debit(amount, ctx.key), rollback=lambda ctx: reverse(ctx.key))
            await step.do("credit", lambda ctx: credit(amount, ctx.key), rollback=lambda ctx: reverse(ctx.key))

        The body is the workflow. It has `step`, top-level `await` and the notebook's globals; its own variables
        are local, and its last expression is the output. NAME is bound to the `Saga`.

        With `--in RUN` the cell is one scope of a run that stays open, and its variables are the notebook's.
        `RUN.rollback(to="NAME")` goes back to before it, and `RUN.finish()` ends the run.

        A failure is rolled back and then raised, unless an injected fault caused it. An interrupt rolls back too.
        The kinds of fault are error (the default), lost-reply, partial, timeout, late, slow and interrupt.

        Options::
        """
        if rest := self._begin(line, cell):
            _block(rest)

    saga.__doc__ = f"{inspect.getdoc(saga)}\n\n{textwrap.indent(OPTIONS_HELP, '    ')}"

    async def run(self, line: str, cell: str) -> None:
        async def work() -> None:
            if rest := self._begin(line, cell):
                await rest()

        await interruptibly(work)

    def _begin(self, line: str, cell: str) -> Rest | None:
        """Do what takes no waiting, and give what is left."""
        options = parse_line(line)
        if "--in" in options:
            return CellInRun(self.shell, options, cell).run
        return Invocation(self.shell, options, cell).begin()

    def await_the_call(self, lines: list[str]) -> list[str]:
        """Turn the magic's call into a top-level `await` where the shell can take one: that patches no loop."""
        if len(lines) == 1 and lines[0].startswith(_BLOCKING_CALL) and self._can_await():
            return [_AWAITED_CALL + lines[0].removeprefix(_BLOCKING_CALL)]
        return lines

    def _can_await(self) -> bool:
        callers = {frame.f_code.co_qualname for frame, _ in traceback.walk_stack(sys._getframe())}
        is_nested = "InteractiveShell.run_code" in callers
        would_start_a_second_loop = "InteractiveShell._run_cell" in callers and running_loop()
        uses_asyncio = self.shell.autoawait and self.shell.loop_runner is _asyncio_runner
        return uses_asyncio and not is_nested and not would_start_a_second_loop


def _block(rest: Rest) -> None:
    interrupts: list[BaseException] = []

    async def finish() -> BaseException | None:
        try:
            await rest()
        except BaseException as error:  # an interrupt must not escape a task
            return error
        return None

    def cancel(interrupt: BaseException) -> None:
        interrupts.append(interrupt)
        task.cancel()

    async def loop_of_cells() -> asyncio.AbstractEventLoop:
        return asyncio.get_running_loop()

    loop = blocking_loop(running_loop() or _asyncio_runner(loop_of_cells()))
    task = loop.create_task(finish())
    run_blocking(loop, asyncio.wait([task]), cancel)
    if isinstance(error := task.result(), asyncio.CancelledError):
        error = next(iter(interrupts), error.__cause__ or error)
    if error is not None:
        raise error


class _NoRun:
    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(name)
        raise RuntimeError(
            "this `step` belongs to no run. Begin the cell with %%saga, and pass its `step` to any function "
            "that starts steps."
        )


_STEP = Step(_NoRun(), _NoRun())  # type: ignore[arg-type]
