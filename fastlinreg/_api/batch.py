"""What the calls for stacks, groups and windows share."""

from collections.abc import Callable
from typing import Any

import numpy as np

from fastlinreg._api.gaps import on_own_rows
from fastlinreg._data.parameters import NAN_POLICIES, check_choice, check_flag, check_number
from fastlinreg._data.refusals import NoWeightError
from fastlinreg._kernels import kernels
from fastlinreg._passes.rows import Rows
from fastlinreg._passes.stack import Stack
from fastlinreg._passes.statistics import root_mean_squares, share_explained
from fastlinreg._results.fit import LeastSquaresFit
from fastlinreg._results.many import GroupedFit, RollingFit, StackedFit
from fastlinreg._solvers.many.batch import Batch, BatchOptions, Deferred, Results, batches
from fastlinreg._solvers.route import solve_direct
from fastlinreg._types import Array


def check_options(alpha: Any, fit_intercept: bool, nan_policy: str, statistics: bool) -> BatchOptions:
    check_choice(nan_policy, "nan_policy", NAN_POLICIES)
    alpha = check_number(alpha, "alpha") if isinstance(alpha, float) else alpha
    centered, statistics = check_flag(fit_intercept, "fit_intercept"), check_flag(statistics, "statistics")
    return BatchOptions(alpha=alpha, centered=centered, nan_policy=nan_policy, statistics=statistics)


def with_each_targets_rows[D: (Rows, Stack), F: (StackedFit, GroupedFit, RollingFit)](
    data: D, options: BatchOptions, fit: Callable[[D, BatchOptions], F]
) -> F:
    """Call `fit` for each set of targets that share their gaps, and join the results."""
    joined = on_own_rows(data, lambda part, chosen: fit(part, options.for_targets(chosen, data.targets)))
    joined.alpha = options.stored_alpha
    return joined


def fill(
    results: Results,
    options: BatchOptions,
    precision: Array,
    solve: Callable[[Batch], Deferred | None],
    least_count: int = 0,
) -> None:
    """Run `solve` for each penalty. Each problem that it defers is then solved alone, as `ols` would."""
    for batch in batches(results, options, precision, least_count):
        if (deferred := solve(batch)) is None:
            continue
        for place in np.flatnonzero(results.rank == kernels.Unfinished.DEFERRED).tolist():
            try:
                _solve_alone(batch, place, deferred.rows_of(place))
            except NoWeightError:
                results.blank(place)
            except ValueError as error:
                raise ValueError(f"In {deferred.name_of(place)}: {error}") from None


@np.errstate(all="ignore")
def _solve_alone(batch: Batch, place: int, rows: Rows) -> None:
    results = batch.results
    fit = LeastSquaresFit(solution := solve_direct(rows, batch.alpha, centered=batch.centered))
    results.nobs[place], results.rank[place] = fit.nobs, fit.rank
    if results.needs_float64 is not None and not solution.may_round:
        results.needs_float64[0] = True
    if results.spans_constant is not None and not batch.alpha:
        results.spans_constant[place] = fit.has_constant
    found = {"coef": fit.coef, "intercept": fit.intercept}
    if results.rss is not None:
        found["rss"] = fit.rss
        found["rsquared"] = _ridge_rsquared(batch, fit.rss, rows, place) if batch.alpha else fit.rsquared
    if results.stderr is not None:
        found |= {"stderr": fit.stderr, "intercept_stderr": fit.intercept_stderr}
    if results.freedom is not None:  # only a window with more columns than rows gets here, and it has no freedom
        results.freedom[place] = 0
        found |= {name: found[name] * np.nan for name in ("stderr", "intercept_stderr")}
    if results.unidentified is not None:
        results.unidentified[place, batch.chosen] = False
        if fit.rank < rows.features and not batch.alpha:
            unknown = ~fit._terms(with_intercept=True)[1]
            unknown[0] &= batch.centered
            results.unidentified[place, batch.chosen], results.any_unidentified[0] = unknown, True
    for name, values in found.items():
        own = getattr(results, name)[place]
        own[batch.chosen] = np.reshape(values, own.shape)[batch.chosen]


def _ridge_rsquared(batch: Batch, rss: Any, rows: Rows, place: int) -> Any:
    """A penalised solve keeps no factor that would give y's spread, so y is read again."""
    _, y, weights = rows.counted()
    has_constant = batch.results.spans_constant is None or batch.results.spans_constant[place]
    spread = root_mean_squares(kernels.center(y, weights, centered=has_constant)[0], weights)
    return share_explained(np.sqrt(rss) / np.sqrt(weights.sum()), spread)
