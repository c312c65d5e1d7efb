"""The least eigenvalue and the null space of X'X, estimated by solving for random vectors.

A solve for the data may never meet a small eigenvalue. A random vector has a share of every direction, so a solve that
recovers it from its product has met them all. What cannot be recovered is a random null vector, if X sends it to zero.
"""

import math

import numpy as np

from fastlinreg._solvers.krylov.least_norm import LeastNorm
from fastlinreg._solvers.krylov.operator import NormalOperator
from fastlinreg._solvers.krylov.preconditioner import Preconditioner, PreconditionerBlock
from fastlinreg._solvers.krylov.steps import NormalSystem
from fastlinreg._solvers.products import dot, norm
from fastlinreg._types import Array

MOST_REDUCTION = 1e-12  # Reducing a singular system's residual further in one run would let rounding mislead CG.
_RECOVERED = 1e-5  # A probe, whose entries are about 1, counts as recovered once its error is below this.
_SPANNED = 1e-4  # A null vector is in the span of earlier ones if they leave less than this share of it.
_MOST_LISTED = 8  # Each listed null vector costs a solve, so a larger null space is handled by a common scale.
NEARLY_NULL = 64  # After a stall, a vector counts as null if X @ vector is within this many times its rounding.
_MODEST_RATIO = 1e4  # CG can cope with columns whose scales differ by up to this ratio.
_MOST_ROUNDING = 1e-8  # With more rounding error than this, null vectors that are not listed are inconclusive.
_NEGLIGIBLE = 1e-9, 1e-7  # A null part below this share of coef is ignored; the share rises with the rounding.


class Probe:
    """Solves systems whose answers are known, and records the least eigenvalue that it meets."""

    def __init__(self, system: NormalSystem, max_iter: int) -> None:
        self.system, self.max_iter, self.rng = system, max_iter, np.random.default_rng(0)
        self.least_eigenvalue, self.n_iter, self.conclusive = 1.0, 0, True
        self.known: list[Array] = []  # null vectors that no longer count in a size; scaled, and orthonormal

    def random_vector(self) -> Array:
        return self.system.preconditioner.times(self.rng.standard_normal(self.system.operator.features))

    def recovers(self) -> bool:
        """Tell whether one solve recovers a random vector."""
        vector = self.random_vector()
        error, _ = self._reduced(vector, self.system.times(vector), _RECOVERED, 0, self.max_iter)
        return self._size(error) <= _RECOVERED

    def null_part(self, vector: Array, negligible: float) -> Array | None:
        """Return what solves cannot recover of the vector, or None if that is negligible or is not null."""
        operator, budget, before, stalls = self.system.operator, self.max_iter, math.inf, 0
        while self._size(vector) > negligible:
            gradient, mean_square = operator.gradient(vector)
            left, rounding = math.sqrt(mean_square), operator.rounding_of(vector)
            stalls += not left < before / 2  # A solve has stalled if it did not halve |X @ vector|.
            if left <= rounding * (NEARLY_NULL if stalls else 2):
                return vector
            if stalls > 1 or budget <= 0:
                self.conclusive = False
                break
            # A stall may be a small eigenvalue that only a long run will meet.
            reduction = 0 if stalls else rounding / left / 2 * math.sqrt(self.least_eigenvalue)
            vector, used = self._reduced(vector, -gradient, negligible, reduction, budget)
            budget, before = budget - used, left
            self.n_iter = max(self.n_iter, self.max_iter - budget)
        return None

    def set_aside(self, null_vector: Array) -> None:
        rest = self._unknown(null_vector)
        self.known.append(rest / norm(rest))

    def _unknown(self, vector: Array) -> Array:
        scaled = vector * self.system.preconditioner.inverse_row_norms
        for known in self.known:
            scaled -= dot(known, scaled) * known
        return np.asarray(scaled)

    def _size(self, vector: Array) -> float:
        return norm(self._unknown(vector))

    def _reduced(
        self, vector: Array, image: Array, negligible: float, reduction: float, budget: int
    ) -> tuple[Array, int]:
        system = self.system
        enough = max(reduction, MOST_REDUCTION, system.rounding) * system.size(image)

        def is_done(step: Array, residual: Array) -> bool:
            return system.size(residual) <= enough or self._size(vector - step) <= negligible

        run = system.run("cg", image, is_done, budget)
        self.least_eigenvalue = min(self.least_eigenvalue, run.least_eigenvalue)
        self.n_iter = max(self.n_iter, run.iterations)
        return vector - run.step, run.iterations


class NullSpace:
    """A few null vectors are listed, and projected out.

    If there are many, the columns that they involve get one common scale, as the iterates then keep the least norm.
    The block's columns cannot, which leaves an excess in as many directions. Those are found as they are needed.
    """

    def __init__(
        self, operator: NormalOperator, block: PreconditionerBlock, live: Array, max_iter: int, *, needed: bool
    ) -> None:
        """Unless the null vectors are `needed`, this finds only the least eigenvalue, and whether there are any."""
        self.operator, self.block, self.live = operator, block, live
        self.units, self.no_penalty = operator.units[: len(live)], np.zeros(len(live))
        T = block.preconditioner(1.0 * live, self.no_penalty)
        self.probe = Probe(NormalSystem(operator, self.no_penalty, T), max_iter)
        surely_many = np.count_nonzero(live) >= operator.nobs + _MOST_LISTED + len(block.columns)
        most, vectors = 0 if surely_many or not needed else _MOST_LISTED, list[Array]()
        while len(vectors) <= most:
            if (vector := self.probe.null_part(self.probe.random_vector(), _RECOVERED)) is None:
                break
            vectors.append(vector)
            self.probe.set_aside(vector)
        self.is_singular, self.is_listed = bool(vectors), len(vectors) <= most or not needed
        self.least_norm = LeastNorm(self.units, T.inverse_row_norms, np.array(vectors)) if vectors and needed else None
        self.involved: Array = np.zeros(len(live), bool) if self.least_norm is None else self.least_norm.involved
        self.shares_scale = self.involved.copy()
        if not self.is_listed:
            self.least_norm = None
            in_block = block.columns[self.involved[block.columns]]
            ratio = self.units[self.involved].max() / self.units[self.involved].min()
            # Each of the block's columns may cost a solve, so many ordinary ones are better off outside it.
            ordinary = len(T.places) == len(T.columns) and ratio * T.row_norms.max() < _MODEST_RATIO
            self.keeps_block = len(in_block) <= _MOST_LISTED or not ordinary
            self.shares_scale[in_block] = not self.keeps_block
            roundings = operator.roundings[: len(live)] * T.row_norms
            self.probe.conclusive &= roundings[self.involved].max() < _MOST_ROUNDING

    def _common_unit(self, penalty: Array) -> float:
        shared = self.shares_scale if self.shares_scale.any() else self.involved
        return math.exp((np.log(self.units[shared]) + np.log1p(penalty[shared]) / 2).mean())

    def preconditioner(self, penalty: Array) -> Preconditioner:
        """Return the one to use if the null space is not listed."""
        scales = np.where(self.shares_scale, self.units / self._common_unit(penalty), self.live / np.sqrt(1 + penalty))
        return self.block.preconditioner(scales, penalty) if self.keeps_block else Preconditioner(scales)

    def excess(self, coef: Array, *, drifted: bool) -> Array:
        """Return `coef` less the solution of least norm. If `drifted`, rounding may have added a null vector to it."""
        if self.least_norm is not None:
            return self.least_norm.excess(coef)
        if self.is_listed or not (drifted or (self.involved != self.shares_scale).any()):
            return np.zeros(len(coef))
        return coef - self._shortened(coef)

    def _shortened(self, coef: Array) -> Array:
        """Minimise the norm by conjugate directions. Each comes from the null part of the norm's gradient."""
        T, no_penalty = self.preconditioner(self.no_penalty), self.no_penalty
        probe = Probe(NormalSystem(self.operator, no_penalty, T), self.probe.max_iter)
        weights = np.divide(self._common_unit(no_penalty), self.units, out=np.zeros(len(coef)), where=self.involved)
        reach = T.scales.max(initial=1)  # how far an error in the common scale moves a coefficient
        directions: list[Array] = []
        # Exact arithmetic needs a direction for each of the block's columns; the rest allow for rounding.
        for _ in range(2 * np.count_nonzero(self.involved & ~self.shares_scale) + _MOST_LISTED):
            size = min(norm(coef * weights), norm(coef) / reach)
            negligible = np.clip(4 * probe.system.rounding, *_NEGLIGIBLE) * size
            vector = probe.null_part(T.times(T.transposed_times(coef * weights**2)), negligible)
            if vector is None:
                break
            whole = norm(vector * weights)
            # A second Gram-Schmidt pass restores the orthogonality that the first loses.
            for direction in 2 * directions:
                vector = vector - direction * dot(direction * weights, vector * weights)
            if norm(vector * weights) <= _SPANNED * whole:
                # A spanned vector is only error, so it must be nearly negligible.
                probe.conclusive &= whole <= 16 * negligible
                break
            directions.append(vector / norm(vector * weights))
            for direction in directions:
                coef = coef - direction * dot(direction * weights, coef * weights)
        else:
            probe.conclusive = False
        self.probe.conclusive &= probe.conclusive
        self.probe.n_iter = max(self.probe.n_iter, probe.n_iter)
        return coef
