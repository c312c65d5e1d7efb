"""Least squares and ridge by the primal or the dual form, with one penalty for each target."""

from typing import cast

import numpy as np

from fastlinreg._passes.rows import Rows
from fastlinreg._passes.tallied import Condensed
from fastlinreg._solvers.direct.dual import Dual
from fastlinreg._solvers.direct.primal import Primal
from fastlinreg._solvers.direct.wide_tally import solve_wide_tally
from fastlinreg._solvers.route import Route, choose_route
from fastlinreg._solvers.solution import Solution
from fastlinreg._types import Array


def _distinct(alphas: Array | float) -> list[float]:
    return [alphas] if isinstance(alphas, float) else sorted(set(alphas.tolist()))


def solve_direct(
    rows: Rows, alphas: Array | float, *, centered: bool, needs_factor: bool = False, keep_moments: bool = False
) -> Solution:
    """With several penalties, the evidence is that of the smallest, and no factor is kept.

    `needs_factor` asks a least-squares solve for its singular values even if it is wide.
    """
    distinct = _distinct(alphas)
    if len(distinct) == 1 and (small := rows.solve_at_once(distinct[0], centered, keep_moments, needs_factor)):
        return Solution(*small)
    route = choose_route(rows, "direct", penalised=distinct != [0])
    if route is Route.WIDE_TALLY and (
        wide := solve_wide_tally(cast(Condensed, rows).filled_tally(), centered=centered)
    ):
        return shaped_like_y(wide, rows)
    solver = (Dual if route is Route.DUAL else Primal)(rows, centered=centered, needs_factor=needs_factor)
    solution = solve_each(solver, alphas)
    if keep_moments and isinstance(solver, Primal) and solver.scale is None:
        return solution._replace(moments=solver.moments)
    return solution


def solve_each(solver: Primal | Dual, alphas: Array | float) -> Solution:
    rows, distinct = solver.rows, _distinct(alphas)
    if len(distinct) == 1:
        return shaped_like_y(solver.solve(distinct[0], np.arange(rows.targets)), rows)

    coef, intercept, rss = np.empty((rows.targets, rows.features)), np.empty(rows.targets), np.empty(rows.targets)
    may_round = True
    for alpha in reversed(distinct):
        targets = np.flatnonzero(alphas == alpha)
        solution = solver.solve(alpha, targets)
        coef[targets], intercept[targets], rss[targets] = solution[:3]
        may_round &= solution.may_round
    return solution._replace(coef=coef, intercept=intercept, rss=rss, record=None, may_round=may_round)


def shaped_like_y(solution: Solution, rows: Rows) -> Solution:
    """Drop the targets' axis if y was a vector."""
    if not rows.y.is_vector:
        return solution
    coef, intercept, rss = map(np.asarray, solution[:3])
    return Solution(coef[0], intercept.item(), rss.item(), *solution[3:])
