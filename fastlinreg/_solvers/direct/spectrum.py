"""Ridge at many alphas from one Gram matrix, where that is accurate; otherwise by a solve for each."""

from collections.abc import Callable, Iterator
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from fastlinreg._data.matrix import DOUBLE_EPSILON
from fastlinreg._kernels import kernels
from fastlinreg._passes.algebra import eigh, interruptibly, product_after_eigh
from fastlinreg._passes.driver import times_transposed
from fastlinreg._passes.rows import Rows
from fastlinreg._passes.source import Source
from fastlinreg._runtime import crossovers
from fastlinreg._solvers.direct.dual import Dual
from fastlinreg._solvers.direct.primal import Primal
from fastlinreg._types import Array

_VALUES_AT_ONCE = 1 << 20  # limits the coefficients of a batch of alphas to 8 MiB
ERROR_ALLOWED = 1e-10  # in the coefficients, which then serve only to score an alpha
_MARGIN = 10  # on an estimated error that must keep the promise
_SAFE_TRACE = 1e200  # within this factor of 1, the eigenvalues are far from overflow and underflow

# Returns the (targets, features) solution for a penalty, or a column of them, and the condition number of its system.
_Solve: TypeAlias = Callable[[Any], tuple[Array, Any]]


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
        coef, intercept = self.solve(alphas)
        rss = np.square(self.rotated.T * (alphas[:, None] / (self.values + alphas[:, None]))).sum(axis=1)
        along_one = error * np.linalg.norm(coef, axis=1) / len(self.values) ** 0.5
        worst = np.maximum(error, _error_in_intercept(along_one, self.x_means, intercept))
        return Ridges(coef, intercept, rss, self.error_at(alphas) / DOUBLE_EPSILON, worst)

    def solve(self, alphas: Array) -> tuple[Array, Array]:
        """Return (..., targets, features) and (..., targets). The last axis has one alpha, or one for each target."""
        assert self.values is not None
        rotated = self.rotated.T / (self.values + alphas[..., None])
        dual = self.product(rotated.reshape(-1, len(self.values)), self.vectors) * self.roots
        coef, self.x_means = self.dual.weighted_combination(dual)
        coef = coef.reshape(*rotated.shape[:-1], -1)
        return coef, self.y_means - np.einsum("...j,j", coef, self.x_means)


def serves_to_score(penalty: Any, condition: Any, unexplained: Any) -> Any:
    """The smaller the residual, the less error it takes to change the score."""
    error = DOUBLE_EPSILON * condition
    return (error >= 0) & (error <= ERROR_ALLOWED) & (error**2 <= ERROR_ALLOWED**1.5 * unexplained) & (penalty < np.inf)


class ColumnSpectrum:
    """X'X in units of its largest column, as eigenvectors or else to be factored for each alpha."""

    def __init__(self, solver: Primal, *, by_cholesky: bool = False) -> None:
        self.moments = moments = solver.correlations()
        self.nobs = moments.nobs
        self.roots = 1.0 if solver.root_factors is None else solver.root_factors
        self.top = (moments.x_units / self.roots).max() or 1.0
        self.units = units = moments.x_units / self.roots / self.top
        gram, self.cross = moments.gram * units * units[:, None], moments.cross * units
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
        return self._in_own_units(coef) if serves_to_score(penalty, condition, unexplained.min()) else None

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


def cholesky_is_cheaper(rows: Source, alphas: Array) -> bool:
    """A target's solve is counted as 3 / features of a factor."""
    factors = len(alphas) * (1 + 3 * rows.targets / rows.features)
    return rows.features > crossovers.UNTHREADED_ORDER and factors <= crossovers.MOST_CHOLESKY_FACTORS


def suits_pool(rows: Rows, alphas: Array) -> bool:
    """Tell whether `ridge_models` leaves BLAS's threads alone on these rows' moments."""
    return rows.features <= crossovers.UNTHREADED_ORDER or cholesky_is_cheaper(rows, alphas)


def ridge_models(
    solver: Primal | Dual, alphas: Array, spectrum: ColumnSpectrum | None = None
) -> Iterator[tuple[Array, Array]]:
    """Yield (models, targets, features) and (models, targets), for a few alphas at a time."""
    rows, everyone = solver.rows, np.arange(solver.rows.targets)
    step = max(1, _VALUES_AT_ONCE // (rows.targets * rows.features))
    if isinstance(solver, Dual):
        quick = _by_rows(RowSpectrum(solver), alphas, step)
    else:
        quick = map(
            (spectrum or ColumnSpectrum(solver, by_cholesky=cholesky_is_cheaper(rows, alphas))).for_scoring, alphas
        )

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


class Eigensystem:
    def __init__(self, gram: Array, cross: Array) -> None:
        small = len(gram) <= crossovers.UNTHREADED_ORDER and len(cross) > len(gram)
        self.product = times_transposed if small else product_after_eigh(len(gram))
        self.values, self.vectors = eigh(gram)
        self.rotated = self.product(cross, self.vectors.T)

    def __call__(self, alpha: Any) -> tuple[Array, Any]:
        coef = self.product(self.rotated / (self.values + alpha), self.vectors)
        return coef, self.values[-1] / (self.values[0] + alpha)


def _by_cholesky(gram: Array, cross: Array) -> _Solve:
    squares = gram.diagonal().copy()

    def solve(alpha: float) -> tuple[Array, float]:
        np.fill_diagonal(gram, squares + alpha)
        # The order that `interruptibly` takes is an eigendecomposition's, and a Cholesky factor is far cheaper.
        factor = interruptibly(len(gram) // 3, lambda: kernels.Cholesky(gram))
        return (factor.solve(cross), factor.rcond**-2) if factor.inverse_norm < np.inf else (0 * cross, np.inf)

    return solve
