"""The moments from a Gram matrix that the user has computed."""

import numpy as np

from fastlinreg._data.convert import as_matrix
from fastlinreg._data.refusals import refuse_bad_value
from fastlinreg._kernels.results import Correlations
from fastlinreg._passes.decision import correlations
from fastlinreg._passes.rows import Rows
from fastlinreg._runtime.warn import warn_caller
from fastlinreg._solvers.lasso.columns import Columns
from fastlinreg._solvers.units import divide_or_zero
from fastlinreg._types import Data

_PROBED_COLUMNS = 4  # of the matrix, recomputed to check it; one pass over X serves them all
_MISMATCH = 1e-4  # in a correlation: beyond any rounding, even in float32
GIVEN_ROUNDING = 2e-14  # in a correlation: a matrix that errs by more is recomputed


def with_given_gram(rows: Rows, given: Data, *, centered: bool) -> Correlations:
    """As in scikit-learn, the matrix is X'X for the centred X, with weights that sum to the number of rows.

    Its diagonal and a few of its rows are checked. If it is right, but less accurate than we promise, it is recomputed.
    """
    matrix = as_matrix(given, "precompute")
    if matrix.shape != (rows.features, rows.features):
        raise ValueError(f"The Gram matrix has shape {matrix.shape}, but X has {rows.features} columns.")
    refuse_bad_value(matrix)
    columns = Columns(rows, centered=centered)
    means, units = columns.describe()
    inverse = divide_or_zero(1, units)
    gram = np.ascontiguousarray(matrix.dense() * (inverse / rows.count) * inverse[:, None])

    probed = np.linspace(0, rows.features - 1, _PROBED_COLUMNS).astype(np.int64)
    products = columns.correlate(np.vstack([columns.dense(probed), columns.y])).T * inverse
    row_error = np.abs(gram[probed] - products[:_PROBED_COLUMNS]).max()
    error = max(row_error, np.abs(np.diagonal(gram) - (units > 0)).max())
    if error <= GIVEN_ROUNDING:
        cross = np.ascontiguousarray(products[_PROBED_COLUMNS:])
        return Correlations(
            gram, cross, means, units, columns.y_means, columns.y_units, columns.count, columns.weight_sum
        )
    if not error <= _MISMATCH:
        if np.abs(means * inverse).max() <= _MISMATCH**2:
            raise ValueError(
                "The Gram matrix did not pass validation: it is not X'X for this X and these weights. "
                "Leave it out, and it will be computed."
            )
        warn_caller(
            "Gram matrix was provided but X was centered to fit intercept: recomputing Gram matrix.", UserWarning
        )
    return correlations(rows, centered=centered)
