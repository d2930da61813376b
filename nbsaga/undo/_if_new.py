"""`undo.if_new`: delete only what the step has made."""

import inspect
from collections.abc import Iterator, Sequence
from typing import Any

from nbsaga._engine import NOTHING_TO_UNDO, ReadyUndo, RollbackContext, StepContext, http_status
from nbsaga.undo._asking import GONE, Asked, ask, check_callables, says_not_there, unless_uncalled


def if_new(exists: Asked, delete: Asked) -> ReadyUndo:
    """An undo that calls `delete` only if `exists` said no before the action, and says yes now.

        rollback=undo.if_new(lambda: s3.head_bucket(Bucket=name), lambda: s3.delete_bucket(Bucket=name))

    Both take nothing or `ctx`, and may be async. `exists` says no with a false value, with an HTTP response
    of status 404, or by raising `FileNotFoundError` or a service's "not found".
    """
    check_callables(
        "undo.if_new(lambda: name in names(), lambda: delete(name))", exists=exists, delete=delete
    )
    return IfNew(exists, delete)


class IfNew(ReadyUndo):
    # Once it has raised AWS's "not found", None is its yes, as with boto3's `load`.
    _is_of_aws = False

    def __init__(self, exists: Asked, delete: Asked) -> None:
        self.functions = exists, delete

    async def look(self, ctx: StepContext) -> bool:
        try:
            answer = await ask(self, self.functions[0], ctx)
        except Exception as error:
            if says_not_there(error):
                self._is_of_aws = isinstance(getattr(error, "response", None), dict)
                return False
            raise
        if answer is None:
            return self._is_of_aws
        return _is_yes(answer, f"the `exists` of step {ctx.name!r}")

    async def undo(self, ctx: RollbackContext[Any]) -> object:
        if ctx.before or not await self.look(ctx):
            return NOTHING_TO_UNDO
        delete = self.functions[1]
        return unless_uncalled(f"the `delete` of step {ctx.name!r}", delete, await ask(self, delete, ctx))

    def is_misled(self, before: bool) -> bool:
        return not before


def _is_yes(answer: Any, title: str) -> bool:
    status = http_status(answer)
    if status is not None:
        if status >= 300 and status not in GONE:
            raise RuntimeError(f"{title} returned an HTTP response with status {status}, which is no answer")
        return status < 300
    if fix := _how_to_mend(answer):
        raise TypeError(f"{title} returned a {type(answer).__name__}, which says neither yes nor no. {fix}")
    return bool(answer)


def _how_to_mend(answer: Any) -> str | None:
    """For an answer that would count as yes whatever it holds, so that nothing would ever be deleted."""
    if inspect.isroutine(answer):
        return "Add the parentheses."
    is_a_query = all(hasattr(type(answer), name) for name in ("filter", "all", "__iter__"))
    is_lazy = is_a_query and not hasattr(type(answer), "__bool__")
    if hasattr(type(answer), "fetchone") or isinstance(answer, Iterator) or is_lazy:
        return "Fetch from it, as with .fetchone() or any(...)."
    if "returncode" in getattr(answer, "__dict__", ()):
        return "Write: ....returncode == 0"
    if _is_a_row_of_zero(answer):
        return "Take the value out of the row, as with .fetchone()[0]."
    if isinstance(answer, dict) and _is_an_empty_reply_of_aws(answer):
        return 'Test what it holds, as in: "Item" in table.get_item(...)'
    return None


def _is_an_empty_reply_of_aws(answer: dict[Any, Any]) -> bool:
    """A lookup or a listing that finds nothing has status 200 there."""
    headers = answer.get("ResponseMetadata", {}).get("HTTPHeaders")
    is_a_listing = "MaxKeys" in answer and answer.keys().isdisjoint(
        ["Contents", "CommonPrefixes", "Versions"]
    )
    is_empty = is_a_listing or answer.get("Count") == 0
    return headers is not None and (is_empty or ("x-amz-crc32" in headers and len(answer) == 1))


def _is_a_row_of_zero(answer: object) -> bool:
    """As `SELECT count(*)` gives, but also `SELECT id`."""
    if not isinstance(answer, Sequence) or isinstance(answer, str | bytes) or len(answer) != 1:
        return False
    return answer[0] is None or (isinstance(answer[0], int) and not answer[0]) or _is_a_row_of_zero(answer[0])
