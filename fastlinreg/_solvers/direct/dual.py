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

import numpy as np

from fastlinreg._data.matrix import DOUBLE_EPSILON
from fastlinreg._kernels import kernels
from fastlinreg._passes.driver import multiply, run_pass
from fastlinreg._passes.rows import Rows, Transposed
from fastlinreg._runtime.memory import require_memory
from fastlinreg._solvers.direct.row_space import RowSpace
from fastlinreg._solvers.solution import Factor, Solution
from fastlinreg._types import Array

_SQUARES_HELD = 5  # of rows x rows doubles


class Dual:
    """Solves one wide data set for any number of penalties."""

    def __init__(self, rows: Rows, *, centered: bool, needs_factor: bool) -> None:
        require_memory(8 * _SQUARES_HELD * rows.count**2, rows.X.shape)
        self.rows, self.centered, self.needs_factor = rows, centered, needs_factor
        self.kept, self.y, self.weights = rows.counted()
        self.size = size = len(self.y)
        self.columns, self.raw_columns = Transposed(rows.X, self.kept, center=centered), Transposed(rows.X, self.kept)
        moments = run_pass(kernels.Pass(kernels.PassKind.MOMENTS, size, size, False), self.columns)
        self.system = kernels.DualSystem(moments, self.weights, rows.features, centered)
        if not np.isfinite(self.system.squares).all():
            rows.refuse_bad_values()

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
        y, system = np.ascontiguousarray(self.y[:, targets].T), self.system
        if (factor := system.factor(alpha, y)) is None:
            return None
        if by_qr := not system.can_refine(factor):
            factor = kernels.Cholesky(self._lower_by_qr(alpha / self.weights), factored=True)
            if not DOUBLE_EPSILON**2 * factor.inverse_norm <= kernels.TOLERANCE:
                return None

        if (found := system.answer(factor, alpha, y, self.rows.X.precision, self._products, self._run)) is None:
            return None
        coef, intercept, rss, refined, fields, may_round = found
        record = fields and Factor(*fields)._replace(dual_root=self._dual_root(factor) if self.needs_factor else None)
        return Solution(
            coef,
            intercept,
            rss,
            ("dual-qr" if by_qr else "dual-cholesky") + "+refinement" * refined,
            self.size - self.centered if alpha == 0 else self.rows.features,
            factor.rcond,
            self.size,
            record,
            may_round,
        )

    def _lower_by_qr(self, penalty: Array) -> Array:
        """Return L, where L L' is the system's matrix, without forming that matrix."""
        request, result = self.triangle[0], self.triangle[1].copy()
        added_rows = np.vstack([np.diag(np.sqrt(penalty)), np.full(self.size, math.sqrt(self.system.deflation))])
        request.add(result, kernels.View([added_rows], None, np.zeros(self.size)))
        return np.ascontiguousarray(kernels.unpack_triangle(result, self.size, self.size)[0].T)

    def weighted_combination(self, dual: Array) -> tuple[Array, Array]:
        """Return ``dual @ X`` for the centred X, and X's weighted means."""
        products = self._products(np.vstack([dual, self.centered * self.system.shares]))
        return kernels.centered_products(products, np.ascontiguousarray(dual))

    def _products(self, factors: Array) -> Array:
        """Return ``X.T @ factors.T``."""
        products = np.empty((self.rows.features, len(factors)))
        multiply(self.raw_columns, np.ascontiguousarray(factors), np.zeros(len(factors)), products)
        return products

    def _run(self, request: kernels.Pass, residuals: Array) -> Array:
        return run_pass(request, self.raw_columns, residuals)

    def _dual_root(self, factor: kernels.Cholesky) -> Array:
        accurate = self.system.has_accurate_root(factor)
        return self.system.root(factor.lower() if accurate else self._lower_by_qr(np.zeros(self.size)))
