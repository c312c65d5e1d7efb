"""Least squares and ridge through XX', for more features than rows (see src_cython/dual/).

What the dual decision cannot settle goes to `row_space`.
"""

import functools

import numpy as np

from fastlinreg._kernels import kernels
from fastlinreg._kernels.results import Solution
from fastlinreg._passes.decision import SQUARES_HELD, Driver
from fastlinreg._passes.driver import run_pass
from fastlinreg._passes.rows import Rows
from fastlinreg._passes.views import Transposed
from fastlinreg._runtime.memory import require_memory
from fastlinreg._solvers.direct.row_space import RowSpace
from fastlinreg._types import Array


class Dual(Driver):
    """Solves one wide data set for any number of penalties."""

    def __init__(self, rows: Rows, *, centered: bool, needs_factor: bool) -> None:
        require_memory(8 * SQUARES_HELD * rows.count**2, rows.X.shape)
        self.rows, self.centered, self.needs_factor = rows, centered, needs_factor
        self.kept, self.y, self.weights = rows.counted()
        self.size = size = len(self.y)
        super().__init__(functools.partial(run_pass, source=Transposed(rows.X, self.kept)), size)
        request = kernels.Pass(kernels.PassKind.MOMENTS, size, size, False, center_each_row=centered)
        self.summary = kernels.unpack_summary(self.result_of(request), size, size)  # of XX'
        if not np.isfinite(self.summary.squares).all():
            rows.refuse_bad_values()

    @functools.cached_property
    def row_space(self) -> RowSpace:
        return RowSpace(self.rows, self.kept, self.y, self.weights, centered=self.centered)

    def solve(self, alpha: float, targets: Array) -> Solution:
        """Solve for those columns of y."""
        y, precision = np.ascontiguousarray(self.y.T[targets]), self.rows.X.precision
        decision = kernels.DualDecision(
            y, self.weights, precision, alpha=alpha, centered=self.centered, needs_factor=self.needs_factor
        )
        if self.drive(decision) == kernels.Status.SOLVED:
            return decision.solution()
        return self.row_space.solve(alpha, targets, needs_factor=self.needs_factor)

    def weighted_combination(self, dual: Array) -> tuple[Array, Array]:
        """Return ``dual @ X`` for the centred X, and X's weighted means."""
        vectors = np.ascontiguousarray(np.vstack([dual, self.centered * kernels.shares_of(self.weights)]))
        products = np.empty((len(vectors), self.rows.features))
        self.run(kernels.Pass(kernels.PassKind.MULTIPLY, self.size, self.size, False, fits=vectors, outputs=products))
        kernels.center_combinations(products, vectors[:-1])
        return products[:-1], products[-1]
