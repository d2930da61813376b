"""Any output or error as bounded text, with a run's secrets taken out."""

import re
from collections.abc import Iterator
from itertools import islice
from typing import Any
from urllib.parse import quote, quote_plus

from nbsaga._engine.errors import causes
from nbsaga._engine.journal import REDACTED
from nbsaga._engine.limits import MAX_TEXT_LENGTH
from nbsaga._engine.outputs import CONTAINERS

NO_OUTPUT_NOTE = (
    "This undo also runs when its action failed, and ctx.output was None. "
    "Undo by ctx.key, or look up whether the action took effect."
)

_BRACKETS: dict[type, str] = {list: "[]", tuple: "()", set: "{}", dict: "{}"}
_SHORTEST_SECRET = 4
_MOST_SECRETS = 512
# HTTP clients quote the URL in their errors, with its password and its credentials.
_IN_A_URL = re.compile(
    r"""(://)[^/\s?#]+(?=@)"""
    r"""|([?&][\w-]{0,30}(?:key|token|secret|password|pwd|sig|signature|credential)=)[^&\s'"]+""",
    re.IGNORECASE,
)


class Describer:
    """Writes one run's texts. A secret often travels on, in a later step's output or in an error."""

    __slots__ = ("_hidden_errors", "_secrets")

    def __init__(self) -> None:
        self._secrets: dict[str, None] = {}
        self._hidden_errors: dict[int, BaseException] = {}

    def output(self, value: Any, sensitive: bool = False) -> str | None:
        if sensitive:
            for secret in islice(_leaves(value, 4), _MOST_SECRETS // 8):
                self._remember(secret)
            return REDACTED
        if value is None:
            return None
        try:
            return self.clean(self._show(value, MAX_TEXT_LENGTH, 6))
        except Exception:
            return f"<{type(value).__name__}>"

    def error(self, error: BaseException, sensitive: bool = False) -> str:
        if sensitive:
            self._hidden_errors[id(error)] = error
            self._remember(message_of(error))
        if isinstance(error, BaseExceptionGroup):
            message = "; ".join(map(self.error, error.exceptions[:3]))
        else:
            message = "" if self._hidden_errors and self.hides(error) else message_of(error)
            message = _IN_A_URL.sub(rf"\1\2{REDACTED}", self.scrub(message))
        text = self.clean(f"{type(error).__name__}: {message}" if message else type(error).__name__)
        if NO_OUTPUT_NOTE in getattr(error, "__notes__", ()):
            return f"{text[: MAX_TEXT_LENGTH - len(NO_OUTPUT_NOTE) - 1]}\n{NO_OUTPUT_NOTE}"
        return text

    def hides(self, error: BaseException) -> bool:
        """Whether the error is a sensitive step's, or came of one, so that only its type may be shown."""
        return any(id(cause) in self._hidden_errors for cause in causes(error))

    def scrub(self, text: str) -> str:
        for secret in self._secrets:
            text = text.replace(secret, REDACTED)
        return text

    def clean(self, text: str) -> str:
        if self._secrets:
            text = self.scrub(text)
        if not text.isascii():
            text = text[: MAX_TEXT_LENGTH + 1].encode(errors="backslashreplace").decode()
        return text if len(text) <= MAX_TEXT_LENGTH else text[: MAX_TEXT_LENGTH - 1] + "…"

    def _remember(self, secret: str) -> None:
        if len(secret) >= _SHORTEST_SECRET:
            in_a_url = [encode(secret, errors="replace") for encode in (quote, quote_plus)]
            self._secrets |= dict.fromkeys([secret, repr(secret)[1:-1], *in_a_url])
            # The first secrets and the latest stay, so that the cost of a text stays bounded.
            while len(self._secrets) > _MOST_SECRETS:
                del self._secrets[next(islice(self._secrets, _MOST_SECRETS // 2, None))]

    def _show(self, value: Any, room: int, depth: int) -> str:
        kind = type(value)
        if kind is str:
            return repr((self.scrub(value) if self._secrets else value)[: MAX_TEXT_LENGTH + 1])
        if kind is int or kind is float or kind is bool or value is None:
            return repr(value)
        if kind in CONTAINERS:
            return self._show_items(value, room, depth) if value else repr(value)
        if kind is bytes or kind is bytearray:
            return repr(value[: MAX_TEXT_LENGTH + 1])
        shape = getattr(value, "shape", None)
        if isinstance(shape, tuple) and shape:
            return f"<{kind.__name__} {' × '.join(map(str, shape))}>"
        if isinstance(value, list | tuple | set | frozenset | dict) and len(value) > MAX_TEXT_LENGTH:
            return f"<{kind.__name__} of {len(value):,}>"
        return repr(value)

    def _show_items(self, value: Any, room: int, depth: int) -> str:
        kind = type(value)
        parts = []
        for item in value:
            if room <= 0 or not depth:
                parts.append("…")
                break
            part = self._show(item, room, depth - 1)
            if kind is dict:
                part += ": " + self._show(value[item], room, depth - 1)
            parts.append(part)
            room -= len(part) + 2
        opening, closing = _BRACKETS[kind][0], _BRACKETS[kind][1]
        return opening + ", ".join(parts) + ("," if kind is tuple and len(value) == 1 else "") + closing


def message_of(error: BaseException) -> str:
    try:
        return str(error)
    except Exception:
        return "<unprintable>"


def _leaves(value: object, depth: int) -> Iterator[str]:
    if isinstance(value, str):
        yield value
    elif isinstance(value, bytes):
        yield repr(value)[2:-1]
    elif type(value) is int and value.bit_length() < 4096:
        yield str(value)
    elif depth:
        inside = value if type(value) in CONTAINERS else getattr(value, "__dict__", ())
        for item in list(islice(inside.values() if isinstance(inside, dict) else inside, 100)):  # type: ignore[arg-type]
            yield from _leaves(item, depth - 1)
