"""Huber's objective, and the weighted ridge fits from which its solvers are made."""

import math
from typing import NamedTuple

import numpy as np

from fastlinreg._data.matrix import DOUBLE_EPSILON, Matrix
from fastlinreg._passes.predict import predict
from fastlinreg._passes.rows import Rows
from fastlinreg._solvers.products import dot
from fastlinreg._solvers.route import solve_least_squares
from fastlinreg._types import Array

_SKETCH_ROWS = 2000  # Medians and the extrapolation use at most this many rows, so they cost little beside a pass.
# A tiny scale makes the first fit nearly least squares. If that is exact, it still shows whether the penalty allows it.
_FIRST_SCALE = 1e-9
_MOST_SCALE_STEPS = 200  # This only guards against a search for the scale that never ends.


def sketched(count: int) -> slice:
    """Choose evenly spaced rows out of `count`."""
    return slice(None, None, 1 + count // _SKETCH_ROWS)


class Point(NamedTuple):
    """`errors` are the absolute residuals. They, `scale` and `objective` are in units of y's spread."""

    parameters: Array  # the coefficients, then the intercept
    sketch: Array  # some of the residuals
    errors: Array
    scale: float
    objective: float


class Objective:
    """The weights are divided by the greatest, and the penalty with them."""

    def __init__(
        self, X: Matrix, y: Array, weights: Array | None, epsilon: float, alpha: float, centered: bool
    ) -> None:
        self.X, self.y, self.centered, self.weighted = X, y, centered, weights is not None
        self.epsilon = min(epsilon, 1e100)  # so that its square is in range
        heaviest = 1.0 if weights is None else float(weights.max())
        self.weights = np.ones(len(y)) if weights is None else weights / heaviest
        self.absent = None if weights is None or self.weights.all() else self.weights == 0
        self.total, least, most = float(self.weights.sum()), float(y.min()), float(y.max())
        self.unit = most - least or abs(most) or 1.0
        # A smaller scale would be within a few roundings of y.
        self.least_scale = 10 * DOUBLE_EPSILON * max(1, max(most, -least) / self.unit)
        self.root_alpha = math.sqrt(alpha) / math.sqrt(heaviest)

    def weighted_sum(self, values: Array) -> float:
        return dot(self.weights, values) if self.weighted else float(values.sum())

    def fitted(self, parameters: Array) -> Array:
        return predict(self.X, parameters[:-1], parameters[-1], np.float64)

    def residuals(self, parameters: Array) -> Array:
        residuals = self.fitted(parameters)
        residuals -= self.y
        residuals *= 1 / self.unit
        return residuals

    def point(self, parameters: Array, guess: float) -> Point:
        residuals = self.residuals(parameters)
        if self.absent is not None:
            residuals[self.absent] = 0
        errors = np.abs(residuals)
        scale = self._best_scale(errors, guess)
        clipped = np.minimum(errors, self.epsilon * scale)
        loss = self.total * scale + self.weighted_sum(clipped * (2 * errors - clipped)) / scale
        sample = sketched(len(errors))
        penalty = float(np.square(parameters[:-1] * (self.root_alpha / math.sqrt(self.unit))).sum())
        return Point(parameters, residuals[sample] * np.sqrt(self.weights[sample]), errors, scale, loss + penalty)

    def _best_scale(self, errors: Array, scale: float) -> float:
        """Solve sum(weight * min(error, epsilon * scale)^2) = total * scale^2, by Newton's method in scale^2."""
        squares, bound = np.square(errors), self.epsilon**2
        for _ in range(_MOST_SCALE_STEPS):
            outside = self.weighted_sum(squares > bound * scale**2) * bound
            if outside >= self.total:
                scale *= 4  # Newton's step does not exist with so many outliers, so look for a larger scale.
                continue
            inside = self.weighted_sum(np.minimum(squares, bound * scale**2)) - outside * scale**2
            before, scale = scale, max(math.sqrt(max(inside, 0) / (self.total - outside)), self.least_scale)
            if abs(scale - before) <= 1e-4 * scale:  # Convergence is quadratic, so the error left is about 1e-8.
                break
        return scale

    def start(self) -> Array:
        return self.refit(self.y, self.weights, _FIRST_SCALE)

    def step(self, point: Point) -> Array:
        """Minimise the quadratic that touches the objective at the point and lies above it."""
        reach = self.epsilon * point.scale
        weights = reach / np.maximum(point.errors, reach)
        weights *= self.weights
        return self.refit(self.y, weights, point.scale)

    def refit(self, y: Array, weights: Array, scale: float) -> Array:
        """Return the parameters of the ridge fit whose penalty goes with that scale; a row for each column of y."""
        # These limits keep the penalty's root, its square and the shifted weights within float64's range.
        root = min(self.root_alpha * math.sqrt(scale) * math.sqrt(self.unit), 1e300)
        if root and not 1e-150 < root < 1e150:  # Dividing the weights and the penalty alike leaves the fit unchanged.
            shift = min(max(root, 1e-140), 1e140)
            root, weights = min(root / shift, 1e150), weights / shift / shift
        fit = solve_least_squares(Rows(self.X, y, weights), root * root, centered=self.centered)
        return np.concatenate([fit.coef, np.asarray(fit.intercept)[..., None]], axis=-1)
