"""What the views show of a finding and of a report."""

from dataclasses import dataclass, field
from typing import Any, NamedTuple

from nbsaga._checker.judge.judge import FindingKind
from nbsaga._checker.lab.aiming import FaultSet
from nbsaga._checker.source import Place
from nbsaga._checker.states import Diff
from nbsaga._run import Run

MOST_IN_FULL = 10


class Move(NamedTuple):
    """A line of a race's timeline. `look` is a status whose colour suits."""

    letter: str
    text: str
    look: str
    change: str
    is_the_end: bool = False


@dataclass(frozen=True, repr=False, eq=False, kw_only=True)
class Card:
    kind: FindingKind
    faults: FaultSet
    runs: tuple[Run[Any], ...]
    diff: Diff
    step: str | None
    title: str
    sentence: str
    fix: str
    reproduce: str
    schedule: str | None = None
    # The code to mend: "undo", "action", "workflow" or "invariant"; where it is; and other steps that share it.
    _code: str
    _place: Place | None
    _other_steps: list[str] = field(default_factory=list)
    # For a race: what each run had over the params of `setup`, and its timeline.
    _lanes: dict[str, str] = field(default_factory=dict)
    _moves: list[Move] = field(default_factory=list)

    @property
    def _also_in(self) -> str:
        others = self._other_steps
        return ", ".join(map(repr, others[:5])) + (
            f" and {len(others) - 5:,} more" if len(others) > 5 else ""
        )


class Scope(NamedTuple):
    """What a check tried. In all of these texts, backticks mark code."""

    # How many runs, in what time.
    effort: str
    # Why the check ended early, and what that left out.
    cut_short: str | None
    # (what befalls a call, the kind's name, the steps, the undos)
    faults: list[tuple[str, str, str, str]]
    tried: list[str]
    not_tried: list[str]
    notes: list[str]


class Sheet(NamedTuple):
    """A report: a run's status whose colour suits, the verdict, a sentence, and the rest."""

    status: str
    verdict: str
    sentence: str
    findings: list[Card]
    accepted: list[Card]
    scope: Scope
