"""Sums by level that merge by label, for an effect whose rows lie in many partitions.

They are kept in double-double. The means are then exact enough at once, where a float64 sum would need further passes
to tell a column that the effect explains from one that it nearly does.
"""

from typing import NamedTuple

import numpy as np

from fastlinreg._data.census import union_of
from fastlinreg._data.labels import Groups
from fastlinreg._kernels import kernels
from fastlinreg._passes.rows import Rows
from fastlinreg._types import Array

_SPLITTER = 2.0**27 + 1  # Dekker's: it splits a float64 into halves whose products are exact.


class LevelSums(NamedTuple):
    labels: Array  # of every row, whether it counts or not
    sums: Array  # (high and low, levels, any): each level's weight, and then its weighted sum of each column of [X y]
    scale: float  # the power of two that the weights were multiplied by
    clusters: list[Array | None]  # in each way: of each level that is `used`, while every one lies in one cluster

    @property
    def used(self) -> Array:
        return np.asarray(self.sums[0, :, 0] > 0)

    def merged(self, other: LevelSums) -> LevelSums:
        labels, *places = union_of(self.labels, other.labels, "absorb")
        scale = min((side.scale for side in (self, other) if side.used.any()), default=1.0)
        sums, addend = np.zeros((2, 2, len(labels), self.sums.shape[2]))
        for table, side, own in zip((sums, addend), (self, other), places, strict=True):
            table[:, own[side.used]] = side.sums[:, side.used] * (scale / side.scale)
        kernels.add_twofolds(sums.ravel(), addend.ravel())
        clusters = [_common_clusters((self, other), way, places, len(labels)) for way in range(len(self.clusters))]
        return LevelSums(labels, sums, scale, clusters)

    @np.errstate(all="ignore")
    def means(self) -> Array:
        """Return a table like `sums`, with zeros for a level that has no weight."""
        (high, low), (weight, weight_low) = self.sums, self.sums[:, :, :1]
        means = np.where(self.used[:, None], high / weight, 0)
        (a, a_low), (b, b_low), product = _halves(means), _halves(weight), means * weight
        rounding = ((a * b - product) + a * b_low + a_low * b) + a_low * b_low
        rest = ((high - product) - rounding + low - means * weight_low) / weight
        return np.array([means, np.where(np.isfinite(rest), rest, 0)])


def _halves(values: Array) -> tuple[Array, Array]:
    high = _SPLITTER * values
    high -= high - values
    return high, values - high


def _common_clusters(sides: tuple[LevelSums, ...], way: int, places: list[Array], count: int) -> Array | None:
    if any(side.clusters[way] is None for side in sides):
        return None
    known = [(own[side.used], np.asarray(side.clusters[way])) for side, own in zip(sides, places, strict=True)]
    known = [pair for pair in known if len(pair[0])] or known  # a partition with no label has none of their dtype
    levels, clusters = map(np.concatenate, zip(*known, strict=True))
    latest = np.full(count, -1)
    latest[levels] = np.arange(len(levels))
    return clusters[latest[latest >= 0]] if (clusters[latest[levels]] == clusters).all() else None


@np.errstate(all="ignore")
def level_sums_of(rows: Rows, effect: Groups) -> LevelSums:
    """Rows with no label must have no weight."""
    size, counts = len(effect.sizes), rows.counting()
    kept = slice(None) if counts is None else counts
    scale = np.ones(rows.width + 1)
    if rows.weights is not None:
        if (weights := rows.weights_of()[kept]).min(initial=0) < 0:
            rows.refuse_bad_values()
        scale[-1:] = kernels.scale_for(np.array([weights.max(initial=0)]))
    levels = kernels.Levels([effect.numbers], [size])
    sums = np.zeros((2, size, kernels.table_width(rows.width)))
    shift = None if rows.weights is None and not rows.omit_nan else np.zeros(sums.shape[2])
    for part, view in rows.views(0, rows.count, dense=True):
        levels.add_exact_sums(sums.ravel(), view, part.start, scale, shift)
    if not np.isfinite(sums).all():
        rows.refuse_bad_values()
    found = LevelSums(effect.labels, sums[:, effect.in_order], float(scale[-1]), [])
    for way in rows.clusters:
        moves, latest, *_ = kernels.link(effect.numbers[kept], size, way.numbers[kept], len(way.sizes))
        found.clusters.append(None if moves else way.labels[way.places[latest[effect.in_order][found.used]]])
    return found
