"""A fit for the window that ends at each row."""

import functools
from typing import Any, Literal, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from fastlinreg._api.batch import check_options, fill, with_each_targets_rows
from fastlinreg._api.formula import fit_formula
from fastlinreg._api.grouped import is_penalised, read_many
from fastlinreg._data.pairing import check_pairing
from fastlinreg._data.parameters import check_alphas, check_flag, check_integer
from fastlinreg._passes.rows import Rows
from fastlinreg._passes.views import slices
from fastlinreg._results.frames import index_of
from fastlinreg._results.many import RollingFit, residuals_of
from fastlinreg._runtime import crossovers
from fastlinreg._runtime.memory import require_memory
from fastlinreg._solvers.many.batch import BatchOptions, new_results
from fastlinreg._solvers.many.rolling import roll
from fastlinreg._solvers.many.windows import Windows
from fastlinreg._types import Data

_SUMS_HELD = 250  # about as many sets of sums as a task's two sliders and its lanes hold, for the memory check


def rolling_ols(
    X: Data,
    y: Data,
    window: Any,
    *,
    halflife: Any = None,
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
        a number for numeric times, and for dates a timedelta, a pandas offset of fixed length, or a string such
        as "30D" or "1h30min". A day is 24 hours.
    halflife : number or span of time, optional
        A row's weight is multiplied by ``0.5 ** (age / halflife)``. The age is in rows, omitted ones included, or with
        `times` in time. Standard errors and degrees of freedom allow for the decay.
    min_periods : int, optional
        A window with fewer rows that count gets NaN. By default it needs as many as there are parameters, and
        a window of so many rows must also have reached its full length, counted from the target's first value.
    times : array of shape (rows,), optional
        Dates or numbers that never fall, within each group.
    groups : array of shape (rows,), optional
        Labels, as for `grouped_ols`. Each group rolls over its own rows, in the order given.
    alpha, statistics
        As for `grouped_ols`.
    nan_policy : {"raise", "omit"}, default "raise"
        An omitted row keeps its place in the window, but does not count. Each target omits its own rows.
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
    >>> rolling_ols(x, y, window=None, halflife=1).coef.ravel().round(2)
    array([ nan, 1.  , 1.  , 1.91, 2.41])
    """
    if type(X) is str:
        return fit_formula(rolling_ols, locals(), penalised=is_penalised(alpha))
    options = check_options(alpha, fit_intercept, nan_policy, statistics)
    check_flag(residuals, "residuals")
    check_pairing(X=X, y=y, sample_weight=sample_weight, times=times, groups=groups)
    rows = read_many(X, y, sample_weight, groups, options)
    windows = Windows(rows, window, halflife, times, groups)
    if min_periods is None:
        least_span = windows.length or 0
        least_count = int(min(rows.features + options.centered, windows.length or np.inf))
    else:
        least_span = least_count = check_integer(min_periods, "min_periods", least=1)
        if least_count > (windows.length or np.inf):
            raise ValueError(f"min_periods is {min_periods}, which a window of {window} rows can never reach.")
    sums = _SUMS_HELD * (1 if halflife is None else 3)
    require_memory(8 * sums * (rows.features + 2) * rows.width, rows.X.shape, rows.coding)
    plan = _Plan(windows, least_span, least_count, min_periods is None, residuals)
    if _gains_apart(rows):
        fit = _fit_targets(plan, rows, options, apart=True)
        fit.alpha = options.stored_alpha
    else:
        fit = with_each_targets_rows(rows, options, functools.partial(_fit_targets, plan))
    if (index := index_of(X)) is not None:
        fit._index = index
    return fit


class _Plan(NamedTuple):
    windows: Windows
    least_span: int
    least_count: int
    waits_for_values: bool  # a target's first window starts at its first value
    residuals: bool


def _gains_apart(rows: Rows) -> bool:
    """Tell whether the targets have different gaps, and too few of them share theirs to gain by sharing a factor."""
    if not (rows.omit_nan and rows.targets > 1):
        return False
    if rows.features <= crossovers.MOST_UNSHARED_FEATURES:
        pieces = (np.isnan(rows.y.dense(part)) for part in slices(0, rows.count, rows.targets))
        return any((missing != missing[:, :1]).any() for missing in pieces)
    sets = rows.targets_by_gaps()
    return sets is not None and len(sets) * crossovers.LEAST_SHARING_TARGETS > rows.targets


def _fit_targets(plan: _Plan, rows: Rows, options: BatchOptions, *, apart: bool = False) -> RollingFit:
    """Targets that are fitted `apart` each make a run of problems with one target."""
    windows, (runs, targets) = plan.windows, (rows.targets, 1) if apart else (1, rows.targets)
    alphas = check_alphas(options.alpha, rows.targets) if apart else None
    results = new_results(
        runs * rows.count,
        rows.features,
        targets,
        options if alphas is None else options._replace(alpha=float(alphas.max())),
        single=rows.X.is_float32,
        decays=windows.ages is not None,
    )
    solve = functools.partial(roll, rows=rows, windows=windows, least_span=plan.least_span)
    if windows.unlabelled is not None:
        results.blank(np.tile(windows.unlabelled, runs))
    if alphas is None:
        fill(results, options, rows.X.precision, solve, plan.least_count)
    else:
        if len(distinct := np.unique(alphas)) > 1:
            results.rank.fill(0)  # `fill` looks for deferred problems among those of the later penalties too
        for alpha in distinct.tolist():
            some = functools.partial(solve, apart=np.flatnonzero(alphas == alpha))
            fill(results, options._replace(alpha=alpha), rows.X.precision, some, plan.least_count)
    if plan.waits_for_values and windows.length and rows.omit_nan:
        run, row = windows.unfilled(rows, runs)
        results.blank(run * rows.count + row)
    if apart:
        fit = RollingFit(results, (runs, rows.count), True, options.centered)._with_rows_first()
    else:
        fit = RollingFit(results, (rows.count,), rows.y.is_vector, options.centered)
    if windows.ages is not None:
        fit._decays = True
    if plan.residuals:
        fit._residuals = residuals_of(*fit._with_targets(), rows, None)
    return fit._matched_to(rows, results.may_round)
