"""Whether two runs at once left what the runs that completed leave one after the other, and if not, why."""

from collections.abc import Hashable, Iterable, Mapping
from dataclasses import dataclass
from itertools import permutations
from typing import Any, Literal

from nbsaga._checker.judge.blame import moves_in, net_change
from nbsaga._checker.lab.imitation import may_differ_by_speed
from nbsaga._checker.lab.lab import Lab
from nbsaga._checker.lab.trial import FaultSet, Trial
from nbsaga._checker.lab.turns import Meeting, Turn, Usual
from nbsaga._checker.source import place_of
from nbsaga._checker.states import ABSENT, differing_parts, nearest, parts_of, same, same_but_for_order


@dataclass
class Race:
    """`meeting` is a repeat of the wrong schedule, with the state before each turn."""

    cause: Literal["undo-over", "undo-seen", "interleaves", "deadlock"]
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
        return "undo" if code else self.cause, code, self.violation is None, self.is_accepted


class RaceJudge:
    has_waived_the_invariant = False

    def __init__(self, lab: Lab) -> None:
        self._lab = lab
        self._serial: dict[tuple[tuple[str, FaultSet], ...], Meeting] = {}

    async def one_after_the_other(
        self, faults: Mapping[str, FaultSet], like: Meeting | None = None
    ) -> Meeting:
        key = tuple(faults.items())
        if like is not None:
            return await self._lab.meeting("reference", faults, key[0][0], like=like)
        if key not in self._serial:
            self._serial[key] = await self._lab.meeting("reference", faults, key[0][0])
        return self._serial[key]

    async def verdict(self, meeting: Meeting, usual: Usual) -> Race | None:
        trials = meeting.trials
        is_accepted = any(
            self._lab.options.accepts(fault) for each in trials.values() for fault in each.plan.fired
        )
        if meeting.hangs:
            return Race("deadlock", meeting, is_accepted)
        kept = [letter for letter, trial in trials.items() if _stands(trial)]
        allowed, breaks = await self._states_of(meeting, kept), await self._breaks_the_invariant(meeting)
        if not self._leaves_one_of(allowed, meeting) and any(
            may_differ_by_speed(trials[each]) for each in kept
        ):
            allowed += await self._states_of(meeting, kept, like=meeting)
        if self._leaves_one_of(allowed, meeting) and not breaks:
            return None

        faults = {letter: trial.faults for letter, trial in trials.items()}
        again = await self._lab.meeting("diagnosis", faults, meeting.schedule, usual)
        # Real I/O may go another way the second time.
        race = Race("interleaves", again if same(again.state, meeting.state) else meeting, is_accepted)
        served = [letter for letter in kept if not await self._was_turned_away(letter, meeting, race.meeting)]
        if self._leaves_one_of(allowed + await self._states_of(meeting, served), race.meeting):
            race.expected, race.violation = race.meeting.state, meeting.violation
            return race if breaks else None
        if allowed:
            race.expected = nearest(allowed, meeting.state)
            _blame_an_undo(race)
        else:
            serial = (await self._in_each_order(meeting, kept))[0]
            race.expected = serial.state
            race.refused = next(
                (each for each in reversed([*serial.trials.values()]) if not _stands(each)), None
            )
        return race

    async def _in_each_order(
        self, meeting: Meeting, letters: Iterable[str], like: Meeting | None = None
    ) -> list[Meeting]:
        return [
            await self.one_after_the_other(
                {letter: tuple(meeting.trials[letter].plan.fired) for letter in order}, like
            )
            for order in permutations(letters)
        ]

    async def _states_of(
        self, meeting: Meeting, letters: list[str], like: Meeting | None = None
    ) -> list[Any]:
        """What these runs leave one after the other, in the orders in which all of them stand."""
        if not letters:
            return [self._lab.baseline.before]
        serials = await self._in_each_order(meeting, letters, like)
        return [each.state for each in serials if not each.hangs and all(map(_stands, each.trials.values()))]

    def _leaves_one_of(self, states: list[Any], meeting: Meeting) -> bool:
        earlier = [self._lab.baseline.before, *meeting.states.values()]
        return any(same_but_for_order(state, meeting.state, earlier) for state in states)

    async def _was_turned_away(self, letter: str, meeting: Meeting, followed: Meeting) -> bool:
        """Whether it changed nothing, and said so by returning something else than it does alone.

        To change nothing is not enough: nor does the write that loses an update.
        """
        trial = followed.trials[letter]
        if followed is meeting or trial.status != "complete":
            return False
        for turn in (followed.turns[number] for number in followed.changes):
            if turn.letter == letter and not (turn.step and turn.step.undo and turn.step.undo.returned):
                return False
        (alone,) = await self._in_each_order(meeting, letter)
        return meeting.trials[letter].answer == trial.answer != alone.trials[letter].answer

    async def _breaks_the_invariant(self, meeting: Meeting) -> bool:
        """An invariant that fails one after the other too speaks of a run alone, as "one charge" does."""
        if meeting.violation is None:
            return False
        alike = [
            each for each in await self._in_each_order(meeting, "AB") if each.statuses == meeting.statuses
        ]
        is_for_two = bool(alike) and not any(serial.violation for serial in alike)
        self.has_waived_the_invariant |= not is_for_two
        return is_for_two


def _stands(trial: Trial) -> bool:
    """What a run did before its commit stands, though it went on to fail."""
    return trial.status == "complete" or trial.has_committed


def _blame_an_undo(race: Race) -> None:
    """If an undo had the last word on a part that is wrong, and did more than reverse its own action."""
    meeting = race.meeting
    # Each turn by the place of the state that it left.
    turns = dict(enumerate((meeting.turns[number] for number in meeting.states), 1))
    parts = [parts_of(state) for state in (*meeting.states.values(), meeting.state)]
    for path in differing_parts(race.expected, meeting.state):
        values = [each.get(path, ABSENT) for each in parts]
        moves = moves_in(values)
        for last in reversed(moves):
            undo = turns[last]
            own = [move for move in moves if turns[move].step is undo.step]
            acted = [place for place, turn in turns.items() if turn.step is undo.step and turn.role == "do"]
            if acted and any(acted[0] < move < acted[-1] and move not in own for move in moves):
                break  # the other run got into the middle of the action, which no undo can mend
            change = net_change(values, own)
            if undo.role == "undo" and (
                change or (last == moves[-1] and (change is None or len(moves) == 2))
            ):
                race.cause, race.undo = "undo-seen", undo
                for victim in [move for move in moves if move < last and turns[move].letter != undo.letter][
                    -1:
                ]:
                    # After an action whose write was lost, a relative undo lands on an earlier value too.
                    is_telling = values[last] is not ABSENT and (len(own) > 1 or not acted)
                    race.cause, race.victim = "undo-over", turns[victim]
                    race.puts_back = is_telling and any(same(values[last], each) for each in values[:victim])
                return
