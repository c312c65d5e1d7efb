"""Least squares and ridge on the factor of a sparse Gram matrix, refined by residuals in double-double.

Tables have a column for each target, in standard units. Their last row is the intercept's, and is otherwise ignored.
"""

import functools
import math

import numpy as np

from fastlinreg._data.matrix import DOUBLE_EPSILON
from fastlinreg._runtime import crossovers
from fastlinreg._solvers.krylov.operator import PassOperator
from fastlinreg._solvers.krylov.probe import NEARLY_NULL
from fastlinreg._solvers.sparse.conjugate import column_norms
from fastlinreg._solvers.sparse.gram import SparseGram, has_sparse_gram
from fastlinreg._solvers.sparse.inverse import NotInvertedError, NullProjection, OverBudgetError, SparseInverse
from fastlinreg._solvers.units import divide_or_zero, in_own_units, quotient
from fastlinreg._types import Array

_NULL_PIVOT = 1e-10  # Most null pivots are rounded to less than this, and probes find the others.
_PENALISED_PIVOT = 16 * DOUBLE_EPSILON  # With a penalty, no pivot is null unless that is lost in rounding.
_SETTLED = 1e-13  # Refinement ends with a step below this share of the largest coefficient,
_STALLED = 1e-9  # or below this one, if the steps have reached the rounding of the projection to the least norm.
_MOST_ROUNDS = 16
_UNINVOLVED = 1e-10  # An entry below this share of a random null vector's largest is rounding error.
_MODEST_UNIT_RATIO = 100  # If the units of columns that depend on each other are further apart, the answer is checked,
_MOST_UNIT_RATIO = 1e8  # and beyond this ratio the least norm is lost in rounding.
_MOST_PENALTY = 1e30  # CG has a formula for the coefficients of stiffer columns.
_TARGETS_TOGETHER = 8


class FactoredLeastSquares:
    """Takes over from CG on the rows, once the work spent on that would have paid for the factor."""

    def __init__(self, operator: PassOperator, alphas: Array) -> None:
        assert operator.rows.sparse is not None
        self.operator, self.alphas, self.X = operator, alphas, operator.rows.sparse
        self.features, self.units = operator.features, operator.units[: operator.features]
        self.hardest: SparseInverse | None = None  # for the least alpha
        self.has_declined, self.work = operator.spreads.scale is not None, 0.0

    @functools.cached_property
    def gram(self) -> SparseGram:
        if not has_sparse_gram(self.X.csr):
            raise NotInvertedError
        return SparseGram(self.operator)

    def attempt(self, steps: int) -> tuple[Array, Array] | None:
        """Return the coefficients and the rounds that each target took, if the work of that many steps is enough."""
        work = steps * (self.X.csr.nnz + crossovers.PRODUCT_ROW_COST * self.X.shape[0])
        if self.has_declined or work <= self.work:
            return None
        self.work, least = work, self.alphas.min()
        try:
            self.hardest = self.hardest or self._inverse(least)
            self.hardest.prepare(crossovers.ELIMINATION_SHARE * work, crossovers.CORE_BUDGET_SHARE * work)
            return self._solve_all(self.hardest, least)
        except OverBudgetError:
            return None
        except NotInvertedError:
            self.has_declined, self.hardest = True, None
            self.__dict__.pop("gram", None)
            return None

    def _penalty(self, alpha: float) -> Array:
        inverse_units = self.operator.inverse[: self.features]
        return quotient([alpha, inverse_units, inverse_units], [self.operator.weight_sum])

    def _inverse(self, alpha: float) -> SparseInverse:
        if not (penalty := self._penalty(alpha)).max() < _MOST_PENALTY:
            raise NotInvertedError
        matrix, operator, penalties = self.gram.penalised(penalty), self.operator, np.append(penalty, 0)[:, None]
        means = matrix.times(np.eye(self.features + 1, 1, -self.features))

        def times(table: Array) -> Array:
            return np.asarray(_products(operator, table) + penalties * table + means * (means * table).sum(axis=0))

        return SparseInverse(matrix, times, _PENALISED_PIVOT if alpha else _NULL_PIVOT)

    def _solve_all(self, inverse: SparseInverse, least: float) -> tuple[Array, Array]:
        coef, rounds = np.zeros((len(self.alphas), self.features)), np.zeros(len(self.alphas), int)
        y_units = self.operator.units[self.features :]
        for alpha in np.unique(self.alphas[y_units > 0]):
            if alpha != least:
                inverse = self._inverse(alpha)
                inverse.prepare(crossovers.ELIMINATION_SHARE * self.work, self.work)
            if alpha and len(inverse.free):
                raise NotInvertedError
            projection = self._projection(inverse) if len(inverse.free) else None
            chosen = np.flatnonzero((self.alphas == alpha) & (y_units > 0))
            for targets in np.array_split(chosen, math.ceil(len(chosen) / _TARGETS_TOGETHER)):
                standard, rounds[targets] = self._solve(inverse, projection, self._penalty(alpha), targets)
                for target, column in zip(targets, standard.T, strict=True):
                    coef[target] = in_own_units(column[:-1], self.units, y_units[target])
        return coef, rounds

    def _projection(self, inverse: SparseInverse) -> NullProjection:
        """X must send a random null vector to zero, because its Gram matrix cannot tell that from a near miss."""
        vector = inverse.null_vectors(inverse.rng.uniform(1, 2, (len(inverse.free), 1)))
        for _ in range(3):
            vector -= inverse.solve(_products(self.operator, vector))
        null = vector[:-1, 0]
        if not math.sqrt(self.operator.gradient(null).mean_square) <= NEARLY_NULL * self.operator.rounding_of(null):
            raise NotInvertedError
        # Columns outside every dependency get no weight, or those in small units would magnify the rounding.
        units = np.append(self.units * (np.abs(null) > _UNINVOLVED * np.abs(null).max()), 0)
        least = units[units > 0].min(initial=np.inf)
        if not least <= units.max() <= _MOST_UNIT_RATIO * least:
            raise NotInvertedError
        return NullProjection(inverse, divide_or_zero(least, units) ** 2)

    def _solve(
        self, inverse: SparseInverse, projection: NullProjection | None, penalty: Array, targets: Array
    ) -> tuple[Array, int]:
        refine = functools.partial(self._refine, inverse, projection, penalty, targets)
        table, rounds = refine(np.zeros((self.features + 1, len(targets))))
        if projection is not None and projection.weights[projection.weights > 0].min() < _MODEST_UNIT_RATIO**-2:
            # A dependency among columns in large units hardly changes the norm, so the projection may overlook it.
            # Then the answer depends on the start.
            choices = inverse.rng.standard_normal((len(inverse.free), len(targets))) * np.abs(table).max(axis=0)
            if not self._share(refine(table + inverse.null_vectors(choices))[0] - table, table) <= _STALLED:
                raise NotInvertedError
        return table, rounds

    def _refine(
        self, inverse: SparseInverse, projection: NullProjection | None, penalty: Array, targets: Array, table: Array
    ) -> tuple[Array, int]:
        no_low, before = np.zeros(self.features), math.inf
        for rounds in range(1, _MOST_ROUNDS + 1):
            columns = zip(table[:-1].T, targets, strict=True)
            step = inverse.solve(_table([self.operator.exact_gradient(x, no_low, t) - penalty * x for x, t in columns]))
            if projection is not None:
                weighted = projection.weights * (table + step)
                negligible = _SETTLED * column_norms(table + step, projection.weights[:, 0]) / 16
                step -= projection.null_part(weighted - _products(self.operator, inverse.solve(weighted)), negligible)
            table += step
            change = self._share(step, table)
            if change <= _SETTLED or (projection is not None and before / 2 < change <= _STALLED):
                return table, rounds
            if not change < before:
                break
            before = change
        raise NotInvertedError

    def _share(self, step: Array, table: Array) -> float:
        """Return the greatest step over the greatest coefficient, in standard or the caller's units."""
        shares = []
        for scale in (1, self.operator.inverse[: self.features]):
            steps, sizes = (np.abs(each[:-1].T * scale).max(axis=1) for each in (step, table))
            shares.append(np.where(steps == 0, 0, steps / sizes))
        return float(np.max(shares))


def _products(operator: PassOperator, table: Array) -> Array:
    """Return X'(X table) for the centred X. Unlike the Gram matrix's, its rounding stays clear of the null space."""
    return _table([-operator.gradient(column[:-1]).vector for column in table.T])


def _table(columns: list[Array]) -> Array:
    """A centred right-hand side has a zero for the intercept."""
    table = np.zeros((len(columns[0]) + 1, len(columns)))
    table[:-1] = np.transpose(columns)
    return table
