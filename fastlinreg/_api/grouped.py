"""A fit for each group of rows."""

from typing import Any, Literal

import numpy as np
from numpy.typing import ArrayLike

from fastlinreg._api.batch import check_options, fill, with_each_targets_rows
from fastlinreg._api.formula import fit_formula
from fastlinreg._data.coding import Bases
from fastlinreg._data.frame import frame_columns
from fastlinreg._data.labels import Groups
from fastlinreg._data.pairing import check_pairing
from fastlinreg._data.parameters import check_flag
from fastlinreg._passes.reading import rows_in_memory
from fastlinreg._passes.rows import Rows
from fastlinreg._results.many import GroupedFit, residuals_of
from fastlinreg._solvers.many.batch import BatchOptions, new_results
from fastlinreg._solvers.many.groups import GroupSolver
from fastlinreg._types import Data


def grouped_ols(
    X: Data,
    y: Data,
    groups: Data,
    *,
    alpha: ArrayLike = 0.0,
    sample_weight: Data = None,
    fit_intercept: bool = True,
    nan_policy: Literal["raise", "omit"] = "raise",
    statistics: bool = False,
    residuals: bool = False,
) -> GroupedFit:
    """Fit `ols`, or `ridge` if `alpha` is more than zero, to each group of rows.

    Parameters
    ----------
    X, y, sample_weight, fit_intercept
        As for `ols`. With a formula, `groups` and `sample_weight` may name columns.
    groups : array of shape (rows,), or (rows, keys)
        Each row's label: any values that can be sorted, in any order. Several columns make tuples.
    alpha : float or array of shape (targets,), default 0.0
    nan_policy : {"raise", "omit"}, default "raise"
        "omit" also leaves out the rows whose label is missing. A group with no row left gets NaN.
    statistics : bool, default False
        Also compute `rss`, `rsquared` and, without a penalty, the standard errors.
    residuals : bool, default False
        Also compute each row's residual from its group's fit.

    Returns
    -------
    GroupedFit
        With a row of results for each of its sorted `labels`.

    Examples
    --------
    >>> from fastlinreg import grouped_ols
    >>> fit = grouped_ols([0, 0, 1, 1, 2, 2], [5, 1, 4, 3, 3, 5], ["b", "a", "b", "a", "b", "a"])
    >>> fit.labels.tolist(), fit.coef.ravel(), fit.intercept
    (['a', 'b'], array([ 2., -1.]), array([1., 5.]))
    >>> fit.predict([10, 10], groups=["a", "b"])
    array([21., -5.])
    """
    if type(X) is str:
        return fit_formula(grouped_ols, locals(), penalised=is_penalised(alpha))
    options = check_options(alpha, fit_intercept, nan_policy, statistics)
    check_flag(residuals, "residuals")
    check_pairing(X=X, y=y, sample_weight=sample_weight, groups=groups)
    rows = read_many(X, y, sample_weight, groups, options)
    numbered = Groups(groups, rows.count, allow_missing=rows.omit_nan)
    fit = with_each_targets_rows(rows, options, lambda rows, options: _fit_groups(rows, numbered, options, residuals))
    if type(groups) is not np.ndarray and (keys := frame_columns(groups)) and (keys.labels or keys.title):
        fit._key_names = tuple(keys.labels or [keys.title])
    return fit


def is_penalised(alpha: Any) -> bool:
    return bool(alpha) if type(alpha) is float else bool(np.any(alpha))


def read_many(X: Data, y: Data, sample_weight: Data, groups: Data, options: BatchOptions) -> Rows:
    """Categories are coded once for all the fits. A row with no group brings no level of its own."""
    if type(X) is np.ndarray:
        return Rows(X, y, sample_weight, options.nan_policy, by_position=True)
    bases = Bases.NONE if is_penalised(options.alpha) else Bases.of_least_squares(options.centered)
    rows = rows_in_memory(X, y, sample_weight, options.nan_policy, bases=bases)
    if rows.coding is None or groups is None or not rows.omit_nan:
        return rows
    gaps = Groups(groups, rows.count, allow_missing=True, sort=False).gaps
    return rows if gaps is None else rows_in_memory(X, y, sample_weight, "omit", bases=bases, omitted=gaps)


def _fit_groups(rows: Rows, groups: Groups, options: BatchOptions, residuals: bool) -> GroupedFit:
    results = new_results(len(groups.places), rows.features, rows.targets, options, single=rows.X.is_float32)
    fill(results, options, rows.X.precision, lambda batch: GroupSolver(batch, rows, groups).solve())
    if len(groups.labels) < len(groups.places):
        results.blank(slice(len(groups.labels), None))
    if not np.count_nonzero(results.nobs):
        rows.refuse_no_weight()
    fit = GroupedFit(results, (len(groups.labels),), rows.y.is_vector, options.centered)
    fit.labels = groups.labels
    if residuals:
        fit._residuals = residuals_of(results, rows, groups.row_places)
    return fit._matched_to(rows, results.may_round)
