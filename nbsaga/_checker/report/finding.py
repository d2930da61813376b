"""One cause of trouble, told in plain words."""

from typing import Any

from nbsaga._checker.judge.causes import BY_KEY, CAUSES, LOOK_FIRST, SKIP_A_REPEAT
from nbsaga._checker.judge.grouping import Group, place_to_mend
from nbsaga._checker.judge.judge import Verdict
from nbsaga._checker.judge.races import Race
from nbsaga._checker.lab.aiming import simplified
from nbsaga._checker.lab.lab import Lab
from nbsaga._checker.lab.trial import Trial
from nbsaga._checker.options import Options
from nbsaga._checker.report import races
from nbsaga._checker.report.card import Card
from nbsaga._checker.report.reproduce import Writer
from nbsaga._checker.report.sentences import name_of, sentence
from nbsaga._checker.source import Place, is_in_a_library, place_of
from nbsaga._checker.states import Diff
from nbsaga._run import Run
from nbsaga._views.markup import clip

_SORT_OR_MEND = "If the place of an item means nothing, sort in `observe`. If it does: "


class Finding(Card):
    """One cause of trouble that `check` found.

    kind       "stuck", "leftover", "diverged", "clobbered", "broken", "race", "invariant" or "hang"
    faults     a smallest set of faults that shows it, for `saga.run(..., faults=finding.faults)`
    run        the run that showed it; its world has been cleaned up
    runs       all the runs in that world: two for a second run, and for a race
    schedule   for a race, whose each turn was, such as "AABBA"
    diff       how the state differs from what it should be; false if it does not
    step       the name of the step to mend, if there is one
    title      what is wrong, in a few words
    sentence   what happens, and when
    location   the file and line of the code to mend
    reproduce  code that shows it again
    fix        the usual fix
    """

    @property
    def run(self) -> Run[Any]:
        """The run that showed it; of two, the second."""
        return self.runs[-1]

    @property
    def location(self) -> str | None:
        """The file and line of the code to mend, if it is known."""
        return self._place and str(self._place)

    def __repr__(self) -> str:
        return f"<Finding {self.kind}: {self.title}>"

    def __str__(self) -> str:
        from nbsaga._checker.report.text import finding_text

        return finding_text(self)

    def _repr_html_(self) -> str:
        from nbsaga._checker.report.pictures import finding_view

        return finding_view(self)


def finding_of_group(options: Options, lab: Lab, group: Group, writer: Writer) -> Finding:
    trial, verdict, step = group.trial, group.verdict, group.verdict.step
    faults, diff = simplified(trial.faults, trial.execution), _diff(lab, trial, verdict)
    title = CAUSES[verdict.cause].title
    if verdict.kind in ("leftover", "clobbered") and (diff.order_only or diff.rounding_only):
        title = (
            f"The rollback restores the state, apart from {'its order' if diff.order_only else 'rounding'}"
        )
    title = title.format(step=name_of(trial, step) if step else "a step")
    code, place = _code_to_show(options, verdict.cause, place_to_mend(options, trial, verdict))
    return Finding(
        kind=verdict.kind,
        faults=faults,
        runs=(trial.run,) if trial.first is None else (trial.first.run, trial.run),
        diff=diff,
        step=step.name if step else None,
        title=title[0].upper() + title[1:],
        sentence=sentence(options, trial, verdict, diff),
        fix=_fix(lab, trial, verdict, diff, writer),
        reproduce=writer.run(faults, twice=trial.first is not None, resumed=trial.resumed),
        _code=code,
        _place=place,
        _other_steps=[
            name for name in sorted(group.steps, key=group.steps.__getitem__) if name != (step and step.name)
        ],
    )


def finding_of_race(options: Options, lab: Lab, race: Race, writer: Writer) -> Finding:
    meeting, step, cause = race.meeting, race.undo and race.undo.step, CAUSES[race.cause]
    trials = meeting.trials.values()
    faults = [simplified(trial.faults, trial.execution) for trial in trials]
    diff = lab.diff(race.expected, meeting.state, ("one after the other", "at once"), *trials)
    code, place = _code_to_show(options, race.cause, place_of(step and step.undo and step.undo.function))
    is_secret = any(trial.execution.has_secrets for trial in trials)
    params = [", ".join(f"{name}={value!r}" for name, value in own.items()) for own in options.params]
    return Finding(
        kind=race.kind,
        faults=(*faults[0], *faults[1]),
        runs=tuple(trial.run for trial in trials),
        schedule=meeting.turns.schedule,
        diff=diff,
        step=step.name if step else None,
        title=cause.title.format(step=step and repr(clip(step.name, 60))),
        sentence=races.sentence(race, diff),
        fix=_SORT_OR_MEND * diff.order_only + cause.fix,
        reproduce=writer.race(meeting.turns.schedule, faults, by_invariant=race.violation is not None),
        _code=code,
        _place=place,
        _lanes={
            letter: "" if is_secret else clip(text, 60) for letter, text in zip("AB", params, strict=True)
        },
        _moves=races.moves(lab, meeting),
    )


def _code_to_show(options: Options, cause: str, place: Place | None) -> tuple[str, Place | None]:
    """With `rollback=path.unlink`, what there is to mend is in the workflow."""
    workflow = place_of(options.saga._definition.workflow)
    if place is None or (is_in_a_library(place.file) and workflow and not is_in_a_library(workflow.file)):
        return "workflow", workflow
    return CAUSES[cause].code, place


def _diff(lab: Lab, trial: Trial, verdict: Verdict) -> Diff:
    if verdict.kind in ("hang", "broken"):
        return lab.diff(None, None, ("", ""), trial)
    if verdict.reference is not None:
        return lab.diff(verdict.expected, trial.state, ("should be", "is"), trial, verdict.reference)
    expected = trial.before if verdict.kind == "invariant" else verdict.expected
    labels = "before the run", "after the rollback" if trial.status == "rolled_back" else "after the run"
    if trial.committed_at is not None and expected is not trial.before:
        labels = "should be", "is"
    elif trial.first is not None:
        labels = "after the first run", "after the second"
    return lab.diff(expected, trial.state, labels, trial, trial.first or trial)


def _fix(lab: Lab, trial: Trial, verdict: Verdict, diff: Diff, writer: Writer) -> str:
    cause, name = CAUSES[verdict.cause], verdict.step.name if verdict.step else ""
    has_key = lab.reads.has(name, "do", "key"), lab.reads.has(name, "undo", "key")
    fix = cause.fix.format(
        other=verdict.other_step and name_of(trial, verdict.other_step),
        look_first="" if verdict.step and verdict.step.looks else LOOK_FIRST,
        by_key=BY_KEY[has_key],
        skip_a_repeat=SKIP_A_REPEAT[has_key[cause.code == "undo"]],
    )
    if verdict.cause == "caught" and any(fault.error for fault in trial.faults):
        faults = writer.faults(simplified(trial.faults, trial.execution))
        fix += f" If that error always means that nothing happened, say so: `accept={faults}`."
    if verdict.kind != "stuck" and diff.order_only:
        fix = fix if verdict.kind == "diverged" else "Have the undo put each item back in its place."
        return f"Only the order differs. If that does not matter, sort in `observe`. If it does: {fix}"
    if verdict.kind != "stuck" and diff.rounding_only:
        return "Only the last digits of floats differ. Use integers or `Decimal`, or round in `observe`."
    return fix
