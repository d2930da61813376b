"""A race's timeline. Time runs down, with a lane for each run, and beside them what each turn changed."""

from collections.abc import Iterator
from itertools import islice
from typing import NamedTuple

from nbsaga._checker.lab.lab import Lab
from nbsaga._checker.lab.turns import Meeting
from nbsaga._checker.report.races import deed_of
from nbsaga._checker.report.sentences import name_of
from nbsaga._views.markup import (
    COLOURS,
    MONO,
    MUTED,
    RULE,
    clip,
    div,
    escape,
    span,
    status_text,
    text_table,
    tint,
)

_MOST_MOVES = 80


class _Move(NamedTuple):
    letter: str
    text: str
    # A status whose colour suits.
    look: str
    change: str = ""
    is_the_end: bool = False


class Lanes:
    def __init__(self, lab: Lab, meeting: Meeting) -> None:
        is_secret = any(trial.execution.has_secrets for trial in meeting.trials.values())
        # What each run had over the params of `setup`.
        self._params = {
            letter: ""
            if is_secret
            else clip(", ".join(f"{name}={value!r}" for name, value in own.items()), 60)
            for letter, own in lab.options.params.items()
        }
        self._moves = list(islice(_moves(lab, meeting), _MOST_MOVES + 1))
        self._moves[_MOST_MOVES:] = [_Move("", "", "", "…") for _ in self._moves[_MOST_MOVES:]]

    def text(self) -> str:
        header = [f"{letter} {params}" for letter, params in self._params.items()]
        rows = [
            [*(move.text * (move.letter == letter) for letter in "AB"), move.change] for move in self._moves
        ]
        return text_table([*header, "the state"], rows)

    def html(self) -> str:
        titles = [f"<b>{letter}</b> {span(MUTED, escape(params))}" for letter, params in self._params.items()]
        rows = [_row(titles, span(MUTED, "the state"), f"border-bottom:{RULE}")]
        for move in self._moves:
            cells = [_cell(move) if move.letter == letter else "" for letter in "AB"]
            rows.append(_row(cells, span(MONO, escape(move.change))))
        return div("", "".join(rows), class_="nbsaga-lanes")


def _moves(lab: Lab, meeting: Meeting) -> Iterator[_Move]:
    """Each turn, followed by the failures and the end that its run came to before its next."""
    changes = meeting.changes
    for number, turn in enumerate(meeting.turns):
        letter, trial, change = turn.letter, meeting.trials[turn.letter], ""
        if number in changes:
            change = lab.diff(*changes[number], ("", ""), *meeting.trials.values()).summary(as_changes=True)
        text = "starts" if turn.step is None else deed_of(meeting, turn) + ", continued" * turn.is_resumed
        yield _Move(
            letter,
            text,
            "cancelled" if turn.step is None else "undone" if turn.role == "undo" else "running",
            change,
        )
        end = next((later.place for later in meeting.turns[number + 1 :] if later.letter == letter), None)
        for _, event, order, _, _, detail in trial.execution.journal.events[turn.place : end]:
            if event in ("step_failed", "undo_failed"):
                name = name_of(trial, trial.execution.steps[order - 1])
                why = "" if detail.startswith("InjectedError") else f": {clip(detail, 60)}"
                yield _Move(letter, f"{'undo of ' * (event == 'undo_failed')}{name} fails{why}", "failed")
            elif event == "interrupted":
                yield _Move(letter, "is terminated", "failed")
            elif event == "run_ended":
                yield _Move(letter, status_text(detail), detail, is_the_end=True)


def _row(cells: list[str], change: str, style: str = "") -> str:
    lane = f"width:30%;flex-shrink:0;box-sizing:border-box;padding:2px 8px;border-left:{RULE}"
    last = div(f"padding:2px 8px;min-width:0;border-left:{RULE}", change)
    return div(f"display:flex;{style}", "".join(div(lane, cell) for cell in cells) + last)


def _cell(move: _Move) -> str:
    colour = COLOURS[move.look]
    if move.is_the_end:
        return span(f"color:{colour};font-weight:600", escape(move.text))
    style = f"background-color:{tint(colour, 0.18)};border-left:3px solid {colour};border-radius:3px;padding:0 6px"
    return div(style, escape(move.text))
