"""An epoch's order of rows, in windows that fit in cache.

A window is a few hundred runs of adjacent rows, spread evenly over the data. So memory, or a file, is read
in runs, and yet each window is a fair sample even of sorted data. Its rows are then used in random order.
"""

import math
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from fastlinreg._passes.rows import Rows
from fastlinreg._runtime import crossovers
from fastlinreg._solvers.sgd.steps import gather_sparse_rows
from fastlinreg._types import Array

_LEAST_WINDOW_ROWS = 64  # Very wide rows overflow the cache anyway, and a window must still be worth shuffling.
_RUNS = 256  # A window is drawn from about this many places in the data.


class Standardization(NamedTuple):
    """Rows are used as (x - means) * inverse, y likewise, and weights times `per_weight`."""

    means: Array
    inverse: Array
    y_mean: float
    y_unit: float
    per_weight: float


class Window(NamedTuple):
    X: Any  # a dense array in the caller's units, or CSR arrays in standard ones
    y: Array
    weights: Array
    order: Array  # of a dense X's rows; all else is already in order


class WindowReader:
    def __init__(
        self, rows: Rows, standard: Standardization, *, sparse: bool, batch: int, rng: np.random.Generator | None
    ) -> None:
        """Without `rng`, the rows keep their order."""
        self.rows, self.standard, self.rng = rows, standard, rng
        self.csr = rows.sparse.csr if sparse and rows.sparse is not None else None
        X = rows.X.plain
        self.in_place = X if X is not None and X.ndim == 2 and X.flags.c_contiguous and X.dtype.kind == "f" else None
        self.shifted = np.flatnonzero(standard.means)
        # A stored entry takes a value and an index. The small terms stand for the row's start, y, weight and order.
        per_row = rows.features if self.csr is None else 2 * (self.csr.nnz // rows.count + len(self.shifted)) + 2
        self.size = batch * math.ceil(max(_LEAST_WINDOW_ROWS, crossovers.SGD_WINDOW_VALUES // (per_row + 4)) / batch)
        self.left_out: Array | None = None  # a flag for each row

    def indices(self) -> Iterator[Array]:
        """Yield each window's rows, in rising order."""
        count, windows = self.rows.count, math.ceil(self.rows.count / self.size)
        run = max(1, self.size // _RUNS)
        run_starts = np.arange(0, count, run * windows)[:, None]
        for window in range(windows) if self.rng is None else self.rng.permutation(windows):
            if self.rng is None or windows == 1:
                chosen = np.arange(window * self.size, min(count, (window + 1) * self.size))
            else:
                # Rotating each stretch by its own offset keeps a period in the data from lining up with the runs.
                rotated = (window + np.arange(len(run_starts))[:, None] ** 2) % windows
                chosen = (run_starts + rotated * run + np.arange(run)).ravel()
                chosen = chosen[chosen < count]
            yield chosen if self.left_out is None else chosen[~self.left_out[chosen]]

    def read(self, chosen: Array) -> Window:
        rows, standard = self.rows, self.standard
        order = np.arange(len(chosen)) if self.rng is None else self.rng.permutation(len(chosen))
        in_runs, chosen = chosen, chosen[order]
        y = (rows.y.dense(chosen)[:, 0].astype(float) - standard.y_mean) / standard.y_unit
        weights = rows.weights_of(chosen)
        weights *= standard.per_weight
        if self.in_place is not None:
            return Window(self.in_place, y, weights, chosen)
        if self.csr is None:
            X = rows.X.dense(in_runs)
            return Window(np.ascontiguousarray(X, np.float32 if X.dtype == np.float32 else float), y, weights, order)
        starts = self.csr.indptr
        room = int((starts[chosen + 1] - starts[chosen]).sum()) + len(y) * len(self.shifted)
        out = (np.empty(len(y) + 1, np.int64), np.empty(room, np.int32), np.empty(room))
        gather_sparse_rows(
            starts, self.csr.indices, self.csr.data, chosen, standard.means, standard.inverse, self.shifted, out
        )
        return Window(out, y, weights, order)
