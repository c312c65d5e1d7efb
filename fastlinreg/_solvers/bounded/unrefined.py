"""The factor as QR left it.

Refinement moves a factor's projections by up to epsilon times its condition number, so that they give the exact
unconstrained answer. Bounds usually leave a far better conditioned problem, for which that move would be the error.
"""

from fastlinreg._kernels import kernels
from fastlinreg._kernels.results import Factor, Solution
from fastlinreg._solvers.direct.primal import Primal
from fastlinreg._types import Array

_LEAST_RCOND = 1e-4  # Above this, the move is within the accuracy that is promised of any factor.


class _Unrefined(Primal):
    def decided(self, decision: kernels.PrimalDecision) -> kernels.PrimalDecision:
        self.drive(decision, barred=kernels.PassKind.FACTOR)  # Cholesky may ask for gradients before it gives up
        self.drive(decision, barred=kernels.PassKind.GRADIENT)
        return decision


def was_moved(free: Solution) -> bool:
    return free.method == "qr+refinement" and free.rcond < _LEAST_RCOND


def unrefined_factor(free: Solution, primal: Primal, alpha: float, targets: Array) -> Factor:
    """Solve again as far as the first refinement, on whatever passes `primal` has run already."""
    again = _Unrefined(primal.rows, centered=primal.centered, needs_factor=True)
    again.shared, again.root_factors = primal.shared, primal.root_factors
    rough = again.solve(alpha, targets)
    return (rough if rough.method == "qr" and rough.rank == free.rank else free).factor
