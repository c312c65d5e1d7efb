"""How far predictions are from y, whatever the units of y and the weights."""

import functools
from collections.abc import Callable
from typing import Any

import numpy as np

from fastlinreg._data.matrix import ArrayMatrix, Matrix
from fastlinreg._passes.decision import correlations
from fastlinreg._passes.rows import Rows
from fastlinreg._passes.spreads import spreads
from fastlinreg._passes.statistics import share_explained
from fastlinreg._passes.tallied import Tallied
from fastlinreg._passes.tally import Tally, tally_of
from fastlinreg._types import Array, Data


@np.errstate(all="ignore")
def error_and_spread(predictions: Any, y: Matrix, weights: Data) -> tuple[Array, Array]:
    """Return the root mean squares of the residuals and of the centred y. The float64 predictions are overwritten."""
    residuals = predictions.reshape(y.shape)
    np.subtract(residuals, y.dense(), out=residuals)
    found = spreads(Rows(y, ArrayMatrix(residuals, "y - predictions"), weights), centered=True).unscaled()
    return np.hypot(found.means, found.units)[y.shape[1] :], found.units[: y.shape[1]]


def _tally_of_errors(predict: Callable[[Rows], Array], rows: Rows) -> Tally:
    """The tally's targets are y and then the residuals. Its one feature is only there because a tally needs one."""
    predictions, y = predict(rows), rows.y.dense()
    if not np.isfinite(y).all():
        rows.refuse_bad_values()
    return tally_of(Rows(np.ones(rows.count, bool), np.hstack([y, y - predictions]), rows.weights))


def errors_on_dask(predict: Callable[[Rows], Array], X: Data, y: Data, sample_weight: Data) -> tuple[Array, Array]:
    """As `error_and_spread`, for Dask collections."""
    from fastlinreg._passes.partitioned import Partitioned  # imports Dask

    rows = Partitioned(None, X=X, y=y, sample_weight=sample_weight)
    predict(rows.stand_in)  # refuses other columns before anything is computed
    tally = rows.reduce(functools.partial(_tally_of_errors, predict), Tally.merged)
    if tally is None or not tally.nobs:
        raise ValueError("There are no rows to score: none were given, or each has a weight of zero.")
    moments = correlations(Tallied(tally), centered=True)
    return np.hypot(moments.y_means, moments.y_units)[rows.targets :], moments.y_units[: rows.targets]


def r_squared(error: Array, spread: Array) -> Array:
    """Return R² as scikit-learn scores it: a constant y gets 1 if it is predicted exactly, and otherwise 0."""
    return share_explained(error, spread, if_constant=1 - np.sign(error))
