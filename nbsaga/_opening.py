"""Beginning a run that stays open."""

from typing import Literal

from nbsaga._blocking import blocking_loop
from nbsaga._engine import Config, Definition, Duration, Execution, log, open_run, running_loop
from nbsaga._history import history
from nbsaga._launching import follow
from nbsaga._run import Run


def begin(
    name: str,
    *,
    config: Config | None = None,
    rollback_config: Config | None = None,
    on_rollback_error: Literal["stop", "continue"] = "stop",
    rollback_mode: Literal["sequential", "parallel"] = "sequential",
    grace: Duration = "30 seconds",
    max_concurrency: int | None = None,
) -> Run[None]:
    """Begin a run that stays open, and grows by one scope at a time. The options are those of `nbsaga.saga`.

        run = nbsaga.begin("migration")
        async with run.scope("load") as step:
            await step.do("copy", copy, rollback=drop)

    `run.rollback(to="load")` goes back to before a scope. `run.finish()` or `run.rollback()` ends the run.
    """
    definition = Definition(
        name,
        _no_workflow,
        config=config,
        rollback_config=rollback_config,
        on_rollback_error=on_rollback_error,
        rollback_mode=rollback_mode,
        grace=grace,
        max_concurrency=max_concurrency,
    )
    for earlier in history._held():
        if earlier._journal.saga == name and earlier.status == "open":
            log.warning(
                "an earlier run of %r is still open, and its work stays. To undo it: nbsaga.history[%r].rollback()",
                name,
                earlier.id,
            )
    execution = Execution(definition, running_loop() or blocking_loop())
    execution.journal.params_key = hash(frozenset())
    open_run(execution)
    run: Run[None] = Run(execution.journal, execution)
    follow(run)
    return run


async def _no_workflow() -> None:
    """Its cells are its workflow."""
