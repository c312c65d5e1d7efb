"""The factor as QR left it.

Refinement moves a factor's projections by up to epsilon times its condition number, so that they give the exact
unconstrained answer. Bounds usually leave a far better conditioned problem, for which that move would be the error.
"""

from fastlinreg._kernels.results import Factor, Solution
from fastlinreg._solvers.direct.primal import Primal
from fastlinreg._types import Array

_LEAST_RCOND = 1e-4  # Above this, the move is within the accuracy that is promised of any factor.


def was_moved(free: Solution) -> bool:
    return free.method == "qr+refinement" and free.rcond < _LEAST_RCOND


def unrefined_factor(free: Solution, primal: Primal, alpha: float, targets: Array) -> Factor:
    rough = primal.unrefined().solve(alpha, targets)
    return (rough if rough.method == "qr" and rough.rank == free.rank else free).factor
