"""X'WX as an operator in standard units, for the solvers that never form it."""

from abc import ABC, abstractmethod

import numpy as np

from fastlinreg._data.matrix import DOUBLE_EPSILON
from fastlinreg._data.operator import OperatorMatrix
from fastlinreg._data.refusals import refuse_bad_value
from fastlinreg._data.rows import Rows
from fastlinreg._kernels import kernels
from fastlinreg._summary.driver import run_pass
from fastlinreg._summary.spreads import spreads
from fastlinreg._summary.statistics import center, root_mean_squares, shares_of
from fastlinreg._types import Array

_NORM_PROBES = 16


class NormalOperator(ABC):
    """A constant column has a unit of zero, and acts as a column of zeros."""

    nobs: int
    weight_sum: float
    means: Array  # of [X y], in the caller's units
    units: Array
    rounding: float  # in a product

    @abstractmethod
    def correlate(self, direction: Array) -> tuple[Array, float]:
        """Return X'r and r'r, for r = [X y] @ direction."""


class PassOperator(NormalOperator):
    """Each product is one pass over the rows, on the thread pool."""

    def __init__(self, rows: Rows, *, centered: bool) -> None:
        self.rows, self.centered, self.spreads = rows, centered, spreads(rows, centered=centered)
        self.nobs, weight, means, units, scale = self.spreads
        scale = np.ones(rows.width + 1) if scale is None else scale
        self.weight_sum, self.means, self.units = weight / scale[-1], means / scale[:-1], units / scale[:-1]
        self.inverse = np.divide(1, units, out=np.zeros(len(units)), where=units > 0)
        # Sparse columns are centred after they are multiplied.
        lever = 1 if rows.sparse_cost is None else max(1, np.abs(means * self.inverse).max())
        self.rounding = 16 * DOUBLE_EPSILON * lever

    def correlate(self, direction: Array) -> tuple[Array, float]:
        rows, (_, weight, means, _, scale) = self.rows, self.spreads
        kind, fits = kernels.PassKind.PRODUCT, direction * self.inverse
        result = run_pass(kernels.Pass(kind, rows.features, rows.width, self.centered, scale, means, fits=fits), rows)
        return result[:-2] * (self.inverse[: rows.features] / weight), result[-1] / weight


class WrappedOperator(NormalOperator):
    """A LinearOperator. The columns' units serve only to precondition, so random probes estimate them."""

    def __init__(self, rows: Rows, X: OperatorMatrix, *, centered: bool) -> None:
        weights = np.ones(rows.count) if rows.weights is None else rows.weights.dense()[:, 0].astype(float)
        if rows.omit_nan:
            X.read(slice(None))
        for matrix in filter(None, (rows.weights, rows.y)):
            refuse_bad_value(matrix, allow_negative=matrix is rows.y)
        if not weights.any():
            rows.refuse_no_weight()
        self.X, self.centered, self.shares = X, centered, shares_of(weights)
        self.nobs, self.weight_sum = int(np.count_nonzero(weights)), float(weights.sum())
        self.y, y_means = center(rows.y.dense(), weights, centered=centered)
        x_means = X.times(self.shares, transposed=True) * centered
        noises = (np.random.default_rng(seed).standard_normal(rows.count) for seed in range(_NORM_PROBES))
        probes = np.array([self._transposed(noise * np.sqrt(self.shares)) for noise in noises])
        x_units = root_mean_squares(probes, np.ones(_NORM_PROBES))
        x_units[x_units <= 64 * DOUBLE_EPSILON * np.abs(x_means)] = 0
        self.means, self.units = np.r_[x_means, y_means], np.r_[x_units, root_mean_squares(self.y, weights)]
        self.inverse = np.divide(1, self.units, out=np.zeros(rows.width), where=self.units > 0)
        self.rounding = 16 * X.product_epsilon() * max(1, np.abs(self.means * self.inverse)[: rows.features].max())

    def _transposed(self, weighted: Array) -> Array:
        return self.X.times(weighted - self.centered * weighted.sum() * self.shares, transposed=True)

    def correlate(self, direction: Array) -> tuple[Array, float]:
        features, direction = self.X.shape[1], direction * self.inverse
        residual = self.X.times(direction[:features]) + self.y @ direction[features:]
        residual -= self.centered * (self.shares @ residual)
        weighted = self.shares * residual
        return self._transposed(weighted) * self.inverse[:features], float(weighted @ residual)


def normal_operator(rows: Rows, *, centered: bool) -> NormalOperator:
    if isinstance(rows.X, OperatorMatrix):
        return WrappedOperator(rows, rows.X, centered=centered)
    return PassOperator(rows, centered=centered)
