"""The normal equations of the effects' dummies, for all the columns of [X y] at once.

The largest effect (say workers) has a diagonal block, and is eliminated exactly. What is left for each other effect
(say firms) is a graph Laplacian, to which only the workers who move contribute. If they move often, the graph is
well connected, and CG needs a few passes over the rows. If not, its matrix is small, and is formed and factored.
"""

import functools
import itertools
from typing import TYPE_CHECKING

import numpy as np

from fastlinreg._data.matrix import DOUBLE_EPSILON
from fastlinreg._kernels import kernels
from fastlinreg._passes.driver import reduce_rows
from fastlinreg._runtime import crossovers
from fastlinreg._runtime.warn import warn_not_converged
from fastlinreg._solvers.effects.links import Links
from fastlinreg._solvers.sparse.conjugate import conjugate_gradients
from fastlinreg._solvers.units import divide_or_zero
from fastlinreg._types import Array

if TYPE_CHECKING:
    from fastlinreg._solvers.sparse.system import SparseSystem

TOLERANCE = 1e-10  # of the residual, relative to the right-hand side
_ROUNDING = 16 * DOUBLE_EPSILON  # of a right-hand side, relative to the sums whose difference it is


class EffectSystem:
    def __init__(self, links: Links, weights: Array | None, level_weights: Array) -> None:
        """`weights` are those of the rows that count."""
        self.links, self.numbers, self.weights = links, links.numbers, weights
        self.first_size, *sizes = map(len, links.used)
        self.parts = [slice(*ends) for ends in itertools.pairwise(np.cumsum([0, *sizes]).tolist())]
        self.inverse, self.diagonal = (
            divide_or_zero(1, level_weights[: self.first_size])[:, None],
            level_weights[self.first_size :],
        )
        self.iterates = not any(self._moves_seldom(k) for k in range(1, len(self.numbers)))

    def _moves_seldom(self, effect: int) -> bool:
        moves, count = self.links.between(0, effect).move_count, len(self.numbers[0])
        return len(self.links.used[effect]) > crossovers.FEW_LEVELS and moves <= crossovers.MOST_FACTORED_MOVES * count

    def solve(self, sums: Array, out: Array) -> None:
        """Write effects that have those sums by level. Both tables start with a column that is not solved for."""
        first, rest = out[: self.first_size], out[self.first_size :]
        np.multiply(sums[: self.first_size], self.inverse, out=first)
        if self.parts:
            sides = sums[self.first_size :] - self._from_first(first)
            sides[:, 0] = 0
            units = np.abs(sums[self.first_size :]).max(axis=0) + np.abs(sides).max(axis=0)
            units[units == 0] = 1
            rest[:] = self._solve_reduced(sides / units, sums[self.first_size :] / units) * units
            first -= self._means_by_first(rest)

    def _solve_reduced(self, sides: Array, sums: Array) -> Array:
        def limits(weights: Array) -> Array:
            side_norms, sum_norms = (np.sqrt(kernels.column_dots(each, each, weights)) for each in (sides, sums))
            return np.asarray(np.maximum(TOLERANCE * side_norms, _ROUNDING * sum_norms))

        def iterate(steps: int) -> tuple[Array, bool]:
            return conjugate_gradients(
                self._times, self.diagonal, sides, limits(divide_or_zero(1, self.diagonal)), steps
            )

        if self.iterates:
            solution, self.iterates = iterate(crossovers.FIRST_EFFECT_STEPS)
            if self.iterates:
                return solution
        if self._formed is not None:
            return self._formed.solve(sides, limits(self._formed.weights))
        solution, converged = iterate(100 * len(sides))  # Rounding delays CG past its limit of a step for each level.
        if not converged:
            warn_not_converged("The fixed effects did not converge: their levels are too weakly linked.")
        return solution

    def _carried(self, size: int, to: Array, source: Array, origin: Array) -> Array:
        def run(start: int, stop: int) -> Array:
            target, weights = (
                np.zeros((size, source.shape[1])),
                None if self.weights is None else self.weights[start:stop],
            )
            kernels.carry(target, to[start:stop], source, origin[start:stop], weights)
            return target

        cost, least_rows = crossovers.LEVEL_SUM_COST * source.shape[1], max(crossovers.LEAST_TASK_ROWS, 8 * size)
        return reduce_rows(len(to), cost, run, lambda total, other: np.add(total, other, out=total), 1, least_rows)

    def _from_first(self, first: Array) -> Array:
        """Return the sums, by the other effects' levels, of each row's value of the first."""
        each = zip(self.parts, self.numbers[1:], strict=True)
        return np.concatenate(
            [self._carried(part.stop - part.start, own, first, self.numbers[0]) for part, own in each]
        )

    def _means_by_first(self, rest: Array) -> Array:
        each = zip(self.parts, self.numbers[1:], strict=True)
        means = functools.reduce(
            np.add, (self._carried(self.first_size, self.numbers[0], rest[part], own) for part, own in each)
        )
        return np.multiply(means, self.inverse, out=means)

    def _times(self, rest: Array) -> Array:
        product = self.diagonal[:, None] * rest - self._from_first(self._means_by_first(rest))
        for (part, own), (other_part, other) in itertools.permutations(
            zip(self.parts, self.numbers[1:], strict=True), 2
        ):
            product[part] += self._carried(part.stop - part.start, own, rest[other_part], other)
        return np.asarray(product)

    @functools.cached_property
    def _formed(self) -> SparseSystem | None:
        from fastlinreg._solvers.effects.laplacian import formed_system  # imports SciPy's sparse package

        return formed_system(self.links, self.weights, self.inverse[:, 0])
