"""Trying each single fault in a run that follows a complete one in the same world."""

from nbsaga._checker.judge.judge import Judge
from nbsaga._checker.lab.lab import Lab
from nbsaga._checker.lab.trial import Trial
from nbsaga._checker.search.catalogue import Catalogue, Choice
from nbsaga._checker.search.coverage import Coverage
from nbsaga._checker.search.sets import Sets, calls_of, path_of
from nbsaga._engine import Fault


async def try_second_runs(
    lab: Lab, judge: Judge, catalogue: Catalogue, sets: Sets, coverage: Coverage, second: Trial
) -> None:
    """`second` is such a run without faults. Where it goes as a first run does, what is known of those holds."""
    root, path = sets.tried[()], path_of(second)
    is_alike = lab.options.pack and path == path_of(lab.baseline)
    choices = root.further if is_alike else await catalogue.further(second, path)
    variants = [variant for choice in choices if (tried := sets.find([choice])) for variant in tried.variants]
    waiting = [choice for choice in (*choices, *variants) if choice.fault not in judge.harmful]
    numbers = {choice.fault: number for number, choice in enumerate(waiting, 1)}
    coverage.begin("second run")
    coverage.plan(len(waiting))

    def adds_nothing(choice: Choice) -> bool:
        tried = sets.find([choice]) if is_alike else None
        return tried is not None and (
            sets.is_like_its_twin(tried) or (choice.packed is not None and tried.course == root.course)
        )

    def is_clean(trial: Trial) -> bool:
        coverage.next_up, tried = trial.faults, sets.tried[trial.faults]
        return not trial.hang and trial.status == tried.outcome[0] and calls_of(trial) == tried.calls

    def rolls_back(fault: Fault) -> bool:
        return (fault,) in sets.tried and sets.tried[fault,].outcome[1] is lab.baseline.before

    # A run may show that code looks at what a fault was left out for, so those are looked at again.
    while wanted := [choice.fault for choice in waiting if not adds_nothing(choice)]:
        waiting = list(filter(adds_nothing, waiting))
        # Runs that roll back can share a world. The longest come first, while nothing that an undo notes in
        # passing can have tamed a later one.
        shared = list(filter(rolls_back, reversed(wanted))) if is_alike and "now" not in lab.reads else []
        if shared and await lab.in_a_row([(fault,) for fault in shared], is_clean):
            coverage.count(shared)
            wanted = [fault for fault in wanted if not rolls_back(fault)]
        for fault in wanted:
            coverage.next_up = (fault,)
            await judge.causes_in(await lab.trial("second run", (fault,), twice=True), numbers[fault])
            coverage.count([fault])
    coverage.count([choice.fault for choice in waiting])
