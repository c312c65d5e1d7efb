"""One effect within each of many groups. A *cell* is the rows of one group that have one level."""

import numpy as np

from fastlinreg._data.labels import Groups
from fastlinreg._passes.rows import Rows
from fastlinreg._passes.source import Absorbed
from fastlinreg._passes.spreads import spreads
from fastlinreg._passes.within import Effects, WithinRows, level_sums
from fastlinreg._solvers.effects.projection import beyond_rounding, with_moderate_weights
from fastlinreg._solvers.units import divide_or_zero
from fastlinreg._types import Array


class CellMeans:
    """`within` is the rows less their cells' means.

    Each mean is taken about the cell's first row, so that a column which is constant in a cell becomes exactly zero.
    A group's fit then sees that the effect explains it, whatever the column does in the other groups.
    """

    @np.errstate(all="ignore")
    def __init__(self, rows: Rows, cells: Groups) -> None:
        counts, size, first = rows.counting(), len(cells.sizes), cells.first_rows.copy()
        if counts is not None:
            backwards = np.flatnonzero(counts)[::-1]
            first[cells.numbers[backwards]] = backwards
        numbering, columns = Effects([cells.numbers], [size], rows.width), slice(1, 1 + rows.width)
        origins = np.column_stack([rows.X.dense(first), rows.y.dense(first)])
        numbering.table[:, columns] = np.where(np.isnan(origins), 0, origins)
        effects, none, shares = numbering.with_corrections(), Absorbed(0, 0), with_moderate_weights(rows, counts)
        sums = level_sums(WithinRows(shares, effects, rows.X.precision, none), numbering.levels, np.zeros(rows.width))
        if not np.isfinite(sums).all():
            rows.refuse_bad_values()
            raise ValueError("The sums of X and y by level are out of float64's range. Rescale them.")
        self.weights, self.features = sums[:, 0], rows.features
        effects.table[size:] = sums * divide_or_zero(1, self.weights)[:, None]
        self.origins, self.offsets = effects.table[:size, columns], effects.table[size:, columns]
        whole, left = (
            spreads(each, centered=False).unscaled()
            for each in (rows, WithinRows(rows, effects, rows.X.precision, none))
        )
        self.weight_unit = whole.weight / self.weights.sum()
        self.within = WithinRows(rows, effects, beyond_rounding(whole.units, left.units, rows.X.precision, 1)[1], none)

    def effects_for(self, coef: Array) -> Array:
        """Take the (cells, targets, features) slopes of each cell's group, and return its (cells, targets) effects."""
        x_means, y_means = np.hsplit(self.origins + self.offsets, [self.features])
        return np.where(self.weights[:, None] > 0, y_means - np.einsum("ctj,cj->ct", coef, x_means), np.nan)

    def y_between(self, owners: Array, count: int) -> Array:
        """Return the (groups, targets) squares of y that the cells' means explain. `owners` are their groups."""
        found, totals, used = [], np.bincount(owners, self.weights, count), self.weights > 0
        for origins, offsets in zip(self.origins.T[self.features :], self.offsets.T[self.features :], strict=True):
            level = np.zeros(count)
            level[owners[used]] = origins[used]  # A large common part would cost the group's mean its digits.
            means = np.where(used, origins - level[owners] + offsets, 0)
            means -= divide_or_zero(np.bincount(owners, self.weights * means, count), totals)[owners]
            found.append(np.bincount(owners, self.weights * means * means, count))
        return np.asarray(np.transpose(found) * self.weight_unit)
