"""A run, as its user holds it."""

from __future__ import annotations

import asyncio
import threading
from collections.abc import Callable, Generator, Iterable, Iterator, Mapping, Sequence
from functools import partial
from typing import TYPE_CHECKING, Any, ClassVar, Generic, Self, TypeVar

from nbsaga._blocking import blocking_loop, run_blocking
from nbsaga._engine import (
    NOTE_START,
    CellScope,
    Faults,
    RecordedError,
    Replacements,
    StepRef,
    Watch,
    causes,
    check_name,
    copy_plain,
    did_you_mean,
    finish,
    how_it_ended,
    inner_run_is_stuck,
    join,
    parse_faults,
    replace_note,
    running_loop,
    take_up_walk,
)
from nbsaga._frames import Frames
from nbsaga._params import params_of

if TYPE_CHECKING:
    from nbsaga._engine import Execution, Fault, Journal, Status

T = TypeVar("T")

_taking_up_a_walk = threading.RLock()


class Run(Frames, Generic[T]):
    """One run of a saga: its `status`, `output` and `error`, its frames, and the means to steer or undo it.

    `await run` gives the run once it has ended. In a notebook it shows as a timeline.
    """

    # Told of a run that is live again: `nbsaga.history` must not lose it, and its cell shows it.
    _on_revival: ClassVar[list[Callable[[Run[Any]], None]]] = []

    def __init__(self, journal: Journal, execution: Execution | None = None) -> None:
        self._journal = journal
        self._execution = execution
        self._faults = None if execution is None else execution.faults

    @property
    def id(self) -> str:
        """The id that the run was given, or a random one."""
        return self._journal.run_id

    @property
    def status(self) -> Status:
        """One of "running", "paused" or "rolling_back"; then "complete", "rolled_back", "failed" or "stuck".

        A run has "failed" if no started step had an undo, or after a commit. It is "stuck" while undos are owed.
        One from `nbsaga.begin` is "open" between its cells.
        """
        return self._journal.status if self._execution is None else self._execution.status

    @property
    def params(self) -> Mapping[str, Any]:
        """What the workflow was called with, by name and with its defaults. Secrets are hidden when it is shown."""
        return params_of(self._whole("has no params"))

    @property
    def output(self) -> T | None:
        """What the workflow returned, or None."""
        return None if self._execution is None or not self._execution.ended else self._execution.output

    @property
    def error(self) -> BaseException | None:
        """The exception that ended the workflow, or None. Handlers' errors are in `rollback_errors`."""
        if self._execution is not None:
            return self._execution.error
        texts = [event.detail for event in self._journal.events if event.name == "workflow_failed"]
        return RecordedError(texts[0]) if texts else None

    @property
    def rollback_errors(self) -> dict[tuple[str, int], BaseException]:
        """The last error of each handler that has failed and is still owed, by (name, occurrence).

        A step that ran a saga which is stuck has an error that says so.
        """
        if (execution := self._execution) is None:
            return {}
        stuck = [inner for inner in execution.stuck_inside() if inner.ended]
        starters = {execution.inner_runs[inner]: inner for inner in stuck}
        errors = {step: inner_run_is_stuck(step.title(), inner) for step, inner in starters.items()}
        return {step.label: error for step, error in (errors | execution.failed_undos()).items()}

    @property
    def outputs(self) -> Mapping[StepRef, Any]:
        """The steps' outputs, by (name, occurrence), or by a name alone for its last use."""
        steps = self._whole("has no outputs").steps
        return _Outputs(
            {s.label: s.output for s in steps if s.action.returned}, {s.name: s.label for s in steps}
        )

    @property
    def owed(self) -> list[tuple[str, int]]:
        """The (name, occurrence) of the steps still to undo, in the order of the walk."""
        from nbsaga._views.trace import owed

        return owed(self._journal)

    @property
    def unfired(self) -> list[Fault]:
        """The faults that were asked for and have not happened."""
        return [] if self._faults is None else self._faults.unfired

    def result(self) -> T:
        """Give the output, or raise the error, with a note on how the rollback ended."""
        execution = self._whole("has no result")
        if execution.outcome == "open":
            raise RuntimeError(f"run {self.id!r} is open, so it has no result yet. End it with its finish().")
        if not execution.ended:
            raise RuntimeError(f"run {self.id!r} is still {self.status}. Write: (await run).result()")
        if execution.store_error is not None:
            raise execution.store_error
        if execution.error is None:
            output: T = execution.output
            return output
        self._add_note_to(execution.error)
        raise execution.error

    def rollback(
        self,
        *,
        to: str | None = None,
        replace: Replacements | None = None,
        skip: StepRef | Iterable[StepRef] = (),
        force: bool = False,
    ) -> Self:
        """Go on with a stuck walk, or undo a complete run, with fresh retries and no faults. Gives the run.

        to       for an open run: undo only this cell and those after it, and stay open
        replace  new handlers, by a step's name or (name, occurrence); a name means all of its uses
        skip     the steps whose undos to give up
        force    go on although what the run entered is closed, and give the handlers today's globals

        An undo that is done never runs twice. This blocks; in async code, await `rollback_async`.
        """
        execution = self._whole("cannot be rolled back")
        loop = blocking_loop(execution.loop)
        with Watch(execution, blocking=True) as watch:
            run_blocking(loop, self._roll_back(watch, replace, skip, force, to), watch.escaped)
        return self

    async def rollback_async(
        self,
        *,
        to: str | None = None,
        replace: Replacements | None = None,
        skip: StepRef | Iterable[StepRef] = (),
        force: bool = False,
    ) -> Self:
        """As `rollback`, to await. If the caller is cancelled, the walk goes on."""
        with Watch(self._whole("cannot be rolled back")) as watch:
            await self._roll_back(watch, replace, skip, force, to)
        return self

    def scope(self, name: str, *, faults: Faults = (), virtual_time: bool = False) -> CellScope:
        """The next cell of an open run: `async with run.scope("load") as step:`. If it fails, only it is undone.

        The name of the latest cell first undoes that cell. `faults` and `virtual_time` hold for this cell alone.
        """
        check_name(name, "a cell's name")
        execution = self._whole("takes no cells")
        cell = CellScope(execution, name, parse_faults(faults), virtual_time, self._revived)
        self._faults, cell.on_failure = cell.faults, self._add_note_to
        return cell

    def finish(self) -> Self:
        """End an open run as complete, and close what it entered. In async code, await `finish_async`."""
        execution, loop = self._whole("cannot be finished"), running_loop()
        if loop is None or execution.resources:
            return run_blocking(blocking_loop(execution.loop), self.finish_async(), execution.press_interrupt)
        return self._start_finish(loop)

    async def finish_async(self) -> Self:
        """As `finish`, to await. If closing fails, the run is rolled back, and this raises that error."""
        (await self._start_finish(asyncio.get_running_loop())).result()
        return self

    def _start_finish(self, loop: asyncio.AbstractEventLoop) -> Self:
        finish(self._whole("cannot be finished"), loop)
        self._revived()
        return self

    def terminate(self, rollback: bool = True) -> None:
        """End a live run with `TerminatedError`, and roll it back. With `rollback=False` its undos stay owed."""
        if self.status == "open":
            raise RuntimeError(
                f"run {self.id!r} is open, and nothing runs in it. Call its rollback() or finish()."
            )
        self._steer(lambda execution: execution.terminate(rollback))

    def pause(self) -> None:
        """Hold the run before its next attempt, of an action or of an undo."""
        self._steer(lambda execution: execution.pause(True))

    def resume(self) -> None:
        """Let a paused run go on."""
        self._steer(lambda execution: execution.pause(False))

    def advance(self) -> None:
        """Let one attempt through, and hold the run again."""
        self._steer(lambda execution: execution.advance())

    def send_event(self, type: str, payload: Any = None) -> None:
        """Give an event to the `step.wait_for_event` of this type. One that comes early is kept."""
        check_name(type, "an event's type")
        execution = self._whole("takes no events")
        if execution.ended:
            raise RuntimeError(
                f"run {self.id!r} has ended, so the event {type!r} would be lost. Start a new run."
            )
        if execution.storage is not None:
            execution.storage.check(payload)
        payload = copy_plain(payload)
        self._steer(lambda execution: execution.send_event(type, payload))

    def __await__(self) -> Generator[Any, None, Self]:
        return self._wait().__await__()

    def __repr__(self) -> str:
        return f"<Run {self.id!r} of saga {self._journal.saga!r}: {self.status}>"

    def _repr_html_(self) -> str:
        from nbsaga._views.timeline import timeline_html

        return timeline_html(self._journal, handle=self._handle)

    def _repr_pretty_(self, printer: Any, cycle: bool) -> None:
        from nbsaga._views.timeline import timeline_text

        is_in_a_container = len(printer.stack) > 1
        printer.text(repr(self) if is_in_a_container else timeline_text(self._journal, handle=self._handle))

    @property
    def _handle(self) -> str | None:
        """How a view tells its user to reach the run: None for through `nbsaga.history`."""
        execution = self._execution
        if execution is not None and execution.store_error is None:
            return "" if execution.quiet else execution.variable
        return "" if execution is None else f"db.get({self._journal.saga}, {self.id!r})"

    def _add_note_to(self, error: BaseException) -> None:
        note = _Note(NOTE_START + how_it_ended(self._whole("has no result")))
        note.run = self
        replace_note(error, NOTE_START, note)

    def _revived(self) -> None:
        for tell in Run._on_revival:
            tell(self)

    def _journals(self) -> Sequence[Journal]:
        return (self._journal,)

    def _whole(self, lack: str) -> Execution:
        if self._execution is None:
            raise RuntimeError(
                f"run {self.id!r} {lack}: only its journal was kept. To keep a whole run, hold it in a "
                "variable (%%saga -o run). A durable run comes back whole from db.get(saga, id)."
            )
        return self._execution

    def _steer(self, change: Callable[[Execution], None]) -> None:
        execution = self._execution
        if execution is None and not self._journal.ended:
            self._whole("cannot be steered")
        if execution is None or execution.ended:
            return
        make: Callable[[], None] = partial(change, execution)
        if execution.storage is not None:
            make = partial(execution.storage.once_live, make)
        if running_loop() is execution.loop:
            make()
        else:
            execution.loop.call_soon_threadsafe(make)

    async def _wait(self) -> Self:
        if self._execution is not None and not self._execution.ended:
            with Watch(self._execution) as watch:
                await join(self._execution, watch)
        return self

    async def _roll_back(
        self,
        watch: Watch,
        replace: Replacements | None,
        skip: StepRef | Iterable[StepRef],
        force: bool,
        to: str | None,
    ) -> None:
        execution = self._whole("cannot be rolled back")
        if not self._start_rollback(replace, skip, force, to):
            await join(execution, watch)
            if not (replace or skip or to) or watch.presses:
                return
            self._start_rollback(replace, skip, force, to)
        await join(execution, watch)
        if execution.store_error is not None:
            raise execution.store_error

    def _start_rollback(
        self,
        replace: Replacements | None = None,
        skip: StepRef | Iterable[StepRef] = (),
        force: bool = False,
        to: str | None = None,
    ) -> bool:
        """Take up the walk on the running loop, from its next turn. False if one is in progress already."""
        execution = self._whole("cannot be rolled back")
        with _taking_up_a_walk:
            if execution.outcome == "running":
                raise RuntimeError(f"run {self.id!r} is still running. To undo it, call run.terminate().")
            if not execution.ended:
                return False
            execution.interruption = None
            take_up_walk(execution, asyncio.get_running_loop(), replace, skip, force, to)
            if not execution.ended and not execution.quiet:
                self._revived()
            return True


class _Note(str):
    """How a run ended, on its error. It holds the run, and is pickled as plain text so that the error can be."""

    run: Run[Any]

    def __reduce__(self) -> tuple[type[str], tuple[str]]:
        return str, (str(self),)


def run_of(error: BaseException) -> Run[Any] | None:
    """The run for which `await saga()`, `run.result()` or `run.scope()` raised this error, or else None.

    An error that was raised from such errors, or groups them, gives the run of one: a stuck one before any other.
    """
    if not isinstance(error, BaseException):
        raise TypeError(
            f"run_of takes an exception, not a {type(error).__name__}. Call it in an `except` block."
        )
    runs = {
        id(cause): note.run
        for cause in causes(error, context=isinstance(error, TimeoutError))  # anyio's has no cause
        for note in getattr(cause, "__notes__", ())
        if isinstance(note, _Note)
    }
    return runs.get(id(error)) or min(runs.values(), key=lambda run: run.status != "stuck", default=None)


class _Outputs(Mapping[StepRef, Any]):
    def __init__(self, outputs: dict[tuple[str, int], Any], last_uses: dict[str, tuple[str, int]]) -> None:
        self._outputs = outputs
        self._last_uses = last_uses

    def __getitem__(self, step: StepRef) -> Any:
        label = self._last_uses.get(step) if isinstance(step, str) else step
        if label is None or label not in self._outputs:
            hint = did_you_mean(step, self._last_uses) if label is None else ""
            raise KeyError(f"no step {step!r} has returned.{hint}")
        return copy_plain(self._outputs[label])

    def __iter__(self) -> Iterator[StepRef]:
        return iter(self._outputs)

    def __len__(self) -> int:
        return len(self._outputs)

    def __repr__(self) -> str:
        return f"<outputs of {', '.join(map(repr, list(self._last_uses)[:20])) or 'no step'}>"
