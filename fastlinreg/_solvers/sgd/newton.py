"""The Newton step that SGD tries on a sample of rows, to cross a narrow valley."""

from typing import Any, NamedTuple

import numpy as np
import scipy.sparse
import scipy.sparse.linalg

from fastlinreg._kernels import kernels
from fastlinreg._solvers.products import times
from fastlinreg._types import Array

_ITERATIONS = 50
_MOST_FACTORED, _MOST_FILLED = 256, 1 << 18  # columns, and values of a sparse X; past these the step is found by CG


class Quadratic(NamedTuple):
    """The objective near a point, on a sample in standard units. Vectors end with the intercept's entry."""

    X: Any
    weights: Array
    curvature: float  # of the loss
    l2: Array
    centered: bool

    def pulled(self, slopes: Array, penalty: Array) -> Array:
        """Return the gradient, given each row's slope of the loss and the penalty's gradient."""
        weighted = self.weights * slopes
        return np.append(times(self.X.T, weighted) + penalty, self.centered * weighted.sum())

    def step(self, gradient: Array, *, whole: bool) -> tuple[Array, bool]:
        """Return the step to subtract, and whether it was found in full. A `whole` sample is all the data."""
        # With more columns than rows, a mere sample can only be overfitted.
        overfits = not whole and len(gradient) >= len(self.weights)
        if not overfits and (factor := self._factored()) is not None:
            return factor.solve(gradient[None])[0], True
        hessian = scipy.sparse.linalg.LinearOperator((len(gradient), len(gradient)), self._bent, dtype=float)
        scaling = scipy.sparse.diags_array(1 / np.append(self.curvature + self.l2, self.curvature))
        iterations = 2 if overfits else _ITERATIONS
        step, unfinished = scipy.sparse.linalg.cg(hessian, gradient, rtol=1e-7, maxiter=iterations, M=scaling)
        return step, not unfinished

    def _bent(self, step: Array) -> Array:
        return self.pulled(self.curvature * (times(self.X, step[:-1]) + step[-1]), self.l2 * step[:-1])

    def _factored(self) -> kernels.Cholesky | None:
        """Return None unless the Hessian is small, and safe to factor."""
        count, size, sparse = self.X.shape[0], self.X.shape[1] + 1, not isinstance(self.X, np.ndarray)
        if size > _MOST_FACTORED or (sparse and count * size > _MOST_FILLED):
            return None
        columns = [self.X.toarray() if sparse else self.X, np.full(count, float(self.centered))]
        request = kernels.Pass(kernels.PassKind.MOMENTS, size, size, False)
        moments = request.empty_result()
        request.add(moments, kernels.View(columns, self.curvature * self.weights, np.zeros(size)))
        *_, squares, hessian = kernels.unpack_summary(moments, size, size)
        squares[:-1] += self.l2
        np.fill_diagonal(hessian, np.where(squares > 0, squares, 1))
        factor = kernels.Cholesky(hessian)
        return factor if factor.inverse_norm < 1e10 else None
