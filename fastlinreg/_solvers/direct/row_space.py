"""The last resort for wide data: reduce it to a tall problem.

Both the ridge and the minimum-norm answer lie in the row space of X. With an orthonormal basis Q of
it, they are Q times the answer for the features X Q, which the primal form can scale and refine.
Unlike every other route, this one holds copies of X.
"""

from dataclasses import replace

import numpy as np
import scipy.linalg

from fastlinreg._data.matrix import DOUBLE_EPSILON
from fastlinreg._kernels import kernels
from fastlinreg._kernels.results import Solution
from fastlinreg._passes.rows import Rows
from fastlinreg._passes.statistics import root_mean_squares
from fastlinreg._runtime.memory import require_memory
from fastlinreg._solvers.direct.primal import Primal
from fastlinreg._solvers.solution import OVERFLOW_MESSAGE
from fastlinreg._types import Array

_COPIES_HELD = 7
_ROUNDINGS_LEFT = 4  # a row may stray from the others' span by this many of its own roundings


class RowSpace:
    """Wide data of any rank and units."""

    def __init__(self, rows: Rows, kept: Array | slice, y: Array, weights: Array, *, centered: bool) -> None:
        require_memory(8 * _COPIES_HELD * len(y) * rows.features, rows.X.shape, rows.coding)
        self.y, self.weights, self.centered, self.precision = y, weights, centered, rows.X.precision
        self.X, self.means = kernels.center(rows.X.dense()[kept], weights, centered=centered)
        self.reductions: dict[bool, tuple[Array, Array]] = {}

    def reduction(self, *, penalised: bool) -> tuple[Array, Array]:
        """Return Q and X Q."""
        if penalised not in self.reductions:
            # With a penalty the stored numbers define one answer, so their own rounding does not count.
            basis = None if penalised or self.precision.max() <= DOUBLE_EPSILON else self._narrow_basis()
            if basis is None:
                basis = self._find_basis(np.minimum(self.precision, DOUBLE_EPSILON) * (not penalised))
            self.reductions[penalised] = basis, self.X @ basis
        return self.reductions[penalised]

    @np.errstate(all="ignore")
    def _narrow_basis(self) -> Array | None:
        """Return the basis that a narrow dtype's rounding allows, or None if that may have dropped data.

        Wide data leaves no residual by which y could judge a direction. So the rank must be plainly low, and what
        is dropped must look like rounding in every row and column. Medians keep a sentinel from hiding the rest.
        """
        basis = self._find_basis(self.precision)
        if not basis.any() or 2 * basis.shape[1] > len(self.X):
            return None
        features = np.column_stack([self.X @ basis, np.full(len(self.X), float(self.centered))])
        span = np.linalg.qr(features[:, np.abs(features).max(axis=0) > 0]).Q
        dropped, roundings = np.abs(self.X - span @ (span.T @ self.X)), np.abs(self.X + self.means) * self.precision
        by_row, typical = np.linalg.norm(roundings, axis=1), np.median(dropped, axis=0)
        in_rows = np.linalg.norm(dropped, axis=1) <= _ROUNDINGS_LEFT * np.maximum(by_row, np.median(by_row))
        in_columns = typical <= _ROUNDINGS_LEFT * np.median(roundings, axis=0)
        beside_spread = typical <= np.median(np.abs(self.X - np.median(self.X, axis=0)), axis=0) / 8
        return basis if in_rows.all() and in_columns.all() and beside_spread.all() else None

    def solve(self, alpha: float, targets: Array, *, needs_factor: bool) -> Solution:
        basis, features = self.reduction(penalised=alpha > 0)
        y = self.y[:, targets]
        reduced = Primal(Rows(features, y, self.weights), centered=self.centered, needs_factor=False)
        inner = reduced.solve(alpha, np.arange(len(targets)))
        with np.errstate(all="ignore"):
            coef = inner.coef @ basis.T
            intercept = inner.intercept - coef @ self.means
        if not np.isfinite(intercept).all():
            raise ValueError(OVERFLOW_MESSAGE)
        record = inner.record and inner.factor._replace(
            root=np.empty((0, len(self.means))),
            basis=np.empty(0, np.intp),
            projections=np.empty((len(targets), 0)),
            x_means=self.means,
            dual_root=inner.factor.root if needs_factor else None,
        )
        rank, rounds = inner.rank if alpha == 0 else len(self.means), self._may_round(coef, intercept, y, inner.rss)
        return replace(
            inner, coef=coef, intercept=intercept, method="row-space", rank=rank, record=record, may_round=rounds
        )

    @np.errstate(all="ignore")
    def _may_round(self, coef: Array, intercept: Array, y: Array, rss: Array | float) -> bool:
        y, y_means = kernels.center(y, self.weights)
        x_rms, y_spreads = (
            np.hypot(root_mean_squares(self.X, self.weights), self.means),
            root_mean_squares(y, self.weights),
        )
        return kernels.may_round(coef, intercept, x_rms, y_means, y_spreads, np.sqrt(rss / self.weights.sum()))

    def _find_basis(self, precision: Array) -> Array:
        """Return an orthonormal basis of the row space: (features, rank), or one zero column at rank 0."""
        # Weights do not change the row space, so the rank is judged without them.
        spread = root_mean_squares(self.X, np.ones(len(self.X)))
        noise = kernels.noise_levels(precision, spread, np.hypot(spread, self.means))
        live = np.flatnonzero(spread > noise)
        if not len(live):
            return np.zeros((len(spread), 1))
        columns = np.ascontiguousarray(self.X.T[live] / spread[live, None]) / np.sqrt(len(self.X))
        order, combinations = kernels.find_dependencies(columns, noise[live] / spread[live], np.log(spread[live]))
        live, rank = live[order], combinations.shape[1]

        # Each feature in terms of the basis columns, in the caller's units, where rows may differ in size
        # by any factor. Elimination, largest first, and then a triangular solve keep each row accurate
        # relative to its own size. Forming Q from Householder reflectors would not.
        spanning = np.vstack([np.eye(rank), combinations]) * (spread[live, None] / spread.max())
        largest_first = np.argsort(-np.abs(spanning).max(axis=0))
        lower = scipy.linalg.lu(spanning[:, largest_first], permute_l=True, overwrite_a=True, check_finite=False)[0]
        basis = np.zeros((len(spread), rank))
        basis[live] = scipy.linalg.solve_triangular(np.linalg.qr(lower, mode="r"), lower.T, trans="T").T
        return basis
