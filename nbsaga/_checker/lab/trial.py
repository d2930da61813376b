"""One run under some faults, and what it left behind."""

from collections.abc import Coroutine
from dataclasses import dataclass
from typing import Any, NamedTuple, TypeAlias

from nbsaga._engine import Call, Execution, Fault, FaultPlan, StepState, message_of
from nbsaga._run import Run

FaultSet: TypeAlias = tuple[Fault, ...]
# The kinds of fault after which a call that failed has done its work, or some of it.
UNSEEN_EFFECTS = frozenset({"lost-reply", "partial", "late"})


class ExactFault(Fault):
    """A fault on a step that has `*` in its name, which strikes no other step."""

    def matches(self, name: str) -> bool:
        return name == self.step


def aims_at(fault: Fault, step: StepState) -> bool:
    return fault.step == step.name and fault.occurrence in (None, step.occurrence)


class Hang(NamedTuple):
    """`call` is the action or handler that was running, or the latest of endless steps."""

    is_endless: bool
    call: Call | None
    step: StepState | None


@dataclass(eq=False)
class Trial:
    execution: Execution
    plan: FaultPlan
    run: Run[Any]
    workflow: Coroutine[Any, Any, Any]
    # The earlier run in the same world, if this is a second one.
    first: "Trial | None" = None
    # Its place in the report's `scenarios`.
    number: int = 0
    # The state before it and after it.
    before: Any = None
    state: Any = None
    # Whether the state was restored only in a transaction that the run left open.
    lacks_a_commit: bool = False
    hang: Hang | None = None
    violation: AssertionError | None = None

    @property
    def faults(self) -> FaultSet:
        return self.plan.faults

    @property
    def status(self) -> str:
        return self.execution.outcome

    @property
    def has_begun(self) -> bool:
        return bool(self.execution.journal.events)

    @property
    def resumed(self) -> bool:
        return self.execution.walk.was_asked_for

    @property
    def outcome(self) -> tuple[str, Any, bool]:
        return self.status, self.state, self.violation is None

    @property
    def answer(self) -> str | None:
        """What the workflow returned, as text, without the words of an error that it has passed on."""
        text = self.execution.describer.output(self.run.output) if self.status == "complete" else None
        for step in self.execution.failures:
            text = text and text.replace(message_of(step.action.error or Exception()), "")
        return text

    @property
    def has_committed(self) -> bool:
        """Whether it failed after a commit."""
        return self.status != "complete" and bool(self.places_of("committed"))

    def places_of(self, name: str) -> list[int]:
        """Where its journal has this event."""
        return [place for place, event in enumerate(self.execution.journal.events) if event.name == name]

    def struck_by(self, fault: Fault) -> StepState | None:
        return next((step for step in self.execution.steps if aims_at(fault, step)), None)

    def kinds_on(self, step: StepState, phase: str) -> set[str]:
        """Those of the faults that struck its action or its undo."""
        return {fault.kind for fault in self.plan.fired if fault.phase == phase and aims_at(fault, step)}

    def took_effect(self, step: StepState) -> bool:
        return step.action.returned or not self.kinds_on(step, "do").isdisjoint(UNSEEN_EFFECTS)

    def step_that_raised(self, error: BaseException) -> StepState | None:
        return next((step for step in self.execution.failures if step.action.error is error), None)

    def simplified(self, faults: FaultSet) -> FaultSet:
        """The same faults for this run, without what they need not say."""
        uses, simple = self.execution.occurrences, []
        for fault in faults:
            facts: dict[str, Any] = vars(fault) | (
                {} if uses.get(fault.step, 0) > 1 else {"occurrence": None}
            )
            is_exact = "*" not in fault.step or sum(map(Fault(fault.step).matches, uses)) <= 1
            simple.append((Fault if is_exact else ExactFault)(**facts))
        return tuple(simple)
