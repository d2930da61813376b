"""`check`, blocking and to await."""

import asyncio
import warnings
from collections.abc import Iterable, Mapping
from typing import Any

from nbsaga._blocking import blocking_loop
from nbsaga._checker.options import Concurrent, Errors, Invariant, Options, Replay
from nbsaga._checker.progress import OnProgress
from nbsaga._checker.report.report import Report
from nbsaga._checker.search.search import Search
from nbsaga._checker.worlds import Observe, Setup
from nbsaga._engine import Duration, Faults, explain_unmatched
from nbsaga._saga import Saga


def check(
    saga: Saga[..., Any],
    *,
    setup: Setup,
    observe: Observe | None = None,
    invariant: Invariant | None = None,
    events: Mapping[str, Any] | None = None,
    max_faults: int = 2,
    kinds: str | Iterable[str] | None = None,
    errors: Errors = (),
    accept: Faults = (),
    rerun: bool = True,
    concurrent: Concurrent = False,
    replay: Replay | None = None,
    pack: bool = True,
    max_time: Duration | None = "2 minutes",
    hang_after: Duration | None = "30 seconds",
) -> Report:
    """Run the saga under every set of up to `max_faults` failures, and report which undo is wrong.

        nbsaga.check(transfer, setup=lambda: {"bank": Bank()}, observe=lambda world: world["bank"].balances)

    The actions and undos really run, many times, on virtual time: point `setup` at fakes or scratch copies.

    setup       builds a fresh world before each run, and gives the run's params (or None); as a generator,
                it cleans up after its `yield`
    observe     given what `setup` gave, returns the state that a rollback must restore
    invariant   given that and the run, fails by returning False or by `assert`. All three may be async
    events      payloads by event type, sent to every run
    kinds       the kinds of fault to try; by default all, and "late" only where there is a timeout
    errors      exceptions, or their classes, to try beside those that the workflow's `except` clauses name
    accept      faults whose findings are known and accepted
    rerun       whether to run the saga a second time in the same world; False if its params never repeat
    concurrent  also try two runs at once: True, or a list of the params that each has over those of `setup`
    replay      with `concurrent`, try only this schedule: (schedule, the first run's faults, the second's)
    pack        let one run stand for many sets of faults; False tries each set alone
    max_time    then, as on an interrupt, the check returns what it has
    hang_after  a run that makes no progress for so long, in real time, is a finding
    """
    search = Search(Options(locals()), blocking_loop())
    search.lab.runner.block(search.run)
    return _report(search)


async def check_async(
    saga: Saga[..., Any],
    *,
    setup: Setup,
    observe: Observe | None = None,
    invariant: Invariant | None = None,
    events: Mapping[str, Any] | None = None,
    max_faults: int = 2,
    kinds: str | Iterable[str] | None = None,
    errors: Errors = (),
    accept: Faults = (),
    rerun: bool = True,
    concurrent: Concurrent = False,
    replay: Replay | None = None,
    pack: bool = True,
    max_time: Duration | None = "2 minutes",
    hang_after: Duration | None = "30 seconds",
    progress: OnProgress | None = None,
) -> Report:
    """As `check`, to await. `progress(done, total)` is called now and then, in place of showing a bar.

    If the caller is cancelled, the run in progress is rolled back and its world is cleaned up first.
    """
    search = Search(Options(locals()), asyncio.get_running_loop(), progress)
    await search.lab.runner.supervise(search.run)
    return _report(search)


def _report(search: Search) -> Report:
    report, names = Report(search), search.lab.reached
    for fault in search.lab.options.accept if report.exhaustive else ():
        if not any(map(fault.matches, names)):
            warnings.warn(f"in accept, {explain_unmatched(fault, names)}", stacklevel=3)
    return report
