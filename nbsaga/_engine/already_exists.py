"""Running a saga twice destroys nothing: what "already exists" is not this run's to undo."""

import re
import sys
from contextlib import suppress
from subprocess import CalledProcessError
from traceback import walk_tb
from typing import Any

from nbsaga._engine.callables import without_ctx
from nbsaga._engine.errors import causes
from nbsaga._engine.execution import Execution
from nbsaga._engine.reach import Reach
from nbsaga._engine.ready import ReadyUndo
from nbsaga._engine.results import http_status
from nbsaga._engine.state import StepState
from nbsaga._engine.text import message_of

NOT_ITS_OWN = "its first attempt found that what it makes already exists, so that is not its own"

# Words may be apart, as in a text, or run together, as in `BucketAlreadyOwnedByYou` and `UniqueViolation`.
_WORDS = re.compile(
    r"(?<!not )already[ _-]?(exist|owned)|: File exists|duplicate[ _-]?(key|entry|column name)(error|(?![a-z]))"
    r"|unique[ _-]?(key[ _-]?)?(constraint[ _-]?)?(violat|failed)|violat\w+ (of )?unique",
    re.IGNORECASE,
)
_ROW = re.compile(
    r"ConditionalCheckFailed|IntegrityError|UniqueViolation|DuplicateKey|duplicate (key|entry)|unique constraint",
    re.I,
)
# HTTP 409 also answers a write that has lost a race, or has found its target busy.
_OTHER_CONFLICT = re.compile(
    r"not[ _-]?empty|concurren|in[ _-]?progress|aborted|modified|stale|\block(ed)?\b|try again|insufficient"
    r"|out of stock|invalid\w*[ _-]?state|(version|delete|update|merge|transaction)[ _-]?(conflict|mismatch)",
    re.IGNORECASE,
)
_TAKEN = re.compile(r"already[ _-]?(in[ _-]?use|(been )?taken|registered)", re.IGNORECASE)
# What an error quotes and does not say: an address, a statement and its data. And pandas's words for a column.
_QUOTED = re.compile(
    r"https?://\S+|\n(\[SQL: |LINE \d+: |DETAIL: +Failing row).*|^Execution failed on sql '.*': "
    r"|^cannot insert .*, already exists$",
    re.DOTALL,
)
_CREATES_ONLY = re.compile(r"([\s()]|AND|attribute_not_exists\s*\([^()]*\))+", re.IGNORECASE)
_LONGEST_TEXT = 5_000


def says_already_exists(error: BaseException) -> bool:
    # An error that the caller is handling has become this one's context, and is no cause of it.
    handled = sys.exception()
    unrelated = set() if handled is None or handled is error else set(map(id, causes(handled)))
    return any(_says_so(cause) for cause in causes(error) if cause is error or id(cause) not in unrelated)


def _says_so(error: BaseException) -> bool:
    parts = (_QUOTED.sub("", part[:_LONGEST_TEXT]) for part in (_own_text(error), _reply_in(error)))
    text = "\n".join([type(error).__name__, *parts])
    if isinstance(error, FileExistsError) or _WORDS.search(text) or _was_to_create_only(error):
        return True
    return status_of_error(error) == 409 and bool(_TAKEN.search(text) or not _OTHER_CONFLICT.search(text))


def _was_to_create_only(error: BaseException) -> bool:
    """S3 and DynamoDB refuse such a write as they do one that has lost a race. Only its condition tells."""
    response = vars(error).get("response")
    details = response.get("Error") if isinstance(response, dict) else None
    if not isinstance(details, dict):
        return False
    if "ConditionalCheckFailed" not in str(details):
        return details.get("Condition") == "If-None-Match"
    # DynamoDB's reply leaves the condition out, and botocore's frame still has the request.
    requests = [frame.f_locals.get("api_params", {}) for frame, _ in walk_tb(error.__traceback__)]
    writes = [write for each in requests for write in _refused_writes(each, response)]
    return any(_CREATES_ONLY.fullmatch(write.get("ConditionExpression", "")) for write in writes)


def _refused_writes(request: Any, response: Any) -> list[Any]:
    """Of a transaction, those whose condition failed."""
    items = zip(request.get("TransactItems", ()), response.get("CancellationReasons", ()), strict=False)
    refused = [item for item, reason in items if reason.get("Code") == "ConditionalCheckFailed"]
    return [request, *(write for item in refused for write in item.values())]


def _own_text(error: BaseException) -> str:
    if not isinstance(error, CalledProcessError):
        return message_of(error)
    # A program ends with its reason. Earlier lines are its progress, such as Docker's "Layer already exists".
    stderr = getattr(error, "stderr", None)  # one that a fault has made has none
    printed = stderr.decode(errors="replace") if isinstance(stderr, bytes) else stderr
    return str(printed or "").strip().rpartition("\n")[2]


def _reply_in(error: BaseException) -> str:
    """The body of the response that httpx or requests raised for, if it has been read."""
    content = getattr(vars(error).get("response"), "__dict__", {}).get("_content")
    return content[:_LONGEST_TEXT].decode(errors="replace") if isinstance(content, bytes) else ""


def status_of_error(error: BaseException) -> int | None:
    """The HTTP status that an error of a client library stands for."""
    with suppress(Exception):  # any of these may be a property that raises
        response = getattr(error, "response", None)
        if isinstance(response, dict):  # botocore's
            return int(response["ResponseMetadata"]["HTTPStatusCode"])
        if response is not None and (status := http_status(response)):
            return status
        own = (getattr(error, name, None) for name in ("status_code", "status", "code"))
        return next((status for status in own if isinstance(status, int)), None)
    return None


def is_not_its_own(step: StepState) -> bool:
    """Whether the undo would remove what was there before, since its handler cannot tell."""
    if not step.found_it_there or step.action.returned or step.is_replaced:
        return False
    if step.undo and step.looks and isinstance(step.undo.function, ReadyUndo):
        # A duplicate among the step's own rows does not say that its table was there.
        return step.undo.function.is_misled(step.looks.before) and not _is_about_a_row(step.action.error)
    return not _goes_by(step, "key", "output", "completed", "step_error")


def _is_about_a_row(error: BaseException | None) -> bool:
    texts = (
        () if error is None else (f"{type(cause).__name__} {message_of(cause)}" for cause in causes(error))
    )
    return any(_ROW.search(text[:_LONGEST_TEXT]) for text in texts)


def has_run_twice(run: Execution, error: BaseException, steps: list[StepState]) -> bool:
    """Whether the earlier steps may have met the work of a complete run too, which their undos would remove."""
    if run.has_completed_before is None or not steps:
        return False
    there = {id(step.action.error) for step in steps if step.found_it_there}
    if not (says_already_exists(error) or any(id(cause) in there for cause in causes(error))):
        return False
    unsafe = (step.owed and not is_not_its_own(step) and not _goes_by(step, "key") for step in steps)
    return any(unsafe) and run.has_completed_before({step.scope.definition.name for step in steps})


def _goes_by(step: StepState, *attributes: str) -> bool:
    """Whether the step has a `before`, or the code of its handler names one of these attributes of `ctx`."""
    if step.looks is not None:
        return True
    if step.undo is None or step.undo.passing is without_ctx:
        return False
    modules = {"__main__", getattr(step.undo.function, "__module__", None)}
    functions = Reach(step.undo.function, modules).functions
    return any(not facts.attributes.isdisjoint(attributes) for facts in functions.values())
