"""Least squares and ridge by conjugate gradients, steepest descent or L-BFGS.

Each solves (X'X + penalty) w = X'y in standard units, preconditioned by the diagonal. That costs the
minimum norm, which is in the caller's units. So the null space is probed, and then projected out.
"""

import math
from typing import Literal

import numpy as np
import scipy.linalg

from fastlinreg._solvers.operator import NormalOperator
from fastlinreg._solvers.products import dot
from fastlinreg._solvers.units import in_own_units, quotient
from fastlinreg._types import Array

Method = Literal["cg", "gd", "lbfgs"]

_COEF_ERROR = 1e-8  # aimed at, by the estimated condition number
RESIDUAL = 1e-11  # at the most: an eigenvalue that has not yet shown itself can hide only below this
_IN_NULL_SPACE = 1e-5  # an entry of a null vector that is more than error, where the probe's are about 1
_MOST_NULL_VECTORS = 8
_STIFF = 1e30  # a column with this penalty has no say in the residual, and its coefficient follows from that


class Iteration:
    """Solves for one target and alpha after another. `n_iter` and `converged` describe the last."""

    def __init__(
        self, operator: NormalOperator, features: int, method: Method, tol: float | None, max_iter: int | None
    ) -> None:
        self.operator, self.features, self.method, self.tol = operator, features, method, tol
        self.max_iter = max_iter or (100_000 if method == "gd" else 10_000)
        self.units, self.live = operator.units[:features], operator.units[:features] > 0
        self.n_iter, self.converged = 0, True
        self.null_vectors: list[Array] | None = None
        self.null_is_whole = True

    def solve(self, target: int, alpha: float) -> tuple[Array, float]:
        """Return the coefficients and the residual sum of squares, in the caller's units."""
        self.n_iter, self.converged = 0, True
        units, weight_sum = self.units, self.operator.weight_sum
        y_unit, penalty = self.operator.units[self.features + target], np.zeros(self.features)
        if alpha:
            penalty[self.live] = np.minimum(quotient([alpha], [weight_sum, *[units[self.live]] * 2]), _STIFF)
        standard = self._minimize(target, penalty, penalised=alpha > 0)
        gradient, mean_square = self._gradient(standard, target)
        coef = in_own_units(standard, units, y_unit or 1.0) * (self.live & (y_unit > 0))
        if (stiff := penalty == _STIFF).any():
            coef[stiff] = quotient([gradient[stiff], units[stiff], y_unit, weight_sum], [alpha])
        return coef, float(quotient([mean_square, weight_sum, y_unit, y_unit]))

    def _minimize(self, target: int, penalty: Array, *, penalised: bool) -> Array:
        """Return the coefficients in standard units."""
        diagonal, least_eigenvalue = 1 + penalty, penalty.min(where=self.live, initial=1.0)
        # A penalty that is large enough settles the null space by itself.
        null = self._null_space() if least_eigenvalue * _COEF_ERROR < self.operator.rounding / 64 else []
        if null and not self.null_is_whole:
            # Too many to list. The iterates keep the least norm if the columns involved share one scale.
            involved = null[0] != 0
            squares = np.square(self.units[involved] / self.units[involved].max())
            diagonal[involved], null = np.exp(np.log(squares * diagonal[involved]).mean()) / squares, []
        wanted = min(RESIDUAL, max(10 * _COEF_ERROR * least_eigenvalue, 1e-14)) if penalised else RESIDUAL
        coef = self._solve(self._gradient(np.zeros(self.features), target)[0], penalty, diagonal, wanted)
        if null:
            plain = np.array(null) / np.where(self.live, self.units, 1)
            shares = scipy.linalg.lstsq(plain.T, coef / np.where(self.live, self.units, 1))[0]
            coef -= shares @ np.array(null)
        return coef

    def _gradient(self, coef: Array, target: int | None = None) -> tuple[Array, float]:
        direction = np.zeros(len(self.operator.units))
        direction[: self.features] = -coef
        if target is not None:
            direction[self.features + target] = 1
        return self.operator.correlate(direction)

    def _null_space(self) -> list[Array]:
        """What a solve cannot recover of a random vector from its product is a random null vector."""
        if self.null_vectors is None:
            self.null_vectors, rng, ones = [], np.random.default_rng(0), np.ones(self.features)
            surely_many = np.count_nonzero(self.live) >= self.operator.nobs + _MOST_NULL_VECTORS
            while self.null_is_whole:
                probe = rng.standard_normal(self.features) * self.live
                vector = probe - self._solve(-self._gradient(probe)[0], 0 * ones, ones, RESIDUAL, exact=True)
                for earlier in self.null_vectors:
                    vector -= earlier * (dot(earlier, vector) / dot(earlier, earlier))
                if np.abs(vector).max() <= _IN_NULL_SPACE or not self.converged:
                    break
                if self._gradient(vector)[1] > self.operator.rounding * dot(vector, vector):
                    break  # X does not send it to zero, so it is the solve's own error
                self.null_vectors.append(np.where(np.abs(vector) > _IN_NULL_SPACE**2 * 10, vector, 0))
                self.null_is_whole = not surely_many and len(self.null_vectors) <= _MOST_NULL_VECTORS
        return self.null_vectors

    def _solve(self, right: Array, penalty: Array, diagonal: Array, wanted: float, *, exact: bool = False) -> Array:
        """Restart from the true residual until it is small enough: the recurrences drift from it."""
        by_tol = self.tol is not None and not exact
        wanted = max(self.tol or 0 if by_tol else wanted, self.operator.rounding)
        norm_weights = 1 / (1 + penalty)
        coef, residual, budget = np.zeros(self.features), right, self.max_iter
        size = first = math.sqrt(dot(right * norm_weights, right))
        while size > wanted * first:
            if budget <= 0:
                self.converged = False
                break
            inner = self._lbfgs if self.method == "lbfgs" else self._descend
            step, used, least_eigenvalue = inner(residual, penalty, diagonal, wanted * first, budget)
            budget, self.n_iter = budget - used, max(self.n_iter, self.max_iter - budget + used)
            coef += step
            residual = right + self._gradient(coef)[0] - penalty * coef
            size, before = math.sqrt(dot(residual * norm_weights, residual)), size
            if size > before / 2 and budget > 0:
                break  # rounding is all that is left
            if not by_tol:
                needed = _COEF_ERROR * least_eigenvalue * np.abs(coef).max() / first
                wanted = max(min(wanted, needed), self.operator.rounding)
        return coef

    def _descend(
        self, residual: Array, penalty: Array, diagonal: Array, enough: float, budget: int
    ) -> tuple[Array, int, float]:
        """Return the step, the iterations used, and the least eigenvalue that they met."""
        step, residual, direction = np.zeros(self.features), residual.copy(), residual / diagonal
        norm_weights, product = 1 / (1 + penalty), dot(residual, direction)
        lengths: list[float] = []
        turns: list[float] = []
        while len(lengths) < budget and dot(residual * norm_weights, residual) > enough**2:
            image = penalty * direction - self._gradient(direction)[0]
            curvature = dot(direction, image)
            if not curvature > self.operator.rounding * dot(direction, direction) / 16:
                break  # the direction is in the null space
            lengths.append(product / curvature)
            step += lengths[-1] * direction
            residual -= lengths[-1] * image
            preconditioned = residual / diagonal
            product, before = dot(residual, preconditioned), product
            turns.append(product / before if self.method == "cg" else 0.0)
            direction *= turns[-1]
            direction += preconditioned
        if not lengths:
            return step, 1, 1.0
        # CG's coefficients are Lanczos's, and give the tridiagonal matrix of the operator on the space explored.
        inverse, turn = 1 / np.array(lengths), np.array(turns[:-1])
        tridiagonal = inverse + np.r_[0, turn * inverse[:-1]], np.sqrt(turn) * inverse[:-1]
        return step, len(lengths), float(scipy.linalg.eigvalsh_tridiagonal(*tridiagonal, "i", (0, 0))[0])

    def _lbfgs(
        self, residual: Array, penalty: Array, diagonal: Array, enough: float, budget: int
    ) -> tuple[Array, int, float]:
        """Line searches compare values, which resolve only half the digits; the restarts find the rest."""
        from scipy.optimize import minimize

        roots, size = np.sqrt(diagonal), math.sqrt(dot(residual / diagonal, residual))

        def objective(point: Array) -> tuple[float, Array]:
            step = point / roots
            image = penalty * step - self._gradient(step)[0]
            return dot(step, image / 2 - residual / size), (image - residual / size) / roots

        gtol = max(enough / size / math.sqrt(self.features), 1e-9)
        options = {"maxiter": budget, "maxfun": 10 * budget + 20, "ftol": 1e-15, "gtol": gtol}
        found = minimize(objective, np.zeros(self.features), jac=True, method="L-BFGS-B", options=options)  # type: ignore[call-overload]
        return found.x * size / roots, max(1, found.nit), 1.0
