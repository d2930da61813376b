"""Which step of a run a fault is aimed at."""

from typing import TypeAlias

from nbsaga._engine import Execution, Fault, StepState

FaultSet: TypeAlias = tuple[Fault, ...]


class ExactFault(Fault):
    """A fault on a step that has `*` in its name, which strikes no other step."""

    def matches(self, name: str) -> bool:
        return name == self.step


def aims_at(fault: Fault, step: StepState) -> bool:
    return fault.step == step.name and fault.occurrence in (None, step.occurrence)


def struck_by(fault: Fault, execution: Execution) -> StepState | None:
    return next((step for step in execution.steps if aims_at(fault, step)), None)


def simplified(faults: FaultSet, execution: Execution) -> FaultSet:
    """The same faults for this run, without what they need not say."""
    repeated = {step.name for step in execution.steps if step.occurrence > 1}
    names = {step.name for step in execution.steps}
    simple = []
    for fault in faults:
        plain = Fault(**{**vars(fault), "occurrence": fault.occurrence if fault.step in repeated else None})
        is_exact = "*" not in fault.step or sum(map(plain.matches, names)) <= 1
        simple.append(plain if is_exact else ExactFault(**vars(plain)))
    return tuple(simple)
