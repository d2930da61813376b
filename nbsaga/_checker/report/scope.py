"""What a check tried and what it did not, in words."""

from collections.abc import Iterable

from nbsaga._checker.lab.aiming import simplified
from nbsaga._checker.report.card import Scope
from nbsaga._checker.report.sentences import WHAT_BEFALLS
from nbsaga._checker.search.search import Search
from nbsaga._engine import KINDS, SECOND, Fault
from nbsaga._step_names import read_steps
from nbsaga._views.markup import clip, count, duration_text

_MOST_NAMES = 6


def describe(search: Search) -> Scope:
    coverage, struck = search.coverage, search.coverage.struck
    effort = (
        f"{count(search.lab.scenarios.count, 'run')} in {duration_text(round(coverage.seconds * SECOND))}"
    )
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
    return Scope(effort, _cut_short(search), faults, _tried(search), _not_tried(search), _notes(search))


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
    if coverage.schedules is not None:
        return f"{why} after {count(coverage.schedules.tried, 'schedule')} of two runs at once."
    if not coverage.levels or search.lab.baseline is None:
        return f"{why} before it had tried any failure."
    size, level = len(coverage.levels), coverage.second_faults or coverage.levels[-1]
    left = level.planned - level.tried - level.skipped
    sets = "failures in a second run" if coverage.second_faults else _sets(size, level.planned)
    missed = [f"{left:,} of the {level.planned:,} {sets}"] if left else []
    missed += ["any larger set"] if size < options.max_faults and not coverage.second_faults else []
    missed += ["any failure in a second run"] if options.rerun and not coverage.second_faults else []
    missed += ["two runs at once"] if options.concurrent else []
    next_up = ", ".join(map(str, simplified(coverage.next_up, search.lab.baseline.execution)))
    return f"{why}, and did not try {', or '.join(missed) or 'its last runs'}. It had got to `{next_up}`."


def _tried(search: Search) -> list[str]:
    coverage, options = search.coverage, search.options
    tried = []
    for size, level in enumerate(coverage.levels, 1):
        is_whole = level.tried + level.skipped == level.planned and not (size > 1 and coverage.dead_ends)
        if level.tried:
            amount = f"{'All ' * (is_whole and level.tried > 1)}{level.tried:,} {_sets(size, level.tried)}"
            packed = (
                f", in {count(level.runs, 'run')} that stood for them" if level.runs < level.tried else ""
            )
            tried.append(f"{amount}{packed}.")
    if tried and coverage.has_retries:
        tried[0] += " Where there are retries, a failure strikes one attempt, or all."
    errors = [name for name, was_made in search.catalogue.classes.items() if was_made]
    errors += [(error if isinstance(error, type) else type(error)).__name__ for error in options.errors]
    if tried and errors:
        tried.append(
            f"Steps that raise {', '.join(dict.fromkeys(errors))}, before and after they take effect."
        )
    if coverage.second_run is not None:
        ending = "completed" if coverage.second_run == "complete" else "failed by itself"
        line = f"A second run in the same world, as when a cell is run again. It {ending}."
        if coverage.second_faults is not None:
            line += f" Then it met {coverage.second_faults.tried:,} {_sets(1, coverage.second_faults.tried)}."
        tried.append(line)
    if options.replay is not None:
        tried.append(f"Two runs at once, in the schedule `{options.replay[0]}` alone (`replay`).")
    elif coverage.schedules is not None:
        tried.append(
            f"{count(coverage.schedules.tried, 'schedule')} of two runs at once, with up to two preemptions, and with "
            "either run, both or neither failing at each step."
        )
    judges = ["the state that `observe` returns"] * bool(options.observe)
    judges += ["`invariant`"] * bool(options.invariant)
    return [*tried, f"Runs were judged by {' and by '.join(judges)}, and by nothing else."] if tried else []


def _not_tried(search: Search) -> list[str]:
    coverage, options, catalogue = search.coverage, search.options, search.catalogue
    if options.replay is not None:
        return ["Any other schedule, and any failure of a run alone."]
    targets = catalogue.kinds_by_target
    actions = {name: kinds for (name, phase), kinds in targets.items() if phase == "do"}
    actions = {name: kinds for name, kinds in actions.items() if name not in catalogue.waits}
    lines = []
    if coverage.dead_ends or search.races.found:
        lines.append(
            "Further failures on top of those that already show a problem. Check again after mending."
        )
    if coverage.is_complete and (unreached := _unreached(search)):
        lines.append(f"The steps that no run reached: {_names(unreached)}.")
    if search.lab.inner_sagas:
        lines.append(
            f"Failures inside the sagas that actions ran: {_names(search.lab.inner_sagas)}. Check each by itself, "
            "or call it in the workflow."
        )
    bare = [name for name, was_made in catalogue.classes.items() if not was_made] + [*search.judge.too_bare]
    if bare:
        lines.append(
            f"The code that handles {', '.join(dict.fromkeys(bare))}, since an error with only a message will not "
            f"do there. Pass a whole one: `errors=[{bare[0]}(...)]`."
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
    if options.observe is None:
        lines.append(
            "A second run in the same world, and whether a rollback restores the state: both need `observe`."
        )
    elif not options.rerun:
        lines.append("A second run in the same world (`rerun`).")
    elif coverage.second_faults is None and coverage.is_complete:
        lines.append("Failures in a second run, which are tried once nothing else shows a problem.")
    if coverage.schedules is None:
        lines.append("Two runs at once (`concurrent`).")
    if search.races.unsplit:
        lines.append(
            f"The other run in the middle of {_names(search.races.unsplit)}, where the code waits but keeps its "
            "turn. Put `await nbsaga.sleep(0)` wherever another request could get in."
        )
    if search.races.judge.has_waived_the_invariant:
        lines.append(
            "`invariant` on some schedules of two runs: it fails there, but is not seen to hold one after the "
            "other either. If it should hold for two runs, that is a mistake in the saga."
        )
    return [*lines, "Other params, and a crash of the process."]


def _unreached(search: Search) -> list[str]:
    """The steps of the workflow's source that no run started, in a scope or outside one."""
    reached = search.lab.reached
    return [
        name
        for name in dict.fromkeys(step.name for step in read_steps(search.options.saga).steps)
        if name not in reached
        and not any(Fault(pattern).matches(each) for pattern in (name, f"*/{name}") for each in reached)
    ]


def _notes(search: Search) -> list[str]:
    notes = []
    if undos := search.catalogue.undos_without_retries:
        notes.append(
            f"The undos of {_names(undos)} have no retries: if one fails once, the run is stuck until someone calls "
            '`run.rollback()`. Give them `rollback_config={"retries": 3}`.'
        )
    if stuck := search.coverage.stuck_schedules:
        notes.append(
            f"In {count(stuck, 'schedule')} of two runs the state was right, but a run was left stuck."
        )
    return notes
