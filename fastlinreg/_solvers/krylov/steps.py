"""One run of conjugate gradients, steepest descent or L-BFGS on (X'X + penalty) step = residual."""

import math
from collections.abc import Callable
from typing import Literal, NamedTuple

import numpy as np
import scipy.linalg

from fastlinreg._data.matrix import DOUBLE_EPSILON
from fastlinreg._solvers.krylov.operator import NormalOperator
from fastlinreg._solvers.krylov.preconditioner import Preconditioner
from fastlinreg._solvers.products import dot, norm
from fastlinreg._types import Array

MethodName = Literal["cg", "gd", "lbfgs"]
IsDone = Callable[[Array, Array], bool]  # given the step so far, and the residual that it leaves


class RunResult(NamedTuple):
    step: Array
    iterations: int
    least_eigenvalue: float  # of the preconditioned matrix, on the space that was explored


class NormalSystem:
    def __init__(self, operator: NormalOperator, penalty: Array, preconditioner: Preconditioner) -> None:
        self.operator, self.penalty, self.preconditioner = operator, penalty, preconditioner
        # This is the rounding error in T'X'r, for an r of norm 1.
        self.rounding = float((operator.roundings[: operator.features] * preconditioner.row_norms).max())

    def times(self, step: Array) -> Array:
        return np.asarray(self.penalty * step - self.operator.gradient(step).vector)

    def size(self, residual: Array) -> float:
        return norm(self.preconditioner.transposed_times(residual))

    def run_until(self, method: MethodName, residual: Array, enough: float, budget: int) -> RunResult:
        """Run until the size of the residual is at most `enough`."""
        return self.run(method, residual, lambda _, left: self.size(left) <= enough, budget)

    def run(self, method: MethodName, residual: Array, is_done: IsDone, budget: int) -> RunResult:
        if method == "lbfgs":
            return self._lbfgs(residual, is_done, budget)
        T = self.preconditioner
        step, residual, scaled = np.zeros(len(residual)), residual.copy(), T.transposed_times(residual)
        direction, product = T.times(scaled), dot(scaled, scaled)
        first = squared_length = product  # the latter of the direction, in the preconditioned variables
        lengths: list[float] = []
        betas: list[float] = []
        while len(lengths) < budget and product > 0:
            image = self.times(direction)
            curvature = dot(direction, image)
            if not curvature > DOUBLE_EPSILON * squared_length:
                break  # the direction is in the null space
            lengths.append(product / curvature)
            step += lengths[-1] * direction
            residual -= lengths[-1] * image
            if is_done(step, residual):
                break
            scaled = T.transposed_times(residual)
            product, before = dot(scaled, scaled), product
            if self.operator.watch:
                self.operator.watch(len(lengths), math.sqrt(product / first))
            betas.append(product / before if method == "cg" else 0.0)
            squared_length = product + betas[-1] ** 2 * squared_length
            direction *= betas[-1]
            direction += T.times(scaled)
        if not lengths:
            return RunResult(step, min(1, budget), 1.0)
        # CG's coefficients are Lanczos's, and give the tridiagonal matrix of the operator on the space explored.
        inverse, beta = 1 / np.array(lengths), np.array(betas[: len(lengths) - 1])
        tridiagonal = inverse + np.r_[0, beta * inverse[:-1]], np.sqrt(beta) * inverse[:-1]
        least = float(scipy.linalg.eigvalsh_tridiagonal(*tridiagonal, "i", (0, 0))[0])
        return RunResult(step, len(lengths), max(least, DOUBLE_EPSILON))

    def _lbfgs(self, residual: Array, is_done: IsDone, budget: int) -> RunResult:
        """Line searches compare values, which resolve only half the digits; the restarts find the rest."""
        from scipy.optimize import minimize

        T, size, latest = self.preconditioner, self.size(residual), [0 * residual, residual]
        if size == 0 or budget == 0:
            return RunResult(latest[0], 0, 1.0)

        def objective(point: Array) -> tuple[float, Array]:
            step = T.times(point)
            image = self.times(step)
            latest[:] = step * size, residual - image * size
            return dot(step, image / 2 - residual / size), T.transposed_times(image - residual / size)

        def stop_if_done(_: Array) -> None:
            if is_done(*latest):
                raise StopIteration

        # The limit on evaluations is loose and the tolerances are tight, so that `budget` or `is_done` ends the run.
        gtol = 1e-9 / math.sqrt(len(residual))
        options = {"maxiter": budget, "maxfun": 10 * budget + 20, "ftol": 1e-15, "gtol": gtol}
        start = np.zeros(len(residual))
        found = minimize(objective, start, jac=True, method="L-BFGS-B", callback=stop_if_done, options=options)  # type: ignore[call-overload]
        return RunResult(T.times(found.x) * size, max(1, found.nit), 1.0)
