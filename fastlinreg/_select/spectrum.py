"""Ridge at many alphas from one eigendecomposition, where that is accurate; otherwise by a solve for each."""

from collections.abc import Iterator

import numpy as np

from fastlinreg._data.matrix import DOUBLE_EPSILON
from fastlinreg._summary.correlations import Correlations
from fastlinreg._summary.dual import Dual
from fastlinreg._summary.primal import Primal
from fastlinreg._summary.statistics import center
from fastlinreg._types import Array

_VALUES_AT_ONCE = 1 << 20
ERROR_ALLOWED = 1e-10  # in the coefficients, which then serve only to score an alpha


class RowSpectrum:
    """The eigenvectors of wide data's centred, weighted XX'. `values` is None if that is out of range."""

    def __init__(self, dual: Dual) -> None:
        self.dual, self.roots = dual, np.sqrt(dual.weights)
        self.values: Array | None = None
        gram = np.tril(dual.system.gram, -1) - dual.system.filler * np.tri(dual.size, k=-1)
        gram += gram.T
        np.fill_diagonal(gram, dual.system.squares)
        shares = dual.system.shares
        if dual.centered:
            means = gram @ shares
            gram -= means + (means - means @ shares)[:, None]
        gram *= self.roots * self.roots[:, None]
        self.size = size = np.trace(gram)
        if 1e-200 < size < 1e200:
            # Lifting the intercept's direction above every other eigenvalue tells it from a true zero.
            gram += dual.centered * 1.01 * np.abs(gram).sum(axis=0).max() * np.sqrt(np.outer(shares, shares))
            values, vectors = np.linalg.eigh(gram)
            self.size, kept = values[-1], dual.size - dual.centered
            self.values, self.vectors = values[:kept], vectors[:, :kept]
            y, self.y_means = center(dual.y, dual.weights, centered=dual.centered)
            self.rotated = self.vectors.T @ (y * self.roots[:, None])

    def error_at(self, alpha: float) -> float:
        if self.values is None or not len(self.values):
            return np.inf
        return float(DOUBLE_EPSILON * self.size / max(self.values[0] + alpha, 1e-300))

    def solve(self, alphas: Array) -> tuple[Array, Array]:
        """Return (targets, features) and (targets,), for one alpha or one for each target."""
        assert self.values is not None
        dual = (self.vectors @ (self.rotated / (self.values[:, None] + alphas))).T * self.roots
        coef, means = self.dual.weighted_combination(dual)
        return coef, self.y_means - coef @ means


def ridge_models(solver: Primal | Dual, alphas: Array) -> Iterator[tuple[Array, Array]]:
    """Yield (models, targets, features) and (models, targets), for a few alphas at a time."""
    rows, everyone = solver.rows, np.arange(solver.rows.targets)
    quick = _by_rows(RowSpectrum(solver), alphas) if isinstance(solver, Dual) else _by_columns(solver, alphas)
    step = max(1, _VALUES_AT_ONCE // (rows.targets * rows.features))
    for first in range(0, len(alphas), step):
        found = [next(quick) or solver.solve(float(alpha), everyone)[:2] for alpha in alphas[first : first + step]]
        yield np.array([coef for coef, _ in found]), np.array([intercept for _, intercept in found])


def _by_rows(spectrum: RowSpectrum, alphas: Array) -> Iterator[tuple[Array, Array] | None]:
    return (spectrum.solve(alpha) if spectrum.error_at(alpha) <= ERROR_ALLOWED else None for alpha in alphas)


def _by_columns(solver: Primal, alphas: Array) -> Iterator[tuple[Array, Array] | None]:
    moments = Correlations(*solver.summarize())
    top = moments.x_units.max() or 1.0
    units = moments.x_units / top
    values, vectors = np.linalg.eigh(moments.gram * units * units[:, None])
    rotated = (moments.cross * units) @ vectors
    for alpha in alphas / moments.weight_sum / top / top:
        error = DOUBLE_EPSILON * values[-1] / (values[0] + alpha)
        # The smaller the residual, the less error it takes to change the score.
        unexplained = 1 - (rotated**2 * ((values + 2 * alpha) / (values + alpha) ** 2)).sum(axis=1).max()
        if 0 <= error <= ERROR_ALLOWED and error**2 <= ERROR_ALLOWED**1.5 * unexplained and alpha < np.inf:
            coef = (rotated / (values + alpha)) @ vectors.T * (moments.y_units[:, None] / top)
            yield coef, moments.y_means - coef @ moments.x_means
        else:
            yield None
