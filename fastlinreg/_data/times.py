"""Times and spans of time, for windows."""

import datetime
import math
import numbers
import operator
import re
from fractions import Fraction
from typing import Any

import numpy as np

from fastlinreg._data.lazy import refuse_lazy
from fastlinreg._data.matrix import is_instance
from fastlinreg._types import Array, Data

_SECOND = 10**18  # lengths are in attoseconds, NumPy's finest unit, in which Python's integers hold any span exactly
_LENGTHS = {"m": 60 * _SECOND, "h": 3600 * _SECOND, "D": 86_400 * _SECOND, "W": 604_800 * _SECOND}
_LENGTHS |= {unit: _SECOND // 1000**k for k, unit in enumerate(("s", "ms", "us", "ns", "ps", "fs", "as"))}
# These are the units that a string may name, and NumPy's for each. A bare "m" could mean minutes or months.
_SPELLINGS = {unit: unit for unit in ("ns", "us", "ms", "s", "h", "D", "W")} | {"min": "m", "d": "D", "w": "W"}
_LONGEST = 2**63 - 1  # the kernel takes the span as an int64
_TERM = re.compile(r"\s*(\d+(?:\.\d*)?|\.\d+) ?([a-zA-Z]+)")
_CALENDAR = "For months or business days, give a span in days, or number the periods and pass those numbers as times."


def _parsed(text: str) -> Fraction | None:
    """Read "30D", "1h30min", "1.5h", or a bare unit."""
    if text in _SPELLINGS:
        return Fraction(_LENGTHS[_SPELLINGS[text]])
    terms = _TERM.findall(text)
    if not terms or _TERM.sub("", text) or any(unit not in _SPELLINGS for _, unit in terms):
        return None
    return sum((Fraction(count) * _LENGTHS[_SPELLINGS[unit]] for count, unit in terms), Fraction())


def _of_offset(offset: Any) -> int | None:
    """Return the length of one of pandas' offsets, if it has just one."""
    if type(offset).__name__ == "DateOffset":
        try:
            return int(offset.n * _attoseconds(datetime.timedelta(**offset.kwds or {"days": 1}), ""))
        except TypeError:  # it has months, say, or sets the hour
            return None
    if type(offset).__name__ == "Week" and offset.weekday is None:
        return int(offset.n) * _LENGTHS["W"]
    try:
        return int(offset.nanos) * _LENGTHS["ns"]
    except ValueError:
        return None


def _attoseconds(span: Any, name: str) -> Any:
    if isinstance(span, str) and (length := _parsed(span)) is not None:
        return length
    if is_instance(span, "pandas", "offsets.BaseOffset"):
        if (ticks := _of_offset(span)) is None:
            raise ValueError(f"{name} is {span!r}, which has no fixed length. {_CALENDAR}")
        return ticks
    if hasattr(span, "to_timedelta64"):  # pandas' Timedelta has nanoseconds, which the next case would drop
        span = span.to_timedelta64()
    if isinstance(span, datetime.timedelta):
        return span // datetime.timedelta(microseconds=1) * _LENGTHS["us"]
    if isinstance(span, np.timedelta64) and (tick := np.datetime_data(span.dtype))[0] in _LENGTHS:
        return int(span.astype(np.int64)) * tick[1] * _LENGTHS[tick[0]]
    raise TypeError(
        f"times holds dates, so {name} must be a timedelta of a fixed length, or a string such as "
        f'"30D" or "1h30min" (in ns, us, ms, s, min, h, D and W), not {span!r}. {_CALENDAR}'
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


def is_number(span: Any) -> bool:
    return isinstance(span, numbers.Real) and not isinstance(span, np.timedelta64)


def check_positive(length: Any, given: Any, name: str) -> Any:
    if not length > 0:
        raise ValueError(f"{name} must be more than zero, but it is {given}.")
    return length


class Timeline:
    """The times as int64 or float64 `instants`, and spans in the same units."""

    _tick: int | None = None  # the attoseconds in a unit, if the times are dates

    def __init__(self, times: Data, count: int) -> None:
        refuse_lazy(times, "times")
        instants = as_instants(times)
        if instants.shape != (count,):
            raise ValueError(f"times must have one entry for each of the {count} rows, but has shape {instants.shape}.")
        if instants.dtype.kind not in "iufmM":
            raise TypeError(f"times must hold dates or numbers, not {instants.dtype} values.")
        if (missing := ~np.isfinite(instants) | np.ma.getmask(times)).any():
            raise ValueError(f"times has a missing or infinite value at row {missing.argmax()}.")
        if instants.dtype.kind in "mM":
            if np.datetime_data(instants.dtype)[0] in "YM":  # months and years vary in length
                instants = instants.astype("datetime64[D]")
            unit, step = np.datetime_data(instants.dtype)
            self._tick = step * _LENGTHS[unit]
        self.instants = np.ascontiguousarray(instants, np.float64 if instants.dtype.kind == "f" else np.int64)

    def _length(self, span: Any, name: str) -> Any:
        if self._tick is not None:
            return check_positive(Fraction(_attoseconds(span, name), self._tick), span, name)
        if not is_number(span):
            raise TypeError(f"times holds numbers, so {name} must be a number in the same units, not {span!r}.")
        return check_positive(operator.index(span) if isinstance(span, numbers.Integral) else float(span), span, name)

    def reach(self, window: Any) -> int | float:
        """Return the window's length, rounded up to whole ticks unless the times are floats."""
        length = self._length(window, "window")
        return float(length) if self.instants.dtype.kind == "f" else math.ceil(min(length, _LONGEST))

    def halflife(self, halflife: Any) -> float:
        return float(self._length(halflife, "halflife"))
