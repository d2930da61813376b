"""Trying the schedules of two runs in one world, those with the fewest preemptions first."""

from collections import Counter
from collections.abc import Container
from itertools import product
from time import monotonic

from nbsaga._checker.judge.races import Race, RaceJudge
from nbsaga._checker.lab.lab import Lab
from nbsaga._checker.lab.trial import ExactFault, FaultSet
from nbsaga._checker.lab.turns import Meeting, Usual
from nbsaga._checker.search.baseline import require_completion
from nbsaga._checker.search.coverage import Coverage
from nbsaga._engine import Fault

_MOST_PREEMPTIONS = 2
# Real work that takes this much longer than two whole runs do alone is waiting for the other run.
_SPARE_SECONDS = 0.1


class Races:
    # The right schedules in which a run was left stuck.
    stuck = 0

    def __init__(self, lab: Lab, coverage: Coverage) -> None:
        self.found: dict[object, Race] = {}
        self.judge = RaceJudge(lab)
        self._lab, self._coverage = lab, coverage
        self._usual = Usual(Counter(), 0)

    async def try_all(self, harmful: Container[Fault]) -> None:
        """`harmful` are the faults that do harm in a run alone."""
        self._coverage.begin("two runs")
        pairs = product(await self._failures("A", harmful), await self._failures("B", harmful))
        # With no params of their own, a schedule that B begins is one that A begins, with the letters swapped.
        starts = "AB" if any(self._lab.options.params.values()) else "A"
        waiting = {
            pair: list(starts) for pair in sorted(pairs, key=lambda pair: (len(pair[1]), len(pair[0])))
        }
        for _ in range(_MOST_PREEMPTIONS + 1):
            self._coverage.plan(sum(map(len, waiting.values())))
            for pair, schedules in waiting.items():
                waiting[pair] = []
                for schedule in schedules:
                    meeting = await self._try(schedule, *pair)
                    if meeting.hangs:  # each further one would take as long
                        return
                    if meeting.number in self._lab.findings:
                        waiting[pair] = []
                        break
                    waiting[pair] += _with_one_more_preemption(schedule, meeting)

    async def replay(self, schedule: str, first: FaultSet, second: FaultSet) -> None:
        self._coverage.begin("two runs")
        for letter in "AB":
            await self._failures(letter, ())
        await self._try(schedule, first, second)

    async def _failures(self, letter: str, harmful: Container[Fault]) -> list[FaultSet]:
        """No fault, and a failure at each step. The last step also fails after its effect."""
        kinds = self._lab.options.kinds
        before = [kind for kind in kinds if kind in ("error", "lost-reply", "timeout", "interrupt")][:1]
        after = [kind for kind in kinds if kind in ("lost-reply", "interrupt")][-1:]
        trial = (await self._alone(letter, ())).trials[letter]
        require_completion(self._lab.options, trial)
        steps = [step for step in trial.execution.steps if step.kind != "sleep"]
        faults = dict.fromkeys(
            (ExactFault if "*" in step.name else Fault)(step.name, kind, occurrence=step.occurrence)
            for step, kind in [
                *((step, "timeout" if step.kind == "wait" else kind) for step in steps for kind in before),
                *((steps[-1], kind) for kind in after),
            ]
        )
        failures: list[FaultSet] = [(fault,) for fault in faults if fault not in harmful]
        for own in failures:
            await self._alone(letter, own)
        return [(), *failures]

    async def _alone(self, letter: str, faults: FaultSet) -> Meeting:
        """A run by itself, which shows what is usual."""
        began, (turns, seconds) = monotonic(), self._usual
        meeting = await self.judge.one_after_the_other({letter: faults})
        self._usual = Usual(
            turns | meeting.lanes[0].counts, max(seconds, 2 * (monotonic() - began) + _SPARE_SECONDS)
        )
        return meeting

    async def _try(self, schedule: str, first: FaultSet, second: FaultSet) -> Meeting:
        meeting = await self._lab.meeting("two runs", {"A": first, "B": second}, schedule, self._usual)
        if (race := await self.judge.verdict(meeting, self._usual)) is None:
            self.stuck += "stuck" in meeting.statuses
        else:
            self._lab.findings[meeting.number] = race.kind
            self.found.setdefault(race.key, race)
        self._coverage.advance(1)
        return meeting


def _with_one_more_preemption(schedule: str, meeting: Meeting) -> list[str]:
    taken = meeting.schedule
    if not taken.startswith(schedule):  # the other run had to wait, so nothing is new
        return []
    return [
        taken[:place] + ("B" if turn.letter == "A" else "A")
        for place, turn in enumerate(meeting.turns)
        if place >= len(schedule) and turn.is_contested
    ]
