"""Means and spreads of small arrays that are already in memory."""

import numpy as np

from fastlinreg._types import Array


def shares_of(weights: Array) -> Array:
    """Return weights that sum to 1, even if their own sum overflows."""
    shares = weights / weights.max()
    return np.asarray(shares / shares.sum())


def center(values: Array, weights: Array, *, centered: bool = True) -> tuple[Array, Array]:
    """Return a centred float64 copy of the columns, and their weighted means. A constant becomes zero."""
    values = values.astype(np.float64)
    means = np.zeros(values.shape[1])
    if centered:
        means += values[weights.argmax()]
        values -= means
        offsets = np.einsum("i,ij->j", shares_of(weights), values)
        values -= offsets
        means += offsets
    return values, means


def root_mean_squares(values: Array, weights: Array) -> Array:
    """Return each column's weighted root mean square, whatever its magnitude."""
    extents = np.maximum(np.abs(values).max(axis=0), np.finfo(float).tiny)
    return np.asarray(extents * np.sqrt(np.average(np.square(values / extents), axis=0, weights=shares_of(weights))))


def standard_error(values: Array) -> Array:
    """Of the mean over the last axis; zero for one value."""
    return np.asarray(values.std(axis=-1) / max(1, values.shape[-1] - 1) ** 0.5)
