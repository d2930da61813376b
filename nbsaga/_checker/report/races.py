"""What happened in a race, in one sentence."""

from itertools import pairwise

from nbsaga._checker.judge.races import Race
from nbsaga._checker.lab.turns import Meeting, Turn
from nbsaga._checker.report.sentences import error_text, name_of
from nbsaga._checker.states import Diff

_ENDINGS = {"complete": "completes", "rolled_back": "rolls back", "failed": "fails", "stuck": "is stuck"}


def sentence_of_race(race: Race, diff: Diff) -> str:
    meeting = race.meeting
    failures = _failures(meeting)
    if race.undo is not None:
        other = "B" if race.undo.letter == "A" else "A"
        if race.victim is None:
            deed = f"takes back what {other} has acted on"
        else:
            verb = "puts back an earlier value over" if race.puts_back else "overwrites"
            deed = f"{verb} what {_whose(meeting, race.victim)} did"
        condition = f"If {failures}, " if failures else ""
        return f"{condition}{_whose(meeting, race.undo)} {deed}: {diff.summary()}."
    condition = f"{failures}, and " * bool(failures) + _overtaking(meeting)
    if race.cause == "deadlock":
        return f"If {condition}, a run waits for ever."
    if race.refused is not None and race.refused.run.error is not None:
        who = "both complete" if set(meeting.statuses) == {"complete"} else "a run completes"
        error = error_text(race.refused, race.refused.run.error)
        return f"If {condition}, {who}, though one after the other the second fails ({error})."
    endings = _of_both({letter: _ENDINGS[trial.status] for letter, trial in meeting.trials.items()})
    if race.violation is not None:
        return f"If {condition}, {endings}, but the invariant fails, though one after the other it holds."
    return f"If {condition}, {endings}, but {diff.summary()}."


def _failures(meeting: Meeting) -> str:
    deeds = {}
    for letter, trial in meeting.trials.items():
        for fault in trial.plan.fired:
            step = trial.struck_by(fault)
            name = repr(fault.step) if step is None else name_of(trial, step)
            deeds[letter] = f"is terminated after {name}" if fault.kind == "interrupt" else f"fails at {name}"
    return _of_both(deeds)


def _of_both(deeds: dict[str, str]) -> str:
    """As in "A fails and B completes", or in "both fail"."""
    if deeds.get("A") != deeds.get("B") or not deeds:
        return " and ".join(f"{letter} {deed}" for letter, deed in deeds.items())
    verb, space, rest = deeds["A"].partition(" ")
    return f"both {'are' if verb == 'is' else verb.removesuffix('s')}{space}{rest}"


def _overtaking(meeting: Meeting) -> str:
    """Which turn of one run came between two of the other. One that changed the state is the likeliest cause."""
    taken, changes = meeting.turns, meeting.changes
    between = []
    for letter in meeting.trials:
        own = [number for number, turn in enumerate(taken) if turn.letter == letter]
        between += [
            (number not in changes, taken[start].step is None, number, start, end)
            for start, end in pairwise(own)
            for number in range(start + 1, end)
            if taken[number].step is not None
        ]
    if not between:
        return f"{taken[-1].letter} runs after {taken[0].letter}"
    *_, number, start, end = min(between)
    intruder, last = _whose(meeting, taken[number]), _whose(meeting, taken[end])
    if taken[end].is_resumed:
        return f"{intruder} runs in the middle of {last}"
    return f"{intruder} runs between {_whose(meeting, taken[start])} and {last}"


def _whose(meeting: Meeting, turn: Turn) -> str:
    return f"{turn.letter}'s {deed_of(meeting, turn)}"


def deed_of(meeting: Meeting, turn: Turn) -> str:
    if turn.step is None:
        return "start"
    name = name_of(meeting.trials[turn.letter], turn.step)
    return {"do": name, "undo": f"undo of {name}", "look": f"look for {name}"}[turn.role]
