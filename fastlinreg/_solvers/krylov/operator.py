"""X'WX as an operator in standard units, for the solvers that never form it."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import NamedTuple, cast

import numpy as np

from fastlinreg._data.matrix import DOUBLE_EPSILON
from fastlinreg._data.operator import OperatorMatrix
from fastlinreg._data.refusals import refuse_bad_value
from fastlinreg._kernels import kernels
from fastlinreg._passes.rows import Rows
from fastlinreg._passes.spreads import spreads
from fastlinreg._passes.statistics import root_mean_squares
from fastlinreg._solvers.products import norm, times
from fastlinreg._solvers.units import divide_or_zero
from fastlinreg._types import Array

_NORM_PROBES = 16  # These estimate a column's norm to about 1 / sqrt(2 * 16), which is enough to precondition.
_LARGE_MEAN = 10  # A mean of more standard deviations than this makes the exact gradient take a second pass.
_ROUNDING = 16  # A product's rounding error is taken to be this many times its dtype's epsilon.
_CONSTANT = 64 * DOUBLE_EPSILON  # A column whose estimated spread is below this share of its mean is constant.


class Gradient(NamedTuple):
    vector: Array  # X'r
    mean_square: float  # r'r


class NormalOperator(ABC):
    """A constant column has a unit of zero, and acts as a column of zeros."""

    nobs: int
    features: int
    weight_sum: float
    means: Array  # of [X y], in the caller's units
    units: Array
    roundings: Array  # the relative rounding error in a product with each column of [X y]
    watch: Callable[[int, float], None] | None = None  # hears each step's count, and the share of the residual left

    @abstractmethod
    def correlate(self, direction: Array) -> Gradient:
        """Return X'r and r'r, for r = [X y] @ direction."""

    def gradient(self, coef: Array, target: int | None = None) -> Gradient:
        """Return X'r and r'r, for r = y - X @ coef. With no target, y is zero."""
        direction = np.zeros(len(self.units))
        direction[: self.features] = -coef
        if target is not None:
            direction[self.features + target] = 1
        return self.correlate(direction)

    def exact_gradient(self, coef: Array, low: Array, target: int) -> Array | None:
        """Return X'r at `coef` plus the far smaller `low`, free of the products' rounding, if X can be read."""
        return None

    def rounding_of(self, coef: Array) -> float:
        """Return the norm of the rounding in X @ coef."""
        return norm(self.roundings[: self.features] * coef)


class PassOperator(NormalOperator):
    """Each product is one pass over the rows, on the thread pool."""

    def __init__(self, rows: Rows, *, centered: bool) -> None:
        self.rows, self.centered, self.spreads = rows, centered, spreads(rows, centered=centered)
        own, self.inverse = self.spreads.unscaled(), divide_or_zero(1, self.spreads.units)
        self.nobs, self.features, self.weight_sum = own.nobs, rows.features, own.weight
        self.means, self.units = own.means, own.units
        # Sparse columns are centred after they are multiplied.
        growth = np.ones(rows.width) if rows.sparse_cost is None else np.hypot(1, self.spreads.means * self.inverse)
        self.roundings = _ROUNDING * DOUBLE_EPSILON * growth

    def correlate(self, direction: Array) -> Gradient:
        rows, weight, means, scale = self.rows, self.spreads.weight, self.spreads.means, self.spreads.scale
        kind, fits = kernels.PassKind.PRODUCT, direction * self.inverse
        result = rows.run(kernels.Pass(kind, rows.features, rows.width, self.centered, scale, means, fits=fits))
        return Gradient(result[:-2] * (self.inverse[: rows.features] / weight), result[-1] / weight)

    def exact_gradient(self, coef: Array, low: Array, target: int) -> Array:
        rows, features, found = self.rows, self.features, self.spreads
        weight, means, units, scale = found.weight, found.means, found.units, found.scale
        response, fits = features + target, np.zeros((2, features + 1))
        parts = np.where(coef == 0, [low, coef], [coef, low])  # the pass skips a column whose high part is zero
        fits[:, :features] = parts * self.inverse[:features] * units[response]
        fits[:, features] = [means[response], 0] - times(fits[:, :features], means[:features])
        kind, responses = kernels.PassKind.GRADIENT, np.array([response], np.intp)
        # The means' rounding enters times the residuals' sum. With large means, a second pass makes that sum vanish.
        for _ in range(1 + (np.abs(means * self.inverse)[:features].max() > _LARGE_MEAN)):
            request = kernels.Pass(kind, features, rows.width, self.centered, scale, None, responses, fits.ravel())
            sums = rows.run(request).reshape(2, -1).sum(axis=0)
            fits[1, features] += sums[features] / weight
        centered_sums = sums[:features] - means[:features] * sums[features]
        return np.asarray(centered_sums * (self.inverse[:features] / weight) * self.inverse[response])


class WrappedOperator(NormalOperator):
    """A LinearOperator. The columns' units serve only to precondition, so random probes estimate them."""

    def __init__(self, rows: Rows, *, centered: bool) -> None:
        X, weights = cast(OperatorMatrix, rows.X), rows.weights_of()
        if rows.omit_nan:
            X.read(slice(None))
        for matrix in filter(None, (rows.weights, rows.y)):
            refuse_bad_value(matrix, allow_negative=matrix is rows.y)
        if not weights.any():
            rows.refuse_no_weight()
        self.X, self.centered, self.shares = X, centered, kernels.shares_of(weights)
        self.nobs, self.features, self.weight_sum = int(np.count_nonzero(weights)), rows.features, float(weights.sum())
        self.y, y_means = kernels.center(rows.y.dense(), weights, centered=centered)
        x_means = X.times(self.shares, transposed=True) * centered
        noises = (np.random.default_rng(seed).standard_normal(rows.count) for seed in range(_NORM_PROBES))
        probes = np.array([self._transposed(noise * np.sqrt(self.shares)) for noise in noises])
        x_units = root_mean_squares(probes, np.ones(_NORM_PROBES))
        x_units[x_units <= _CONSTANT * np.abs(x_means)] = 0
        self.means, self.units = np.r_[x_means, y_means], np.r_[x_units, root_mean_squares(self.y, weights)]
        self.inverse = divide_or_zero(1, self.units)
        growth = np.hypot(1, np.r_[x_means, 0 * y_means] * self.inverse)
        self.roundings = _ROUNDING * X.product_epsilon() * growth

    def _transposed(self, weighted: Array) -> Array:
        return self.X.times(weighted - self.centered * weighted.sum() * self.shares, transposed=True)

    def correlate(self, direction: Array) -> Gradient:
        features, direction = self.features, direction * self.inverse
        residual = self.X.times(direction[:features]) + self.y @ direction[features:]
        residual -= self.centered * (self.shares @ residual)
        weighted = self.shares * residual
        return Gradient(self._transposed(weighted) * self.inverse[:features], float(weighted @ residual))
