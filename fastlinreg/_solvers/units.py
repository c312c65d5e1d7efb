"""Going between standard units and the caller's, which may lie anywhere in float64's range."""

from collections.abc import Sequence

import numpy as np

from fastlinreg._solvers.solution import OVERFLOW_MESSAGE
from fastlinreg._types import Array

ALPHA_RANGE_MESSAGE = "The path's alphas are out of float64's range. Rescale X or y, so that their units are nearer 1."
LEAST_ALPHA, MOST_ALPHA = 1e-305, 1e305  # These lie just inside the range of normal float64 values.
_LEAST_UNIT = 5e-324  # The least float64 avoids 0 / 0 for a constant column, whose coefficient is zero.
_SAFE_RATIO = 1e-290  # If y's unit over a column's is below this, the coefficient may underflow.
_MOST_LOST = 1e-12  # Underflow may change the fitted values by this share of y's unit.


def quotient(above: Sequence[Array | float], below: Sequence[Array | float] = ()) -> Array:
    """Return the product of `above` over that of `below`. It overflows or vanishes only if the result itself does."""
    fraction, exponent = np.ones(()), np.zeros((), np.int32)
    for sign, factors in ((1, above), (-1, below)):
        for part, power in map(np.frexp, factors):
            fraction, exponent = fraction * part if sign > 0 else fraction / part, exponent + sign * power
    return np.asarray(np.ldexp(fraction, exponent))


def divide_or_zero(above: Array | float, below: Array) -> Array:
    """Give zero where `below` is not positive, as a constant column's unit is not."""
    return np.divide(above, below, out=np.zeros(len(below)), where=below > 0)


def refuse_overflow(values: Array) -> None:
    if np.count_nonzero(np.isfinite(values)) < values.size:  # sooner than `all`, which a tiny fit would feel
        raise ValueError(OVERFLOW_MESSAGE)


def in_own_units(coef: Array, units: Array, y_unit: float) -> Array:
    """Convert from standard units, and refuse an underflow that changes the fit. Overflow shows in the intercept."""
    own = np.asarray(coef * y_unit / np.maximum(units, _LEAST_UNIT))
    may_vanish = len(units) and y_unit < _SAFE_RATIO * units[units.argmax()]
    if may_vanish and (np.abs(own * units / y_unit - coef) > _MOST_LOST).any():
        raise ValueError(OVERFLOW_MESSAGE)
    return own
