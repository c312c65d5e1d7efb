"""A fit for the window that ends at each row."""

from typing import Any, Literal

import numpy as np
from numpy.typing import ArrayLike

from fastlinreg._api.batch import check_options, fill, with_each_targets_rows
from fastlinreg._api.formula import fit_formula
from fastlinreg._api.grouped import is_penalised, read_many
from fastlinreg._data.pairing import check_pairing
from fastlinreg._data.parameters import check_flag, check_integer
from fastlinreg._passes.rows import Rows
from fastlinreg._results.frames import index_of
from fastlinreg._results.many import RollingFit, residuals_of
from fastlinreg._runtime.memory import require_memory
from fastlinreg._solvers.many.batch import BatchOptions, new_results
from fastlinreg._solvers.many.windows import Windows, roll
from fastlinreg._types import Data

_SUMS_HELD = 250  # about as many sets of sums as a task's two sliders and its lanes hold, for the memory check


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
        As for `ols`. With a formula, `times`, `groups` and `sample_weight` may name columns.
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
    alpha, statistics
        As for `grouped_ols`.
    nan_policy : {"raise", "omit"}, default "raise"
        An omitted row keeps its place in the window, but does not count.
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
    if type(X) is str:
        return fit_formula(rolling_ols, locals(), penalised=is_penalised(alpha))
    options = check_options(alpha, fit_intercept, nan_policy, statistics)
    check_flag(residuals, "residuals")
    check_pairing(X=X, y=y, sample_weight=sample_weight, times=times, groups=groups)
    rows = read_many(X, y, sample_weight, groups, options)
    windows = Windows(rows, window, times, groups)
    if min_periods is None:
        least_span = windows.length or 0
        least_count = int(min(rows.features + options.centered, windows.length or np.inf))
    else:
        least_span = least_count = check_integer(min_periods, "min_periods", least=1)
        if least_count > (windows.length or np.inf):
            raise ValueError(f"min_periods is {min_periods}, which a window of {window} rows can never reach.")
    require_memory(8 * _SUMS_HELD * (rows.features + 2) * rows.width, rows.X.shape)

    def fit_targets(rows: Rows, options: BatchOptions) -> RollingFit:
        results = new_results(rows.count, rows.features, rows.targets, options, single=rows.X.is_float32)
        if windows.unlabelled is not None:
            results.blank(windows.unlabelled)
        fill(results, options, rows.X.precision, lambda batch: roll(batch, rows, windows, least_span), least_count)
        fit = RollingFit(results, (rows.count,), rows.y.is_vector, options.centered)
        if residuals:
            fit._residuals = residuals_of(results, rows, None)
        return fit._matched_to(rows, results.may_round)

    fit = with_each_targets_rows(rows, options, fit_targets)
    if (index := index_of(X)) is not None:
        fit._index = index
    return fit
