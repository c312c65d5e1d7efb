"""The moments of targets that each miss a few rows: those of all the rows, less those of the gaps.

X is then read once, however many patterns of gaps there are. Any further pass reads a target's own rows.
"""

import functools
from collections.abc import Iterator

import numpy as np

from fastlinreg._data.matrix import ArrayMatrix
from fastlinreg._kernels import kernels
from fastlinreg._passes.rows import Rows
from fastlinreg._passes.source import Source
from fastlinreg._runtime import crossovers
from fastlinreg._types import Array

_MOST_MISSING = 1 / 3


class _Downdate:
    def __init__(self, rows: Rows) -> None:
        self.rows, self.totals = rows, dict[bool, Array]()

    @functools.cached_property
    @np.errstate(all="ignore")
    def filled(self) -> Rows:
        """A gap that holds its target's mean adds next to nothing, and so costs no digits to take away."""
        y = np.array(self.rows.y.dense(), float)
        missing = np.isnan(y)
        y[missing] = 0
        np.copyto(y, y.sum(axis=0) / np.maximum(len(y) - missing.sum(axis=0), 1), where=missing)
        return Rows(self.rows.X, ArrayMatrix(y, "y"), self.rows.weights, "omit")

    def moments(self, targets: Array, part: Rows, request: kernels.Pass) -> Array | None:
        """Return None if the gaps hold so much of a column that the difference would lose digits."""
        rows, gaps = self.rows, np.flatnonzero(np.isnan(part.y.dense()[:, 0]))
        if len(gaps) > _MOST_MISSING * rows.count:
            return None
        if request.centered not in self.totals:
            whole = kernels.Pass(request.kind, rows.features, rows.width, request.centered)
            self.totals[request.centered] = self.filled.run(whole)
        removed = request.empty_result()
        if len(gaps):
            y, weights = self.filled.y.dense()[np.ix_(gaps, targets)], rows.weights and rows.weights.pick(gaps)
            removed = Rows(rows.X.pick(gaps), y, weights, "omit").run(request)
        return kernels.moments_without(self.totals[request.centered], rows.features, rows.width, targets, removed)


class _Downdated(Rows):
    def __init__(self, downdate: _Downdate, targets: Array) -> None:
        part = downdate.rows.for_targets(targets)
        super().__init__(part.X, part.y, part.weights, part.nan_policy, clusters=part.clusters)
        self.downdate, self.chosen = downdate, targets

    @property
    def gains_by_float32(self) -> bool:
        return False

    def run(self, request: kernels.Pass) -> Array:
        plain_moments = request.kind == kernels.PassKind.MOMENTS and request.scale is None
        known = self.downdate.moments(self.chosen, self, request) if plain_moments else None
        return super().run(request) if known is None else known


def split_by_gaps(source: Source, sets: list[Array]) -> Iterator[Source]:
    """Return a source for each of those sets of targets."""
    if (
        isinstance(source, Rows)
        and len(sets) >= crossovers.LEAST_DOWNDATED_SETS
        and source.count * source.features**2 >= crossovers.LEAST_DOWNDATED_WORK
    ):
        return map(functools.partial(_Downdated, _Downdate(source)), sets)
    return map(source.for_targets, sets)
