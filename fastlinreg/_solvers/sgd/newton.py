"""The Newton step that SGD tries on a sample of rows, where correlated columns make gradient steps slow."""

from typing import Any, NamedTuple

import numpy as np
import scipy.sparse
import scipy.sparse.linalg

from fastlinreg._kernels import kernels
from fastlinreg._passes.driver import gram_of
from fastlinreg._runtime import crossovers
from fastlinreg._solvers.products import times
from fastlinreg._types import Array

_ITERATIONS, _RTOL = 50, 1e-7  # CG has finished if it reaches this relative residual within these iterations.
_OVERFITTING_ITERATIONS = 2  # Stopping CG this early regularises a step that would overfit its sample.
_MOST_FILLED = 1 << 18  # The step is found by CG if a sparse sample would take more values than this as a dense one.
_MOST_INVERSE_NORM = 1e10  # So it is too if the scaled Hessian is nearer to singular than this.


def fitted_values(X: Any, point: Array) -> Array:
    return np.asarray(times(X, point[:-1]) + point[-1])


class Quadratic(NamedTuple):
    """The objective near a point, on a sample in standard units. Vectors end with the intercept's entry."""

    X: Any
    weights: Array
    curvature: float  # of the loss
    l2: Array
    centered: bool

    def gradient_from(self, slopes: Array, penalty: Array) -> Array:
        """Return the gradient, given each row's slope of the loss and the penalty's gradient."""
        weighted = self.weights * slopes
        return np.append(times(self.X.T, weighted) + penalty, self.centered * weighted.sum())

    def step(self, gradient: Array, *, whole: bool) -> tuple[Array, bool]:
        """Return the step to subtract, and whether it was found in full. A `whole` sample is all the data."""
        # With more columns than rows, a mere sample can only be overfitted.
        overfits = not whole and len(gradient) >= len(self.weights)
        if not overfits and (factor := self._factored()) is not None:
            return factor.solve(gradient[None])[0], True
        hessian = scipy.sparse.linalg.LinearOperator((len(gradient), len(gradient)), self._hessian_times, dtype=float)
        scaling = scipy.sparse.diags_array(1 / np.append(self.curvature + self.l2, self.curvature))
        iterations = _OVERFITTING_ITERATIONS if overfits else _ITERATIONS
        step, unfinished = scipy.sparse.linalg.cg(hessian, gradient, rtol=_RTOL, maxiter=iterations, M=scaling)
        return step, not unfinished

    def _hessian_times(self, step: Array) -> Array:
        return self.gradient_from(self.curvature * fitted_values(self.X, step), self.l2 * step[:-1])

    def _factored(self) -> kernels.Cholesky | None:
        """Return None unless the Hessian is small, and safe to factor."""
        count, size, sparse = self.X.shape[0], self.X.shape[1] + 1, not isinstance(self.X, np.ndarray)
        if size > crossovers.MOST_SGD_NEWTON_ORDER or (sparse and count * size > _MOST_FILLED):
            return None
        design = np.column_stack([self.X.toarray() if sparse else self.X, np.full(count, float(self.centered))])
        hessian = gram_of(design, self.curvature * self.weights)
        squares = hessian.diagonal() + np.append(self.l2, 0)
        np.fill_diagonal(hessian, np.where(squares > 0, squares, 1))
        factor = kernels.Cholesky(hessian)
        return factor if factor.inverse_norm < _MOST_INVERSE_NORM else None
