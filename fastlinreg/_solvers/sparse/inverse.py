"""A generalised inverse of a sparse semidefinite matrix A, and the null space that goes with it.

Some unknowns are free: with them held at zero, the others have a definite block, whose inverse is S. Each choice t of
the free unknowns then gives a null vector Z t = t - S A t. There may be thousands, so Z is applied and never stored.
"""

from collections.abc import Callable

import numpy as np

from fastlinreg._kernels import kernels
from fastlinreg._solvers.sparse.conjugate import column_norms, conjugate_gradients
from fastlinreg._solvers.sparse.factor import PartialFactor
from fastlinreg._solvers.units import divide_or_zero
from fastlinreg._types import Array

_PROBES = 4
_NOISE_PROBES = 16  # These estimate a variance to about a third.
_MOST_PROBE_ROUNDS = 8  # Each can find as many null vectors as there are probes, beside those that pivots show.
_RECOVERED = 0.02  # A probe has a part of about 1 in each direction, so it is very unlikely that all have less.
_REDUCTION = 1e-10  # CG on the core reduces each residual to this share.
_SPARE_BUDGET = 8  # Once a probe has converged, the other solves may take this many times its budget.
_NULL_REDUCTION = 1e-7  # So one projection leaves this share of the null part.
_MOST_NULL_STEPS = 400


class NotInvertedError(ArithmeticError):
    """The matrix is too badly conditioned for the factor to vouch for an answer."""


class OverBudgetError(ArithmeticError):
    """CG on the core needs more work than it was allowed."""


class SparseInverse:
    """Nothing may be solved until `prepare` has returned."""

    def __init__(self, matrix: kernels.SymmetricMatrix, times: Callable[[Array], Array], null_share: float) -> None:
        """A pivot below `null_share` of its diagonal entry is taken for null.

        `times` multiplies by A without the rounding of its entries, which can make a singular matrix definite.
        """
        self.matrix, self.times, self.weights = matrix, times, divide_or_zero(1, matrix.diagonal)
        self.floors = np.where(matrix.diagonal > 0, null_share * matrix.diagonal, np.inf)
        self.factor = PartialFactor(matrix, self.floors)
        self.free, self.budget, self.rng = np.zeros(0, int), 0.0, np.random.default_rng(0)

    def prepare(self, work: float, budget: float) -> None:
        """Grow the factor to that work, and find the free unknowns. `budget` limits the work of a first solve.

        A solve that recovers a random vector from its product has met every direction. What it misses is a null vector.
        """
        live, roots = self.matrix.diagonal > 0, np.sqrt(self.matrix.diagonal)[:, None]
        is_free, self.budget = live & np.isinf(self.floors), _SPARE_BUDGET * budget
        for turn in range(_MOST_PROBE_ROUNDS):
            self.factor.grow(work)
            probes = self.rng.standard_normal((len(live), _PROBES)) * roots * (self.weights * ~is_free)[:, None]
            solutions = self.solve(self.times(probes), None if turn else budget)
            errors = (probes - solutions) * roots
            if (null_pivots := live & ~is_free & ~solutions.any(axis=1)).any():
                is_free |= null_pivots
            elif (column_norms(errors) <= _RECOVERED).all():
                self.free = np.flatnonzero(is_free)
                return
            else:
                is_free[_pivots(errors)] = True
                self.floors[is_free] = np.inf
                self.factor = PartialFactor(self.matrix, self.floors)
        raise NotInvertedError

    def solve(self, sides: Array, budget: float | None = None) -> Array:
        """Return S @ sides."""
        limits = _REDUCTION * column_norms(sides, self.weights)
        solution, converged = self.factor.solve(sides, limits, budget or self.budget)
        if not converged:
            raise OverBudgetError
        return solution

    def null_vectors(self, choices: Array) -> Array:
        """Return Z @ choices."""
        vectors = np.zeros((self.matrix.size, choices.shape[1]))
        vectors[self.free] = choices
        return np.asarray(vectors - self.solve(self.matrix.times(vectors)))

    def null_products(self, vectors: Array) -> Array:
        """Return Z' @ vectors."""
        return np.asarray((vectors - self.matrix.times(self.solve(vectors)))[self.free])


def _pivots(null_vectors: Array) -> list[int]:
    """Choose an unknown for each independent column, by Gaussian elimination."""
    vectors, pivots = null_vectors.T.copy(), []
    least = _RECOVERED * np.abs(vectors).max()
    for vector in vectors:
        if np.abs(vector).max() > least:
            pivots.append(pivot := int(np.abs(vector).argmax()))
            vectors -= np.outer(vectors[:, pivot], vector / vector[pivot])
    return pivots


class NullProjection:
    """Orthogonal in the norm sum(weights * x**2). It solves (Z' W Z) t = Z' W x by conjugate gradients."""

    def __init__(self, inverse: SparseInverse, weights: Array) -> None:
        self.inverse, self.weights = inverse, weights[:, None]
        # The mean square of Z' sqrt(W) times noise estimates the diagonal, which is enough to precondition.
        noise = inverse.rng.standard_normal((len(weights), _NOISE_PROBES))
        self.diagonal = np.square(inverse.null_products(np.sqrt(self.weights) * noise)).mean(axis=1)

    def null_part(self, weighted: Array, negligible: Array) -> Array:
        """Return that of each x, given W x less any vector in the range of A. A part below `negligible` is zero."""
        inverse, sides = self.inverse, self.inverse.null_products(weighted)

        def times(choices: Array) -> Array:
            return inverse.null_products(self.weights * inverse.null_vectors(choices))

        limits = np.maximum(negligible, _NULL_REDUCTION * column_norms(sides, 1 / self.diagonal))
        choices, converged = conjugate_gradients(times, self.diagonal, sides, limits, _MOST_NULL_STEPS)
        if not converged:
            raise NotInvertedError
        return inverse.null_vectors(choices)
