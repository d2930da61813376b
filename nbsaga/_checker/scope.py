"""What a check tried and what it did not, in words."""

from collections.abc import Iterable
from typing import NamedTuple

from nbsaga._checker.finding import WHAT_BEFALLS, first_line
from nbsaga._checker.search import Search
from nbsaga._checker.source import written
from nbsaga._engine import KINDS
from nbsaga._views.markup import clip, count, duration_text

_MOST_NAMES = 6


class Scope(NamedTuple):
    """In all of these texts, backticks mark code."""

    # How many runs, in what time.
    effort: str
    # Why the check ended early, and what that left out.
    cut_short: str | None
    # (what befalls a call, the kind's name, the steps, the undos)
    faults: list[tuple[str, str, str, str]]
    tried: list[str]
    not_tried: list[str]


def describe(search: Search) -> Scope:
    coverage = search.coverage
    effort = f"{count(search.scenarios.count, 'run')} in {duration_text(round(coverage.seconds * 1e9))}"
    struck = search.scenarios.struck()
    faults: list[tuple[str, str, str, str]] = [
        (
            WHAT_BEFALLS[kind],
            kind,
            _names(struck.get((kind, "do"), ())),
            _names(struck.get((kind, "undo"), ())),
        )
        for kind in KINDS
        if (kind, "do") in struck or (kind, "undo") in struck
    ]
    return Scope(effort, _cut_short(search), faults, _tried(search), _not_tried(search))


def _names(names: Iterable[str]) -> str:
    names = list(names)
    listed = ", ".join(repr(clip(name, 40)) for name in names[:_MOST_NAMES])
    return listed + (f" and {len(names) - _MOST_NAMES:,} more" if len(names) > _MOST_NAMES else "")


def _sets(size: int, number: int = 2) -> str:
    noun = {1: "single failure{}", 2: "pair{} of failures"}.get(size, f"set{{}} of {size} failures")
    return noun.format("" if number == 1 else "s")


def _cut_short(search: Search) -> str | None:
    coverage, options = search.coverage, search.options
    if coverage.is_complete:
        return None
    why = "It was interrupted"
    if search.runner.stopped == "max_time":
        why = f"It reached `max_time` ({duration_text(round(options.max_time * 1e9))})"
    if not coverage.levels:
        return f"{why} before it had tried any failure."
    size, level = len(coverage.levels), coverage.levels[-1]
    left = level.planned - level.tried - level.skipped
    missed = [f"{left:,} of the {level.planned:,} {_sets(size, level.planned)}"] if left else []
    missed += ["any larger set"] if size < options.max_faults else []
    next_up = ", ".join(map(str, search.next_up()))
    return f"{why}, and did not try {', or '.join(missed) or 'its last runs'}. It had got to `{next_up}`."


def _tried(search: Search) -> list[str]:
    coverage, options = search.coverage, search.options
    tried = []
    for size, level in enumerate(coverage.levels, 1):
        is_whole = level.tried + level.skipped == level.planned
        if level.tried:
            amount = f"All {level.tried:,}" if is_whole and level.tried > 1 else f"{level.tried:,}"
            amount = f"{level.tried:,}" if size > 1 and coverage.dead_ends else amount
            tried.append(f"{amount} {_sets(size, level.tried)}.")
    if tried and search.scenarios.has_retries():
        tried[0] += " Where there are retries, a failure strikes one attempt, or all."
    if coverage.second_run is not None:
        ending = "completed" if coverage.second_run == "complete" else "failed by itself"
        tried.append(f"A second run in the same world, as when a cell is run again. It {ending}.")
    judges = ["the state that `observe` returns"] * bool(options.observe)
    judges += ["`invariant`"] * bool(options.invariant)
    return [*tried, f"Runs were judged by {' and by '.join(judges)}, and by nothing else."] if tried else []


def _not_tried(search: Search) -> list[str]:
    coverage, options = search.coverage, search.options
    targets = search.catalogue.kinds_by_target
    actions = {name: kinds for (name, phase), kinds in targets.items() if phase == "do"}
    actions = {name: kinds for name, kinds in actions.items() if name not in search.catalogue.waits}
    lines = []
    if coverage.dead_ends:
        lines.append(
            "Further failures on top of those that already show a problem. Check again after mending."
        )
    lines.append(f"More than {count(options.max_faults, 'failure')} in one run (`max_faults`).")
    if left_out := [kind for kind in KINDS if kind not in options.kinds]:
        lines.append(f"The failures that `kinds` leaves out: {', '.join(left_out)}.")
    if "partial" in options.kinds and (
        whole := [n for n, kinds in actions.items() if "partial" not in kinds]
    ):
        lines.append(
            f"Failing halfway through {_names(whole)}: mark the places with `nbsaga.fault_point(label)`."
        )
    if "late" in options.kinds and (untimed := [n for n, kinds in actions.items() if "late" not in kinds]):
        lines.append(f"Taking effect after a timeout, for steps that have no `timeout`: {_names(untimed)}.")
    if any(not is_worth_a_run for kinds in targets.values() for is_worth_a_run in kinds.values()):
        lines.append("Slowness and timeouts that no code could tell from a run that was tried.")
    if coverage.unreached:
        lines.append(
            f"Some failures of {_names(coverage.unreached)}, which the saga starts in some runs only."
        )
    if coverage.slip is not None:
        error, faults = coverage.slip
        lines.append(
            f"The rest of the path after `{written(faults)}`, where the workflow itself raised {first_line(error)}."
        )
    if options.observe is None:
        lines.append(
            "A second run in the same world, and whether a rollback restores the state: both need `observe`."
        )
    return [*lines, "Other params, a crash of the process, and other runs at the same time."]
