"""A sparse positive semidefinite system, whose solutions are checked against their true residuals."""

import numpy as np

from fastlinreg._data.matrix import DOUBLE_EPSILON
from fastlinreg._kernels import kernels
from fastlinreg._runtime.warn import warn_not_converged
from fastlinreg._solvers.sparse.conjugate import column_norms
from fastlinreg._solvers.sparse.factor import PartialFactor
from fastlinreg._solvers.units import divide_or_zero
from fastlinreg._types import Array

_ROUNDING = 16 * DOUBLE_EPSILON  # A pivot or a residual below this share of what it came from is rounding.
_SHIFT = 4 * DOUBLE_EPSILON  # Raising the diagonal by this share outweighs the rounding of the pivots.
_MOST_ROUNDING = 1e-6  # A residual above this share of its side is never excused, as the system may have no solution.


class SparseSystem:
    """Both triangles and the diagonal, in CSR form (int64, int32, float64). The `held` unknowns are fixed at zero.

    A row's columns may be in any order, but must not repeat. The factor is kept from one solve to the next.
    """

    def __init__(self, starts: Array, columns: Array, values: Array, held: Array | None = None) -> None:
        self.arrays, self.matrix = (starts, columns, values), kernels.SymmetricMatrix(starts, columns, values)
        diagonal = self.matrix.diagonal if held is None else np.where(held, 0, self.matrix.diagonal)
        self.weights, self.floors = divide_or_zero(1, diagonal), np.where(diagonal > 0, _ROUNDING * diagonal, np.inf)
        self.rounding_weights = diagonal * np.diff(starts)  # A row's rounding grows as the root of its length.
        self.factor, self.is_shifted = PartialFactor(self.matrix, self.floors), False

    def solve(self, sides: Array, limits: Array) -> Array:
        """Return a solution for each column of `sides`, as `conjugate_gradients` does. Warn if there is none."""
        solution, converged = self.attempt(sides, limits)
        if not converged:
            warn_not_converged(
                f"A sparse system of {self.matrix.size:,} unknowns did not converge, so the fit may be inexact. "
                "Its groups are too weakly linked, or its weights are too far apart."
            )
        return solution

    @np.errstate(all="ignore")
    def attempt(self, sides: Array, limits: Array) -> tuple[Array, bool]:
        """Return the solution, and whether each true residual is within its limit or is only rounding."""
        sides = np.ascontiguousarray(sides, np.float64)
        if not np.isfinite(sizes := column_norms(sides, self.weights)).all():
            return np.full(sides.shape, np.nan), False
        solution, converged = self._refine(sides, sizes, limits)
        if converged or self.is_shifted or self.factor.is_exhausted:
            return solution, converged
        self._shift()
        return self._refine(sides, sizes, limits)

    def _refine(self, sides: Array, first: Array, limits: Array) -> tuple[Array, bool]:
        solution, residuals, sizes = np.zeros(sides.shape), sides, first
        wanted = np.maximum(limits, _ROUNDING * first)
        while (unfinished := sizes > wanted).any():
            step, converged = self.factor.solve(residuals, np.where(unfinished, wanted / 2, np.inf))
            kernels.advance_columns(solution, unfinished.astype(float), step)
            residuals = self.matrix.times(solution)
            np.subtract(sides, residuals, out=residuals)
            before, sizes = sizes, column_norms(residuals, self.weights)
            if (sizes <= wanted).all():
                break
            rounding = _ROUNDING * column_norms(solution, self.rounding_weights)
            wanted = np.maximum(wanted, np.minimum(rounding, _MOST_ROUNDING * first))
            if converged and not (sizes <= np.maximum(wanted, before / 2)).all():
                break
            if not converged and (sizes > wanted).any() and not self.factor.try_harder():
                break
        return solution, bool((sizes <= wanted).all())

    def _shift(self) -> None:
        """Factor again. The rounding of many strong links can outweigh a weak one, whose pivot then seems null."""
        starts, columns, values = self.arrays
        stored, rows = slice(starts[0], starts[-1]), np.repeat(np.arange(self.matrix.size), np.diff(starts))
        values = values.copy()
        values[stored][columns[stored] == rows] *= 1 + _SHIFT
        self.factor = PartialFactor(kernels.SymmetricMatrix(starts, columns, values), self.floors)
        self.is_shifted = True
