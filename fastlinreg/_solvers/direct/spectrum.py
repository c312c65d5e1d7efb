"""Ridge at many alphas from one Gram matrix, with estimates of where that is accurate."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from fastlinreg._data.matrix import DOUBLE_EPSILON
from fastlinreg._kernels import kernels
from fastlinreg._kernels.results import Correlations
from fastlinreg._passes.algebra import eigh, interruptibly, product_after_eigh
from fastlinreg._passes.driver import times_transposed
from fastlinreg._runtime import crossovers
from fastlinreg._solvers.direct.dual import Dual
from fastlinreg._solvers.direct.primal import Primal
from fastlinreg._types import Array

ERROR_ALLOWED = 1e-10  # in the coefficients, which then serve only to score an alpha
_MARGIN = 10  # on an estimated error that must keep the promise
_MEANS_MARGIN = 2  # on the error from the means, whose bound is for the worst direction
_SAFE_TRACE = 1e200  # within this factor of 1, the eigenvalues are far from overflow and underflow

# Returns the (targets, features) solution for a penalty, or a column of them, and the condition number of its system.
type _Solve = Callable[[Any], tuple[Array, Any]]


class Ridges(NamedTuple):
    """An answer for each target, with its estimated errors."""

    coef: Array
    intercept: Array
    rss: Array
    condition: Array
    error: Array  # the greatest of those that the promise speaks of, each relative to its own result


def _error_in_intercept(error: Array, means: Array, intercept: Array) -> Array:
    """`error` is that of the coefficients along any one direction."""
    return np.asarray(error * np.linalg.norm(means) / np.abs(intercept) if means.any() else 0 * error)


class RowSpectrum:
    """The eigenvectors of wide data's centred, weighted XX'. `values` is None if that is out of range."""

    def __init__(self, dual: Dual) -> None:
        self.dual, self.roots, self.nobs = dual, np.sqrt(dual.weights), dual.size
        self.values: Array | None = None
        self.product = product_after_eigh(dual.size)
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
            self.rotated = self.product(self.vectors.T, y.T * self.roots)

    def error_at(self, alpha: Any) -> Any:
        if self.values is None or not len(self.values):
            return np.inf
        return DOUBLE_EPSILON * self.size / np.maximum(self.values[0] + alpha, 1e-300)  # the sum may round to 0 or less

    def answers(self, alphas: Array) -> Ridges | None:
        """Take an alpha for each target."""
        if self.values is None or not (error := self.error_at(alphas) * _MARGIN).min() < self.dual.tolerance:
            return None
        dual = self._dual(alphas)
        coef, intercept = self._primal(dual)
        rss = np.square(self.rotated.T * (alphas[:, None] / (self.values + alphas[:, None]))).sum(axis=1)
        typical = np.linalg.norm(coef, axis=1) / len(self.values) ** 0.5
        # X'a is formed from the uncentred columns, so their means carry a's rounding into it.
        from_means = _MEANS_MARGIN * DOUBLE_EPSILON * np.linalg.norm(self.x_means) * np.linalg.norm(dual, axis=1)
        error = np.maximum(error, from_means / typical)
        worst = np.maximum(error, _error_in_intercept(error * typical, self.x_means, intercept))
        return Ridges(coef, intercept, rss, self.error_at(alphas) / DOUBLE_EPSILON, worst)

    def solve(self, alphas: Array) -> tuple[Array, Array]:
        """Return (..., targets, features) and (..., targets). The last axis has one alpha, or one for each target."""
        return self._primal(self._dual(alphas))

    def _dual(self, alphas: Array) -> Array:
        assert self.values is not None
        rotated = self.rotated.T / (self.values + alphas[..., None])
        dual = self.product(rotated.reshape(-1, len(self.values)), self.vectors) * self.roots
        return np.asarray(dual.reshape(*rotated.shape[:-1], -1))

    def _primal(self, dual: Array) -> tuple[Array, Array]:
        coef, self.x_means = self.dual.weighted_combination(dual.reshape(-1, self.nobs))
        coef = coef.reshape(*dual.shape[:-1], -1)
        return coef, self.y_means - np.einsum("...j,j", coef, self.x_means)


def spares_residuals(error: Any, unexplained: Any) -> Any:
    """The smaller the residual, the less error in the coefficients it takes to change the score."""
    return error**2 <= ERROR_ALLOWED**1.5 * unexplained


def _serves_to_score(penalty: Any, condition: Any, unexplained: Any) -> Any:
    error = DOUBLE_EPSILON * condition
    return (error >= 0) & (error <= ERROR_ALLOWED) & spares_residuals(error, unexplained) & (penalty < np.inf)


class Filtered(NamedTuple):
    """At alpha number a, target t's slopes are ``y_units[t] * (rotated[t] * filters[a]) @ axes / x_unit``."""

    axes: Array  # (features, features): the eigenvectors
    rotated: Array  # (targets, features)
    filters: Array  # (alphas, features)
    x_unit: float
    moments: Correlations  # of the rows that were fitted
    product: Callable[[Array, Array], Array]  # multiplies by a transpose, with whichever threads are awake


class ColumnSpectrum:
    """X'X in units of its largest column, as eigenvectors or else to be factored for each alpha."""

    def __init__(self, solver: Primal, *, by_cholesky: bool = False) -> None:
        self.moments = moments = solver.correlations()
        self.nobs = moments.nobs
        self.roots = 1.0 if solver.root_factors is None else solver.root_factors
        self.top = (moments.x_units / self.roots).max() or 1.0
        self.units = units = moments.x_units / self.roots / self.top
        gram, self.cross = moments.gram * units * units[:, None], moments.cross * units
        # A constant column is apart from the rest. An eigenvalue of zero for it would overstate their condition number.
        constant = np.flatnonzero(moments.x_units == 0)
        gram[constant, constant] = 1
        self.greatest = float(np.abs(gram).sum(axis=0).max())  # bounds the eigenvalues
        self.solve_for: _Solve = (_by_cholesky if by_cholesky else Eigensystem)(gram, self.cross)

    def penalties(self, alphas: Any) -> Any:
        return alphas / self.moments.weight_sum / self.top / self.top

    def _in_units(self, alphas: Any) -> tuple[Array, Array, Array, Any]:
        """Return the penalties, the coefficients, the unexplained share of each target, and the condition."""
        penalties = self.penalties(alphas)
        coef, condition = self.solve_for(penalties)
        return penalties, coef, 1 - np.einsum("tj,tj->t", coef, self.cross + penalties * coef), condition

    def _in_own_units(self, coef: Array) -> tuple[Array, Array]:
        varying = self.moments.x_units > 0  # a constant column's coefficient is exactly zero
        coef = coef * varying * (self.moments.y_units[:, None] / self.top / self.roots)
        return coef, self.moments.y_means - np.einsum("tj,j", coef, self.moments.x_means)

    def for_scoring(self, alpha: float) -> tuple[Array, Array] | None:
        penalty, coef, unexplained, condition = self._in_units(alpha)
        return self._in_own_units(coef) if _serves_to_score(penalty, condition, unexplained.min()) else None

    def serves(self, alphas: Array) -> Array:
        """Tell at which alphas `for_scoring` will answer. Cholesky cannot know beforehand, and so expects all."""
        if not isinstance(system := self.solve_for, Eigensystem):
            return np.ones(len(alphas), bool)
        penalties = self.penalties(alphas)
        return np.asarray(_serves_to_score(penalties, system.condition(penalties), system.least_unexplained(penalties)))

    def filtered(self, alphas: Array) -> Filtered | None:
        """Return None unless there are eigenvectors, and they serve to score every alpha. No `root_factors` count."""
        if not (isinstance(system := self.solve_for, Eigensystem) and self.serves(alphas).all()):
            return None
        filters = 1 / (system.values + self.penalties(alphas)[:, None])
        axes = system.vectors.T * (self.moments.x_units > 0)  # a constant column's coefficient is exactly zero
        return Filtered(axes, system.rotated, filters, self.top, self.moments, system.product)

    def answers(self, alphas: Array) -> Ridges:
        """Take an alpha for each target. The errors are those of docs/error-bounds.md, on the unscaled matrix."""
        penalties, coef, unexplained, condition = self._in_units(alphas[:, None])
        moments, condition, penalties, norms = (
            self.moments,
            condition[:, 0],
            penalties[:, 0],
            np.linalg.norm(coef, axis=1),
        )
        rounding = _MARGIN * DOUBLE_EPSILON
        # The greatest eigenvalue is at least 1, so the condition bounds the inverse's norm too.
        error = rounding * condition * (norms / len(self.units) ** 0.5 + 1 / (1 + penalties))
        in_rss = (rounding * (1 + self.greatest * norms**2) + 2 * penalties * norms * error) / unexplained
        in_slopes = np.nan_to_num(error / np.abs(coef * self.units).max(axis=1), nan=np.inf)
        slopes, intercept = self._in_own_units(coef)
        in_intercept = _error_in_intercept(error * moments.y_units / self.top, moments.x_means / self.roots, intercept)
        worst = np.max([np.abs(in_rss), in_slopes * np.max(self.roots) / np.min(self.roots), in_intercept], axis=0)
        rss = unexplained * moments.y_units**2 * moments.weight_sum
        return Ridges(slopes, intercept, rss, condition, np.where(condition > 0, worst, np.inf))


def spectrum_of(solver: Primal | Dual) -> RowSpectrum | ColumnSpectrum | None:
    """There is none if a column is unpenalised."""
    if isinstance(solver, Dual):
        return RowSpectrum(solver)
    return ColumnSpectrum(solver) if solver.root_factors is None or solver.root_factors.all() else None


class Eigensystem:
    def __init__(self, gram: Array, cross: Array) -> None:
        small = len(gram) <= crossovers.UNTHREADED_ORDER and len(cross) > len(gram)
        self.product = times_transposed if small else product_after_eigh(len(gram))
        self.values, self.vectors = eigh(gram)
        self.rotated = self.product(cross, self.vectors.T)

    def __call__(self, alpha: Any) -> tuple[Array, Any]:
        coef = self.product(self.rotated / (self.values + alpha), self.vectors)
        return coef, self.condition(alpha)

    def condition(self, alpha: Any) -> Any:
        return self.values[-1] / (self.values[0] + alpha)

    def least_unexplained(self, alphas: Array) -> Array:
        """Return the least share among the targets at each alpha, by one product, with no coefficients formed."""
        shifted = self.values + alphas[:, None]
        explained = self.product((shifted + alphas[:, None]) / shifted**2, np.square(self.rotated))
        return np.asarray(1 - explained.max(axis=1))


def _by_cholesky(gram: Array, cross: Array) -> _Solve:
    squares = gram.diagonal().copy()

    def solve(alpha: float) -> tuple[Array, float]:
        np.fill_diagonal(gram, squares + alpha)
        # The order that `interruptibly` takes is an eigendecomposition's, and a Cholesky factor is far cheaper.
        factor = interruptibly(len(gram) // 3, lambda: kernels.Cholesky(gram))
        return (factor.solve(cross), factor.rcond**-2) if factor.inverse_norm < np.inf else (0 * cross, np.inf)

    return solve
