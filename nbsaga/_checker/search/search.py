"""A check from start to end: the fault-free runs, each set of faults, second runs, and two runs at once."""

from time import monotonic

from nbsaga._checker.judge.grouping import Groups
from nbsaga._checker.judge.judge import Judge
from nbsaga._checker.lab.lab import Lab
from nbsaga._checker.lab.runner import Runner
from nbsaga._checker.lab.trial import Trial
from nbsaga._checker.options import Options
from nbsaga._checker.progress import Progress
from nbsaga._checker.search import baseline
from nbsaga._checker.search.catalogue import Catalogue
from nbsaga._checker.search.course import steady_outputs
from nbsaga._checker.search.levels import Levels
from nbsaga._checker.search.races import Races
from nbsaga._checker.search.sets import Coverage

# A run that starts this many steps more than ten fault-free ones never stops.
_SPARE_STEPS = 10_000


class Search:
    def __init__(self, options: Options, runner: Runner, progress: Progress) -> None:
        self.options = options
        self.runner = runner
        self.lab = Lab(options, runner)
        self.catalogue = Catalogue(options)
        self.groups = Groups(options)
        self.coverage = Coverage()
        self.judge = Judge(options, self.lab)
        self.races = Races(options, self.lab, self.coverage, progress)
        self._progress = progress

    async def run(self) -> None:
        began = monotonic()
        self.lab.reads.begin()
        try:
            with self._progress:
                await self._run()
            self.coverage.is_complete = True
        finally:
            self.coverage.seconds = monotonic() - began

    async def _run(self) -> None:
        options = self.options
        first, again = await self._without_faults()
        if options.replay is not None:
            return await self.races.replay(*options.replay)
        levels = Levels(
            options, self.lab, self.judge, self.catalogue, self.groups, self.coverage, self._progress
        )
        levels.steady = steady_outputs(first, again.first or again)
        root = await levels.begin(first)
        if again.first is not None:
            self.coverage.second_run = again.status
            await levels.record("second run", again)
        else:
            self.lab.log("fault-free", again)
        await levels.try_all(root)
        if again.first is not None and not self.groups.has_findings:
            await levels.try_in_a_second_run(root, again)
        if options.concurrent and not root.groups:
            await self.races.try_all(levels.is_harmless)

    async def _without_faults(self) -> tuple[Trial, Trial]:
        """A run; and the same again, with a second run after it unless that is not wanted."""
        options, lab = self.options, self.lab
        first = await lab.trial(())
        baseline.require_completion(options, first)
        baseline.require_an_effect(options, first)
        lab.baseline = first
        self.runner.watchdog.most_steps = 10 * len(first.execution.steps) + _SPARE_STEPS
        again = await lab.trial((), judged=False, twice=options.rerun and options.replay is None)
        baseline.require_a_repeat(options, lab, first, again.first or again)
        return first, again
