"""Going between standard units and the caller's, which may lie anywhere in float64's range."""

from collections.abc import Sequence

import numpy as np

from fastlinreg._solvers.solution import OVERFLOW_MESSAGE
from fastlinreg._types import Array

ALPHA_RANGE_MESSAGE = "The path's alphas are out of float64's range. Rescale X or y, so that their units are nearer 1."
LEAST_ALPHA, MOST_ALPHA = 1e-305, 1e305
_LEAST_UNIT = 5e-324  # stands in for a constant column's zero, whose coefficient is zero
_SAFE_RATIO = 1e-290  # of y's unit to a column's; below it a coefficient may lose digits
_MOST_LOST = 1e-12  # of y's unit


def quotient(above: Sequence[Array | float], below: Sequence[Array | float] = ()) -> Array:
    """Return the product of `above` over that of `below`. It overflows or vanishes only if the result itself does."""
    fraction, exponent = np.ones(()), np.zeros((), np.int32)
    for sign, factors in ((1, above), (-1, below)):
        for part, power in map(np.frexp, factors):
            fraction, exponent = fraction * part if sign > 0 else fraction / part, exponent + sign * power
    return np.asarray(np.ldexp(fraction, exponent))


def in_own_units(coef: Array, units: Array, y_unit: float) -> Array:
    """Refuse coefficients that matter and yet vanish. One that overflows shows in the intercept."""
    own = np.asarray(coef * y_unit / np.maximum(units, _LEAST_UNIT))
    may_vanish = len(units) and y_unit < _SAFE_RATIO * units[units.argmax()]
    if may_vanish and (np.abs(own * units / y_unit - coef) > _MOST_LOST).any():
        raise ValueError(OVERFLOW_MESSAGE)
    return own
