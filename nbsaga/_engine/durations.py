"""Durations as users write them, to nanoseconds. Whole numbers keep a clock exact however far it jumps."""

import re
from datetime import timedelta
from functools import lru_cache
from numbers import Real
from typing import Any, TypeAlias, cast

from nbsaga._engine.errors import ConfigError, did_you_mean
from nbsaga._engine.limits import MAX_YEARS

Duration: TypeAlias = float | timedelta | str

SECOND = 1_000_000_000
_DAY = 86_400 * SECOND
LONGEST = MAX_YEARS * 365 * _DAY

_UNITS = {
    spelling: size
    for spellings, size in {
        "us μs microsecond microseconds": 1_000,
        "ms msec millisecond milliseconds": 1_000_000,
        "s sec secs second seconds": SECOND,
        "m min mins minute minutes": 60 * SECOND,
        "h hr hrs hour hours": 3_600 * SECOND,
        "d day days": _DAY,
        "w week weeks": 7 * _DAY,
        "month months": 30 * _DAY,
        "y year years": 365 * _DAY,
    }.items()
    for spelling in spellings.split()
}
_TERM = r"([-+]?(?:\d+(?:\.\d*)?|\.\d+)(?:e[-+]?\d+)?)\s*([^\W\d_]*)\s*"
_FORMS = 'Write seconds, a timedelta, or text such as "30 seconds", "500 ms" or "2m".'


def nanoseconds(duration: object, what: str) -> int:
    """Parse a duration. `what` says whose it is, for the error."""
    try:
        if not isinstance(duration, str | float | int | timedelta | Real) or isinstance(duration, bool):
            raise ConfigError(f"which is no duration. {_FORMS}")
        return _parse(cast(Any, duration))
    except ConfigError as problem:
        raise ConfigError(f"{what} is {duration!r:.80}, {problem}") from None


@lru_cache(maxsize=512)
def _parse(duration: Any) -> int:
    if isinstance(duration, str):
        length = _add_terms(duration.strip().casefold())
    elif isinstance(duration, timedelta):
        length = duration / timedelta(microseconds=1) * 1_000
    else:
        length = float(min(duration, LONGEST)) * SECOND
    if length < 0:
        raise ConfigError("which is negative. Write a duration of zero or more.")
    if not length <= LONGEST:
        raise ConfigError(f"but a duration is a number of at most {MAX_YEARS} years. Write a shorter one.")
    return max(round(length), 1) if length else 0


def _add_terms(text: str) -> float:
    terms = re.findall(_TERM, text) if len(text) <= 100 else []
    bare_number_among_others = len(terms) > 1 and not all(unit for _, unit in terms)
    if not terms or bare_number_among_others or re.sub(_TERM, "", text):
        raise ConfigError(f"which is no duration. {_FORMS}")
    for number, unit in terms:
        if unit and unit not in _UNITS:
            raise ConfigError(f"and the unit {unit!r} is unknown.{did_you_mean(unit, _UNITS)} {_FORMS}")
        if float(number) < 0:
            return -1
    return sum(float(number) * _UNITS[unit or "s"] for number, unit in terms)
