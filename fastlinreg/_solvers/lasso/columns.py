"""X by columns, for solvers that need only some of them at a time: dense or sparse, in standard units."""

import math
from typing import Any, NamedTuple

import numpy as np

from fastlinreg._data.matrix import DOUBLE_EPSILON
from fastlinreg._kernels import kernels
from fastlinreg._passes.driver import multiply
from fastlinreg._passes.rows import Rows
from fastlinreg._passes.views import Transposed, slices
from fastlinreg._solvers.compiled import compiled, inner
from fastlinreg._solvers.lasso.descent import find_residual
from fastlinreg._solvers.units import divide_or_zero
from fastlinreg._types import Array

_LEAST_EXTENT = 1e-305  # a smaller column counts as zero, since its reciprocal would be near overflow


class Gathered(NamedTuple):
    """Some columns in the form that `descend_on_residual` reads, with what was done to them."""

    starts: Array
    rows: Array
    values: Array
    offsets: Array
    means: Array
    units: Array  # zero for a constant column, whose values are then zeros

    @property
    def storage(self) -> tuple[Array, Array, Array, Array]:
        return self.starts, self.rows, self.values, self.offsets


@inner
def _standardize(values: Array, roots: Array, heaviest: int, centered: bool) -> tuple[float, float]:
    """Centre and weigh a dense column in place, and divide it by its norm. Return its mean and that norm."""
    first = values[heaviest] if centered else 0.0  # subtracting it makes a constant column exactly zero
    offset = 0.0
    for i in range(len(values)):
        values[i] -= first
        offset += values[i] * roots[i] * roots[i]
    offset *= centered
    extent = 0.0
    for i in range(len(values)):
        values[i] = (values[i] - offset) * roots[i]
        extent += abs(values[i]) * roots[i]
    return first + offset, _normalize(values, extent, 0.0)


@inner
def _normalize(values: Array, extent: float, mean: float) -> float:
    """Divide by the norm about `mean`. Scaling first by `extent`, a rough size, keeps the squares in range."""
    if not extent > _LEAST_EXTENT:
        for i in range(len(values)):
            values[i] = 0
        return 0.0
    inverse, squares = 1 / extent, 0.0
    for i in range(len(values)):
        values[i] *= inverse
    for i in range(len(values)):
        squares += values[i] * values[i]
    norm = math.sqrt(squares - (mean * inverse) ** 2)
    for i in range(len(values)):
        values[i] *= 1 / norm
    return norm * extent


@compiled
def standardize_rows(block: Array, roots: Array, heaviest: int, centered: bool, means: Array, units: Array) -> None:
    for j in range(len(block)):
        means[j], units[j] = _standardize(block[j], roots, heaviest, centered)


@compiled
def _find_lengths(starts: Array, rows: Array, features: Array, roots: Array, centered: bool, lengths: Array) -> None:
    """Implicit centring could cancel in a column whose stored rows hold over half the weight, so it goes dense."""
    for j in range(len(features)):
        weight = 0.0
        for at in range(starts[features[j]], starts[features[j] + 1]):
            weight += roots[rows[at]] ** 2
        lengths[j] = len(roots) if centered and weight > 0.5 else starts[features[j] + 1] - starts[features[j]]


@compiled
def _gather_sparse(
    starts: Array,
    rows: Array,
    values: Array,
    features: Array,
    roots: Array,
    heaviest: int,
    centered: bool,
    out: Gathered,
) -> None:
    for j in range(len(features)):
        first, last = starts[features[j]], starts[features[j] + 1]
        column, places = out.values[out.starts[j] : out.starts[j + 1]], out.rows[out.starts[j] : out.starts[j + 1]]
        if len(column) == len(roots):
            for i in range(len(roots)):
                column[i], places[i] = 0, i
            for at in range(first, last):
                column[rows[at]] = values[at]
            out.means[j], out.units[j] = _standardize(column, roots, heaviest, centered)
            out.offsets[j] = 0
        else:
            mean, extent = 0.0, 0.0
            for i in range(last - first):
                places[i] = rows[first + i]
                column[i] = values[first + i] * roots[places[i]]
                mean += column[i] * roots[places[i]]
                extent += abs(column[i])
            out.means[j] = mean * centered
            out.units[j] = _normalize(column, extent, out.means[j])
            out.offsets[j] = out.means[j] / out.units[j] if out.units[j] else 0.0


def rounding_in_columns(means: Array, units: Array) -> Array:
    """Return the norm of float64's rounding in each column, in standard units. Narrower numbers are taken as exact."""
    noise = kernels.noise_levels(np.full(len(units), DOUBLE_EPSILON), units, np.hypot(units, means))
    return divide_or_zero(noise, units)


class Columns:
    """The rows that have a non-zero weight, with y in standard units."""

    def __init__(self, rows: Rows, *, centered: bool) -> None:
        self.data, self.centered, self.features = rows, centered, rows.features
        self.kept, y, weights = rows.counted()
        self.own_y, self.weights = y, weights
        self.count, self.heaviest = len(y), int(weights.argmax())
        self.weight_sum = float(np.sum(weights / weights.max())) * float(weights.max())
        self.roots = np.sqrt(kernels.shares_of(weights))
        self.y, self.y_means, self.y_units = self._standardized(np.array(y.T, order="C"))
        self.csc: Any = None
        if rows.sparse is not None:
            self.csc = rows.sparse.csc if isinstance(self.kept, slice) else rows.sparse.csc[self.kept]
            self.csc_rows = self.csc.indices.astype(np.int32, copy=False)
            self.csc_starts = self.csc.indptr.astype(np.int64)

    def _standardized(self, block: Array) -> tuple[Array, Array, Array]:
        means, units = np.empty((2, len(block)))
        standardize_rows(block, self.roots, self.heaviest, self.centered, means, units)
        return block, means, units

    def correlate(self, residuals: Array) -> Array:
        """Return the (features, residuals) products of X, in its own units, with residuals in standard units."""
        weighted = residuals * self.roots
        if self.csc is not None:
            products = np.asarray(self.csc.T @ weighted.T)
            finite = bool(np.isfinite(products).all())
        else:
            kept = self.kept
            if not (isinstance(kept, slice) or self.data.omit_nan):  # zeros are cheaper than picking rows out
                spread = np.zeros((len(weighted), self.data.count))
                spread[:, kept] = weighted
                weighted, kept = spread, slice(None)
            products = np.empty((self.features, len(weighted)))
            finite = multiply(Transposed(self.data.X, kept), weighted, np.zeros(len(weighted)), products)
        if not finite:
            self.data.refuse_bad_values()
        return products

    def gather(self, features: Array) -> Gathered:
        count = len(features)
        if self.csc is None:
            block, means, units = self._standardized(self.data.X.take(features, self.kept))
            starts = np.arange(count + 1) * self.count
            out = Gathered(starts, np.empty(0, np.int32), block.reshape(-1), np.zeros(count), means, units)
        else:
            starts = np.zeros(count + 1, np.int64)
            _find_lengths(self.csc_starts, self.csc_rows, features, self.roots, self.centered, starts[1:])
            np.cumsum(starts, out=starts)
            out = Gathered(starts, np.empty(starts[-1], np.int32), np.empty(starts[-1]), *np.empty((3, count)))
            source = (self.csc_starts, self.csc_rows, np.ascontiguousarray(self.csc.data))
            _gather_sparse(*source, features, self.roots, self.heaviest, self.centered, out)
        return out

    def dense(self, features: Array) -> Array:
        """Return those columns as the rows of an array."""
        return self._standardized(self.data.X.take(features, self.kept))[0]

    def rows_of(self, features: Array, target: int) -> Rows:
        """Return a float64 copy of those columns and that target, in their own units, for a pass to read."""
        X = self.data.X.take(features, self.kept).T if self.csc is None else self.csc[:, features]
        return Rows(X, self.own_y[:, target], self.weights)

    def residuals(self, gathered: Gathered, target: int, path: Array) -> Array:
        residuals = np.empty((len(path), self.count))
        for coef, residual in zip(path, residuals, strict=True):
            find_residual(*gathered.storage, self.roots, self.y[target], coef, residual)
        return residuals

    def describe(self) -> tuple[Array, Array]:
        """Return every column's mean and unit. One that varies only by float64's rounding has a unit of zero."""
        means, units = np.empty((2, self.features))
        for part in slices(0, self.features, self.count if self.csc is None else 1, least=1):
            gathered = self.gather(np.arange(part.start, part.stop))
            means[part], units[part] = gathered.means, gathered.units
        if not np.isfinite(means + units * DOUBLE_EPSILON).all():
            self.data.refuse_bad_values()
        return means, units * (rounding_in_columns(means, units) < 1)
