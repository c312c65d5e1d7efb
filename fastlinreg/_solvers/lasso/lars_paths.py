"""The LARS path of each target, in the caller's units: from the Gram matrix, or again on the accurate factor."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from fastlinreg._data.matrix import DOUBLE_EPSILON
from fastlinreg._kernels.results import Solution
from fastlinreg._passes.rounding import in_float32, may_round, sizes_in
from fastlinreg._passes.rows import Rows
from fastlinreg._runtime import crossovers
from fastlinreg._runtime.warn import warn_not_converged
from fastlinreg._solvers.direct.primal import Primal
from fastlinreg._solvers.lasso.columns import Columns
from fastlinreg._solvers.lasso.elastic_net import is_given, moments_of, suits_gram
from fastlinreg._solvers.lasso.given_gram import GIVEN_ROUNDING
from fastlinreg._solvers.lasso.lars import Knots, least_angle
from fastlinreg._solvers.lasso.on_root import least_angle_on_root
from fastlinreg._solvers.lasso.roots import WholeRoots, WideRoots
from fastlinreg._solvers.lasso.tableau import Root
from fastlinreg._solvers.route import is_wide, solve_direct, solve_each
from fastlinreg._solvers.units import ALPHA_RANGE_MESSAGE, MOST_ALPHA, in_own_units, refuse_overflow
from fastlinreg._types import Array

_END_MISMATCH = 1e-9  # in standard units: a coefficient further from least squares was missed by the path


class LarsPath(NamedTuple):
    """One target's, in the caller's units and dtype."""

    alphas: Array  # of every knot; only the last if the path was not kept
    active: list[int]
    coef: Array  # (features, alphas)
    intercept: float  # at the last knot
    steps: int


@np.errstate(all="ignore")  # a constant column's penalty is infinite
def lars_paths(
    rows: Rows,
    *,
    centered: bool,
    precompute: Any,
    least_alpha: float,
    max_steps: int,
    lasso: bool,
    positive: bool,
    eps: float,
    keep_path: bool,
) -> list[LarsPath]:
    """Return a path for each target."""
    gram: Array | Callable[[Array], Array]
    roots: WholeRoots | WideRoots
    primal, moments, rounding = None, None, GIVEN_ROUNDING if is_given(precompute) else DOUBLE_EPSILON
    if is_given(precompute) or suits_gram(rows):
        if not is_given(precompute) and rows.count * rows.width > crossovers.LEAST_KEPT_VALUES and not is_wide(rows):
            primal = Primal(rows, centered=centered, needs_factor=False)  # keeps the moments for the path's end
            precompute = primal.correlations()
        moments = moments_of(rows, precompute, centered=centered)
        roots, gram, cross = WholeRoots(rows, moments, centered=centered), moments.gram, moments.cross
        means, units, y_means, y_units, nobs = roots.means, roots.units, moments.y_means, moments.y_units, moments.nobs
    else:
        columns = Columns(rows, centered=centered)
        roots = WideRoots(columns)
        means, units, y_means, y_units, nobs = roots.means, roots.units, columns.y_means, columns.y_units, columns.count

        def correlate(vectors: Array) -> Array:
            return np.ascontiguousarray(np.where(units > 0, columns.correlate(vectors).T / units, 0))

        gram, cross = lambda features: correlate(columns.dense(features)), correlate(columns.y)
        # Those products are with the uncentred X, and carry the rounding of its means.
        rounding = DOUBLE_EPSILON * float(np.abs(means / units).max(initial=1, where=units > 0))

    solved: list[Solution] = []

    def least_squares() -> Solution:
        if not solved:
            solved.append(solve_each(primal, 0.0) if primal else solve_direct(rows, 0.0, centered=centered))
        return solved[0]

    paths, top = [], units.max() or 1
    l1 = top / units
    unreachable = units[l1 > MOST_ALPHA].max(initial=0) if l1[l1.argmax()] > MOST_ALPHA else 0.0
    for target, y_unit in enumerate(np.where(y_units > 0, y_units, 1)):
        # In standard units alpha is in units of y, and of the largest column, so that l1 is 1 or more.
        last_alpha = least_alpha / unit if 0 < (unit := top * y_unit) < np.inf else least_alpha / top / y_unit
        rule: dict[str, Any] = {"least_alpha": last_alpha, "max_steps": max_steps, "lasso": lasso, "positive": positive}
        rule["least_pivot"] = eps if eps > DOUBLE_EPSILON else 0.0
        most_active = min(rows.features, nobs - centered)
        knots = least_angle(
            gram, cross[target], l1, most_active=most_active, rounding=rounding, keep_path=keep_path, **rule
        )
        has_end = least_alpha == 0 and not positive and nobs > rows.features  # the path ends at least squares
        may_hide = knots.may_hide and y_units[target] > 0
        if knots.doubtful or (may_hide and not (has_end and len(knots.active) == least_squares().rank)):
            knots = _on_root(roots, target, l1, knots, rule)
        coef, active = in_own_units(knots.coef, units, y_unit), knots.active
        alphas, intercept = knots.alphas * min(top, y_unit) * max(top, y_unit), y_means[target] - coef[-1] @ means
        if ended := knots.alphas[-1] == last_alpha:
            alphas[-1] = least_alpha
        # A column whose units are too far below the largest cannot enter, even where it should.
        incomplete = ended and unreachable > 0 and unreachable * y_units[target] >= least_alpha
        if ended and has_end and active:
            # The Gram matrix has squared the condition number, so the end is taken from the direct solver.
            free = least_squares()
            end = np.reshape(free.coef, (rows.targets, -1))[target]
            missed = np.flatnonzero(np.abs(end - coef[-1]) * units > _END_MISMATCH * y_unit).tolist()
            full_rank = free.rank == np.count_nonzero(units)
            if full_rank and (len(active) == free.rank or (missed and len(active) < free.rank)):
                coef[-1], intercept = end, np.ravel(free.intercept)[target]
                active = active + [feature for feature in missed if feature not in active]
                incomplete = False
        if incomplete:
            raise ValueError(ALPHA_RANGE_MESSAGE)
        refuse_overflow(intercept)
        paths.append(LarsPath(alphas if keep_path else alphas[-1:], active, coef.T, intercept, len(alphas) - 1))
    if not rows.X.is_float32:
        return paths
    ends, intercepts = np.array([path.coef[:, -1] for path in paths]), [path.intercept for path in paths]
    return list(map(_in_float32, paths)) if may_round(rows, ends, intercepts, moments and sizes_in(moments)) else paths


def _in_float32(path: LarsPath) -> LarsPath:
    coef, intercept = in_float32(path.coef, path.intercept)
    return path._replace(alphas=path.alphas.astype(coef.dtype), coef=coef, intercept=intercept)


def _on_root(roots: WholeRoots | WideRoots, target: int, l1: Array, rough: Knots, rule: dict[str, Any]) -> Knots:
    """Follow the path again, on the accurate factor."""

    def solve(root: Root, features: Array) -> Knots:
        return least_angle_on_root(root, l1[features], **rule)

    if (found := roots.solve(target, solve, np.array(rough.active, np.int64), l1, rule["positive"])) is None:
        warn_not_converged("The path may be inexact: the columns are nearly dependent, and too many to factor.")
        return rough
    features, knots = found
    coef = np.zeros((len(knots.alphas), len(l1)))
    coef[:, features] = knots.coef
    return knots._replace(coef=coef, active=features[knots.active].tolist())
