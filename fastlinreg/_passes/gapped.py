"""The tallies of targets that are missing in different rows: one for each set of targets that share their gaps."""

from typing import NamedTuple, cast

import numpy as np

from fastlinreg._data.gaps import sets_of_equals
from fastlinreg._data.layout import Layout
from fastlinreg._passes.rows import Rows
from fastlinreg._passes.tally import Tally, tally_of
from fastlinreg._types import Array


class GappedTally(NamedTuple):
    x: Layout
    y: Layout
    parts: list[tuple[Array, Tally]]  # the targets, in rising order, and their tally

    @property
    def nobs(self) -> Array:
        counts = np.zeros(self.y.columns, np.int64)
        for targets, tally in self.parts:
            counts[targets] = tally.nobs
        return counts

    def means(self) -> tuple[Array, Array]:
        """Return X's means over each target's rows, and y's. They are NaN for a target with no rows."""
        x_means, y_means = np.full((self.y.columns, self.x.columns), np.nan), np.full(self.y.columns, np.nan)
        for targets, tally in self.parts:
            if tally.nobs:
                x_means[targets], y_means[targets] = np.split(tally.means, [self.x.columns])
        return x_means, y_means


AnyTally = Tally | GappedTally


def tally_with_gaps(rows: Rows, earlier: AnyTally | None = None) -> AnyTally:
    if (sets := rows.targets_by_gaps()) is None:
        return tally_of(rows, earlier if isinstance(earlier, Tally) else None)
    parts = [(targets, tally_of(rows.for_targets(targets))) for targets in sets]
    return GappedTally(rows.X.layout, rows.y.layout, parts)


def merged(first: AnyTally, second: AnyTally) -> AnyTally:
    if isinstance(first, Tally) and isinstance(second, Tally):
        return first.merged(second)
    first.x.joined(second.x, "X")  # refuses other columns before any work
    y = first.y.joined(second.y, "y")
    sides = [
        side.parts if isinstance(side, GappedTally) else [(np.arange(y.columns), side)] for side in (first, second)
    ]
    owners = np.empty((y.columns, 2), np.intp)
    for column, parts in zip(owners.T, sides, strict=True):
        for number, (targets, _) in enumerate(parts):
            column[targets] = number
    joined = []
    for targets in sets_of_equals(owners):
        one, other = (_narrowed(parts[k], targets) for parts, k in zip(sides, owners[targets[0]], strict=True))
        joined.append((targets, one.merged(other)))
    return GappedTally(joined[0][1].x, y, joined)


def with_features(tally: AnyTally, features: Array | None, x: Layout) -> AnyTally:
    """Return the tally of those features, or of all, as `Tally.selected` takes them. `x` is their layout."""
    if isinstance(tally, GappedTally):
        parts = [(targets, cast(Tally, with_features(part, features, x))) for targets, part in tally.parts]
        return GappedTally(x, tally.y, parts)
    if features is None:
        return tally._replace(x=x)
    return tally.selected(np.append(features, tally.x.columns + np.arange(tally.y.columns)), x, tally.y)


def _narrowed(part: tuple[Array, Tally], wanted: Array) -> Tally:
    """Return the tally of some of its targets."""
    (targets, tally), y = part, Layout(len(wanted), None, False, False)
    return tally.selected(np.r_[: tally.x.columns, tally.x.columns + np.searchsorted(targets, wanted)], tally.x, y)
