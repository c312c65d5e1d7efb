"""Huber regression with a jointly estimated scale (Owen, 2007). It minimises, as scikit-learn does,

    sum(weight * (scale + scale * H(residual / scale)))  +  alpha |coef|^2,

where H(z) is z^2 up to epsilon, and 2 epsilon |z| - epsilon^2 beyond. The scale is minimised exactly, and each
step is then a reweighted ridge fit, which cannot raise the objective. Anderson extrapolation speeds those up.
"""

import math
from typing import NamedTuple

import numpy as np

from fastlinreg._data.matrix import DOUBLE_EPSILON
from fastlinreg._data.rows import Rows
from fastlinreg._models.least_squares import Solver, fit_ridge
from fastlinreg._results.convergence import warn_not_converged
from fastlinreg._results.predict import predict
from fastlinreg._types import Array

_HISTORY = 5
_USUAL_STEPS = 15
_SKETCH_ROWS = 2000  # on which the extrapolation is fitted
_WILD = 1e6  # times y's typical deviation


class Huber(NamedTuple):
    coef: Array
    intercept: float
    scale: float
    outliers: Array
    n_iter: int


class _Point(NamedTuple):
    """`errors` are the absolute residuals. They and `scale` are in units of y's spread."""

    parameters: Array  # the coefficients, then the intercept
    sketch: Array  # some of the residuals
    errors: Array
    scale: float
    objective: float


class _Problem:
    def __init__(self, rows: Rows, epsilon: float, alpha: float, centered: bool) -> None:
        self.rows, self.epsilon, self.alpha, self.centered = rows, epsilon, alpha, centered
        rows.X.float_dtype = np.float64  # the steps must not be rounded; and scikit-learn returns float64
        kept, y, weights = rows.counted()
        self.weights, self.y = np.zeros(rows.count), rows.y.dense()[:, 0].astype(float)
        self.weights[kept] = weights
        self.total, self.counts = float(weights.sum()), None if isinstance(kept, slice) else self.weights > 0
        self.unit = float(np.ptp(y) or np.abs(y).max() or 1)
        self.least_scale = 10 * DOUBLE_EPSILON * max(1, float(np.abs(y).max()) / self.unit)

    def _weighted_sum(self, values: Array) -> float:
        return float(values.sum() if self.rows.weights is None else np.einsum("i,i", self.weights, values))

    def residuals(self, parameters: Array) -> Array:
        residuals = predict(self.rows.X, parameters[:-1], parameters[-1], np.float64)
        residuals -= self.y
        residuals *= 1 / self.unit
        return residuals

    def point(self, parameters: Array, guess: float) -> _Point:
        residuals = self.residuals(parameters)
        if self.counts is not None:
            residuals[~self.counts] = 0
        errors = np.abs(residuals)
        scale = self._best_scale(errors, guess)
        clipped = np.minimum(errors, self.epsilon * scale)
        loss = self.total * scale + self._weighted_sum(clipped * (2 * errors - clipped)) / scale
        sample = slice(None, None, 1 + len(errors) // _SKETCH_ROWS)
        objective = loss * self.unit + self.alpha * float(np.square(parameters[:-1]).sum())
        return _Point(parameters, residuals[sample] * np.sqrt(self.weights[sample]), errors, scale, objective)

    def _best_scale(self, errors: Array, scale: float) -> float:
        """Solve sum(weight * min(error, epsilon * scale)^2) = total * scale^2, by Newton's method in scale^2."""
        squares, bound = np.square(errors), self.epsilon**2
        for _ in range(200):
            outside = self._weighted_sum(squares > bound * scale**2) * bound
            if outside >= self.total:
                scale *= 4
                continue
            inside = self._weighted_sum(np.minimum(squares, bound * scale**2)) - outside * scale**2
            before, scale = scale, max(math.sqrt(max(inside, 0) / (self.total - outside)), self.least_scale)
            if abs(scale - before) <= 1e-4 * scale:  # the next step would be the square of this
                break
        return scale

    def beyond(self, point: _Point, direction: Array) -> _Point:
        """Go on in doubling strides while that helps. As the scale nears zero, reweighting alone only creeps."""
        while (further := self.point(point.parameters + direction, point.scale)).objective < point.objective:
            point, direction = further, 2 * direction
        return point

    def toward_inliers(self, point: _Point) -> Array:
        """Return the move almost to the fit of the inliers alone, which is where a vanishing scale leads."""
        inside = point.errors <= self.epsilon * point.scale * 1.001
        return np.asarray(0.999 * (self._refit(self.weights * np.where(inside, 1, 1e-8), 0.0) - point.parameters))

    def step(self, point: _Point | None) -> Array:
        """Minimise the quadratic that touches the objective at the point and lies above it."""
        weights, scale = self.weights, 1.0
        if point is not None:
            reach, scale = self.epsilon * point.scale, point.scale
            weights = reach / np.maximum(point.errors, reach)
            weights *= self.weights
        return self._refit(weights, self.alpha * scale * self.unit * (point is not None))

    def _refit(self, weights: Array, penalty: float) -> Array:
        fit = fit_ridge(Rows(self.rows.X, self.y, weights), penalty, Solver(), centered=self.centered)
        return np.append(fit.coef, fit.intercept)


def huber(
    rows: Rows, *, epsilon: float, alpha: float, centered: bool, tol: float, max_iter: int, start: Array | None
) -> Huber:
    """Stop once a step moves the fitted values by less than `tol` times the scale.

    A wild y, such as a fill value of 1e30, would drown the rest in rounding. The optimum depends only on which
    side an outlier lies, so such values are first pulled in. That is exact if they stay outliers on their side.
    """
    y = rows.y.dense()[:, 0].astype(float)
    some = rows.counted()[1][:: 1 + rows.count // _SKETCH_ROWS, 0]
    middle = np.median(some)
    reach = _WILD * (np.median(np.abs(some - middle)) or abs(middle) or 1)
    if len(wild := np.flatnonzero(np.abs(y - middle) > reach)):
        tamed = y.clip(middle - reach, middle + reach)
        problem = _Problem(Rows(rows.X, tamed, rows.weights), epsilon, alpha, centered)
        found = _minimize(problem, tol, max_iter, start)
        beyond = -problem.residuals(np.append(found.coef, found.intercept))[wild] * np.sign(y[wild] - middle)
        if (beyond * problem.unit > epsilon * found.scale).all():
            return found
    return _minimize(_Problem(rows, epsilon, alpha, centered), tol, max_iter, start)


def _minimize(problem: _Problem, tol: float, max_iter: int, start: Array | None) -> Huber:
    rows, epsilon = problem.rows, problem.epsilon
    point, n_iter = problem.point(problem.step(None) if start is None else start, 1.0), 0
    history: list[tuple[Array, Array]] = []  # each step's end, and its move of the sketched residuals
    while n_iter < max_iter:
        n_iter += 1
        stepped = problem.point(problem.step(point), point.scale)
        history = [*history[-_HISTORY:], (stepped.parameters, stepped.sketch - point.sketch)]
        move = math.sqrt(np.square(history[-1][1]).mean() * rows.count / problem.total)
        stalled = stepped.objective >= point.objective * (1 - DOUBLE_EPSILON)
        settled = max(move, abs(stepped.scale - point.scale)) <= tol * stepped.scale
        point, direction = stepped, stepped.parameters - point.parameters
        if settled or stalled:
            break
        if len(history) > 1:
            ends, moves = (np.diff(values, axis=0) for values in zip(*history, strict=True))
            mix = np.linalg.lstsq(
                np.einsum("ai,bi->ab", moves, moves), np.einsum("ai,i->a", moves, history[-1][1]), 1e-12
            )[0]
            extrapolated = problem.point(stepped.parameters - mix @ ends, stepped.scale)
            point = extrapolated if extrapolated.objective < stepped.objective else problem.beyond(stepped, direction)
        if n_iter > _USUAL_STEPS:
            point = problem.beyond(point, problem.toward_inliers(point))
    else:
        warn_not_converged(f"HuberRegressor did not converge in {max_iter} steps. Raise max_iter.")
    errors = point.errors if problem.counts is None else np.abs(problem.residuals(point.parameters))
    return Huber(
        point.parameters[:-1], point.parameters[-1], point.scale * problem.unit, errors > epsilon * point.scale, n_iter
    )
