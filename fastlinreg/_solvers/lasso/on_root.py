"""The elastic net and LARS on a root of [X y], for problems whose Gram matrix has lost the digits. See `tableau`.

With the members' signs fixed, the optimum has R'(fitted - R coef) = l1 * signs. So the residual's upper part is
shrinkage = inverse(R') (l1 * signs), and its lower part is the least-squares residual. The gradient comes from those
two, and never from the coefficients, which may be huge and cancel.
"""

from typing import NamedTuple

import numpy as np

from fastlinreg._solvers.lasso.lars import Knots
from fastlinreg._solvers.lasso.optimality import bounded_part
from fastlinreg._solvers.lasso.tableau import ROUNDING, Root, Tableau
from fastlinreg._solvers.products import dot, norm
from fastlinreg._types import Array

_CLEAR_PIVOT = 0.1  # a starting column with a larger squared pivot is independent, without the costlier test
_ENTRIES_PER_COLUMN = 20  # a guard only: about one is usual


class ActiveSet:
    """Osborne, Presnell and Turlach's method (2000). Each step lowers the objective, and the last is exact."""

    def __init__(self, root: Root, l2: Array, positive: bool, start: Array) -> None:
        self.tableau, self.l2, self.positive = Tableau(root, l2), l2, positive
        self.coef, self.signs = np.zeros(len(start)), np.sign(start)
        for column in np.flatnonzero(start).tolist():
            if self.tableau.pivot(column) > _CLEAR_PIVOT or self.tableau.combination(column) is None:
                self.tableau.add(column)
                self.coef[column] = start[column]

    def solve(self, l1: Array) -> float:
        """Move `coef` to the optimum, and return a bound on what rounding has left of the gap."""
        tableau, tried = self.tableau, set[tuple[int, int]]()
        while True:
            shrinkage = self._minimise_on_members(l1)
            upper, lower, left = tableau.products(shrinkage)
            rounding = ROUNDING * (norm(shrinkage) + left[-1] * (left[:-1] > 0))
            state = hash(np.sort((1 + tableau.members) * self.signs[tableau.members]).tobytes())
            excess = bounded_part(upper + lower, self.positive) - l1
            excess[tableau.members] = -np.inf
            near = np.flatnonzero(excess + rounding > 0)
            for column in near[np.argsort(-excess[near])].tolist():
                if (weights := tableau.combination(column)) is not None:  # the members span it
                    lower[column], left[column] = 0, 0
                    rounding[column] = ROUNDING * norm(shrinkage) * (1 + norm(weights))
                    excess[column] = bounded_part(upper[column], self.positive) - l1[column]
                # Rounding could lead back to the same members, so no entry is tried twice.
                may_try = (state, column) not in tried and len(tried) < _ENTRIES_PER_COLUMN * len(l1)
                noise = ROUNDING * norm(shrinkage) + (0 if weights is None else rounding[column])
                if excess[column] > noise and may_try:
                    tried.add((state, column))
                    self.signs[column] = np.sign(upper[column] + lower[column])
                    self._enter(column, weights, l1)
                    break
            else:
                residual = np.hypot(norm(shrinkage), left[-1])
                return self._gap(l1, near, excess[near], rounding[near], left[near], residual)

    def _minimise_on_members(self, l1: Array) -> Array:
        """Keep the members' signs, and drop any whose coefficient reaches zero on the way. Return the shrinkage."""
        tableau = self.tableau
        while True:
            members, shrinkage = tableau.members, tableau.shrinkage(l1, self.signs)
            best = tableau.solve(tableau.fitted - shrinkage)
            if self._move_until_zero(best - self.coef[members], 1.0, l1) is None:
                self.coef[members] = best
                return shrinkage

    def _move_until_zero(self, step: Array, most: float, l1: Array) -> float | None:
        """Drop the member that the step first takes to zero, and return the length. If none, do not move."""
        members = self.tableau.members
        falling = (self.signs[members] * step < 0) & (self.positive | (l1[members] > 0))
        lengths = np.where(falling, np.maximum(-self.coef[members] / step, 0), np.inf)
        if not (length := float(lengths.min(initial=np.inf))) < most:
            return None
        self.coef[members] += length * step
        self.coef[members[lengths.argmin()]] = 0
        self.tableau.drop(int(lengths.argmin()))
        return length

    def _enter(self, column: int, weights: Array | None, l1: Array) -> None:
        """If the members span the column, exchange it for one of them, which keeps the fit and lowers the penalty."""
        if weights is not None:
            weights[np.abs(weights) <= ROUNDING * norm(weights)] = 0
            if (length := self._move_until_zero(-self.signs[column] * weights, np.inf, l1)) is None:
                return
            self.coef[column] = self.signs[column] * length
        self.tableau.add(column)

    def _gap(self, l1: Array, near: Array, excess: Array, rounding: Array, left: Array, residual: float) -> float:
        """The answer is exact for columns perturbed by rounding, so the gap is of second order in that perturbation.

        `near` lists the non-members whose gradients may reach l1. For each, `excess` is how far it exceeds l1, and
        `left` is the column's norm after projecting out the members.
        """
        size, members = np.abs(self.coef), self.tableau.members
        # The columns' noise includes the rounding of their means, and so that of the intercept.
        shift = ROUNDING * (1 + residual * self.tableau.inverse_norm()) + dot(size, self.tableau.noise)
        excess = np.maximum(np.where(left > 0, excess + rounding, excess - rounding), 0)
        share, l1_term = excess / l1[near], dot(l1[members], size[members])
        by_shrinking = share * l1_term + (share * residual) ** 2
        gains = np.fmin(np.square(excess / left), by_shrinking)[excess > 0]
        return shift**2 + min(float(gains.sum()), residual**2 / 2 + l1_term)


class RootPath(NamedTuple):
    alphas: Array
    coef: Array  # (alphas, features), in standard units
    gaps: Array


def descend_on_root(root: Root, penalties: Array, alphas: Array, positive: bool, start: Array) -> RootPath:
    """Return the coefficients and the gap at each alpha. `penalties` holds l1 and l2 at an alpha of 1."""
    path, gaps, solver = np.empty((len(alphas), len(start))), np.empty(len(alphas)), None
    for a, alpha in enumerate(alphas):
        l1, l2 = np.where(penalties > 0, alpha * penalties, 0)
        l1[l2 == np.inf], l2[l2 == np.inf] = np.inf, 0
        if solver is None or l2.any():
            solver = ActiveSet(root, l2, positive, np.where(l1 < np.inf, path[a - 1] if a else start, 0))
        gaps[a], path[a] = solver.solve(l1), solver.coef
    return RootPath(alphas, path, gaps)


def least_angle_on_root(
    root: Root, l1: Array, *, least_alpha: float, max_steps: int, lasso: bool, positive: bool, least_pivot: float
) -> Knots:
    """As `least_angle`. Between knots the gradient is lower + alpha * upper, and coef is free - alpha * slope."""
    tableau, signs, alpha = Tableau(root, np.zeros(len(l1))), np.zeros(len(l1)), np.inf
    alphas: list[float] = []
    path: list[Array] = []
    while True:
        members, shrinkage = tableau.members, tableau.shrinkage(l1, signs)
        upper, lower, left = tableau.products(shrinkage)
        free, slope = tableau.solve(tableau.fitted), tableau.solve(shrinkage)
        reach, slack = bounded_part(lower, positive), l1 - np.sign(lower) * upper
        may_enter = reach > ROUNDING * (left[-1] * (left[:-1] > 0) + left[:-1])
        entries = np.where(may_enter, np.minimum(reach / np.maximum(slack, 0), alpha), 0)
        column = int(entries.argmax())
        while entries[column] > least_alpha and tableau.combination(column, least_pivot) is not None:
            entries[column] = 0
            column = int(entries.argmax())
        crosses = lasso & (signs[members] * free < 0)
        exits = np.where(crosses, np.where(free * slope > 0, np.minimum(free / slope, alpha), alpha), 0)
        leaves = exits.max(initial=0) > max(entries[column], least_alpha)
        alpha = max(float(exits.max() if leaves else entries[column]), least_alpha)
        if leaves:  # a knot is solved on the smaller of its two sets, which is the better conditioned
            tableau.drop(int(exits.argmax()))
            members, shrinkage = tableau.members, tableau.shrinkage(l1, signs)
        coef = np.zeros(len(l1))
        coef[members] = tableau.solve(tableau.fitted - alpha * shrinkage)
        alphas.append(alpha)
        path.append(coef)
        if alpha == least_alpha or len(alphas) > max_steps:
            return Knots(np.array(alphas), np.array(path), members.tolist(), doubtful=False)
        if not leaves:
            tableau.add(column)
            signs[column] = np.sign(lower[column])
