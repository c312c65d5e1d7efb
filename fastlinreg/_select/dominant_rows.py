"""Leave-one-out residuals that keep their digits when a leverage is near 1, or the rows differ vastly in size.

A far outlier, a heavy weight, the only row of a category and every row of wide data are *dominant*: the fit all but
passes through them, so both their residual and 1 - leverage would be small differences. They go to `dual_residuals`,
in a system that is made small first: wide data's features are folded into a triangle, and so are tall data's other,
*ordinary*, rows.
"""

import math
from collections.abc import Callable, Iterator

import numpy as np
import scipy.linalg

from fastlinreg._kernels import kernels
from fastlinreg._passes.algebra import blas_product, eigh, interruptibly
from fastlinreg._passes.driver import run_pass
from fastlinreg._passes.rows import Rows
from fastlinreg._passes.views import Viewable, slices
from fastlinreg._select.dual_residuals import (
    Dependencies,
    WeightedRows,
    bands,
    dual_residuals,
    find_dependencies,
    inverse_root,
    inverted,
    largest_first,
)
from fastlinreg._select.filters import Filters
from fastlinreg._select.leave_one_out import Visit, add_over_blocks, block_height
from fastlinreg._solvers.direct.dual import Dual
from fastlinreg._solvers.direct.primal import Primal
from fastlinreg._types import Array

_LEAST_ORDINARY_COMPLEMENT = 1e-2  # a row whose 1 - leverage is smaller would lose over two digits, and is dominant
_LARGE_FEATURE = 100  # a feature this many times larger than those in the triangle stays out, or they would lose digits
_LEAST_BLOCK_FEATURES = 256  # converted at a time, to spread the cost of a Python call
_DEPENDENCY_ROUNDING = 1e-13  # of a sum that should be zero, relative to its terms

# Takes ordinary rows' X and y; returns their residuals, and their leverages for each unit of weight.
type _Evaluate = Callable[[Array, Array], tuple[Array, Array]]


def _visit_all(rows: Array, residuals: Callable[[slice], Array], values_per_row: int, visit: Visit) -> Array:
    height = block_height(values_per_row)
    return add_over_blocks(len(rows), height, lambda block: visit(rows[block], residuals(block)), on_pool=False)


class _Differences(Viewable):
    """A source whose rows are X's features, less their values in one row of X, and scaled."""

    def __init__(self, data: Rows, pivot: int | None) -> None:
        self.X, self.pivot, self.count = data.X, pivot, data.features
        self.scales = np.ones(data.features)

    def blocks(self, start: int, stop: int) -> Iterator[tuple[slice, Array]]:
        for features in slices(start, stop, self.X.shape[0], least=_LEAST_BLOCK_FEATURES):
            values = self.X.dense(columns=features).astype(float)
            values -= 0 if self.pivot is None else values[self.pivot].copy()
            yield features, values

    def views(self, start: int, stop: int, *, dense: bool) -> Iterator[tuple[slice, kernels.View]]:
        for features, values in self.blocks(start, stop):
            yield features, kernels.View([(values * self.scales[features]).T], None, np.zeros(len(values)))


def _with_few_columns(data: Rows, pivot: int | None) -> tuple[Array, Array]:
    """Return at most twice as many columns as rows, with the same XX' as the differences; and each one's unit."""
    source, count = _Differences(data, pivot), data.count
    extents = np.concatenate([np.abs(values).max(axis=0) for _, values in source.blocks(0, data.features)])
    unit = float(np.sort(extents)[-count - 1]) if data.features > count else 0.0
    large = extents > _LARGE_FEATURE * unit
    columns = [values[:, large[features]] for features, values in source.blocks(0, data.features)]
    if not unit:
        return np.hstack(columns), extents[large]
    source.scales = ~large / unit
    request = kernels.Pass(kernels.PassKind.FACTOR, count, count, False, shift=np.zeros(count))
    triangle = kernels.unpack_triangle(run_pass(request, source), count, count)[0]
    return np.hstack([*columns, triangle.T * unit]), np.r_[extents[large], np.full(count, unit)]


def of_wide_data(dual: Dual, alphas: Array, visit: Visit) -> Array:
    """Every row must have a weight above zero."""
    data, squares = dual.rows, dual.summary.squares
    # The pivot is subtracted from every row. One of large weight and small norm adds the least error to the others.
    pivot = int(np.where(squares > np.median(squares), 0, dual.weights).argmax())
    X, units = _with_few_columns(data, pivot if dual.centered else None)
    y = dual.y - dual.centered * dual.y[pivot]
    system = WeightedRows(X, y, np.sqrt(dual.weights), np.full(data.count, float(dual.centered)))
    residuals = dual_residuals(system, pivot, find_dependencies(system, units), alphas)
    return _visit_all(np.arange(data.count), residuals, len(alphas) * data.targets, visit)


def _condensed(data: Rows, dominant: Array, ordinary: Array, centered: bool) -> tuple[WeightedRows, Array, Array]:
    """Return the dominant rows, then rows that stand for the ordinary ones; and the origins of their X and y.

    With an intercept, the last row is at the origin.
    """
    X, y = data.X.dense(dominant), data.y.dense(dominant)
    roots = np.sqrt(data.weights_of(dominant))
    solver = Primal(data.pick(ordinary), centered=centered, needs_factor=True)
    factor = interruptibly(data.features, lambda: solver.solve(0.0, np.arange(data.targets))).factor
    rank, means = len(factor.root), int(centered)
    system = WeightedRows(
        np.vstack([X - factor.x_means, factor.root, np.zeros((means, data.features))]),
        np.vstack([y - factor.y_means, factor.projections.T, np.zeros((means, data.targets))]),
        np.r_[roots, np.full(rank + means, math.sqrt(factor.weight_sum))],
        np.r_[np.ones(len(dominant)), np.zeros(rank), np.ones(means)] * centered,
    )
    return system, factor.x_means, factor.y_means


def _independent_columns(X: Array, known_rank: int) -> tuple[Array, Array]:
    """Return columns that span the rest, and P such that |P coef|^2 on them is the least |coef|^2 on them all."""
    features = X.shape[1]
    transposed = WeightedRows(X.T, np.empty((features, 0)), np.ones(features), np.zeros(features))
    found = _exact_dependencies(transposed, np.zeros(len(X))) if known_rank < features and X.any() else None
    if found is None:
        return np.arange(features), np.eye(features)
    return found.basis, inverse_root(np.vstack([np.eye(len(found.basis)), found.null[:, found.basis]])).T


def _primal_band(system: WeightedRows, columns: Array, penalty: Array, base: float, alphas: Array) -> _Evaluate:
    """The primal twin of `dual_residuals`: a sorted, pivoted QR at `base`, and a correction for each larger alpha."""
    X, y, roots, ones = system
    rank, centered = len(columns), int(ones.any())
    design = np.column_stack([X[:, columns], ones][: 1 + centered]) * roots[:, None]
    penalty = math.sqrt(base) * np.pad(penalty, [(0, 0), (0, centered)])
    order = largest_first(stacked := np.vstack([design, penalty]))
    targets = np.pad(y * roots[:, None], [(0, rank), (0, 0)])[order]
    projections, triangle, pivots = interruptibly(
        rank, lambda: scipy.linalg.qr_multiply(stacked[order], targets.T, mode="right", pivoting=True)
    )
    inverse = inverted(triangle, pivots)
    coef, penalised = blas_product(projections, inverse), blas_product(inverse.T, penalty)
    values, vectors = eigh(blas_product(penalised, penalised))
    rotation, steps = blas_product(vectors.T, inverse), alphas[:, None] / base - 1
    shifts = blas_product(vectors.T, blas_product(blas_product(coef, penalty), penalised))
    filters = Filters(1 / (1 + steps * values.clip(0)), shifts)

    def evaluate(X: Array, y: Array) -> tuple[Array, Array]:
        X = np.column_stack([X[:, columns], np.ones((len(X), centered))])
        U = blas_product(X, rotation)
        residuals = filters.of_targets(U) * steps[..., None] + (y - blas_product(X, coef))
        return residuals, filters.of_squares(np.square(U))

    return evaluate


def _exact_dependencies(system: WeightedRows, origin: Array) -> Dependencies | None:
    """Beside a far outlier, the combinations can be too inexact to use, so each column of them is checked."""
    extents = np.abs(system.X).max(axis=0)
    if (found := find_dependencies(system, np.where(extents > 0, extents, 1))) is None:
        return None
    terms = blas_product(np.abs(found.null), (np.abs(system.X) + np.outer(system.ones, np.abs(origin))).T)
    return found if (np.abs(blas_product(found.null, system.X.T)) <= _DEPENDENCY_ROUNDING * terms).all() else None


def of_tall_data(data: Rows, least: Array, alphas: Array, visit: Visit, *, centered: bool) -> Array:
    """`least` is an estimate of each row's least 1 - leverage. Every row must have a weight above zero."""
    is_dominant, total = np.zeros(data.count, bool), None
    while total is None:
        # Leverages add up to at most the number of coefficients, so any more suspects than that are only rounding.
        suspects = np.argsort(np.where(is_dominant, np.inf, np.nan_to_num(least)))[: data.features + centered]
        suspects = suspects[: data.count - is_dominant.sum() - 1]
        is_dominant[suspects[~(least[suspects] >= _LEAST_ORDINARY_COMPLEMENT)]] = True
        dominant, ordinary = np.flatnonzero(is_dominant), np.flatnonzero(~is_dominant)
        system, x_origin, y_origin = _condensed(data, dominant, ordinary, centered)
        independent = _independent_columns(system.X, len(system.X) - len(dominant) - centered)
        parts = [(places, _primal_band(system, *independent, base, alphas[places])) for base, places in bands(alphas)]
        total = _visit_ordinary(data, ordinary, x_origin, y_origin, parts, least, visit)
        # Rounding from a more dominant row may have hidden another. Start again if one is a hundredfold past the limit.
        if len(ordinary) > 1 and least[ordinary].min() < _LEAST_ORDINARY_COMPLEMENT / 100:
            total = None
    if len(dominant):
        residuals = dual_residuals(system, len(system.y) - 1, _exact_dependencies(system, x_origin), alphas)
        total = total + _visit_all(dominant, residuals, len(alphas) * data.targets, visit)
    return total


def _visit_ordinary(
    data: Rows,
    ordinary: Array,
    x_origin: Array,
    y_origin: Array,
    parts: list[tuple[Array, _Evaluate]],
    least: Array,
    visit: Visit,
) -> Array:
    """Visit the ordinary rows, and write each one's least 1 - leverage, over the alphas, to `least`."""
    count = sum(len(places) for places, _ in parts)

    def residuals(block: slice) -> Array:
        rows = ordinary[block]
        X, y = data.X.dense(rows) - x_origin, data.y.dense(rows) - y_origin
        found, leverages = np.empty((count, *y.shape)), np.empty((count, len(y)))
        for places, evaluate in parts:
            found[places], leverages[places] = evaluate(X, y)
        complements = 1 - leverages * data.weights_of(rows)
        least[rows] = complements.min(axis=0)
        return np.asarray(found / complements[..., None])

    return _visit_all(ordinary, residuals, max(data.features, count * data.targets), visit)
