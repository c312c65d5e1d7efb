"""Least squares and ridge through X'X."""

from fastlinreg._kernels import kernels
from fastlinreg._passes.decision import Passes
from fastlinreg._passes.rows import Rows
from fastlinreg._solvers.solution import OVERFLOW_MESSAGE, Solution
from fastlinreg._types import Array


class Primal(Passes):
    """Solves one data set for any number of penalties."""

    def __init__(self, rows: Rows, *, centered: bool, needs_factor: bool, moments: Array | None = None) -> None:
        super().__init__(rows, centered=centered, moments=moments)
        self.needs_factor = needs_factor

    def solve(self, alpha: float, targets: Array) -> Solution:
        """Solve for those columns of y. Least squares always keeps its factor."""
        rows = self.rows
        needs_factor, sparse = self.needs_factor or alpha == 0, rows.sparse_cost is not None
        decision = kernels.Decision(rows.features, rows.width, targets, alpha, self.centered, needs_factor, sparse)
        if (fields := self._step(self._drive(decision).solution)) is None:
            raise ValueError(OVERFLOW_MESSAGE)
        return Solution(*fields)
