"""What stacks, groups and windows share: the arrays of results, and the kernel that fills them."""

from collections.abc import Callable, Iterator
from functools import partial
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

    @property
    def stored_alpha(self) -> Any:
        return self.alpha if type(self.alpha) is float else np.array(self.alpha, float)[()]

    def for_targets(self, chosen: Array | slice, targets: int) -> BatchOptions:
        return self._replace(alpha=check_alphas(self.alpha, targets)[chosen]) if np.ndim(self.alpha) else self


class Results(NamedTuple):
    """Each array's first axis is for the problems. The float64 ones have a second, for the targets."""

    coef: Array
    intercept: Array
    nobs: Array  # int64
    rank: Array  # int32
    rss: Array | None
    rsquared: Array | None
    stderr: Array | None
    intercept_stderr: Array | None
    spans_constant: Array | None  # bool, for each problem, if there is no intercept and R² is wanted
    freedom: Array | None  # for each problem, if its weights decay and it has standard errors
    unidentified: Array | None  # bool, like `coef` with the intercept put first
    needs_float64: Array | None  # a single bool for all the problems, if X is float32
    any_unidentified: Array  # likewise; it spares reading a mask whose pages have never been touched

    @property
    def may_round(self) -> bool:
        return self.needs_float64 is not None and not self.needs_float64[0]

    def by_name(self) -> dict[str, Array]:
        """Return the arrays that hold a result for each problem."""
        skipped = ("needs_float64", "any_unidentified", *["unidentified"] * (not self.any_unidentified[0]))
        return {name: array for name, array in self._asdict().items() if array is not None and name not in skipped}

    def blank(self, places: Any) -> None:
        for array in self.by_name().values():
            array[places] = np.nan if array.dtype.kind == "f" else 0


class Deferred(NamedTuple):
    """How to reach the problems that kernels left for Python, by their places in the results."""

    rows_of: Callable[[int], Rows]
    name_of: Callable[[int], str]  # for the message that refuses a problem


def cost_of(rows: Any, features: int, targets: int) -> Any:
    """Return the work to fit one problem, in products. Its solve is counted as `features + 8` more rows."""
    return (rows + features + 8.0) * kernels.moments_cost(features, targets)


def is_large(rows: Any, features: int, targets: int) -> Any:
    """Tell whether a problem is better solved alone: in the dual form, or with enough work for all the threads."""
    return too_wide_for_primal(rows, features) | (cost_of(rows, features, targets) > 10 * kernels.SMALL_WORK)


def new_results(
    count: int, features: int, targets: int, options: BatchOptions, *, single: bool, decays: bool = False
) -> Results:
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
        freedom=np.empty(count) if with_errors and decays else None,
        unidentified=np.zeros((count, targets, 1 + features), bool),
        needs_float64=np.zeros(1, bool) if single else None,
        any_unidentified=np.zeros(1, bool),
    )


class Batch(NamedTuple):
    """The `chosen` targets, which share one penalty, and the kernel that fits them."""

    kernel: kernels.Many
    results: Results
    chosen: Array
    alpha: float
    centered: bool


def batches(results: Results, options: BatchOptions, precision: Array, least_count: int) -> Iterator[Batch]:
    """The smallest penalty comes last, so that the ranks left in the results are its own, as in `ridge`."""
    targets, centered, omit_nan = results.coef.shape[1], options.centered, options.nan_policy == "omit"
    new_kernel = partial(kernels.Many, precision=precision, omit_nan=omit_nan, least_count=least_count)

    def batch(into: Results, chosen: Array, alpha: float) -> Batch:
        return Batch(new_kernel(into, chosen, alpha=alpha, centered=centered), into, chosen, alpha, centered)

    if results.spans_constant is not None and np.any(options.alpha):  # only least squares can find a constant
        yield batch(results._replace(needs_float64=None, unidentified=None), np.arange(targets), 0.0)
    if isinstance(options.alpha, float):
        yield batch(results, np.arange(targets), options.alpha)
        return
    alphas = check_alphas(options.alpha, targets)
    for alpha in sorted(set(alphas.tolist()), reverse=True):
        yield batch(results, np.flatnonzero(alphas == alpha), alpha)


def read_records(batch: Batch, rows: Rows, start: int, stop: int) -> tuple[Array, bool]:
    """Return those rows as the kernels' records, and whether all their values are good."""
    records, good = batch.kernel.new_records(stop - start), True
    for part, view in rows.views(start, stop, dense=True):
        good &= batch.kernel.read_records(view, records[part.start - start :])
    return records, good
