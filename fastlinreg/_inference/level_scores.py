"""One target's scores, summed by level in one compiled pass: by cluster, by period, or a row at a time.

The sums are of the centred columns, and are rotated afterwards, which loses no more than rotating each row would.
"""

from typing import Any, NamedTuple

import numpy as np

from fastlinreg._inference.scores import RowScores
from fastlinreg._kernels import kernels
from fastlinreg._passes.driver import times_transposed
from fastlinreg._passes.rows import Rows, as_coded
from fastlinreg._types import Array


class ScoreSums(NamedTuple):
    """A row for each level."""

    table: Array  # for the intercept and the columns of numbers
    dummies: Any  # if X has categories, sparse (levels, features): for their terms

    def pick(self, levels: slice | Array) -> ScoreSums:
        return ScoreSums(self.table[levels], None if self.dummies is None else self.dummies[levels])


class Rotation(NamedTuple):
    """Takes `ScoreSums` to the covariance's coordinates."""

    matrix: Array  # (size, a table's width)
    bread: Array  # for the dummies
    may_wait: bool  # rotating the sums' products instead, which is cheaper, loses nothing that matters

    def before(self, sums: ScoreSums) -> Array:
        """Return the rows to multiply. `after` must be given their products."""
        if self.may_wait:
            return sums.table
        rotated = times_transposed(sums.table, self.matrix)
        if sums.dummies is not None:
            rotated[:, 1:] += sums.dummies @ self.bread
        return rotated

    def after(self, products: Array) -> Array:
        return times_transposed(times_transposed(self.matrix, products), self.matrix) if self.may_wait else products

    @property
    def width(self) -> int:
        """Of the rows that `before` returns."""
        return int(self.matrix.shape[self.may_wait])


class LevelScores:
    @np.errstate(all="ignore")
    def __init__(self, scores: RowScores, target: int) -> None:
        rows, factor, coef = scores.rows, scores.factor, scores.coef[target]
        rows = rows if rows.targets == 1 else rows.for_targets(slice(target, target + 1))
        coded, y_mean, origin = as_coded(rows.X), factor.y_means[target], scores.origin
        terms = np.arange(rows.features) if coded is None else coded.number_terms
        if coded is not None:  # the dummies' part of the fit is taken from y, and their means go with the intercept
            y, means = np.array(rows.y.dense(), float) - y_mean, factor.x_means.copy()
            coded.add_effects(y, -coef[None])
            means[terms] = 0
            y_mean, origin = -np.einsum("j,j", coef, means), origin - np.einsum("ij,j", scores.rotation, means)
            rows = Rows(coded.numbers, y, rows.weights, rows.nan_policy)
        shift, direction = np.append(factor.x_means[terms], y_mean), np.append(-coef[terms], 1) / scores.unit[target]
        extents = np.maximum(np.abs(shift), np.append(scores.spreads[terms], factor.y_rms[target]))
        extents = np.append(extents, factor.weight_sum)
        self.scale = None if kernels.are_safe(np.square(extents[extents > 0])).all() else kernels.scale_for(extents)
        powers = np.ones(len(extents)) if self.scale is None else self.scale
        root = np.sqrt(factor.weight_sum * powers[-1])
        self.shift, self.direction = shift * powers[:-1], direction / powers[:-1] / root
        self.scores, self.rows, self.coded = scores, rows, coded
        self.residuals = np.empty(0 if coded is None else rows.count)  # each times the root of its share of the weight
        self.limit = scores.no_residual[target] / np.sqrt(scores.nobs)
        self.suspects: dict[int, Array] = {}  # the rows that have next to no residual, by the first row of their view

        matrix = np.zeros((scores.size, kernels.table_width(rows.width)))
        matrix[:, 0], matrix[:, 1 : rows.width] = origin / root, scores.rotation[:, terms] / powers[:-2] / root
        in_range = bool(((extents == 0) | ((extents > 1e-40) & (extents < 1e40))).all())
        self.rotation = Rotation(matrix, scores.bread, coded is None and in_range and scores.is_well_conditioned)

    def add(self, table: Array, levels: kernels.Levels, first: int, part: slice, view: kernels.View) -> None:
        """Add the scores of that `part` of `rows`. Their levels are those from the `first` on."""
        found = levels.add_scores(table, view, first, self.scale, self.shift, self.direction)
        if self.coded is not None:
            self.residuals[part] = found
        self.suspects[part.start] = part.start + np.flatnonzero(np.abs(found, out=found) <= self.limit)

    def with_dummies(self, table: Array, numbers: Array, part: slice) -> ScoreSums:
        """Complete a table that holds that part of the rows, whose levels have those numbers."""
        if self.coded is None:
            return ScoreSums(table, None)
        shares = np.nan_to_num(self.rows.weights_of(part)) / self.scores.factor.weight_sum
        some = as_coded(self.coded.pick(part))
        assert some is not None
        return ScoreSums(table, some.sums_of_dummies(self.residuals[part] * np.sqrt(shares), numbers, len(table)))

    def blind_rows(self, counts: Array | None) -> list[Array]:
        """Call this once all the rows have been added."""
        suspects = np.concatenate([np.empty(0, int), *(self.suspects[start] for start in sorted(self.suspects))])
        return self.scores.blind_rows(suspects if counts is None else suspects[counts[suspects]])
