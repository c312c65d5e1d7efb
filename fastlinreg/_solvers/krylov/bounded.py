"""Least squares and ridge with coefficients of zero or more, without a Gram matrix (after Moré and Toraldo, 1991).

Each round runs conjugate gradients on the coefficients that are free to move, and then searches along that step,
projected onto the bounds. So many coefficients can join or leave the support at once.

A small gradient does not bound the error where columns nearly depend on each other. So unless the penalty does, the
support is then solved for as an unconstrained problem, and changed until no coefficient would join it or leave it.
"""

import numpy as np

from fastlinreg._data.matrix import DOUBLE_EPSILON
from fastlinreg._solvers.krylov.iteration import Equations, Iteration
from fastlinreg._solvers.krylov.preconditioner import Preconditioner
from fastlinreg._solvers.krylov.steps import NormalSystem
from fastlinreg._solvers.products import dot
from fastlinreg._types import Array

_SETTLED = 1e-12  # Without `tol`, the rounds end once the gradient has fallen to this share of the first.
_EXACT = 1e-7  # A fit counts as exact if its residual is below this share of y.
_FORCING = 0.1  # A round reduces the gradient by this factor, and by one more for each full step just before it.
_FIRST_BUDGET = 20  # Runs of CG stay this short while the support is still changing.
_SUFFICIENT = 0.1  # Armijo's condition: a move must gain this share of what its slope predicts.
_MOST_HALVINGS = 10  # After these, the line search goes straight to the first bound.
_MOST_SUPPORTS = 100  # Each support costs a whole solve, so the search gives up after this many.
_PAST_BOUND = 1 + 4 * DOUBLE_EPSILON  # A step to a bound is lengthened by this, so rounding cannot leave it short.


class BoundedIteration(Iteration):
    """`tol` is for the gradient of the coefficients that may move, and `max_iter` for all the rounds together."""

    usual_iterations = 30_000  # This is more than an unbounded solve gets, as it is shared among several.

    def solve(self, target: int, alpha: float) -> tuple[Array, float]:
        coef, rss = super().solve(target, alpha)
        return np.maximum(coef, 0), rss  # Coefficients with a stiff penalty were computed without their bounds.

    def _minimize(self, target: int, penalty: Array) -> Array:
        coef, scales = np.zeros(self.features), self.live / np.sqrt(1 + penalty)
        whole = NormalSystem(self.operator, penalty, Preconditioner(scales))
        downhill = self.operator.gradient(coef, target).vector
        y_rounding = self.operator.roundings[self.features + target]
        enough = max(_SETTLED if self.tol is None else self.tol, whole.rounding, y_rounding) * whole.size(downhill)
        # Without `tol`, half of the iterations are kept for the solves on the support.
        most = -(-self.max_iter // 2) if self.tol is None else self.max_iter
        support, blocked, forcing, budget = coef > 0, False, _FORCING, _FIRST_BUDGET
        while whole.size(downhill * (movable := support | (downhill > 0))) > enough and self.n_iter < most:
            # No column joins until a step ends clear of the bounds, or the same ones could join and leave for ever.
            free = support if blocked and whole.size(downhill * support) > enough else movable
            aim = max(enough / 2, forcing * whole.size(downhill * free))
            system = NormalSystem(self.operator, penalty, Preconditioner(scales * free))
            step, used, _ = system.run_until("cg", downhill, aim, min(budget, most - self.n_iter))
            self.n_iter += used
            move = self._search(coef, step, downhill, penalty)
            if move is None:  # Projection has turned the step uphill, which cannot happen to steepest descent.
                direction = downhill * movable * scales**2
                length = dot(downhill, direction) / self._objective(direction, penalty)
                move = self._search(coef, length * direction, downhill, penalty)
            if move is None:
                break  # rounding is all that is left
            coef, blocked = coef + move, not np.array_equal(move, step)
            support = coef > 0
            # Long runs pay only while their steps are taken whole.
            forcing = _FORCING if blocked else forcing * _FORCING
            budget = max(_FIRST_BUDGET, used // 2) if blocked else max(budget, 2 * used)
            downhill = self.operator.gradient(coef, target).vector - penalty * coef
        if self.tol is not None:
            self.converged = whole.size(downhill * movable) <= enough
            return coef
        is_wide = np.count_nonzero(self.live) > self.operator.nobs
        if penalty[self.live].min() > 0:
            # The objective is strongly convex, so this gradient bounds the error as a residual does.
            weights = np.sqrt(1 + 1 / np.where(self.live, penalty, np.inf))
            problem = Equations(whole, whole, weights)
            rounding = self.operator.rounding_of(coef) + y_rounding + whole.rounding * weights.max()
            if problem.energy(downhill * movable) + rounding <= self._allowed_energy(problem, coef):
                return coef
        elif is_wide and self.operator.gradient(coef, target).mean_square <= _EXACT**2:
            return coef  # Wide data can have many exact fits, and this is one of them.
        coef, self.converged = self._settle(coef, target, penalty)
        return coef

    def _settle(self, coef: Array, target: int, penalty: Array) -> tuple[Array, bool]:
        """Lawson and Hanson's method, with any number of columns joining at once. Also tell whether it ended."""
        free, tried = coef > 0, set()
        for _ in range(_MOST_SUPPORTS):
            best, energy = coef, 0.0
            if free.any():
                problem = self._problem(penalty, free, least_norm=bool(penalty.any()))
                # Steps never change the start's null component, which must be zero under a penalty.
                start = 0 * coef if penalty.any() and problem.is_singular else coef
                best, used, solved = self._refine(problem, target, start, self.max_iter - self.n_iter)
                self.n_iter, energy = self.n_iter + used, self._allowed_energy(problem, best)
                if not solved:
                    move = self._search(coef, best - coef, self._downhill(coef, target, penalty), penalty)
                    return coef if move is None else coef + move, False
            if (negative := best < -self._allowed_errors(best) / 2).any():
                if (negative & (coef == 0)).any():
                    free = free & ~(negative & (coef == 0))
                    continue
                move = self._search(coef, best - coef, self._downhill(coef, target, penalty), penalty)
                if move is None:  # the slope is lost in rounding, but the objective falls all the way to `best`
                    length = (coef[negative] / (coef - best)[negative]).min() * _PAST_BOUND
                    move = np.maximum((best - coef) * length, -coef)
                coef = coef + move
                free = coef > 0
                continue
            coef, downhill = np.maximum(best, 0), self._downhill(best, target, penalty)
            # The sign of a gradient within its error is not known. A solve shows whether that coefficient rises.
            uncertainty = energy + self.operator.rounding_of(best) + self.operator.roundings[: self.features]
            held = self.live & ~free
            certain = (held & (downhill > uncertainty)).any()
            joining = held & (downhill > (uncertainty if certain else -uncertainty))
            free = (coef > 0) | joining
            if not joining.any() or (key := np.packbits(free).tobytes()) in tried:
                return coef, not certain
            tried.add(key)
        return coef, False

    def _downhill(self, coef: Array, target: int, penalty: Array) -> Array:
        gradient = self.operator.exact_gradient(coef, 0 * coef, target)
        assert gradient is not None, "an operator's entries cannot be read, so it takes no bounds"
        return np.asarray(gradient - penalty * coef)

    def _search(self, coef: Array, step: Array, downhill: Array, penalty: Array) -> Array | None:
        """Return a move that lowers the objective enough, if there is one. The shortest tried just meets a bound."""
        falling = (step < 0) & (coef > 0)
        first_bound = (coef[falling] / -step[falling]).min(initial=1.0) * _PAST_BOUND
        lengths = 0.5 ** np.arange(_MOST_HALVINGS)
        for length in [*lengths[lengths > first_bound], min(first_bound, 1.0)]:
            move = np.maximum(step * length, -coef)
            slope = dot(downhill, move)
            if slope > 0 and self._objective(move, penalty) / 2 <= (1 - _SUFFICIENT) * slope:
                return np.asarray(move)
        return None
