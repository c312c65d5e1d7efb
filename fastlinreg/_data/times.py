"""Times and spans of time, for windows."""

import datetime
import math
import numbers
import operator
import re
from typing import Any

import numpy as np

from fastlinreg._data.lazy import refuse_lazy
from fastlinreg._types import Array, Data

_SECOND = 10**18  # lengths are in attoseconds, NumPy's finest unit, in which Python's integers hold any span exactly
_LENGTHS = {"m": 60 * _SECOND, "h": 3600 * _SECOND, "D": 86_400 * _SECOND, "W": 604_800 * _SECOND}
_LENGTHS |= {unit: _SECOND // 1000**k for k, unit in enumerate(("s", "ms", "us", "ns", "ps", "fs", "as"))}
# These are the units that a string may name, and NumPy's for each. A bare "m" could mean minutes or months.
_SPELLINGS = {unit: unit for unit in ("ns", "us", "ms", "s", "h", "D", "W")} | {"min": "m", "d": "D", "w": "W"}
_LONGEST = 2**63 - 1  # the kernel takes the span as an int64


def _attoseconds(window: Any) -> int:
    if isinstance(window, str) and (match := re.fullmatch(r"(\d+) ?([a-zA-Z]+)", window)) and match[2] in _SPELLINGS:
        return int(match[1]) * _LENGTHS[_SPELLINGS[match[2]]]
    if hasattr(window, "to_timedelta64"):  # pandas' Timedelta has nanoseconds, which the next case would drop
        window = window.to_timedelta64()
    if isinstance(window, datetime.timedelta):
        return window // datetime.timedelta(microseconds=1) * _LENGTHS["us"]
    if isinstance(window, np.timedelta64) and (tick := np.datetime_data(window.dtype))[0] in _LENGTHS:
        return int(window.astype(np.int64)) * tick[1] * _LENGTHS[tick[0]]
    raise TypeError(
        "times holds dates, so window must be a timedelta of a fixed length, or a string such as "
        f'"30D" or "5min", not {window!r}.'
    )


def _instant(time: Any) -> Any:
    if hasattr(time, "to_datetime64"):  # NumPy's own conversion would not keep pandas' nanoseconds or NaT
        return time.to_datetime64()
    return np.datetime64(time.replace(tzinfo=None) - time.utcoffset() if getattr(time, "tzinfo", None) else time)


def as_instants(times: Data) -> Array:
    """Return dates of any kind as datetime64, in UTC if they have a zone. Anything else just becomes an array."""
    if getattr(getattr(times, "dtype", None), "tz", None) is not None:  # pandas would give objects
        return np.asarray(times, f"datetime64[{times.dtype.unit}]")
    instants = np.asarray(times)
    if instants.dtype == object and instants.size and isinstance(instants.flat[0], datetime.date | np.datetime64):
        return np.array([_instant(time) for time in instants.flat]).reshape(instants.shape)
    return instants


def in_common_units(times: Data, window: Any, count: int) -> tuple[Array, int | float]:
    """Return the times, as int64 or float64, and the window's length in the same units."""
    refuse_lazy(times, "times")
    instants = as_instants(times)
    if instants.shape != (count,):
        raise ValueError(f"times must have one entry for each of the {count} rows, but has shape {instants.shape}.")
    if instants.dtype.kind not in "iufmM":
        raise TypeError(f"times must hold dates or numbers, not {instants.dtype} values.")
    if (missing := ~np.isfinite(instants) | np.ma.getmask(times)).any():
        raise ValueError(f"times has a missing or infinite value at row {missing.argmax()}.")
    length: Any
    if instants.dtype.kind in "mM":
        if np.datetime_data(instants.dtype)[0] in "YM":  # months and years vary in length
            instants = instants.astype("datetime64[D]")
        unit, step = np.datetime_data(instants.dtype)
        length = -(-_attoseconds(window) // (step * _LENGTHS[unit]))  # rounded up to whole ticks
    elif isinstance(window, numbers.Real) and not isinstance(window, np.timedelta64):
        whole = instants.dtype.kind != "f" and isinstance(window, numbers.Integral)
        length = operator.index(window) if whole else float(window)  # type: ignore[arg-type]
    else:
        raise TypeError(f"times holds numbers, so window must be a number in the same units, not {window!r}.")
    if not length > 0:
        raise ValueError(f"window must be more than zero, but it is {window}.")
    if instants.dtype.kind == "f":
        return np.ascontiguousarray(instants, np.float64), float(length)
    return instants.astype(np.int64), math.ceil(min(length, _LONGEST))
