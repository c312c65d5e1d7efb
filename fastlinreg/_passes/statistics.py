"""Means and spreads of small arrays that are already in memory."""

import numpy as np

from fastlinreg._kernels import kernels
from fastlinreg._types import Array


def root_mean_squares(values: Array, weights: Array) -> Array:
    """Return each column's weighted root mean square, whatever its magnitude."""
    extents = np.maximum(np.abs(values).max(axis=0), np.finfo(float).tiny)
    mean_squares = np.average(np.square(values / extents), axis=0, weights=kernels.shares_of(weights))
    return np.asarray(extents * np.sqrt(mean_squares))


@np.errstate(all="ignore")
def share_explained(error: Array, spread: Array, if_constant: Array | float = np.nan) -> Array:
    """Return R² from the root mean squares of the residuals and of y, whose own squares might overflow."""
    return np.where(spread > 0, 1 - np.square(error / spread), if_constant)


def standard_error(values: Array) -> Array:
    """Return the standard error of the mean over the last axis, or zero if that has one value."""
    return np.asarray(values.std(axis=-1) / max(1, values.shape[-1] - 1) ** 0.5)
