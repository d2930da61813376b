"""Many runs under random faults."""

import warnings
import weakref
from collections.abc import Mapping
from random import Random
from typing import Any

from nbsaga._blocking import blocking_loop
from nbsaga._checker.lab.runner import Runner
from nbsaga._checker.options import check_common
from nbsaga._checker.progress import Progress
from nbsaga._checker.worlds import Setup, fresh_world
from nbsaga._engine import FaultPlan, Faults, explain_unmatched, parse_faults, whole_number
from nbsaga._history import History
from nbsaga._saga import Saga


def sample(
    saga: Saga[..., Any],
    *,
    setup: Setup,
    faults: Faults,
    runs: int = 1000,
    seed: int = 0,
    events: Mapping[str, Any] | None = None,
) -> History:
    """Run the saga `runs` times on virtual time, each in a fresh world, and give the runs as a `History`.

        nbsaga.sample(transfer, setup=setup, faults=nbsaga.Fault("*", rate=0.1)).runs.status.value_counts()

    `setup` and `events` are those of `check`. The same `seed` gives the same faults. Each run has a seed of its
    own, in `runs.seed`, with which `saga.run` repeats it. On an interrupt, the runs so far are returned.
    """
    sent = check_common(saga, setup, events)
    parsed = parse_faults(faults)
    total = whole_number(runs, "runs", 0)
    seeds = Random(str(whole_number(seed, "the seed", -(2**63), 2**63 - 1)))
    history = History()
    names: dict[str, None] = {}
    runner = Runner(saga, blocking_loop(), sent)

    async def run_all() -> None:
        with Progress(f"Sampling {saga.name}", total=total) as progress:
            for _ in range(total):
                await runner.take_a_break()
                async with fresh_world(setup) as world:
                    trial = runner.prepare(world, FaultPlan(parsed, seeds.getrandbits(48)))
                    await runner.run(trial)
                    await runner.give_up(trial)
                # Not even a stuck run is held: its world is gone, so it has nothing left to undo.
                history._put(trial.run._journal, weakref.ref(trial.run))
                names.update(dict.fromkeys(trial.execution.occurrences))
                progress.advance()

    runner.block(run_all)
    if runner.stopped:
        warnings.warn(f"sample was interrupted after {len(history):,} of {total:,} runs.", stacklevel=2)
    for fault in parsed if history and not runner.stopped else ():
        if not any(map(fault.matches, names)):
            warnings.warn(explain_unmatched(fault, names), stacklevel=2)
    return history
