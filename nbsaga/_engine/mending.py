"""What `run.rollback(replace=, skip=, force=)` asks for, checked before anything is changed."""

from asyncio import AbstractEventLoop
from collections.abc import Callable, Collection, Iterable, Mapping
from typing import Any, TypeAlias

from nbsaga._engine.callables import how_to_pass_ctx
from nbsaga._engine.errors import ConfigError, did_you_mean
from nbsaga._engine.execution import Execution
from nbsaga._engine.ready import ReadyUndo
from nbsaga._engine.reopening import walk_again
from nbsaga._engine.state import StepState

StepRef: TypeAlias = str | tuple[str, int]
Replacements: TypeAlias = Mapping[str, Callable[..., object]] | Mapping[StepRef, Callable[..., object]]


def take_up_walk(
    run: Execution,
    loop: AbstractEventLoop,
    replace: Replacements | None,
    skip: StepRef | Iterable[StepRef],
    force: bool,
    to: str | None = None,
) -> None:
    """Start the walk of an ended run again, if there is anything to undo."""
    _check_replacements(replace)
    steps = run.steps if to is None else _steps_since(run, to)
    find = _finder(run, steps)
    skipped = {step: None for ref in _refs(skip) for step in find(ref, "skip")}
    replaced = {
        step: (handler, how_to_pass_ctx(handler, "rollback", step.name))
        for ref, handler in (replace or {}).items()
        for step in find(ref, "replace")
    }
    owed = [step for step in steps if step.owed]
    if not owed and run.outcome not in ("stuck", "open"):
        return
    if not force and (kept := [step for step in owed if step not in skipped and step not in replaced]):
        _refuse_if_closed(run, kept)
    for step in owed:
        if step.undo is not None and step in replaced:
            step.undo.function, step.undo.passing = replaced[step]
            step.watched, step.doubt, step.is_replaced = None, None, True
        elif step.undo is not None and force:
            if step.watched and isinstance(step.undo.function, ReadyUndo):
                step.undo.function.functions = step.watched.with_todays_globals()
            elif step.watched:
                step.undo.function = step.watched.with_todays_globals()
            step.watched = step.doubt = None
    walk_again(run, loop, list(skipped), to)


def check_request(
    labels: list[tuple[str, int]], replace: Replacements | None, skip: StepRef | Iterable[StepRef]
) -> list[StepRef]:
    """Raise as `take_up_walk` would, for a run of which only the steps with an undo are known. Gives `skip`."""
    _check_replacements(replace)
    known, refs = dict.fromkeys([*labels, *(name for name, _ in labels)]), _refs(skip)
    for ref in refs:
        if ref != "*":
            _check_ref(ref, known, "skip")
    for ref, handler in (replace or {}).items():
        _check_ref(ref, known, "replace")
        how_to_pass_ctx(handler, "rollback", ref if isinstance(ref, str) else ref[0])
    return refs


def _refs(skip: Any) -> list[StepRef]:
    one = isinstance(skip, str) or (isinstance(skip, tuple) and len(skip) == 2 and isinstance(skip[1], int))
    return [skip] if one else [tuple(ref) if isinstance(ref, list) else ref for ref in skip]


def _check_replacements(replace: Replacements | None) -> None:
    if replace is not None and not isinstance(replace, Mapping):
        raise ConfigError(f'replace is {replace!r:.80}, not a dict. Write: replace={{"debit": handler}}')
    for ref, handler in (replace or {}).items():
        if isinstance(handler, ReadyUndo):
            raise ConfigError(
                f"replace gives {ref!r:.300} a ready undo, which has to look before the action. Give a function."
            )


def _check_ref(ref: object, known: Collection[object], option: str) -> None:
    if ref not in known:
        names = [name for name in known if isinstance(name, str)]
        raise ConfigError(
            f"{option} names {ref!r:.300}, but the run has no such step with an undo."
            f"{did_you_mean(ref, names)} Write a name or (name, occurrence), as in run.owed."
        )


def _steps_since(run: Execution, cell: str) -> list[StepState]:
    refusal = f"run {run.definition.name!r} was not rolled back to {cell!r:.300}:"
    if not run.cells or run.outcome not in ("open", "stuck") or run.has_begun_its_walk:
        raise ConfigError(
            f"{refusal} only an open run has cells to go back to. To undo all, leave out to=..."
        )
    if not isinstance(cell, str) or cell not in run.cells:
        names = ", ".join(map(repr, list(run.cells)[-10:]))
        raise ConfigError(
            f"{refusal} it has no such cell.{did_you_mean(cell, run.cells)} Its cells are {names}."
        )
    first = run.cells[cell].first_step
    if first < run.committed:
        later = next((name for name, each in run.cells.items() if each.first_step >= run.committed), None)
        fix = "Go on in a cell of another name." if later is None else f"The earliest is to={later!r}."
        raise ConfigError(f"{refusal} a commit has come since, and what it keeps is never undone. {fix}")
    stuck_at = run.cells.get(run.walk.back_to or "") if run.outcome == "stuck" else None
    if stuck_at is not None and run.committed <= stuck_at.first_step < first:
        raise ConfigError(f"{refusal} an earlier cell's undos are owed. Write: to={run.walk.back_to!r}")
    return run.steps[first:]


def _finder(run: Execution, steps: list[StepState]) -> Callable[[object, str], list[StepState]]:
    by_ref: dict[object, list[StepState]] = {}

    def holds_up_the_walk(step: StepState) -> bool:
        return bool(step.still_running or (run.inner_runs and run.stuck_inside(step)))

    def find(ref: object, option: str) -> list[StepState]:
        for step in () if by_ref else reversed(steps):
            if step.undo is not None or (option == "skip" and holds_up_the_walk(step)):
                by_ref.setdefault(step.name, []).append(step)
                by_ref[step.label] = [step]
        if ref == "*" and option == "skip" and ref not in by_ref:
            return [step for step in reversed(steps) if step.owed or holds_up_the_walk(step)]
        _check_ref(ref, by_ref, option)
        return [step for step in by_ref[ref] if not step.settled and (step.owed or holds_up_the_walk(step))]

    return find


def _refuse_if_closed(run: Execution, steps: list[StepState]) -> None:
    if run.resources_closed or (run.resources is not None and run.loop.is_closed()):
        changed = {name for step in steps if step.watched for name in step.watched.changed_by_force()}
        names = ", ".join(map(repr, sorted(changed)))
        advice = (
            f". Or first restore {names}: force=True would undo with today's value, which is not the step's."
            if names
            else ", or pass force=True."
        )
        raise RuntimeError(
            f"run {run.journal.run_id!r} was not rolled back: what it entered with step.enter is closed, and its "
            f"handlers may need it. Give new handlers with replace={{...}}{advice}"
        )
