"""`db.recover`: taking up every run that has no live process, and waiting for them to end."""

from collections.abc import Mapping
from typing import Any

from nbsaga._run import Run
from nbsaga.durable._keeper import AnySaga, Keeper
from nbsaga.durable._stopping import Stop

_POLL = 0.1  # seconds


async def recover(keeper: Keeper, sagas: Mapping[str, AnySaga], stop: Stop) -> list[Run[Any]]:
    """A run that cannot be recovered keeps none of the others waiting: its error is raised at the end."""
    dead, in_doubt = keeper.dead_owners(sagas)
    while in_doubt and not stop.requests:
        await stop.nap(_POLL)
        dead, in_doubt = keeper.dead_owners(sagas)
    taken = []
    failures: list[BaseException] = []
    for run_id in keeper.without_a_live_owner(sagas, dead):
        if stop.requests or keeper.holdings.closing:
            break
        try:
            if (ready := keeper.take_up_by_id(sagas, run_id, stop.loop, if_stuck=True)) is not None:
                stop.launch(ready)
                taken.append(ready)
        except Exception as failure:
            failures.append(failure)
    while stop.stores and not stop.requests:
        await stop.nap(_POLL)
    failures += [error for ready in taken if (error := ready.store.failure) is not None]
    if failures and not stop.requests:
        raise _with_the_rest(failures, sum(ready.store.failure is None for ready in taken))
    return [ready.run for ready in taken]


def _with_the_rest(failures: list[BaseException], recovered: int) -> BaseException:
    first, *others = failures
    for other in others[:5]:
        first.add_note(f"Also: {other}")
    if others or recovered:
        first.add_note(f"Runs recovered: {recovered:,}; not recovered: {len(failures):,}. See db.history().")
    return first
