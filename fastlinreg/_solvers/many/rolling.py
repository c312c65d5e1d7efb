"""Moving the windows over the rows."""

import numpy as np

from fastlinreg._passes.rows import Rows
from fastlinreg._runtime import crossovers
from fastlinreg._runtime.pool import map_in_order
from fastlinreg._solvers.many.batch import Batch, Deferred, read_records
from fastlinreg._solvers.many.windows import Windows
from fastlinreg._types import Array

_LINE_VALUES = 8  # a task reads at least a cache line's worth of targets from each row of y


def _task_bounds(windows: Windows, task_rows: int) -> list[int]:
    """A task must read again the earlier rows of its first window, so it takes at least twice as many new ones.

    Its bounds never depend on later rows, so that appending rows cannot change the rounding of earlier results.
    """
    bounds = [0]
    while (first := bounds[-1]) < windows.count:
        behind = first and first - int(windows.starts(first, first + 1)[0])
        bounds.append(min(first + max(task_rows, 2 * behind, 1), windows.count))
    return bounds


def _blocks_of(targets: Array, rows: int, task_rows: int) -> list[Array]:
    """Cut the targets into tasks that each read a narrow strip of y."""
    width = max(1, task_rows // (rows * _LINE_VALUES)) * _LINE_VALUES
    if len(targets) < 2 * width and rows * len(targets) > task_rows:
        width = max(1, task_rows // rows)  # so that a few long targets still use the threads
    return np.split(targets, np.flatnonzero(np.diff(targets // width)) + 1)


def roll(batch: Batch, rows: Rows, windows: Windows, least_span: int, apart: Array | None = None) -> Deferred | None:
    """The targets `apart` are fitted one by one, and their results lie target after target."""
    if not windows.count:
        return None
    shared = rows if apart is None else Rows(rows.X, np.zeros(rows.count), rows.weights, rows.nan_policy)
    ordered, task_rows = shared.pick(windows.order), crossovers.WINDOW_TASK_VALUES // batch.kernel.record_size
    bounds = _task_bounds(windows, task_rows)
    blocks = [None] if apart is None else _blocks_of(apart, bounds[1], task_rows)
    y, in_order = (rows.y, True) if isinstance(windows.order, slice) else (rows.y.pick(windows.order), False)

    def run(task: int) -> int:
        (first, stop), block = bounds[task // len(blocks) :][:2], blocks[task % len(blocks)]
        starts = windows.starts(first, stop)
        read, strip = slice(int(starts[0]), stop), slice(0) if block is None else slice(block[0], block[-1] + 1)
        records, good = read_records(batch, ordered, read.start, stop)
        if not good:
            rows.refuse_bad_values()
        starts -= read.start
        deferred = batch.kernel.roll(
            records,
            starts,
            first_end=first - read.start,
            least_span=least_span,
            first_place=(strip.start or 0) * rows.count + first * in_order,
            places=None if in_order else windows.original[first:stop],
            weighted=rows.weights is not None or rows.omit_nan,
            expanding=windows.expanding,
            ages=windows.ages and (windows.ages[0][read], windows.ages[1][read]),
            own_y=None if block is None else np.require(y.dense(read, strip), np.float64, "A"),
            own_columns=None if block is None else block - block[0],
            place_step=rows.count,
        )
        if deferred < 0:
            rows.refuse_bad_values()
        return deferred

    try:
        deferred = any(map_in_order(run, (len(bounds) - 1) * len(blocks)))
    finally:
        batch.kernel.abandoned = True  # after Ctrl-C, the pool's threads must not go on with their long tasks

    def rows_of(place: int) -> Rows:
        target, row = divmod(place, rows.count)
        return windows.rows_up_to(row, rows if apart is None else rows.for_targets(slice(target, target + 1)))

    def name_of(place: int) -> str:
        target, row = divmod(place, rows.count)
        return f"the window that ends at row {row}" + ("" if apart is None else f", for target {target}")

    return Deferred(rows_of, name_of) if deferred else None
