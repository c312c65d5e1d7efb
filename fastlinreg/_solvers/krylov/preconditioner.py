"""A change of variables, coef = T v, in which X'X + penalty is near the identity.

Most columns are only scaled. But a sparse X often has a few columns that are dense or in large units, such as amounts
and times. They may nearly depend on each other, and a penalty is too weak to settle that. They form a block, on which T
is the inverse of the direct solver's factor.
"""

import functools
from typing import NamedTuple

import numpy as np
import scipy.linalg

from fastlinreg._data.matrix import DOUBLE_EPSILON
from fastlinreg._kernels import kernels
from fastlinreg._kernels.results import Solution
from fastlinreg._passes.rows import Rows
from fastlinreg._runtime import crossovers
from fastlinreg._solvers.direct.primal import Primal
from fastlinreg._solvers.krylov.least_norm import LeastNorm
from fastlinreg._solvers.krylov.operator import NormalOperator, PassOperator
from fastlinreg._solvers.products import times
from fastlinreg._solvers.units import divide_or_zero
from fastlinreg._types import Array, Data

_SAMPLED_ROWS = 256  # A column counts as dense if it is stored in over half of a sample of up to this many rows.
_MOST_LARGE = 256  # At most this many columns join the block for their large units, which keeps its factor small.
_LARGE = 30  # A unit is large if it is this many times that of an ordinary column.
_EXACT = 1e-21  # A dependency is exact if its residual is below this share of the column, far less than rounding.
_NO_COLUMNS = np.zeros(0, int)


class Preconditioner:
    def __init__(self, scales: Array, columns: Array = _NO_COLUMNS, block: Array | None = None) -> None:
        """T is `block` on those columns, and otherwise diagonal. A column with a scale of zero is held at zero."""
        self.scales, self.columns, self.block = scales.copy(), columns, np.zeros((0, 0)) if block is None else block
        self.scales[columns] = 0
        self.places = columns[: self.block.shape[1]]  # of the block's variables in v

    def times(self, variables: Array) -> Array:
        coef = variables * self.scales
        if len(self.columns):
            coef[self.columns] = times(self.block, variables[self.places])
        return coef

    def transposed_times(self, gradient: Array) -> Array:
        product = gradient * self.scales
        if len(self.columns):
            product[self.places] = times(self.block.T, gradient[self.columns])
        return product

    @functools.cached_property
    def row_norms(self) -> Array:
        """How far a unit change of the variables can move each coefficient."""
        norms = self.scales.copy()
        norms[self.columns] = np.linalg.norm(self.block, axis=1)
        return norms

    @functools.cached_property
    def inverse_row_norms(self) -> Array:
        return divide_or_zero(1, self.row_norms)


class _Factored(NamedTuple):
    columns: Array
    root: Array  # of their correlations
    null: Array  # a vector for each column that depends on the others
    exact: Array  # which of those hold without rounding
    error_weights: Array  # see `LeastNorm`


class PreconditionerBlock:
    """Chooses the block's columns, and keeps their factor. There are none unless X is sparse."""

    def __init__(self, operator: NormalOperator) -> None:
        self.operator, self.units = operator, operator.units[: operator.features]
        self.factored: _Factored | None = None

    @functools.cached_property
    def columns(self) -> Array:
        operator, live = self.operator, self.units > 0
        if not isinstance(operator, PassOperator) or operator.rows.sparse is None or not live.any():
            return _NO_COLUMNS
        sample = operator.rows.sparse.csr[:: -(-operator.rows.count // _SAMPLED_ROWS)]
        dense = live & (np.bincount(sample.indices, minlength=len(live)) > sample.shape[0] / 2)
        dense &= np.count_nonzero(dense) <= min(crossovers.MOST_PRECONDITIONED_COLUMNS, operator.nobs / 2)
        others = self.units[live & ~dense]
        place = max(len(others) - 1 - _MOST_LARGE, len(others) // 2)
        ordinary = np.partition(others, place)[place] if len(others) else np.inf
        return np.flatnonzero(dense | (self.units > _LARGE * ordinary))

    def greatest_eigenvalue(self, others: Array) -> float:
        """Bound it for the correlations of the `others`, by their trace and by the longest row (Cauchy-Schwarz)."""
        operator = self.operator
        assert isinstance(operator, PassOperator) and operator.rows.sparse is not None
        offsets = (operator.means[: len(others)][others] / self.units[others]) ** 2
        longest = np.diff(operator.rows.sparse.csr.indptr).max()
        return float(min(np.count_nonzero(others), longest * (1 + offsets.max(initial=0))))

    def preconditioner(self, scales: Array, penalty: Array) -> Preconditioner:
        """Return T, which has those `scales` outside the block."""
        columns = self.columns[scales[self.columns] > 0]
        if len(columns) < 2:
            return Preconditioner(scales, columns, np.diag(1 / np.sqrt(1 + penalty[columns])))
        if self.factored is None or not np.array_equal(self.factored.columns, columns):
            self.factored = self._factor(columns)
        factored, null, units, span = self.factored, self.factored.null, self.units[columns], np.eye(len(columns))
        # As in the direct solver, a dependency that holds only to rounding counts if rounding outweighs its penalty.
        sizes = np.hypot(1, self.operator.means[columns] / units)
        noise = kernels.noise_levels(0 * units + DOUBLE_EPSILON, np.ones(len(columns)), sizes)
        if (lost := factored.exact | (times(null**2, penalty[columns]) <= times(null**2, noise**2))).any():
            least_norm = LeastNorm(units, factored.error_weights, null[lost])
            span = np.array([unit - least_norm.excess(unit) for unit in np.delete(span, least_norm.pivots, 0)]).T
        triangle = np.linalg.qr(np.vstack([factored.root @ span, np.sqrt(penalty[columns])[:, None] * span]), mode="r")
        return Preconditioner(scales, columns, scipy.linalg.solve_triangular(triangle, span.T, trans="T").T)

    def _factor(self, columns: Array) -> _Factored:
        operator, units = self.operator, self.units[columns]
        assert isinstance(operator, PassOperator) and operator.rows.sparse is not None
        rows, X, gaps = operator.rows, operator.rows.sparse.csr[:, columns], np.zeros((operator.rows.count, 1))
        if rows.omit_nan:  # a NaN in the block's y stands for one anywhere in the row
            gaps[:, 0] = operator.rows.sparse.csr @ np.zeros(rows.features) + (0 * rows.y.dense()).sum(axis=1)

        def solve(X: Data, y: Array) -> Solution:
            block = Rows(X, y + gaps, rows.weights, rows.nan_policy)
            return Primal(block, centered=operator.centered, needs_factor=True).solve(0.0, np.arange(block.targets))

        factor = solve(X, gaps).factor
        root, basis = factor.root / units, factor.basis.astype(int)
        dependent, error_weights = np.setdiff1d(np.arange(len(columns)), basis), np.ones(len(columns))
        null, exact = np.eye(len(columns))[dependent], np.zeros(len(dependent), bool)
        if len(dependent):
            fit = solve(X[:, basis], X[:, dependent].toarray())
            null[:, basis] = -fit.coef * units[basis] / units[dependent, None]
            exact = fit.factor.residual_rms < _EXACT * units[dependent]
            error_weights[basis] /= np.linalg.norm(
                scipy.linalg.solve_triangular(root[:, basis], np.eye(len(basis))), axis=1
            )
        return _Factored(columns, root, null, exact, error_weights)
