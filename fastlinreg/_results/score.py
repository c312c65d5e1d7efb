"""How far predictions are from y, whatever the units of y and the weights."""

from typing import Any

import numpy as np

from fastlinreg._data.matrix import ArrayMatrix, Matrix
from fastlinreg._passes.rows import Rows
from fastlinreg._passes.spreads import spreads
from fastlinreg._passes.statistics import share_explained
from fastlinreg._types import Array, Data


@np.errstate(all="ignore")
def error_and_spread(predictions: Any, y: Matrix, weights: Data) -> tuple[Array, Array]:
    """Return the root mean squares of the residuals and of the centred y. The float64 predictions are overwritten."""
    residuals = predictions.reshape(y.shape)
    np.subtract(residuals, y.dense(), out=residuals)
    found = spreads(Rows(y, ArrayMatrix(residuals, "y - predictions"), weights), centered=True).unscaled()
    return np.hypot(found.means, found.units)[y.shape[1] :], found.units[: y.shape[1]]


def r_squared(error: Array, spread: Array) -> Array:
    """Return R² as scikit-learn scores it: a constant y gets 1 if it is predicted exactly, and otherwise 0."""
    return share_explained(error, spread, if_constant=1 - np.sign(error))
