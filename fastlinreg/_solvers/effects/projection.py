"""Taking the effects out of [X y], as exactly as the slopes need.

An error in the effects lies in the span of the dummies, to which the true remainder is orthogonal. So it enters the
moments, and the slopes, squared.
"""

import functools
from collections.abc import Callable
from typing import Any

import numpy as np

from fastlinreg._data.labels import Groups
from fastlinreg._data.matrix import DOUBLE_EPSILON
from fastlinreg._kernels import kernels
from fastlinreg._passes.decision import Passes
from fastlinreg._passes.driver import times_transposed
from fastlinreg._passes.rows import Rows
from fastlinreg._passes.source import Absorbed
from fastlinreg._passes.within import Effects, WithinRows, level_sums
from fastlinreg._runtime import crossovers
from fastlinreg._runtime.pool import map_in_order
from fastlinreg._solvers.effects.links import Links
from fastlinreg._solvers.effects.system import TOLERANCE, EffectSystem
from fastlinreg._solvers.units import divide_or_zero
from fastlinreg._types import Array

_PILOT_ROWS = 65
_FIRST_ERROR = 30 * TOLERANCE  # of the effects, relative to their size, with a margin for the system's condition
_ALLOWED_ERROR = 3e-7  # relative to the least combination of the remainders; its square is within the promise
_ALL_ROUNDING = 2  # At this precision the rank test takes a column for a constant, unless y shows otherwise.
_MOST_ROUNDS = 5
_SETTLED = 1e-12  # A correction below this share of its column leaves an error that is only rounding.


def beyond_rounding(levels: Array, remainders: Array, precision: Array, effects: int) -> tuple[Array, Array]:
    """Return 1 for each column of which that many effects leave more than rounding, and the precision of what is left.

    A column was rounded, when it was computed, relative to its whole size and not to what is left of it.
    """
    rounding = 4 * DOUBLE_EPSILON * (1 + effects)
    kept = np.where(remainders <= rounding * levels, 0.0, 1.0)
    magnified = divide_or_zero(levels, remainders * kept)[: len(precision)]
    return kept, np.clip((precision + rounding) * magnified, DOUBLE_EPSILON, _ALL_ROUNDING)


def with_moderate_weights(rows: Rows, counts: Array | None) -> Rows:
    """Return the rows with weights of about 1 at most. `counts` is their `counting()`."""
    if rows.weights is None:
        return rows
    weights = rows.weights_of()
    weights *= kernels.scale_for(np.array([weights.max(initial=0, where=True if counts is None else counts)]))
    return Rows(rows.X, rows.y, weights, rows.nan_policy)


class Projection:
    """`within` is what is left of the rows. Sizes are weighted root mean squares, for each column of [X y]."""

    @np.errstate(all="ignore")
    def __init__(self, rows: Rows, each: list[Groups]) -> None:
        self.rows, counts = rows, rows.counting()
        self.kept = slice(None) if counts is None else np.flatnonzero(counts)
        if counts is not None and not counts.any():
            rows.refuse_bad_values()
            rows.refuse_no_weight()
        numbers = [self._counted(groups) for groups in each]
        sizes = [
            groups.sizes if counts is None else np.bincount(own, minlength=len(groups.sizes))
            for groups, own in zip(each, numbers, strict=True)
        ]
        used = [own > 0 for own in sizes]
        self.order = sorted(range(len(each)), key=lambda k: -np.count_nonzero(used[k]))
        self.links = Links([numbers[k] for k in self.order], [used[k] for k in self.order])
        self.effects = Effects([each[k].numbers for k in self.order], [len(used[k]) for k in self.order], rows.width)
        self.shares = with_moderate_weights(rows, counts)
        weights = None if rows.weights is None else self.shares.weights_of(self.kept)
        if weights is not None and not 0 <= weights.min() <= weights.max() < np.inf:
            rows.refuse_bad_values()

        pilot = np.arange(rows.count)[self.kept][:_PILOT_ROWS] if counts is not None else slice(_PILOT_ROWS)
        sample = np.column_stack([rows.X.dense(pilot), rows.y.dense(pilot)]).astype(float)
        shift = np.median(sample, axis=0)
        tasks: list[Callable[[], Any]] = [
            lambda: level_sums(self.shares, self.effects.levels, shift),
            lambda: EffectSystem(self.links, weights, [sizes[k] for k in self.order], each[self.order[0]].in_runs),
        ]
        # Setting up the system takes one thread, and does not need the sums.
        together = len(each) > 1 and rows.count >= crossovers.LEAST_POOL_LABELS
        sums, self.system = map_in_order(lambda task: tasks[task](), len(tasks), in_parallel=together)
        first = slice(len(used[self.order[0]]))
        totals = np.einsum("ij->j", sums[first])
        if not np.isfinite(totals).all():
            rows.refuse_bad_values()
            raise ValueError("The sums of X and y by level are out of float64's range. Rescale them.")
        self.weight = totals[0]
        self.system.solve(sums, table := self.effects.table, np.median(np.abs(sample - shift), axis=0))
        self.explained, self.offsets = self._size_of(table, sums), totals[1 : 1 + rows.width] / self.weight
        self.shift, self.is_refined = shift, False
        table[first] += np.pad(shift, (1, table.shape[1] - 1 - rows.width))
        self._read_with(rows.X.precision)

    def _counted(self, groups: Groups) -> Array:
        return groups.numbers if isinstance(self.kept, slice) else groups.numbers[self.kept]

    def _size_of(self, effects: Array, sums: Array) -> Array:
        """Return the sizes of effects that have those sums by level."""
        columns, units = slice(1, 1 + self.rows.width), np.ones(effects.shape[1])
        if not kernels.are_safe(squares := np.abs(kernels.column_dots(effects, sums)[columns])).all():
            units = np.abs(effects).max(axis=0).clip(1e-300)
            squares = np.abs(kernels.column_dots(effects / units, sums / units)[columns])
        return np.asarray(np.sqrt(squares / self.weight) * units[columns])

    def _read_with(self, precision: Array) -> None:
        self.within = WithinRows(self.rows, self.effects, precision, self.absorbed)
        moments = Passes(self.within, centered=False).correlations()
        self.remainders = np.append(moments.x_units, moments.y_units)

    @functools.cached_property
    def absorbed(self) -> Absorbed:
        every = range(len(self.order))
        count = self.links.freedom(every)
        if not self.rows.clusters:
            return Absorbed(count, count)
        ways = [(self._counted(way), len(way.sizes)) for way in self.rows.clusters]
        unnested = [k for k in every if not any(self.links.is_nested(k, *way) for way in ways)]
        return Absorbed(count, max(1, self.links.freedom(unnested)))  # Nested effects still hold the constant.

    @np.errstate(all="ignore")
    def refine_for(self, least_share: float) -> bool:
        """Make the effects exact enough for a combination of the columns that is that share of its terms.

        Return whether `within` has changed.
        """
        errors = _FIRST_ERROR * self.explained + 4 * DOUBLE_EPSILON * np.abs(self.shift)
        if self.is_refined or (errors <= _ALLOWED_ERROR * least_share * self.remainders).all():
            return False
        rows, zeros, numbering = self.rows, np.zeros(self.rows.width), self.effects.levels
        effects = self.effects = self.effects.with_corrections()
        levels = np.hypot(self.explained, self.remainders) + np.abs(self.shift)
        for _ in range(_MOST_ROUNDS):
            sums = level_sums(WithinRows(self.shares, effects, rows.X.precision, self.absorbed), numbering, zeros)
            self.system.solve(sums, step := np.empty(sums.shape), self.remainders)
            effects.table[len(step) :] += step
            if (self._size_of(step, sums) <= _SETTLED * levels).all():
                break
        self._read_with(rows.X.precision)
        effects.kept[:], precision = beyond_rounding(levels, self.remainders, rows.X.precision, len(self.order))
        self._read_with(precision)
        self.is_refined = True
        return True

    @property
    def y_spreads(self) -> Array:
        """About the overall means."""
        explained, offsets = self.explained[self.rows.features :], np.abs(self.offsets[self.rows.features :])
        between = np.sqrt(np.maximum(explained - offsets, 0)) * np.sqrt(explained + offsets)
        return np.asarray(np.hypot(between, self.remainders[self.rows.features :]))

    @np.errstate(all="ignore")
    def effects_for(self, coef: Array, *, centered: bool) -> tuple[Array, list[tuple[Array, tuple[Any, ...]]]]:
        """Return the intercepts, and each effect's values and components, as `StoredEffect` has them.

        Within each connected component, a smaller effect has a weighted mean of zero. So has the largest, over all
        the rows, if there is an intercept.
        """
        table, count = self.effects.table, len(self.order)
        table, starts = (
            np.add(*np.split(table, 2)) if self.is_refined else table,
            self.effects.levels.starts[: count + 1],
        )
        direction = np.zeros((len(coef), table.shape[1]))
        direction[:, 1 : 1 + self.rows.width] = np.hstack([-coef, np.eye(len(coef))])
        values = np.split(np.ascontiguousarray(times_transposed(table, direction).T), starts[1:-1], axis=1)
        weights = self.system.level_weights
        components: list[list[Any]] = [[None] * count for _ in range(count)]
        for k in range(1, count):
            link = self.links.between(0, k)
            own, of_first = link.components, link.components[link.latest]
            totals = np.bincount(own, weights[k])
            for first, rest in zip(values[0], values[k], strict=True):
                means = divide_or_zero(np.bincount(own, weights[k] * rest), totals)
                first += means[of_first]
                rest -= means[own]
            if np.count_nonzero(totals) > 1:
                components[0][self.order[k]], components[k][self.order[0]] = of_first[None], own[None]
        intercept = np.einsum("tl,l", values[0], weights[0] / self.weight) if centered else np.zeros(len(coef))
        values[0] -= intercept[:, None]
        for own, used in zip(values, self.links.used, strict=True):
            own[:, ~used] = np.nan
        return intercept, [(values[k], tuple(components[k])) for k in np.argsort(self.order)]
