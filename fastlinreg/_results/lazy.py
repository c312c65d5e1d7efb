"""Scoring on Dask collections."""

import functools
from collections.abc import Callable

import numpy as np

from fastlinreg._passes.decision import correlations
from fastlinreg._passes.partitioned import Partitioned
from fastlinreg._passes.rows import Rows
from fastlinreg._passes.tallied import Tallied
from fastlinreg._passes.tally import Tally, tally_of
from fastlinreg._types import Array, Data


def _tally_of_errors(predict: Callable[[Rows], Array], rows: Rows) -> Tally:
    """The tally's targets are y and then the residuals. Its one feature is only there because a tally needs one."""
    predictions, y = predict(rows), rows.y.dense()
    if not np.isfinite(y).all():
        rows.refuse_bad_values()
    return tally_of(Rows(np.ones(rows.count, bool), np.hstack([y, y - predictions]), rows.weights))


def errors_and_spreads(predict: Callable[[Rows], Array], X: Data, y: Data, sample_weight: Data) -> tuple[Array, Array]:
    """Return the root mean square of each target's residuals, and that of the target about its mean."""
    rows = Partitioned(None, X=X, y=y, sample_weight=sample_weight)
    predict(rows.stand_in)  # refuses other columns before anything is computed
    tally = rows.reduce(functools.partial(_tally_of_errors, predict), Tally.merged)
    if tally is None or not tally.nobs:
        raise ValueError("There are no rows to score: none were given, or each has a weight of zero.")
    moments = correlations(Tallied(tally), centered=True)
    return np.hypot(moments.y_means, moments.y_units)[rows.targets :], moments.y_units[: rows.targets]
