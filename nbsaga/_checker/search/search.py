"""A check from start to end: the runs without faults, each set of faults, second runs, and two runs at once."""

from asyncio import AbstractEventLoop
from time import monotonic_ns

from nbsaga._checker.judge.judge import Judge
from nbsaga._checker.lab.lab import Lab
from nbsaga._checker.lab.reads import READS
from nbsaga._checker.lab.trial import Trial
from nbsaga._checker.options import Options
from nbsaga._checker.progress import OnProgress, Progress
from nbsaga._checker.search.baseline import run_without_faults
from nbsaga._checker.search.catalogue import Catalogue
from nbsaga._checker.search.coverage import Coverage
from nbsaga._checker.search.levels import Levels
from nbsaga._checker.search.races import Races
from nbsaga._checker.search.second_runs import try_second_runs
from nbsaga._checker.search.sets import Sets


class Search:
    # How the second run ends without faults, if there is one.
    second_run: str | None = None

    def __init__(self, options: Options, loop: AbstractEventLoop, progress: OnProgress | None = None) -> None:
        self.lab = Lab(options, loop)
        self.coverage = Coverage(Progress(f"Checking {options.saga.name}", progress))
        self.catalogue = Catalogue(self.lab)
        self.judge = Judge(self.lab)
        self.races = Races(self.lab, self.coverage)
        self.began = monotonic_ns()

    async def run(self) -> None:
        READS.set(self.lab.reads)
        with self.coverage.progress:
            again = await run_without_faults(self.lab)
            if self.lab.options.replay is None:
                await self._try_all(again)
            else:
                await self.races.replay(*self.lab.options.replay)
        self.coverage.is_complete = True

    async def _try_all(self, again: Trial) -> None:
        lab, judge = self.lab, self.judge
        sets = Sets(lab, again.first or again)
        root = sets.keep((), lab.baseline, await judge.causes_in(lab.baseline))
        if again.first is not None:
            self.second_run = again.status
            await judge.causes_in(again)
        if root.groups:
            return
        await Levels(lab, judge, self.catalogue, sets, self.coverage).try_all(root)
        if again.first is not None and not judge.groups.in_order(accepted=False):
            await try_second_runs(lab, judge, self.catalogue, sets, self.coverage, again)
        if lab.options.concurrent:
            await self.races.try_all(judge.harmful)
