"""A fit for each group of rows."""

from typing import Any, Literal

import numpy as np
from numpy.typing import ArrayLike

from fastlinreg._api.absorbed import read_effects
from fastlinreg._api.batch import check_options, fill, with_each_targets_rows
from fastlinreg._api.formula import fit_formula
from fastlinreg._data.categories import Category, gaps_in
from fastlinreg._data.clusters import unlabelled
from fastlinreg._data.coding import Bases
from fastlinreg._data.frame import frame_columns
from fastlinreg._data.labels import Groups
from fastlinreg._data.pairing import check_pairing
from fastlinreg._data.parameters import check_flag, check_integer
from fastlinreg._passes.decision import SQUARES_HELD
from fastlinreg._passes.reading import rows_in_memory
from fastlinreg._passes.rows import Rows
from fastlinreg._results.many import GroupedFit, residuals_of
from fastlinreg._runtime.memory import require_memory
from fastlinreg._solvers.effects.cells import CellMeans
from fastlinreg._solvers.many.batch import BatchOptions, new_results
from fastlinreg._solvers.many.groups import GroupSolver
from fastlinreg._types import Array, Data


def grouped_ols(
    X: Data,
    y: Data,
    groups: Data,
    *,
    min_periods: int | None = None,
    alpha: ArrayLike = 0.0,
    sample_weight: Data = None,
    fit_intercept: bool = True,
    absorb: Data = None,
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
    min_periods : int, optional
        A group with fewer rows that count gets NaN, and keeps its `nobs`.
    absorb : column of labels, optional
        One fixed effect, fitted within each group. The effects then stand in for the intercept, which is zero.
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
    least_count = 0 if min_periods is None else check_integer(min_periods, "min_periods", least=1)
    check_pairing(X=X, y=y, sample_weight=sample_weight, groups=groups)
    effects = read_effects(X, y, sample_weight, absorb, nan_policy)
    if len(effects) > 1:
        raise ValueError(
            f"grouped_ols absorbs one effect, but absorb has {len(effects)}. Give the others to X as category columns."
        )
    options = options._replace(centered=True) if effects else options  # for the categories' bases
    rows = read_many(X, y, sample_weight, groups, options, gaps_in(effects.values()))
    numbered = Groups(groups, rows.count, allow_missing=rows.omit_nan)

    def fit_targets(rows: Rows, options: BatchOptions) -> GroupedFit:
        if not effects:
            return _fit_groups(rows, numbered, options, residuals, least_count)
        (effect,) = effects.items()
        return _fit_within_cells(rows, numbered, effect, options._replace(centered=False), residuals, least_count)

    fit = with_each_targets_rows(rows, options, fit_targets)
    if type(groups) is not np.ndarray and (keys := frame_columns(groups)) and (keys.labels or keys.title):
        fit._key_names = tuple(keys.labels or [keys.title])
    return fit


def is_penalised(alpha: Any) -> bool:
    return bool(alpha) if type(alpha) is float else bool(np.any(alpha))


def read_many(
    X: Data, y: Data, sample_weight: Data, groups: Data, options: BatchOptions, gaps: Array | None = None
) -> Rows:
    """Categories are coded once for all the fits. The rows that the mask `gaps` chooses are omitted."""
    bases = Bases.NONE if is_penalised(options.alpha) else Bases.of_least_squares(options.centered)
    omitted = gaps
    if groups is not None and options.nan_policy == "omit" and (frame := frame_columns(X)) is not None:
        # A row with no group must bring no level to the frame's categories.
        omitted = unlabelled([Groups(groups, frame.length, allow_missing=True, sort=False)], gaps)
    return rows_in_memory(
        X, y, sample_weight, options.nan_policy, bases=bases, omitted=omitted, by_position=True
    ).without(gaps)


def _fit_groups(rows: Rows, groups: Groups, options: BatchOptions, residuals: bool, least_count: int) -> GroupedFit:
    results = new_results(len(groups.places), rows.features, rows.targets, options, single=rows.X.is_float32)
    fill(results, options, rows.X.precision, lambda batch: GroupSolver(batch, rows, groups).solve(), least_count)
    if least_count:  # only the lanes pass over small groups
        few = np.flatnonzero(results.nobs < least_count)
        counts = results.nobs[few]
        results.blank(few)
        results.nobs[few] = counts
    if len(groups.labels) < len(groups.places):
        results.blank(slice(len(groups.labels), None))
    if not np.count_nonzero(results.nobs):
        rows.refuse_no_weight()
    fit = GroupedFit(results, (len(groups.labels),), rows.y.is_vector, options.centered)
    fit.labels = groups.labels
    if residuals:
        fit._residuals = residuals_of(results.coef, results.intercept, rows, groups.row_places)
    return fit._matched_to(rows, results.may_round)


@np.errstate(all="ignore")
def _fit_within_cells(
    rows: Rows, groups: Groups, effect: tuple[Any, Category], options: BatchOptions, residuals: bool, least_count: int
) -> GroupedFit:
    (name, category), count = effect, len(groups.labels)
    levels = category.groups
    keys = groups.row_places * len(levels.places) + levels.row_places
    cells = Groups(keys, rows.count, sort=False)
    order = min(rows.features, int(groups.sizes.max()))  # of the largest group's square matrices
    require_memory(8 * SQUARES_HELD * order**2, rows.X.shape, rows.coding)
    means = CellMeans(rows, cells)
    fit = _fit_groups(means.within, groups, options, residuals, least_count)
    owners, places = np.divmod(cells.labels, len(levels.places))
    # A row with no group has a cell of its own, which no group counts.
    owners, is_known = owners.clip(max=count), (owners < count) & (places < len(levels.labels))
    values = means.effects_for(fit._with_targets()[0][owners.clip(max=count - 1)])
    fit._cells = (name, levels.labels, owners[is_known] * len(levels.labels) + places[is_known], values[is_known].T)
    absorbed = np.bincount(owners, means.weights > 0, count + 1)[:count].astype(np.int64)
    fit._absorb(absorbed, means.y_between(owners, count + 1)[:count].reshape(fit.intercept.shape))
    return fit._matched_to(rows, False)
