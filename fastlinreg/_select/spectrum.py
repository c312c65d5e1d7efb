"""Ridge at many alphas from one Gram matrix, where that is accurate; otherwise by a solve for each."""

from collections.abc import Callable, Iterator
from typing import Any, TypeAlias

import numpy as np

from fastlinreg._data.matrix import DOUBLE_EPSILON
from fastlinreg._kernels import kernels
from fastlinreg._passes.algebra import blas_product, eigh, interruptibly
from fastlinreg._passes.driver import times_transposed
from fastlinreg._passes.rows import Rows
from fastlinreg._passes.source import Source
from fastlinreg._runtime import crossovers
from fastlinreg._solvers.direct.dual import Dual
from fastlinreg._solvers.direct.primal import Primal
from fastlinreg._types import Array

_VALUES_AT_ONCE = 1 << 20  # limits the coefficients of a batch of alphas to 8 MiB
ERROR_ALLOWED = 1e-10  # in the coefficients, which then serve only to score an alpha
_SAFE_TRACE = 1e200  # within this factor of 1, the eigenvalues are far from overflow and underflow

# Returns the (targets, features) solution for a penalty, and the condition number of its system.
_Solve: TypeAlias = Callable[[float], tuple[Array, float]]


class RowSpectrum:
    """The eigenvectors of wide data's centred, weighted XX'. `values` is None if that is out of range."""

    def __init__(self, dual: Dual) -> None:
        self.dual, self.roots = dual, np.sqrt(dual.weights)
        self.values: Array | None = None
        gram, squares, shares = dual.summary.gram(), dual.summary.squares, kernels.shares_of(dual.weights)
        if dual.centered:
            means = gram @ shares
            gram -= means + (means - means @ shares)[:, None]
        gram *= self.roots * self.roots[:, None]
        if 1 / _SAFE_TRACE < np.trace(gram) < _SAFE_TRACE:
            # The intercept's eigenvalue is raised 1% past the 1-norm, which bounds the rest, so that it sorts last.
            gram += dual.centered * 1.01 * np.abs(gram).sum(axis=0).max() * np.sqrt(np.outer(shares, shares))
            values, vectors = eigh(gram)
            # Centring cancels most of a heavily weighted row but not its rounding, so the uncentred size counts.
            self.size = max(values[-1], ((squares + dual.centered * squares.mean() / dual.size) * dual.weights).max())
            kept = dual.size - dual.centered
            self.values, self.vectors = values[:kept], vectors[:, :kept]
            y, self.y_means = kernels.center(dual.y, dual.weights, centered=dual.centered)
            self.rotated = blas_product(self.vectors.T, y.T * self.roots)

    def error_at(self, alpha: float) -> float:
        if self.values is None or not len(self.values):
            return np.inf
        return float(DOUBLE_EPSILON * self.size / max(self.values[0] + alpha, 1e-300))  # the sum may round to 0 or less

    def solve(self, alphas: Array) -> tuple[Array, Array]:
        """Return (..., targets, features) and (..., targets). The last axis has one alpha, or one for each target."""
        assert self.values is not None
        rotated = self.rotated.T / (self.values + alphas[..., None])
        dual = blas_product(rotated.reshape(-1, len(self.values)), self.vectors) * self.roots
        coef, means = self.dual.weighted_combination(dual)
        coef = coef.reshape(*rotated.shape[:-1], -1)
        return coef, self.y_means - np.einsum("...j,j", coef, means)


def _cholesky_is_cheaper(rows: Source, alphas: Array) -> bool:
    """A target's solve is counted as 3 / features of a factor."""
    factors = len(alphas) * (1 + 3 * rows.targets / rows.features)
    return rows.features > crossovers.UNTHREADED_ORDER and factors <= crossovers.MOST_CHOLESKY_FACTORS


def suits_pool(rows: Rows, alphas: Array) -> bool:
    """Tell whether `ridge_models` leaves BLAS's threads alone on these rows' moments."""
    return rows.features <= crossovers.UNTHREADED_ORDER or _cholesky_is_cheaper(rows, alphas)


def ridge_models(solver: Primal | Dual, alphas: Array) -> Iterator[tuple[Array, Array]]:
    """Yield (models, targets, features) and (models, targets), for a few alphas at a time."""
    rows, everyone = solver.rows, np.arange(solver.rows.targets)
    step = max(1, _VALUES_AT_ONCE // (rows.targets * rows.features))
    quick = _by_rows(RowSpectrum(solver), alphas, step) if isinstance(solver, Dual) else _by_columns(solver, alphas)

    def solved(alpha: float) -> tuple[Any, Any]:
        solution = interruptibly(solver.order, lambda: solver.solve(alpha, everyone))
        return solution.coef, solution.intercept

    for first in range(0, len(alphas), step):
        found = [next(quick) or solved(float(alpha)) for alpha in alphas[first : first + step]]
        yield np.array([coef for coef, _ in found]), np.array([intercept for _, intercept in found])


def _by_rows(spectrum: RowSpectrum, alphas: Array, step: int) -> Iterator[tuple[Array, Array] | None]:
    """One pass over X serves `step` alphas."""
    for some in np.split(alphas, range(step, len(alphas), step)):
        accurate = np.array([spectrum.error_at(alpha) <= ERROR_ALLOWED for alpha in some])
        models = zip(*spectrum.solve(some[accurate, None]) if accurate.any() else (), strict=True)
        yield from (next(models) if usable else None for usable in accurate)


def _by_columns(solver: Primal, alphas: Array) -> Iterator[tuple[Array, Array] | None]:
    moments = solver.correlations()
    top = moments.x_units.max() or 1.0
    units, penalties = moments.x_units / top, alphas / moments.weight_sum / top / top
    gram, cross = moments.gram * units * units[:, None], moments.cross * units
    solve = (_by_cholesky if _cholesky_is_cheaper(solver.rows, alphas) else _by_eigenvalues)(gram, cross)
    for alpha in penalties:
        coef, condition = solve(alpha)
        # The smaller the residual, the less error it takes to change the score.
        error, unexplained = DOUBLE_EPSILON * condition, 1 - np.einsum("tj,tj->t", coef, cross + alpha * coef).max()
        if 0 <= error <= ERROR_ALLOWED and error**2 <= ERROR_ALLOWED**1.5 * unexplained and alpha < np.inf:
            coef *= moments.y_units[:, None] / top
            yield coef, moments.y_means - np.einsum("tj,j", coef, moments.x_means)
        else:
            yield None


def _by_eigenvalues(gram: Array, cross: Array) -> _Solve:
    product = times_transposed if len(gram) <= crossovers.UNTHREADED_ORDER and len(cross) > len(gram) else blas_product
    values, vectors = eigh(gram)
    rotated = product(cross, vectors.T)
    return lambda alpha: (product(rotated / (values + alpha), vectors), values[-1] / (values[0] + alpha))


def _by_cholesky(gram: Array, cross: Array) -> _Solve:
    squares = gram.diagonal().copy()

    def solve(alpha: float) -> tuple[Array, float]:
        np.fill_diagonal(gram, squares + alpha)
        # The order that `interruptibly` takes is an eigendecomposition's, and a Cholesky factor is far cheaper.
        factor = interruptibly(len(gram) // 3, lambda: kernels.Cholesky(gram))
        return (factor.solve(cross), factor.rcond**-2) if factor.inverse_norm < np.inf else (0 * cross, np.inf)

    return solve
