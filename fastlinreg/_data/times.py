"""Times and spans of time, for windows."""

import datetime
import numbers
import re
from typing import Any

import numpy as np

from fastlinreg._data.lazy import refuse_lazy
from fastlinreg._types import Array, Data

_UNITS = {"ns": "ns", "us": "us", "ms": "ms", "s": "s", "min": "m", "h": "h", "d": "D", "D": "D", "w": "W", "W": "W"}
_LONGEST = np.iinfo(np.int64).max


def _as_timedelta(window: Any) -> Any:
    if isinstance(window, str) and (match := re.fullmatch(r"(\d+) ?([a-zA-Z]+)", window)) and match[2] in _UNITS:
        return np.timedelta64(int(match[1]), _UNITS[match[2]])  # type: ignore[call-overload]
    if isinstance(window, datetime.timedelta):  # pandas' has nanoseconds too
        return window.to_timedelta64() if hasattr(window, "to_timedelta64") else np.timedelta64(window)
    if isinstance(window, np.timedelta64) and np.datetime_data(window.dtype)[0] != "generic":
        return window
    raise TypeError(
        f'times holds dates, so window must be a timedelta, or a string such as "30D" or "5min", not {window!r}.'
    )


def _as_instants(times: Data) -> Array:
    if getattr(getattr(times, "dtype", None), "tz", None) is not None:  # pandas would give objects
        return np.asarray(times, f"datetime64[{times.dtype.unit}]")
    instants = np.asarray(times)
    if instants.dtype == object and instants.size and isinstance(instants.flat[0], datetime.date):
        naive = (t.replace(tzinfo=None) - t.utcoffset() if getattr(t, "tzinfo", None) else t for t in instants.flat)
        return np.array(list(naive), "datetime64[us]").reshape(instants.shape)
    return instants


def on_one_clock(times: Data, window: Any, count: int) -> tuple[Array, int | float]:
    """Return the times, as int64 or float64, and the window's length in the same units."""
    refuse_lazy(times, "times")
    instants = _as_instants(times)
    if instants.shape != (count,):
        raise ValueError(f"times must have one entry for each of the {count} rows, but has shape {instants.shape}.")
    if instants.dtype.kind not in "iufmM":
        raise TypeError(f"times must hold dates or numbers, not {instants.dtype} values.")
    if (missing := ~np.isfinite(instants) | np.ma.getmask(times)).any():
        raise ValueError(f"times has a missing or infinite value at row {missing.argmax()}.")
    length: Any
    if instants.dtype.kind in "mM":
        span = _as_timedelta(window)
        unit, step = np.datetime_data(instants.dtype)
        if unit in "YM" and np.datetime_data(span.dtype)[0] not in "YM":  # months have no one length
            instants, unit, step = instants.astype("datetime64[D]"), "D", 1
        length = -int(-span // np.timedelta64(step, unit)) if span > np.timedelta64(0) else 0  # type: ignore[call-overload]
    elif isinstance(window, numbers.Real) and not isinstance(window, np.timedelta64):
        length = window
    else:
        raise TypeError(f"times holds numbers, so window must be a number in the same units, not {window!r}.")
    if not length > 0:
        raise ValueError(f"window must be more than zero, but it is {window}.")
    if instants.dtype.kind == "f":
        return np.ascontiguousarray(instants, np.float64), float(length)
    return instants.astype(np.int64), int(-(-min(length, _LONGEST) // 1))
