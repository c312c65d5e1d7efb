"""Ridge's exact leave-one-out residuals: each row's residual over the complement of its leverage, 1 - leverage.

Let U be orthonormal columns that span the centred, weighted X, with eigenvalues s, and f = alpha / (s + alpha). Then

    residual = least-squares residual + U (f * U'y),      complement = least squares' + U^2 f.

So the rows are rotated once, and each alpha is cheap. Where that would lose digits, `dominant_rows` takes over.
"""

from collections.abc import Callable
from typing import TypeAlias

import numpy as np
import scipy.linalg

from fastlinreg._data.matrix import DOUBLE_EPSILON
from fastlinreg._runtime.pool import map_in_order
from fastlinreg._select.algebra import UNTHREADED_ORDER, blas_product, interruptibly, kernel_product
from fastlinreg._select.spectrum import ERROR_ALLOWED, RowSpectrum
from fastlinreg._summary.primal import Primal
from fastlinreg._types import Array

# Is given some rows and their (alphas, rows, targets) residuals, from any thread, and returns what to add up.
# A later visit to a row replaces an earlier one, whose sum is then discarded.
Visit: TypeAlias = Callable[[slice | Array, Array], Array]

_BLOCK_VALUES = 1 << 16
_LEAST_BLOCK_ROWS = 64
_BLOCKS_PER_TASK = 16
_RESIDUAL_ERROR = 1e-8  # the relative error that a residual may have
_LEAST_COMPLEMENT = 1e-5


def block_height(values_per_row: int) -> int:
    return max(_LEAST_BLOCK_ROWS, _BLOCK_VALUES // values_per_row)


def _add_over_blocks(count: int, height: int, block: Callable[[slice], Array], *, on_pool: bool) -> Array:
    starts = range(0, count, height)
    tasks = -(-len(starts) // _BLOCKS_PER_TASK) if on_pool else 1

    def run(task: int) -> Array:
        with np.errstate(all="ignore"):
            return np.asarray(sum(block(slice(start, min(start + height, count))) for start in starts[task::tasks]))

    return np.asarray(sum(map_in_order(run, tasks)))


class Filters:
    """Sums over U's columns, weighted by a row of positive `filters` for each alpha.

    The filters are smooth in alpha, so fewer of them span the rest, which saves products.
    """

    def __init__(self, filters: Array, rotated: Array, *, on_pool: bool = False) -> None:
        """`rotated` is U'y: (rank, targets)."""
        self.product = kernel_product if on_pool else blas_product
        self.mixing: Array | None = None
        self.spanning, self.rotated = filters, np.ascontiguousarray(rotated.T)
        if not on_pool and filters.size and (filters > 1e-3 * (sizes := filters.max(axis=1, keepdims=True))).all():
            left, values, right = np.linalg.svd(filters / sizes, full_matrices=False)
            if (needed := values > 1e-14 * values[0]).sum() < len(filters):
                self.mixing, self.spanning = left[:, needed] * values[needed] * sizes, right[needed]
        self.stacked = None
        if on_pool or len(self.rotated) <= _LEAST_BLOCK_ROWS:
            self.stacked = np.concatenate(self.spanning[:, None] * self.rotated)

    def _mixed(self, sums: Array) -> Array:
        if self.mixing is None:
            return sums
        return np.asarray(self.mixing @ sums.reshape(len(sums), -1)).reshape(-1, *sums.shape[1:])

    def of_targets(self, U: Array) -> Array:
        """Return U (f * U'y): (alphas, rows, targets)."""
        count, targets = len(self.spanning), len(self.rotated)
        if self.stacked is None:
            sums = self.product((self.spanning[:, None] * U).reshape(count * len(U), -1), self.rotated)
            return self._mixed(sums.reshape(count, len(U), targets))
        return self._mixed(self.product(U, self.stacked).reshape(len(U), count, targets).transpose(1, 0, 2))

    def of_squares(self, squares: Array) -> Array:
        """Return U^2 f: (alphas, rows)."""
        return self._mixed(self.product(squares, self.spanning).T)


def by_rows(spectrum: RowSpectrum, alphas: Array, visit: Visit) -> Array | None:
    """For wide data, where least squares fits every row. Return None if the spectrum is too inexact."""
    # A light row's residual is a small entry of a vector whose error is relative to its largest.
    error, roots = spectrum.error_at(alphas.min()), spectrum.roots
    if spectrum.values is None or not (error <= ERROR_ALLOWED and error * roots.max() <= _RESIDUAL_ERROR * roots.min()):
        return None
    # Alpha itself cancels between the residual and the complement.
    filters = Filters(1 / (spectrum.values + alphas[:, None]), spectrum.rotated)

    def block(rows: slice) -> Array:
        U = spectrum.vectors[rows]
        residuals = filters.of_targets(U)
        residuals *= 1 / (filters.of_squares(np.square(U)) * roots[rows])[..., None]
        return visit(rows, residuals)

    height = block_height(len(alphas) * spectrum.rotated.shape[1])
    return _add_over_blocks(len(roots), height, block, on_pool=False)


def by_columns(solver: Primal, alphas: Array, visit: Visit) -> tuple[Array | None, Array]:
    """Return the sum of the visits, or None if they were too inexact; and each row's least complement.

    Every row must have a weight above zero.
    """
    data = solver.rows
    free = interruptibly(data.features, lambda: solver.solve(0.0, np.arange(data.targets)))
    factor, rank, on_pool = free.factor, free.rank, data.features <= UNTHREADED_ORDER
    left, singular, _ = interruptibly(rank, lambda: np.linalg.svd(factor.root, full_matrices=False))
    rotation, penalties = np.zeros((rank, data.features)), np.sqrt(alphas / factor.weight_sum)
    if rank:
        rotation[:, factor.basis] = _solved(factor.root[:, factor.basis], left, on_pool=on_pool).T
    product = kernel_product if on_pool else blas_product
    filters = Filters(
        1 / (1 + np.square(singular / penalties[:, None])), product(left.T, factor.projections), on_pool=on_pool
    )
    least = np.empty(data.count)

    def block(rows: slice) -> Array:
        shares = (1 if data.weights is None else data.weights.dense(rows)[:, 0].astype(float)) / factor.weight_sum
        X = data.X.dense(rows) - factor.x_means
        U = product(X, rotation)
        residuals = filters.of_targets(U)
        residuals += data.y.dense(rows) - factor.y_means - product(X, free.coef)
        complements = 1 / shares - solver.centered - np.einsum("ij,ij->i", U, U)
        complements = filters.of_squares(np.square(U, out=U)) + complements
        least[rows] = complements[alphas.argmin()] * shares
        residuals *= np.divide(1 / shares, complements, out=complements)[..., None]
        return visit(rows, residuals)

    height = block_height(max(data.features, len(alphas) * data.targets))
    total = _add_over_blocks(data.count, height, block, on_pool=on_pool)

    # The errors of the factor, of the filters and of the least-squares residuals all grow by 1 / complement.
    error = DOUBLE_EPSILON / free.rcond ** (1 if "qr" in free.method else 2) if rank else 0.0
    blur = DOUBLE_EPSILON * singular[0] / max(singular[-1], penalties.min()) if rank else 0.0
    cancelled = DOUBLE_EPSILON * np.nan_to_num(factor.y_rms / factor.residual_rms).max()
    needed = max(_LEAST_COMPLEMENT, error / _RESIDUAL_ERROR, min(cancelled / _RESIDUAL_ERROR, 1e-2))
    return total if least.min() >= needed and blur <= _RESIDUAL_ERROR else None, least


def _solved(triangle: Array, columns: Array, *, on_pool: bool) -> Array:
    """OpenBLAS wakes its threads for a triangular solve of any size, but not for a small general one."""
    if on_pool:
        return np.asarray(np.linalg.solve(triangle, columns))
    return interruptibly(len(triangle), lambda: scipy.linalg.solve_triangular(triangle, columns))
