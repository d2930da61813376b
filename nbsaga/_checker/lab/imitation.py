"""A reference run that goes as a judged run went, where that depends only on how fast its parallel branches are."""

from functools import cache, partial
from types import FunctionType

from nbsaga._checker.lab.reads import note_reads_of
from nbsaga._checker.lab.trial import Trial, aims_at
from nbsaga._engine import SECOND, Describer, Occasion, Phase, StepContext, StepState, variables_of

_HOUR = 3600 * SECOND


def may_differ_by_speed(trial: Trial) -> bool:
    return trial.has_committed or len(trial.execution.occurrences) < len(trial.execution.steps)


def imitate(trial: Trial, model: Trial) -> None:
    """Each step gets the key and the faults that its like had in the model, though they start in another order.

    If the model failed after a commit, the steps whose work stayed there come first.
    """
    imitator = _Imitator(trial, model)
    trial.plan.witness, trial.plan.on_ctx = imitator, imitator.tell_the_truth


class _Imitator:
    def __init__(self, trial: Trial, model: Trial) -> None:
        self._trial, self._model, self._witness = trial, model, trial.plan.witness
        self._unmatched = list(model.execution.steps)
        self._commits = model.execution.commits if model.has_committed else None
        # By each step's name and the occurrence that it was given, the one that it really has.
        self._occurrences: dict[tuple[str, int], int] = {}
        self._likes: dict[StepState, StepState | None] = {}
        # By each task, the one in the model that it has stood for.
        self._branches: dict[object, object] = {}
        self._held_by = cache(_held_by)

    async def before(self, step: StepState, phase: Phase, occasion: Occasion) -> None:
        if step not in self._likes:
            like = self._likes[step] = self._renumber(step)
            await self._hold(step, self._delay(step, like))
        if self._witness is not None:
            await self._witness.before(step, phase, occasion)

    async def after(self, step: StepState, phase: Phase, occasion: Occasion) -> None:
        if self._witness is not None:
            await self._witness.after(step, phase, occasion)
        if phase == "do" and (like := self._likes.get(step)) is not None and like.action.error is not None:
            await self._hold(step, _HOUR)  # in the model, its branch went no further

    async def _hold(self, step: StepState, delay: int) -> None:
        if (run := self._trial.execution).commits == self._commits:
            await run.until(lambda: step.action.stopped, delay, step.action)

    def _renumber(self, step: StepState) -> StepState | None:
        def likeness(other: StepState) -> tuple[int, bool]:
            shared = self._held_by(other) & self._held_by(step)
            return len(shared), self._branches.get(step.starter) is other.starter

        like = max((each for each in self._unmatched if each.name == step.name), key=likeness, default=None)
        given = len(self._model.execution.steps) + step.order if like is None else like.occurrence
        self._occurrences[step.name, given], step.occurrence = step.occurrence, given
        if like is not None:
            self._unmatched.remove(like)
            self._branches[step.starter] = like.starter
        return like

    def _delay(self, step: StepState, like: StepState | None) -> int:
        if any(fault.phase == "do" and aims_at(fault, step) for fault in self._trial.faults):
            return _HOUR
        return 0 if like is not None and like.undo is None and self._model.took_effect(like) else 24 * _HOUR

    def tell_the_truth(self, ctx: StepContext) -> None:
        """Code that goes by `ctx.occurrence` does depend on the order."""
        ctx._key, ctx.occurrence = ctx.key, self._occurrences.get((ctx.name, ctx.occurrence), ctx.occurrence)
        note_reads_of(ctx)


def _held_by(step: StepState) -> set[tuple[int, str | None]]:
    action = step.action.function
    own = variables_of(action)[0] if isinstance(action, FunctionType) else {}
    held = (*action.args, *action.keywords.values()) if isinstance(action, partial) else own.values()
    return set(enumerate(map(Describer().output, held)))
