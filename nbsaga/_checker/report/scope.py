"""What a check tried and what it did not, in words. Backticks mark code."""

from collections.abc import Iterator

from nbsaga._checker.options import class_of
from nbsaga._checker.report.sentences import WHAT_BEFALLS, listed
from nbsaga._checker.search.search import Search
from nbsaga._engine import KINDS, SECOND, Fault
from nbsaga._step_names import read_steps
from nbsaga._views.markup import count, duration_text


def struck(search: Search) -> list[tuple[str, str, str, str]]:
    """For each kind of fault that was tried: what befalls a call, the kind's name, the steps, and the undos."""
    names = {key: listed(steps) for key, steps in search.coverage.struck.items()}
    rows = [
        (WHAT_BEFALLS[kind], kind, names.get((kind, "do"), ""), names.get((kind, "undo"), ""))
        for kind in KINDS
    ]
    return [row for row in rows if any(row[2:])]


def _sets(size: int | str, number: int) -> str:
    nouns = {1: "single failure{}", 2: "pair{} of failures", "second run": "single failure{} in a second run"}
    return f"{number:,} " + nouns.get(size, f"set{{}} of {size} failures").format("s" * (number != 1))


def cut_short(search: Search) -> str:
    """Why the check ended early, and what that left out."""
    coverage, level, options = search.coverage, search.coverage.level, search.lab.options
    why = "It was interrupted"
    if search.lab.runner.stopped == "max_time":
        why = f"It reached `max_time` ({duration_text(round(options.max_time * SECOND))})"
    if not coverage.levels:
        return f"{why} before it had tried any failure."
    if (size := [*coverage.levels][-1]) == "two runs":
        return f"{why} after {count(level.tried, 'schedule')} of two runs at once."
    missed = {
        f"{level.planned - level.tried:,} of the {_sets(size, level.planned)}": level.tried < level.planned,
        "any larger set": isinstance(size, int) and size < options.max_faults,
        "any failure in a second run": isinstance(size, int) and options.rerun,
        "two runs at once": options.concurrent,
    }
    what = ", or ".join(text for text in missed if missed[text]) or "its last runs"
    next_up = ", ".join(map(str, search.lab.baseline.simplified(coverage.next_up)))
    return f"{why}, and did not try {what}. It had got to `{next_up}`."


def tried(search: Search) -> Iterator[str]:
    levels, options = search.coverage.levels, search.lab.options
    for size, level in levels.items():
        if size != "two runs" and level.tried:
            is_whole = level.tried == level.planned > 1 and (size == 1 or not _has_dead_ends(search))
            is_packed = isinstance(size, int) and level.runs < level.tried
            runs = f", in {count(level.runs, 'run')} that stood for them" * is_packed
            yield f"{'All ' * is_whole}{_sets(size, level.tried)}{runs}."
    if search.second_run is not None:
        ending = "completed" if search.second_run == "complete" else "failed by itself"
        yield f"A second run in the same world without faults, as when a cell is run again. It {ending}."
    if "two runs" in levels and options.replay is not None:
        yield f"Two runs at once, in the schedule `{options.replay[0]}` alone (`replay`)."
    elif "two runs" in levels:
        yield (
            f"{count(levels['two runs'].tried, 'schedule')} of two runs at once, with up to two preemptions, and "
            "with either run, both or neither failing at each step."
        )
    if any(target.retries for target, _ in search.catalogue.choices):
        yield "Where there are retries, a failure strikes one attempt, or all."
    errors = [name for name, was_made in search.catalogue.classes.items() if was_made]
    if levels and (errors := errors + [class_of(error).__name__ for error in options.errors]):
        yield f"Steps that raise {', '.join(dict.fromkeys(errors))}, before and after they take effect."
    judges = ["the state that `observe` returns"] * bool(options.observe) + ["`invariant`"] * bool(
        options.invariant
    )
    if levels:
        yield f"Runs were judged by {' and by '.join(judges)}."


def _has_dead_ends(search: Search) -> bool:
    return bool(search.judge.groups.in_order(accepted=False))


def not_tried(search: Search) -> Iterator[str]:
    coverage, lab, options = search.coverage, search.lab, search.lab.options
    if options.replay is not None:
        yield "Any other schedule, and any failure of a run alone."
        return
    if _has_dead_ends(search) or search.races.found:
        yield "Further failures on top of those that already show a problem. Check again after mending."
    if coverage.is_complete and (unreached := _unreached(search)):
        yield f"The steps that no run reached: {unreached}."
    if coverage.unreached:
        yield f"Some failures of {listed(coverage.unreached)}, which the saga starts in some runs only."
    if lab.inner_sagas:
        yield (
            f"Failures inside the sagas that actions ran: {listed(lab.inner_sagas)}. Check each by itself, or call "
            "it in the workflow."
        )
    bare = [name for name, was_made in search.catalogue.classes.items() if not was_made] + [
        *search.judge.too_bare
    ]
    if bare:
        yield (
            f"The code that handles {', '.join(dict.fromkeys(bare))}, since an error with only a message will not "
            f"do there. Pass a whole one: `errors=[{bare[0]}(...)]`."
        )
    if options.invariant is None and (caught := listed(search.judge.unjudged_answers)):
        yield (
            f"Whether what the workflow returns is true when it catches an error of {caught} that came after the "
            "effect, which then stays. Undo that with a `step.scope()`, or test `run.output` in an `invariant`."
        )
    yield f"More than {count(options.max_faults, 'failure')} in one run (`max_faults`)."
    if left_out := [kind for kind in KINDS if kind not in options.kinds]:
        yield f"The failures that `kinds` leaves out: {', '.join(left_out)}."
    actions = [
        target for target, _ in search.catalogue.choices if (target.phase, target.kind) == ("do", "do")
    ]
    marked = {target.name for target in actions if target.points}
    if "partial" in options.kinds and (
        whole := listed(each.name for each in actions if each.name not in marked)
    ):
        yield f"Failing halfway through {whole}: mark the places with `nbsaga.fault_point(label)`."
    if options.late_needs_timeout and (
        untimed := listed(each.name for each in actions if each.timeout is None)
    ):
        yield f"Taking effect after a timeout, for steps that have no `timeout`: {untimed}."
    if options.observe is None:
        yield "A second run in the same world, and whether a rollback restores the state: both need `observe`."
    elif not options.rerun:
        yield "A second run in the same world (`rerun`)."
    elif "second run" not in coverage.levels and coverage.is_complete:
        yield "Failures in a second run, which are tried once nothing else shows a problem."
    if "two runs" in coverage.levels:
        yield "The other run in the middle of a library's call, or of code that never has to wait, as on a mock."
    else:
        yield "Two runs at once (`concurrent`)."
    if search.races.judge.has_waived_the_invariant:
        yield (
            "`invariant` on some schedules of two runs: it fails there, but is not seen to hold one after the "
            "other either. If it should hold for two runs, that is a mistake in the saga."
        )
    yield "Other params, and a crash of the process."


def _unreached(search: Search) -> str:
    """The steps of the workflow's source that no run started, in a scope or outside one."""
    reached = search.lab.reached
    return listed(
        name
        for name in {
            step.name: None for step in read_steps(search.lab.options.saga).steps if step.name not in reached
        }
        if not any(any(map(Fault(pattern).matches, reached)) for pattern in (name, f"*/{name}"))
    )


def notes(search: Search) -> Iterator[str]:
    targets = [target for target, _ in search.catalogue.choices]
    if undos := listed(target.name for target in targets if target.phase == "undo" and not target.retries):
        yield (
            f"The undos of {undos} have no retries: if one fails once, the run is stuck until someone calls "
            '`run.rollback()`. Give them `rollback_config={"retries": 3}`.'
        )
    if stuck := search.races.stuck:
        yield f"In {count(stuck, 'schedule')} of two runs the state was right, but a run was left stuck."
