"""The world of a cell's run that outlives the cell, in the background or stuck. Its undos still act on it."""

import asyncio
from contextlib import AsyncExitStack

from nbsaga._engine import Execution

# The loop holds its tasks only weakly.
_clean_ups: set[asyncio.Task[None]] = set()


def close_when_nothing_is_owed(world: AsyncExitStack, execution: Execution) -> None:
    if not execution.ended or execution.outcome == "stuck":
        execution.on_end.append(lambda: close_when_nothing_is_owed(world, execution))
    else:
        task = execution.loop.create_task(world.aclose())
        _clean_ups.add(task)
        task.add_done_callback(_clean_ups.discard)
