"""Running a saga twice destroys nothing: what "already exists" is not this run's to undo."""

import re
import sys

from nbsaga._engine.callables import without_ctx
from nbsaga._engine.errors import causes
from nbsaga._engine.execution import Execution
from nbsaga._engine.rebound import Reach
from nbsaga._engine.results import http_status
from nbsaga._engine.state import StepState
from nbsaga._engine.text import message_of

NOT_ITS_OWN = "its first attempt found that what it makes already exists, so that is not its own"

# Words may be apart, as in a text, or run together, as in `BucketAlreadyOwnedByYou` and `UniqueViolation`.
_WORDS = re.compile(
    r"already[ _-]?(exists|owned)|duplicate[ _-]?(key|entry)(?![a-z])|DuplicateKey"
    r"|unique[ _-]?(key[ _-]?)?(constraint[ _-]?)?(violat|failed)|violat\w+ (of )?unique",
    re.IGNORECASE,
)
_LONGEST_TEXT = 5_000


def says_already_exists(error: BaseException) -> bool:
    # An error that the caller is handling has become this one's context, and is no cause of it.
    handled = sys.exception()
    unrelated = set() if handled is None or handled is error else set(map(id, causes(handled)))
    return any(_says_so(cause) for cause in causes(error) if cause is error or id(cause) not in unrelated)


def _says_so(error: BaseException) -> bool:
    if isinstance(error, FileExistsError) or _status_of(error) == 409:
        return True
    return bool(_WORDS.search(type(error).__name__) or _WORDS.search(message_of(error)[:_LONGEST_TEXT]))


def _status_of(error: BaseException) -> object:
    response = getattr(error, "response", None)
    if isinstance(response, dict):  # botocore's
        return response.get("ResponseMetadata", {}).get("HTTPStatusCode")
    own = (getattr(error, name, None) for name in ("status_code", "status", "code"))
    return http_status(response) or next((status for status in own if isinstance(status, int)), None)


def is_not_its_own(step: StepState) -> bool:
    """Whether the undo would remove what was there before, since its handler cannot tell."""
    if not step.found_it_there or step.action.returned or step.is_replaced:
        return False
    return not _goes_by(step, "key", "output", "completed", "step_error")


def has_run_twice(run: Execution, error: BaseException, steps: list[StepState]) -> bool:
    """Whether the earlier steps may have met the work of a complete run too, which their undos would remove."""
    if run.has_completed_before is None:
        return False
    there = {id(step.action.error) for step in steps if step.found_it_there}
    if not (says_already_exists(error) or any(id(cause) in there for cause in causes(error))):
        return False
    unsafe = (step.owed and not is_not_its_own(step) and not _goes_by(step, "key") for step in steps)
    return any(unsafe) and run.has_completed_before()


def _goes_by(step: StepState, *attributes: str) -> bool:
    """Whether the step has a `before`, or the code of its handler names one of these attributes of `ctx`."""
    if step.looks is not None:
        return True
    if step.undo is None or step.undo.passing is without_ctx:
        return False
    modules = {"__main__", getattr(step.undo.function, "__module__", None)}
    functions = Reach(step.undo.function, modules, {}).functions
    return any(not facts.attributes.isdisjoint(attributes) for facts in functions.values())
