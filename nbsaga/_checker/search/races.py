"""Trying the schedules of two runs in one world, those with the fewest preemptions first."""

from collections import Counter
from collections.abc import Callable
from itertools import product
from time import monotonic

from nbsaga._checker.judge.races import Race, RaceJudge
from nbsaga._checker.lab.aiming import ExactFault, FaultSet
from nbsaga._checker.lab.lab import Lab
from nbsaga._checker.lab.trial import Meeting
from nbsaga._checker.lab.turns import Role, Usual
from nbsaga._checker.options import Options
from nbsaga._checker.progress import Progress
from nbsaga._checker.search import baseline
from nbsaga._checker.search.sets import Coverage, Level
from nbsaga._engine import Fault, Kind

MOST_PREEMPTIONS = 2
# Real work that takes this much longer than a whole run does alone is waiting for the other run.
_SPARE_SECONDS = 0.1


class Races:
    def __init__(self, options: Options, lab: Lab, coverage: Coverage, progress: Progress) -> None:
        self.found: dict[object, Race] = {}
        # The steps that wait without `nbsaga.sleep`, and so keep their turn.
        self.unsplit: dict[str, None] = {}
        self._options = options
        self._lab = lab
        self._coverage = coverage
        self._progress = progress
        self.judge = RaceJudge(options, lab)
        self._turns: Counter[tuple[str, Role]] = Counter()
        self._seconds = 0.0

    async def try_all(self, is_harmless: Callable[[Fault], bool]) -> None:
        level = self._coverage.schedules = Level()
        failures = await self._failures(is_harmless)
        # With the same params, a schedule that B begins is one that A begins, with the letters swapped.
        starts = "A" if self._options.has_like_runs else "AB"
        pairs = sorted(product(failures["A"], failures["B"]), key=lambda pair: (len(pair[1]), len(pair[0])))
        waiting = {pair: list(starts) for pair in pairs}
        for preemptions in range(MOST_PREEMPTIONS + 1):
            planned = sum(map(len, waiting.values()))
            level.planned += planned
            self._progress.total += planned
            for pair, schedules in waiting.items():
                waiting[pair] = []
                for place, schedule in enumerate(schedules):
                    meeting = await self._meet(schedule, *pair)
                    if await self._is_wrong(meeting):
                        level.skipped += len(schedules) - place - 1
                        waiting[pair] = []
                        if meeting.hangs:  # each further one would take as long
                            return
                        break
                    if preemptions < MOST_PREEMPTIONS:
                        waiting[pair] += _with_one_more_preemption(schedule, meeting)

    async def replay(self, schedule: str, first: FaultSet, second: FaultSet) -> None:
        self._coverage.schedules = Level(planned=1)
        await self._failures(lambda fault: True)
        await self._is_wrong(await self._meet(schedule, first, second))

    async def _failures(self, is_harmless: Callable[[Fault], bool]) -> dict[str, list[FaultSet]]:
        """For each run: no fault, and a failure at each step. The last step also fails after its effect."""
        kinds = self._options.kinds
        before: list[Kind] = [
            kind for kind in kinds if kind in ("error", "lost-reply", "timeout", "interrupt")
        ]
        after: list[Kind] = [kind for kind in reversed(kinds) if kind in ("lost-reply", "interrupt")]
        failures: dict[str, list[FaultSet]] = {}
        for letter in "AB":
            trial = (await self._alone(letter, ())).trials[letter]
            baseline.require_completion(self._options, trial)
            steps = [step for step in trial.execution.steps if step.kind != "sleep"]
            aims = [
                (step, "timeout" if step.kind == "wait" else kind) for step in steps for kind in before[:1]
            ]
            aims += [(steps[-1], kind) for kind in after[:1]]
            faults = [
                (ExactFault if "*" in step.name else Fault)(step.name, kind, occurrence=step.occurrence)
                for step, kind in aims
            ]
            failures[letter] = [(), *((fault,) for fault in dict.fromkeys(faults) if is_harmless(fault))]
            for own in failures[letter][1:]:
                await self._alone(letter, own)
        return failures

    async def _alone(self, letter: str, faults: FaultSet) -> Meeting:
        began = monotonic()
        meeting = await self.judge.one_after_the_other({letter: faults})
        self._seconds = max(self._seconds, monotonic() - began)
        self._turns |= meeting.turns.lanes[0].counts
        split = {turn.step.name for turn in meeting.turns.taken if turn.step and turn.is_resumed}
        self.unsplit |= {name: None for name in meeting.turns.lanes[0].waited if name not in split}
        return meeting

    @property
    def _usual(self) -> Usual:
        return Usual(self._turns, 2 * self._seconds + _SPARE_SECONDS)

    async def _meet(self, schedule: str, first: FaultSet, second: FaultSet) -> Meeting:
        self._coverage.next_up = (*first, *second)
        return await self._lab.meeting({"A": first, "B": second}, schedule, self._usual)

    async def _is_wrong(self, meeting: Meeting) -> bool:
        race = await self.judge.verdict(meeting, self._usual)
        self._lab.log_meeting("two runs", meeting, race.kind if race else None)
        assert self._coverage.schedules is not None
        self._coverage.schedules.tried += 1
        self._progress.advance()
        if race is None:
            self._coverage.stuck_schedules += any(each.status == "stuck" for each in meeting.trials.values())
        else:
            self.found.setdefault(race.key, race)
        return race is not None


def _with_one_more_preemption(schedule: str, meeting: Meeting) -> list[str]:
    taken = meeting.turns.schedule
    if not taken.startswith(schedule):  # the other run had to wait, so nothing is new
        return []
    return [
        taken[:place] + ("B" if turn.letter == "A" else "A")
        for place, turn in enumerate(meeting.turns.taken)
        if place >= len(schedule) and turn.is_contested
    ]
