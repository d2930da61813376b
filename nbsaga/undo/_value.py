"""`undo.value`: put back an earlier value, but not over a later writer's."""

from collections.abc import Callable, Iterator, MappingView
from copy import deepcopy
from typing import Any

from nbsaga._engine import (
    NOTHING_TO_UNDO,
    NonRetryableError,
    ReadyUndo,
    RollbackContext,
    StepContext,
    call_to_go_on,
    http_status,
)
from nbsaga.undo._asking import Asked, ask, check_callables, says_not_there, unless_uncalled

_SCALARS = (str, bytes, int, float, type(None))


def value(get: Asked, set: Callable[[Any], object]) -> ReadyUndo:
    """An undo that calls `set` with a copy of what `get` gave before the action, if that has changed.

        rollback=undo.value(lambda: aliases["live"], lambda old: aliases.update(live=old))

    `get` takes nothing or `ctx`. Both may be async. If someone else has written since the action, the undo
    fails and touches nothing.
    """
    check_callables("undo.value(lambda: read(name), lambda old: write(name, old))", get=get, set=set)
    return Value(get, set)


class Value(ReadyUndo):
    looks_again = True

    def __init__(self, get: Asked, set: Callable[[Any], object]) -> None:
        self.functions = get, set

    async def look(self, ctx: StepContext) -> Any:
        try:
            found = await self._get(ctx)
        except Exception as error:
            if _is_missing(error):
                error.add_note(
                    f"undo.value needs an earlier value for step {ctx.name!r}. Have `get` return None for one that "
                    "is missing, and `set` remove it when given None; or use undo.if_new."
                )
            raise
        if not isinstance(found, _SCALARS) and not _is_same(found, await self._get(ctx)):
            raise ValueError(
                f"the `get` of step {ctx.name!r} gave two different values in a row, so its undo could not tell "
                "who has written. Return the value alone, with no request id or time of reading."
            )
        return found

    async def look_again(self, ctx: StepContext) -> list[Any]:
        """A list of the value, or an empty one if the action has removed it."""
        try:
            return [await self._get(ctx)]
        except Exception as error:
            if _is_missing(error):
                return []
            raise

    async def undo(self, ctx: RollbackContext[Any]) -> object:
        try:
            now = await self.look_again(ctx)
        except Exception:
            if ctx._after:
                raise
            now = []  # it has been unreadable since the action, which may have left it half written
        if _is_same(now, [ctx.before]):
            return NOTHING_TO_UNDO
        if ctx._after and not _is_same(now, ctx._after[0]):
            who = (
                "someone else"
                if ctx.rollback_attempt == 1
                else "someone else, or a `set` that was cut short,"
            )
            skip, replace = f"skip={ctx.name!r}", f"replace={{{ctx.name!r}: lambda ctx: ...ctx.before...}}"
            raise NonRetryableError(
                f"the value is neither as step {ctx.name!r} found it nor as it left it, so it was not touched: "
                f"{who} has written since. To leave it: run.{call_to_go_on(skip)}. To put the earlier "
                f"value back anyway: run.{call_to_go_on(replace)}"
            )
        set = self.functions[1]
        return unless_uncalled(
            f"the `set` of step {ctx.name!r}", set, await self.call(set, _copy(ctx.before))
        )

    async def _get(self, ctx: StepContext) -> Any:
        """A copy, since the action may change the very object."""
        found = await ask(self, self.functions[0], ctx)
        problem = f"the `get` of step {ctx.name!r} returned a {type(found).__name__}"
        if http_status(found) is not None or isinstance(found, Iterator | MappingView):
            raise TypeError(f"{problem}, not a value. Return what it holds, as .json() or list(...) does.")
        try:
            return _copy(found)
        except Exception as error:
            raise TypeError(f"{problem} that cannot be copied. Return its data, or use before=...") from error


def _is_missing(error: Exception) -> bool:
    return isinstance(error, LookupError) or says_not_there(error)


def _copy(found: Any) -> Any:
    """A bare `object()` marks a missing value, and is known by its identity."""
    return found if type(found) is object else deepcopy(found)


def _is_same(one: Any, other: Any, seen: dict[tuple[int, int], object] | None = None) -> bool:
    """By content. `==` will not do: NaN differs from itself, an array gives an array, an entity goes by its id."""
    seen = {} if seen is None else seen
    if one is other or (id(one), id(other)) in seen:
        return True
    if type(one) is not type(other) or type(one) is object:
        return False
    if isinstance(one, _SCALARS):
        return bool(one == other or (one != one and other != other))
    seen[id(one), id(other)] = one, other
    if isinstance(one, dict):
        return one.keys() == other.keys() and all(_is_same(one[key], other[key], seen) for key in one)
    if isinstance(one, list | tuple | Iterator):
        one, other = list(one), list(other)
        return len(one) == len(other) and all(_is_same(*pair, seen) for pair in zip(one, other, strict=True))
    if hasattr(type(one), "equals"):  # the frames of pandas, Polars and Arrow
        return bool(one.equals(other))
    if isinstance(one, set | frozenset) or (not hasattr(one, "__dict__") and (one == other) is True):
        return bool(one == other)
    try:
        # These are the parts that `deepcopy` copies.
        return _is_same(one.__reduce_ex__(4), other.__reduce_ex__(4), seen)
    except TypeError:  # a function or a class
        return False
