"""Whether two runs at once left what the runs that completed leave one after the other, and if not, why."""

from collections.abc import Hashable, Iterable, Mapping
from dataclasses import dataclass
from itertools import permutations
from typing import Any, Literal

from nbsaga._checker.judge.blame import net_change
from nbsaga._checker.lab.aiming import FaultSet
from nbsaga._checker.lab.lab import Lab
from nbsaga._checker.lab.trial import Meeting, Trial
from nbsaga._checker.lab.turns import Turn, Usual
from nbsaga._checker.options import Options
from nbsaga._checker.source import place_of
from nbsaga._checker.states import ABSENT, differing_parts, parts_of, same, same_but_for_order


@dataclass
class Race:
    """`meeting` is a repeat of the wrong schedule, with the state before each turn."""

    cause: Literal["undo-over", "interleaves", "deadlock"]
    meeting: Meeting
    is_accepted: bool
    expected: Any = None
    # If the runs cannot end like this one after the other, the one that then does not.
    refused: Trial | None = None
    # The undo that is to blame; the other run's turn that it overwrote; and whether it put back an older value.
    undo: Turn | None = None
    victim: Turn | None = None
    puts_back: bool = False
    # If the state is right, how the invariant failed.
    violation: AssertionError | None = None

    @property
    def kind(self) -> Literal["race", "hang"]:
        return "hang" if self.cause == "deadlock" else "race"

    @property
    def key(self) -> Hashable:
        step = self.undo and self.undo.step
        code = step and step.undo and (place_of(step.undo.function) or step.name)
        return self.cause, code, self.violation is None, self.is_accepted


class RaceJudge:
    has_waived_the_invariant = False

    def __init__(self, options: Options, lab: Lab) -> None:
        self._options = options
        self._lab = lab
        self._serial: dict[tuple[tuple[str, FaultSet], ...], Meeting] = {}

    async def one_after_the_other(self, faults: Mapping[str, FaultSet]) -> Meeting:
        key = tuple(faults.items())
        if key not in self._serial:
            self._serial[key] = await self._lab.meeting(faults, key[0][0])
            self._lab.log_meeting("reference", self._serial[key])
        return self._serial[key]

    async def verdict(self, meeting: Meeting, usual: Usual) -> Race | None:
        trials = meeting.trials
        if meeting.hangs:
            return Race("deadlock", meeting, self._is_accepted(meeting))
        # What a run did before its commit stands, though it went on to fail.
        kept = [letter for letter, trial in trials.items() if _stands(trial)]
        allowed, refused = await self._serial_states(meeting, kept)
        if self._leaves_one_of(allowed, meeting) and not await self._breaks_the_invariant(meeting):
            return None

        faults = {letter: trial.faults for letter, trial in trials.items()}
        again = await self._lab.meeting(faults, meeting.turns.schedule, usual, followed=True)
        self._lab.log_meeting("diagnosis", again)
        # Real I/O may go another way the second time.
        race = Race(
            "interleaves", again if same(again.state, meeting.state) else meeting, self._is_accepted(meeting)
        )
        served = [letter for letter in kept if not await self._was_turned_away(letter, meeting, race.meeting)]
        if self._leaves_one_of(allowed + (await self._serial_states(meeting, served))[0], race.meeting):
            race.expected, race.violation = race.meeting.state, meeting.violation
            return race if await self._breaks_the_invariant(meeting) else None
        if not allowed:
            race.expected, race.refused = refused[0]
        else:
            race.expected = min(allowed, key=lambda state: len(differing_parts(state, meeting.state)))
            _blame_an_undo(race)
        return race

    async def _in_order(self, meeting: Meeting, order: Iterable[str]) -> Meeting:
        return await self.one_after_the_other(
            {letter: tuple(meeting.trials[letter].plan.fired) for letter in order}
        )

    async def _serial_states(
        self, meeting: Meeting, letters: list[str]
    ) -> tuple[list[Any], list[tuple[Any, Trial]]]:
        """What these runs leave in each order: where all stand, and where one does not, with that one."""
        assert self._lab.baseline is not None
        allowed, refused = [] if letters else [self._lab.baseline.before], []
        for order in permutations(letters) if letters else ():
            serial = await self._in_order(meeting, order)
            if failed := [trial for trial in serial.trials.values() if serial.hangs or not _stands(trial)]:
                refused.append((serial.state, failed[-1]))
            else:
                allowed.append(serial.state)
        return allowed, refused

    def _leaves_one_of(self, states: list[Any], meeting: Meeting) -> bool:
        assert self._lab.baseline is not None
        earlier = [self._lab.baseline.before, *meeting.turns.states.values()]
        return any(same_but_for_order(state, meeting.state, earlier) for state in states)

    async def _was_turned_away(self, letter: str, meeting: Meeting, followed: Meeting) -> bool:
        """Whether it changed nothing, and said so by returning something else than it does alone.

        To change nothing is not enough: nor does the write that loses an update.
        """
        trial, taken = followed.trials[letter], followed.turns.taken
        if followed is meeting or trial.status != "complete":
            return False
        for turn in (taken[number] for number in followed.changes):
            if turn.letter == letter and not (turn.step and turn.step.undo and turn.step.undo.returned):
                return False
        alone = (await self._in_order(meeting, letter)).trials[letter]
        return _answer(meeting.trials[letter]) == _answer(trial) != _answer(alone)

    async def _breaks_the_invariant(self, meeting: Meeting) -> bool:
        """An invariant that fails one after the other too speaks of a run alone, as "one charge" does."""
        if meeting.violation is None:
            return False
        serials = [await self._in_order(meeting, order) for order in permutations(meeting.trials)]
        alike = [serial for serial in serials if serial.statuses == meeting.statuses]
        is_for_two = bool(alike) and not any(serial.violation for serial in alike)
        self.has_waived_the_invariant |= not is_for_two
        return is_for_two

    def _is_accepted(self, meeting: Meeting) -> bool:
        return any(
            self._options.accepts(fault) for trial in meeting.trials.values() for fault in trial.plan.fired
        )


def _stands(trial: Trial) -> bool:
    return trial.status == "complete" or trial.committed_at is not None


def _answer(trial: Trial) -> str | None:
    return trial.execution.describer.output(trial.run.output, False) if trial.status == "complete" else None


def _blame_an_undo(race: Race) -> None:
    """If an undo had the last word on a part that is wrong, and did more than reverse its own action."""
    meeting = race.meeting
    turns = [meeting.turns.taken[number] for number in meeting.turns.states]
    parts = [parts_of(state) for state in (*meeting.turns.states.values(), meeting.state)]
    for path in differing_parts(race.expected, meeting.state):
        values = [each.get(path, ABSENT) for each in parts]
        moves = [i for i in range(1, len(values)) if not same(values[i - 1], values[i])]
        for last in reversed(moves):
            undo = turns[last - 1]
            own = [move for move in moves if turns[move - 1].step is undo.step]
            change = net_change(values, own)
            acted = [i for i, turn in enumerate(turns, 1) if turn.step is undo.step and turn.role == "do"]
            if acted and any(acted[0] < move < acted[-1] and move not in own for move in moves):
                break  # the other run got into the middle of the action, which no undo can mend
            if undo.role == "undo" and (
                change or (last == moves[-1] and (change is None or len(moves) == 2))
            ):
                theirs = [move for move in moves if own[0] < move < last and move not in own]
                theirs = theirs or [move for move in moves if move < last]
                victim = next(
                    (move for move in reversed(theirs) if turns[move - 1].letter != undo.letter), None
                )
                race.cause, race.undo = "undo-over", undo
                if victim is not None:
                    race.victim = turns[victim - 1]
                    # After an action whose write was lost, a relative undo lands on an earlier value too.
                    is_telling = values[last] is not ABSENT and (len(own) > 1 or not acted)
                    race.puts_back = is_telling and any(same(values[last], v) for v in values[:victim])
                return
