"""What a saga's code has looked at. Two runs that differ only in what it never looks at are one."""

from contextvars import ContextVar
from typing import Any

from nbsaga._engine import Clock, Phase, RollbackContext, StepContext

_READS: ContextVar["Reads | None"] = ContextVar("nbsaga_reads", default=None)


class Reads:
    """Over all the runs of a check."""

    # Whether `nbsaga.now` has been called; and that, or `nbsaga.sleep`.
    knows_the_time = feels_time = False

    def __init__(self) -> None:
        self._fields: dict[tuple[str, Phase], set[str]] = {}
        self._anywhere: set[str] = set()

    def begin(self) -> None:
        """Call it in the task that starts the runs."""
        _READS.set(self)

    def watch(self, ctx: StepContext) -> None:
        ctx.__class__ = _WatchedRollback if isinstance(ctx, RollbackContext) else _WatchedStep

    def note_clock(self, clock: Clock) -> None:
        self.knows_the_time |= clock.was_read
        self.feels_time |= clock.was_read or clock.was_slept_on

    def has(self, step: str, phase: Phase, *fields: str) -> bool:
        """Whether the step's action, or its handler, has read one of these from its `ctx`."""
        return not self._fields.get((step, phase), set()).isdisjoint(fields)

    def has_anywhere(self, field: str) -> bool:
        return field in self._anywhere


def _watched(field: str, phase: Phase) -> Any:
    """The field as it is in a `ctx`, but for a note that it was read."""
    original = getattr(RollbackContext, field)

    def read(ctx: StepContext) -> Any:
        if (reads := _READS.get()) is not None:
            reads._fields.setdefault((ctx.name, phase), set()).add(field)
            reads._anywhere.add(field)
        return original.__get__(ctx)

    return property(read, original.__set__)


class _WatchedStep(StepContext):
    __slots__ = ()
    attempt = _watched("attempt", "do")
    error = _watched("error", "do")
    key = _watched("key", "do")


class _WatchedRollback(RollbackContext[Any]):
    __slots__ = ()
    attempt = _watched("attempt", "undo")
    completed = _watched("completed", "undo")
    error = _watched("error", "undo")
    key = _watched("key", "undo")
    output = _watched("output", "undo")
    rollback_attempt = _watched("rollback_attempt", "undo")
    step_error = _watched("step_error", "undo")


# Python's own errors, such as that for a misspelt field, name the class.
_WatchedStep.__name__ = _WatchedStep.__qualname__ = StepContext.__name__
_WatchedRollback.__name__ = _WatchedRollback.__qualname__ = RollbackContext.__name__
