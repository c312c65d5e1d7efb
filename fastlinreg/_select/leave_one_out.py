"""Ridge's exact leave-one-out residuals: each row's residual over 1 - its leverage.

Let U be orthonormal columns that span the centred, weighted X, with eigenvalues s, and f = alpha / (s + alpha). Then

    residual = least-squares residual + U (f * U'y),      1 - leverage = least squares' + U^2 f.

So the rows are rotated once, and each alpha is cheap. Written so, a tiny alpha cancels nothing.
"""

from collections.abc import Callable
from typing import TypeAlias

import numpy as np
import scipy.linalg

from fastlinreg._data.rows import Rows
from fastlinreg._results.predict import predict
from fastlinreg._runtime.pool import map_in_order, single_threaded_blas
from fastlinreg._select.spectrum import RowSpectrum
from fastlinreg._summary.direct import solve_direct
from fastlinreg._summary.primal import Primal
from fastlinreg._types import Array

# Is given a range of rows and their (alphas, rows, targets) residuals, from any thread, and returns what to add up.
Visit: TypeAlias = Callable[[slice, Array], Array]

_BLOCK_VALUES = 1 << 16
_LEAST_BLOCK_ROWS = 32
_TASKS = 8
_LEAST_COMPLEMENT = 1e-7  # of a leverage; nearer to 1 than this, the row is really left out and refitted


def _add_over_blocks(count: int, height: int, block: Callable[[slice], Array]) -> Array:
    starts = range(0, count, height)
    tasks = min(_TASKS, len(starts))

    def run(task: int) -> Array:
        with np.errstate(all="ignore"):
            return np.asarray(sum(block(slice(start, min(start + height, count))) for start in starts[task::tasks]))

    with single_threaded_blas():
        return np.asarray(sum(map_in_order(run, tasks)))


def _combiner(filters: Array, rotated: Array) -> Callable[[Array], Array]:
    """Return the function from rows of U to their (alphas, rows, targets) products U (f * U'y).

    The filters are smooth in alpha, so fewer of them span the rest. With many targets, that saves products.
    """
    alphas, (rank, targets) = len(filters), rotated.shape
    if alphas * targets <= rank:
        stacked = (filters[:, :, None] * rotated).transpose(1, 0, 2).reshape(rank, -1)
        return lambda U: (U @ stacked).reshape(len(U), alphas, targets).transpose(1, 0, 2)
    mixing, spanning = np.eye(alphas), filters
    if rank and (filters > 1e-3 * (sizes := filters.max(axis=1, keepdims=True))).all():
        left, values, right = np.linalg.svd(filters / sizes, full_matrices=False)
        needed = values > 1e-13 * values[0]
        mixing, spanning = left[:, needed] * values[needed] * sizes, right[needed]

    def combine(U: Array) -> Array:
        products = (spanning[:, None] * U).reshape(len(spanning) * len(U), rank) @ rotated
        return np.asarray(mixing @ products.reshape(len(spanning), -1)).reshape(alphas, len(U), targets)

    return combine


def by_rows(spectrum: RowSpectrum, alphas: Array, visit: Visit) -> Array:
    """For wide data, where least squares fits every row."""
    assert spectrum.values is not None
    filters = 1 / (spectrum.values + alphas[:, None])  # alpha itself cancels between the residual and the leverage
    combine = _combiner(filters, spectrum.rotated)

    def block(rows: slice) -> Array:
        U = spectrum.vectors[rows]
        residuals = combine(U)
        residuals /= (filters @ np.square(U).T * spectrum.roots[rows])[..., None]
        return visit(rows, residuals)

    height = max(_LEAST_BLOCK_ROWS, _BLOCK_VALUES // (len(alphas) * spectrum.rotated.shape[1]))
    return _add_over_blocks(len(spectrum.vectors), height, block)


def by_columns(solver: Primal, alphas: Array, visit: Visit) -> Array:
    """Every row must have a weight above zero."""
    data = solver.rows
    free = solver.solve(0.0, np.arange(data.targets))
    factor, rank, interpolates = free.factor, free.rank, free.rank + solver.centered == data.count
    with single_threaded_blas():
        left, singular, _ = np.linalg.svd(factor.root, full_matrices=False)
        rotation = np.zeros((data.features, rank + data.targets))
        rotation[factor.basis, :rank] = scipy.linalg.solve_triangular(factor.root[:, factor.basis], left) if rank else 0
        rotation[:, rank:] = free.coef.T
        filters = 1 / (1 + np.square(singular / np.sqrt(alphas[:, None] / factor.weight_sum)))
        combine = _combiner(filters, left.T @ factor.projections.T)

    def block(rows: slice) -> Array:
        shares = (1 if data.weights is None else data.weights.dense(rows)[:, 0].astype(float)) / factor.weight_sum
        rotated = (data.X.dense(rows) - factor.x_means) @ rotation
        residuals, squares = combine(rotated[:, :rank]), np.square(rotated[:, :rank])
        if interpolates:
            return visit(rows, residuals / (filters @ squares.T * shares)[..., None])
        complements = 1 - ((1 - filters) @ squares.T + solver.centered) * shares
        residuals = (residuals + (data.y.dense(rows) - factor.y_means - rotated[:, rank:])) / complements[..., None]
        if complements.min() < _LEAST_COMPLEMENT:
            for a, i in np.argwhere(complements < _LEAST_COMPLEMENT):
                residuals[a, i] = _refitted_residual(data, rows.start + i, float(alphas[a]), solver.centered)
        return visit(rows, residuals)

    height = max(_LEAST_BLOCK_ROWS, _BLOCK_VALUES // max(data.features, len(alphas) * data.targets))
    return _add_over_blocks(data.count, height, block)


def _refitted_residual(data: Rows, row: int, alpha: float, centered: bool) -> Array:
    fit = solve_direct(data.pick(np.delete(np.arange(data.count), row)), alpha, centered=centered)
    alone = data.pick(slice(row, row + 1))
    return np.asarray(alone.y.dense()[0] - predict(alone.X, np.atleast_2d(fit.coef), fit.intercept, np.float64)[0])
