"""The accurate factor, for the solvers in `on_root`: of all the columns, or of as many of a wide X as may matter."""

import functools
from collections.abc import Callable

import numpy as np

from fastlinreg._kernels import kernels
from fastlinreg._kernels.results import Correlations
from fastlinreg._passes.source import Source
from fastlinreg._solvers.direct.primal import Primal
from fastlinreg._solvers.lasso.columns import Columns, rounding_in_columns
from fastlinreg._solvers.lasso.lars import Knots
from fastlinreg._solvers.lasso.on_root import RootPath
from fastlinreg._solvers.lasso.optimality import bounded_part
from fastlinreg._solvers.lasso.tableau import ROUNDING, Root
from fastlinreg._solvers.units import divide_or_zero
from fastlinreg._types import Array

type Solve[T] = Callable[[Root, Array], T]  # takes a root and its features

_MOST_VALUES = 6000**2  # limits the root of a wide X's chosen columns to 288 MB
_MOST_EXTRA = 1.4  # with no more columns than this times the support, one round on all of them is cheapest
_LEAST_NEWCOMERS = 100  # in a round, beyond twice the violators
_CHECKED_TOGETHER = 32  # alphas in one pass over X, which holds a residual and a gradient for each


def _triangle(rows: Source, units: Array, *, centered: bool) -> tuple[Array, Array]:
    """Run the factor pass. Return R for [X y] divided by those units, and each target's residual norm."""
    primal = Primal(rows, centered=centered, needs_factor=False)
    primal.find_moments()
    moments = kernels.unpack_summary(primal.moments, rows.features, rows.width)
    request = kernels.Pass(kernels.PassKind.FACTOR, rows.features, rows.width, centered, primal.scale, moments.means)
    triangle, leftover = kernels.unpack_triangle(rows.run(request), rows.features, rows.width)
    scale = 1 if primal.scale is None else primal.scale[:-1]
    norms = np.where(units > 0, units * scale * moments.weight**0.5, np.inf)
    return triangle / norms, np.sqrt(leftover) / norms[rows.features :]


def _for_target(triangle: Array, leftover: Array, target: int) -> Array:
    features = len(triangle)
    rows = np.zeros((features + 1, features + 1))
    rows[:-1, :-1], rows[:-1, -1] = triangle[:, :features], triangle[:, features + target]
    rows[-1, -1] = leftover[target]
    return rows


class WholeRoots:
    """The root of all the columns, whose moments are known. One factor pass serves all the targets."""

    def __init__(self, rows: Source, moments: Correlations, *, centered: bool) -> None:
        self.rows, self.moments, self.centered = rows, moments, centered
        self.means, self.units = moments.x_means, moments.x_units

    @functools.cached_property
    def triangle(self) -> tuple[Array, Array]:
        return _triangle(self.rows, np.append(self.units, self.moments.y_units), centered=self.centered)

    def solve[T: (Knots, RootPath)](
        self, target: int, solve: Solve[T], support: Array, l1: Array, positive: bool
    ) -> tuple[Array, T] | None:
        """As `WideRoots.solve`."""
        features = np.arange(self.rows.features)
        root = Root(_for_target(*self.triangle, target), rounding_in_columns(self.means, self.units))
        return features, solve(root, features)


class WideRoots:
    def __init__(self, columns: Columns) -> None:
        self.columns = columns
        self.means, self.units = columns.describe()

    def solve[T: (Knots, RootPath)](
        self, target: int, solve: Solve[T], support: Array, l1: Array, positive: bool
    ) -> tuple[Array, T] | None:
        """Solve on `support`, and then on more until no column outside may want to enter. `l1` is at an alpha of 1.

        Return the features and the answer, or None if their root would be too large.
        """
        features = np.union1d(support, np.flatnonzero(l1 == 0))
        if len(l1) <= _MOST_EXTRA * len(features):
            features = np.arange(len(l1))
        elif not len(features):
            features = np.array([l1.argmin()])
        first = True
        while len(features) * min(len(features), self.columns.count) <= _MOST_VALUES:
            answer = solve(self._root(features, target), features)
            scores = self._scores(features, target, answer.alphas, answer.coef, l1, positive)
            if not (violators := int(np.count_nonzero(scores > 0))):
                return features, answer
            # Each round costs a factor pass, so the columns nearest to entering come too.
            count = min(min(2 * violators, len(features)) + _LEAST_NEWCOMERS, len(l1) - len(features))
            # Unused columns leave only after the first round. The set then only grows, so the rounds must end.
            kept, first = features[answer.coef.any(axis=0) | (l1[features] == 0)] if first else features, False
            features = np.union1d(kept, np.argpartition(scores, -count)[-count:])
        return None

    def _root(self, features: Array, target: int) -> Root:
        columns, units = self.columns, self.units[features]
        if len(features) >= columns.count:
            rows = np.column_stack([columns.dense(features).T * (units > 0), columns.y[target]])
        else:
            every_unit = np.append(units, columns.y_units[target])
            rows = _for_target(*_triangle(columns.rows_of(features, target), every_unit, centered=columns.centered), 0)
        return Root(rows, rounding_in_columns(self.means[features], units))

    def _scores(self, features: Array, target: int, alphas: Array, path: Array, l1: Array, positive: bool) -> Array:
        """Return how far past its bound each outside column's gradient may be, allowing for the rounding in it."""
        columns, scores = self.columns, np.full(len(l1), -np.inf)
        gathered, inverse = columns.gather(features), divide_or_zero(1, self.units)[:, None]
        for first in range(0, len(alphas), _CHECKED_TOGETHER):
            part = slice(first, first + _CHECKED_TOGETHER)
            gradient = columns.correlate(columns.residuals(gathered, target, path[part])) * inverse
            # The products are with the uncentred X, and carry the rounding of its means.
            rounding = ROUNDING * (1 + np.abs(self.means[:, None]) * inverse) * (1 + np.abs(path[part]).sum(axis=1))
            excess = bounded_part(gradient, positive) + rounding - l1[:, None] * alphas[part]
            scores = np.fmax(scores, np.fmax.reduce(excess, axis=1))
        scores[features] = -np.inf
        return scores
