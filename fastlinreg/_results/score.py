"""How far predictions are from y, whatever the units of y and the weights."""

import functools
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from fastlinreg._data.gaps import targets_by_gaps
from fastlinreg._data.matrix import ArrayMatrix, Matrix
from fastlinreg._passes.decision import correlations
from fastlinreg._passes.rows import Rows
from fastlinreg._passes.spreads import spreads
from fastlinreg._passes.statistics import share_explained
from fastlinreg._passes.tallied import Tallied
from fastlinreg._passes.tally import Tally, tally_of
from fastlinreg._types import Array, Data

Beside = Callable[..., tuple[Rows, Array]]  # returns y and the weights, and their (rows, targets) predictions

_NO_ROWS = "There are no rows to score: none were given, or each was omitted, has no fit or has a weight of zero."


@np.errstate(all="ignore")
def error_and_spread(predictions: Any, y: Matrix, weights: Data) -> tuple[Array, Array]:
    """Return the root mean squares of the residuals and of the centred y. The float64 predictions are overwritten."""
    residuals = predictions.reshape(y.shape)
    np.subtract(residuals, y.dense(), out=residuals)
    found = spreads(Rows(y, ArrayMatrix(residuals, "y - predictions"), weights), centered=True).unscaled()
    return np.hypot(found.means, found.units)[y.shape[1] :], found.units[: y.shape[1]]


def _own_rows(fitted: Array, rows: Rows) -> Iterator[tuple[Array, Array, Rows]]:
    """Yield each set of targets that have the same rows with a prediction and no gap, and those rows of both."""
    rows.refuse_bad_values()
    gaps = np.isnan(rows.y.dense()) | np.isnan(fitted) | ~(rows.weights_of() > 0)[:, None]
    if rows.count and not gaps.any():
        yield np.arange(rows.targets), fitted, rows
        return
    marks = np.where(gaps, np.nan, 0)
    for targets in targets_by_gaps([marks]) or [np.arange(rows.targets)]:
        if len(kept := np.flatnonzero(~np.isnan(marks[:, targets[0]]))):
            own = rows if len(targets) == rows.targets else rows.for_targets(targets)
            yield targets, fitted[np.ix_(kept, targets)], own.pick(kept)


def errors_on_own_rows(fitted: Array, rows: Rows) -> tuple[Array, Array]:
    """As `error_and_spread`, where predictions, y or the weights may be missing. A target with no row gets NaN."""
    found = np.full((2, rows.targets), np.nan)
    for targets, predictions, own in _own_rows(fitted, rows):
        found[:, targets] = error_and_spread(predictions, own.y, own.weights)
    if np.isnan(found).all():
        raise ValueError(_NO_ROWS)
    return found[0], found[1]


def _tallies_of_errors(beside: Beside, **arguments: Data) -> dict[tuple[int, ...], Tally] | None:
    """Return a tally for each set of targets, whose own targets are y and then the residuals.

    Its one feature is only there because a tally needs one. An empty partition may have any dtypes.
    """
    if not arguments["X"].shape[0] and (arguments["y"] is None or not np.shape(arguments["y"])[0]):
        return None
    rows, fitted = beside(**arguments)
    tallies = {}
    for targets, predictions, own in _own_rows(fitted, rows):
        y = own.y.dense()
        # Which targets share their gaps differs between partitions, so under "omit" each has its own tally.
        for some in np.split(np.arange(len(targets)), len(targets) if rows.omit_nan else 1):
            both = np.hstack([y[:, some], y[:, some] - predictions[:, some]])
            tallies[tuple(targets[some].tolist())] = tally_of(Rows(np.ones(own.count, bool), both, own.weights))
    return tallies


def _merged(first: dict[Any, Tally], second: dict[Any, Tally]) -> dict[Any, Tally]:
    return first | {key: first[key].merged(own) if key in first else own for key, own in second.items()}


def errors_on_dask(beside: Beside, **arguments: Data) -> tuple[Array, Array]:
    """As `errors_on_own_rows`, for Dask collections."""
    from fastlinreg._data.partitions import Partitions  # imports Dask

    partitions = Partitions(**arguments)
    rows, _ = beside(**partitions.stand_ins)  # refuses other columns before anything is computed
    if not (tallies := partitions.reduce(functools.partial(_tallies_of_errors, beside), _merged)):
        raise ValueError(_NO_ROWS)
    found = np.full((2, rows.targets), np.nan)
    for targets, tally in tallies.items():
        moments, count = correlations(Tallied(tally), centered=True), len(targets)
        found[:, targets] = np.hypot(moments.y_means, moments.y_units)[count:], moments.y_units[:count]
    return found[0], found[1]


def r_squared(error: Array, spread: Array) -> Array:
    """Return R² as scikit-learn scores it: a constant y gets 1 if it is predicted exactly, and otherwise 0."""
    return share_explained(error, spread, if_constant=1 - np.sign(error))
