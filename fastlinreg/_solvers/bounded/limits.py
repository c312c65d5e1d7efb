"""What the slopes are held to: a bound on each side, and perhaps a sum."""

from typing import Any, NamedTuple

import numpy as np

from fastlinreg._data.layout import check_column_order
from fastlinreg._data.matrix import DOUBLE_EPSILON
from fastlinreg._data.pairing import labels_of
from fastlinreg._passes.source import Source
from fastlinreg._types import Array, Data


class Limits(NamedTuple):
    """Some slopes meet them, to within the rounding of their sum."""

    low: Array
    high: Array
    totals: Array | None = None  # a sum for each target

    @classmethod
    def nonnegative(cls, features: int) -> Limits:
        return cls(np.zeros(features), np.full(features, np.inf))

    @property
    def only_signs(self) -> bool:
        return self.totals is None and not self.low.any() and bool((self.high == np.inf).all())

    def for_targets(self, targets: Array | slice) -> Limits:
        return self if self.totals is None else self._replace(totals=self.totals[targets])

    @np.errstate(all="ignore")
    def survive_float32(self, coef: Array) -> bool:
        """Tell whether rounding keeps each slope on its bound or within both, and each sum to float32's precision."""
        rounded = coef.astype(np.float32).astype(np.float64)
        held = (coef == self.low) | (coef == self.high)
        if not np.where(held, rounded == coef, (self.low <= rounded) & (rounded <= self.high)).all():
            return False
        if self.totals is None:
            return True
        return bool((abs(rounded.sum(axis=-1) - self.totals) <= np.finfo(np.float32).eps * abs(self.totals)).all())


def check_limits(bounds: Any, sum_to: Data, rows: Source) -> Limits:
    if bounds is not None and not (isinstance(bounds, tuple | list) and len(bounds) == 2):
        raise TypeError(f"bounds must be a pair (low, high), each None, a number or one for each feature: {bounds!r}.")
    low, high = (None, None) if bounds is None else bounds
    labels = rows.X.names or rows.X.labels
    low = _one_each(-np.inf if low is None else low, "bounds[0]", rows.features, "features", labels, "X")
    high = _one_each(np.inf if high is None else high, "bounds[1]", rows.features, "features", labels, "X")
    if (empty := (low > high) | (low == np.inf) | (high == -np.inf)).any():
        j = empty.argmax()
        raise ValueError(f"No coefficient can meet the bounds of feature {j}: low is {low[j]}, and high is {high[j]}.")
    if sum_to is None:
        return Limits(low, high)
    totals = _one_each(sum_to, "sum_to", rows.targets, "targets", rows.y.names or rows.y.labels, "y")
    if np.isinf(totals).any():
        raise ValueError("sum_to must be finite.")
    with np.errstate(all="ignore"):
        least, most = low.sum(), high.sum()
        # Three slopes of at most 1/3 must be allowed to sum to 1, though their rounded bounds fall short of it.
        below, above = (np.sum(2 * DOUBLE_EPSILON * abs(side)) for side in (low, high))
        beyond = (totals < least - below) | (totals > most + above)
    if beyond.any():
        raise ValueError(
            f"No coefficients can meet both sum_to={totals[beyond][0]} and the bounds, "
            f"which allow sums from {least} to {most}."
        )
    return Limits(low, high, totals)


def _one_each(given: Data, name: str, count: int, things: str, labels: tuple[str, ...] | None, owner: str) -> Array:
    check_column_order(name, labels_of(given), labels, owner)
    values = np.asarray(given)
    if values.dtype.kind not in "iuf":
        raise TypeError(f"{name} must hold only numbers, not {given!r}.")
    if values.shape not in ((), (count,)):
        raise ValueError(
            f"{name} must be a number, or one for each of the {count} {things}, but has shape {values.shape}."
        )
    if np.isnan(values).any() or np.ma.is_masked(given):
        raise ValueError(f"{name} must not hold a NaN or a missing value.")
    return np.full(count, values, np.float64)
