"""Least squares and ridge with coefficients of zero or more, without a Gram matrix (after Moré and Toraldo, 1991).

Each round runs conjugate gradients on the coefficients that are free to move, and then searches along that step,
bent at the bounds. So many coefficients can join or leave the support at once.
"""

import numpy as np

from fastlinreg._solvers.krylov import RESIDUAL, Iteration
from fastlinreg._solvers.products import dot, norm
from fastlinreg._types import Array

_ROUGH = 0.1  # of the gradient: what a round leaves while the support still changes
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
        before, budget = coef < 0, _FIRST_BUDGET
        while (size := norm(downhill / roots * (free := (coef > 0) | (downhill > 0)))) > enough:
            if self.n_iter >= self.max_iter:
                self.converged = False
                break
            aim = max(enough / 2, size * (_ROUGH**4 if np.array_equal(free, before) else _ROUGH))
            self.free = before = free
            step, used, _ = self._descend(downhill * free, penalty, diagonal, aim, budget)
            self.free, self.n_iter = None, self.n_iter + used
            moved, whole = self._search(coef, step, downhill, penalty)
            if moved is None:  # the bounds have bent the step uphill, which they cannot do to the gradient's
                direction = downhill * free / diagonal
                length = dot(downhill, direction) / self._curvature(direction, penalty)
                moved, _ = self._search(coef, length * direction, downhill, penalty, 6 * _MOST_HALVINGS)
            if moved is None:
                break  # rounding is all that is left
            # Long runs pay only while their steps are taken whole.
            coef, budget = moved, max(budget, 2 * used) if whole else max(_FIRST_BUDGET // 4, used // 2)
            downhill = self._gradient(coef, target)[0] - penalty * coef
        return coef

    def _curvature(self, move: Array, penalty: Array) -> float:
        return self._gradient(move)[1] + dot(penalty * move, move)

    def _search(
        self, coef: Array, step: Array, downhill: Array, penalty: Array, halvings: int = _MOST_HALVINGS
    ) -> tuple[Array | None, bool]:
        """Return a point that is enough lower, if there is one, and whether that took the whole step."""
        for halved in range(halvings):
            move = np.maximum(step * 0.5**halved, -coef)
            slope = dot(downhill, move)
            if slope > 0 and self._curvature(move, penalty) / 2 <= (1 - _SUFFICIENT) * slope:
                return coef + move, not halved
        return None, False
