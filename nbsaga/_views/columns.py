"""Python values as pandas columns whose dtype never depends on the values."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
from pandas.api.extensions import ExtensionArray

# The integer that NumPy reads as NaT. It also stands for a missing integer.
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
    return pd.array(np.array(values, dtype=object), dtype=_TEXT, copy=False)


def words(values: Sequence[str | None]) -> ExtensionArray:
    """Text of which there are few different values."""
    codes, distinct = pd.factorize(np.array(values, dtype=object))
    return text(distinct.tolist()).take(codes, allow_fill=True)


def integers(values: Any, *, missing: int = MISSING) -> ExtensionArray:
    """Nullable integers, missing where a value equals `missing`."""
    array = np.array(values, dtype=np.int64)
    return pd.arrays.IntegerArray(array, array == missing)


def durations(nanoseconds: Sequence[int | None]) -> Any:
    """Timedeltas to the microsecond, missing where a value is None."""
    return _microseconds(nanoseconds).view("timedelta64[us]")


def times(nanoseconds: Sequence[int | None]) -> Any:
    """UTC datetimes to the microsecond, from nanoseconds since 1970; missing where a value is None."""
    return pd.DatetimeIndex(_microseconds(nanoseconds).view("datetime64[us]"), tz="UTC").array


def _microseconds(nanoseconds: Sequence[int | None]) -> Any:
    values = [MISSING if value is None else value // 1000 for value in nanoseconds]
    if values and max(values) > _LAST_MICROSECOND:
        values = [MISSING if value > _LAST_MICROSECOND else value for value in values]
    return np.array(values, dtype=np.int64)
