"""Every fold's held-out errors for wide X, from one eigendecomposition of XX', with no coefficients formed.

With M = inverse(XX' + alpha), the residuals of a set F of rows that were left out together solve

    M[F, F] residuals = (M y)[F],

which for one row is the usual leave-one-out formula.
"""

from typing import Any

import numpy as np

from fastlinreg._data.matrix import DOUBLE_EPSILON
from fastlinreg._kernels import kernels
from fastlinreg._passes.rows import Rows
from fastlinreg._runtime import crossovers
from fastlinreg._select.filters import Filters
from fastlinreg._select.folds import Split
from fastlinreg._select.leave_one_out import RESIDUAL_ERROR, SINGLE_EPSILON, SINGLE_RESIDUAL_ERROR, inverse_filters
from fastlinreg._solvers.direct.spectrum import RowSpectrum
from fastlinreg._types import Array

_MOST_HELD_VALUES = 1 << 24  # of a fold's matrices and residuals, for all the alphas


def suits_one_spectrum(rows: Rows, splits: list[Split], alphas: Array) -> bool:
    """Each split must use a row at most once, and every row must count. Then compare the products of the two ways."""
    count, together, apart = rows.count, 0.0, 0.0
    if not (alphas.min() > 0 and (rows.weights_of() > 0).all()):
        return False
    for split in splits:
        train = split.train_times()
        left_out = count - np.count_nonzero(train)
        if (
            train.max() > 1
            or train[split.test].any()
            or len(alphas) * left_out * max(count, rows.targets) > _MOST_HELD_VALUES
        ):
            return False
        together += len(alphas) * left_out * (count + left_out) * (left_out + rows.targets)
        apart += (count - left_out) * rows.features * ((count - left_out) / 2 + len(alphas) * rows.targets)
        apart += crossovers.EIGEN_PRODUCTS * (count - left_out) ** 3
    return bool(together < apart)


def held_out_errors(spectrum: RowSpectrum, splits: list[Split], alphas: Array, unit: Array, dtype: Any) -> Array | None:
    """Return the (splits, alphas, targets) mean squared errors over unit^2, or None if they would be too inexact."""
    if (filters := inverse_filters(spectrum, alphas, dtype)) is None:
        return None
    errors = []
    for split in splits:
        if (found := _errors_of(split, spectrum, filters, unit)) is None:
            return None if dtype is float else held_out_errors(spectrum, splits, alphas, unit, float)
        errors.append(found)
    return np.array(errors)


def _errors_of(split: Split, spectrum: RowSpectrum, filters: Filters, unit: Array) -> list[Array] | None:
    left_out, single = np.flatnonzero(split.train_times() == 0), filters.rotated.dtype != np.float64
    rounding, allowed = (SINGLE_EPSILON, SINGLE_RESIDUAL_ERROR) if single else (DOUBLE_EPSILON, RESIDUAL_ERROR)
    times = np.bincount(np.arange(spectrum.nobs)[split.test], minlength=spectrum.nobs)[left_out]
    shares = times / np.dot(times, spectrum.dual.weights[left_out])  # the residuals carry the weights' roots
    U, errors = spectrum.vectors[left_out].astype(filters.rotated.dtype), []
    for matrix, sums in zip(filters.of_pairs(U), filters.of_targets(U), strict=True):
        factor = kernels.Cholesky(np.ascontiguousarray(matrix, float))
        if not rounding * factor.inverse_norm <= allowed:
            return None
        residuals = factor.solve(sums.T) / unit[:, None]
        errors.append(np.einsum("ti,ti,i->t", residuals, residuals, shares))
    return errors
