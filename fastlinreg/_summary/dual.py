"""Least squares and ridge through XX', for more features than rows.

With D = alpha / weights, the answer is coef = X'a, where

    (XX' + D) a + intercept = y,    sum(a) = 0 if there is an intercept.

The constraint makes any shift of a feature harmless, so features are centred as they are read.
XX' cannot be scaled column by column, so one large column can ruin it. The error is estimated, and a
doubtful answer is refined in double-double: on the Cholesky factor, or on the R of a QR of X' if that
is too inexact. What even that cannot settle goes to `row_space`.
"""

import functools
import math
from typing import NamedTuple

import numpy as np

from fastlinreg._data.matrix import DOUBLE_EPSILON
from fastlinreg._data.rows import Rows, Transposed
from fastlinreg._kernels import kernels
from fastlinreg._runtime.memory import require_memory
from fastlinreg._summary.driver import multiply, run_pass
from fastlinreg._summary.row_space import RowSpace, describe_wide
from fastlinreg._summary.solution import Solution
from fastlinreg._summary.statistics import shares_of
from fastlinreg._types import Array

_SQUARES_HELD = 5  # of rows x rows doubles
_SLOWEST_CONTRACTION = 1e-2  # the share of the error that a step of refinement may leave


class _Trial(NamedTuple):
    """Each has a leading axis for the targets."""

    dual: Array
    coef: Array
    intercept: Array


class Dual:
    """Solves one wide data set for any number of penalties."""

    def __init__(self, rows: Rows, *, centered: bool, needs_factor: bool) -> None:
        require_memory(8 * _SQUARES_HELD * rows.count**2, rows.X.shape)
        self.rows, self.centered, self.needs_factor = rows, centered, needs_factor
        self.kept, self.y, self.weights = rows.counted()
        self.shares = shares_of(self.weights)
        self.size = size = len(self.y)
        self.columns, self.raw_columns = Transposed(rows.X, self.kept, center=centered), Transposed(rows.X, self.kept)
        moments = run_pass(kernels.Pass(kernels.PassKind.MOMENTS, size, size, False), self.columns)
        *_, self.squares, self.gram = kernels.unpack_summary(moments, size, size)
        if not np.isfinite(self.squares).all():
            rows.refuse_bad_values()
        self.rounding = kernels.rounding_of_sum(rows.features)
        with np.errstate(over="ignore", invalid="ignore"):
            # Centring left XX' singular along the ones, a direction that the constraint rules out.
            self.filler = centered * self.squares.mean() / size
            self.gram += self.filler

    @functools.cached_property
    def triangle(self) -> tuple[kernels.Pass, Array]:
        """The factor pass over the features, and its result."""
        request = kernels.Pass(kernels.PassKind.FACTOR, self.size, self.size, False, shift=np.zeros(self.size))
        return request, run_pass(request, self.columns)

    @functools.cached_property
    def row_space(self) -> RowSpace:
        return RowSpace(self.rows, self.kept, self.y, self.weights, centered=self.centered)

    def solve(self, alpha: float, targets: Array) -> Solution:
        """Solve for those columns of y."""
        with np.errstate(all="ignore"):  # whatever overflows fails one of the checks
            solution = self._by_dual_system(alpha, targets)
        return solution or self.row_space.solve(alpha, targets, needs_factor=self.needs_factor)

    def _by_dual_system(self, alpha: float, targets: Array) -> Solution | None:
        y = np.ascontiguousarray(self.y[:, targets].T)
        penalty = alpha / self.weights
        diagonal = self.squares + self.filler + penalty
        extents = np.abs(y).max(axis=1)
        magnitudes = np.concatenate([diagonal, extents[extents > 0] ** 2, [self.squares.max()]])
        if not 1 / kernels.SAFE_MAGNITUDE <= magnitudes.min() <= magnitudes.max() <= kernels.SAFE_MAGNITUDE:
            return None
        np.fill_diagonal(self.gram, diagonal)
        factor = kernels.Cholesky(self.gram)
        by_qr = not self.rounding * math.sqrt(self.size) * factor.inverse_norm <= _SLOWEST_CONTRACTION
        if by_qr:
            factor = kernels.Cholesky(self._lower_by_qr(penalty), factored=True)
            if not DOUBLE_EPSILON**2 * factor.inverse_norm <= kernels.TOLERANCE:
                return None

        dual, offset = self._solve_system(factor, y)
        # A vector with no pattern, taken through the same pass, gives the size of each column.
        combined, means = self.combine(np.vstack([dual, np.cos(np.arange(1.0, self.size + 1) ** 2)]), weighted=False)
        coef, sizes = combined[:-1], np.abs(combined[-1])
        trial = _Trial(dual, coef, offset - np.einsum("tj,j->t", coef, means))
        if alpha == 0 and not self._rank_is_clear(factor, means):
            return None
        # Per standard deviation, the largest column's coefficient must be right to within this.
        finest = np.nan_to_num(np.sqrt(np.square(coef * (sizes / sizes.max())).sum(axis=1)), nan=np.inf)
        doubtful = np.flatnonzero(~self._is_accurate(factor, trial, means, y, finest))
        for start in range(0, len(doubtful), kernels.TRIALS_PER_PASS):
            batch = doubtful[start : start + kernels.TRIALS_PER_PASS]
            refined = self._refine(factor, penalty, y[batch], dual[batch], means, finest[batch])
            for values, better in zip(trial, refined, strict=True):
                values[batch] = better

        residuals = penalty * trial.dual
        record = None
        if alpha == 0:
            record = describe_wide(self._weighted_means(means), y.T, self.weights, centered=self.centered)
            record = record._replace(dual_root=self._dual_root(factor) if self.needs_factor else None)
        return Solution(
            trial.coef,
            trial.intercept,
            (residuals**2 * self.weights).sum(axis=1),
            ("dual-qr" if by_qr else "dual-cholesky") + ("+refinement" if len(doubtful) else ""),
            self.size - self.centered if alpha == 0 else self.rows.features,
            factor.rcond,
            self.size,
            record,
        )

    def _lower_by_qr(self, penalty: Array) -> Array:
        """Return L, where L L' is the system's matrix, without forming that matrix."""
        request, result = self.triangle[0], self.triangle[1].copy()
        added_rows = np.vstack([np.diag(np.sqrt(penalty)), np.full(self.size, math.sqrt(self.filler))])
        request.add(result, kernels.View([added_rows], None, np.zeros(self.size)))
        return np.ascontiguousarray(kernels.unpack_triangle(result, self.size, self.size)[0].T)

    def combine(self, dual: Array, *, weighted: bool) -> tuple[Array, Array]:
        """Return ``dual @ X`` for the centred X, and X's plain or weighted means."""
        shares = self.shares if weighted else np.full(self.size, 1 / self.size)
        products = self._combine_rows(np.vstack([dual, self.centered * shares]))
        coef, means = products[:-1], products[-1]
        coef -= np.outer(dual.sum(axis=1), means)
        return _without_rounding(coef, dual, means, DOUBLE_EPSILON), means

    def _combine_rows(self, factors: Array) -> Array:
        """Return ``factors @ X``."""
        products = np.empty((self.rows.features, len(factors)))
        multiply(self.raw_columns, np.ascontiguousarray(factors), np.zeros(len(factors)), products)
        return np.ascontiguousarray(products.T)

    def _solve_system(self, factor: kernels.Cholesky, y: Array) -> tuple[Array, Array]:
        """Return a, and the intercept for centred features."""
        if not self.centered:
            return factor.solve(y), np.zeros(len(y))
        heaviest = y[:, self.weights.argmax(), None]
        shift = heaviest + np.average(y - heaviest, axis=1, weights=self.shares, keepdims=True)
        solved = factor.solve(np.vstack([y - shift, np.ones(self.size)]))
        offset = solved[:-1].sum(axis=1) / solved[-1].sum()
        return solved[:-1] - offset[:, None] * solved[-1], shift[:, 0] + offset

    def _rank_is_clear(self, factor: kernels.Cholesky, means: Array) -> bool:
        """Tell whether the least singular value stands well above the rounding in a row of X."""
        precision, spread = self.rows.X.precision, np.sqrt(self.squares.mean(keepdims=True))
        level = spread + np.sqrt(np.square(means * (precision / precision.max())).sum())
        noise = kernels.noise_levels(precision.max(keepdims=True), spread, level)[0]
        return bool(16 * noise**2 * factor.inverse_norm < factor.unit.min() ** 2)

    def _is_accurate(self, factor: kernels.Cholesky, trial: _Trial, means: Array, y: Array, finest: Array) -> Array:
        """Estimate each target's error, as the primal decision does."""
        length = np.linalg.norm(trial.coef, axis=1)
        size = np.linalg.norm(trial.dual * factor.unit, axis=1)
        through_gram = math.sqrt(factor.inverse_norm) * size
        lever = math.sqrt(np.square(means).sum())
        through_means = lever * np.linalg.norm(trial.dual, axis=1)  # X'a is formed from the uncentred columns
        error = self.rounding * np.maximum(np.maximum(through_gram, through_means), length / factor.rcond**2)
        offset_error = self.centered * self.rounding * size * factor.unit.min()
        return np.asarray(
            (error * math.sqrt(self.size) <= kernels.TOLERANCE * length)
            & (error <= kernels.TOLERANCE * finest)
            & (error * lever <= kernels.TOLERANCE * np.abs(trial.intercept))
            & (offset_error <= kernels.TOLERANCE * np.maximum(np.abs(trial.intercept), 1e-2 * y.std(axis=1)))
        )

    def _refine(
        self, factor: kernels.Cholesky, penalty: Array, y: Array, dual: Array, means: Array, finest: Array
    ) -> _Trial:
        """Iterate with a in two parts, high and low, and X X'a in double-double from the stored values."""
        count, size = dual.shape
        coef, low, last_step = np.empty((count, self.rows.features)), np.zeros_like(dual), np.full(count, np.inf)
        while True:
            if self.centered:
                low -= _exact_sum(np.hstack([dual, low]))[:, None] / size
            fits = np.zeros((count, 2, size + 1))
            fits[:, 0, :size], fits[:, 1, :size] = -dual, -low
            no_response = np.full(count, -1, np.intp)
            request = kernels.Pass(kernels.PassKind.GRADIENT, size, size, False, responses=no_response, fits=fits)
            fitted = run_pass(request, self.raw_columns, coef).reshape(count, 2, size + 2)[..., :size]

            terms = np.stack([y, -fitted[:, 0], -fitted[:, 1], -penalty * dual, np.zeros_like(y)], axis=-1)
            intercept = _exact_sum(terms[:, self.weights.argmax()]) if self.centered else np.zeros(count)
            terms[..., -1] = -intercept[:, None]
            shortfall = _exact_sum(terms)
            correction, offset = self._solve_system(factor, shortfall)
            step = np.abs(((shortfall - offset[:, None]) * correction).sum(axis=1))  # >= |change in coef|^2
            # The factor rcond protects the small coefficient of a large column.
            scale = np.fmin(np.minimum(np.square(coef).sum(axis=1), finest**2), intercept**2 / np.square(means).sum())
            going = (step > (kernels.TOLERANCE * factor.rcond / 10) ** 2 * scale) & (step < last_step / 4)
            if not going.any():
                return _Trial(dual, _without_rounding(coef, dual, means, DOUBLE_EPSILON**2), intercept + offset)
            last_step = np.where(going, step, 0)
            low += correction
            dual, low = dual + low, _exact_sum(np.stack([dual, low, -(dual + low)], axis=-1))

    def _weighted_means(self, plain_means: Array) -> Array:
        if not self.centered or self.rows.weights is None:
            return plain_means
        return np.asarray(self._combine_rows(self.shares[None])[0])

    def _dual_root(self, factor: kernels.Cholesky) -> Array:
        """Any L with L L' = XX' has X's singular values, and keeps them under centring and weighting."""
        accurate = self.rounding * factor.inverse_norm <= kernels.FACTOR_ACCURACY
        lower = factor.lower() if accurate else self._lower_by_qr(np.zeros(self.size))
        if self.centered:
            lower = lower - np.einsum("i,ij->j", self.shares, lower)
        return np.asarray(lower * np.sqrt(self.shares)[:, None])


def _without_rounding(coef: Array, dual: Array, means: Array, epsilon: float) -> Array:
    """Zero what is only the rounding of mean * sum(a), so that a constant feature gets exactly zero."""
    return np.where(np.abs(coef) <= 2 * epsilon * np.outer(np.abs(dual).sum(axis=1), np.abs(means)), 0.0, coef)


def _exact_sum(terms: Array) -> Array:
    """Sum over the last axis, with one rounding."""
    return np.reshape([math.fsum(row) for row in terms.reshape(-1, terms.shape[-1]).tolist()], terms.shape[:-1])
