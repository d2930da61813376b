"""The context variables under which a step's attempts and its undo run: its starter's, marked as a step's."""

from __future__ import annotations

from contextvars import Context, copy_context
from gc import get_referents
from typing import TYPE_CHECKING

from nbsaga._engine.scope import SCOPE

if TYPE_CHECKING:
    from nbsaga._engine.action import Action
    from nbsaga._engine.clock import Clock
    from nbsaga._engine.state import RunState


class StepScope:
    __slots__ = ("outer", "step")

    def __init__(self, run: RunState, step: Action | None) -> None:
        self.outer = run
        self.step = step

    @property
    def clock(self) -> Clock:
        return self.outer.clock

    @property
    def ended(self) -> bool:
        return self.outer.ended

    def reach(self, label: str) -> None:
        plan = self.outer.faults
        if self.step is not None and plan is not None and (call := self.step.undo or self.step).is_running:
            if plan.points is not None:
                plan.points.setdefault((call.order, call.phase), {})[label] = None
            if (attempt := call.attempt) is not None:
                attempt.reach(label)


def context_for(step: Action, run: RunState) -> Context:
    """Attempts run in copies of it, so steps can share one. Only fault points need to know their step."""
    context = copy_context()
    if run.faults is not None and run.faults.points is not None:
        context.run(SCOPE.set, StepScope(run, step))
        return context
    # A context's one referent is the immutable map of its variables: the same map means the same values.
    variables = get_referents(context)[-1]
    shared = run.shared_context
    if shared is None or shared[0] is not variables:
        context.run(SCOPE.set, StepScope(run, None))
        shared = run.shared_context = variables, context
    return shared[1]
