"""The minimum norm, given null vectors. They are in standard units, and the norm is in the caller's."""

import numpy as np
import scipy.linalg

from fastlinreg._solvers.products import times
from fastlinreg._types import Array

_ROUNDING = 1e-11  # An entry below this share of a null vector's largest is taken for rounding error.


class LeastNorm:
    """Finds the solution of least norm, by projecting the null vectors out in the caller's units.

    There, the error in a column of small units would outweigh a true entry in one of large units. So elimination
    first separates the dependencies, which lets the entries that are only error be set to zero.
    """

    def __init__(self, units: Array, error_weights: Array, null_vectors: Array) -> None:
        """Times `error_weights`, every entry of a null vector has about the same error."""
        self.error_weights = error_weights
        self.vectors = self._without_rounding(null_vectors)
        self.involved = np.asarray(self.vectors.any(axis=0))
        self.inverse_units = np.divide(units[self.involved].min(), units, out=np.zeros(len(units)), where=self.involved)
        self._eliminate(error_weights)
        self.pivots = self._eliminate(self.inverse_units)
        own = self.vectors * self.inverse_units
        self.sizes = np.abs(own).max(axis=1)
        self.own = own / self.sizes[:, None]
        # Unlike QR, the normal equations do not mix vectors that share no column. The pivoting has conditioned them.
        self.factor = scipy.linalg.lu_factor(np.einsum("ij,kj->ik", self.own, self.own), check_finite=False)

    def _without_rounding(self, vectors: Array) -> Array:
        sizes = np.abs(vectors * self.error_weights)
        return np.where(sizes > _ROUNDING * sizes.max(axis=-1, keepdims=True), vectors, 0)

    def _eliminate(self, weights: Array) -> Array:
        """Give each vector a column of its own, where its weighted entry is the largest. Return those columns."""
        vectors, pivots = self.vectors, np.zeros(len(self.vectors), int)
        for row, vector in enumerate(vectors):
            pivots[row] = pivot = np.abs(vector * weights).argmax()
            others = np.flatnonzero((vectors[:, pivot] != 0) & (np.arange(len(vectors)) != row))
            multiples = vectors[others, pivot, None] / vector[pivot]
            vectors[others] = self._without_rounding(vectors[others] - multiples * vector)
            vectors[others, pivot] = 0
        vectors /= np.abs(vectors).max(axis=1, keepdims=True)
        return pivots

    def excess(self, coef: Array) -> Array:
        """Return the null vector whose removal leaves `coef` with the least norm."""
        shares = scipy.linalg.lu_solve(self.factor, times(self.own, coef * self.inverse_units), check_finite=False)
        return times(self.vectors.T, shares / self.sizes)
