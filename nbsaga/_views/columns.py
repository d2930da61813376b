"""Python values as pandas columns whose dtype never depends on the values."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
from pandas.api.extensions import ExtensionArray

# The integer that NumPy reads as NaT. It stands for every missing number, time and duration.
MISSING = -(2**63)
# Backoff on virtual time can pass any date. Python, and so CSV, cannot write one past the year 9999.
_LAST_MICROSECOND = 253_402_300_799_999_999
_TEXT = pd.StringDtype()


def text(values: Sequence[str | None]) -> ExtensionArray:
    """Text, missing where a value is None."""
    try:
        "".join(filter(None, values)).encode()
    except UnicodeEncodeError:
        # A lone surrogate, as in an undecodable file name, fits in neither CSV nor Parquet.
        values = [value and value.encode(errors="backslashreplace").decode() for value in values]
    return pd.array(objects(values), dtype=_TEXT, copy=False)


def words(values: Any) -> ExtensionArray:
    """Text of which there are few different values."""
    codes, distinct = pd.factorize(objects(values))
    return text(distinct.tolist()).take(codes, allow_fill=True)


def objects(values: Any) -> Any:
    """An array of the values as they are."""
    return values if isinstance(values, np.ndarray) else np.fromiter(values, object, len(values))


def integers(values: Any, *, missing: int = MISSING) -> ExtensionArray:
    """Nullable integers, missing where a value equals `missing`."""
    array = values if isinstance(values, np.ndarray) else np.fromiter(values, np.int64, len(values))
    return pd.arrays.IntegerArray(array, array == missing)


def durations(nanoseconds: Sequence[int]) -> Any:
    """Timedeltas to the microsecond."""
    return _microseconds(nanoseconds, 0).view("timedelta64[us]")


def times(nanoseconds: Sequence[int], epochs: Any) -> Any:
    """UTC datetimes to the microsecond, from readings of a clock and its zero in microseconds since 1970."""
    return pd.DatetimeIndex(_microseconds(nanoseconds, epochs).view("datetime64[us]"), tz="UTC").array


def _microseconds(nanoseconds: Sequence[int], offsets: Any) -> Any:
    try:
        array = np.fromiter(nanoseconds, np.int64, len(nanoseconds))
    except OverflowError:  # past 292 years
        array = objects(nanoseconds)
    shifted = array // 1000 + offsets
    return np.where((array == MISSING) | (shifted > _LAST_MICROSECOND), MISSING, shifted).astype(np.int64)
