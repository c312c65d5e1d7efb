"""The normal equations of the effects' dummies, for all the columns of [X y] at once.

The largest effect (say workers) has a diagonal block, and is eliminated exactly. What is left for each other effect
(say firms) is a graph Laplacian, to which only the workers who move contribute. If they move often, the graph is
well connected, and CG needs a few passes over the cells: the pairs of levels that have rows. If not, its matrix is
small, and is formed and factored.
"""

import functools
from typing import TYPE_CHECKING, Any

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
    def __init__(self, links: Links, weights: Array | None, sizes: list[Array], in_runs: bool) -> None:
        """Of the rows that count: their `weights`, how many each level has, and whether they are in workers' order."""
        self.links, self.weights, self.sizes, self.in_runs = links, weights, sizes[0], in_runs
        self.level_weights = [
            own.astype(float) if weights is None else np.bincount(numbers, weights, len(own))
            for numbers, own in zip(links.numbers, sizes, strict=True)
        ]
        self.inverse, self.diagonal = (
            divide_or_zero(1, self.level_weights[0]),
            np.concatenate([[], *self.level_weights[1:]]),
        )
        self.iterates = not any(map(self._moves_seldom, range(1, len(links.numbers))))
        if len(self.diagonal):
            _ = self.cells if self.iterates else self._formed

    @functools.cached_property
    def cells(self) -> kernels.Cells:
        """Each worker's weight at each firm, and at each level of any further effect."""
        (workers, *others), bounds, order = self.links.numbers, np.append(0, self.sizes.cumsum()), None
        if not self.in_runs:
            kernels.order_by_group(workers, bounds[:-1].copy(), order := np.empty(len(workers), np.intp))
        return kernels.Cells(bounds, order, kernels.Levels(others, map(len, self.links.used[1:])), self.weights)

    def _moves_seldom(self, effect: int) -> bool:
        moves, count = self.links.between(0, effect).move_count, len(self.links.numbers[0])
        return len(self.links.used[effect]) > crossovers.FEW_LEVELS and moves <= crossovers.MOST_FACTORED_MOVES * count

    def solve(self, sums: Array, out: Array, spreads: Array) -> None:
        """Write effects that have those sums by level. Both tables start with a column that is not solved for.

        `spreads` are about the sizes of the values that were summed, which say how much of a sum is only rounding.
        """
        (own, others), (first, rest) = (np.split(table, [len(self.sizes)]) for table in (sums, out))
        np.multiply(own, self.inverse[:, None], out=first)
        if len(rest):
            sides = others - self._crossed(first, None)
            sides[:, 0] = 0
            units = (np.abs(others) + np.abs(sides)).T.copy().max(axis=1)
            units[units == 0] = 1
            noise = np.zeros(len(units))
            noise[1 : 1 + len(spreads)] = spreads * np.sqrt(self.diagonal.sum())
            rest[:] = self._solve_reduced(sides / units, others / units, noise / units) * units
            self.cells.cross(0, len(first), self.inverse, first, rest, None)

    def _solve_reduced(self, sides: Array, sums: Array, noise: Array) -> Array:
        def limits(weights: Array) -> Array:
            side_norms, sum_norms = (np.sqrt(kernels.column_dots(each, each, weights)) for each in (sides, sums))
            return np.asarray(np.maximum(TOLERANCE * side_norms, _ROUNDING * (sum_norms + noise)))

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

    def _crossed(self, first: Array | None, rest: Array | None) -> Array:
        """Return C'(first - inverse * C rest), where C is the cells. One of the tables is None, for zeros."""
        cells, width = self.cells, next(table.shape[1] for table in (first, rest) if table is not None)

        def run(start: int, stop: int) -> Array:
            target = kernels.aligned_zeros(len(self.diagonal) * width).reshape(-1, width)
            cells.cross(start, stop, self.inverse, first, rest, target)
            return target

        cost, least = crossovers.LEVEL_SUM_COST * width * len(cells.values) / len(self.sizes), len(self.diagonal)
        return reduce_rows(len(self.sizes), cost, run, lambda total, other: np.add(total, other, out=total), 1, least)

    def _times(self, rest: Array) -> Array:
        aligned = kernels.aligned_zeros(rest.size).reshape(rest.shape)  # so that a level's row is one cache line
        aligned[:] = rest
        product = self.diagonal[:, None] * rest + self._crossed(None, aligned)
        return np.asarray(product if len(self.links.numbers) == 2 else product + self._among_others @ rest)

    @functools.cached_property
    def _among_others(self) -> Any:
        from fastlinreg._solvers.effects.laplacian import weights_among_others  # imports SciPy's sparse package

        return weights_among_others(self.links, self.weights)

    @functools.cached_property
    def _formed(self) -> SparseSystem | None:
        from fastlinreg._solvers.effects.laplacian import formed_system

        return formed_system(self.links, self.weights, self.cells, self.inverse)
