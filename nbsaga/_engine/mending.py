"""What `run.rollback(replace=, skip=, force=)` asks for, checked before anything is changed."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping
from typing import TYPE_CHECKING, TypeAlias

from nbsaga._engine import rebound
from nbsaga._engine.callables import how_to_pass_ctx
from nbsaga._engine.errors import ConfigError, did_you_mean

if TYPE_CHECKING:
    from asyncio import AbstractEventLoop

    from nbsaga._engine.action import Action
    from nbsaga._engine.execution import Execution

StepRef: TypeAlias = str | tuple[str, int]
Replacements: TypeAlias = Mapping[str, Callable[..., object]] | Mapping[StepRef, Callable[..., object]]


def take_up_walk(
    execution: Execution,
    loop: AbstractEventLoop,
    replace: Replacements | None,
    skip: StepRef | Iterable[StepRef],
    force: bool,
) -> None:
    """Start the walk of an ended run again, if there is anything to undo."""
    if replace is not None and not isinstance(replace, Mapping):
        raise ConfigError(f'replace is {replace!r:.80}, not a dict. Write: replace={{"debit": handler}}')
    find = _finder(execution)
    one = isinstance(skip, str) or (isinstance(skip, tuple) and len(skip) == 2 and isinstance(skip[1], int))
    skipped = {step: None for ref in ([skip] if one else skip) for step in find(ref, "skip")}
    replaced = {
        step: (handler, how_to_pass_ctx(handler, "rollback", step.name))
        for ref, handler in (replace or {}).items()
        for step in find(ref, "replace")
    }
    owed = [step for step in execution.steps if step.owed]
    if not owed:
        return
    if not force:
        _refuse_if_stale(execution, [step for step in owed if step not in skipped and step not in replaced])
    for step, (handler, passing) in replaced.items():
        step.handler, step.handler_passing = handler, passing
    execution.walk_again(loop, list(skipped))


def _finder(execution: Execution) -> Callable[[object, str], list[Action]]:
    by_ref: dict[object, list[Action]] = {}

    def find(ref: object, option: str) -> list[Action]:
        for step in () if by_ref else reversed(execution.steps):
            if step.handler is not None or step.strays:
                by_ref.setdefault(step.name, []).append(step)
                by_ref[step.label] = [step]
        ref = tuple(ref) if isinstance(ref, list) else ref
        if ref not in by_ref:
            names = [name for name in by_ref if isinstance(name, str)]
            raise ConfigError(
                f"{option} names {ref!r:.300}, but the run has no such step with an undo."
                f"{did_you_mean(ref, names)} Write a name or (name, occurrence), as in run.owed."
            )
        return [step for step in by_ref[ref] if not step.settled and (step.owed or step.strays)]

    return find


def _refuse_if_stale(execution: Execution, steps: list[Action]) -> None:
    if not steps:
        return
    refusal = f"run {execution.journal.run_id!r} was not rolled back:"
    if execution.resources_closed or (execution.resources is not None and execution.loop.is_closed()):
        raise RuntimeError(
            f"{refusal} what it entered with step.enter is closed, and its handlers may need it. "
            "Give new handlers with replace={...}, or pass force=True."
        )
    handlers = [step.handler for step in steps if step.handler is not None]
    snapshot = execution.globals_at_end
    names = [] if snapshot is None else rebound.rebound(snapshot, handlers)
    if names:
        raise RuntimeError(
            f"{refusal} its handlers read {', '.join(map(repr, names))}, rebound since the run ended, so they "
            "could undo the wrong thing. Restore the old value, use replace={...}, or pass force=True."
        )
