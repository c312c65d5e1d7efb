"""Conjugate gradients on several right-hand sides at once, preconditioned by the diagonal."""

from collections.abc import Callable

import numpy as np

from fastlinreg._kernels import kernels
from fastlinreg._solvers.units import divide_or_zero
from fastlinreg._types import Array

_LEAST_GRACE = 8  # The rate of convergence is not judged on fewer steps than this,
_GRACE_SHARE = 1 / 8  # nor on less of the budget, because a few small eigenvalues stall the residual for a while.


def column_norms(table: Array, weights: Array | None = None) -> Array:
    """With a weight for each row's square."""
    return np.sqrt(kernels.column_dots(table, table, weights))


@np.errstate(all="ignore")
def conjugate_gradients(
    times: Callable[[Array], Array], diagonal: Array, sides: Array, limits: Array, most_steps: int
) -> tuple[Array, bool]:
    """Return a solution for each column of `sides`, and whether they all converged.

    A column is done once sqrt(sum(residual**2 / diagonal)) is within its limit. It then stays as it is, because further
    steps on a singular matrix would amplify rounding. An unknown with a diagonal of zero is held at zero.
    The iteration gives up as soon as a column falls behind the steady rate that would finish in `most_steps`.
    """
    weights, residuals = divide_or_zero(1, diagonal), np.array(sides, np.float64, order="C")
    solution, directions = np.zeros((2, *residuals.shape))
    first = least = squares = kernels.column_dots(residuals, residuals, weights)
    wanted, turns = np.square(limits), np.zeros(len(first))
    grace = max(_LEAST_GRACE, _GRACE_SHARE * most_steps)
    for step in range(most_steps):
        if not (active := squares > wanted).any():
            break
        if step > grace and (least > first * (wanted / first) ** ((step - grace) / (most_steps - grace)))[active].any():
            break
        kernels.turn_columns(directions, turns, residuals, weights)
        images = np.ascontiguousarray(times(directions), np.float64)
        curvatures = kernels.column_dots(directions, images)
        if not (curvatures[active] > 0).all():
            break
        lengths = np.where(active, squares / curvatures, 0)
        kernels.advance_columns(solution, lengths, directions)
        kernels.advance_columns(residuals, -lengths, images)
        before, squares = squares, kernels.column_dots(residuals, residuals, weights)
        turns, least = np.where(active, squares / before, 0), np.minimum(least, squares)
    return solution, bool((squares <= wanted).all())
