"""Making a finding of what the judges have found."""

from nbsaga._checker.judge.causes import BY_KEY, CAUSES, LOOK_FIRST, SKIP_A_REPEAT
from nbsaga._checker.judge.grouping import Group, Verdict, place_to_mend
from nbsaga._checker.judge.races import Race
from nbsaga._checker.lab.lab import Lab
from nbsaga._checker.lab.trial import Trial
from nbsaga._checker.report.finding import Finding
from nbsaga._checker.report.lanes import Lanes
from nbsaga._checker.report.races import sentence_of_race
from nbsaga._checker.report.reproduce import Writer
from nbsaga._checker.report.sentences import listed, name_of, sentence
from nbsaga._checker.source import Place, is_the_users, place_of
from nbsaga._checker.states import Diff

_SORT = "Only the order differs. If that does not matter, sort in `observe`. If it does: "


def finding_of_group(lab: Lab, group: Group, writer: Writer) -> Finding:
    trial, verdict, step = group.trial, group.verdict, group.verdict.step
    faults, diff = trial.simplified(trial.faults), _diff(lab, trial, verdict)
    title = CAUSES[verdict.cause].title.format(step=name_of(trial, step) if step else "a step")
    if verdict.kind in ("leftover", "clobbered") and (diff.order_only or diff.rounding_only):
        title = (
            f"The rollback restores the state, apart from {'its order' if diff.order_only else 'rounding'}"
        )
    code, place = _code_to_show(lab, verdict.cause, place_to_mend(lab.options, trial, verdict))
    return Finding(
        kind=verdict.kind,
        faults=faults,
        runs=(trial.run,) if trial.first is None else (trial.first.run, trial.run),
        diff=diff,
        step=step.name if step else None,
        title=title[0].upper() + title[1:],
        sentence=sentence(lab.options, trial, verdict, diff),
        fix=_fix(lab, trial, verdict, diff, writer),
        reproduce=writer.run(faults, twice=trial.first is not None, resumed=trial.resumed),
        _code=code,
        _place=place,
        _other_steps=sorted(
            group.steps.keys() - {step and step.name}, key=lambda name: (group.steps[name], name)
        ),
    )


def finding_of_race(lab: Lab, race: Race, writer: Writer) -> Finding:
    meeting, step, cause = race.meeting, race.undo and race.undo.step, CAUSES[race.cause]
    trials = meeting.trials.values()
    faults = [trial.simplified(trial.faults) for trial in trials]
    diff = lab.diff(race.expected, meeting.state, ("one after the other", "at once"), *trials)
    code, place = _code_to_show(lab, race.cause, place_of(step and step.undo and step.undo.function))
    return Finding(
        kind=race.kind,
        faults=(*faults[0], *faults[1]),
        runs=tuple(trial.run for trial in trials),
        schedule=meeting.schedule,
        diff=diff,
        step=step.name if step else None,
        title=cause.title.format(step=step and listed([step.name])),
        sentence=sentence_of_race(race, diff),
        fix=_SORT * diff.order_only + cause.fix,
        reproduce=writer.race(meeting.schedule, faults, by_invariant=race.violation is not None),
        _code=code,
        _place=place,
        _lanes=Lanes(lab, meeting),
    )


def _code_to_show(lab: Lab, cause: str, place: Place | None) -> tuple[str, Place | None]:
    """With `rollback=path.unlink`, what there is to mend is in the workflow."""
    workflow = place_of(lab.options.saga._definition.workflow)
    if place is None or (workflow and is_the_users(workflow.file) and not is_the_users(place.file)):
        return "workflow", workflow
    return CAUSES[cause].code, place


def _diff(lab: Lab, trial: Trial, verdict: Verdict) -> Diff:
    if verdict.kind in ("hang", "broken"):
        return lab.diff(None, None, ("", ""), trial)
    expected = trial.before if verdict.kind == "invariant" else verdict.expected
    labels = "before the run", "after the rollback" if trial.status == "rolled_back" else "after the run"
    if verdict.reference or (trial.has_committed and expected is not trial.before):
        labels = "should be", "is"
    elif trial.first is not None:
        labels = "after the first run", "after the second"
    return lab.diff(expected, trial.state, labels, trial, verdict.reference or trial.first or trial)


def _fix(lab: Lab, trial: Trial, verdict: Verdict, diff: Diff, writer: Writer) -> str:
    cause, name = CAUSES[verdict.cause], verdict.step.name if verdict.step else ""
    with_key = [phase for phase in ("do", "undo") if (name, phase, "key") in lab.reads]
    fix = cause.fix.format(
        other=verdict.other_step and name_of(trial, verdict.other_step),
        look_first="" if verdict.step and verdict.step.looks else LOOK_FIRST,
        by_key=BY_KEY[" ".join(with_key)],
        skip_a_repeat=SKIP_A_REPEAT[("undo" if cause.code == "undo" else "do") in with_key],
    )
    if verdict.cause == "caught" and any(each.error for each in trial.faults):
        accept = writer.faults(trial.simplified(trial.faults))
        fix += f" If that error always means that nothing happened, say so: `accept={accept}`."
    if verdict.kind != "stuck" and diff.order_only:
        return _SORT + (
            fix if verdict.kind == "diverged" else "Have the undo put each item back in its place."
        )
    if verdict.kind != "stuck" and diff.rounding_only:
        return "Only the last digits of floats differ. Use integers or `Decimal`, or round in `observe`."
    return fix
