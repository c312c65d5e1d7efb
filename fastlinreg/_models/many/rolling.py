"""A fit for the window that ends at each row."""

from typing import Any, Literal, NoReturn

import numpy as np
from numpy.typing import ArrayLike

from fastlinreg._data.labels import Groups
from fastlinreg._data.pairing import check_pairing
from fastlinreg._data.refusals import check_flag, check_integer
from fastlinreg._data.rows import Rows
from fastlinreg._data.times import on_one_clock
from fastlinreg._kernels import kernels
from fastlinreg._models.many.batch import (
    Batch,
    Options,
    batches,
    check_options,
    new_table,
    read_records,
    with_each_targets_rows,
)
from fastlinreg._results.many import RollingFit
from fastlinreg._runtime.memory import require_memory
from fastlinreg._runtime.pool import map_in_order
from fastlinreg._types import Array, Data

_TASK_VALUES = 1 << 17  # of records, which then stay in the cache
_SUMS_HELD = 250  # by a task's two sliders and its lanes


def rolling_ols(
    X: Data,
    y: Data,
    window: Any,
    *,
    min_periods: int | None = None,
    times: Data = None,
    groups: Data = None,
    alpha: ArrayLike = 0.0,
    sample_weight: Data = None,
    fit_intercept: bool = True,
    nan_policy: Literal["raise", "omit"] = "raise",
    statistics: bool = False,
    residuals: bool = False,
) -> RollingFit:
    """Fit `ols`, or `ridge` if `alpha` is more than zero, to the window that ends at each row.

    No fit sees a later row, and none remembers a row that has left its window.

    Parameters
    ----------
    X, y, sample_weight, fit_intercept
        As for `ols`.
    window : int, span of time, or None
        A number of rows; None for all the rows so far. With `times`, the window at time t is ``(t - window, t]``:
        a number for numeric times, and for dates a timedelta or a string such as "30D" or "5min".
    min_periods : int, optional
        A window with fewer rows that count gets NaN. By default it needs as many as there are parameters, and
        a window of so many rows must also have reached its full length.
    times : array of shape (rows,), optional
        Dates or numbers that never fall, within each group.
    groups : array of shape (rows,), optional
        Labels, as for `grouped_ols`. Each group rolls over its own rows, in the order given.
    alpha : float or array of shape (targets,), default 0.0
    nan_policy : {"raise", "omit"}, default "raise"
        An omitted row keeps its place in the window, but does not count.
    statistics : bool, default False
        Also compute `rss`, `rsquared` and, without a penalty, the standard errors.
    residuals : bool, default False
        Also compute each row's residual from the window that ends at it.

    Returns
    -------
    RollingFit
        With a row of results for each row of X.

    Examples
    --------
    >>> from fastlinreg import rolling_ols
    >>> x, y = [0, 1, 2, 3, 4], [0, 1, 2, 5, 8]
    >>> rolling_ols(x, y, window=3).coef.ravel()
    array([nan, nan,  1.,  2.,  3.])
    >>> rolling_ols(x, y, window=None).coef.ravel()
    array([nan, 1. , 1. , 1.6, 2. ])
    """
    options = check_options(alpha, fit_intercept, nan_policy, statistics)
    check_flag(residuals, "residuals")
    check_pairing(X=X, y=y, sample_weight=sample_weight, times=times, groups=groups)
    rows = Rows(X, y, sample_weight, nan_policy, by_position=True)
    windows = _Windows(rows, window, times, groups)
    if min_periods is None:
        least_span, least_count = windows.length or 0, min(rows.features + options.centered, windows.length or np.inf)
    else:
        least_span = least_count = check_integer(min_periods, "min_periods", least=1)
        if least_count > (windows.length or np.inf):
            raise ValueError(f"min_periods is {min_periods}, which a window of {window} rows can never reach.")
    require_memory(8 * _SUMS_HELD * (rows.features + 2) * rows.width, rows.X.shape)

    def fit_targets(rows: Rows, options: Options) -> RollingFit:
        table = new_table(rows.count, rows.features, rows.targets, options, single=rows.X.float_dtype is np.float32)
        if windows.unlabelled is not None:
            table.blank(windows.unlabelled)
        for batch in batches(table, options, rows.X.precision, int(least_count)):
            _roll(batch, rows, windows, least_span)
        fit = RollingFit(table, (rows.count,), rows.y.is_vector, options.centered)
        if residuals:
            fit._residuals = table.residuals(rows, None)
        return fit._matched_to(rows.X, table.may_round)

    return with_each_targets_rows(rows, options, fit_targets)


class _Windows:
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
        instants, span = on_one_clock(times, window, count)
        if self.earliest is None:
            self.earliest = np.zeros(count, np.int64)
        if (late := kernels.starts_by_time(instants[self.order], span, self.earliest)) >= 0:
            row = np.arange(count)[self.order][late]
            raise ValueError(f"times falls at row {row}. Sort the rows by time, at least within each group.")

    def starts(self, first: int, stop: int) -> Array:
        """Of the windows that end at those rows."""
        reach = min(self.length or stop, stop) - 1
        earliest = 0 if self.earliest is None else self.earliest[first:stop]
        return np.maximum(np.arange(first - reach, stop - reach), earliest)


def _roll(batch: Batch, rows: Rows, windows: _Windows, least_span: int) -> None:
    ordered, weighted = rows.pick(windows.order) if windows.count else rows, rows.weights is not None or rows.omit_nan
    # A task reads its first window again, so it is longer than that. Its bounds never depend on later rows.
    bounds = [0]
    while (first := bounds[-1]) < windows.count:
        behind = first and first - int(windows.starts(first, first + 1)[0])
        bounds.append(min(first + max(_TASK_VALUES // batch.kernel.record_size, 2 * behind, 1), windows.count))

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
    if deferred:
        original = np.arange(rows.count)[windows.order]
        positions = np.empty(rows.count, np.intp)
        positions[original] = np.arange(windows.count)

        def rows_of(place: int) -> Rows:
            stop = positions[place] + 1
            return rows.pick(original[windows.starts(stop - 1, stop)[0] : stop])

        def refuse(place: int, error: ValueError) -> NoReturn:
            raise ValueError(f"In the window that ends at row {place}: {error}") from None

        batch.solve_deferred(rows_of, refuse)
