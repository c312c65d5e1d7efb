"""Least squares and ridge with coefficients of zero or more, without a Gram matrix (after Moré and Toraldo, 1991).

Each round runs conjugate gradients on the coefficients that are free to move, and then searches along that step,
bent at the bounds. So many coefficients can join or leave the support at once.
"""

import numpy as np

from fastlinreg._data.matrix import DOUBLE_EPSILON
from fastlinreg._solvers.krylov import RESIDUAL, Iteration
from fastlinreg._solvers.products import dot, norm
from fastlinreg._types import Array

_ROUGH = 0.1  # of the gradient: what the first rounds leave. Each step that ends clear of the bounds leaves less
_FIRST_BUDGET = 20
_SUFFICIENT = 0.1  # of the fall that the slope promises
_MOST_HALVINGS = 10


class BoundedIteration(Iteration):
    free: Array | None = None  # the coefficients that products are restricted to

    def solve(self, target: int, alpha: float) -> tuple[Array, float]:
        coef, rss = super().solve(target, alpha)
        return np.maximum(coef, 0), rss  # those that followed from the residual

    def _gradient(self, coef: Array, target: int | None = None) -> tuple[Array, float]:
        gradient, mean_square = super()._gradient(coef, target)
        return gradient if self.free is None else gradient * self.free, mean_square

    def _minimize(self, target: int, penalty: Array, *, penalised: bool) -> Array:
        coef, diagonal, roots = np.zeros(self.features), 1 + penalty, np.sqrt(1 + penalty)
        downhill = self._gradient(coef, target)[0]
        enough = max(RESIDUAL / 10, self.operator.rounding) * norm(downhill / roots)
        support, blocked, roughness, budget = coef > 0, False, _ROUGH, _FIRST_BUDGET
        while norm(downhill / roots * (movable := support | (downhill > 0))) > enough:
            if self.n_iter >= self.max_iter:
                self.converged = False
                break
            # None joins until a step ends clear of the bounds, or the same ones would join and leave for ever.
            free = support if blocked and norm(downhill / roots * support) > enough else movable
            self.free, aim = free, max(enough / 2, roughness * norm(downhill / roots * free))
            step, used, _ = self._descend(downhill * free, penalty, diagonal, aim, budget)
            self.free, self.n_iter = None, self.n_iter + used
            move = self._search(coef, step, downhill, penalty)
            if move is None:  # the bounds have bent the step uphill, which they cannot do to the gradient's
                direction = downhill * movable / diagonal
                length = dot(downhill, direction) / self._curvature(direction, penalty)
                move = self._search(coef, length * direction, downhill, penalty)
            if move is None:
                break  # rounding is all that is left
            coef, blocked = coef + move, not np.array_equal(move, step)
            support = coef > 0
            # Long runs pay only while their steps are taken whole.
            roughness, budget = (
                (_ROUGH, max(_FIRST_BUDGET, used // 2)) if blocked else (roughness * _ROUGH, max(budget, 2 * used))
            )
            downhill = self._gradient(coef, target)[0] - penalty * coef
        return coef

    def _curvature(self, move: Array, penalty: Array) -> float:
        return self._gradient(move)[1] + dot(penalty * move, move)

    def _search(self, coef: Array, step: Array, downhill: Array, penalty: Array) -> Array | None:
        """Return a move that lowers the objective enough, if there is one. The shortest tried just meets a bound."""
        falling = (step < 0) & (coef > 0)
        first_bound = (coef[falling] / -step[falling]).min(initial=1.0) * (1 + 4 * DOUBLE_EPSILON)
        lengths = 0.5 ** np.arange(_MOST_HALVINGS)
        for length in [*lengths[lengths > first_bound], min(first_bound, 1.0)]:
            move = np.maximum(step * length, -coef)
            slope = dot(downhill, move)
            if slope > 0 and self._curvature(move, penalty) / 2 <= (1 - _SUFFICIENT) * slope:
                return np.asarray(move)
        return None
