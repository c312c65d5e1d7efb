"""A covariance of least-squares coefficients: a sandwich of the bread, the scores' products, and the bread again.

It is kept in the coordinates in which the bread is the identity: the fitted value at the means, and root @ coef.
It is in units of each target's residual mean square. A combination of coefficients is a row in those coordinates.
"""

from typing import NamedTuple

import numpy as np

from fastlinreg._kernels import kernels
from fastlinreg._kernels.results import Factor
from fastlinreg._types import Array


class Covariance(NamedTuple):
    """With no `meat`, it is the classical one: the identity over the degrees of freedom."""

    bread: Array  # (features, rank): rotates centred rows to uncorrelated ones of variance 1
    freedom: int  # of the tests
    kind: str = "nonrobust"
    meat: Array | None = None  # (targets, 1 + rank, 1 + rank): the scores' products, with any small-sample factor
    # A row of leverage 1 has no residual, whatever its error was. Each row of this is such a row's direction.
    blind: Array | None = None
    clusters: tuple[int, ...] = ()  # how many there are in each way; for "HAC", the distinct times, if they repeat
    lags: int | None = None
    mended: Array | None = None  # for each target, whether its meat had negative eigenvalues, which are now zero

    def times(self, rows: Array) -> Array:
        """Return ``rows @ covariance``, with a leading axis for the targets if they differ."""
        return np.asarray(rows / (self.freedom or np.nan) if self.meat is None else rows @ self.meat)

    def blind_squares(self, rows: Array) -> Array:
        """Return how much of each combination's squared norm rests on rows of leverage 1."""
        return np.zeros(len(rows)) if self.blind is None else np.asarray(np.square(rows @ self.blind.T).sum(axis=1))


def bread_of(factor: Factor) -> Array:
    bread = np.zeros(factor.root.shape[::-1])
    if len(factor.basis):
        bread[factor.basis] = kernels.invert_lower(np.ascontiguousarray(factor.root.T[factor.basis]))
    return bread
