"""Huber regression with a jointly estimated scale (Owen, 2007). It minimises, as scikit-learn does,

    sum(weight * (scale + scale * H(residual / scale)))  +  alpha |coef|^2,

where H(z) is z^2 up to epsilon, and 2 epsilon |z| - epsilon^2 beyond. The scale is minimised exactly, and each
step is then a reweighted ridge fit, which cannot raise the objective. Anderson extrapolation speeds those up.
They are slow if the scale nearly vanishes, as with few rows for each column, so an interior point method takes over.
"""

import math
from typing import NamedTuple

import numpy as np

from fastlinreg._data.matrix import DOUBLE_EPSILON
from fastlinreg._passes.rows import Rows
from fastlinreg._runtime.warn import warn_not_converged
from fastlinreg._solvers.products import times
from fastlinreg._solvers.robust.interior import interior_points
from fastlinreg._solvers.robust.objective import Objective, Point, sketched
from fastlinreg._types import Array

_HISTORY = 5  # Anderson extrapolation mixes the differences of this many steps.
_RCOND = 1e-12  # Those differences can be nearly dependent, so their Gram matrix is truncated here.
_USUAL_STEPS = 15  # If reweighting has not converged by then, the interior point method takes over.
_VANISHED, _VANISHED_BESIDE_MEAN = 1e-2, 1e-7  # It also does if the scale is below these shares of median, mean error.
_EXTREME = 1e6  # A y this many median deviations from the median is clipped at first.


class HuberSolution(NamedTuple):
    coef: Array
    intercept: float
    scale: float
    outliers: Array
    n_iter: int


@np.errstate(all="ignore")  # a trial point may overflow, and is then not taken
def huber(
    rows: Rows, *, epsilon: float, alpha: float, centered: bool, tol: float, max_iter: int, start: Array | None
) -> HuberSolution:
    """Stop once a step moves the fitted values by less than `tol` times the scale.

    An extreme y, such as a fill value of 1e30, would round the rest away. The optimum depends only on the sign of an
    outlier's residual, so such values are first clipped. That is exact if they stay outliers on their side.
    """
    kept, counted, counted_weights = rows.counted()
    y, weights = counted[:, 0], None if rows.weights is None else counted_weights
    if not isinstance(kept, slice):
        y, weights = np.full(rows.count, y[0]), np.zeros(rows.count)  # what an absent row holds must not matter
        y[kept], weights[kept] = counted[:, 0], counted_weights

    some = counted[sketched(rows.count), 0]
    middle = np.median(some)
    reach = _EXTREME * (np.median(np.abs(some - middle)) or abs(middle) or 1)
    extreme = np.flatnonzero((np.abs(y - middle) > reach) & (weights is None or weights > 0))
    for target in [y.clip(middle - reach, middle + reach), y] if len(extreme) else [y]:
        problem = Objective(rows.X, target, weights, epsilon, alpha, centered)
        point, n_iter, converged = _minimize(problem, tol, max_iter, start)
        if target is y:
            break
        if (-problem.residuals(point.parameters)[extreme] * np.sign(y[extreme] - middle) > epsilon * point.scale).all():
            break
    if not converged:
        warn_not_converged(f"HuberRegressor did not converge in {max_iter} steps. Raise max_iter.")
    errors = point.errors
    if not isinstance(kept, slice):
        given = np.where(problem.weights > 0, 0, problem.y - rows.y.dense()[:, 0]) / problem.unit
        errors = np.abs(problem.residuals(point.parameters) + given)
    coef, intercept = point.parameters[:-1], point.parameters[-1]
    return HuberSolution(coef, intercept, point.scale * problem.unit, errors > epsilon * point.scale, n_iter)


def _minimize(problem: Objective, tol: float, max_iter: int, start: Array | None) -> tuple[Point, int, bool]:
    """Return the best point, the steps taken, and whether they converged."""
    point, n_iter, settled = _reweight(problem, tol, min(max_iter, _USUAL_STEPS), start)
    some = point.errors[sketched(len(point.errors))]
    if settled and point.scale >= max(_VANISHED * np.median(some), _VANISHED_BESIDE_MEAN * some.mean()):
        return point, n_iter, True
    for parameters in interior_points(problem, point, tol):
        n_iter += 1
        if n_iter > max_iter:
            return point, max_iter, False
        point = min(point, problem.point(parameters, point.scale), key=lambda each: each.objective)
    return point, n_iter, True


def _reweight(problem: Objective, tol: float, steps: int, start: Array | None) -> tuple[Point, int, bool]:
    point = problem.point(problem.start() if start is None else start, 1.0)
    history: list[tuple[Array, Array]] = []  # each step's end, and its move of the sketched residuals
    for n_iter in range(1, steps + 1):
        stepped = problem.point(problem.step(point), point.scale)
        history = [*history[-_HISTORY:], (stepped.parameters, stepped.sketch - point.sketch)]
        move = math.sqrt(np.square(history[-1][1]).mean() * len(point.errors) / problem.total)
        stalled = stepped.objective >= point.objective * (1 - DOUBLE_EPSILON)
        if stalled or max(move, abs(stepped.scale - point.scale)) <= tol * stepped.scale:
            return stepped, n_iter, True
        point, direction = stepped, stepped.parameters - point.parameters
        if len(history) > 1:
            ends, moves = (np.diff(values, axis=0) for values in zip(*history, strict=True))
            mix = np.linalg.lstsq(np.einsum("ai,bi->ab", moves, moves), times(moves, history[-1][1]), _RCOND)[0]
            extrapolated = problem.point(stepped.parameters - mix @ ends, stepped.scale)
            improved = extrapolated.objective < stepped.objective
            point = extrapolated if improved else _extend_step(problem, stepped, direction)
    return point, steps, False


def _extend_step(problem: Objective, point: Point, direction: Array) -> Point:
    """Continue along the direction, doubling the step for as long as the objective falls."""
    while (further := problem.point(point.parameters + direction, point.scale)).objective < point.objective:
        point, direction = further, 2 * direction
    return point
