"""Least squares and ridge through XX', for more features than rows (see src_cython/dual/).

What the dual decision cannot settle goes to `row_space`.
"""

import functools

import numpy as np

from fastlinreg._kernels import kernels
from fastlinreg._kernels.results import Moments, Solution
from fastlinreg._passes.decision import SQUARES_HELD, Driver
from fastlinreg._passes.driver import lender_for, run_pass
from fastlinreg._passes.rows import Rows
from fastlinreg._passes.views import SparseTransposed, Transposed
from fastlinreg._runtime.memory import require_memory
from fastlinreg._solvers.direct.row_space import RowSpace
from fastlinreg._types import Array


class Dual(Driver):
    """Solves one wide data set for any number of penalties."""

    def __init__(self, rows: Rows, *, centered: bool, needs_factor: bool, tolerance: float = kernels.TOLERANCE) -> None:
        require_memory(8 * SQUARES_HELD * rows.count**2, rows.X.shape, rows.coding)
        self.rows, self.centered, self.needs_factor, self.tolerance = rows, centered, needs_factor, tolerance
        self.kept, self.y, self.weights = rows.counted()
        self.size = len(self.y)
        self.profile: Array | None = None
        self.columns = (
            Transposed(rows.X, self.kept) if rows.sparse is None else SparseTransposed(rows.sparse, self.kept)
        )
        super().__init__(functools.partial(run_pass, source=self.columns), self.size)

    @functools.cached_property
    def summary(self) -> Moments:
        """Of XX', whose features may each have been shifted."""
        self._decide(0.0, np.arange(0), 0.0)
        return kernels.unpack_summary(self.moments, self.size, self.size)

    @functools.cached_property
    def row_space(self) -> RowSpace:
        return RowSpace(self.rows, self.kept, self.y, self.weights, centered=self.centered)

    def solve(self, alpha: float, targets: Array, single_tolerance: float = 0.0) -> Solution:
        """As for `Primal`."""
        if (decision := self._decide(alpha, targets, single_tolerance)).status == kernels.Status.SOLVED:
            return decision.solution()
        return self.row_space.solve(alpha, targets, needs_factor=self.needs_factor)

    def solve_by_cholesky(self, alpha: float) -> Solution | None:
        """Return None rather than take a step that would fill in a sparse X."""
        decision = self._decide(alpha, np.arange(self.rows.targets), 0.0, kernels.PassKind.FACTOR)
        return decision.solution() if decision.status == kernels.Status.SOLVED else None

    def _decide(
        self, alpha: float, targets: Array, single_tolerance: float, barred: kernels.PassKind | None = None
    ) -> kernels.DualDecision:
        decision = kernels.DualDecision(
            np.ascontiguousarray(self.y.T[targets]),
            self.weights,
            self.rows.X.precision,
            self.profile,
            alpha=alpha,
            centered=self.centered,
            needs_factor=self.needs_factor,
            sparse=self.columns.sparse_cost is not None,
            single_tolerance=single_tolerance,
            tolerance=self.tolerance,
            lender=lender_for(self.size),
        )
        self.drive(decision, barred)
        if self.profile is None and not np.isfinite(decision.profile).all():
            self.rows.refuse_bad_values()
        self.profile = decision.profile
        return decision

    def weighted_combination(self, dual: Array) -> tuple[Array, Array]:
        """Return ``dual @ X`` for the centred X, and X's weighted means."""
        vectors = np.ascontiguousarray(np.vstack([dual, self.centered * kernels.shares_of(self.weights)]))
        products = np.empty((len(vectors), self.rows.features))
        self.run(kernels.Pass(kernels.PassKind.MULTIPLY, self.size, self.size, False, fits=vectors, outputs=products))
        kernels.center_combinations(products, vectors[:-1])
        return products[:-1], products[-1]
