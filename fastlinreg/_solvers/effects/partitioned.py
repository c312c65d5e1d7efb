"""Taking one effect out of rows that lie in Dask collections. Importing this imports Dask.

One pass finds each level's means, and a second tallies the rows less those. Several effects would need a pass for
each step of their iteration.
"""

import functools
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import numpy as np

from fastlinreg._data.absorbed import effect_columns
from fastlinreg._data.labels import Groups
from fastlinreg._data.lazy import is_lazy
from fastlinreg._passes.decision import correlations
from fastlinreg._passes.driver import times_transposed
from fastlinreg._passes.level_means import LevelSums, level_sums_of
from fastlinreg._passes.partitioned import OnDask
from fastlinreg._passes.rows import Rows
from fastlinreg._passes.source import Absorbed
from fastlinreg._passes.tallied import Tallied
from fastlinreg._passes.tally import Tally, tally_of
from fastlinreg._passes.within import Effects, WithinMatrix
from fastlinreg._solvers.effects.projection import beyond_rounding
from fastlinreg._types import Array, Data


def one_effect(absorb: Data) -> tuple[Any, Data]:
    """Return its name, or else its position, and its column. That may be a Dask collection."""
    if is_lazy(absorb) and getattr(absorb, "ndim", 1) == 2:
        absorb = {name: absorb[name] for name in absorb.columns} if hasattr(absorb, "columns") else list(absorb.T)
    each = absorb if isinstance(absorb, list | tuple) else [absorb]
    if any(map(is_lazy, each)):  # A Dask array's name is that of its tasks, and so means nothing.
        columns = [((hasattr(column, "divisions") and column.name) or k, column) for k, column in enumerate(each)]
    else:
        columns = list((absorb if isinstance(absorb, Mapping) else effect_columns(absorb)).items())
    if (count := len(columns)) != 1:
        raise ValueError(
            f"With Dask, absorb takes one effect, but it has {count}. Absorb the one with the most levels, and give "
            "the others to X as category columns; or compute() the rows."
        )
    return columns[0]


class _Means(NamedTuple):
    """What a task needs to take the effect out of its partition."""

    labels: Array
    table: Array  # as `LevelSums.means` returns it
    kept: Array  # as in `Effects`


def _on_within[T](run: Callable[[Rows], T], means: _Means, rows: Rows, effect: Groups) -> T:
    effects = Effects([effect.numbers], [len(effect.sizes)], rows.width).with_corrections()
    places = effect.places_among(means.labels, "absorb has a level")
    effects.table[:] = means.table[:, places].reshape(effects.table.shape)
    effects.kept = means.kept
    return run(_PartWithin(rows, effects))


class _PartWithin(Rows):
    """Unlike those of `WithinRows`, a partition's means are not zero."""

    def __init__(self, whole: Rows, effects: Effects) -> None:
        X = WithinMatrix(whole.X, effects, 0, whole.X.precision)
        y = WithinMatrix(whole.y, effects, whole.features, whole.y.precision)
        super().__init__(X, y, whole.weights, whole.nan_policy, clusters=whole.clusters)
        self.whole = whole

    def refuse_bad_values(self) -> None:
        self.whole.refuse_bad_values()


class _Within(Tallied):
    def __init__(self, tally: Tally, whole: OnDask, means: _Means, absorbed: Absorbed) -> None:
        super().__init__(tally)
        self.whole, self.means, self.absorbed, self.ways = whole, means, absorbed, whole.ways

    def reduce[T](self, run: Callable[[Rows], T], merge: Callable[[T, T], T]) -> T | None:
        return self.whole.reduce_with_effect(functools.partial(_on_within, run, self.means), merge)


class PartitionedProjection:
    """As `Projection`, for one effect. It needs no refining."""

    def __init__(self, rows: OnDask) -> None:
        sums = rows.reduce_with_effect(level_sums_of, LevelSums.merged)
        if sums is None or not sums.used.any():
            rows.refuse_no_weight()
        if not np.isfinite(sums.sums).all():
            raise ValueError("The sums of X and y by level are out of float64's range. Rescale them.")
        self.labels, self.used, count = sums.labels, sums.used, int(sums.used.sum())
        is_nested = any(own is not None for own in sums.clusters)
        self.absorbed = Absorbed(count, 1 if is_nested else count)  # Nested, it still holds the constant.
        means = _Means(sums.labels, sums.means(), np.ones(rows.width))
        self.shares, self.means = sums.sums[0, :, 0] / sums.sums[0, :, 0].sum(), means.table[:, :, 1 : 1 + rows.width]

        tally = rows.reduce_with_effect(functools.partial(_on_within, tally_of, means), Tally.merged)
        assert tally is not None, "some level has weight"
        moments = correlations(Tallied(tally), centered=False)
        remainders = np.append(moments.x_units, moments.y_units)
        levels = np.hypot(self._size_of(self.means[0]), remainders)
        kept, precision = beyond_rounding(levels, remainders, tally.fields["precision"], 1)
        tally = tally.selected(np.where(kept, np.arange(rows.width), -1), tally.x, tally.y)
        self.within = _Within(tally.with_fields(precision=precision), rows, means._replace(kept=kept), self.absorbed)

        high, low = self.means[:, :, rows.features :]
        between = high - high[self.shares.argmax()] + low  # A large common part would cost the overall mean its digits.
        between -= np.einsum("l,lt", self.shares, between)
        self.y_spreads = np.hypot(self._size_of(between), (remainders * kept)[rows.features :])

    def _size_of(self, by_level: Array) -> Array:
        """Return the weighted root mean squares, with no square to overflow."""
        return np.asarray(np.hypot.reduce(np.sqrt(self.shares)[:, None] * by_level, axis=0, initial=0))

    def effects_for(self, coef: Array, *, centered: bool) -> tuple[Array, list[tuple[Array, tuple[Any, ...]]]]:
        direction = np.hstack([-coef, np.eye(len(coef))])
        values = np.ascontiguousarray(times_transposed(self.means.sum(axis=0), direction).T)
        intercept = np.einsum("tl,l", values, self.shares) if centered else np.zeros(len(coef))
        return intercept, [(np.where(self.used, values - intercept[:, None], np.nan), (None,))]
