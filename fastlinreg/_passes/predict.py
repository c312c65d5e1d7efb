"""Predictions from coefficients, for fits and estimators alike."""

from typing import Any

import numpy as np

from fastlinreg._data.matrix import Matrix
from fastlinreg._data.operator import OperatorMatrix
from fastlinreg._data.refusals import refuse_bad_value
from fastlinreg._kernels import kernels
from fastlinreg._passes.driver import multiply
from fastlinreg._passes.rows import as_coded, as_sparse
from fastlinreg._passes.views import MatrixRows
from fastlinreg._runtime.pool import lender
from fastlinreg._types import Array


def predict(X: Matrix, coef: Array, intercept: Array | float, dtype: Any = None, *, allow_nan: bool = False) -> Array:
    """Return ``X @ coef.T + intercept``. X must have the right number of columns.

    `dtype` is None for that of X and coef, or float64. With `allow_nan`, a row with a missing value gets NaN.
    """
    if (small := kernels.predict_small(X.plain, coef, intercept, lender, dtype is not None)) is not None:
        return small
    slopes = np.array(coef, np.float64, order="C", ndmin=2)  # a copy is aligned
    offsets = np.full(len(slopes), intercept, np.float64)
    dtype = dtype or (np.float32 if X.is_float32 and coef.dtype == np.float32 else np.float64)
    sparse = as_sparse(X)
    if isinstance(X, OperatorMatrix):
        out, finite = (np.column_stack([X.times(row) for row in slopes]) + offsets).astype(dtype), True
    elif coded := as_coded(X):
        out = predict(coded.numbers, slopes[:, coded.number_terms], offsets, np.float64, allow_nan=allow_nan)
        finite = True
        coded.add_effects(out, slopes)
    elif sparse is None:
        out = np.empty((X.shape[0], len(slopes)), dtype)
        finite = not len(out) or multiply(MatrixRows(X), slopes, offsets, out)
    else:
        with np.errstate(over="ignore"):
            out = np.asarray(sparse.canonical @ slopes.T + offsets, dtype)
        finite = bool(np.isfinite(out).all())
    if not finite:
        refuse_bad_value(X, allow_nan=allow_nan)
    return np.asarray(out[:, 0] if coef.ndim == 1 else out)
