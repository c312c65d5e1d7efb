"""The moments of targets that each miss a few rows: those of all the rows, less those of the gaps.

X is then read once, however many patterns of gaps there are. Any further pass reads a target's own rows.
"""

import functools
from collections.abc import Iterator

import numpy as np

from fastlinreg._data.matrix import ArrayMatrix
from fastlinreg._kernels import kernels
from fastlinreg._passes.driver import run_pass
from fastlinreg._passes.rows import Rows
from fastlinreg._types import Array

_LEAST_SETS = 4
_LEAST_WORK = 1e6  # of one set's moments pass; below this, the subtraction's own overhead is greater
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
            self.totals[request.centered] = run_pass(whole, self.filled)
        removed = request.empty_result()
        if len(gaps):
            y, weights = self.filled.y.dense()[np.ix_(gaps, targets)], rows.weights and rows.weights.pick(gaps)
            removed = run_pass(request, Rows(rows.X.pick(gaps), y, weights, "omit"))
        return kernels.moments_without(self.totals[request.centered], rows.features, rows.width, targets, removed)


def split_by_gaps(rows: Rows, sets: list[Array]) -> Iterator[Rows]:
    """Yield the rows for each of those sets of targets."""
    worthwhile = rows.in_memory and len(sets) >= _LEAST_SETS and rows.count * rows.features**2 >= _LEAST_WORK
    downdate = _Downdate(rows) if worthwhile else None
    for targets in sets:
        part = rows.for_targets(targets)
        if downdate:
            part.known_moments = functools.partial(downdate.moments, targets)
        yield part
