"""The passes over a design with dummies, made from passes over its numbers and their exact sums by level.

Those sums give every product that involves a dummy, in double-double. With the numbers' own products they make a
tally, on which passes are replayed. Float64 will do for the numbers' products in the moments, and a gradient needs
only a correction from the rows. A factor needs them exact.
"""

import functools
from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np

from fastlinreg._data.coded import CodedMatrix
from fastlinreg._kernels import kernels
from fastlinreg._passes.decision import Passes
from fastlinreg._passes.driver import reduce_rows, run_pass
from fastlinreg._passes.rows import Rows
from fastlinreg._passes.tally import Tally, empty_tally
from fastlinreg._runtime import crossovers
from fastlinreg._types import Array

Kind = kernels.PassKind

_EXACT_SLICE_ROWS = 2048  # A longer double-double sum would gather as much rounding as the rank test allows.
_EXACT_LEVEL_ROWS = 1 << 14  # Likewise for weighted sums by level, which are normalised at each row.
_NEGLIGIBLE = 1e-9  # The rounding of a term's products enters a trial's rss times the square of its share.


class _Rough(NamedTuple):
    """The tallies in which the numbers' products are only float64's."""

    numbers: Tally
    whole: Tally
    sums: Array  # by level
    shift: Array | None  # of the columns in those
    scale: Array | None


class Dummies:
    def __init__(self, rows: Rows, X: CodedMatrix) -> None:
        self.X, self.y, self.levels = X, rows.y, X.levels
        self.numbers = Rows(X.numbers, rows.y, rows.weights, rows.nan_policy, may_be_empty=True)
        self.columns = np.append(X.number_terms, np.arange(rows.features, rows.width))

    def run(self, request: kernels.Pass, rows: Rows) -> Array:
        by_reflections = crossovers.TWOFOLD_PRODUCT_COST * self.numbers.features * self.numbers.width > request.row_cost
        # A tally grows with the square of the levels, so it is never made for a gradient alone.
        on_rows = (Kind.SPREADS, Kind.PRODUCT) if "rough" in vars(self) else (Kind.SPREADS, Kind.PRODUCT, Kind.GRADIENT)
        if request.kind in on_rows or (request.kind == Kind.FACTOR and by_reflections):
            return run_pass(request, rows)
        if self.rough is None:
            return request.empty_result()
        if request.kind == Kind.FACTOR or (request.kind == Kind.GRADIENT and "exact" in vars(self)):
            return self.exact.replay(request)
        result = self.rough.whole.replay(request)
        if request.kind == Kind.GRADIENT:
            self._correct(result, request)
        return result

    @functools.cached_property
    def rough(self) -> _Rough | None:
        """None if no row counts."""
        rows, passes = self.numbers, Passes(self.numbers, centered=True)
        if not (rows.count and passes.find_moments()):
            return None
        tally, shift = empty_tally(rows.X.layout, rows.y.layout), None
        tally = tally._replace(values=tally.kernel.of_moments(passes.moments, passes.scale))
        if rows.weights is not None or rows.omit_nan or passes.scale is not None:
            shift = np.zeros(kernels.table_width(rows.width))
            shift[1 : 1 + rows.width] = tally.fields["means"][0]
        sums = self._level_sums(passes.scale, shift)
        return _Rough(tally, self._assembled(tally, sums, shift), sums, shift, passes.scale)

    def _assembled(self, numbers: Tally, sums: Array, shift: Array | None) -> Tally:
        X, y = self.X, self.y
        kind, terms = kernels.Tallies(X.shape[1], X.shape[1] + y.shape[1]), np.concatenate(X.terms)
        values = self.levels.tally(sums, shift, numbers.kernel, numbers.values, kind, terms, self.columns)
        return Tally(X.layout, y.layout, values)

    @functools.cached_property
    def exact(self) -> Tally:
        """A numbers' column less its mean is the residual of a trial, whose gradient is that column's products."""
        if (rough := self.rough) is None:
            return empty_tally(self.X.layout, self.y.layout)
        (features, width), means = (self.numbers.features, self.numbers.width), rough.numbers.fields["means"]
        fits = np.zeros((width, 2, features + 1))
        fits[:, :, -1] = means.T
        found = self._gradients(np.arange(width), fits, rough.scale, _EXACT_SLICE_ROWS)
        found[:, 1, :features] -= np.outer(found[:, :, features].sum(axis=1), means[0, :features])
        kept = np.arange(features + 2) < np.minimum(np.arange(width), features)[:, None]
        kept[:, -1] = True
        exact = rough.numbers.with_fields(products=found.swapaxes(0, 1)[:, kept])
        return self._assembled(exact, rough.sums, rough.shift)

    def _level_sums(self, scale: Array | None, shift: Array | None) -> Array:
        rows, size = self.numbers, 2 * self.levels.exact_size(self.numbers.width)

        def add(sums: Array, part: slice, view: kernels.View) -> None:
            self.levels.add_exact_sums(sums, view, part.start, scale, shift)

        def run(start: int, stop: int) -> Array:
            step = stop - start if shift is None else max(_EXACT_LEVEL_ROWS, size)
            return functools.reduce(_added, self._in_steps(start, stop, step, size, add))

        count = len(self.X.codes)
        cost = crossovers.LEVEL_SUM_COST * count * (rows.width + count)
        least_rows = max(crossovers.LEAST_TASK_ROWS, size // (rows.width + count))  # to repay merging the sums
        return reduce_rows(rows.count, cost, run, kernels.add_twofolds, 8 * size, least_rows)

    def _gradients(self, responses: Array, fits: Array, scale: Array | None, slice_rows: int | None) -> Array:
        """Return the numbers' (trials, high and low, features + 2) result, summed that many rows at a time."""
        rows = self.numbers
        request = kernels.Pass(Kind.GRADIENT, rows.features, rows.width, True, scale, None, responses, fits)

        def run(start: int, stop: int) -> Array:
            size, step = len(request.empty_result()), slice_rows or stop - start
            each = self._in_steps(start, stop, step, size, lambda result, _, view: request.add(result, view))
            return functools.reduce(_added, (_by_parts(result, len(responses)).ravel() for result in each))

        total = reduce_rows(rows.count, request.row_cost, run, kernels.add_twofolds)
        return total.reshape(2, len(responses), -1).swapaxes(0, 1)

    def _in_steps(
        self, start: int, stop: int, step: int, size: int, add: Callable[[Array, slice, kernels.View], None]
    ) -> Iterator[Array]:
        """Yield a result of its own for each `step` of those rows."""
        for first in range(start, stop, step):
            result = kernels.aligned_zeros(size)
            for part, view in self.numbers.views(first, min(first + step, stop), dense=True):
                add(result, part, view)
            yield result

    def _correct(self, result: Array, request: kernels.Pass) -> None:
        """Mend what the numbers' rounded products did to a replayed gradient.

        That is the same as they do to the numbers' part of each trial, whose true gradient a pass can find.
        """
        assert self.rough is not None
        (features, width), rows, (responses, fits) = request.shape, self.numbers, request.trials
        own = np.searchsorted(self.columns, responses)
        is_dummy, fits = (
            self.columns[own] != responses,
            np.ascontiguousarray(fits[..., np.append(self.X.number_terms, -1)]),
        )
        scale = None if request.scale is None else request.scale[np.append(self.columns, width)]
        units = np.sqrt(np.abs(self.rough.whole.kernel.squares(self.rough.whole.values)))
        share = np.abs(fits[:, 0, :-1] * units[self.X.number_terms]).max(axis=1, initial=0)
        matter = ~is_dummy | (share > _NEGLIGIBLE * units[responses]) | (scale is not None and rows.features > 0)
        if not matter.any():
            return
        # A dummy's part in the numbers is a response of zero, which is the first column less itself.
        first = np.ascontiguousarray(fits[:, :, 0].T)
        kernels.add_twofolds(first.ravel(), np.append(is_dummy * 1.0, np.zeros(len(own))))
        fits[:, :, 0], own[is_dummy] = first.T, 0
        own, fits, trials = own[matter], fits[matter], np.flatnonzero(matter)
        found = self._gradients(own, fits, scale, _EXACT_SLICE_ROWS if (responses < features).any() else None)
        replayed = self.rough.numbers.replay(
            kernels.Pass(Kind.GRADIENT, rows.features, rows.width, True, scale, None, own, fits)
        )
        whole = result.reshape(len(responses), 2, -1).swapaxes(0, 1)
        places = np.ix_(np.arange(2), trials, np.append(self.X.number_terms, [-2, -1]))
        mended = np.ascontiguousarray(found.swapaxes(0, 1))
        kernels.add_twofolds(mended.ravel(), _by_parts(replayed, len(own)).ravel(), -1)
        kernels.add_twofolds(mended.ravel(), whole[places].ravel())
        whole[places] = mended


def _added(total: Array, other: Array) -> Array:
    kernels.add_twofolds(total, other)
    return total


def _by_parts(gradients: Array, trials: int) -> Array:
    """Return a gradient pass's result with all the high parts first."""
    return np.ascontiguousarray(gradients.reshape(trials, 2, -1).swapaxes(0, 1))
