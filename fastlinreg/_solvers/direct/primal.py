"""Least squares and ridge through X'X."""

from fastlinreg._kernels import kernels
from fastlinreg._kernels.results import Solution
from fastlinreg._passes.decision import Passes
from fastlinreg._passes.driver import lender_for
from fastlinreg._passes.rows import Rows
from fastlinreg._passes.source import Source
from fastlinreg._solvers.solution import OVERFLOW_MESSAGE
from fastlinreg._types import Array


class Primal(Passes):
    """Solves one data set for any number of penalties."""

    root_factors: Array | None = None  # each feature's penalty is alpha times the square of its entry

    def __init__(
        self,
        rows: Source,
        *,
        centered: bool,
        needs_factor: bool,
        moments: Array | None = None,
        tolerance: float = kernels.TOLERANCE,
    ) -> None:
        """`tolerance` is the relative error that the answers may have."""
        super().__init__(rows, centered=centered, moments=moments)
        self.needs_factor, self.tolerance = needs_factor, tolerance

    def solve(self, alpha: float, targets: Array, single_tolerance: float = 0.0) -> Solution:
        """Solve for those columns of y. Least squares always keeps its factor.

        With a `single_tolerance` for the answer, float32 moments are tried first.
        """
        rows = self.rows
        decision = kernels.PrimalDecision(
            rows.features,
            rows.width,
            centered=self.centered,
            chosen=targets,
            alpha=alpha,
            needs_factor=self.needs_factor or alpha == 0,
            sparse=rows.sparse_cost is not None,
            single_tolerance=single_tolerance,
            tolerance=self.tolerance,
            has_dense_rows=isinstance(rows, Rows) and rows.sparse_cost is None,
            root_factors=self.root_factors,
            lender=lender_for(self.order),
        )
        if (solution := self.step(self.decided(decision).solution)) is None:
            raise ValueError(OVERFLOW_MESSAGE)
        return solution

    def unrefined(self) -> Primal:
        """Return a solver that stops at QR's first refinement. It shares whatever passes this one has run."""
        rough = _Unrefined(self.rows, centered=self.centered, needs_factor=True)
        rough.shared, rough.root_factors = self.shared, self.root_factors
        return rough


class _Unrefined(Primal):
    def decided(self, decision: kernels.PrimalDecision) -> kernels.PrimalDecision:
        self.drive(decision, barred=kernels.PassKind.FACTOR)  # Cholesky may ask for gradients before it gives up
        self.drive(decision, barred=kernels.PassKind.GRADIENT)
        return decision
