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


class Run(NamedTuple):
    step: Array
    iterations: int
    least_eigenvalue: float  # of the preconditioned matrix, on the space that was explored


class System:
    def __init__(self, operator: NormalOperator, penalty: Array, preconditioner: Preconditioner) -> None:
        self.operator, self.penalty, self.preconditioner = operator, penalty, preconditioner
        # The rounding in T'X'r, for an r of norm 1.
        self.rounding = float((operator.roundings[: operator.features] * preconditioner.row_norms).max())

    def times(self, step: Array) -> Array:
        return np.asarray(self.penalty * step - self.operator.gradient(step)[0])

    def size(self, residual: Array) -> float:
        return norm(self.preconditioner.transposed_times(residual))

    def run(self, method: MethodName, residual: Array, is_done: IsDone, budget: int) -> Run:
        if method == "lbfgs":
            return self._lbfgs(residual, is_done, budget)
        T = self.preconditioner
        step, residual, scaled = np.zeros(len(residual)), residual.copy(), T.transposed_times(residual)
        direction, product = T.times(scaled), dot(scaled, scaled)
        squared_length = product  # of the direction, in the preconditioned variables
        lengths: list[float] = []
        turns: list[float] = []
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
            turns.append(product / before if method == "cg" else 0.0)
            squared_length = product + turns[-1] ** 2 * squared_length
            direction *= turns[-1]
            direction += T.times(scaled)
        if not lengths:
            return Run(step, min(1, budget), 1.0)
        # CG's coefficients are Lanczos's, and give the tridiagonal matrix of the operator on the space explored.
        inverse, turn = 1 / np.array(lengths), np.array(turns[: len(lengths) - 1])
        tridiagonal = inverse + np.r_[0, turn * inverse[:-1]], np.sqrt(turn) * inverse[:-1]
        least = float(scipy.linalg.eigvalsh_tridiagonal(*tridiagonal, "i", (0, 0))[0])
        return Run(step, len(lengths), max(least, DOUBLE_EPSILON))

    def _lbfgs(self, residual: Array, is_done: IsDone, budget: int) -> Run:
        """Line searches compare values, which resolve only half the digits; the restarts find the rest."""
        from scipy.optimize import minimize

        T, size, latest = self.preconditioner, self.size(residual), [0 * residual, residual]
        if size == 0 or budget == 0:
            return Run(latest[0], 0, 1.0)

        def objective(point: Array) -> tuple[float, Array]:
            step = T.times(point)
            image = self.times(step)
            latest[:] = step * size, residual - image * size
            return dot(step, image / 2 - residual / size), T.transposed_times(image - residual / size)

        def stop_if_done(_: Array) -> None:
            if is_done(*latest):
                raise StopIteration

        options = {
            "maxiter": budget,
            "maxfun": 10 * budget + 20,
            "ftol": 1e-15,
            "gtol": 1e-9 / math.sqrt(len(residual)),
        }
        start = np.zeros(len(residual))
        found = minimize(objective, start, jac=True, method="L-BFGS-B", callback=stop_if_done, options=options)  # type: ignore[call-overload]
        return Run(T.times(found.x) * size, max(1, found.nit), 1.0)
