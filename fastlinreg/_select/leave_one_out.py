"""Ridge's exact leave-one-out residuals: each row's residual over the complement of its leverage, 1 - leverage.

Let U be orthonormal columns that span the centred, weighted X, with eigenvalues s, and f = alpha / (s + alpha). Then

    residual = least-squares residual + U (f * U'y),      complement = least squares' + U^2 f.

So the rows are rotated once, and each alpha is cheap. Where that would lose digits, `dominant_rows` takes over.
"""

import functools
from collections.abc import Callable
from typing import Any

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
from fastlinreg._select.filters import Filters
from fastlinreg._solvers.direct.primal import Primal
from fastlinreg._solvers.direct.spectrum import RowSpectrum
from fastlinreg._types import Array

# Is given some rows and their (alphas, rows, targets) residuals, from any thread, and returns what to add up.
# A later visit to a row replaces an earlier one, whose sum is then discarded.
type Visit = Callable[[slice | Array, Array], Array]

_LEAST_GRAM_RCOND = 1e-2  # of a factor that may be squared, which then loses at most four digits
RESIDUAL_ERROR = 1e-8  # the relative error that a residual may have
SINGLE_RESIDUAL_ERROR = 1e-4  # likewise in float32. A score averages those errors, and so keeps five digits
SINGLE_EPSILON = float(np.finfo(np.float32).eps)
# A row whose complement is below the first is left to `dominant_rows`; a close fit raises that up to the second.
_LEAST_COMPLEMENT, _AMPLE_COMPLEMENT = 1e-5, 1e-2
_SINGLE_RANGE, _SINGLE_WEIGHTS = 1e6, 1e3  # for float32: the limits on sizes, and on the ratio of the weights
_LARGE_MEAN = 1e3  # in standard deviations: rounding a larger mean costs the centred values over three digits


def block_height(values_per_row: int) -> int:
    return max(crossovers.LEAST_RESIDUAL_BLOCK_ROWS, crossovers.RESIDUAL_BLOCK_VALUES // values_per_row)


def add_over_blocks(count: int, height: int, block: Callable[[slice], Array], *, on_pool: bool) -> Array:
    starts = range(0, count, height)
    tasks = -(-len(starts) // crossovers.RESIDUAL_BLOCKS_PER_TASK) if on_pool else 1

    def run(task: int) -> Array:
        with np.errstate(all="ignore"):
            return np.asarray(sum(block(slice(start, min(start + height, count))) for start in starts[task::tasks]))

    return np.asarray(sum(map_in_order(run, tasks)))


def allowed_in(dtype: Any) -> float:
    """Return the relative error that the spectrum may give a residual. It does not average out."""
    return RESIDUAL_ERROR if dtype is float else kernels.FLOAT32_TOLERANCE


def inverse_filters(spectrum: RowSpectrum, alphas: Array, dtype: Any) -> Filters | None:
    """Return the filters of M = inverse(XX' + alpha), each to its own scale; or None if the spectrum is inexact."""
    # The weighted residuals' error is relative to the largest, so a row of small weight has a larger relative error.
    error, roots = spectrum.error_at(alphas.min()), spectrum.roots
    if spectrum.values is None or not error * roots.max() <= allowed_in(dtype) * roots.min():
        return None
    shifted = spectrum.values + alphas[:, None]
    return Filters(shifted[:, :1] / shifted, spectrum.rotated.astype(dtype, copy=False), spectrum.product)


def by_rows(spectrum: RowSpectrum, alphas: Array, visit: Visit, dtype: Any) -> Array | None:
    """For wide data, where least squares fits every row. Return None if the spectrum is too inexact."""
    if (filters := inverse_filters(spectrum, alphas, dtype)) is None:
        return None

    def block(rows: slice) -> Array:
        U = spectrum.vectors[rows].astype(dtype, copy=False)
        residuals = filters.of_targets(U)
        residuals *= (1 / (filters.of_squares(np.square(U)) * spectrum.roots[rows])).astype(dtype)[..., None]
        return visit(rows, residuals)

    height = max(block_height(len(alphas) * spectrum.rotated.shape[1]), crossovers.LEAST_FILTERED_ROWS)
    return add_over_blocks(spectrum.nobs, height, block, on_pool=False)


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


def _in_range(sizes: Array) -> bool:
    """Tell whether float32 can hold the fourth powers of numbers of these sizes."""
    return bool(1 / _SINGLE_RANGE < sizes.min() <= sizes.max() < _SINGLE_RANGE)


def dtype_for(rows: Rows) -> Any:
    """Choosing among alphas needs few digits, so for many targets on float32 X the products are in float32."""
    if not rows.X.is_float32 or rows.targets < crossovers.LEAST_RELAXED_TARGETS:
        return float
    y, weights = rows.y.dense(), rows.weights_of()
    highest, lowest = y.max(axis=0).astype(float), y.min(axis=0).astype(float)
    sizes = np.r_[highest - lowest, np.maximum(highest, -lowest), 1]
    even = weights.max() < _SINGLE_WEIGHTS * weights.min() and _in_range(weights)
    return np.float32 if even and _in_range(sizes[sizes != 0]) else float


def by_columns(solver: Primal, alphas: Array, visit: Visit, dtype: Any = float) -> tuple[Array | None, Array]:
    """Return the sum of the visits, or None if they were too inexact; and each row's least complement.

    Every row must have a weight above zero. The products are in `dtype`, if that is exact enough.
    """
    data = solver.rows.as_rows()
    free = interruptibly(data.features, lambda: solver.solve(0.0, np.arange(data.targets)))
    factor, rank = free.factor, free.rank
    rotation, penalties = np.zeros((rank, data.features)), np.sqrt(alphas) / np.sqrt(factor.weight_sum)
    singular, left, rotation[:, factor.basis], on_pool = _principal_axes(free, penalties.min())
    # The errors of the factor, of the filters and of the least-squares residuals all grow by 1 / complement.
    error = DOUBLE_EPSILON / free.rcond ** (1 if "qr" in free.method else 2) if rank else 0.0
    filter_error = DOUBLE_EPSILON * singular.max() / max(singular.min(), penalties.min()) if rank else 0.0
    closeness = np.nan_to_num(factor.y_rms / factor.residual_rms).max()
    cancelled = min(DOUBLE_EPSILON * closeness / RESIDUAL_ERROR, _AMPLE_COMPLEMENT)
    needed = max(_LEAST_COMPLEMENT, error / RESIDUAL_ERROR, cancelled)
    in_single = SINGLE_EPSILON * closeness / free.rcond / SINGLE_RESIDUAL_ERROR  # the complement that float32 needs
    product = unthreaded_product if on_pool else blas_product
    rotated, shrinkage = product(left.T, factor.projections), 1 / (1 + np.square(singular / penalties[:, None]))
    least, weakest, errors = np.empty(data.count), alphas.argmin(), _errors_of_means(data, factor)

    def block(filters: Filters, coef: Array, rotation: Array, rows: slice) -> Array:
        shares = (1 if data.weights is None else data.weights_of(rows)) / factor.weight_sum
        X = np.subtract(data.X.dense(rows), factor.x_means, order="C")
        y = data.y.dense(rows) - factor.y_means
        if errors is not None:
            X, y = X - errors[: data.features], y - errors[data.features :]
        X, y = X.astype(coef.dtype, copy=False), y.astype(coef.dtype, copy=False)
        unexplained, U = y - product(X, coef), product(X, rotation)
        residuals = filters.of_targets(U)
        residuals += unexplained
        squares = np.square(U, out=U)
        complements = filters.of_squares(squares).astype(float, copy=False)
        complements += 1 / shares - solver.centered - np.einsum("ij->i", squares)
        least[rows] = complements[weakest] * shares
        residuals *= np.divide(1 / shares, complements, out=complements).astype(coef.dtype, copy=False)[..., None]
        return visit(rows, residuals)

    def sweep(dtype: Any) -> Array:
        projections, coef, turn = (matrix.astype(dtype, copy=False) for matrix in (rotated, free.coef, rotation))
        blocks = 1 if on_pool else crossovers.RESIDUAL_BLOCKS_PER_TASK
        height = blocks * block_height(max(data.features, len(alphas) * data.targets))
        run = functools.partial(block, Filters(shrinkage, projections, product), coef, turn)
        return add_over_blocks(data.count, height, run, on_pool=on_pool)

    single = dtype is not float and rank and in_single < (1 - rank / data.count) / 4 and _in_range(singular)
    total = sweep(dtype if single else float)
    if single and not least.min() >= in_single:
        total = sweep(float)
    return total if least.min() >= needed and filter_error <= RESIDUAL_ERROR else None, least
