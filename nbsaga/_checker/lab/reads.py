"""What a saga's code has looked at. Two runs that differ only in what it never looks at are one."""

from contextvars import ContextVar
from typing import Any, TypeAlias

from nbsaga._engine import Phase, RollbackContext, StepContext

# A field of `ctx` as (step, phase, field), or "error"; "now" for `nbsaga.now`; "time" for that or `nbsaga.sleep`.
Reads: TypeAlias = set[str | tuple[str, Phase, str]]

READS: ContextVar[Reads] = ContextVar("nbsaga_reads")


def note_reads_of(ctx: StepContext) -> None:
    ctx.__class__ = _WatchedRollback if isinstance(ctx, RollbackContext) else _WatchedStep


def _watched(kind: type[StepContext], phase: Phase, *fields: str) -> Any:
    """The same class, by its name too, but for a note of each of these fields that is read."""

    def noting(field: str) -> property:
        original = getattr(kind, field)

        def read(ctx: StepContext) -> Any:
            if (reads := READS.get(None)) is not None:
                reads.add(field if field == "error" else (ctx.name, phase, field))
            return original.__get__(ctx)

        return property(read, original.__set__)

    return type(kind.__name__, (kind,), {"__slots__": (), **{field: noting(field) for field in fields}})


_FIELDS = ("attempt", "error", "key")
_WatchedStep = _watched(StepContext, "do", *_FIELDS)
_WatchedRollback = _watched(
    RollbackContext, "undo", *_FIELDS, "completed", "output", "rollback_attempt", "step_error"
)
