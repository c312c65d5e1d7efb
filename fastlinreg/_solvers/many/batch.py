"""What stacks, groups and windows share: the table of results, and the kernel that fills it."""

from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np

from fastlinreg._data.parameters import check_alphas
from fastlinreg._kernels import kernels
from fastlinreg._passes.rows import Rows
from fastlinreg._runtime.memory import require_memory
from fastlinreg._solvers.route import too_wide_for_primal
from fastlinreg._types import Array


class BatchOptions(NamedTuple):
    alpha: Any
    centered: bool
    nan_policy: str
    statistics: bool

    def for_targets(self, chosen: Array | slice, targets: int) -> "BatchOptions":
        return self._replace(alpha=check_alphas(self.alpha, targets)[chosen]) if np.ndim(self.alpha) else self


class Results(NamedTuple):
    """What kernels fill: float64, with an axis for the problems and, but for the counts, one for the targets."""

    coef: Array
    intercept: Array
    nobs: Array  # int64
    rank: Array  # int32
    rss: Array | None
    rsquared: Array | None
    stderr: Array | None
    intercept_stderr: Array | None
    spans_constant: Array | None  # bool, for each problem, if there is no intercept and R² is wanted
    needs_float64: Array | None  # one bool for them all, if X is float32

    @property
    def may_round(self) -> bool:
        return self.needs_float64 is not None and not self.needs_float64[0]

    def blank(self, places: Any) -> None:
        for column in self[:-1]:
            if column is not None:
                column[places] = np.nan if column.dtype.kind == "f" else 0


class Deferred(NamedTuple):
    """How to reach the problems that kernels left for Python, by their places in the table."""

    rows_of: Callable[[int], Rows]
    refuse: Callable[[int, ValueError], None]  # must raise, and say where the fault is


def cost_of(rows: Any, features: int, targets: int) -> Any:
    """Return the work to fit one problem, in the units of `kernels.SMALL_WORK`."""
    return (rows + features + 8.0) * kernels.moments_cost(features, targets)


def is_large(rows: Any, features: int, targets: int) -> Any:
    """Tell a problem that is better solved alone: on all the threads, or in the dual form."""
    return too_wide_for_primal(rows, features) | (cost_of(rows, features, targets) > 10 * kernels.SMALL_WORK)


def new_table(count: int, features: int, targets: int, options: BatchOptions, *, single: bool) -> Results:
    """`single` asks the kernels to find whether the results may be rounded to float32."""
    require_memory(8 * count * (targets * (features + 2) * (1 + options.statistics) + 2), (count, features))
    with_errors = options.statistics and not check_alphas(options.alpha, targets).any()
    return Results(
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

    def __init__(
        self, table: Results, options: BatchOptions, precision: Array, alpha: float, chosen: Array, least: int
    ):
        self.table, self.alpha, self.chosen, self.centered = table, alpha, chosen, options.centered
        omit_nan = options.nan_policy == "omit"
        self.kernel = kernels.Many(table, chosen, alpha, options.centered, precision, omit_nan, least)


def batches(table: Results, options: BatchOptions, precision: Array, least_count: int = 0) -> Iterator[Batch]:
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
