"""Where each rolling window starts, and moving the windows over the rows."""

from typing import Any

import numpy as np

from fastlinreg._data.labels import Groups
from fastlinreg._data.parameters import check_integer
from fastlinreg._data.times import in_common_units
from fastlinreg._kernels import kernels
from fastlinreg._passes.rows import Rows
from fastlinreg._runtime import crossovers
from fastlinreg._runtime.pool import map_in_order
from fastlinreg._solvers.many.batch import Batch, Deferred, read_records
from fastlinreg._types import Array, Data


class Windows:
    """Where each window starts, among the rows taken group after group."""

    order: Array | slice = slice(None)
    unlabelled: Array | None = None
    length: int | None = None  # in rows
    earliest: Array | None = None  # for each row, the start of its group, or of its span of time

    def __init__(self, rows: Rows, window: Any, times: Data, groups: Data) -> None:
        self.count = rows.count
        if groups is not None:
            numbered = Groups(groups, rows.count, allow_missing=rows.omit_nan)
            self.order, bounds = numbered.gather(numbered.labelled)
            self.count, self.earliest = int(bounds[-1]), np.repeat(bounds[:-1], np.diff(bounds))
            if self.count < rows.count:
                self.unlabelled = ~numbered.labelled[numbered.numbers]
        if times is not None:
            self._limit_by_time(rows.count, window, times)
        elif window is not None:
            if isinstance(window, np.timedelta64) or not isinstance(window, int | np.integer):
                raise TypeError(f"window must be a number of rows, or None, not {window!r}. A duration needs times.")
            self.length = check_integer(window, "window", least=1)

    def _limit_by_time(self, count: int, window: Any, times: Data) -> None:
        if window is None:
            raise ValueError("times has no effect on an expanding window. Give window a span of time.")
        instants, span = in_common_units(times, window, count)
        if self.earliest is None:
            self.earliest = np.zeros(count, np.int64)
        if (late := kernels.starts_by_time(instants[self.order], span, self.earliest)) >= 0:
            row = np.arange(count)[self.order][late]
            raise ValueError(f"times falls at row {row}. Sort the rows by time, at least within each group.")

    def starts(self, first: int, stop: int) -> Array:
        """Return the first row of each window that ends at a row from `first` up to `stop`."""
        reach = min(self.length or stop, stop) - 1
        earliest = 0 if self.earliest is None else self.earliest[first:stop]
        return np.maximum(np.arange(first - reach, stop - reach), earliest)


def roll(batch: Batch, rows: Rows, windows: Windows, least_span: int) -> Deferred | None:
    ordered, weighted = rows.pick(windows.order) if windows.count else rows, rows.weights is not None or rows.omit_nan
    # A task must read again the earlier rows of its first window, so it takes at least twice as many new ones. Its
    # bounds never depend on later rows, so that appending rows cannot change the rounding of earlier results.
    bounds, task_rows = [0], crossovers.WINDOW_TASK_VALUES // batch.kernel.record_size
    while (first := bounds[-1]) < windows.count:
        behind = first and first - int(windows.starts(first, first + 1)[0])
        bounds.append(min(first + max(task_rows, 2 * behind, 1), windows.count))

    def run(task: int) -> int:
        first, stop = bounds[task], bounds[task + 1]
        starts = windows.starts(first, stop)
        oldest = int(starts[0])
        records, good = read_records(batch, ordered, oldest, stop)
        if not good:
            rows.refuse_bad_values()
        places = first if isinstance(windows.order, slice) else windows.order[first:stop]
        starts -= oldest
        return batch.kernel.roll(records, starts, first - oldest, least_span, places, weighted)

    try:
        deferred = windows.count and any(map_in_order(run, len(bounds) - 1))
    finally:
        batch.kernel.abandoned = True  # after Ctrl-C, the pool's threads must not go on with their long tasks
    if not deferred:
        return None
    original = np.arange(rows.count)[windows.order]
    positions = np.empty(rows.count, np.intp)
    positions[original] = np.arange(windows.count)

    def rows_of(place: int) -> Rows:
        stop = positions[place] + 1
        return rows.pick(original[windows.starts(stop - 1, stop)[0] : stop])

    return Deferred(rows_of, lambda place: f"the window that ends at row {place}")
