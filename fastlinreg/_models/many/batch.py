"""What stacks, groups and windows share: the table of results, and the problems that kernels hand back."""

from collections.abc import Callable, Iterator
from typing import Any, NamedTuple, TypeVar

import numpy as np

from fastlinreg._data.refusals import NAN_POLICIES, NoWeightError, check_alphas, check_choice, check_flag, check_number
from fastlinreg._data.rows import Rows
from fastlinreg._kernels import kernels
from fastlinreg._models.gaps import D, on_own_rows
from fastlinreg._passes.statistics import center, root_mean_squares
from fastlinreg._results.fit import LeastSquaresFit
from fastlinreg._results.many import GroupedFit, RollingFit, StackedFit, Table
from fastlinreg._runtime.memory import require_memory
from fastlinreg._solvers.direct.solve import solve_direct
from fastlinreg._types import Array

F = TypeVar("F", StackedFit, GroupedFit, RollingFit)


class Options(NamedTuple):
    alpha: Any
    centered: bool
    nan_policy: str
    statistics: bool

    def for_targets(self, chosen: Array | slice, targets: int) -> "Options":
        return self._replace(alpha=check_alphas(self.alpha, targets)[chosen]) if np.ndim(self.alpha) else self


def check_options(alpha: Any, fit_intercept: bool, nan_policy: str, statistics: bool) -> Options:
    check_choice(nan_policy, "nan_policy", NAN_POLICIES)
    alpha = check_number(alpha, "alpha") if isinstance(alpha, float) else alpha
    return Options(alpha, check_flag(fit_intercept, "fit_intercept"), nan_policy, check_flag(statistics, "statistics"))


def with_each_targets_rows(data: D, options: Options, fit: Callable[[D, Options], F]) -> F:
    """Call `fit` for each set of targets that share their gaps, and join the results."""
    joined = on_own_rows(data, lambda part, chosen: fit(part, options.for_targets(chosen, data.targets)))
    joined.alpha = options.alpha if type(options.alpha) is float else np.array(options.alpha, float)[()]
    return joined


def cost_of(rows: Any, features: int, targets: int) -> Any:
    """Return the work to fit one problem, in the units of `kernels.POOL_WORK`."""
    return (rows + features + 8.0) * (features + 8) * (features + 2 * targets + 8)


def is_large(rows: Any, features: int, targets: int) -> Any:
    """Tell a problem that is better solved alone: on all the threads, or in the dual form."""
    wide = (features > rows) & (features > kernels.SMALL_FEATURES)
    return wide | (cost_of(rows, features, targets) > 10 * kernels.POOL_WORK)


def new_table(count: int, features: int, targets: int, options: Options, *, single: bool) -> Table:
    """`single` asks the kernels to find whether the results may be rounded to float32."""
    require_memory(8 * count * (targets * (features + 2) * (1 + options.statistics) + 2), (count, features))
    with_errors = options.statistics and not check_alphas(options.alpha, targets).any()
    return Table(
        coef=np.empty((count, targets, features)),
        intercept=np.empty((count, targets)),
        nobs=np.empty(count, np.int64),
        rank=np.empty(count, np.int32),
        rss=np.empty((count, targets)) if options.statistics else None,
        rsquared=np.empty((count, targets)) if options.statistics else None,
        stderr=np.empty((count, targets, features)) if with_errors else None,
        intercept_stderr=np.empty((count, targets)) if with_errors else None,
        spans_constant=np.zeros(count, bool) if options.statistics and not options.centered else None,
        needs_float64=np.zeros(1, bool) if single else None,
    )


class Batch:
    """The targets that share one penalty."""

    def __init__(self, table: Table, options: Options, precision: Array, alpha: float, chosen: Array, least: int):
        self.table, self.alpha, self.chosen, self.centered = table, alpha, chosen, options.centered
        omit_nan = options.nan_policy == "omit"
        self.kernel = kernels.Many(table, chosen, alpha, options.centered, precision, omit_nan, least)

    def solve_deferred(self, rows_of: Callable[[int], Rows], refuse: Callable[[int, ValueError], None]) -> None:
        """Solve each problem that kernels left, as `ols` would. `refuse` must raise, and say where the fault is."""
        for place in np.flatnonzero(self.table.rank == kernels.Unfinished.DEFERRED).tolist():
            try:
                self._solve_alone(place, rows_of(place))
            except NoWeightError:
                self.table.blank(place)
            except ValueError as error:
                refuse(place, error)

    @np.errstate(all="ignore")
    def _solve_alone(self, place: int, rows: Rows) -> None:
        fit = LeastSquaresFit(solution := solve_direct(rows, self.alpha, centered=self.centered))
        self.table.nobs[place], self.table.rank[place] = fit.nobs, fit.rank
        if self.table.needs_float64 is not None and not solution.may_round:
            self.table.needs_float64[0] = True
        if self.table.spans_constant is not None and not self.alpha:
            self.table.spans_constant[place] = fit.has_constant
        found = {"coef": fit.coef, "intercept": fit.intercept}
        if self.table.rss is not None:
            found["rss"] = fit.rss
            found["rsquared"] = self._ridge_rsquared(fit.rss, rows, place) if self.alpha else fit.rsquared
        if self.table.stderr is not None:
            found |= {"stderr": fit.stderr, "intercept_stderr": fit.intercept_stderr}
        for name, values in found.items():
            results = getattr(self.table, name)[place]
            results[self.chosen] = np.reshape(values, results.shape)[self.chosen]

    def _ridge_rsquared(self, rss: Any, rows: Rows, place: int) -> Any:
        """A penalised solve keeps no factor, so y is read again."""
        _, y, weights = rows.counted()
        has_constant = self.table.spans_constant is None or self.table.spans_constant[place]
        spread = root_mean_squares(center(y, weights, centered=has_constant)[0], weights)
        return 1 - rss / weights.sum() / spread / spread


def batches(table: Table, options: Options, precision: Array, least_count: int = 0) -> Iterator[Batch]:
    """The smallest penalty comes last, so that the ranks are its own, as in `ridge`."""
    everyone = np.arange(table.coef.shape[1])
    if table.spans_constant is not None and np.any(options.alpha):  # only least squares can find a constant
        yield Batch(table._replace(needs_float64=None), options, precision, 0.0, everyone, least_count)
    if isinstance(options.alpha, float):
        yield Batch(table, options, precision, options.alpha, everyone, least_count)
        return
    alphas = check_alphas(options.alpha, table.coef.shape[1])
    for alpha in sorted(set(alphas.tolist()), reverse=True):
        yield Batch(table, options, precision, alpha, np.flatnonzero(alphas == alpha), least_count)


def read_records(batch: Batch, rows: Rows, start: int, stop: int) -> tuple[Array, bool]:
    """Return those rows as the kernels' records, and whether all their values are good."""
    records, good = batch.kernel.new_records(stop - start), True
    for part, view in rows.views(start, stop, dense=True):
        good &= batch.kernel.read_records(view, records[part.start - start :])
    return records, good
