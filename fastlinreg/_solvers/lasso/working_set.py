"""The columns of a wide or sparse X that descent is working on."""

import numpy as np
import scipy.sparse

from fastlinreg._data.matrix import ArrayMatrix
from fastlinreg._passes.driver import multiply
from fastlinreg._passes.views import MatrixRows
from fastlinreg._runtime import crossovers
from fastlinreg._solvers.compiled import compiled
from fastlinreg._solvers.lasso.columns import Columns, Gathered
from fastlinreg._solvers.lasso.descent import descend_on_residual
from fastlinreg._solvers.lasso.doubt import EVIDENCE, SWEEPS
from fastlinreg._solvers.lasso.engine import GramDescent, Settings
from fastlinreg._solvers.lasso.factor import empty_square
from fastlinreg._solvers.lasso.halt import check_halt
from fastlinreg._types import Array

_MOST_GRAM_COLUMNS = 5000  # limits the Gram matrix, and its factor, to 200 MB each
# On a path, a Gram matrix is formed at once if it has no more values than this, or than this many for each one stored.
_SMALL_GRAM, _GRAM_PER_STORED = 200**2, 3
_LEAST_SWEEPS, _MOST_SWEEPS = 20, 250  # on the residual, before a Gram matrix is formed
_GRAM_COLUMNS_PER_SWEEP = 5  # forming this many columns of the Gram matrix is counted as a sweep


class WorkingSet:
    """Each column has a slot. A newcomer takes the slot of one that leaves, so the other Gram entries stay valid."""

    def __init__(self, columns: Columns, target: int, settings: Settings) -> None:
        self.columns, self.target, self.settings = columns, target, settings
        self.y, self.y_unit = columns.y[target], float(columns.y_units[target]) or 1.0
        self.features, self.coef = np.empty(0, np.int64), np.empty(0)
        self.gathered = columns.gather(self.features)
        self.block = np.empty((0, columns.count))  # the dense columns, with room to grow
        self.gram, self.stale = np.empty((0, 0)), np.empty(0, bool)
        self.descent = GramDescent(settings)
        self.on_path = False  # many alphas will share the cost of a Gram matrix
        self.needs_gram = False  # descent on the residual was too slow to converge

    def idle_slots(self) -> Array:
        """Return the slots that may be given away."""
        idle = self.coef == 0
        idle[self.descent.factored] = False
        return np.flatnonzero(idle)

    def admit(self, features: Array, free_slots: Array) -> None:
        """Put those features in the free slots, and then in new ones."""
        old, reused = len(self.features), free_slots[: len(features)]
        added = len(features) - len(reused)
        slots = np.concatenate([reused, np.arange(old, old + added)])
        self.features, self.coef, self.stale = (_extended(a, added) for a in (self.features, self.coef, self.stale))
        self.features[slots], self.stale[slots] = features, True
        if self.columns.csc is not None:
            self.gathered = self.columns.gather(self.features)
            return
        new, size, count = self.columns.gather(features), old + added, self.columns.count
        if size > len(self.block):
            self.block = _copied_into(np.empty((min(2 * size, self.columns.features), count)), self.block[:old])
        means, units = _extended(self.gathered.means, added), _extended(self.gathered.units, added)
        self.block[slots], means[slots], units[slots] = new.values.reshape(-1, count), new.means, new.units
        starts = np.arange(size + 1) * count
        self.gathered = Gathered(starts, new.rows, self.block[:size].reshape(-1), np.zeros(size), means, units)

    def solve(self, alphas: Array, tols: Array) -> tuple[Array, Array]:
        """Return the coefficients, by slot and in standard units, and the evidence at each alpha."""
        size = len(self.features)
        penalties = self.settings.penalties(self.features, self.gathered.units, self.y_unit)
        may_use_gram = size <= _MOST_GRAM_COLUMNS
        pays_at_once = self.on_path and size * size <= max(_GRAM_PER_STORED * len(self.gathered.values), _SMALL_GRAM)
        if may_use_gram and (self.needs_gram or pays_at_once):
            return self.descent.run(*self._gram_and_correlation(), penalties, alphas, tols, self.coef)

        path, evidence = np.empty((len(alphas), size)), np.zeros((len(alphas), len(EVIDENCE)))
        stored, max_iter = len(self.gathered.values) + size + 1, self.settings.max_iter
        # Sweep until that has cost about as much as a Gram matrix and its factor would.
        gram_cost = size // _GRAM_COLUMNS_PER_SWEEP + size**3 // (crossovers.FACTOR_WORK_PER_VALUE * stored)
        most_sweeps = min(max_iter, _MOST_SWEEPS, _LEAST_SWEEPS + gram_cost) if may_use_gram else max_iter
        for a, (alpha, tol) in enumerate(zip(alphas, tols, strict=True)):
            converged = False
            while not converged and evidence[a, SWEEPS] < most_sweeps:
                check_halt()
                sweeps = int(min(most_sweeps - evidence[a, SWEEPS], 1 + crossovers.BRIEF_SWEEP_VALUES // stored))
                converged = descend_on_residual(
                    *self.gathered.storage,
                    alpha * penalties[0],
                    alpha * penalties[1],
                    tol,
                    sweeps,
                    self.settings.positive,
                    self.descent.seed,
                    self.coef,
                    self.residuals(self.coef[None])[0],
                    np.empty(size),
                    np.arange(size),
                    evidence[a],
                )
            if not converged and most_sweeps < max_iter:
                self.needs_gram = True
                path[a:], evidence[a:] = self.solve(alphas[a:], tols[a:])
                break
            path[a] = self.coef
        return path, evidence

    def residuals(self, path: Array) -> Array:
        return self.columns.residuals(self.gathered, self.target, path)

    def _gram_and_correlation(self) -> tuple[Array, Array]:
        size, stale = len(self.features), np.flatnonzero(self.stale)
        if size > len(self.gram):
            room = min(size + size // 3 + 64, self.columns.features, _MOST_GRAM_COLUMNS)  # so that copies are rare
            self.gram = _copied_into(empty_square(room), self.gram)
        if self.columns.csc is None:
            # Not BLAS: its threads, once woken, would spin on the cores that the passes over X need.
            vectors, products = np.vstack([self.block[stale], self.y]), np.empty((size, len(stale) + 1))
            multiply(MatrixRows(ArrayMatrix(self.block[:size], "X")), vectors, np.zeros(len(vectors)), products)
            correlation = products[:, -1].copy()
        else:
            starts, rows, values, offsets = self.gathered.storage
            block = scipy.sparse.csr_array((values, rows, starts), shape=(size, len(self.y)))
            products = (block @ block[stale].T).toarray() - np.outer(offsets, offsets[stale])
            correlation = block @ self.y
        _place_products(self.gram, stale, products)
        self.stale[:] = False
        return self.gram, correlation


@compiled
def _place_products(gram: Array, slots: Array, products: Array) -> None:
    """Write products[:, k] to the row and the column of slots[k], eight rows at a time to use cache lines whole."""
    for first in range(0, len(products), 8):
        for k in range(len(slots)):
            for i in range(first, min(first + 8, len(products))):
                gram[i, slots[k]] = gram[slots[k], i] = products[i, k]


def _extended(vector: Array, count: int) -> Array:
    return np.concatenate([vector, np.zeros(count, vector.dtype)])


def _copied_into(larger: Array, matrix: Array) -> Array:
    larger[: matrix.shape[0], : matrix.shape[1]] = matrix
    return larger
