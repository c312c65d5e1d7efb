"""Ridge's exact leave-one-out residuals: each row's residual over the complement of its leverage, 1 - leverage.

Let U be orthonormal columns that span the centred, weighted X, with eigenvalues s, and f = alpha / (s + alpha). Then

    residual = least-squares residual + U (f * U'y),      complement = least squares' + U^2 f.

So the rows are rotated once, and each alpha is cheap. Where that would lose digits, `dominant_rows` takes over.
"""

from collections.abc import Callable
from typing import TypeAlias

import numpy as np

from fastlinreg._data.matrix import DOUBLE_EPSILON
from fastlinreg._kernels import kernels
from fastlinreg._kernels.results import Factor, Solution
from fastlinreg._passes.algebra import (
    blas_product,
    eigh,
    interruptibly,
    solve_upper,
    svd,
    unthreaded_eigh,
    unthreaded_product,
)
from fastlinreg._passes.driver import times_transposed
from fastlinreg._passes.rows import Rows
from fastlinreg._runtime import crossovers
from fastlinreg._runtime.pool import map_in_order
from fastlinreg._solvers.direct.primal import Primal
from fastlinreg._solvers.direct.spectrum import ERROR_ALLOWED, RowSpectrum
from fastlinreg._types import Array

# Is given some rows and their (alphas, rows, targets) residuals, from any thread, and returns what to add up.
# A later visit to a row replaces an earlier one, whose sum is then discarded.
Visit: TypeAlias = Callable[[slice | Array, Array], Array]

_LEAST_GRAM_RCOND = 1e-2  # of a factor that may be squared, which then loses at most four digits
_RESIDUAL_ERROR = 1e-8  # the relative error that a residual may have
# A row whose complement is below the first is left to `dominant_rows`; a close fit raises that up to the second.
_LEAST_COMPLEMENT, _AMPLE_COMPLEMENT = 1e-5, 1e-2
_LARGE_MEAN = 1e3  # in standard deviations: rounding a larger mean costs the centred values over three digits
# As shares of a filter's largest entry: the error in spanning it, and its least entry, which then keeps ten digits.
_SPAN_ERROR, _LEAST_SPANNED = 1e-13, 1e-3


def block_height(values_per_row: int) -> int:
    return max(crossovers.LEAST_RESIDUAL_BLOCK_ROWS, crossovers.RESIDUAL_BLOCK_VALUES // values_per_row)


def add_over_blocks(count: int, height: int, block: Callable[[slice], Array], *, on_pool: bool) -> Array:
    starts = range(0, count, height)
    tasks = -(-len(starts) // crossovers.RESIDUAL_BLOCKS_PER_TASK) if on_pool else 1

    def run(task: int) -> Array:
        with np.errstate(all="ignore"):
            return np.asarray(sum(block(slice(start, min(start + height, count))) for start in starts[task::tasks]))

    return np.asarray(sum(map_in_order(run, tasks)))


def _spanned(filters: Array) -> tuple[Array, Array] | None:
    """Return two factors whose product is `filters`, by pivoted Gram-Schmidt; or None if that would save nothing."""
    if filters.shape[1] <= crossovers.UNTHREADED_ORDER:
        return None
    sizes = filters.max(axis=1)[:, None]
    if not (filters > _LEAST_SPANNED * sizes).all():
        return None
    rest, mixing, spanning = filters / sizes, list[Array](), list[Array]()
    while np.abs(rest).max() > _SPAN_ERROR:
        if len(spanning) >= len(filters) - 1:
            return None
        lengths = np.linalg.norm(rest, axis=1)
        spanning.append(rest[lengths.argmax()] / lengths.max())
        mixing.append(np.einsum("ak,k", rest, spanning[-1]))
        rest -= np.outer(mixing[-1], spanning[-1])
    return np.column_stack(mixing) * sizes, np.array(spanning)


class Filters:
    """Sums over U's columns, weighted by a row of positive `filters` for each alpha.

    The filters are smooth in alpha, so fewer of them span the rest, which saves products.
    """

    def __init__(self, filters: Array, rotated: Array, *, on_pool: bool = False) -> None:
        """`rotated` is U'y: (rank, targets)."""
        self.product = unthreaded_product if on_pool else blas_product
        self.mixing: Array | None
        self.mixing, self.spanning = _spanned(filters) or (None, filters)
        self.rotated, self.stacked = np.ascontiguousarray(rotated.T), None
        if on_pool or len(self.spanning) * rotated.size <= crossovers.MOST_STACKED_VALUES:
            self.stacked = np.concatenate(self.rotated[:, None] * self.spanning)

    def _mixed(self, sums: Array) -> Array:
        """Take (sums, spanning filters); return (alphas, sums)."""
        return sums.T if self.mixing is None else self.product(self.mixing, sums)

    def of_targets(self, U: Array) -> Array:
        """Return U (f * U'y): (alphas, rows, targets)."""
        count = len(self.spanning)
        if self.stacked is None:
            filtered = (self.spanning[:, None] * U).reshape(count * len(U), -1)
            sums = self.product(filtered, self.rotated).reshape(count, -1).T
        else:
            sums = self.product(U, self.stacked).reshape(-1, count)
        return self._mixed(sums).reshape(-1, len(U), len(self.rotated))

    def of_squares(self, squares: Array) -> Array:
        """Return U^2 f: (alphas, rows)."""
        return self._mixed(self.product(squares, self.spanning))


def by_rows(spectrum: RowSpectrum, alphas: Array, visit: Visit) -> Array | None:
    """For wide data, where least squares fits every row. Return None if the spectrum is too inexact."""
    # The weighted residuals' error is relative to the largest, so a row of small weight has a larger relative error.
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
    return add_over_blocks(len(roots), height, block, on_pool=False)


def _principal_axes(solution: Solution, least_penalty: float) -> tuple[Array, Array, Array, bool]:
    """Return the factor's singular values and left vectors, and the rotation from its basis columns to U's.

    Also tell whether BLAS's threads are still asleep, so that the pass can have the pool.
    """
    factor, rank = solution.factor, solution.rank
    root, triangle = factor.root, factor.root[:, factor.basis]
    on_pool = rank <= crossovers.MOST_POOL_ORDER and solution.nobs >= crossovers.LONG_PASS_ROWS * rank
    if rank > crossovers.UNTHREADED_ORDER and solution.rcond >= _LEAST_GRAM_RCOND:
        unit, product = np.abs(root).max(), times_transposed if on_pool else blas_product
        values, left = (unthreaded_eigh if on_pool else eigh)(product(root / unit, root / unit))
        singular = np.sqrt(values.clip(0)) * unit
        if max(singular[0], least_penalty) >= _LEAST_GRAM_RCOND * singular[-1]:
            if not on_pool:
                return singular, left, solve_upper(triangle, left).T, False
            cholesky = kernels.Cholesky(np.ascontiguousarray(triangle.T / unit), factored=True)
            return singular, left, cholesky.solve(times_transposed(left.T, triangle.T / unit)) / unit, True
    left, singular = svd(root)
    return singular, left, solve_upper(triangle, left).T, root.shape[1] <= crossovers.UNTHREADED_ORDER


def _errors_of_means(rows: Rows, factor: Factor) -> Array | None:
    """Return the rounding errors of the means of [X y], if those are large enough to show in the residuals."""
    means = np.concatenate([factor.x_means, factor.y_means])
    spreads = np.concatenate([np.abs(factor.root).max(axis=0, initial=0), factor.y_rms])
    if not ((np.abs(means) > _LARGE_MEAN * spreads) & (spreads > 0)).any():
        return None
    sums = rows.run(kernels.Pass(kernels.PassKind.SPREADS, rows.features, rows.width, True, None, means))
    return np.asarray(np.nan_to_num(sums[2 : 2 + rows.width] / sums[1], posinf=0, neginf=0))


def by_columns(solver: Primal, alphas: Array, visit: Visit) -> tuple[Array | None, Array]:
    """Return the sum of the visits, or None if they were too inexact; and each row's least complement.

    Every row must have a weight above zero.
    """
    data = solver.rows.as_rows()
    free = interruptibly(data.features, lambda: solver.solve(0.0, np.arange(data.targets)))
    factor, rank = free.factor, free.rank
    rotation, penalties = np.zeros((rank, data.features)), np.sqrt(alphas) / np.sqrt(factor.weight_sum)
    singular, left, rotation[:, factor.basis], on_pool = _principal_axes(free, penalties.min())
    product = unthreaded_product if on_pool else blas_product
    rotated = product(left.T, factor.projections)
    filters = Filters(1 / (1 + np.square(singular / penalties[:, None])), rotated, on_pool=on_pool)
    least, weakest, errors = np.empty(data.count), alphas.argmin(), _errors_of_means(data, factor)

    def block(rows: slice) -> Array:
        shares = (1 if data.weights is None else data.weights_of(rows)) / factor.weight_sum
        X = np.subtract(data.X.dense(rows), factor.x_means, order="C")
        y = data.y.dense(rows) - factor.y_means
        if errors is not None:
            X, y = X - errors[: data.features], y - errors[data.features :]
        unexplained, U = y - product(X, free.coef), product(X, rotation)
        residuals = filters.of_targets(U)
        residuals += unexplained
        squares = np.square(U, out=U)
        complements = filters.of_squares(squares)
        complements += 1 / shares - solver.centered - np.einsum("ij->i", squares)
        least[rows] = complements[weakest] * shares
        residuals *= np.divide(1 / shares, complements, out=complements)[..., None]
        return visit(rows, residuals)

    blocks = 1 if on_pool else crossovers.RESIDUAL_BLOCKS_PER_TASK
    height = blocks * block_height(max(data.features, len(alphas) * data.targets))
    total = add_over_blocks(data.count, height, block, on_pool=on_pool)

    # The errors of the factor, of the filters and of the least-squares residuals all grow by 1 / complement.
    error = DOUBLE_EPSILON / free.rcond ** (1 if "qr" in free.method else 2) if rank else 0.0
    filter_error = DOUBLE_EPSILON * singular.max() / max(singular.min(), penalties.min()) if rank else 0.0
    cancelled = DOUBLE_EPSILON * np.nan_to_num(factor.y_rms / factor.residual_rms).max()
    needed = max(_LEAST_COMPLEMENT, error / _RESIDUAL_ERROR, min(cancelled / _RESIDUAL_ERROR, _AMPLE_COMPLEMENT))
    return total if least.min() >= needed and filter_error <= _RESIDUAL_ERROR else None, least
