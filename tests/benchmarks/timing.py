"""Timing that is fair on a busy machine: the contestants take turns, and each keeps its best round."""

import asyncio
import gc
import time


def best_of(contestants, *, rounds=7):
    """Seconds of CPU time for one call of each function, by label."""
    best = dict.fromkeys(contestants, float("inf"))
    for _ in range(rounds):
        for label, work in contestants.items():
            gc.collect()
            began = time.process_time()
            work()
            best[label] = min(best[label], time.process_time() - began)
    return best


def repeated(make_coroutine, times):
    """Await it so many times, with a turn of the loop between, as a server's requests would have."""

    async def main():
        for _ in range(times):
            await make_coroutine()
            await asyncio.sleep(0)

    def work():
        with asyncio.Runner() as runner:
            runner.run(main())

    return work
