"""A step's callables, checked and made ready before anything runs."""

from collections.abc import Callable
from copy import copy
from types import FrameType

from nbsaga._engine.callables import by_position, how_to_pass_ctx
from nbsaga._engine.config import Config
from nbsaga._engine.errors import ConfigError
from nbsaga._engine.execution import Execution
from nbsaga._engine.ready import ReadyUndo, refuse_misplaced
from nbsaga._engine.state import Call, Looks, Scope, StepState


def call_for_undo(
    scope: Scope, name: str, handler: Callable[..., object] | None, config: Config | None
) -> Call | None:
    if handler is None:
        if config is not None:
            raise ConfigError(
                f"step {name!r} has a rollback_config but no rollback. Add rollback=..., or drop the config."
            )
        return None
    policy = scope.definition.rollback_policy
    if config is not None:
        policy = policy.overridden(config, f"the rollback_config of step {name!r}")
    return Call("undo", handler, how_to_pass_ctx(handler, "rollback", name), policy)


def freeze(run: Execution, step: StepState, before: Callable[..., object] | None, caller: FrameType) -> None:
    """Have the step's callables see variables as they are now."""
    name, do, undo = step.name, step.action, step.undo
    handler = None if undo is None else undo.function
    refuse_misplaced(name, do.function, before, handler)
    if undo is None:
        do.function, _, step.watched = run.freezer.freeze(name, do.function, None, caller)
    elif isinstance(handler, ReadyUndo):
        ready = undo.function = copy(handler)
        ready.has_a_step, ready.thread = True, step.thread
        do.function, ready.functions, step.watched = run.freezer.freeze(
            name, do.function, ready.functions, caller
        )
        again = Call("do", ready.look_again, by_position, do.policy) if ready.looks_again else None
        step.looks, run.has_looks = (
            Looks(Call("do", ready.look, by_position, do.policy), again, type(ready)),
            True,
        )
    else:
        do.function, undo.function, step.watched = run.freezer.freeze(
            name, do.function, undo.function, caller
        )
    if before is not None:
        passing = how_to_pass_ctx(before, "before", name)
        first = Call("do", run.freezer.freeze(name, before, None, caller)[0], passing, do.policy)
        step.looks, run.has_looks = Looks(first, None, ReadyUndo), True
