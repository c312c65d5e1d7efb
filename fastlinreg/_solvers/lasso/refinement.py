"""The elastic net from float32 moments, refined by a float64 pass.

Descent solves the problem with the inexact Gram matrix. The pass gives the true gradient there, and the correlations
are changed so that the inexact problem has that gradient too. When descent goes on, the matrix's error then acts only
on the short way that is left, and is bounded like any other rounding (see `doubt`).
"""

import numpy as np

from fastlinreg._data.matrix import DOUBLE_EPSILON
from fastlinreg._kernels import kernels
from fastlinreg._passes.rows import Rows
from fastlinreg._runtime import crossovers
from fastlinreg._solvers.lasso.doubt import CONVERGED, DOUBTFUL, STALLED, SWEEPS
from fastlinreg._solvers.lasso.engine import Path
from fastlinreg._solvers.lasso.gram_path import GramPath
from fastlinreg._solvers.lasso.optimality import GRAM_ROUNDING
from fastlinreg._solvers.lasso.review import Review
from fastlinreg._solvers.products import times
from fastlinreg._types import Array

METHOD = "gram-descent-float32+refinement"

_MOST_PASSES = 2  # a second is seldom needed, and a third would cost as much as float64 moments
_MOST_QUICK_ROUNDING, _QUICK_SHARE = 1e-11, 1e-4  # the second is of `tol`; with more, the pass needs double-double
_MOST_RSS_SHARE = 1e-3  # of the objective, by which descent's own rss may be wrong; it only scales the gap and `tol`


def suits_single(rows: Rows, alphas: Array) -> bool:
    """A pass for each alpha of a path would cost more than float32 saves."""
    one_answer = rows.targets == len(alphas) == 1 and alphas[0] > 0
    plain = rows.gains_by_float32 and not rows.omit_nan
    large = rows.count * kernels.moments_cost(rows.features, 1) >= crossovers.LEAST_REFINED_WORK
    tall = rows.count >= 2 * rows.features >= 2 * crossovers.LEAST_REFINED_FEATURES
    return bool(one_answer and plain and large and tall)


def solve_and_refine(
    rows: Rows, solver: GramPath, alphas: Array, start: Array | None, *, centered: bool
) -> Path | None:
    """Return None unless the answer is certified as one from float64 moments would be."""
    moments, settings, path = solver.moments, solver.settings, solver.solve(alphas, start)
    if not (_is_finished(path) and moments.y_units[0]):
        return None
    to_standard, sweeps = moments.x_units / solver.y_unit, path.evidence[0, SWEEPS]
    for _ in range(_MOST_PASSES):
        coef = path.coef[0] * to_standard
        gradient, rss, rounding = _true_gradient(rows, solver, path, centered=centered)
        fitted, chosen = times(moments.gram, coef), np.flatnonzero(coef)
        solver.correlation = gradient + fitted
        objective = rss / 2 + alphas[0] * np.vecdot(solver.penalties[0, chosen], np.abs(coef[chosen]))
        if not abs(1 - np.vecdot(coef, 2 * gradient + fitted) - rss) <= _MOST_RSS_SHARE * objective:
            return None
        if not _is_finished(path := solver.solve(alphas, path.coef[0])):
            return None
        sweeps = min(sweeps + path.evidence[0, SWEEPS], settings.max_iter)
        path.evidence[0, [SWEEPS, DOUBTFUL]] = sweeps, 1
        moved = np.abs(path.coef[0] * to_standard - coef).sum() / (1 + np.abs(coef).sum())
        rounding += 2 * moments.single_rounding * moved
        if Review(rows, moments, settings, rounding, centered=centered).certify(path, alphas, solver):
            return path
    return None


def _is_finished(path: Path) -> bool:
    return bool(path.evidence[0, CONVERGED] and path.evidence[0, DOUBTFUL] != STALLED and np.isfinite(path.coef).all())


def _true_gradient(rows: Rows, solver: GramPath, path: Path, *, centered: bool) -> tuple[Array, float, float]:
    """Return the gradient and rss in standard units, and the gradient's rounding, as `GRAM_ROUNDING` counts it."""
    moments, features = solver.moments, rows.features
    inverse_units = np.where(moments.x_units > 0, 1 / moments.x_units, 0)
    level = max(1.0, np.abs(moments.x_means * inverse_units).max(), abs(solver.y_mean) / solver.y_unit)
    # In plain float64 the pass works on the uncentred columns, and sums each row's terms in one chain.
    rounding = GRAM_ROUNDING * level * (1 + features / 32) ** 0.5
    if not (quick := rounding <= min(_MOST_QUICK_ROUNDING, _QUICK_SHARE * solver.settings.tol)):
        rounding = GRAM_ROUNDING * (1 + level * level * DOUBLE_EPSILON)
    fit = np.zeros((2, features + 1))
    fit[0, :features], fit[0, features] = path.coef[0], path.intercept[0]
    request = kernels.Pass(
        kernels.PassKind.GRADIENT, features, rows.width, centered, responses=np.array([features]), fits=fit, quick=quick
    )
    sums = rows.run(request).reshape(2, -1).sum(axis=0) / moments.weight_sum
    mean = sums[features] * centered
    gradient = (sums[:features] - moments.x_means * mean) * inverse_units / solver.y_unit
    return gradient, float((sums[-1] - mean * mean) / solver.y_unit**2), rounding
