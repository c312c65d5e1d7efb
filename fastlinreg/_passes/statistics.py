"""Means and spreads of small arrays that are already in memory."""

import numpy as np

from fastlinreg._kernels import kernels
from fastlinreg._types import Array

center, shares_of = kernels.center, kernels.shares_of


def root_mean_squares(values: Array, weights: Array) -> Array:
    """Return each column's weighted root mean square, whatever its magnitude."""
    extents = np.maximum(np.abs(values).max(axis=0), np.finfo(float).tiny)
    return np.asarray(extents * np.sqrt(np.average(np.square(values / extents), axis=0, weights=shares_of(weights))))


def standard_error(values: Array) -> Array:
    """Of the mean over the last axis; zero for one value."""
    return np.asarray(values.std(axis=-1) / max(1, values.shape[-1] - 1) ** 0.5)
