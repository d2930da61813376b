"""An error as it may be shown, and saved in a notebook, when its run has a sensitive step."""

from collections.abc import Sequence
from functools import reduce
from traceback import format_exception_only

from nbsaga._engine import NOTE_START, REDACTED, Describer, causes, message_of


def redacted(error: BaseException, describers: Sequence[Describer]) -> BaseException:
    """The error itself if it tells no secret. Otherwise a stand-in, with the same type names and frames."""

    def scrub(text: str) -> str:
        return reduce(lambda text, describer: describer.scrub(text), describers, text)

    def is_hidden(each: BaseException) -> bool:
        return any(describer.hides(each) for describer in describers)

    def stand_in(each: BaseException) -> BaseException:
        if id(each) not in made:
            name, about = type(each).__name__, {"__module__": type(each).__module__}
            if isinstance(each, BaseExceptionGroup):
                inner = list(map(stand_in, each.exceptions))
                copy = type(name, (BaseExceptionGroup,), about)(scrub(each.message), inner)
            else:
                kind = type(name, (Exception if isinstance(each, Exception) else BaseException,), about)
                copy = kind(REDACTED if is_hidden(each) else scrub(message_of(each)))
            notes = map(str, getattr(each, "__notes__", ()))
            copy.__notes__ = [
                scrub(note) for note in notes if note.startswith(NOTE_START) or not is_hidden(each)
            ]
            made[id(each)] = copy.with_traceback(each.__traceback__)
        return made[id(each)]

    chain = list(causes(error))
    text = "".join(line for each in chain for line in format_exception_only(each))
    if not is_hidden(error) and scrub(text) == text:
        return error
    made: dict[int, BaseException] = {}
    for each in chain:
        copy = stand_in(each)
        copy.__cause__ = None if each.__cause__ is None else stand_in(each.__cause__)
        copy.__context__ = None if each.__context__ is None else stand_in(each.__context__)
        copy.__suppress_context__ = each.__suppress_context__
    return stand_in(error)
