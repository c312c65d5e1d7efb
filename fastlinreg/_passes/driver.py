"""Running one pass on the thread pool."""

import itertools
import math
from collections.abc import Callable

import numpy as np

from fastlinreg._kernels import kernels
from fastlinreg._passes.views import MatrixRows, Viewable
from fastlinreg._runtime import crossovers
from fastlinreg._runtime.memory import PHYSICAL_BYTES
from fastlinreg._runtime.pool import lender, map_in_order, reduce_in_order, thread_count
from fastlinreg._types import Array

_MOST_TASK_ROWS = 1 << 20  # the kernels' error model assumes sums in levels of bounded length


def reduce_rows[T](
    count: int,
    cost: float,
    run: Callable[[int, int], T],
    merge: Callable[[T, T], object],
    task_bytes: int = 1,
    least_rows: int = crossovers.LEAST_TASK_ROWS,
    *,
    in_parallel: bool = True,
) -> T:
    """Split `count` rows, of `cost` products each, into tasks; run them, and merge their results in order."""
    work = count * cost
    if work < 2 * crossovers.THREAD_WORK:
        return run(0, count)
    worthwhile = min(work // crossovers.THREAD_WORK, count // least_rows, PHYSICAL_BYTES // (8 * task_bytes))
    threads = max(1, min(thread_count(), int(worthwhile))) if in_parallel else 1
    wanted = min(
        work / crossovers.TASK_WORK,
        count / (32 * least_rows),
        threads * crossovers.TASKS_PER_THREAD if threads > 1 else 1,
    )
    needed = max(count / _MOST_TASK_ROWS, min(work / crossovers.BRIEF_TASK_WORK, count / (4 * least_rows)))
    tasks = threads * max(int(wanted / threads), math.ceil(needed / threads))
    return reduce_in_order(tasks, threads, lambda t: run(count * t // tasks, count * (t + 1) // tasks), merge)


def run_pass(request: kernels.Pass, source: Viewable, *, stop: int | None = None) -> Array:
    """Return the result on the rows before `stop`."""
    dense = request.kind == kernels.PassKind.FACTOR
    wide = request.kind == kernels.PassKind.MOMENTS and request.shape[0] >= crossovers.LEAST_SHARED_FEATURES
    count, cost, least_rows = source.count if stop is None else stop, request.row_cost, crossovers.LEAST_TASK_ROWS
    if wide and count and source.sparse_cost is None:
        return _run_in_pieces(request, source, count)

    # Merging two factors costs as much as folding in a row for each feature, so with few rows threads share columns.
    shared = lender_for(request.shape[0]) if dense and count < crossovers.TALL_ROWS * request.shape[0] else None

    def run(start: int, stop: int) -> Array:
        result = request.empty_result()
        for rows, view in source.views(start, stop, dense=dense):
            request.add(result, view, rows.start, shared)
        return result

    if not dense and source.sparse_cost is not None:
        in_other_passes = min(cost, source.sparse_cost**0.5 * crossovers.SPARSE_ENTRY_COST)
        cost = source.sparse_cost if request.kind == kernels.PassKind.MOMENTS else in_other_passes
        least_rows = max(least_rows, int(request.row_cost / cost))  # a result is as long as a dense row
    task_bytes = request.bytes_needed(count, source.sparse_cost is not None and not dense)
    return reduce_rows(count, cost, run, request.merge, task_bytes, least_rows, in_parallel=shared is None)


def _run_in_pieces(request: kernels.Pass, source: Viewable, count: int) -> Array:
    """The threads fill pieces of one result; see src_cython/passes/pieces.pxi."""
    threads, width = thread_count(), request.shape[1]

    def duration(sides: int) -> float:
        """The pieces add up to sides^2 triangles, and each column is packed once for each side."""
        return math.ceil(sides**2 / threads) / sides**2 * (width + sides * crossovers.PACKING_COST)

    least = max(math.ceil(width / crossovers.MOST_PIECE_COLUMNS), math.ceil(math.sqrt(2 * threads - 1)))
    sides = min(range(least, least + 4), key=duration)
    pieces = [(later, earlier) for later in range(sides) for earlier in range(later)]
    pieces += [(side, side) for side in range(sides)]  # the triangles are the smallest, so they come last

    def fill(rows: slice, view: kernels.View) -> Array:
        result = request.empty_result()
        map_in_order(lambda task: request.fill_piece(result, view, rows.start, sides, *pieces[task]), len(pieces))
        return result

    step = max(int(crossovers.BRIEF_TASK_WORK * len(pieces) / request.row_cost), 4 * crossovers.LEAST_TASK_ROWS)
    step = min(step, _MOST_TASK_ROWS)
    views = (view for start in range(0, count, step) for view in source.screened_views(start, min(start + step, count)))
    results = itertools.starmap(fill, views)
    total = next(results)
    for result in results:
        request.merge(total, result)
    return total


def lender_for(order: int) -> kernels.Lender | None:
    """Return what lets a factorisation of that order use the pool, if that is worthwhile."""
    return lender() if order >= crossovers.LEAST_LENDING_ORDER else None


def multiply(source: MatrixRows, coef: Array, intercept: Array, out: Array) -> bool:
    """Write ``rows @ coef.T + intercept`` to `out`. Return False if any is not finite."""
    targets, features = coef.shape

    def run(start: int, stop: int) -> list[bool]:
        views = source.views(start, stop, dense=True)
        return [kernels.multiply(view, coef, intercept, out[rows]) for rows, view in views]

    finite: list[bool] = reduce_rows(
        source.count, kernels.product_cost(features, targets), run, list.extend, least_rows=16
    )
    return all(finite)


def times_transposed(A: Array, B: Array, offsets: Array | None = None) -> Array:
    """Return ``A @ B.T + offsets``, in the calling thread alone."""
    out, offsets = np.empty((len(A), len(B))), np.zeros(len(B)) if offsets is None else offsets
    if out.size:
        view = kernels.View([np.ascontiguousarray(A)], None, np.zeros(A.shape[1]))
        kernels.multiply(view, np.ascontiguousarray(B), offsets, out)
    return out


def gram_of(A: Array, weights: Array | None = None) -> Array:
    """Return ``A.T @ (weights * A)``, in the calling thread alone."""
    size = A.shape[1]
    request = kernels.Pass(kernels.PassKind.MOMENTS, size, size, False)
    request.add(result := request.empty_result(), kernels.View([A], weights, np.zeros(size)))
    return kernels.unpack_summary(result, size, size).gram()
