"""The meat of Newey and West's covariance, for errors that are correlated with those of nearby rows or periods.

With L lags, scores that are k apart have the weight 1 - k / (L + 1). Of the windows of L + 1 adjacent scores, L + 1 - k
hold both, once L zeros stand at each end. So the meat is the Gram matrix of the windows' sums, over L + 1. That is
positive, and costs the same for any L.
"""

import copy
import functools
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from fastlinreg._inference.clusters import ClusterSums
from fastlinreg._inference.level_scores import LevelScores, Rotation, ScoreSums
from fastlinreg._inference.scores import RowScores
from fastlinreg._kernels import kernels
from fastlinreg._passes.driver import gram_of, reduce_rows
from fastlinreg._passes.views import slices
from fastlinreg._runtime import crossovers
from fastlinreg._types import Array

_ROWS_PER_LAG = 16  # in a slice or task, so that its ends are a small part of its work


def usual_lags(periods: int) -> int:
    """Newey and West's rule of thumb for these weights."""
    return min(int(4 * (periods / 100) ** (2 / 9)), periods - 1)


class _Stretch:
    """Adjacent scores: the products of the windows that lie within them, and the ends that other windows reach."""

    def __init__(self, scores: Array, lags: int) -> None:
        """`scores` is overwritten."""
        self.lags, self.head, self.tail = lags, scores[:lags].copy(), scores[max(0, len(scores) - lags) :].copy()
        self.products = gram_of(kernels.sum_windows(scores, lags + 1))

    def extend(self, later: _Stretch) -> _Stretch:
        self.products += later.products + _Stretch(np.vstack([self.tail, later.head]), self.lags).products
        self.head, tail = np.vstack([self.head, later.head])[: self.lags], np.vstack([self.tail, later.tail])
        self.tail = tail[max(0, len(tail) - self.lags) :]
        return self

    def meat(self, rotation: Rotation) -> Array:
        before, after = (_Stretch(np.zeros((self.lags, rotation.width)), self.lags) for _ in range(2))
        return rotation.after(before.extend(self).extend(after).products / (self.lags + 1))


def _stretch_of(count: int, read: Callable[[slice], ScoreSums], rotation: Rotation, lags: int) -> _Stretch:
    """What `read` returns is overwritten."""
    least = max(256, _ROWS_PER_LAG * lags)

    def run(start: int, stop: int) -> _Stretch:
        each = (_Stretch(rotation.before(read(part)), lags) for part in slices(start, stop, width, least=least))
        return functools.reduce(_Stretch.extend, each, _Stretch(np.empty((0, rotation.width)), lags))

    width = rotation.width * crossovers.SLICE_VALUES // crossovers.SCORE_SLICE_VALUES
    cost = 2 * (rotation.width + 16) ** 2
    return reduce_rows(count, cost, run, _Stretch.extend, least_rows=max(least, crossovers.LEAST_TASK_ROWS))


class LaggedRows(NamedTuple):
    """What some adjacent rows add to the meat, for each target."""

    stretches: list[_Stretch]
    rotations: list[Rotation]
    blind: list[Array]  # see `Covariance`

    def merged(self, later: LaggedRows) -> LaggedRows:
        pairs = zip(self.stretches, later.stretches, strict=True)
        stretches = [copy.deepcopy(first).extend(second) for first, second in pairs]  # Dask may run a task again.
        return LaggedRows(stretches, self.rotations, self.blind + later.blind)

    def meats(self) -> Array:
        return np.array([each.meat(rotation) for each, rotation in zip(self.stretches, self.rotations, strict=True)])


def lagged_rows(lags: int, scores: RowScores) -> LaggedRows:
    """Each row that counts is a period."""
    counts, found = scores.rows.counting(), LaggedRows([], [], [])

    def read(own: LevelScores, part: slice) -> ScoreSums:
        size = part.stop - part.start
        numbers = np.arange(size, dtype=np.int32)
        if counts is not None:  # The other rows have scores of zero, which any level may take.
            numbers, size = (np.cumsum(counts[part], dtype=np.int32) - 1).clip(0), int(np.count_nonzero(counts[part]))
        levels = kernels.Levels([numbers], [max(size, 1)])
        own.add(table := levels.empty_table(own.rows.width), levels, 0, part, own.rows.view(part))
        return own.with_dummies(table, numbers, part).pick(slice(size))

    for target in range(scores.rows.targets):
        own = LevelScores(scores, target)
        found.stretches.append(_stretch_of(scores.rows.count, functools.partial(read, own), own.rotation, lags))
        found.rotations.append(own.rotation)
        found.blind.extend(() if target else own.blind_rows(counts))
    return found


def lagged_periods(periods: ClusterSums, lags: int) -> Array:
    """Return each target's meat from the sums of its scores at each time, as Driscoll and Kraay do."""
    order = np.argsort(periods.labels[0])

    def meat(sums: ScoreSums, rotation: Rotation) -> Array:
        return _stretch_of(len(order), lambda part: sums.pick(order[part]), rotation, lags).meat(rotation)

    return np.array([meat(*each) for each in zip(periods.sums, periods.rotations, strict=True)])
